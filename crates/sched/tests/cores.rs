//! Core schedulers against a plain queueing model: identical cores, and queues that never run dry once awake.

use std::{cmp::Reverse, collections::BinaryHeap};

use fairlane_sched::{Capacity, ComputePolicy, CoreScheduler, FAIR_TOLERANCE_CYCLES, Scheduler, Share, Turn};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

struct Model {
    scheduler: Scheduler,
    /// Added to every time and order that the scheduler sees.
    epoch: u64,
    now: u64,
    order: u64,
    cores: Vec<Option<(Turn, u64)>>,
    ends: BinaryHeap<Reverse<(u64, usize)>>,
    used: Vec<u64>,
}

impl Model {
    fn new(policy: ComputePolicy, shares: &[(u32, u32)], cores: u32) -> Self {
        let shares: Vec<_> = shares.iter().map(|&(weight, cores)| Share { weight, cores }).collect();
        Self {
            scheduler: Scheduler::new(policy, &shares, Capacity { cores, slots: cores }, None),
            epoch: 0,
            now: 0,
            order: 0,
            cores: vec![None; cores as usize],
            ends: BinaryHeap::new(),
            used: vec![0; shares.len()],
        }
    }

    fn next_order(&mut self) -> u64 {
        self.order += 1;
        self.order.wrapping_add(self.epoch)
    }

    fn wake(&mut self, queues: std::ops::Range<usize>) {
        for queue in queues {
            let order = self.next_order();
            self.scheduler.wake(queue, order, self.now.wrapping_add(self.epoch));
        }
    }

    /// Runs for `cycles`, and gives the core time that each queue had in them.
    fn run(&mut self, cycles: u64, mut cost: impl FnMut(usize) -> u64) -> Vec<u64> {
        let (before, until) = (self.used.clone(), self.now + cycles);
        while self.now < until {
            let clock = self.now.wrapping_add(self.epoch);
            while let Some(core) = self.cores.iter().position(Option::is_none)
                && let Some(queue) = self.scheduler.pick(clock)
            {
                let order = self.next_order();
                let mut turn = self.scheduler.dispatch(queue, Some(order), clock);
                self.scheduler.start(&mut turn, clock);
                let cost = cost(queue);
                self.cores[core] = Some((turn, cost));
                self.ends.push(Reverse((self.now + cost, core)));
            }
            let next = self.ends.peek().map_or(until, |end| end.0.0.min(until));
            self.cores.iter().flatten().for_each(|(turn, _)| self.used[turn.queue()] += next - self.now);
            self.now = next;
            while let Some(&Reverse((_, core))) = self.ends.peek().filter(|end| end.0.0 == next) {
                self.ends.pop();
                let (turn, cost) = self.cores[core].take().unwrap();
                self.scheduler.finish(turn, cost, next.wrapping_add(self.epoch));
            }
        }
        self.used.iter().zip(before).map(|(after, before)| after - before).collect()
    }
}

#[track_caller]
fn assert_cores(used: &[u64], cycles: u64, expected: &[f64]) {
    for (used, expected) in used.iter().zip(expected) {
        let cores = *used as f64 / cycles as f64;
        assert!((cores / expected - 1.0).abs() < 0.02, "{cores} cores, not {expected}");
    }
}

#[test]
fn each_policy_divides_the_cores_as_it_is_defined_to_even_while_the_clock_wraps() {
    let cases = [
        (ComputePolicy::Fifo, [10.67, 21.33]),
        (ComputePolicy::Rr, [10.67, 21.33]),
        (ComputePolicy::Wrr, [19.2, 12.8]),
        (ComputePolicy::Wlbvt, [24.0, 8.0]),
        (ComputePolicy::Fair, [24.0, 8.0]),
        (ComputePolicy::Static, [5.0, 3.0]),
    ];
    for (policy, expected) in cases {
        for epoch in [0, u64::MAX - 5_000] {
            let mut model = Model { epoch, ..Model::new(policy, &[(300, 5), (100, 3)], 32) };
            model.wake(0..2);
            assert_cores(&model.run(1_000_000, |queue| [500, 1000][queue]), 1_000_000, &expected);
        }
    }
}

