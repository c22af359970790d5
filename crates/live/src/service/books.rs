//! All that the workers have counted, put together.

use fairlane_nic::{Ledger, Log, Standing};
use fairlane_report::{Event, EventKind, Packets, Report, Volume, duration, printable};

use crate::Admission;
use crate::generation::Generation;
use crate::worker::{Collected, Details, MAX_FAULTS_IN_A_ROW, Sample};

#[derive(Clone)]
struct History {
    events: Vec<Event>,
    log: Log,
}

impl History {
    fn new(tenants: usize) -> Self {
        Self { events: Vec::new(), log: Log::new(tenants) }
    }

    fn add(&mut self, tenant: &str, more: Event) {
        more.add_to(&mut self.events, |kind, message| {
            tracing::warn!("tenant \"{}\": {kind}: {}", tenant.escape_debug(), printable(message));
        });
    }
}

pub(super) struct Books {
    ledger: Ledger,
    /// Those that are not in the ledger yet, and the time of the last that is.
    pub(super) samples: Vec<Sample>,
    entered_until: u64,
    /// Whether there are faults whose details the workers still have.
    pub(super) has_faults: bool,
    histories: Vec<History>,
    /// As of the last collection: each tenant's packets in flight, and whether any worker has it suspended.
    standings: Vec<(u64, bool)>,
    departed: Packets,
}

impl Books {
    pub(super) fn new(Admission { scenario, plan, .. }: &Admission) -> Self {
        let (ledger, tenants) = (Ledger::of_node(scenario, plan), plan.tenants.len());
        let (samples, entered_until, has_faults, standings, departed) = Default::default();
        Self {
            ledger,
            samples,
            entered_until,
            has_faults,
            histories: vec![History::new(tenants); tenants],
            standings,
            departed,
        }
    }

    /// Enters the samples from before `until`, in the order of their times.
    pub(super) fn enter(&mut self, until: u64) {
        self.samples.sort_by_key(|sample| sample.at);
        for sample in self.samples.drain(..self.samples.partition_point(|sample| sample.at < until)) {
            self.entered_until = self.entered_until.max(sample.at);
            sample.tallies.iter().for_each(|(tenant, tally)| self.ledger.add(*tenant, tally, self.entered_until));
            self.ledger.add_arrivals(Volume::default(), sample.unmatched);
            self.has_faults |= sample.has_faults;
        }
    }

    /// Enters all samples, and every worker's answer.
    pub(super) fn add(&mut self, admission: &Admission, answers: Vec<Collected>) {
        self.enter(u64::MAX);
        (self.standings, self.has_faults) = (vec![(0, false); self.histories.len()], false);
        for Collected { ports, tenants, standings, requests } in answers {
            requests.into_iter().for_each(|((tenant, target), more)| self.ledger.requests(tenant, target).absorb(more));
            ports.iter().for_each(|port| self.ledger.add_arrivals(port.received, Volume::default()));
            self.standings.iter_mut().zip(standings).for_each(|(all, one)| *all = (all.0 + one.0, all.1 || one.1));
            for (tenant, distributions, Details { faults, log, suspensions, requests }) in tenants {
                let (history, name) = (&mut self.histories[tenant], &admission.scenario.tenants[tenant].name);
                self.ledger.add_distributions(tenant, distributions);
                history.log.absorb(&log);
                requests.into_iter().for_each(|(at, more)| self.ledger.requests(tenant, at).absorb(more));
                let faults = faults.iter().flat_map(|(kernel, faults)| faults.report(kernel, |time| time));
                faults.chain(suspensions.into_iter().map(suspension)).for_each(|event| history.add(name, event));
            }
        }
    }

    pub(super) fn add_setup_logs(&mut self, generation: &Generation) {
        generation.setup_logs.iter().for_each(|(tenant, log)| self.histories[*tenant].log.absorb(log));
    }

    /// Goes on with other tenants, given where each was before.
    pub(super) fn follow(&mut self, (earlier, admission): (&Admission, &Admission), previous: &[Option<usize>]) {
        self.ledger.follow_requests(&earlier.scenario, &admission.scenario);
        let mut before: Vec<_> = self.histories.drain(..).map(Some).collect();
        let history =
            |at: &Option<usize>| at.and_then(|at| before[at].take()).unwrap_or_else(|| History::new(previous.len()));
        self.histories = previous.iter().map(history).collect();
        for tenant in (0..before.len()).filter(|&tenant| before[tenant].is_some()) {
            let Packets { offered, completed, dropped, faulted, .. } = &mut self.departed;
            [offered, completed, dropped, faulted]
                .into_iter()
                .zip(self.ledger.packets(tenant))
                .for_each(|(sum, more)| *sum += more);
        }
        self.ledger.follow(&admission.plan, previous);
    }

    /// As of the last collection, but for the ports.
    pub(super) fn report(&self, Admission { scenario, plan, .. }: &Admission, workers: u32, now: u64) -> Report {
        let standings = self.histories.iter().zip(&self.standings).map(|(history, &(in_flight, _))| Standing {
            in_flight,
            events: history.events.clone(),
            log: history.log.report(),
            ..Standing::default()
        });
        let mut report = self.ledger.closed(now).report((scenario, plan), workers, now, standings);
        report.tenants.values_mut().zip(&self.standings).for_each(|(tenant, standing)| tenant.suspended = standing.1);
        Report { live: true, departed: self.departed, ..report }
    }
}

fn suspension((at, length_ns): (u64, u64)) -> Event {
    Event {
        kind: EventKind::Suspended,
        count: 1,
        message: format!("for {}, after {MAX_FAULTS_IN_A_ROW} faults in a row", duration(length_ns)),
        other_messages: Vec::new(),
        first_ns: at,
        delivered_ns: Some(at),
    }
}
