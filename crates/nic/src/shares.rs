//! The core scheduler, over tenants. It divides the cores among shares; a group divides its own among its tenants
//! with a `fair` scheduler of its own.

use fairlane_report::{Decision, Step};
use fairlane_scenario::Scenario;
use fairlane_sched::{Capacity, Circuit, ComputePolicy, CoreScheduler, Scheduler, Share, Turn};

use crate::Plan;

/// A job's standing with its share's scheduler and its group's.
#[derive(Clone, Copy, Default)]
pub struct Turns {
    share: Turn,
    member: Turn,
}

#[derive(Clone, Copy)]
struct Seat {
    share: u32,
    /// Its place in its group, if it is in one of two or more.
    member: Option<u16>,
}

struct Group {
    scheduler: Scheduler,
    /// Each tenant, and the order of its first job.
    members: Vec<(usize, u64)>,
    waiting_members: usize,
}

enum Owner {
    Tenant(usize),
    Group(Box<Group>),
}

fn row(event: Step, queue: usize, cycle: u64) -> Decision {
    Decision { cycle, event, queue, ..Decision::default() }
}

fn row_of(event: Step, turn: Turn, cycle: u64) -> Decision {
    let is_estimated = turn.estimate_cycles() > 0;
    let (estimate, from_floor) = is_estimated.then(|| (turn.estimate_cycles(), turn.is_from_floor())).unzip();
    Decision { estimate, from_floor, ..row(event, turn.queue(), cycle) }
}

/// As a [`CoreScheduler`], but told of tenants.
pub struct Shares {
    pub(crate) scheduler: Scheduler,
    seats: Vec<Seat>,
    owners: Vec<Owner>,
    /// If they are wanted: the calls of `scheduler` that have not been written yet.
    pub(crate) decisions: Option<Vec<Decision>>,
}

impl Shares {
    /// `promises` has one entry for each of the plan's shares.
    pub fn new(
        (policy, circuit): (ComputePolicy, Option<Circuit>),
        promises: &[Share],
        capacity: Capacity,
        scenario: &Scenario,
        plan: &Plan,
    ) -> Self {
        let mut seats: Vec<_> =
            plan.tenants.iter().map(|tenant| Seat { share: tenant.share as u32, member: None }).collect();
        let owners = plan.shares.iter().map(|share| {
            if let [tenant] = *share.members {
                return Owner::Tenant(tenant);
            }
            share.members.iter().zip(0..).for_each(|(&tenant, member)| seats[tenant].member = Some(member));
            let weight = |&tenant: &usize| Share { weight: scenario.tenants[tenant].weights.compute, cores: 0 };
            let weights: Vec<_> = share.members.iter().map(weight).collect();
            Owner::Group(Box::new(Group {
                scheduler: Scheduler::new(ComputePolicy::Fair, &weights, capacity, None),
                members: share.members.iter().map(|&tenant| (tenant, 0)).collect(),
                waiting_members: 0,
            }))
        });
        Self {
            owners: owners.collect(),
            scheduler: Scheduler::new(policy, promises, capacity, circuit),
            seats,
            decisions: None,
        }
    }

    #[inline(always)]
    pub(crate) fn record(&mut self, decision: impl FnOnce() -> Option<Decision>) {
        if let Some(decisions) = &mut self.decisions {
            std::hint::cold_path();
            decisions.extend(decision());
        }
    }

    /// The tenant's share; and if that is a group, the group and the tenant's place in it.
    #[inline(always)]
    fn seat(&mut self, tenant: usize) -> (usize, Option<(&mut Group, usize)>) {
        let Seat { share, member } = self.seats[tenant];
        let group = member.and_then(|member| match &mut self.owners[share as usize] {
            Owner::Group(group) => Some((&mut **group, member.into())),
            Owner::Tenant(_) => None,
        });
        (share as usize, group)
    }

    /// A tenant that had no job ready has one. `order` counts jobs over all tenants.
    #[inline(always)]
    pub fn wake(&mut self, tenant: usize, order: u64, now: u64) {
        let (share, group) = self.seat(tenant);
        if let Some((group, member)) = group {
            group.scheduler.wake(member, order, now);
            (group.members[member].1, group.waiting_members) = (order, group.waiting_members + 1);
            if group.waiting_members > 1 {
                return;
            }
        }
        self.scheduler.wake(share, order, now);
        self.record(|| Some(row(Step::Wake, share, now)));
    }

    /// A tenant that had a job ready has none, other than by a dispatch.
    pub fn sleep(&mut self, tenant: usize, now: u64) {
        let (share, group) = self.seat(tenant);
        if let Some((group, member)) = group {
            group.scheduler.sleep(member, now);
            group.waiting_members -= 1;
            if group.waiting_members > 0 {
                return;
            }
        }
        self.scheduler.sleep(share, now);
        self.record(|| Some(row(Step::Sleep, share, now)));
    }

    /// The tenant that should be served next; or the one, if any, that should overtake a job that waits for a core.
    #[inline(always)]
    pub fn pick(&mut self, ahead_of: Option<&Turns>, now: u64) -> Option<usize> {
        let share = match ahead_of {
            None => self.scheduler.pick(now),
            Some(waiting) => self.scheduler.overtaker(&waiting.share, now),
        };
        match &mut self.owners[share?] {
            Owner::Tenant(tenant) => Some(*tenant),
            Owner::Group(group) => group.scheduler.pick(now).map(|member| group.members[member].0),
        }
    }

    /// The tenant's first job was taken. `next` is the order of the one behind it, if that is ready.
    #[inline(always)]
    pub fn dispatch(&mut self, tenant: usize, mut next: Option<u64>, now: u64) -> Turns {
        let ((share, group), mut turn) = (self.seat(tenant), Turn::default());
        if let Some((group, member)) = group {
            turn = group.scheduler.dispatch(member, next, now);
            group.members[member].1 = next.unwrap_or_default();
            group.waiting_members -= usize::from(next.is_none());
            next = group.scheduler.pick(now).map(|member| group.members[member].1);
        }
        let turns = Turns { share: self.scheduler.dispatch(share, next, now), member: turn };
        self.record(|| Some(Decision { last: Some(next.is_none()), ..row_of(Step::Dispatch, turns.share, now) }));
        turns
    }

    /// The job holds a core from `at` on.
    #[inline]
    pub fn start(&mut self, turns: &mut Turns, at: u64) {
        self.scheduler.start(&mut turns.share, at);
        self.record(|| Some(row(Step::Start, turns.share.queue(), at)));
        if let Owner::Group(group) = &mut self.owners[turns.share.queue()] {
            group.scheduler.start(&mut turns.member, at);
        }
    }

    /// The job is over. It is charged one amount among the shares, and one within its group.
    #[inline(always)]
    pub fn finish(&mut self, turns: Turns, [share_cycles, member_cycles]: [u64; 2], now: u64) {
        self.scheduler.finish(turns.share, share_cycles, now);
        self.record(|| Some(Decision { cost: Some(share_cycles), ..row_of(Step::Finish, turns.share, now) }));
        if let Owner::Group(group) = &mut self.owners[turns.share.queue()] {
            group.scheduler.finish(turns.member, member_cycles, now);
        }
    }
}
