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
}

impl Port {
    /// Queues `accesses` from `at`, and gives how long they wait. None waits for more than one of each rival's.
    #[inline]
    pub(crate) fn reserve(&mut self, at: u64, accesses: u32, access_cycles: u8, rivals: u32) -> u64 {
        let wait_cycles = self.wait(at, accesses, access_cycles, rivals);
        self.free_at = self.free_at.max(at) + u64::from(accesses) * u64::from(access_cycles);
        wait_cycles
    }

    /// How long they would wait.
    #[inline]
    pub(crate) fn wait(&self, at: u64, accesses: u32, access_cycles: u8, rivals: u32) -> u64 {
        self.free_at.saturating_sub(at).min(u64::from(accesses) * u64::from(u32::from(access_cycles) * rivals))
    }
}

/// A stretch of a handler's time.
#[derive(Clone, Copy, Default)]
pub(crate) struct Demand {
    /// Its length on an idle device.
    pub(crate) cycles: u32,
    pub(crate) port_accesses: [u32; 3],
    /// For which it holds its busiest bank. No other can hold it up for long.
    pub(crate) bank_cycles: u32,
}

/// What is still to be played out of a slice.
#[derive(Clone, Copy, Default)]
pub(crate) struct Playout {
    pub(crate) steps: u32,
    pub(crate) bank: usize,
    /// There are 2 to the power of this steps in all.
    shift: u32,
    whole: Demand,
}

impl Playout {
    /// `port` is the cycles that each kind of access takes of it, and the cores that share it.
    #[inline]
    pub(crate) fn new(
        usage: &Usage,
        (bank, bank_cycles): (usize, u32),
        port: ([u8; 3], u32),
        in_one_step: bool,
    ) -> Self {
        let whole = Demand { cycles: usage.cycles, port_accesses: usage.port_accesses(), bank_cycles };
        // One step will do unless cores like this one could fill a channel.
        let mut steps = bank_cycles / 4;
        for (accesses, cycles) in whole.port_accesses.into_iter().zip(port.0) {
            if u64::from(accesses) * u64::from(u32::from(cycles) * port.1) > usage.cycles.into() {
                steps = steps.max(accesses);
            }
        }
        let steps = if in_one_step { 1 } else { steps.min(MAX_STEPS).next_power_of_two() };
        Self { steps, bank, shift: steps.ilog2(), whole }
    }

    /// Takes the next step.
    #[inline]
    pub(crate) fn step(&mut self) -> Demand {
        self.steps -= 1;
        let (left, whole) = (u64::from(self.steps), &self.whole);
        let part =
            |all: u32| (((u64::from(all) * (left + 1)) >> self.shift) - ((u64::from(all) * left) >> self.shift)) as u32;
        if self.shift == 0 {
            return *whole;
        }
        Demand {
            cycles: part(whole.cycles),
            port_accesses: whole.port_accesses.map(part),
            bank_cycles: part(whole.bank_cycles),
        }
    }
}

/// Clears a slice's counts. Gives its busiest bank, and for how long, if a cluster of such slices would fill that.
#[inline(never)]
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
    let most = if fills(bound) { counts.iter().fold(0, |most, &count| most.max(count as i32)) as u32 } else { 0 };
    let busiest = fills(most).then(|| counts.iter().position(|&count| count == most)).flatten();
    *counts = [0; BANKS];
    busiest.map(|bank| (bank, most))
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
