//! A sweep, whose runs may be made elsewhere.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;

use fairlane_scenario::{KernelSource, Purpose};
use fairlane_workbench::kernels;
use fairlane_workbench::sweep::{self, Axis, Outcome};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::{Source, interruptibly, raise, written};

#[pyclass(frozen, module = "fairlane._native")]
pub struct Sweep(sweep::Sweep);

#[pymethods]
impl Sweep {
    #[new]
    fn new(
        py: Python,
        source: Source,
        axes: Vec<(String, Vec<String>)>,
        seeds: usize,
        program: PathBuf,
    ) -> PyResult<Self> {
        let axes = axes.into_iter().map(|(key, values)| Axis { key, values }).collect();
        py.detach(|| sweep::Sweep::open(written(source), axes, seeds, &program)).map(Self).map_err(raise)
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().cloned().collect()
    }

    fn pending(&self) -> Vec<usize> {
        self.0.pending()
    }

    fn settings(&self, run: usize) -> Vec<String> {
        self.0.written(run).settings
    }

    /// What [`measure`] gave.
    fn record(&self, run: usize, outcome: &str) -> PyResult<()> {
        self.0.record(run, serde_json::from_str(outcome).map_err(|cause| PyValueError::new_err(cause.to_string()))?);
        Ok(())
    }

    fn fail(&self, run: usize, cause: &str) {
        self.0.record(run, Outcome::failed(cause));
    }

    fn run(&self, py: Python, threads: usize) -> PyResult<()> {
        interruptibly(py, |stop| self.0.run(threads, stop, &|| {}))?.map_err(raise)
    }

    /// The results as JSON and as a page, and what has failed.
    fn finish(&self, title: &str) -> PyResult<(String, String, Vec<String>)> {
        let results = self.0.results().ok_or_else(|| PyValueError::new_err("some runs have not ended"))?;
        self.0.close();
        Ok((serde_json::to_string(&results).expect("it is JSON"), results.page(title), results.failures().collect()))
    }
}

/// Each file that a run reads, with the binary if it is a kernel.
#[pyfunction]
pub fn files(py: Python, source: Source) -> PyResult<HashMap<OsString, Option<Vec<u8>>>> {
    let list = || {
        let scenario = written(source).read(Purpose::Sim)?;
        let mut files = HashMap::from_iter(scenario.needed_files().map(|path| (path.into(), None)));
        for (tenant, kernel) in scenario.tenants.iter().zip(kernels::load(&scenario)?) {
            if let KernelSource::File(file) = &tenant.kernel {
                files.insert(file.path.clone().into(), Some(kernel.file().into()));
            }
        }
        Ok(files)
    };
    py.detach(list).map_err(raise)
}

/// Makes one run, with the files that it names `moved`.
#[pyfunction]
pub fn measure(py: Python, source: Source, moved: HashMap<PathBuf, PathBuf>) -> PyResult<String> {
    let outcome = interruptibly(py, |stop| Outcome::measure(written(source).read_moved(Purpose::Sim, moved), stop))?;
    Ok(serde_json::json!(outcome).to_string())
}
