//! Core schedulers: which queue's packet goes to the cores next.

mod circuit;
mod fair;
pub(crate) mod fifo;
mod round_robin;
mod wlbvt;

use alloc::boxed::Box;
use alloc::vec::Vec;

use crate::min_tree::INDEX_BITS;

pub use circuit::Circuit;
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

/// What a scheduler keeps of a [`Share`]. In gates, these are registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setting {
    /// In lowest terms. From 1 up.
    pub weight: u32,
    /// Virtual time for a cycle: the reciprocal of the weight. From 1 up.
    pub stride: u32,
    /// The share's `cores`.
    pub cores: u32,
}

impl Setting {
    /// One for each of `shares`.
    pub fn all(shares: &[Share], circuit: Option<Circuit>) -> Vec<Self> {
        assert!(shares.iter().all(|share| (1..=crate::MAX_WEIGHT).contains(&share.weight)));
        let weights = shares.iter().map(|share| share.weight);
        let lightest = u64::from(weights.clone().min().unwrap_or(1));
        let one = circuit.map_or(fair::STRIDE_ONE, |circuit| ((1 << circuit.stride_bits) - 1) * lightest);
        let stride = |weight: u32| ((one + u64::from(weight / 2)) / u64::from(weight)).max(1) as u32;
        let setting =
            |(share, weight): (&Share, u32)| Self { weight, stride: stride(share.weight), cores: share.cores };
        shares.iter().zip(crate::lowest_terms(weights)).map(setting).collect()
    }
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
    /// Of a job that was charged nothing.
    #[inline]
    pub fn of(queue: usize) -> Self {
        Self::estimated(queue, 0, false)
    }

    #[inline]
    fn estimated(queue: usize, cycles: u32, from_floor: bool) -> Self {
        Self {
            facts: queue as u64 | (u64::from(cycles) | u64::from(from_floor) << u32::BITS) << INDEX_BITS,
            started: 0,
        }
    }

    /// What `fair` charged at its dispatch.
    #[inline]
    pub fn estimate_cycles(&self) -> u64 {
        self.facts >> INDEX_BITS & u64::from(u32::MAX)
    }

    /// Whether `fair` dispatched it for its queue's floor.
    #[inline]
    pub fn is_from_floor(&self) -> bool {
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
    /// `queue` is promised something else from now on.
    fn set(&mut self, _queue: usize, _setting: Setting, _now: u64) {}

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
    Custom(Box<dyn CoreScheduler + Send>),
}

impl Scheduler {
    /// A scheduler with one queue for each of `shares`, all empty.
    pub fn new(policy: ComputePolicy, shares: &[Share], capacity: Capacity, circuit: Option<Circuit>) -> Self {
        let settings = &Setting::all(shares, circuit);
        Self(match policy {
            ComputePolicy::Fair => Kind::Fair(fair::Fair::new(settings, capacity, circuit)),
            ComputePolicy::Fifo => Kind::Fifo(fifo::Fifo::new(settings.len())),
            ComputePolicy::Wlbvt => Kind::Wlbvt(wlbvt::Wlbvt::new(settings, capacity, circuit)),
            _ => Kind::RoundRobin(round_robin::RoundRobin::new(policy, settings)),
        })
    }

    /// One that is none of ours.
    pub fn custom(scheduler: impl CoreScheduler + Send + 'static) -> Self {
        Self(Kind::Custom(Box::new(scheduler)))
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
                Kind::Custom(scheduler) => scheduler.$method($($argument),*),
            }
        }
    )*};
}

impl CoreScheduler for Scheduler {
    forward! {
        fn set(queue: usize, setting: Setting, now: u64);
        fn wake(queue: usize, order: u64, now: u64);
        fn sleep(queue: usize, now: u64);
        fn pick(now: u64) -> Option<usize>;
        fn dispatch(queue: usize, next: Option<u64>, now: u64) -> Turn;
        fn start(turn: &mut Turn, at: u64);
        fn finish(turn: Turn, cost_cycles: u64, now: u64);
        fn overtaker(waiting: &Turn, now: u64) -> Option<usize>;
    }
}
