//! SHA3-512.

use sha3::{Digest, Sha3_512};

use crate::transfer::{Progress, Transfer};
use crate::{Failure, Lengths};

const DIGEST_BYTES: u32 = 64;

pub(crate) struct Hash(Sha3_512);

impl Hash {
    pub fn new(lengths: Lengths) -> Result<Self, Failure> {
        if lengths.output < DIGEST_BYTES { Err(Failure::NoRoom) } else { Ok(Self(Sha3_512::new())) }
    }

    pub fn step(&mut self, transfer: &mut Transfer, space: &mut [u8]) -> Result<Progress, Failure> {
        self.0.update(transfer.read(&mut space[..transfer.pieces.hash]));
        if transfer.input_left() > 0 {
            return Ok(Progress::More);
        }
        transfer.write(&std::mem::take(&mut self.0).finalize())?;
        Ok(Progress::Done)
    }
}
