//! Weight-limited borrowed virtual time: Listing 1 of the OSMOSIS paper.
//!
//! Serves the waiting queue with the lowest lifetime mean of jobs held, per weight, among those below their limit.
//! Because the mean never forgets, a queue is punished for having used idle cores.

use alloc::vec::Vec;

use super::{Capacity, Circuit, CoreScheduler, Setting, Turn};
use crate::bitmap::Bitmap;

/// The products in `pick` stay within 128 bits with counters of this width.
const COUNTER_BITS: u32 = 48;

#[derive(Default)]
struct Queue {
    weight: u64,
    held: u64,
    /// Where it is in `Wlbvt::waiting`.
    position: Option<usize>,
    /// Jobs held, summed over cycles; and the cycles in which it had a job waiting or held. Both up to `updated`.
    held_cycles: u64,
    active_cycles: u64,
    updated: u64,
    /// In a circuit: as they were last worked out.
    is_at_limit: bool,
    mean: u64,
}

impl Queue {
    #[inline]
    fn is_active(&self) -> bool {
        self.held > 0 || self.position.is_some()
    }

    /// The listing's `update_tput`, for all the cycles since the last change at once.
    #[inline]
    fn catch_up(&mut self, most_cycles: u64, now: u64) {
        let mut elapsed = now.wrapping_sub(core::mem::replace(&mut self.updated, now));
        while self.is_active() {
            let cycles = elapsed.min(most_cycles - self.active_cycles);
            self.held_cycles += self.held * cycles;
            self.active_cycles += cycles;
            // Halving keeps the ratio, and takes a cycle.
            let Some(left) = (elapsed - cycles).checked_sub(1) else { break };
            (self.held_cycles, self.active_cycles, elapsed) = (self.held_cycles / 2, self.active_cycles / 2, left);
        }
    }

    /// Its mean per weight, as a fraction.
    #[inline]
    fn used_and_due(&self) -> (u128, u128) {
        (self.held_cycles.into(), (self.active_cycles.max(1) * self.weight).into())
    }

    /// held >= ceil(slots * weight / waiting_weight), without the division.
    #[inline]
    fn has_reached_limit(&self, slots: u64, waiting_weight: u64) -> bool {
        self.held * waiting_weight >= slots * self.weight
    }
}

/// A circuit's, which visits the active queues in turn.
struct Divider {
    circuit: Circuit,
    active: Bitmap,
    /// The queue that it looks at first, and when.
    next: usize,
    due: u64,
    /// The queue and the mean that it is working on.
    result: Option<(usize, u64)>,
}

pub(super) struct Wlbvt {
    queues: Vec<Queue>,
    waiting: Vec<usize>,
    waiting_weight: u64,
    /// The limit counts jobs from dispatch to release, so it is a share of the slots, as in the authors' model.
    slots: u64,
    /// The active cycles at which a queue's counters are halved.
    most_cycles: u64,
    divider: Option<Divider>,
}

impl Wlbvt {
    /// A circuit's time starts at 0.
    pub(super) fn new(settings: &[Setting], capacity: Capacity, circuit: Option<Circuit>) -> Self {
        let divider = |circuit| Divider { circuit, active: Bitmap::new(settings.len()), next: 0, due: 0, result: None };
        Self {
            queues: settings.iter().map(|it| Queue { weight: it.weight.into(), ..Queue::default() }).collect(),
            waiting: Vec::with_capacity(settings.len()),
            waiting_weight: 0,
            slots: capacity.slots.into(),
            most_cycles: 1 << (circuit.map_or(COUNTER_BITS, |circuit| circuit.counter_bits) - 1),
            divider: circuit.map(divider),
        }
    }

    /// Does the divider's visits from before `now`.
    #[inline]
    fn divide(&mut self, now: u64) {
        let Some(divider) = &mut self.divider else { return };
        let (visit_cycles, fraction_bits) = (divider.circuit.visit_cycles(), divider.circuit.fraction_bits);
        while let behind @ 1.. = now.wrapping_sub(divider.due).cast_signed() {
            divider.result.take().into_iter().for_each(|(index, mean)| self.queues[index].mean = mean);
            let Some(index) = divider.active.next(divider.next) else {
                return divider.due = divider.due.wrapping_add(behind.cast_unsigned().next_multiple_of(visit_cycles));
            };
            self.queues[index].catch_up(self.most_cycles, divider.due);
            let (used, due) = self.queues[index].used_and_due();
            divider.result = Some((index, ((used << fraction_bits) / due) as u64));
            (divider.next, divider.due) = (index + 1, divider.due.wrapping_add(visit_cycles));
        }
    }

    /// The queue, up to date and ready for a change.
    #[inline]
    fn queue(&mut self, index: usize, now: u64) -> &mut Queue {
        self.divide(now);
        self.queues[index].catch_up(self.most_cycles, now);
        &mut self.queues[index]
    }

    /// Follows a change to the jobs that it has.
    #[inline]
    fn changed(&mut self, index: usize) {
        if let Some(divider) = &mut self.divider {
            let queue = &mut self.queues[index];
            queue.is_at_limit = queue.has_reached_limit(self.slots, self.waiting_weight);
            divider.active.set(index, queue.is_active());
        }
    }
}

impl CoreScheduler for Wlbvt {
    fn set(&mut self, index: usize, setting: Setting, now: u64) {
        let queue = self.queue(index, now);
        let before = core::mem::replace(&mut queue.weight, setting.weight.into());
        if queue.position.is_some() {
            self.waiting_weight = self.waiting_weight - before + u64::from(setting.weight);
        }
    }

    fn wake(&mut self, index: usize, _order: u64, now: u64) {
        let position = self.waiting.len();
        self.queue(index, now).position = Some(position);
        self.waiting.push(index);
        self.waiting_weight += self.queues[index].weight;
        self.changed(index);
    }

    fn sleep(&mut self, index: usize, now: u64) {
        let position = self.queue(index, now).position.take().expect("only a waiting queue sleeps");
        self.waiting_weight -= self.queues[index].weight;
        self.waiting.swap_remove(position);
        if let Some(&moved) = self.waiting.get(position) {
            self.queues[moved].position = Some(position);
        }
        self.changed(index);
    }

    fn pick(&mut self, now: u64) -> Option<usize> {
        if self.divider.is_some() {
            self.divide(now);
            let key = |&index: &usize| (self.queues[index].is_at_limit, self.queues[index].mean, index);
            return self.waiting.iter().copied().min_by_key(key);
        }
        let mut best: Option<(usize, u128, u128)> = None;
        for &index in &self.waiting {
            let queue = &mut self.queues[index];
            if queue.has_reached_limit(self.slots, self.waiting_weight) {
                continue;
            }
            queue.catch_up(self.most_cycles, now);
            let (used, due) = queue.used_and_due();
            if best.is_none_or(|(other, its_used, its_due)| (used * its_due, index) < (its_used * due, other)) {
                best = Some((index, used, due));
            }
        }
        best.map(|(index, ..)| index)
    }

    fn dispatch(&mut self, index: usize, next: Option<u64>, now: u64) -> Turn {
        self.queue(index, now).held += 1;
        match next {
            Some(_) => self.changed(index),
            None => self.sleep(index, now),
        }
        Turn::of(index)
    }

    fn finish(&mut self, turn: Turn, _cost_cycles: u64, now: u64) {
        self.queue(turn.queue(), now).held -= 1;
        self.changed(turn.queue());
    }
}
