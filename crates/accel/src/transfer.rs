//! The way through a request's buffers. Every copy to or from the tenant is kept within bounds here.
//!
//! A step works on copies, in its unit's *space*. It uses only the part of that which it has just filled, so nothing
//! of one request shows in the next.

use crate::pieces::Pieces;
use crate::{Buffers, Failure, Lengths, Outcome};

/// How far a request has come in each of its buffers.
#[derive(Clone, Copy, Default)]
pub(crate) struct Position {
    pub input: u32,
    pub associated: u32,
    pub output: u32,
}

/// A request's buffers, for the length of one step.
pub(crate) struct Transfer<'a> {
    pub buffers: &'a mut dyn Buffers,
    pub lengths: Lengths,
    pub at: &'a mut Position,
    pub pieces: &'static Pieces,
}

impl Transfer<'_> {
    pub fn input_left(&self) -> usize {
        (self.lengths.input - self.at.input) as usize
    }

    pub fn associated_left(&self) -> usize {
        (self.lengths.associated - self.at.associated) as usize
    }

    pub fn room(&self) -> usize {
        (self.lengths.output - self.at.output) as usize
    }

    /// As much of the coming input as fits in `space`, without moving past it.
    pub fn peek<'s>(&mut self, space: &'s mut [u8]) -> &'s mut [u8] {
        let piece = front(space, self.input_left());
        if !piece.is_empty() {
            self.buffers.read_input(self.at.input, piece);
        }
        piece
    }

    pub fn read<'s>(&mut self, space: &'s mut [u8]) -> &'s mut [u8] {
        let piece = self.peek(space);
        self.at.input += piece.len() as u32;
        piece
    }

    pub fn read_associated<'s>(&mut self, space: &'s mut [u8]) -> &'s mut [u8] {
        let piece = front(space, self.associated_left());
        if !piece.is_empty() {
            self.buffers.read_associated(self.at.associated, piece);
        }
        self.at.associated += piece.len() as u32;
        piece
    }

    /// Appends all of `bytes` to the output, or none.
    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        if bytes.len() > self.room() {
            return Err(Failure::NoRoom);
        }
        if !bytes.is_empty() {
            self.buffers.write_output(self.at.output, bytes);
        }
        self.at.output += bytes.len() as u32;
        Ok(())
    }

    /// XORs the coming input into `bytes`, and appends the result to an output that is as long as the input so far.
    pub fn pass_through(&mut self, bytes: &mut [u8]) -> Result<(), Failure> {
        if bytes.len() > self.room().min(self.input_left()) {
            return Err(Failure::NoRoom);
        }
        if !bytes.is_empty() {
            self.buffers.pass_through(self.at.input, bytes);
        }
        self.at.input += bytes.len() as u32;
        self.at.output = self.at.input;
        Ok(())
    }

    /// The outcome of a request whose work is what it has read.
    pub fn outcome(&self, result: Result<(), Failure>) -> Outcome {
        Outcome {
            result,
            output_bytes: if result.is_ok() { self.at.output } else { 0 },
            work_bytes: self.at.input.saturating_add(self.at.associated),
        }
    }
}

/// The start of `space`, up to `most` bytes.
pub(crate) fn front(space: &mut [u8], most: usize) -> &mut [u8] {
    let length = space.len().min(most);
    &mut space[..length]
}

/// Whether a step was its request's last.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Progress {
    More,
    Done,
}

impl Progress {
    pub fn done_if(done: bool) -> Self {
        if done { Self::Done } else { Self::More }
    }
}
