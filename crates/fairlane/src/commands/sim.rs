//! `fairlane sim`.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use fairlane_kernel::Engine;
use fairlane_nic::Options;
use fairlane_report::{count, duration};
use fairlane_scenario::units::Time;
use fairlane_scenario::{Purpose, Result, Scenario};
use fairlane_sim::Progress;
use fairlane_workbench::{kernels, sweep};
use indicatif::{ProgressBar, ProgressStyle};

use super::results::Results;
use super::{ScenarioArguments, catch_interrupts, is_interrupted, warn};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    scenario: ScenarioArguments,
    /// Write the report as JSON; with `-`, to standard output in place of the table
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write a web page with the verdict and charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write a trace for ui.perfetto.dev
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Run once for each value of a key, and show them side by side, as in `--compare policy.compute=rr,fair`
    #[arg(long, value_name = "KEY=A,B,...")]
    #[arg(conflicts_with_all = ["trace", "egress_pcap", "packets", "decisions", "profile", "interpret"])]
    compare: Option<String>,
    /// Write what the tenants send, as pcap
    #[arg(long, value_name = "FILE")]
    egress_pcap: Option<PathBuf>,
    /// Write a CSV row for each packet
    #[arg(long, value_name = "FILE")]
    packets: Option<PathBuf>,
    /// Write a CSV row for each step of the core scheduler and the egress arbiter
    #[arg(long, value_name = "FILE")]
    decisions: Option<PathBuf>,
    /// Show where each tenant's cycles went, by function and source line
    #[arg(long)]
    profile: bool,
    /// Interpret kernels instead of compiling them: the same results, more slowly
    #[arg(long)]
    interpret: bool,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let [json, html] = [&self.json, &self.html].map(Option::as_deref);
        if let Some(setting) = &self.compare {
            let sweep = (self.scenario.load()?, vec![sweep::Axis::parse(setting)?], 1);
            return super::sweep::run(sweep, 0, [None, json, html], sweep::Results::side_by_side);
        }
        let (scenario, plan) = kernels::admit(self.scenario.read(Purpose::Sim)?)?;
        let streams = [&self.egress_pcap, &self.packets, &self.decisions, &self.trace].map(Option::as_deref);
        catch_interrupts();
        let mut results = Results::create(&scenario, [json, html], streams)?;
        let [egress, packets, decisions, trace] = results.streams();
        let engine = if self.interpret { Engine::Interpreter } else { Engine::Jit };
        let options = Options { egress, packets, decisions, trace, scheduler: None, engine, profile: self.profile };
        let mut bar = Bar::new(&scenario);
        let (report, images) = fairlane_sim::simulate(&scenario, &plan, options, &mut |progress| {
            bar.show(progress);
            if is_interrupted() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        drop(bar);
        warn(&report.warnings);
        results.finish(&report, &images)?;
        Ok(ExitCode::from(u8::from(!report.interrupted && !report.expectations_met())))
    }
}

/// A progress bar, on a terminal, once a run has turned out to be long.
struct Bar {
    started: Instant,
    bar: Option<ProgressBar>,
    /// The run's end, as far as the scenario says.
    end_ns: Option<u64>,
    /// Of packets and requests.
    count: Option<u64>,
}

impl Bar {
    const QUIET: Duration = Duration::from_millis(500);
    const STEPS: u64 = 1000;

    fn new(scenario: &Scenario) -> Self {
        let (sources, requests) = (scenario.sources.iter(), scenario.request_sources.iter());
        let extents = sources.map(|it| (it.stop, it.packets)).chain(requests.map(|it| (it.stop, it.requests)));
        let last_stop = extents.clone().try_fold(Time(0), |last, (stop, _)| Some(last.max(stop?)));
        let count = extents.into_iter().try_fold(0u64, |total, (_, count)| total.checked_add(count?));
        Self {
            started: Instant::now(),
            bar: None,
            end_ns: scenario.run.duration.or(last_stop).map(|end| end.0 / 1000),
            count,
        }
    }

    fn show(&mut self, progress: Progress) {
        if self.started.elapsed() < Self::QUIET {
            return;
        }
        let part =
            |done: u64, all: Option<u64>| all.map(|all| (Self::STEPS as f64 * done as f64 / all.max(1) as f64) as u64);
        let position = part(progress.time_ns, self.end_ns).max(part(progress.packets + progress.requests, self.count));
        let bar = self.bar.get_or_insert_with(|| {
            let template =
                if position.is_some() { "{wide_bar} {percent:>3}% {msg}, {eta} left" } else { "{spinner} {msg}" };
            ProgressBar::new(Self::STEPS)
                .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
        });
        if !bar.is_hidden() {
            bar.set_position(position.unwrap_or(0).min(Self::STEPS));
            let (done, unit) = if progress.requests > progress.packets {
                (progress.requests, "requests")
            } else {
                (progress.packets, "packets")
            };
            bar.set_message(format!("{} simulated, {} {unit}", duration(progress.time_ns), count(done)));
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
