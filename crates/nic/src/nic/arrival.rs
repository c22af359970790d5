//! A packet's way into its tenant's queue, and out of its buffer.

use fairlane_report::Outcome;
use fairlane_scenario::{Result, SourceKind};
use fairlane_traffic::Packet;

use super::{Nic, Timer};
use crate::buffers::footprint;
use crate::handlers::Handler;
use crate::messages::{Action, Handled, Messages};
use crate::{Job, Resource};

/// Why a packet cannot be queued.
#[derive(Clone, Copy)]
enum Refusal {
    Stopped,
    TooLarge,
    BufferFull,
}

impl Nic<'_> {
    /// The cycle in which the next packet arrives, or `u64::MAX`.
    #[inline]
    pub fn next_arrival(&self) -> u64 {
        match self.traffic.next_at() {
            u64::MAX => u64::MAX,
            picoseconds => self.clock.cycle_of(picoseconds),
        }
    }

    /// Takes that packet: it is queued, dropped, paused or unmatched.
    #[inline]
    pub fn arrive(&mut self, now: u64) -> Result<()> {
        let Some(offer) = self.traffic.offer()? else { return Ok(()) };
        let packet = offer.packet;
        let present = packet.tenant().filter(|&tenant| self.tenants[tenant].present.contains(&now));
        let refusal = present.and_then(|tenant| self.refusal(tenant, packet.size));
        if let (Some(tenant), Some(Refusal::BufferFull), true) = (present, refusal, self.is_lossless) {
            self.ledger.accounts[tenant].pauses += 1;
            return self.traffic.hold(offer, self.tenants[tenant].buffer as usize);
        }
        let ends_source = self.traffic.accept(offer)?;
        self.ledger.offered.add(packet.size);
        match (present, refusal) {
            (Some(tenant), None) => self.admit(tenant, packet, now),
            (Some(tenant), Some(refusal)) => self.refuse(tenant, packet, refusal, now),
            (None, _) => {
                self.ledger.unmatched.add(packet.size);
                self.discard(&Job::new(packet, now, false), Outcome::Unmatched, now);
            }
        }
        if ends_source {
            self.end_source(packet.source(), now);
        }
        Ok(())
    }

    /// Takes the next packet from a host. It is in no message, and cannot be paused.
    pub(super) fn arrive_from_host(&mut self, now: u64) -> Result<()> {
        let packet = self.traffic.take_from_host()?;
        let (job, asked) = (Job::new(packet, now, false).with_handler(Handler::FromHost), self.traffic.asked(&packet));
        let (tenant, host) = (job.tenant(), self.host(job.tenant()));
        host.counts.received += 1;
        host.answer_bytes -= asked.map_or(0, |_| packet.size);
        self.ledger.offered.add(packet.size);
        self.ledger.from_hosts.add(packet.size);
        let is_absent = !self.tenants[tenant].present.contains(&now);
        if let Some(refusal) = is_absent.then_some(Refusal::Stopped).or_else(|| self.refusal(tenant, packet.size)) {
            self.count_drop(tenant, refusal, now);
            self.discard(&job, Outcome::Dropped, now);
        } else {
            self.take_buffer(tenant, packet.size, now);
            self.enqueue(job, now);
        }
        Ok(())
    }

    #[inline(always)]
    fn refusal(&self, tenant: usize, size: u32) -> Option<Refusal> {
        let tenant = &self.tenants[tenant];
        if tenant.is_stopped {
            Some(Refusal::Stopped)
        } else if size > tenant.max_size {
            Some(Refusal::TooLarge)
        } else {
            (!self.buffers[tenant.buffer as usize].has_room(size)).then_some(Refusal::BufferFull)
        }
    }

    #[inline(always)]
    fn admit(&mut self, index: usize, packet: Packet, now: u64) {
        let (tenant, account) = (&self.tenants[index], &mut self.ledger.accounts[index]);
        let marked = account.held_bytes > tenant.ecn_threshold && self.traffic.is_ecn_capable(&packet);
        if marked {
            account.marked += 1;
        }
        self.take_buffer(index, packet.size, now);
        let job = Job::new(packet, now, marked);
        if self.tenants[index].messages.is_some() {
            self.add_to_message(index, job, true)
        } else {
            self.enqueue(job, now)
        }
    }

    #[inline(always)]
    fn take_buffer(&mut self, tenant: usize, size: u32, now: u64) {
        let account = &mut self.ledger.accounts[tenant];
        account.count_offer(now);
        self.buffers[self.tenants[tenant].buffer as usize].held_bytes += footprint(size);
        account.held_bytes += footprint(size);
        account.peak_bytes = account.peak_bytes.max(account.held_bytes);
        account.admitted_bytes += u64::from(size);
    }

    #[inline(always)]
    fn count_drop(&mut self, tenant: usize, refusal: Refusal, now: u64) {
        let account = &mut self.ledger.accounts[tenant];
        account.count_offer(now);
        *match refusal {
            Refusal::Stopped => &mut account.drops.stopped,
            Refusal::TooLarge => &mut account.drops.too_large,
            Refusal::BufferFull => &mut account.drops.buffer_full,
        } += 1;
    }

    #[inline(always)]
    fn refuse(&mut self, tenant: usize, packet: Packet, refusal: Refusal, now: u64) {
        let job = Job::new(packet, now, false);
        self.count_drop(tenant, refusal, now);
        if self.tenants[tenant].messages.is_some() {
            self.add_to_message(tenant, job, false);
        }
        self.discard(&job, Outcome::Dropped, now);
    }

    /// A packet that was dropped still ends its message.
    fn add_to_message(&mut self, tenant: usize, job: Job, is_admitted: bool) {
        let (key, ends) =
            ((job.packet.source(), self.traffic.flow_key(&job.packet)), self.traffic.ends_message(&job.packet));
        self.with_messages(tenant, job.arrival, |messages, actions| {
            if is_admitted {
                messages.admit(key, job, actions);
            }
            if ends {
                messages.end(key, actions);
            }
        });
        self.set_message_timer(tenant);
    }

    #[inline(always)]
    fn enqueue(&mut self, job: Job, now: u64) {
        let tenant = job.tenant();
        self.ledger.activate(tenant, now);
        self.ledger.accounts[tenant].jobs += 1;
        if self.queues.push(job, now) {
            self.ledger.accounts[tenant].set_waiting(Resource::Compute, true, now);
        }
    }

    /// Lets go of a packet that holds no buffer.
    #[inline(always)]
    fn discard(&mut self, job: &Job, outcome: Outcome, now: u64) {
        self.log(job, None, None, outcome);
        self.traffic.release(&job.packet);
        // If it had been paused, the next in line would otherwise wait for a release that never comes.
        if self.is_lossless
            && let Some(tenant) = job.packet.tenant()
        {
            self.resume(tenant, now);
        }
    }

    /// Counts a packet whose handlers have run, and frees its buffer.
    #[inline(always)]
    pub(super) fn retire(&mut self, handled: &Handled, now: u64) {
        let (job, is_measured) = (&handled.job, now >= self.ledger.warmup_end);
        self.ledger.activate(job.tenant(), now);
        let account = &mut self.ledger.accounts[job.tenant()];
        *if job.has_faulted() { &mut account.faulted } else { &mut account.completed } += 1;
        account.last_release = now;
        if is_measured {
            account.latency_cycles.record(now - job.arrival);
            account.handler_cycles.record(handled.end - handled.start);
            if !job.has_faulted() {
                account.measured.add(job.packet.size);
            }
        }
        self.log(job, Some(handled), Some(now), if job.has_faulted() { Outcome::Faulted } else { Outcome::Completed });
        self.free_buffer(&job.packet, job.tenant(), now);
    }

    #[inline(always)]
    fn free_buffer(&mut self, packet: &Packet, tenant: usize, now: u64) {
        self.ledger.accounts[tenant].held_bytes -= footprint(packet.size);
        self.buffers[self.tenants[tenant].buffer as usize].held_bytes -= footprint(packet.size);
        if self.is_lossless {
            self.resume(tenant, now);
        }
    }

    fn resume(&mut self, tenant: usize, now: u64) {
        let (index, tenants) = (self.tenants[tenant].buffer as usize, &self.tenants);
        let (buffer, clock) = (self.buffers[index], self.clock);
        let fits = |packet: &Packet| {
            buffer.has_room(packet.size) || packet.tenant().is_some_and(|tenant| tenants[tenant].is_stopped)
        };
        self.traffic.resume(index, || clock.picoseconds(now), fits);
    }

    /// Changes a tenant's message table, if it has one, and does what that asks for.
    pub(super) fn with_messages(
        &mut self,
        tenant: usize,
        now: u64,
        change: impl FnOnce(&mut Messages, &mut Vec<Action>),
    ) {
        let Some(messages) = &mut self.tenants[tenant].messages else { return };
        let mut actions = std::mem::take(&mut self.actions);
        change(messages, &mut actions);
        for action in actions.drain(..) {
            match action {
                Action::Queue(job) => self.enqueue(job, now),
                Action::Retire(handled) => self.retire(&handled, now),
                Action::Forget(packet) => self.traffic.release(&packet),
            }
        }
        self.actions = actions;
        if self.tenants[tenant].is_stopped {
            self.stop(tenant, now);
        }
    }

    fn end_source(&mut self, source: usize, now: u64) {
        let tenants = match &self.scenario.sources[source].kind {
            SourceKind::Generated(generated) => generated.tenant..generated.tenant + 1,
            SourceKind::Capture(_) => 0..self.tenants.len(),
        };
        tenants.for_each(|tenant| {
            self.with_messages(tenant, now, |messages, actions| messages.end_source(source, actions))
        });
    }

    fn set_message_timer(&mut self, index: usize) {
        let tenant = &mut self.tenants[index];
        if let Some(since) =
            tenant.messages.as_ref().filter(|_| !tenant.has_timer).and_then(|messages| messages.idle_since())
        {
            tenant.has_timer = true;
            self.set_timer(since + self.message_timeout_cycles, index, Timer::MessageTimeout);
        }
    }

    pub(super) fn end_idle_messages(&mut self, tenant: usize, now: u64) {
        let timeout_cycles = self.message_timeout_cycles;
        self.with_messages(tenant, now, |messages, actions| {
            while messages.idle_since().is_some_and(|since| since + timeout_cycles <= now) {
                messages.end_oldest(actions);
            }
        });
        self.tenants[tenant].has_timer = false;
        self.set_message_timer(tenant);
    }

    /// A tenant runs nothing more. What it has in the slots runs to its end, and its message table goes after that.
    pub(super) fn stop(&mut self, index: usize, now: u64) {
        self.tenants[index].is_stopped = true;
        let queued = self.queues.drain(index, now);
        let account = &mut self.ledger.accounts[index];
        account.jobs -= queued.len() as u32;
        if !queued.is_empty() {
            account.set_waiting(Resource::Compute, false, now);
        }
        let tenant = &mut self.tenants[index];
        let (waiting, held, retired) = tenant
            .messages
            .take_if(|_| self.queues.dispatched(index) == 0)
            .map(|messages| messages.abandon())
            .unwrap_or_default();
        for job in queued.into_iter().filter(Job::carries_packet).chain(waiting) {
            self.ledger.accounts[index].drops.stopped += 1;
            self.free_buffer(&job.packet, index, now);
            self.discard(&job, Outcome::Dropped, now);
        }
        held.iter().for_each(|handled| self.retire(handled, now));
        held.iter().map(|handled| handled.job.packet).chain(retired).for_each(|packet| self.traffic.release(&packet));
    }
}
