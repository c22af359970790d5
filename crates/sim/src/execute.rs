//! A handler's way from its first instruction to its end, slice by slice.

use fairlane_kernel::{Stop, Usage};
use fairlane_nic::{Call, Stall, Violation};

use crate::contention::{Playout, busiest_bank};
use crate::sim::Sim;
use crate::slot::{Blocked, Next};

/// A slice that starts this soon runs without waiting for its own event. That is the common case: just after a
/// dispatch, or after a command has been granted.
const RUN_AHEAD_CYCLES: u64 = 64;

impl Sim<'_> {
    /// The slot's event has come.
    #[inline]
    pub(crate) fn attend_slot(&mut self, index: usize) {
        let slot = &self.slots[index];
        if let Next::Release = slot.next {
            self.release(index);
            return self.dispatch();
        } else if slot.is_overdue() {
            return self.stop_overdue(index);
        } else if slot.playout.steps > 0 {
            self.step(index);
            return self.schedule(index);
        } else if slot.l1_accesses > 0 && self.stall_for_dma(index) {
            return self.schedule(index);
        }
        let next = self.slots[index].next;
        match next {
            Next::Resume => self.proceed(index),
            Next::Call => self.call(index),
            Next::Issue => self.issue(index),
            Next::Return if self.waits_for_predecessor(index) => {}
            Next::Return => self.end(index),
            Next::Fault(fault) => self.abort(index, &Violation::Instruction(fault.cause), fault.pc),
            Next::Idle | Next::Release => unreachable!("an idle slot has no event"),
        }
    }

    /// Runs the handler on from the slot's clock, until it needs an event.
    #[inline]
    pub(crate) fn proceed(&mut self, index: usize) {
        loop {
            let slot = &mut self.slots[index];
            slot.next = Next::Resume;
            if slot.clock > self.now + RUN_AHEAD_CYCLES || slot.clock >= slot.deadline {
                break;
            }
            if let Some((stall, since)) = slot.call.take() {
                self.nic.stall(&slot.run, stall, slot.clock - since);
            }
            self.run_slice(index);
            // Waiting for its own command is no business of other cores', so it needs no event.
            let slot = &self.slots[index];
            let (Next::Call, 0, Call::Wait { command }) = (slot.next, slot.playout.steps, Call::of(&slot.run.hart))
            else {
                break;
            };
            if !self.wait(index, command) {
                return;
            }
        }
        self.schedule(index);
    }

    #[inline]
    fn run_slice(&mut self, index: usize) {
        let (slot, device) = (&mut self.slots[index], self.device);
        let (program, cluster) = (&self.programs[slot.program], &mut self.clusters[slot.cluster]);
        let budget_cycles = (slot.deadline - slot.clock).min(program.slice_cycles.into()) as u32;
        let (stop, mut usage) = self.nic.execute(&mut slot.run, budget_cycles);
        slot.next = match stop {
            Stop::Yielded => Next::Resume,
            Stop::Call => Next::Call,
            Stop::Returned => Next::Return,
            Stop::Fault(fault) => Next::Fault(fault),
        };
        if let misses @ 1.. = cluster.cache.fetch(&program.lines, slot.run.hart.fetched_lines()) {
            let cycles = misses * device.instruction_cache.miss_cycles;
            usage.cycles += cycles;
            self.nic.stall(&slot.run, Stall::Fetch, cycles.into());
        }
        if slot.l1_accesses == 0 {
            slot.l1_since = (slot.clock, cluster.l1.beats);
        }
        slot.l1_accesses += usage.l1_accesses;
        let counts = (program.holds_banks && usage.l1_accesses > 0).then(|| slot.run.hart.bank_cycles());
        let bank = counts
            .and_then(|counts| busiest_bank(counts, device.l1_banks as usize, usage.cycles, device.cores_per_cluster));
        self.spend(index, &usage, bank);
    }

    /// Moves the slot's clock over `usage`, or leaves that to be played out.
    #[inline]
    pub(crate) fn spend(&mut self, index: usize, usage: &Usage, busiest_bank: Option<(usize, u32)>) {
        let slot = &mut self.slots[index];
        match Playout::new(usage, busiest_bank, self.device.l2_port, self.cores.len() as u32) {
            None => slot.clock += u64::from(usage.cycles),
            Some(playout) => {
                slot.playout = playout;
                // A place in a queue can only be taken now: taken ahead, it would hold up those that come sooner.
                if slot.clock <= self.now {
                    self.step(index);
                }
            }
        }
    }

    fn step(&mut self, index: usize) {
        let (slot, device) = (&mut self.slots[index], self.device);
        let demand = slot.playout.step();
        let (rivals, [_, stores, atomics]) = (self.cores.len() as u32 - 1, demand.port_accesses);
        // Atomics travel as writes, so a store waits behind them, though it takes none of their time.
        let behind_atomics =
            if atomics > 0 { 0 } else { self.l2_port[2].wait(slot.clock, stores, device.l2_port[2], rivals) };
        let (mut port_wait, mut bank_wait) = (behind_atomics, 0);
        for kind in (0..3).filter(|&kind| demand.port_accesses[kind] > 0) {
            port_wait +=
                self.l2_port[kind].reserve(slot.clock, demand.port_accesses[kind], device.l2_port[kind], rivals);
        }
        if demand.bank_cycles > 0 {
            let bank = &mut self.clusters[slot.cluster].banks[slot.playout.bank];
            bank_wait = bank.reserve(slot.clock, demand.bank_cycles, 1, device.cores_per_cluster - 1);
        }
        slot.clock += u64::from(demand.cycles) + port_wait + bank_wait;
        // A lock call's time is all counted as that.
        if port_wait + bank_wait > 0 && slot.call.is_none() {
            self.nic.stall(&slot.run, Stall::L2, port_wait);
            self.nic.stall(&slot.run, Stall::L1, bank_wait);
        }
    }

    /// Adds what DMA into and out of L1 has cost the slot's accesses there, and says whether that was anything.
    #[inline]
    fn stall_for_dma(&mut self, index: usize) -> bool {
        let slot = &mut self.slots[index];
        let (l1, accesses) = (&mut self.clusters[slot.cluster].l1, std::mem::take(&mut slot.l1_accesses));
        let (cycles, beats) = (slot.clock - slot.l1_since.0, l1.beats - slot.l1_since.1);
        let stall_cycles =
            if beats == 0 { 0 } else { l1.stall(accesses, cycles.clamp(1, u32::MAX.into()) as u32, beats as u32) };
        if stall_cycles > 0 {
            slot.clock += stall_cycles;
            if slot.call.is_none() {
                self.nic.stall(&slot.run, Stall::L1, stall_cycles);
            }
        }
        stall_cycles > 0
    }

    /// Puts the slot's next event in the calendar. An end is attended to when its packet can be released.
    #[inline]
    pub(crate) fn schedule(&mut self, index: usize) {
        let slot = &self.slots[index];
        let delay = if slot.is_ending() || slot.is_overdue() { self.device.dispatch.release_cycles.into() } else { 0 };
        self.calendar.insert(index, (slot.clock.min(slot.deadline) + delay).max(self.now), self.now);
    }

    /// The slot has no event until something else gives it one, or the watchdog does.
    #[inline]
    pub(crate) fn block(&mut self, index: usize, on: Blocked) {
        self.slots[index].blocked = on;
        self.watchdog = self.watchdog.min(self.slots[index].deadline);
    }

    /// A handler can neither issue a command nor end while its core's job before still has commands in flight.
    /// That holds only within a tenant, so that no tenant can stall another.
    #[inline]
    pub(crate) fn waits_for_predecessor(&mut self, index: usize) -> bool {
        let tenant = |slot: usize| self.slots[slot].run.job.tenant();
        let waits =
            self.cores[self.slots[index].core].draining.is_some_and(|before| tenant(before.into()) == tenant(index));
        if waits {
            self.block(index, Blocked::Predecessor);
        }
        waits
    }

    /// Gives an event to each blocked handler that has met its limit.
    pub(crate) fn run_watchdog(&mut self) {
        self.watchdog = u64::MAX;
        for index in 0..self.slots.len() {
            let slot = &mut self.slots[index];
            if matches!(slot.blocked, Blocked::No | Blocked::Draining) {
                continue;
            } else if slot.deadline > self.now {
                self.watchdog = self.watchdog.min(slot.deadline);
            } else {
                (slot.blocked, slot.next, slot.clock) = (Blocked::No, Next::Resume, slot.deadline);
                self.schedule(index);
            }
        }
    }

    #[cold]
    fn stop_overdue(&mut self, index: usize) {
        let slot = &mut self.slots[index];
        slot.clock = slot.deadline;
        let pc = match slot.next {
            Next::Fault(fault) => fault.pc,
            _ if slot.call.is_some() || matches!(slot.next, Next::Call) => slot.run.hart.pc() - 4,
            Next::Return => self.nic.entry(&slot.run),
            _ => slot.run.hart.pc(),
        };
        let violation = self.nic.limit_met(&slot.run, slot.deadline - slot.started);
        self.abort(index, &violation, pc);
    }

    #[cold]
    pub(crate) fn abort(&mut self, index: usize, violation: &Violation, pc: u32) {
        let slot = &mut self.slots[index];
        if let Some((stall, since)) = slot.call.take() {
            self.nic.stall(&slot.run, stall, slot.clock.saturating_sub(since));
        }
        (slot.playout, slot.l1_accesses) = (Playout::default(), 0);
        self.nic.fault(&mut slot.run, violation, pc, self.now);
        self.events_waiting = true;
        self.end(index);
    }
}
