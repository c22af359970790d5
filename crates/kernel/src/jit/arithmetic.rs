//! Arithmetic in Cranelift's IR.

use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{AtomicRmwOp, InstBuilder, Value, condcodes::IntCC};
use cranelift_frontend::FunctionBuilder;

use crate::isa::{Alu, Amo};
use crate::meter;

pub(super) fn alu(builder: &mut FunctionBuilder, op: Alu, a: Value, b: Value) -> Value {
    match op {
        Alu::Add => builder.ins().iadd(a, b),
        Alu::Sub => builder.ins().isub(a, b),
        Alu::Sll => builder.ins().ishl(a, b),
        Alu::Xor => builder.ins().bxor(a, b),
        Alu::Srl => builder.ins().ushr(a, b),
        Alu::Sra => builder.ins().sshr(a, b),
        Alu::Or => builder.ins().bor(a, b),
        Alu::And => builder.ins().band(a, b),
        Alu::Mul => builder.ins().imul(a, b),
        Alu::Slt | Alu::Sltu => {
            let less =
                builder.ins().icmp(if op == Alu::Slt { IntCC::SignedLessThan } else { IntCC::UnsignedLessThan }, a, b);
            builder.ins().uextend(I32, less)
        }
        Alu::Mulh | Alu::Mulhsu | Alu::Mulhu => {
            let a = if op == Alu::Mulhu { builder.ins().uextend(I64, a) } else { builder.ins().sextend(I64, a) };
            let b = if op == Alu::Mulh { builder.ins().sextend(I64, b) } else { builder.ins().uextend(I64, b) };
            let product = builder.ins().imul(a, b);
            let high = builder.ins().ushr_imm_u(product, 32);
            builder.ins().ireduce(I32, high)
        }
        Alu::Div | Alu::Divu | Alu::Rem | Alu::Remu => divide(builder, op, a, b),
    }
}

/// The host traps where RISC-V defines a result, so those cases divide by 1, which is also right for the overflow.
fn divide(builder: &mut FunctionBuilder, op: Alu, a: Value, b: Value) -> Value {
    let by_zero = builder.ins().icmp_imm_u(IntCC::Equal, b, 0);
    let mut traps = by_zero;
    if matches!(op, Alu::Div | Alu::Rem) {
        let lowest = builder.ins().icmp_imm_s(IntCC::Equal, a, i64::from(i32::MIN));
        let minus_one = builder.ins().icmp_imm_s(IntCC::Equal, b, -1);
        let overflows = builder.ins().band(lowest, minus_one);
        traps = builder.ins().bor(by_zero, overflows);
    }
    let (one, all_ones) = (builder.ins().iconst(I32, 1), builder.ins().iconst(I32, i64::from(u32::MAX)));
    let divisor = builder.ins().select(traps, one, b);
    let (result, of_zero) = match op {
        Alu::Div => (builder.ins().sdiv(a, divisor), all_ones),
        Alu::Divu => (builder.ins().udiv(a, divisor), all_ones),
        Alu::Rem => (builder.ins().srem(a, divisor), a),
        _ => (builder.ins().urem(a, divisor), a),
    };
    builder.ins().select(by_zero, of_zero, result)
}

/// [`division_cycles`](crate::timing::division_cycles) as an addition to the meter, if `op` divides.
pub(super) fn division_charge(builder: &mut FunctionBuilder, op: Alu, divisor: Value) -> Option<Value> {
    let cycles = match op {
        Alu::Divu | Alu::Remu => builder.ins().clz(divisor),
        Alu::Div | Alu::Rem => {
            let sign = builder.ins().sshr_imm_u(divisor, 31);
            let magnitude = builder.ins().bxor(divisor, sign);
            let leading = builder.ins().clz(magnitude);
            builder.ins().iadd(leading, sign)
        }
        _ => return None,
    };
    let cycles = builder.ins().uextend(I64, cycles);
    Some(builder.ins().imul_imm_s(cycles, meter::cycles(1)))
}

pub(super) fn amo(builder: &mut FunctionBuilder, op: Amo, old: Value, operand: Value) -> Value {
    match op {
        Amo::Swap => operand,
        Amo::Add => builder.ins().iadd(old, operand),
        Amo::Xor => builder.ins().bxor(old, operand),
        Amo::And => builder.ins().band(old, operand),
        Amo::Or => builder.ins().bor(old, operand),
        Amo::Min => builder.ins().smin(old, operand),
        Amo::Max => builder.ins().smax(old, operand),
        Amo::Minu => builder.ins().umin(old, operand),
        Amo::Maxu => builder.ins().umax(old, operand),
    }
}

/// The host's own atomic for `op`.
pub(super) fn host_amo(op: Amo) -> AtomicRmwOp {
    match op {
        Amo::Swap => AtomicRmwOp::Xchg,
        Amo::Add => AtomicRmwOp::Add,
        Amo::Xor => AtomicRmwOp::Xor,
        Amo::And => AtomicRmwOp::And,
        Amo::Or => AtomicRmwOp::Or,
        Amo::Min => AtomicRmwOp::Smin,
        Amo::Max => AtomicRmwOp::Smax,
        Amo::Minu => AtomicRmwOp::Umin,
        Amo::Maxu => AtomicRmwOp::Umax,
    }
}
