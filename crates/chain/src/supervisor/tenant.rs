//! One tenant on one node: its pool, its share of the CPUs and its functions.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fairlane_report::{self as report, Event, EventKind, Histogram, printable};
use fairlane_sandbox::Share;
use fairlane_scenario::Chain;
use indexmap::IndexMap;

use super::function::{Duty, Function, Slots};
use super::listing::{Chains, Listing};
use super::replica::{Berth, Source};
use super::scaling::Quarantine;
use super::{LINGER_NS, Premises, Revisions};
use crate::engine::{LOCAL, REMOTE};
use crate::locked;
use crate::tenancy::{Counts, Home, Tenancy};

/// One-way messages have no deadline, so this bounds how long they keep a tenant that has left.
const CARRY_PATIENCE_NS: u64 = 60_000_000_000;

pub(super) struct Tenant {
    /// In the supervisor's table.
    key: usize,
    pub(super) tenancy: Arc<Tenancy>,
    pub(super) listing: Listing,
    /// When it ceased to be wanted on this node.
    pub(super) left_at: Option<u64>,
    /// When it last had work here, since then.
    busy_at: u64,
    quarantine: Quarantine,
    share: Arc<Share>,
    slots: Slots,
    pub(super) functions: IndexMap<String, Function>,
    events: Vec<Event>,
}

impl Tenant {
    pub(super) fn new(
        key: usize,
        home: Home,
        chain: &Arc<Chain>,
        all: &Chains,
        share: Arc<Share>,
        premises: &Premises,
    ) -> Self {
        let (node_slots, mut listing) = (home.pool.node_slots(), Listing::new(home));
        let tenancy = Arc::new(listing.plan(chain, all, &premises.whereabouts, &Arc::new(Counts::new(node_slots - 1))));
        listing.publish();
        Self {
            key,
            tenancy,
            listing,
            left_at: None,
            busy_at: 0,
            quarantine: Quarantine::default(),
            share,
            slots: Slots::new(node_slots),
            functions: IndexMap::new(),
            events: Vec::new(),
        }
    }

    pub(super) fn replan(&mut self, chain: &Arc<Chain>, all: &Chains, premises: &Premises) {
        self.tenancy = Arc::new(self.listing.plan(chain, all, &premises.whereabouts, &self.tenancy.counts));
        for (name, function) in &mut self.functions {
            function.number = self.listing.number(name).unwrap_or(function.number);
        }
    }

    /// Gives it these functions and no others. Says how many that adds, removes and replaces.
    pub(super) fn assign(&mut self, revisions: Revisions) -> [usize; 3] {
        let (chain, mut changes) = (&self.tenancy.chain, [0; 3]);
        for (_, function) in self.functions.iter_mut().filter(|(name, _)| !revisions.contains_key(*name)) {
            changes[1] += usize::from(function.duty.take().is_some());
        }
        for wanted in &chain.functions {
            let Some(revision) = revisions.get(&wanted.name).cloned() else { continue };
            let label = || Function::new(printable(&format!("{}/{}", chain.name, wanted.name)));
            let function = self.functions.entry(wanted.name.clone()).or_insert_with(label);
            let kind = if function.duty.is_none() { 0 } else { 2 };
            function.number = self.listing.number(&wanted.name).expect("it has been listed");
            changes[kind] += usize::from(function.assign(Duty {
                revision,
                limits: wanted.replicas,
                timeout_ns: wanted.timeout.as_nanos() as u64,
            }));
        }
        changes
    }

    pub(super) fn note(&mut self, kind: EventKind, message: String, premises: &Premises, now: u64) {
        let event = Event {
            kind,
            count: 1,
            message,
            other_messages: Vec::new(),
            first_ns: now - premises.started_at,
            delivered_ns: None,
        };
        let name = &self.tenancy.chain.name;
        event.add_to(&mut self.events, |kind, message| {
            tracing::warn!("tenant {name:?}: {kind}: {}", printable(message))
        });
    }

    /// While it is disconnected, its calls fail at once.
    pub(super) fn publish(&self) {
        if self.quarantine.is_on() { self.listing.publish_failing() } else { self.listing.publish() }
    }

    fn kill_all(&mut self, verdict: Option<&str>) {
        let replicas = self.functions.values_mut().flat_map(|function| &mut function.replicas);
        replicas.for_each(|replica| replica.kill(verdict.map(String::from)));
        self.listing.publish_failing();
    }

    /// Looks for forgery and damage, which get it disconnected. Says whether it has been for long enough.
    pub(super) fn is_due_a_pool(&mut self, round: u32, premises: &Premises, now: u64) -> bool {
        if !self.quarantine.is_on() {
            let (home, node) = (&self.listing.home, &premises.whereabouts.node);
            let (kind, offence) = match home.forgery() {
                _ if home.pool.is_corrupt(round) => (EventKind::PoolCorrupt, "its pool was written over"),
                Some(forgery) => (EventKind::ForgedDescriptor, forgery),
                None => return false,
            };
            self.note(
                kind,
                format!("on {node:?}, {offence}; it is disconnected until it has a new pool"),
                premises,
                now,
            );
            self.quarantine.begin(now);
            self.kill_all(Some("was killed with its tenant's pool"));
        }
        self.quarantine.is_over(now)
    }

