//! The RTL under Verilator, against the software. Tests that are ignored take minutes: see `docs/rtl.md`.
#![cfg(target_endian = "little")]

mod arbiter;
mod ingress;
mod limiter;
mod model;
mod schedulers;
mod shadow;
#[allow(dead_code, reason = "the command's tests use the rest")]
#[path = "../cli/support.rs"]
mod support;
mod top;
mod traces;
mod watchdog;

use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus as Random;

fn seeded(seed: u64) -> Random {
    Random::seed_from_u64(seed)
}
