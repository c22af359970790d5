//! The fewest cores.

use fairlane_scenario::{Result, Scenario};

use super::Found;
use super::judge::Judge;
use super::weights::Weights;

const MOST_CORES: u32 = 1024;
/// With so little of the cores in use, more would not help.
const IDLE: f64 = 0.2;

fn setting(cores: u32) -> String {
    format!("device.cores={cores}")
}

fn named(cores: u32) -> String {
    format!("{cores} core{}", if cores == 1 { "" } else { "s" })
}

pub(super) fn fewest(judge: &Judge, scenario: &Scenario) -> Result<Found> {
    let mut weights = Weights::of(scenario);
    let mut search = |cores| {
        (judge.progress)(&named(cores));
        weights.search(judge, &[setting(cores)])
    };
    let (mut too_few, mut cores) = (0, scenario.device.cores());
    let mut best = search(cores)?;
    let (mut best_cores, mut busy) = (cores, 1.0);
    while !best.is_good() {
        if cores >= MOST_CORES || busy < IDLE {
            let summary = format!("Nothing that was tried keeps every promise, up to {}.", named(cores));
            return Ok(Found { trial: best, summary, cores: best_cores, load: None, beyond: None });
        }
        (too_few, cores) = (cores, MOST_CORES.min(2 * cores));
        let trial = search(cores)?;
        busy = trial.busy;
        (best, best_cores) = if trial.shortfall < best.shortfall { (trial, cores) } else { (best, best_cores) };
    }
    while cores - too_few > 1 {
        let middle = too_few.midpoint(cores);
        match search(middle)? {
            trial if trial.is_good() => (best, cores) = (trial, middle),
            _ => too_few = middle,
        }
    }
    // The weights that were found last may do with fewer.
    let mut beyond = None;
    while cores > 1 && beyond.is_none() {
        match judge.judge([&[setting(cores - 1)], &best.settings[1..]].concat())? {
            trial if trial.is_good() => (best, cores) = (trial, cores - 1),
            trial => beyond = trial.miss.map(|miss| format!("On {}, {miss}", named(cores - 1))),
        }
    }
    let summary = format!("Every promise is kept on {}. The scenario has {}.", named(cores), scenario.device.cores());
    Ok(Found { trial: best, summary, cores, load: None, beyond })
}
