//! Memory that a node shares with other processes, who may write anything to it at any time.
#![cfg(target_os = "linux")]

mod files;
mod host;
#[allow(unsafe_code)]
mod mapping;
pub mod pool;
pub mod queues;

pub use files::{receive_with, send_with};
pub use host::{EventKind, EventWriter, HostMemory};
pub use mapping::Mapping;
