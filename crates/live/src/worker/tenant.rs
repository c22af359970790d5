//! A tenant, as one worker has it.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use fairlane_kernel::layout::RETURN_ADDRESS;
use fairlane_kernel::{Kernel, Memory, Program, prefetch};
use fairlane_nic::{Faults, Handler, Ledger, Log, Requests, Tally, Task};
use fairlane_report::Histogram;
use fairlane_scenario::SendFrom;
use fairlane_shm::EventWriter;

use super::Forward;
use super::bucket::{Bucket, Pass};
use super::frames::FrameQueue;
use super::messages::Messages;
use super::run::Run;
use super::turn::LEAST_FUEL;
use crate::generation::{Generation, Resident};

#[derive(Clone, Copy)]
pub(super) struct Packet {
    pub(super) arrival: u64,
    /// Its number among all of the worker's.
    pub(super) order: u64,
    pub(super) flow: u64,
    pub(super) size: u32,
    pub(super) port: u16,
    pub(super) link_bytes: u8,
    pub(super) kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Plain,
    /// Its message ends with it.
    Closing,
    /// An answer from its tenant's host. Its port is the one that the question came in at.
    FromHost,
}

/// One binary, for all of the worker's tenants that run it.
pub(super) struct Code {
    pub(super) program: RefCell<Program>,
    pub(super) kernel: Arc<Kernel>,
}

/// What a run starts from. It never changes in the middle of a packet.
pub(super) struct Image {
    pub(super) code: Rc<Code>,
    pub(super) memory: Rc<Memory>,
    pub(super) task: Task,
    pub(super) entries: [u32; 4],
}

impl Image {
    fn new(generation: &Generation, (worker, index): (u32, usize), code: Rc<Code>) -> Self {
        let (admitted, resident) = (&generation.admission.plan.tenants[index], &generation.residents[index]);
        let task = resident.task(&generation.admission, index, worker);
        let entries = std::array::from_fn(|handler| admitted.entries[handler].unwrap_or(RETURN_ADDRESS));
        Self { code, memory: Rc::new(Memory::clone(&resident.memory)), task, entries }
    }

    pub(super) fn has(&self, handler: Handler) -> bool {
        self.entries[handler as usize] != RETURN_ADDRESS
    }

    fn messages(&self, workers: u32) -> Option<Box<Messages>> {
        let messages = || Box::new(Messages::new(self.has(Handler::Completion), self.task.core, workers));
        (self.has(Handler::Header) || self.has(Handler::Completion)).then(messages)
    }
}

/// What the scenario says of it, as far as every packet needs that.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) cycle_limit: u64,
    pub(super) share: u32,
    pub(super) max_size: u32,
    pub(super) index: u16,
    pub(super) send_from: SendFrom,
    pub(super) has_total_limit: bool,
    /// Whether it has a floor or a cap on its egress.
    pub(super) is_shaped: bool,
    /// Whether its share has other members.
    pub(super) is_member: bool,
    pub(super) forwards: u8,
}

impl Terms {
    fn new(generation: &Generation, index: usize) -> Self {
        let (scenario, plan) = (&generation.admission.scenario, &generation.admission.plan);
        let (tenant, admitted) = (&scenario.tenants[index], &plan.tenants[index]);
        Self {
            cycle_limit: tenant.cycle_limit,
            share: admitted.share as u32,
            max_size: admitted.max_size(scenario),
            index: index as u16,
            send_from: tenant.send_from,
            has_total_limit: tenant.total_cycle_limit.is_some(),
            is_shaped: generation.paces.is_shaped(admitted.share),
            is_member: plan.shares[admitted.share].members.len() > 1,
            forwards: tenant.forward_to.0.len() as u8,
        }
    }
}

/// What has happened since the node last asked, beside the counts.
pub(crate) struct Details {
    pub(crate) faults: Vec<(Arc<Kernel>, Faults)>,
    pub(crate) log: Log,
    /// When each began, and how long it is.
    pub(crate) suspensions: Vec<(u64, u64)>,
    /// For each accelerator that it has used.
    pub(crate) requests: Vec<(usize, Requests)>,
}

