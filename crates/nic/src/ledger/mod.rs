//! What each tenant has used and received.
//!
//! The fast path only adds to running totals. At each *boundary* (the end of a timeline window, of a fairness period
//! or of the warm-up) the totals of the tenants that were active are compared with what they were at the last.

mod account;
mod bottleneck;
mod fairness;
mod requests;
mod summary;
mod tally;
mod timeline;

use fairlane_report::{Histogram, Volume};
use fairlane_scenario::units::Time;
use fairlane_scenario::{Run, Scenario};
use rustc_hash::FxHashMap;

pub(crate) use account::Account;
pub use account::{Resource, Stall};
use bottleneck::Context;
use fairness::Fairness;
pub use requests::Requests;
pub use summary::Standing;
pub use tally::Tally;
use timeline::Timeline;

use crate::{Clock, Plan};

const PERIOD: Time = Time(10_000_000);

/// All tenants' accounts.
#[derive(Clone)]
pub struct Ledger {
    pub(crate) accounts: Vec<Account>,
    /// By requester and target.
    requests: FxHashMap<(usize, usize), Requests>,
    pub(crate) offered: Volume,
    /// Those of them that came from a host.
    pub(crate) from_hosts: Volume,
    pub(crate) unmatched: Volume,
    pub(crate) fairness: Fairness,
    pub(crate) timeline: Timeline,
    pub(crate) warmup_end: u64,
    /// Each tenant's core cycles when the warm-up ended.
    pub(crate) warmup_cycles: Option<Vec<u64>>,
    /// Tenants that have had something to do since the last boundary.
    active: Vec<usize>,
    /// `u64::MAX` while no tenant is active, so that idle time costs nothing.
    next_boundary: u64,
    clock: Clock,
    digits: u8,
}

/// The end of the stretch of `length` that holds `now`: its number from 0, and its first cycle after.
fn stretch(clock: &Clock, length: Time, now: u64) -> (u64, u64) {
    // A node outlasts the range of picoseconds.
    if let Some(cycles) = clock.whole_cycles(length) {
        return (now / cycles, (now / cycles + 1).saturating_mul(cycles));
    }
    let number = (clock.picoseconds(now + 1) - 1) / length.0;
    (number, clock.cycle_of((number + 1).saturating_mul(length.0)).max(now + 1))
}

impl Ledger {
    /// For a simulation.
    pub(crate) fn new(scenario: &Scenario, plan: &Plan, clock: Clock) -> Self {
        // A histogram of three digits can take 200 KiB, and one of two 20.
        let digits = if scenario.requesters.len() <= 128 { 3 } else { 2 };
        Self::with(scenario, plan, clock, digits, (PERIOD, scenario.run.window, Run::max_windows))
    }

    /// `period` is that of fairness, and the timeline's first window unless one is stated.
    fn with(
        scenario: &Scenario,
        plan: &Plan,
        clock: Clock,
        digits: u8,
        (period, window, max_windows): (Time, Option<Time>, fn(usize) -> u64),
    ) -> Self {
        Self {
            accounts: plan.tenants.iter().map(|_| Account::new(digits)).collect(),
            requests: FxHashMap::default(),
            offered: Volume::default(),
            from_hosts: Volume::default(),
            unmatched: Volume::default(),
            fairness: Fairness::new(plan, period),
            timeline: Timeline::new(plan.tenants.len(), period, window, max_windows),
            warmup_end: clock.cycles(scenario.run.warmup),
            warmup_cycles: None,
            active: Vec::new(),
            next_boundary: u64::MAX,
            clock,
            digits,
        }
    }

    /// An empty histogram like its tenants'.
    pub(crate) fn histogram(&self) -> Histogram {
        Histogram::new(self.digits)
    }

    #[inline]
    pub(crate) fn next_boundary(&self) -> u64 {
        self.next_boundary
    }

    /// Call this before anything is added to a tenant that may have been idle.
    #[inline]
    pub(crate) fn activate(&mut self, tenant: usize, now: u64) {
        if !self.accounts[tenant].is_active {
            self.accounts[tenant].is_active = true;
            self.active.push(tenant);
            if self.active.len() == 1 {
                self.open(now);
            }
        }
    }

    fn open(&mut self, now: u64) {
        if now >= self.warmup_end && self.warmup_cycles.is_none() {
            self.warmup_cycles = Some(self.accounts.iter().map(|account| account.used(Resource::Compute)).collect());
        }
        let warmup_end = if now < self.warmup_end { self.warmup_end } else { u64::MAX };
        self.next_boundary =
            self.timeline.open(&self.clock, now).min(self.fairness.open(&self.clock, now)).min(warmup_end);
    }

    /// Closes the stretch that ends `now`. Core cycles must have been counted up to then.
    pub(crate) fn close(&mut self, now: u64, is_last: bool) {
        for &tenant in &self.active {
            self.accounts[tenant].count_waits(now);
            self.timeline.record(tenant, &mut self.accounts[tenant]);
        }
        if now >= self.fairness.period_end() || now == self.warmup_end || is_last {
            self.fairness.close(now, now > self.warmup_end, &self.active, &self.accounts);
            let accounts = &mut self.accounts;
            self.active.retain(|&tenant| {
                accounts[tenant].is_active = accounts[tenant].jobs > 0;
                accounts[tenant].is_active
            });
        }
        self.next_boundary = u64::MAX;
        if !self.active.is_empty() && !is_last {
            self.open(now);
        }
    }
}
