//! Backlogged lanes on a link of one byte a tick.

use fairlane_sched::{Bounds, IoPolicy, Pace, Shaper};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

const LINK: u64 = 8_000_000_000;

#[derive(Clone, Copy, Debug)]
struct Lane {
    weight: u32,
    bytes: u32,
    floor: f64,
    cap: f64,
}

/// Each lane's part of the link.
fn run(lanes: &[Lane], start: u64) -> Vec<f64> {
    const TICKS: u64 = 20_000_000;
    let pace = |part: f64| (part > 0.0 && part < 1.0).then(|| Pace::new((part * LINK as f64) as u64, LINK / 8, 50_000));
    let bounds: Vec<_> = lanes.iter().map(|lane| Bounds { floor: pace(lane.floor), cap: pace(lane.cap) }).collect();
    let at_start = |bounds: &Bounds| {
        let clocks = bounds.clocks();
        fairlane_sched::Clocks { floor: clocks.floor.map(|_| start << 8), cap: clocks.cap.map(|_| start << 8) }
    };
    let mut clocks: Vec<_> = bounds.iter().map(at_start).collect();
    let mut shaper = Shaper::new(IoPolicy::Dwrr, &lanes.iter().map(|lane| lane.weight).collect::<Vec<_>>(), 1500);
    (0..lanes.len()).for_each(|lane| shaper.wake(lane, 0, clocks[lane], start));
    let (mut now, mut sent) = (start, vec![0.0; lanes.len()]);
    while now.wrapping_sub(start) < TICKS {
        let Some(lane) = shaper.grant(now, |lane| lanes[lane].bytes) else {
            now = shaper.next_release().unwrap();
            continue;
        };
        clocks[lane] = bounds[lane].advance(clocks[lane], lanes[lane].bytes, now);
        shaper.served(lane, Some(0), clocks[lane], now);
        sent[lane] += f64::from(lanes[lane].bytes) / TICKS as f64;
        now = now.wrapping_add(lanes[lane].bytes.into());
    }
    sent
}

/// Raises a level until the link is full, or every lane is at its cap.
fn water_fill(lanes: &[Lane]) -> Vec<f64> {
    let at = |level: f64| lanes.iter().map(move |lane| (level * f64::from(lane.weight)).clamp(lane.floor, lane.cap));
    at((0..=10_000).map(|step| f64::from(step) / 10_000.0).find(|&level| at(level).sum::<f64>() >= 1.0).unwrap_or(1.0))
        .collect()
}

#[test]
fn each_lane_gets_its_weighted_share_held_between_its_floor_and_its_cap_even_as_time_wraps() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(4);
    for case in 0..60 {
        let count = random.random_range(1..6);
        let lanes: Vec<_> = (0..count)
            .map(|_| {
                let floor = if random.random() { random.random_range(0.01..0.95 / f64::from(count)) } else { 0.0 };
                let cap =
                    if random.random() { floor + random.random_range(0.01..0.04f64).max(floor / 30.0) } else { 1.0 };
                Lane { weight: random.random_range(1..5), bytes: random.random_range(64..1500), floor, cap }
            })
            .collect();
        let got = run(&lanes, if case % 2 == 0 { 0 } else { u64::MAX - 5_000_000 });
        for (got, due) in got.iter().zip(water_fill(&lanes)) {
            assert!((got - due).abs() < 0.01, "{got} is not {due}, among {lanes:?}");
        }
    }
}
