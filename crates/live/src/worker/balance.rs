//! Makes shares hold across workers. Each publishes what its tenants have used, and scales what it charges one by how
//! much more that has had from the others. A worker's scheduler then evens out use over the node, as far as the flows
//! that fall to it allow.

use std::sync::atomic::{AtomicU64, Ordering};

use fairlane_nic::Plan;

/// Factors count this many bits of a fraction.
const FACTOR_BITS: u32 = 8;
const PERIOD_NS: u64 = 1_000_000;
/// So that a tenant keeps a little of every worker, and its flows there still move.
const MAX_FACTOR: f64 = 64.0;
/// At 1, any division of a tenant's share among workers would be as good as another, and it would drift.
const DAMPING: f64 = 0.99;

/// For each worker, the nanoseconds of each *account*: the shares, and then the tenants.
pub(crate) struct Published(Vec<Box<[AtomicU64]>>);

impl Published {
    pub(crate) fn new(plan: &Plan, workers: u32) -> Self {
        let accounts = plan.shares.len() + plan.tenants.len();
        Self((0..workers).map(|_| (0..accounts).map(|_| AtomicU64::new(0)).collect()).collect())
    }

    #[inline]
    pub(super) fn add(&self, worker: usize, account: usize, used_ns: u64) {
        let own = &self.0[worker][account];
        own.store(own.load(Ordering::Relaxed) + used_ns, Ordering::Relaxed);
    }
}

/// One worker's view of one account.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    looked_at: u64,
    own_ns: u64,
    all_ns: u64,
    factor: u64,
}

impl Scale {
    pub(super) const ONE: Self = Self { looked_at: 0, own_ns: 0, all_ns: 0, factor: 1 << FACTOR_BITS };

    /// What `used_ns` on this worker counts as.
    #[inline]
    pub(super) fn apply(
        &mut self,
        published: &Published,
        (worker, account): (usize, usize),
        used_ns: u64,
        now: u64,
    ) -> u64 {
        if now >= self.looked_at + PERIOD_NS {
            let of = |worker: &[AtomicU64]| worker[account].load(Ordering::Relaxed);
            let (own_ns, all_ns) = (of(&published.0[worker]), published.0.iter().map(|worker| of(worker)).sum());
            let ratio = (all_ns - self.all_ns) as f64 / (own_ns - self.own_ns).max(1) as f64;
            let factor = ratio.powf(DAMPING).clamp(1.0, MAX_FACTOR) * f64::from(1 << FACTOR_BITS);
            *self = Self { looked_at: now, own_ns, all_ns, factor: factor as u64 };
        }
        (used_ns * self.factor) >> FACTOR_BITS
    }
}
