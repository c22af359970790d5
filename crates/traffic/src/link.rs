//! The ingress link: which stream's packet goes next, and when.
//!
//! Streams that ask for more than the link carries all fall behind their own schedules at the same pace, which
//! shares it in proportion to their rates. A stream's *tag* is its place in that common, lagging schedule. One that
//! starts late joins at the present tag, so it does not wait for the others' backlog.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use fairlane_scenario::units::Rate;

/// The time that packets take at a rate, in 2^-32 picoseconds, so that no rate drifts by rounding.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    per_packet: u128,
    per_byte: u128,
}

impl Pace {
    pub(crate) fn new(rate: Rate, overhead_bytes: u32) -> Self {
        let period = |per_second: f64| (1e12 * (1u64 << 32) as f64 / per_second).ceil() as u128;
        match rate {
            Rate::Bits(rate) => {
                Self { per_packet: period(rate / 8.0) * u128::from(overhead_bytes), per_byte: period(rate / 8.0) }
            }
            Rate::Packets(rate) => Self { per_packet: period(rate), per_byte: 0 },
        }
    }

    #[inline]
    pub(crate) fn time(&self, bytes: u32) -> u128 {
        self.per_packet + self.per_byte * u128::from(bytes)
    }

    #[inline]
    pub(crate) fn picoseconds(time: u128) -> u64 {
        u64::try_from(time >> 32).unwrap_or(u64::MAX)
    }
}

/// A priority queue of `(key, stream)` that costs nothing while keys come in order, as those of like streams do.
#[derive(Default)]
struct Queue {
    in_order: VecDeque<(u64, u32)>,
    others: BinaryHeap<Reverse<(u64, u32)>>,
}

impl Queue {
    #[inline(always)]
    fn push(&mut self, item: (u64, u32)) {
        if self.in_order.back().is_none_or(|&last| last <= item) {
            self.in_order.push_back(item)
        } else {
            self.others.push(Reverse(item))
        }
    }

    #[inline]
    fn first(&self) -> Option<(u64, u32)> {
        match (self.in_order.front(), self.others.peek()) {
            (Some(&a), Some(&Reverse(b))) => Some(a.min(b)),
            (a, b) => a.copied().or(b.map(|b| b.0)),
        }
    }

    #[inline]
    fn pop(&mut self) -> Option<(u64, u32)> {
        match (self.in_order.front(), self.others.peek()) {
            (a, Some(Reverse(b))) if a.is_none_or(|a| b < a) => self.others.pop().map(|b| b.0),
            _ => self.in_order.pop_front(),
        }
    }
}

#[derive(Clone, Copy)]
struct Stream {
    /// When its next packet is due by its own schedule.
    due: u64,
    /// How far its tag is behind that.
    lag: i64,
}

pub(crate) struct Link {
    pace: Pace,
    streams: Vec<Stream>,
    /// By time, those whose packets are not yet due; by tag, the others.
    early: Queue,
    ready: Queue,
    /// In place of both: the one stream that has a packet, and from when. Most of the time there is only one.
    alone: Option<(u64, u32)>,
    queued: usize,
    present_tag: u64,
    /// When the last packet's last bit passes, exactly and in picoseconds.
    busy_until: u128,
    free_at: u64,
    /// When the next packet starts to arrive, or `u64::MAX`.
    next_at: u64,
    was_busy: bool,
}

impl Link {
    pub(crate) fn new(pace: Pace, streams: usize) -> Self {
        let streams = vec![Stream { due: 0, lag: i64::MAX }; streams];
        Self {
            pace,
            streams,
            early: Queue::default(),
            ready: Queue::default(),
            alone: None,
            queued: 0,
            present_tag: 0,
            busy_until: 0,
            free_at: 0,
            next_at: u64::MAX,
            was_busy: false,
        }
    }

    #[inline]
    pub(crate) fn next_at(&self) -> u64 {
        self.next_at
    }

    /// `stream` has a packet that was due at `due`, and may be sent from `not_before`.
    #[inline(always)]
    pub(crate) fn offer(&mut self, stream: usize, due: u64, not_before: u64) {
        self.streams[stream].due = due;
        let at = due.max(not_before);
        if self.alone.is_none() && self.queued == 0 {
            self.alone = Some((at, stream as u32));
        } else {
            self.alone.take().into_iter().chain([(at, stream as u32)]).for_each(|item| self.enqueue(item));
        }
        self.next_at = self.next_at.min(at.max(self.free_at));
    }

    #[inline]
    fn enqueue(&mut self, (at, stream): (u64, u32)) {
        self.queued += 1;
        if at <= self.free_at {
            let tag = self.tag(stream, self.free_at);
            self.ready.push((tag, stream));
        } else {
            self.early.push((at, stream));
        }
    }

    /// Gives a stream whose packet is due its tag. Times in a run are below 2^63 picoseconds.
    #[inline(always)]
    fn tag(&mut self, stream: u32, now: u64) -> u64 {
        let stream = &mut self.streams[stream as usize];
        let tag = (stream.due as i64).saturating_sub(stream.lag).min(now as i64).max(self.present_tag as i64);
        stream.lag = stream.due as i64 - tag;
        tag as u64
    }

    /// Takes the stream whose packet is next, at [`next_at`](Self::next_at). Follow it with [`carry`](Self::carry).
    #[inline(always)]
    pub(crate) fn take(&mut self) -> usize {
        let now = self.next_at;
        // Two rates that are the same can round a picosecond apart.
        self.was_busy = now <= self.free_at + 1 && now > 0;
        if now > self.free_at {
            // The link has been idle, so nobody is behind.
            (self.present_tag, self.free_at, self.busy_until) = (now, now, u128::from(now) << 32);
        }
        let (tag, stream) = match self.alone.take() {
            Some((_, stream)) => (self.tag(stream, now), stream),
            None => self.dequeue(now),
        };
        self.present_tag = tag;
        stream as usize
    }

    #[inline]
    fn dequeue(&mut self, now: u64) -> (u64, u32) {
        while let Some((_, stream)) = self.early.first().filter(|&(at, _)| at <= now) {
            self.early.pop();
            let tag = self.tag(stream, now);
            self.ready.push((tag, stream));
        }
        self.queued -= 1;
        self.ready.pop().expect("a packet is due at next_at")
    }

    /// Whether the packet that was taken follows straight after the one before.
    #[inline]
    pub(crate) fn was_busy(&self) -> bool {
        self.was_busy
    }

    /// The packet that was taken crosses the link, or for `None` is held back.
    #[inline]
    pub(crate) fn carry(&mut self, bytes: Option<u32>) {
        self.busy_until += bytes.map_or(0, |bytes| self.pace.time(bytes));
        self.free_at = Pace::picoseconds(self.busy_until);
        self.next_at = match self.queued {
            0 => u64::MAX,
            _ if self.ready.first().is_some() => self.free_at,
            _ => self.early.first().map_or(u64::MAX, |(at, _)| at.max(self.free_at)),
        };
    }
}
