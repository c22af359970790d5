//! One module for each command.

pub mod cc;
pub mod check;
pub mod init;
pub mod reproduce;
pub mod sim;

use std::path::PathBuf;

use fairlane_nic::Plan;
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
    fn load(&self) -> Result<(Scenario, Plan)> {
        crate::kernels::admit(Scenario::load(&self.scenario, &self.settings, Purpose::Sim)?)
    }
}

fn warn(warnings: impl IntoIterator<Item = impl std::fmt::Display>) {
    warnings.into_iter().for_each(|warning| crate::tell(&format!("warning: {warning}")));
}
