//! Queues take turns, in index order. A turn's length makes it weighted; a limit on jobs held makes it static.

use alloc::vec::Vec;

use super::{CoreScheduler, Turn};
use crate::bitmap::Bitmap;

struct Queue {
    jobs_per_turn: u32,
    held_limit: u32,
    held: u32,
    waiting: bool,
}

pub(super) struct RoundRobin {
    queues: Vec<Queue>,
    eligible: Bitmap,
    /// Whose turn it is, and how much of it has been used.
    cursor: usize,
    served: u32,
}

impl RoundRobin {
    /// Takes each queue's jobs per turn and limit on jobs held.
    pub(super) fn new(queues: impl Iterator<Item = (u32, u32)>) -> Self {
        let queues: Vec<_> = queues
            .map(|(jobs_per_turn, held_limit)| Queue { jobs_per_turn, held_limit, held: 0, waiting: false })
            .collect();
        Self { eligible: Bitmap::new(queues.len()), queues, cursor: 0, served: 0 }
    }

    #[inline]
    fn update(&mut self, index: usize, change: impl FnOnce(&mut Queue)) {
        let queue = &mut self.queues[index];
        change(queue);
        self.eligible.set(index, queue.waiting && queue.held < queue.held_limit);
    }
}

impl CoreScheduler for RoundRobin {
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
        if self.served == self.queues[queue].jobs_per_turn {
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
