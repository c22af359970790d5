//! Kernels' requests to accelerators: past a gate that holds their cores back, into the datapath, and out again.

use fairlane_accel::Outcome;
use fairlane_nic::{Request, Route, Transfer};
use fairlane_sched::ComputePolicy;

use crate::datapath::Gate;
use crate::engine::Command;
use crate::io::COMMANDS;
use crate::sim::Sim;
use crate::slot::{Blocked, Next};

/// A request that is in the datapath.
#[derive(Clone, Copy)]
pub(crate) struct Queued {
    request: Request,
    /// `None` once it has been given up.
    outcome: Option<Outcome>,
    called: u64,
    item: usize,
}

impl Sim<'_> {
    /// Queues the slot's request, or makes the slot wait until it may.
    #[inline(never)]
    pub(crate) fn issue_request(&mut self, index: usize) {
        let (chip, slot) = (&mut self.chip, &mut self.slots[index]);
        slot.next = Next::Request;
        let Some(free) = chip.free_command(slot) else { return };
        let (tenant, request, now) = (slot.run.job.tenant(), slot.run.request.expect("it has made one"), chip.now);
        let datapath = chip.datapath.as_mut().expect("there is an accelerator");
        let (asker, mut gate) = (datapath.asker(tenant, request.accelerator), None);
        if let Some(tokens) = &mut datapath.gates[request.accelerator] {
            let held = self.held.entry(asker.stream).or_default();
            if slot.gate.replace(asker.stream).is_none() {
                held.push_back(index);
            }
            if held[0] != index {
                return chip.block(slot, Blocked::Gate);
            }
            let share = usize::from(chip.lane_of[tenant]);
            let own_core = (self.policy == ComputePolicy::Static).then(|| slot.core - self.partitions[share].start);
            match tokens.ask(asker, own_core, now) {
                Ok(bucket) => gate = Some((tokens, bucket)),
                Err(wait_cycles) => {
                    slot.clock = now.saturating_add(wait_cycles);
                    return chip.schedule(slot);
                }
            }
        }
        let (outcome, bytes) = (chip.nic.perform(&mut slot.run, &request), request.lengths.input);
        let seconds = self.scenario.accelerators[request.accelerator].curve.seconds(outcome.work_bytes);
        let cycles = Gate::cycles(chip.device.clock.0, seconds);
        if let Some((gate, bucket)) = gate {
            gate.charge((asker, bucket), bytes, cycles, now);
        }
        let (command, called) = (index * COMMANDS + free, slot.call.map_or(now, |(_, since)| since));
        let item = datapath.request((asker, command, &slot.run.job), (bytes, cycles), (called, now));
        chip.datapath_due = now;
        chip.requests[command] = Some(Queued { request, outcome: Some(outcome), called, item });
        chip.commands[index][free] = Command::new(Transfer::whole(Route::Accelerator, 0), slot.handle, 0);
        slot.clock += u64::from(chip.device.local_dma.issue_cycles);
        slot.commands = slot.commands.max(free + 1);
        self.leave_gate(index);
        self.chip.proceed(&mut self.slots[index]);
    }

    /// If the slot is held at a gate, it gives up its place there.
    pub(crate) fn leave_gate(&mut self, index: usize) {
        let Some(held) = self.slots[index].gate.take().and_then(|stream| self.held.get_mut(&stream)) else { return };
        held.remove(held.iter().position(|&slot| slot == index).expect("it is held there"));
        if let Some(next) = held.front().map(|&next| &mut self.slots[next]).filter(|next| next.blocked == Blocked::Gate)
        {
            (next.blocked, next.clock) = (Blocked::No, next.clock.max(self.chip.now));
            self.chip.schedule(next);
        }
    }

    /// The datapath has done with a request in cycle `ends`. Gives the end of its command, which took a while to get there.
    pub(crate) fn end_request(&mut self, command: usize, ends: u64) -> u64 {
        let Queued { request, outcome, called, .. } = self.chip.requests[command].take().expect("it was queued");
        let ends = ends + u64::from(self.chip.device.local_dma.issue_cycles);
        if let Some(outcome) = outcome.filter(|_| ends <= self.end) {
            let tenant = self.slots[command / COMMANDS].run.job.tenant();
            let (requests, warmup_end) = self.chip.nic.requests(tenant, request.accelerator);
            requests.add(request.lengths.input, outcome, (called, ends), ends >= warmup_end);
        }
        ends
    }
}

impl crate::chip::Chip<'_> {
    /// Gives up the slot's requests.
    pub(crate) fn cancel_requests(&mut self, slot: usize) {
        let Some(datapath) = &mut self.datapath else { return };
        for queued in self.requests[slot * COMMANDS..][..COMMANDS].iter_mut().flatten() {
            queued.outcome = None;
            datapath.cancel(queued.item);
        }
    }
}
