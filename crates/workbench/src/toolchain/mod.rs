//! Compiles kernels with the RISC-V compiler that is installed, against the SDK that is built in.

mod cache;
mod sdk;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::SystemTime;

use fairlane_scenario::{Error, Result};

const GCC_NAMES: [&str; 5] =
    ["riscv64-unknown-elf-gcc", "riscv32-unknown-elf-gcc", "riscv64-elf-gcc", "riscv32-elf-gcc", "riscv-none-elf-gcc"];

/// Those of the RTL measurements, with debug information for messages and profiles. PsPIN's own handlers need
/// the older meaning of `inline`, and pass pointers as integers.
const FLAGS: &str = "-mabi=ilp32 -O2 -g -ffreestanding -mno-relax -std=gnu17 -fgnu89-inline \
    -Wno-error=int-conversion -Wno-error=incompatible-pointer-types";
const LINK_FLAGS: &str = "-nostdlib -static -Wl,--gc-sections,--build-id=none,-e,0x08000000,-z,max-page-size=16";

/// The command of PyPI's `ziglang`, which has clang and lld in it.
const ZIG_NAME: &str = "python-zig";

/// Where that may be, besides the `PATH` and this program's own folder.
static OTHER_FOLDER: OnceLock<PathBuf> = OnceLock::new();

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Gcc,
    Clang,
    Zig,
}

impl Family {
    fn flags(self) -> &'static str {
        match self {
            Self::Gcc => "-march=rv32imac -misa-spec=2.2",
            Self::Clang => "--target=riscv32-unknown-elf -march=rv32imac -Qunused-arguments",
            Self::Zig => {
                "cc -target riscv32-freestanding-none -mcpu=generic_rv32+m+a+c -fno-sanitize=all -Qunused-arguments"
            }
        }
    }
}

struct Compiler {
    program: PathBuf,
    family: Family,
}

/// For a Python environment's commands.
pub fn look_also_in(folder: PathBuf) {
    OTHER_FOLDER.set(folder).ok();
}

fn find_zig() -> Option<PathBuf> {
    let own = std::env::current_exe().ok().and_then(|program| Some(program.parent()?.into()));
    let mut near = OTHER_FOLDER.get().cloned().into_iter().chain(own).map(|folder| folder.join(ZIG_NAME));
    near.find_map(|path| which::which(path).ok()).or_else(|| which::which(ZIG_NAME).ok())
}

/// A kernel, and the files that it was made from, as far as the compiler says.
struct Compiled {
    binary: Vec<u8>,
    dependencies: Vec<PathBuf>,
}

impl Compiler {
    fn find() -> Result<Self> {
        let program = match std::env::var_os("FAIRLANE_CC").filter(|name| !name.is_empty()) {
            Some(name) => which::which(&name).map_err(|_| {
                Error::new(format!("FAIRLANE_CC names {}, which is not a program", name.display())).remedy("correct it, or unset it")
            })?,
            None => (GCC_NAMES.iter().find_map(|name| which::which(name).ok()))
                .or_else(|| which::which("ld.lld").and(which::which("clang")).ok())
                .or_else(find_zig)
                .ok_or_else(|| {
                    Error::new("compiling a kernel needs a RISC-V gcc, or clang with lld, and neither is installed")
                        .remedy("install one: `apt install gcc-riscv64-unknown-elf`, `dnf install clang lld`, `brew install riscv64-elf-gcc` or `pip install ziglang`; stock kernels and ELF files need none")
                        .of_machine()
                })?,
        };
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        let family = [("clang", Family::Clang), ("zig", Family::Zig)].into_iter().find(|it| name.contains(it.0));
        Ok(Self { family: family.map_or(Family::Gcc, |it| it.1), program })
    }

    fn command(&self, sdk: &Path) -> Command {
        let mut command = Command::new(&self.program);
        command.args(self.family.flags().split(' ')).args(FLAGS.split_whitespace());
        // A binary names no folder of the machine that built it, unless its sources were named with one.
        for (from, to) in
            std::env::current_dir().ok().iter().map(|here| (here.as_path(), "=.")).chain([(sdk, "=fairlane-sdk")])
        {
            command
                .arg(["-ffile-prefix-map=".as_ref(), from.as_os_str(), to.as_ref()].into_iter().collect::<OsString>());
        }
        command.arg("-isystem").arg(sdk.join("include")).stdin(Stdio::null());
        command
    }

