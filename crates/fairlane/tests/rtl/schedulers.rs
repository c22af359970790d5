//! The core schedulers on random stimulus.

use fairlane_rtl::map::POLICIES;
use fairlane_sched::{Capacity, Circuit, ComputePolicy};
use rand::RngExt;

use crate::model::{Design, Model, assert_caught, has_tools};
use crate::shadow::{FINISH, SET, SLEEP, START, Shadow, WAKE, design};
use crate::{Random, seeded};

/// Its counters are halved, and its clocks set back, every few hundred cycles.
const NARROW: Circuit =
    Circuit { count_bits: 4, counter_bits: 8, fraction_bits: 9, stride_bits: 8, cost_bits: 20, clock_bits: 28 };
/// The mood changes after about so many cycles.
const MOOD_CYCLES: u32 = 2000;

/// How likely things are, for a while.
struct Mood {
    /// Of each kind of event, in their order.
    events: [f64; 5],
    /// That it wants a grant; that it takes one; that this is a queue's last; and that time passes.
    chances: [f64; 4],
    /// The queues that events are for.
    queues: usize,
}

impl Mood {
    fn new(random: &mut Random, queues: usize) -> Self {
        let mut one_of = |values: &[f64]| values[random.random_range(0..values.len())];
        Self {
            events: [&[0.02, 0.3, 1.0][..], &[0.0, 0.0, 0.05], &[0.3, 1.0], &[0.1, 0.5, 1.0], &[0.0, 0.0, 0.1]]
                .map(&mut one_of),
            chances: [&[0.3, 1.0, 1.0][..], &[0.4, 1.0, 1.0], &[0.0, 0.1, 0.9], &[0.5, 1.0, 1.0]].map(&mut one_of),
            queues: if random.random() { queues } else { random.random_range(2..=queues) },
        }
    }
}

/// A number of up to so many bits, which is as likely to be short as long.
fn any_size(random: &mut Random, bits: u32) -> u64 {
    let bits = random.random_range(1..=bits);
    random.random_range(1..1 << bits)
}

/// What is around the scheduler. It keeps to the rules, and to nothing else.
struct Stimulus {
    random: Random,
    circuit: Circuit,
    capacity: Capacity,
    mood: Mood,
    waiting: Vec<bool>,
    /// The queues and turns of the jobs that have not started, and of those that have.
    jobs: [Vec<(u64, u64)>; 2],
}

impl Stimulus {
    /// Gives the event that it offers, and the job that this is about.
    fn drive(&mut self, model: &mut Model) -> Option<(u64, usize)> {
        let Self { random, circuit, capacity, mood, waiting, jobs } = self;
        if random.random_ratio(1, MOOD_CYCLES) {
            *mood = Mood::new(random, waiting.len());
        }
        let [wants, is_ready, is_last, ticks] = mood.chances.map(|chance| random.random_bool(chance));
        let held = jobs[0].len() + jobs[1].len() + usize::from(model.is("grant_valid_o"));
        model.set("want_i", wants && held < capacity.slots as usize);
        model.set("grant_ready_i", is_ready);
        model.set("grant_last_i", is_last);
        model.set("tick_i", ticks);

        let queue = random.random_range(0..mood.queues);
        let can_start = !jobs[0].is_empty() && jobs[1].len() < capacity.cores as usize;
        let is_possible = [!waiting[queue], waiting[queue], can_start, !jobs[1].is_empty(), true];
        let first = random.random_range(0..5);
        let kind =
            (first..first + 5).map(|kind| kind % 5).find(|&it| is_possible[it] && random.random_bool(mood.events[it]));
        // A grant that is taken in this cycle may empty the queue first.
        let kind = kind.map(|kind| kind as u64).filter(|&kind| kind != SLEEP || !model.is("grant_valid_o"));
        let jobs = &jobs[usize::from(kind != Some(START))];
        let place = random.random_range(0..jobs.len().max(1));
        let (queue, turn) = if let Some(START | FINISH) = kind { jobs[place] } else { (queue as u64, 0) };
        model.set("event_valid_i", kind.is_some());
        model.set("event_kind_i", kind.unwrap_or(SET));
        model.set("event_queue_i", queue);
        model.set("event_turn_i", turn);
        // Some queues have cheap jobs, and some any.
        model.set("event_cost_i", any_size(random, circuit.cost_bits - queue as u32 % 3 * 6) - 1);
        if kind == Some(SET) {
            let bits = if random.random_ratio(1, 4) { 16 } else { 3 };
            model.set("event_weight_i", any_size(random, bits));
            model.set("event_stride_i", (1 << circuit.stride_bits) - any_size(random, circuit.stride_bits));
            model.set(
                "event_floor_i",
                if random.random_ratio(1, 3) { random.random_range(0..=capacity.cores) } else { 0 },
            );
        }
        kind.map(|kind| (kind, place))
    }

