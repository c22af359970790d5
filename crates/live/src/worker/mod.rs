//! A worker: one thread that receives, schedules, runs and sends, and shares nothing with the others but counters.

mod balance;
mod bucket;
mod calls;
mod counts;
mod egress;
mod frames;
mod ingress;
mod lanes;
mod messages;
mod orders;
mod poll;
mod requests;
mod run;
mod sharing;
mod switch;
mod tap;
mod tenant;
#[cfg(test)]
mod tests;
mod timers;
mod to_host;
mod turn;

use std::rc::Rc;
use std::sync::mpsc::{Receiver, Sender, TryRecvError};
use std::time::Duration;

pub(crate) use balance::Published;
pub(crate) use counts::{Collected, Sample};
pub(crate) use egress::Forward;
use fairlane_nic::{Ledger, Shares};
use fairlane_report::Volume;
use fairlane_traffic::Classifier;
pub(crate) use lanes::Paces;
pub(crate) use orders::{Command, Mailer, Note};
pub(crate) use poll::Poll;
pub(crate) use run::MAX_FAULTS_IN_A_ROW;
pub(crate) use switch::Equipment;
pub(crate) use tap::{Tap, Tapped};
pub(crate) use tenant::Details;

use self::bucket::Bucket;
use self::run::{Core, Run};
use self::tenant::{Code, Guest, Tenant};
use self::turn::Turn;
use crate::clock::Clock;
use crate::port::{BATCH_FRAMES, Batch, Frame};
use crate::requests::Lanes;

/// The longest turn: under `fair`; for a node's only tenant; and where a turn is meant to be one whole packet.
const TURN_NS: u64 = 4_000;
const LONE_TURN_NS: u64 = 100_000;
const PACKET_TURN_NS: u64 = 1_000_000;
/// While a port is backed up, receiving gets so many times what queued tenants do beyond their promises. Only once a
/// flood's frames are out of the ring can those behind them be served.
const RECEIVE_PRIORITY: i64 = 15;
/// While every tenant has work, a batch is followed by so many times as long without one.
const UNNEEDED_BATCHES_APART: u64 = 7;
/// A batch that seems to take longer was interrupted, and that must not keep the worker from the next.
const LONGEST_BATCH_NS: u64 = 250_000;
/// How often commands and cold queues are looked at.
const CHORES_NS: u64 = 8_000;
/// For how long a port that takes nothing is tried again without a pause.
const RETRY_SPIN_NS: u64 = 200_000;
/// The part of a worker that unmatched frames may take from tenants.
const HOST_PART: f64 = 0.25;

/// How tenants take turns.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    Fair,
    Arrival,
    /// One packet a turn, as the policy picks them.
    ByPacket,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Serving,
    /// It receives until then.
    Sweeping(u64),
    Draining,
    Drained,
    Over,
}

/// A worker's ends of its connections to the node.
pub(crate) struct Wiring {
    pub(crate) number: u32,
    pub(crate) commands: Receiver<Command>,
    pub(crate) notes: Sender<Note>,
    pub(crate) poll: Poll,
    pub(crate) tap: Option<Tap>,
}

pub(crate) struct Worker<C> {
    core: Core<C>,
    tenants: Vec<Tenant>,
    codes: Vec<Rc<Code>>,
    phase: Phase,
    is_replay: bool,

    poll: Poll,
    batch: Batch,
    classifier: Classifier,
    stretches: Vec<ingress::Stretch>,
    received: u64,
    /// The queues that are yet to be asked, before none is known to be backed up.
    pressure: usize,
    next_unneeded_batch: u64,
    host_bucket: Bucket,
    last_sent: u64,

    order: Order,
    turn_ns: u64,
    shares: Shares,
    /// The tenants that the scheduler could pick.
    waiting: usize,
    /// What those are owed of the time that receiving has taken, times [`RECEIVE_PRIORITY`].
    credit: i64,
    /// For each account of the [`Published`], on a node of several workers.
    scales: Vec<balance::Scale>,
    released: Vec<(u64, u64)>,
    lanes: Lanes,

    commands: Receiver<Command>,
    notes: Sender<Note>,
    next_chores: u64,
    period_end: u64,
    warmup_end: u64,
    /// The tenants whose tallies are in use.
    active: Vec<usize>,
    unmatched: Volume,
    /// The tenants that join, leave or have messages, and when one of them next needs looking at.
    timed: Vec<usize>,
    next_timer: u64,
}

