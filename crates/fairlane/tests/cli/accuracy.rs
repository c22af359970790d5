//! The model against measurements of PsPIN's RTL.

use crate::support::*;

#[test]
fn slow_the_model_is_within_two_percent_of_the_rtl_on_average() {
    let Some(compare) = shared("reference/compare") else { return };
    let folder = Folder::new();
    let mut command = std::process::Command::new("python3");
    let output = command
        .arg(compare)
        .arg(env!("CARGO_BIN_EXE_fairlane"))
        .env("XDG_CACHE_HOME", folder.path(""))
        .output()
        .unwrap();
    let printed = text(&output.stdout);
    assert!(output.status.success(), "{printed}{}", text(&output.stderr));
    let documented = std::fs::read_to_string(repository().join("docs/accuracy.md")).unwrap();
    assert!(documented.contains(printed.lines().last().unwrap()), "docs/accuracy.md is out of date:\n{printed}");
}

#[test]
fn an_unloaded_packet_takes_its_handler_and_28_cycles_and_two_a_beat() {
    for (size, warm, handler) in [(64, true, 2), (1024, true, 2), (64, false, 10)] {
        let report = Folder::new().sim(&format!(
            "run.warm_caches = {warm}\ntenants.a.kernel = 'builtin:empty'\n[[traffic]]\npackets = 1\nsize = {size}"
        ));
        assert_eq!(
            [field(&report, "a.handler_cycles.max"), field(&report, "a.latency_ns.max")],
            [handler, handler + 28 + size / 32]
        );
    }
}
