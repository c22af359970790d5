//! The client's end.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::fence;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::thread::futex;

use super::descriptor::{Completion, Descriptor};
use super::layout::{CLOSING, DEPTH, Layout, SLEEPING, WAKES};
use super::{Closing, Opening, Refusal};
use crate::Mapping;

/// A node that is killed wakes nobody, so no sleep is longer than this.
const LONGEST_SLEEP: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

/// A request that is under way.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pair: usize,
}

struct Pair {
    /// The positions of the next completion, and of the next descriptor.
    head: u32,
    tail: u32,
    /// What was submitted with each descriptor.
    tags: [usize; DEPTH as usize],
}

/// One thread's handle on the file.
pub struct Client {
    pages: Mapping,
    layout: Layout,
    doorbell: OwnedFd,
    lifeline: OwnedFd,
    pairs: Vec<Pair>,
    next_pair: usize,
}

impl Client {
    /// Asks the node at the other end of `socket`.
    pub fn open(socket: BorrowedFd, opening: &Opening) -> Result<Self, (Refusal, String)> {
        let [file, doorbell, lifeline] = opening.ask(socket)?;
        let pages =
            Mapping::of_node(file, true).map_err(|it| (Refusal::Unavailable, format!("cannot map it: {it}")))?;
        let layout = Layout::read(&pages);
        let pairs = (0..layout.pairs).map(|_| Pair { head: 0, tail: 0, tags: [0; _] }).collect();
        Ok(Self { pages, layout, doorbell, lifeline, pairs, next_pair: 0 })
    }

    /// All of the file.
    pub fn pages(&self) -> &Mapping {
        &self.pages
    }

    /// Of that.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Puts a request in the next pair that has room, so that they spread over the workers. `None` if none has.
    #[inline]
    pub fn submit(&mut self, descriptor: &Descriptor, tag: usize) -> Option<Ticket> {
        let mut in_turn = (self.next_pair..self.pairs.len()).chain(0..self.next_pair);
        let pair = in_turn.find(|&pair| self.pairs[pair].tail.wrapping_sub(self.pairs[pair].head) < DEPTH)?;
        let Pair { tail, tags, .. } = &mut self.pairs[pair];
        self.pages.write(self.layout.descriptor(pair, *tail), &descriptor.encode());
        tags[(*tail % DEPTH) as usize] = tag;
        (*tail, self.next_pair) = (tail.wrapping_add(1), pair + 1);
        self.pages.u32_at(self.layout.tail(pair)).store(*tail, Release);
        self.ring(pair);
        Some(Ticket { pair })
    }

    /// Wakes that pair's worker, if it has ceased to look.
    #[inline]
    pub fn ring(&self, pair: usize) {
        // With the worker's fence between arming its bell and looking again, one of the two sees the other.
        fence(SeqCst);
        let bell = self.pages.u32_at(self.layout.bell(pair % self.layout.workers));
        if bell.load(Relaxed) != 0 && bell.swap(0, Relaxed) != 0 {
            rustix::io::write(&self.doorbell, &1u64.to_ne_bytes()).ok();
        }
    }

    /// The next completion of the pair that has this request, with its tag.
    #[inline]
    pub fn reap(&mut self, Ticket { pair }: Ticket) -> Option<(usize, Completion)> {
        let Pair { head, tags, .. } = self.pairs.get_mut(pair).filter(|pair| pair.head != pair.tail)?;
        let completion =
            Completion::decode(self.pages.u64_at(self.layout.completion(pair, *head)).load(Acquire), *head)?;
        let tag = tags[(*head % DEPTH) as usize];
        *head = head.wrapping_add(1);
        Some((tag, completion))
    }

    /// One for each pair.
    pub fn tickets(&self) -> impl Iterator<Item = Ticket> + use<> {
        (0..self.pairs.len()).map(|pair| Ticket { pair })
    }

    /// What the node has said.
    #[inline]
    pub fn closing(&self) -> Option<Closing> {
        match self.pages.u32_at(CLOSING).load(Acquire) {
            0 => None,
            1 => Some(Closing::Draining),
            3 => Some(Closing::Forged),
            _ => Some(Closing::Gone),
        }
    }

    /// Finds out whether the node has gone without a word, which takes a system call. [`closing`](Self::closing) then
    /// says so.
    pub fn check_node(&self) {
        let mut files = [PollFd::new(&self.lifeline, PollFlags::empty())];
        if rustix::event::poll(&mut files, Some(&Timespec::default())) == Ok(1) {
            self.pages.u32_at(CLOSING).fetch_max(Closing::Gone as u32, Relaxed);
        }
    }

    /// Has the node wake this client at its next completion. Look once more, and then sleep on what this gives.
    pub fn arm(&self) -> Wakes {
        let seen = self.pages.u32_at(WAKES).load(SeqCst);
        self.pages.u32_at(SLEEPING).store(1, SeqCst);
        fence(SeqCst);
        Wakes { pages: self.pages.clone(), seen }
    }
}

/// How often a client had been woken, at some moment.
pub struct Wakes {
    pages: Mapping,
    seen: u32,
}

impl Wakes {
    /// On any thread: until the client has been woken since then, or for a tenth of a second.
    pub fn sleep(self) {
        futex::wait(self.pages.u32_at(WAKES), futex::Flags::empty(), self.seen, Some(&LONGEST_SLEEP)).ok();
    }
}
