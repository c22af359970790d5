//! The report as a terminal shows it.

use std::fmt::{Display, Formatter, Result};

use crate::{
    Cache, Event, Host, Port, PortCounts, ProfileRow, Report, Share, Summary, Tenant, count, duration, percent,
    printable, rate, size, table,
};

const LOG_LINES: usize = 20;
const PROFILE_ROWS: usize = 12;

fn shares(share: Share) -> [String; 2] {
    [percent(share.used), percent(share.promised)]
}

fn percentiles(latency: &Summary) -> [String; 2] {
    [latency.p50, latency.p99].map(|time| if latency.max == 0 { "-".into() } else { duration(time) })
}

impl Tenant {
    /// Of its [`figures`](Self::figures).
    pub const HEADINGS: [&str; 9] =
        ["Gbit/s", "Mpps", "p50", "p99", "share", "promised", "completed", "dropped", "faulted"];

    /// The cells that every table of tenants has.
    pub fn figures(&self) -> Vec<String> {
        let counts = [self.packets.completed, self.packets.dropped, self.packets.faulted].map(count);
        [&[self.gbps, self.mpps].map(rate)[..], &percentiles(&self.latency_ns), &shares(self.share), &counts].concat()
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let is_for_functions = !self.chains.is_empty() || !self.ingresses.is_empty() || self.cluster.is_some();
        let has_kernels = self.tenants.values().any(|tenant| !tenant.is_without_kernel);
        if !has_kernels && self.ports.is_empty() && (is_for_functions || !self.tenants.is_empty()) {
            writeln!(f, "{} {}.", self.verb(), duration(self.duration_ns))?;
            self.write_resources(f)?;
        } else {
            self.write_packets(f)?;
        }
        self.tenants.iter().try_for_each(|(name, tenant)| details(f, &printable(name), tenant))?;
        crate::chain_table::write(f, self)?;
        self.cluster.iter().try_for_each(|cluster| writeln!(f, "\n{cluster}"))
    }
}

impl Report {
    /// How it was made, to go before its duration.
    pub fn verb(&self) -> &'static str {
        if self.live {
            "Served for"
        } else if self.interrupted {
            "Interrupted after"
        } else {
            "Simulated"
        }
    }

    fn write_packets(&self, f: &mut Formatter<'_>) -> Result {
        let (verb, offered, unmatched) = (self.verb(), count(self.offered.packets), count(self.unmatched.packets));
        let cores = format!(
            "{} {}{}",
            self.cores,
            if self.live { "worker" } else { "core" },
            if self.cores == 1 { "" } else { "s" }
        );
        writeln!(
            f,
            "{verb} {} on {cores}: {offered} packet{} offered, {unmatched} unmatched.\n",
            duration(self.duration_ns),
            if self.offered.packets == 1 { "" } else { "s" }
        )?;
        let headings = [&["<tenant"][..], &Tenant::HEADINGS, &["in flight", "<bottleneck"]].concat();
        let rows = self.tenants.iter().filter(|(_, tenant)| !tenant.is_without_kernel).map(|(name, tenant)| {
            [vec![name.clone()], tenant.figures(), vec![count(tenant.packets.in_flight), tenant.bottleneck.to_string()]]
                .concat()
        });
        writeln!(f, "{}", table(&headings, rows))?;
        if !self.groups.is_empty() {
            let rows = self
                .groups
                .iter()
                .map(|(name, group)| [&[name.clone()][..], &shares(group.share), &[group.tenants.join(", ")]].concat());
            writeln!(f, "\n{}", table(&["<group", "share", "promised", "<tenants"], rows))?;
        }
        self.write_resources(f)?;
        if !self.ports.is_empty() {
            let rows = self.ports.iter().map(|Port { node, name, kind, state, counts, .. }| {
                let PortCounts { received, sent, malformed, missed, unsent, to_host } = *counts;
                let counts = [received.packets, sent.packets, malformed, missed, unsent, to_host].map(count);
                [&[name.clone(), node.clone(), kind.to_string()][..], &counts, std::slice::from_ref(state)].concat()
            });
            let headings =
                ["<port", "<node", "<kind", "received", "sent", "malformed", "missed", "unsent", "to host", "<state"];
            writeln!(f, "\n{}", table(&headings, rows))?;
        }
        let fairness = self.fairness;
        writeln!(
            f,
            "\nFairness (Jain): cores {:.3}, DMA {:.3}, egress {:.3}.",
            fairness.compute, fairness.dma, fairness.egress
        )
    }

    /// A table for each of the caches, the accelerators and the hosts that has been used.
    fn write_resources(&self, f: &mut Formatter<'_>) -> Result {
        let (mut caches, mut accelerators, mut hosts) = (Vec::new(), Vec::new(), Vec::new());
        for (name, tenant) in &self.tenants {
            if let Some(cache) = tenant.cache.filter(|cache| cache.l2.misses > 0) {
                let Cache { colours, l1, l2, evicted_by_others, dram_bytes } = cache;
                let counts = [colours.into(), l1.hits, l2.hits, l2.misses, evicted_by_others].map(count);
                caches.push([std::slice::from_ref(name), &counts, &[size(dram_bytes)]].concat());
            }
            for (accelerator, used) in &tenant.accelerators {
                let (names, counts) = ([accelerator.clone(), name.clone()], [used.requests, used.failed].map(count));
                let rates = [rate(used.gbps), count(used.iops.round() as u64)];
                accelerators.push([names, rates, percentiles(&used.latency_ns), counts].concat());
            }
            if let Some(Host { sent, dropped, received, round_trip_ns }) = &tenant.host {
                let counts = [*sent, *dropped, *received].map(count);
                hosts.push([std::slice::from_ref(name), &counts, &percentiles(round_trip_ns)].concat());
            }
        }
        let tables: [(&[&str], _); 3] = [
            (&["<cache of", "colours", "L1 hits", "L2 hits", "L2 misses", "evicted by others", "DRAM traffic"], caches),
            (&["<accelerator", "<tenant", "Gbit/s", "IOPS", "p50", "p99", "requests", "failed"], accelerators),
            (&["<host of", "sent to it", "dropped", "received", "round trip p50", "p99"], hosts),
        ];
        let mut used = tables.into_iter().filter(|(_, rows)| !rows.is_empty());
        used.try_for_each(|(headings, rows)| writeln!(f, "\n{}", table(headings, rows.into_iter())))?;
        let used = self.busy.iter().flat_map(|busy| busy.used());
        let used = Vec::from_iter(used.map(|(name, busy)| format!("{} {}", printable(name), percent(busy))));
        if used.is_empty() { Ok(()) } else { writeln!(f, "\nBusy: {}.", used.join(", ")) }
    }
}

