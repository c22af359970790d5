//! Start-time fair queueing over many cores, for jobs of unknown cost.
//!
//! Each queue has a virtual clock: the core time that it has had, per weight. The lowest clock is served. A job is
//! charged an estimate at dispatch, its running time once that is more, and its true cost when it finishes. A queue
//! that wakes is lifted to the present virtual time, so idle time earns no credit and idle cores cost nothing.
//!
//! An estimate can be wrong by any factor, and jobs cannot be preempted. So a queue that holds its share of the
//! cores, rounded up (its cap), counts as [`TOLERANCE_CYCLES`] further ahead than it is, and more for each core
//! beyond. It is passed over while a queue below its cap waits, unless it is owed that much. A hard cap would
//! instead cheat cheap jobs for ever, since they need more than one core at times to average their share.
//!
//! A [`Circuit`] does not see running time, so a queue of long jobs would seem to be owed more and more. There, a queue
//! that is behind virtual time may have one core beyond its cap, and no more.

use alloc::vec::Vec;

use super::{Capacity, Circuit, CoreScheduler, Setting, Turn};
use crate::min_tree::MinTree;

/// How many cycles a queue must be owed before `fair` lets it past its cap; also the largest estimate.
pub const TOLERANCE_CYCLES: u64 = 1 << 15;

/// Virtual time per cycle at weight 1. Rounding a stride costs the largest weight under 0.2% of its share.
pub(super) const STRIDE_ONE: u64 = 1 << 24;
const FIRST_ESTIMATE_CYCLES: u32 = 256;
/// Keys from here up are ordinary. Those below belong to queues under their floor, which come first.
const ORDINARY: u64 = 1 << 63;
/// In a circuit, the keys of queues at their cap have this too.
const AT_CAP: u64 = 1 << 62;
const CLOCK_BITS: u32 = 62;
/// No job is charged more virtual time.
const MOST_CHARGE: u64 = 1 << 60;

struct Queue {
    /// Virtual time of its finished jobs, and of the estimates of the others.
    clock: u64,
    /// The sum of the estimates of its dispatched jobs, and of the start times of its running ones.
    pledged_cycles: u64,
    started_sum: u64,
    /// The active weight that `cap` was computed for.
    cap_for: u64,
    stride: u32,
    weight: u32,
    floor: u32,
    cap: u32,
    estimate_cycles: u32,
    dispatched: u32,
    running: u32,
    waiting: bool,
    /// In a circuit: as it was last worked out.
    is_at_cap: bool,
}

impl Queue {
    #[inline]
    fn is_active(&self) -> bool {
        self.waiting || self.dispatched > 0
    }

    #[inline]
    fn is_under_floor(&self) -> bool {
        self.running < self.floor
    }

    #[inline]
    fn virtual_time(&self, cycles: u64) -> u64 {
        cycles.saturating_mul(self.stride.into()).min(MOST_CHARGE)
    }

    /// Its clock, with the time by which its running jobs have passed their estimates.
    #[inline]
    fn service(&self, now: u64) -> u64 {
        let run_cycles = now.wrapping_mul(self.running.into()).wrapping_sub(self.started_sum);
        self.clock
            + self.virtual_time(run_cycles.wrapping_sub(self.pledged_cycles).cast_signed().max(0).cast_unsigned())
    }
}

pub(super) struct Fair {
    queues: Vec<Queue>,
    /// The waiting queues. A stored key may be out of date, and is checked when it comes first.
    order: MinTree,
    virtual_now: u64,
    /// A quarter of the clocks' range. When virtual time reaches twice this, every clock that can be is set back by it.
    span: u64,
    active_weight: u64,
    /// While only one queue waits there is nothing to order, and its key is left as it is.
    waiting: usize,
    cores: u64,
    any_floor: bool,
    circuit: Option<Circuit>,
}

impl Fair {
    pub(super) fn new(settings: &[Setting], capacity: Capacity, circuit: Option<Circuit>) -> Self {
        let queue = |setting: &Setting| Queue {
            clock: 0,
            pledged_cycles: 0,
            started_sum: 0,
            cap_for: 0,
            stride: setting.stride,
            weight: setting.weight,
            floor: setting.cores,
            cap: capacity.cores,
            estimate_cycles: FIRST_ESTIMATE_CYCLES,
            dispatched: 0,
            running: 0,
            waiting: false,
            is_at_cap: false,
        };
        Self {
            queues: settings.iter().map(queue).collect(),
            order: MinTree::new(settings.len()),
            virtual_now: 0,
            span: 1 << (circuit.map_or(CLOCK_BITS, |circuit| circuit.clock_bits) - 2),
            active_weight: 0,
            waiting: 0,
            cores: capacity.cores.into(),
            any_floor: settings.iter().any(|setting| setting.cores > 0),
            circuit,
        }
    }

