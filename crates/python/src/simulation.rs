//! One simulation.

use std::sync::{Arc, OnceLock};

use fairlane_nic::Options;
use fairlane_scenario::Purpose;
use pyo3::prelude::*;

use crate::scheduler::Foreign;
use crate::{Source, captures, interruptibly, raise, written};

#[pyclass(frozen, module = "fairlane._native")]
pub struct Report {
    title: String,
    report: fairlane_report::Report,
    /// The packet log, as CSV.
    #[pyo3(get)]
    packets: Option<Vec<u8>>,
    #[pyo3(get)]
    sent: Option<Vec<Vec<u8>>>,
}

#[pymethods]
impl Report {
    fn json(&self) -> String {
        serde_json::json!(self.report).to_string()
    }

    fn text(&self) -> String {
        self.report.to_string()
    }

    fn html(&self) -> String {
        fairlane_page::of_report(&self.title, &self.report)
    }
}

#[pyfunction]
pub fn simulate(
    py: Python,
    source: Source,
    scheduler: Option<Py<PyAny>>,
    packets: bool,
    sent: bool,
) -> PyResult<Report> {
    let (written, exception) = (written(source), Arc::new(OnceLock::new()));
    let scheduler = scheduler.map(|object| Box::new(Foreign::new(object, &exception)) as _);
    let (mut packets, mut sent) = (packets.then(Vec::new), sent.then(Vec::new));
    let report = interruptibly(py, |stop| {
        let [packets, egress] = [&mut packets, &mut sent].map(|bytes| bytes.as_mut().map(|bytes| bytes as _));
        let (scenario, options) = (written.read(Purpose::Sim)?, Options { packets, egress, ..Options::default() });
        fairlane_workbench::simulate_and_save(scenario, options, scheduler, &mut || stop() || exception.get().is_some())
    })?;
    exception.get().map_or(Ok(()), |exception: &PyErr| Err(exception.clone_ref(py)))?;
    let (title, sent) = (written.title(), sent.as_deref().map(captures::frames));
    Ok(Report { title, report: report.map_err(raise)?, packets, sent })
}
