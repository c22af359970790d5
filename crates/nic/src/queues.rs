//! Tenants' queues, under the core scheduler. The scheduler divides the cores among shares; a group divides its
//! own among its tenants with a `fair` scheduler of its own.

use std::collections::VecDeque;

use fairlane_scenario::Scenario;
use fairlane_sched::{Capacity, ComputePolicy, CoreScheduler, Scheduler, Share, Turn};

use crate::{Job, Plan};

/// A job's standing with its share's scheduler and its group's.
#[derive(Clone, Copy, Default)]
pub(crate) struct Turns {
    share: Turn,
    member: Turn,
}

struct Queue {
    jobs: VecDeque<Job>,
    share: u32,
    /// Its place in its group, if it is in one of two or more.
    member: Option<u16>,
}

struct Group {
    scheduler: Scheduler,
    members: Vec<usize>,
    waiting_members: usize,
}

enum Owner {
    Tenant(usize),
    Group(Box<Group>),
}

pub(crate) struct Queues {
    scheduler: Scheduler,
    queues: Vec<Queue>,
    owners: Vec<Owner>,
    pushed: u64,
    /// Only `fifo` looks at it, and reading it from the job behind can miss the host's cache.
    needs_order: bool,
    /// Queues that are not empty.
    waiting: usize,
}

impl Queues {
    pub(crate) fn new(scenario: &Scenario, plan: &Plan) -> Self {
        let capacity = Capacity { cores: scenario.device.cores(), slots: scenario.device.slots() };
        let shares: Vec<_> =
            plan.shares.iter().map(|share| Share { weight: share.weights.compute, cores: share.cores }).collect();
        let mut queues: Vec<_> = plan
            .tenants
            .iter()
            .map(|tenant| Queue { jobs: VecDeque::new(), share: tenant.share as u32, member: None })
            .collect();
        let owners = plan.shares.iter().map(|share| {
            if let [tenant] = *share.members {
                return Owner::Tenant(tenant);
            }
            share.members.iter().zip(0..).for_each(|(&tenant, member)| queues[tenant].member = Some(member));
            let weights: Vec<_> = share
                .members
                .iter()
                .map(|&tenant| Share { weight: scenario.tenants[tenant].weights.compute, cores: 0 })
                .collect();
            let scheduler = Scheduler::new(ComputePolicy::Fair, &weights, capacity);
            Owner::Group(Box::new(Group { scheduler, members: share.members.clone(), waiting_members: 0 }))
        });
        Self {
            owners: owners.collect(),
            scheduler: Scheduler::new(scenario.policy.compute, &shares, capacity),
            queues,
            pushed: 0,
            needs_order: scenario.policy.compute == ComputePolicy::Fifo,
            waiting: 0,
        }
    }

    /// Says whether its queue was empty.
    #[inline(always)]
    pub(crate) fn push(&mut self, mut job: Job, now: u64) -> bool {
        self.pushed += 1;
        let queue = &mut self.queues[job.tenant()];
        job.order = self.pushed as u32;
        queue.jobs.push_back(job);
        if queue.jobs.len() > 1 {
            return false;
        }
        let share = queue.share as usize;
        self.waiting += 1;
        if let (Some(member), Owner::Group(group)) = (queue.member, &mut self.owners[share]) {
            group.scheduler.wake(member.into(), self.pushed, now);
            group.waiting_members += 1;
            if group.waiting_members > 1 {
                return true;
            }
        }
        self.scheduler.wake(share, self.pushed, now);
        true
    }

    #[inline]
    pub(crate) fn has_job(&self) -> bool {
        self.waiting > 0
    }

    /// The share that should be served next; or the one, if any, that should overtake a job that waits for a core.
    #[inline(always)]
    pub(crate) fn pick(&mut self, ahead_of: Option<&Turns>, now: u64) -> Option<usize> {
        match ahead_of {
            None => self.scheduler.pick(now),
            Some(waiting) => self.scheduler.overtaker(&waiting.share, now),
        }
    }

    /// The share's next job, and whether that has emptied its tenant's queue.
    #[inline(always)]
    pub(crate) fn pop(&mut self, share: usize, now: u64) -> (Job, Turns, bool) {
        let (pushed, needs_order) = (self.pushed, self.needs_order);
        let next_of = |queue: &Queue| {
            queue
                .jobs
                .front()
                .map(|job| if needs_order { pushed - u64::from((pushed as u32).wrapping_sub(job.order)) } else { 0 })
        };
        let mut take = |tenant: usize| {
            let queue = &mut self.queues[tenant];
            (queue.jobs.pop_front().expect("a scheduler picks only waiting queues"), next_of(queue))
        };
        let (job, own_next, next, member) = match &mut self.owners[share] {
            Owner::Tenant(tenant) => {
                let (job, next) = take(*tenant);
                (job, next, next, Turn::default())
            }
            Owner::Group(group) => {
                let member = group.scheduler.pick(now).expect("a group waits only while a member does");
                let (job, own_next) = take(group.members[member]);
                let turn = group.scheduler.dispatch(member, own_next, now);
                group.waiting_members -= usize::from(own_next.is_none());
                let next = group.scheduler.pick(now).and_then(|member| next_of(&self.queues[group.members[member]]));
                (job, own_next, next, turn)
            }
        };
        self.waiting -= usize::from(own_next.is_none());
        (job, Turns { share: self.scheduler.dispatch(share, next, now), member }, own_next.is_none())
    }

    #[inline]
    pub(crate) fn start(&mut self, turns: &mut Turns, at: u64) {
        self.scheduler.start(&mut turns.share, at);
        if let Owner::Group(group) = &mut self.owners[turns.share.queue()] {
            group.scheduler.start(&mut turns.member, at);
        }
    }

    #[inline]
    pub(crate) fn finish(&mut self, turns: Turns, cost_cycles: u64, now: u64) {
        self.scheduler.finish(turns.share, cost_cycles, now);
        if let Owner::Group(group) = &mut self.owners[turns.share.queue()] {
            group.scheduler.finish(turns.member, cost_cycles, now);
        }
    }

    /// Takes all of a tenant's jobs.
    pub(crate) fn drain(&mut self, tenant: usize, now: u64) -> VecDeque<Job> {
        let queue = &mut self.queues[tenant];
        let (jobs, share) = (std::mem::take(&mut queue.jobs), queue.share as usize);
        if jobs.is_empty() {
            return jobs;
        }
        self.waiting -= 1;
        if let (Some(member), Owner::Group(group)) = (queue.member, &mut self.owners[share]) {
            group.scheduler.sleep(member.into(), now);
            group.waiting_members -= 1;
            if group.waiting_members > 0 {
                return jobs;
            }
        }
        self.scheduler.sleep(share, now);
        jobs
    }
}
