//! The device as a whole, and its loop of events.

use std::ops::{ControlFlow, Range};

use fairlane_kernel::layout::SCRATCHPADS;
use fairlane_kernel::{Engine as KernelEngine, Hart, Timing};
use fairlane_nic::{MemoryImage, Nic, Outputs, Plan, Run};
use fairlane_report::Report;
use fairlane_scenario::{Device, Error, FragmentIn, Result, Scenario, Weights};
use fairlane_sched::{ComputePolicy, Fragmenter};

use crate::calendar::Calendar;
use crate::cluster::{Cluster, Core};
use crate::contention::Port;
use crate::engine::{Command, Engine, Wire};
use crate::io::COMMANDS;
use crate::slot::{Blocked, Slot};

/// The watcher is called this often, counted in events.
const WATCH_EVENTS: u32 = 2048;
/// What an Ethernet header adds to a packet that was captured without one.
const LINK_HEADER_BYTES: u32 = 14;

/// How far a simulation has got.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// Simulated time.
    pub time_ns: u64,
    /// Packets offered.
    pub packets: u64,
}

/// What the device knows of one kernel binary.
pub(crate) struct Code {
    /// Its lines among those of all binaries; none, if no fetch can miss.
    pub(crate) lines: Range<usize>,
    pub(crate) holds_banks: bool,
    pub(crate) slice_cycles: u32,
}

pub(crate) struct Sim<'a> {
    pub(crate) now: u64,
    pub(crate) device: &'a Device,
    pub(crate) policy: ComputePolicy,
    pub(crate) nic: Nic<'a>,
    /// Its actors are the slots, and then the engines.
    pub(crate) calendar: Calendar,
    pub(crate) slots: Vec<Slot>,
    pub(crate) free_slots: usize,
    pub(crate) cores: Vec<Core>,
    /// The core whose handler is ending in this event.
    pub(crate) just_freed: usize,
    pub(crate) clusters: Vec<Cluster>,
    pub(crate) programs: Vec<Code>,
    /// Loads, stores and atomics each have a channel of their own.
    pub(crate) l2_port: [Port; 3],
    /// When the packet memory can begin another copy to a cluster.
    pub(crate) packet_port_free_at: u64,
    pub(crate) engines: Vec<Engine>,
    pub(crate) commands: Vec<Command>,
    pub(crate) wire: Wire,
    pub(crate) software_fragmenter: Option<Fragmenter>,
    /// Each tenant's share and home cluster, and under `static` each share's cores.
    pub(crate) lane_of: Vec<u16>,
    pub(crate) home_of: Vec<u8>,
    pub(crate) partitions: Vec<Range<usize>>,
    /// No blocked handler meets its limit before this.
    pub(crate) watchdog: u64,
    pub(crate) events_waiting: bool,
    pub(crate) next_event_record: u64,
    /// The latest arrival or release.
    pub(crate) last_activity: u64,
}

/// Runs `scenario`. `watch` is told of progress now and then, and may cut the run short.
pub fn simulate<'a>(
    scenario: &'a Scenario,
    plan: &'a Plan,
    engine: KernelEngine,
    outputs: Outputs<'a>,
    watch: &mut dyn FnMut(Progress) -> ControlFlow<()>,
) -> Result<(Report, Vec<MemoryImage>)> {
    let mut sim = Sim::new(scenario, plan, engine, outputs)?;
    let duration = scenario.run.duration.map(|duration| sim.nic.clock().cycles(duration));
    let interrupted = sim.run(duration.unwrap_or(u64::MAX), watch)?;
    let end = if interrupted { sim.now } else { duration.unwrap_or(sim.last_activity) };
    // Records that are still queued when the traffic has drained would reach the host soon after.
    while duration.is_none() && !interrupted && sim.nic.has_event() {
        sim.now = sim.now.max(sim.next_event_record);
        sim.deliver_event();
    }
    sim.charge_running_cores(end);
    let per_cluster = scenario.device.slots_per_cluster as usize;
    let occupied = sim
        .slots
        .iter()
        .enumerate()
        .filter(|(index, slot)| sim.clusters[slot.cluster].free_slots & 1 << (index % per_cluster) == 0);
    sim.nic.report(occupied.map(|(_, slot)| slot.run.job), end, interrupted)
}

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
        l2: device.l2,
        l2_packet: device.l2_packet,
        record_fetches,
    }
}

/// Ranges of the given lengths, one after another.
fn lay_out(lengths: impl Iterator<Item = usize>) -> Vec<Range<usize>> {
    lengths.scan(0, |next, length| Some(std::mem::replace(next, *next + length)..*next)).collect()
}

