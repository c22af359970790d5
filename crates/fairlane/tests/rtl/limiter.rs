//! The rate limiter against the request shaper's caps.

use fairlane_sched::{Cap, RequestShaper, Slack, Tempo, Terms, Work};
use rand::RngExt;

use crate::model::{Design, assert_caught, has_tools};
use crate::{Random, seeded};

const LANES: usize = 3;

/// Narrow, so that a lane which is kept waiting comes to the end of its range.
fn design() -> Design {
    let parameters = [("Lanes", 3), ("BytesBits", 4), ("PeriodBits", 8), ("FractionBits", 4), ("BurstBits", 6)];
    Design::new("fairlane_limiter", &parameters)
}

/// A shaper with one lane, which grants whenever its cap is open.
struct Lane {
    shaper: RequestShaper,
    is_waiting: bool,
    /// The work that has gone, and the cycle in which it is paid for.
    unpaid: Option<(Work, u64)>,
}

fn compare(design: &Design, seed: u64, decisions: u32) {
    let (mut model, random) = (design.start(seed), &mut seeded(seed));
    let (fraction_bits, most_bytes) = (design.parameter("FractionBits"), 1 << design.parameter("BytesBits"));
    // The software's time wraps soon.
    let (mut now, catch_up_ticks) = (u64::MAX - 1000, random.random_range(0..64));
    model.set("catch_up_i", catch_up_ticks);
    let mut lane = |index, random: &mut Random| {
        let (period, burst_ticks, counts_requests) = (
            random.random_range(0..(256 << fraction_bits) / u64::from(most_bytes)),
            random.random_range(0..64),
            random.random(),
        );
        let tempo = if counts_requests { Tempo::requests } else { Tempo::bytes }(1 << fraction_bits, period);
        model.set_lane("periods_i", (index, LANES), tempo.period(fraction_bits));
        model.set_lane("bursts_i", (index, LANES), burst_ticks);
        model.set_lane("counts_requests_i", (index, LANES), counts_requests);
        let terms = Terms { weight: 1, floor: None, cap: Some(Cap { tempo, burst_ticks }) };
        let shaper = RequestShaper::new([terms], Slack { catch_up_ticks, mix_ticks: 0, head_start_ticks: 0 }, now);
        Lane { shaper, is_waiting: false, unpaid: None }
    };
    let mut lanes = Vec::from_iter((0..LANES).map(|index| lane(index, random)));
    // The software starts with its burst saved up.
    model.set("tick_i", true);
    (0..64).for_each(|_| model.step());
    let (mut made, mut chances) = (0, [1.0; 3]);
    while made < decisions {
        if model.cycle.is_multiple_of(2500) {
            chances = [&[0.0, 0.1, 1.0, 1.0][..], &[0.0, 0.01, 0.2], &[0.7, 1.0]]
                .map(|it| it[random.random_range(0..it.len())]);
        }
        let [is_offered, changes, ticks] = chances.map(|chance| random.random_bool(chance));
        let (index, work) = (
            random.random_range(0..LANES),
            Work { cost_ticks: 1, bytes: random.random_range(0..most_bytes), requests: random.random_range(0..2) },
        );
        let lane = &mut lanes[index];
        if changes && lane.unpaid.is_none() {
            lane.is_waiting ^= true;
            if lane.is_waiting { lane.shaper.wake(0, work, now, now) } else { lane.shaper.sleep(0) }
        }
        let is_offered = is_offered && lane.is_waiting;
        model.set_lane("waiting_i", (index, LANES), lane.is_waiting);
        model.set("tick_i", ticks);
        model.set("work_valid_i", is_offered);
        model.set("work_lane_i", index);
        model.set("work_bytes_i", work.bytes);
        model.set("work_is_last_i", work.requests);
        model.settle();
        for (at, lane) in lanes.iter_mut().enumerate().filter(|it| it.1.is_waiting) {
            let is_open = lane.unpaid.is_none() && lane.shaper.grant(now).is_some();
            assert_eq!(model.has("open_o", at), is_open, "lane {at} in cycle {}", model.cycle);
            assert!(at != index || model.is("work_ready_o") == is_open);
            if let Some((work, _)) = lane.unpaid.take_if(|it| it.1 == model.cycle) {
                lane.shaper.served(0, work, Some(work), now);
            } else if is_open && is_offered && at == index {
                (lane.unpaid, made) = (Some((work, model.cycle + 2)), made + 1);
            }
        }
        now = now.wrapping_add(ticks.into());
        model.clock();
    }
}

#[test]
fn slow_a_lane_is_open_just_when_the_softwares_is_and_planted_faults_are_caught() {
    const FILE: &str = "io/fairlane_limiter.sv";
    let faults = [(FILE, "tick_i && lead_q != Least", "tick_i"), (FILE, "{longest_d, 1'b0}", "{1'b0, longest_d}")];
    if has_tools() {
        assert_caught(&design(), &faults, |design| (0..10).for_each(|seed| compare(design, seed, 2000)));
        let wide = Design::new("fairlane_limiter", &[("Lanes", 3), ("BytesBits", 16), ("FractionBits", 24)]);
        (0..10).for_each(|seed| compare(&wide, seed, 2000));
    }
}

#[test]
#[ignore = "long"]
fn a_million_decisions() {
    (0..100).for_each(|seed| compare(&design(), seed, 10_000));
}
