//! The queues of descriptors against plain ones. The matcher is tested in the top, with a scenario's rules.

use std::collections::VecDeque;

use rand::RngExt;

use crate::model::{Design, assert_caught, has_tools};
use crate::seeded;

const QUEUES: usize = 3;
const DEPTH: usize = 4;

fn compare(design: &Design) {
    let (mut model, random) = (design.start(0), &mut seeded(0));
    let (mut queues, mut job, mut drop, mut drops) = (vec![VecDeque::new(); QUEUES], None, None, 0);
    for descriptor in 0..100_000 {
        let ([pushed, popped], limit) = ([(); 2].map(|()| random.random_range(0..QUEUES)), random.random_range(0..8));
        let names = ["push_valid_i", "wake_ready_i", "drop_ready_i", "job_ready_i"];
        let [pushes, takes_wake, takes_drop, takes_job] = names.map(|name| {
            let is_high = random.random_bool(0.7);
            model.set(name, is_high);
            is_high
        });
        let pops = !queues[popped].is_empty() && random.random_bool(if descriptor / 100 % 2 == 0 { 0.3 } else { 1.0 });
        model.set("push_queue_i", pushed);
        model.set("push_limit_i", limit);
        model.set("push_descriptor_i", descriptor);
        model.set("pop_valid_i", pops);
        model.set("pop_queue_i", popped);
        model.settle();
        let shown =
            |valid, queue, descriptor| model.is(valid).then(|| (model.get(queue) as usize, model.get(descriptor)));
        assert_eq!(shown("job_valid_o", "job_queue_o", "job_descriptor_o"), job);
        assert_eq!(shown("drop_valid_o", "drop_queue_o", "drop_descriptor_o"), drop);
        (job, drop) = (job.filter(|_| !takes_job), drop.filter(|_| !takes_drop));

        let (is_empty, is_full) = (queues[pushed].is_empty(), queues[pushed].len() >= limit.clamp(1, DEPTH));
        let is_ready = if is_full { drop.is_none() } else { !is_empty || takes_wake || !pushes };
        assert_eq!(
            ["wake_valid_o", "push_ready_o", "pop_ready_o"].map(|it| model.is(it)),
            [pushes && is_empty, is_ready, job.is_none()]
        );
        match (pushes && is_ready, is_full) {
            (true, true) => (drop, drops) = (Some((pushed, descriptor)), drops + 1),
            (true, false) => queues[pushed].push_back(descriptor),
            _ => {}
        }
        if pops && job.is_none() {
            job = queues[popped].pop_front().map(|descriptor| (popped, descriptor));
            assert_eq!(model.is("pop_last_o"), queues[popped].is_empty());
        }
        model.clock();
    }
    assert!(drops > 1000);
}

#[test]
fn slow_each_descriptor_comes_out_once_and_in_order_and_a_planted_fault_is_caught() {
    let fault = ("ingress/fairlane_queues.sv", " && push_queue_i == pop_queue_i", "");
    if has_tools() {
        assert_caught(&Design::new("fairlane_queues", &[("Queues", 3), ("Depth", 4)]), &[fault], compare);
    }
}

#[test]
fn slow_a_stalled_packet_does_not_follow_its_rule_to_another_queue() {
    if has_tools() {
        let mut model = Design::new("fairlane_matcher", &[("Rules", 1)]).start(0);
        let mut change = |name, value, cycles| (model.set(name, value), (0..cycles).for_each(|_| model.step()));
        let writes = [("rule_enabled_i", 0), ("rule_queue_i", 5), ("rule_enabled_i", 1)];
        for (name, value) in
            [("rule_enabled_i", 1), ("packet_valid_i", 1), ("packet_valid_i", 0)].into_iter().chain(writes)
        {
            change(name, value, 2);
        }
        change("match_ready_i", 1, 1);
        assert!(model.is("match_valid_o") && !model.is("match_found_o"));
    }
}
