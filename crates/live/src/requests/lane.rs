//! One tenant's requests to one accelerator, on one worker: one at a time, from its kernel and from each of its
//! clients' queues in turn.

use fairlane_accel::Outcome;
use fairlane_nic::{Ledger, Requests};
use fairlane_sched::{Limiter, Work};

use super::{Client, Ending, Promise, Taken};
use crate::clock::Clock;

/// A turn ends with the step that passes this. It is part of a large request, or a batch of small ones.
const TURN_NS: u64 = 20_000;
/// A turn that seems to take longer was most likely interrupted. But a client can make its own pages slow, so the excess
/// is forgiven only up to this part of all time, of which a lane saves up half a second's.
const LONGEST_TURN_NS: u64 = 400_000;
const FORGIVEN_ONE_IN: u64 = 50;
const FORGIVENESS_NS: u64 = 500_000_000;
/// A batch also ends once the lane's `max` takes so long to allow it.
const CAPPED_BATCH_NS: u64 = 100_000;
/// The most empty queues that one look goes through, however many there are: between turns, and in one, which is billed.
const QUEUES_IN_A_LOOK: usize = 16;
const QUEUES_IN_A_SEARCH: usize = 4096;
/// What earlier requests count for, beside the latest, in what a byte is expected to cost.
const MEMORY: f64 = 0.875;

/// A client, and one of its queues.
type Cursor = (usize, usize);

struct UnderWay {
    /// `None` for the kernel's.
    from: Option<Cursor>,
    taken: Taken,
    /// In earlier turns.
    spent_ns: u64,
    counted_bytes: u32,
}

pub(super) struct Lane {
    pub(super) clients: Vec<Client>,
    /// What its kernel waits for.
    pub(super) asked: Option<Taken>,
    cursor: Cursor,
    /// Whether the cursor has gone round so many times since it last found a request.
    pub(super) idle_rounds: u32,
    under_way: Option<UnderWay>,
    /// The bytes of recent requests, and the time that those took.
    recent: (f64, f64),
    /// The next turn is expected to be like the last.
    pub(super) expected: Work,
    /// When the time that it has been forgiven is paid for.
    forgiven_until: u64,
    /// The clients that have had completions in this turn.
    answered: Vec<usize>,
    /// Since they were last collected.
    pub(super) requests: Option<Requests>,
}

/// What a turn goes by.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub(super) cap: Option<Limiter>,
    pub(super) is_measured: bool,
    /// How many the worker has.
    pub(super) lanes: usize,
}

impl Lane {
    /// Until it has measured a request, it goes by the profile.
    pub(super) fn new(promise: &Promise) -> Self {
        let (clients, asked, cursor, idle_rounds, under_way, forgiven_until, answered, requests) = Default::default();
        let (recent, expected) = ((1.0, 1e9 * promise.seconds / f64::from(promise.size)), Work::default());
        Self { clients, asked, cursor, idle_rounds, under_way, recent, expected, forgiven_until, answered, requests }
    }

    /// Takes out the clients that are to go, and forgets any request of theirs.
    pub(super) fn remove(&mut self, is_to_go: impl Fn(&Client) -> bool) -> Vec<Client> {
        self.under_way.take_if(|it| it.from.is_some_and(|(client, _)| is_to_go(&self.clients[client])));
        if let Some(UnderWay { from: Some((client, _)), .. }) = &mut self.under_way {
            *client -= self.clients[..*client].iter().filter(|it| is_to_go(it)).count();
        }
        (self.cursor, self.idle_rounds) = ((0, 0), 0);
        self.clients.extract_if(.., |client| is_to_go(client)).collect()
    }

    /// Forgets the kernel's request, which that will ask for again.
    pub(super) fn forget_kernel(&mut self) {
        self.under_way.take_if(|it| it.from.is_none());
        self.asked = None;
    }

    /// Whether it has a request under way, or has now found one. The kernel's goes first, since it has but one.
    #[inline]
    pub(super) fn look(&mut self, now: u64) -> bool {
        self.search(QUEUES_IN_A_LOOK, now)
    }

    #[inline]
    fn search(&mut self, most_queues: usize, now: u64) -> bool {
        if self.under_way.is_none() {
            let found = self.asked.take().map(|taken| (None, taken)).or_else(|| self.find(most_queues, now));
            self.under_way = found.map(|(from, taken)| UnderWay { from, taken, spent_ns: 0, counted_bytes: 0 });
        }
        self.under_way.is_some()
    }

