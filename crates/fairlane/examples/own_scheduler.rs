//! A core scheduler of one's own, beside `wlbvt`. `examples/own_scheduler.py` has the same in Python, with a plot.

use fairlane::{Error, Queue, Scenario, Scheduler};

/// Serves the tenant that holds the fewest cores for its weight. It keeps no history.
struct FewestHeld;

impl Scheduler for FewestHeld {
    fn pick(&mut self, queues: &[Queue], _now: u64) -> Option<usize> {
        let held = |at: usize| f64::from(queues[at].held) / f64::from(queues[at].weight);
        (0..queues.len()).filter(|&at| queues[at].is_waiting).min_by(|&one, &other| held(one).total_cmp(&held(other)))
    }
}

fn main() -> Result<(), Error> {
    let scenario = Scenario::from_toml(include_str!("../../../examples/late-joiners.toml"));
    println!("wlbvt\n{}", scenario.set("policy.compute", "wlbvt").simulate()?);
    println!("FewestHeld\n{}", scenario.simulate_with(FewestHeld)?.0);
    Ok(())
}
