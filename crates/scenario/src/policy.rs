//! `[policy]` and `[run]`.

use fairlane_sched::{Circuit, ComputePolicy, IoPolicy};

use crate::fields::{Fields, choices};
use crate::tree::Value;
use crate::units::{Bytes, Time};
use crate::{Device, Error, Result};

/// How the device is shared.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// Of cores.
    pub compute: ComputePolicy,
    /// Of the simulator's core scheduler.
    pub precision: Precision,
    /// Of DMA and egress.
    pub io: IoPolicy,
    /// The largest piece of a transfer that holds a bus at once, in bytes.
    pub fragment: Option<u32>,
    /// What cuts transfers into pieces.
    pub fragment_in: FragmentIn,
    /// What becomes of a packet that finds no buffer.
    pub overflow: Overflow,
    /// Whose the packet memory is.
    pub buffers: Buffers,
    /// Whether tenants' `colours` count.
    pub cache: CacheSharing,
    /// Of the DRAM's bandwidth.
    pub dram: IoPolicy,
    /// How long a message may be idle before it ends.
    pub message_timeout: Time,
    /// The most messages that one tenant may have open. One more ends the one that was idle longest.
    pub open_messages: u32,
}

/// How a core scheduler computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// In whole words, on the present state.
    Full,
    /// As the one in gates does.
    Rtl,
}

/// What cuts transfers into pieces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FragmentIn {
    /// The engine.
    Hardware,
    /// The core, which issues a command for each.
    Software,
}

/// What becomes of a packet that finds no buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    /// It is counted and dropped.
    Drop,
    /// It waits at its sender, with the rest of that tenant's.
    Pause,
}

/// Whose the packet memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Buffers {
    /// Each tenant has a part.
    PerTenant,
    /// First come, first served.
    Shared,
}

/// Whose the L2 cache is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheSharing {
    /// A tenant that states `colours` has those to itself.
    Coloured,
    /// Everybody's.
    Shared,
}

choices!(CacheSharing { "coloured" => Coloured, "shared" => Shared });
choices!(ComputePolicy { "fair" => Fair, "fifo" => Fifo, "rr" => Rr, "wrr" => Wrr, "wlbvt" => Wlbvt, "static" => Static });
choices!(IoPolicy { "dwrr" => Dwrr, "fifo" => Fifo, "wrr" => Wrr });
choices!(Precision { "full" => Full, "rtl" => Rtl });
choices!(FragmentIn { "hardware" => Hardware, "software" => Software });
choices!(Overflow { "drop" => Drop, "pause" => Pause });
choices!(Buffers { "per-tenant" => PerTenant, "shared" => Shared });

const NANOSECOND: Time = Time(1000);

impl Policy {
    /// The parameters of the simulator's core scheduler, if it is to decide as the one in gates does.
    pub fn circuit(&self) -> Option<Circuit> {
        (self.precision == Precision::Rtl).then_some(Circuit::DEFAULT)
    }

    /// What the lightest tenant gets in a round of `dwrr`, on a bus with such a `beat`.
    pub fn quantum_bytes(&self, beat: u32) -> u32 {
        self.fragment.unwrap_or(1024).max(beat)
    }

    pub(crate) fn read(fields: &mut Fields, device: &Device) -> Result<Self> {
        let (compute, io) = (fields.or("compute", ComputePolicy::Fair)?, fields.or("io", IoPolicy::Dwrr)?);
        let (precision, most) = (fields.or("precision", Precision::Full)?, Circuit::DEFAULT.most_count());
        let refuse = |cause: String| Error::new(cause).at(fields.place("precision"), "");
        if precision == Precision::Rtl && matches!(compute, ComputePolicy::Fifo | ComputePolicy::Static) {
            return Err(refuse("the RTL has no such `policy.compute`".into()).remedy("choose another, or remove this"));
        } else if precision == Precision::Rtl && device.slots() > most {
            let cause = format!("the RTL counts up to {most} slots, and the device has {}", device.slots());
            return Err(refuse(cause).remedy("lower `device.clusters`, or remove this"));
        }
        let fragment = match fields.raw("fragment") {
            Some(node) if matches!(&node.value, Value::Text(word) if word.trim().starts_with(char::is_alphabetic)) => {
                node.choice(&[("off", ())])?;
                fields.note("fragment", "off".into());
                None
            }
            _ => Some(fields.within_or("fragment", Bytes(16)..=Bytes(1 << 20), Bytes(512))?.0 as u32),
        };
        Ok(Self {
            compute,
            precision,
            io,
            fragment,
            fragment_in: fields.or("fragment_in", FragmentIn::Hardware)?,
            overflow: fields.or("overflow", Overflow::Drop)?,
            buffers: fields.or("buffers", Buffers::PerTenant)?,
            cache: fields.or("cache", CacheSharing::Coloured)?,
            dram: fields.or("dram", IoPolicy::Dwrr)?,
            message_timeout: fields.within_or("message_timeout", NANOSECOND..=Time::MAX, Time(30_000_000_000_000))?,
            open_messages: fields.within_or("open_messages", 1..=1 << 20, 4096)?,
        })
    }
}

/// How long to run, and what to measure.
#[derive(Clone, Debug)]
pub struct Run {
    /// When to stop, without draining.
    pub duration: Option<Time>,
    /// What is left out of rates, fairness and distributions.
    pub warmup: Time,
    /// Whether instruction caches start filled.
    pub warm_caches: bool,
    /// Of the timeline.
    pub window: Option<Time>,
}

impl Run {
    /// The most windows that a timeline of chosen width may have.
    pub fn max_windows(tenants: usize) -> u64 {
        (1 << 21) / tenants.max(1) as u64
    }

    pub(crate) fn read(fields: &mut Fields, tenants: usize) -> Result<Self> {
        let run = Self {
            duration: fields.within("duration", NANOSECOND..=Time::MAX)?,
            warmup: fields.or("warmup", Time(0))?,
            warm_caches: fields.or("warm_caches", false)?,
            window: fields.within("window", NANOSECOND..=Time::MAX)?,
        };
        if let Some(duration) = run.duration.filter(|&duration| duration <= run.warmup) {
            return Err(Error::new("the warm-up leaves nothing to measure")
                .at(fields.place("warmup"), format!("the run lasts {duration}"))
                .remedy("shorten `run.warmup`, or lengthen `run.duration`"));
        }
        let windows = run.duration.zip(run.window).map_or(0, |(duration, window)| duration.0.div_ceil(window.0));
        if windows > Self::max_windows(tenants) {
            return Err(Error::new(format!("the timeline would have {windows} windows"))
                .at(
                    fields.place("window"),
                    format!("with {tenants} tenants, the limit is {}", Self::max_windows(tenants)),
                )
                .remedy("widen `run.window`, or leave it out"));
        }
        Ok(run)
    }
}