    /// Gives it another pool, and returns the old one.
    pub(super) fn rehouse(&mut self, home: Home) -> Arc<Home> {
        self.kill_all(None);
        self.quarantine.end();
        std::mem::replace(&mut self.listing, Listing::new(home)).home
    }

    /// Whether it has left, and nothing of it has been under way for a while.
    pub(super) fn is_gone(&mut self, now: u64) -> bool {
        let (Some(left_at), home) = (self.left_at, &self.listing.home) else { return false };
        let is_carrying = home.is_carrying.load(Relaxed) && now.saturating_sub(left_at) < CARRY_PATIENCE_NS;
        if self.has_replicas()
            || self.tenancy.counts.admitted.load(Relaxed) > 0
            || home.is_calling.load(Relaxed)
            || is_carrying
        {
            self.busy_at = now;
        }
        self.busy_at.max(left_at) + LINGER_NS <= now
    }

    /// Has each function get the replicas that it should have.
    pub(super) fn tend(&mut self, premises: &Premises, now: u64) {
        if self.quarantine.is_on() {
            return;
        }
        let home = Arc::clone(&self.listing.home);
        let berth = Berth {
            sandbox: &premises.sandbox,
            share: &self.share,
            poller: &premises.poller,
            home: &home,
            tenant: self.key,
        };
        let mut faults = Vec::new();
        for (name, function) in &mut self.functions {
            faults.extend(function.tend(&berth, &mut self.slots, now).err().map(|fault| format!("{name:?} {fault}")));
            if function.duty.is_some() {
                self.listing.set_failing(function.number, function.backoff.is_failing());
            }
        }
        self.functions.retain(|_, function| function.duty.is_some() || !function.replicas.is_empty());
        faults.into_iter().for_each(|fault| self.note(EventKind::FunctionDied, fault, premises, now));
    }

    pub(super) fn tick(&mut self, premises: &Premises, now: u64) {
        self.tend(premises, now);
        for function in self.functions.values_mut() {
            function.replicas.iter_mut().for_each(|replica| replica.tick(&premises.poller, function.grace_ns, now));
            // While it has no replica, whoever asked for one is still waiting.
            if !function.replicas.is_empty() || function.backoff.is_failing() || function.duty.is_none() {
                self.listing.home.forget_want(function.number);
            }
        }
    }

    /// One of the files of the replica in `slot` is ready.
    pub(super) fn attend(&mut self, slot: usize, source: Source, premises: &Premises, now: u64) {
        let place = |function: &Function| function.replicas.iter().position(|replica| replica.id.slot() == slot);
        let Some((name, at, function)) = self.functions.iter_mut().find_map(|(name, it)| Some((name, place(it)?, it)))
        else {
            return;
        };
        match source {
            Source::Output => {
                function.replicas[at].read_output(&function.label, &mut function.journal, now);
                return;
            }
            Source::Channel => {
                let (replica, (node, open_queues)) = (&mut function.replicas[at], &premises.queues);
                if replica.hear(
                    |message| open_queues((*node, &self.tenancy.chain.name), message),
                    &premises.poller,
                    now,
                ) {
                    (function.false_start, function.is_untried) = (None, false);
                }
            }
            Source::Exit => {
                let death = function
                    .reap(at, &mut self.slots, &premises.poller, now)
                    .map(|ending| format!("{name:?} {ending}"));
                death.into_iter().for_each(|death| self.note(EventKind::FunctionDied, death, premises, now));
            }
        }
        self.tend(premises, now);
    }

    pub(super) fn has_replicas(&self) -> bool {
        self.functions.values().any(|function| !function.replicas.is_empty())
    }

    /// Adds this node's part.
    pub(super) fn report(&mut self, node: &str, (chain, latencies): &mut (report::Chain, Histogram)) {
        let (counts, Home { pool, posted, .. }) = (&self.tenancy.counts, &*self.listing.home);
        for tally in &counts.workers {
            let tally = locked(&tally.0).clone();
            chain.requests.absorb(&tally.0);
            latencies.absorb(tally.1);
        }
        counts.ways[REMOTE].add_to(&mut chain.fabric);
        counts.ways[LOCAL].add_to(&mut chain.copied);
        let (buffers, taken, posted) = (pool.geometry().buffers(), pool.taken(), posted.load(Relaxed));
        chain.pools.push(report::Pool {
            node: node.into(),
            huge_pages: pool.is_huge(),
            buffers,
            in_use: taken.saturating_sub(posted),
            posted,
        });
        for (name, function) in &mut self.functions {
            chain.functions.entry(name.clone()).or_default().absorb(function.report(node));
        }
        self.events.iter().for_each(|event| event.clone().add_to(&mut chain.events, |_, _| {}));
    }
}
