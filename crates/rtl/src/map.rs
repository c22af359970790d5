//! The one source of the register map. After a change, run `cargo run -p fairlane-rtl --example generate`.
//!
//! A released register keeps its address and its meaning.

use fairlane_sched::{Circuit, ComputePolicy};

/// With their names, in the order of the parameter `Policy`.
pub const POLICIES: [(ComputePolicy, &str); 4] = [
    (ComputePolicy::Rr, "rr"),
    (ComputePolicy::Wrr, "wrr"),
    (ComputePolicy::Wlbvt, "wlbvt"),
    (ComputePolicy::Fair, "fair"),
];
/// Of a byte's address.
pub const ADDRESS_BITS: u32 = 20;
/// Of the fraction of a limiter's period.
pub const PERIOD_FRACTION_BITS: u32 = 24;

const CIRCUIT: Circuit = Circuit::DEFAULT;
const COUNTER_BITS: u32 = 48;
const LENGTH_BITS: u32 = 21;

/// What a register is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// It always reads as this.
    Constant(u32),
    /// It reads as one of the top's parameters.
    Built,
    /// The host writes it, and it starts as this.
    Setting(u32),
    /// It adds up amounts of so many bits, or without any counts events.
    Counter(Option<u32>),
}

/// One that has over 32 bits takes several words, the lowest first.
pub struct Register {
    /// Within its block.
    pub name: &'static str,
    /// Likewise, in bytes.
    pub offset: u32,
    /// Its width.
    pub bits: u32,
    /// Who writes it.
    pub kind: Kind,
    /// For the manual and the header.
    pub meaning: &'static str,
    /// Its flags, from the lowest bit, if it has any.
    pub flags: &'static [&'static str],
}

/// Registers of which there is a copy for each of something.
pub struct Block {
    /// Empty for the one whose registers exist once.
    pub name: &'static str,
    /// The top's parameter that says how many copies there are.
    pub count: &'static str,
    /// The most that the map has room for.
    pub most: u32,
    /// The address of the first copy.
    pub base: u32,
    /// From one copy to the next: a power of two.
    pub spacing: u32,
    /// In the order of their offsets.
    pub registers: &'static [Register],
}

impl Register {
    /// How many it takes.
    pub fn words(&self) -> u32 {
        self.bits.div_ceil(32)
    }

    /// The highest value that it holds.
    pub fn most(&self) -> u128 {
        u128::MAX >> (128 - self.bits)
    }
}

impl Block {
    /// # Panics
    /// If it has none of that name.
    pub fn register(&self, name: &str) -> &Register {
        self.registers.iter().find(|register| register.name == name).expect("the map has it")
    }

    /// Of the register's first word, in that copy.
    pub fn address(&self, index: usize, register: &Register) -> u32 {
        self.base + self.spacing * index as u32 + register.offset
    }

    /// The register's name among all.
    pub(crate) fn full_name(&self, register: &Register) -> String {
        if self.name.is_empty() { register.name.into() } else { format!("{}_{}", self.name, register.name) }
    }
}

const fn at(offset: u32, name: &'static str, bits: u32, kind: Kind, meaning: &'static str) -> Register {
    Register { name, offset, bits, kind, meaning, flags: &[] }
}

use Kind::{Built, Constant, Counter, Setting};

/// Of the whole device.
#[rustfmt::skip]
pub const DEVICE: Block = Block { name: "", count: "1", most: 1, base: 0, spacing: 0x100, registers: &[
    at(0x00, "version", 32, Constant(1), "The version of this map"),
    at(0x04, "built_policy", 2, Built, "0 is rr, 1 wrr, 2 wlbvt and 3 fair"),
    at(0x08, "built_queues", 16, Built, "The parameter Queues"),
    at(0x0c, "built_rules", 16, Built, "The parameter Rules"),
    at(0x10, "built_limiters", 16, Built, "The parameter Limiters"),
    at(0x14, "built_cores", 16, Built, "The parameter Cores"),
    at(0x18, "built_depth", 16, Built, "The parameter Depth"),
    at(0x1c, "built_beat_bytes", 16, Built, "The parameter BeatBytes"),
    at(0x20, "cores", CIRCUIT.count_bits, Setting(0), "How many cores get jobs, up to Cores. Write it last: until then, none runs"),
    at(0x24, "catch_up", 32, Setting(0), "The cycles that a limiter makes up for, if its tenant was kept waiting"),
    at(0x40, "unmatched", COUNTER_BITS, Counter(None), "Packets that matched no rule"),
]};

