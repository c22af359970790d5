//! The modelled device: a preset, with the scenario's own keys laid over it. `presets/pspin.toml` explains each key.
#![allow(missing_docs)]

use std::path::PathBuf;

use crate::fields::Fields;
use crate::units::{Bytes, Hertz, Rate};
use crate::{Error, Hierarchy, Pcie, Result, Rings, text, tree};

/// Every other preset lies over the first.
const PRESETS: [(&str, &str); 4] = [
    ("pspin", include_str!("../presets/pspin.toml")),
    ("liquidio", include_str!("../presets/liquidio.toml")),
    ("arria10", include_str!("../presets/arria10.toml")),
    ("connectx6", include_str!("../presets/connectx6.toml")),
];

/// The most slots, and so the most cores, over all clusters.
const MAX_SLOTS: u32 = 4096;
/// No instruction costs more. It keeps the fields of the cycle meter from overflowing.
const MAX_INSTRUCTION_CYCLES: u8 = 200;
pub(crate) const MAX_DELAY_CYCLES: u32 = 1_000_000;

#[derive(Clone, Debug)]
pub struct Device {
    pub(crate) preset_file: Option<PathBuf>,
    pub clock: Hertz,
    pub clusters: u32,
    pub cores_per_cluster: u32,
    pub slots_per_cluster: u32,
    /// Of its last cluster. That lacks as many slots.
    missing_cores: u32,
    pub link_bits_per_second: f64,
    pub frame_overhead: u32,
    pub mtu: u32,
    pub l1_memory: u64,
    pub l1_packets: u32,
    pub stack: u32,
    pub l2_memory: u64,
    pub packet_memory: u64,
    pub code_memory: u32,
    pub beat: u32,
    pub slice_cycles: u32,
    pub pipeline: Pipeline,
    pub instruction_cache: InstructionCache,
    pub l1: AccessCycles,
    pub l1_atomic_bank_cycles: u8,
    pub l1_banks: u32,
    pub remote_l1: AccessCycles,
    pub l2: AccessCycles,
    pub l2_port: AccessCycles,
    pub l2_packet: AccessCycles,
    pub hierarchy: Option<Hierarchy>,
    pub dispatch: Dispatch,
    pub calls: Calls,
    pub egress: EngineTiming,
    pub egress_tree: bool,
    pub dma_to_host: EngineTiming,
    pub dma_from_host: EngineTiming,
    pub local_dma: EngineTiming,
    pub pcie: Option<Pcie>,
    pub rings: Rings,
    pub event_record: u32,
    pub event_interval_cycles: u32,
}

/// A load, a store and an atomic.
pub type AccessCycles = [u8; 3];

/// Declares a table of numbers, each read from the key of its name.
macro_rules! numbers {
    ($name:ident: $type:ty { $($key:ident in $range:expr),* $(,)? }) => {
        #[derive(Clone, Copy, Debug)]
        pub struct $name {
            $(pub $key: $type),*
        }

        impl $name {
            fn read(fields: &mut Fields) -> Result<Self> {
                Ok(Self { $($key: fields.require(stringify!($key), $range)?),* })
            }
        }
    };
}

numbers!(Pipeline: u8 {
    taken_branch_cycles in 1..=MAX_INSTRUCTION_CYCLES,
    jump_cycles in 1..=MAX_INSTRUCTION_CYCLES,
    multiply_cycles in 1..=MAX_INSTRUCTION_CYCLES,
    multiply_high_cycles in 1..=MAX_INSTRUCTION_CYCLES,
    divide_cycles in 1..=MAX_INSTRUCTION_CYCLES,
    fence_cycles in 1..=MAX_INSTRUCTION_CYCLES,
    load_use_cycles in 0..=16,
    jump_register_cycles in 0..=16,
    straddle_cycles in 0..=16,
});

numbers!(Dispatch: u32 {
    inbound_cycles in 0..=MAX_DELAY_CYCLES,
    decision_cycles in 0..=MAX_DELAY_CYCLES,
    choice_cycles in 0..=MAX_DELAY_CYCLES,
    copy_cycles in 0..=MAX_DELAY_CYCLES,
    turnaround_cycles in 0..=MAX_DELAY_CYCLES,
    release_cycles in 0..=MAX_DELAY_CYCLES,
});

