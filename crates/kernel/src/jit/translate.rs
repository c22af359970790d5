//! A unit's control flow and accounting, in Cranelift's IR.

use std::mem::offset_of;

use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use cranelift_codegen::ir::{AbiParam, Block, Function, InstBuilder, MemFlagsData, Signature, Value, condcodes::IntCC};
use cranelift_codegen::isa::TargetIsa;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Switch, Variable};
use rustc_hash::FxHashMap;

use super::access::Checked;
use super::shape::{Shape, is_compilable};
use super::trace::Trace;
use super::{Exit, arithmetic};
use crate::interpret::History;
use crate::isa::{Condition, Op};
use crate::meter::Meter;
use crate::program::Code;
use crate::{Hart, liveness};

/// For the hart's own fields.
pub(super) const STATE: MemFlagsData = MemFlagsData::trusted();

/// What is known along a path with no way in but its start. Costs are summed here, and reach the meter only where
/// paths join, at checkpoints and at exits.
#[derive(Clone, Default)]
pub(super) struct Path {
    pub(super) meter: Meter,
    pub(super) port: i64,
    /// Adjacent lines that were fetched and are not yet recorded, as first and last.
    lines: Option<(usize, usize)>,
    dirty: u32,
    pub(super) checked: Vec<Checked>,
}

pub(super) struct Translator<'a> {
    pub(super) code: &'a Code,
    pub(super) history: &'a History,
    pub(super) shape: &'a Shape,
    pub(super) builder: FunctionBuilder<'a>,
    pub(super) hart: Value,
    registers: [Variable; 32],
    pub(super) meter: Variable,
    /// Only a unit that may use the port keeps its word.
    pub(super) port: Option<Variable>,
    joins: FxHashMap<usize, Block>,
    /// Joins that have a block and no code yet, and branches' other sides.
    unwritten: Vec<(Block, Edge, Path)>,
}

#[derive(Clone, Copy)]
enum Edge {
    Join(usize),
    Next(usize),
    Taken { from: usize, to: u32 },
}

pub(super) fn function(code: &Code, history: &History, shape: &Shape, isa: &dyn TargetIsa) -> Function {
    let mut function = Function::new();
    function.signature = Signature::new(isa.default_call_conv());
    function.signature.params.push(AbiParam::new(I64));
    function.signature.returns.push(AbiParam::new(I32));
    let mut context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut function, &mut context);
    let start = builder.create_block();
    builder.append_block_params_for_function_params(start);
    builder.switch_to_block(start);
    let uses_port = shape.members.keys().any(|&index| super::access::may_use_port(code, history, index));
    let mut translator = Translator {
        code,
        history,
        shape,
        hart: builder.block_params(start)[0],
        registers: std::array::from_fn(|_| builder.declare_var(I32)),
        meter: builder.declare_var(I64),
        port: uses_port.then(|| builder.declare_var(I64)),
        builder,
        joins: FxHashMap::default(),
        unwritten: Vec::new(),
    };
    translator.load_state();
    translator.follow(Edge::Next(shape.entry), Path::default());
    while let Some((block, edge, path)) = translator.unwritten.pop() {
        translator.builder.switch_to_block(block);
        translator.follow(edge, path);
    }
    translator.builder.seal_all_blocks();
    translator.builder.finalize(isa.frontend_config());
    function
}

fn each_register(mask: u32) -> impl Iterator<Item = usize> {
    (1..32).filter(move |register| mask & 1 << register != 0)
}

