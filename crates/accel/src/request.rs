//! What a caller asks of a unit, and what it gets back.

use crate::Patterns;

/// What to do with the input.
#[derive(Clone, Copy)]
pub enum Operation<'a> {
    /// Compresses to a raw RFC 1951 stream of at most [`deflate_bound`](crate::deflate_bound) bytes.
    Deflate,
    /// Expands a raw RFC 1951 stream. Input after the end of the stream is ignored.
    Inflate,
    /// Encrypts or decrypts in counter mode. Works in place.
    AesCtr {
        /// 16, 24 or 32 bytes.
        key: &'a [u8],
        /// The first block's counter: 128 bits, big-endian and wrapping, as in OpenSSL.
        counter: [u8; 16],
    },
    /// Encrypts and authenticates. The output is the ciphertext, then a 16-byte tag. Works in place.
    AesGcmSeal {
        /// 16, 24 or 32 bytes.
        key: &'a [u8],
        /// Must not repeat under one key.
        nonce: [u8; 12],
    },
    /// Decrypts a ciphertext followed by its tag, and writes nothing unless the tag is right. Works in place.
    AesGcmOpen {
        /// 16, 24 or 32 bytes.
        key: &'a [u8],
        /// The one that it was sealed with.
        nonce: [u8; 12],
    },
    /// Hashes to 64 bytes.
    Sha3_512,
    /// Finds the match that ends first. The output is empty if there is none. Otherwise it is two little-endian
    /// `u32`s: the index of the pattern (the lowest, if several end there) and the offset of the match's end.
    Regex(&'a Patterns),
    /// Reads the input, and has no output.
    Read,
    /// Copies the input to the output.
    Copy,
}

/// The sizes of a request's buffers, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Lengths {
    /// The input.
    pub input: u32,
    /// The associated data, which only GCM reads.
    pub associated: u32,
    /// The room for output.
    pub output: u32,
}

/// The tenant's memory. It can never be borrowed, only copied, and the tenant's other cores may change it between or
/// during steps. No call reaches beyond the request's [`Lengths`], and none is for zero bytes.
pub trait Buffers {
    /// Fills `into` from the input.
    fn read_input(&mut self, offset: u32, into: &mut [u8]);
    /// Fills `into` from the associated data.
    fn read_associated(&mut self, offset: u32, into: &mut [u8]);
    /// Copies `bytes` to the output.
    fn write_output(&mut self, offset: u32, bytes: &[u8]);

    /// XORs the input into `bytes`, and copies the result to the output at the same offset. One pass is quicker than this.
    fn pass_through(&mut self, offset: u32, bytes: &mut [u8]) {
        let mut input = [0; 1024];
        for (part, at) in bytes.chunks_mut(input.len()).zip((offset..=u32::MAX).step_by(input.len())) {
            self.read_input(at, &mut input[..part.len()]);
            part.iter_mut().zip(&input).for_each(|(byte, input)| *byte ^= input);
        }
        self.write_output(offset, bytes);
    }
}

/// Why a request failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The input is corrupt or cut off, or its tag is wrong.
    Corrupt,
    /// The output buffer is too small.
    NoRoom,
    /// The key is not of 16, 24 or 32 bytes.
    BadKey,
}

/// How a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// A failed deflate or inflate may have written part of its output. No other failure writes any.
    pub result: Result<(), Failure>,
    /// The length of the output, or 0 on failure.
    pub output_bytes: u32,
    /// What the simulator times, whether or not the request failed: the input and associated data that were
    /// processed. For inflate it is the larger of the input consumed and the output made. A search counts the bytes
    /// that it scanned, which include the one after a match.
    pub work_bytes: u32,
}