numbers!(Calls: u32 {
    commands in 1..=8,
    setup_cycles in 0..=MAX_DELAY_CYCLES,
    wait_cycles in 1..=MAX_DELAY_CYCLES,
    lock_retry_cycles in 1..=MAX_DELAY_CYCLES,
    print_cycles in 1..=MAX_DELAY_CYCLES,
    print_byte_cycles in 0..=1000,
});

numbers!(EngineTiming: u32 {
    issue_cycles in 1..=MAX_DELAY_CYCLES,
    piece_cycles in 0..=MAX_DELAY_CYCLES,
    min_piece_cycles in 1..=MAX_DELAY_CYCLES,
    latency_cycles in 0..=MAX_DELAY_CYCLES,
});

#[derive(Clone, Copy, Debug)]
pub struct InstructionCache {
    pub size: u32,
    pub ways: u32,
    pub line: u32,
    pub miss_cycles: u32,
}

pub(crate) fn size(fields: &mut Fields, key: &'static str, least: u64, most: u64) -> Result<u64> {
    Ok(fields.require(key, Bytes(least)..=Bytes(most))?.0)
}

pub(crate) fn power_of_two(fields: &mut Fields, key: &'static str, least: u64, most: u64) -> Result<u32> {
    let value = size(fields, key, least, most)?;
    if value.is_power_of_two() {
        return Ok(value as u32);
    }
    let remedy = format!("choose {} or {}", value.next_power_of_two() / 2, value.next_power_of_two());
    Err(Error::new(format!("`{key}` must be a power of two")).at(fields.place(key), "").remedy(remedy))
}

fn access_cycles(fields: &mut Fields) -> Result<AccessCycles> {
    let mut cycles = |key| fields.require(key, 1..=MAX_INSTRUCTION_CYCLES);
    Ok([cycles("load_cycles")?, cycles("store_cycles")?, cycles("atomic_cycles")?])
}

impl Device {
    pub fn cores(&self) -> u32 {
        self.clusters * self.cores_per_cluster - self.missing_cores
    }

    pub fn slots(&self) -> u32 {
        self.clusters * self.slots_per_cluster - self.missing_cores
    }

    /// The cores and the slots of one cluster.
    pub fn cluster(&self, index: usize) -> (u32, u32) {
        let missing = if index + 1 == self.clusters as usize { self.missing_cores } else { 0 };
        (self.cores_per_cluster - missing, self.slots_per_cluster - missing)
    }

    pub(crate) fn read(fields: &mut Fields) -> Result<Self> {
        let parse = |(name, text): (&str, &str)| tree::parse(format!("the {name} preset"), text);
        let (mut merged, preset) = (parse(PRESETS[0])?, fields.or("preset", String::from(PRESETS[0].0))?);
        let known = PRESETS.into_iter().find(|known| known.0 == preset);
        let preset_file = known.is_none().then(|| fields.folder.join(&preset));
        if let Some(known) = known.filter(|known| known.0 != PRESETS[0].0) {
            merged.overlay(&parse(known)?);
        } else if let Some(path) = &preset_file {
            let text = text::read(path).map_err(|cause| {
                let names = PRESETS.map(|known| format!("\"{}\"", known.0)).join(", ");
                Error::new(format!("cannot read the preset {}: {cause}", path.display()))
                    .at(fields.place("preset"), "")
                    .remedy(format!("choose one of {names}, or name a preset file, relative to the scenario"))
            })?;
            merged.overlay(&tree::parse(path.display().to_string(), &text)?);
        }
        merged.overlay(fields.node);
        let stated_slots = fields.has("slots_per_cluster");
        Ok(Self { preset_file, ..fields.instead(&merged, |fields| Self::read_merged(fields, stated_slots))? })
    }

