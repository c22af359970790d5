//! Answers an operator's questions by searching with the simulator.

mod cores;
mod judge;
mod load;
mod weights;

use std::fmt;

use fairlane_scenario::{Error, Purpose, Result, Written};
use serde::Serialize;

use self::judge::{Judge, Trial};
use self::weights::Weights;
use crate::{Stop, kernels};

/// The version of the JSON.
const VERSION: u32 = 1;
/// A search starts with so many seeds, and its answer is tried on so many others.
const SEARCH_SEEDS: usize = 3;
const FRESH_SEEDS: usize = 5;
/// Where the answer fails there, it searches again with those seeds too.
const MOST_SEARCHES: usize = 8;

/// Every answer must meet every `expect`.
#[derive(Clone, Debug)]
pub enum Question {
    /// The fewest cores, and weights for them.
    Cores,
    /// Weights for the device as it is.
    Weights,
    /// The highest load of that tenant, with all else as it is.
    Load(String),
    /// Weights with which a copy of that tenant fits too.
    Another(String),
}

/// What one search found.
struct Found {
    /// The answer; or if there is none, what came nearest.
    trial: Trial,
    summary: String,
    cores: u32,
    load: Option<f64>,
    /// What goes wrong just beyond the answer.
    beyond: Option<String>,
}

/// `docs/planning.md` defines the fields.
#[derive(Debug, Serialize)]
#[allow(missing_docs)]
pub struct Answer {
    version: u32,
    pub kept: bool,
    summary: String,
    settings: Vec<String>,
    cores: u32,
    load: Option<f64>,
    limit: Option<String>,
    searched_seeds: Vec<u64>,
    confirmed_seeds: Vec<u64>,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

fn search(question: &Question, judge: &Judge) -> Result<Found> {
    let scenario = judge.written.read(Purpose::Sim)?;
    let (fixed, weights, [yes, no]) = match question {
        Question::Cores => return cores::fewest(judge, &scenario),
        Question::Load(tenant) => return load::highest(judge, &scenario, tenant),
        Question::Weights => {
            let verdicts =
                ["Every promise is kept on the device as it is.", "No weights that were tried keep every promise."];
            (Vec::new(), Weights::of(&scenario), verdicts.map(String::from))
        }
        Question::Another(tenant) => {
            let (settings, name) = load::copy_of(&scenario, tenant)?;
            let (larger, name) = (judge.written.with(settings.clone()).read(Purpose::Sim)?, name.escape_debug());
            (
                settings,
                Weights::of(&larger),
                ["fits", "does not fit"].map(|verb| format!("One more tenant, \"{name}\", {verb}.")),
            )
        }
    };
    (judge.progress)("weights");
    let trial = { weights }.search(judge, &fixed)?;
    let summary = if trial.is_good() { yes } else { no };
    Ok(Found { trial, summary, cores: scenario.device.cores(), load: None, beyond: None })
}

/// `progress` is told what is being tried.
pub fn answer(written: &Written, question: &Question, stop: Stop, progress: &(dyn Fn(&str) + Sync)) -> Result<Answer> {
    let (scenario, plan) = kernels::admit(written.read(Purpose::Sim)?)?;
    if !scenario.requesters.iter().any(|tenant| scenario.resolved["tenants"][&tenant.name].get("expect").is_some()) {
        let error = Error::new("no tenant has an `expect`, so there is nothing to plan for");
        return Err(error.remedy("state what each needs, as in `expect = { p99 = \"5us\", loss = 0 }`"));
    }
    let mut unused = (0..).map(|offset| scenario.seed.wrapping_add(offset));
    let most_wire_load = fairlane_traffic::wire_load(&scenario).max(1.0);
    let mut judge =
        Judge { written, most_wire_load, seeds: unused.by_ref().take(SEARCH_SEEDS).collect(), stop, progress };
    for searches in 1.. {
        let Found { mut trial, mut summary, cores, load, beyond } = search(question, &judge)?;
        let fresh = Judge { seeds: unused.by_ref().take(FRESH_SEEDS).collect(), ..judge };
        if trial.is_good() {
            progress("other seeds");
            trial = fresh.judge(trial.settings)?;
            if !trial.is_good() && searches < MOST_SEARCHES {
                judge.seeds.extend(trial.bad_seeds);
                continue;
            } else if !trial.is_good() {
                summary = "No answer has held on other seeds: lengthen `run.duration`, or loosen the promise.".into();
            }
        }
        let (kept, nearest) = (trial.is_good(), trial.miss.map(|miss| format!("At best, {miss}")));
        return Ok(Answer {
            version: VERSION,
            kept,
            summary,
            settings: trial.settings,
            cores,
            load,
            limit: nearest.or(beyond),
            searched_seeds: judge.seeds,
            confirmed_seeds: if kept { fresh.seeds } else { Vec::new() },
            warnings: plan.warnings,
        });
    }
    unreachable!("the last search answers")
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let printable = |text: &str| fairlane_report::printable(text);
        writeln!(f, "{}", printable(&self.summary))?;
        if self.kept && self.settings.is_empty() {
            writeln!(f, "No setting needs to change.")?;
        } else if self.kept {
            let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "=._-/".contains(c));
            let quoted =
                |text: &str| if is_plain(text) { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) };
            let settings = Vec::from_iter(self.settings.iter().map(|it| format!("--set {}", quoted(&printable(it)))));
            writeln!(f, "\n  {}\n", settings.join(" \\\n  "))?;
        }
        self.limit.iter().try_for_each(|limit| writeln!(f, "{}", printable(limit)))?;
        let list = |seeds: &[u64]| Vec::from_iter(seeds.iter().map(u64::to_string)).join(", ");
        let confirmed = self.kept.then(|| format!(", and confirmed with {}", list(&self.confirmed_seeds)));
        writeln!(f, "Simulated with the seeds {}{}.", list(&self.searched_seeds), confirmed.unwrap_or_default())
    }
}
