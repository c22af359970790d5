//! Tenants that contend for cores: Figures 4 and 9, and starvation.

use fairlane_scenario::Result;

use super::DESIGNS;
use crate::reproduce::{Figure, Lab, extremes, is_near};

/// Tabulates the designs, and gives the congestor's cores over the victim's under each.
fn compare(lab: &Lab, figure: &mut Figure) -> Result<Vec<f64>> {
    figure.columns(["victim's cores", "congestor's cores", "Jain"]);
    let ratios = DESIGNS.iter().map(|(design, settings)| {
        let trial = lab.trial(&[settings])?;
        let [victim, congestor] = ["victim", "congestor"].map(|tenant| trial.contended_cores(tenant));
        figure.row(*design, [victim, congestor, trial.fairness(|_| 1.0)]);
        Ok(congestor / victim)
    });
    ratios.collect()
}

pub(super) fn contention(lab: &Lab, figure: &mut Figure) -> Result<()> {
    let ratio = compare(lab, figure)?[0];
    figure.claim("3", "congestor's cores over victim's, rr", "2×", format!("{ratio:.2}×"), is_near(ratio, 2.0));
    Ok(())
}

pub(super) fn fairness(lab: &Lab, figure: &mut Figure) -> Result<()> {
    let ratios = compare(lab, figure)?;
    figure.claim("6.3", "congestor's cores over victim's, rr", "more", format!("{:.2}×", ratios[0]), ratios[0] > 1.25);
    figure.claim("6.3", "the same, wlbvt", "equal", format!("{:.2}×", ratios[1]), is_near(ratios[1], 1.0));
    Ok(())
}

pub(super) fn starvation(lab: &Lab, figure: &mut Figure) -> Result<()> {
    /// When the others join, in windows.
    const JOIN: usize = 10;
    figure.columns(["µs without a core", "% of its share, worst window", "% of its share, in all"]);
    for (design, _) in DESIGNS {
        let report = lab.report(&[&format!("policy.compute={design}")])?;
        let (early, window_ns) = (&report.tenants["early"], report.timeline.window_ns as f64);
        let promised_cycles = early.share.promised * f64::from(report.cores) * window_ns;
        let shares: Vec<_> =
            early.timeline.core_cycles[JOIN..].iter().map(|&cycles| 100.0 * cycles as f64 / promised_cycles).collect();
        let starved_us = shares.iter().filter(|&&share| share == 0.0).count() as f64 * window_ns / 1000.0;
        figure.row(
            design,
            [starved_us, extremes(shares.iter().copied()).0, shares.iter().sum::<f64>() / shares.len() as f64],
        );
    }
    Ok(())
}