    #[inline]
    fn service(&self, index: usize, now: u64) -> u64 {
        if self.circuit.is_some() { self.queues[index].clock } else { self.queues[index].service(now) }
    }

    /// The cores that an active queue holds beyond its cap; -1 below it.
    #[inline]
    fn excess(&mut self, index: usize) -> i64 {
        let queue = &mut self.queues[index];
        let promised = self.cores * u64::from(queue.weight);
        if u64::from(queue.running) * self.active_weight < promised {
            return -1;
        }
        if queue.cap_for != self.active_weight {
            queue.cap_for = self.active_weight;
            queue.cap = promised.div_ceil(self.active_weight) as u32;
        }
        i64::from(queue.running) - i64::from(queue.cap)
    }

    #[inline]
    fn key(&mut self, index: usize, now: u64) -> u64 {
        let queue = &self.queues[index];
        let class = if queue.is_under_floor() { 0 } else { ORDINARY };
        if self.circuit.is_some() {
            return class | if queue.is_at_cap { AT_CAP } else { 0 } | queue.clock;
        }
        // The first core beyond the cap costs no more than the cap itself: between queues that hover round their
        // caps, the clocks alone decide.
        let tolerances = match self.excess(index) {
            ..0 => 0,
            excess => excess.max(1).cast_unsigned(),
        };
        let queue = &self.queues[index];
        class | (queue.service(now) + tolerances * TOLERANCE_CYCLES * u64::from(queue.stride))
    }

    #[inline]
    fn is_behind(&self, index: usize) -> bool {
        self.queues[index].clock < self.virtual_now
    }

    /// Something has happened to a waiting queue, before which it `was_behind`.
    #[inline(always)]
    fn reorder(&mut self, index: usize, was_behind: bool, now: u64) {
        if self.circuit.is_some() {
            self.queues[index].is_at_cap = self.excess(index) >= i64::from(was_behind);
        }
        if self.waiting > 1 {
            self.set_key(index, now);
        }
    }

    /// Brings a waiting queue's key up to date, and says whether it was not.
    #[inline]
    fn set_key(&mut self, index: usize, now: u64) -> bool {
        let key = self.key(index, now);
        self.order.set(index, key)
    }

    #[cold]
    fn rewind(&mut self, now: u64) {
        self.virtual_now -= self.span;
        for index in 0..self.queues.len() {
            let clock = &mut self.queues[index].clock;
            *clock = clock.checked_sub(self.span).unwrap_or(*clock);
            if self.queues[index].waiting {
                self.set_key(index, now);
            }
        }
    }
}

impl CoreScheduler for Fair {
    fn set(&mut self, index: usize, setting: Setting, now: u64) {
        let queue = &mut self.queues[index];
        if queue.is_active() {
            self.active_weight = self.active_weight - u64::from(queue.weight) + u64::from(setting.weight);
        }
        (queue.weight, queue.stride, queue.floor, queue.cap_for) = (setting.weight, setting.stride, setting.cores, 0);
        self.any_floor |= setting.cores > 0;
        if queue.waiting {
            self.set_key(index, now);
        }
    }

    #[inline]
    fn wake(&mut self, index: usize, _order: u64, now: u64) {
        let behind = self.virtual_now.saturating_sub(self.service(index, now));
        let queue = &mut self.queues[index];
        if !queue.is_active() {
            self.active_weight += u64::from(queue.weight);
        }
        queue.waiting = true;
        queue.clock += behind;
        if let Some(alone) = self.order.min().filter(|_| self.waiting == 1) {
            self.set_key(alone, now);
        }
        self.waiting += 1;
        self.reorder(index, behind > 0, now);
        if self.waiting == 1 {
            self.set_key(index, now);
        }
    }

    #[inline]
    fn sleep(&mut self, index: usize, _now: u64) {
        let queue = &mut self.queues[index];
        queue.waiting = false;
        if !queue.is_active() {
            self.active_weight -= u64::from(queue.weight);
        }
        self.waiting -= 1;
        self.order.remove(index);
    }

