//! `fairlane serve`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use fairlane_live::{Admission, Ended, Server};
use fairlane_scenario::units::Time;
use fairlane_scenario::{Purpose, Result};
use fairlane_workbench::kernels;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tracing::level_filters::LevelFilter;

use super::results::Results;
use super::{ScenarioArguments, warn};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    scenario: ScenarioArguments,
    /// Write the report as JSON at the end; with `-`, to standard output in place of the table
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write a web page with the verdict and charts, at the end
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write what the tenants send, as pcap
    #[arg(long, value_name = "FILE")]
    egress_pcap: Option<PathBuf>,
    /// Run this node alone, and not every one in `[nodes]`
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Drain and exit after so long, as in `10s`
    #[arg(long, value_name = "TIME", value_parser = time)]
    duration: Option<Time>,
    /// What to log to standard error: off, error, warn or info
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log: LevelFilter,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let logs = tracing_subscriber::fmt().with_max_level(self.log).with_target(false).with_writer(std::io::stderr);
        logs.with_ansi(false).log_internal_errors(false).init();
        let scenario = self.scenario.read(Purpose::Serve)?;
        let kernels = kernels::load(&scenario)?;
        let admission = Admission::new(scenario, kernels, self.node.as_deref())?;
        warn(&admission.plan.warnings);
        let server = Server::open(admission.clone())?;
        let (reports, capture) = ([&self.json, &self.html].map(Option::as_deref), self.egress_pcap.as_deref());
        let mut results = Results::create(&admission.scenario, reports, [capture]).map_err(|error| {
            let has_user = admission.scenario.nodes.iter().any(|node| node.user.is_some());
            let is_denied = has_user && error.cause().ends_with(&std::io::ErrorKind::PermissionDenied.to_string());
            if is_denied { error.remedy("name a file in a folder that the node's `user` may write to") } else { error }
        })?;
        let stopper = server.stopper();
        // SIGHUP is left as it was, so that `nohup` works.
        if let Ok(mut signals) = Signals::new([SIGINT, SIGTERM]) {
            let mut handle = super::signal_handler(move || stopper.stop());
            std::thread::spawn(move || signals.forever().for_each(|_| handle()));
        }
        let duration = self.duration.map(Duration::from);
        let Ended { report, images, was_stopped } = server.serve(duration, results.streams()[0].take(), || {
            fairlane_workbench::tell("ready");
            tell_systemd();
            if std::io::stderr().is_terminal() && duration.is_none() && !admission.scenario.nodes.is_empty() {
                fairlane_workbench::tell("Ctrl-C drains the node and prints its report.");
            }
        })?;
        warn(report.warnings.iter().filter(|warning| !admission.plan.warnings.contains(warning)));
        results.finish(&report, &images)?;
        Ok(ExitCode::from(u8::from(!was_stopped && !report.expectations_met())))
    }
}

fn tell_systemd() {
    sd_notify::notify(&[sd_notify::NotifyState::Ready]).ok();
}

fn time(text: &str) -> std::result::Result<Time, String> {
    text.parse().map_err(|cause| format!("{cause}; write it as in `10s` or `500ms`"))
}
