//! What a worker hands in: its counts once a period, and the rest when it is asked.

use fairlane_nic::{Ledger, Requests, Tally};
use fairlane_report::{Histogram, PortCounts, Volume};

use super::tenant::{Details, Guest, Tenant};
use super::{Note, Worker};
use crate::clock::Clock;

/// One period's counts, or a part of them.
pub(crate) struct Sample {
    /// A time within that period.
    pub(crate) at: u64,
    pub(crate) tallies: Vec<(usize, Tally)>,
    pub(crate) unmatched: Volume,
    pub(crate) has_faults: bool,
}

/// What only a report needs.
pub(crate) struct Collected {
    pub(crate) ports: Vec<PortCounts>,
    pub(crate) tenants: Vec<(usize, [Histogram; 2], Details)>,
    /// For each tenant, the packets that it holds, and whether it is suspended.
    pub(crate) standings: Vec<(u64, bool)>,
    /// Those of lanes, by their requesters and targets.
    pub(crate) requests: Vec<((usize, usize), Requests)>,
}

impl<C: Clock> Worker<C> {
    /// Hands in the counts so far. Tenants that still have work stay active.
    pub(super) fn sample(&mut self) {
        let (now, mut tallies) = (self.core.now, Vec::with_capacity(self.active.len()));
        self.active.retain(|&index| {
            let Tenant { guest, queued_since, held_bytes, .. } = &mut self.tenants[index];
            let fresh = Tally { since: now, peak_bytes: *held_bytes, ..Tally::default() };
            let mut tally = std::mem::replace(&mut guest.tally, fresh);
            if let Some(since) = queued_since {
                tally.queued_ns += now.saturating_sub(since.get());
                *since = now.try_into().unwrap_or(*since);
            }
            if guest.is_blocked {
                tally.blocked_ns += now - std::mem::replace(&mut guest.rare.blocked_since, now);
            }
            tallies.push((index, tally));
            (guest.is_active, guest.was_active) = (queued_since.is_some(), true);
            guest.is_active
        });
        let (unmatched, has_faults) =
            (std::mem::take(&mut self.unmatched), std::mem::take(&mut self.core.turn.has_faulted));
        if !tallies.is_empty() || unmatched.packets > 0 {
            self.tell(Note::Sample(Sample {
                at: self.period_end - Ledger::NODE_PERIOD_NS,
                tallies,
                unmatched,
                has_faults,
            }));
        }
        self.core.egress.tap.iter_mut().for_each(|tap| tap.flush());
    }

    pub(super) fn collect(&mut self) {
        self.sample();
        let (now, count) = (self.core.now, self.tenants.len());
        let (mut tenants, mut standings) = (Vec::new(), Vec::with_capacity(count));
        for (index, Tenant { guest, queue, .. }) in self.tenants.iter_mut().enumerate() {
            standings.push((queue.len() as u64, (now + 1..Guest::STOPPED).contains(&guest.closed_until)));
            if std::mem::take(&mut guest.was_active) {
                let distributions = guest.distributions.each_mut().map(Histogram::take);
                tenants.push((index, distributions, std::mem::replace(&mut guest.rare.details, Details::new(count))));
            }
        }
        let (ports, requests) = (self.core.egress.take_counts(), self.lanes.collect());
        self.tell(Note::Collected(Collected { ports, tenants, standings, requests }));
    }
}
