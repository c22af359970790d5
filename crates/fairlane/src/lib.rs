//! Simulate a scenario from Rust, with a core scheduler of your own if you like. `docs/own-scheduler.md` is the guide.
//!
//! ```
//! use fairlane::{Queue, Scenario, Scheduler};
//!
//! /// Serves the tenant that has had the fewest cycles.
//! struct LeastUsed;
//!
//! impl Scheduler for LeastUsed {
//!     fn pick(&mut self, queues: &[Queue], _now: u64) -> Option<usize> {
//!         (0..queues.len()).filter(|&at| queues[at].is_waiting).min_by_key(|&at| queues[at].used_cycles)
//!     }
//! }
//!
//! let text = "tenants.a.kernel = 'builtin:echo'\ntraffic = [{ packets = 10 }]";
//! let (report, _scheduler) = Scenario::from_toml(text).set("traffic.0.packets", "1000").simulate_with(LeastUsed)?;
//! assert_eq!(report.json()["tenants"]["a"]["packets"]["completed"], 1000);
//! # Ok::<(), fairlane::Error>(())
//! ```

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use fairlane_scenario::{Purpose, Written};
pub use fairlane_workbench::scheduler::{Queue, Scheduler};

/// A scenario's text, and settings over it. It is checked when it is simulated.
#[derive(Clone, Debug)]
pub struct Scenario(Written);

/// What a simulation measured. It is shown as `fairlane sim` prints it.
#[derive(Debug)]
pub struct Report {
    title: String,
    report: fairlane_report::Report,
}

/// Why a scenario was refused, or a run failed. It is shown with its place and its remedy.
pub struct Error(fairlane_scenario::Error);

impl Scenario {
    /// Reads a TOML file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Written::load(path.as_ref(), &[]).map(Self).map_err(Error)
    }

    /// Paths in `text` start at the working folder.
    pub fn from_toml(text: &str) -> Self {
        Self(Written { path: "scenario".into(), text: text.into(), settings: Vec::new() })
    }

    /// A copy with one key changed, as by `--set KEY=VALUE`: the value is read as TOML, and a bare word is text.
    #[must_use]
    pub fn set(&self, key: &str, value: impl fmt::Display) -> Self {
        Self(self.0.with([format!("{key}={value}")]))
    }

    /// Runs it, and writes the memories that it wants saved.
    pub fn simulate(&self) -> Result<Report, Error> {
        self.run(None).map_err(Error)
    }

    /// Likewise, with `scheduler` in place of its `policy.compute`. That comes back, with whatever it has counted.
    pub fn simulate_with<S: Scheduler + 'static>(&self, scheduler: S) -> Result<(Report, S), Error> {
        let lent = Arc::new(Mutex::new(scheduler));
        let report = self.run(Some(Box::new(Lent(Arc::clone(&lent))))).map_err(Error)?;
        Ok((report, Arc::into_inner(lent).and_then(|it| it.into_inner().ok()).expect("the run is over")))
    }

    fn run(&self, scheduler: Option<Box<dyn Scheduler>>) -> fairlane_scenario::Result<Report> {
        let report = fairlane_workbench::simulate_and_save(
            self.0.read(Purpose::Sim)?,
            Default::default(),
            scheduler,
            &mut || false,
        )?;
        Ok(Report { title: self.0.title(), report })
    }
}

struct Lent<S>(Arc<Mutex<S>>);

impl<S> Lent<S> {
    fn get(&self) -> std::sync::MutexGuard<'_, S> {
        self.0.lock().expect("a panic ends the run")
    }
}

impl<S: Scheduler> Scheduler for Lent<S> {
    fn pick(&mut self, queues: &[Queue], now: u64) -> Option<usize> {
        self.get().pick(queues, now)
    }

    fn wake(&mut self, queue: usize, now: u64) {
        self.get().wake(queue, now);
    }

    fn finish(&mut self, queue: usize, cycles: u64, now: u64) {
        self.get().finish(queue, cycles, now);
    }
}

impl Report {
    /// Whether every `expect` was.
    pub fn met(&self) -> bool {
        self.report.expectations_met()
    }

    /// All of it, with the fields of `docs/report.md`.
    pub fn json(&self) -> serde_json::Value {
        serde_json::json!(self.report)
    }

    /// The page of `--html`.
    pub fn html(&self) -> String {
        fairlane_page::of_report(&self.title, &self.report)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.report.fmt(f)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// As it is displayed, since this is how `main` shows it.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
