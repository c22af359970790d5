//! When each actor is next due. An actor has one event at most, so nothing is allocated, and those due in one cycle
//! come in the order in which they were put in.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The cycles that the wheel covers. Events further off wait in a heap.
const SPAN: usize = 4096;
/// A power of two, so that an actor's number is kept in range by a mask.
const ACTORS: usize = 8192;
const WORDS: usize = SPAN / 64;

pub(crate) struct Calendar {
    /// For each occupied cycle, the last actor of a ring through `next`.
    last: Box<[u16; SPAN]>,
    next: Box<[u16; ACTORS]>,
    occupied: [u64; WORDS],
    /// A bit for each word of `occupied` that is not zero.
    summary: u64,
    /// The earliest time in the wheel, and of all; `u64::MAX` for none.
    wheel_first: u64,
    first: u64,
    distant: BinaryHeap<Reverse<(u64, u16)>>,
}

impl Calendar {
    pub(crate) fn new(actors: usize) -> Self {
        assert!(actors <= ACTORS);
        let (wheel_first, first) = (u64::MAX, u64::MAX);
        Self {
            last: Box::new([0; SPAN]),
            next: Box::new([0; ACTORS]),
            occupied: [0; WORDS],
            summary: 0,
            wheel_first,
            first,
            distant: BinaryHeap::new(),
        }
    }

    #[inline]
    pub(crate) fn first(&self) -> u64 {
        self.first
    }

    #[inline(always)]
    pub(crate) fn insert(&mut self, actor: usize, at: u64, now: u64) {
        self.first = self.first.min(at);
        if at - now >= SPAN as u64 {
            return self.insert_distant(actor, at);
        }
        self.wheel_first = self.wheel_first.min(at);
        let cycle = at as usize % SPAN;
        if self.occupied[cycle / 64] & 1 << (cycle % 64) == 0 {
            self.occupied[cycle / 64] |= 1 << (cycle % 64);
            self.summary |= 1 << (cycle / 64);
            self.next[actor % ACTORS] = actor as u16;
        } else {
            let last = usize::from(self.last[cycle]);
            self.next[actor % ACTORS] = std::mem::replace(&mut self.next[last % ACTORS], actor as u16);
        }
        self.last[cycle] = actor as u16;
    }

    #[inline(never)]
    fn insert_distant(&mut self, actor: usize, at: u64) {
        self.distant.push(Reverse((at, actor as u16)));
    }

    /// Takes the actor that is due at [`first`](Self::first).
    #[inline]
    pub(crate) fn pop(&mut self) -> usize {
        let actor = if self.wheel_first == self.first {
            self.pop_wheel()
        } else {
            self.distant.pop().expect("an event is due").0.1.into()
        };
        self.first = self.distant.peek().map_or(u64::MAX, |event| event.0.0).min(self.wheel_first);
        actor
    }

    #[inline]
    fn pop_wheel(&mut self) -> usize {
        let cycle = self.wheel_first as usize % SPAN;
        let (last, word) = (usize::from(self.last[cycle]), cycle / 64);
        let actor = usize::from(self.next[last % ACTORS]);
        if actor != last {
            self.next[last % ACTORS] = self.next[actor % ACTORS];
            return actor;
        }
        self.occupied[word] &= !(1 << (cycle % 64));
        let later = self.occupied[word] >> (cycle % 64);
        if later != 0 {
            self.wheel_first += u64::from(later.trailing_zeros());
            return actor;
        }
        self.summary &= !(u64::from(self.occupied[word] == 0) << word);
        self.wheel_first = if self.summary == 0 {
            u64::MAX
        } else {
            let word = (word + 1 + self.summary.rotate_right(word as u32 + 1).trailing_zeros() as usize) % WORDS;
            let found = word * 64 + self.occupied[word].trailing_zeros() as usize;
            self.wheel_first + (found.wrapping_sub(cycle) % SPAN) as u64
        };
        actor
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn events_come_in_order_of_time_however_far_off_they_are() {
        let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
        for actors in [1, 3, 200] {
            let (mut calendar, mut due) = (Calendar::new(actors), vec![0; actors]);
            (0..actors).for_each(|actor| calendar.insert(actor, 0, 0));
            for _ in 0..50_000 {
                let now = calendar.first();
                let actor = calendar.pop();
                assert_eq!((now, now), (due[actor], *due.iter().min().unwrap()));
                let reach = 1 << random.random_range(0..16);
                due[actor] = now + random.random_range(0..reach);
                calendar.insert(actor, due[actor], now);
            }
        }
    }
}
