//! `fairlane plan`, and devices with any number of cores.

use serde_json::Value;

use crate::support::*;

/// `a` keeps 6 cores busy and `b` 3, and `hog` wants all.
fn scenario(arrivals: &str) -> String {
    let source = |name, rate| format!("[[traffic]]\ntenant = '{name}'\nrate = '{rate}'\narrivals = '{arrivals}'\n");
    let tenants = [
        spinner("a", 990, "expect = { p99 = '8us', loss = 0 }"),
        spinner("b", 490, "expect.p99 = '5us'\nweight = { compute = 1, dma = 2 }"),
        spinner("hog", 1000, ""),
    ];
    [
        "run.duration = '300us'\n",
        &tenants.concat(),
        &source("a", "6Mpps"),
        &source("b", "6Mpps"),
        &source("hog", "50Mpps"),
    ]
    .concat()
}

struct Planned(Folder, Value);

impl Planned {
    fn new(scenario: &str, arguments: &[&str]) -> Self {
        let folder = Folder::new();
        let output = folder.write("s.toml", scenario).run(&[&["plan", "s.toml", "--json", "-"], arguments].concat());
        let answer: Value =
            serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", text(&output.stderr)));
        assert_eq!(output.status.code(), Some(i32::from(answer["kept"] == false)));
        Self(folder, answer)
    }

    /// Whether `sim` meets every `expect` with the answer and `more`, with each of those seeds.
    fn holds(&self, more: &[String], seeds: &str) -> bool {
        let own = self.1["settings"].as_array().unwrap().iter().map(|it| it.as_str().unwrap().to_owned());
        let settings = Vec::from_iter(own.chain(more.iter().cloned()).map(|it| format!("--set={it}")));
        assert!(self.1[seeds].as_array().unwrap().len() >= 3);
        self.1[seeds].as_array().unwrap().iter().all(|seed| {
            let seed = format!("--set=seed={seed}");
            let arguments = ["sim", "s.toml", &seed].into_iter().chain(settings.iter().map(String::as_str));
            let status = self.0.run(&Vec::from_iter(arguments)).status.code().unwrap();
            assert!(status < 2);
            status == 0
        })
    }
}

#[test]
fn a_device_has_just_the_cores_that_it_is_given() {
    for (cores, policy) in [(1, "fair"), (11, "fair"), (11, "wlbvt"), (17, "static"), (40, "rr")] {
        let scenario = spinner("a", 991, "[[traffic]]\npackets = 3000\nrate = '45Mpps'");
        let report = Folder::new().sim_set(&scenario, &format!("device.cores={cores} policy.compute={policy}"));
        assert_eq!(report["cores"], cores);
        assert_near(number(&report, "a.mpps"), cores.into(), 0.04 * f64::from(cores));
    }
}

#[test]
fn slow_the_fewest_cores_meet_every_expect_and_one_fewer_does_not() {
    for (arrivals, start) in [("even", 32), ("poisson", 32), ("poisson", 2)] {
        let planned = Planned::new(&scenario(arrivals), &["--set", &format!("device.cores={start}")]);
        let cores = planned.1["cores"].as_u64().unwrap();
        assert!((9..=12).contains(&cores), "{}", planned.1);
        assert!(planned.holds(&[], "searched_seeds") && planned.holds(&[], "confirmed_seeds"));
        assert!(!planned.holds(&[format!("device.cores={}", cores - 1)], "searched_seeds"));
    }
}

#[test]
fn slow_it_finds_the_highest_load_and_whether_another_tenant_fits() {
    // With equal weights on 32 cores, `a` can have half of what `b` leaves.
    let grown = Planned::new(&scenario("even"), &["--grow", "a"]);
    let load = grown.1["load"].as_f64().unwrap();
    assert_near(6.0 * load, 14.5, 0.7);
    assert!(
        grown.holds(&[], "confirmed_seeds")
            && !grown.holds(&[format!("traffic.0.rate={:.3}Mpps", 6.15 * load)], "searched_seeds")
    );
    for (cores, fits) in [(18, true), (14, false)] {
        let added = Planned::new(&format!("device.cores = {cores}\n{}", scenario("even")), &["--add", "a"]);
        assert_eq!((added.1["kept"] == true, added.holds(&[], "searched_seeds")), (fits, fits), "{}", added.1);
        assert!(added.1["settings"][0].as_str().unwrap().starts_with("tenants.a-2="));
    }
}

#[test]
fn slow_it_names_the_promise_that_cannot_be_kept() {
    let planned = Planned::new(&scenario("even").replace("5us", "400ns"), &[]);
    assert!(
        planned.1["kept"] == false && planned.1["limit"].as_str().unwrap().contains("\"b\" missed p99"),
        "{}",
        planned.1
    );
    for (arguments, part) in [(["--grow", "hog"], "has no `expect`"), (["--add", "c"], "no tenant \"c\"")] {
        assert!(planned.0.fails(&[&["plan", "s.toml"], &arguments[..]].concat(), 2).contains(part));
    }
    assert!(
        planned.0.write("s.toml", spinner("a", 1, "")).fails(&["plan", "s.toml"], 2).contains("nothing to plan for")
    );
}

#[test]
fn slow_a_promise_that_is_only_met_on_paper_is_no_answer() {
    let alone = |keys: &str, traffic: &str| {
        format!("run.duration = '200us'\n{}[[traffic]]\n{traffic}", spinner("a", 991, keys))
    };
    let queued = Planned::new(&alone("expect.loss = 0", "rate = '19.9Mpps'"), &["--set", "device.cores=1"]);
    assert_eq!(queued.1["cores"], 20, "{}", queued.1);
    for (keys, traffic, arguments, part) in [
        ("expect.p99 = '2us'\ncycle_limit = 100", "rate = '1Mpps'", &[][..], "cycle_limit"),
        ("expect.p99 = '2us'\njoin = '1ms'", "rate = '1Mpps'", &[], "offered no packet"),
        ("expect.loss = 0", "rate = '300Gbit/s'\nsize = 9000", &["--add", "a"], "the link is full"),
    ] {
        let Planned(_, answer) = Planned::new(&alone(keys, traffic), arguments);
        assert!(answer["kept"] == false && answer["limit"].as_str().unwrap().contains(part), "{answer}");
    }
    assert_eq!(Planned::new(&alone("expect.loss = 0\nmatch = {}", "rate = '1Mpps'"), &["--add", "a"]).1["kept"], true);
}