impl<C: Clock> Worker<C> {
    pub(crate) fn new(mut clock: C, wiring: Wiring, equipment: Equipment) -> Self {
        let Equipment { generation, programs, classifier, shares, units, lanes } = equipment;
        let (scenario, now) = (&generation.admission.scenario, clock.now());
        let core = Core {
            clock,
            now,
            turn: Turn::default(),
            run: Run::new(&generation, wiring.number),
            spare_runs: Vec::new(),
            spare_units: units,
            asked: Vec::new(),
            egress: egress::Egress::new(&generation, wiring.tap),
            generation: generation.clone(),
            worker: wiring.number,
            mtu: scenario.device.mtu,
            scratch: Vec::new(),
            frame: Vec::new(),
        };
        let mut worker = Self {
            core,
            tenants: Vec::new(),
            codes: Vec::new(),
            phase: Phase::Serving,
            is_replay: generation.admission.is_replay(),
            poll: wiring.poll,
            batch: Batch::new(BATCH_FRAMES, scenario.device.mtu),
            classifier,
            stretches: Vec::with_capacity(BATCH_FRAMES),
            received: 0,
            pressure: 0,
            next_unneeded_batch: 0,
            host_bucket: Bucket::default(),
            last_sent: 0,
            order: Order::Fair,
            turn_ns: TURN_NS,
            shares,
            waiting: 0,
            credit: 0,
            scales: Vec::new(),
            released: Vec::new(),
            lanes,
            commands: wiring.commands,
            notes: wiring.notes,
            next_chores: 0,
            period_end: Ledger::NODE_PERIOD_NS,
            warmup_end: scenario.run.warmup.0 / 1000,
            active: Vec::new(),
            unmatched: Volume::default(),
            timed: Vec::new(),
            next_timer: 0,
        };
        worker.host_bucket.promise(HOST_PART);
        worker.install(&generation, programs, &[]);
        worker
    }

    /// Works until it is told to exit, or its node is gone.
    pub(crate) fn run(mut self) {
        while self.phase != Phase::Over {
            if !self.step() {
                self.rest();
            }
        }
    }

    /// Says whether there was anything to do.
    #[inline(always)]
    fn step(&mut self) -> bool {
        if self.core.now >= self.next_chores {
            self.chores();
        }
        if self.lanes.is_awake() { self.share() } else { self.serve_packets() }
    }

    /// Receives a batch and gives some turns. Says likewise.
    #[inline(always)]
    fn serve_packets(&mut self) -> bool {
        let started = self.core.now;
        // If every tenant has work, the ring holds nothing that anybody is waiting for.
        let is_receiving = matches!(self.phase, Phase::Serving | Phase::Sweeping(_))
            && (self.waiting < self.tenants.len() || started >= self.next_unneeded_batch)
            && !(self.is_replay && self.order == Order::Arrival && self.waiting > 0);
        let received = if is_receiving { self.receive() } else { 0 };
        self.pressure = if received == BATCH_FRAMES { self.poll.hot_queues() } else { self.pressure.saturating_sub(1) };
        let mut is_busy = self.flush() | (received > 0);
        if self.waiting > 0 {
            let (most, between) = (RECEIVE_PRIORITY * self.turn_ns.cast_signed(), self.core.now);
            let batch_ns = (between - started).min(LONGEST_BATCH_NS);
            self.credit = (self.credit + batch_ns.cast_signed()).min(most);
            if is_receiving {
                self.next_unneeded_batch = between + UNNEEDED_BATCHES_APART * batch_ns;
            }
            let is_lending = self.pressure == 0 || self.credit > 0 || self.waiting == self.tenants.len();
            self.serve_queues(is_lending);
            self.flush();
            if is_lending {
                self.credit = (self.credit - RECEIVE_PRIORITY * (self.core.now - between).cast_signed()).max(-most);
            }
            // A batch can take far longer than a turn, and promises hold against that too.
            let until = between + RECEIVE_PRIORITY.cast_unsigned() * batch_ns;
            while self.pressure > 0 && self.order == Order::Fair && self.core.now < until && self.serve_queues(false) {
                self.flush();
            }
            is_busy = true;
        }
        if !self.core.asked.is_empty() {
            self.pass_on_requests();
        }
        if !is_busy {
            self.core.tick();
        }
        is_busy
    }