impl Details {
    pub(super) fn new(tenants: usize) -> Self {
        Self { faults: Vec::new(), log: Log::new(tenants), suspensions: Vec::new(), requests: Vec::new() }
    }
}

/// What few packets need.
pub(super) struct Rare {
    pub(super) resident: Resident,
    pub(super) events: EventWriter,
    pub(super) forwards: Vec<Forward>,
    pub(super) details: Details,
    /// Its latest suspension.
    pub(super) backoff_ns: u64,
    pub(super) blocked_since: u64,
    /// What takes the place of its image after this packet, and whether that has another memory.
    next: Option<(Image, bool)>,
}

/// All of a tenant but its packets, which a run borrows beside this. In the order of how often it is touched.
#[repr(C)]
pub(super) struct Guest {
    /// Until then, its packets are dropped.
    pub(super) closed_until: u64,
    pub(super) pass: Pass,
    /// What it has been billed outside its turns, since its last.
    pub(super) owed_ns: u64,
    /// The cycles that it runs between looks at the clock.
    pub(super) fuel: u16,
    pub(super) faults_in_a_row: u8,
    /// Whether its tally is in use; and whether it has been, since the node last asked for details.
    pub(super) is_active: bool,
    pub(super) was_active: bool,
    /// Whether its run waits for room in a lane.
    pub(super) is_blocked: bool,
    pub(super) has_events: bool,
    pub(super) has_next: bool,
    pub(super) terms: Terms,
    pub(super) parked: Option<Box<Run>>,
    pub(super) image: Image,
    /// Of handler cycles, and of latency.
    pub(super) distributions: [Histogram; 2],
    pub(super) tally: Tally,
    pub(super) rare: Box<Rare>,
}

impl Guest {
    /// It is never to run again.
    pub(super) const STOPPED: u64 = u64::MAX;

    /// Counts packets that are dropped because it is closed.
    pub(super) fn refuse(&mut self, packets: u64) {
        let drops = &mut self.tally.drops;
        *if self.closed_until == Self::STOPPED { &mut drops.stopped } else { &mut drops.suspended } += packets;
    }

    /// Bills it for time outside its turns.
    #[inline(always)]
    pub(super) fn bill(&mut self, used_ns: u64) {
        self.tally.core_ns += used_ns;
        self.owed_ns += used_ns;
    }

    #[inline(always)]
    pub(super) fn count(&mut self, size: u32, has_faulted: bool) {
        if has_faulted { self.tally.faulted += 1 } else { self.tally.completed.add(size) }
    }
}

#[repr(C)]
pub(super) struct Tenant {
    pub(super) messages: Option<Box<Messages>>,
    /// Since when it has had work waiting.
    pub(super) queued_since: Option<std::num::NonZeroU64>,
    pub(super) guest: Guest,
    /// Whether the turns that it has from its queue keep within its promise, on this worker.
    pub(super) bucket: Bucket,
    pub(super) held_bytes: u64,
    pub(super) buffer_bytes: u64,
    pub(super) ecn_threshold: u64,
    /// Whether the scheduler knows that it could run.
    pub(super) is_waiting: bool,
    /// Whether a replay holds its packets back.
    pub(super) is_paused: bool,
    /// The packet of a parked run is still at its head.
    pub(super) queue: FrameQueue<Packet>,
}

