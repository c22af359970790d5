//! What happens to a tenant at a time, and not at a packet.

use fairlane_nic::Ledger;

use super::tenant::Guest;
use super::{Phase, Worker};
use crate::clock::Clock;

impl<C: Clock> Worker<C> {
    /// Lets tenants join and leave, and ends the messages that have been idle for too long, or all of a drained tenant.
    pub(super) fn attend_timers(&mut self) {
        let (scenario, now) = (self.core.generation.admission.scenario.clone(), self.core.now);
        let timeout_ns = scenario.policy.message_timeout.0 / 1000;
        let mut next = u64::MAX;
        for at in 0..self.timed.len() {
            let index = self.timed[at];
            let tenant = &scenario.tenants[index];
            // A replay goes by its packets' own times.
            if !self.is_replay {
                let (join, leave) = (tenant.join.0 / 1000, tenant.leave.map_or(u64::MAX, |leave| leave.0 / 1000));
                self.classifier.set_present(index, (join..leave).contains(&now));
                next = [join, leave].into_iter().filter(|&time| time > now).fold(next, u64::min);
                if now >= leave && self.tenants[index].guest.closed_until != Guest::STOPPED {
                    self.stop(index);
                }
            }
            // The next packet of a message may be in the queue.
            let tenant = &mut self.tenants[index];
            let seen_until = tenant.queue.front().map_or(now, |(packet, _)| packet.arrival);
            let is_over = self.phase == Phase::Draining && tenant.queue.len() == 0;
            let Some(messages) = &mut tenant.messages else {
                next = if tenant.guest.has_next { now } else { next };
                continue;
            };
            while messages.idle_since().is_some_and(|since| is_over || since + timeout_ns <= seen_until) {
                messages.end_oldest();
            }
            next = next.min(messages.idle_since().unwrap_or(seen_until) + timeout_ns);
            if !messages.ended.is_empty() {
                self.activate(index);
                self.reconsider(index);
            }
        }
        self.next_timer = next.max(now + Ledger::NODE_PERIOD_NS);
    }

    /// Drops a tenant's work, and takes no more.
    pub(super) fn stop(&mut self, index: usize) {
        self.activate(index);
        self.tenants[index].guest.closed_until = Guest::STOPPED;
        self.reconsider(index);
    }
}
