//! One tenant's requests to one accelerator, on one worker: one at a time, from each of its clients' queues in turn.

use fairlane_accel::Outcome;
use fairlane_nic::Requests;
use fairlane_sched::{Limiter, Work};

use super::client::Taken;
use super::{Client, Promise};
use crate::clock::Clock;

/// A turn ends with the step that passes this. It is part of a large request, or a batch of small ones.
const TURN_NS: u64 = 20_000;
/// A turn that seems to take longer was interrupted, which is not its tenant's doing.
pub(super) const LONGEST_TURN_NS: u64 = 250_000;
/// A batch also ends once the lane's `max` takes so long to allow it.
const CAPPED_BATCH_NS: u64 = 100_000;
/// The most empty queues that one look goes through, however many there are.
const QUEUES_IN_A_LOOK: usize = 16;
/// What earlier requests count for, beside the latest, in what a byte is expected to cost.
const MEMORY: f64 = 0.875;

/// A client, and one of its queues.
type Cursor = (usize, usize);

struct UnderWay {
    from: Cursor,
    taken: Taken,
    /// In earlier turns.
    spent_ns: u64,
    counted_bytes: u32,
}

pub(super) struct Lane {
    pub(super) clients: Vec<Box<Client>>,
    cursor: Cursor,
    /// Whether the cursor has gone round so many times since it last found a request.
    pub(super) idle_rounds: u32,
    under_way: Option<UnderWay>,
    /// The bytes of recent requests, and the time that those took.
    recent: (f64, f64),
    /// The next turn is expected to be like the last.
    pub(super) expected: Work,
    /// The clients that have had completions in this turn.
    answered: Vec<usize>,
    /// Since they were last collected.
    pub(super) requests: Option<Requests>,
}

/// What a turn goes by.
pub(super) struct Rules<F> {
    pub(super) cap: Option<Limiter>,
    pub(super) is_measured: bool,
    pub(super) no_requests: F,
}

impl Lane {
    /// Until it has measured a request, it goes by the profile.
    pub(super) fn new(promise: &Promise) -> Self {
        let (clients, cursor, idle_rounds, under_way, answered, requests) = Default::default();
        let (recent, expected) = ((1.0, 1e9 * promise.seconds / f64::from(promise.size)), Work::default());
        Self { clients, cursor, idle_rounds, under_way, recent, expected, answered, requests }
    }

    /// Takes out the clients that are to go, and forgets any request of theirs.
    pub(super) fn remove(&mut self, is_to_go: impl Fn(&Client) -> bool) -> Vec<Box<Client>> {
        self.under_way.take_if(|it| is_to_go(&self.clients[it.from.0]));
        if let Some(UnderWay { from: (client, _), .. }) = &mut self.under_way {
            *client -= self.clients[..*client].iter().filter(|it| is_to_go(it)).count();
        }
        (self.cursor, self.idle_rounds) = ((0, 0), 0);
        self.clients.extract_if(.., |client| is_to_go(client)).collect()
    }

    /// Whether it has a request under way, or has now found one.
    #[inline]
    pub(super) fn look(&mut self, now: u64) -> bool {
        for _ in 0..QUEUES_IN_A_LOOK {
            let from @ (index, queue) = self.cursor;
            let Some(client) = self.clients.get_mut(index).filter(|_| self.under_way.is_none()) else { break };
            let (taken, is_last) = (client.take(queue, now), queue + 1 == client.queues());
            self.cursor = match is_last {
                true => (if index + 1 == self.clients.len() { 0 } else { index + 1 }, 0),
                false => (index, queue + 1),
            };
            if let Some(taken) = taken {
                (self.under_way, self.idle_rounds) = (Some(UnderWay { from, taken, spent_ns: 0, counted_bytes: 0 }), 0);
            } else if self.cursor == (0, 0) {
                self.idle_rounds = self.idle_rounds.saturating_add(1);
                if self.idle_rounds > 1 {
                    break;
                }
            }
        }
        self.under_way.is_some()
    }

    /// Gives what the turn has done. `now` is kept as the clock was last read.
    #[inline]
    pub(super) fn turn(&mut self, clock: &mut impl Clock, now: &mut u64, rules: Rules<impl Fn() -> Requests>) -> Work {
        let (started, mut since, mut done) = (*now, *now, Work::default());
        while let Some(UnderWay { from: (index, queue), taken, spent_ns, counted_bytes }) = self.under_way {
            let client = &mut self.clients[index];
            let result = client.pipeline.step();
            *now = clock.now().max(*now);
            if let Some(result) = result {
                client.complete(queue, result);
                if !self.answered.contains(&index) {
                    self.answered.push(index);
                }
                let outcome = Outcome { result: result.map(drop), output_bytes: result.unwrap_or(0), work_bytes: 0 };
                let requests = self.requests.get_or_insert_with(&rules.no_requests);
                requests.add(taken.input_bytes, outcome, (taken.called, *now), rules.is_measured);
                let cost_ns = spent_ns + (*now - since).min(LONGEST_TURN_NS);
                self.recent =
                    (MEMORY * self.recent.0 + f64::from(taken.input_bytes), MEMORY * self.recent.1 + cost_ns as f64);
                (done.bytes, done.requests) =
                    (done.bytes.saturating_add(taken.input_bytes - counted_bytes), done.requests + 1);
                (self.under_way, since) = (None, *now);
                if !self.look(*now) || rules.cap.is_some_and(|cap| cap.opens_after(done) >= CAPPED_BATCH_NS) {
                    break;
                }
            }
            if *now - started >= TURN_NS {
                break;
            }
        }
        // Part of a request counts for the bytes that its time is usually worth, whichever stage it is in.
        if let Some(under_way) = &mut self.under_way {
            let spent_ns = (*now - since).min(LONGEST_TURN_NS);
            let worth = (spent_ns as f64 * self.recent.0 / self.recent.1) as u32;
            let bytes = worth.min(under_way.taken.input_bytes - under_way.counted_bytes);
            (under_way.spent_ns, under_way.counted_bytes) =
                (under_way.spent_ns + spent_ns, under_way.counted_bytes + bytes);
            done.bytes = done.bytes.saturating_add(bytes);
        }
        self.answered.drain(..).filter_map(|index| self.clients[index].session()).for_each(|session| session.wake());
        *now = clock.now().max(*now);
        self.expected = Work { cost_ticks: (*now - started).min(LONGEST_TURN_NS), ..done };
        self.expected
    }

    #[inline]
    pub(super) fn has_work(&self) -> bool {
        self.under_way.is_some()
    }
}
