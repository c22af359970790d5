//! `fairlane._native`, on which `python/fairlane` is built. `_native.pyi` has its types.

mod captures;
#[cfg(target_os = "linux")]
mod function;
mod scheduler;
mod simulation;
mod sweep;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fairlane_scenario::Written;
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;

/// How often a long job looks for Ctrl-C.
const SIGNAL_PERIOD: Duration = Duration::from_millis(50);
/// The JIT's compiler goes deep.
const STACK_BYTES: usize = 8 << 20;

pyo3::create_exception!(fairlane, ScenarioError, PyValueError, "A scenario or one of its files was refused.");

fn raise(error: fairlane_scenario::Error) -> PyErr {
    if error.is_of_machine() {
        PyOSError::new_err(error.to_string())
    } else {
        ScenarioError::new_err(error.to_string())
    }
}

/// A scenario's path, its text and its settings.
type Source = (PathBuf, String, Vec<String>);

fn written((path, text, settings): Source) -> Written {
    Written { path, text, settings }
}

/// Does `work` on another thread, without the GIL. At Ctrl-C, the function that it is given becomes true.
fn interruptibly<T: Send>(py: Python, work: impl FnOnce(fairlane_workbench::Stop) -> T + Send) -> PyResult<T> {
    let (stopped, (ends, ended)) = (&AtomicBool::new(false), std::sync::mpsc::channel::<()>());
    py.detach(move || {
        std::thread::scope(|scope| {
            let job = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || {
                let _ends = ends;
                work(&|| stopped.load(Ordering::Relaxed))
            })?;
            let mut signal = Ok(());
            while signal.is_ok() && ended.recv_timeout(SIGNAL_PERIOD) == Err(std::sync::mpsc::RecvTimeoutError::Timeout)
            {
                signal = Python::attach(|py| py.check_signals());
            }
            stopped.store(true, Ordering::Relaxed);
            let outcome = job.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            signal.map(|()| outcome)
        })
    })
}

#[pyfunction]
fn read_text(path: PathBuf) -> PyResult<String> {
    Ok(Written::load(&path, &[]).map_err(raise)?.text)
}

/// As JSON.
#[pyfunction]
fn keys(source: Source) -> PyResult<String> {
    Ok(written(source).keys().map_err(raise)?.to_string())
}

/// From JSON to TOML.
#[pyfunction]
fn inline(json: &str) -> PyResult<String> {
    let value = serde_json::from_str(json).map_err(|cause| ScenarioError::new_err(cause.to_string()))?;
    fairlane_scenario::inline(&value).map_err(raise)
}

#[pyfunction]
fn look_for_compiler_in(folder: PathBuf) {
    fairlane_workbench::toolchain::look_also_in(folder);
}

#[pymodule(name = "_native")]
fn native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("ScenarioError", module.py().get_type::<ScenarioError>())?;
    module.add_function(wrap_pyfunction!(read_text, module)?)?;
    module.add_function(wrap_pyfunction!(keys, module)?)?;
    module.add_function(wrap_pyfunction!(inline, module)?)?;
    module.add_function(wrap_pyfunction!(look_for_compiler_in, module)?)?;
    module.add_function(wrap_pyfunction!(captures::write_capture, module)?)?;
    module.add_function(wrap_pyfunction!(simulation::simulate, module)?)?;
    module.add_function(wrap_pyfunction!(sweep::measure, module)?)?;
    module.add_function(wrap_pyfunction!(sweep::files, module)?)?;
    module.add_class::<scheduler::Queue>()?;
    module.add_class::<simulation::Report>()?;
    module.add_class::<sweep::Sweep>()?;
    #[cfg(target_os = "linux")]
    function::add_to(module)?;
    Ok(())
}
