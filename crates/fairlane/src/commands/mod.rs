//! One module for each command.

#[cfg(target_os = "linux")]
pub mod calibrate;
pub mod cc;
pub mod check;
#[cfg(target_os = "linux")]
pub mod ctl;
#[cfg(target_os = "linux")]
pub mod function;
pub mod generate;
pub mod init;
mod line;
pub mod plan;
pub mod reproduce;
mod results;
#[cfg(target_os = "linux")]
pub mod serve;
pub mod sim;
pub mod sweep;
#[cfg(target_os = "linux")]
pub mod top;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use fairlane_scenario::{Purpose, Result, Scenario, Written};
pub use line::run;

/// As a shell reports SIGINT.
const INTERRUPTED_STATUS: u8 = 130;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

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
    fn load(&self) -> Result<Written> {
        Written::load(&self.scenario, &self.settings)
    }

    fn read(&self, purpose: Purpose) -> Result<Scenario> {
        self.load()?.read(purpose)
    }
}

/// What to do at each signal: the first calls `stop`, and a second ends the process.
fn signal_handler(stop: impl FnOnce()) -> impl FnMut() {
    let mut stop = Some(stop);
    move || stop.take().map_or_else(|| std::process::exit(INTERRUPTED_STATUS.into()), |stop| stop())
}

/// From here on, Ctrl-C only makes [`is_interrupted`] true.
fn catch_interrupts() {
    ctrlc::set_handler(signal_handler(|| INTERRUPTED.store(true, Ordering::Relaxed))).ok();
}

fn is_interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

fn warn(warnings: impl IntoIterator<Item = impl std::fmt::Display>) {
    warnings.into_iter().for_each(|warning| fairlane_workbench::tell(&format!("warning: {warning}")));
}
