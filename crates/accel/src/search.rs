//! A search for a tenant's patterns: one table look-up a byte, whatever the patterns and the input.

use crate::automaton::{Entry, Next};
use crate::transfer::{Progress, Transfer};
use crate::{Failure, Patterns};

pub(crate) struct Search {
    patterns: Patterns,
    state: Entry,
}

impl Search {
    pub fn new(patterns: &Patterns) -> Self {
        Self { patterns: patterns.clone(), state: Entry::START }
    }

    pub fn step(&mut self, transfer: &mut Transfer, space: &mut [u8]) -> Result<Progress, Failure> {
        let Some(automaton) = self.patterns.automaton() else { return Ok(Progress::Done) };
        let piece = transfer.peek(&mut space[..transfer.pieces.search]);
        let mut state = self.state;
        // A match shows one byte late, as `$` and `\b` depend on what follows it.
        for (end, &byte) in (transfer.at.input..transfer.lengths.input).zip(&*piece) {
            state = automaton.after(state, byte);
            if state.meaning() != Next::Scan {
                transfer.at.input = end + 1;
                return report(state, end, transfer);
            }
        }
        self.state = state;
        transfer.at.input += piece.len() as u32;
        if transfer.input_left() > 0 {
            return Ok(Progress::More);
        }
        report(automaton.at_end(state), transfer.lengths.input, transfer)
    }
}

fn report(state: Entry, end: u32, transfer: &mut Transfer) -> Result<Progress, Failure> {
    if let Next::Match { pattern } = state.meaning() {
        transfer.write([u32::from(pattern).to_le_bytes(), end.to_le_bytes()].as_flattened())?;
    }
    Ok(Progress::Done)
}
