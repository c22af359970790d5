//! The loop of events.

use std::collections::{HashMap, VecDeque};
use std::ops::{ControlFlow, Range};

use fairlane_nic::{MemoryImage, Options, Plan, Violation};
use fairlane_report::{Report, Track};
use fairlane_scenario::units::Time;
use fairlane_scenario::{Error, Result, Scenario};
use fairlane_sched::ComputePolicy;

use crate::chip::Chip;
use crate::contention::Playout;
use crate::io::{EGRESS, TO_HOST};
use crate::slot::{Blocked, Next, Slot};

/// The watcher is called this often, counted in events.
const WATCH_EVENTS: u32 = 2048;

/// How far a simulation has got.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// Simulated time.
    pub time_ns: u64,
    /// Packets offered.
    pub packets: u64,
    /// Requests from the host or the wire that have ended.
    pub requests: u64,
}

pub(crate) struct Sim<'a> {
    pub(crate) scenario: &'a Scenario,
    pub(crate) chip: Chip<'a>,
    pub(crate) slots: Vec<Slot>,
    pub(crate) free_slots: usize,
    pub(crate) last_freed_cluster: usize,
    /// The core whose handler is ending in this event.
    pub(crate) just_freed: usize,
    pub(crate) policy: ComputePolicy,
    /// Each tenant's home cluster, and under `static` each share's cores.
    pub(crate) home_of: Vec<u8>,
    pub(crate) partitions: Vec<Range<usize>>,
    /// The slots of each stream that a gate holds back. Only the first asks, so that none is passed over for long.
    pub(crate) held: HashMap<usize, VecDeque<usize>>,
    /// When the next record of the event queue may go to the host; and when it will, if one waits.
    pub(crate) next_event_record: u64,
    pub(crate) event_record_due: u64,
    /// When the egress engine, at which only capped shares wait, can go on.
    pub(crate) cap_lifts: u64,
    /// The latest arrival or release.
    pub(crate) last_activity: u64,
    /// The cycle at which the run stops, or `u64::MAX` if it drains.
    pub(crate) end: u64,
}

/// Runs `scenario`. `watch` is told of progress now and then, and may cut the run short.
pub fn simulate<'a>(
    scenario: &'a Scenario,
    plan: &'a Plan,
    options: Options<'a>,
    watch: &mut dyn FnMut(Progress) -> ControlFlow<()>,
) -> Result<(Report, Vec<MemoryImage>)> {
    let mut sim = Sim::new(scenario, plan, options)?;
    let (duration, interrupted) = (scenario.run.duration.map(|_| sim.end), sim.run(watch)?);
    let last_request = sim.chip.datapath.as_ref().map_or(0, |datapath| datapath.last_end);
    let end = if interrupted { sim.chip.now } else { duration.unwrap_or(sim.last_activity.max(last_request)) };
    // Records that are still queued when the traffic has drained would reach the host soon after.
    while duration.is_none() && !interrupted && sim.event_record_due != u64::MAX {
        sim.chip.now = sim.chip.now.max(sim.event_record_due);
        sim.deliver_event();
    }
    sim.charge_running_cores(end);
    for slot in sim.slots.iter().filter(|slot| slot.is_running() && slot.started < end) {
        let (job, track) = (&slot.run.job, Track::Core(slot.core as u32));
        sim.chip.nic.trace(|clock| job.span(track, slot.started..end, job.packet.size, clock));
    }
    let Chip { nic, clusters, memory, datapath, .. } = sim.chip;
    let busy = datapath.map(|mut datapath| datapath.busy(end, &nic));
    let is_occupied =
        |slot: &&Slot| clusters[slot.cluster].free_slots & 1 << (slot.index - clusters[slot.cluster].first_slot) == 0;
    let (mut report, images) =
        nic.report(sim.slots.iter().filter(is_occupied).map(|slot| slot.run.job), end, interrupted)?;
    report.busy = busy;
    let counts = memory.iter().flat_map(|memory| &memory.caches.counts);
    report.tenants.values_mut().zip(counts).for_each(|(tenant, counts)| tenant.cache = Some(*counts));
    Ok((report, images))
}

