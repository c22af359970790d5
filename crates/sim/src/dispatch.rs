//! A job's way to a core and away from it: the choice of a cluster, the copy into L1, and the release.

use fairlane_kernel::BANKS;
use fairlane_nic::{Resource, Stall, Ticket};
use fairlane_report::Track;
use fairlane_sched::ComputePolicy;

use crate::chip::Chip;
use crate::io::{EGRESS, LOCAL, stall_of};
use crate::sim::Sim;
use crate::slot::{Blocked, Next, Slot};

impl Sim<'_> {
    /// Fills free slots for as long as the scheduler has jobs for them.
    #[inline(always)]
    pub(crate) fn dispatch(&mut self) {
        while self.free_slots > 0 && self.chip.nic.has_job() && self.dispatch_one() {}
    }

    #[inline(never)]
    fn dispatch_one(&mut self) -> bool {
        let Some(ticket) = self.chip.nic.dispatch(self.chip.now) else { return false };
        let tenant = ticket.job.tenant();
        if self.policy == ComputePolicy::Static {
            let is_free =
                |core: &usize| self.chip.cores[*core].slot.is_none() && self.chip.cores[*core].draining.is_none();
            let core = self.partitions[usize::from(self.chip.lane_of[tenant])].clone().find(is_free);
            self.place_on(ticket, core.expect("it holds fewer jobs than cores"));
            return true;
        }
        let cluster = self.choose_cluster(tenant);
        let index = self.place(ticket, cluster);
        let cluster = &mut self.chip.clusters[cluster];
        if cluster.idle_cores == 0 {
            cluster.waiting.push_back(index);
            self.chip.nic.prepare(&self.slots[index].run.job, self.slots[index].cluster);
        } else {
            let core = cluster.first_core + cluster.idle_cores.trailing_zeros() as usize;
            self.start(index, core);
        }
        true
    }

    /// The tenant's home cluster if that has room, and otherwise the least loaded. Under `fair`, room means an idle
    /// core, so that no packet waits in one cluster while another's cores idle.
    #[inline]
    fn choose_cluster(&self, tenant: usize) -> usize {
        if self.free_slots == 1 && self.chip.clusters[self.last_freed_cluster].free_slots != 0 {
            return self.last_freed_cluster;
        }
        let (is_fair, clusters) = (self.policy == ComputePolicy::Fair, &self.chip.clusters);
        let home = usize::from(self.home_of[tenant]);
        if clusters[home].free_slots != 0 && (!is_fair || clusters[home].idle_cores != 0) {
            return home;
        }
        // A full cluster has the highest load, and the low byte breaks ties.
        let ranks = clusters.iter().zip(0..).map(|(cluster, index)| {
            u32::from(cluster.free_slots == 0 || is_fair && cluster.idle_cores == 0) << 16 | cluster.load << 8 | index
        });
        (ranks.fold(u32::MAX, u32::min) & 0xff) as usize
    }

    /// Gives the job a slot, and copies its packet there.
    #[inline(always)]
    fn place(&mut self, ticket: Ticket, cluster_index: usize) -> usize {
        let (chip, job) = (&mut self.chip, &ticket.job);
        let (cluster, timing) = (&mut chip.clusters[cluster_index], &chip.device.dispatch);
        let index = cluster.first_slot + cluster.free_slots.trailing_zeros() as usize;
        cluster.free_slots &= cluster.free_slots - 1;
        cluster.load += 1;
        self.free_slots -= 1;
        let dma = &mut chip.engines[LOCAL + cluster_index];
        let beats = dma.beats(job.packet.size);
        cluster.l1.beats += u64::from(beats);
        let chosen = chip.now.max(job.arrival + u64::from(timing.inbound_cycles + beats));
        let read = chosen.max(chip.packet_port_free_at);
        chip.packet_port_free_at = read + u64::from(beats);
        let slot = &mut self.slots[index];
        slot.received = job.arrival + chip.wire.cycles(job.packet.size);
        // On a slow link, it is the packet's last byte that the copy has to wait for.
        let (moved, track) = (dma.occupy(read, beats), Track::Cluster(cluster_index as u32));
        chip.nic.trace(|clock| job.span(track, moved - u64::from(beats)..moved, job.packet.size, clock));
        let copied = moved.max(slot.received) + u64::from(timing.copy_cycles);
        slot.clock = copied.max(chosen + u64::from(timing.decision_cycles));
        if timing.choice_cycles != 0 && chip.nic.has_job_of_another(job.tenant()) {
            slot.clock += u64::from(timing.choice_cycles);
        }
        slot.run.assign(ticket);
        index
    }

    #[inline(never)]
    fn place_on(&mut self, ticket: Ticket, core: usize) {
        let index = self.place(ticket, core / self.chip.device.cores_per_cluster as usize);
        self.start(index, core);
    }

    #[inline]
    fn start(&mut self, index: usize, core: usize) {
        self.chip.start(&mut self.slots[index], core, self.just_freed == core);
    }

    /// The slot's handler ended at its clock. Its core goes to the next job.
    #[inline(never)]
    pub(crate) fn end(&mut self, index: usize) {
        let (chip, slot) = (&mut self.chip, &mut self.slots[index]);
        let (ended, core_index, cluster_index) = (slot.clock, slot.core, slot.cluster);
        chip.charge_core(slot, ended);
        slot.ended = ended;
        // A call that faults is met when it is made, a little before its release is due.
        let is_over = chip.now >= ended + u64::from(chip.device.dispatch.release_cycles)
            && chip.commands_of(slot).iter().all(|command| command.ends <= ended);
        let (core, cluster) = (&mut chip.cores[core_index], &mut chip.clusters[cluster_index]);
        (core.slot, core.free_at) = (None, ended + u64::from(chip.device.dispatch.turnaround_cycles));
        cluster.idle_cores |= 1 << (core_index - cluster.first_core);
        if is_over {
            self.release(index, ended);
        } else {
            core.draining = Some((index as u16, slot.run.job.tenant() as u16));
            chip.drain(slot);
        }
        self.just_freed = core_index;
        self.hand_over(cluster_index, core_index);
        self.dispatch();
        if self.policy == ComputePolicy::Fair && self.chip.cores[core_index].slot.is_none() {
            self.take_from_elsewhere(cluster_index, core_index);
        }
        self.just_freed = usize::MAX;
    }

    /// Starts the packet that waits in the cluster, unless the scheduler has a better claim to the core.
    #[inline]
    fn hand_over(&mut self, cluster: usize, core: usize) {
        let (cluster, nic) = (&mut self.chip.clusters[cluster], &mut self.chip.nic);
        let Some(&waiting) = cluster.waiting.front() else { return };
        if cluster.free_slots != 0
            && let Some(ticket) = nic.overtake(&self.slots[waiting].run, self.chip.now)
        {
            self.place_on(ticket, core);
        } else {
            cluster.waiting.pop_front();
            self.start(waiting, core);
        }
    }

    /// Moves a packet that waits in another cluster to a core that would otherwise idle.
    #[inline]
    fn take_from_elsewhere(&mut self, cluster: usize, core: usize) {
        if self.chip.clusters[cluster].free_slots != 0
            && let Some(index) = self.chip.clusters.iter_mut().find_map(|other| other.waiting.pop_front())
        {
            self.free(index);
            self.place_on(self.slots[index].run.ticket(), core);
        }
    }

    /// The slot's commands have ended, after its handler.
    pub(crate) fn finish_draining(&mut self, index: usize) {
        let (chip, slot) = (&mut self.chip, &self.slots[index]);
        let over = chip.now.saturating_sub(chip.device.dispatch.release_cycles.into()).max(slot.ended);
        if let Some(last) = chip.commands_of(slot).iter().max_by_key(|command| command.ends) {
            chip.nic.drained(&slot.run, stall_of(last.transfer.route), over - slot.ended);
        }
        let core = &mut chip.cores[slot.core];
        if core.draining.take_if(|draining| usize::from(draining.0) == index).is_some()
            && let Some(successor) = core.slot
        {
            let successor = &mut self.slots[usize::from(successor)];
            successor.has_predecessor = false;
            if successor.blocked == Blocked::Predecessor {
                if successor.call.is_none() {
                    chip.nic.stall(&successor.run, Stall::Call, over.saturating_sub(successor.clock));
                }
                (successor.blocked, successor.clock) = (Blocked::No, successor.clock.max(over));
                chip.schedule(successor);
            }
        }
        self.release(index, over);
        self.dispatch();
    }

    /// The job was `over`, with its commands.
    #[inline(always)]
    fn release(&mut self, index: usize, over: u64) {
        let (slot, now) = (&mut self.slots[index], self.chip.now);
        let tenant = slot.run.job.tenant();
        if let Some(held) = self.chip.engines[EGRESS].is_held(self.chip.lane_of[tenant].into(), now) {
            self.chip.nic.pace(tenant, held, now);
        }
        // The scheduler counts a slot that is held for I/O as a core, or a flood of sends could take every slot.
        self.chip.nic.finish(
            &mut slot.run,
            (slot.started, slot.ended, slot.core as u32),
            over - slot.held_from,
            self.chip.now,
        );
        self.free(index);
        self.last_activity = self.chip.now;
    }

    #[inline(always)]
    fn free(&mut self, index: usize) {
        let slot = &mut self.slots[index];
        let cluster = &mut self.chip.clusters[slot.cluster];
        cluster.free_slots |= 1 << (index - cluster.first_slot);
        cluster.load -= 1;
        (self.free_slots, self.last_freed_cluster, slot.next) = (self.free_slots + 1, slot.cluster, Next::Idle);
    }
}

