//! A sweep's results as a web page.

use fairlane_page::{Axis, Chart, MOST_SERIES, Page, Series, Style, Verdict};
use fairlane_report::count;
use fairlane_scenario::units::{Bytes, Rate, Time};

use super::results::{Point, Results};

/// Each chart's figure, title and unit, and the factor to that.
const CHARTED: [(&str, &str, &str, f64); 4] = [
    ("gbps", "Throughput", "Gbit/s", 1.0),
    ("p99_ns", "p99 latency", "µs", 1e-3),
    ("share", "Share", "% of the cores", 100.0),
    ("loss", "Loss", "% of its packets", 100.0),
];
/// The table has what is beyond these.
const MOST_PANELS: usize = 12;
const MOST_BARS: usize = 24;

/// The values as numbers, and their unit, if they are all of one kind.
fn numbers(values: &[String]) -> Option<(Vec<f64>, &'static str)> {
    type Read = fn(&str) -> Option<f64>;
    let kinds: [(Read, _); 5] = [
        (|text| text.replace('_', "").parse().ok(), ""),
        (|text| text.parse().ok().map(|Bytes(bytes)| bytes as f64), ", bytes"),
        (|text| text.parse().ok().map(|Time(ps)| ps as f64 / 1e6), ", µs"),
        (|text| if let Ok(Rate::Bits(rate)) = text.parse() { Some(rate / 1e9) } else { None }, ", Gbit/s"),
        (|text| if let Ok(Rate::Packets(rate)) = text.parse() { Some(rate / 1e6) } else { None }, ", Mpps"),
    ];
    kinds.into_iter().find_map(|(number, unit)| {
        Some((values.iter().map(|value| number(value.trim_matches(['"', '\'']))).collect::<Option<_>>()?, unit))
    })
}

impl Results {
    fn verdict(&self) -> Verdict {
        let reasons = Vec::from_iter(self.points.iter().filter_map(|point| {
            let more = point
                .missed()
                .count()
                .checked_sub(2)
                .map(|more| format!(" Other tenants that missed one: {}.", more + 1));
            let reason = match &point.error {
                Some(error) => format!("failed: {error}."),
                None => point.miss.clone()? + &more.unwrap_or_default(),
            };
            Some((point.name() + ":", reason))
        }));
        let is_tested = self.points.iter().flat_map(|point| point.tenants.values()).any(|it| it["met"].mean.is_some());
        let headline = match (reasons.len() as u64, is_tested) {
            (0, false) => "No tenant has an `expect`, so no promise was put to the test.".into(),
            (0, true) => "Every promise was kept at every point.".into(),
            (bad, _) => {
                format!("{} of {} points missed a promise or failed.", count(bad), count(self.points.len() as u64))
            }
        };
        Verdict { is_good: (is_tested || !reasons.is_empty()).then_some(reasons.is_empty()), headline, reasons }
    }

    /// Those that missed a promise anywhere come first.
    fn featured(&self) -> Vec<&String> {
        let missed = self.points.iter().flat_map(Point::missed);
        indexmap::IndexSet::<_>::from_iter(missed.chain(self.tenants())).into_iter().take(MOST_SERIES).collect()
    }

    /// The charts of `points`, which differ only on that axis.
    fn charts(&self, axis: Option<usize>, points: &[&Point], featured: &[&String]) -> [Chart; 4] {
        let only = [String::new()];
        let (key, values) = axis.map_or(("", &only[..]), |at| (&self.axes[at].key, &self.axes[at].values));
        let (style, x, places) = match numbers(values) {
            Some((places, unit)) => (Style::Dots, Axis::Fitted(format!("{key}{unit}")), places),
            None => {
                let names = Vec::from_iter(values.iter().take(MOST_BARS).cloned());
                (Style::Bars, Axis::Names(String::new(), names), (0..MOST_BARS).map(|at| at as f64).collect())
            }
        };
        CHARTED.map(|(figure, title, unit, factor)| {
            let series = featured.iter().enumerate().map(|(colour, &tenant)| {
                let mut all = Vec::from_iter(points.iter().zip(&places).filter_map(|(point, &x)| {
                    let estimate = point.tenants.get(tenant)?[figure];
                    Some(fairlane_page::Point {
                        x,
                        y: factor * estimate.mean?,
                        error: factor * estimate.ci95.unwrap_or(0.0),
                    })
                }));
                all.sort_by(|one, other| one.x.total_cmp(&other.x));
                Series::new(tenant, colour, all)
            });
            let y = if figure == "p99_ns" { Axis::Fitted } else { Axis::Linear }(unit.into());
            Chart { title: title.into(), style, x: x.clone(), y, series: series.collect() }
        })
    }

    /// The page, for a scenario that is called `title`.
    pub fn page(&self, title: &str) -> String {
        let origin = format!("Simulated. Points: {}; seeds at each: {}.", count(self.points.len() as u64), self.seeds);
        let mut page = Page::new(title, &origin, &self.verdict());
        // The longest axis of numbers runs across the charts, and each combination of the others has its own.
        let across = (0..self.axes.len())
            .max_by_key(|&at| (numbers(&self.axes[at].values).is_some(), self.axes[at].values.len()));
        let mut panels = indexmap::IndexMap::<_, Vec<_>>::new();
        for point in &self.points {
            let others = point.settings.iter().enumerate().filter(|it| Some(it.0) != across);
            panels
                .entry(Vec::from_iter(others.map(|(_, (key, value))| format!("{key} = {value}"))))
                .or_default()
                .push(point);
        }
        if panels.len() > MOST_PANELS || self.tenants().len() > MOST_SERIES {
            page.note(&format!(
                "The charts have {MOST_SERIES} tenants and {MOST_PANELS} panels at most. The table has all."
            ));
        }
        let featured = self.featured();
        for (others, points) in panels.iter().take(MOST_PANELS) {
            page.heading(&if others.is_empty() { "Tenants".into() } else { others.join(", ") });
            page.charts(self.charts(across, points, &featured));
        }
        page.heading("All points");
        if self.seeds > 1 {
            page.note("Means over the seeds. Error bars and ± give the 95% confidence interval.");
        }
        let (headings, rows) = self.rows();
        page.table(&Vec::from_iter(headings.iter().map(String::as_str)), rows);
        page.finish()
    }
}
