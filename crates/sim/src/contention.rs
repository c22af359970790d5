//! What other cores add to a slice's length.
//!
//! A slice runs at once, at the costs of an idle device, and says how much it used the L2 port and each L1 bank. Its
//! time is then played out in a few steps, each of which queues for its part of that use.

use fairlane_kernel::{BANKS, Usage};

/// More steps interleave cores more finely, and cost an event each.
const MAX_STEPS: u32 = 8;

/// Something that serves one access at a time, taking cores in turn.
#[derive(Clone, Copy, Default)]
pub(crate) struct Port {
    free_at: u64,
    /// The longest access in its present queue.
    access_cycles: u32,
}

impl Port {
    /// Queues `demand` from `at`, and gives how long it waits. No access waits for more than one of each rival's.
    #[inline]
    pub(crate) fn reserve(&mut self, at: u64, demand: Demand, rivals: u32) -> u64 {
        let queue_cycles = self.free_at.saturating_sub(at);
        let ahead = if queue_cycles == 0 { 0 } else { self.access_cycles };
        self.access_cycles = ahead.max(demand.access_cycles);
        self.free_at = at + queue_cycles + u64::from(demand.cycles);
        queue_cycles.min(u64::from(demand.accesses) * u64::from(rivals) * u64::from(ahead))
    }
}

/// Use of one port.
#[derive(Clone, Copy, Default)]
pub(crate) struct Demand {
    pub(crate) accesses: u32,
    cycles: u32,
    access_cycles: u32,
}

impl Demand {
    #[inline]
    fn new(accesses: u32, cycles: u32) -> Self {
        Self { accesses, cycles, access_cycles: if accesses <= 1 { cycles } else { cycles.div_ceil(accesses) } }
    }

    /// Takes one of `parts`, in whole accesses.
    #[inline]
    fn take(&mut self, parts: u32) -> Self {
        if parts == 1 || self.accesses == 0 {
            return std::mem::take(self);
        }
        let accesses = self.accesses.div_ceil(parts);
        let cycles = self.cycles.min(accesses * self.access_cycles);
        (self.accesses, self.cycles) = (self.accesses - accesses, self.cycles - cycles);
        Self { accesses, cycles, ..*self }
    }
}

/// What is still to be played out of a slice.
#[derive(Clone, Copy, Default)]
pub(crate) struct Playout {
    pub(crate) steps: u32,
    cycles: u32,
    port: Demand,
    /// Only its busiest bank can hold it up for long.
    pub(crate) bank: usize,
    bank_demand: Demand,
}

impl Playout {
    /// `None` if nothing in the slice can queue.
    #[inline]
    pub(crate) fn new(usage: &Usage, busiest_bank: Option<(usize, u32)>, cores: u32) -> Option<Self> {
        if usage.port_accesses == 0 && busiest_bank.is_none() {
            return None;
        }
        let (bank, bank_cycles) = busiest_bank.unwrap_or_default();
        // One step will do unless cores like this one could fill a port.
        let port_steps =
            if u64::from(usage.port_cycles) * u64::from(cores) > usage.cycles.into() { usage.port_accesses } else { 1 };
        Some(Self {
            steps: port_steps.max(bank_cycles / 4).clamp(1, MAX_STEPS),
            cycles: usage.cycles,
            port: Demand::new(usage.port_accesses, usage.port_cycles),
            bank,
            bank_demand: Demand::new(bank_cycles, bank_cycles),
        })
    }

    /// The next step's length on an idle device, and its demands on the port and the bank.
    #[inline]
    pub(crate) fn step(&mut self) -> (u32, Demand, Demand) {
        let parts = self.steps;
        let cycles = if parts == 1 { self.cycles } else { self.cycles / parts };
        (self.steps, self.cycles) = (parts - 1, self.cycles - cycles);
        (cycles, self.port.take(parts), self.bank_demand.take(parts))
    }
}

/// Clears a slice's counts. Gives its busiest bank, and for how long, if a cluster of such slices would fill that.
#[inline]
pub(crate) fn busiest_bank(
    counts: &mut [u32; BANKS],
    banks: usize,
    slice_cycles: u32,
    cores: u32,
) -> Option<(usize, u32)> {
    let fills = |cycles: u32| u64::from(cycles) * u64::from(cores) > slice_cycles.into();
    for bank in banks..BANKS {
        counts[bank % banks] += std::mem::take(&mut counts[bank]);
    }
    // No count is above the OR of all, and that is far quicker to find than their maximum.
    let bound = counts.iter().fold(0, |bound, count| bound | count);
    let busiest = fills(bound).then(|| counts.iter().copied().enumerate().max_by_key(|bank| bank.1)).flatten();
    *counts = [0; BANKS];
    busiest.filter(|bank| fills(bank.1))
}

/// A cluster's L1 as DMA sees it: each beat takes a row of banks from the cores.
pub(crate) struct L1Traffic {
    /// So far.
    pub(crate) beats: u64,
    /// The fraction of the banks that a beat takes.
    banks_per_beat: f32,
    /// Stall that does not yet amount to a cycle.
    carried: f32,
}

impl L1Traffic {
    pub(crate) fn new(beat_bytes: u32, banks: u32) -> Self {
        // However wide a beat is, the cores get every other cycle.
        Self { beats: 0, banks_per_beat: (beat_bytes as f32 / (4 * banks) as f32).min(0.5), carried: 0.0 }
    }

    /// The cycles lost by `accesses` that were spread over `cycles`, in which `beats` passed.
    #[inline]
    pub(crate) fn stall(&mut self, accesses: u32, cycles: u32, beats: u32) -> u64 {
        let taken = beats.min(cycles) as f32 * self.banks_per_beat;
        self.carried += accesses as f32 * taken / (cycles as f32 - taken);
        let whole = self.carried as u32;
        self.carried -= whole as f32;
        whole.into()
    }
}
