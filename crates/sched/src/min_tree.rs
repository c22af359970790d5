//! A tournament tree: which queue has the smallest key.

use alloc::{vec, vec::Vec};

/// A node is its winner's key with the winner's index in these low bits, so that a match is one `min` and ties go
/// to the lower index. Keys lose as much precision.
pub(crate) const INDEX_BITS: u32 = crate::MAX_QUEUES.ilog2();
const INDEX_MASK: u64 = (1 << INDEX_BITS) - 1;
const ABSENT: u64 = u64::MAX;

pub(crate) struct MinTree {
    /// The root is at 1, and the leaves fill the second half.
    nodes: Vec<u64>,
}

impl MinTree {
    pub(crate) fn new(len: usize) -> Self {
        assert!(len <= crate::MAX_QUEUES);
        Self { nodes: vec![ABSENT; 2 * len.next_power_of_two()] }
    }

    #[inline]
    pub(crate) fn min(&self) -> Option<usize> {
        let root = self.nodes[1];
        (root != ABSENT).then_some((root & INDEX_MASK) as usize)
    }

    /// Adds `index` or moves it, and says whether that changed anything.
    #[inline]
    pub(crate) fn set(&mut self, index: usize, key: u64) -> bool {
        self.replay(index, key & !INDEX_MASK | index as u64)
    }

    #[inline]
    pub(crate) fn remove(&mut self, index: usize) {
        self.replay(index, ABSENT);
    }

    /// Lowers every key by `amount`, stopping at zero.
    pub(crate) fn lower_all(&mut self, amount: u64) {
        let leaves = self.nodes.len() / 2;
        for index in 0..leaves {
            let leaf = self.nodes[leaves + index];
            if leaf != ABSENT {
                self.set(index, leaf.saturating_sub(amount));
            }
        }
    }

    #[inline]
    fn replay(&mut self, index: usize, mut winner: u64) -> bool {
        let mut at = self.nodes.len() / 2 + index;
        if self.nodes[at] == winner {
            return false;
        }
        self.nodes[at] = winner;
        while at > 1 {
            winner = winner.min(self.nodes[at ^ 1]);
            at /= 2;
            self.nodes[at] = winner;
        }
        true
    }
}
