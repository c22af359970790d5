//! The ways in for people and programs: the operator's socket, tenants' sockets and the metrics.

mod answer;
mod doors;
mod metrics;
mod protocol;

pub(crate) use doors::Doors;
pub use protocol::{Area, Binary, MAX_TRANSFER_BYTES, Request, ask};
