//! What a released version stored still works, and its report's fields are all still there.

use serde_json::Value;

use crate::support::*;

fn assert_has_every_field(now: &Value, then: &Value, path: &str) {
    assert_eq!(std::mem::discriminant(now), std::mem::discriminant(then), "{path} is gone, or of another type");
    for (key, then) in then.as_object().into_iter().flatten() {
        assert_has_every_field(&now[key], then, &format!("{path}.{key}"));
    }
}

#[test]
fn version_one_s_scenario_and_kernel_run_and_its_report_keeps_its_fields() {
    let stored = repository().join("crates/fairlane/tests/released/v1");
    let report =
        Folder::new().ok(&["sim", stored.join("scenario.toml").to_str().unwrap(), "--json", "-"]).parse().unwrap();
    assert_eq!(field(&report, "a.log.text"), "42 0 2 16384");
    assert_eq!([number(&report, "a.bytes.egress"), number(&report, "a.bytes.dma")], [104.0, 24.0]);
    assert_has_every_field(&report, &std::fs::read_to_string(stored.join("report.json")).unwrap().parse().unwrap(), "");
}
