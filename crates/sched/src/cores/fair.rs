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

use alloc::vec::Vec;

use super::{Capacity, CoreScheduler, Share, Turn};
use crate::min_tree::MinTree;

/// How many cycles a queue must be owed before `fair` lets it past its cap; also the largest estimate.
pub const TOLERANCE_CYCLES: u64 = 1 << 15;

/// Virtual time per cycle at weight 1. Rounding a stride costs the largest weight under 0.2% of its share.
const STRIDE_ONE: u64 = 1 << 24;
const FIRST_ESTIMATE_CYCLES: u32 = 256;
/// Keys from here up are ordinary. Those below belong to queues under their floor, which come first.
const ORDINARY: u64 = 1 << 63;
/// When virtual time reaches twice this, every clock is set back by it, so none ever overflows.
const REWIND: u64 = 1 << 60;

struct Queue {
    /// Virtual time of its finished jobs.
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
        cycles.saturating_mul(self.stride.into()).min(REWIND)
    }

    /// Its clock with its unfinished jobs included.
    #[inline]
    fn service(&self, now: u64) -> u64 {
        let run_cycles = now.wrapping_mul(self.running.into()).wrapping_sub(self.started_sum).cast_signed();
        self.clock + self.virtual_time(run_cycles.max(self.pledged_cycles.cast_signed()).cast_unsigned())
    }
}

pub(super) struct Fair {
    queues: Vec<Queue>,
    /// The waiting queues. A stored key may be out of date, and is checked when it comes first.
    order: MinTree,
    virtual_now: u64,
    active_weight: u64,
    /// While only one queue waits there is nothing to order, and its key is left as it is.
    waiting: usize,
    cores: u64,
    any_floor: bool,
}

impl Fair {
    pub(super) fn new(shares: &[Share], capacity: Capacity) -> Self {
        let queue = |share: &Share| Queue {
            clock: 0,
            pledged_cycles: 0,
            started_sum: 0,
            cap_for: 0,
            stride: ((STRIDE_ONE + u64::from(share.weight / 2)) / u64::from(share.weight)) as u32,
            weight: share.weight,
            floor: share.cores,
            cap: capacity.cores,
            estimate_cycles: FIRST_ESTIMATE_CYCLES,
            dispatched: 0,
            running: 0,
            waiting: false,
        };
        Self {
            queues: shares.iter().map(queue).collect(),
            order: MinTree::new(shares.len()),
            virtual_now: 0,
            active_weight: 0,
            waiting: 0,
            cores: capacity.cores.into(),
            any_floor: shares.iter().any(|share| share.cores > 0),
        }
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
        // The first core beyond the cap costs no more than the cap itself: between queues that hover round their
        // caps, the clocks alone decide.
        let tolerances = match self.excess(index) {
            ..0 => 0,
            excess => excess.max(1).cast_unsigned(),
        };
        let queue = &self.queues[index];
        let class = if queue.is_under_floor() { 0 } else { ORDINARY };
        class | (queue.service(now) + tolerances * TOLERANCE_CYCLES * u64::from(queue.stride))
    }

    /// Brings a waiting queue's key up to date, and says whether it was not.
    #[inline(always)]
    fn reorder(&mut self, index: usize, now: u64) -> bool {
        self.waiting > 1 && self.set_key(index, now)
    }

    #[inline]
    fn set_key(&mut self, index: usize, now: u64) -> bool {
        let key = self.key(index, now);
        self.order.set(index, key)
    }

    #[cold]
    fn rewind(&mut self, now: u64) {
        self.virtual_now -= REWIND;
        for index in 0..self.queues.len() {
            self.queues[index].clock = self.queues[index].clock.saturating_sub(REWIND);
            if self.queues[index].waiting {
                self.reorder(index, now);
            }
        }
    }
}

impl CoreScheduler for Fair {
    #[inline]
    fn wake(&mut self, index: usize, _order: u64, now: u64) {
        let queue = &mut self.queues[index];
        if !queue.is_active() {
            self.active_weight += u64::from(queue.weight);
        }
        queue.waiting = true;
        queue.clock += self.virtual_now.saturating_sub(queue.service(now));
        if let Some(alone) = self.order.min().filter(|_| self.waiting == 1) {
            self.set_key(alone, now);
        }
        self.waiting += 1;
        self.set_key(index, now);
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
            if self.waiting == 1 || self.queues[first].running == 0 || !self.reorder(first, now) {
                return Some(first);
            }
        }
    }

    #[inline]
    fn dispatch(&mut self, index: usize, next: Option<u64>, now: u64) -> Turn {
        let queue = &mut self.queues[index];
        let turn = Turn::estimated(index, queue.estimate_cycles, queue.is_under_floor());
        if !turn.is_from_floor() {
            self.virtual_now = self.virtual_now.max(queue.service(now));
        }
        queue.pledged_cycles += turn.estimate_cycles();
        queue.dispatched += 1;
        if next.is_some() {
            self.reorder(index, now);
        } else {
            self.sleep(index, now);
        }
        if self.virtual_now >= 2 * REWIND {
            self.rewind(now);
        }
        turn
    }

    #[inline]
    fn start(&mut self, turn: &mut Turn, at: u64) {
        // This can only raise the key, which `pick` notices.
        turn.started = at;
        let queue = &mut self.queues[turn.queue()];
        queue.running += 1;
        queue.started_sum = queue.started_sum.wrapping_add(at);
    }

    #[inline]
    fn finish(&mut self, turn: Turn, cost_cycles: u64, now: u64) {
        let queue = &mut self.queues[turn.queue()];
        queue.running -= 1;
        queue.dispatched -= 1;
        queue.started_sum = queue.started_sum.wrapping_sub(turn.started);
        queue.pledged_cycles -= turn.estimate_cycles();
        queue.estimate_cycles = cost_cycles.clamp(1, TOLERANCE_CYCLES) as u32;
        // What a floor gives beyond the weighted share must not pile up as a debt.
        let ceiling =
            self.virtual_now + if turn.is_from_floor() { queue.virtual_time(4 * TOLERANCE_CYCLES) } else { REWIND };
        queue.clock = (queue.clock + queue.virtual_time(cost_cycles)).min(ceiling.max(queue.clock));
        if queue.waiting {
            self.reorder(turn.queue(), now);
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