impl Translator<'_> {
    fn load_state(&mut self) {
        let registers = each_register(self.shape.named & self.code.live[self.shape.entry])
            .map(|register| (self.registers[register], I32, offset_of!(Hart, registers) + 4 * register));
        let meters = [(self.meter, I64, offset_of!(Hart, meter))].into_iter();
        let port = self.port.map(|port| (port, I64, offset_of!(Hart, port)));
        for (variable, width, offset) in registers.chain(meters).chain(port).collect::<Vec<_>>() {
            let value = self.builder.ins().load(width, STATE, self.hart, offset as i32);
            self.builder.def_var(variable, value);
        }
    }

    pub(super) fn constant(&mut self, value: u32) -> Value {
        self.builder.ins().iconst(I32, i64::from(value))
    }

    pub(super) fn read(&mut self, register: u8) -> Value {
        if register == 0 { self.constant(0) } else { self.builder.use_var(self.registers[usize::from(register)]) }
    }

    pub(super) fn set_field(&mut self, offset: usize, value: Value) {
        self.builder.ins().store(STATE, value, self.hart, offset as i32);
    }

    pub(super) fn add_to(&mut self, variable: Variable, amount: Value) {
        let old = self.builder.use_var(variable);
        let new = self.builder.ins().iadd(old, amount);
        self.builder.def_var(variable, new);
    }

    /// Writes the code for `edge` and for all that only it leads to, leaving branches' other sides for later.
    fn follow(&mut self, mut edge: Edge, mut path: Path) {
        while let Some(next) = self.arrive(edge, &mut path).and_then(|index| self.instruction(index, false, &mut path))
        {
            edge = next;
        }
    }

    /// Writes all copies of a loop's trace, behind a guard, and opens a block for the turns that fail that.
    fn unroll(&mut self, trace: &Trace, mut path: Path) {
        let one_turn = self.builder.create_block();
        let meter = self.builder.use_var(self.meter);
        let funded = self.builder.ins().icmp_imm_s(IntCC::SignedGreaterThanOrEqual, meter, -trace.charge);
        self.jump_unless(&[funded], one_turn);
        for &reach in &trace.reaches {
            path.checked.push(self.check(reach, one_turn));
        }
        let mut edge = None;
        for &(index, taken) in trace.steps.iter().cycle().take(trace.copies * trace.steps.len()) {
            if let Some(Edge::Taken { from, .. }) = edge {
                path.meter += self.code.timing.taken(&self.code.sites[from], &self.code.sites[index]);
            }
            edge = self.instruction(index, taken, &mut path);
        }
        self.follow(edge.expect("a trace ends with a jump to its head"), path);
        self.builder.switch_to_block(one_turn);
    }

    /// Takes `edge`, and gives the site at its end if this path goes on there.
    fn arrive(&mut self, edge: Edge, path: &mut Path) -> Option<usize> {
        let (index, checkpoint) = match edge {
            Edge::Join(index) => {
                self.shape.traces.get(&index).into_iter().for_each(|trace| self.unroll(trace, path.clone()));
                return Some(index);
            }
            Edge::Next(index) => (index, false),
            Edge::Taken { from, to } => {
                let site = &self.code.sites[from];
                let Some(landing) = self.code.site(to) else { return self.exit(to, Exit::Checkpoint, path) };
                path.meter += self.code.timing.taken(site, landing);
                (Code::index(to), site.instruction.op == Op::Jalr || Code::index(to) <= from)
            }
        };
        let pc = Code::pc(index);
        let Some(&member) = self.shape.members.get(&index) else {
            let fits = is_compilable(self.code, self.history, index);
            let onward = if fits { Exit::Continue } else { Exit::Interpret };
            return self.exit(pc, if checkpoint { Exit::Checkpoint } else { onward }, path);
        };
        let join = (member.predecessors > 1).then(|| {
            *self.joins.entry(index).or_insert_with(|| {
                let block = self.builder.create_block();
                self.unwritten.push((block, Edge::Join(index), Path { dirty: member.dirty, ..Path::default() }));
                block
            })
        });
        if checkpoint || join.is_some() {
            self.settle(path);
        }
        if checkpoint {
            let meter = self.builder.use_var(self.meter);
            let funded = self.builder.ins().icmp_imm_s(IntCC::SignedGreaterThanOrEqual, meter, 0);
            self.or_exit(pc, Exit::Checkpoint, path, |this, out| this.jump_unless(&[funded], out));
        }
        let Some(join) = join else { return Some(index) };
        self.builder.ins().jump(join, &[]);
        None
    }

    /// Writes the code for one site, and gives the edge that this path takes from it: at a branch, the taken
    /// one if it `jumps`.
    fn instruction(&mut self, index: usize, jumps: bool, path: &mut Path) -> Option<Edge> {
        let instruction = self.code.sites[index].instruction;
        let (pc, imm) = (Code::pc(index), instruction.imm.cast_unsigned());
        let next = index + usize::from(instruction.halfwords);
        let (a, b) = (self.read(instruction.rs1), self.read(instruction.rs2));
        let result = match instruction.op {
            Op::Lui => self.constant(imm),
            Op::Auipc => self.constant(pc.wrapping_add(imm)),
            Op::Immediate(op) => {
                let imm = self.constant(imm);
                arithmetic::alu(&mut self.builder, op, a, imm)
            }
            Op::Register(op) => {
                if let Some(charge) = arithmetic::division_charge(&mut self.builder, op, b) {
                    self.add_to(self.meter, charge);
                }
                arithmetic::alu(&mut self.builder, op, a, b)
            }
            Op::Jalr => return self.indirect_jump(index, a, path),
            Op::Fence if self.code.timing.is_shared() => {
                self.builder.ins().fence();
                self.constant(0)
            }
            Op::Jal | Op::Branch(_) | Op::Fence | Op::Ecall => self.constant(Code::pc(next)),
            Op::Illegal => unreachable!("it has never been seen to run"),
            _ => self.access(index, a, b, path),
        };
        self.complete(index, result, path);
        let taken = liveness::target(&self.code.sites, index).map(|to| Edge::Taken { from: index, to: Code::pc(to) });
        match instruction.op {
            Op::Jal => taken,
            Op::Branch(condition) => {
                let holds = self.builder.ins().icmp(condition_code(condition), a, b);
                let (yes, no) = (self.builder.create_block(), self.builder.create_block());
                self.builder.ins().brif(holds, yes, &[], no, &[]);
                let mut sides = [(no, Edge::Next(next)), (yes, taken.expect("members jump within the code"))];
                sides.rotate_left(jumps.into());
                let [(block, edge), other] = sides;
                if self.history.usual_way(index) == Some(jumps)
                    && self.shape.traces.values().any(|trace| trace.steps.contains(&(index, jumps)))
                {
                    self.builder.set_cold_block(other.0);
                }
                self.unwritten.push((other.0, other.1, path.clone()));
                self.builder.switch_to_block(block);
                Some(edge)
            }
            Op::Ecall => self.exit(Code::pc(next), Exit::Call, path),
            _ => Some(Edge::Next(next)),
        }
    }

    fn indirect_jump(&mut self, index: usize, base: Value, path: &mut Path) -> Option<Edge> {
        let instruction = self.code.sites[index].instruction;
        let target = self.builder.ins().iadd_imm_s(base, i64::from(instruction.imm));
        let unseen = self.builder.create_block();
        let mut switch = Switch::new();
        let known: Vec<_> = self.history.targets[&index].iter().map(|&to| (to, self.builder.create_block())).collect();
        // An odd target misses these, and the interpreter clears its low bit.
        known.iter().for_each(|&(to, block)| switch.set_entry(to.into(), block));
        switch.emit(&mut self.builder, target, unseen);
        for (to, block) in known {
            let (mut path, onward) = (path.clone(), self.builder.create_block());
            self.builder.switch_to_block(block);
            let link = self.constant(Code::pc(index + usize::from(instruction.halfwords)));
            self.complete(index, link, &mut path);
            self.builder.ins().jump(onward, &[]);
            self.unwritten.push((onward, Edge::Taken { from: index, to }, path));
        }
        self.builder.switch_to_block(unseen);
        self.exit(Code::pc(index), Exit::Interpret, path)
    }

    /// Gives an instruction that can no longer fail its result, its fixed cost and its fetch.
    fn complete(&mut self, index: usize, result: Value, path: &mut Path) {
        let site = &self.code.sites[index];
        if let rd @ 1.. = site.instruction.rd {
            self.builder.def_var(self.registers[usize::from(rd)], result);
            path.dirty |= 1 << rd;
            path.checked.retain_mut(|checked| checked.survives(&site.instruction));
        }
        path.meter += site.charge();
        if self.code.timing.record_fetches {
            let (first, last) = self.code.timing.lines(index, &site.instruction);
            path.lines = match path.lines {
                Some((from, to)) if (from..=to + 1).contains(&first) && last < from + 8 => Some((from, to.max(last))),
                _ => {
                    self.record_lines(path);
                    Some((first, last))
                }
            };
        }
    }

    fn record_lines(&mut self, path: &mut Path) {
        let Some((first, last)) = path.lines.take() else { return };
        // One store of the widest type that fits, or two that overlap.
        let width = [I8, I16, I32, I64][(last - first + 1).ilog2() as usize];
        let ones = self.builder.ins().iconst(width, 0x0101_0101_0101_0101 >> (64 - width.bits()));
        let second = last + 1 - width.bytes() as usize;
        for line in [first].into_iter().chain((second != first).then_some(second)) {
            let offset = offset_of!(Hart, fetched) + line;
            self.builder.ins().store(MemFlagsData::new().with_notrap(), ones, self.hart, offset as i32);
        }
    }

    /// Applies what the path has summed.
    fn settle(&mut self, path: &mut Path) {
        for (variable, amount) in [(Some(self.meter), &mut path.meter), (self.port, &mut path.port)] {
            if *amount != 0 {
                let amount = self.builder.ins().iconst(I64, std::mem::take(amount));
                self.add_to(variable.expect("a unit that uses the port keeps its word"), amount);
            }
        }
        self.record_lines(path);
    }

    /// Goes to `otherwise` unless all `conditions` hold.
    pub(super) fn jump_unless(&mut self, conditions: &[Value], otherwise: Block) {
        for &condition in conditions {
            let onward = self.builder.create_block();
            self.builder.ins().brif(condition, onward, &[], otherwise, &[]);
            self.builder.switch_to_block(onward);
        }
    }

    /// Writes `checks`, which are given a block that leaves the unit at `pc`.
    pub(super) fn or_exit<T>(
        &mut self,
        pc: u32,
        exit: Exit,
        path: &Path,
        checks: impl FnOnce(&mut Self, Block) -> T,
    ) -> T {
        let (out, onward) = (self.builder.create_block(), self.builder.create_block());
        let result = checks(self, out);
        self.builder.ins().jump(onward, &[]);
        self.builder.set_cold_block(out);
        self.builder.switch_to_block(out);
        self.exit::<()>(pc, exit, &mut path.clone());
        self.builder.switch_to_block(onward);
        result
    }

    /// Stores the state and returns. The path ends here, so there is nothing to go on with.
    fn exit<T>(&mut self, pc: u32, exit: Exit, path: &mut Path) -> Option<T> {
        let block = self.builder.current_block().expect("a block is open");
        if exit == Exit::Interpret && self.builder.func.layout.entry_block().is_some_and(|first| first != block) {
            self.builder.set_cold_block(block);
        }
        self.settle(path);
        let live = self.code.live.get(Code::index(pc)).copied().unwrap_or(u32::MAX);
        // The device reads a call's arguments even if the code after it does not.
        let needed = if exit == Exit::Call { live | liveness::CALL_ARGUMENTS } else { live };
        let registers = each_register(path.dirty & needed)
            .map(|register| (self.registers[register], offset_of!(Hart, registers) + 4 * register));
        let port = self.port.map(|port| (port, offset_of!(Hart, port)));
        for (variable, offset) in
            registers.chain([(self.meter, offset_of!(Hart, meter))]).chain(port).collect::<Vec<_>>()
        {
            let value = self.builder.use_var(variable);
            self.set_field(offset, value);
        }
        let (pc, exit) = (self.constant(pc), self.constant(exit as u32));
        self.set_field(offset_of!(Hart, pc), pc);
        self.builder.ins().return_(&[exit]);
        None
    }
}

fn condition_code(condition: Condition) -> IntCC {
    match condition {
        Condition::Eq => IntCC::Equal,
        Condition::Ne => IntCC::NotEqual,
        Condition::Lt => IntCC::SignedLessThan,
        Condition::Ge => IntCC::SignedGreaterThanOrEqual,
        Condition::Ltu => IntCC::UnsignedLessThan,
        Condition::Geu => IntCC::UnsignedGreaterThanOrEqual,
    }
}
