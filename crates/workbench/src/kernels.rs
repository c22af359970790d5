//! Gets each tenant's kernel: a stock one, an ELF file, or source to compile.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fairlane_kernel::{Kernel, LoadError};
use fairlane_nic::Plan;
use fairlane_scenario::{Error, KernelSource, Result, Scenario, read_bounded};

use crate::toolchain;

const MAX_ELF_BYTES: u64 = 256 << 20;

macro_rules! stock {
    ($($name:literal),*) => {
        [$(($name, include_bytes!(concat!("../../../kernels/prebuilt/", $name, ".elf")))),*]
    };
}

const STOCK: &[(&str, &[u8])] = &stock!(
    "empty",
    "spin",
    "echo",
    "aggregate",
    "reduce",
    "histogram",
    "filter",
    "host-write",
    "host-read",
    "transfer",
    "thrash",
    "accelerate",
    "switch",
    "kvs"
);

/// Gets the scenario's kernels, and fits its tenants to its device.
pub fn admit(mut scenario: Scenario) -> Result<(Scenario, Plan)> {
    let plan = Plan::new(&scenario, load(&scenario)?)?;
    plan.resolve(&mut scenario);
    Ok((scenario, plan))
}

/// Tenants whose binaries are the same get the same `Arc`, and so share compiled code.
pub fn load(scenario: &Scenario) -> Result<Vec<Arc<Kernel>>> {
    let mut by_name: HashMap<(bool, PathBuf), Arc<Kernel>> = HashMap::new();
    let mut by_content: HashMap<blake3::Hash, Arc<Kernel>> = HashMap::new();
    let mut kernel_of = |source: &KernelSource| {
        let name = match source {
            KernelSource::Builtin(name, _) => (true, name.into()),
            KernelSource::File(file) => (false, file.path.clone()),
        };
        if let Some(kernel) = by_name.get(&name) {
            return Ok(Arc::clone(kernel));
        }
        let kernel =
            parse(binary(source)?, &name.1.display().to_string()).map_err(|error| error.at(source.place(), ""))?;
        let kernel = Arc::clone(by_content.entry(blake3::hash(kernel.file())).or_insert_with(|| Arc::new(kernel)));
        by_name.insert(name, Arc::clone(&kernel));
        Ok(kernel)
    };
    scenario.tenants.iter().map(|tenant| kernel_of(&tenant.kernel)).collect()
}

fn binary(source: &KernelSource) -> Result<Vec<u8>> {
    match source {
        KernelSource::Builtin(name, _) => stock(name),
        KernelSource::File(file) => from_file(&file.path, |cause| file.unreadable("the kernel", cause)),
    }
    .map_err(|error| error.or_at(source.place()))
}

/// The kernel that a command line names.
pub fn named(path: &Path) -> Result<Kernel> {
    let name = path.display().to_string();
    let unreadable = |cause| Error::new(format!("cannot read the kernel {name}: {cause}")).remedy("check its path");
    parse(name.strip_prefix("builtin:").map_or_else(|| from_file(path, unreadable), stock)?, &name)
}

fn stock(name: &str) -> Result<Vec<u8>> {
    let found = STOCK.iter().find(|stock| stock.0 == name.replace('_', "-"));
    found.map(|stock| stock.1.to_vec()).ok_or_else(|| {
        let remedy = fairlane_scenario::suggest(name, STOCK.iter().map(|stock| stock.0));
        Error::new(format!("there is no stock kernel `{}`", name.escape_debug())).remedy(remedy)
    })
}

fn from_file(path: &Path, unreadable: impl Fn(std::io::Error) -> Error) -> Result<Vec<u8>> {
    let bytes = read_bounded(path, MAX_ELF_BYTES).map_err(|cause| {
        match STOCK.iter().find(|stock| path.ends_with(stock.0)) {
            Some((name, _)) => unreadable(cause).remedy(format!("for the stock kernel, write \"builtin:{name}\"")),
            None => unreadable(cause),
        }
    })?;
    if path.extension().is_some_and(|extension| ["c", "s", "S"].iter().any(|known| extension == *known)) {
        return toolchain::compile_cached(path);
    }
    Ok(bytes)
}

/// Checks the binary that is called `name`.
pub fn parse(binary: Vec<u8>, name: &str) -> Result<Kernel> {
    Kernel::load(binary).map_err(|cause| {
        let remedy = match cause {
            LoadError::CodeSize(_) => "make the kernel smaller, for one with `fairlane cc -Os`",
            LoadError::Version(_) => "upgrade Fairlane, or build the kernel again with this version's `fairlane cc`",
            LoadError::Segment { .. } => {
                "keep each kind of data under 128 MiB, in the usual sections, and build with `fairlane cc`"
            }
            _ => "name its source (.c, .s or .S), or build it with `fairlane cc SOURCE -o KERNEL.elf`",
        };
        Error::new(format!("{name} is not a kernel: {cause}")).remedy(remedy)
    })
}
