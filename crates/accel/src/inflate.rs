//! Decompression. A step is bounded three ways: by its input, by its output, and to one block, since a dozen bytes
//! of header can ask for a new set of Huffman tables.

use zlib_rs::{Inflate, InflateFlush, Status};

use crate::Failure;
use crate::transfer::{Progress, Transfer, front};

/// The largest window that RFC 1951 allows.
const WINDOW_BITS: u8 = 15;
/// A step that ends a block may move no bytes, when the block's last bits were read already. The decoder holds at
/// most 64 bits and a block takes at least 10, so a stream that stands still for longer than this is cut off.
const MAX_IDLE_STEPS: u8 = 8;

pub(crate) struct Inflater {
    stream: Inflate,
    idle_steps: u8,
}

impl Default for Inflater {
    fn default() -> Self {
        Self { stream: Inflate::new(false, WINDOW_BITS), idle_steps: 0 }
    }
}

impl Inflater {
    /// The window keeps its bytes, but a distance that reaches before the new stream's start is refused.
    pub fn reset(&mut self) {
        self.stream.reset(false);
        self.idle_steps = 0;
    }

    pub fn step(&mut self, transfer: &mut Transfer, space: &mut [u8]) -> Result<Progress, Failure> {
        let (input, output) = space.split_at_mut(transfer.pieces.inflate_input);
        let input = transfer.peek(input);
        // One byte more than there is room for tells a stream that goes on from one that fills the output exactly.
        let room = transfer.room();
        let output = front(output, room.saturating_add(1).min(transfer.pieces.inflate_output));
        let status = self.stream.decompress(input, output, InflateFlush::Block);
        let consumed = self.stream.total_in() as u32 - transfer.at.input;
        let made = (self.stream.total_out() - u64::from(transfer.at.output)) as usize;
        transfer.at.input += consumed;
        transfer.write(&output[..made.min(room)])?;
        match status {
            _ if made > room => Err(Failure::NoRoom),
            Ok(Status::StreamEnd) => Ok(Progress::Done),
            Ok(_) if consumed > 0 || made > 0 => {
                self.idle_steps = 0;
                Ok(Progress::More)
            }
            Ok(_) if self.idle_steps < MAX_IDLE_STEPS => {
                self.idle_steps += 1;
                Ok(Progress::More)
            }
            _ => Err(Failure::Corrupt),
        }
    }
}
