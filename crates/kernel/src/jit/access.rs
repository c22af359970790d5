//! Loads, stores and atomics in Cranelift's IR, with the checks that confine them.

use std::mem::offset_of;

use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value, condcodes::IntCC};

use super::translate::{Path, STATE, Translator};
use super::{Exit, arithmetic};
use crate::hart::{BANKS, Hart, NO_RESERVATION};
use crate::interpret::{History, Seen};
use crate::isa::{Op, Width};
use crate::layout::{REGION_SHIFT, Region};
use crate::memory::{OWN_SCRATCHPAD, Window};
use crate::meter;
use crate::program::Code;
use crate::timing::{Access, Charge, Class};

/// For guest memory, which may be misaligned.
const GUEST: MemFlagsData = MemFlagsData::new().with_notrap();

/// A range of offsets from a register that has been checked, for aligned accesses of one width in one window.
#[derive(Clone)]
pub(super) struct Checked {
    pub(super) base: u8,
    window: u8,
    width: Width,
    low: i32,
    high: i32,
    /// The host address of `low`.
    pointer: Value,
}

impl Checked {
    fn covers(&self, base: u8, window: u8, width: Width, offset: i32) -> bool {
        (self.base, self.window, self.width) == (base, window, width)
            && (self.low..=self.high).contains(&offset)
            && (offset - self.low).cast_unsigned().is_multiple_of(width.bytes())
    }
}

fn class_of(window: u8) -> Class {
    if usize::from(window) == OWN_SCRATCHPAD {
        return Class::L1;
    }
    Class::of(Region::of(u32::from(window) << REGION_SHIFT).expect("an access succeeded there"))
}

pub(super) fn may_use_port(code: &Code, history: &History, index: usize) -> bool {
    code.sites[index].instruction.access().is_some()
        && !matches!(history.seen[index], Seen::Window(window) if class_of(window) != Class::L2)
}

