//! The state that a device drives. `arrival` takes packets in, and `running` takes jobs through the cores.

mod arrival;
mod running;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, Write};
use std::rc::Rc;

use fairlane_accel::Unit;
use fairlane_kernel::layout::RETURN_ADDRESS;
use fairlane_kernel::{Engine, Memory, Program, Sizes, Timing};
use fairlane_report::{Decision, DecisionLog, Outcome, PacketLog, PacketRow, Span, Trace};
use fairlane_scenario::{Buffers, Error, Overflow, Result, Scenario, SendFrom, View};
use fairlane_sched::Scheduler;
use fairlane_traffic::{PcapWriter, Traffic};

use crate::buffers::Buffer;
use crate::calls::Log;
use crate::events::Events;
use crate::handlers::Handler;
use crate::hosts::Host;
use crate::ledger::Ledger;
use crate::messages::{Action, Handled, Messages};
use crate::profile::Profile;
use crate::queues::Queues;
use crate::{Clock, Job, Plan, Task, memory, set_up};

/// What a run is given besides its scenario.
#[derive(Default)]
pub struct Options<'a> {
    /// For a capture of what is sent.
    pub egress: Option<&'a mut dyn Write>,
    /// For a CSV row for each packet.
    pub packets: Option<&'a mut dyn Write>,
    /// For a CSV row for each call of the core scheduler and the egress arbiter.
    pub decisions: Option<&'a mut dyn Write>,
    /// For a Perfetto trace.
    pub trace: Option<&'a mut dyn Write>,
    /// In place of the one that `policy.compute` names, with a queue for each of the plan's shares.
    pub scheduler: Option<Scheduler>,
    /// Whether kernels are interpreted or compiled.
    pub engine: Engine,
    /// Whether the report has each tenant's profile. Kernels are then interpreted.
    pub profile: bool,
}

impl<'a> Options<'a> {
    /// The same for a shorter while, and with that `scheduler`.
    pub fn reborrowed<'b>(self, scheduler: Option<Scheduler>) -> Options<'b>
    where
        'a: 'b,
    {
        let Self { egress, packets, decisions, trace, engine, profile, .. } = self;
        let [egress, packets, decisions, trace] = [egress, packets, decisions, trace].map(|it| it.map(|out| out as _));
        Options { egress, packets, decisions, trace, scheduler, engine, profile }
    }
}

/// What the fast path needs to know of a tenant, in the order in which it does.
#[repr(C)]
pub(crate) struct Tenant {
    /// The cycles in which its rules match.
    present: std::ops::Range<u64>,
    ecn_threshold: u64,
    pub(crate) messages: Option<Box<Messages>>,
    buffer: u32,
    /// What both the MTU and its whole buffer allow.
    max_size: u32,
    /// Whether it has left, or used up its cycles.
    is_stopped: bool,
    pub(crate) view: View,
    pub(crate) send_from: SendFrom,
    pub(crate) forwards: u8,
    has_timer: bool,
    pub(crate) memory: Rc<Memory>,
    cycle_limit: u64,
    /// What its finished runs have left of its `total_cycle_limit`.
    cycles_left: u64,
    pub(crate) sizes: Sizes,
    entries: [u32; 4],
    program: u32,
    home_cluster: u32,
}

/// Something that is due for one tenant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Leave,
    MessageTimeout,
}

/// All tenants, with their packets.
pub struct Nic<'a> {
    pub(crate) scenario: &'a Scenario,
    pub(crate) plan: &'a Plan,
    pub(crate) clock: Clock,
    pub(crate) traffic: Traffic,
    pub(crate) tenants: Vec<Tenant>,
    pub(crate) buffers: Vec<Buffer>,
    pub(crate) queues: Queues,
    programs: Vec<Program>,
    pub(crate) ledger: Ledger,
    pub(crate) events: Events,
    pub(crate) logs: Vec<Log>,
    pub(crate) profiles: Option<Vec<Profile>>,
    timers: BinaryHeap<Reverse<(u64, usize, Timer)>>,
    /// The first of those, or the next packet from a host.
    next_timer: u64,
    pub(crate) hosts: Vec<Option<Box<Host>>>,
    pub(crate) unit: Unit,
    is_lossless: bool,
    message_timeout_cycles: u64,
    /// What a message table has asked for, and is about to be done.
    actions: Vec<Action>,
    egress: Option<PcapWriter<&'a mut dyn Write>>,
    decision_log: Option<DecisionLog<&'a mut dyn Write>>,
    pub(crate) packet_log: Option<PacketLog<&'a mut dyn Write>>,
    pub(crate) trace: Option<Box<(Trace, &'a mut dyn Write)>>,
    /// The first write that failed.
    pub(crate) output_error: Option<io::Error>,
}

pub(crate) fn output_failed(cause: io::Error) -> Error {
    Error::new(format!("cannot write an output file: {cause}"))
        .remedy("make room on its disk, or write it elsewhere")
        .of_machine()
}