/// Of each tenant.
#[rustfmt::skip]
pub const QUEUE: Block = Block { name: "queue", count: "Queues", most: 1024, base: 0x2_0000, spacing: 0x80, registers: &[
    at(0x00, "weight", 16, Setting(1), "Of cores. 0 counts as 1. Under fair, write its stride too, or all if the lightest weight changes"),
    at(0x04, "stride", CIRCUIT.stride_bits, Setting(0xffff), "For fair, its reciprocal weight: 65535 times the lightest, over its own. 0 counts as 1"),
    at(0x08, "floor", CIRCUIT.count_bits, Setting(0), "For fair: it comes first while it runs on fewer cores"),
    at(0x0c, "most_descriptors", 16, Setting(0xffff), "That may wait. More are dropped. It counts as 1 at least, and Depth at most"),
    at(0x10, "cycle_limit", CIRCUIT.cost_bits, Setting(1_000_000), "A job is killed after so many cycles. 0 counts as 1"),
    at(0x14, "quantum", 32, Setting(512 * 256), "Its egress in each round, in 256ths of a byte. Keep it at a fragment or more. It counts as a beat at least"),
    at(0x18, "fragment", LENGTH_BITS, Setting(512), "The largest piece of its transfers, in bytes, rounded down to beats, but to one at least. 0 leaves them whole"),
    at(0x40, "offered", COUNTER_BITS, Counter(None), "Packets that matched its rules"),
    at(0x48, "dropped", COUNTER_BITS, Counter(None), "Those that found it full"),
    at(0x50, "completed", COUNTER_BITS, Counter(None), "Jobs that ended within their limit"),
    at(0x58, "killed", COUNTER_BITS, Counter(None), "Jobs that met it"),
    at(0x60, "core_cycles", COUNTER_BITS, Counter(Some(CIRCUIT.cost_bits)), "Of the jobs that have ended"),
    at(0x68, "egress_bytes", COUNTER_BITS, Counter(Some(LENGTH_BITS)), "Of the pieces that have had the bus"),
]};

/// Of each rule. The first that matches wins.
#[rustfmt::skip]
pub const RULE: Block = Block { name: "rule", count: "Rules", most: 2048, base: 0x4_0000, spacing: 0x80, registers: &[
    at(0x00, "enabled", 1, Setting(0), "Clear it while the rest changes"),
    at(0x04, "queue", 10, Setting(0), "Whose the packet is"),
    Register {
        flags: &["dst_mac", "vlan", "ipv4", "ipv6", "proto", "ports"],
        ..at(0x08, "needs", 6, Setting(0), "What a packet must have, besides the two prefixes")
    },
    at(0x0c, "dst_mac", 48, Setting(0), "With its first byte at the top"),
    at(0x14, "vlan", 12, Setting(0), "The outermost"),
    at(0x18, "proto", 8, Setting(0), "The IP protocol"),
    at(0x1c, "src", 128, Setting(0), "With its first byte at the top. One of IPv4 is in the lowest word"),
    at(0x2c, "src_prefix", 8, Setting(0), "How many of those bits count, from the top: 96 more for IPv4"),
    at(0x30, "dst", 128, Setting(0), "As src"),
    at(0x40, "dst_prefix", 8, Setting(0), "As src_prefix"),
    at(0x44, "src_ports", 32, Setting(0), "The first in the lower half, and the last in the upper"),
    at(0x48, "dst_ports", 32, Setting(0), "Likewise"),
]};

/// Of each tenant's `max` at an accelerator.
#[rustfmt::skip]
pub const LIMITER: Block = Block { name: "limiter", count: "Limiters", most: 4096, base: 0x8_0000, spacing: 0x20, registers: &[
    at(0x00, "period", 48, Setting(0), "The cycles for a byte or a request, with 24 bits of fraction. 0 is no limit"),
    at(0x08, "counts_requests", 1, Setting(0), "Or else it counts bytes"),
    at(0x0c, "burst", 32, Setting(0), "The cycles that it saves up while nothing waits"),
]};

/// In the order of their addresses.
pub const BLOCKS: [&Block; 4] = [&DEVICE, &QUEUE, &RULE, &LIMITER];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_registers_overlap() {
        let mut free = 0;
        for block in BLOCKS {
            for (index, register) in
                (0..block.most as usize).flat_map(|at| block.registers.iter().map(move |it| (at, it)))
            {
                assert!(block.address(index, register) >= free, "{}", block.full_name(register));
                free = block.address(index, register) + 4 * register.words();
            }
        }
        assert!(free <= 1 << ADDRESS_BITS);
    }
}
