//! Every scheduler, arbiter and fragmenter.
//!
//! Nothing here reads a clock, does I/O or uses floats, and nothing allocates after construction. Time comes in as
//! an argument and may wrap. The caller owns the queues and says when one gains or loses its last job, so a
//! scheduler's state is a few words per queue, as it would be in hardware.
#![no_std]

extern crate alloc;

mod arbiter;
mod bitmap;
mod cores;
mod fragment;
mod limiter;
mod min_tree;
mod request_shaper;
mod shaper;
mod tokens;

pub use arbiter::{Arbiter, IoPolicy};
pub use cores::{
    Capacity, Circuit, ComputePolicy, CoreScheduler, FAIR_TOLERANCE_CYCLES, Scheduler, Setting, Share, Turn,
};
pub use fragment::Fragmenter;
pub use limiter::{Limiter, Tempo, Work};
pub use request_shaper::{Cap, Floor, RequestShaper, Slack, Terms};
pub use shaper::{Bounds, Clocks, Pace, Shaper};
pub use tokens::Tokens;

/// The most queues that one scheduler or arbiter serves.
pub const MAX_QUEUES: usize = 1 << 16;

/// The largest weight: the width of the priority register in OSMOSIS.
pub const MAX_WEIGHT: u32 = u16::MAX as u32;

/// The weights in lowest terms, so that 200:100 takes turns as finely as 2:1.
fn lowest_terms(weights: impl Iterator<Item = u32> + Clone) -> impl Iterator<Item = u32> {
    let divisor = weights.clone().fold(0, |mut a, mut b| {
        while b != 0 {
            (a, b) = (b, a % b);
        }
        a
    });
    weights.map(move |weight| weight / divisor)
}
