//! Core schedulers: which queue's packet goes to the cores next.

mod fair;
pub(crate) mod fifo;
mod round_robin;
mod wlbvt;

use crate::min_tree::INDEX_BITS;

pub use fair::TOLERANCE_CYCLES as FAIR_TOLERANCE_CYCLES;

/// How cores are shared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ComputePolicy {
    /// Equal core time per weight, over any interval.
    Fair,
    /// Order of arrival.
    Fifo,
    /// One packet per queue in turn.
    Rr,
    /// `weight` packets per queue in turn.
    Wrr,
    /// Weight-limited borrowed virtual time, from the OSMOSIS paper.
    Wlbvt,
    /// Each queue has its own cores and no others.
    Static,
}

/// What one queue was promised.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    /// From 1 to [`MAX_WEIGHT`](crate::MAX_WEIGHT).
    pub weight: u32,
    /// All that it gets under `Static`, and a floor under `Fair`.
    pub cores: u32,
}

/// What there is to share.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// Jobs that can run at once.
    pub cores: u32,
    /// Jobs that can be dispatched at once: those that run, and those that wait beside the cores.
    pub slots: u32,
}

/// One dispatched job. The caller keeps it and hands it back, so that a scheduler needs no table of jobs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Turn {
    /// From the bottom: its queue, the cycles that it was charged at dispatch, and whether that queue was under its
    /// floor. Whole words are much quicker to copy just after they were written.
    facts: u64,
    started: u64,
}

impl Turn {
    #[inline]
    fn of(queue: usize) -> Self {
        Self::estimated(queue, 0, false)
    }

    #[inline]
    fn estimated(queue: usize, cycles: u32, from_floor: bool) -> Self {
        Self {
            facts: queue as u64 | (u64::from(cycles) | u64::from(from_floor) << u32::BITS) << INDEX_BITS,
            started: 0,
        }
    }

    #[inline]
    fn estimate_cycles(&self) -> u64 {
        self.facts >> INDEX_BITS & u64::from(u32::MAX)
    }

    #[inline]
    fn is_from_floor(&self) -> bool {
        self.facts >> (INDEX_BITS + u32::BITS) != 0
    }

    /// The queue that the job came from.
    #[inline]
    pub fn queue(&self) -> usize {
        self.facts as usize % crate::MAX_QUEUES
    }
}

/// A job is dispatched, then starts on a core, then finishes. Times are cycles.
pub trait CoreScheduler {
    /// An empty `queue` gained a job. `order` counts arrivals over all queues.
    fn wake(&mut self, queue: usize, order: u64, now: u64);

    /// `queue` lost its last job, to a dispatch or otherwise.
    fn sleep(&mut self, queue: usize, now: u64);

    /// The queue that should be served now.
    fn pick(&mut self, now: u64) -> Option<usize>;

    /// The first job of `queue` was taken. `next` is the order of the one behind it; without one, the queue sleeps.
    fn dispatch(&mut self, queue: usize, next: Option<u64>, now: u64) -> Turn;

    /// The job holds a core from `at` on.
    #[inline]
    fn start(&mut self, _turn: &mut Turn, _at: u64) {}

    /// The job is over, and held its core for `cost_cycles`.
    fn finish(&mut self, turn: Turn, cost_cycles: u64, now: u64);

    /// The queue that a core which has just come free should go to, ahead of the dispatched job that waits for it.
    #[inline]
    fn overtaker(&mut self, _waiting: &Turn, _now: u64) -> Option<usize> {
        None
    }
}

/// The scheduler of any [`ComputePolicy`].
pub struct Scheduler(Kind);

enum Kind {
    Fair(fair::Fair),
    Fifo(fifo::Fifo),
    RoundRobin(round_robin::RoundRobin),
    Wlbvt(wlbvt::Wlbvt),
}

impl Scheduler {
    /// A scheduler with one queue for each of `shares`, all empty.
    pub fn new(policy: ComputePolicy, shares: &[Share], capacity: Capacity) -> Self {
        use round_robin::RoundRobin;
        assert!(shares.iter().all(|share| (1..=crate::MAX_WEIGHT).contains(&share.weight)));
        Self(match policy {
            ComputePolicy::Fair => Kind::Fair(fair::Fair::new(shares, capacity)),
            ComputePolicy::Fifo => Kind::Fifo(fifo::Fifo::new(shares.len())),
            ComputePolicy::Rr => Kind::RoundRobin(RoundRobin::new(shares.iter().map(|_| (1, u32::MAX)))),
            ComputePolicy::Wrr => {
                let turns = crate::lowest_terms(shares.iter().map(|share| share.weight));
                Kind::RoundRobin(RoundRobin::new(turns.map(|jobs| (jobs, u32::MAX))))
            }
            ComputePolicy::Static => Kind::RoundRobin(RoundRobin::new(shares.iter().map(|share| (1, share.cores)))),
            ComputePolicy::Wlbvt => Kind::Wlbvt(wlbvt::Wlbvt::new(shares, capacity)),
        })
    }
}

macro_rules! forward {
    ($(fn $method:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        #[inline(always)]
        fn $method(&mut self, $($argument: $type),*) $(-> $result)? {
            match &mut self.0 {
                Kind::Fair(scheduler) => scheduler.$method($($argument),*),
                Kind::Fifo(scheduler) => scheduler.$method($($argument),*),
                Kind::RoundRobin(scheduler) => scheduler.$method($($argument),*),
                Kind::Wlbvt(scheduler) => scheduler.$method($($argument),*),
            }
        }
    )*};
}

impl CoreScheduler for Scheduler {
    forward! {
        fn wake(queue: usize, order: u64, now: u64);
        fn sleep(queue: usize, now: u64);
        fn pick(now: u64) -> Option<usize>;
        fn dispatch(queue: usize, next: Option<u64>, now: u64) -> Turn;
        fn start(turn: &mut Turn, at: u64);
        fn finish(turn: Turn, cost_cycles: u64, now: u64);
        fn overtaker(waiting: &Turn, now: u64) -> Option<usize>;
    }
}
