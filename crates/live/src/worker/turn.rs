//! Turns: stretches of a worker's time that are one tenant's, and billed to it by the clock.
//!
//! A tenant with nothing queued has its turn as its packets arrive, for as long as its [`Pass`](super::bucket::Pass)
//! says that it keeps within its promise. Beyond that its packets are queued, and the scheduler gives out the turns.

use std::num::NonZeroU64;
use std::sync::atomic::Ordering;

use fairlane_nic::{Handler, Violation, footprint};

use super::bucket::MAX_DEBT_NS;
use super::ingress::pause_bytes;
use super::messages::Progress;
use super::run::{Core, Job};
use super::tenant::{Guest, Kind, Tenant};
use super::{Order, TURN_NS, Worker};
use crate::clock::Clock;

/// The cycles between looks at the clock. They halve while a kernel is slow for its cycles, and double while it is fast.
pub(super) const LEAST_FUEL: u16 = 64;
/// Any cycle can turn out to be a cache miss, so only a node's only tenant is trusted with many.
pub(super) const MOST_FUEL: u16 = 512;
pub(super) const LONE_FUEL: u16 = 8192;

/// The turn that is under way.
#[derive(Default)]
pub(super) struct Turn {
    pub(super) fuel: i64,
    pub(super) most_fuel: u16,
    pub(super) cycles: u64,
    started: u64,
    deadline: u64,
    /// Whether the warm-up is over.
    pub(super) is_measured: bool,
    /// Whether any has had a fault, since the last sample.
    pub(super) has_faulted: bool,
}

impl Turn {
    pub(super) fn cut_short(&mut self) {
        (self.fuel, self.deadline) = (0, 0);
    }
}

/// Divides `elapsed_ns` among frames of so much [weight](crate::port::Frame::weight): gives what any part took.
#[inline(always)]
pub(super) fn divide(elapsed_ns: u64, weight: u64) -> impl Fn(u64) -> u64 {
    const BITS: u32 = 20;
    let unit = (elapsed_ns << BITS) / weight;
    move |part| (unit * part + (1 << (BITS - 1))) >> BITS
}

impl<C: Clock> Core<C> {
    #[inline(always)]
    pub(super) fn begin_turn(&mut self, guest: &Guest, deadline: u64) {
        let turn = &mut self.turn;
        (turn.fuel, turn.cycles, turn.started, turn.deadline) =
            (guest.fuel.min(turn.most_fuel).into(), 0, self.now, deadline);
    }

    /// Whether the turn goes on.
    #[inline(always)]
    pub(super) fn has_time(&mut self, guest: &mut Guest) -> bool {
        self.turn.fuel > 0 || self.refuel(guest)
    }

    #[inline(never)]
    fn refuel(&mut self, guest: &mut Guest) -> bool {
        if self.now < self.turn.deadline {
            guest.fuel = match self.tick() {
                elapsed if elapsed > TURN_NS / 2 => (guest.fuel / 2).max(LEAST_FUEL),
                elapsed if elapsed < TURN_NS / 5 => (guest.fuel * 2).min(self.turn.most_fuel),
                _ => guest.fuel.min(self.turn.most_fuel),
            };
        }
        let goes_on = self.now < self.turn.deadline;
        self.turn.fuel = if goes_on { guest.fuel.into() } else { 0 };
        goes_on
    }

