//! The 16-bit encodings.

use super::{Alu, Condition, Instruction, Op, Width, bits, gather, sign_extend};

const RA: u32 = 1;
const SP: u32 = 2;

/// The instruction that `half` stands for; `None` for the reserved and floating-point encodings, and `c.ebreak`.
pub(super) fn expand(half: u32) -> Option<Instruction> {
    let (rd, rs2) = (bits(half, 7, 5), bits(half, 2, 5));
    let (high_reg, low_reg) = (8 + bits(half, 7, 3), 8 + bits(half, 2, 3));
    let bit12 = bits(half, 12, 1) == 1;
    let small = sign_extend(gather(half, &[(12, 1, 5), (2, 5, 0)]), 6);
    let word_offset = gather(half, &[(10, 3, 3), (6, 1, 2), (5, 1, 6)]);
    let jump_fields = [(12, 1, 11), (11, 1, 4), (9, 2, 8), (8, 1, 10), (7, 1, 6), (6, 1, 7), (3, 3, 1), (2, 1, 5)];
    let jump = sign_extend(gather(half, &jump_fields), 12);
    let branch = sign_extend(gather(half, &[(12, 1, 8), (10, 2, 3), (5, 2, 6), (3, 2, 1), (2, 1, 5)]), 9);
    let nonzero = |value: i32| (value != 0).then_some(value);
    let (new, addi) = (Instruction::new, Op::Immediate(Alu::Add));
    Some(match (half & 3, bits(half, 13, 3)) {
        (0, 0) => new(addi, low_reg, SP, 0, nonzero(gather(half, &[(11, 2, 4), (7, 4, 6), (6, 1, 2), (5, 1, 3)]))?),
        (0, 2) => new(Op::Load(Width::Word), low_reg, high_reg, 0, word_offset),
        (0, 6) => new(Op::Store(Width::Word), 0, high_reg, low_reg, word_offset),
        (1, 0) => new(addi, rd, rd, 0, small),
        (1, 1) => new(Op::Jal, RA, 0, 0, jump),
        (1, 2) => new(addi, rd, 0, 0, small),
        (1, 3) if rd == SP => {
            let amount = gather(half, &[(12, 1, 9), (6, 1, 4), (5, 1, 6), (3, 2, 7), (2, 1, 5)]);
            new(addi, SP, SP, 0, nonzero(sign_extend(amount, 10))?)
        }
        (1, 3) => new(Op::Lui, rd, 0, 0, nonzero(small)? << 12),
        (1, 4) => match bits(half, 10, 2) {
            2 => new(Op::Immediate(Alu::And), high_reg, high_reg, 0, small),
            _ if bit12 => return None,
            0 => new(Op::Immediate(Alu::Srl), high_reg, high_reg, 0, small),
            1 => new(Op::Immediate(Alu::Sra), high_reg, high_reg, 0, small),
            _ => {
                let alu = [Alu::Sub, Alu::Xor, Alu::Or, Alu::And][bits(half, 5, 2) as usize];
                new(Op::Register(alu), high_reg, high_reg, low_reg, 0)
            }
        },
        (1, 5) => new(Op::Jal, 0, 0, 0, jump),
        (1, 6) => new(Op::Branch(Condition::Eq), 0, high_reg, 0, branch),
        (1, 7) => new(Op::Branch(Condition::Ne), 0, high_reg, 0, branch),
        (2, 0) if !bit12 => new(Op::Immediate(Alu::Sll), rd, rd, 0, small),
        (2, 2) if rd != 0 => new(Op::Load(Width::Word), rd, SP, 0, gather(half, &[(12, 1, 5), (4, 3, 2), (2, 2, 6)])),
        (2, 4) if rs2 != 0 => new(Op::Register(Alu::Add), rd, if bit12 { rd } else { 0 }, rs2, 0),
        (2, 4) if rd != 0 => new(Op::Jalr, if bit12 { RA } else { 0 }, rd, 0, 0),
        (2, 6) => new(Op::Store(Width::Word), 0, SP, rs2, gather(half, &[(9, 4, 2), (7, 2, 6)])),
        _ => return None,
    })
}
