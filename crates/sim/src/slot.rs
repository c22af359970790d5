//! A slot: a cluster's room for one job, from its dispatch to its release.

use fairlane_nic::{Run, Stall, Transfer};

use crate::chip::Code;
use crate::contention::Playout;
use crate::walk::Walk;

/// What a slot does at its next event, once its slice has been played out.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Next {
    Return,
    /// Makes the call that it has stopped at.
    Call,
    /// Runs another slice.
    Resume,
    Fault,
    /// Issues the next command of its transfer.
    Issue,
    /// Issues its request to an accelerator.
    Request,
    /// Nothing: it is free, or waits for a core.
    Idle,
    /// Its handler has ended, and its commands now have too.
    Release,
}

/// What a slot waits for, if it has no event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Blocked {
    No,
    /// The end of the commands with this handle.
    Handle(u32),
    /// The end of any command, to make room for another.
    Room,
    /// The release of the job that its core ran before.
    Predecessor,
    /// Its turn at an accelerator's gate.
    Gate,
    /// The end of all its commands, after its handler has.
    Draining,
}

pub(crate) struct Slot {
    pub(crate) run: Run,
    pub(crate) next: Next,
    pub(crate) blocked: Blocked,
    /// How far it has got, which may be ahead of the device. While it waits for a core: when its packet is in L1.
    pub(crate) clock: u64,
    pub(crate) started: u64,
    pub(crate) deadline: u64,
    /// `u64::MAX` until its handler has.
    pub(crate) ended: u64,
    /// From when it holds its core, and up to when that has been charged.
    pub(crate) held_from: u64,
    pub(crate) charged_until: u64,
    /// When its packet's last byte had arrived.
    pub(crate) received: u64,
    /// Among all slots.
    pub(crate) index: usize,
    pub(crate) cluster: usize,
    /// Among all cores.
    pub(crate) core: usize,
    pub(crate) code: Code,
    /// Whether its core's job before, of the same tenant, still has commands in flight.
    pub(crate) has_predecessor: bool,
    /// Whether its last slice that contended ended by using up its budget.
    pub(crate) has_yielded: bool,
    /// The call that it is in, and since when.
    pub(crate) call: Option<(Stall, u64)>,
    pub(crate) playout: Playout,
    /// On a device with data caches: what its one step stands for.
    pub(crate) walk: Walk,
    /// Its L1 accesses that DMA may yet prove to have delayed; the time and the cluster's beats before them.
    pub(crate) l1_accesses: u32,
    pub(crate) l1_since: (u64, u64),
    /// What it has not yet issued of its latest transfer, and that transfer's handle.
    pub(crate) transfer: Transfer,
    pub(crate) handle: u32,
    /// The stream for which it is held at a gate.
    pub(crate) gate: Option<usize>,
    /// How many of its commands have ever been used in this job.
    pub(crate) commands: usize,
}

impl Slot {
    pub(crate) fn new(run: Run, index: usize, cluster: usize) -> Self {
        Self {
            run,
            next: Next::Idle,
            blocked: Blocked::No,
            clock: 0,
            started: 0,
            deadline: 0,
            ended: 0,
            held_from: 0,
            charged_until: 0,
            cluster,
            core: 0,
            received: 0,
            index,
            code: Code::default(),
            has_predecessor: false,
            has_yielded: false,
            call: None,
            playout: Playout::default(),
            walk: Walk::default(),
            l1_accesses: 0,
            l1_since: (0, 0),
            transfer: Transfer::default(),
            handle: 0,
            gate: None,
            commands: 0,
        }
    }

    /// A lock call that is made again is still the same call.
    #[inline]
    pub(crate) fn enter_call(&mut self, stall: Stall) {
        self.call = self.call.or(Some((stall, self.clock)));
    }

    /// The address of the call that it has just made.
    pub(crate) fn call_pc(&self) -> u32 {
        self.run.hart.pc() - 4
    }

    #[inline]
    pub(crate) fn is_running(&self) -> bool {
        self.ended == u64::MAX
    }

    /// Whether the watchdog will have stopped it before it does what is next.
    #[inline]
    pub(crate) fn is_overdue(&self) -> bool {
        self.clock >= self.deadline && (self.clock > self.deadline || !self.is_ending())
    }

    #[inline]
    pub(crate) fn is_ending(&self) -> bool {
        matches!(self.next, Next::Return | Next::Fault) && self.playout.steps == 0
    }
}
