//! An accelerator, or one direction of the link or the wire: a queue for each lane, and a rule for whose turn it is.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use fairlane_nic::costs::{CATCH_UP, Hold, Piece};
use fairlane_sched::{RequestShaper, Slack, Terms, Work};

const SLACK: Slack = Slack { catch_up_ticks: CATCH_UP.0, mix_ticks: 50_000_000, head_start_ticks: 30_000_000 };

/// Whose turn it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rule {
    Shaped,
    /// Each lane that waits has one slice in a round.
    InTurn,
    /// What is left of a job after a slice counts as having just come.
    FirstCome,
}

/// An item's visit.
pub(super) struct Job {
    pub(super) item: usize,
    /// What is left of it.
    pub(super) work: Work,
    /// The most that it gets at a time.
    pub(super) slice_ps: u64,
    /// For how long its tenant has been waiting for this.
    pub(super) since: u64,
}

impl Job {
    /// What its deadline goes by. A batch is due when its first request is, or a tenant could be a whole batch short.
    #[inline]
    fn head(&self) -> Work {
        let Work { cost_ticks, bytes, requests } = self.next_slice();
        match requests / Piece::REQUEST {
            0 | 1 => Work { cost_ticks, bytes, requests },
            count => Work { cost_ticks: cost_ticks / u64::from(count), bytes: bytes / count, requests: Piece::REQUEST },
        }
    }

    #[inline]
    fn next_slice(&self) -> Work {
        let Work { cost_ticks, bytes, requests } = self.work;
        if cost_ticks <= self.slice_ps {
            return self.work;
        }
        let [bytes, requests] =
            [bytes, requests].map(|all| (f64::from(all) * self.slice_ps as f64 / cost_ticks as f64) as u32);
        Work { cost_ticks: self.slice_ps, bytes, requests }
    }
}

/// What a job has been granted.
pub(super) struct Slice {
    pub(super) item: usize,
    pub(super) cost_ps: u64,
    pub(super) is_last: bool,
}

pub(super) struct Station {
    pub(super) rule: Rule,
    pub(super) free_at: u64,
    /// What all its jobs still need.
    pub(super) queued_ps: u64,
    /// Each job has its place in the order of coming.
    lanes: Vec<VecDeque<(Job, u64)>>,
    jobs: usize,
    shaper: Option<RequestShaper>,
    /// Without a shaper: the lanes that wait, by their place.
    line: BinaryHeap<Reverse<(u64, usize)>>,
    places: u64,
    /// When all that a link's transfers hold of each of its windows will be free.
    windows_free_at: [f64; 3],
    /// Up to `free_at`.
    busy_ps: u64,
}

impl Station {
    pub(super) fn new(rule: Rule, lanes: Vec<Terms>) -> Self {
        Self {
            rule,
            free_at: 0,
            queued_ps: 0,
            lanes: lanes.iter().map(|_| VecDeque::new()).collect(),
            jobs: 0,
            shaper: (rule == Rule::Shaped && !lanes.is_empty()).then(|| RequestShaper::new(lanes, SLACK, 0)),
            line: BinaryHeap::new(),
            places: 0,
            windows_free_at: [0.0; 3],
            busy_ps: 0,
        }
    }

    #[inline]
    pub(super) fn has_jobs(&self) -> bool {
        self.jobs > 0
    }

    #[inline]
    pub(super) fn is_empty(&self, lane: usize) -> bool {
        self.lanes[lane].is_empty()
    }

    #[inline]
    pub(super) fn push(&mut self, lane: usize, job: Job, now: u64) {
        (self.jobs, self.places) = (self.jobs + 1, self.places + 1);
        self.queued_ps += job.work.cost_ticks;
        if self.lanes[lane].is_empty() {
            match &mut self.shaper {
                Some(shaper) => shaper.wake(lane, job.head(), job.since, now),
                None => self.line.push(Reverse((self.places, lane))),
            }
        }
        self.lanes[lane].push_back((job, self.places));
    }

    /// The item still takes its turn, with nothing left to do.
    pub(super) fn cancel(&mut self, lane: usize, item: usize) {
        if let Some((job, _)) = self.lanes[lane].iter_mut().find(|(job, _)| job.item == item) {
            self.queued_ps -= std::mem::take(&mut job.work).cost_ticks;
        }
    }

    /// The next slice, unless every lane that waits is at its cap. Follow it with [`occupy`](Self::occupy).
    #[inline]
    pub(super) fn grant(&mut self, now: u64) -> Option<Slice> {
        let (place, lane) = match &mut self.shaper {
            Some(shaper) => (0, shaper.grant(now)?),
            None => self.line.pop()?.0,
        };
        let (job, own_place) = self.lanes[lane].front_mut().expect("a lane that waits has a job");
        let done = job.next_slice();
        let slice = Slice { item: job.item, cost_ps: done.cost_ticks, is_last: done == job.work };
        (self.queued_ps, self.places) = (self.queued_ps - done.cost_ticks, self.places + 1);
        if slice.is_last {
            self.lanes[lane].pop_front();
            self.jobs -= 1;
        } else {
            let Work { cost_ticks, bytes, requests } = &mut job.work;
            (*cost_ticks, *bytes, *requests) =
                (*cost_ticks - done.cost_ticks, *bytes - done.bytes, *requests - done.requests);
            *own_place = self.places;
        }
        match (&mut self.shaper, self.lanes[lane].front()) {
            (Some(shaper), next) => shaper.served(lane, done, next.map(|(job, _)| job.head()), now),
            (None, None) => {}
            (None, Some(&(_, own_place))) => {
                let in_turn = if done.cost_ticks == 0 { place } else { self.places };
                self.line.push(Reverse((if self.rule == Rule::InTurn { in_turn } else { own_place }, lane)));
            }
        }
        Some(slice)
    }

    /// When a lane's cap lets it go on.
    pub(super) fn next_release(&self, now: u64) -> Option<u64> {
        self.shaper.as_ref()?.next_release(now)
    }

    /// Takes it for `time_ps`, from `at` or from when it is next free.
    #[inline]
    pub(super) fn occupy(&mut self, at: u64, time_ps: u64) {
        self.free_at = self.free_at.max(at).saturating_add(time_ps);
        self.busy_ps = self.busy_ps.saturating_add(time_ps);
    }

    /// How long a `part` of a link's transfer takes from `now`: its time on the lanes, or until its windows allow it.
    #[inline]
    pub(super) fn transfer_ps(&mut self, hold: Hold, part: f64, now: u64) -> u64 {
        let mut time_ps = part * hold.lanes_ps;
        for (free_at, (taken_ps, depth_ps)) in self.windows_free_at.iter_mut().zip(hold.windows_ps) {
            if taken_ps > 0.0 {
                *free_at = free_at.max(now as f64) + part * taken_ps;
                time_ps = time_ps.max(*free_at - depth_ps - now as f64);
            }
        }
        time_ps.round() as u64
    }

    /// For how long it had been in use by `time`, which is not before its last grant.
    pub(super) fn busy_ps(&self, time: u64) -> u64 {
        self.busy_ps.saturating_sub(self.free_at.saturating_sub(time))
    }
}
