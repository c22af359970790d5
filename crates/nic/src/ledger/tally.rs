//! A live node's ledger. Its workers count on their own, and hand their tallies in once a period.

use fairlane_report::{Drops, Histogram, Volume};
use fairlane_scenario::Scenario;
use fairlane_scenario::units::{Hertz, Time};

use super::{Account, Ledger, Resource, Stall};
use crate::{Clock, Plan};

const DIGITS: u8 = 2;

/// What one tenant has had on one worker in one period. Times are nanoseconds. In the order of how often it changes.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
#[repr(C)]
pub struct Tally {
    pub offered: u64,
    pub admitted_bytes: u64,
    pub completed: Volume,
    pub core_ns: u64,
    pub instructions: u64,
    pub egress_bytes: u64,
    pub last_release: u64,
    pub dma_bytes: u64,
    /// When it began to count.
    pub since: u64,
    pub peak_bytes: u64,
    /// For which it had packets queued; and of that, the time for which it could not run until its sends had left.
    pub queued_ns: u64,
    pub blocked_ns: u64,
    pub drops: Drops,
    pub faulted: u64,
    pub marked: u64,
    pub unsent: u64,
    pub lost_events: u64,
}

impl Ledger {
    /// How often a node's workers hand their tallies in.
    pub const NODE_PERIOD_NS: u64 = 10_000_000;

    /// For a node, where a cycle is a nanosecond.
    pub fn of_node(scenario: &Scenario, plan: &Plan) -> Self {
        let period = Time(1000 * Self::NODE_PERIOD_NS);
        let window = scenario.run.window.map(|window| Time(window.0.next_multiple_of(period.0)));
        // Every report copies the timeline, and a node gives many.
        let max_windows = |tenants: usize| (4096 / tenants.max(1) as u64).max(128);
        Self::with(scenario, plan, Clock::new(Hertz(1_000_000_000)), DIGITS, (period, window, max_windows))
    }

    /// An empty histogram for a worker, which is the coarser if the buckets of so many `tenants` would not stay in its
    /// cache.
    pub fn node_histogram(tenants: usize) -> Histogram {
        Histogram::new(if tenants <= 128 { DIGITS } else { 1 })
    }

    /// Closes the period before `now`, if that is still open.
    fn advance(&mut self, now: u64) {
        while self.next_boundary <= now {
            self.close(self.next_boundary, false);
        }
    }

    /// Adds a tally of the period that holds `now`, which must not go back.
    pub fn add(&mut self, tenant: usize, tally: &Tally, now: u64) {
        self.advance(now);
        self.activate(tenant, now);
        let account = &mut self.accounts[tenant];
        if tally.offered > 0 {
            account.first_arrival = account.first_arrival.min(tally.since);
        }
        if tally.since >= self.warmup_end {
            account.measured.absorb(tally.completed);
        }
        account.last_release = account.last_release.max(tally.last_release);
        account.peak_bytes = account.peak_bytes.max(tally.peak_bytes);
        let (drops, more) = (&mut account.drops, tally.drops);
        let sums = [
            (&mut account.offered, tally.offered),
            (&mut account.admitted_bytes, tally.admitted_bytes),
            (&mut account.completed, tally.completed.packets),
            (&mut account.faulted, tally.faulted),
            (&mut account.instructions, tally.instructions),
            (&mut account.marked, tally.marked),
            (&mut account.unsent, tally.unsent),
            (&mut account.lost_events, tally.lost_events),
            (&mut account.stall_cycles[Stall::Egress as usize], tally.blocked_ns),
            (&mut account.draining_cycles, tally.blocked_ns),
            (&mut drops.buffer_full, more.buffer_full),
            (&mut drops.too_large, more.too_large),
            (&mut drops.stopped, more.stopped),
            (&mut drops.suspended, more.suspended),
        ];
        sums.into_iter().for_each(|(sum, more)| *sum += more);
        account.charge(Resource::Compute, tally.core_ns);
        account.charge(Resource::Egress, tally.egress_bytes);
        account.charge(Resource::Dma, tally.dma_bytes);
        // A worker's periods do not end on the dot, so most of one stands for all of it.
        let is_most = |waited_ns| 10 * waited_ns >= 9 * Self::NODE_PERIOD_NS;
        let (is_queued, is_blocked) = (is_most(tally.queued_ns), is_most(tally.blocked_ns));
        let for_cores = if is_queued && 2 * tally.blocked_ns < tally.queued_ns { Self::NODE_PERIOD_NS } else { 0 };
        account.add_wait(Resource::Compute, tally.queued_ns.max(for_cores), is_queued);
        account.add_wait(Resource::Egress, tally.blocked_ns, is_blocked);
    }

    /// Adds to a tenant's distributions of handler cycles and latency.
    pub fn add_distributions(&mut self, tenant: usize, [handler_cycles, latency]: [Histogram; 2]) {
        self.accounts[tenant].handler_cycles.absorb(handler_cycles);
        self.accounts[tenant].latency_cycles.absorb(latency);
    }

    /// Adds what has arrived, and what of that was no tenant's.
    pub fn add_arrivals(&mut self, offered: Volume, unmatched: Volume) {
        self.offered.absorb(offered);
        self.unmatched.absorb(unmatched);
    }

    /// A tenant's packets that have been offered, completed, dropped and faulted.
    pub fn packets(&self, tenant: usize) -> [u64; 4] {
        let account = &self.accounts[tenant];
        [account.offered, account.completed, account.dropped(), account.faulted]
    }

    /// Goes on with the tenants of `plan`, given where each was before.
    pub fn follow(&mut self, plan: &Plan, previous: &[Option<usize>]) {
        let mut take = |index: usize| std::mem::replace(&mut self.accounts[index], Account::new(DIGITS));
        self.accounts = previous.iter().map(|index| index.map_or_else(|| Account::new(DIGITS), &mut take)).collect();
        self.active = (0..previous.len()).filter(|&tenant| self.accounts[tenant].is_active).collect();
        if let Some(cycles) = &mut self.warmup_cycles {
            *cycles = previous.iter().map(|index| index.map_or(0, |index| cycles[index])).collect();
        }
        self.timeline.follow(previous);
        self.fairness.follow(plan, previous);
    }

    /// A copy that is closed at `now`, for a report.
    #[must_use]
    pub fn closed(&self, now: u64) -> Self {
        let mut copy = self.clone();
        copy.advance(now);
        copy.close(now, true);
        copy
    }
}
