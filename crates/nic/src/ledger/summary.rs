//! Turns a closed ledger into a report.

use fairlane_report as report;
use fairlane_report::{Expectation, Histogram, Report};
use fairlane_scenario::units::Rate;
use fairlane_scenario::{Expect, Scenario};
use fairlane_sched::ComputePolicy;

use super::{Account, Context, Ledger};
use crate::{Plan, Resource};

/// What only the device knows of a tenant at the end.
#[derive(Default)]
pub struct Standing {
    /// Its packets that have been admitted and not released.
    pub in_flight: u64,
    /// How long each of those has been so, in cycles.
    pub ages: Option<Histogram>,
    /// Whether its packets had to wait for the link, or filled it.
    pub link_bound: bool,
    /// Its faults.
    pub events: Vec<report::Event>,
    /// What it printed.
    pub log: report::Log,
}

/// What is the same for all tenants.
struct Summary<'a> {
    ledger: &'a Ledger,
    scenario: &'a Scenario,
    plan: &'a Plan,
    cores: f64,
    now: u64,
    window_cycles: u64,
    /// The running total of all tenants' core cycles, at the start of each window.
    all_cycles: Vec<u64>,
}

impl Ledger {
    /// The report at cycle `now`, of a device of `cores`. It has no sources.
    pub fn report(
        mut self,
        (scenario, plan): (&Scenario, &Plan),
        cores: u32,
        now: u64,
        standings: impl Iterator<Item = Standing>,
    ) -> Report {
        let window = self.timeline.finish(&self.clock, now);
        let timelines: Vec<_> = (0..plan.tenants.len()).map(|tenant| self.timeline.take(tenant)).collect();
        let (accounts, window_cycles) = (std::mem::take(&mut self.accounts), self.clock.cycles(window).max(1));
        let all_cycles = running_totals(&timelines);
        let summary = Summary { ledger: &self, scenario, plan, cores: cores.into(), now, window_cycles, all_cycles };
        let tenants = accounts.into_iter().zip(timelines).zip(standings).enumerate().map(
            |(index, ((account, timeline), standing))| {
                (scenario.tenants[index].name.clone(), summary.tenant(index, account, timeline, standing))
            },
        );
        let others = scenario.requesters.iter().enumerate().skip(plan.tenants.len());
        let tenants =
            tenants.chain(others.map(|(index, requester)| (requester.name.clone(), summary.requester(index))));
        let mut report = Report {
            version: report::VERSION,
            fairlane_version: env!("CARGO_PKG_VERSION"),
            live: false,
            interrupted: false,
            duration_ns: self.clock.nanoseconds(now),
            cycles: now,
            cores,
            offered: self.offered,
            unmatched: self.unmatched,
            fairness: self.fairness.report(),
            timeline: report::TimelineScale { window_ns: window.0 / 1000 },
            tenants: tenants.collect(),
            groups: Default::default(),
            sources: Vec::new(),
            ports: Vec::new(),
            departed: Default::default(),
            chains: Default::default(),
            ingresses: Vec::new(),
            engines: Vec::new(),
            cluster: None,
            busy: None,
            sandbox_gaps: Vec::new(),
            warnings: plan.warnings.iter().cloned().chain(self.timeline.warning()).collect(),
            scenario: scenario.resolved.clone(),
        };
        summary.add_groups(&mut report);
        summary.add_warnings(&mut report);
        report
    }
}