impl<'a> Nic<'a> {
    /// Sets the tenants up, with their code priced by `timing`.
    pub fn new(scenario: &'a Scenario, plan: &'a Plan, timing: &Timing, options: Options<'a>) -> Result<Self> {
        let (clock, count) = (Clock::new(scenario.device.clock), plan.tenants.len());
        let is_shared = scenario.policy.buffers == Buffers::Shared;
        let (mut tenants, mut timers) = (Vec::with_capacity(count), BinaryHeap::new());
        let memories = memory::create_all(scenario, plan)?;
        for (index, ((tenant, admitted), memory)) in
            scenario.tenants.iter().zip(&plan.tenants).zip(memories).enumerate()
        {
            let [has_header, has_completion] =
                [Handler::Header, Handler::Completion].map(|handler| admitted.entries[handler as usize].is_some());
            let messages =
                || Box::new(Messages::new(has_header, has_completion, scenario.policy.open_messages as usize));
            let leave = tenant.leave.map(|leave| clock.cycles(leave));
            timers.extend(leave.map(|leave| Reverse((leave, index, Timer::Leave))));
            tenants.push(Tenant {
                present: clock.cycles(tenant.join)..leave.unwrap_or(u64::MAX),
                ecn_threshold: tenant.ecn_threshold.unwrap_or(u64::MAX),
                messages: (has_header || has_completion).then(messages),
                buffer: if is_shared { 0 } else { index as u32 },
                max_size: admitted.max_size(scenario),
                is_stopped: false,
                view: tenant.view,
                send_from: tenant.send_from,
                forwards: tenant.forward_to.0.len() as u8,
                has_timer: false,
                memory,
                cycle_limit: tenant.cycle_limit,
                cycles_left: tenant.total_cycle_limit.unwrap_or(u64::MAX),
                sizes: admitted.sizes,
                entries: std::array::from_fn(|handler| admitted.entries[handler].unwrap_or(RETURN_ADDRESS)),
                program: admitted.program as u32,
                home_cluster: Task::home_cluster(index, &scenario.device),
            });
        }
        let names = scenario.tenants.iter().map(|tenant| tenant.name.as_str());
        let mut nic = Self {
            scenario,
            plan,
            clock,
            traffic: Traffic::new(scenario)?,
            tenants,
            buffers: plan
                .tenants
                .iter()
                .map(|tenant| Buffer { capacity_bytes: tenant.buffer_bytes, held_bytes: 0 })
                .collect(),
            queues: Queues::new(scenario, plan),
            programs: plan.kernels.iter().map(|kernel| Program::new(kernel, timing, options.engine)).collect(),
            ledger: Ledger::new(scenario, plan, clock),
            events: Events::new(count),
            logs: (0..count).map(|_| Log::new(count)).collect(),
            profiles: options.profile.then(|| (0..count).map(|_| Profile::default()).collect()),
            next_timer: 0,
            hosts: (0..count).map(|_| None).collect(),
            unit: Unit::default(),
            timers,
            message_timeout_cycles: clock.cycles(scenario.policy.message_timeout).max(1),
            actions: Vec::new(),
            is_lossless: scenario.policy.overflow == Overflow::Pause,
            egress: options.egress.map(PcapWriter::new).transpose().map_err(output_failed)?,
            packet_log: options.packets.map(|out| PacketLog::new(out, names)).transpose().map_err(output_failed)?,
            decision_log: options.decisions.map(DecisionLog::new).transpose().map_err(output_failed)?,
            trace: options.trace.map(|out| Box::new((Trace::new(scenario.run.warmup.0 / 1000), out))),
            output_error: None,
        };
        options.scheduler.into_iter().for_each(|scheduler| nic.queues.shares.scheduler = scheduler);
        nic.queues.shares.decisions = nic.decision_log.is_some().then(Vec::new);
        nic.watch_hosts();
        (0..count).try_for_each(|tenant| nic.set_up(tenant))?;
        Ok(nic)
    }

    /// A tenant whose hook faults gets no packet.
    fn set_up(&mut self, index: usize) -> Result<()> {
        let (tenant, device) = (&mut self.tenants[index], &self.scenario.device);
        let (view, sizes, home_cluster) = (tenant.view, tenant.sizes, tenant.home_cluster);
        let tasks = (0..device.cores()).map(|core| {
            let (cluster, core_in_cluster) = (core / device.cores_per_cluster, core % device.cores_per_cluster);
            Task { core, core_in_cluster, cluster, view, sizes, packet_bytes: 0, home_cluster, flow_id: 0 }
        });
        let (admitted, log) = (&self.plan.tenants[index], &mut self.logs[index]);
        if let Some(faults) = set_up(admitted, (&tenant.memory, device.stack), tasks, log, 0)? {
            (self.events.tenants[index].0, tenant.is_stopped) = (faults, true);
        }
        Ok(())
    }

