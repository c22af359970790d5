//! A core scheduler that is a Python object.

use std::sync::{Arc, OnceLock};

use fairlane_workbench::scheduler::{self, Scheduler};
use pyo3::intern;
use pyo3::prelude::*;

/// What a scheduler sees of one tenant, or of one group.
#[pyclass(frozen, get_all, module = "fairlane")]
#[derive(Debug)]
pub struct Queue {
    name: String,
    weight: u32,
    cores: u32,
    is_waiting: bool,
    held: u32,
    used_cycles: u64,
}

#[pymethods]
impl Queue {
    fn __repr__(&self) -> String {
        format!("{self:?}")
    }
}

pub struct Foreign {
    object: Py<PyAny>,
    /// The first that it raised. It is not called after that.
    exception: Arc<OnceLock<PyErr>>,
}

impl Foreign {
    pub fn new(object: Py<PyAny>, exception: &Arc<OnceLock<PyErr>>) -> Self {
        Self { object, exception: Arc::clone(exception) }
    }

    fn ask<T>(&self, call: impl FnOnce(&Bound<PyAny>) -> PyResult<T>) -> Option<T> {
        let outcome = self.exception.get().is_none().then(|| Python::attach(|py| call(self.object.bind(py))))?;
        outcome.map_err(|exception| self.exception.set(exception)).ok()
    }
}

impl Scheduler for Foreign {
    fn pick(&mut self, queues: &[scheduler::Queue], now: u64) -> Option<usize> {
        let queues = queues.iter().cloned().map(
            |scheduler::Queue { name, weight, cores, is_waiting, held, used_cycles, .. }| Queue {
                name,
                weight,
                cores,
                is_waiting,
                held,
                used_cycles,
            },
        );
        self.ask(|it| it.call_method1(intern!(it.py(), "pick"), (Vec::from_iter(queues), now))?.extract())?
    }

    fn wake(&mut self, queue: usize, now: u64) {
        self.ask(|it| it.call_method1(intern!(it.py(), "wake"), (queue, now)).map(drop));
    }

    fn finish(&mut self, queue: usize, cycles: u64, now: u64) {
        self.ask(|it| it.call_method1(intern!(it.py(), "finish"), (queue, cycles, now)).map(drop));
    }
}
