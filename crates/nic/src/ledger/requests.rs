//! What a tenant has had of an accelerator.

use std::collections::HashMap;

use fairlane_accel::Outcome;
use fairlane_report::{Accelerator, Histogram, Volume};
use fairlane_scenario::Scenario;

use super::Ledger;

/// One tenant's requests to one accelerator, as far as they have ended. Times are cycles.
#[derive(Clone, Debug)]
pub struct Requests {
    all: Volume,
    failed: u64,
    output_bytes: u64,
    /// These leave out the warm-up, and the first those that failed.
    measured: Volume,
    latency: Histogram,
    first_call: u64,
    last_end: u64,
}

impl Requests {
    /// None yet. `latency` is an empty histogram.
    pub fn new(latency: Histogram) -> Self {
        let (all, failed, output_bytes, measured, last_end) = Default::default();
        Self { all, failed, output_bytes, measured, latency, first_call: u64::MAX, last_end }
    }

    /// Adds one of `input_bytes`. It `is_measured` if it ended after the warm-up.
    pub fn add(&mut self, input_bytes: u32, outcome: Outcome, (called, ended): (u64, u64), is_measured: bool) {
        self.all.add(input_bytes);
        self.failed += u64::from(outcome.result.is_err());
        self.output_bytes += u64::from(outcome.output_bytes);
        (self.first_call, self.last_end) = (self.first_call.min(called), self.last_end.max(ended));
        if is_measured {
            outcome.result.iter().for_each(|()| self.measured.add(input_bytes));
            self.latency.record(ended - called);
        }
    }

    /// Adds all that `more` has.
    pub fn absorb(&mut self, more: Self) {
        self.all.absorb(more.all);
        self.measured.absorb(more.measured);
        self.latency.absorb(more.latency);
        (self.failed, self.output_bytes) = (self.failed + more.failed, self.output_bytes + more.output_bytes);
        (self.first_call, self.last_end) = (self.first_call.min(more.first_call), self.last_end.max(more.last_end));
    }

    fn report(&self, ledger: &Ledger) -> Accelerator {
        let period_ns = ledger.clock.period_ns();
        let nanoseconds = self.last_end.saturating_sub(self.first_call.max(ledger.warmup_end)) as f64 * period_ns;
        let per_nanosecond = |amount: u64| if nanoseconds > 0.0 { amount as f64 / nanoseconds } else { 0.0 };
        Accelerator {
            requests: self.all.packets,
            failed: self.failed,
            bytes_in: self.all.bytes,
            bytes_out: self.output_bytes,
            gbps: 8.0 * per_nanosecond(self.measured.bytes),
            iops: 1e9 * per_nanosecond(self.measured.packets),
            latency_ns: self.latency.clone().summary(period_ns),
        }
    }
}

impl Ledger {
    /// The requests of the requester to the target, each by its place in the scenario.
    pub fn requests(&mut self, requester: usize, target: usize) -> &mut Requests {
        self.requests.entry((requester, target)).or_insert_with(|| Requests::new(Histogram::new(self.digits)))
    }

    /// Goes on with the requesters and targets of `scenario`, which are known by their names.
    pub fn follow_requests(&mut self, earlier: &Scenario, scenario: &Scenario) {
        let requesters: HashMap<_, _> = scenario.requesters.iter().map(|it| &it.name).zip(0..).collect();
        let kept = std::mem::take(&mut self.requests).into_iter().filter_map(|((requester, target), requests)| {
            let target = scenario.targets.iter().position(|it| it.name == earlier.targets[target].name)?;
            Some(((*requesters.get(&earlier.requesters[requester].name)?, target), requests))
        });
        self.requests = kept.collect();
    }

    /// The targets that the requester lists or has used.
    pub(super) fn accelerators(&self, scenario: &Scenario, requester: usize) -> Vec<(String, Accelerator)> {
        let of_targets = scenario.targets.iter().enumerate().filter_map(|(index, target)| {
            let used = self.requests.get(&(requester, index)).map(|requests| requests.report(self));
            let listed = scenario.requesters[requester].allotment(index).map(|_| Accelerator::default());
            Some((target.name.clone(), used.or(listed)?))
        });
        of_targets.collect()
    }
}
