//! RV32IMAC instructions, decoded. A compressed instruction decodes to the one that it stands for.

mod compressed;
mod decode;
mod disassemble;

pub(crate) use decode::decode;

use crate::timing::Access;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Alu {
    Add,
    Sub,
    Sll,
    Slt,
    Sltu,
    Xor,
    Srl,
    Sra,
    Or,
    And,
    Mul,
    Mulh,
    Mulhsu,
    Mulhu,
    Div,
    Divu,
    Rem,
    Remu,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    Eq,
    Ne,
    Lt,
    Ge,
    Ltu,
    Geu,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Amo {
    Swap,
    Add,
    Xor,
    And,
    Or,
    Min,
    Max,
    Minu,
    Maxu,
}

/// An access's size, as the logarithm of its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Width {
    Byte,
    Half,
    Word,
}

impl Width {
    #[inline]
    pub(crate) fn bytes(self) -> u32 {
        1 << self as u32
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    Lui,
    Auipc,
    Register(Alu),
    Immediate(Alu),
    Jal,
    Jalr,
    Branch(Condition),
    Load(Width),
    LoadUnsigned(Width),
    Store(Width),
    LoadReserved,
    StoreConditional,
    Amo(Amo),
    Fence,
    Ecall,
    /// `imm` holds its bits.
    Illegal,
}

/// A register that an instruction does not use is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Instruction {
    pub(crate) op: Op,
    pub(crate) rd: u8,
    pub(crate) rs1: u8,
    pub(crate) rs2: u8,
    /// 1 if compressed, else 2.
    pub(crate) halfwords: u8,
    pub(crate) imm: i32,
}

impl Instruction {
    fn new(op: Op, rd: u32, rs1: u32, rs2: u32, imm: i32) -> Self {
        Self { op, rd: rd as u8, rs1: rs1 as u8, rs2: rs2 as u8, halfwords: 2, imm }
    }

    /// The registers that it names as sources, as a mask.
    pub(crate) fn reads(&self) -> u32 {
        (1 << self.rs1 | 1 << self.rs2) & !1
    }

    pub(crate) fn writes(&self) -> u32 {
        1 << self.rd & !1
    }

    /// What it does to memory, if anything.
    #[inline]
    pub(crate) fn access(&self) -> Option<(Access, Width)> {
        match self.op {
            Op::Load(width) | Op::LoadUnsigned(width) => Some((Access::Load, width)),
            Op::Store(width) => Some((Access::Store, width)),
            Op::LoadReserved => Some((Access::Load, Width::Word)),
            Op::StoreConditional => Some((Access::Store, Width::Word)),
            Op::Amo(_) => Some((Access::Amo, Width::Word)),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn is_atomic(&self) -> bool {
        matches!(self.op, Op::LoadReserved | Op::StoreConditional | Op::Amo(_))
    }

    /// The constant that it adds to a register in place, if that is what it does.
    pub(crate) fn step(&self) -> Option<i32> {
        (self.op == Op::Immediate(Alu::Add) && self.rd == self.rs1 && self.rd != 0).then_some(self.imm)
    }

    /// Whether the next instruction in memory always runs next, in the same slice.
    pub(crate) fn is_sequential(&self) -> bool {
        !matches!(self.op, Op::Jal | Op::Jalr | Op::Branch(_) | Op::Ecall | Op::Illegal)
    }
}

/// `width` bits of `word`, from bit `low`.
fn bits(word: u32, low: u32, width: u32) -> u32 {
    word >> low & ((1 << width) - 1)
}

/// Collects an immediate from `(low bit in the word, width, low bit in the immediate)` fields.
fn gather(word: u32, fields: &[(u32, u32, u32)]) -> i32 {
    fields.iter().map(|&(from, width, to)| bits(word, from, width) << to).sum::<u32>().cast_signed()
}

fn sign_extend(value: i32, width: u32) -> i32 {
    value << (32 - width) >> (32 - width)
}
