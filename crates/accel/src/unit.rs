//! One accelerator's worth of state, and the request that it is working on.

use crate::counter_mode::{CounterMode, Keystream};
use crate::deflate::Deflater;
use crate::gcm::{Open, Seal};
use crate::hash::Hash;
use crate::inflate::Inflater;
use crate::moving::Move;
use crate::pieces::Pieces;
use crate::search::Search;
use crate::transfer::{Position, Progress, Transfer};
use crate::{Buffers, Failure, Lengths, Operation, Outcome};

/// Does one request at a time, for any tenant. Nothing of one request shows in the next.
pub struct Unit {
    pieces: &'static Pieces,
    space: Vec<u8>,
    deflater: Option<Deflater>,
    inflater: Option<Inflater>,
    request: Option<Request>,
}

struct Request {
    job: Result<Job, Failure>,
    lengths: Lengths,
    at: Position,
}

/// A cipher's round keys take a kilobyte or more, and are boxed so that a job is cheap to move.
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
        Self { pieces, space: vec![0; pieces.space_bytes()], deflater: None, inflater: None, request: None }
    }

    /// A unit whose steps take tens of microseconds, and which is the faster for that. What it deflates is smaller
    /// too, and so not byte for byte what other units make. It has the states for those `operations` already.
    pub fn with_long_steps<'a>(operations: impl IntoIterator<Item = Operation<'a>>) -> Self {
        let mut unit = Self::of(&Pieces::LONG);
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
                Job::CounterMode(CounterMode::new(Keystream::new(key, counter)?, lengths)?)
            }
            Operation::AesGcmSeal { key, nonce } => Job::Seal(Box::new(Seal::new(key, nonce, lengths)?)),
            Operation::AesGcmOpen { key, nonce } => Job::Open(Box::new(Open::new(key, nonce, lengths)?)),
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
        let (transfer, space) =
            (&mut Transfer { buffers, lengths: *lengths, at, pieces: self.pieces }, &mut self.space);
        let progress = match job {
            Err(failure) => Err(*failure),
            Ok(Job::Deflate) => self.deflater.get_or_insert_default().step(transfer, space),
            Ok(Job::Inflate) => self.inflater.get_or_insert_default().step(transfer, space),
            Ok(Job::CounterMode(cipher)) => cipher.step(transfer, space),
            Ok(Job::Seal(seal)) => seal.step(transfer, space),
            Ok(Job::Open(open)) => open.step(transfer, space),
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
