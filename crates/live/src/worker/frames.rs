//! Frames that wait, in a ring of bytes which grows to the most that it has had to hold.

use std::collections::VecDeque;

const LEAST_BYTES: usize = 2048;

pub(super) struct FrameQueue<T> {
    /// Each with the start and the length of its bytes.
    frames: VecDeque<(T, usize, usize)>,
    bytes: Vec<u8>,
}

/// Never 0, so that a frame's place tells whether it is ahead of another.
fn stride(len: usize) -> usize {
    (len | 15) + 1
}

impl<T> Default for FrameQueue<T> {
    fn default() -> Self {
        Self { frames: VecDeque::new(), bytes: Vec::new() }
    }
}

impl<T: Copy> FrameQueue<T> {
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.frames.len()
    }

    /// Adds a copy of `frame`, and gives that.
    #[inline]
    pub(super) fn push(&mut self, facts: T, frame: &[u8]) -> &mut [u8] {
        let needed = stride(frame.len());
        let head = self.frames.front().map_or(0, |first| first.1);
        let tail = self.frames.back().map_or(0, |last| last.1 + stride(last.2));
        let has_wrapped = tail <= head && tail > 0;
        let at = if tail + needed <= if has_wrapped { head } else { self.bytes.len() } {
            tail
        } else if !has_wrapped && needed <= head {
            0
        } else {
            self.grow(needed)
        };
        self.frames.push_back((facts, at, frame.len()));
        let copy = &mut self.bytes[at..][..frame.len()];
        copy.copy_from_slice(frame);
        copy
    }

    /// Moves the frames to the start of a ring with room for `needed` more, and gives their end.
    #[cold]
    fn grow(&mut self, needed: usize) -> usize {
        let used: usize = self.frames.iter().map(|frame| stride(frame.2)).sum();
        let (mut bytes, mut end) = (vec![0; ((used + needed) * 3 / 2).max(self.bytes.len()).max(LEAST_BYTES)], 0);
        for (_, at, len) in &mut self.frames {
            bytes[end..][..*len].copy_from_slice(&self.bytes[*at..][..*len]);
            (*at, end) = (end, end + stride(*len));
        }
        self.bytes = bytes;
        end
    }

    #[inline(always)]
    pub(super) fn front(&self) -> Option<(T, &[u8])> {
        self.frames.front().map(|&(facts, at, len)| (facts, &self.bytes[at..][..len]))
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<T> {
        self.frames.pop_front().map(|frame| frame.0)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn frames_come_out_as_they_went_in_and_the_ring_stays_near_their_size() {
        let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
        let (mut queue, mut model) = (FrameQueue::default(), VecDeque::new());
        for number in 0..100_000u32 {
            if model.len() < 40 && random.random() {
                let frame = vec![number as u8; random.random_range(0..3) * random.random_range(0..500)];
                queue.push(number, &frame);
                model.push_back((number, frame));
            } else {
                assert_eq!(queue.front().map(|(number, frame)| (number, frame.to_vec())), model.pop_front());
                queue.pop();
            }
        }
        assert!(queue.bytes.len() < 40 * 1000);
    }
}
