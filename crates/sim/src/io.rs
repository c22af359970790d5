//! Commands: from a core, through an engine, and back to whoever waits for them.

use fairlane_nic::{Resource, Route, Stall};
use fairlane_report::{Decision, Scheduled, Step, Track};

use crate::chip::Chip;
use crate::datapath::Owner;
use crate::engine::Command;
use crate::sim::Sim;
use crate::slot::{Blocked, Next, Slot};

/// The engines. After these come each cluster's own.
pub(crate) const EGRESS: usize = 0;
pub(crate) const TO_HOST: usize = 1;
pub(crate) const FROM_HOST: usize = 2;
pub(crate) const LOCAL: usize = 3;

/// Each slot has room for this many commands, of which the device lets it use some.
pub(crate) const COMMANDS: usize = 8;

/// Commands may go on for this long after their handler, however low its limit: a busy engine is not its fault.
const DRAIN_GRACE_CYCLES: u64 = 1 << 15;

#[inline]
pub(crate) fn stall_of(route: Route) -> Stall {
    match route {
        Route::Egress => Stall::Egress,
        Route::Accelerator => Stall::Accelerator,
        _ => Stall::Dma,
    }
}

#[inline]
fn resource_of(engine: usize) -> Resource {
    if engine == EGRESS { Resource::Egress } else { Resource::Dma }
}

fn track_of(engine: usize) -> Track {
    match engine {
        EGRESS => Track::Egress,
        TO_HOST => Track::DmaToHost,
        FROM_HOST => Track::DmaFromHost,
        _ => Track::Cluster((engine - LOCAL) as u32),
    }
}

impl Sim<'_> {
    /// Issues the next command of the slot's transfer: all of it, unless the core does the fragmenting.
    #[inline]
    pub(crate) fn issue(&mut self, index: usize) {
        let Some(engine) = self.chip.submit(&mut self.slots[index]) else { return };
        if !self.chip.engines[engine].is_due {
            self.serve(engine);
        }
        let slot = &mut self.slots[index];
        if slot.transfer.is_done() { self.chip.proceed(slot) } else { self.chip.schedule(slot) }
    }

    /// Grants what the engine can now, and comes back when it can grant more.
    #[inline(never)]
    pub(crate) fn serve(&mut self, index: usize) {
        let chip = &mut self.chip;
        let (engine, now) = (&mut chip.engines[index], chip.now);
        if engine.crosses && chip.datapath.as_ref().is_some_and(|datapath| !datapath.has_room(index)) {
            return engine.is_due = false;
        }
        let crosses = engine.crosses;
        let mut piece = (engine.free_at <= now).then(|| engine.grant(chip.commands.as_flattened_mut(), now)).flatten();
        if piece.is_none() && engine.free_at <= now {
            // It is left out of the calendar, so that another share's command is served at once.
            engine.is_due = false;
            self.cap_lifts =
                engine.shaping.as_ref().and_then(|shaping| shaping.shaper.next_release()).unwrap_or(u64::MAX);
            return;
        }
        if let Some(piece) = piece.as_ref().filter(|_| index == EGRESS) {
            engine.free_at = engine.free_at.max(chip.wire.pace(piece, now));
        }
        engine.is_due = engine.queued > 0;
        if engine.is_due {
            chip.calendar.insert(self.slots.len() + index, engine.free_at, now);
        }
        let Some(piece) = &mut piece else { return };
        let slot = &mut self.slots[piece.command / COMMANDS];
        let tenant = slot.run.job.tenant();
        chip.nic.record(|| {
            let queue = chip.lane_of[tenant].into();
            let (last, cost) = (Some(engine.is_empty(queue)), Some(piece.bytes.max(chip.device.beat).into()));
            let (resource, event) = (Scheduled::Egress, Step::Dispatch);
            (index == EGRESS).then(|| Decision {
                cycle: now,
                resource,
                event,
                queue,
                last,
                cost,
                ..Decision::default()
            })
        });
        chip.nic
            .trace(|clock| slot.run.job.span(track_of(index), now..now + u64::from(piece.beats), piece.bytes, clock));
        if index != EGRESS {
            chip.nic.charge(tenant, Resource::Dma, piece.bytes.into());
        } else if let Some(bytes) = piece.packet_bytes {
            piece.arrives = chip.wire.send(bytes, piece.arrives);
            chip.nic.transmit(&mut slot.run, piece.arrives);
            chip.nic.charge(tenant, Resource::Egress, bytes.into());
        }
        chip.clusters[slot.cluster].l1.beats += u64::from(piece.beats);
        if piece.is_last {
            chip.nic.set_waiting(tenant, resource_of(index), false, now);
        }
        if let Some(datapath) = chip.datapath.as_mut().filter(|_| crosses) {
            datapath.cross(index, piece, &slot.run.job, now);
            chip.datapath_due = now;
        } else if piece.is_last {
            chip.commands.as_flattened_mut()[piece.command].ends = piece.arrives;
            chip.unblock(slot);
        }
    }

    /// Lets the datapath go on, to `last_cycle` at most, and tells those whose commands it has ended.
    #[inline(never)]
    pub(crate) fn attend_datapath(&mut self, last_cycle: u64) {
        let Some(datapath) = &mut self.chip.datapath else { return };
        self.chip.now = self.chip.now.max(datapath.advance(last_cycle, &mut self.chip.nic));
        self.chip.datapath_due = datapath.due_cycle();
        while let Some((owner, ends)) = self.chip.datapath.as_mut().and_then(|datapath| datapath.ended.pop_front()) {
            let ended = match owner {
                Owner::Request(command) => Some((command, self.end_request(command, ends))),
                Owner::Engine(index, last) => {
                    if !self.chip.engines[index].is_due && self.chip.engines[index].queued > 0 {
                        self.serve(index);
                    }
                    last.map(|(command, arrives)| (command, arrives.max(ends)))
                }
                Owner::QueuePair(_) => None,
            };
            if let Some((command, ends)) = ended {
                self.chip.commands.as_flattened_mut()[command].ends = ends;
                self.chip.unblock(&mut self.slots[command / COMMANDS]);
            }
        }
    }
}

