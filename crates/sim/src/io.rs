//! Commands: from a core, through an engine, and back to whoever waits for them.

use fairlane_nic::{Resource, Route, Stall};

use crate::engine::Command;
use crate::sim::Sim;
use crate::slot::{Blocked, Next};

/// The engines, and after these each cluster's own.
pub(crate) const EGRESS: usize = 0;
pub(crate) const TO_HOST: usize = 1;
pub(crate) const FROM_HOST: usize = 2;
pub(crate) const LOCAL: usize = 3;

/// Each slot has room for this many commands, of which the device lets it use some.
pub(crate) const COMMANDS: usize = 8;

#[inline]
pub(crate) fn stall_of(route: Route) -> Stall {
    if route == Route::Egress { Stall::Egress } else { Stall::Dma }
}

#[inline]
fn resource_of(engine: usize) -> Resource {
    if engine == EGRESS { Resource::Egress } else { Resource::Dma }
}

impl Sim<'_> {
    #[inline]
    pub(crate) fn commands_of(&self, slot: usize) -> &[Command] {
        &self.commands[slot * COMMANDS..][..self.slots[slot].commands]
    }

    /// Issues the next command of the slot's transfer: all of it, unless the core does the fragmenting.
    #[inline]
    pub(crate) fn issue(&mut self, index: usize) {
        if self.waits_for_predecessor(index) {
            return;
        }
        let (used, now) = (self.commands_of(index), self.now);
        let unused = (used.len() < self.device.calls.commands as usize).then_some(used.len());
        let Some(free) = used.iter().position(|command| command.ends <= now).or(unused) else {
            return self.wait_for_room(index);
        };
        let (is_first, slot) = (used.is_empty(), &mut self.slots[index]);
        slot.commands = slot.commands.max(free + 1);
        let transfer = match self.software_fragmenter {
            Some(fragmenter) => slot.transfer.split_off(fragmenter),
            None => std::mem::take(&mut slot.transfer),
        };
        let engine = match transfer.route {
            Route::Egress => EGRESS,
            Route::ToHost | Route::HostWord => TO_HOST,
            Route::FromHost => FROM_HOST,
            Route::Local => LOCAL + slot.cluster,
        };
        let (command, tenant) = (index * COMMANDS + free, slot.run.job.tenant());
        let setup_cycles = if is_first && engine < LOCAL { self.device.calls.setup_cycles } else { 0 };
        let issue_cycles = setup_cycles + self.engines[engine].timing.issue_cycles;
        self.commands[command] = Command::new(transfer, slot.handle, issue_cycles);
        slot.clock += u64::from(issue_cycles);
        let is_last = slot.transfer.is_done();
        self.engines[engine].submit(self.lane_of[tenant].into(), command, &mut self.commands);
        self.nic.set_waiting(tenant, resource_of(engine), true, now);
        if !self.engines[engine].is_due {
            self.serve(engine);
        }
        if is_last { self.proceed(index) } else { self.schedule(index) }
    }

    fn wait_for_room(&mut self, index: usize) {
        match self.commands_of(index).iter().map(|command| command.ends).min() {
            Some(u64::MAX) | None => self.block(index, Blocked::Room),
            Some(ends) => {
                self.slots[index].clock = self.slots[index].clock.max(ends);
                self.schedule(index);
            }
        }
    }

    /// Grants what the engine can now, and comes back when it can grant more.
    #[inline]
    pub(crate) fn serve(&mut self, index: usize) {
        let (engine, now) = (&mut self.engines[index], self.now);
        if engine.free_at <= now {
            let piece = engine.grant(&mut self.commands, now);
            let slot = &mut self.slots[piece.command / COMMANDS];
            let (tenant, mut ends) = (slot.run.job.tenant(), piece.arrives);
            if index == EGRESS {
                engine.free_at = engine.free_at.max(self.wire.pace(&piece, now));
                if let Some(bytes) = piece.packet_bytes {
                    ends = self.wire.send(bytes, ends);
                    self.nic.transmit(&mut slot.run, ends);
                    self.nic.charge(tenant, Resource::Egress, bytes.into());
                }
            } else {
                self.nic.charge(tenant, Resource::Dma, piece.bytes.into());
            }
            self.clusters[slot.cluster].l1.beats += u64::from(piece.beats);
            if self.commands[piece.command].transfer.is_done() {
                self.commands[piece.command].ends = ends;
                self.nic.set_waiting(tenant, resource_of(index), false, now);
                self.unblock(piece.command / COMMANDS);
            }
        }
        let engine = &mut self.engines[index];
        engine.is_due = engine.queued > 0;
        if engine.is_due {
            self.calendar.insert(self.slots.len() + index, engine.free_at, now);
        }
    }

    /// One of the slot's commands now has a known end.
    #[inline]
    fn unblock(&mut self, index: usize) {
        match self.slots[index].blocked {
            Blocked::No | Blocked::Predecessor => {}
            Blocked::Handle(handle) => {
                if self.await_handle(index, handle) {
                    self.proceed(index);
                }
            }
            Blocked::Room => {
                self.slots[index].blocked = Blocked::No;
                self.wait_for_room(index);
            }
            Blocked::Draining => self.drain(index),
        }
    }

    /// When the commands with `handle` end, and their route; `None` if there is none.
    #[inline]
    pub(crate) fn end_of(&self, index: usize, handle: u32) -> Option<(u64, Route)> {
        let commands = self.commands_of(index).iter().filter(|command| command.handle == handle);
        commands.map(|command| (command.ends, command.transfer.route)).max_by_key(|command| command.0)
    }

    /// Moves the slot's clock past the commands with `handle`, or blocks it and gives `false`.
    #[inline]
    pub(crate) fn await_handle(&mut self, index: usize, handle: u32) -> bool {
        let ends = self.end_of(index, handle).map_or(0, |command| command.0);
        if ends == u64::MAX {
            self.block(index, Blocked::Handle(handle));
            return false;
        }
        let slot = &mut self.slots[index];
        (slot.blocked, slot.clock) = (Blocked::No, ends.max(slot.clock + u64::from(self.device.calls.wait_cycles)));
        true
    }

    /// The slot's handler has ended. Its packet is released when its commands have too.
    pub(crate) fn drain(&mut self, index: usize) {
        let ends = self.commands_of(index).iter().map(|command| command.ends).max().unwrap_or(0);
        let slot = &mut self.slots[index];
        slot.next = Next::Release;
        slot.blocked = if ends == u64::MAX { Blocked::Draining } else { Blocked::No };
        if ends != u64::MAX {
            self.calendar.insert(index, ends + u64::from(self.device.dispatch.release_cycles), self.now);
        }
    }

    /// Sends the next record of the event queue to the host, ahead of every tenant's commands.
    pub(crate) fn deliver_event(&mut self) {
        let engine = &mut self.engines[TO_HOST];
        let arrives =
            engine.occupy(self.now, engine.beats(self.device.event_record)) + u64::from(engine.timing.latency_cycles);
        self.nic.deliver_event(arrives);
        self.next_event_record = self.now + u64::from(self.device.event_interval_cycles);
    }
}