    fn follow(&mut self, model: &Model, event: Option<(u64, usize)>) {
        if model.is("grant_valid_o") && model.is("grant_ready_i") {
            self.waiting[model.get("grant_queue_o") as usize] = !model.is("grant_last_i");
            self.jobs[0].push((model.get("grant_queue_o"), model.get("grant_turn_o")));
        }
        let [granted, started] = &mut self.jobs;
        match event.filter(|_| model.is("event_ready_o")) {
            Some((kind @ (WAKE | SLEEP), _)) => self.waiting[model.get("event_queue_i") as usize] = kind == WAKE,
            Some((START, place)) => started.push(granted.swap_remove(place)),
            Some((FINISH, place)) => _ = started.swap_remove(place),
            _ => {}
        }
    }
}

fn compare(design: &Design, circuit: Circuit, seed: u64, decisions: u64) {
    let (mut model, mut random, queues) = (design.start(seed), seeded(seed), design.parameter("Queues") as usize);
    let slots = random.random_range(1..=circuit.most_count());
    let capacity = Capacity { cores: random.random_range(slots.div_ceil(2)..=slots), slots };
    model.set("cores_i", capacity.cores);
    model.set("slots_i", capacity.slots);
    let (mood, mut shadow) = (Mood::new(&mut random, queues), Shadow::new("", design, capacity, circuit));
    let mut stimulus =
        Stimulus { random, circuit, capacity, mood, waiting: vec![false; queues], jobs: [vec![], vec![]] };
    while shadow.decisions < decisions {
        let event = stimulus.drive(&mut model);
        model.settle();
        shadow.watch(&model);
        stimulus.follow(&model, event);
        model.clock();
        assert!(model.cycle < 100 * decisions, "it is stuck");
    }
}

/// So many decisions, from ten resets.
fn compare_all(design: &Design, circuit: Circuit, decisions: u64) {
    (0..10).for_each(|seed| compare(design, circuit, seed, decisions / 10));
}

#[test]
fn slow_each_scheduler_decides_as_the_software_does() {
    for (policy, _) in POLICIES.into_iter().filter(|_| has_tools()) {
        compare_all(&design(policy, 16, Circuit::DEFAULT), Circuit::DEFAULT, 30_000);
    }
}

#[test]
fn slow_so_they_do_while_counters_wrap_and_planted_faults_are_caught() {
    const ROUND_ROBIN: &str = "cores/fairlane_round_robin.sv";
    let faults: [&[_]; 4] = [
        &[("common/fairlane_next.sv", "Size'(1)", "Size'(0)")],
        &[(ROUND_ROBIN, "served_q + 1'b1 < weight", "served_q + 1'b1 != weight")],
        &[
            ("cores/fairlane_wlbvt.sv", "is_halved ? held_cycles_q >> 1", "is_halved ? held_cycles_q >> 2"),
            ("cores/fairlane_mean_divider.sv", "trial >= {1'b0, divisor_q}", "trial > {1'b0, divisor_q}"),
        ],
        &[
            ("cores/fairlane_fair.sv", "rewound(clock_q, rewinds)", "clock_q"),
            ("cores/fairlane_quota.sv", ".one_i(used), .other_i(allowed)", ".one_i(used), .other_i(allowed + 1)"),
        ],
    ];
    for ((policy, _), faults) in POLICIES.into_iter().zip(faults).filter(|_| has_tools()) {
        assert_caught(&design(policy, 5, NARROW), faults, |design| compare_all(design, NARROW, 50_000));
    }
}

#[test]
#[ignore = "long"]
fn a_million_decisions_of_each_scheduler_with_128_queues_and_as_many_with_narrow_counters() {
    for (policy, _) in POLICIES {
        compare_all(&design(policy, 128, Circuit::DEFAULT), Circuit::DEFAULT, 1_000_000);
        compare_all(&design(policy, 5, NARROW), NARROW, 1_000_000);
    }
}

#[test]
fn slow_grants_to_a_backlog_come_in_every_cycle_or_every_third() {
    for (policy, _) in POLICIES.into_iter().filter(|_| has_tools()) {
        let mut model = design(policy, 16, Circuit::DEFAULT).start(0);
        ["want_i", "grant_ready_i", "event_valid_i"].into_iter().for_each(|name| model.set(name, true));
        let cycles = Vec::from_iter((0..12).filter(|_| {
            model.settle();
            let is_offered = model.is("grant_valid_o");
            model.clock();
            model.set("event_valid_i", false);
            is_offered
        }));
        let is_ranked = matches!(policy, ComputePolicy::Wlbvt | ComputePolicy::Fair);
        assert_eq!(cycles[..3], if is_ranked { [4, 7, 10] } else { [2, 3, 4] });
    }
}
