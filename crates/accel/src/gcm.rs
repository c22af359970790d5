//! AES-GCM (NIST SP 800-38D) with 96-bit nonces, in pieces. The libraries that offer it whole want all of a message
//! at once.

use ghash::GHash;
use ghash::universal_hash::UniversalHash;

use crate::counter_mode::{CounterMode, Key};
use crate::transfer::{Progress, Transfer, front};
use crate::{Failure, Lengths};

const TAG_BYTES: usize = 16;

/// What sealing and opening share.
struct Gcm {
    text: CounterMode,
    ghash: GHash,
    tag_mask: [u8; TAG_BYTES],
}

impl Gcm {
    fn new(key: &mut Key, nonce: [u8; 12]) -> Self {
        // GCM counts in 32 bits, but a request has at most 2^28 blocks, so a 128-bit counter never carries further.
        let start = nonce.into_iter().fold(0, |number, byte| number << 8 | u128::from(byte)) << 32;
        Self { text: CounterMode(start + 2), ghash: key.ghash(), tag_mask: key.block(start + 1) }
    }

    /// Hashes a piece of the associated data, and says whether that was the last of it.
    fn absorb_associated(&mut self, transfer: &mut Transfer, space: &mut [u8]) -> bool {
        self.ghash.update_padded(transfer.read_associated(space));
        transfer.associated_left() == 0
    }

    /// The hash of the whole message, which is its tag but for the mask.
    fn closed(&self, associated_bytes: u32, text_bytes: u32) -> GHash {
        let bits = (u128::from(associated_bytes) << 64 | u128::from(text_bytes)) * 8;
        let mut ghash = self.ghash.clone();
        ghash.update_padded(&bits.to_be_bytes());
        ghash
    }

    fn mask(&self, block: [u8; TAG_BYTES]) -> [u8; TAG_BYTES] {
        std::array::from_fn(|index| block[index] ^ self.tag_mask[index])
    }
}

pub(crate) struct Seal(Gcm);

impl Seal {
    pub fn new(key: &mut Key, nonce: [u8; 12], lengths: Lengths) -> Result<Self, Failure> {
        let gcm = Gcm::new(key, nonce);
        match lengths.output.checked_sub(TAG_BYTES as u32) {
            Some(room) if room >= lengths.input => Ok(Self(gcm)),
            _ => Err(Failure::NoRoom),
        }
    }

    pub fn step(&mut self, key: &Key, transfer: &mut Transfer, space: &mut [u8]) -> Result<Progress, Failure> {
        let (gcm, space) = (&mut self.0, &mut space[..transfer.pieces.cipher]);
        if !gcm.absorb_associated(transfer, space) {
            return Ok(Progress::More);
        }
        gcm.ghash.update_padded(gcm.text.apply(key, transfer, space)?);
        if transfer.input_left() > 0 {
            return Ok(Progress::More);
        }
        let hash = gcm.closed(transfer.lengths.associated, transfer.lengths.input).finalize();
        transfer.write(&gcm.mask(hash.into()))?;
        Ok(Progress::Done)
    }
}

/// Reads a message once to check its tag, and again to decrypt it. A copy in between would take memory without bound.
/// A tenant that changes the message meanwhile gets the decryption of what it wrote, which its key would give it anyway.
pub(crate) struct Open {
    gcm: Gcm,
    text_bytes: u32,
    authentic: bool,
}

impl Open {
    pub fn new(key: &mut Key, nonce: [u8; 12], lengths: Lengths) -> Result<Self, Failure> {
        let gcm = Gcm::new(key, nonce);
        let text_bytes = lengths.input.checked_sub(TAG_BYTES as u32).ok_or(Failure::Corrupt)?;
        if lengths.output < text_bytes { Err(Failure::NoRoom) } else { Ok(Self { gcm, text_bytes, authentic: false }) }
    }

    pub fn step(&mut self, key: &Key, transfer: &mut Transfer, space: &mut [u8]) -> Result<Progress, Failure> {
        let space = &mut space[..transfer.pieces.cipher];
        if !self.gcm.absorb_associated(transfer, space) {
            return Ok(Progress::More);
        }
        let piece = front(space, (self.text_bytes - transfer.at.input) as usize);
        if !self.authentic {
            self.gcm.ghash.update_padded(transfer.read(piece));
            if transfer.at.input < self.text_bytes {
                return Ok(Progress::More);
            }
            self.check_tag(transfer)?;
            transfer.at.input = 0;
            return Ok(Progress::More);
        }
        self.gcm.text.keystream(key, transfer.at.input, piece);
        transfer.pass_through(piece)?;
        let last = transfer.at.input == self.text_bytes;
        if last {
            // The tag counts as work, though a second pass stops short of it.
            transfer.at.input = transfer.lengths.input;
        }
        Ok(Progress::done_if(last))
    }

    fn check_tag(&mut self, transfer: &mut Transfer) -> Result<(), Failure> {
        let mut tag = [0; TAG_BYTES];
        transfer.read(&mut tag);
        let ghash = self.gcm.closed(transfer.lengths.associated, self.text_bytes);
        // `verify` compares in constant time.
        ghash.verify(&self.gcm.mask(tag).into()).map_err(|_| Failure::Corrupt)?;
        self.authentic = true;
        Ok(())
    }
}
