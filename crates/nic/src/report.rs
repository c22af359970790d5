//! Turns the state at the end of a run into its report.

use fairlane_report as report;
use fairlane_report::{Expectation, Outcome, Report};
use fairlane_scenario::units::Rate;
use fairlane_scenario::{Expect, Result, Size, SourceKind, Steering};
use fairlane_sched::ComputePolicy;

use crate::buffers::footprint;
use crate::handlers::Handler;
use crate::ledger::{Account, Context};
use crate::nic::output_failed;
use crate::{Job, MemoryImage, Nic, Resource};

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
        let window = self.ledger.timeline.finish(&self.clock, now);
        let in_flight = self.count_in_flight(in_slots, now);
        self.check_outputs()?;
        self.packet_log.iter_mut().try_for_each(|log| log.flush()).map_err(output_failed)?;
        let timelines: Vec<_> = (0..plan.tenants.len()).map(|tenant| self.ledger.timeline.take(tenant)).collect();
        let all_cycles = running_totals(&timelines);
        let link_bound = self.link_bound();
        let accounts = std::mem::take(&mut self.ledger.accounts);
        let tenants = accounts.into_iter().zip(timelines).zip(in_flight).enumerate().map(
            |(index, ((account, timeline), in_flight))| {
                let end = if in_flight > 0 { now } else { account.last_finish.max(account.last_release) };
                let context = self.context(
                    index,
                    &account,
                    end,
                    (&all_cycles, self.clock.cycles(window).max(1), now),
                    link_bound[index],
                );
                let tenant = report::Tenant {
                    bottleneck: account.bottleneck(&context),
                    timeline,
                    ..self.tenant(index, account, in_flight, end)
                };
                (scenario.tenants[index].name.clone(), tenant)
            },
        );
        let mut report = Report {
            version: report::VERSION,
            fairlane_version: env!("CARGO_PKG_VERSION"),
            interrupted,
            duration_ns: self.clock.nanoseconds(now),
            cycles: now,
            cores: scenario.device.cores(),
            offered: self.ledger.offered,
            unmatched: self.ledger.unmatched,
            fairness: self.ledger.fairness.report(),
            timeline: report::TimelineScale { window_ns: window.0 / 1000 },
            tenants: tenants.collect(),
            groups: Default::default(),
            sources: self.sources(),
            warnings: plan
                .warnings
                .iter()
                .cloned()
                .chain(self.traffic.warnings())
                .chain(self.ledger.timeline.warning())
                .collect(),
            scenario: scenario.resolved.clone(),
        };
        self.add_groups(&mut report, now);
        let images = scenario.tenants.iter().zip(&plan.tenants).zip(&self.tenants);
        Ok((
            report,
            images.flat_map(|((tenant, admitted), state)| MemoryImage::all(tenant, admitted, &state.memory)).collect(),
        ))
    }

    /// Finds each packet that has been admitted and not released, and checks that they hold just the buffers that
    /// are out.
    fn count_in_flight(&mut self, in_slots: impl Iterator<Item = Job>, now: u64) -> Vec<u64> {
        let mut found = vec![(0, 0); self.tenants.len()];
        let mut count = |nic: &mut Self, job: Job, handled| {
            found[job.tenant()] = (found[job.tenant()].0 + 1, found[job.tenant()].1 + footprint(job.packet.size));
            nic.log(&job, Option::as_ref(&handled), None, Outcome::InFlight);
        };
        // A header or completion job's packet is in its message table.
        let carries_packet = |job: &Job| job.handler() == Handler::Payload;
        in_slots.filter(carries_packet).for_each(|job| count(self, job, None));
        for tenant in 0..self.tenants.len() {
            let (waiting, held, _) =
                self.tenants[tenant].messages.take().map(|messages| messages.abandon()).unwrap_or_default();
            held.into_iter().for_each(|handled| count(self, handled.job, Some(handled)));
            self.queues
                .drain(tenant, now)
                .into_iter()
                .filter(carries_packet)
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

    /// `all_cycles` is the running total of all tenants' core cycles, at the start of each window.
    fn context(
        &self,
        tenant: usize,
        account: &Account,
        end: u64,
        (all_cycles, window, now): (&[u64], u64, u64),
        link_bound: bool,
    ) -> Context {
        let (start, cores) = (account.first_arrival.min(end), f64::from(self.scenario.device.cores()));
        // Within a window, use is taken to be even.
        let until = |cycle: u64| {
            let index = ((cycle / window) as usize).min(all_cycles.len() - 2);
            let from = index as u64 * window;
            let part = cycle.saturating_sub(from) as f64 / window.min(now.saturating_sub(from)).max(1) as f64;
            all_cycles[index] as f64 + part.min(1.0) * (all_cycles[index + 1] - all_cycles[index]) as f64
        };
        let others = (until(end) - until(start) - account.used(Resource::Compute) as f64)
            / (cores * (end - start).max(1) as f64);
        let withheld = if self.scenario.policy.compute == ComputePolicy::Static {
            1.0 - self.plan.tenants[tenant].promised
        } else {
            others
        };
        Context { cycles: end - start, withheld, link_bound: link_bound && account.offered > 0 }
    }

    /// Core cycles after the warm-up.
    fn measured_cycles(&self, tenant: usize, core_cycles: u64) -> u64 {
        self.ledger.warmup_cycles.as_ref().map_or(0, |warmup| core_cycles - warmup[tenant])
    }

    /// `end` is when it last had anything to do.
    fn tenant(&self, index: usize, account: Account, in_flight: u64, end: u64) -> report::Tenant {
        let (admitted, period_ns) = (&self.plan.tenants[index], self.clock.period_ns());
        let start = account.first_arrival.max(self.ledger.warmup_end);
        let per_cycle =
            |amount: u64, until: u64| if until > start { amount as f64 / (until - start) as f64 } else { 0.0 };
        let (core_cycles, dropped) = (account.used(Resource::Compute), account.dropped());
        let mut tenant = report::Tenant {
            packets: report::Packets {
                offered: account.offered,
                completed: account.completed,
                dropped,
                faulted: account.faulted,
                in_flight,
            },
            drops: account.drops,
            ecn_marked: account.marked,
            pauses: account.pauses,
            bytes: report::Bytes {
                admitted: account.admitted_bytes,
                egress: account.used(Resource::Egress),
                dma: account.used(Resource::Dma),
            },
            core_cycles,
            instructions: account.instructions,
            share: report::Share {
                promised: admitted.promised,
                used: per_cycle(self.measured_cycles(index, core_cycles), end)
                    / f64::from(self.scenario.device.cores()),
            },
            memory: report::Memory {
                l1: admitted.sizes.scratchpad.into(),
                l2: admitted.sizes.handler.into(),
                host: admitted.sizes.host,
                packet_buffer: admitted.buffer_bytes,
                packet_buffer_peak: account.peak_bytes,
            },
            mpps: per_cycle(1000 * account.measured.packets, account.last_release) / period_ns,
            gbps: per_cycle(8 * account.measured.bytes, account.last_release) / period_ns,
            handler_cycles: account.handler_cycles.summary(1.0),
            latency_ns: account.latency_cycles.summary(period_ns),
            completion_ns: self.clock.nanoseconds(account.last_release),
            bottleneck: report::Bottleneck::None,
            events: self.events.report(index, &admitted.kernel, |cycle| self.clock.nanoseconds(cycle)),
            expectations: Vec::new(),
            log: self.logs[index].report(),
            timeline: report::Timeline::default(),
            profile: self.profiles.as_ref().map(|profiles| profiles[index].report(&admitted.kernel)),
        };
        tenant.expectations = expectations(&self.scenario.tenants[index].expect, &tenant);
        tenant
    }

    fn sources(&self) -> Vec<report::Source> {
        let sources = self.scenario.sources.iter().zip(self.traffic.sent()).map(|(source, sent)| {
            let generated = if let SourceKind::Generated(generated) = &source.kind { Some(generated) } else { None };
            report::Source {
                tenant: generated.map(|generated| self.scenario.tenants[generated.tenant].name.clone()),
                packets: sent.packets,
                bytes: sent.bytes,
                mean_message_bytes: generated.and_then(|generated| {
                    if let Size::File(sizes) = &generated.size { Some(sizes.mean()) } else { None }
                }),
            }
        });
        sources.collect()
    }

    fn add_groups(&self, report: &mut Report, now: u64) {
        let capacity = now.saturating_sub(self.ledger.warmup_end).max(1) as f64 * f64::from(report.cores);
        for share in &self.plan.shares {
            let Some(group) = self.scenario.tenants[share.members[0]].group else { continue };
            let sum = |of: &dyn Fn(usize, &report::Tenant) -> u64| {
                share.members.iter().map(|&index| of(index, &report.tenants[index])).sum::<u64>()
            };
            let totals = report::Group {
                tenants: share.members.iter().map(|&index| self.scenario.tenants[index].name.clone()).collect(),
                core_cycles: sum(&|_, tenant| tenant.core_cycles),
                bytes: report::Bytes {
                    admitted: sum(&|_, tenant| tenant.bytes.admitted),
                    egress: sum(&|_, tenant| tenant.bytes.egress),
                    dma: sum(&|_, tenant| tenant.bytes.dma),
                },
                share: report::Share {
                    promised: share.promised,
                    used: sum(&|index, tenant| self.measured_cycles(index, tenant.core_cycles)) as f64 / capacity,
                },
            };
            report.groups.insert(self.scenario.groups[group].name.clone(), totals);
        }
    }
}

fn running_totals(timelines: &[report::Timeline]) -> Vec<u64> {
    let mut totals = vec![0];
    for window in 0..timelines.first().map_or(0, |timeline| timeline.core_cycles.len()) {
        totals.push(totals[window] + timelines.iter().map(|timeline| timeline.core_cycles[window]).sum::<u64>());
    }
    totals
}

fn expectations(expect: &Expect, tenant: &report::Tenant) -> Vec<Expectation> {
    let (latency, packets) = (&tenant.latency_ns, &tenant.packets);
    // A tenant that was offered packets and had none released has no latency to show, and has not kept its promise.
    let was_served = latency.max > 0 || packets.offered == 0;
    let latencies =
        [("p50", expect.p50, latency.p50), ("p99", expect.p99, latency.p99), ("p999", expect.p999, latency.p999)];
    let latencies = latencies.into_iter().filter_map(|(key, limit, measured)| {
        let (limit, measured) = (limit?.0 as f64 / 1000.0, measured as f64);
        Some(Expectation { key, limit, measured, unit: "ns", met: was_served && measured <= limit })
    });
    let throughput = expect.throughput.map(|rate| {
        let (limit, measured, unit) = match rate {
            Rate::Bits(rate) => (rate / 1e9, tenant.gbps, "Gbit/s"),
            Rate::Packets(rate) => (rate / 1e6, tenant.mpps, "Mpps"),
        };
        Expectation { key: "throughput", limit, measured, unit, met: measured >= limit }
    });
    let loss = expect.loss.map(|limit| {
        let measured = (packets.dropped + packets.faulted) as f64 / packets.offered.max(1) as f64;
        Expectation { key: "loss", limit, measured, unit: "fraction", met: measured <= limit }
    });
    latencies.chain(throughput).chain(loss).collect()
}
