//! Writes classic pcap: Ethernet, in nanoseconds.

use std::io::{self, Write};

const NANOSECOND_MAGIC: u32 = 0xa1b2_3c4d;
const VERSION_2_4: u32 = 4 << 16 | 2;
const SNAP_BYTES: u32 = 262_144;
const ETHERNET: u32 = 1;

/// A capture being written.
pub struct PcapWriter<W>(W);

impl<W: Write> PcapWriter<W> {
    /// Writes the file's header.
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(
            [NANOSECOND_MAGIC, VERSION_2_4, 0, 0, SNAP_BYTES, ETHERNET].map(u32::to_le_bytes).as_flattened(),
        )?;
        Ok(Self(out))
    }

    /// Adds a frame.
    pub fn write(&mut self, time_ns: u64, frame: &[u8]) -> io::Result<()> {
        let (seconds, fraction) = ((time_ns / 1_000_000_000) as u32, (time_ns % 1_000_000_000) as u32);
        let captured = SNAP_BYTES.min(frame.len() as u32);
        self.0.write_all([seconds, fraction, captured, frame.len() as u32].map(u32::to_le_bytes).as_flattened())?;
        self.0.write_all(&frame[..captured as usize])
    }
}
