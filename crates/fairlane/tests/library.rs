//! The public Rust API.

use fairlane::{Queue, Scenario, Scheduler};

struct Picks<F>(F);

impl<F: FnMut(&[Queue]) -> Option<usize> + Send> Scheduler for Picks<F> {
    fn pick(&mut self, queues: &[Queue], _now: u64) -> Option<usize> {
        self.0(queues)
    }
}

fn scenario() -> Scenario {
    Scenario::from_toml(include_str!("../../../examples/noisy-neighbour.toml")).set("run.duration", "100us")
}

#[test]
fn round_robin_of_ones_own_is_the_built_in_one() {
    let mut last = usize::MAX;
    let own = Picks(move |queues: &[Queue]| {
        let mut round = (1..=queues.len()).map(|step| last.wrapping_add(step) % queues.len());
        round.find(|&at| queues[at].is_waiting).inspect(|&at| last = at)
    });
    let (own, built_in) =
        (scenario().simulate_with(own).unwrap().0, scenario().set("policy.compute", "rr").simulate().unwrap());
    assert_eq!(own.json()["tenants"], built_in.json()["tenants"]);
    assert_eq!(own.json()["scenario"]["policy"]["compute"], "custom");
    assert_ne!(own.to_string(), scenario().simulate().unwrap().to_string());
}

#[test]
fn a_scheduler_may_leave_cores_idle_but_not_pick_what_does_not_wait() {
    let one_each = Picks(|queues: &[Queue]| queues.iter().position(|queue| queue.is_waiting && queue.held == 0));
    let used =
        scenario().simulate_with(one_each).unwrap().0.json()["tenants"]["noisy"]["share"]["used"].as_f64().unwrap();
    assert!((0.03..=1.0 / 32.0).contains(&used), "{used}");
    let endless = Scenario::from_toml("tenants.a.kernel = 'builtin:echo'\ntraffic = [{ packets = 9 }]");
    let (report, _) = endless.simulate_with(Picks(|_: &[Queue]| None)).unwrap();
    assert!(report.json()["warnings"][0].as_str().unwrap().contains("has left packets waiting"));
    for index in [0, 99] {
        let error = scenario().simulate_with(Picks(move |_: &[Queue]| Some(index))).err().unwrap();
        assert!(error.to_string().contains(&format!("picked queue {index}, which is not waiting")));
    }
    assert!(scenario().set("policy.computer", 1).simulate().unwrap_err().to_string().contains("did you mean"));
}
