//! `fairlane ctl`.

use std::path::{Path, PathBuf};

use fairlane_live::{Area, Binary, MAX_TRANSFER_BYTES, Request, ask, pack};
use fairlane_report::{count, duration, printable, table};
use fairlane_scenario::units::Bytes;
use fairlane_scenario::{Error, Purpose, Result, Written, read_bounded};
use fairlane_workbench::kernels;
use fairlane_workbench::output::{self, Output};
use serde_json::{Value, json};

use super::{ScenarioArguments, warn};

#[derive(clap::Args)]
pub struct Arguments {
    /// The node's `control` socket, or a tenant's `socket`
    socket: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the report so far
    Status(Format),
    /// Show tenants' faults, and what their kernels and functions have printed
    Events(Format),
    /// Change to the tenants of a scenario, all at once or not at all; in a cluster, on every node
    Apply(ScenarioArguments),
    /// Give one tenant another kernel
    Kernel {
        /// Source, an ELF file, or `builtin:NAME`
        kernel: PathBuf,
        #[command(flatten)]
        whose: Whose,
    },
    /// Copy from a tenant's memory to a file
    Read {
        #[command(flatten)]
        place: Place,
        /// How much; left out, all that follows
        #[arg(long, value_parser = size)]
        size: Option<Bytes>,
    },
    /// Copy from a file to a tenant's memory
    Write(Place),
}

#[derive(clap::Args)]
struct Format {
    /// As JSON: to standard output, or to a file
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    json: Option<PathBuf>,
}

#[derive(clap::Args)]
struct Whose {
    /// Which tenant, on the control socket of a node that has several
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
}

#[derive(clap::Args)]
struct Place {
    memory: Memory,
    /// `-` is standard output, or standard input
    file: PathBuf,
    /// Where in the memory to start
    #[arg(long, default_value = "0", value_parser = size)]
    offset: Bytes,
    #[command(flatten)]
    whose: Whose,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Memory {
    /// The four scratchpads, one after another
    L1,
    /// `handler_mem`
    L2,
    /// Its DRAM
    Dram,
    /// Its host memory
    Host,
}

impl Place {
    fn area(&self) -> Area {
        [Area::L1, Area::L2, Area::Dram, Area::Host][self.memory as usize]
    }
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let socket = &self.socket;
        match self.command {
            Command::Status(Format { json: None }) => output::print(&ask::<String>(socket, &Request::Table)?),
            Command::Status(Format { json: Some(path) }) => write_json(&path, &ask(socket, &Request::Status)?),
            Command::Events(Format { json }) => events(&ask(socket, &Request::Status)?, json.as_deref()),
            Command::Apply(scenario) => apply(socket, &scenario),
            Command::Kernel { kernel, whose: Whose { tenant } } => {
                let binary = Binary(kernels::named(&kernel)?.file().to_vec());
                warn(ask::<Vec<String>>(socket, &Request::Kernel { tenant, binary })?);
                output::print("The kernel is in place, from the next packet that the tenant starts on.\n")
            }
            Command::Read { place, size } => read(socket, &place, size.map(|size| size.0)),
            Command::Write(place) => write(socket, &place),
        }
    }
}

fn size(text: &str) -> std::result::Result<Bytes, String> {
    let hexadecimal = text.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
    hexadecimal
        .map_or_else(|| text.parse(), |bytes| Ok(Bytes(bytes)))
        .map_err(|cause| format!("{cause}; write it as in `4096`, `0x1000` or `4KiB`"))
}

fn write_json(path: &Path, value: &Value) -> Result<()> {
    Output::create(path)?.fill(|out| output::json(out, value))?.commit()
}

