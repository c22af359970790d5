//! Memory that a node shares with other processes, who may write anything to it at any time.
#![cfg(target_os = "linux")]

mod host;
#[allow(unsafe_code)]
mod mapping;

pub use host::{EventKind, EventWriter, HostMemory};
pub use mapping::Mapping;
