//! Queues take turns, in index order. A turn's length makes it weighted; a limit on jobs held makes it static.

use alloc::vec::Vec;

use super::{ComputePolicy, CoreScheduler, Setting, Turn};
use crate::bitmap::Bitmap;

#[derive(Default)]
struct Queue {
    jobs_per_turn: u32,
    held_limit: u32,
    held: u32,
    waiting: bool,
}

pub(super) struct RoundRobin {
    policy: ComputePolicy,
    queues: Vec<Queue>,
    eligible: Bitmap,
    /// Whose turn it is, and how much of it has been used.
    cursor: usize,
    served: u32,
}

impl RoundRobin {
    pub(super) fn new(policy: ComputePolicy, settings: &[Setting]) -> Self {
        let queues = settings.iter().map(|_| Queue::default()).collect();
        let mut scheduler = Self { policy, queues, eligible: Bitmap::new(settings.len()), cursor: 0, served: 0 };
        settings.iter().enumerate().for_each(|(queue, &setting)| scheduler.set(queue, setting, 0));
        scheduler
    }

    #[inline]
    fn update(&mut self, index: usize, change: impl FnOnce(&mut Queue)) {
        let queue = &mut self.queues[index];
        change(queue);
        self.eligible.set(index, queue.waiting && queue.held < queue.held_limit);
    }
}

impl CoreScheduler for RoundRobin {
    fn set(&mut self, queue: usize, setting: Setting, _now: u64) {
        let jobs_per_turn = if self.policy == ComputePolicy::Wrr { setting.weight } else { 1 };
        let held_limit = if self.policy == ComputePolicy::Static { setting.cores } else { u32::MAX };
        self.update(queue, |queue| (queue.jobs_per_turn, queue.held_limit) = (jobs_per_turn, held_limit));
    }

    #[inline]
    fn wake(&mut self, queue: usize, _order: u64, _now: u64) {
        self.update(queue, |queue| queue.waiting = true);
    }

    #[inline]
    fn sleep(&mut self, queue: usize, _now: u64) {
        self.update(queue, |queue| queue.waiting = false);
    }

    #[inline]
    fn pick(&mut self, _now: u64) -> Option<usize> {
        self.eligible.next(self.cursor)
    }

    #[inline]
    fn dispatch(&mut self, queue: usize, next: Option<u64>, _now: u64) -> Turn {
        self.served = if queue == self.cursor { self.served + 1 } else { 1 };
        self.cursor = queue;
        if self.served >= self.queues[queue].jobs_per_turn {
            (self.cursor, self.served) = (queue + 1, 0);
        }
        self.update(queue, |queue| {
            queue.held += 1;
            queue.waiting = next.is_some();
        });
        Turn::of(queue)
    }

    #[inline]
    fn finish(&mut self, turn: Turn, _cost_cycles: u64, _now: u64) {
        self.update(turn.queue(), |queue| queue.held -= 1);
    }
}
