//! Capture files: reading them, replaying them on a schedule, and writing them.

mod link_type;
mod reader;
mod replay;
mod writer;

pub use reader::{CaptureReader, Record};
pub(crate) use replay::Replay;
pub use writer::PcapWriter;
