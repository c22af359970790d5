//! Whether some settings keep every promise.

use fairlane_report::{Expectation, Report, Tenant, count};
use fairlane_scenario::{Error, Purpose, Result, Written};
use rayon::prelude::*;

use crate::Stop;

/// Simulates a scenario under settings.
pub(super) struct Judge<'a> {
    pub(super) written: &'a Written,
    pub(super) seeds: Vec<u64>,
    /// What the link cannot carry waits at its sender, where no promise sees it. So no answer may load it more.
    pub(super) most_wire_load: f64,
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
    /// The part of the cores that was in use.
    pub(super) busy: f64,
    /// The core cycles of each tenant that has an `expect`.
    pub(super) needs: Vec<(String, u64)>,
}

fn shortfall(Expectation { limit, measured, met, .. }: &Expectation) -> f64 {
    const LEAST: f64 = 1e-4;
    if *met { 0.0 } else { ((measured + LEAST) / (limit + LEAST)).ln().abs().max(LEAST) }
}

/// Why a tenant's `expect` would not hold in a longer run, or says nothing, though it was met.
fn hollow(tenant: &Tenant, cores: u32) -> Option<(String, f64)> {
    let (packets, held) = (tenant.packets, &tenant.timeline.buffer_bytes);
    let has_grown = held[3 * held.len() / 4..].iter().min() > held[..held.len() / 2].iter().max();
    let is_piling = has_grown && packets.in_flight > 2 * u64::from(cores) + packets.offered / 100;
    if tenant.is_without_kernel || tenant.expectations.is_empty() {
        None
    } else if packets.offered == 0 {
        Some(("was offered no packet, so its `expect` was not put to the test.".into(), 1.0))
    } else if is_piling && tenant.expectations.iter().any(|it| it.key != "throughput") {
        let (waiting, all) = (count(packets.in_flight), count(packets.offered));
        let text = format!("ends with {waiting} of its {all} packets waiting, in a queue that is still growing.");
        Some((text, packets.in_flight as f64 / packets.offered as f64))
    } else {
        None
    }
}

impl Trial {
    fn refused(settings: Vec<String>, cause: &str) -> Self {
        Self { settings, miss: Some(cause.into()), shortfall: f64::INFINITY, ..Self::default() }
    }

    pub(super) fn is_good(&self) -> bool {
        self.miss.is_none()
    }

    fn of(settings: Vec<String>, reports: &[(u64, Report)]) -> Self {
        let (mut trial, mut worst) = (Self { settings, ..Self::default() }, 0.0);
        for (seed, report) in reports {
            let used = report.tenants.values().map(|tenant| tenant.core_cycles as f64).sum::<f64>();
            trial.busy = trial.busy.max(used / f64::from(report.cores) / report.cycles as f64);
            for (name, tenant) in &report.tenants {
                let (hollow, missed) = (hollow(tenant, report.cores), tenant.expectations.iter().map(shortfall));
                let own = missed.sum::<f64>() + hollow.as_ref().map_or(0.0, |it| it.1);
                let Some(miss) = tenant.miss().or(hollow.map(|it| it.0)) else { continue };
                trial.bad_seeds.extend((trial.bad_seeds.last() != Some(seed)).then_some(*seed));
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
            let scenario = written.read(Purpose::Sim)?;
            if fairlane_traffic::wire_load(&scenario) > self.most_wire_load {
                return Err(Error::new("the link is full"));
            }
            Ok((seed, crate::whole_report(scenario, self.stop)?))
        };
        match self.seeds.par_iter().map(run).collect::<Result<Vec<_>>>() {
            Ok(reports) => Ok(Trial::of(settings, &reports)),
            Err(error) if error.is_of_machine() || (self.stop)() => Err(error),
            Err(error) => Ok(Trial::refused(settings, &format!("{}.", error.cause()))),
        }
    }
}
