//! A sweep's results, as JSON, CSV and tables.

use std::fmt;
use std::io::{self, Write};

use fairlane_report::{as_cell, duration, percent, rate, table};
use indexmap::IndexMap;
use serde::Serialize;

use super::figures::{ByName, Estimate, NAMES, place_of};
use super::{Axis, Outcome, Sweep};

/// The version of the JSON.
const VERSION: u32 = 1;

/// The figures that tables and charts show: each one's name and heading, and how a value is written.
pub(super) const SHOWN: [(&str, &str, Show); 6] = [
    ("gbps", "Gbit/s", rate),
    ("mpps", "Mpps", rate),
    ("p50_ns", "p50", |ns| duration(ns.round() as u64)),
    ("p99_ns", "p99", |ns| duration(ns.round() as u64)),
    ("share", "share", percent),
    ("loss", "loss", percent),
];

type Show = fn(f64) -> String;

#[derive(Serialize)]
pub(super) struct Run {
    seed: u64,
    error: Option<String>,
    tenants: IndexMap<String, ByName<Option<f64>>>,
}

#[derive(Serialize)]
pub(super) struct Point {
    pub(super) settings: IndexMap<String, String>,
    /// The runs that did not fail.
    pub(super) seeds: usize,
    /// Of the first that did.
    pub(super) error: Option<String>,
    pub(super) tenants: IndexMap<String, ByName<Estimate>>,
    runs: Vec<Run>,
    /// The first tenant that missed a promise, and why.
    #[serde(skip)]
    pub(super) miss: Option<String>,
}

/// Of a sweep that has ended. It is shown as a table with a row for each point and tenant.
#[derive(Serialize)]
pub struct Results {
    version: u32,
    fairlane_version: &'static str,
    #[serde(skip)]
    pub(super) axes: Vec<Axis>,
    pub(super) seeds: usize,
    pub(super) points: Vec<Point>,
}

impl Point {
    fn new(sweep: &Sweep, index: usize, outcomes: &[&Outcome]) -> Self {
        let runs = outcomes.iter().zip(index * sweep.seeds..).map(|(Outcome(outcome), run)| {
            let tenants = outcome.iter().flatten().map(|(name, it)| (name.clone(), ByName(it.figures)));
            Run { seed: sweep.seed(run), error: outcome.as_ref().err().cloned(), tenants: tenants.collect() }
        });
        let (good, values) =
            (Vec::from_iter(outcomes.iter().filter_map(|it| it.0.as_ref().ok())), &sweep.points[index].values);
        let tenants = good.iter().take(1).flat_map(|first| first.keys()).map(|tenant| {
            let estimate = |name| {
                Estimate::of(&Vec::from_iter(good.iter().filter_map(|run| run.get(tenant)?.figures[place_of(name)])))
            };
            (tenant.clone(), ByName(NAMES.map(estimate)))
        });
        Self {
            settings: sweep
                .axes
                .iter()
                .zip(values)
                .filter(|it| it.0.values.len() > 1)
                .map(|(axis, &at)| (axis.key.clone(), axis.values[at].clone()))
                .collect(),
            seeds: good.len(),
            error: outcomes.iter().find_map(|outcome| outcome.0.as_ref().err().cloned()),
            tenants: tenants.collect(),
            runs: runs.collect(),
            miss: good.iter().copied().flatten().find_map(|(name, it)| Some(format!("{name} {}", it.miss.as_ref()?))),
        }
    }

    /// As in `policy.compute=rr traffic.0.size=64`.
    pub(super) fn name(&self) -> String {
        let settings = Vec::from_iter(self.settings.iter().map(|(key, value)| format!("{key}={value}")));
        if settings.is_empty() { "The scenario".into() } else { settings.join(" ") }
    }

    /// The tenants that missed an `expect` with some seed.
    pub(super) fn missed(&self) -> impl Iterator<Item = &String> {
        self.tenants.iter().filter(|it| it.1["met"].mean.is_some_and(|met| met < 1.0)).map(|it| it.0)
    }

    /// A cell for each of [`SHOWN`], and one for the tenant's `expect`.
    fn cells(&self, tenant: &str) -> Vec<String> {
        let estimate = |name| self.tenants.get(tenant).map(|it| it[name]).unwrap_or_default();
        let figures = SHOWN.map(|(name, _, show)| match estimate(name) {
            Estimate { mean: Some(mean), ci95: Some(error) } if error > mean / 200.0 => {
                format!("{} ± {}", show(mean), show(error))
            }
            Estimate { mean, .. } => mean.map_or("-".into(), show),
        });
        let verdict = match estimate("met").mean.map(|met| ((1.0 - met) * self.seeds as f64).round() as usize) {
            None => String::new(),
            Some(0) => "met".into(),
            Some(missed) if missed == self.seeds => "MISSED".into(),
            Some(missed) => format!("MISSED {missed} of {}", self.seeds),
        };
        figures.into_iter().chain([verdict]).collect()
    }
}

