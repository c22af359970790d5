//! Tenants' queues of jobs, under the core scheduler.

use std::collections::VecDeque;

use fairlane_kernel::prefetch;
use fairlane_scenario::Scenario;
use fairlane_sched::{Capacity, ComputePolicy, Share};

use crate::{Admitted, Job, Plan, Shares, Turns};

struct Queue {
    jobs: VecDeque<Job>,
    /// Its jobs in the device's slots, and the most that it may have there.
    dispatched: u32,
    limit: u32,
    /// When that limit is lifted.
    confined_until: u64,
    /// Another such limit, which follows what its cap on egress lets through.
    window: u32,
}

impl Queue {
    #[inline(always)]
    fn is_ready(&self) -> bool {
        !self.jobs.is_empty() && self.dispatched < self.limit.min(self.window)
    }
}

pub(crate) struct Queues {
    pub(crate) shares: Shares,
    queues: Vec<Queue>,
    pushed: u64,
    /// Only `fifo` looks at it, and reading it from the job behind can miss the host's cache.
    needs_order: bool,
    ready: usize,
}

impl Queues {
    pub(crate) fn new(scenario: &Scenario, plan: &Plan) -> Self {
        let capacity = Capacity { cores: scenario.device.cores(), slots: scenario.device.slots() };
        let promises: Vec<_> =
            plan.shares.iter().map(|share| Share { weight: share.weights.compute, cores: share.cores }).collect();
        let queue = |tenant: &Admitted| {
            let promised = (tenant.promised * f64::from(capacity.cores)).ceil() as u32;
            let window = if plan.shares[tenant.share].egress.max.is_some() { promised.max(1) } else { u32::MAX };
            Queue { jobs: VecDeque::new(), dispatched: 0, limit: u32::MAX, confined_until: 0, window }
        };
        Self {
            shares: Shares::new(
                (scenario.policy.compute, scenario.policy.circuit()),
                &promises,
                capacity,
                scenario,
                plan,
            ),
            queues: plan.tenants.iter().map(queue).collect(),
            pushed: 0,
            needs_order: scenario.policy.compute == ComputePolicy::Fifo,
            ready: 0,
        }
    }

    /// Says whether its queue was empty.
    #[inline(always)]
    pub(crate) fn push(&mut self, mut job: Job, now: u64) -> bool {
        self.pushed += 1;
        let queue = &mut self.queues[job.tenant()];
        job.order = self.pushed as u32;
        queue.jobs.push_back(job);
        let was_empty = queue.jobs.len() == 1;
        if was_empty && queue.is_ready() {
            self.ready += 1;
            self.shares.wake(job.tenant(), self.pushed, now);
        }
        was_empty
    }

    #[inline]
    pub(crate) fn has_job(&self) -> bool {
        self.ready > 0
    }

    pub(crate) fn has_job_of_another(&self, tenant: usize) -> bool {
        self.ready > usize::from(self.queues[tenant].is_ready())
    }

    #[inline]
    pub(crate) fn dispatched(&self, tenant: usize) -> u32 {
        self.queues[tenant].dispatched
    }

    /// The tenant's next job, and whether that has emptied its queue.
    #[inline(always)]
    pub(crate) fn pop(&mut self, tenant: usize, now: u64) -> (Job, Turns, bool) {
        let queue = &mut self.queues[tenant];
        let job = queue.jobs.pop_front().expect("a scheduler picks only waiting queues");
        queue.dispatched += 1;
        let behind = |job: &Job| (self.pushed as u32).wrapping_sub(job.order);
        let next = (queue.is_ready())
            .then(|| if self.needs_order { self.pushed - u64::from(behind(&queue.jobs[0])) } else { 0 });
        queue.jobs.get(1).into_iter().for_each(|job| prefetch(job, 1));
        self.ready -= usize::from(next.is_none());
        (job, self.shares.dispatch(tenant, next, now), queue.jobs.is_empty())
    }

    #[inline(always)]
    pub(crate) fn finish(&mut self, tenant: usize, turns: Turns, cost_cycles: u64, now: u64) {
        self.shares.finish(turns, [cost_cycles; 2], now);
        if self.queues[tenant].limit.min(self.queues[tenant].window) == u32::MAX {
            self.queues[tenant].dispatched -= 1;
        } else {
            self.change(tenant, now, |queue| {
                queue.dispatched -= 1;
                queue.limit = if now < queue.confined_until { queue.limit } else { u32::MAX };
            });
        }
    }

    /// Lets the tenant have no more than `jobs` in the slots, `until` then.
    pub(crate) fn confine(&mut self, tenant: usize, jobs: u32, until: u64, now: u64) {
        self.change(tenant, now, |queue| (queue.limit, queue.confined_until) = (jobs, until));
    }

    /// Lets the tenant have one job fewer in the slots than it has, if its sends are `held`; or else one more.
    pub(crate) fn pace(&mut self, tenant: usize, held: bool, now: u64) {
        self.change(tenant, now, |queue| {
            let jobs = queue.dispatched;
            queue.window = if held { jobs.saturating_sub(1).max(1) } else { queue.window.max(jobs + 1) };
        });
    }

    /// Takes all of a tenant's jobs.
    pub(crate) fn drain(&mut self, tenant: usize, now: u64) -> VecDeque<Job> {
        self.change(tenant, now, |queue| std::mem::take(&mut queue.jobs))
    }

    /// Changes a queue, and tells the scheduler if that has made it ready or unready.
    #[inline(never)]
    fn change<T>(&mut self, tenant: usize, now: u64, change: impl FnOnce(&mut Queue) -> T) -> T {
        let queue = &mut self.queues[tenant];
        let (was_ready, result) = (queue.is_ready(), change(queue));
        if queue.is_ready() && !was_ready {
            self.ready += 1;
            self.shares.wake(tenant, self.pushed, now);
        } else if was_ready && !queue.is_ready() {
            self.ready -= 1;
            self.shares.sleep(tenant, now);
        }
        result
    }
}
