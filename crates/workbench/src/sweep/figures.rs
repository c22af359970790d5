//! What a sweep keeps of each tenant in each run, and its statistics over seeds.

use fairlane_report::{Report, Tenant};
use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

/// The names of a tenant's figures. `docs/sweeps.md` defines them.
pub(super) const NAMES: [&str; 11] = [
    "gbps",
    "mpps",
    "p50_ns",
    "p99_ns",
    "p999_ns",
    "share",
    "loss",
    "handler_cycles",
    "completion_ns",
    "fairness",
    "met",
];

/// One tenant in one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Measured {
    /// In the order of the names; `None` where it has none.
    pub(super) figures: [Option<f64>; NAMES.len()],
    /// What it missed, and why.
    pub(super) miss: Option<String>,
}

/// Something for each figure. In JSON it is a table by their names.
pub(super) struct ByName<T>(pub(super) [T; NAMES.len()]);

impl<T> std::ops::Index<&str> for ByName<T> {
    type Output = T;

    fn index(&self, name: &str) -> &T {
        &self.0[place_of(name)]
    }
}

impl<T: Serialize> Serialize for ByName<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(NAMES.iter().zip(&self.0))
    }
}

pub(super) fn place_of(name: &str) -> usize {
    NAMES.iter().position(|&it| it == name).expect("it is one of them")
}

pub(super) fn of(tenant: &Tenant, report: &Report) -> Measured {
    let is_tested = !tenant.expectations.is_empty() && (tenant.is_without_kernel || tenant.packets.offered > 0);
    let met = is_tested.then(|| f64::from(!tenant.has_missed()));
    let requests = tenant.is_without_kernel.then(|| Tenant::of_requests(tenant.accelerators.values()));
    let Tenant { gbps, mpps, latency_ns, packets, .. } = *requests.as_ref().unwrap_or(tenant);
    let [p50, p99, p999] =
        [latency_ns.p50, latency_ns.p99, latency_ns.p999].map(|ns| (latency_ns.max > 0).then_some(ns as f64));
    let loss = (packets.offered > 0).then(|| (packets.dropped + packets.faulted) as f64 / packets.offered as f64);
    let [share, handler_cycles, completion_ns] =
        [tenant.share.used, tenant.handler_cycles.mean, tenant.completion_ns as f64]
            .map(|it| requests.is_none().then_some(it));
    let figures = [
        Some(gbps),
        Some(mpps),
        p50,
        p99,
        p999,
        share,
        loss,
        handler_cycles,
        completion_ns,
        Some(report.fairness.compute),
        met,
    ];
    Measured { figures, miss: tenant.miss() }
}

/// A figure over the seeds that have it.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(super) struct Estimate {
    pub(super) mean: Option<f64>,
    /// Half the width of the mean's 95% confidence interval, by Student's t. It takes two seeds.
    pub(super) ci95: Option<f64>,
}

impl Estimate {
    pub(super) fn of(values: &[f64]) -> Self {
        let (Some(first), count) = (values.first(), values.len() as f64) else { return Self::default() };
        // Equal values give just that value.
        let mean = first + values.iter().map(|value| value - first).sum::<f64>() / count;
        let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let t =
            StudentsT::new(0.0, 1.0, count - 1.0).ok().map(|t| if variance > 0.0 { t.inverse_cdf(0.975) } else { 0.0 });
        Self { mean: Some(mean), ci95: t.map(|t| t * (variance / count).sqrt()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_students() {
        // The tables give 2.776 for four degrees of freedom.
        let Estimate { mean, ci95 } = Estimate::of(&[1.0, 2.0, 3.0, 4.0, 5.0]);
        assert!(mean == Some(3.0) && (ci95.unwrap() - 2.776 * 0.5f64.sqrt()).abs() < 1e-3);
        assert_eq!([Estimate::of(&[0.1]).ci95, Estimate::of(&[0.1; 3]).ci95], [None, Some(0.0)]);
    }
}
