//! `fairlane calibrate`.

mod accelerator;
mod kernels;
mod measure;
mod sample;

use std::path::PathBuf;

use fairlane_scenario::{Error, Result, Written, suggest};

const KINDS: [&str; 6] = ["deflate", "inflate", "aes-ctr", "aes-gcm", "sha3-512", "regex"];

#[derive(clap::Args)]
pub struct Arguments {
    /// A scenario, for a preset that fits its kernels; or an accelerator's kind, for a profile: deflate, inflate,
    /// aes-ctr, aes-gcm, sha3-512 or regex
    #[arg(value_name = "SCENARIO|KIND")]
    subject: PathBuf,
    /// Write it here, for a scenario's `device.preset` or `profile`
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// For a scenario: change one key, as for `sim`
    #[arg(long = "set", value_name = "KEY=VALUE", conflicts_with = "sample")]
    settings: Vec<String>,
    /// For an accelerator: data like the tenants', uncompressed, in place of made-up log lines
    #[arg(long, value_name = "FILE")]
    sample: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let Self { subject, output, settings, sample } = self;
        let misplaced = |flag: &str| {
            Err(Error::new(format!("`{flag}` does not go with {}", subject.display())).remedy("remove it"))
        };
        match KINDS.into_iter().find(|&kind| subject.as_os_str() == kind) {
            Some(_) if !settings.is_empty() => misplaced("--set"),
            Some(kind) => accelerator::Request { kind, output, sample }.run(),
            None if subject.extension().is_none() && !subject.exists() => {
                let name = subject.display().to_string();
                Err(Error::new(format!("{name} is neither a scenario nor a kind of accelerator"))
                    .remedy(suggest(&name, KINDS)))
            }
            None if sample.is_some() => misplaced("--sample"),
            None => kernels::run(&Written::load(&subject, &settings)?, &output),
        }
    }
}
