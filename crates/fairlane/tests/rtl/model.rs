//! Builds a module with Verilator, and drives it cycle by cycle.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::process::Command;

use libloading::Library;

use crate::support::repository;

/// A fault: in this file under `rtl/`, one piece of text in place of another.
pub type Fault = (&'static str, &'static str, &'static str);

#[derive(Clone)]
pub struct Design {
    module: &'static str,
    parameters: Vec<(&'static str, u32)>,
    fault: Option<Fault>,
    /// As Yosys understands it, which is what the proofs and the costs are of.
    is_read_by_yosys: bool,
}

impl Design {
    pub fn new(module: &'static str, parameters: &[(&'static str, u32)]) -> Self {
        Self { module, parameters: parameters.into(), fault: None, is_read_by_yosys: false }
    }

    pub fn with(&self, fault: Fault) -> Self {
        Self { fault: Some(fault), ..self.clone() }
    }

    pub fn parameter(&self, name: &str) -> u32 {
        self.parameters.iter().find(|it| it.0 == name).unwrap().1
    }

    fn sources(&self) -> Vec<(PathBuf, String)> {
        let folder = repository().join("rtl");
        let list = std::fs::read_to_string(folder.join("fairlane.f")).unwrap();
        let mut sources = Vec::from_iter(
            list.lines().map(|path| (PathBuf::from(path), std::fs::read_to_string(folder.join(path)).unwrap())),
        );
        if let Some((file, right, wrong)) = self.fault {
            let (_, text) = sources.iter_mut().find(|it| it.0 == Path::new(file)).unwrap();
            assert_eq!(text.matches(right).count(), 1, "{right} in {file}");
            *text = text.replace(right, wrong);
        }
        sources
    }

    /// Has Yosys elaborate the sources in `folder`, and write them out as one file.
    fn rewrite(&self, folder: &Path, sources: &[String]) -> Vec<String> {
        let settings = String::from_iter(self.parameters.iter().map(|(name, value)| format!(" -set {name} {value}")));
        let script = format!(
            "read_verilog -sv -defer {}; chparam{settings} $abstract\\{}; hierarchy -top {1}; proc; opt_clean; \
             write_verilog -noattr read.v",
            sources.join(" "),
            self.module
        );
        run(Command::new("yosys").args(["-q", "-p", &script]).current_dir(folder));
        ["read.v", "-Wno-fatal"].map(String::from).into()
    }

    /// The library is kept for as long as its sources stay the same.
    fn build(&self) -> PathBuf {
        let mut files = self.sources();
        let mut inputs = Vec::from_iter(files.iter().map(|it| it.0.display().to_string()));
        let public = format!(
            "`verilator_config\npublic_flat_rw -module \"{}\" -var \"*_?\"\npublic_flat_rw -module \"{0}\" -var \"rst_ni\"\n",
            self.module
        ) + "public_flat_rd -module \"*fairlane_scheduler*\" -var \"*_?\"\npublic_flat_rd -module \"*fairlane_dwrr*\" -var \"*_?\"\n";
        files.extend([("public.vlt".into(), public), ("shim.cpp".into(), include_str!("shim.cpp").into())]);
        let is_large = self.parameters.contains(&("Queues", 128));
        let flags = format!(
            "public.vlt shim.cpp --top-module {} --prefix Vmodel --cc --exe --build --assert --x-initial unique -Wno-lint \
             -o ../model.so -CFLAGS -fPIC -LDFLAGS -shared -MAKEFLAGS OPT_FAST=-O{} -MAKEFLAGS VM_PARALLEL_BUILDS=0",
            self.module,
            u8::from(is_large)
        );
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("verilated");
        let key = format!("{:?}", (&files, &flags, &self.parameters, self.is_read_by_yosys));
        let library = cache.join(format!("{}.so", blake3::hash(key.as_bytes())));
        if !library.exists() {
            std::fs::create_dir_all(&cache).unwrap();
            let folder = tempfile::tempdir_in(&cache).unwrap();
            for (path, text) in files.iter().map(|(path, text)| (folder.path().join(path), text)) {
                std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(path, text)).unwrap();
            }
            if self.is_read_by_yosys {
                inputs = self.rewrite(folder.path(), &inputs);
            } else {
                inputs.extend(self.parameters.iter().map(|(name, value)| format!("-G{name}={value}")));
            }
            run(Command::new("verilator").args(flags.split(' ')).args(inputs).current_dir(&folder));
            std::fs::rename(folder.path().join("model.so"), &library).unwrap();
        }
        library
    }

    /// After its reset, with all inputs low.
    pub fn start(&self, seed: u64) -> Model {
        // SAFETY: the library is the shim with a model, and stays loaded. These are its functions' types.
        let mut model = unsafe {
            let library = Box::leak(Box::new(Library::new(self.build()).unwrap()));
            let new: extern "C" fn(c_int) -> *mut c_void = *library.get(b"model_new").unwrap();
            let (free, eval) = (*library.get(b"model_free").unwrap(), *library.get(b"model_eval").unwrap());
            let (find, signals) = (*library.get(b"model_signal").unwrap(), RefCell::default());
            Model { handle: new(seed as c_int + 1), free, eval, find, signals, module: self.module, cycle: 0 }
        };
        let (_, text) = self.sources().into_iter().find(|it| it.0.ends_with(format!("{}.sv", self.module))).unwrap();
        for line in text.lines().filter(|line| line.trim_start().starts_with("input ")) {
            let name = line.trim_end_matches(',').rsplit(' ').next().unwrap();
            let signal = model.look_up(name);
            (0..signal.bits).for_each(|bit| signal.write(bit, 1, 0));
        }
        (0..3).for_each(|_| model.step());
        model.set("rst_ni", true);
        model.cycle = 0;
        model
    }
}

fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[derive(Clone, Copy)]
struct Signal {
    start: *mut u8,
    bits: usize,
}

impl Signal {
    fn read(self, low: usize, bits: usize) -> u128 {
        assert!(low + bits <= self.bits);
        // SAFETY: Verilator keeps its bits there, the lowest first, for as long as the model lives.
        let bit = |at: usize| unsafe { *self.start.add(at / 8) } >> (at % 8) & 1;
        (low..low + bits).rev().fold(0, |value, at| value << 1 | u128::from(bit(at)))
    }

    fn write(self, low: usize, bits: usize, value: u128) {
        assert!(low + bits <= self.bits && value.checked_shr(bits as u32).unwrap_or(0) == 0, "{value} in {bits} bits");
        for (at, bit) in (low..low + bits).map(|at| (at, (value >> (at - low)) as u8 & 1)) {
            // SAFETY: as in `read`, and nothing else has a reference to them.
            let byte = unsafe { &mut *self.start.add(at / 8) };
            *byte = *byte & !(1 << (at % 8)) | bit << (at % 8);
        }
    }
}

/// A signal's name is that of a port, or the path to one of a scheduler or an arbiter inside.
pub struct Model {
    handle: *mut c_void,
    free: extern "C" fn(*mut c_void),
    eval: extern "C" fn(*mut c_void) -> bool,
    find: extern "C" fn(*mut c_void, *const c_char, *const c_char, &mut c_int) -> *mut u8,
    signals: RefCell<HashMap<(&'static str, &'static str), Signal>>,
    module: &'static str,
    pub cycle: u64,
}

impl Drop for Model {
    fn drop(&mut self) {
        (self.free)(self.handle);
    }
}

impl Model {
    fn look_up_in(&self, path: &str, name: &str) -> Signal {
        let scope = if path.is_empty() { "TOP.TOP".into() } else { format!("TOP.{}.{path}", self.module) };
        let ([scope, text], mut bits) = ([&*scope, name].map(|text| CString::new(text).unwrap()), 0);
        let start = (self.find)(self.handle, scope.as_ptr(), text.as_ptr(), &mut bits);
        assert!(!start.is_null(), "{scope:?} has no {name}");
        Signal { start, bits: bits as usize }
    }

    fn look_up(&self, name: &str) -> Signal {
        self.look_up_in("", name)
    }

    fn signal(&self, path: &'static str, name: &'static str) -> Signal {
        *self.signals.borrow_mut().entry((path, name)).or_insert_with(|| self.look_up_in(path, name))
    }

    pub fn set(&mut self, name: &'static str, value: impl TryInto<u128>) {
        self.set_lane(name, (0, 1), value);
    }

    /// Sets one of so many words of a port.
    pub fn set_lane(&mut self, name: &'static str, (lane, lanes): (usize, usize), value: impl TryInto<u128>) {
        let signal = self.signal("", name);
        signal.write(lane * signal.bits / lanes, signal.bits / lanes, value.try_into().ok().unwrap());
    }

    pub fn get_in(&self, path: &'static str, name: &'static str) -> u64 {
        let signal = self.signal(path, name);
        signal.read(0, signal.bits).try_into().unwrap()
    }

    pub fn get(&self, name: &'static str) -> u64 {
        self.get_in("", name)
    }

    pub fn is(&self, name: &'static str) -> bool {
        self.get(name) == 1
    }

    pub fn has(&self, name: &'static str, bit: usize) -> bool {
        self.signal("", name).read(bit, 1) == 1
    }

    /// Brings the outputs up to date with the inputs.
    pub fn settle(&mut self) {
        self.set("clk_i", false);
        assert!((self.eval)(self.handle), "an assertion in the RTL has failed");
    }

    /// Ends a cycle that has settled.
    pub fn clock(&mut self) {
        self.set("clk_i", true);
        assert!((self.eval)(self.handle), "an assertion in the RTL has failed");
        self.cycle += 1;
    }

    pub fn step(&mut self) {
        self.settle();
        self.clock();
    }
}

/// Whether the tests can run.
pub fn has_tools() -> bool {
    let is_there = |name| which::which(name).inspect_err(|_| eprintln!("skipped: {name} is absent")).is_ok();
    is_there("verilator") && is_there("yosys")
}

/// A `test` must pass on the design, also as Yosys reads it, and fail with each of the faults.
pub fn assert_caught(design: &Design, faults: &[Fault], test: impl Fn(&Design)) {
    test(design);
    test(&Design { is_read_by_yosys: true, ..design.clone() });
    for faulty in faults.iter().map(|&fault| design.with(fault)) {
        faulty.build();
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| test(&faulty)));
        assert!(outcome.is_err(), "{:?} goes unnoticed", faulty.fault);
    }
}
