//! Replays each of a scenario's kernels on a worker, and fits a preset to their times.

use std::ops::RangeInclusive;
use std::path::Path;
use std::process::{Command, Stdio};

use fairlane_report::percent;
use fairlane_scenario::{Error, Purpose, Result, Written};
use fairlane_workbench::output::{self, Output};
use fairlane_workbench::preset::{Calibration, Probe, trials};
use fairlane_workbench::tell;
use indicatif::ProgressBar;
use serde_json::Value;

use crate::commands::warn;

/// The warm-up lets the kernel be compiled, which takes longer the more code it has.
const WARMUP_MS: RangeInclusive<usize> = 50..=3000;
const CODE_BYTES_PER_MS: usize = 25;
const MEASURED_MS: usize = 40;
/// A preset that is further off is worth a warning, as is a machine that drifts further.
const TOLERANCE: f64 = 0.2;

/// The nanoseconds of a packet. A node wants a process of its own.
fn measure(probe: &Probe) -> Result<f64> {
    let failed = |cause: &str| {
        Error::new(format!("cannot measure {}: {}", probe.name, cause.trim().trim_start_matches("error: ")))
    };
    // These take the place of all that the file has.
    let emptied = ["groups", "nodes", "policy", "run"].map(|key| format!("{key}={{}}"));
    let warmup_ms = (WARMUP_MS.start() + probe.code_bytes / CODE_BYTES_PER_MS).min(*WARMUP_MS.end());
    let timing = [format!("run.warmup={warmup_ms}ms"), "traffic.0.packets=1e12".into()];
    let settings = emptied.iter().chain(&probe.written.settings).chain(&timing).flat_map(|setting| ["--set", setting]);
    let output = std::env::current_exe().and_then(|program| {
        let mut command = Command::new(program);
        command.args(["serve", "--json", "-", "--log", "off"]).args(settings);
        command.arg(format!("--duration={}ms", warmup_ms + MEASURED_MS));
        command.arg("--").arg(&probe.written.path).stdin(Stdio::null()).output()
    });
    let output = output.map_err(|cause| failed(&cause.to_string()).of_machine())?;
    let report: Value =
        serde_json::from_slice(&output.stdout).map_err(|_| failed(&String::from_utf8_lossy(&output.stderr)))?;
    let tenants = || report["tenants"].as_object().into_iter().flat_map(|tenants| tenants.values());
    let fault = tenants().find_map(|tenant| tenant["events"][0]["message"].as_str());
    match (fault, tenants().filter_map(|tenant| tenant["mpps"].as_f64()).sum::<f64>()) {
        (None, mpps) if mpps > 0.0 => Ok(1e3 / mpps),
        (fault, _) => {
            Err(failed(fault.unwrap_or("no packet has completed")).remedy("its kernel must take packets of any size"))
        }
    }
}

pub(super) fn run(written: &Written, path: &Path) -> Result<()> {
    let calibration = Calibration::of(written)?;
    let scenario = written.with(["device.preset=pspin".into()]).read(Purpose::Sim)?;
    output::check_distinct([path].into_iter(), scenario.needed_files().chain([&*written.path]))?;
    drop(Output::create(path)?);
    warn(&calibration.warning);
    let bar = ProgressBar::new((trials::ROUNDS * calibration.probes.len()) as u64);
    let times = trials::time(&calibration.probes, |probe| measure(probe).inspect(|_| bar.inc(1)))?;
    let fitted = calibration.fit(&times.usual)?;
    bar.finish_and_clear();
    let rows = String::from_iter(fitted.table.lines().map(|line| format!("# {line}\n")));
    let origin = "# One worker of this machine, without a port, as `fairlane calibrate` fitted it to these:";
    output::write(path, format!("{origin}\n#\n{rows}\n{}", fitted.preset).as_bytes())?;
    if !output::is_standard_output(path) {
        tell(&fitted.table);
    }
    warn((times.drift > 1.0 + TOLERANCE).then(|| {
        format!("this machine's speed drifts by a factor of {:.1}: the preset has its usual speed", times.drift)
    }));
    warn((fitted.worst_error > TOLERANCE).then(|| {
        format!(
            "the preset is off by up to {}: the machine is busy, or a kernel's time goes where the model cannot follow",
            percent(fitted.worst_error)
        )
    }));
    Ok(())
}
