//! Four tenants together: Figures 12 and 13.

use fairlane_scenario::Result;

use super::DESIGNS;
use crate::reproduce::trial::Packet;
use crate::reproduce::{Figure, Lab, extremes, is_near};

/// Tabulates the designs. Gives OSMOSIS's gain in fairness over the baseline, and its cut of each tenant's time to
/// completion, in percent. Fairness is that of `amount`, summed over running handlers.
fn compare(lab: &Lab, figure: &mut Figure, amount: fn(&Packet) -> f64) -> Result<(f64, Vec<f64>)> {
    let mut results = Vec::new();
    for (design, settings) in DESIGNS {
        let trial = lab.trial(&[settings])?;
        if results.is_empty() {
            figure.columns(
                ["Jain".into()].into_iter().chain(trial.report.tenants.keys().map(|name| format!("{name}, µs"))),
            );
        }
        let times = trial.report.tenants.values().map(|tenant| tenant.completion_ns as f64 / 1000.0);
        results.push([trial.fairness(amount)].into_iter().chain(times).collect::<Vec<_>>());
        figure.row(design, results[results.len() - 1].clone());
    }
    let change = |column: usize| 100.0 * (results[1][column] / results[0][column] - 1.0);
    Ok((change(0), (1..results[0].len()).map(|column| -change(column)).collect()))
}

pub(super) fn compute(lab: &Lab, figure: &mut Figure) -> Result<()> {
    let (fairer, cuts) = compare(lab, figure, |_| 1.0)?;
    let (least, most) = extremes(cuts);
    figure.claim("6.4", "wlbvt fairer than rr by", "47%", format!("{fairer:.0}%"), is_near(fairer, 47.0));
    figure.claim("6.4", "completion sooner, at best", "39%", format!("{most:.0}%"), is_near(most, 39.0));
    figure.claim("6.4", "completion later, at worst", "3%", format!("{:.0}%", -least), is_near(-least, 3.0));
    Ok(())
}

pub(super) fn io(lab: &Lab, figure: &mut Figure) -> Result<()> {
    // A read crosses the buses twice.
    let rate = |packet: &Packet| {
        f64::from(packet.size << u32::from(packet.tenant.starts_with("read")))
            / (packet.end_ns - packet.start_ns) as f64
    };
    let (fairer, cuts) = compare(lab, figure, rate)?;
    let (sooner, most) = (cuts.iter().filter(|&&cut| cut > 0.0).count(), extremes(cuts.iter().copied()).1);
    figure.claim("6.4", "wlbvt fairer than rr by", "up to 83%", format!("{fairer:.0}%"), is_near(fairer, 83.0));
    figure.claim("6.4", "completion sooner, at best", "63%", format!("{most:.0}%"), is_near(most, 63.0));
    figure.claim(
        "6.4",
        "tenants that complete sooner",
        "all",
        format!("{sooner} of {}", cuts.len()),
        sooner == cuts.len(),
    );
    Ok(())
}

pub(super) fn handler_times(lab: &Lab, figure: &mut Figure) -> Result<()> {
    let [baseline, osmosis, fair] = DESIGNS.map(|design| design.1);
    let ways = [
        ("rr", baseline, ""),
        ("wlbvt, 512 B", osmosis, ""),
        ("wlbvt, 64 B", osmosis, "policy.fragment=64"),
        ("fair", fair, ""),
    ];
    let reports = ways.iter().map(|way| lab.report(&[way.1, way.2])).collect::<Result<Vec<_>>>()?;
    figure.columns(reports[0].tenants.keys());
    for (way, report) in ways.iter().zip(&reports) {
        figure.row(way.0, report.tenants.values().map(|tenant| tenant.handler_cycles.p50 as f64));
    }
    // Each median under OSMOSIS, over the baseline's.
    let ratios = |role: &'static str| {
        let tenants =
            reports[1..3].iter().flat_map(|report| &report.tenants).filter(move |(name, _)| name.ends_with(role));
        extremes(tenants.map(|(name, tenant)| {
            tenant.handler_cycles.p50 as f64 / reports[0].tenants[name].handler_cycles.p50 as f64
        }))
    };
    let (cut, rise) = (1.0 / ratios("victim").0, ratios("congestor").1);
    figure.claim("6.4", "a victim's time cut by", "over 5×", format!("{cut:.1}×"), cut > 5.0);
    figure.claim("6.4", "a congestor's time raised by", "up to 8×", format!("{rise:.1}×"), is_near(rise, 8.0));
    Ok(())
}
