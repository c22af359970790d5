//! Instructions as an assembler writes them, for fault messages.

use std::fmt::{Debug, Display, Formatter, Result};

use super::{Alu, Instruction, Op};

const REGISTERS: [&str; 32] = [
    "zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1", "a0", "a1", "a2", "a3", "a4", "a5", "a6", "a7", "s2",
    "s3", "s4", "s5", "s6", "s7", "s8", "s9", "s10", "s11", "t3", "t4", "t5", "t6",
];

const EBREAK: i32 = 0x0010_0073;
const COMPRESSED_EBREAK: i32 = 0x9002;

fn lower(name: impl Debug) -> String {
    format!("{name:?}").to_lowercase()
}

impl Display for Instruction {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let [rd, rs1, rs2] = [self.rd, self.rs1, self.rs2].map(|register| REGISTERS[usize::from(register)]);
        let imm = self.imm;
        let size = |width| ["b", "h", "w"][width as usize];
        match self.op {
            Op::Lui | Op::Auipc => write!(f, "{} {rd},{:#x}", lower(self.op), imm.cast_unsigned() >> 12),
            Op::Register(alu) => write!(f, "{} {rd},{rs1},{rs2}", lower(alu)),
            Op::Immediate(Alu::Sltu) => write!(f, "sltiu {rd},{rs1},{imm}"),
            Op::Immediate(alu) => write!(f, "{}i {rd},{rs1},{imm}", lower(alu)),
            Op::Jal => write!(f, "jal {rd},.{imm:+}"),
            Op::Jalr => write!(f, "jalr {rd},{imm}({rs1})"),
            Op::Branch(condition) => write!(f, "b{} {rs1},{rs2},.{imm:+}", lower(condition)),
            Op::Load(width) => write!(f, "l{} {rd},{imm}({rs1})", size(width)),
            Op::LoadUnsigned(width) => write!(f, "l{}u {rd},{imm}({rs1})", size(width)),
            Op::Store(width) => write!(f, "s{} {rs2},{imm}({rs1})", size(width)),
            Op::LoadReserved => write!(f, "lr.w {rd},({rs1})"),
            Op::StoreConditional => write!(f, "sc.w {rd},{rs2},({rs1})"),
            Op::Amo(amo) => write!(f, "amo{}.w {rd},{rs2},({rs1})", lower(amo)),
            Op::Fence | Op::Ecall => f.write_str(&lower(self.op)),
            Op::Illegal if matches!(imm, EBREAK | COMPRESSED_EBREAK) => f.write_str("ebreak"),
            Op::Illegal if self.halfwords == 1 => write!(f, ".half {imm:#06x}"),
            Op::Illegal => write!(f, ".word {imm:#010x}"),
        }
    }
}
