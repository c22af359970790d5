//! Runs one handler on one packet. A run that outlasts its tenant's turn is *parked*, and goes on in the next.

use std::sync::Arc;

use fairlane_accel::Unit;
use fairlane_kernel::layout::SCRATCHPADS;
use fairlane_kernel::{Hart, Stop};
use fairlane_nic::{Call, Faults, Handler, Locks, Task, Violation};
use fairlane_report::EventKind;
use fairlane_scenario::View;
use fairlane_traffic::pspin;

use super::calls::Unfinished;
use super::egress::Egress;
use super::requests::UnderWay;
use super::tenant::{Guest, Kind, Packet};
use super::turn::Turn;
use crate::clock::Clock;
use crate::generation::Generation;
use crate::port::HEADER_BYTES;
use crate::requests::Taken;

/// So many faults with no success between them suspend a tenant.
pub(crate) const MAX_FAULTS_IN_A_ROW: u8 = 16;
/// Each suspension is twice the last, unless the tenant has been open for longer than the longest.
const FIRST_BACKOFF_NS: u64 = 100_000_000;
const MAX_BACKOFF_NS: u64 = 60_000_000_000;
/// What starting a handler takes of a turn's fuel.
const START_CYCLES: u64 = 32;

pub(super) struct Run {
    pub(super) hart: Box<Hart>,
    pub(super) locks: Locks,
    /// Towards its `cycle_limit`.
    pub(super) cycles: u64,
    /// The handle of its latest command.
    pub(super) command: u32,
    unfinished: Option<Unfinished>,
    pub(super) request: Option<UnderWay>,
}

impl Run {
    pub(super) fn new(generation: &Generation, worker: u32) -> Box<Self> {
        let (device, timing) = (&generation.admission.scenario.device, generation.timing());
        let scratchpad = (worker as usize % SCRATCHPADS) as u8;
        let hart = Hart::new(&timing, scratchpad, device.stack, device.mtu + HEADER_BYTES as u32, 0);
        let hart = hart.expect("a few pages can be had, as for any allocation");
        Box::new(Self { hart, locks: Locks::default(), cycles: 0, command: 0, unfinished: None, request: None })
    }
}

pub(super) struct Job<'a> {
    pub(super) handler: Handler,
    pub(super) packet: Packet,
    pub(super) frame: &'a [u8],
    pub(super) flow_id: u32,
}

impl<'a> Job<'a> {
    /// For a tenant that keeps no messages.
    #[inline(always)]
    pub(super) fn of(packet: Packet, frame: &'a [u8]) -> Self {
        let handler = if packet.kind == Kind::FromHost { Handler::FromHost } else { Handler::Payload };
        Self { handler, packet, frame, flow_id: packet.flow as u32 }
    }

    /// The link header that the kernel does not see, and the rest.
    #[inline(always)]
    pub(super) fn split(&self, view: View) -> (&'a [u8], &'a [u8]) {
        self.frame.split_at(if view == View::Ethernet { 0 } else { self.packet.link_bytes.into() })
    }
}

/// What a worker's runs need, whoever they are for.
pub(super) struct Core<C> {
    pub(super) clock: C,
    /// As the clock was last read.
    pub(super) now: u64,
    pub(super) turn: Turn,
    pub(super) run: Box<Run>,
    #[allow(clippy::vec_box, reason = "they change places with the one above")]
    pub(super) spare_runs: Vec<Box<Run>>,
    pub(super) spare_units: Vec<Unit>,
    /// The requests that runs have just been parked for, each with its lane.
    pub(super) asked: Vec<(usize, Taken)>,
    pub(super) egress: Egress,
    pub(super) generation: Arc<Generation>,
    pub(super) worker: u32,
    pub(super) mtu: u32,
    /// For bytes on their way from a kernel.
    pub(super) scratch: Vec<u8>,
    /// For the frame that those become on their way to a host.
    pub(super) frame: Vec<u8>,
}

impl<C: Clock> Core<C> {
    /// Reads the clock, and gives the time since it was last read.
    #[inline(always)]
    pub(super) fn tick(&mut self) -> u64 {
        let elapsed = self.clock.now().saturating_sub(self.now);
        self.now += elapsed;
        elapsed
    }

    /// Starts the job, or goes on with it. Says whether it has faulted, or `None` if it is parked.
    #[inline(always)]
    pub(super) fn handle(&mut self, guest: &mut Guest, job: &Job) -> Option<bool> {
        match guest.parked.take() {
            Some(parked) => self.spare_runs.push(std::mem::replace(&mut self.run, parked)),
            None => self.start(guest, job),
        }
        let before = self.run.cycles;
        let outcome = self.proceed(guest, job);
        self.turn.cycles += self.run.cycles - before;
        match &outcome {
            Ok(false) => {
                let spare = self.spare_runs.pop().unwrap_or_else(|| Run::new(&self.generation, self.worker));
                guest.parked = Some(std::mem::replace(&mut self.run, spare));
                return None;
            }
            Ok(true) => {
                self.run.locks.clear();
                if job.handler == Handler::Payload || !guest.image.has(Handler::Payload) {
                    guest.faults_in_a_row = 0;
                }
            }
            Err(violation) => self.fault(guest, violation),
        }
        if matches!(job.handler, Handler::Payload | Handler::FromHost) && self.turn.is_measured {
            guest.distributions[0].record(self.run.cycles);
        }
        Some(outcome.is_err())
    }