    /// The device's clock.
    pub fn clock(&self) -> Clock {
        self.clock
    }

    /// The code of one of [`Plan::kernels`].
    pub fn program(&self, program: usize) -> &Program {
        &self.programs[program]
    }

    /// The packets that have been offered.
    pub fn offered_packets(&self) -> u64 {
        self.ledger.offered.packets
    }

    /// The bytes and the packets that have come over the wire.
    pub fn arrived(&self) -> (u64, u64) {
        let Ledger { offered, from_hosts, .. } = &self.ledger;
        (offered.bytes - from_hosts.bytes, offered.packets - from_hosts.packets)
    }

    /// When [`attend`](Self::attend) is next due, or `u64::MAX`.
    #[inline]
    pub fn next_due(&self) -> u64 {
        self.next_timer.min(self.ledger.next_boundary())
    }

    fn set_timer(&mut self, at: u64, tenant: usize, timer: Timer) {
        self.timers.push(Reverse((at, tenant, timer)));
        self.next_timer = self.next_timer.min(at);
    }

    /// Does what is due. The device must have charged the core cycles that have been spent until `now`.
    pub fn attend(&mut self, now: u64) -> Result<()> {
        if self.ledger.next_boundary() <= now {
            self.ledger.close(now, false);
        }
        while let Some(&Reverse((_, tenant, timer))) = self.timers.peek().filter(|timer| timer.0.0 <= now) {
            self.timers.pop();
            match timer {
                Timer::Leave => self.stop(tenant, now),
                Timer::MessageTimeout => self.end_idle_messages(tenant, now),
            }
        }
        while self.next_from_host() <= now {
            self.arrive_from_host(now)?;
        }
        self.watch_hosts();
        Ok(())
    }

    /// The cycle in which the next packet comes from a host, or `u64::MAX`. [`attend`](Self::attend) takes it.
    pub fn next_from_host(&self) -> u64 {
        match self.traffic.next_from_host() {
            u64::MAX => u64::MAX,
            picoseconds => self.clock.cycle_of(picoseconds),
        }
    }

    pub(crate) fn watch_hosts(&mut self) {
        self.next_timer = self.timers.peek().map_or(u64::MAX, |timer| timer.0.0).min(self.next_from_host());
    }

    /// Fails if an output could not be written.
    pub fn check_outputs(&mut self) -> Result<()> {
        if let Some((log, decisions)) = self.decision_log.as_mut().zip(self.queues.shares.decisions.as_mut()) {
            log.write(decisions.drain(..)).map_err(output_failed)?;
        }
        self.output_error.take().map_or(Ok(()), |cause| Err(output_failed(cause)))
    }

    /// Adds a row to the log of decisions, if there is one.
    #[inline(always)]
    pub fn record(&mut self, decision: impl FnOnce() -> Option<Decision>) {
        self.queues.shares.record(decision);
    }

    /// Adds to the trace, if there is one. `span` is given the clock, for the times.
    #[inline(always)]
    pub fn trace(&mut self, span: impl FnOnce(Clock) -> Span) {
        if let Some(trace) = &mut self.trace {
            std::hint::cold_path();
            trace.0.add_span(span(self.clock));
        }
    }

    /// Whether a record waits to go to the host.
    #[inline]
    pub fn has_event(&self) -> bool {
        self.events.are_waiting()
    }

    /// That record reaches the host `at`.
    pub fn deliver_event(&mut self, at: u64) {
        self.events.deliver(at);
    }

    #[inline]
    pub(crate) fn captures_egress(&self) -> bool {
        self.egress.is_some()
    }

    #[inline(always)]
    pub(crate) fn log(&mut self, job: &Job, handled: Option<&Handled>, release: Option<u64>, outcome: Outcome) {
        if self.packet_log.is_some() || self.trace.is_some() {
            self.write_row(job, handled, release, outcome);
        }
    }

    fn write_row(&mut self, job: &Job, handled: Option<&Handled>, release: Option<u64>, outcome: Outcome) {
        let nanoseconds = |cycle| self.clock.nanoseconds(cycle);
        let row = PacketRow {
            tenant: job.packet.tenant().filter(|_| outcome != Outcome::Unmatched),
            size: job.packet.size,
            arrival_ns: nanoseconds(job.arrival),
            start_ns: handled.map(|handled| nanoseconds(handled.start)),
            end_ns: handled.map(|handled| nanoseconds(handled.end)),
            release_ns: release.map(nanoseconds),
            core: handled.map(|handled| handled.core),
            outcome,
        };
        self.trace.iter_mut().for_each(|trace| trace.0.add_packet(job.trace_id(), row));
        if let Some(log) = &mut self.packet_log {
            self.output_error = self.output_error.take().or(log.write(&row).err());
        }
    }
}
