//! Copies of what a worker sends, on their way to a capture.

use std::sync::mpsc::SyncSender;

const CHUNK_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct Tapped {
    bytes: Vec<u8>,
    /// Each frame's time and length.
    frames: Vec<(u64, usize)>,
}

impl Tapped {
    pub(crate) fn frames(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let mut rest = &self.bytes[..];
        self.frames.iter().filter_map(move |&(time, len)| Some((time, rest.split_off(..len)?)))
    }
}

/// A capture misses nothing, so a worker waits for one that is behind.
pub(crate) struct Tap {
    chunk: Tapped,
    out: SyncSender<Tapped>,
}

impl Tap {
    pub(crate) fn new(out: SyncSender<Tapped>) -> Self {
        Self { chunk: Tapped::default(), out }
    }

    pub(super) fn add(&mut self, time: u64, frame: &[u8]) {
        self.chunk.bytes.extend_from_slice(frame);
        self.chunk.frames.push((time, frame.len()));
        if self.chunk.bytes.len() >= CHUNK_BYTES {
            self.flush();
        }
    }

    pub(super) fn flush(&mut self) {
        if !self.chunk.frames.is_empty() {
            self.out.send(std::mem::take(&mut self.chunk)).ok();
        }
    }
}