impl Tenant {
    pub(super) fn new(generation: &Generation, (worker, index): (u32, usize), code: Rc<Code>) -> Self {
        let (image, resident) = (Image::new(generation, (worker, index), code), generation.residents[index].clone());
        let rare = Rare {
            events: resident.host.writer(worker as usize),
            resident,
            forwards: Vec::new(),
            details: Details::new(generation.residents.len()),
            backoff_ns: 0,
            blocked_since: 0,
            next: None,
        };
        let messages = image.messages(generation.workers);
        let guest = Guest {
            closed_until: 0,
            pass: Pass::default(),
            owed_ns: 0,
            fuel: LEAST_FUEL,
            faults_in_a_row: 0,
            is_active: false,
            was_active: false,
            is_blocked: false,
            has_events: false,
            has_next: false,
            terms: Terms::new(generation, index),
            parked: None,
            image,
            distributions: [(); 2].map(|()| Ledger::node_histogram(generation.residents.len())),
            tally: Tally::default(),
            rare: Box::new(rare),
        };
        let (bucket, held_bytes, buffer_bytes, ecn_threshold, is_waiting, is_paused, queue) = Default::default();
        let mut tenant = Self {
            messages,
            queued_since: None,
            guest,
            bucket,
            held_bytes,
            buffer_bytes,
            ecn_threshold,
            is_waiting,
            is_paused,
            queue,
        };
        tenant.agree(generation, index);
        tenant
    }

    fn agree(&mut self, generation: &Generation, index: usize) {
        let (admitted, guest) = (&generation.admission.plan.tenants[index], &mut self.guest);
        (guest.terms, guest.rare.forwards) = (Terms::new(generation, index), generation.forwards(index));
        guest.pass.promise(admitted.promised * generation.kernels_part);
        self.bucket.promise(admitted.promised * generation.kernels_part);
        self.buffer_bytes = admitted.buffer_bytes;
        self.ecn_threshold = generation.admission.scenario.tenants[index].ecn_threshold.unwrap_or(u64::MAX);
    }

    /// Goes on in another generation. A new kernel starts with a clean record.
    pub(super) fn follow(&mut self, generation: &Generation, (worker, index): (u32, usize), code: Rc<Code>) {
        self.agree(generation, index);
        let (guest, resident) = (&mut self.guest, &generation.residents[index]);
        let is_swapped = !Arc::ptr_eq(&guest.rare.resident.memory, &resident.memory);
        if is_swapped || guest.closed_until == Guest::STOPPED {
            (guest.closed_until, guest.faults_in_a_row, guest.rare.backoff_ns) = (0, 0, 0);
        }
        if is_swapped || guest.has_next || guest.image.task.view != generation.admission.scenario.tenants[index].view {
            let is_swapped = is_swapped || guest.rare.next.as_ref().is_some_and(|next| next.1);
            guest.rare.next = Some((Image::new(generation, (worker, index), code), is_swapped));
            (guest.rare.resident, guest.has_next) = (resident.clone(), true);
            self.renew(generation.workers);
        }
    }

    /// Takes up its next image, unless it is in the middle of a packet. A new kernel knows of no open message.
    #[cold]
    pub(super) fn renew(&mut self, workers: u32) {
        let is_free = self.guest.parked.is_none() && self.messages.as_ref().is_none_or(|it| it.progress.is_none());
        if let Some((image, is_swapped)) = self.guest.rare.next.take_if(|_| is_free) {
            if is_swapped {
                self.messages = image.messages(workers);
            }
            (self.guest.image, self.guest.has_next) = (image, false);
        }
    }

    /// Asks the cache for what every packet touches.
    #[inline(always)]
    pub(super) fn prefetch(&self) {
        prefetch(self, std::mem::offset_of!(Self, guest.tally.dma_bytes));
    }

    /// The order of its next job, if it has one.
    #[inline(always)]
    pub(super) fn next_order(&self) -> Option<u64> {
        let ended = || Some(self.messages.as_ref()?.ended.front()?.last.order);
        self.queue.front().map(|(packet, _)| packet.order).or_else(ended)
    }

    /// Drops all of its work, now that it is closed.
    #[cold]
    pub(super) fn abandon(&mut self, workers: u32) {
        if let Some(mut run) = self.guest.parked.take() {
            run.locks.abandon(&mut run.hart);
        }
        self.guest.refuse(self.queue.len() as u64);
        (self.queue, self.held_bytes, self.guest.is_blocked) = (FrameQueue::default(), 0, false);
        if let Some(messages) = &mut self.messages {
            (messages.ended, messages.progress) = Default::default();
        }
        self.renew(workers);
    }
}
