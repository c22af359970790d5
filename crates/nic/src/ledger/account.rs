//! One tenant's running totals.

use fairlane_report::{Drops, Histogram, Volume};

/// What tenants have weights for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Resource {
    Compute,
    Dma,
    Egress,
}

/// Why a run held its core, or its slot, without getting on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    /// Others were at the L2 port; or it waited for the L2 cache.
    L2,
    /// Others were at its L1 bank.
    L1,
    /// The instruction cache missed.
    Fetch,
    /// It waited for a DMA command.
    Dma,
    /// It waited for a send.
    Egress,
    /// It was in a lock call.
    Lock,
    /// It missed in the L2 cache.
    Dram,
    /// It waited for an accelerator, or for its turn at one.
    Accelerator,
    /// It was in another call.
    Call,
}

/// A tenant's use of one resource.
#[derive(Clone, Copy, Default)]
struct Demand {
    /// Cycles, or bytes.
    used: u64,
    /// Cycles in which it had something waiting, up to `since`.
    waited_cycles: u64,
    since: u64,
    /// Of those, the ones in its latest and in its longest unbroken stretch.
    stretch_cycles: u64,
    longest_cycles: u64,
    waiting: u32,
}

/// In the order in which a packet touches it.
#[derive(Clone)]
#[repr(C)]
pub(crate) struct Account {
    pub(crate) offered: u64,
    pub(crate) drops: Drops,
    pub(crate) admitted_bytes: u64,
    pub(crate) held_bytes: u64,
    /// Since the timeline last looked.
    pub(crate) peak_bytes: u64,
    /// Queued or dispatched.
    pub(crate) jobs: u32,
    pub(crate) is_active: bool,
    pub(crate) first_arrival: u64,
    pub(crate) instructions: u64,
    pub(crate) completed: u64,
    /// Completed after the warm-up.
    pub(crate) measured: Volume,
    pub(crate) last_release: u64,
    pub(crate) last_finish: u64,
    pub(crate) handler_cycles: Histogram,
    pub(crate) latency_cycles: Histogram,
    demands: [Demand; 3],
    pub(crate) stall_cycles: [u64; 9],
    /// For which its runs held slots after they had given up their cores.
    pub(crate) draining_cycles: u64,
    pub(crate) faulted: u64,
    pub(crate) marked: u64,
    pub(crate) pauses: u64,
    pub(crate) unsent: u64,
    pub(crate) lost_events: u64,
}

impl Account {
    pub(super) fn new(digits: u8) -> Self {
        Self {
            offered: 0,
            drops: Drops::default(),
            admitted_bytes: 0,
            held_bytes: 0,
            peak_bytes: 0,
            jobs: 0,
            is_active: false,
            first_arrival: u64::MAX,
            instructions: 0,
            completed: 0,
            measured: Volume::default(),
            last_release: 0,
            last_finish: 0,
            handler_cycles: Histogram::new(digits),
            latency_cycles: Histogram::new(digits),
            demands: Default::default(),
            stall_cycles: [0; _],
            draining_cycles: 0,
            faulted: 0,
            marked: 0,
            pauses: 0,
            unsent: 0,
            lost_events: 0,
        }
    }

    #[inline]
    pub(crate) fn count_offer(&mut self, now: u64) {
        (self.offered, self.first_arrival) = (self.offered + 1, self.first_arrival.min(now));
    }

    #[inline]
    pub(crate) fn used(&self, resource: Resource) -> u64 {
        self.demands[resource as usize].used
    }

    pub(crate) fn waited_cycles(&self, resource: Resource) -> u64 {
        self.demands[resource as usize].waited_cycles
    }

    pub(super) fn longest_wait_cycles(&self, resource: Resource) -> u64 {
        self.demands[resource as usize].longest_cycles
    }

    #[inline]
    pub(crate) fn charge(&mut self, resource: Resource, amount: u64) {
        self.demands[resource as usize].used += amount;
    }

    /// Something more of the tenant's waits for `resource`, or for `false` has ceased to.
    #[inline]
    pub(crate) fn set_waiting(&mut self, resource: Resource, more: bool, now: u64) {
        let demand = &mut self.demands[resource as usize];
        demand.count_wait(now);
        if demand.waiting == 0 {
            demand.stretch_cycles = 0;
        }
        demand.waiting = if more { demand.waiting + 1 } else { demand.waiting - 1 };
    }

    /// The tenant waited for `cycles` of a period, `unbroken` or not.
    pub(super) fn add_wait(&mut self, resource: Resource, cycles: u64, unbroken: bool) {
        let demand = &mut self.demands[resource as usize];
        demand.waited_cycles += cycles;
        demand.stretch_cycles = if unbroken { demand.stretch_cycles + cycles } else { 0 };
        demand.longest_cycles = demand.longest_cycles.max(demand.stretch_cycles);
    }

    pub(super) fn count_waits(&mut self, now: u64) {
        self.demands.iter_mut().for_each(|demand| demand.count_wait(now));
    }

    pub(crate) fn dropped(&self) -> u64 {
        self.drops.buffer_full + self.drops.too_large + self.drops.stopped + self.drops.suspended
    }
}

impl Demand {
    #[inline]
    fn count_wait(&mut self, now: u64) {
        let cycles = if self.waiting > 0 { now - self.since } else { 0 };
        self.waited_cycles += cycles;
        self.stretch_cycles += cycles;
        self.longest_cycles = self.longest_cycles.max(self.stretch_cycles);
        self.since = now;
    }
}
