//! The watchdog against plain timers.

use rand::RngExt;

use crate::model::{Design, assert_caught, has_tools};
use crate::seeded;

const CORES: usize = 3;

fn compare(design: &Design) {
    let (mut model, random) = (design.start(0), &mut seeded(0));
    // Each job's start and limit; and the core, the cost and the fate of the one that has ended.
    let (mut jobs, mut ended, mut now, mut kills) = ([None::<(u64, u64)>; CORES], None, 0, 0);
    for _ in 0..100_000 {
        let (starting, done, limit) =
            (random.random_range(0..CORES), random.random_range(0..4), random.random_range(0..32));
        let [starts, is_done, is_ready, ticks] = [0.3, 0.1, 0.5, 0.8].map(|chance| random.random_bool(chance));
        let starts = starts && jobs[starting].is_none();
        model.set("start_valid_i", starts);
        model.set("start_core_i", starting);
        model.set("start_limit_i", limit);
        model.set("done_valid_i", is_done);
        model.set("done_core_i", done);
        model.set("ended_ready_i", is_ready);
        model.set("tick_i", ticks);
        model.settle();
        for (core, job) in jobs.iter().enumerate() {
            assert_eq!(model.has("kill_o", core), job.is_some_and(|(started, limit)| now >= started + limit));
        }
        let shown = ["ended_core_o", "ended_cost_o", "ended_was_killed_o"].map(|name| model.get(name));
        assert_eq!(model.is("ended_valid_o").then_some(shown), ended);
        assert_eq!(model.is("done_ready_o"), ended.is_none() || is_ready);
        if model.is("done_ready_o") {
            let job = jobs.get_mut(done).and_then(|job| job.take_if(|_| is_done));
            ended =
                job.map(|(started, limit)| [done as u64, limit.min(now - started), (now >= started + limit).into()]);
            kills += ended.map_or(0, |it| it[2]);
        }
        jobs[starting] = if starts { Some((now, u64::max(limit, 1))) } else { jobs[starting] };
        now += u64::from(ticks);
        model.clock();
    }
    assert!(kills > 1000);
}

#[test]
fn slow_it_kills_at_the_limit_while_its_time_wraps_and_a_planted_fault_is_caught() {
    let fault = ("cores/fairlane_watchdog.sv", "is_overdue_q <= kill_o[core];", "is_overdue_q <= 1'b0;");
    if has_tools() {
        assert_caught(&Design::new("fairlane_watchdog", &[("Cores", 3), ("CostBits", 5)]), &[fault], compare);
    }
}
