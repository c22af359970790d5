//! Captured packets that wait at their sender while their tenant is paused. The capture goes on for the other
//! tenants, so a backlog can be as long as the capture; all but its two ends lie in a temporary file.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use crate::Packet;
use crate::frames::Frames;
use crate::headers::Headers;

const CHUNK_BYTES: usize = 4096;
/// Due time, flow, size, whole length, captured length and source.
const FIELDS: usize = 6;

/// The file that all backlogs share.
#[derive(Default)]
pub(crate) struct Spill {
    file: Option<File>,
    chunks: u64,
    free: Vec<u64>,
}

impl Spill {
    fn seek(&mut self, chunk: u64) -> io::Result<&mut File> {
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        let file = self.file.insert(file);
        file.seek(SeekFrom::Start(chunk * CHUNK_BYTES as u64))?;
        Ok(file)
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<u64> {
        let chunk = self.free.pop().unwrap_or(self.chunks);
        self.chunks = self.chunks.max(chunk + 1);
        self.seek(chunk)?.write_all(bytes)?;
        Ok(chunk)
    }

    fn take(&mut self, chunk: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; CHUNK_BYTES];
        self.seek(chunk)?.read_exact(&mut bytes)?;
        self.free.push(chunk);
        Ok(bytes)
    }
}

/// A queue of bytes: `front`, then the chunks in the file, then `back`.
#[derive(Default)]
pub(crate) struct Backlog {
    front: VecDeque<u8>,
    spilled: VecDeque<u64>,
    back: Vec<u8>,
}

impl Backlog {
    /// Takes the packet's bytes out of `frames`.
    pub(crate) fn push(&mut self, due: u64, packet: Packet, frames: &mut Frames, spill: &mut Spill) -> io::Result<()> {
        let frame = frames.get(packet.id);
        let fields: [u64; FIELDS] = [
            due,
            frame.flow,
            packet.size.into(),
            frame.whole_bytes.into(),
            frame.bytes.len() as u64,
            packet.source.into(),
        ];
        for mut bytes in [fields.map(u64::to_le_bytes).as_flattened(), &frame.bytes] {
            while let Some(part) =
                bytes.split_off(..bytes.len().min(CHUNK_BYTES - self.back.len())).filter(|part| !part.is_empty())
            {
                self.back.extend_from_slice(part);
                if self.back.len() == CHUNK_BYTES {
                    self.spilled.push_back(spill.put(&self.back)?);
                    self.back.clear();
                }
            }
        }
        frames.release(packet.id);
        Ok(())
    }

    /// The oldest packet, with its bytes back in `frames`, and when it was due.
    pub(crate) fn pop(
        &mut self,
        tenant: usize,
        frames: &mut Frames,
        spill: &mut Spill,
    ) -> io::Result<Option<(u64, Packet)>> {
        if self.front.is_empty() && self.spilled.is_empty() && self.back.is_empty() {
            return Ok(None);
        }
        let mut fields = [[0; 8]; FIELDS];
        self.read(fields.as_flattened_mut(), spill)?;
        let [due, flow, size, whole_bytes, captured, source] = fields.map(u64::from_le_bytes);
        let mut bytes = vec![0; captured as usize];
        self.read(&mut bytes, spill)?;
        let id = frames.keep(&bytes, whole_bytes as u32, &Headers::of_frame(&bytes), flow);
        Ok(Some((due, Packet::new(id, size as u32, source as usize, Some(tenant)))))
    }

    fn read(&mut self, mut into: &mut [u8], spill: &mut Spill) -> io::Result<()> {
        while !into.is_empty() {
            if self.front.is_empty() {
                self.front = self
                    .spilled
                    .pop_front()
                    .map_or_else(|| Ok(std::mem::take(&mut self.back)), |chunk| spill.take(chunk))?
                    .into();
            }
            let count = self.front.read(into)?;
            assert!(count > 0, "only whole packets are pushed");
            into = &mut into[count..];
        }
        Ok(())
    }
}
