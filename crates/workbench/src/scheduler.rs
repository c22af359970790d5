//! A core scheduler of the user's own.

use std::sync::{Arc, OnceLock};

use fairlane_nic::Plan;
use fairlane_scenario::{Error, Scenario};
use fairlane_sched::{CoreScheduler, Turn};

/// What a [`Scheduler`] sees of one tenant, or of one group.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Queue {
    /// As in the scenario.
    pub name: String,
    /// Its `weight.compute`.
    pub weight: u32,
    /// Its `cores`, or 0.
    pub cores: u32,
    /// Whether it has a packet that could go.
    pub is_waiting: bool,
    /// Its packets that have been picked and have not finished.
    pub held: u32,
    /// What its finished packets have cost.
    pub used_cycles: u64,
}

/// Chooses whose packet goes to the cores next. A queue's index never changes, and times are the device's cycles.
pub trait Scheduler: Send {
    /// A slot is free, and at least one queue waits. The one that it gives must be waiting, and is served at once. With
    /// `None` the slot stays free until the next packet arrives or finishes.
    fn pick(&mut self, queues: &[Queue], now: u64) -> Option<usize>;

    /// That queue has begun to wait.
    fn wake(&mut self, _queue: usize, _now: u64) {}

    /// A packet of that queue is over, and has held its core for `cycles`.
    fn finish(&mut self, _queue: usize, _cycles: u64, _now: u64) {}
}

/// Keeps the queues up to date, and checks what is picked.
pub(crate) struct Adapter {
    scheduler: Box<dyn Scheduler>,
    queues: Vec<Queue>,
    fault: Arc<OnceLock<Error>>,
}

impl Adapter {
    /// Also gives the place of its first bad pick.
    pub(crate) fn new(scheduler: Box<dyn Scheduler>, scenario: &Scenario, plan: &Plan) -> (Self, Arc<OnceLock<Error>>) {
        let queues = plan.shares.iter().map(|share| {
            let first = &scenario.tenants[share.members[0]];
            let name = first.group.map_or(&first.name, |group| &scenario.groups[group].name).clone();
            Queue {
                name,
                weight: share.weights.compute,
                cores: share.cores,
                is_waiting: false,
                held: 0,
                used_cycles: 0,
            }
        });
        let fault = Arc::default();
        (Self { scheduler, queues: queues.collect(), fault: Arc::clone(&fault) }, fault)
    }
}

impl CoreScheduler for Adapter {
    fn wake(&mut self, queue: usize, _order: u64, now: u64) {
        self.queues[queue].is_waiting = true;
        self.scheduler.wake(queue, now);
    }

    fn sleep(&mut self, queue: usize, _now: u64) {
        self.queues[queue].is_waiting = false;
    }

    fn pick(&mut self, now: u64) -> Option<usize> {
        let picked = self.scheduler.pick(&self.queues, now)?;
        let is_waiting = self.queues.get(picked).is_some_and(|queue| queue.is_waiting);
        if !is_waiting {
            let error = Error::new(format!("in cycle {now} the scheduler picked queue {picked}, which is not waiting"));
            self.fault.set(error.remedy("give the index of a queue whose `is_waiting` is true")).ok();
        }
        is_waiting.then_some(picked)
    }

    fn dispatch(&mut self, index: usize, next: Option<u64>, _now: u64) -> Turn {
        let queue = &mut self.queues[index];
        (queue.is_waiting, queue.held) = (next.is_some(), queue.held + 1);
        Turn::of(index)
    }

    fn finish(&mut self, turn: Turn, cost_cycles: u64, now: u64) {
        let queue = &mut self.queues[turn.queue()];
        (queue.held, queue.used_cycles) = (queue.held - 1, queue.used_cycles + cost_cycles);
        self.scheduler.finish(turn.queue(), cost_cycles, now);
    }
}
