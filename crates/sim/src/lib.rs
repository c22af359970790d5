//! The modelled device. It advances by events, and a core runs ahead of the others on a clock of its own until it
//! needs something that they share. `docs/model.md` describes the model.

mod accelerator;
mod build;
mod calendar;
mod calls;
mod chip;
mod cluster;
mod contention;
mod data_cache;
mod datapath;
mod dispatch;
mod dram;
mod egress_tree;
mod engine;
mod execute;
mod instruction_cache;
mod io;
mod shaping;
mod sim;
mod slot;
mod walk;

pub use sim::{Progress, simulate};
