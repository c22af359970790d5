//! What the simulator's schedulers did in real runs, done again in gates.

use std::collections::VecDeque;

use fairlane_report::{Decision, Scheduled, Step};
use fairlane_rtl::map::POLICIES;
use fairlane_sched::{Circuit, ComputePolicy};

use crate::model::{Design, Model, has_tools};
use crate::shadow::{FINISH, SET, SLEEP, START, WAKE, design, turn_bits};
use crate::support::{Folder, example};
use crate::top::Writes;

/// A floor, a tenant that meets its limit and is put to sleep, bursts, and sends of all sizes.
const MIXED: &str = "run.duration = '150us'
tenants.floor = { kernel = 'builtin:spin', params = [700], cores = 9 }
tenants.cheap = { kernel = 'builtin:echo', weight = { compute = 3, egress = 2 } }
tenants.large = { kernel = 'builtin:echo', weight = { compute = 2, egress = 3 } }
tenants.stuck = { kernel = 'builtin:spin', params = [9000], cycle_limit = 4000, leave = '120us' }
tenants.rare = { kernel = 'builtin:echo' }
traffic = [
    { tenant = 'floor', rate = '20Mpps' },
    { tenant = 'cheap', rate = '150Gbit/s', size = { min = 64, max = 600 }, arrivals = 'poisson' },
    { tenant = 'large', rate = '200Gbit/s', size = { min = 1000, max = 9000 }, start = '20us' },
    { tenant = 'stuck', rate = '5Mpps', start = '40us' },
    { tenant = 'rare', rate = '1Mpps', arrivals = 'poisson' },
]";

/// The rows for that resource, and the registers for the same scenario.
fn trace(scenario: &str, settings: &[&str], resource: Scheduled) -> (Vec<Decision>, Writes) {
    let folder = Folder::new();
    let settings = Vec::from_iter(settings.iter().flat_map(|setting| ["--set", setting]));
    folder.write("s.toml", scenario).run(&[&["sim", "s.toml", "--decisions", "out.csv"], &settings[..]].concat());
    let rows = csv::Reader::from_path(folder.path("out.csv")).unwrap().into_deserialize().map(Result::unwrap);
    (rows.filter(|row: &Decision| row.resource == resource).collect(), Writes::of(scenario, &settings))
}

fn tell(model: &mut Model, kind: u64, queue: usize) {
    model.set("event_kind_i", kind);
    model.set("event_queue_i", queue);
    for is_offered in [true, false] {
        model.set("event_valid_i", is_offered);
        model.step();
    }
}

/// Time stands still while it takes each step, as it does in the simulator. Gives the number of decisions.
fn replay(policy: ComputePolicy, rows: &[Decision], writes: &Writes) -> usize {
    let (mut model, mut now) = (design(policy, 16, Circuit::DEFAULT).start(0), 0);
    model.set("cores_i", 32);
    model.set("slots_i", 36);
    model.set("grant_ready_i", true);
    for queue in 0..writes.queues() {
        for (port, register) in [("event_weight_i", "weight"), ("event_stride_i", "stride"), ("event_floor_i", "floor")]
        {
            model.set(port, writes.of_queue(queue, register));
        }
        tell(&mut model, SET, queue);
    }
    for row in rows {
        // A start is told ahead of its time.
        while policy == ComputePolicy::Wlbvt && row.event != Step::Start && now < row.cycle {
            model.set("tick_i", true);
            model.step();
            now += 1;
        }
        let turn = turn_bits(row.estimate.unwrap_or(0), row.from_floor == Some(true));
        model.set("tick_i", false);
        model.set("event_cost_i", row.cost.unwrap_or(0));
        model.set("event_turn_i", turn);
        match row.event {
            Step::Wake => tell(&mut model, WAKE, row.queue),
            Step::Sleep => tell(&mut model, SLEEP, row.queue),
            Step::Start => tell(&mut model, START, row.queue),
            Step::Finish => tell(&mut model, FINISH, row.queue),
            Step::Dispatch => {
                model.set("grant_last_i", row.last == Some(true));
                let is_offered = [true, false].into_iter().any(|wants| {
                    model.set("want_i", wants);
                    model.step();
                    model.is("grant_valid_o")
                });
                let grant = is_offered.then(|| (model.get("grant_queue_o") as usize, model.get("grant_turn_o")));
                assert_eq!(grant, Some((row.queue, turn)), "{policy:?}: {row:?}");
                model.set("want_i", false);
                model.step();
            }
        }
    }
    rows.iter().filter(|row| row.event == Step::Dispatch).count()
}

#[test]
fn slow_the_schedulers_repeat_the_simulators_decisions() {
    for (policy, name) in POLICIES.into_iter().filter(|_| has_tools()) {
        for scenario in [MIXED, &example("noisy-neighbour.toml")] {
            let settings = ["policy.precision=rtl", &format!("policy.compute={name}"), "run.duration=200us"];
            let (rows, writes) = trace(scenario, &settings, Scheduled::Cores);
            assert!(replay(policy, &rows, &writes) > 2000);
            assert!(scenario != MIXED || rows.iter().any(|row| row.event == Step::Sleep));
        }
    }
}

#[test]
fn slow_the_arbiter_repeats_the_simulators_decisions() {
    for fragment in ["512", "64", "off"].into_iter().filter(|_| has_tools()) {
        let settings = [&format!("policy.fragment={fragment}"), "device.beat=16", "tenants.stuck.params=[1]"];
        let (rows, writes) = trace(
            &MIXED.replace("run.duration = '150us'", "").replace("{ tenant", "{ stop = '100us', tenant"),
            &settings,
            Scheduled::Egress,
        );
        let (mut model, mut pieces) =
            (Design::new("fairlane_dwrr", &[("Lanes", 5)]).start(0), vec![VecDeque::new(); 5]);
        rows.iter().for_each(|row| pieces[row.queue].extend(row.cost));
        assert!(pieces.iter().filter(|pieces| pieces.len() > 200).count() >= 2);
        model.set("grant_ready_i", true);
        for row in &rows {
            let (mut is_over, is_wake) = (false, row.event == Step::Wake);
            model.set("wake_lane_i", row.queue);
            model.set("wake_valid_i", is_wake);
            model.set("want_i", !is_wake);
            for _ in 0..1000 {
                let lane = model.get("lane_o") as usize;
                model.set("lane_quantum_i", writes.of_queue(lane, "quantum"));
                model.set("lane_bytes_i", pieces[lane].front().copied().unwrap_or(0));
                model.settle();
                is_over = model.is(if is_wake { "wake_ready_o" } else { "grant_valid_o" });
                model.clock();
                if is_over {
                    assert!(is_wake || lane == row.queue && pieces[lane].pop_front().is_some(), "{lane} for {row:?}");
                    break;
                }
            }
            assert!(is_over, "{row:?}");
            if row.last == Some(true) {
                model.set("retire_i", true);
                model.step();
                model.set("retire_i", false);
            }
        }
    }
}
