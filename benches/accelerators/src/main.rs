//! The benchmark of `docs/accelerators-live.md`. It needs two CPUs: one for the worker, and one for the clients.

mod alone;
mod direct;
mod hog;
mod load;
mod node;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use crate::direct::Kind;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Parser)]
struct Settings {
    /// The program to measure
    fairlane: PathBuf,
    /// The files whose bytes the requests have
    #[arg(required = true)]
    sample: Vec<PathBuf>,
    /// Measure these kinds alone
    #[arg(long)]
    kind: Vec<Kind>,
    /// Of each measurement beside the hog, which takes a second. One of a tenant alone has twenty times as many
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    repeats: u16,
}

/// What every measurement has.
struct Bench {
    fairlane: PathBuf,
    sample: Vec<u8>,
    repeats: usize,
    client_cpu: usize,
    worker_cpu: usize,
}

fn pin(cpu: usize) -> Result<()> {
    let mut set = rustix::thread::CpuSet::new();
    set.set(cpu);
    Ok(rustix::thread::sched_setaffinity(None, &set)?)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Marks a figure that misses its goal.
fn verdict(is_met: bool, all_met: &mut bool) -> &'static str {
    *all_met &= is_met;
    if is_met { "" } else { " (missed)" }
}

fn main() -> Result<ExitCode> {
    let Settings { fairlane, sample, kind, repeats } = Settings::parse();
    let allowed = rustix::thread::sched_getaffinity(None)?;
    let cpus = Vec::from_iter((0..rustix::thread::CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)));
    let [client_cpu, .., worker_cpu] = cpus[..] else { return Err("it needs two CPUs".into()) };
    let sample = sample.iter().map(std::fs::read).collect::<std::io::Result<Vec<_>>>()?.concat();
    let bench = Bench { fairlane: fairlane.canonicalize()?, sample, repeats: repeats.into(), client_cpu, worker_cpu };
    let kinds = if kind.is_empty() { clap::ValueEnum::value_variants() } else { &kind[..] };
    let mut all_met = true;
    let profiles = kinds.iter().map(|&kind| node::calibrate(&bench, kind)).collect::<Result<Vec<_>>>()?;
    pin(client_cpu)?;
    println!("{}", alone::HEADINGS);
    kinds.iter().try_for_each(|&kind| alone::row(&bench, kind, &mut all_met).map(|row| println!("{row}")))?;
    println!("\n{}", hog::HEADINGS);
    for (&kind, profile) in kinds.iter().zip(&profiles) {
        println!("{}", hog::row(&bench, kind, profile, &mut all_met)?);
    }
    Ok(ExitCode::from(u8::from(!all_met)))
}
