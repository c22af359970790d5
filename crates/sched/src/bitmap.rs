//! A set of queues that finds its next member, in circular order, through a second level of bits.

use alloc::{vec, vec::Vec};

pub(crate) struct Bitmap {
    words: Vec<u64>,
    /// Bit `i` is set while `words[i]` is not zero.
    summary: Vec<u64>,
}

impl Bitmap {
    pub(crate) fn new(len: usize) -> Self {
        // One spare bit, so that a search may start just past the last member.
        let words = len / 64 + 1;
        Self { words: vec![0; words], summary: vec![0; words / 64 + 1] }
    }

    #[inline]
    pub(crate) fn set(&mut self, index: usize, member: bool) {
        let word = index / 64;
        assign(&mut self.words[word], index % 64, member);
        assign(&mut self.summary[word / 64], word % 64, self.words[word] != 0);
    }

    /// The first member at or after `from`, wrapping round.
    #[inline]
    pub(crate) fn next(&self, from: usize) -> Option<usize> {
        self.at_or_after(from).or_else(|| self.at_or_after(0))
    }

    #[inline]
    fn at_or_after(&self, from: usize) -> Option<usize> {
        let rest = self.words[from / 64] >> (from % 64);
        if rest != 0 {
            return Some(from + rest.trailing_zeros() as usize);
        }
        let word = from / 64 + 1;
        let mut mask = u64::MAX << (word % 64);
        for (group, bits) in self.summary.iter().enumerate().skip(word / 64) {
            if bits & mask != 0 {
                let word = group * 64 + (bits & mask).trailing_zeros() as usize;
                return Some(word * 64 + self.words[word].trailing_zeros() as usize);
            }
            mask = u64::MAX;
        }
        None
    }
}

#[inline]
fn assign(word: &mut u64, bit: usize, value: bool) {
    *word = *word & !(1 << bit) | u64::from(value) << bit;
}
