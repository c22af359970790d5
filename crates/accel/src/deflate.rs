//! Compression, one block a step.
//!
//! This is zlib-rs at level 1, which tries one match for each position and codes it at once with the fixed Huffman
//! tables. Higher levels compress better, but build a block's tables in one go that cannot be sliced. They also
//! choose between matches by bytes beyond the input, and a reset leaves the last tenant's bytes there.

use zlib_rs::{Deflate, DeflateFlush, Status};

use crate::Failure;
use crate::pieces::Pieces;
use crate::transfer::{Progress, Transfer};

const STORED_HEADER_BYTES: usize = 5;
const WINDOW_BITS: u8 = 15;

/// Room that is enough to deflate any input of this length.
pub fn deflate_bound(input_bytes: u32) -> u64 {
    let input_bytes = u64::from(input_bytes);
    input_bytes + input_bytes.div_ceil(Pieces::SHORT.deflate as u64).max(1) * STORED_HEADER_BYTES as u64
}

/// A fixed code takes at most nine bits a byte. The rest is for the block's header and the flush.
pub(crate) fn block_bytes(piece_bytes: usize) -> usize {
    piece_bytes + piece_bytes / 8 + 32
}

pub(crate) struct Deflater(Deflate);

impl Default for Deflater {
    fn default() -> Self {
        Self(Deflate::new(1, false, WINDOW_BITS))
    }
}

impl Deflater {
    pub fn reset(&mut self) {
        self.0.reset();
    }

    pub fn step(&mut self, transfer: &mut Transfer, space: &mut [u8]) -> Result<Progress, Failure> {
        let (space, block) = space.split_at_mut(transfer.pieces.deflate);
        let piece = transfer.read(space);
        let last = transfer.input_left() == 0;
        // Each block ends on a byte boundary, so that a stored one can take its place.
        let (flush, flushed) =
            if last { (DeflateFlush::Finish, Status::StreamEnd) } else { (DeflateFlush::SyncFlush, Status::Ok) };
        let before = self.0.total_out();
        let status = self.0.compress(piece, block, flush);
        let mut length = (self.0.total_out() - before) as usize;
        assert!(status == Ok(flushed) && length < block.len(), "a block fits in its buffer");
        if length > STORED_HEADER_BYTES + piece.len() {
            length = store(piece, last, block);
        }
        transfer.write(&block[..length])?;
        Ok(Progress::done_if(last))
    }
}

/// Makes a block that holds `piece` as it is, which level 1 never does, and returns its length.
fn store(piece: &[u8], last: bool, block: &mut [u8]) -> usize {
    let [low, high] = (piece.len() as u16).to_le_bytes();
    block[..STORED_HEADER_BYTES].copy_from_slice(&[u8::from(last), low, high, !low, !high]);
    block[STORED_HEADER_BYTES..][..piece.len()].copy_from_slice(piece);
    STORED_HEADER_BYTES + piece.len()
}
