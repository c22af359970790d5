//! The `fairlane` command.

mod commands;
mod reproduce;

fn main() -> std::process::ExitCode {
    commands::run()
}
