//! `fairlane sweep`, and `sim --compare`.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::*;

fn scenario(name: &str) -> String {
    let traffic = "[[traffic]]\nrate = '20Mpps'\narrivals = 'poisson'\n";
    ["run.duration = '100us'\n", &spinner(name, 500, ""), &spinner("dear", 3000, ""), traffic].concat()
}

fn rows(csv: &[u8]) -> Vec<HashMap<String, String>> {
    csv::Reader::from_reader(csv).deserialize().map(Result::unwrap).collect()
}

#[test]
fn each_run_is_the_simulation_of_its_point_and_seed_on_any_number_of_threads() {
    let (folder, grid) = (Folder::new(), ["--set", "policy.compute=rr,fair", "--set", "tenants.a.params=[100],[900]"]);
    folder.write("s.toml", scenario("a"));
    let sweep = |jobs| {
        let flags = ["sweep", "s.toml", "--set", "seed=7", "--seeds", "3", "-j", jobs, "--json", "-", "--csv", "o.csv"];
        folder.ok(&[&flags[..], &grid].concat())
    };
    let (text, csv) = (sweep("1"), rows(&folder.read("o.csv")));
    assert_eq!(text, sweep("3"));
    let point = &serde_json::from_str::<Value>(&text).unwrap()["points"][2];
    let p99s = [7, 8, 9].map(|seed| {
        let report = folder.sim_set(&scenario("a"), &format!("policy.compute=fair tenants.a.params=[100] seed={seed}"));
        assert_eq!(point["runs"][seed - 7]["tenants"]["a"]["mpps"], report["tenants"]["a"]["mpps"]);
        number(&report, "a.latency_ns.p99")
    });
    let mean = p99s.iter().sum::<f64>() / 3.0;
    let deviation = (p99s.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / 2.0).sqrt();
    assert_eq!(
        (csv.len(), ["policy.compute", "tenants.a.params", "tenant"].map(|it| &*csv[4][it])),
        (8, ["fair", "[100]", "a"])
    );
    assert_near(csv[4]["p99_ns"].parse().unwrap(), mean, 1e-6);
    assert_near(csv[4]["p99_ns_ci95"].parse().unwrap(), 4.3027 * deviation / 3f64.sqrt(), deviation / 1000.0);
    assert!(deviation > 0.0);
}

#[test]
fn a_failing_point_is_recorded_and_the_rest_go_on_but_a_sweep_without_a_good_one_is_refused() {
    let folder = Folder::new();
    folder.write("s.toml", scenario("\"=1+1,\\n\""));
    let output = folder.run(&["sweep", "s.toml", "--set", "device.cores=4,0,8", "--csv", "-"]);
    assert!(
        output.status.code() == Some(1) && text(&output.stderr).contains("device.cores=0 failed: 0 is out of range")
    );
    let cells =
        Vec::from_iter(rows(&output.stdout).iter().map(|row| ["tenant", "seeds", "error"].map(|it| row[it].clone())));
    assert_eq!(
        [&cells[0], &cells[2], &cells[4]],
        [
            &["'=1+1,\n", "5", ""],
            &["", "0", "0 is out of range, at `device.cores=0`; choose a value from 1 to 2048"],
            &["dear", "5", ""]
        ]
    );
    for (arguments, part) in [
        (&["--set", "policy.computer=rr,fair"][..], "did you mean `compute`"),
        (&["--set", "seed=1,,2"], "values between commas"),
        (&["--set", "seed=1,2", "--set", "seed=3"], "set twice"),
        (&["--seeds", "100001"], "1 to 100000 runs"),
        (&["--csv", "s.toml"], "would be overwritten"),
    ] {
        assert!(folder.fails(&[&["sweep", "s.toml"], arguments].concat(), 2).contains(part), "{part}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn slow_a_sweep_that_was_killed_resumes_unless_its_scenario_has_changed() {
    let (folder, arguments) =
        (Folder::new(), ["sweep", "s.toml", "--seeds", "40", "--set", "run.duration=2ms", "-j", "1", "--csv", "-"]);
    folder.write("s.toml", scenario("a"));
    let command = || folder.command(&arguments);
    let journals = || Vec::from_iter(folder.path("cache/fairlane/sweeps").read_dir().into_iter().flatten().flatten());
    let kill_midway = || {
        let (mut child, started) = (command().stdout(Stdio::null()).spawn().unwrap(), Instant::now());
        while !journals().iter().any(|it| BufReader::new(std::fs::File::open(it.path()).unwrap()).lines().count() > 3) {
            assert!(started.elapsed() < Duration::from_secs(60));
            std::thread::sleep(Duration::from_millis(1));
        }
        child.kill().and_then(|()| child.wait()).unwrap();
    };
    let whole = command().output().unwrap();
    kill_midway();
    let resumed = command().output().unwrap();
    assert!(text(&resumed.stderr).contains("Resuming") && whole.stderr.is_empty() && journals().is_empty());
    assert_eq!(text(&resumed.stdout), text(&whole.stdout));
    kill_midway();
    folder.write("s.toml", scenario("a").replace("3000", "2000"));
    assert!(command().output().unwrap().stderr.is_empty());
}

#[test]
fn settings_hold_in_their_order_and_an_expect_that_was_not_tried_is_not_met() {
    let folder = Folder::new();
    folder.write("s.toml", spinner("a", 100, "expect.loss = 0"));
    let settings = ["--set=traffic=[{ packets = 0 }],[{ packets = 9 }]", "--set=traffic.0.size=1000"];
    let rows = rows(folder.ok(&[&["sweep", "s.toml", "--csv=-"], &settings[..]].concat()).as_bytes());
    assert_eq!([&rows[0]["met"], &rows[1]["met"]], ["", "1"]);
    assert_near(rows[1]["gbps"].parse::<f64>().unwrap() / rows[1]["mpps"].parse::<f64>().unwrap(), 8.0, 1e-6);
}

#[test]
fn compare_has_a_column_for_each_value() {
    let folder = Folder::new();
    folder.write("s.toml", scenario("a"));
    let expect = ["--set", "tenants.a.expect.throughput=15Mpps"];
    let output = folder.run(&[&["sim", "s.toml", "--compare", "policy.compute=rr,fair"], &expect[..]].concat());
    let lines =
        Vec::from_iter(text(&output.stdout).lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")));
    assert_eq!((output.status.code(), &*lines[0], &*lines[7]), (Some(1), "tenant rr fair", "expect MISSED met"));
    folder.fails(&["sim", "s.toml", "--compare", "seed=1,2", "--packets", "p.csv"], 2);
}