impl Chip<'_> {
    /// Gives the slot's job a core, which may have come free `just_now`.
    #[inline(never)]
    fn start(&mut self, slot: &mut Slot, core_index: usize, just_now: bool) {
        let (core, cluster, job) = (&mut self.cores[core_index], &mut self.clusters[slot.cluster], &slot.run.job);
        let (in_cluster, tenant) = (core_index - cluster.first_core, job.tenant());
        cluster.idle_cores &= !(1 << in_cluster);
        core.slot = Some(slot.index as u16);
        slot.has_predecessor = core.draining.is_some_and(|(_, its_tenant)| usize::from(its_tenant) == tenant);
        let started = slot.clock.max(core.free_at).max(self.now);
        // A packet that was waiting for this core holds it from the moment that it came free, turnaround and all.
        // Otherwise a flood of tiny jobs would take cores that nobody was charged for.
        let was_waiting = slot.received + u64::from(self.device.dispatch.inbound_cycles) < self.now;
        let held_from = if was_waiting && just_now { self.now } else { started };
        let first_bank = (cluster.ring_words % BANKS as u32) as u8;
        cluster.ring_words = cluster.ring_words.wrapping_add(job.packet.size.next_multiple_of(64) / 4);
        let allowed_cycles =
            self.nic.start(&mut slot.run, (slot.cluster as u32, in_cluster as u32), first_bank, held_from);
        (slot.clock, slot.started, slot.deadline, slot.ended) = (started, started, started + allowed_cycles, u64::MAX);
        (slot.held_from, slot.charged_until, slot.commands, slot.handle) = (held_from, held_from, 0, 0);
        (slot.core, slot.has_yielded, slot.code) = (core_index, false, self.programs[slot.run.program()].clone());
        self.proceed(slot);
    }

    /// Charges the slot's tenant for its core, up to `until`.
    #[inline]
    pub(crate) fn charge_core(&mut self, slot: &mut Slot, until: u64) {
        self.nic.charge(slot.run.job.tenant(), Resource::Compute, until.saturating_sub(slot.charged_until));
        slot.charged_until = slot.charged_until.max(until);
    }
}
