//! Order of arrival, over queues that are each in order of arrival.

use super::{CoreScheduler, Turn};
use crate::min_tree::{INDEX_BITS, MinTree};

/// Jobs are told apart while their orders are less than this far apart.
const SPAN: u64 = 1 << 45;

pub(crate) struct Fifo {
    heads: MinTree,
    /// Keys count from here. It follows the orders as they grow and wrap.
    base: Option<u64>,
}

impl Fifo {
    pub(crate) fn new(queues: usize) -> Self {
        Self { heads: MinTree::new(queues), base: None }
    }

    #[inline]
    pub(crate) fn set_head(&mut self, queue: usize, order: Option<u64>) {
        let Some(order) = order else { return self.heads.remove(queue) };
        let base = self.base.get_or_insert(order.wrapping_sub(SPAN));
        while order.wrapping_sub(*base).cast_signed() >= 3 * SPAN.cast_signed() {
            *base = base.wrapping_add(SPAN);
            self.heads.lower_all(SPAN << INDEX_BITS);
        }
        self.heads.set(queue, order.wrapping_sub(*base) << INDEX_BITS);
    }

    #[inline]
    pub(crate) fn oldest(&self) -> Option<usize> {
        self.heads.min()
    }
}

impl CoreScheduler for Fifo {
    #[inline]
    fn wake(&mut self, queue: usize, order: u64, _now: u64) {
        self.set_head(queue, Some(order));
    }

    #[inline]
    fn sleep(&mut self, queue: usize, _now: u64) {
        self.set_head(queue, None);
    }

    #[inline]
    fn pick(&mut self, _now: u64) -> Option<usize> {
        self.oldest()
    }

    #[inline]
    fn dispatch(&mut self, queue: usize, next: Option<u64>, _now: u64) -> Turn {
        self.set_head(queue, next);
        Turn::of(queue)
    }

    #[inline]
    fn finish(&mut self, _turn: Turn, _cost_cycles: u64, _now: u64) {}
}
