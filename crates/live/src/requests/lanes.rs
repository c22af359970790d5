//! One worker's lanes, and the shaper that divides its time among them and its kernels.
//!
//! A lane that has a request waits in the shaper. One that has just had none *lingers*, and is looked at between turns.
//! After a while its clients are told to ring their doorbells, and it costs nothing until one does.

use std::collections::VecDeque;
use std::sync::Arc;

use fairlane_nic::Requests;
use fairlane_sched::{Limiter, RequestShaper, Slack, Terms, Work};
use fairlane_shm::queues::Session;

use super::lane::{Lane, Rules};
use super::{Client, Ending, Taken};
use crate::Admission;
use crate::clock::Clock;

/// A worker sleeps for whole milliseconds, and Linux can take its CPU for several. The head start lets a client that
/// runs dry for a moment keep what it is owed.
const SLACK: Slack = Slack { catch_up_ticks: 4_000_000, mix_ticks: 50_000, head_start_ticks: 1_000_000 };
/// Kernels that seem to have had longer at once were interrupted.
const LONGEST_KERNELS_NS: u64 = 1_000_000;
const LINGER_NS: u64 = 200_000;
/// The most lingering lanes that are looked at between two turns.
const LANES_IN_A_LOOK: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Waiting,
    Lingering {
        since: u64,
        looked_at: u64,
    },
    /// Its clients will ring, but may have submitted just before they knew.
    Armed {
        looked_at: u64,
    },
    Asleep,
}

/// Who has the next turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Grant {
    Lane(usize),
    Kernels,
}

pub(crate) struct Lanes {
    admission: Admission,
    lanes: Vec<Lane>,
    states: Vec<State>,
    /// Those that linger or are armed; and how many wait.
    lingering: VecDeque<usize>,
    waiting: usize,
    /// The kernels' lane follows the others.
    terms: Vec<Terms>,
    shaper: RequestShaper,
    /// While that waits in the shaper: the time that kernels have had and not been charged for.
    kernels_debt_ns: Option<u64>,
}

impl Lanes {
    pub(crate) fn new(admission: &Admission, workers: u32, now: u64) -> Self {
        let (terms, promises) = (admission.promises.terms(&admission.scenario, workers), admission.promises.all());
        Self {
            admission: admission.clone(),
            lanes: promises.iter().map(Lane::new).collect(),
            states: vec![State::Asleep; promises.len()],
            lingering: VecDeque::new(),
            waiting: 0,
            shaper: RequestShaper::new(terms.iter().copied(), SLACK, now),
            terms,
            kernels_debt_ns: None,
        }
    }

    /// Takes over the clients of `before` that still have a lane. If no terms have changed, it takes its shaper too, so
    /// that a tenant gains no burst by changing its kernel.
    pub(crate) fn succeed(&mut self, before: &mut Self, now: u64) {
        let (promises, mut is_same) = (Arc::clone(&self.admission.promises), self.terms == before.terms);
        for (earlier, promise) in before.admission.promises.all().iter().enumerate() {
            let index = promises.find(promise.names(&before.admission.scenario));
            is_same &= index == Some(earlier);
            if let Some(index) = index.filter(|&index| promises.all()[index].stages == promise.stages) {
                std::mem::swap(&mut self.lanes[index], &mut before.lanes[earlier]);
                self.lanes[index]
                    .clients
                    .iter_mut()
                    .for_each(|it| it.pipeline.patterns = promises.all()[index].patterns.clone());
                self.lanes[index].forget_kernel();
                self.rouse(index, now);
            }
        }
        if is_same {
            std::mem::swap(&mut self.shaper, &mut before.shaper);
            (0..self.terms.len()).for_each(|index| self.shaper.sleep(index));
        }
    }

    /// Each client, with its lane.
    pub(crate) fn clients(&self) -> impl Iterator<Item = (usize, &Client)> {
        self.lanes.iter().enumerate().flat_map(|(index, lane)| lane.clients.iter().map(move |it| (index, it)))
    }

    /// Gives its lane; or gives it back, if it has none.
    pub(crate) fn attach(&mut self, client: Box<Client>, now: u64) -> Result<usize, Box<Client>> {
        let Some(index) = client.lane(&self.admission.promises) else { return Err(client) };
        self.lanes[index].clients.push(*client);
        self.rouse(index, now);
        Ok(index)
    }

    /// Gives back the client that has that session, in the middle of a request or not.
    pub(crate) fn detach(&mut self, names: [&str; 2], session: &Arc<Session>, now: u64) -> Vec<Client> {
        let Some(index) = self.admission.promises.find(names) else { return Vec::new() };
        let gone = self.lanes[index].remove(|client| client.session().is_some_and(|it| Arc::ptr_eq(it, session)));
        self.rouse(index, now);
        gone
    }

    /// A kernel waits for a request, and its tenant has had packets waiting `since` then.
    pub(crate) fn ask(&mut self, index: usize, request: Taken, since: u64, now: u64) {
        self.lanes[index].asked = Some(request);
        self.rouse(index, now);
        if let State::Lingering { looked_at, .. } = &mut self.states[index] {
            *looked_at = since.min(*looked_at);
        }
    }

