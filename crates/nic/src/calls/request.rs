//! A kernel's request to an accelerator: `fairlane_request_t`, as `sdk/include/fairlane/accelerator.h` declares it.

use fairlane_accel::{Buffers, Failure, Lengths, Operation, Outcome, Unit};
use fairlane_kernel::Hart;
use fairlane_scenario::{AcceleratorKind, Scenario};

use super::out_of_range;
use crate::{Admitted, Violation};

/// Those that the kernel fills in. Its status and its output's size follow.
const WORDS: usize = 12;
const BYTES: u32 = 4 * (WORDS as u32 + 2);
const MAX_KEY_BYTES: usize = 32;
const GCM_OPEN: u32 = 5;

/// A request whose ranges have been checked. It was read once, so the tenant can no longer change them.
#[derive(Clone, Copy)]
pub struct Request {
    /// Its place in the scenario.
    pub accelerator: usize,
    /// The sizes of its buffers.
    pub lengths: Lengths,
    kind: AcceleratorKind,
    is_opening: bool,
    key: ([u8; MAX_KEY_BYTES], usize),
    nonce: [u8; 16],
    address: u32,
    input: u32,
    associated: u32,
    output: u32,
}

impl Request {
    /// The one that `tenant` has at `address`.
    pub fn read(hart: &Hart, address: u32, scenario: &Scenario, tenant: usize) -> Result<Self, Violation> {
        use AcceleratorKind::{AesCtr, AesGcm, Deflate, Inflate, Regex, Sha3_512};
        let check = |what, at, bytes, room| if bytes > room { Err(out_of_range(what, at, bytes)) } else { Ok(()) };
        let read = |what, at, into: &mut [u8]| {
            check(what, at, into.len() as u32, hart.readable_bytes(at)).map(|()| _ = hart.read(at, into))
        };
        check("a request", address, BYTES, hart.writable_bytes(address))?;
        let mut words = [[0; 4]; WORDS];
        read("a request", address, words.as_flattened_mut())?;
        let [operation, input, input_bytes, output, output_bytes, key_at, key_bytes, nonce_at, rest @ ..] =
            words.map(u32::from_le_bytes);
        let [associated, associated_bytes, reserved @ ..] = rest;
        let kinds = [Deflate, Inflate, AesCtr, AesGcm, AesGcm, Sha3_512, Regex];
        let kind = kinds.get(operation.wrapping_sub(1) as usize).filter(|_| reserved == [0; 2]);
        let kind = *kind.ok_or(Violation::UnknownOperation(operation))?;
        let accelerator = scenario.accelerator_for(tenant, kind).ok_or(Violation::NoAccelerator(kind))?;
        let (mut key, mut nonce) = (([0; MAX_KEY_BYTES], 0), [0; 16]);
        if matches!(kind, AesCtr | AesGcm) {
            // One that is too long is as bad as an empty one.
            key.1 = if key_bytes as usize <= MAX_KEY_BYTES { key_bytes as usize } else { 0 };
            read("a request's key", key_at, &mut key.0[..key.1])?;
            read("a request's nonce", nonce_at, &mut nonce[..if kind == AesGcm { 12 } else { 16 }])?;
        }
        let associated_bytes = if kind == AesGcm { associated_bytes } else { 0 };
        check("a request's input", input, input_bytes, hart.readable_bytes(input))?;
        check("a request's associated data", associated, associated_bytes, hart.readable_bytes(associated))?;
        check("a request's output", output, output_bytes, hart.writable_bytes(output))?;
        let (lengths, is_opening) =
            (Lengths { input: input_bytes, associated: associated_bytes, output: output_bytes }, operation == GCM_OPEN);
        Ok(Self { accelerator, lengths, kind, is_opening, key, nonce, address, input, associated, output })
    }

    /// Gives it to `unit`, on behalf of its `tenant`.
    pub fn start(&self, unit: &mut Unit, tenant: &Admitted) {
        let (key, nonce) = (&self.key.0[..self.key.1], *self.nonce.first_chunk().expect("a counter is longer"));
        let operation = match self.kind {
            AcceleratorKind::Deflate => Operation::Deflate,
            AcceleratorKind::Inflate => Operation::Inflate,
            AcceleratorKind::AesCtr => Operation::AesCtr { key, counter: self.nonce },
            AcceleratorKind::AesGcm if self.is_opening => Operation::AesGcmOpen { key, nonce },
            AcceleratorKind::AesGcm => Operation::AesGcmSeal { key, nonce },
            AcceleratorKind::Sha3_512 => Operation::Sha3_512,
            AcceleratorKind::Regex => Operation::Regex(&tenant.patterns),
            AcceleratorKind::DmaRead | AcceleratorKind::DmaWrite => unreachable!("no operation names these"),
        };
        unit.start(operation, self.lengths);
    }

    /// Does a short piece of it. After the last, the kernel has the outcome too.
    pub fn step(&self, hart: &mut Hart, unit: &mut Unit) -> Option<Outcome> {
        let outcome = unit.step(&mut Ranges(self, hart))?;
        let status: u32 = match outcome.result {
            Ok(()) => 0,
            Err(Failure::Corrupt) => 1,
            Err(Failure::NoRoom) => 2,
            Err(Failure::BadKey) => 3,
        };
        let words = [status, outcome.output_bytes].map(u32::to_le_bytes);
        hart.write(self.address + 4 * WORDS as u32, words.as_flattened()).expect("the request was checked");
        Some(outcome)
    }
}

struct Ranges<'a>(&'a Request, &'a mut Hart);

// A range of no bytes has been checked to lie anywhere, and is passed over.
impl Buffers for Ranges<'_> {
    fn read_input(&mut self, offset: u32, into: &mut [u8]) {
        assert!(into.is_empty() || self.1.read(self.0.input + offset, into).is_some(), "the input was checked");
    }

    fn read_associated(&mut self, offset: u32, into: &mut [u8]) {
        assert!(into.is_empty() || self.1.read(self.0.associated + offset, into).is_some(), "the data was checked");
    }

    fn write_output(&mut self, offset: u32, bytes: &[u8]) {
        assert!(bytes.is_empty() || self.1.write(self.0.output + offset, bytes).is_some(), "the output was checked");
    }
}
