//! Whether some settings keep every promise.

use fairlane_report::{Expectation, Report};
use fairlane_scenario::{Purpose, Result, Written};
use rayon::prelude::*;

use crate::Stop;

/// Simulates a scenario under settings.
pub(super) struct Judge<'a> {
    pub(super) written: &'a Written,
    pub(super) seeds: Vec<u64>,
    pub(super) stop: Stop<'a>,
    /// Is told what is being tried.
    pub(super) progress: &'a (dyn Fn(&str) + Sync),
}

/// How some settings did, over all seeds.
#[derive(Clone, Default)]
pub(super) struct Trial {
    pub(super) settings: Vec<String>,
    /// The worst miss and its cause, or why the settings are refused. `None` if every promise was kept.
    pub(super) miss: Option<String>,
    /// The tenants and the seeds that had a miss.
    pub(super) missed: Vec<String>,
    pub(super) bad_seeds: Vec<u64>,
    /// By how much all missed, in logarithms.
    pub(super) shortfall: f64,
    /// The core cycles of each tenant that has an `expect`.
    pub(super) needs: Vec<(String, u64)>,
}

fn shortfall(Expectation { limit, measured, met, .. }: &Expectation) -> f64 {
    const LEAST: f64 = 1e-4;
    if *met { 0.0 } else { ((measured + LEAST) / (limit + LEAST)).ln().abs().max(LEAST) }
}

impl Trial {
    pub(super) fn refused(settings: Vec<String>, cause: &str) -> Self {
        Self { settings, miss: Some(cause.into()), shortfall: f64::INFINITY, ..Self::default() }
    }

    pub(super) fn is_good(&self) -> bool {
        self.miss.is_none()
    }

    fn of(settings: Vec<String>, reports: &[(u64, Report)]) -> Self {
        let (mut trial, mut worst) = (Self { settings, ..Self::default() }, 0.0);
        for (seed, report) in reports {
            trial.bad_seeds.extend((!report.expectations_met()).then_some(*seed));
            for (name, tenant) in &report.tenants {
                let Some(miss) = tenant.miss() else { continue };
                let own = tenant.expectations.iter().map(shortfall).sum::<f64>();
                if own > worst {
                    (worst, trial.miss) = (own, Some(format!("with seed {seed}, \"{}\" {miss}", name.escape_debug())));
                }
                trial.shortfall += own;
                trial.missed.push(name.clone());
            }
        }
        let expecting = reports[0].1.tenants.iter().filter(|it| !it.1.expectations.is_empty());
        Self { needs: expecting.map(|(name, tenant)| (name.clone(), tenant.core_cycles)).collect(), ..trial }
    }
}

impl Judge<'_> {
    /// It fails only if the machine does, or when it is stopped.
    pub(super) fn judge(&self, settings: Vec<String>) -> Result<Trial> {
        let run = |&seed: &u64| {
            let written = self.written.with(settings.iter().cloned().chain([format!("seed={seed}")]));
            Ok((seed, crate::whole_report(written.read(Purpose::Sim)?, self.stop)?))
        };
        match self.seeds.par_iter().map(run).collect::<Result<Vec<_>>>() {
            Ok(reports) => Ok(Trial::of(settings, &reports)),
            Err(error) if error.is_of_machine() || (self.stop)() => Err(error),
            Err(error) => Ok(Trial::refused(settings, &format!("{}.", error.cause()))),
        }
    }
}
