//! Compiles the code that has been seen to run from one entry into a *unit* of host code.
//!
//! A unit keeps guest registers in host registers and pays for whole paths at once. It assumes that history
//! repeats: that an access stays in its region, and a `jalr` among its targets. Every assumption is checked, and
//! where one fails the unit stores the hart's state and leaves that instruction to the interpreter. So generated
//! code never faults, calls nothing, and needs no signal handler.

mod access;
mod arithmetic;
#[allow(unsafe_code)]
mod executable;
mod shape;
mod trace;
mod translate;

pub(crate) use executable::Unit;
pub(crate) use shape::Shape;

/// How a unit ended. The hart's `pc` says where.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Exit {
    /// At a checkpoint.
    Checkpoint,
    /// Past an `ecall`.
    Call,
    /// At code that did not fit this unit.
    Continue,
    /// At an instruction that the interpreter must run.
    Interpret,
}
