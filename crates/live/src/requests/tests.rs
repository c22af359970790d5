//! Lanes on a virtual clock, by which every step takes the same time.

use std::path::Path;

use fairlane_scenario::{Purpose, Scenario};

use super::{Grant, Lanes, Unplayed, play};
use crate::Admission;
use crate::clock::Clock;

const STEP_NS: u64 = 4000;
const RUN_NS: u64 = 400_000_000;

struct Steps(u64);

impl Clock for Steps {
    fn now(&mut self) -> u64 {
        self.0 += STEP_NS;
        self.0
    }
}

/// Each tenant has its keys, an accelerator, and the size of its requests. Gives the Gbit/s of each.
fn rates<const TENANTS: usize>(tenants: [(&str, &str, u32); TENANTS]) -> [f64; TENANTS] {
    // By these curves, a request of up to 8 KiB takes a step in each stage, as it does here. The device is no limit.
    let curve = "curve = [[64, '0.128Gbit/s'], [8192, '16.384Gbit/s']]";
    let profile = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&profile, format!("kind = 'aes-ctr'\n{curve}")).unwrap();
    let profile = profile.path().display();
    let mut text =
        format!("[accelerators]\none.profile = '{profile}'\ntwo.profile = '{profile}'\nboth.stages = ['one', 'two']\n");
    for (index, (keys, target, size)) in tenants.iter().enumerate() {
        text += &format!("[tenants.t{index}]\n{keys}\n[[traffic]]\ntenant = 't{index}'\naccelerator = '{target}'\n");
        text += &format!("size = {size}\nstop = '10s'\n");
    }
    let scenario = Scenario::parse(&text, Path::new("s.toml"), &[], Purpose::Serve).unwrap();
    let admission = Admission::new(scenario, Vec::new(), None).unwrap();
    let (mut lanes, mut clock, mut now) = (Lanes::new(&admission, 1, 0), Steps(0), 0);
    for client in play(&admission, &Unplayed::default()).unwrap() {
        assert!(lanes.attach(Box::new(client), now).is_ok());
    }
    while now < RUN_NS {
        match lanes.grant(now) {
            Some(Grant::Lane(lane)) => lanes.serve(lane, (&mut clock, &mut now), true, || None),
            _ => now = clock.now(),
        }
    }
    let mut ledger = fairlane_nic::Ledger::of_node(&admission.scenario, &admission.plan);
    lanes.collect().into_iter().for_each(|((tenant, target), more)| ledger.requests(tenant, target).absorb(more));
    let report = ledger.closed(now).report((&admission.scenario, &admission.plan), 1, now, std::iter::empty());
    std::array::from_fn(|at| 8.0 * report.tenants[at].accelerators[tenants[at].1].bytes_in as f64 / RUN_NS as f64)
}

const HOG: (&str, &str, u32) = ("weight = 1000", "one", 1 << 20);

#[track_caller]
fn assert_near(rate: f64, expected: f64) {
    assert!((rate / expected - 1.0).abs() < 0.02, "{rate} for {expected}");
}

#[test]
fn a_minimum_holds_beside_a_hog_for_small_requests_and_for_large_ones_through_stages() {
    let [small, staged, hog] = rates([
        ("accelerators.one.min = '0.5Gbit/s'", "one", 1024),
        ("accelerators.both.min = '2Gbit/s'", "both", 1 << 19),
        HOG,
    ]);
    assert_near(small, 0.5);
    assert_near(staged, 2.0);
    assert!(hog > 5.0, "{hog}");
    assert!(rates([("", "one", 1024), HOG])[0] < 0.01);
}

#[test]
fn a_tenant_that_strays_from_its_size_loses_only_its_own_minimum() {
    let declared = "accelerators.one = { min = '4Gbit/s', size = 8192 }";
    let [stray, honest, _] = rates([(declared, "one", 64), (declared, "one", 8192), HOG]);
    assert!(stray < 0.1, "{stray}");
    assert_near(honest, 4.0);
}

#[test]
fn maximums_hold_in_bits_and_in_requests_and_the_rest_goes_by_weight() {
    let [bits, requests, light, heavy] = rates([
        ("accelerators.one.max = '1Gbit/s'", "one", 100_000),
        ("accelerators.one.max = '1000 IOPS'", "one", 1000),
        ("", "one", 8192),
        ("weight = 3", "one", 1 << 18),
    ]);
    assert_near(bits, 1.0);
    assert_near(requests, 0.008);
    assert_near(heavy / light, 3.0);
}

#[test]
fn a_stray_with_a_large_minimum_leaves_time_for_tenants_without_one() {
    let [_, other] = rates([("accelerators.one = { min = '13Gbit/s', size = 8192 }", "one", 64), ("", "one", 8192)]);
    assert!(other > 0.3, "{other}");
}
