//! `fairlane plan`.

use std::path::PathBuf;
use std::process::ExitCode;

use fairlane_scenario::{Purpose, Result};
use fairlane_workbench::output::{self, Output};
use fairlane_workbench::plan::{self, Question};
use indicatif::ProgressBar;

use super::{INTERRUPTED_STATUS, ScenarioArguments, catch_interrupts, is_interrupted, warn};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    scenario: ScenarioArguments,
    /// Look only for weights, on the device as it is
    #[arg(long, group = "question")]
    keep_cores: bool,
    /// Find how far this tenant's load can grow
    #[arg(long, value_name = "TENANT", group = "question")]
    grow: Option<String>,
    /// Find whether one more tenant like this one fits
    #[arg(long, value_name = "TENANT", group = "question")]
    add: Option<String>,
    /// Write the answer as JSON; with `-`, to standard output in place of the text
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let usual = if self.keep_cores { Question::Weights } else { Question::Cores };
        let question = self.grow.map(Question::Load).or(self.add.map(Question::Another)).unwrap_or(usual);
        let scenario = self.scenario.read(Purpose::Sim)?;
        let inputs = scenario.needed_files().chain([&*self.scenario.scenario]);
        output::check_distinct(self.json.as_deref().into_iter(), inputs)?;
        catch_interrupts();
        let (json, spinner) = (self.json.as_deref().map(Output::create).transpose()?, ProgressBar::new_spinner());
        let answer = plan::answer(&scenario.written, &question, &is_interrupted, &|what| {
            spinner.set_message(format!("trying {what}"))
        });
        spinner.finish_and_clear();
        if is_interrupted() {
            return Ok(INTERRUPTED_STATUS.into());
        }
        let answer = answer?;
        warn(&answer.warnings);
        output::commit(json.map(|out| out.fill(|out| output::json(out, &answer))))?;
        if !self.json.as_deref().is_some_and(output::is_standard_output) {
            output::print(&answer.to_string())?;
        }
        Ok(ExitCode::from(u8::from(!answer.kept)))
    }
}