    #[inline]
    fn find(&mut self, most_queues: usize, now: u64) -> Option<(Option<Cursor>, Taken)> {
        for _ in 0..most_queues {
            let from @ (index, queue) = self.cursor;
            let client = self.clients.get_mut(index)?;
            let taken = client.take(queue, now);
            self.cursor = match queue + 1 == client.queues() {
                true => (if index + 1 == self.clients.len() { 0 } else { index + 1 }, 0),
                false => (index, queue + 1),
            };
            if let Some(taken) = taken {
                self.idle_rounds = 0;
                return Some((Some(from), taken));
            } else if self.cursor == (0, 0) {
                self.idle_rounds = self.idle_rounds.saturating_add(1);
                if self.idle_rounds > 1 {
                    break;
                }
            }
        }
        None
    }

    /// Gives what the turn has done. `now` is kept as the clock was last read.
    #[inline]
    pub(super) fn turn(
        &mut self,
        (clock, now): (&mut impl Clock, &mut u64),
        rules: Rules,
        mut step_kernel: impl FnMut() -> Option<Ending>,
    ) -> Work {
        let (started, mut since, mut done) = (*now, *now, Work::default());
        while let Some(UnderWay { from, .. }) = self.under_way {
            let ending = from.map_or_else(&mut step_kernel, |(client, _)| self.clients[client].pipeline.step());
            *now = clock.now().max(*now);
            if let Some(ending) = ending {
                let bytes = self.end(ending, (since, *now), rules);
                (done.bytes, done.requests, since) = (done.bytes.saturating_add(bytes), done.requests + 1, *now);
                if !self.search(QUEUES_IN_A_SEARCH, *now)
                    || rules.cap.is_some_and(|cap| cap.opens_after(done) >= CAPPED_BATCH_NS)
                {
                    break;
                }
            }
            if *now - started >= TURN_NS {
                break;
            }
        }
        done.bytes = done.bytes.saturating_add(self.count_part(*now - since));
        self.answered.drain(..).filter_map(|index| self.clients[index].session()).for_each(|session| session.wake());
        *now = clock.now().max(*now);
        self.expected = Work { cost_ticks: self.bill(*now - started, *now), ..done };
        self.expected
    }

    #[inline]
    fn bill(&mut self, turn_ns: u64, now: u64) -> u64 {
        let excess_ns = turn_ns.saturating_sub(LONGEST_TURN_NS);
        let owed_ns = self.forgiven_until.saturating_sub(now);
        let forgiven_ns = excess_ns.min(FORGIVENESS_NS.saturating_sub(owed_ns) / FORGIVEN_ONE_IN);
        self.forgiven_until = now + owed_ns + FORGIVEN_ONE_IN * forgiven_ns;
        turn_ns - forgiven_ns
    }

    /// Ends the request that has had this turn `since` then. Gives those of its bytes that are yet to be counted.
    #[inline]
    fn end(&mut self, ending: Ending, (since, now): (u64, u64), rules: Rules) -> u32 {
        let UnderWay { from, taken, spent_ns, counted_bytes } = self.under_way.take().expect("it has had a step");
        if let Some((client, queue)) = from {
            self.clients[client].complete(queue, ending);
            if !self.answered.contains(&client) {
                self.answered.push(client);
            }
        }
        let outcome = Outcome { result: ending.map(drop), output_bytes: ending.unwrap_or(0), work_bytes: 0 };
        let requests = self.requests.get_or_insert_with(|| Requests::new(Ledger::node_histogram(rules.lanes)));
        requests.add(taken.input_bytes, outcome, (taken.called.min(now), now), rules.is_measured);
        let cost_ns = spent_ns + (now - since).min(LONGEST_TURN_NS);
        self.recent = (MEMORY * self.recent.0 + f64::from(taken.input_bytes), MEMORY * self.recent.1 + cost_ns as f64);
        taken.input_bytes - counted_bytes
    }

    /// Part of a request counts for the bytes that its time is usually worth, whichever stage it is in.
    #[inline]
    fn count_part(&mut self, spent_ns: u64) -> u32 {
        let (Some(under_way), spent_ns) = (&mut self.under_way, spent_ns.min(LONGEST_TURN_NS)) else { return 0 };
        let worth = (spent_ns as f64 * self.recent.0 / self.recent.1) as u32;
        let bytes = worth.min(under_way.taken.input_bytes - under_way.counted_bytes);
        (under_way.spent_ns, under_way.counted_bytes) =
            (under_way.spent_ns + spent_ns, under_way.counted_bytes + bytes);
        bytes
    }

    #[inline]
    pub(super) fn has_work(&self) -> bool {
        self.under_way.is_some()
    }
}