    #[inline(always)]
    fn pick(&mut self, now: u64) -> Option<usize> {
        // Only a queue with running jobs goes out of date, so this ends within one round per core.
        loop {
            let first = self.order.min()?;
            if self.waiting == 1 || self.queues[first].running == 0 || !self.set_key(first, now) {
                return Some(first);
            }
        }
    }

    #[inline]
    fn dispatch(&mut self, index: usize, next: Option<u64>, now: u64) -> Turn {
        let (service, was_behind) = (self.service(index, now), self.is_behind(index));
        let queue = &mut self.queues[index];
        let turn = Turn::estimated(index, queue.estimate_cycles, queue.is_under_floor());
        if !turn.is_from_floor() {
            self.virtual_now = self.virtual_now.max(service);
        }
        queue.clock = (queue.clock + turn.estimate_cycles() * u64::from(queue.stride)).min(4 * self.span - 1);
        queue.pledged_cycles += turn.estimate_cycles();
        queue.dispatched += 1;
        if next.is_some() {
            self.reorder(index, was_behind, now);
        } else {
            self.sleep(index, now);
        }
        if self.virtual_now >= 2 * self.span {
            self.rewind(now);
        }
        turn
    }

    #[inline]
    fn start(&mut self, turn: &mut Turn, at: u64) {
        turn.started = at;
        let queue = &mut self.queues[turn.queue()];
        queue.running += 1;
        queue.started_sum = queue.started_sum.wrapping_add(at);
        // This can only raise the key, which `pick` notices; but that does not check a circuit's cap.
        if self.circuit.is_some() && queue.waiting {
            self.reorder(turn.queue(), self.is_behind(turn.queue()), at);
        }
    }

    #[inline]
    fn finish(&mut self, turn: Turn, cost_cycles: u64, now: u64) {
        let was_behind = self.is_behind(turn.queue());
        let queue = &mut self.queues[turn.queue()];
        queue.running -= 1;
        queue.dispatched -= 1;
        queue.started_sum = queue.started_sum.wrapping_sub(turn.started);
        queue.pledged_cycles -= turn.estimate_cycles();
        queue.estimate_cycles = cost_cycles.clamp(1, TOLERANCE_CYCLES) as u32;
        // What a floor gives beyond the weighted share must not pile up as a debt.
        let lead = if turn.is_from_floor() { 4 * TOLERANCE_CYCLES * u64::from(queue.stride) } else { self.span };
        let (mut ceiling, mut cost_cycles) = (self.virtual_now + lead, cost_cycles);
        match self.circuit {
            None => ceiling += queue.pledged_cycles * u64::from(queue.stride),
            Some(circuit) => {
                queue.estimate_cycles = 1 << queue.estimate_cycles.ilog2();
                cost_cycles = cost_cycles.min(circuit.most_cost_cycles());
            }
        }
        let refunded = |clock: u64| clock.saturating_sub(turn.estimate_cycles() * u64::from(queue.stride));
        queue.clock = refunded(queue.clock + queue.virtual_time(cost_cycles)).min(ceiling.max(refunded(queue.clock)));
        if queue.waiting {
            self.reorder(turn.queue(), was_behind, now);
        } else if !queue.is_active() {
            self.active_weight -= u64::from(queue.weight);
        }
    }

    #[inline]
    fn overtaker(&mut self, waiting: &Turn, now: u64) -> Option<usize> {
        let held_up = waiting.queue();
        let beyond_cap = self.excess(held_up) > 0;
        if !beyond_cap && !self.any_floor {
            return None;
        }
        if self.queues[held_up].is_under_floor() || self.waiting <= usize::from(self.queues[held_up].waiting) {
            return None;
        }
        if self.circuit.is_some() {
            // It has only its one way to choose.
            let first = self.pick(now).filter(|&first| first != held_up)?;
            return (self.queues[first].is_under_floor() || beyond_cap && self.excess(first) < 0).then_some(first);
        }
        // A queue of short jobs is often owed just about one tolerance, so keeping this core takes one more.
        let (own_key, is_waiting) = (self.key(held_up, now), self.queues[held_up].waiting);
        let margin = TOLERANCE_CYCLES * u64::from(self.queues[held_up].stride);
        self.order.remove(held_up);
        let first = self.pick(now).expect("another queue waits");
        let entitled = self.queues[first].is_under_floor() || beyond_cap && self.excess(first) < 0;
        let overtakes = entitled && self.key(first, now) < own_key + margin;
        if is_waiting {
            self.order.set(held_up, own_key);
        }
        overtakes.then_some(first)
    }
}
