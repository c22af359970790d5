//! Runs a kernel's code: interpreted at first, and compiled from each entry that turns out to be hot.

use std::sync::{Arc, mpsc};

use crate::compiler::{Compiled, Compiler};
use crate::interpret::{self, History};
use crate::jit::{self, Exit, Unit};
use crate::layout::{RETURN_ADDRESS, Region};
use crate::meter::{self, MAX_BUDGET_CYCLES, Usage};
use crate::timing::{Site, Timing};
use crate::{Cause, Hart, Kernel, liveness};

/// What runs the code. Results are the same under each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Engine {
    /// Cranelift compiles what is hot.
    #[default]
    Jit,
    /// Cranelift compiles everything as soon as it has run once: slower, but it leaves little to the interpreter.
    EagerJit,
    /// Nothing is compiled.
    Interpreter,
}

/// Why a slice ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The handler returned.
    Returned,
    /// It made a call. The hart is past the `ecall`.
    Call,
    /// It used up its budget.
    Yielded,
    /// It cannot go on: see [`Hart::fault`].
    Faulted,
}

/// One instruction, as [`Program::trace`] reports it.
#[derive(Clone, Copy, Debug)]
pub struct Executed {
    /// Its address.
    pub pc: u32,
    /// What it used.
    pub usage: Usage,
    /// The part of its cycles that it waited for memory.
    pub memory_cycles: u32,
}

/// Decoded and priced code. Sites are indexed by halfword.
pub(crate) struct Code {
    pub(crate) sites: Vec<Site>,
    pub(crate) live: Vec<u32>,
    pub(crate) timing: Timing,
}

impl Code {
    #[inline]
    pub(crate) fn index(pc: u32) -> usize {
        (pc.wrapping_sub(Region::Code.start()) / 2) as usize
    }

    pub(crate) fn pc(index: usize) -> u32 {
        Region::Code.start() + 2 * index as u32
    }

    /// The site at `pc`, unless that is outside the code.
    #[inline]
    pub(crate) fn site(&self, pc: u32) -> Option<&Site> {
        self.sites[..self.sites.len() - 1].get(Self::index(pc))
    }
}

/// Compiling an instruction takes about as long as interpreting a few thousand. An entry is compiled when the
/// interpreter has spent a fair part of that on its behalf.
const HOT_INSTRUCTIONS: u64 = 4_000;
const HOT_INSTRUCTIONS_PER_SITE: u64 = 400;
/// Bounds the host memory that one program's generated code takes. What is not compiled by then stays interpreted.
const MAX_COMPILED_SITES: usize = 200_000;

/// An address at which slices begin, or to which the interpreter or a unit hands over.
#[derive(Default)]
struct Entry {
    unit: Option<Unit>,
    /// Instructions interpreted on its behalf, and how many make it worth another look.
    heat: u64,
    threshold: u64,
    /// The history that `unit` was compiled from.
    version: u32,
    compilations: u32,
}

impl Entry {
    fn raise_threshold(&mut self, sites: usize) {
        self.threshold = (sites as u64 * HOT_INSTRUCTIONS_PER_SITE) << self.compilations.min(16);
    }
}

/// A kernel's code, ready to run. Tenants that run one binary share one.
pub struct Program {
    code: Arc<Code>,
    compiler: Option<Compiler>,
    /// What that is working on.
    pending: Option<mpsc::Receiver<Compiled>>,
    history: History,
    entries: Vec<Entry>,
    engine: Engine,
    compiled_sites: usize,
    interpreted: u64,
}

impl Program {
    /// Decodes and prices `kernel`. Nothing is compiled until it runs.
    pub fn new(kernel: &Kernel, timing: &Timing, engine: Engine) -> Self {
        let sites = timing.sites(kernel.code());
        Self {
            history: History::new(sites.len()),
            entries: sites.iter().map(|_| Entry::default()).collect(),
            code: Arc::new(Code { live: liveness::live_registers(&sites), sites, timing: timing.clone() }),
            compiler: None,
            pending: None,
            engine,
            compiled_sites: 0,
            interpreted: 0,
        }
    }

    /// Leaves compiling to `compiler`, and interprets in the meantime.
    #[must_use]
    pub fn compiled_by(self, compiler: Compiler) -> Self {
        Self { compiler: Some(compiler), ..self }
    }

    /// Runs one slice. It yields at the first backward or indirect jump after `budget_cycles`.
    #[inline(always)]
    pub fn run(&mut self, hart: &mut Hart, budget_cycles: u32) -> (Stop, Usage) {
        self.slice(hart, budget_cycles, Self::advance)
    }

