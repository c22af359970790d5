//! Where everything lies in the file. Words are little-endian.

use super::descriptor::{COMPLETION_BYTES, DESCRIPTOR_BYTES};
use crate::Mapping;

/// The requests that a queue pair holds.
pub const DEPTH: u32 = 128;
const LINE: usize = 64;
/// A multiple of every size of page.
const BUFFERS_ALIGN: usize = 64 << 10;

/// The file starts with the [`Layout`]'s four words. Then comes a [`Closing`](super::Closing), or 0.
pub(super) const CLOSING: usize = 32;
/// Set by the client before it sleeps, and cleared by the worker that wakes it.
pub(super) const SLEEPING: usize = LINE;
/// The futex that it sleeps on, which counts its wakings.
pub(super) const WAKES: usize = LINE + 4;
const BELLS: usize = 2 * LINE;
/// A pair starts with its *tail*, the count of descriptors submitted, on two lines of its own.
const COMPLETIONS: usize = 2 * LINE;
const DESCRIPTORS: usize = COMPLETIONS + DEPTH as usize * COMPLETION_BYTES;
const PAIR_BYTES: usize = DESCRIPTORS + DEPTH as usize * DESCRIPTOR_BYTES;

/// The shape of a file.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// Pair *n* belongs to worker *n*, modulo their number.
    pub workers: usize,
    /// A multiple of that.
    pub pairs: usize,
    /// Of the accelerator.
    pub stages: usize,
    /// The room for the client's buffers.
    pub buffer_bytes: usize,
}

impl Layout {
    pub(super) fn write(self, pages: &Mapping) {
        let words = [self.workers, self.pairs, self.stages, self.buffer_bytes];
        pages.write(0, words.map(|word| (word as u64).to_le_bytes()).as_flattened());
    }

    /// For the client, which trusts the node.
    pub(super) fn read(pages: &Mapping) -> Self {
        let mut words = [[0; 8]; 4];
        pages.read(0, words.as_flattened_mut());
        let [workers, pairs, stages, buffer_bytes] = words.map(|word| u64::from_le_bytes(word) as usize);
        Self { workers, pairs, stages, buffer_bytes }
    }

    /// A word that is 1 while that worker waits for the doorbell.
    pub(super) fn bell(self, worker: usize) -> usize {
        BELLS + 2 * LINE * worker
    }

    /// The place of that pair's tail.
    pub fn tail(self, pair: usize) -> usize {
        self.bell(self.workers) + PAIR_BYTES * pair
    }

    pub(super) fn completion(self, pair: usize, position: u32) -> usize {
        self.tail(pair) + COMPLETIONS + (position % DEPTH) as usize * COMPLETION_BYTES
    }

    pub(super) fn descriptor(self, pair: usize, position: u32) -> usize {
        self.tail(pair) + DESCRIPTORS + (position % DEPTH) as usize * DESCRIPTOR_BYTES
    }

    /// Where the buffers start. A [`Span`](super::Span) counts from there.
    pub fn buffers(self) -> usize {
        self.tail(self.pairs).next_multiple_of(BUFFERS_ALIGN)
    }
}
