//! AES in counter mode.

use aes::{Aes128Enc, Aes192Enc, Aes256Enc};
use ctr::Ctr128BE;
use ctr::cipher::{KeyIvInit, StreamCipher};

use crate::transfer::{Progress, Transfer};
use crate::{Failure, Lengths};

pub(crate) enum Keystream {
    Aes128(Box<Ctr128BE<Aes128Enc>>),
    Aes192(Box<Ctr128BE<Aes192Enc>>),
    Aes256(Box<Ctr128BE<Aes256Enc>>),
}

impl Keystream {
    pub fn new(key: &[u8], counter: [u8; 16]) -> Result<Self, Failure> {
        match key.len() {
            16 => KeyIvInit::new_from_slices(key, &counter).map(Box::new).map(Self::Aes128),
            24 => KeyIvInit::new_from_slices(key, &counter).map(Box::new).map(Self::Aes192),
            _ => KeyIvInit::new_from_slices(key, &counter).map(Box::new).map(Self::Aes256),
        }
        .map_err(|_| Failure::BadKey)
    }

    pub fn apply(&mut self, bytes: &mut [u8]) {
        match self {
            Self::Aes128(cipher) => cipher.apply_keystream(bytes),
            Self::Aes192(cipher) => cipher.apply_keystream(bytes),
            Self::Aes256(cipher) => cipher.apply_keystream(bytes),
        }
    }

    pub fn next_block(&mut self) -> [u8; 16] {
        let mut block = [0; 16];
        self.apply(&mut block);
        block
    }
}

pub(crate) struct CounterMode(Keystream);

impl CounterMode {
    pub fn new(keystream: Keystream, lengths: Lengths) -> Result<Self, Failure> {
        if lengths.output < lengths.input { Err(Failure::NoRoom) } else { Ok(Self(keystream)) }
    }

    pub fn step(&mut self, transfer: &mut Transfer, space: &mut [u8]) -> Result<Progress, Failure> {
        let piece = transfer.read(&mut space[..transfer.pieces.cipher]);
        self.0.apply(piece);
        transfer.write(piece)?;
        Ok(Progress::done_if(transfer.input_left() == 0))
    }
}