    fn read_merged(fields: &mut Fields, stated_slots: bool) -> Result<Self> {
        fields.ignore("preset");
        let (clock, mut clusters) =
            (fields.require("clock", Hertz(1_000_000)..=Hertz(10_000_000_000))?, fields.require("clusters", 1..=256)?);
        let cores_per_cluster = fields.require("cores_per_cluster", 1..=63)?;
        let cores = fields.within("cores", 1..=256 * cores_per_cluster)?;
        if let Some(cores) = cores {
            clusters = u32::div_ceil(cores, cores_per_cluster);
            fields.note("clusters", clusters.into());
        }
        let mut slots_per_cluster = fields.require("slots_per_cluster", 1..=64)?;
        if slots_per_cluster < cores_per_cluster && !stated_slots {
            slots_per_cluster = cores_per_cluster + 1;
            fields.note("slots_per_cluster", slots_per_cluster.into());
        }
        if slots_per_cluster < cores_per_cluster || clusters * slots_per_cluster > MAX_SLOTS {
            return Err(Error::new(format!(
                "the device needs a slot for each core, and has room for {MAX_SLOTS} slots"
            ))
            .at(fields.place("slots_per_cluster"), format!("{clusters} clusters of {cores_per_cluster} cores"))
            .remedy("change `clusters`, `cores_per_cluster` or `slots_per_cluster`"));
        }
        let link_bits_per_second = match fields.get("link")? {
            Some(Rate::Bits(rate)) if rate >= 1e6 => rate,
            _ => {
                return Err(Error::new("the link's rate is in bits, from 1 Mbit/s up")
                    .at(fields.place("link"), "")
                    .remedy("write it as in \"400Gbit/s\""));
            }
        };
        let (l1, l1_atomic_bank_cycles, l1_banks) = fields.table("l1", |fields| {
            Ok((
                access_cycles(fields)?,
                fields.require("atomic_bank_cycles", 1..=16)?,
                power_of_two(fields, "banks", 1, 64)?,
            ))
        })?;
        let (event_record, event_interval_cycles) = fields.table("events", |fields| {
            Ok((size(fields, "record", 1, 4096)? as u32, fields.require("interval_cycles", 1..=MAX_DELAY_CYCLES)?))
        })?;
        Ok(Self {
            preset_file: None,
            clock,
            clusters,
            cores_per_cluster,
            slots_per_cluster,
            missing_cores: cores.map_or(0, |cores| clusters * cores_per_cluster - cores),
            link_bits_per_second,
            frame_overhead: size(fields, "frame_overhead", 0, 1024)? as u32,
            mtu: size(fields, "mtu", 64, 1 << 20)? as u32,
            l1_memory: size(fields, "l1_memory", 0, 1 << 40)?,
            l1_packets: size(fields, "l1_packets", 64, 1 << 30)? as u32,
            stack: size(fields, "stack", 16, 1 << 20)? as u32 / 16 * 16,
            l2_memory: size(fields, "l2_memory", 0, 1 << 40)?,
            packet_memory: size(fields, "packet_memory", 64, 1 << 36)?,
            code_memory: size(fields, "code_memory", 2, 256 << 10)? as u32,
            beat: power_of_two(fields, "beat", 4, 1024)?,
            slice_cycles: fields.require("slice_cycles", 1..=65_536)?,
            pipeline: fields.table("pipeline", Pipeline::read)?,
            instruction_cache: fields.table("instruction_cache", |fields| {
                let (ways, line) = (power_of_two(fields, "ways", 1, 16)?, power_of_two(fields, "line", 16, 256)?);
                let size = power_of_two(fields, "size", (ways * line).into(), 1 << 20)?;
                Ok(InstructionCache { size, ways, line, miss_cycles: fields.require("miss_cycles", 0..=10_000)? })
            })?,
            l1,
            l1_atomic_bank_cycles,
            l1_banks,
            remote_l1: fields.table("remote_l1", access_cycles)?,
            l2: fields.table("l2", access_cycles)?,
            l2_port: fields.table("l2_port", access_cycles)?,
            l2_packet: fields.table("l2_packet", access_cycles)?,
            hierarchy: Hierarchy::read(fields)?,
            dispatch: fields.table("dispatch", Dispatch::read)?,
            calls: fields.table("calls", Calls::read)?,
            egress: fields.table("egress", EngineTiming::read)?,
            egress_tree: fields.or("egress_tree", false)?,
            dma_to_host: fields.table("dma_to_host", EngineTiming::read)?,
            dma_from_host: fields.table("dma_from_host", EngineTiming::read)?,
            local_dma: fields.table("local_dma", EngineTiming::read)?,
            pcie: fields.table("pcie", Pcie::read)?,
            rings: fields.table("rings", Rings::read)?,
            event_record,
            event_interval_cycles,
        })
    }
}
