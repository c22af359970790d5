//! `fairlane init`.

use std::path::PathBuf;

use fairlane_scenario::{Error, Result};
use fairlane_workbench::output;

const FILES: [(&str, &str); 2] = [
    ("scenario.toml", include_str!("../../templates/scenario.toml")),
    ("kernel.c", include_str!("../../templates/kernel.c")),
];

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder to write them to, which is made if it is missing
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let [scenario, kernel] = FILES.map(|(name, _)| self.folder.join(name));
        if let Some(taken) = [&scenario, &kernel].into_iter().find(|path| path.symlink_metadata().is_ok()) {
            return Err(Error::new(format!("{} exists already", taken.display())).remedy("choose another folder"));
        }
        std::fs::create_dir_all(&self.folder).map_err(|cause| {
            Error::new(format!("cannot make the folder {}: {cause}", self.folder.display()))
                .remedy("choose a place that you may write to")
        })?;
        FILES.iter().try_for_each(|(name, text)| output::write(&self.folder.join(name), text.as_bytes()))?;
        let (scenario, kernel) = (scenario.display(), kernel.display());
        output::print(&format!("Wrote {scenario} and {kernel}. Run them with:\n  fairlane sim {scenario}\n"))
    }
}