    /// Has the lane looked at for a while, as one of its clients may have a request.
    pub(crate) fn rouse(&mut self, index: usize, now: u64) {
        let Some(state) = self.states.get_mut(index) else { return };
        *state = match *state {
            State::Waiting => State::Waiting,
            State::Lingering { looked_at, .. } | State::Armed { looked_at } => {
                State::Lingering { since: now, looked_at }
            }
            State::Asleep => {
                self.lingering.push_back(index);
                State::Lingering { since: now, looked_at: now }
            }
        };
    }

    /// Whether any lane has a request, or is likely to soon.
    #[inline(always)]
    pub(crate) fn is_awake(&self) -> bool {
        self.waiting > 0 || self.is_lingering()
    }

    #[inline(always)]
    pub(crate) fn is_lingering(&self) -> bool {
        !self.lingering.is_empty()
    }

    /// When a lane that is at its `max` may go on.
    pub(crate) fn next_release(&self, now: u64) -> Option<u64> {
        self.shaper.next_release(now)
    }

    /// Follow a lane's grant with [`serve`](Self::serve), and any other with [`ran_kernels`](Self::ran_kernels).
    #[inline]
    pub(crate) fn grant(&mut self, now: u64) -> Option<Grant> {
        for _ in 0..self.lingering.len().min(LANES_IN_A_LOOK) {
            self.lingering.pop_front().into_iter().for_each(|index| self.look(index, now));
        }
        self.shaper.grant(now).map(|index| if index < self.lanes.len() { Grant::Lane(index) } else { Grant::Kernels })
    }

    fn look(&mut self, index: usize, now: u64) {
        let (lane, state) = (&mut self.lanes[index], &mut self.states[index]);
        let (State::Lingering { looked_at, .. } | State::Armed { looked_at }) = *state else { return };
        if lane.look(now) {
            (*state, self.waiting) = (State::Waiting, self.waiting + 1);
            return self.shaper.wake(index, lane.expected, looked_at, now);
        }
        *state = match *state {
            _ if lane.clients.is_empty() => State::Asleep,
            State::Lingering { since, .. } if now < since + LINGER_NS => State::Lingering { since, looked_at: now },
            State::Lingering { .. } if lane.clients.iter().all(|client| client.arm()) => {
                lane.idle_rounds = 0;
                State::Armed { looked_at: now }
            }
            State::Lingering { .. } => State::Lingering { since: now, looked_at: now },
            // The first round may have begun before it was armed.
            _ if lane.idle_rounds > 1 => State::Asleep,
            _ => State::Armed { looked_at: now },
        };
        self.lingering.extend((*state != State::Asleep).then_some(index));
    }

    /// Gives the lane its turn. `now` is kept as the clock was last read.
    #[inline]
    pub(crate) fn serve(
        &mut self,
        index: usize,
        (clock, now): (&mut impl Clock, &mut u64),
        is_measured: bool,
        step_kernel: impl FnMut() -> Option<Ending>,
    ) {
        let (lane, cap) = (&mut self.lanes[index], self.terms[index].cap.map(|cap| Limiter::new(cap.tempo, 0)));
        let done = lane.turn((clock, now), Rules { cap, is_measured, lanes: self.states.len() }, step_kernel);
        self.shaper.served(index, done, lane.has_work().then_some(done), *now);
        if !lane.has_work() {
            (self.states[index], self.waiting) = (State::Asleep, self.waiting - 1);
            self.rouse(index, *now);
        }
    }

    /// Whether kernels wait for their turn, so that ports need no look before then.
    #[inline]
    pub(crate) fn have_kernels_waiting(&self) -> bool {
        self.kernels_debt_ns.is_some()
    }

    /// The worker has seen to its packets, with the shaper's leave or without, and for `busy_ns` if it had any.
    #[inline]
    pub(crate) fn ran_kernels(&mut self, was_granted: bool, busy_ns: Option<u64>, now: u64) {
        let (index, busy_ns) = (self.lanes.len(), busy_ns.map(|time| time.min(LONGEST_KERNELS_NS)));
        let work = |cost_ticks| Work { cost_ticks, ..Work::default() };
        if was_granted {
            let done = work(self.kernels_debt_ns.unwrap_or(0) + busy_ns.unwrap_or(0));
            self.shaper.served(index, done, busy_ns.map(work), now);
            self.kernels_debt_ns = busy_ns.map(|_| 0);
        } else if let Some(busy_ns) = busy_ns {
            self.shaper.wake(index, work(busy_ns), now.saturating_sub(busy_ns), now);
            self.kernels_debt_ns = Some(busy_ns);
        }
    }

    /// A replay makes no more requests.
    pub(crate) fn drain(&mut self) {
        self.lanes.iter_mut().flat_map(|lane| &mut lane.clients).for_each(|client| client.drain());
    }

    /// The requests that have ended since this was last asked, by their requesters and targets.
    pub(crate) fn collect(&mut self) -> Vec<((usize, usize), Requests)> {
        let lanes = self.admission.promises.all().iter().zip(&mut self.lanes);
        lanes.filter_map(|(promise, lane)| Some(((promise.requester, promise.target), lane.requests.take()?))).collect()
    }
}
