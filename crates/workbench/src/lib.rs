//! What the command, the Rust API and Python share: getting kernels, whole simulations, sweeps, plans and output files.

pub mod kernels;
pub mod output;
pub mod plan;
pub mod preset;
pub mod scheduler;
pub mod sweep;
pub mod toolchain;

use std::ops::ControlFlow;

use fairlane_nic::{MemoryImage, Options};
use fairlane_report::{Report, printable};
use fairlane_scenario::{Error, Result, Scenario};
use fairlane_sched::ComputePolicy;

use crate::scheduler::{Adapter, Scheduler};

/// Says, many times a second, whether a long job should stop.
pub type Stop<'a> = &'a (dyn Fn() -> bool + Sync);

/// It fails if the `scheduler` picks a queue that does not wait.
fn simulate(
    mut scenario: Scenario,
    options: Options,
    scheduler: Option<Box<dyn Scheduler>>,
    stop: &mut dyn FnMut() -> bool,
) -> Result<(Report, Vec<MemoryImage>)> {
    // It is admitted as for a scheduler that knows `cores`, and packets go to clusters as in the paper's device.
    let is_custom = scheduler.is_some();
    if is_custom {
        scenario.policy.compute = ComputePolicy::Fair;
    }
    let (mut scenario, plan) = kernels::admit(scenario)?;
    if is_custom {
        (scenario.policy.compute, scenario.resolved["policy"]["compute"]) = (ComputePolicy::Rr, "custom".into());
    }
    let (adapter, fault) = scheduler.map(|scheduler| Adapter::new(scheduler, &scenario, &plan)).unzip();
    let fault = || fault.as_ref().and_then(|fault| fault.get()).cloned();
    let options = options.reborrowed(adapter.map(fairlane_sched::Scheduler::custom));
    let outcome = fairlane_sim::simulate(&scenario, &plan, options, &mut |_| match fault().is_some() || stop() {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    });
    let (mut report, images) = fault().map_or(outcome, Err)?;
    let is_stuck = scenario.run.duration.is_none() && report.tenants.values().any(|it| it.packets.in_flight > 0);
    let stuck = "the scheduler has left packets waiting, with nothing more to come";
    report.warnings.extend((is_custom && is_stuck && !report.interrupted).then(|| stuck.into()));
    Ok((report, images))
}

/// Runs the scenario, with the user's `scheduler` if there is one, and writes the memories that it wants saved.
pub fn simulate_and_save(
    scenario: Scenario,
    options: Options,
    scheduler: Option<Box<dyn Scheduler>>,
    stop: &mut dyn FnMut() -> bool,
) -> Result<Report> {
    output::check_run(&scenario, std::iter::empty())?;
    let (report, images) = simulate(scenario, options, scheduler, stop)?;
    output::commit(images.iter().filter(|_| !report.interrupted).map(output::image)).map(|()| report)
}

/// The report of a run that `stop` has not cut short.
pub fn whole_report(scenario: Scenario, stop: Stop) -> Result<Report> {
    let (report, _) = simulate(scenario, Options::default(), None, &mut || stop())?;
    if report.interrupted { Err(Error::new("interrupted")) } else { Ok(report) }
}

/// Writes to standard error. The text may quote a user's files, so nothing in it is let through to steer a terminal.
pub fn tell(text: &str) {
    use std::io::Write;
    let lines: Vec<_> = text.lines().map(|line| printable(&line.replace('\t', " "))).collect();
    writeln!(std::io::stderr(), "{}", lines.join("\n")).ok();
}
