//! Runs the program.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use fairlane_function::accelerator::Accelerator;
use tempfile::TempDir;

use crate::direct::Kind;
use crate::{Bench, Result};

/// A node of one worker, with the accelerator "it".
pub struct Node {
    process: Child,
    folder: TempDir,
}

/// The text of its profile.
pub fn calibrate(bench: &Bench, kind: Kind) -> Result<String> {
    let sample = tempfile::NamedTempFile::new()?;
    std::fs::write(&sample, &bench.sample)?;
    let mut command = Command::new(&bench.fairlane);
    let output =
        command.args(["calibrate", &kind.name(), "--sample"]).arg(sample.path()).stderr(Stdio::inherit()).output()?;
    if output.status.success() { Ok(String::from_utf8(output.stdout)?) } else { Err("it cannot calibrate".into()) }
}

impl Node {
    /// Each tenant has its name, its weight and its terms.
    pub fn start(bench: &Bench, kind: Kind, profile: Option<&str>, tenants: &[(&str, u32, &str)]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let mut scenario = format!("nodes.a.cpus = [{}]\naccelerators.it.kind = '{}'\n", bench.worker_cpu, kind.name());
        if let Some(profile) = profile {
            std::fs::write(folder.path().join("profile.toml"), profile)?;
            scenario += "accelerators.it.profile = 'profile.toml'\n";
        }
        for (name, weight, terms) in tenants {
            scenario +=
                &format!("[tenants.{name}]\nsocket = '{name}'\nweight = {weight}\naccelerators.it = {{ {terms} }}\n");
        }
        std::fs::write(folder.path().join("scenario.toml"), scenario)?;
        let mut command = Command::new(&bench.fairlane);
        command.args(["serve", "scenario.toml", "--log", "off", "--duration", "600s"]).current_dir(&folder);
        let mut node = Self { process: command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?, folder };
        let lines =
            BufReader::new(node.process.stderr.take().expect("it is piped")).lines().map_while(|line| line.ok());
        let is_ready =
            lines.inspect(|line| _ = (line != "ready").then(|| eprintln!("{line}"))).any(|line| line == "ready");
        if is_ready { Ok(node) } else { Err("the node did not start".into()) }
    }

    pub fn open(&self, tenant: &str) -> Result<Accelerator> {
        Ok(Accelerator::connect(self.folder.path().join(tenant), "it", 64 << 20)?)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}
