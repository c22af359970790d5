//! Weight-limited borrowed virtual time: Listing 1 of the OSMOSIS paper.
//!
//! Serves the waiting queue with the lowest lifetime mean of jobs held, per weight, among those below their limit.
//! Because the mean never forgets, a queue is punished for having used idle cores.

use alloc::vec::Vec;

use super::{Capacity, CoreScheduler, Share, Turn};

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
}

impl Queue {
    /// The listing's `update_tput`, for all the cycles since the last change at once.
    #[inline]
    fn catch_up(&mut self, now: u64) {
        let elapsed = now.wrapping_sub(self.updated);
        self.updated = now;
        if self.held > 0 || self.position.is_some() {
            self.held_cycles += self.held * elapsed;
            self.active_cycles += elapsed;
        }
        // Halving keeps the ratio, and keeps the products in `pick` within 128 bits.
        while self.active_cycles >= 1 << 47 {
            self.held_cycles /= 2;
            self.active_cycles /= 2;
        }
    }
}

pub(super) struct Wlbvt {
    queues: Vec<Queue>,
    waiting: Vec<usize>,
    waiting_weight: u64,
    /// The limit counts jobs from dispatch to release, so it is a share of the slots, as in the authors' model.
    slots: u64,
}

impl Wlbvt {
    pub(super) fn new(shares: &[Share], capacity: Capacity) -> Self {
        Self {
            queues: shares.iter().map(|share| Queue { weight: share.weight.into(), ..Queue::default() }).collect(),
            waiting: Vec::with_capacity(shares.len()),
            waiting_weight: 0,
            slots: capacity.slots.into(),
        }
    }
}

impl CoreScheduler for Wlbvt {
    fn wake(&mut self, index: usize, _order: u64, now: u64) {
        let queue = &mut self.queues[index];
        queue.catch_up(now);
        queue.position = Some(self.waiting.len());
        self.waiting.push(index);
        self.waiting_weight += queue.weight;
    }

    fn sleep(&mut self, index: usize, now: u64) {
        let queue = &mut self.queues[index];
        queue.catch_up(now);
        let position = queue.position.take().expect("only a waiting queue sleeps");
        self.waiting_weight -= queue.weight;
        self.waiting.swap_remove(position);
        if let Some(&moved) = self.waiting.get(position) {
            self.queues[moved].position = Some(position);
        }
    }

    fn pick(&mut self, now: u64) -> Option<usize> {
        let mut best: Option<(usize, u128, u128)> = None;
        for &index in &self.waiting {
            let queue = &mut self.queues[index];
            // held >= ceil(slots * weight / waiting_weight), without the division.
            if queue.held * self.waiting_weight >= self.slots * queue.weight {
                continue;
            }
            queue.catch_up(now);
            let (used, due) = (u128::from(queue.held_cycles), u128::from(queue.active_cycles.max(1) * queue.weight));
            if best.is_none_or(|(other, its_used, its_due)| (used * its_due, index) < (its_used * due, other)) {
                best = Some((index, used, due));
            }
        }
        best.map(|(index, ..)| index)
    }

    fn dispatch(&mut self, index: usize, next: Option<u64>, now: u64) -> Turn {
        self.queues[index].catch_up(now);
        self.queues[index].held += 1;
        if next.is_none() {
            self.sleep(index, now);
        }
        Turn::of(index)
    }

    fn finish(&mut self, turn: Turn, _cost_cycles: u64, now: u64) {
        let queue = &mut self.queues[turn.queue()];
        queue.catch_up(now);
        queue.held -= 1;
    }
}
