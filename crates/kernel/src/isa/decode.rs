//! The 32-bit encodings.

use super::{Alu, Amo, Condition, Instruction, Op, Width, bits, compressed, gather, sign_extend};

/// Decodes the instruction at the start of `code`. One that is cut off is illegal.
pub(crate) fn decode(code: &[u8]) -> Instruction {
    let illegal = |word: u32| Instruction::new(Op::Illegal, 0, 0, 0, word.cast_signed());
    let low = code.first_chunk().map_or(0, |&half| u16::from_le_bytes(half).into());
    match code.first_chunk().map(|&word| u32::from_le_bytes(word)) {
        Some(word) if low & 3 == 3 => full(word).unwrap_or(illegal(word)),
        _ => Instruction { halfwords: 1, ..compressed::expand(low).unwrap_or(illegal(low)) },
    }
}

fn full(word: u32) -> Option<Instruction> {
    use Alu::*;
    let (rd, rs1, rs2) = (bits(word, 7, 5), bits(word, 15, 5), bits(word, 20, 5));
    let (funct3, funct7) = (bits(word, 12, 3) as usize, bits(word, 25, 7));
    let immediate = word.cast_signed() >> 20;
    let upper = (word & !0xfff).cast_signed();
    let width = [Width::Byte, Width::Half, Width::Word].get(funct3 & 3).copied();
    let base = [Add, Sll, Slt, Sltu, Xor, Srl, Or, And][funct3];
    let new = Instruction::new;
    Some(match bits(word, 0, 7) {
        0x37 => new(Op::Lui, rd, 0, 0, upper),
        0x17 => new(Op::Auipc, rd, 0, 0, upper),
        0x6f => {
            new(Op::Jal, rd, 0, 0, sign_extend(gather(word, &[(31, 1, 20), (21, 10, 1), (20, 1, 11), (12, 8, 12)]), 21))
        }
        0x67 if funct3 == 0 => new(Op::Jalr, rd, rs1, 0, immediate),
        0x63 => {
            use Condition::*;
            let condition = [Some(Eq), Some(Ne), None, None, Some(Lt), Some(Ge), Some(Ltu), Some(Geu)][funct3]?;
            let offset = gather(word, &[(31, 1, 12), (25, 6, 5), (8, 4, 1), (7, 1, 11)]);
            new(Op::Branch(condition), 0, rs1, rs2, sign_extend(offset, 13))
        }
        0x03 if funct3 < 4 => new(Op::Load(width?), rd, rs1, 0, immediate),
        0x03 if funct3 < 6 => new(Op::LoadUnsigned(width?), rd, rs1, 0, immediate),
        0x23 if funct3 < 4 => new(Op::Store(width?), 0, rs1, rs2, immediate & !31 | rd.cast_signed()),
        0x13 => match (base, funct7) {
            (Sll | Srl, 0) => new(Op::Immediate(base), rd, rs1, 0, rs2.cast_signed()),
            (Srl, 0x20) => new(Op::Immediate(Sra), rd, rs1, 0, rs2.cast_signed()),
            (Sll | Srl, _) => return None,
            _ => new(Op::Immediate(base), rd, rs1, 0, immediate),
        },
        0x33 => {
            let alu = match (base, funct7) {
                (_, 0) => base,
                (_, 1) => [Mul, Mulh, Mulhsu, Mulhu, Div, Divu, Rem, Remu][funct3],
                (Add, 0x20) => Sub,
                (Srl, 0x20) => Sra,
                _ => return None,
            };
            new(Op::Register(alu), rd, rs1, rs2, 0)
        }
        0x2f if funct3 == 2 => {
            let op = match funct7 >> 2 {
                0x00 => Op::Amo(Amo::Add),
                0x01 => Op::Amo(Amo::Swap),
                0x02 if rs2 == 0 => Op::LoadReserved,
                0x03 => Op::StoreConditional,
                0x04 => Op::Amo(Amo::Xor),
                0x08 => Op::Amo(Amo::Or),
                0x0c => Op::Amo(Amo::And),
                0x10 => Op::Amo(Amo::Min),
                0x14 => Op::Amo(Amo::Max),
                0x18 => Op::Amo(Amo::Minu),
                0x1c => Op::Amo(Amo::Maxu),
                _ => return None,
            };
            new(op, rd, rs1, rs2, 0)
        }
        0x0f if funct3 < 2 => new(Op::Fence, 0, 0, 0, 0),
        0x73 if word == 0x73 => new(Op::Ecall, 0, 0, 0, 0),
        _ => return None,
    })
}
