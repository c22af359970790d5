//! AES in counter mode.

use aes::{Aes128Enc, Aes192Enc, Aes256Enc};
use ctr::cipher::{InnerIvInit, KeyInit, StreamCipher, StreamCipherCoreWrapper, consts::U16};
use ctr::{CtrCore, CtrFlavor, flavors};
use ghash::GHash;
use zeroize::Zeroizing;

use crate::transfer::{Progress, Transfer, front};
use crate::{Failure, Lengths};

enum RoundKeys {
    Aes128(Aes128Enc),
    Aes192(Aes192Enc),
    Aes256(Aes256Enc),
}

/// A key, and what is derived from it. That takes as long as to encrypt a kilobyte.
pub(crate) struct Key {
    bytes: Zeroizing<Vec<u8>>,
    rounds: RoundKeys,
    ghash: Option<GHash>,
}

impl Key {
    pub fn new(bytes: &[u8]) -> Result<Box<Self>, Failure> {
        let rounds = match bytes.len() {
            16 => KeyInit::new_from_slice(bytes).map(RoundKeys::Aes128),
            24 => KeyInit::new_from_slice(bytes).map(RoundKeys::Aes192),
            _ => KeyInit::new_from_slice(bytes).map(RoundKeys::Aes256),
        };
        Ok(Box::new(Self { bytes: bytes.to_vec().into(), rounds: rounds.map_err(|_| Failure::BadKey)?, ghash: None }))
    }

    /// Its time does not say where two keys differ.
    pub fn is(&self, bytes: &[u8]) -> bool {
        bytes.len() == self.bytes.len() && bytes.iter().zip(&*self.bytes).fold(0, |sum, (a, b)| sum | a ^ b) == 0
    }

    /// Writes the keystream from the block `counter` on.
    pub fn keystream(&self, counter: u128, into: &mut [u8]) {
        // A short counter is quicker, and the same unless it carries.
        match (counter as u32).checked_add(into.len().div_ceil(16) as u32) {
            Some(_) => self.count::<flavors::Ctr32BE>(counter, into),
            None => self.count::<flavors::Ctr128BE>(counter, into),
        }
    }

    fn count<Counter: CtrFlavor<U16>>(&self, counter: u128, into: &mut [u8]) {
        macro_rules! with {
            ($rounds:expr) => {{
                let core = CtrCore::<_, Counter>::inner_iv_init($rounds, &counter.to_be_bytes().into());
                StreamCipherCoreWrapper::from_core(core).write_keystream(into)
            }};
        }
        match &self.rounds {
            RoundKeys::Aes128(rounds) => with!(rounds),
            RoundKeys::Aes192(rounds) => with!(rounds),
            RoundKeys::Aes256(rounds) => with!(rounds),
        }
    }

    /// Encrypts one block.
    pub fn block(&self, counter: u128) -> [u8; 16] {
        let mut block = [0; 16];
        self.keystream(counter, &mut block);
        block
    }

    /// GCM's hash of nothing yet.
    pub fn ghash(&mut self) -> GHash {
        let ghash = self.ghash.take().unwrap_or_else(|| GHash::new(&self.block(0).into()));
        self.ghash.insert(ghash).clone()
    }
}

/// Its first counter block.
pub(crate) struct CounterMode(pub u128);

impl CounterMode {
    pub fn new(counter: [u8; 16], lengths: Lengths) -> Result<Self, Failure> {
        if lengths.output < lengths.input { Err(Failure::NoRoom) } else { Ok(Self(u128::from_be_bytes(counter))) }
    }

    /// Writes the keystream for the input from `offset` on, which is at the start of a block.
    pub fn keystream(&self, key: &Key, offset: u32, into: &mut [u8]) {
        key.keystream(self.0.wrapping_add((offset / 16).into()), into);
    }

    /// Takes the next piece from the input to the output, and gives what it has become.
    pub fn apply<'s>(&self, key: &Key, transfer: &mut Transfer, space: &'s mut [u8]) -> Result<&'s [u8], Failure> {
        let piece = front(space, transfer.input_left().min(transfer.pieces.cipher));
        self.keystream(key, transfer.at.input, piece);
        transfer.pass_through(piece)?;
        Ok(piece)
    }

    pub fn step(&self, key: &Key, transfer: &mut Transfer, space: &mut [u8]) -> Result<Progress, Failure> {
        self.apply(key, transfer, space)?;
        Ok(Progress::done_if(transfer.input_left() == 0))
    }
}
