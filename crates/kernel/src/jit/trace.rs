//! The usual way round a short loop. It is compiled several times over, behind one check of the budget and one of
//! each pointer that the loop steps through.

use crate::interpret::{History, Seen};
use crate::isa::{Alu, Op, Width};
use crate::liveness;
use crate::meter::{self, Meter};
use crate::program::Code;

/// The most instructions in all copies of a trace together, and the most copies.
const MAX_SITES: usize = 72;
const MAX_COPIES: usize = 8;

/// Aligned accesses of one width in one window, from `low` to `high` bytes off a register.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    pub(super) base: u8,
    pub(super) window: u8,
    pub(super) width: Width,
    pub(super) low: i32,
    pub(super) high: i32,
}

impl Reach {
    pub(super) fn new(base: u8, window: u8, width: Width, offset: i32) -> Self {
        Self { base, window, width, low: offset, high: offset }
    }

    /// Whether checking the ends of both would check all of both.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        (self.base, self.window, self.width) == (other.base, other.window, other.width)
            && (other.low - self.low).cast_unsigned().is_multiple_of(self.width.bytes())
    }

    pub(super) fn extend(&mut self, other: &Self) {
        (self.low, self.high) = (self.low.min(other.low), self.high.max(other.high));
    }
}

/// The access at `index`, if it has always been aligned and in one window.
pub(super) fn reach_of(code: &Code, history: &History, index: usize) -> Option<Reach> {
    let (instruction, Seen::Window(window)) = (code.sites[index].instruction, history.seen[index]) else { return None };
    Some(Reach::new(instruction.rs1, window, instruction.access()?.1, instruction.imm))
}

pub(super) struct Trace {
    /// Each site, and whether its jump is taken.
    pub(super) steps: Vec<(usize, bool)>,
    pub(super) copies: usize,
    /// What all copies but the last take of the budget.
    pub(super) charge: Meter,
    /// What all copies touch through registers that they only step, if at all.
    pub(super) reaches: Vec<Reach>,
}

impl Trace {
    /// The trace from `head`, if nearly every turn takes one path whose cost is fixed.
    pub(super) fn find(code: &Code, history: &History, head: usize, is_member: impl Fn(usize) -> bool) -> Option<Self> {
        let (mut steps, mut cycles, mut index) = (Vec::new(), 0, head);
        while steps.is_empty() || index != head {
            let site = code.sites.get(index).filter(|_| is_member(index) && 2 * steps.len() < MAX_SITES)?;
            let taken = match site.instruction.op {
                Op::Jal => true,
                Op::Branch(_) => history.usual_way(index)?,
                Op::Jalr | Op::Ecall | Op::Register(Alu::Div | Alu::Divu | Alu::Rem | Alu::Remu) => return None,
                _ => false,
            };
            let next = if taken {
                liveness::target(&code.sites, index)?
            } else {
                index + usize::from(site.instruction.halfwords)
            };
            if next <= index && next != head {
                return None;
            }
            let mut charge = site.charge() + if taken { code.timing.taken(site, &code.sites[next]) } else { 0 };
            if site.instruction.access().is_some() {
                charge += super::access::fixed_charge(code, index, reach_of(code, history, index)?.window).meter;
            }
            cycles += meter::Usage::of(charge, 0).cycles;
            steps.push((index, taken));
            index = next;
        }
        let copies = 1 << (MAX_SITES / steps.len()).min(MAX_COPIES).ilog2();
        let reaches = reaches(code, history, &steps, copies);
        Some(Self { steps, copies, charge: meter::cycles(cycles * (copies as u32 - 1)), reaches })
    }
}

fn reaches(code: &Code, history: &History, steps: &[(usize, bool)], copies: usize) -> Vec<Reach> {
    let instructions = steps.iter().map(|step| &code.sites[step.0].instruction);
    let overwritten =
        instructions.filter(|instruction| instruction.step().is_none()).fold(0, |mask, other| mask | other.writes());
    let (mut reaches, mut moved) = (Vec::<Reach>::new(), [0; 32]);
    for &(index, _) in steps.iter().cycle().take(copies * steps.len()) {
        if let Some(access) = reach_of(code, history, index).filter(|access| overwritten & 1 << access.base == 0) {
            let access =
                Reach::new(access.base, access.window, access.width, access.low + moved[usize::from(access.base)]);
            match reaches.iter_mut().find(|reach| reach.is_like(&access)) {
                Some(reach) => reach.extend(&access),
                None => reaches.push(access),
            }
        }
        let instruction = &code.sites[index].instruction;
        moved[usize::from(instruction.rd)] += instruction.step().unwrap_or(0);
    }
    reaches
}
