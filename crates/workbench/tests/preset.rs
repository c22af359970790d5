//! A preset that was fitted to single kernels predicts a mix. A simulated core stands in for the machine, which keeps the
//! clock out of it; `scripts/bench-studies` has a real one.

use fairlane_scenario::{Purpose, Written};
use fairlane_workbench::preset::Calibration;

const KERNELS: &str = "[tenants]
spin = { kernel = 'builtin:spin', params = [1500] }
sum = { kernel = 'builtin:reduce' }
count = { kernel = 'builtin:histogram' }
copy = { kernel = 'builtin:host-write' }
";
const MACHINE: [&str; 8] = [
    "device.cores=1",
    "device.slots_per_cluster=1",
    "device.cores_per_cluster=1",
    "device.clock=3GHz",
    "device.beat=16",
    "device.l1.atomic_cycles=17",
    "device.dispatch.turnaround_cycles=300",
    "device.dispatch.choice_cycles=400",
];

fn packet_ns(written: &Written, settings: &[&str]) -> f64 {
    let settings = settings.iter().chain(&["policy.overflow=pause"]).map(ToString::to_string);
    let report =
        fairlane_workbench::whole_report(written.with(settings).read(Purpose::Sim).unwrap(), &|| false).unwrap();
    report.duration_ns as f64 / report.offered.packets as f64
}

#[test]
fn slow_a_fitted_preset_predicts_other_sizes_and_another_mix() {
    let folder = tempfile::tempdir().unwrap();
    let written = Written { path: folder.path().join("s.toml"), text: KERNELS.into(), settings: Vec::new() };
    let calibration = Calibration::of(&written).unwrap();
    let on_machine = [&MACHINE[..], &["traffic.0.packets=300"]].concat();
    let fitted = calibration
        .fit(&Vec::from_iter(calibration.probes.iter().map(|it| packet_ns(&it.written, &on_machine))))
        .unwrap();
    std::fs::write(folder.path().join("fitted.toml"), &fitted.preset).unwrap();
    let mix = written.with([
        "traffic=[{ tenant = 'sum', size = 700, packets = 500 }, { size = { min = 100, max = 400 }, packets = 200 }]"
            .into(),
        "tenants.spin.params=[4000]".into(),
    ]);
    let [right, predicted, unfitted] =
        [&MACHINE[..], &["device.preset=fitted.toml"], &["device.cores=1"]].map(|it| packet_ns(&mix, it));
    assert!(
        (predicted / right - 1.0).abs() < 0.1 && unfitted / right > 1.3,
        "{predicted} for {right}\n{}",
        fitted.table
    );
}

#[test]
fn slow_a_tenant_with_dram_is_measured_and_fits_on_the_preset_that_its_scenario_names() {
    let folder = tempfile::tempdir().unwrap();
    let text = "device.preset = 'fitted.toml'
        tenants.cache = { kernel = 'builtin:kvs', match = {}, memory.dram = '4MiB' }
        tenants.other.kernel = 'builtin:echo'
        traffic = [{ payload = 'ycsb-b', tenant = 'cache', packets = 100 }]";
    let written = Written { path: folder.path().join("s.toml"), text: text.into(), settings: Vec::new() };
    let calibration = Calibration::of(&written).unwrap();
    let on_machine = [&MACHINE[..], &["traffic.0.packets=100"]].concat();
    let times = Vec::from_iter(calibration.probes.iter().map(|it| packet_ns(&it.written, &on_machine)));
    std::fs::write(folder.path().join("fitted.toml"), calibration.fit(&times).unwrap().preset).unwrap();
    assert!((packet_ns(&written, &[]) / times[0] - 1.0).abs() < 0.2, "{times:?}");
}
