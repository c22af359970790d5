//! The bytes of a source's requests: each is the start of one long input, made from its `payload`.

use std::io;

use fairlane_accel::{Buffers, Lengths, Operation, Unit, deflate_bound};
use fairlane_scenario::{AcceleratorKind, Payload, RequestSource};
use fairlane_shm::Mapping;
use fairlane_shm::queues::{Cipher, Descriptor, Span};
use rand::{Rng, RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::requests::Promise;
use crate::requests::pipeline::Pipeline;

/// A stream holds no more than this. A request to `inflate` that is longer than that takes fails.
const MAX_OUTPUT_BYTES: u32 = 64 << 20;
/// Of a stored block: whether it is the last, its length, and the complement of that.
const HEADER_BYTES: usize = 5;
/// What stages other than the codecs can add: tags, or a hash.
const ADDED_BYTES: u32 = 256;

/// For `inflate`, the input is a stream of blocks. A request has those that fit, and a stored one to fill it up.
struct Stream {
    /// Where each block starts.
    blocks: Vec<u32>,
    /// The stream; and the keystream of any ciphers before the stage, with which the pages have it.
    bytes: Vec<u8>,
    mask: Vec<u8>,
    /// Where the last request's stored block was.
    patched_at: usize,
}

pub(super) struct Input {
    pages: Mapping,
    request: Descriptor,
    stream: Option<Stream>,
}

fn payload(payload: &Payload, bytes: usize, seed: u64) -> Vec<u8> {
    let (mut all, mut random) = (vec![0; bytes], Xoshiro256PlusPlus::seed_from_u64(seed));
    match payload {
        Payload::Bytes(given) => all.iter_mut().zip(given.iter()).for_each(|(byte, given)| *byte = *given),
        Payload::RandomBelow(bound) => {
            all.as_chunks_mut().0.fill_with(|| random.random_range(0..(*bound).max(1)).to_le_bytes())
        }
        Payload::Random | Payload::Requests(_) => random.fill_bytes(&mut all),
    }
    all
}

/// The payload over and over, and what that deflates to.
struct Deflating<'a>(&'a [u8], Vec<u8>);

impl Buffers for Deflating<'_> {
    fn read_input(&mut self, offset: u32, into: &mut [u8]) {
        let (before, rest) = self.0.split_at(offset as usize % self.0.len());
        into.iter_mut().zip(rest.iter().chain(before).cycle()).for_each(|(byte, given)| *byte = *given);
    }

    fn read_associated(&mut self, _: u32, _: &mut [u8]) {}

    fn write_output(&mut self, _: u32, bytes: &[u8]) {
        self.1.extend_from_slice(bytes);
    }
}

impl Stream {
    /// As long as the `payload`. Gives also how much that holds.
    fn new(payload: &[u8]) -> (Self, u32) {
        let (mut unit, mut buffers, mut blocks) = (Unit::with_long_steps([]), Deflating(payload, Vec::new()), vec![0]);
        unit.start(Operation::Deflate, Lengths { input: MAX_OUTPUT_BYTES, associated: 0, output: u32::MAX });
        // Each step makes one block, which ends with a byte.
        while buffers.1.len() < payload.len() && unit.step(&mut buffers).is_none() {
            blocks.push(buffers.1.len() as u32);
        }
        let (mut bytes, mask) = (buffers.1, vec![0; payload.len()]);
        bytes.resize(payload.len(), 0);
        let held_bytes = (blocks.len() as u32).saturating_mul(Unit::LONG_DEFLATE_BYTES);
        (Self { blocks, bytes, mask, patched_at: 0 }, held_bytes)
    }

    fn write(&self, pages: &Mapping, at: usize, bytes: &[u8]) {
        let masked = bytes.iter().zip(&self.mask[at..]).map(|(byte, mask)| byte ^ mask);
        pages.write(at, &Vec::from_iter(masked));
    }

    /// Has it end after so many `bytes`. Fewer than a header's are no stream.
    fn cut(&mut self, pages: &Mapping, bytes: u32) {
        let Some(latest) = bytes.checked_sub(HEADER_BYTES as u32) else { return };
        self.write(pages, self.patched_at, &self.bytes[self.patched_at..][..HEADER_BYTES]);
        let start = self.blocks[self.blocks.partition_point(|&start| start <= latest) - 1];
        let [low, high] = ((latest - start) as u16).to_le_bytes();
        self.patched_at = start as usize;
        self.write(pages, self.patched_at, &[1, low, high, !low, !high]);
    }
}

impl Input {
    pub(super) fn bytes(source: &RequestSource) -> u32 {
        source.size.largest(RequestSource::MAX_BYTES)
    }

    pub(super) fn new(source: &RequestSource, promise: &Promise, seed: u64) -> io::Result<Self> {
        use AcceleratorKind::{AesCtr, AesGcm, Inflate};
        let largest = Self::bytes(source);
        let plain = payload(&source.payload, largest as usize, seed);
        let ciphers = promise.stages.iter().take_while(|kind| matches!(kind, AesCtr | AesGcm)).count();
        let (stream, held_bytes) = (promise.stages.get(ciphers) == Some(&Inflate)).then(|| Stream::new(&plain)).unzip();
        let most_bytes = held_bytes.unwrap_or(largest).clamp(largest, MAX_OUTPUT_BYTES);
        let room = (deflate_bound(most_bytes) as u32 + ADDED_BYTES).next_multiple_of(64);
        let (at, spare) = (largest.next_multiple_of(64), if promise.stages.len() > 1 { room } else { 0 });
        let nonce: &[u8] = if promise.stages.contains(&AesGcm) { &[0; 12] } else { &[0; 16] };
        let request = Descriptor {
            output: Span { offset: at, bytes: room },
            spare_offset: at + spare,
            cipher: Cipher::new(&[1; 32], nonce, false).unwrap_or_default(),
            ..Descriptor::default()
        };
        let pages = Mapping::create("fairlane-replay", (at + spare + room) as usize)?.0;
        let mut input = Self { pages, request, stream: None };
        let Some(mut stream) = stream else {
            input.pages.write(0, &plain);
            return Ok(input);
        };
        if ciphers > 0 {
            // The pages are zeros, so what the ciphers make of them is their keystream.
            let mut pipeline = Pipeline::new(promise, (input.pages.clone(), 0));
            pipeline.stages.truncate(ciphers);
            pipeline.start(&input.request(largest));
            while pipeline.step().is_none() {}
            input.pages.read(at as usize, &mut stream.mask);
        }
        stream.write(&input.pages, 0, &stream.bytes);
        Ok(Self { stream: Some(stream), ..input })
    }

    pub(super) fn pages(&self) -> &Mapping {
        &self.pages
    }

    pub(super) fn request(&mut self, bytes: u32) -> Descriptor {
        self.stream.iter_mut().for_each(|stream| stream.cut(&self.pages, bytes));
        Descriptor { input: Span { offset: 0, bytes }, ..self.request }
    }
}