    /// As [`run`](Self::run), but in the interpreter, and reporting every instruction.
    #[inline(never)]
    pub fn trace(&mut self, hart: &mut Hart, budget_cycles: u32, mut observe: impl FnMut(Executed)) -> (Stop, Usage) {
        self.slice(hart, budget_cycles, |program, hart| {
            interpret::to_checkpoint(&program.code, &mut program.history, hart, &mut observe)
        })
    }

    /// Goes from checkpoint to checkpoint by `advance`.
    #[inline(always)]
    fn slice(
        &mut self,
        hart: &mut Hart,
        budget_cycles: u32,
        mut advance: impl FnMut(&mut Self, &mut Hart) -> Option<Stop>,
    ) -> (Stop, Usage) {
        let full = meter::full(budget_cycles.clamp(1, MAX_BUDGET_CYCLES));
        (hart.meter, hart.port) = (full, 0);
        let stop = loop {
            if hart.pc == RETURN_ADDRESS {
                break Stop::Returned;
            } else if hart.meter < 0 {
                break Stop::Yielded;
            } else if Code::index(hart.pc) >= self.entries.len() {
                hart.cause = Cause::Jump { target: hart.pc };
                break Stop::Faulted;
            } else if let Some(stop) = advance(self, hart) {
                break stop;
            }
        };
        if self.history.reaches_stack {
            hart.space.stack_used = true;
        }
        (stop, Usage::of(hart.meter - full, hart.port))
    }

    /// Runs to a checkpoint. Where a unit reached its size limit is none, so the budget is not looked at there.
    #[inline(always)]
    fn advance(&mut self, hart: &mut Hart) -> Option<Stop> {
        loop {
            let index = Code::index(hart.pc);
            match self.entries[index].unit.as_ref().map_or(Exit::Interpret, |unit| unit.run(hart)) {
                Exit::Checkpoint => return None,
                Exit::Call => return Some(Stop::Call),
                Exit::Continue => {}
                Exit::Interpret => return self.interpret_for(index, hart),
            }
        }
    }

    /// Interprets to the next checkpoint, on behalf of an entry that has no unit or whose unit gave up.
    #[inline(never)]
    fn interpret_for(&mut self, index: usize, hart: &mut Hart) -> Option<Stop> {
        let mut count = 0;
        let stop = interpret::to_checkpoint(&self.code, &mut self.history, hart, &mut |_| count += 1);
        self.interpreted += count;
        if let Some(compiled) = self.pending.as_ref().and_then(|pending| pending.try_recv().ok()) {
            self.install(compiled);
        }
        let entry = &mut self.entries[index];
        entry.heat += count;
        let hot = match self.engine {
            Engine::Jit => entry.heat >= entry.threshold.max(HOT_INSTRUCTIONS),
            Engine::EagerJit => true,
            Engine::Interpreter => false,
        };
        if hot
            && self.pending.is_none()
            && entry.version != self.history.version
            && self.compiled_sites < MAX_COMPILED_SITES
        {
            self.compile(index);
        }
        stop
    }

    #[cold]
    fn compile(&mut self, index: usize) {
        let entry = &mut self.entries[index];
        if let Some(compiler) = &self.compiler {
            entry.version = self.history.version;
            self.pending = Some(compiler.request(&self.code, &self.history, index));
            return;
        }
        let shape = jit::Shape::new(&self.code, &self.history, index);
        entry.raise_threshold(shape.len());
        if entry.heat < entry.threshold && self.engine == Engine::Jit {
            return;
        }
        entry.version = self.history.version;
        let unit = Unit::compile(&self.code, &self.history, &shape);
        self.install(Compiled { entry: index, unit, sites: shape.len() });
    }

    /// Where the host gives no executable memory, or Cranelift has no back end for it, there is no unit, and the
    /// interpreter goes on.
    fn install(&mut self, compiled: Compiled) {
        let entry = &mut self.entries[compiled.entry];
        entry.raise_threshold(compiled.sites);
        (entry.unit, entry.heat, entry.compilations) = (compiled.unit, 0, entry.compilations + 1);
        (self.compiled_sites, self.pending) = (self.compiled_sites + compiled.sites, None);
    }

    /// Whether slices can add to [`Hart::bank_cycles`].
    pub fn holds_banks(&self) -> bool {
        self.code.sites.iter().any(|site| site.bank_cycles > 0)
    }

    /// The mask of the registers that may be read before they are written, from `pc` on. After a return, all.
    pub fn live_registers(&self, pc: u32) -> u32 {
        self.code.live.get(Code::index(pc)).copied().unwrap_or(u32::MAX)
    }

    /// How many instructions [`run`](Self::run) has left to the interpreter.
    pub fn interpreted_instructions(&self) -> u64 {
        self.interpreted
    }
}
