//! Backlogged lanes at one resource.

use fairlane_sched::{Cap, Floor, RequestShaper, Slack, Tempo, Terms, Work};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

const TICKS: u64 = 50_000_000;
const SLACK: Slack = Slack { catch_up_ticks: 100_000, mix_ticks: 5_000, head_start_ticks: 0 };

/// `min` and `max` are the parts of the resource that they would take, were its work as declared.
#[derive(Clone, Copy, Debug)]
struct Lane {
    weight: u32,
    declared: Work,
    cost_ticks: u64,
    min: f64,
    max: f64,
    counts_requests: bool,
}

impl Lane {
    fn terms(&self) -> Terms {
        let tempo = |part: f64| {
            let ticks = (1e6 * self.declared.cost_ticks as f64 / part) as u64;
            match self.counts_requests {
                true => Tempo::requests(1_000_000, ticks),
                false => Tempo::bytes(1_000_000 * u64::from(self.declared.bytes), ticks),
            }
        };
        let share = (self.min * f64::from(Tempo::WHOLE)).ceil() as u32;
        Terms {
            weight: self.weight,
            floor: (self.min > 0.0).then(|| Floor { tempo: tempo(self.min), share, period_ticks: 0 }),
            cap: (self.max < 1.0).then(|| Cap { tempo: tempo(self.max), burst_ticks: 0 }),
        }
    }
}

fn random_lanes(random: &mut Xoshiro256PlusPlus) -> Vec<Lane> {
    let (count, promised) = (random.random_range(1..9), random.random_range(0.2..0.999));
    let parts: Vec<f64> = (0..count).map(|_| random.random_range(0.2..1.0)).collect();
    let lane = |part: &f64| {
        let min = if random.random_ratio(4, 5) { promised * part / parts.iter().sum::<f64>() } else { 0.0 };
        let cost_ticks = 50 << random.random_range(0..6);
        Lane {
            weight: random.random_range(1..5),
            declared: Work { cost_ticks, bytes: random.random_range(16..65_536), requests: 1 },
            cost_ticks,
            min,
            max: [1.0, 1.0, min.max(0.01), min + 0.05][random.random_range(0..4)],
            counts_requests: random.random(),
        }
    };
    parts.iter().map(lane).collect()
}

/// Each lane's part of the time.
fn run(lanes: &[Lane], start: u64) -> Vec<f64> {
    let work = |lane: usize| Work { cost_ticks: lanes[lane].cost_ticks, ..lanes[lane].declared };
    let mut shaper = RequestShaper::new(lanes.iter().map(Lane::terms), SLACK, start);
    (0..lanes.len()).for_each(|lane| shaper.wake(lane, work(lane), start, start));
    let (mut now, mut parts) = (start, vec![0.0; lanes.len()]);
    while now.wrapping_sub(start) < TICKS {
        let Some(lane) = shaper.grant(now) else {
            now = shaper.next_release(now).unwrap();
            continue;
        };
        shaper.served(lane, work(lane), Some(work(lane)), now);
        parts[lane] += lanes[lane].cost_ticks as f64 / TICKS as f64;
        now = now.wrapping_add(lanes[lane].cost_ticks);
    }
    parts
}

/// Raises a level above the minimums until the time is used up, or every lane is at its maximum.
fn water_fill(lanes: &[Lane]) -> Vec<f64> {
    let at = |level: f64| lanes.iter().map(move |lane| (lane.min + level * f64::from(lane.weight)).min(lane.max));
    let mut levels = (0..=50_000).map(|step| f64::from(step) / 50_000.0);
    at(levels.find(|&level| at(level).sum::<f64>() >= 1.0).unwrap_or(1.0)).collect()
}

#[test]
fn each_lane_gets_its_minimum_and_its_weights_part_of_the_rest_up_to_its_maximum_even_as_time_wraps() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(8);
    for case in 0..80 {
        let lanes = random_lanes(&mut random);
        let got = run(&lanes, if case % 2 == 0 { 0 } else { u64::MAX - TICKS / 2 });
        for ((got, due), lane) in got.iter().zip(water_fill(&lanes)).zip(&lanes) {
            let is_within = *got >= 0.995 * lane.min && *got <= 1.005 * lane.max;
            assert!(is_within && (got - due).abs() < 0.01, "{got} is not {due}, among {lanes:?}");
        }
    }
}

#[test]
fn a_lane_whose_work_costs_more_than_it_declared_takes_nothing_from_other_minimums() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(9);
    for _ in 0..40 {
        let mut lanes = random_lanes(&mut random);
        (lanes[0].cost_ticks, lanes[0].weight) = (20 * lanes[0].cost_ticks, 1000);
        for (got, lane) in run(&lanes, 0).iter().zip(&lanes) {
            assert!(*got >= 0.99 * lane.min, "{got} is below {}, among {lanes:?}", lane.min);
        }
    }
}

#[test]
fn an_idle_lane_saves_up_its_burst_and_no_more() {
    let work = Work { cost_ticks: 1, bytes: 100, requests: 1 };
    let cap = Cap { tempo: Tempo::bytes(100, 1000), burst_ticks: 5000 };
    let mut shaper = RequestShaper::new([Terms { weight: 1, floor: None, cap: Some(cap) }], SLACK, 0);
    for now in [0, 1_000_000] {
        shaper.wake(0, work, now, now);
        let granted = std::iter::from_fn(|| shaper.grant(now).map(|lane| shaper.served(lane, work, Some(work), now)));
        assert_eq!(granted.count(), 6, "five are saved up, and one is paid for afterwards");
        assert_eq!(shaper.next_release(now), Some(now + 1000));
        shaper.sleep(0);
    }
}

#[test]
fn a_lane_with_a_very_low_cap_or_floor_holds_up_no_other() {
    const STEP: u64 = 1 << 38;
    let work = Work { cost_ticks: 1000, bytes: 1, requests: 1 };
    let capped =
        |ticks| Terms { weight: 1, floor: None, cap: Some(Cap { tempo: Tempo::requests(1, ticks), burst_ticks: 0 }) };
    let floored = |ticks| Terms {
        weight: 1,
        floor: Some(Floor { tempo: Tempo::requests(1, ticks), share: Tempo::WHOLE / 2, period_ticks: 0 }),
        cap: None,
    };
    let hog = Terms { weight: 1000, floor: None, cap: None };
    for terms in [&[capped(1 << 55), capped(4 * STEP)][..], &[floored(1 << 55), floored(4 * STEP), hog]] {
        let (mut shaper, mut grants) = (RequestShaper::new(terms.iter().copied(), SLACK, 0), [0; 3]);
        (0..terms.len()).for_each(|lane| shaper.wake(lane, work, 0, 0));
        for now in (0..400).map(|step| step * STEP) {
            if let Some(lane) = shaper.grant(now) {
                shaper.served(lane, work, Some(work), now);
                grants[lane] += 1;
            }
        }
        assert!((99..=110).contains(&grants[1]), "{grants:?}");
    }
}
