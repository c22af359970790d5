//! The command line.

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use fairlane_workbench::tell;

use crate::commands;

/// Shares one SmartNIC among tenants who do not trust each other.
#[derive(Parser)]
#[command(
    name = "fairlane",
    version,
    after_help = "Exit status: 0 ran; 1 an `expect` was missed; 2 the input was refused; 3 the machine failed."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Simulate a scenario, and report what each tenant got
    Sim(commands::sim::Arguments),
    /// Simulate a grid of settings and seeds on all CPUs
    Sweep(commands::sweep::Arguments),
    /// Find the fewest cores and the weights that meet every `expect`, or the room for more load
    Plan(commands::plan::Arguments),
    /// Serve a scenario with real packets and requests
    #[cfg(target_os = "linux")]
    Serve(commands::serve::Arguments),
    /// Ask a running node, or change its tenants
    #[cfg(target_os = "linux")]
    Ctl(commands::ctl::Arguments),
    /// Watch a running node
    #[cfg(target_os = "linux")]
    Top(commands::top::Arguments),
    /// Validate a scenario and show how its tenants fit the device and the nodes; run nothing
    Check(commands::check::Arguments),
    /// Measure this machine, and write a preset for a scenario's kernels or an accelerator's profile
    #[cfg(target_os = "linux")]
    Calibrate(commands::calibrate::Arguments),
    /// Compile a kernel against the built-in SDK
    Cc(commands::cc::Arguments),
    /// Write a scenario and a kernel to start from
    Init(commands::init::Arguments),
    /// Run a paper's experiments, and print its values beside ours
    Reproduce(commands::reproduce::Arguments),
    /// Make a JSON Schema of scenarios, shell completions or man pages
    #[command(subcommand)]
    Generate(commands::generate::Arguments),
    #[cfg(target_os = "linux")]
    #[command(name = fairlane_live::XDP_HELPER_COMMAND, hide = true)]
    XdpHelper { interface: String, queues: Option<u32> },
    #[cfg(target_os = "linux")]
    #[command(name = fairlane_live::LAUNCHER_COMMAND, hide = true)]
    Launcher,
    #[cfg(target_os = "linux")]
    #[command(name = fairlane_live::STOCK_COMMAND, hide = true, subcommand)]
    Stock(commands::function::Stock),
}

/// Does what the process's arguments say.
pub fn run() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Sim(arguments) => arguments.run(),
        Command::Sweep(arguments) => arguments.run(),
        Command::Plan(arguments) => arguments.run(),
        Command::Generate(arguments) => arguments.run(Arguments::command()).map(|()| ExitCode::SUCCESS),
        #[cfg(target_os = "linux")]
        Command::Serve(arguments) => arguments.run(),
        #[cfg(target_os = "linux")]
        Command::Ctl(arguments) => arguments.run().map(|()| ExitCode::SUCCESS),
        #[cfg(target_os = "linux")]
        Command::Top(arguments) => arguments.run().map(|()| ExitCode::SUCCESS),
        #[cfg(target_os = "linux")]
        Command::XdpHelper { interface, queues } => {
            Ok(fairlane_live::run_xdp_helper(&interface, queues).map_or(ExitCode::from(3), |()| ExitCode::SUCCESS))
        }
        #[cfg(target_os = "linux")]
        Command::Launcher => Ok(fairlane_live::run_launcher()),
        #[cfg(target_os = "linux")]
        Command::Stock(function) => Ok(function.run()),
        Command::Check(arguments) => arguments.run().map(|()| ExitCode::SUCCESS),
        #[cfg(target_os = "linux")]
        Command::Calibrate(arguments) => arguments.run().map(|()| ExitCode::SUCCESS),
        Command::Cc(arguments) => arguments.run().map(|()| ExitCode::SUCCESS),
        Command::Init(arguments) => arguments.run().map(|()| ExitCode::SUCCESS),
        Command::Reproduce(arguments) => arguments.run().map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        tell(&format!("error: {error}"));
        ExitCode::from(if error.is_of_machine() { 3 } else { 2 })
    })
}
