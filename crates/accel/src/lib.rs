//! The codecs and ciphers behind accelerators.
//!
//! A [`Unit`] does a request in steps of bounded work, so that a live node can serve other tenants between them.
//! Nothing here reads a clock: the output and the [`Outcome`] depend on the request alone, and the simulator times a
//! request by [`Outcome::work_bytes`]. `cargo run --release -p fairlane-accel --example steps` measures the steps.

mod automaton;
mod counter_mode;
mod deflate;
mod gcm;
mod hash;
mod inflate;
mod moving;
mod patterns;
mod pieces;
mod request;
mod search;
mod transfer;
mod unit;

pub use deflate::deflate_bound;
pub use patterns::{MAX_PATTERN_BYTES, MAX_PATTERN_NESTING, MAX_PATTERNS, PatternError, Patterns};
pub use request::{Buffers, Failure, Lengths, Operation, Outcome};
pub use unit::Unit;
