//! `fairlane generate`: files for editors, shells and `man`.

use std::path::PathBuf;

use fairlane_scenario::{Error, Result};
use fairlane_workbench::output::{self, Output};

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// Print a JSON Schema of scenarios, for an editor
    Schema,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write a man page for each command
    Man {
        /// The folder for them, which is made if it is missing
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

impl Arguments {
    pub fn run(self, command: clap::Command) -> Result<()> {
        match self {
            Self::Schema => {
                Output::create("-".as_ref())?.fill(|out| output::json(out, &fairlane_scenario::schema()))?.commit()
            }
            Self::Completions { shell } => {
                // They would offer the hidden commands too.
                let shown = command.get_subcommands().filter(|it| !it.is_hide_set()).cloned();
                let mut text = Vec::new();
                let mut command = clap::Command::new("fairlane").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
                clap_complete::generate(shell, &mut command, "fairlane", &mut text);
                output::write("-".as_ref(), &text)
            }
            Self::Man { folder } => std::fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(command, &folder))
                .map_err(|cause| {
                    Error::new(format!("cannot write to {}: {cause}", folder.display()))
                        .remedy("choose a place that you may write to")
                }),
        }
    }
}
