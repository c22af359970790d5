//! How a tenant fared, in words.

use crate::{Bottleneck, Expectation, Tenant, count, duration, percent, rate};

impl Bottleneck {
    /// What it says of a tenant, to follow "it".
    pub fn meaning(self) -> &'static str {
        match self {
            Self::None => "kept up with what it was offered",
            Self::Link => "kept up, but its packets came on a full link",
            Self::Cores => "was backlogged, with nearly all the cores",
            Self::L2 => "was backlogged, and its handlers waited for L2",
            Self::Dma => "was backlogged, and its handlers waited for DMA",
            Self::Egress => "was backlogged, and its handlers waited to send",
            Self::Buffer => "had bursts that overflowed its buffer",
            Self::Share => "was backlogged, while cores were with other tenants",
            Self::Dram => "was backlogged, and its handlers waited for DRAM",
            Self::Accelerator => "was backlogged, and its handlers waited for an accelerator",
        }
    }
}

impl Expectation {
    /// What was measured and its limit, as in `p99: 3 µs against 2 µs`.
    pub fn comparison(&self) -> String {
        let show = |value: f64| match self.unit {
            "ns" => duration(value.round() as u64),
            "fraction" => format!("{}%", rate(100.0 * value)),
            unit => format!("{} {unit}", rate(value)),
        };
        format!("{}: {} against {}", self.key, show(self.measured), show(self.limit))
    }
}

impl Tenant {
    /// Whether it has missed an `expect`.
    pub fn has_missed(&self) -> bool {
        self.expectations.iter().any(|it| !it.met)
    }

    /// If it has missed an `expect`: which, and why. It follows the tenant's name.
    pub fn miss(&self) -> Option<String> {
        let missed = Vec::from_iter(self.expectations.iter().filter(|it| !it.met).map(Expectation::comparison));
        (!missed.is_empty()).then(|| format!("missed {}. {}", missed.join("; "), self.cause()).trim_end().into())
    }

    /// Sentences on what held it back.
    pub fn cause(&self) -> String {
        let Self { packets, share, bottleneck, .. } = *self;
        let (used, promised) = (percent(share.used), percent(share.promised));
        let standing = match packets.offered {
            _ if self.is_without_kernel => None,
            0 => Some("It was offered no packet.".into()),
            _ => Some(format!("It {}: it had {used} of the cores, and was promised {promised}.", bottleneck.meaning())),
        };
        let requests = self.accelerators.iter().map(|(name, used)| {
            format!("At {name} it got {} Gbit/s, with a p99 of {}.", rate(used.gbps), duration(used.latency_ns.p99))
        });
        let dropped = (packets.dropped > 0)
            .then(|| format!("{} of its {} packets were dropped.", count(packets.dropped), count(packets.offered)));
        let events = self.events.iter().map(|it| format!("{} × {}: {}.", it.kind, count(it.count), it.message));
        Vec::from_iter(standing.into_iter().chain(requests).chain(dropped).chain(events)).join(" ")
    }
}
