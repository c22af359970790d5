//! A cluster: its cores, its slots, and what they share.

use std::collections::VecDeque;

use fairlane_kernel::BANKS;
use fairlane_scenario::Device;

use crate::contention::{L1Traffic, Port};
use crate::instruction_cache::InstructionCache;

#[derive(Clone, Copy, Default)]
pub(crate) struct Core {
    /// When it can start a handler.
    pub(crate) free_at: u64,
    /// The slot that it is running.
    pub(crate) slot: Option<u16>,
    /// The slot that it ran before, and its tenant, while that still has commands in flight.
    pub(crate) draining: Option<(u16, u16)>,
}

pub(crate) struct Cluster {
    /// Among all slots and cores.
    pub(crate) first_slot: usize,
    pub(crate) first_core: usize,
    /// Masks.
    pub(crate) free_slots: u64,
    pub(crate) idle_cores: u64,
    /// Slots in use, or missing.
    pub(crate) load: u32,
    /// Slots whose packets wait for a core.
    pub(crate) waiting: VecDeque<usize>,
    /// Packets lie one after another in L1. This is where the next goes, in words.
    pub(crate) ring_words: u32,
    pub(crate) l1: L1Traffic,
    pub(crate) cache: InstructionCache,
    pub(crate) banks: Box<[Port; BANKS]>,
}

impl Cluster {
    pub(crate) fn new(device: &Device, index: usize, all_lines: usize) -> Self {
        let (all, (cores, slots)) = (|count: u32| u64::MAX >> (64 - count), device.cluster(index));
        Self {
            first_slot: index * device.slots_per_cluster as usize,
            first_core: index * device.cores_per_cluster as usize,
            free_slots: all(slots),
            idle_cores: all(cores),
            load: device.slots_per_cluster - slots,
            waiting: VecDeque::new(),
            ring_words: 0,
            l1: L1Traffic::new(device.beat, device.l1_banks),
            cache: InstructionCache::new(&device.instruction_cache, all_lines),
            banks: Box::new([Port::default(); BANKS]),
        }
    }
}
