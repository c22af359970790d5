//! A job's way to a core and away from it: the choice of a cluster, the copy into L1, and the release.

use fairlane_kernel::BANKS;
use fairlane_nic::{Resource, Stall, Ticket};
use fairlane_sched::ComputePolicy;

use crate::io::{LOCAL, stall_of};
use crate::sim::Sim;
use crate::slot::{Blocked, Next};

impl Sim<'_> {
    /// Fills free slots for as long as the scheduler has jobs for them.
    #[inline]
    pub(crate) fn dispatch(&mut self) {
        while self.free_slots > 0
            && let Some(ticket) = self.nic.dispatch(self.now)
        {
            let tenant = ticket.job.tenant();
            if self.policy == ComputePolicy::Static {
                let mut own = self.partitions[usize::from(self.lane_of[tenant])].clone();
                let core = own
                    .find(|&core| self.cores[core].slot.or(self.cores[core].draining).is_none())
                    .expect("it holds fewer jobs than cores");
                self.place_on(ticket, core);
                continue;
            }
            let index = self.place(ticket, self.choose_cluster(tenant));
            let cluster = &mut self.clusters[self.slots[index].cluster];
            if cluster.idle_cores == 0 {
                cluster.waiting.push_back(index);
            } else {
                let core = self.slots[index].cluster * self.device.cores_per_cluster as usize
                    + cluster.idle_cores.trailing_zeros() as usize;
                self.start(index, core);
            }
        }
    }

    /// The tenant's home cluster if that has room, and otherwise the least loaded. Under `fair`, room means an idle
    /// core, so that no packet waits in one cluster while another's cores idle.
    #[inline]
    fn choose_cluster(&self, tenant: usize) -> usize {
        let is_fair = self.policy == ComputePolicy::Fair;
        let home = usize::from(self.home_of[tenant]);
        if self.clusters[home].free_slots != 0 && (!is_fair || self.clusters[home].idle_cores != 0) {
            return home;
        }
        let rank = |index: &usize| {
            let cluster = &self.clusters[*index];
            u32::from(cluster.free_slots == 0) << 9 | u32::from(is_fair && cluster.idle_cores == 0) << 8 | cluster.load
        };
        (0..self.clusters.len()).min_by_key(rank).expect("there is a cluster")
    }

    /// Gives the job a slot, and copies its packet there.
    #[inline]
    fn place(&mut self, ticket: Ticket, cluster_index: usize) -> usize {
        let (cluster, timing, job) = (&mut self.clusters[cluster_index], &self.device.dispatch, &ticket.job);
        let index =
            cluster_index * self.device.slots_per_cluster as usize + cluster.free_slots.trailing_zeros() as usize;
        cluster.free_slots &= cluster.free_slots - 1;
        cluster.load += 1;
        self.free_slots -= 1;
        let dma = &mut self.engines[LOCAL + cluster_index];
        let beats = dma.beats(job.packet.size);
        cluster.l1.beats += u64::from(beats);
        let chosen = self.now.max(job.arrival + u64::from(timing.inbound_cycles + beats));
        let read = dma.occupy(chosen.max(self.packet_port_free_at), beats);
        self.packet_port_free_at = chosen.max(self.packet_port_free_at) + u64::from(beats);
        // On a slow link, it is the packet's last byte that the copy has to wait for.
        let copied = read.max(job.arrival + self.wire.cycles(job.packet.size)) + u64::from(timing.copy_cycles);
        let slot = &mut self.slots[index];
        slot.clock = copied.max(chosen + u64::from(timing.decision_cycles));
        slot.run.assign(ticket);
        index
    }

    fn place_on(&mut self, ticket: Ticket, core: usize) {
        let index = self.place(ticket, core / self.device.cores_per_cluster as usize);
        self.start(index, core);
    }

    #[inline]
    fn start(&mut self, index: usize, core_index: usize) {
        let (slot, core, timing) = (&mut self.slots[index], &mut self.cores[core_index], &self.device.dispatch);
        let (cluster, job) = (&mut self.clusters[slot.cluster], slot.run.job);
        let in_cluster = core_index - slot.cluster * self.device.cores_per_cluster as usize;
        cluster.idle_cores &= !(1 << in_cluster);
        core.slot = Some(index as u16);
        let started = slot.clock.max(core.free_at).max(self.now);
        // A packet that was waiting for this core holds it from the moment that it came free, turnaround and all.
        // Otherwise a flood of tiny jobs would take cores that nobody was charged for.
        let was_waiting = job.arrival + self.wire.cycles(job.packet.size) + u64::from(timing.inbound_cycles) < self.now;
        let held_from = if was_waiting && self.just_freed == core_index { self.now } else { started };
        let first_bank = (cluster.ring_words % BANKS as u32) as u8;
        cluster.ring_words = cluster.ring_words.wrapping_add(job.packet.size.next_multiple_of(64) / 4);
        let allowed_cycles =
            self.nic.start(&mut slot.run, (slot.cluster as u32, in_cluster as u32), first_bank, held_from);
        (slot.clock, slot.started, slot.deadline, slot.ended) = (started, started, started + allowed_cycles, u64::MAX);
        (slot.held_from, slot.charged_until, slot.commands, slot.handle) = (held_from, held_from, 0, 0);
        (slot.core, slot.program) = (core_index, self.nic.program_of(job.tenant()));
        self.proceed(index);
    }

    /// Charges the slot's tenant for its core, up to `until`.
    #[inline]
    pub(crate) fn charge_core(&mut self, index: usize, until: u64) {
        let slot = &mut self.slots[index];
        self.nic.charge(slot.run.job.tenant(), Resource::Compute, until.saturating_sub(slot.charged_until));
        slot.charged_until = slot.charged_until.max(until);
    }

    /// The slot's handler ended at its clock. Its core goes to the next job.
    #[inline]
    pub(crate) fn end(&mut self, index: usize) {
        let ended = self.slots[index].clock;
        self.charge_core(index, ended);
        let is_drained = self.commands_of(index).iter().all(|command| command.ends <= ended);
        let slot = &mut self.slots[index];
        slot.ended = ended;
        let (core_index, cluster_index, release) =
            (slot.core, slot.cluster, u64::from(self.device.dispatch.release_cycles));
        let core = &mut self.cores[core_index];
        (core.slot, core.free_at) = (None, ended + u64::from(self.device.dispatch.turnaround_cycles));
        self.clusters[cluster_index].idle_cores |=
            1 << (core_index - cluster_index * self.device.cores_per_cluster as usize);
        if !is_drained {
            core.draining = Some(index as u16);
            self.drain(index);
        } else if self.now < ended + release {
            // A call that faults is met when it is made, a little before its release is due.
            (slot.next, core.draining) = (Next::Release, Some(index as u16));
            self.calendar.insert(index, ended + release, self.now);
        } else {
            self.release(index);
        }
        self.just_freed = core_index;
        self.hand_over(cluster_index, core_index);
        self.dispatch();
        if self.policy == ComputePolicy::Fair && self.cores[core_index].slot.is_none() {
            self.take_from_elsewhere(cluster_index, core_index);
        }
        self.just_freed = usize::MAX;
    }

    /// Starts the packet that waits in the cluster, unless the scheduler has a better claim to the core.
    #[inline]
    fn hand_over(&mut self, cluster_index: usize, core: usize) {
        let cluster = &mut self.clusters[cluster_index];
        let Some(&waiting) = cluster.waiting.front() else { return };
        if cluster.free_slots != 0 && self.nic.overtakes(&self.slots[waiting].run, self.now) {
            let ticket = self.nic.dispatch(self.now).expect("only a waiting job overtakes");
            self.place_on(ticket, core);
        } else {
            cluster.waiting.pop_front();
            self.start(waiting, core);
        }
    }

    /// Moves a packet that waits in another cluster to a core that would otherwise idle.
    #[inline]
    fn take_from_elsewhere(&mut self, cluster: usize, core: usize) {
        if self.clusters[cluster].free_slots != 0
            && let Some(index) = self.clusters.iter_mut().find_map(|other| other.waiting.pop_front())
        {
            self.free(index);
            self.place_on(self.slots[index].run.ticket(), core);
        }
    }

    #[inline]
    pub(crate) fn release(&mut self, index: usize) {
        let (slot, release) = (&self.slots[index], u64::from(self.device.dispatch.release_cycles));
        let over = self.now.saturating_sub(release).max(slot.ended);
        if let Some(last) =
            self.commands_of(index).iter().filter(|_| over > slot.ended).max_by_key(|command| command.ends)
        {
            self.nic.drained(&slot.run, stall_of(last.transfer.route), over - slot.ended);
        }
        // The scheduler counts a slot that is held for I/O as a core, or a flood of sends could take every slot.
        let slot = &mut self.slots[index];
        self.nic.finish(&mut slot.run, (slot.started, slot.ended, slot.core as u32), over - slot.held_from, self.now);
        let core = &mut self.cores[slot.core];
        if core.draining.take_if(|draining| usize::from(*draining) == index).is_some()
            && let Some(successor) = core.slot
        {
            let successor_slot = &mut self.slots[usize::from(successor)];
            if successor_slot.blocked == Blocked::Predecessor {
                let stall_cycles = over.saturating_sub(successor_slot.clock);
                if successor_slot.call.is_none() {
                    self.nic.stall(&successor_slot.run, Stall::Call, stall_cycles);
                }
                (successor_slot.blocked, successor_slot.clock) = (Blocked::No, successor_slot.clock + stall_cycles);
                self.schedule(successor.into());
            }
        }
        self.free(index);
        self.last_activity = self.now;
    }

    #[inline]
    fn free(&mut self, index: usize) {
        let slot = &mut self.slots[index];
        let cluster = &mut self.clusters[slot.cluster];
        cluster.free_slots |= 1 << (index - slot.cluster * self.device.slots_per_cluster as usize);
        cluster.load -= 1;
        self.free_slots += 1;
        slot.next = Next::Idle;
    }
}