pub(crate) fn event_lines(events: &[Event]) -> Vec<String> {
    let mut lines = Vec::new();
    for event in events {
        lines.push(format!("{} × {}: {}", event.kind, count(event.count), event.message));
        lines.extend(event.other_messages.iter().map(|message| format!("  also: {message}")));
    }
    lines
}

fn details(f: &mut Formatter<'_>, name: &str, tenant: &Tenant) -> Result {
    let mut lines = event_lines(&tenant.events);
    let counts = [
        (tenant.drops.too_large, "dropped for being larger than the MTU or its buffer"),
        (tenant.drops.stopped, "dropped because it had left or been stopped"),
        (tenant.drops.suspended, "dropped while it was suspended"),
        (tenant.unsent, "of its sends could not leave their port"),
        (tenant.lost_events, "events found its event queue full"),
        (tenant.ecn_marked, "marked with ECN"),
        (tenant.pauses, "paused at the sender, for a time that is not in its latency"),
    ];
    lines.extend(
        counts.iter().filter(|counted| counted.0 > 0).map(|(packets, what)| format!("{} {what}", count(*packets))),
    );
    lines.extend(tenant.swapped.then(|| "its kernel came from `ctl kernel`, and not from the scenario".into()));
    lines.extend(
        tenant.expectations.iter().map(|it| format!("{} {}", if it.met { "met" } else { "MISSED" }, it.comparison())),
    );
    lines.extend(tenant.log.text.lines().take(LOG_LINES).map(|line| format!("| {}", line.replace('\t', "    "))));
    if tenant.log.text.lines().count() > LOG_LINES || tenant.log.dropped_bytes > 0 {
        lines.push("| … (--json has more)".into());
    }
    if !lines.is_empty() {
        writeln!(f, "\n{name}:")?;
        lines.iter().try_for_each(|line| writeln!(f, "  {}", printable(line)))?;
    }
    if let Some(profile) = tenant.profile.as_ref().filter(|profile| !profile.functions.is_empty()) {
        writeln!(f, "\nCycles of {name}, by function:\n{}", profile_table(&profile.functions))?;
        writeln!(f, "\nCycles of {name}, by line:\n{}", profile_table(&profile.lines))?;
    }
    Ok(())
}

fn profile_table(rows: &[ProfileRow]) -> String {
    let total: u64 = rows.iter().map(|row| row.cycles).sum();
    let shown = rows.iter().take(PROFILE_ROWS).map(|row| {
        let mut cells = vec![percent(row.cycles as f64 / total.max(1) as f64)];
        cells
            .extend([row.cycles, row.instruction_cycles, row.memory_cycles, row.io_cycles, row.lock_cycles].map(count));
        cells
            .push(row.line.as_ref().map_or_else(|| row.function.clone(), |line| format!("{line} in {}", row.function)));
        cells
    });
    table(&["", "cycles", "instructions", "memory", "I/O", "locks", "<where"], shown)
}
