//! Bytes that are only moved.

use crate::transfer::{Progress, Transfer};
use crate::{Failure, Lengths};

pub(crate) struct Move {
    is_written: bool,
}

impl Move {
    pub fn new(is_written: bool, lengths: Lengths) -> Result<Self, Failure> {
        if is_written && lengths.output < lengths.input { Err(Failure::NoRoom) } else { Ok(Self { is_written }) }
    }

    pub fn step(&self, transfer: &mut Transfer, space: &mut [u8]) -> Result<Progress, Failure> {
        let piece = transfer.read(&mut space[..transfer.pieces.cipher]);
        transfer.write(if self.is_written { piece } else { &[] })?;
        Ok(Progress::done_if(transfer.input_left() == 0))
    }
}
