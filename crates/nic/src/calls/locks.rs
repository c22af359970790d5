//! Locks are words in the tenant's memory. A run remembers those that it holds, so that a fault can free them.

use fairlane_kernel::{Cause, Hart};
use fairlane_report::EventKind;

use super::Effect;
use crate::Violation;

/// A run that holds more than this forgets the oldest.
const MAX_HELD: usize = 1024;
/// The offset of `num_readers`.
const READERS: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Hold {
    Exclusive,
    Shared,
}

/// The locks that one run holds.
#[derive(Default)]
pub struct Locks {
    held: Vec<(u32, Hold)>,
    /// It has counted itself as this lock's first reader, and waits for the writer.
    first_reader_of: Option<u32>,
}

/// Changes a word, and gives what it was.
fn update(hart: &mut Hart, address: u32, change: impl Fn(u32) -> u32) -> Result<u32, Violation> {
    if !address.is_multiple_of(4) {
        return Err(Violation::Instruction(Cause::Misaligned { address }));
    }
    let denied = || Violation::Range { call: "a lock", kind: EventKind::MemoryFault, address, bytes: 4 };
    hart.update(address, change).ok_or_else(denied)
}

impl Locks {
    fn acquire(&mut self, hart: &mut Hart, lock: u32, hold: Hold) -> Result<bool, Violation> {
        let taken = update(hart, lock, |word| word | 1)? == 0;
        if taken {
            self.remember(lock, hold);
        }
        Ok(taken)
    }

    fn remember(&mut self, lock: u32, hold: Hold) {
        if self.held.len() == MAX_HELD {
            self.held.remove(0);
        }
        self.held.push((lock, hold));
    }

    fn forget(&mut self, lock: u32, hold: Hold) {
        if let Some(at) = self.held.iter().rposition(|&held| held == (lock, hold)) {
            self.held.remove(at);
        }
    }

    pub(super) fn lock(&mut self, hart: &mut Hart, lock: u32) -> Result<Effect, Violation> {
        Ok(Effect::Atomic { address: lock, again: !self.acquire(hart, lock, Hold::Exclusive)? })
    }

    pub(super) fn try_lock(&mut self, hart: &mut Hart, lock: u32) -> Result<Effect, Violation> {
        let taken = self.acquire(hart, lock, Hold::Exclusive)?;
        hart.set_result(taken.into());
        Ok(Effect::Atomic { address: lock, again: false })
    }

    pub(super) fn unlock(&mut self, hart: &mut Hart, lock: u32) -> Result<Effect, Violation> {
        update(hart, lock, |_| 0)?;
        self.forget(lock, Hold::Exclusive);
        Ok(Effect::Atomic { address: lock, again: false })
    }

    pub(super) fn read_lock(&mut self, hart: &mut Hart, lock: u32) -> Result<Effect, Violation> {
        if self.first_reader_of.is_none()
            && update(hart, lock.wrapping_add(READERS), |readers| readers.wrapping_add(1))? != 0
        {
            self.remember(lock, Hold::Shared);
        } else {
            self.first_reader_of = Some(lock);
            if self.acquire(hart, lock, Hold::Shared)? {
                self.first_reader_of = None;
            }
        }
        Ok(Effect::Atomic { address: lock, again: self.first_reader_of.is_some() })
    }

    pub(super) fn read_unlock(&mut self, hart: &mut Hart, lock: u32) -> Result<Effect, Violation> {
        if update(hart, lock.wrapping_add(READERS), |readers| readers.wrapping_sub(1))? == 1 {
            update(hart, lock, |_| 0)?;
        }
        self.forget(lock, Hold::Shared);
        Ok(Effect::Atomic { address: lock, again: false })
    }

    /// Frees what a run that has faulted holds. A lock that cannot be written was never held, so errors are moot.
    pub fn abandon(&mut self, hart: &mut Hart) {
        if let Some(lock) = self.first_reader_of.take() {
            update(hart, lock.wrapping_add(READERS), |readers| readers.wrapping_sub(1)).ok();
        }
        for (lock, hold) in std::mem::take(&mut self.held) {
            if hold == Hold::Shared { self.read_unlock(hart, lock) } else { self.unlock(hart, lock) }.ok();
        }
    }

    /// A run that returns may leave a lock for another to free.
    #[inline]
    pub fn clear(&mut self) {
        self.held.clear();
    }
}
