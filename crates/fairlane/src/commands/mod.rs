//! One module for each command.

#[cfg(target_os = "linux")]
pub mod calibrate;
pub mod cc;
pub mod check;
#[cfg(target_os = "linux")]
pub mod ctl;
#[cfg(target_os = "linux")]
pub mod function;
pub mod init;
pub mod reproduce;
mod results;
#[cfg(target_os = "linux")]
pub mod serve;
pub mod sim;
#[cfg(target_os = "linux")]
pub mod top;

use std::path::PathBuf;

use fairlane_scenario::{Purpose, Result, Scenario};

/// The arguments that name a scenario.
#[derive(clap::Args)]
struct ScenarioArguments {
    /// The scenario's TOML file
    scenario: PathBuf,
    /// Change one key, as in `--set policy.compute=rr` or `--set traffic.0.size=512`
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<String>,
}

impl ScenarioArguments {
    fn read(&self, purpose: Purpose) -> Result<Scenario> {
        Scenario::load(&self.scenario, &self.settings, purpose)
    }
}

/// What to do at each signal: the first calls `stop`, and a second ends the process.
fn signal_handler(stop: impl FnOnce()) -> impl FnMut() {
    let mut stop = Some(stop);
    move || stop.take().map_or_else(|| std::process::exit(130), |stop| stop())
}

fn warn(warnings: impl IntoIterator<Item = impl std::fmt::Display>) {
    warnings.into_iter().for_each(|warning| crate::tell(&format!("warning: {warning}")));
}
