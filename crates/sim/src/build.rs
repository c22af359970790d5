//! Builds the device that a scenario describes.

use std::ops::Range;

use fairlane_kernel::layout::SCRATCHPADS;
use fairlane_kernel::{Hart, Target, Timing};
use fairlane_nic::{Nic, Options, Plan, Run};
use fairlane_scenario::{Device, Error, FragmentIn, Result, Scenario, Weights};
use fairlane_sched::{Fragmenter, IoPolicy};

use crate::calendar::Calendar;
use crate::chip::{Chip, Code};
use crate::cluster::{Cluster, Core};
use crate::datapath::Datapath;
use crate::egress_tree::EgressTree;
use crate::engine::{Engine, Wire};
use crate::io::{COMMANDS, EGRESS};
use crate::shaping::Shaping;
use crate::sim::Sim;
use crate::slot::Slot;
use crate::walk::Memory;

/// What an Ethernet header adds to a packet that was captured without one.
const LINK_HEADER_BYTES: u32 = 14;

fn timing(device: &Device, record_fetches: bool) -> Timing {
    let pipeline = &device.pipeline;
    Timing {
        branch_taken: pipeline.taken_branch_cycles,
        jump: pipeline.jump_cycles,
        multiply: pipeline.multiply_cycles,
        multiply_high: pipeline.multiply_high_cycles,
        divide: pipeline.divide_cycles,
        fence: pipeline.fence_cycles,
        load_use: pipeline.load_use_cycles,
        jump_register: pipeline.jump_register_cycles,
        straddle: pipeline.straddle_cycles,
        line_bytes: device.instruction_cache.line,
        l1: device.l1,
        l1_amo_bank: device.l1_atomic_bank_cycles,
        remote_l1: device.remote_l1,
        l2: if device.hierarchy.is_some() { device.l1 } else { device.l2 },
        l2_packet: device.l2_packet,
        record_fetches,
        record_touches: device.hierarchy.is_some(),
        target: Target::Model,
    }
}

/// Ranges of the given lengths, one after another.
pub(crate) fn lay_out(lengths: impl Iterator<Item = usize>) -> Vec<Range<usize>> {
    lengths.scan(0, |next, length| Some(std::mem::replace(next, *next + length)..*next)).collect()
}

impl<'a> Sim<'a> {
    pub(crate) fn new(scenario: &'a Scenario, plan: &'a Plan, options: Options<'a>) -> Result<Self> {
        let (device, policy, cache) = (&scenario.device, &scenario.policy, &scenario.device.instruction_cache);
        let lines = lay_out(plan.kernels.iter().map(|kernel| kernel.code().len().div_ceil(cache.line as usize)));
        let (all_lines, cache_lines) = (lines.last().map_or(0, |last| last.end), (cache.size / cache.line) as usize);
        let can_miss = !scenario.run.warm_caches || all_lines > cache_lines;
        let timing = timing(device, can_miss);
        let nic = Nic::new(scenario, plan, &timing, options)?;
        let code = |(index, lines): (usize, Range<usize>)| Code {
            // A line counts once in a slice, so code that overflows the cache must not get round it twice in one.
            slice_cycles: device.slice_cycles.min(if lines.len() > cache_lines { cache.size / 4 } else { u32::MAX }),
            lines: if can_miss { lines } else { 0..0 },
            holds_banks: nic.program(index).holds_banks() && device.hierarchy.is_none(),
        };
        let mut clusters: Vec<_> =
            (0..device.clusters as usize).map(|index| Cluster::new(device, index, all_lines)).collect();
        if scenario.run.warm_caches {
            clusters.iter_mut().for_each(|cluster| cluster.cache.warm(0..all_lines));
        }
        let slot = |index: usize| {
            let cluster = index / device.slots_per_cluster as usize;
            let hart =
                Hart::new(&timing, (cluster % SCRATCHPADS) as u8, device.stack, device.mtu + LINK_HEADER_BYTES, index);
            let hart = hart.map_err(|cause| {
                Error::new(format!("cannot map the device's memory: {cause}"))
                    .remedy("choose a smaller device")
                    .of_machine()
            })?;
            Ok(Slot::new(Run::new(hart), index, cluster))
        };
        let slots: Vec<_> = (0..device.slots() as usize).map(slot).collect::<Result<_>>()?;
        let weights = |of: fn(&Weights) -> u32| plan.shares.iter().map(|share| of(&share.weights)).collect::<Vec<_>>();
        let (egress, dma) = (weights(|weights| weights.egress), weights(|weights| weights.dma));
        let shared = [(device.egress, &egress), (device.dma_to_host, &dma), (device.dma_from_host, &dma)].into_iter();
        let mut engines: Vec<_> = (shared.chain(clusters.iter().map(|_| (device.local_dma, &dma))))
            .map(|(timing, weights)| Engine::new(timing, device.beat, policy, weights))
            .collect();
        engines[EGRESS].shaping = Shaping::of_egress(scenario, plan, &egress);
        engines[EGRESS].tree = (device.egress_tree && policy.io != IoPolicy::Fifo)
            .then(|| EgressTree::new(egress.len(), device.cores() as usize, policy.quantum_bytes(device.beat)));
        let datapath = Datapath::new(scenario, plan, nic.clock());
        for (index, engine) in engines.iter_mut().enumerate() {
            engine.crosses = datapath.as_ref().is_some_and(|datapath| datapath.is_crossed_by(index));
        }
        let dram_actor = slots.len() + engines.len();
        let memory = device.hierarchy.map(|shape| Memory::new(scenario, plan, shape, dram_actor)).transpose()?;
        Ok(Self {
            scenario,
            held: Default::default(),
            policy: policy.compute,
            free_slots: slots.len(),
            last_freed_cluster: 0,
            just_freed: usize::MAX,
            home_of: (0..plan.tenants.len()).map(|tenant| (tenant % clusters.len()) as u8).collect(),
            partitions: lay_out(plan.shares.iter().map(|share| share.cores as usize)),
            cap_lifts: u64::MAX,
            event_record_due: u64::MAX,
            next_event_record: 0,
            last_activity: 0,
            end: scenario.run.duration.map_or(u64::MAX, |duration| nic.clock().cycles(duration)),
            chip: Chip {
                now: 0,
                device: device.clone(),
                calendar: Calendar::new(dram_actor + 1),
                cores: vec![Core::default(); device.cores() as usize],
                programs: lines.into_iter().enumerate().map(code).collect(),
                l2_port: Default::default(),
                packet_port_free_at: 0,
                commands: vec![Default::default(); slots.len()],
                requests: vec![None; if datapath.is_some() { slots.len() * COMMANDS } else { 0 }],
                datapath_due: datapath.as_ref().map_or(u64::MAX, |datapath| datapath.due_cycle()),
                datapath,
                memory,
                wire: Wire::new(device),
                software_fragmenter: (policy.fragment_in == FragmentIn::Software)
                    .then(|| Fragmenter::new(policy.fragment)),
                lane_of: plan.tenants.iter().map(|tenant| tenant.share as u16).collect(),
                watchdog: u64::MAX,
                nic,
                clusters,
                engines,
            },
            slots,
        })
    }
}