impl<'a> Sim<'a> {
    fn new(scenario: &'a Scenario, plan: &'a Plan, engine: KernelEngine, outputs: Outputs<'a>) -> Result<Self> {
        let (device, policy, cache) = (&scenario.device, &scenario.policy, &scenario.device.instruction_cache);
        let lines = lay_out(plan.kernels.iter().map(|kernel| kernel.code().len().div_ceil(cache.line as usize)));
        let (all_lines, cache_lines) = (lines.last().map_or(0, |last| last.end), (cache.size / cache.line) as usize);
        let can_miss = !scenario.run.warm_caches || all_lines > cache_lines;
        let timing = timing(device, can_miss);
        let nic = Nic::new(scenario, plan, &timing, engine, outputs)?;
        let code = |(index, lines): (usize, Range<usize>)| Code {
            // A line counts once in a slice, so code that overflows the cache must not get round it twice in one.
            slice_cycles: device.slice_cycles.min(if lines.len() > cache_lines { cache.size / 4 } else { u32::MAX }),
            lines: if can_miss { lines } else { 0..0 },
            holds_banks: nic.program(index).holds_banks(),
        };
        let mut clusters: Vec<_> = (0..device.clusters).map(|_| Cluster::new(device, all_lines)).collect();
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
            Ok(Slot::new(Run::new(hart), cluster))
        };
        let slots: Vec<_> = (0..device.slots() as usize).map(slot).collect::<Result<_>>()?;
        let weights = |of: fn(&Weights) -> u32| plan.shares.iter().map(|share| of(&share.weights)).collect::<Vec<_>>();
        let (egress, dma) = (weights(|weights| weights.egress), weights(|weights| weights.dma));
        let shared = [(device.egress, &egress), (device.dma_to_host, &dma), (device.dma_from_host, &dma)].into_iter();
        let engines: Vec<_> = (shared.chain(clusters.iter().map(|_| (device.local_dma, &dma))))
            .map(|(timing, weights)| Engine::new(timing, device, (policy.io, policy.fragment), weights))
            .collect();
        Ok(Self {
            now: 0,
            device,
            policy: policy.compute,
            calendar: Calendar::new(slots.len() + engines.len()),
            free_slots: slots.len(),
            cores: vec![Core::default(); device.cores() as usize],
            just_freed: usize::MAX,
            programs: lines.into_iter().enumerate().map(code).collect(),
            l2_port: Default::default(),
            packet_port_free_at: 0,
            commands: vec![Command::default(); slots.len() * COMMANDS],
            wire: Wire::new(device),
            software_fragmenter: (policy.fragment_in == FragmentIn::Software).then(|| Fragmenter::new(policy.fragment)),
            lane_of: plan.tenants.iter().map(|tenant| tenant.share as u16).collect(),
            home_of: (0..plan.tenants.len()).map(|tenant| (tenant % clusters.len()) as u8).collect(),
            partitions: lay_out(plan.shares.iter().map(|share| share.cores as usize)),
            watchdog: u64::MAX,
            events_waiting: false,
            next_event_record: 0,
            last_activity: 0,
            nic,
            slots,
            clusters,
            engines,
        })
    }

    /// Runs until cycle `end`, or until nothing is left to happen. Says whether the watcher cut it short.
    fn run(&mut self, end: u64, watch: &mut dyn FnMut(Progress) -> ControlFlow<()>) -> Result<bool> {
        loop {
            for _ in 0..WATCH_EVENTS {
                let (event, arrival) = (self.calendar.first(), self.nic.next_arrival());
                let next = event.min(arrival);
                let chore = self.nic.next_due().min(self.watchdog).min(if self.events_waiting {
                    self.next_event_record
                } else {
                    u64::MAX
                });
                if chore <= next {
                    if chore >= end || next == u64::MAX && end == u64::MAX && self.free_slots == self.slots.len() {
                        return Ok(false);
                    }
                    self.now = self.now.max(chore);
                    self.do_chores();
                } else if next >= end {
                    return Ok(false);
                } else if event <= arrival {
                    self.now = event;
                    let actor = self.calendar.pop();
                    if actor < self.slots.len() {
                        self.attend_slot(actor)
                    } else {
                        self.serve(actor - self.slots.len())
                    }
                } else {
                    (self.now, self.last_activity) = (arrival, arrival);
                    self.nic.arrive(arrival)?;
                    self.dispatch();
                }
            }
            self.nic.check_outputs()?;
            if watch(Progress { time_ns: self.nic.clock().nanoseconds(self.now), packets: self.nic.offered_packets() })
                .is_break()
            {
                return Ok(true);
            }
        }
    }

    /// Does whatever is due that is rare enough not to need the calendar.
    #[inline(never)]
    fn do_chores(&mut self) {
        if self.nic.next_due() <= self.now {
            self.charge_running_cores(self.now);
            self.nic.attend(self.now);
            self.dispatch();
        }
        if self.watchdog <= self.now {
            self.run_watchdog();
        }
        if self.events_waiting && self.next_event_record <= self.now {
            self.deliver_event();
            self.events_waiting = self.nic.has_event();
        }
    }

    fn charge_running_cores(&mut self, until: u64) {
        for index in 0..self.slots.len() {
            let slot = &self.slots[index];
            if slot.is_running() {
                let ends = if slot.is_ending() && slot.blocked == Blocked::No { slot.clock } else { u64::MAX };
                self.charge_core(index, until.min(ends).min(slot.deadline));
            }
        }
    }
}
