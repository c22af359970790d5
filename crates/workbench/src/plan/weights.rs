//! Looks for weights that keep every promise on a given device.

use std::collections::{BTreeSet, HashMap};

use fairlane_scenario::{Result, Scenario, dotted};
use fairlane_sched::MAX_WEIGHT;

use super::judge::{Judge, Trial};

/// In each round, the weights of those that missed are multiplied by the next of these.
const STEPS: [f64; 12] = [2.0, 2.0, 2.0, 2.0, 2.0, 1.5, 1.5, 1.5, 1.25, 1.25, 1.1, 1.1];
/// It gives up after so many rounds that were no better.
const PATIENCE: usize = 4;
/// The weight of the neediest tenant, when weights start from needs.
const NEEDIEST: f64 = 32.0;

/// The weights of a scenario's tenants and groups.
pub(super) struct Weights {
    /// Each one's key, and its value in the scenario.
    stated: Vec<(String, u32)>,
    /// For each tenant, the places of its own and of its group's.
    places: HashMap<String, Vec<usize>>,
    /// The latest that kept every promise.
    good: Option<Vec<u32>>,
}

impl Weights {
    pub(super) fn of(scenario: &Scenario) -> Self {
        let stated = |table: &str, name: &str| {
            let (weight, key) = (&scenario.resolved[table][name]["weight"], dotted([table, name, "weight"]));
            let (key, value) = if weight.is_object() { (key + ".compute", &weight["compute"]) } else { (key, weight) };
            (key, value.as_u64().unwrap_or(1) as u32)
        };
        let groups = scenario.groups.iter().map(|group| stated("groups", &group.name));
        let stated = groups.chain(scenario.requesters.iter().map(|tenant| stated("tenants", &tenant.name))).collect();
        let places = scenario.requesters.iter().enumerate().map(|(index, tenant)| {
            let group = scenario.tenants.get(index).and_then(|tenant| tenant.group);
            (tenant.name.clone(), group.into_iter().chain([scenario.groups.len() + index]).collect())
        });
        Self { stated, places: places.collect(), good: None }
    }

    fn judge(&self, judge: &Judge, fixed: &[String], weights: &[u32]) -> Result<Trial> {
        let changed = self.stated.iter().zip(weights).filter(|((_, stated), weight)| stated != *weight);
        judge.judge(fixed.iter().cloned().chain(changed.map(|((key, _), weight)| format!("{key}={weight}"))).collect())
    }

    /// In proportion to what tenants with an `expect` used, and 1 for the others.
    fn by_need(&self, trial: &Trial) -> Vec<u32> {
        let mut needs = vec![0.0; self.stated.len()];
        for (name, cycles) in &trial.needs {
            self.places[name].iter().for_each(|&place| needs[place] += *cycles as f64);
        }
        let most = needs.iter().copied().fold(1.0, f64::max);
        needs.iter().map(|need| (NEEDIEST * need / most).ceil().max(1.0) as u32).collect()
    }

    /// The first trial that is good, or else the best. The scenario's own weights come first.
    pub(super) fn search(&mut self, judge: &Judge, fixed: &[String]) -> Result<Trial> {
        let stated = Vec::from_iter(self.stated.iter().map(|it| it.1));
        let mut best = self.judge(judge, fixed, &stated)?;
        if best.is_good() || best.shortfall.is_infinite() || stated.len() < 2 {
            return Ok(best);
        }
        let starts = [self.good.clone().unwrap_or(stated.clone()), self.by_need(&best)];
        for mut weights in starts {
            let mut trial = if weights == stated { best.clone() } else { self.judge(judge, fixed, &weights)? };
            let (mut least, mut idle_rounds) = (f64::INFINITY, 0);
            for step in STEPS {
                (least, idle_rounds) =
                    if trial.shortfall < least { (trial.shortfall, 0) } else { (least, idle_rounds + 1) };
                let raised = BTreeSet::from_iter(trial.missed.iter().flat_map(|name| &self.places[name]).copied());
                best = if trial.shortfall < best.shortfall { trial } else { best };
                if best.is_good() {
                    self.good = Some(weights);
                    return Ok(best);
                } else if idle_rounds == PATIENCE || raised.len() == weights.len() {
                    break;
                }
                raised
                    .into_iter()
                    .for_each(|at| weights[at] = MAX_WEIGHT.min((f64::from(weights[at]) * step).ceil() as u32));
                trial = self.judge(judge, fixed, &weights)?;
            }
        }
        Ok(best)
    }
}