    /// Does the tenant's next job. Gives `None` if that is parked, or else the arrival of the packet that it released.
    #[inline(always)]
    fn work(&mut self, tenant: &mut Tenant) -> Option<Option<u64>> {
        let Tenant { guest, queue, messages, .. } = tenant;
        let has_faulted = match (messages, queue.front()) {
            (None, Some((packet, frame))) => self.handle(guest, &Job::of(packet, frame))?,
            (Some(messages), _) if messages.progress.is_none() && !messages.ended.is_empty() => {
                let message = &messages.ended[0];
                let (packet, frame, flow_id) = (message.last, &message.frame[..], message.id);
                self.handle(guest, &Job { handler: Handler::Completion, packet, frame, flow_id })?;
                messages.complete();
                return Some(None);
            }
            (Some(messages), Some((packet, frame))) => {
                let open_limit = self.generation.admission.scenario.policy.open_messages as usize;
                let progress = messages.progress.unwrap_or_else(|| messages.admit(packet, frame, open_limit));
                let Progress { handler, id, mut has_faulted } = *messages.progress.insert(progress);
                if guest.image.has(handler) {
                    has_faulted |= self.handle(guest, &Job { handler, packet, frame, flow_id: id })?;
                }
                let next = match handler {
                    Handler::Header => Some(Handler::Payload),
                    Handler::Payload => (packet.kind == Kind::Closing).then_some(Handler::Completion),
                    _ => None,
                };
                messages.progress = next.map(|handler| Progress { handler, id, has_faulted });
                if next.is_some() {
                    return Some(None);
                }
                has_faulted
            }
            (_, None) => return None,
        };
        let packet = queue.pop()?;
        guest.count(packet.size, has_faulted);
        tenant.held_bytes -= footprint(packet.size);
        Some(Some(packet.arrival))
    }
}

impl<C: Clock> Worker<C> {
    #[inline(always)]
    pub(super) fn may_run_at_once(&self, index: usize) -> bool {
        let (tenant, now) = (&self.tenants[index], self.core.now);
        let is_in_order = if self.order == Order::Fair { tenant.guest.pass.is_valid(now) } else { self.waiting == 0 };
        is_in_order && tenant.queued_since.is_none() && tenant.messages.is_none() && tenant.guest.closed_until <= now
    }

    /// Gives turns to queued tenants, for as long as one turn may take. Unless it `is_lending`, it stops at one that
    /// has had its promise. Says whether it gave any.
    pub(super) fn serve_queues(&mut self, is_lending: bool) -> bool {
        let (deadline, mut has_served) = (self.core.now + self.turn_ns, false);
        while let Some(index) = self.shares.pick(None, self.core.now) {
            if !is_lending && !self.tenants[index].bucket.is_open(self.core.now) {
                break;
            }
            let (started, owed_ns) = (self.core.now, self.tenants[index].guest.owed_ns);
            let mut turns = self.shares.dispatch(index, None, self.core.now);
            self.shares.start(&mut turns, self.core.now);
            (self.tenants[index].is_waiting, self.waiting) = (false, self.waiting - 1);
            self.activate(index);
            let mut released = std::mem::take(&mut self.released);
            self.run_queued(index, deadline, &mut released);
            let charges = self.end_turn(index, &released);
            self.released = released;
            self.tenants[index].bucket.charge(self.core.now - started + owed_ns, self.core.now);
            self.shares.finish(turns, charges, self.core.now);
            self.reconsider(index);
            has_served = true;
            if self.core.now >= self.core.turn.deadline.min(deadline) || self.order == Order::ByPacket {
                break;
            }
        }
        has_served
    }

    /// `released` becomes the arrivals of the packets that were, each with their number.
    #[inline(always)]
    fn run_queued(&mut self, index: usize, deadline: u64, released: &mut Vec<(u64, u64)>) {
        let (core, tenant) = (&mut self.core, &mut self.tenants[index]);
        core.begin_turn(&tenant.guest, deadline);
        released.clear();
        while let Some(arrival) = core.work(tenant) {
            match (arrival, released.last_mut()) {
                (Some(arrival), Some(last)) if last.0 == arrival => last.1 += 1,
                _ => released.extend(arrival.map(|arrival| (arrival, 1))),
            }
            if tenant.guest.has_next {
                tenant.renew(core.generation.workers);
            }
            if arrival.is_some() && self.order != Order::Fair || !core.has_time(&mut tenant.guest) {
                break;
            }
        }
    }

