//! Where values go on an axis, and what its ticks say.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;

const TICKS: usize = 7;

/// What an axis shows. The text is its title.
#[derive(Clone, Debug)]
pub enum Axis {
    /// Numbers, from zero.
    Linear(String),
    /// Numbers, by their logarithms. Those of zero or less are left out.
    Logarithmic(String),
    /// Logarithmic if they lie far apart.
    Fitted(String),
    /// These, at 0, 1, 2 and so on, with room for a bar at each.
    Names(String, Vec<String>),
    /// These, where they say.
    Marks(String, Vec<(f64, String)>),
}

/// An axis that has been fitted to its values.
#[derive(Clone)]
pub(crate) struct Scale {
    pub(crate) title: String,
    pub(crate) range: Range<f64>,
    pub(crate) ticks: Vec<(f64, String)>,
    is_logarithmic: bool,
}

/// Without the noise of binary fractions.
fn number(value: f64) -> String {
    let rounded: f64 = format!("{value:.5e}").parse().unwrap_or(value);
    match rounded.abs() {
        0.0 => "0".into(),
        1e-4..1e4 => rounded.to_string(),
        1e4..1e7 if rounded.fract() == 0.0 && rounded > 0.0 => fairlane_report::count(rounded as u64),
        _ => format!("{rounded:e}"),
    }
}

impl Scale {
    /// `headroom` is the part that a linear one goes on beyond its values.
    pub(crate) fn new(axis: &Axis, values: impl Iterator<Item = f64> + Clone, headroom: f64) -> Self {
        let values = values.filter(|value| value.is_finite());
        let most = values.clone().fold(0.0, f64::max);
        let least_above_zero = values.clone().filter(|&value| value > 0.0).fold(most, f64::min);
        let least = values.fold(f64::INFINITY, f64::min);
        let linear = |title: &String, range, ticks| Self { title: title.clone(), range, ticks, is_logarithmic: false };
        match axis {
            Axis::Names(title, names) => {
                linear(title, -0.5..names.len().max(1) as f64 - 0.5, (0..).map(f64::from).zip(names.clone()).collect())
            }
            Axis::Marks(title, marks) => linear(title, 0.0..marks.last().map_or(1.0, |it| it.0), marks.clone()),
            Axis::Logarithmic(title) if most > 0.0 => Self::logarithmic(title, least_above_zero, most),
            Axis::Fitted(title) if least > 0.0 && most > 50.0 * least => Self::logarithmic(title, least, most),
            Axis::Linear(title) | Axis::Logarithmic(title) | Axis::Fitted(title) => {
                let range = least.min(0.0)..if most > 0.0 { most * (1.0 + headroom) } else { 1.0 };
                let ticks = RangedCoordf64::from(range.clone()).key_points(TICKS);
                linear(title, range, ticks.into_iter().map(|tick| (tick, number(tick))).collect())
            }
        }
    }

    fn logarithmic(title: &str, least: f64, most: f64) -> Self {
        let (first, last) = (least.log10().floor() as i32, most.log10().floor() as i32 + 1);
        let steps: &[f64] = if last - first <= 2 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        let powers = (first..=last).step_by(1 + (last - first) as usize / 10);
        let range = 10f64.powi(first)..10f64.powi(last);
        let ticks = powers.flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)));
        let ticks = ticks.filter(|&tick| tick <= range.end).map(|tick| (tick, number(tick))).collect();
        Self { title: title.into(), range, ticks, is_logarithmic: true }
    }

    pub(crate) fn can_show(&self, value: f64) -> bool {
        value.is_finite() && (value > 0.0 || !self.is_logarithmic)
    }
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (from, to): (i32, i32)) -> i32 {
        let [value, start, end] = [*value, self.range.start, self.range.end]
            .map(|value| if self.is_logarithmic { value.max(self.range.start).ln() } else { value });
        from + (f64::from(to - from) * ((value - start) / (end - start)).clamp(0.0, 1.0)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        self.ticks.iter().map(|tick| tick.0).filter(|_| !hint.weight().allow_light_points()).collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Scale {
    fn format_ext(&self, value: &f64) -> String {
        self.ticks.iter().find(|tick| tick.0 == *value).map(|tick| tick.1.clone()).unwrap_or_default()
    }
}
