//! Runs a scenario at each point of a grid, with several seeds.

mod figures;
mod grid;
mod journal;
mod page;
mod results;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use fairlane_scenario::{Error, Purpose, Result, Scenario, Written};
use indexmap::IndexMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use self::grid::Axis;
use self::journal::Journal;
pub use self::results::Results;
use crate::{Stop, kernels};

/// The most runs of tenants, which take about 500 bytes each.
const MOST_FIGURES: usize = 4_000_000;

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
            Ok(Err(error)) => Err(error.in_one_line()),
            Err(_) => Err("the simulator panicked".into()),
        };
        (outcome.is_ok() || !stop()).then_some(Self(outcome))
    }
}

/// A file, with its length and the time of its last change.
type Stamp = (PathBuf, Option<(u64, SystemTime)>);

fn stamp(path: &Path) -> Stamp {
    (path.into(), path.metadata().and_then(|it| Ok((it.len(), it.modified()?))).ok())
}

/// What admission says of a point.
#[derive(Default)]
struct Survey {
    /// Its first.
    seed: u64,
    tenants: usize,
    files: Vec<Stamp>,
    warnings: Vec<String>,
    /// Of all that its results depend on.
    digest: [u8; blake3::OUT_LEN],
}

struct Point {
    /// Its place on each axis.
    values: Vec<usize>,
    survey: Survey,
}

struct State {
    outcomes: Vec<Option<Outcome>>,
    journal: Option<Journal>,
    /// Whether a run that was admitted has failed, and so is worth another try.
    has_failure: bool,
}

/// A sweep under way. Its runs are numbered by point, and then by seed.
pub struct Sweep {
    written: Written,
    axes: Vec<Axis>,
    seeds: usize,
    points: Vec<Point>,
    resumed: usize,
    state: Mutex<State>,
}

fn at(written: &Written, axes: &[Axis], values: &[usize]) -> Written {
    written.with(axes.iter().zip(values).map(|(axis, &value)| format!("{}={}", axis.key, axis.values[value])))
}

fn survey(written: &Written) -> Result<Survey> {
    let (scenario, plan) = kernels::admit(written.read(Purpose::Sim)?)?;
    let mut files = Vec::from_iter(scenario.needed_files().map(stamp));
    files.sort();
    files.dedup();
    let mut hasher = blake3::Hasher::new();
    hasher.update(format!("{}{files:?}", scenario.resolved).as_bytes());
    plan.tenants.iter().for_each(|tenant| _ = hasher.update(&tenant.program.to_le_bytes()));
    plan.kernels.iter().for_each(|kernel| _ = hasher.update(kernel.file()));
    let (seed, tenants) = (scenario.seed, scenario.requesters.len());
    Ok(Survey { seed, tenants, files, warnings: plan.warnings, digest: hasher.finalize().into() })
}

impl Sweep {
    /// Admits each point, and takes up the runs that an earlier try by this `program` has ended. It fails if every point
    /// is refused. An axis with one value is in no result.
    pub fn open(written: Written, axes: Vec<Axis>, seeds: usize, program: &Path) -> Result<Self> {
        let grid = grid::points(&axes, seeds)?;
        // The first compiles the kernels for the others.
        let mut surveys = vec![survey(&at(&written, &axes, &grid[0]))];
        surveys.par_extend(grid[1..].par_iter().map(|values| survey(&at(&written, &axes, values))));
        let figures = seeds * surveys.iter().flatten().map(|survey| survey.tenants).sum::<usize>();
        if let (Err(error), true) = (&surveys[0], surveys.iter().all(Result::is_err)) {
            return Err(error.clone());
        } else if figures > MOST_FIGURES {
            let error = Error::new(format!("a sweep holds {MOST_FIGURES} runs of tenants, and this one has {figures}"));
            return Err(error.remedy("split it, or use fewer seeds"));
        }
        let (mut points, mut outcomes, mut hasher) = (Vec::new(), Vec::new(), blake3::Hasher::new());
        hasher.update(format!("{seeds} {:?}", stamp(program)).as_bytes());
        for (values, survey) in grid.into_iter().zip(surveys) {
            outcomes.resize(
                outcomes.len() + seeds,
                survey.as_ref().err().map(|error| Outcome::failed(&error.in_one_line())),
            );
            let survey = survey.unwrap_or_default();
            hasher.update(&survey.digest);
            points.push(Point { values, survey });
        }
        let (journal, ended) = Journal::open(hasher.finalize()).unzip();
        let (runs, mut resumed) = (outcomes.len(), 0);
        for (run, outcome) in ended.into_iter().flatten().filter(|it| it.0 < runs) {
            resumed += usize::from(outcomes[run].replace(outcome).is_none());
        }
        let state = Mutex::new(State { outcomes, journal, has_failure: false });
        Ok(Self { written, axes, seeds, points, resumed, state })
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under it")
    }

    /// Those of all its points, each once.
    pub fn warnings(&self) -> impl Iterator<Item = &String> {
        indexmap::IndexSet::<_>::from_iter(self.points.iter().flat_map(|point| &point.survey.warnings)).into_iter()
    }

    /// The files that its runs read.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.points.iter().flat_map(|point| &point.survey.files).map(|file| &*file.0).chain([&*self.written.path])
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
        self.state().outcomes.iter().enumerate().filter(|it| it.1.is_none()).map(|it| it.0).collect()
    }

    fn seed(&self, run: usize) -> u64 {
        self.points[run / self.seeds].survey.seed.wrapping_add((run % self.seeds) as u64)
    }

    /// The scenario of that run.
    pub fn written(&self, run: usize) -> Written {
        at(&self.written, &self.axes, &self.points[run / self.seeds].values).with([format!("seed={}", self.seed(run))])
    }

    /// Takes in a run that has ended. One that failed is tried again if the sweep resumes.
    pub fn record(&self, run: usize, outcome: Outcome) {
        let State { outcomes, journal, has_failure } = &mut *self.state();
        *has_failure |= outcome.0.is_err();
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
                    let changed = self.points[run / self.seeds].survey.files.iter().find(|it| stamp(&it.0) != **it);
                    let failure =
                        changed.map(|it| Outcome::failed(&format!("{} has changed during the sweep", it.0.display())));
                    self.record(run, failure.unwrap_or(outcome));
                    ended();
                }
            });
        });
        Ok(())
    }

    /// `None` until every run has ended.
    pub fn results(&self) -> Option<Results> {
        let state = self.state();
        let outcomes: Vec<_> = state.outcomes.iter().map(Option::as_ref).collect::<Option<_>>()?;
        Some(Results::new(self, &outcomes))
    }

    /// The results are safe, so it need not resume, unless to try a run again.
    pub fn close(&self) {
        let State { journal, has_failure, .. } = &mut *self.state();
        journal.take_if(|_| !*has_failure).into_iter().for_each(Journal::remove);
    }
}
