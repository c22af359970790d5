//! What a run leaves: its report, what it wrote as it went, and tenants' memories.

use std::io::Write;
use std::path::Path;

use fairlane_nic::MemoryImage;
use fairlane_report::Report;
use fairlane_scenario::{Result, Scenario};
use fairlane_workbench::output::{self, Output};

use super::warn;

/// With so many files that are written during the run.
pub struct Results<const STREAMS: usize> {
    title: String,
    json: Option<Output>,
    html: Option<Output>,
    streams: [Option<Output>; STREAMS],
    has_standard_output: bool,
}

impl<const STREAMS: usize> Results<STREAMS> {
    /// Opens the report, the page and the streams. It finds out before the run, and not after it, that a file cannot be
    /// written.
    pub fn create(scenario: &Scenario, reports: [Option<&Path>; 2], streams: [Option<&Path>; STREAMS]) -> Result<Self> {
        let paths = reports.into_iter().chain(streams).flatten();
        output::check_run(scenario, paths.clone())?;
        let has_standard_output = paths.into_iter().any(output::is_standard_output);
        let (streams, [json, html]) = (Output::create_each(streams)?, Output::create_each(reports)?);
        Ok(Self { title: scenario.written.title(), json, html, streams, has_standard_output })
    }

    pub fn streams(&mut self) -> [Option<&mut dyn Write>; STREAMS] {
        self.streams.each_mut().map(|stream| stream.as_mut().map(|out| out.writer() as _))
    }

    /// Puts every file in its place, and prints the table unless standard output has one of those.
    pub fn finish(self, report: &Report, images: &[MemoryImage]) -> Result<()> {
        warn(report.interrupted.then_some("interrupted: this is what had run by then"));
        let streamed = self.streams.into_iter().flatten().map(|out| out.fill(|_| Ok(())));
        let json = self.json.into_iter().map(|out| out.fill(|out| output::json(out, report)));
        let page = || fairlane_page::of_report(&self.title, report);
        let html = self.html.into_iter().map(|out| out.fill(|out| out.write_all(page().as_bytes())));
        output::commit(streamed.chain(images.iter().map(output::image)).chain(json).chain(html))?;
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