    /// Gives what the turn counts as among the shares, and within its group.
    #[inline(always)]
    pub(super) fn end_turn(&mut self, index: usize, released: &[(u64, u64)]) -> [u64; 2] {
        let (core, guest) = (&mut self.core, &mut self.tenants[index].guest);
        if std::mem::take(&mut guest.has_events) {
            guest.rare.events.publish();
        }
        core.tick();
        let (now, turn_ns) = (core.now, core.now - core.turn.started);
        for &(arrival, count) in released.iter().filter(|released| released.1 > 0) {
            guest.tally.last_release = now;
            if core.turn.is_measured {
                guest.distributions[1].record_many(now - arrival, count);
            }
        }
        guest.tally.core_ns += turn_ns;
        let used_ns = turn_ns + std::mem::take(&mut guest.owed_ns).min(MAX_DEBT_NS);
        if guest.terms.has_total_limit {
            check_total(core, guest);
        }
        let charges = if self.scales.is_empty() { [used_ns; 2] } else { self.balance(index, used_ns) };
        self.tenants[index].guest.pass.charge(if self.waiting == 0 { used_ns } else { charges[0] }, now);
        charges
    }

    fn balance(&mut self, index: usize, used_ns: u64) -> [u64; 2] {
        let (terms, core) = (self.tenants[index].guest.terms, &self.core);
        let (published, worker) = (&core.generation.published, core.worker as usize);
        let own_account = terms.is_member.then(|| core.generation.admission.plan.shares.len() + index);
        [Some(terms.share as usize), own_account].map(|account| {
            let Some(account) = account else { return used_ns };
            published.add(worker, account, used_ns);
            // With nobody else waiting there is no need to look at the other workers' lines.
            if self.waiting == 0 {
                used_ns
            } else {
                self.scales[account].apply(published, (worker, account), used_ns, core.now)
            }
        })
    }

    /// Brings the scheduler, and a replay, up to date with whether the tenant has work that it can do.
    pub(super) fn reconsider(&mut self, index: usize) {
        let (tenant, now) = (&mut self.tenants[index], self.core.now);
        if tenant.guest.closed_until > now {
            tenant.abandon(self.core.generation.workers);
        }
        let next = tenant.next_order();
        match (next, tenant.queued_since) {
            (Some(_), None) => tenant.queued_since = NonZeroU64::new(now.max(1)),
            (None, Some(since)) => {
                tenant.guest.tally.queued_ns += now.saturating_sub(since.get());
                tenant.queued_since = None;
            }
            _ => {}
        }
        let is_held = tenant.guest.is_blocked || tenant.guest.parked.as_ref().is_some_and(|run| run.is_in_lane());
        match (next.filter(|_| !is_held), tenant.is_waiting) {
            (Some(order), false) => {
                (tenant.is_waiting, self.waiting) = (true, self.waiting + 1);
                self.shares.wake(index, order, now);
            }
            (None, true) => {
                (tenant.is_waiting, self.waiting) = (false, self.waiting - 1);
                self.shares.sleep(index, now);
            }
            _ => {}
        }
        if !self.is_replay {
            return;
        }
        let most_bytes = tenant.buffer_bytes.min(pause_bytes(self.core.generation.residents.len()))
            / if tenant.is_paused { 2 } else { 1 };
        if tenant.is_paused != (tenant.held_bytes >= most_bytes) {
            tenant.is_paused = !tenant.is_paused;
            self.core.egress.port(0).queues.iter_mut().for_each(|queue| queue.pause(index, tenant.is_paused));
        }
    }
}

/// Stops a tenant whose turns, on all workers, have used up its `total_cycle_limit`.
#[cold]
fn check_total<C: Clock>(core: &mut Core<C>, guest: &mut Guest) {
    let tenant = &core.generation.admission.scenario.tenants[usize::from(guest.terms.index)];
    let limit = tenant.total_cycle_limit.unwrap_or(u64::MAX);
    let before = guest.rare.resident.cycles.fetch_add(core.turn.cycles, Ordering::Relaxed);
    if before + core.turn.cycles >= limit {
        guest.closed_until = Guest::STOPPED;
        if before < limit {
            let entry = guest.image.entries[Handler::Payload as usize];
            core.record(
                guest,
                &Violation::TotalCycleLimit(limit),
                guest.parked.as_ref().map_or(entry, |run| run.hart.pc()),
            );
            guest.rare.events.publish();
        }
    }
}
