//! The software's scheduler, which watches the ports of one in gates and says in every cycle what they must show.

use std::collections::VecDeque;

use fairlane_rtl::map::POLICIES;
use fairlane_sched::{Capacity, Circuit, ComputePolicy, CoreScheduler, Scheduler, Setting, Share, Turn};

use crate::model::{Design, Model};

pub const WAKE: u64 = 0;
pub const SLEEP: u64 = 1;
pub const START: u64 = 2;
pub const FINISH: u64 = 3;
pub const SET: u64 = 4;

pub fn number(policy: ComputePolicy) -> u32 {
    POLICIES.iter().position(|it| it.0 == policy).unwrap() as u32
}

/// With no parameter that is as by default, so that the defaults are tested too.
pub fn design(policy: ComputePolicy, queues: u32, circuit: Circuit) -> Design {
    let widths = |Circuit { count_bits, counter_bits, fraction_bits, stride_bits, cost_bits, clock_bits }| {
        let names = ["CountBits", "CounterBits", "FractionBits", "StrideBits", "CostBits", "ClockBits"];
        names.into_iter().zip([count_bits, counter_bits, fraction_bits, stride_bits, cost_bits, clock_bits])
    };
    let others = widths(circuit).zip(widths(Circuit::DEFAULT)).filter(|(own, usual)| own != usual).map(|it| it.0);
    Design::new("fairlane_scheduler", &Vec::from_iter(others.chain([("Policy", number(policy)), ("Queues", queues)])))
}

/// As `grant_turn_o` has it.
pub fn turn_bits(estimate_cycles: u64, is_from_floor: bool) -> u64 {
    u64::from(is_from_floor) << 4 | u64::from(estimate_cycles.max(1).ilog2())
}

#[derive(Clone, Copy)]
struct Event {
    kind: u64,
    queue: usize,
    setting: Setting,
    cost: u64,
    turn: u64,
}

pub struct Shadow {
    /// Of the scheduler in the model.
    path: &'static str,
    software: Scheduler,
    /// Whether it has a pipeline, as `wlbvt` and `fair` do.
    is_ranked: bool,
    now: u64,
    /// Each queue's jobs that have not finished.
    turns: Vec<VecDeque<Turn>>,
    /// The event that was accepted in the last cycle.
    accepted: Option<Event>,
    /// The queue of the decision that is under way, and the cycle from which it is offered.
    decided: Option<(usize, u64)>,
    pub decisions: u64,
}

impl Shadow {
    pub fn new(path: &'static str, design: &Design, capacity: Capacity, circuit: Circuit) -> Self {
        let (policy, queues) = (POLICIES[design.parameter("Policy") as usize].0, design.parameter("Queues") as usize);
        Self {
            path,
            software: Scheduler::new(policy, &vec![Share { weight: 1, cores: 0 }; queues], capacity, Some(circuit)),
            is_ranked: matches!(policy, ComputePolicy::Wlbvt | ComputePolicy::Fair),
            now: 0,
            turns: vec![VecDeque::new(); queues],
            accepted: None,
            decided: None,
            decisions: 0,
        }
    }

    fn apply(&mut self, Event { kind, queue, setting, cost, turn }: Event) {
        match kind {
            WAKE => self.software.wake(queue, 0, self.now),
            SLEEP => self.software.sleep(queue, self.now),
            SET => self.software.set(queue, setting, self.now),
            // A circuit has no use for the time at which a job started.
            START => self.software.start(&mut self.turns[queue][0].clone(), 0),
            _ => {
                let is_it = |it: &Turn| turn_bits(it.estimate_cycles(), it.is_from_floor()) == turn;
                let place = self.turns[queue].iter().position(is_it).expect("the job was granted");
                self.software.finish(self.turns[queue].remove(place).unwrap(), cost, self.now);
            }
        }
    }

    /// Takes in a cycle that has settled.
    pub fn watch(&mut self, model: &Model) {
        let (path, cycle) = (self.path, model.cycle);
        let (get, is) = (|name| model.get_in(path, name), |name| model.get_in(path, name) == 1);
        let offered = self.decided.filter(|it| it.1 <= cycle).map(|it| it.0);
        assert_eq!(is("grant_valid_o").then(|| get("grant_queue_o") as usize), offered, "in cycle {cycle}");

        let event = is("event_valid_i").then(|| {
            let [weight, stride, cores] =
                ["event_weight_i", "event_stride_i", "event_floor_i"].map(|it| get(it) as u32);
            let [kind, queue, cost, turn] = ["event_kind_i", "event_queue_i", "event_cost_i", "event_turn_i"].map(get);
            Event { kind, queue: queue as usize, setting: Setting { weight, stride, cores }, cost, turn }
        });
        let may_decide = is("want_i") && ![event, self.accepted].iter().flatten().any(|it| it.kind == SLEEP);
        if self.is_ranked && may_decide && self.decided.is_none() {
            self.decided = self.software.pick(self.now).map(|queue| (queue, cycle + 2));
        }
        let is_ready = match self.is_ranked {
            true => self.decided.is_none_or(|it| it.1 != cycle + 1) && (offered.is_none() || is("grant_ready_i")),
            false => offered.is_none() || event.is_none_or(|it| it.kind != SLEEP),
        };
        assert_eq!(is("event_ready_o"), is_ready, "in cycle {cycle}");
        self.now += get("tick_i");
        self.accepted.take().into_iter().for_each(|event| self.apply(event));
        if let Some(queue) = offered.filter(|_| is("grant_ready_i")) {
            let turn = self.software.dispatch(queue, (!is("grant_last_i")).then_some(0), self.now);
            assert_eq!(
                get("grant_turn_o"),
                turn_bits(turn.estimate_cycles(), turn.is_from_floor()),
                "in cycle {cycle}"
            );
            self.turns[queue].extend(self.is_ranked.then_some(turn));
            (self.decided, self.decisions) = (None, self.decisions + 1);
        }
        self.accepted = event.filter(|_| is("event_ready_o"));
        if !self.is_ranked {
            if may_decide && self.decided.is_none() {
                self.decided = self.software.pick(self.now).map(|queue| (queue, cycle + 1));
            }
            self.accepted
                .take()
                .filter(|it| ![START, FINISH].contains(&it.kind))
                .into_iter()
                .for_each(|it| self.apply(it));
        }
    }
}