    /// Passes on the compiler's warnings, and turns its errors into one of ours.
    fn run(&self, command: &mut Command, what: &str) -> Result<()> {
        let output = command.output().map_err(|cause| {
            Error::new(format!("cannot run {}: {cause}", self.program.display()))
                .remedy("install it again")
                .of_machine()
        })?;
        let messages = String::from_utf8_lossy(&output.stderr);
        if !output.status.success() {
            return Err(Error::new(format!("{what} does not compile:\n{}", messages.trim_end()))
                .remedy("mend what the compiler reports"));
        } else if !messages.is_empty() {
            crate::tell(&messages);
        }
        Ok(())
    }

    fn compile(&self, sources: &[PathBuf], flags: &[OsString]) -> Result<Compiled> {
        let no_room = |cause: std::io::Error| {
            Error::new(format!("cannot use a temporary folder: {cause}"))
                .remedy("make room there, or choose another with TMPDIR")
                .of_machine()
        };
        let folder = tempfile::tempdir().map_err(no_room)?;
        let at = |name: &str| folder.path().join(name);
        sdk::write(folder.path()).map_err(no_room)?;
        let mut link = self.command(folder.path());
        link.args(flags)
            .args(LINK_FLAGS.split_whitespace())
            .arg("-T")
            .arg(at("kernel.ld"))
            .arg("-o")
            .arg(at("kernel.elf"));
        // A name that starts with `-` or `@` must not be taken for an option.
        let as_file = |source: &PathBuf| {
            if source.to_string_lossy().starts_with(['-', '@']) { Path::new(".").join(source) } else { source.clone() }
        };
        link.args(["-MD", "-MT", "kernel", "-MF"]).arg(at("kernel.d")).args(sources.iter().map(as_file));
        for part in if self.family == Family::Gcc { &["libc"][..] } else { &["libc", "builtins"] } {
            let (source, object) = (at(&format!("runtime/{part}.c")), at(&format!("{part}.o")));
            self.run(self.command(folder.path()).arg("-c").arg(source).arg("-o").arg(&object), "the SDK").map_err(
                |error| {
                    error
                        .remedy(format!(
                            "check that {} can compile for rv32imac, or name another with FAIRLANE_CC",
                            self.program.display()
                        ))
                        .of_machine()
                },
            )?;
            link.arg(object);
        }
        let names: Vec<_> = sources.iter().map(|source| source.display().to_string()).collect();
        self.run(link.arg(if self.family == Family::Gcc { "-lgcc" } else { "-fuse-ld=lld" }), &names.join(", "))?;
        let rule = std::fs::read_to_string(at("kernel.d")).unwrap_or_default();
        let dependencies = prerequisites(&rule).into_iter().filter(|path| !path.starts_with(folder.path())).collect();
        Ok(Compiled { binary: std::fs::read(at("kernel.elf")).map_err(no_room)?, dependencies })
    }
}

/// The files in a rule that was written for `make`.
fn prerequisites(rule: &str) -> Vec<PathBuf> {
    let words = rule.replace("\\\n", " ").replace("\\ ", "\0").replace("\\#", "#").replace("$$", "$");
    words.split_whitespace().skip(1).map(|word| word.replace('\0', " ").into()).collect()
}

/// Compiles and links `sources`, with more `flags` for the compiler.
pub fn compile(sources: &[PathBuf], flags: &[OsString]) -> Result<Vec<u8>> {
    Ok(Compiler::find()?.compile(sources, flags)?.binary)
}

/// Compiles one source, unless it and its headers are as they were when it was last compiled.
pub fn compile_cached(source: &Path) -> Result<Vec<u8>> {
    let compiler = Compiler::find()?;
    // The assembler does not say what it includes.
    let entry = cache::Entry::new(&compiler.program, source)
        .filter(|_| source.extension().is_some_and(|extension| extension == "c"));
    if let Some(binary) = entry.as_ref().and_then(cache::Entry::read) {
        return Ok(binary);
    }
    let started = SystemTime::now();
    let compiled = compiler.compile(&[source.into()], &[])?;
    // A cache that cannot be written only costs time.
    entry.and_then(|entry| entry.write(&compiled, started));
    Ok(compiled.binary)
}
