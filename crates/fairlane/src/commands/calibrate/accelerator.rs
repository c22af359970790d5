//! Starts a node of one worker, and measures an accelerator there as a tenant's process sees it.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use fairlane_live::{Admission, Server};
use fairlane_scenario::units::{Rate, Time};
use fairlane_scenario::{Error, Purpose, Result, Scenario};
use fairlane_workbench::output::{Output, check_distinct};

use super::measure::{self, Profile};
use super::sample;
use crate::commands::warn;

/// No sample matches it, so all of every request is searched. The cost of a byte is the same for any patterns.
const PATTERN: &str = r"patterns = ['\xfe\x00no sample has this\x00\xfe']";
/// A profile holds no more, and only a busy machine takes so long.
const MOST_LATENCY: Duration = Duration::from_millis(1);

pub(super) struct Request {
    pub(super) kind: &'static str,
    pub(super) output: PathBuf,
    pub(super) sample: Option<PathBuf>,
}

impl Request {
    pub fn run(self) -> Result<()> {
        let sample = self.sample.as_deref().map_or_else(|| Ok(sample::log_lines()), sample::read)?;
        check_distinct([&*self.output].into_iter(), self.sample.as_deref().into_iter())?;
        let output = Output::create(&self.output)?;
        let folder = tempfile::tempdir().map_err(|cause| {
            Error::new(format!("cannot make a temporary folder: {cause}")).remedy("set TMPDIR to another").of_machine()
        })?;
        let profile = self.measure(folder.path(), &sample)?;
        warn((profile.latency > MOST_LATENCY).then_some("the machine is busy: measure again with two idle CPUs"));
        output.fill(|out| out.write_all(self.text(&profile).as_bytes()))?.commit()
    }

    fn measure(&self, folder: &Path, sample: &[u8]) -> Result<Profile> {
        let (kind, patterns) = (self.kind, if self.kind == "regex" { PATTERN } else { "" });
        let text = format!(
            "nodes.here = {{}}\naccelerators = {{ measured.kind = '{kind}', packer.kind = 'deflate' }}\n\
             tenants.calibrate = {{ socket = 'socket', accelerators = {{ measured = {{ {patterns} }}, packer = {{}} }} }}"
        );
        let scenario = Scenario::parse(&text, &folder.join("calibrate.toml"), &[], Purpose::Serve)?;
        let server = Server::open(Admission::new(scenario, Vec::new(), None)?)?;
        let (stopper, (tell_ready, ready)) = (server.stopper(), mpsc::channel());
        std::thread::scope(|scope| {
            let client = scope.spawn(move || {
                let profile = ready.recv().map(|()| measure::profile(&folder.join("socket"), kind, sample));
                stopper.stop();
                profile.unwrap_or_else(|_| Err(fairlane_function::Error::new("the node did not start")))
            });
            server.serve(None, None, move || _ = tell_ready.send(()))?;
            client.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(|cause| {
                Error::new(format!("cannot measure it: {cause}")).remedy("free some memory, and try again").of_machine()
            })
        })
    }

    fn text(&self, Profile { curve, latency, ratio }: &Profile) -> String {
        let sample = self.sample.as_ref().map_or("made-up log lines".into(), |path| format!("{path:?}"));
        let mut text = format!("# One worker of this machine, as `fairlane calibrate` measured it on {sample}.\n");
        writeln!(text, "kind = \"{}\"", self.kind).ok();
        writeln!(text, "latency = \"{}\"", Time(1000 * MOST_LATENCY.min(*latency).as_nanos() as u64)).ok();
        if matches!(self.kind, "deflate" | "inflate") {
            writeln!(text, "ratio = {:.4}", ratio.clamp(0.001, 2000.0)).ok();
        }
        let points = curve.iter().map(|&(bytes, rate)| {
            format!("    [{bytes}, \"{}\"],\n", Rate::Bits((rate / 1e5).round().max(10.0) * 1e5))
        });
        text + "curve = [\n" + &points.collect::<String>() + "]\n"
    }
}
