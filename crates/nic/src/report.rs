//! Turns the state at the end of a run into its report.

use fairlane_report as report;
use fairlane_report::{Outcome, Report};
use fairlane_scenario::{Result, Scenario, Size, SourceKind, Steering};
use fairlane_traffic::Traffic;

use crate::buffers::footprint;
use crate::nic::output_failed;
use crate::{Job, MemoryImage, Nic, Standing};

/// The part of the time for which the link must be busy to be a bottleneck.
const LINK_FULL: f64 = 0.95;

impl Nic<'_> {
    /// Ends the run at cycle `now`, with the jobs that are still in the device's slots.
    pub fn report(
        mut self,
        in_slots: impl Iterator<Item = Job>,
        now: u64,
        interrupted: bool,
    ) -> Result<(Report, Vec<MemoryImage>)> {
        let (scenario, plan) = (self.scenario, self.plan);
        self.ledger.close(now, true);
        let mut standings = self.count_in_flight(in_slots, now);
        self.check_outputs()?;
        self.packet_log.iter_mut().try_for_each(|log| log.flush()).map_err(output_failed)?;
        for (index, (standing, link_bound)) in standings.iter_mut().zip(self.link_bound()).enumerate() {
            let events =
                self.events.tenants[index].0.report(&plan.tenants[index].kernel, |cycle| self.clock.nanoseconds(cycle));
            (standing.link_bound, standing.events, standing.log) = (link_bound, events, self.logs[index].report());
        }
        let mut cut = None;
        if let Some((trace, out)) = self.trace.take().map(|trace| *trace) {
            let accelerators = Vec::from_iter(scenario.accelerators.iter().map(|it| it.name.as_str()));
            let tenants = Vec::from_iter(scenario.requesters.iter().map(|it| it.name.as_str()));
            cut = trace.warning();
            trace.write(out, scenario.device.cores(), &accelerators, &tenants).map_err(output_failed)?;
        }
        let sources = sources(scenario, &self.traffic);
        let mut report = self.ledger.report((scenario, plan), scenario.device.cores(), now, standings.into_iter());
        (report.interrupted, report.sources) = (interrupted, sources);
        report.warnings.extend(self.traffic.warnings().chain(cut));
        for ((tenant, admitted), profile) in
            report.tenants.values_mut().zip(&plan.tenants).zip(self.profiles.iter().flatten())
        {
            tenant.profile = Some(profile.report(&admitted.kernel));
        }
        for (tenant, host) in report.tenants.values_mut().zip(self.hosts) {
            let period_ns = self.clock.period_ns();
            tenant.host =
                host.map(|it| report::Host { round_trip_ns: it.round_trip_cycles.summary(period_ns), ..it.counts });
        }
        let images = scenario.tenants.iter().zip(&plan.tenants).zip(&self.tenants);
        Ok((
            report,
            images.flat_map(|((tenant, admitted), state)| MemoryImage::all(tenant, admitted, &state.memory)).collect(),
        ))
    }

    /// Finds each packet that has been admitted and not released, and checks that they hold just the buffers that
    /// are out.
    fn count_in_flight(&mut self, in_slots: impl Iterator<Item = Job>, now: u64) -> Vec<Standing> {
        let mut found: Vec<_> = self.tenants.iter().map(|_| (Standing::default(), 0)).collect();
        let mut count = |nic: &mut Self, job: Job, handled| {
            let (standing, bytes) = &mut found[job.tenant()];
            (standing.in_flight, *bytes) = (standing.in_flight + 1, *bytes + footprint(job.packet.size));
            standing.ages.get_or_insert_with(|| nic.ledger.histogram()).record(now - job.arrival);
            nic.log(&job, Option::as_ref(&handled), None, Outcome::InFlight);
        };
        in_slots.filter(Job::carries_packet).for_each(|job| count(self, job, None));
        for tenant in 0..self.tenants.len() {
            let (waiting, held, _) =
                self.tenants[tenant].messages.take().map(|messages| messages.abandon()).unwrap_or_default();
            held.into_iter().for_each(|handled| count(self, handled.job, Some(handled)));
            self.queues
                .drain(tenant, now)
                .into_iter()
                .filter(Job::carries_packet)
                .chain(waiting)
                .for_each(|job| count(self, job, None));
        }
        assert!(
            found.iter().zip(&self.ledger.accounts).all(|(found, account)| found.1 == account.held_bytes),
            "a buffer was lost"
        );
        found.into_iter().map(|found| found.0).collect()
    }

    /// For each tenant, whether one of its sources was active while the link was full.
    fn link_bound(&self) -> Vec<bool> {
        let mut bound = vec![false; self.tenants.len()];
        let busy: Vec<_> =
            self.traffic.sent().map(|sent| sent.back_to_back as f64 > LINK_FULL * sent.packets as f64).collect();
        for (source, _) in self.scenario.sources.iter().zip(busy).filter(|(_, busy)| *busy) {
            match &source.kind {
                SourceKind::Generated(generated) => bound[generated.tenant] = true,
                SourceKind::Capture(capture) => match &capture.steering {
                    Steering::Split(tenants) => tenants.iter().for_each(|&tenant| bound[tenant] = true),
                    Steering::Rules => bound.fill(true),
                },
            }
        }
        bound
    }
}

/// What each source has sent.
pub fn sources(scenario: &Scenario, traffic: &Traffic) -> Vec<report::Source> {
    let sources = scenario.sources.iter().zip(traffic.sent()).map(|(source, sent)| {
        let generated = if let SourceKind::Generated(generated) = &source.kind { Some(generated) } else { None };
        report::Source {
            tenant: generated.map(|generated| scenario.tenants[generated.tenant].name.clone()),
            packets: sent.packets,
            bytes: sent.bytes,
            mean_message_bytes: generated
                .and_then(|generated| if let Size::File(sizes) = &generated.size { Some(sizes.mean()) } else { None }),
        }
    });
    sources.collect()
}