fn events(report: &Value, json: Option<&Path>) -> Result<()> {
    let tenants = || ["tenants", "chains"].into_iter().filter_map(|key| report[key].as_object()).flatten();
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let of_tenant = |(name, tenant): (&String, &Value)| -> Vec<_> {
        let named = |mut event: Value| {
            event["tenant"] = json!(name);
            event
        };
        list(&tenant["events"]).into_iter().map(named).collect()
    };
    let events: Vec<_> = tenants().flat_map(of_tenant).collect();
    if let Some(path) = json {
        return write_json(path, &events.into());
    }
    let (text, number) =
        (|value: &Value| value.as_str().unwrap_or_default().to_owned(), |value: &Value| value.as_u64().unwrap_or(0));
    let rows = events.iter().flat_map(|event| {
        let counts = [count(number(&event["count"])), duration(number(&event["first_ns"]))];
        let first = [&[text(&event["tenant"]), text(&event["kind"])][..], &counts, &[text(&event["message"])]].concat();
        let other = move |message| [vec![String::new(); 4], vec![text(&message)]].concat();
        [first].into_iter().chain(list(&event["other_messages"]).into_iter().map(other))
    });
    let headings = ["<tenant", "<event", "count", "first at", "<message"];
    let mut lines = vec![if events.is_empty() { "No tenant has had a fault.".into() } else { table(&headings, rows) }];
    for (name, tenant) in tenants() {
        let functions = tenant["functions"].as_object().into_iter().flatten();
        for (name, printer) in
            functions.map(|(function, it)| (format!("{name}/{function}"), it)).chain([(name.clone(), tenant)])
        {
            let log = text(&printer["log"]["text"]);
            lines.extend(log.lines().map(|line| printable(&format!("{name} | {}", line.replace('\t', "    ")))));
        }
    }
    output::print(&(lines.join("\n") + "\n"))
}

/// Kernels are compiled here, so that a node never runs a compiler.
fn apply(socket: &Path, arguments: &ScenarioArguments) -> Result<()> {
    let scenario = arguments.read(Purpose::Serve)?;
    let each = kernels::load(&scenario)?;
    let Written { path, text, settings } = scenario.written;
    let ((kernels, kernel_of), path) = (pack(&each), std::path::absolute(&path).unwrap_or(path));
    let (changes, warnings): (String, Vec<String>) =
        ask(socket, &Request::Apply { path, text, settings, kernels, kernel_of })?;
    warn(warnings);
    output::print(&format!("Applied to the {}.\n", printable(&changes)))
}

fn read(socket: &Path, place: &Place, wanted: Option<u64>) -> Result<()> {
    let (mut out, mut done, memory) = (Output::create(&place.file)?, 0, place.area());
    loop {
        let (offset, size) = (place.offset.0.saturating_add(done), wanted.unwrap_or(u64::MAX) - done);
        let Binary(bytes) = ask(socket, &Request::Read { tenant: place.whose.tenant.clone(), memory, offset, size })?;
        out.append(&bytes)?;
        done += bytes.len() as u64;
        if wanted == Some(done) || wanted.is_none() && bytes.is_empty() {
            return out.fill(|_| Ok(()))?.commit();
        } else if bytes.is_empty() {
            return Err(
                Error::new(format!("this memory ends at {offset} bytes")).remedy("lower `--size`, or leave it out")
            );
        }
    }
}

fn write(socket: &Path, place: &Place) -> Result<()> {
    let path = if place.file == Path::new("-") { Path::new("/dev/stdin") } else { &place.file };
    let all = read_bounded(path, u32::MAX.into()).map_err(|cause| {
        Error::new(format!("cannot read {}: {cause}", path.display())).remedy("name a file of the bytes to write")
    })?;
    for (bytes, done) in all.chunks(MAX_TRANSFER_BYTES as usize).zip((0..).step_by(MAX_TRANSFER_BYTES as usize)) {
        let (tenant, memory, bytes) = (place.whose.tenant.clone(), place.area(), Binary(bytes.into()));
        let (offset, size) = (place.offset.0.saturating_add(done), all.len() as u64 - done);
        ask::<()>(socket, &Request::Write { tenant, memory, offset, size, bytes })?;
    }
    Ok(())
}
