//! The report, as its JSON has it. `docs/report.md` defines every field; one that has been released stays.
#![allow(missing_docs)]

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{Chain, Cluster, Engine, Ingress};

/// The version of the report's format.
pub const VERSION: u32 = 1;

#[derive(Debug, Serialize)]
pub struct Report {
    pub version: u32,
    pub fairlane_version: &'static str,
    pub live: bool,
    pub interrupted: bool,
    pub duration_ns: u64,
    pub cycles: u64,
    pub cores: u32,
    pub offered: Volume,
    pub unmatched: Volume,
    pub fairness: Fairness,
    pub timeline: TimelineScale,
    pub tenants: IndexMap<String, Tenant>,
    pub groups: IndexMap<String, Group>,
    pub sources: Vec<Source>,
    pub ports: Vec<Port>,
    pub departed: Packets,
    pub chains: IndexMap<String, Chain>,
    pub ingresses: Vec<Ingress>,
    pub engines: Vec<Engine>,
    pub cluster: Option<Cluster>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub busy: Option<Busy>,
    pub sandbox_gaps: Vec<String>,
    pub warnings: Vec<String>,
    pub scenario: serde_json::Value,
}

impl Report {
    /// As if the tenant of that `name` had been alone: it says nothing of the others.
    #[must_use]
    pub fn of_tenant(&self, name: &str) -> Self {
        let own = self.tenants.get(name);
        let offered = own.map(|tenant| Volume { packets: tenant.packets.offered, bytes: tenant.bytes.admitted });
        Self {
            offered: offered.unwrap_or_default(),
            unmatched: Volume::default(),
            fairness: Fairness { compute: 1.0, dma: 1.0, egress: 1.0 },
            tenants: own.map(|tenant| (name.into(), tenant.clone())).into_iter().collect(),
            groups: IndexMap::new(),
            sources: Vec::new(),
            ports: Vec::new(),
            departed: Packets::default(),
            chains: self.chains.get(name).map(|chain| (name.into(), chain.clone())).into_iter().collect(),
            ingresses: Vec::new(),
            engines: Vec::new(),
            cluster: None,
            busy: None,
            sandbox_gaps: Vec::new(),
            warnings: Vec::new(),
            scenario: serde_json::json!({ "tenants": { name: self.scenario["tenants"][name] } }),
            ..*self
        }
    }