impl Results {
    pub(super) fn new(sweep: &Sweep, outcomes: &[&Outcome]) -> Self {
        let points =
            outcomes.chunks(sweep.seeds).enumerate().map(|(index, outcomes)| Point::new(sweep, index, outcomes));
        let (axes, seeds) = (sweep.axes.iter().filter(|axis| axis.values.len() > 1).cloned().collect(), sweep.seeds);
        Self { version: VERSION, fairlane_version: env!("CARGO_PKG_VERSION"), axes, seeds, points: points.collect() }
    }

    /// A sentence for each point at which a run failed.
    pub fn failures(&self) -> impl Iterator<Item = String> {
        self.points.iter().filter_map(|point| Some(format!("{} failed: {}", point.name(), point.error.as_ref()?)))
    }

    /// Whether no run failed or missed an `expect`.
    pub fn is_good(&self) -> bool {
        self.points.iter().all(|point| point.error.is_none() && point.missed().next().is_none())
    }

    /// Those of any point.
    pub(super) fn tenants(&self) -> indexmap::IndexSet<&String> {
        self.points.iter().flat_map(|point| point.tenants.keys()).collect()
    }

    /// A row for each point and tenant, or one for a point that has no tenant's figures.
    pub fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut writer = csv::Writer::from_writer(out);
        let keys = self.axes.iter().map(|axis| as_cell(&axis.key)).chain(["tenant".into(), "seeds".into()]);
        let figures = NAMES.iter().flat_map(|name| [name.to_string(), format!("{name}_ci95")]);
        writer.write_record(keys.chain(figures).chain(["error".into()]))?;
        for point in &self.points {
            for tenant in point.tenants.iter().map(Some).chain(point.tenants.is_empty().then_some(None)) {
                let values =
                    point.settings.values().map(|it| if it.parse::<f64>().is_ok() { it.clone() } else { as_cell(it) });
                let own = [tenant.map(|it| as_cell(it.0)).unwrap_or_default(), point.seeds.to_string()];
                let estimates = NAMES.map(|name| tenant.map(|it| it.1[name]).unwrap_or_default());
                let figures = estimates
                    .iter()
                    .flat_map(|it| [it.mean, it.ci95])
                    .map(|it| it.map(|it| it.to_string()).unwrap_or_default());
                writer.write_record(
                    values.chain(own).chain(figures).chain([as_cell(point.error.as_deref().unwrap_or_default())]),
                )?;
            }
        }
        writer.flush()
    }

    /// The headings and the rows of its table.
    pub(super) fn rows(&self) -> (Vec<String>, impl Iterator<Item = Vec<String>>) {
        let keys = self.axes.iter().map(|axis| axis.key.as_str()).chain(["tenant"]).map(|key| format!("<{key}"));
        let rows = self.points.iter().flat_map(|point| {
            point
                .tenants
                .keys()
                .map(|tenant| point.settings.values().chain([tenant]).cloned().chain(point.cells(tenant)).collect())
        });
        (keys.chain(SHOWN.map(|it| it.1.into())).chain(["<expect".into()]).collect(), rows)
    }

    /// A table with a column for each point.
    pub fn side_by_side(&self) -> String {
        let names =
            Vec::from_iter(self.points.iter().map(|point| Vec::from_iter(point.settings.values().cloned()).join(" ")));
        let headings = Vec::from_iter(["<tenant", "<"].into_iter().chain(names.iter().map(String::as_str)));
        let rows = self.tenants().into_iter().flat_map(|tenant| {
            let columns = Vec::from_iter(self.points.iter().map(|point| point.cells(tenant)));
            SHOWN.iter().map(|it| it.1).chain(["expect"]).enumerate().filter_map(move |(at, heading)| {
                let start = [if at == 0 { tenant.clone() } else { String::new() }, heading.into()];
                let cells = columns.iter().map(|cells| cells[at].clone());
                columns.iter().any(|cells| !cells[at].is_empty()).then(|| start.into_iter().chain(cells).collect())
            })
        });
        let fairness = self.points.iter().map(|point| {
            point
                .tenants
                .values()
                .next()
                .and_then(|it| it["fairness"].mean)
                .map_or("failed".into(), |it| format!("{it:.3}"))
        });
        table(&headings, rows.chain([["(all)".into(), "fairness".into()].into_iter().chain(fairness).collect()])) + "\n"
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (headings, rows) = self.rows();
        writeln!(f, "{}", table(&Vec::from_iter(headings.iter().map(String::as_str)), rows))?;
        if self.seeds > 1 {
            writeln!(
                f,
                "\nMeans of {} seeds, with the 95% confidence interval where that is over ± 0.5%.",
                self.seeds
            )?;
        }
        Ok(())
    }
}
