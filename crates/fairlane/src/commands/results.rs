//! What a run leaves: its report, what it wrote as it went, and tenants' memories.

use std::io::Write;
use std::path::Path;

use fairlane_nic::MemoryImage;
use fairlane_report::Report;
use fairlane_scenario::{Result, Scenario};

use super::warn;
use crate::output::{self, Output};

pub struct Results {
    json: Option<Output>,
    streams: [Option<Output>; 3],
    has_standard_output: bool,
}

impl Results {
    /// Opens the report, the capture and the logs. It finds out before the run, and not after it, that a file
    /// cannot be written.
    pub fn create(scenario: &Scenario, scenario_path: &Path, paths: [Option<&Path>; 4]) -> Result<Self> {
        let (outputs, saved) = (paths.into_iter().flatten(), scenario.saved_files().map(|file| file.path.as_path()));
        output::check_distinct(outputs.clone().chain(saved), scenario.input_files().chain([scenario_path]))?;
        // A tenant's memory may well be saved to the file that it was loaded from.
        output::check_distinct(outputs.clone(), scenario.loaded_files())?;
        scenario
            .saved_files()
            .try_for_each(|file| Output::create(&file.path).map(drop).map_err(|error| error.at(&file.place, "")))?;
        let [json, egress, packets, decisions] = paths.map(|path| path.map(Output::create).transpose());
        let has_standard_output = outputs.into_iter().any(output::is_standard_output);
        Ok(Self { json: json?, streams: [egress?, packets?, decisions?], has_standard_output })
    }

    /// The capture, the packet log and the log of decisions.
    pub fn streams(&mut self) -> [Option<&mut dyn Write>; 3] {
        self.streams.each_mut().map(|stream| stream.as_mut().map(|out| out.writer() as _))
    }

    /// Puts every file in its place, and prints the table unless standard output has one of those.
    pub fn finish(self, report: &Report, images: &[MemoryImage]) -> Result<()> {
        warn(report.interrupted.then_some("interrupted: this is what had run by then"));
        let streamed = self.streams.into_iter().flatten().map(|out| out.fill(|_| Ok(())));
        let saved = images.iter().map(|image| Output::create(&image.file.path)?.fill(|mut out| image.write(&mut out)));
        let reported = self.json.into_iter().map(|out| out.fill(|out| output::json(out, report)));
        let filled: Vec<_> = streamed.chain(saved).chain(reported).collect::<Result<_>>()?;
        filled.into_iter().try_for_each(output::Filled::commit)?;
        if !self.has_standard_output {
            return output::print(&report.to_string());
        }
        let missed = report
            .tenants
            .iter()
            .flat_map(|(name, tenant)| tenant.expectations.iter().filter(|one| !one.met).map(move |one| (name, one)));
        warn(missed.map(|(name, expectation)| format!("\"{name}\" missed its `expect.{}`", expectation.key)));
        Ok(())
    }
}
