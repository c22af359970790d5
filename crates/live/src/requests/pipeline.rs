//! Takes one request at a time through an accelerator's stages, a step at a time.

use fairlane_accel::{Buffers, Failure, Lengths, Operation, Outcome, Patterns, Unit};
use fairlane_scenario::AcceleratorKind;
use fairlane_shm::Mapping;
use fairlane_shm::queues::{Cipher, Descriptor, Span};

use super::Promise;

/// The length of a request's output, or why it has none.
pub(crate) type Ending = Result<u32, Failure>;

/// A stage's buffers. They have been checked to lie in the pages, from `start` on.
struct Spans {
    pages: Mapping,
    start: usize,
    input: Span,
    associated: Span,
    output: Span,
}

impl Spans {
    #[inline]
    fn at(&self, span: Span, offset: u32) -> usize {
        self.start + span.offset as usize + offset as usize
    }
}

impl Buffers for Spans {
    fn read_input(&mut self, offset: u32, into: &mut [u8]) {
        self.pages.read(self.at(self.input, offset), into).expect("the input was checked");
    }

    fn read_associated(&mut self, offset: u32, into: &mut [u8]) {
        self.pages.read(self.at(self.associated, offset), into).expect("the data was checked");
    }

    fn write_output(&mut self, offset: u32, bytes: &[u8]) {
        self.pages.write(self.at(self.output, offset), bytes).expect("the output was checked");
    }

    fn pass_through(&mut self, offset: u32, bytes: &mut [u8]) {
        let (input, output) = (self.at(self.input, offset), self.at(self.output, offset));
        self.pages.xor_through(input, bytes, output).expect("both were checked");
    }
}

/// One client's, on one worker. So its keys and its bytes never lie where another tenant's request runs.
pub(super) struct Pipeline {
    pub(super) stages: Vec<AcceleratorKind>,
    pub(super) patterns: Patterns,
    unit: Unit,
    spans: Spans,
    request: Descriptor,
    stage: usize,
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        // This keeps the key's wiping from being optimised away.
        self.request.cipher = Cipher::default();
        std::hint::black_box(&self.request);
    }
}

fn operation<'a>(kind: AcceleratorKind, cipher: &'a Cipher, patterns: &'a Patterns) -> Operation<'a> {
    // A nonce of another length makes the key as bad as an empty one.
    fn keyed<const BYTES: usize>(cipher: &Cipher) -> (&[u8], [u8; BYTES]) {
        cipher.nonce().try_into().map_or((&[], [0; BYTES]), |nonce| (cipher.key(), nonce))
    }
    match kind {
        AcceleratorKind::Deflate => Operation::Deflate,
        AcceleratorKind::Inflate => Operation::Inflate,
        AcceleratorKind::AesCtr => {
            let (key, counter) = keyed(cipher);
            Operation::AesCtr { key, counter }
        }
        AcceleratorKind::AesGcm => {
            let (key, nonce) = keyed(cipher);
            if cipher.decrypts { Operation::AesGcmOpen { key, nonce } } else { Operation::AesGcmSeal { key, nonce } }
        }
        AcceleratorKind::Sha3_512 => Operation::Sha3_512,
        AcceleratorKind::Regex => Operation::Regex(patterns),
        AcceleratorKind::DmaRead => Operation::Read,
        AcceleratorKind::DmaWrite => Operation::Copy,
    }
}

impl Pipeline {
    /// For requests whose buffers lie in `pages`, from `start` on. This takes too long for a worker.
    pub(super) fn new(Promise { stages, patterns, .. }: &Promise, (pages, start): (Mapping, usize)) -> Self {
        let request = Descriptor::default();
        let unit = Unit::with_long_steps(stages.iter().map(|&kind| operation(kind, &request.cipher, patterns)));
        let spans = Spans { pages, start, input: request.input, associated: request.input, output: request.input };
        Self { stages: stages.clone(), patterns: patterns.clone(), unit, spans, request, stage: 0 }
    }

    /// Its spans must lie in the pages.
    #[inline]
    pub(super) fn start(&mut self, request: &Descriptor) {
        self.request = *request;
        self.start_stage(0, request.input);
    }

    /// Stages write to the output and to the spare room by turns, and the last to the output.
    #[inline]
    fn start_stage(&mut self, stage: usize, input: Span) {
        let Self { stages, patterns, unit, spans, request, .. } = self;
        let output = if (stages.len() - stage) % 2 == 1 { request.output } else { request.spare() };
        (spans.input, spans.associated, spans.output, self.stage) = (input, request.associated, output, stage);
        let associated = if stages[stage] == AcceleratorKind::AesGcm { request.associated.bytes } else { 0 };
        let lengths = Lengths { input: input.bytes, associated, output: output.bytes };
        unit.start(operation(stages[stage], &request.cipher, patterns), lengths);
    }

    /// It ends once the last stage is done or any has failed.
    #[inline]
    pub(super) fn step(&mut self) -> Option<Ending> {
        let Outcome { result, output_bytes, .. } = self.unit.step(&mut self.spans)?;
        if result.is_err() || self.stage + 1 == self.stages.len() {
            return Some(result.map(|()| output_bytes));
        }
        self.start_stage(self.stage + 1, Span { bytes: output_bytes, ..self.spans.output });
        None
    }
}