    #[inline(always)]
    fn start(&mut self, guest: &Guest, job: &Job) {
        let (run, image) = (&mut *self.run, &guest.image);
        let shown = job.split(image.task.view).1;
        run.hart.enter(&image.memory, image.entries[job.handler as usize]);
        let packet = run.hart.packet(shown.len() as u32, 0);
        packet.copy_from_slice(shown);
        if image.task.view == View::Pspin {
            pspin::from_wire(packet);
        }
        Task { packet_bytes: shown.len() as u32, flow_id: job.flow_id, ..image.task }.write(run.hart.task());
        (run.cycles, run.command) = (0, 0);
        self.turn.fuel -= (START_CYCLES + shown.len() as u64 / 16).cast_signed();
    }

    /// Counts `cycles` against the run's limit, and `fuel` against the turn.
    #[inline(always)]
    pub(super) fn spend(&mut self, cycles: u64, fuel: u64) {
        self.run.cycles += cycles;
        self.turn.fuel -= fuel.cast_signed();
        self.clock.spend(cycles);
    }

    /// Says whether the handler has returned.
    #[inline(always)]
    fn proceed(&mut self, guest: &mut Guest, job: &Job) -> Result<bool, Box<Violation>> {
        let limit = guest.terms.cycle_limit;
        loop {
            if self.run.unfinished.is_some() {
                self.run.unfinished =
                    self.run.unfinished.take().map_or(Ok(None), |rest| self.finish(guest, job, rest))?;
            } else {
                let budget = (limit.cast_signed() - self.run.cycles.cast_signed()).min(self.turn.fuel).max(1) as u16;
                let (stop, usage) = guest.image.code.program.borrow_mut().run(&mut self.run.hart, budget.into());
                self.spend(usage.cycles.into(), usage.cycles.into());
                guest.tally.instructions += usage.instructions;
                match stop {
                    Stop::Returned if self.run.cycles <= limit => return Ok(true),
                    Stop::Returned | Stop::Yielded => {}
                    Stop::Call => {
                        if let Some(rest) = self.call(guest, job, Call::of(&self.run.hart))? {
                            self.run.unfinished = Some(rest);
                        }
                    }
                    Stop::Faulted => return Err(Violation::Instruction(self.run.hart.fault()).into()),
                }
            }
            if self.run.cycles >= limit {
                return Err(Violation::CycleLimit(limit).into());
            } else if !self.has_time(guest) {
                return Ok(false);
            }
        }
    }

    #[cold]
    fn fault(&mut self, guest: &mut Guest, violation: &Violation) {
        let is_past_call = match violation {
            Violation::Instruction(cause) => *cause != self.run.hart.fault(),
            Violation::CycleLimit(_) => self.run.unfinished.is_some(),
            _ => true,
        };
        let pc = if self.run.hart.has_returned() { guest.image.entries[1] } else { self.run.hart.pc() };
        self.record(guest, violation, if is_past_call { pc.wrapping_sub(4) } else { pc });
        let run = &mut *self.run;
        run.locks.abandon(&mut run.hart);
        run.unfinished = None;
        self.spare_units.extend(run.request.take().map(|request| request.unit));
        guest.faults_in_a_row += 1;
        if guest.faults_in_a_row == MAX_FAULTS_IN_A_ROW {
            guest.faults_in_a_row = 0;
            // A replay drops nothing.
            if !self.generation.admission.is_replay() && guest.closed_until != Guest::STOPPED {
                self.suspend(guest);
            }
        }
    }

    fn suspend(&mut self, guest: &mut Guest) {
        let is_forgiven = self.now > guest.closed_until + MAX_BACKOFF_NS;
        let backoff_ns =
            if is_forgiven { 0 } else { 2 * guest.rare.backoff_ns }.clamp(FIRST_BACKOFF_NS, MAX_BACKOFF_NS);
        (guest.closed_until, guest.rare.backoff_ns) = (self.now + backoff_ns, backoff_ns);
        guest.rare.details.suspensions.push((self.now, backoff_ns));
        tell_host(guest, EventKind::Suspended);
        self.turn.cut_short();
    }

    /// Tells the node and the tenant's process of a fault at `pc`.
    pub(super) fn record(&mut self, guest: &mut Guest, violation: &Violation, pc: u32) {
        let (code, all) = (&guest.image.code, &mut guest.rare.details.faults);
        if all.last().is_none_or(|(kernel, _)| !Arc::ptr_eq(kernel, &code.kernel)) {
            all.push((Arc::clone(&code.kernel), Faults::default()));
        }
        let faults = &mut all.last_mut().expect("there is one by now").1;
        faults.record(violation, pc, &self.run.hart, self.now);
        faults.deliver(self.now);
        tell_host(guest, violation.kind());
        self.turn.has_faulted = true;
    }
}

fn tell_host(guest: &mut Guest, kind: EventKind) {
    guest.notify(fairlane_shm::EventKind::Fault, kind.name().as_bytes());
}
