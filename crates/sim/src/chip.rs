//! All of the device but its slots. Keeping the two apart lets a slot be lent to the chip as it runs.

use std::ops::Range;

use fairlane_nic::Nic;
use fairlane_scenario::Device;
use fairlane_sched::Fragmenter;

use crate::accelerator::Queued;
use crate::calendar::Calendar;
use crate::cluster::{Cluster, Core};
use crate::contention::Port;
use crate::datapath::Datapath;
use crate::engine::{Command, Engine, Wire};
use crate::io::COMMANDS;
use crate::walk::Memory;

/// What the device knows of one kernel binary.
#[derive(Clone, Default)]
pub(crate) struct Code {
    /// Its lines among those of all binaries; none, if no fetch can miss.
    pub(crate) lines: Range<usize>,
    pub(crate) holds_banks: bool,
    pub(crate) slice_cycles: u32,
}

pub(crate) struct Chip<'a> {
    pub(crate) now: u64,
    pub(crate) device: Device,
    pub(crate) nic: Nic<'a>,
    /// Its actors are the slots, the engines, and the DRAM's bus.
    pub(crate) calendar: Calendar,
    pub(crate) cores: Vec<Core>,
    pub(crate) clusters: Vec<Cluster>,
    pub(crate) programs: Vec<Code>,
    /// Loads, stores and atomics each have a channel of their own.
    pub(crate) l2_port: [Port; 3],
    /// When the packet memory can begin another copy to a cluster.
    pub(crate) packet_port_free_at: u64,
    pub(crate) engines: Vec<Engine>,
    /// Each slot's.
    pub(crate) commands: Vec<[Command; COMMANDS]>,
    /// What each command has asked of an accelerator.
    pub(crate) requests: Vec<Option<Queued>>,
    pub(crate) datapath: Option<Box<Datapath<'a>>>,
    /// When that has something to do, or `u64::MAX`.
    pub(crate) datapath_due: u64,
    pub(crate) memory: Option<Box<Memory>>,
    pub(crate) wire: Wire,
    pub(crate) software_fragmenter: Option<Fragmenter>,
    /// Each tenant's share.
    pub(crate) lane_of: Vec<u16>,
    /// No blocked handler meets its limit before this.
    pub(crate) watchdog: u64,
}
