//! Two tenants' requests, run unshaped or shaped.

use fairlane_report::{Accelerator, Report};
use fairlane_scenario::Result;

use crate::reproduce::{Figure, Lab, extremes};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Unshaped,
    /// With the same `min` in bits for both.
    Shaped,
    /// With the same in requests.
    ShapedInIops,
    /// With so many Gbit/s for the first, and none for the second.
    Protecting(u32),
}

pub(super) const MODES: [(Mode, &str); 2] = [(Mode::Unshaped, "unshaped"), (Mode::Shaped, "shaped")];

/// The accelerator of each tenant, and the size of its requests. A size of 0 sends none.
pub(super) type Sides<'a> = [(&'a str, u32); 2];

pub(super) fn report(lab: &Lab, sides: Sides, mode: Mode, more: &str) -> Result<Report> {
    let mut settings = vec![more.to_string()];
    for (index, (accelerator, size)) in sides.into_iter().enumerate() {
        let amount = if size > 0 { format!("size={size}") } else { "packets=0".into() };
        settings.push(format!("traffic.{index}.accelerator={accelerator} traffic.{index}.{amount}"));
        settings.extend((mode != Mode::Unshaped).then(|| format!("accelerators.{accelerator}.sharing=shaped")));
    }
    let with_minimums = |min: &str, tenants: usize| {
        let each = ["a", "b"].into_iter().zip(sides).take(tenants).filter(|(_, side)| side.1 > 0);
        let each =
            each.map(|(tenant, (accelerator, _))| format!("tenants.{tenant}.accelerators.{accelerator}.min={min}"));
        settings.iter().cloned().chain(each).collect::<Vec<_>>().join(" ")
    };
    let settings = match mode {
        Mode::Unshaped => with_minimums("", 0),
        Mode::Protecting(gbps) => with_minimums(&format!("{gbps}Gbit/s"), 1),
        Mode::Shaped | Mode::ShapedInIops => {
            let unit = if mode == Mode::Shaped { "Mbit/s" } else { "kIOPS" };
            let (_, fullest) = extremes(lab.admit(&[&with_minimums(&format!("1{unit}"), 2)])?.1.promises.taken);
            with_minimums(&format!("{}{unit}", (1.0 / fullest).floor()), 2)
        }
    };
    lab.report(&[&settings])
}

/// What each tenant got.
pub(super) fn contest(lab: &Lab, sides: Sides, mode: Mode, more: &str) -> Result<[Accelerator; 2]> {
    let report = report(lab, sides, mode, more)?;
    Ok([0, 1].map(|at| report.tenants[at].accelerators.get(sides[at].0).copied().unwrap_or_default()))
}

/// Adds a row of the first tenant's Gbit/s over the second's, and gives the least and the greatest.
pub(super) fn ratio_row<'a>(
    (lab, figure): (&Lab, &mut Figure),
    label: String,
    cases: impl IntoIterator<Item = Sides<'a>>,
    (mode, more): (Mode, &str),
) -> Result<(f64, f64)> {
    let ratios = cases.into_iter().map(|sides| contest(lab, sides, mode, more).map(|[a, b]| a.gbps / b.gbps));
    let ratios = ratios.collect::<Result<Vec<_>>>()?;
    figure.row(label, ratios.iter().copied());
    Ok(extremes(ratios))
}

pub(super) fn range((least, greatest): (f64, f64)) -> String {
    format!("{least:.2}× to {greatest:.2}×")
}

/// Whether all of a range of ratios is within 5% of 1.
pub(super) fn is_even((least, greatest): (f64, f64)) -> bool {
    least >= 0.95 && greatest <= 1.05
}

/// The paper proposes shaping, and has no figure for it.
pub(super) fn claim_even(figure: &mut Figure, subject: &'static str, ratios: (f64, f64)) {
    figure.claim("4", subject, "equal, it proposes", range(ratios), is_even(ratios));
}

pub(super) fn size_columns(figure: &mut Figure, sizes: &[u32]) {
    figure.columns(sizes.iter().map(|&size| fairlane_report::size(size.into())));
}