impl Chip<'_> {
    #[inline(always)]
    pub(crate) fn commands_of(&self, slot: &Slot) -> &[Command] {
        &self.commands[slot.index][..slot.commands.min(COMMANDS)]
    }

    /// A place for the slot's next command. Without one, the slot is made to wait.
    #[inline(always)]
    pub(crate) fn free_command(&mut self, slot: &mut Slot) -> Option<usize> {
        if self.waits_for_predecessor(slot) {
            return None;
        }
        let (used, now) = (self.commands_of(slot), self.now);
        let unused = (used.len() < self.device.calls.commands as usize).then_some(used.len());
        let free = used.iter().position(|command| command.ends <= now).or(unused);
        if free.is_none() {
            self.wait_for_room(slot);
        }
        free
    }

    /// Queues the slot's next command and gives its engine, or makes the slot wait until it can.
    #[inline]
    fn submit(&mut self, slot: &mut Slot) -> Option<usize> {
        let (free, now) = (self.free_command(slot)?, self.now);
        let transfer = match self.software_fragmenter {
            Some(fragmenter) => slot.transfer.split_off(fragmenter),
            None => std::mem::take(&mut slot.transfer),
        };
        let index = match transfer.route {
            Route::Egress => EGRESS,
            Route::ToHost => TO_HOST,
            Route::FromHost => FROM_HOST,
            Route::Local | Route::Accelerator => LOCAL + slot.cluster,
        };
        let (engine, tenant) = (&mut self.engines[index], slot.run.job.tenant());
        let setup_cycles = if slot.commands == 0 && index < LOCAL { self.device.calls.setup_cycles } else { 0 };
        let issue_cycles = setup_cycles + engine.timing.issue_cycles;
        (slot.clock, slot.commands) = (slot.clock + u64::from(issue_cycles), slot.commands.max(free + 1));
        let command = Command::new(transfer, slot.handle, issue_cycles);
        let lane = self.lane_of[tenant].into();
        if index == EGRESS {
            let wake = Decision { cycle: now, resource: Scheduled::Egress, queue: lane, ..Decision::default() };
            self.nic.record(|| engine.is_empty(lane).then_some(wake));
        }
        engine.submit(
            (lane, slot.core),
            (slot.index * COMMANDS + free, command),
            self.commands.as_flattened_mut(),
            now,
        );
        self.nic.set_waiting(tenant, resource_of(index), true, now);
        Some(index)
    }

    fn wait_for_room(&mut self, slot: &mut Slot) {
        match self.commands_of(slot).iter().map(|command| command.ends).min() {
            Some(u64::MAX) | None => self.block(slot, Blocked::Room),
            Some(ends) => {
                (slot.blocked, slot.clock) = (Blocked::No, slot.clock.max(ends));
                self.schedule(slot);
            }
        }
    }

    /// One of the slot's commands now has a known end.
    #[inline]
    pub(crate) fn unblock(&mut self, slot: &mut Slot) {
        match slot.blocked {
            Blocked::No | Blocked::Predecessor | Blocked::Gate => {}
            Blocked::Handle(handle) => {
                if self.wait_until(slot, handle, self.end_of(slot, handle).0) {
                    self.proceed(slot);
                }
            }
            Blocked::Room => self.wait_for_room(slot),
            Blocked::Draining => self.drain(slot),
        }
    }

    /// When the commands with `handle` end, which is 0 if there is none, and what waiting for them counts as.
    #[inline(always)]
    pub(crate) fn end_of(&self, slot: &Slot, handle: u32) -> (u64, Stall) {
        let mut found = (0, Stall::Call);
        for command in self.commands_of(slot) {
            if command.handle == handle {
                found = (found.0.max(command.ends), stall_of(command.transfer.route));
            }
        }
        found
    }

    /// Moves the slot's clock past the commands with `handle`, or blocks it and gives `false`.
    #[inline(always)]
    pub(crate) fn wait_until(&mut self, slot: &mut Slot, handle: u32, ends: u64) -> bool {
        if ends == u64::MAX {
            self.block(slot, Blocked::Handle(handle));
        } else {
            (slot.blocked, slot.clock) = (Blocked::No, ends.max(slot.clock + u64::from(self.device.calls.wait_cycles)));
        }
        ends != u64::MAX
    }

    /// The slot's handler has ended. Its packet is released when its commands have too.
    pub(crate) fn drain(&mut self, slot: &mut Slot) {
        let ends = self.commands_of(slot).iter().map(|command| command.ends).fold(slot.ended, u64::max);
        slot.next = Next::Release;
        if ends == u64::MAX {
            slot.deadline = slot.deadline.max(slot.ended + DRAIN_GRACE_CYCLES);
            self.block(slot, Blocked::Draining);
        } else {
            slot.blocked = Blocked::No;
            self.calendar.insert(
                slot.index,
                self.now.max(ends + u64::from(self.device.dispatch.release_cycles)),
                self.now,
            );
        }
    }
}