#[test]
fn wlbvt_starves_a_queue_that_used_idle_cores_and_fair_does_not() {
    let worst_window = |policy| {
        let mut model = Model::new(policy, &[(1, 0); 9], 32);
        model.wake(0..1);
        model.run(200_000, |_| 1000);
        model.wake(1..9);
        (0..50).map(|_| model.run(20_000, |_| 1000)[0]).min().unwrap()
    };
    assert_eq!(worst_window(ComputePolicy::Wlbvt), 0);
    assert!(worst_window(ComputePolicy::Fair) > 20_000 * 32 / 9 * 95 / 100);
}

#[test]
fn a_floor_holds_and_leaves_no_debt() {
    let mut model = Model::new(ComputePolicy::Fair, &[(1, 12), (1, 0), (6, 0)], 32);
    model.wake(0..3);
    assert_cores(&model.run(5_000_000, |_| 700), 5_000_000, &[12.0, 20.0 / 7.0, 120.0 / 7.0]);
    model.scheduler.sleep(2, model.now);
    model.run(200_000, |_| 700);
    assert_cores(&model.run(1_000_000, |_| 700), 1_000_000, &[16.0, 16.0]);
}

#[test]
fn fair_keeps_its_shares_when_virtual_time_is_rewound() {
    let mut model = Model::new(ComputePolicy::Fair, &[(1, 0), (3, 0)], 4);
    model.wake(0..2);
    assert_cores(&model.run(1 << 42, |_| 1 << 28), 1 << 42, &[1.0, 3.0]);
}

#[test]
fn fifo_keeps_order_over_any_number_of_arrivals() {
    let share = Share { weight: 1, cores: 0 };
    let mut fifo = Scheduler::new(ComputePolicy::Fifo, &[share; 3], Capacity { cores: 1, slots: 1 }, None);
    let order = |job: u64| job.wrapping_mul(1 << 42);
    (0..3).for_each(|job| fifo.wake(job as usize, order(job), 0));
    for job in 0..5_000_000 {
        assert_eq!(fifo.pick(0), Some(job as usize % 3));
        fifo.dispatch(job as usize % 3, Some(order(job + 3)), 0);
    }
}

#[test]
fn round_robin_finds_the_few_waiting_among_thousands() {
    let mut model = Model::new(ComputePolicy::Rr, &vec![(1, 0); 8192], 1);
    let waiting = [0, 63, 64, 4095, 4096, 8191];
    waiting.iter().for_each(|&queue| model.wake(queue..queue + 1));
    let used = model.run(600, |_| 10);
    assert!(waiting.iter().all(|&queue| used[queue] == 100));
}

/// The bound of docs/scheduling.md.
#[test]
fn under_fair_the_lag_between_backlogged_queues_is_bounded_and_no_core_idles() {
    for seed in 0..150 {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let (count, cores) = (random.random_range(2..=40), random.random_range(1..=32));
        let shares: Vec<_> = (0..count).map(|_| (random.random_range(1..=16), 0)).collect();
        let longest: Vec<u64> = (0..count).map(|_| 50 << random.random_range(2..=10)).collect();
        let mut model = Model::new(ComputePolicy::Fair, &shares, cores);
        model.wake(0..count);
        let bound = |queue: usize| {
            f64::from(cores) * (longest[queue] + 2 * FAIR_TOLERANCE_CYCLES) as f64 / f64::from(shares[queue].0)
        };
        for _ in 0..20 {
            let cycles = random.random_range(1..200_000);
            let used = model.run(cycles, |queue| random.random_range(50..=longest[queue]));
            assert_eq!(used.iter().sum::<u64>(), cycles * u64::from(cores), "seed {seed}");
            let served = |queue: usize| model.used[queue] as f64 / f64::from(shares[queue].0);
            for (a, b) in (0..count).flat_map(|a| (0..count).map(move |b| (a, b))) {
                assert!(served(a) - served(b) <= bound(a) + bound(b), "seed {seed}: {a} is too far ahead of {b}");
            }
        }
    }
}