    /// Sends what the outlets hold, and bills its tenants for that. Says whether anything left.
    #[inline(always)]
    fn flush(&mut self) -> bool {
        let (mut has_sent, mut at) = (false, 0);
        while let Some(&outlet) = self.core.egress.pending.get(at) {
            let (core, tenants) = (&mut self.core, &mut self.tenants);
            let frames = core.egress.transmit(outlet, core.now);
            let taken = frames.len();
            if taken > 0 {
                let elapsed = core.clock.now().saturating_sub(core.now);
                let weight = |frames: &[Frame]| frames.iter().map(Frame::weight).sum();
                let part_of = turn::divide(elapsed, weight(frames));
                (core.now, has_sent) = (core.now + elapsed, true);
                for stretch in frames.chunk_by(|a, b| a.class.tenant == b.class.tenant) {
                    let Some(tenant) = stretch[0].class.tenant.map(usize::from) else {
                        self.host_bucket.charge(part_of(weight(stretch)), core.now);
                        continue;
                    };
                    let guest = &mut tenants[tenant].guest;
                    activate(guest, &mut self.active, core.now);
                    guest.bill(part_of(weight(stretch)));
                    guest.tally.last_release = core.now;
                }
                self.last_sent = core.now;
            }
            if core.egress.settle(outlet, taken, core.now) {
                at += 1;
            } else {
                core.egress.pending.swap_remove(at);
            }
        }
        if !self.core.egress.freed.is_empty() || !self.core.egress.losers.is_empty() {
            self.hear_from_egress();
        }
        has_sent
    }

    #[cold]
    fn hear_from_egress(&mut self) {
        while let Some(tenant) = self.core.egress.losers.pop().map(usize::from) {
            self.activate(tenant);
            self.tenants[tenant].guest.tally.unsent += 1;
        }
        while let Some(tenant) = self.core.egress.freed.pop().map(usize::from) {
            let guest = &mut self.tenants[tenant].guest;
            if std::mem::take(&mut guest.is_blocked) {
                guest.tally.blocked_ns += self.core.now - guest.rare.blocked_since;
                self.reconsider(tenant);
            }
        }
    }

    /// Call this before anything is added to the tally of a tenant that may have been idle.
    #[inline(always)]
    fn activate(&mut self, tenant: usize) {
        activate(&mut self.tenants[tenant].guest, &mut self.active, self.core.now);
    }

    /// Its time is nobody's.
    #[inline(never)]
    fn chores(&mut self) {
        if self.core.now >= self.period_end {
            self.sample();
            self.period_end = (self.core.now + 1).next_multiple_of(Ledger::NODE_PERIOD_NS);
        }
        // This can swallow the bell, so the commands come after it.
        let now = self.core.now;
        self.poll.look(Duration::ZERO, || now);
        self.poll.rung.drain(..).for_each(|lane| self.lanes.rouse(lane, now));
        while self.phase != Phase::Over {
            match self.commands.try_recv() {
                Ok(command) => self.obey(command),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => self.phase = Phase::Over,
            }
        }
        if now >= self.next_timer {
            self.attend_timers();
        }
        match self.phase {
            Phase::Sweeping(until) if now >= until => self.phase = Phase::Draining,
            Phase::Draining if self.active.iter().all(|&tenant| self.tenants[tenant].queued_since.is_none()) => {
                self.attend_timers();
                if self.waiting == 0 && self.core.egress.pending.is_empty() && !self.lanes.is_awake() {
                    self.phase = Phase::Drained;
                    self.tell(Note::Drained);
                }
            }
            _ => {}
        }
        self.core.tick();
        (self.next_chores, self.core.turn.is_measured) = (self.core.now + CHORES_NS, now >= self.warmup_end);
    }

    /// Sleeps, unless a frame is likely to come soon.
    #[inline(always)]
    fn rest(&mut self) {
        let is_polling = self.poll.hot_queues() > 0 && self.phase != Phase::Drained;
        let is_sending = !self.core.egress.pending.is_empty() && self.core.now < self.last_sent + RETRY_SPIN_NS;
        if is_polling || is_sending || self.lanes.is_lingering() {
            std::hint::spin_loop();
        } else {
            self.sleep();
        }
    }

    #[cold]
    fn sleep(&mut self) {
        self.chores();
        let has_work = self.waiting > 0 || self.lanes.is_lingering();
        if has_work || self.phase == Phase::Over || self.poll.hot_queues() > 0 && self.phase != Phase::Drained {
            return;
        }
        let (now, is_ending) = (self.core.now, !matches!(self.phase, Phase::Serving | Phase::Drained));
        let has_counts = !self.active.is_empty() || self.unmatched.packets > 0;
        let times = [self.core.egress.next_due(), has_counts.then_some(self.period_end), is_ending.then_some(now)];
        let until = times.into_iter().chain([self.lanes.next_release(now)]).flatten().fold(self.next_timer, u64::min);
        let timeout = Duration::from_nanos(until.saturating_sub(now).max(1));
        self.poll.look(timeout, || self.core.clock.now());
        self.core.tick();
        self.next_chores = 0;
    }
}

#[inline(always)]
fn activate(guest: &mut Guest, active: &mut Vec<usize>, now: u64) {
    if !guest.is_active {
        (guest.is_active, guest.tally.since) = (true, now);
        active.push(guest.terms.index.into());
    }
}
