//! An arbiter with floors and caps on lanes' rates.
//!
//! A bound is a clock that each byte moves on. A lane whose floor's clock is not ahead of the time goes first, and one
//! whose cap's clock is ahead has to wait. The arbiter divides the rest. All service moves the floor's clock, so a lane
//! gets the larger of its floor and its weighted share, not their sum.

use alloc::vec::Vec;

use crate::cores::fifo::Fifo;
use crate::{Arbiter, IoPolicy};

/// Clocks count this many bits of a tick's fraction, and wrap.
const FRACTION_BITS: u32 = 8;

/// A rate, and how far behind the time its clock may fall: so long a pause can be made up for.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// In units of 2^-32 ticks.
    per_byte: u64,
    slack: i64,
}

impl Pace {
    /// For `bits_per_second` from 10,000 up.
    pub fn new(bits_per_second: u64, ticks_per_second: u64, slack_ticks: u32) -> Self {
        let per_byte = (u128::from(ticks_per_second) << 35) / u128::from(bits_per_second);
        Self { per_byte: per_byte as u64, slack: i64::from(slack_ticks) << FRACTION_BITS }
    }

    #[inline]
    fn lead(clock: u64, now: u64) -> i64 {
        clock.wrapping_sub(now << FRACTION_BITS).cast_signed()
    }

    /// A clock that is neither ahead nor behind at `now`.
    pub fn clock_at(now: u64) -> u64 {
        now << FRACTION_BITS
    }

    /// `clock` once `bytes` have been sent.
    #[inline]
    pub fn advance(self, clock: u64, bytes: u32, now: u64) -> u64 {
        let cost = (u128::from(self.per_byte) * u128::from(bytes)) >> (32 - FRACTION_BITS);
        (now << FRACTION_BITS).wrapping_add_signed(Self::lead(clock, now).max(-self.slack)).wrapping_add(cost as u64)
    }

    /// As [`advance`](Self::advance), for a floor: what a lane has had beyond that is soon forgotten.
    #[inline]
    pub fn advance_floor(self, clock: u64, bytes: u32, now: u64) -> u64 {
        self.advance((now << FRACTION_BITS).wrapping_add_signed(Self::lead(clock, now).min(self.slack)), bytes, now)
    }

    /// The ticks until `clock` is not ahead of the time.
    #[inline]
    pub fn wait_ticks(clock: u64, now: u64) -> u64 {
        Self::lead(clock, now).max(0).cast_unsigned() >> FRACTION_BITS
    }
}

/// A lane's rates.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bounds {
    /// What it gets at least, if it has that much to send.
    pub floor: Option<Pace>,
    /// What it gets at most.
    pub cap: Option<Pace>,
}

/// The clocks of a lane's [`Bounds`]. The caller keeps them, so that several shapers can draw on one lane's.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Clocks {
    pub floor: Option<u64>,
    pub cap: Option<u64>,
}

impl Bounds {
    /// The clocks of a lane that has sent nothing, at time 0.
    pub fn clocks(&self) -> Clocks {
        Clocks { floor: self.floor.map(|_| 0), cap: self.cap.map(|_| 0) }
    }

    /// `clocks` once `bytes` have been sent.
    #[inline]
    pub fn advance(&self, clocks: Clocks, bytes: u32, now: u64) -> Clocks {
        Clocks {
            floor: self.floor.zip(clocks.floor).map(|(pace, clock)| pace.advance_floor(clock, bytes, now)),
            cap: self.cap.zip(clocks.cap).map(|(pace, clock)| pace.advance(clock, bytes, now)),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Lane {
    /// Of the transfer at its head.
    order: u64,
    /// When it is next below its floor, if it has one; and below its cap.
    floor_at: Option<u64>,
    cap_at: u64,
}

/// As an [`Arbiter`], with time.
pub struct Shaper {
    arbiter: Arbiter,
    lanes: Vec<Lane>,
    /// Waiting lanes that have a floor and are below their caps, by `floor_at`; and those at their caps, by `cap_at`.
    floors: Fifo,
    capped: Fifo,
    /// Whether the last grant was the arbiter's.
    was_in_turn: bool,
}

impl Shaper {
    /// See [`Arbiter::new`].
    pub fn new(policy: IoPolicy, weights: &[u32], quantum_bytes: u32) -> Self {
        Self {
            arbiter: Arbiter::new(policy, weights, quantum_bytes),
            lanes: alloc::vec![Lane::default(); weights.len()],
            floors: Fifo::new(weights.len()),
            capped: Fifo::new(weights.len()),
            was_in_turn: false,
        }
    }

    /// Notes a waiting lane's times, and says whether it is below its cap.
    #[inline]
    fn place(&mut self, lane: usize, order: u64, clocks: Clocks, now: u64) -> bool {
        let at = |clock| now.wrapping_add(Pace::wait_ticks(clock, now));
        let (floor_at, cap_at) = (clocks.floor.map(at), clocks.cap.map_or(now, at));
        self.lanes[lane] = Lane { order, floor_at, cap_at };
        if cap_at != now {
            self.capped.set_head(lane, Some(cap_at));
        }
        if floor_at.is_some() {
            self.floors.set_head(lane, floor_at.filter(|_| cap_at == now));
        }
        cap_at == now
    }

    /// An empty `lane` gained a transfer. `order` counts transfers over all lanes.
    #[inline]
    pub fn wake(&mut self, lane: usize, order: u64, clocks: Clocks, now: u64) {
        if self.place(lane, order, clocks, now) {
            self.arbiter.wake(lane, order);
        }
    }

    /// Grants one piece, given the size of any waiting lane's next. Follow it with [`served`](Self::served).
    #[inline]
    pub fn grant(&mut self, now: u64, piece_bytes: impl Fn(usize) -> u32) -> Option<usize> {
        self.grant_below_floor(now).or_else(|| self.arbiter.grant(piece_bytes))
    }

    /// Likewise, but only to a lane that is below its floor.
    #[inline]
    pub fn grant_below_floor(&mut self, now: u64) -> Option<usize> {
        let has_come = |at: u64| now.wrapping_sub(at).cast_signed() >= 0;
        while let Some(index) = self.capped.oldest().filter(|&index| has_come(self.lanes[index].cap_at)) {
            let lane = self.lanes[index];
            self.capped.set_head(index, None);
            self.floors.set_head(index, lane.floor_at);
            self.arbiter.wake(index, lane.order);
        }
        let below_floor = self.floors.oldest().filter(|&index| self.lanes[index].floor_at.is_some_and(has_come));
        self.was_in_turn = below_floor.is_none();
        below_floor
    }

    /// The granted piece has left `lane`, and has moved its clocks to `clocks`. `next` is the order of the transfer
    /// now at its head, if it has one.
    #[inline]
    pub fn served(&mut self, lane: usize, next: Option<u64>, clocks: Clocks, now: u64) {
        if next.is_none() && clocks.floor.is_some() {
            self.floors.set_head(lane, None);
        }
        match next.filter(|&order| self.place(lane, order, clocks, now)) {
            None if !self.was_in_turn => self.arbiter.sleep(lane),
            next => self.arbiter.served(lane, next),
        }
    }

    /// When the first of the lanes that are below their caps will be below its floor.
    pub fn next_below_floor(&self) -> Option<u64> {
        self.floors.oldest().and_then(|lane| self.lanes[lane].floor_at)
    }

    /// When the first of the lanes that are at their caps may go on.
    #[inline]
    pub fn next_release(&self) -> Option<u64> {
        self.capped.oldest().map(|lane| self.lanes[lane].cap_at)
    }
}