impl Translator<'_> {
    /// Checks, charges and makes the access at `index`, and gives its result.
    pub(super) fn access(&mut self, index: usize, base: Value, operand: Value, path: &mut Path) -> Value {
        let instruction = self.code.sites[index].instruction;
        let (pointer, offset) = match self.history.seen[index] {
            Seen::Window(window) => self.locate_in(window, index, base, path),
            _ => (self.locate_anywhere(index, base, path), 0),
        };
        let ins = self.builder.ins();
        let old = match instruction.op {
            Op::Load(Width::Byte) => return ins.sload8(I32, GUEST, pointer, offset),
            Op::Load(Width::Half) => return ins.sload16(I32, GUEST, pointer, offset),
            Op::LoadUnsigned(Width::Byte) => return ins.uload8(I32, GUEST, pointer, offset),
            Op::LoadUnsigned(Width::Half) => return ins.uload16(I32, GUEST, pointer, offset),
            Op::Store(width) => {
                match width {
                    Width::Byte => ins.istore8(GUEST, operand, pointer, offset),
                    Width::Half => ins.istore16(GUEST, operand, pointer, offset),
                    Width::Word => ins.store(GUEST, operand, pointer, offset),
                };
                return operand;
            }
            _ => ins.load(I32, GUEST, pointer, offset),
        };
        let reservation = [offset_of!(Hart, reserved_address), offset_of!(Hart, reserved_value)];
        let (new, result) = match instruction.op {
            Op::Amo(op) => (arithmetic::amo(&mut self.builder, op, old, operand), old),
            Op::LoadReserved => {
                self.set_field(reservation[0], base);
                self.set_field(reservation[1], old);
                return old;
            }
            Op::StoreConditional => {
                let [address, value] =
                    reservation.map(|field| self.builder.ins().load(I32, STATE, self.hart, field as i32));
                let (moved, changed) = (self.builder.ins().bxor(address, base), self.builder.ins().bxor(value, old));
                let lost = self.builder.ins().bor(moved, changed);
                let failed = self.builder.ins().icmp_imm_u(IntCC::NotEqual, lost, 0);
                let none = self.constant(NO_RESERVATION);
                self.set_field(reservation[0], none);
                (self.builder.ins().select(failed, old, operand), self.builder.ins().uextend(I32, failed))
            }
            _ => return old,
        };
        self.builder.ins().store(GUEST, new, pointer, offset);
        result
    }

    /// The host address, as a pointer and an offset, of an access that has always been in `window`. Its cost is
    /// then a constant. A site only gets a window by succeeding there, so a store's window is writable.
    fn locate_in(&mut self, window: u8, index: usize, base: Value, path: &mut Path) -> (Value, i32) {
        let site = self.code.sites[index];
        let instruction = site.instruction;
        let (access, width) = instruction.access().expect("only accesses have windows");
        let known = path.checked.iter().find(|checked| checked.covers(instruction.rs1, window, width, instruction.imm));
        let checked = known.cloned().unwrap_or_else(|| {
            let checked = self.check_run(window, index, base, path);
            path.checked.push(checked.clone());
            checked
        });
        let charge = self.code.timing.charge(class_of(window), access);
        path.meter += charge.meter;
        path.port += charge.port;
        if site.bank_cycles > 0 && class_of(window) == Class::L1 {
            path.meter += meter::cycles(site.bank_stall_cycles.into());
            let address = self.builder.ins().iadd_imm_s(base, i64::from(instruction.imm));
            let first_bank = if usize::from(window) == Region::Packet.index() {
                self.builder.ins().uload8(I32, STATE, self.hart, field(window, offset_of!(Window, first_bank)))
            } else {
                self.constant(0)
            };
            let cycles = self.constant(site.bank_cycles.into());
            self.hold_bank(address, first_bank, cycles);
        }
        (checked.pointer, instruction.imm - checked.low)
    }

    /// Checks the access at `index` together with the like ones that follow it from the same register, by checking
    /// the lowest and the highest.
    fn check_run(&mut self, window: u8, index: usize, base: Value, path: &Path) -> Checked {
        let first = self.code.sites[index].instruction;
        let width = first.access().expect("only accesses have windows").1;
        let (mut low, mut high, mut at) = (first.imm, first.imm, index);
        loop {
            let instruction = self.code.sites[at].instruction;
            let alike = self.history.seen[at] == Seen::Window(window)
                && instruction.rs1 == first.rs1
                && instruction.access().is_some_and(|(_, its_width)| its_width == width)
                && (instruction.imm - first.imm).cast_unsigned().is_multiple_of(width.bytes());
            if alike {
                (low, high) = (low.min(instruction.imm), high.max(instruction.imm));
            }
            at += usize::from(instruction.halfwords);
            if !instruction.is_sequential() || instruction.rd == first.rs1 || !self.shape.continues_path(at) {
                break;
            }
        }
        let (from_start, start) = if usize::from(window) == OWN_SCRATCHPAD {
            let start = self.builder.ins().load(I32, STATE, self.hart, field(window, offset_of!(Window, start)));
            (self.builder.ins().isub(base, start), 0)
        } else {
            (base, u32::from(window) << REGION_SHIFT)
        };
        let ends = if low == high { vec![low] } else { vec![low, high] };
        let offsets: Vec<_> = (ends.into_iter())
            .map(|imm| self.builder.ins().iadd_imm_u(from_start, i64::from(imm.cast_unsigned().wrapping_sub(start))))
            .collect();
        let units = field(window, offset_of!(Window, units) + 4 * width as usize);
        let units = self.builder.ins().load(I32, STATE, self.hart, units);
        // Rotating moves a misaligned offset's low bits to the top, so one comparison checks alignment too.
        let inside: Vec<_> = (offsets.iter())
            .map(|&offset| {
                let unit = self.builder.ins().rotr_imm_u(offset, width as i64);
                self.builder.ins().icmp(IntCC::UnsignedLessThan, unit, units)
            })
            .collect();
        self.exit_unless(&inside, Code::pc(index), Exit::Interpret, path);
        let host = self.builder.ins().load(I64, STATE, self.hart, field(window, offset_of!(Window, host)));
        let offset = self.builder.ins().uextend(I64, offsets[0]);
        Checked { base: first.rs1, window, width, low, high, pointer: self.builder.ins().iadd(host, offset) }
    }

    /// The host address of an access that may be anywhere, and misaligned: looks up its window and its cost.
    fn locate_anywhere(&mut self, index: usize, base: Value, path: &Path) -> Value {
        let site = self.code.sites[index];
        let (access, width) = site.instruction.access().expect("it is an access");
        let address = self.builder.ins().iadd_imm_s(base, i64::from(site.instruction.imm));
        let wide = self.builder.ins().uextend(I64, address);
        let region = self.builder.ins().ushr_imm_u(wide, i64::from(REGION_SHIFT));
        let window = self.element(region, size_of::<Window>());
        let offset = self.builder.ins().band_imm_u(wide, (1 << REGION_SHIFT) - 1);
        let end = self.builder.ins().iadd_imm_u(offset, i64::from(width.bytes()));
        let limit = if access == Access::Load { offset_of!(Window, units) } else { offset_of!(Window, writable_bytes) };
        let limit = self.builder.ins().uload32(STATE, window, field(0, limit));
        let mut allowed = vec![self.builder.ins().icmp(IntCC::UnsignedLessThanOrEqual, end, limit)];
        let in_word = self.builder.ins().band_imm_u(address, 3);
        if site.instruction.is_atomic() {
            allowed.push(self.builder.ins().icmp_imm_u(IntCC::Equal, in_word, 0));
        }
        self.exit_unless(&allowed, Code::pc(index), Exit::Interpret, path);

        let class = self.builder.ins().uload8(I64, STATE, window, field(0, offset_of!(Window, class)));
        let charges = self.element(class, size_of::<[Charge; 4]>());
        let charge = offset_of!(Hart, charges) + access as usize * size_of::<Charge>();
        let last_byte = self.builder.ins().iadd_imm_u(in_word, i64::from(width.bytes() - 1));
        let straddles = self.builder.ins().ushr_imm_u(last_byte, 2);
        let port = self.port.expect("a unit with such an access keeps the port's word");
        for (variable, part) in [(self.meter, offset_of!(Charge, meter)), (port, offset_of!(Charge, port))] {
            let mut amount = self.builder.ins().load(I64, STATE, charges, (charge + part) as i32);
            if width != Width::Byte {
                amount = self.builder.ins().ishl(amount, straddles);
            }
            self.add_to(variable, amount);
        }
        if site.bank_cycles > 0 {
            let first_bank = self.builder.ins().uload8(I32, STATE, window, field(0, offset_of!(Window, first_bank)));
            let in_l1 = self.builder.ins().icmp_imm_u(IntCC::Equal, class, Class::L1 as i64);
            let (some, none) = (self.constant(site.bank_cycles.into()), self.constant(0));
            let cycles = self.builder.ins().select(in_l1, some, none);
            let stalls = self.builder.ins().uextend(I64, in_l1);
            let stall = self.builder.ins().imul_imm_s(stalls, meter::cycles(site.bank_stall_cycles.into()));
            self.add_to(self.meter, stall);
            self.hold_bank(address, first_bank, cycles);
        }
        let host = self.builder.ins().load(I64, STATE, window, field(0, offset_of!(Window, host)));
        self.builder.ins().iadd(host, offset)
    }

    fn hold_bank(&mut self, address: Value, first_bank: Value, cycles: Value) {
        // Banks and their counters are both four bytes wide, so the address's low bits are the counter's offset.
        let shift = self.builder.ins().ishl_imm_u(first_bank, 2);
        let position = self.builder.ins().iadd(address, shift);
        let offset = self.builder.ins().band_imm_u(position, 4 * (BANKS as i64 - 1));
        let offset = self.builder.ins().uextend(I64, offset);
        let counter = self.element(offset, 1);
        let old = self.builder.ins().load(I32, STATE, counter, offset_of!(Hart, bank_cycles) as i32);
        let new = self.builder.ins().iadd(old, cycles);
        self.builder.ins().store(STATE, new, counter, offset_of!(Hart, bank_cycles) as i32);
    }

    /// The hart's address, moved on by `index` elements of `size`.
    fn element(&mut self, index: Value, size: usize) -> Value {
        let offset = self.builder.ins().imul_imm_u(index, size as i64);
        self.builder.ins().iadd(self.hart, offset)
    }
}

/// Where a field of a window is within the hart.
fn field(window: u8, offset: usize) -> i32 {
    (Hart::WINDOWS + usize::from(window) * size_of::<Window>() + offset) as i32
}
