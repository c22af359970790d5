//! What a released version stored still works, and the fields of what it wrote are all still there.

use serde_json::Value;

use crate::support::*;

fn assert_has_every_field(now: &Value, then: &Value, path: &str) {
    assert_eq!(std::mem::discriminant(now), std::mem::discriminant(then), "{path} is gone, or of another type");
    for (key, then) in then.as_object().into_iter().flatten() {
        assert_has_every_field(&now[key], then, &format!("{path}.{key}"));
    }
    for (at, then) in then.as_array().into_iter().flatten().enumerate().take(1) {
        assert_has_every_field(&now[at], then, &format!("{path}.{at}"));
    }
}

fn stored(name: &str) -> String {
    std::fs::read_to_string(repository().join("crates/fairlane/tests/released/v1").join(name)).unwrap()
}

fn run(command: &str, flags: &[&str]) -> String {
    let scenario = repository().join("crates/fairlane/tests/released/v1/scenario.toml");
    Folder::new().ok(&[&[command, scenario.to_str().unwrap()], flags].concat())
}

#[test]
fn version_one_s_scenario_and_kernel_run_and_its_report_keeps_its_fields() {
    let report = run("sim", &["--json", "-"]).parse().unwrap();
    assert_eq!(field(&report, "a.log.text"), "42 0 2 16384");
    assert_eq!([number(&report, "a.bytes.egress"), number(&report, "a.bytes.dma")], [104.0, 24.0]);
    assert_has_every_field(&report, &stored("report.json").parse().unwrap(), "");
}

#[test]
fn version_one_s_sweep_and_plan_keep_their_fields_and_columns() {
    let sweep = |output| run("sweep", &["--set=policy.compute=rr,fair", "--seeds=2", output]);
    assert_has_every_field(&sweep("--json=-").parse().unwrap(), &stored("sweep.json").parse().unwrap(), "");
    let columns = |csv: String| Vec::from_iter(csv.lines().next().unwrap().split(',').map(String::from));
    let now = columns(sweep("--csv=-"));
    assert!(columns(stored("sweep.csv")).iter().all(|column| now.contains(column)), "{now:?}");
    let plan = run("plan", &["--set=tenants.a.expect.p99=10us", "--json=-"]);
    assert_has_every_field(&plan.parse().unwrap(), &stored("plan.json").parse().unwrap(), "");
}
