//! `fairlane cc`.

use std::ffi::OsString;
use std::path::PathBuf;

use fairlane_scenario::{Error, Result};
use fairlane_workbench::{kernels, output, toolchain};

#[derive(clap::Args)]
pub struct Arguments {
    /// C or assembly files
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// The kernel to write
    #[arg(short = 'o', value_name = "KERNEL.elf")]
    output: PathBuf,
    /// Look for headers here too
    #[arg(short = 'I', value_name = "DIR")]
    includes: Vec<PathBuf>,
    /// Define a macro
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    defines: Vec<OsString>,
    /// The level of optimisation
    #[arg(short = 'O', value_name = "LEVEL", default_value = "2", value_parser = ["0", "1", "2", "3", "s", "z", "g"], overrides_with = "level")]
    level: String,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        for source in &self.sources {
            std::fs::File::open(source).map_err(|cause| {
                Error::new(format!("cannot read {}: {cause}", source.display())).remedy("check its path")
            })?;
        }
        output::check_distinct([self.output.as_path()].into_iter(), self.sources.iter().map(PathBuf::as_path))?;
        let includes = self.includes.into_iter().flat_map(|folder| ["-I".into(), folder.into()]);
        let defines = self.defines.into_iter().flat_map(|definition| ["-D".into(), definition]);
        let flags: Vec<_> = includes.chain(defines).chain([format!("-O{}", self.level).into()]).collect();
        let kernel = kernels::parse(toolchain::compile(&self.sources, &flags)?, "what the compiler made")?;
        output::write(&self.output, kernel.file())
    }
}