impl Sim<'_> {
    /// Runs until its end, or until nothing is left to happen. Says whether the watcher cut it short.
    #[inline(never)]
    fn run(&mut self, watch: &mut dyn FnMut(Progress) -> ControlFlow<()>) -> Result<bool> {
        let end = self.end;
        loop {
            for _ in 0..WATCH_EVENTS {
                let chore = self.next_chore().min(self.chip.datapath_due);
                let chip = &mut self.chip;
                let (event, arrival) = (chip.calendar.first(), chip.nic.next_arrival());
                let next = event.min(arrival);
                if chore.min(end) <= next {
                    let is_idle = next.min(chip.datapath_due) == u64::MAX && self.free_slots == self.slots.len();
                    if chore >= end || is_idle && end == u64::MAX && chip.nic.next_from_host() == u64::MAX {
                        return Ok(false);
                    }
                    chip.now = chip.now.max(chore);
                    self.do_chores()?;
                } else if event <= arrival {
                    chip.now = event;
                    let actor = chip.calendar.pop();
                    match actor.checked_sub(self.slots.len()) {
                        None => self.attend(actor),
                        Some(engine) if engine < chip.engines.len() => self.serve(engine),
                        Some(_) => self.serve_dram(),
                    }
                } else {
                    (chip.now, self.last_activity) = (arrival, arrival);
                    chip.nic.arrive(arrival)?;
                    self.dispatch();
                }
            }
            let nic = &mut self.chip.nic;
            nic.check_outputs()?;
            let (time_ns, packets) = (nic.clock().nanoseconds(self.chip.now), nic.offered_packets());
            let requests = self.chip.datapath.as_ref().map_or(0, |datapath| datapath.completed);
            if watch(Progress { time_ns, packets, requests }).is_break() {
                return Ok(true);
            }
        }
    }

    #[inline(always)]
    fn next_chore(&self) -> u64 {
        self.chip.nic.next_due().min(self.chip.watchdog).min(self.event_record_due).min(self.cap_lifts)
    }

    /// The slot's event has come.
    #[inline]
    fn attend(&mut self, index: usize) {
        let (chip, slot) = (&mut self.chip, &mut self.slots[index]);
        if let Next::Release = slot.next {
            return self.finish_draining(index);
        } else if slot.is_overdue() {
            return self.stop_overdue(index);
        } else if slot.playout.steps > 0 && chip.memory.is_some() {
            return self.fetch_line(index);
        } else if slot.playout.steps > 0 {
            chip.step(slot);
            return chip.schedule(slot);
        } else if slot.l1_accesses > 0 && chip.stall_for_dma(slot) {
            return chip.schedule(slot);
        }
        match slot.next {
            Next::Resume => chip.proceed(slot),
            Next::Call => match chip.call(slot) {
                Ok(true) => self.issue(index),
                Ok(false) => {}
                Err(violation) => self.abort(index, &violation, self.slots[index].call_pc()),
            },
            Next::Issue => self.issue(index),
            Next::Request => self.issue_request(index),
            Next::Return => {
                if !chip.waits_for_predecessor(slot) {
                    self.end(index);
                }
            }
            Next::Fault => {
                let (cause, pc) = (slot.run.hart.fault(), slot.run.hart.pc());
                self.abort(index, &Violation::Instruction(cause), pc);
            }
            Next::Idle | Next::Release => unreachable!("an idle slot has no event"),
        }
    }

    #[cold]
    fn stop_overdue(&mut self, index: usize) {
        let (nic, slot) = (&self.chip.nic, &mut self.slots[index]);
        slot.clock = slot.deadline;
        let pc = match slot.next {
            _ if slot.call.is_some() || matches!(slot.next, Next::Call) => slot.call_pc(),
            // The limit came after its last backward jump, or while it waited to end.
            _ if slot.run.hart.has_returned() => nic.entry(&slot.run),
            _ => slot.run.hart.pc(),
        };
        let violation = nic.limit_met(&slot.run, slot.deadline - slot.started);
        self.abort(index, &violation, pc);
    }

    #[cold]
    fn abort(&mut self, index: usize, violation: &Violation, pc: u32) {
        self.leave_gate(index);
        let (nic, slot) = (&mut self.chip.nic, &mut self.slots[index]);
        if let Some((stall, since)) = slot.call.take() {
            nic.stall(&slot.run, stall, slot.clock.saturating_sub(since));
        }
        (slot.playout, slot.l1_accesses) = (Playout::default(), 0);
        nic.fault(&mut slot.run, violation, pc, self.chip.now);
        self.event_record_due = self.next_event_record;
        self.end(index);
    }

    /// Does whatever is due that is rare enough not to need the calendar.
    #[inline(never)]
    fn do_chores(&mut self) -> Result<()> {
        let now = self.chip.now;
        if self.chip.nic.next_from_host() <= now {
            self.last_activity = now;
        }
        if self.chip.nic.next_due() <= now {
            self.charge_running_cores(now);
            self.chip.nic.attend(now)?;
            self.dispatch();
        }
        if self.chip.watchdog <= now {
            self.run_watchdog();
        }
        if self.event_record_due <= now {
            self.deliver_event();
        }
        if self.cap_lifts <= now {
            self.cap_lifts = u64::MAX;
            if !self.chip.engines[EGRESS].is_due {
                self.serve(EGRESS);
            }
        }
        if self.chip.datapath_due <= now {
            let next = self.chip.calendar.first().min(self.chip.nic.next_arrival()).min(self.next_chore());
            self.attend_datapath(next.min(self.end - 1).max(now));
            if self.end == u64::MAX && self.chip.now > self.chip.nic.clock().cycles(Time::MAX) {
                let error = Error::new("the requests would take longer than the limit of 100 days");
                return Err(error.remedy("raise a `max`, make fewer requests, or set `run.duration`"));
            }
        }
        Ok(())
    }

    /// Gives an event to each blocked handler that has met its limit, and cancels the commands that have outlived one.
    fn run_watchdog(&mut self) {
        let chip = &mut self.chip;
        chip.watchdog = u64::MAX;
        for slot in self.slots.iter_mut().filter(|slot| slot.blocked != Blocked::No) {
            if slot.deadline > chip.now {
                chip.watchdog = chip.watchdog.min(slot.deadline);
            } else if slot.blocked == Blocked::Draining {
                // Each command still takes its turn, with nothing left to move.
                chip.commands[slot.index][..slot.commands].iter_mut().for_each(|command| command.transfer.cancel());
                chip.cancel_requests(slot.index);
                chip.nic.cancel(&mut slot.run, chip.now);
                (slot.deadline, self.event_record_due) = (u64::MAX, self.next_event_record);
            } else {
                (slot.blocked, slot.next, slot.clock) = (Blocked::No, Next::Resume, slot.deadline);
                chip.schedule(slot);
            }
        }
    }

    /// Sends the next record of the event queue to the host, ahead of every tenant's commands.
    fn deliver_event(&mut self) {
        let Chip { engines, device, nic, now, .. } = &mut self.chip;
        let engine = &mut engines[TO_HOST];
        nic.deliver_event(
            engine.occupy(*now, engine.beats(device.event_record)) + u64::from(engine.timing.latency_cycles),
        );
        self.next_event_record = *now + u64::from(device.event_interval_cycles);
        self.event_record_due = if nic.has_event() { self.next_event_record } else { u64::MAX };
    }

    fn charge_running_cores(&mut self, until: u64) {
        for slot in self.slots.iter_mut().filter(|slot| slot.is_running()) {
            let ends = if slot.is_ending() && slot.blocked == Blocked::No { slot.clock } else { u64::MAX };
            self.chip.charge_core(slot, until.min(ends).min(slot.deadline));
        }
    }
}