impl Summary<'_> {
    fn context(&self, tenant: usize, account: &Account, end: u64, link_bound: bool) -> Context {
        let (start, all_cycles, window) = (account.first_arrival.min(end), &self.all_cycles, self.window_cycles);
        // Within a window, use is taken to be even.
        let until = |cycle: u64| {
            let index = ((cycle / window) as usize).min(all_cycles.len() - 2);
            let from = index as u64 * window;
            let part = cycle.saturating_sub(from) as f64 / window.min(self.now.saturating_sub(from)).max(1) as f64;
            all_cycles[index] as f64 + part.min(1.0) * (all_cycles[index + 1] - all_cycles[index]) as f64
        };
        let others = (until(end) - until(start) - account.used(Resource::Compute) as f64)
            / (self.cores * (end - start).max(1) as f64);
        let is_static = self.scenario.policy.compute == ComputePolicy::Static && self.scenario.nodes.is_empty();
        let withheld = if is_static { 1.0 - self.plan.tenants[tenant].promised } else { others };
        Context { cycles: end - start, withheld, link_bound: link_bound && account.offered > 0 }
    }

    /// Core cycles after the warm-up.
    fn measured_cycles(&self, tenant: usize, core_cycles: u64) -> u64 {
        self.ledger.warmup_cycles.as_ref().map_or(0, |warmup| core_cycles - warmup[tenant])
    }

    fn tenant(
        &self,
        index: usize,
        mut account: Account,
        timeline: report::Timeline,
        standing: Standing,
    ) -> report::Tenant {
        let (admitted, clock, period_ns) =
            (&self.plan.tenants[index], self.ledger.clock, self.ledger.clock.period_ns());
        let start = account.first_arrival.max(self.ledger.warmup_end);
        let end = if standing.in_flight > 0 { self.now } else { account.last_finish.max(account.last_release) };
        let per_cycle =
            |amount: u64, until: u64| if until > start { amount as f64 / (until - start) as f64 } else { 0.0 };
        let (core_cycles, dropped) = (account.used(Resource::Compute), account.dropped());
        let at_least = standing.ages.map(|mut ages| {
            ages.absorb(account.latency_cycles.clone());
            ages.summary(period_ns)
        });
        let mut tenant = report::Tenant {
            accelerators: self.ledger.accelerators(self.scenario, index).into_iter().collect(),
            is_without_kernel: false,
            cache: None,
            host: None,
            bottleneck: account.bottleneck(&self.context(index, &account, end, standing.link_bound)),
            packets: report::Packets {
                offered: account.offered,
                completed: account.completed,
                dropped,
                faulted: account.faulted,
                in_flight: standing.in_flight,
            },
            drops: account.drops,
            ecn_marked: account.marked,
            pauses: account.pauses,
            unsent: account.unsent,
            lost_events: account.lost_events,
            bytes: report::Bytes {
                admitted: account.admitted_bytes,
                egress: account.used(Resource::Egress),
                dma: account.used(Resource::Dma),
            },
            core_cycles,
            instructions: account.instructions,
            share: report::Share {
                promised: admitted.promised,
                used: per_cycle(self.measured_cycles(index, core_cycles), end) / self.cores,
            },
            memory: report::Memory {
                l1: admitted.sizes.scratchpad.into(),
                l2: admitted.sizes.handler.into(),
                dram: admitted.sizes.dram.into(),
                host: admitted.sizes.host,
                packet_buffer: admitted.buffer_bytes,
                packet_buffer_peak: timeline.buffer_bytes.iter().copied().fold(account.peak_bytes, u64::max),
            },
            mpps: per_cycle(1000 * account.measured.packets, account.last_release) / period_ns,
            gbps: per_cycle(8 * account.measured.bytes, account.last_release) / period_ns,
            handler_cycles: account.handler_cycles.summary(1.0),
            latency_quantiles_ns: account.latency_cycles.quantiles(period_ns),
            latency_ns: account.latency_cycles.summary(period_ns),
            completion_ns: clock.nanoseconds(account.last_release),
            suspended: false,
            swapped: false,
            events: standing.events,
            expectations: Vec::new(),
            log: standing.log,
            timeline,
            profile: None,
        };
        tenant.expectations = expectations(&self.scenario.tenants[index].expect, &tenant, at_least.unwrap_or_default());
        tenant
    }

    /// One that has no kernel, and so only requests. Its `expect` is of those.
    fn requester(&self, index: usize) -> report::Tenant {
        let accelerators = self.ledger.accelerators(self.scenario, index);
        let (mut all, expect) =
            (report::Tenant::of_requests(accelerators.iter().map(|it| &it.1)), &self.scenario.requesters[index].expect);
        // One that has had no answer has not kept its promise.
        all.packets.offered = all.packets.offered.max(1);
        report::Tenant {
            expectations: expectations(expect, &all, report::Summary::default()),
            accelerators: accelerators.into_iter().collect(),
            is_without_kernel: true,
            ..Default::default()
        }
    }

    fn add_groups(&self, report: &mut Report) {
        let capacity = self.now.saturating_sub(self.ledger.warmup_end).max(1) as f64 * self.cores;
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

    fn add_warnings(&self, report: &mut Report) {
        if self.now < self.ledger.warmup_end {
            report.warnings.push("the run ended within `run.warmup`, so no rate or latency was measured".into());
        }
        let untried = |tenant: &report::Tenant| {
            !tenant.is_without_kernel && tenant.packets.offered == 0 && !tenant.expectations.is_empty()
        };
        if let Some((name, _)) = report.tenants.iter().find(|tenant| untried(tenant.1)) {
            let name = name.escape_debug();
            report.warnings.push(format!("\"{name}\" was offered no packet, so its `expect` was not put to the test"));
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

/// `at_least` counts the packets in flight too, as if they had just been released. A tenant whose packets are stuck
/// would otherwise meet any latency.
fn expectations(expect: &Expect, tenant: &report::Tenant, at_least: report::Summary) -> Vec<Expectation> {
    let (latency, packets) = (&tenant.latency_ns, &tenant.packets);
    // A tenant that was offered packets and completed none has not kept its promise, however soon they faulted.
    let was_served = latency.max > 0 && packets.completed > 0 || packets.offered == 0;
    let latencies = [
        ("p50", expect.p50, latency.p50.max(at_least.p50)),
        ("p99", expect.p99, latency.p99.max(at_least.p99)),
        ("p999", expect.p999, latency.p999.max(at_least.p999)),
    ];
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
