//! Arbitration of one DMA or egress engine among tenants' lanes.

use alloc::{collections::VecDeque, vec::Vec};

use crate::cores::fifo::Fifo;

/// How an engine is shared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IoPolicy {
    /// Deficit-weighted round robin: equal bytes per weight.
    Dwrr,
    /// Order of issue.
    Fifo,
    /// `weight` pieces per lane in turn, whatever their size.
    Wrr,
}

/// Chooses the lane whose next piece an engine moves. Each lane is served in its own order.
pub struct Arbiter(Kind);

enum Kind {
    Fifo(Fifo),
    Rounds(Rounds),
}

impl Arbiter {
    /// An arbiter with one lane for each of `weights`. Under `Dwrr` the lightest lane gets `quantum_bytes` a round.
    pub fn new(policy: IoPolicy, weights: &[u32], quantum_bytes: u32) -> Self {
        Self(match policy {
            IoPolicy::Fifo => Kind::Fifo(Fifo::new(weights.len())),
            IoPolicy::Dwrr => Kind::Rounds(Rounds::new(Self::quanta(weights, quantum_bytes), true)),
            IoPolicy::Wrr => {
                Kind::Rounds(Rounds::new(crate::lowest_terms(weights.iter().copied()).map(u64::from), false))
            }
        })
    }

    /// What each lane gets in a round of `Dwrr`, in 256ths of a byte.
    pub fn quanta(weights: &[u32], quantum_bytes: u32) -> impl Iterator<Item = u64> {
        let lightest = u64::from(weights.iter().copied().min().unwrap_or(1));
        weights.iter().map(move |&weight| u64::from(quantum_bytes) * BYTE * u64::from(weight) / lightest)
    }

    /// Gives `lane` another of those, from its next turn on.
    pub fn set_quantum(&mut self, lane: usize, quantum: u64) {
        if let Kind::Rounds(rounds) = &mut self.0 {
            rounds.lanes[lane].quantum = quantum;
        }
    }

    /// An empty `lane` gained a transfer. `order` counts transfers over all lanes.
    #[inline]
    pub fn wake(&mut self, lane: usize, order: u64) {
        match &mut self.0 {
            Kind::Fifo(fifo) => fifo.set_head(lane, Some(order)),
            Kind::Rounds(rounds) => rounds.wake(lane),
        }
    }

    /// A waiting `lane` is to be passed over until it is woken again.
    pub fn sleep(&mut self, lane: usize) {
        match &mut self.0 {
            Kind::Fifo(fifo) => fifo.set_head(lane, None),
            Kind::Rounds(rounds) => rounds.lanes[lane].is_asleep = true,
        }
    }

    /// Grants one piece, given the size of any waiting lane's next. Follow it with [`served`](Self::served).
    #[inline]
    pub fn grant(&mut self, piece_bytes: impl Fn(usize) -> u32) -> Option<usize> {
        match &mut self.0 {
            Kind::Fifo(fifo) => fifo.oldest(),
            Kind::Rounds(rounds) => rounds.grant(piece_bytes),
        }
    }

    /// The granted piece has left `lane`. `next` is the order of the transfer now at its head, if it has one.
    #[inline]
    pub fn served(&mut self, lane: usize, next: Option<u64>) {
        match &mut self.0 {
            Kind::Fifo(fifo) => fifo.set_head(lane, next),
            Kind::Rounds(rounds) if next.is_none() => rounds.retire(lane),
            Kind::Rounds(_) => {}
        }
    }
}

/// Deficits count fractions of a byte, so that weights such as 3:2 are kept at any quantum.
const BYTE: u64 = 256;

struct Lane {
    quantum: u64,
    deficit: u64,
    /// It is in the round, and leaves that when its turn comes.
    is_asleep: bool,
}

struct Rounds {
    lanes: Vec<Lane>,
    /// The front lane has the turn.
    waiting: VecDeque<u32>,
    /// Whether the front lane has had this round's quantum.
    credited: bool,
    counts_bytes: bool,
}

impl Rounds {
    fn new(quanta: impl Iterator<Item = u64>, counts_bytes: bool) -> Self {
        let lanes: Vec<_> = quanta.map(|quantum| Lane { quantum, deficit: 0, is_asleep: false }).collect();
        Self { waiting: VecDeque::with_capacity(lanes.len()), lanes, credited: false, counts_bytes }
    }

    #[inline]
    fn wake(&mut self, lane: usize) {
        if !core::mem::take(&mut self.lanes[lane].is_asleep) {
            self.waiting.push_back(lane as u32);
        }
    }

    #[inline]
    fn grant(&mut self, piece_bytes: impl Fn(usize) -> u32) -> Option<usize> {
        loop {
            let index = *self.waiting.front()?;
            let lane = &mut self.lanes[index as usize];
            if core::mem::take(&mut lane.is_asleep) {
                self.retire(index as usize);
                continue;
            }
            let cost = if self.counts_bytes { u64::from(piece_bytes(index as usize)) * BYTE } else { 1 };
            if !self.credited {
                lane.deficit += lane.quantum;
                self.credited = true;
            }
            if lane.deficit >= cost {
                lane.deficit -= cost;
                return Some(index as usize);
            }
            self.credited = false;
            self.waiting.pop_front();
            self.waiting.push_back(index);
        }
    }

    #[inline]
    fn retire(&mut self, lane: usize) {
        self.waiting.pop_front();
        self.lanes[lane].deficit = 0;
        self.credited = false;
    }
}
