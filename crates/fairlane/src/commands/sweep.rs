//! `fairlane sweep`, and `sim --compare`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use fairlane_report::count;
use fairlane_scenario::{Result, Written};
use fairlane_workbench::output::{self, Output};
use fairlane_workbench::sweep::{Axis, Results, Sweep};
use fairlane_workbench::tell;
use indicatif::{ProgressBar, ProgressStyle};

use super::{INTERRUPTED_STATUS, catch_interrupts, is_interrupted, warn};

#[derive(clap::Args)]
pub struct Arguments {
    /// The scenario's TOML file
    scenario: PathBuf,
    /// Try each value of a key, as in `--set policy.compute=rr,fair`. Several make a grid
    #[arg(long = "set", value_name = "KEY=A,B,...")]
    settings: Vec<String>,
    /// How many seeds to run at each point, from the scenario's on
    #[arg(long, value_name = "N", default_value_t = 5)]
    seeds: usize,
    /// How many runs at once [default: one for each CPU]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    jobs: Option<u16>,
    /// Write a row for each point and tenant; with `-`, to standard output in place of the table
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Write those and each run's figures, as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write a web page with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let axes: Vec<_> = self.settings.iter().map(|setting| Axis::parse(setting)).collect::<Result<_>>()?;
        let written = Written::load(&self.scenario, &[])?;
        let paths = [&self.csv, &self.json, &self.html].map(Option::as_deref);
        run((written, axes, self.seeds), self.jobs.unwrap_or(0).into(), paths, Results::to_string)
    }
}

/// Writes the CSV, the JSON and the page, and prints what `show` gives.
pub(super) fn run(
    (written, axes, seeds): (Written, Vec<Axis>, usize),
    threads: usize,
    paths: [Option<&Path>; 3],
    show: fn(&Results) -> String,
) -> Result<ExitCode> {
    let (title, sweep) =
        (written.title(), Sweep::open(written, axes, seeds, &std::env::current_exe().unwrap_or_default())?);
    output::check_distinct(paths.into_iter().flatten(), sweep.files())?;
    catch_interrupts();
    let [csv, json, html] = Output::create_each(paths)?;
    warn(sweep.warnings());
    let done = || (sweep.runs() - sweep.pending().len()) as u64;
    if sweep.resumed() > 0 {
        tell(&format!("Resuming: {} of {} runs had ended.", count(sweep.resumed() as u64), count(sweep.runs() as u64)));
    }
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} runs, {eta} left").expect("the template is valid");
    let bar = ProgressBar::new(sweep.runs() as u64).with_style(style).with_position(done());
    sweep.run(threads, &is_interrupted, &|| bar.inc(1))?;
    bar.finish_and_clear();
    let Some(results) = sweep.results() else {
        tell(&format!(
            "Interrupted after {} of {} runs. The same command resumes.",
            count(done()),
            count(sweep.runs() as u64)
        ));
        return Ok(INTERRUPTED_STATUS.into());
    };
    warn(results.failures());
    let filled = [
        csv.map(|out| out.fill(|out| results.write_csv(out))),
        json.map(|out| out.fill(|out| output::json(out, &results))),
        html.map(|out| out.fill(|out| out.write_all(results.page(&title).as_bytes()))),
    ];
    output::commit(filled.into_iter().flatten())?;
    if !paths.into_iter().flatten().any(output::is_standard_output) {
        output::print(&show(&results))?;
    }
    sweep.close();
    Ok(ExitCode::from(u8::from(!results.is_good())))
}