    /// Whether every tenant's `expect` was met.
    pub fn expectations_met(&self) -> bool {
        !self.tenants.values().any(Tenant::has_missed)
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Volume {
    pub packets: u64,
    pub bytes: u64,
}

impl Volume {
    #[inline]
    pub fn add(&mut self, bytes: u32) {
        self.packets += 1;
        self.bytes += u64::from(bytes);
    }

    pub fn absorb(&mut self, more: Self) {
        self.packets += more.packets;
        self.bytes += more.bytes;
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Fairness {
    pub compute: f64,
    pub dma: f64,
    pub egress: f64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct TimelineScale {
    pub window_ns: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Tenant {
    /// It has only `accelerators`, `events` and `expectations`.
    #[serde(skip)]
    pub is_without_kernel: bool,
    pub packets: Packets,
    pub drops: Drops,
    pub ecn_marked: u64,
    pub pauses: u64,
    pub unsent: u64,
    pub lost_events: u64,
    pub bytes: Bytes,
    pub core_cycles: u64,
    pub instructions: u64,
    pub share: Share,
    pub memory: Memory,
    pub mpps: f64,
    pub gbps: f64,
    pub handler_cycles: Summary,
    pub latency_ns: Summary,
    /// At each of [`QUANTILES`](crate::QUANTILES), if it has any. For charts.
    #[serde(skip)]
    pub latency_quantiles_ns: Vec<u64>,
    pub completion_ns: u64,
    pub bottleneck: Bottleneck,
    pub suspended: bool,
    pub swapped: bool,
    pub events: Vec<Event>,
    pub expectations: Vec<Expectation>,
    pub log: Log,
    pub timeline: Timeline,
    pub accelerators: IndexMap<String, Accelerator>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache: Option<Cache>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Host>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<Profile>,
}

impl Tenant {
    /// Requests as if they were packets: their sum, and the slowest accelerator's latency.
    pub fn of_requests<'a>(accelerators: impl Iterator<Item = &'a Accelerator>) -> Self {
        let mut all = Self::default();
        for Accelerator { requests, failed, gbps, iops, latency_ns, .. } in accelerators {
            let (packets, most) = (&mut all.packets, &mut all.latency_ns);
            (all.gbps, all.mpps) = (all.gbps + gbps, all.mpps + iops / 1e6);
            (packets.offered, packets.faulted) = (packets.offered + requests, packets.faulted + failed);
            (most.p50, most.p99) = (most.p50.max(latency_ns.p50), most.p99.max(latency_ns.p99));
            (most.p999, most.max) = (most.p999.max(latency_ns.p999), most.max.max(latency_ns.max));
        }
        all.packets.completed = all.packets.offered.saturating_sub(all.packets.faulted);
        all
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Packets {
    pub offered: u64,
    pub completed: u64,
    pub dropped: u64,
    pub faulted: u64,
    pub in_flight: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Drops {
    pub buffer_full: u64,
    pub too_large: u64,
    pub stopped: u64,
    pub suspended: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Bytes {
    #[serde(rename = "in")]
    pub admitted: u64,
    pub egress: u64,
    pub dma: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Share {
    pub promised: f64,
    pub used: f64,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Memory {
    pub l1: u64,
    pub l2: u64,
    pub dram: u64,
    pub host: u64,
    pub packet_buffer: u64,
    pub packet_buffer_peak: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub min: u64,
    pub mean: f64,
    pub p50: u64,
    pub p99: u64,
    pub p999: u64,
    pub max: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Accelerator {
    pub requests: u64,
    pub failed: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
    pub gbps: f64,
    pub iops: f64,
    pub latency_ns: Summary,
}

/// The fraction of the time for which each resource on the way of requests was in use.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Busy {
    pub accelerators: IndexMap<String, f64>,
    pub from_host: f64,
    pub to_host: f64,
    pub from_wire: f64,
    pub to_wire: f64,
}

impl Busy {
    /// Each that was used at all, by its name.
    pub fn used(&self) -> impl Iterator<Item = (&str, f64)> {
        let names = ["from the host", "to the host", "from the wire", "to the wire"];
        let links = names.into_iter().zip([self.from_host, self.to_host, self.from_wire, self.to_wire]);
        self.accelerators.iter().map(|(name, &busy)| (name.as_str(), busy)).chain(links).filter(|it| it.1 > 0.0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Cache {
    pub colours: u32,
    pub l1: Lookups,
    pub l2: Lookups,
    pub evicted_by_others: u64,
    pub dram_bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Lookups {
    pub hits: u64,
    pub misses: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Host {
    pub sent: u64,
    pub dropped: u64,
    pub received: u64,
    pub round_trip_ns: Summary,
}

/// Declares an enum whose variants have one name, in JSON and in text.
macro_rules! named {
    ($(#[$of_all:meta])* $name:ident { $($(#[$of_one:meta])* $variant:ident = $text:literal),* $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
        $(#[$of_all])*
        pub enum $name {
            $($(#[$of_one])* #[serde(rename = $text)] $variant),*
        }

        impl $name {
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text),* }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }
    };
}

named!(#[derive(Default)] Bottleneck {
    #[default]
    None = "none",
    Link = "link",
    Cores = "cores",
    L2 = "l2",
    Dma = "dma",
    Egress = "egress",
    Buffer = "buffer",
    Share = "share",
    Dram = "dram",
    Accelerator = "accelerator",
});

named!(EventKind {
    CycleLimit = "cycle_limit",
    TotalCycleLimit = "total_cycle_limit",
    MemoryFault = "memory_fault",
    IllegalInstruction = "illegal_instruction",
    DmaFault = "dma_fault",
    SendRefused = "send_refused",
    Suspended = "suspended",
    FunctionDied = "function_died",
    ForgedDescriptor = "forged_descriptor",
    PoolCorrupt = "pool_corrupt",
});

#[derive(Clone, Debug, Serialize)]
pub struct Event {
    pub kind: EventKind,
    pub count: u64,
    pub message: String,
    pub other_messages: Vec<String>,
    pub first_ns: u64,
    pub delivered_ns: Option<u64>,
}

impl Event {
    /// The most messages that are kept for one kind.
    const MAX_MESSAGES: usize = 4;

    /// Adds this to a live tenant's `events`, and logs each message that is new there. The latest messages are kept,
    /// since what the first were about may be gone.
    pub fn add_to(self, events: &mut Vec<Self>, mut log: impl FnMut(EventKind, &str)) {
        let known = events.iter().position(|event| event.kind == self.kind);
        let at = known.unwrap_or_else(|| {
            events.push(Self { count: 0, other_messages: Vec::new(), ..self.clone() });
            events.len() - 1
        });
        let event = &mut events[at];
        event.count += self.count;
        let mut messages: Vec<_> = known.map(|_| event.message.clone()).into_iter().collect();
        messages.append(&mut event.other_messages);
        for message in [self.message].into_iter().chain(self.other_messages) {
            if !messages.contains(&message) {
                log(event.kind, &message);
                messages.push(message);
            }
        }
        let mut kept = messages.drain(messages.len().saturating_sub(Self::MAX_MESSAGES)..);
        (event.message, event.other_messages) = (kept.next().unwrap_or_default(), kept.collect());
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Expectation {
    pub key: &'static str,
    pub limit: f64,
    pub measured: f64,
    pub unit: &'static str,
    pub met: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Log {
    pub text: String,
    pub dropped_bytes: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Timeline {
    pub core_cycles: Vec<u64>,
    pub completed: Vec<u64>,
    pub egress_bytes: Vec<u64>,
    pub buffer_bytes: Vec<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Profile {
    pub functions: Vec<ProfileRow>,
    pub lines: Vec<ProfileRow>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct ProfileRow {
    pub function: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<String>,
    pub cycles: u64,
    pub instruction_cycles: u64,
    pub memory_cycles: u64,
    pub io_cycles: u64,
    pub lock_cycles: u64,
}

#[derive(Debug, Serialize)]
pub struct Group {
    pub tenants: Vec<String>,
    pub core_cycles: u64,
    pub bytes: Bytes,
    pub share: Share,
}

#[derive(Debug, Serialize)]
pub struct Source {
    pub tenant: Option<String>,
    pub packets: u64,
    pub bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean_message_bytes: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Port {
    pub node: String,
    pub name: String,
    pub kind: &'static str,
    pub up: bool,
    pub state: String,
    #[serde(flatten)]
    pub counts: PortCounts,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct PortCounts {
    pub received: Volume,
    pub sent: Volume,
    pub malformed: u64,
    pub missed: u64,
    pub unsent: u64,
    pub to_host: u64,
}

impl PortCounts {
    pub fn absorb(&mut self, more: &Self) {
        self.received.absorb(more.received);
        self.sent.absorb(more.sent);
        self.malformed += more.malformed;
        self.missed += more.missed;
        self.unsent += more.unsent;
        self.to_host += more.to_host;
    }
}
