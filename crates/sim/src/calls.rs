//! How long kernel calls take.

use fairlane_nic::{Effect, Stall};

use crate::io::stall_of;
use crate::sim::Sim;
use crate::slot::Next;

impl Sim<'_> {
    /// Makes the call that the slot has stopped at.
    #[inline]
    pub(crate) fn call(&mut self, index: usize) {
        let (slot, calls) = (&mut self.slots[index], &self.device.calls);
        let effect = match self.nic.call(&mut slot.run) {
            Ok(effect) => effect,
            Err(violation) => {
                let pc = slot.run.hart.pc() - 4;
                return self.abort(index, &violation, pc);
            }
        };
        let mut enter = |stall| slot.call = slot.call.or(Some((stall, slot.clock)));
        match effect {
            Effect::Transfer(transfer) => {
                enter(stall_of(transfer.route));
                (slot.transfer, slot.handle, slot.next) = (transfer, slot.handle.wrapping_add(1), Next::Issue);
                slot.run.hart.set_result(slot.handle);
                return self.issue(index);
            }
            Effect::Wait(handle) => {
                if !self.wait(index, handle) {
                    return;
                }
            }
            Effect::Test(handle) => {
                let command = self.end_of(index, handle);
                let slot = &mut self.slots[index];
                slot.call = Some((command.map_or(Stall::Call, |command| stall_of(command.1)), slot.clock));
                slot.run.hart.set_result(command.is_none_or(|command| command.0 <= slot.clock).into());
                slot.clock += u64::from(calls.wait_cycles);
            }
            Effect::Atomic { address, again } => {
                enter(Stall::Lock);
                let mut usage = slot.run.hart.atomic_usage(address);
                usage.cycles +=
                    u32::from(self.device.pipeline.load_use_cycles) + if again { calls.lock_retry_cycles } else { 0 };
                self.spend(index, &usage, None);
                if again || self.slots[index].playout.steps > 0 {
                    self.slots[index].next = if again { Next::Call } else { Next::Resume };
                    return self.schedule(index);
                }
            }
            Effect::Sleep(cycles) => {
                enter(Stall::Call);
                slot.clock += u64::from(cycles.max(1));
            }
            Effect::Printed(bytes) => {
                enter(Stall::Call);
                slot.clock += u64::from(calls.print_cycles + bytes * calls.print_byte_cycles);
            }
        }
        self.proceed(index);
    }

    /// Begins a wait for `handle`, and says whether its end is known.
    #[inline]
    pub(crate) fn wait(&mut self, index: usize, handle: u32) -> bool {
        let stall = self.end_of(index, handle).map_or(Stall::Call, |command| stall_of(command.1));
        let slot = &mut self.slots[index];
        (slot.call, slot.next) = (Some((stall, slot.clock)), Next::Resume);
        self.await_handle(index, handle)
    }
}
