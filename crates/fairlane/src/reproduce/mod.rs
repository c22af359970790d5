//! Papers' experiments: built-in scenarios, and what each paper's text says of their results.

mod fairnic;
#[cfg(target_os = "linux")]
mod nadino;
mod osmosis;
mod page;
mod shaping;
mod trial;

use std::fmt;

use fairlane_report::table;
use fairlane_scenario::Result;
use serde::Serialize;
use serde_json::Value;

use trial::Lab;

#[derive(Clone, Copy, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Paper {
    /// OSMOSIS: multi-tenancy on a SmartNIC's cores, DMA and egress
    Osmosis,
    /// FairNIC: isolation of a system-on-chip NIC's cores, cache and accelerators
    Fairnic,
    /// NADINO: function chains, a shared network engine and an ingress, measured on this machine
    #[cfg(target_os = "linux")]
    Nadino,
    /// Accelerator traffic shaping: tenants' shares of accelerators and of the PCIe link
    Shaping,
}

impl Paper {
    pub fn experiments(self) -> &'static [Experiment] {
        match self {
            Self::Osmosis => &osmosis::EXPERIMENTS,
            Self::Fairnic => &fairnic::EXPERIMENTS,
            #[cfg(target_os = "linux")]
            Self::Nadino => &nadino::EXPERIMENTS,
            Self::Shaping => &shaping::EXPERIMENTS,
        }
    }

    /// How our runs differ from the paper's.
    pub fn set_up(self) -> &'static str {
        match self {
            Self::Osmosis => osmosis::SET_UP,
            Self::Fairnic => fairnic::SET_UP,
            #[cfg(target_os = "linux")]
            Self::Nadino => nadino::SET_UP,
            Self::Shaping => shaping::SET_UP,
        }
    }
}

macro_rules! experiments {
    ($($figure:literal, $scenario:literal, $measure:path, $title:literal;)*) => {
        [$(Experiment { figure: $figure, title: $title, lab: lab!($scenario), measure: $measure }),*]
    };
}
use experiments;

pub struct Experiment {
    pub figure: &'static str,
    title: &'static str,
    lab: Lab,
    measure: fn(&Lab, &mut Figure) -> Result<()>,
}

impl Experiment {
    pub fn run(&self) -> Result<Figure> {
        let (columns, rows, claims) = Default::default();
        let mut figure =
            Figure { figure: self.figure, title: self.title, scenario: self.lab.path, columns, rows, claims };
        (self.measure)(&self.lab, &mut figure)?;
        Ok(figure)
    }
}

#[derive(Serialize)]
pub struct Reproduction {
    pub paper: Paper,
    pub set_up: &'static str,
    pub figures: Vec<Figure>,
}

/// What one experiment found.
#[derive(Serialize)]
pub struct Figure {
    figure: &'static str,
    title: &'static str,
    scenario: &'static str,
    columns: Vec<String>,
    /// Each is a label, and then numbers.
    rows: Vec<Vec<Value>>,
    claims: Vec<Claim>,
}

/// A number or a trend from the paper's text, beside ours.
#[derive(Serialize)]
struct Claim {
    section: &'static str,
    subject: &'static str,
    paper: &'static str,
    ours: String,
    agrees: bool,
}

impl Figure {
    fn columns(&mut self, columns: impl IntoIterator<Item = impl ToString>) {
        self.columns.extend(columns.into_iter().map(|column| column.to_string()));
    }

    fn row(&mut self, label: impl Into<String>, numbers: impl IntoIterator<Item = f64>) {
        self.rows.push([label.into().into()].into_iter().chain(numbers.into_iter().map(Value::from)).collect());
    }

    fn claim(&mut self, section: &'static str, subject: &'static str, paper: &'static str, ours: String, agrees: bool) {
        self.claims.push(Claim { section, subject, paper, ours, agrees });
    }
}

/// Whether our number is within a quarter of the paper's.
fn is_near(ours: f64, paper: f64) -> bool {
    (ours / paper - 1.0).abs() <= 0.25
}

/// The least and the greatest.
fn extremes(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    values
        .into_iter()
        .fold((f64::INFINITY, f64::NEG_INFINITY), |(least, greatest), value| (least.min(value), greatest.max(value)))
}

const CLAIM_HEADINGS: [&str; 5] = ["<", "<section", "<paper", "<ours", "<"];

fn cell(value: &Value) -> String {
    match value.as_f64() {
        Some(number) if number.fract() == 0.0 || number.abs() >= 100.0 => format!("{number:.0}"),
        Some(number) => format!("{number:.*}", if number.abs() >= 10.0 { 1 } else { 2 }),
        None => value.as_str().unwrap_or("-").into(),
    }
}

impl Figure {
    fn name(&self) -> String {
        match self.figure.split_once('-') {
            _ if self.figure.starts_with(char::is_numeric) => format!("Figure {}", self.figure),
            Some(("table", number)) => format!("Table {number}"),
            Some(("observation", number)) => format!("Observation {number}"),
            _ => "Beyond the paper".into(),
        }
    }

    fn headings(&self) -> Vec<&str> {
        ["<"].into_iter().chain(self.columns.iter().map(String::as_str)).collect()
    }

    fn cells(&self) -> impl Iterator<Item = Vec<String>> {
        self.rows.iter().map(|row| row.iter().map(cell).collect())
    }

    fn claim_rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.claims.iter().map(|Claim { section, subject, paper, ours, agrees }| {
            [*subject, section, paper, ours.as_str(), if *agrees { "agrees" } else { "DIFFERS" }]
                .map(String::from)
                .into()
        })
    }
}

impl fmt::Display for Reproduction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for figure in &self.figures {
            let (name, title, scenario) = (figure.name(), figure.title, figure.scenario);
            writeln!(f, "{name}: {title} ({scenario})\n\n{}\n", table(&figure.headings(), figure.cells()))?;
            if !figure.claims.is_empty() {
                writeln!(f, "{}\n", table(&CLAIM_HEADINGS, figure.claim_rows()))?;
            }
        }
        writeln!(f, "{}", self.set_up)
    }
}
