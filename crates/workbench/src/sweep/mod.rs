//! Runs a scenario at each point of a grid, with several seeds.

mod figures;
mod grid;
mod journal;
mod page;
mod results;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use fairlane_scenario::{Error, Purpose, Result, Scenario, Written};
use indexmap::IndexMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use self::grid::Axis;
use self::journal::Journal;
pub use self::results::Results;
use crate::{Stop, kernels};

/// What a sweep keeps of one run: each tenant's figures, or why there are none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome(std::result::Result<IndexMap<String, figures::Measured>, String>);

impl Outcome {
    /// Of a run that has failed.
    pub fn failed(cause: &str) -> Self {
        Self(Err(cause.into()))
    }

    /// Simulates it. `None` if it was stopped.
    pub fn measure(scenario: Result<Scenario>, stop: Stop) -> Option<Self> {
        let outcome = match catch_unwind(AssertUnwindSafe(|| crate::whole_report(scenario?, stop))) {
            Ok(Ok(report)) => {
                Ok(report.tenants.iter().map(|(name, it)| (name.clone(), figures::of(it, &report))).collect())
            }
            Ok(Err(error)) => Err(error.cause().into()),
            Err(_) => Err("the simulator panicked".into()),
        };
        (outcome.is_ok() || !stop()).then_some(Self(outcome))
    }
}

struct Point {
    /// Its place on each axis.
    values: Vec<usize>,
    /// Its first.
    seed: u64,
}

/// A sweep under way. Its runs are numbered by point, and then by seed.
pub struct Sweep {
    written: Written,
    axes: Vec<Axis>,
    seeds: usize,
    points: Vec<Point>,
    warnings: Vec<String>,
    resumed: usize,
    state: Mutex<(Vec<Option<Outcome>>, Option<Journal>)>,
}

fn at(written: &Written, axes: &[Axis], values: &[usize]) -> Written {
    written.with(axes.iter().zip(values).map(|(axis, &value)| format!("{}={}", axis.key, axis.values[value])))
}

/// Admits a point. Gives its seed, its warnings, and a digest of all that its results depend on.
fn survey(written: &Written) -> Result<(u64, Vec<String>, blake3::Hash)> {
    let (scenario, plan) = kernels::admit(written.read(Purpose::Sim)?)?;
    let mut hasher = blake3::Hasher::new();
    hasher.update(scenario.resolved.to_string().as_bytes());
    plan.tenants.iter().for_each(|tenant| _ = hasher.update(&tenant.program.to_le_bytes()));
    plan.kernels.iter().for_each(|kernel| _ = hasher.update(kernel.file()));
    // The program itself may have been built again.
    let program = std::env::current_exe().unwrap_or_default();
    for file in scenario.input_files().chain(scenario.loaded_files()).chain([&*program]) {
        hasher.update(format!("{:?}", file.metadata().ok().map(|it| (it.len(), it.modified().ok()))).as_bytes());
    }
    Ok((scenario.seed, plan.warnings, hasher.finalize()))
}

impl Sweep {
    /// Admits each point, and takes up the runs that an earlier try has ended. It fails if every point is refused.
    pub fn open(written: Written, axes: Vec<Axis>, seeds: usize) -> Result<Self> {
        let grid = grid::points(&axes, seeds)?;
        // The first compiles the kernels for the others.
        let mut surveys = vec![survey(&at(&written, &axes, &grid[0]))];
        surveys.par_extend(grid[1..].par_iter().map(|values| survey(&at(&written, &axes, values))));
        if let (Err(error), true) = (&surveys[0], surveys.iter().all(Result::is_err)) {
            return Err(error.clone());
        }
        let (mut points, mut outcomes, mut warnings) = (Vec::new(), Vec::new(), indexmap::IndexSet::new());
        let mut hasher = blake3::Hasher::new();
        for (values, survey) in grid.into_iter().zip(surveys) {
            let refusal = survey.as_ref().err().map(|error| Outcome::failed(error.cause()));
            let (seed, own_warnings, digest) = survey.unwrap_or((0, Vec::new(), [0; _].into()));
            hasher.update(digest.as_bytes()).update(&seeds.to_le_bytes()).update(env!("CARGO_PKG_VERSION").as_bytes());
            outcomes.resize(outcomes.len() + seeds, refusal);
            warnings.extend(own_warnings);
            points.push(Point { values, seed });
        }
        let (journal, ended) = Journal::open(hasher.finalize()).unzip();
        let (runs, mut resumed) = (outcomes.len(), 0);
        for (run, outcome) in ended.into_iter().flatten().filter(|it| it.0 < runs) {
            resumed += usize::from(outcomes[run].replace(outcome).is_none());
        }
        let warnings = warnings.into_iter().collect();
        Ok(Self { written, axes, seeds, points, warnings, resumed, state: Mutex::new((outcomes, journal)) })
    }

    fn state(&self) -> std::sync::MutexGuard<'_, (Vec<Option<Outcome>>, Option<Journal>)> {
        self.state.lock().expect("nothing panics under it")
    }

    /// Those of all its points, each once.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// How many runs it has.
    pub fn runs(&self) -> usize {
        self.points.len() * self.seeds
    }

    /// How many of them an earlier try had ended.
    pub fn resumed(&self) -> usize {
        self.resumed
    }

    /// The runs that have yet to end.
    pub fn pending(&self) -> Vec<usize> {
        self.state().0.iter().enumerate().filter(|it| it.1.is_none()).map(|it| it.0).collect()
    }

    fn seed(&self, run: usize) -> u64 {
        self.points[run / self.seeds].seed.wrapping_add((run % self.seeds) as u64)
    }

    /// The scenario of that run.
    pub fn written(&self, run: usize) -> Written {
        at(&self.written, &self.axes, &self.points[run / self.seeds].values).with([format!("seed={}", self.seed(run))])
    }

    /// Takes in a run that has ended. One that failed is tried again if the sweep resumes.
    pub fn record(&self, run: usize, outcome: Outcome) {
        let (outcomes, journal) = &mut *self.state();
        journal.iter_mut().filter(|_| outcome.0.is_ok()).for_each(|journal| journal.add(run, &outcome));
        outcomes[run] = Some(outcome);
    }

    /// Makes the pending runs on so many threads, or with 0 on one for each CPU. It calls `ended` after each.
    pub fn run(&self, threads: usize, stop: Stop, ended: &(dyn Fn() + Sync)) -> Result<()> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().map_err(|cause| {
            Error::new(format!("cannot start the threads: {cause}")).remedy("ask for fewer").of_machine()
        })?;
        let pending = self.pending().into_iter().take_while(|_| !stop());
        pool.install(|| {
            pending.par_bridge().for_each(|run| {
                if let Some(outcome) = Outcome::measure(self.written(run).read(Purpose::Sim), stop) {
                    self.record(run, outcome);
                    ended();
                }
            });
        });
        Ok(())
    }

    /// `None` until every run has ended.
    pub fn results(&self) -> Option<Results> {
        let outcomes: Vec<_> = self.state().0.iter().cloned().collect::<Option<_>>()?;
        Some(Results::new(self, outcomes))
    }

    /// The results are safe, so it need not resume.
    pub fn close(&self) {
        self.state().1.take().into_iter().for_each(Journal::remove);
    }
}
