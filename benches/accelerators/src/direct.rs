//! The libraries that a node uses, called directly: in one call a request, with keys and states made once.

use aes::Aes256Enc;
use aes_gcm::aead::inout::InOutBuf;
use aes_gcm::{AeadInOut, Aes256Gcm, KeyInit};
use ctr::cipher::{InnerIvInit, StreamCipher};
use ctr::{Ctr32BE, CtrCore};
use sha3::{Digest, Sha3_512};
use zlib_rs::{Deflate, DeflateFlush, Inflate, InflateFlush, Status};

pub const KEY: [u8; 32] = [1; 32];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    Deflate,
    Inflate,
    AesCtr,
    AesGcm,
    #[value(name = "sha3-512")]
    Sha3,
}

impl Kind {
    pub fn name(self) -> String {
        clap::ValueEnum::to_possible_value(&self).expect("none is hidden").get_name().into()
    }

    pub fn nonce(self) -> Option<&'static [u8]> {
        match self {
            Self::AesCtr => Some(&[0; 16]),
            Self::AesGcm => Some(&[0; 12]),
            _ => None,
        }
    }
}

pub struct Libraries {
    deflate: Deflate,
    inflate: Inflate,
    aes: Aes256Enc,
    gcm: Aes256Gcm,
}

impl Libraries {
    pub fn new() -> Self {
        let (aes, gcm) = (Aes256Enc::new(&KEY.into()), Aes256Gcm::new(&KEY.into()));
        Self { deflate: Deflate::new(1, false, 15), inflate: Inflate::new(false, 15), aes, gcm }
    }

    /// Gives the length of the output.
    pub fn call(&mut self, kind: Kind, input: &[u8], output: &mut [u8]) -> usize {
        match kind {
            Kind::Deflate => {
                self.deflate.reset();
                assert_eq!(self.deflate.compress(input, output, DeflateFlush::Finish), Ok(Status::StreamEnd));
                self.deflate.total_out() as usize
            }
            Kind::Inflate => {
                self.inflate.reset(false);
                assert_eq!(self.inflate.decompress(input, output, InflateFlush::Finish), Ok(Status::StreamEnd));
                self.inflate.total_out() as usize
            }
            Kind::AesCtr => {
                let mut cipher = Ctr32BE::from_core(CtrCore::inner_iv_init(&self.aes, &[0; 16].into()));
                cipher.apply_keystream_b2b(input, &mut output[..input.len()]);
                input.len()
            }
            Kind::AesGcm => {
                let (text, tag) = output.split_at_mut(input.len());
                let buffers = InOutBuf::new(input, text).expect("they are as long");
                tag[..16].copy_from_slice(
                    &self.gcm.encrypt_inout_detached(&[0; 12].into(), &[], buffers).expect("it is short"),
                );
                input.len() + 16
            }
            Kind::Sha3 => {
                output[..64].copy_from_slice(&Sha3_512::digest(input));
                64
            }
        }
    }
}
