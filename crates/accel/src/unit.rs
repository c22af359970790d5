//! One accelerator's worth of state, and the request that it is working on.

use zeroize::Zeroizing;

use crate::counter_mode::{CounterMode, Key};
use crate::deflate::Deflater;
use crate::gcm::{Open, Seal};
use crate::hash::Hash;
use crate::inflate::Inflater;
use crate::moving::Move;
use crate::pieces::Pieces;
use crate::search::Search;
use crate::transfer::{Position, Progress, Transfer};
use crate::{Buffers, Failure, Lengths, Operation, Outcome};

/// Copies and ciphers are quicker on whole cache lines.
const LINE_BYTES: usize = 64;

/// Does one request at a time, for any tenant. Nothing of one request shows in the next, and keys are wiped when dropped.
pub struct Unit {
    pieces: &'static Pieces,
    space: Zeroizing<Vec<u8>>,
    /// The last cipher's. To reuse it would show, in the time taken, that two tenants have one key.
    key: Option<Box<Key>>,
    is_of_one_tenant: bool,
    deflater: Option<Deflater>,
    inflater: Option<Inflater>,
    request: Option<Request>,
}

struct Request {
    job: Result<Job, Failure>,
    lengths: Lengths,
    at: Position,
}

/// Large states are boxed, so that a job is cheap to move.
enum Job {
    Deflate,
    Inflate,
    CounterMode(CounterMode),
    Seal(Box<Seal>),
    Open(Box<Open>),
    Hash(Box<Hash>),
    Search(Search),
    Move(Move),
}

impl Default for Unit {
    fn default() -> Self {
        Self::of(&Pieces::SHORT)
    }
}

impl Unit {
    /// The input of each block that a unit [with long steps](Self::with_long_steps) deflates.
    pub const LONG_DEFLATE_BYTES: u32 = Pieces::LONG.deflate as u32;

    fn of(pieces: &'static Pieces) -> Self {
        let (space, key) = (vec![0; LINE_BYTES + pieces.space_bytes()].into(), None);
        Self { pieces, space, key, is_of_one_tenant: false, deflater: None, inflater: None, request: None }
    }

    /// A unit for one tenant alone, whose steps take up to some 100 µs, and which is the faster for both. What it deflates
    /// is smaller too, and so not byte for byte what other units make. It has the states for those `operations` already.
    pub fn with_long_steps<'a>(operations: impl IntoIterator<Item = Operation<'a>>) -> Self {
        let mut unit = Self { is_of_one_tenant: true, ..Self::of(&Pieces::LONG) };
        operations.into_iter().for_each(|it| unit.start(it, Lengths { input: 0, associated: 0, output: 0 }));
        unit
    }

    /// A unit with its codec states already made. A default one makes each on first use, and the page faults of
    /// that take several steps' time.
    pub fn warm() -> Self {
        Self { deflater: Some(Deflater::default()), inflater: Some(Inflater::default()), ..Self::default() }
    }

    /// Begins a request, and abandons any that is under way.
    pub fn start(&mut self, operation: Operation<'_>, lengths: Lengths) {
        self.request = Some(Request { job: self.job(operation, lengths), lengths, at: Position::default() });
    }

    fn key(&mut self, bytes: &[u8]) -> Result<&mut Key, Failure> {
        let kept = self.key.take().filter(|key| self.is_of_one_tenant && key.is(bytes));
        Ok(self.key.insert(kept.map_or_else(|| Key::new(bytes), Ok)?))
    }

    fn job(&mut self, operation: Operation<'_>, lengths: Lengths) -> Result<Job, Failure> {
        Ok(match operation {
            Operation::Deflate => {
                self.deflater.get_or_insert_default().reset();
                Job::Deflate
            }
            Operation::Inflate => {
                self.inflater.get_or_insert_default().reset();
                Job::Inflate
            }
            Operation::AesCtr { key, counter } => {
                Job::CounterMode(self.key(key).and_then(|_| CounterMode::new(counter, lengths))?)
            }
            Operation::AesGcmSeal { key, nonce } => Job::Seal(Box::new(Seal::new(self.key(key)?, nonce, lengths)?)),
            Operation::AesGcmOpen { key, nonce } => Job::Open(Box::new(Open::new(self.key(key)?, nonce, lengths)?)),
            Operation::Sha3_512 => Job::Hash(Box::new(Hash::new(lengths)?)),
            Operation::Regex(patterns) => Job::Search(Search::new(patterns)),
            Operation::Read => Job::Move(Move::new(false, lengths)?),
            Operation::Copy => Job::Move(Move::new(true, lengths)?),
        })
    }

    /// Does a bounded part of the request. `None` asks to be called again.
    ///
    /// # Panics
    /// If no request is under way.
    pub fn step(&mut self, buffers: &mut impl Buffers) -> Option<Outcome> {
        self.advance(buffers)
    }

    /// Not generic, so that the codecs are compiled once, here.
    fn advance(&mut self, buffers: &mut dyn Buffers) -> Option<Outcome> {
        let Request { job, lengths, at } = self.request.as_mut().expect("a step follows a start");
        let transfer = &mut Transfer { buffers, lengths: *lengths, at, pieces: self.pieces };
        let start = self.space.as_ptr().align_offset(LINE_BYTES).min(LINE_BYTES);
        let space = &mut self.space[start..];
        let key = || self.key.as_deref().expect("a cipher starts with a key");
        let progress = match job {
            Err(failure) => Err(*failure),
            Ok(Job::Deflate) => self.deflater.get_or_insert_default().step(transfer, space),
            Ok(Job::Inflate) => self.inflater.get_or_insert_default().step(transfer, space),
            Ok(Job::CounterMode(cipher)) => cipher.step(key(), transfer, space),
            Ok(Job::Seal(seal)) => seal.step(key(), transfer, space),
            Ok(Job::Open(open)) => open.step(key(), transfer, space),
            Ok(Job::Hash(hash)) => hash.step(transfer, space),
            Ok(Job::Search(search)) => search.step(transfer, space),
            Ok(Job::Move(moving)) => moving.step(transfer, space),
        };
        if progress == Ok(Progress::More) {
            return None;
        }
        let mut outcome = transfer.outcome(progress.map(drop));
        if let Ok(Job::Inflate) = job {
            outcome.work_bytes = outcome.work_bytes.max(at.output);
        }
        self.request = None;
        Some(outcome)
    }
}
