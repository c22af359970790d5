//! What an accelerator's requests share: the queue pairs, the memory, and a record of those that are under way.

use std::cell::{OnceCell, RefCell};
use std::task::Waker;

use fairlane_shm::Mapping;
use fairlane_shm::pool::Failure;
use fairlane_shm::queues::{Client, Closing, Completion, Descriptor, Layout, Ticket, Wakes};
use slab::Slab;

use super::arena::{Arena, Block};
use super::watcher::Watcher;
use crate::{Error, Result};

enum Flight {
    Awaited,
    Landed(Completion),
    /// Its request was dropped, and the node may still use these.
    Abandoned([Block; 2]),
}

/// A request's claim to its completion.
#[derive(Clone, Copy)]
pub(super) struct Receipt(Ticket, usize);

struct State {
    client: Client,
    arena: Arena,
    flights: Slab<Flight>,
}

impl State {
    /// Says whether there was a completion.
    #[inline]
    fn reap(&mut self, ticket: Ticket) -> bool {
        let Some((flight, completion)) = self.client.reap(ticket) else { return false };
        if let Flight::Abandoned(blocks) = std::mem::replace(&mut self.flights[flight], Flight::Landed(completion)) {
            self.flights.remove(flight);
            blocks.into_iter().for_each(|block| self.arena.give_back(block));
        }
        true
    }

    /// Tries `attempt` again, if it fails, with all that completions give back.
    #[inline]
    fn persist<T>(&mut self, attempt: impl Fn(&mut Self) -> Option<T>) -> Option<T> {
        attempt(self).or_else(|| {
            self.client.tickets().for_each(|ticket| while self.reap(ticket) {});
            attempt(self)
        })
    }
}

pub(super) struct Queues {
    name: Box<str>,
    pub(super) pages: Mapping,
    pub(super) layout: Layout,
    state: RefCell<State>,
    watcher: OnceCell<Watcher>,
}

impl Queues {
    pub(super) fn new(name: &str, client: Client) -> Self {
        let (pages, layout) = (client.pages().clone(), client.layout());
        let state = State { client, arena: Arena::new(layout.buffer_bytes), flights: Slab::new() };
        Self { name: name.into(), pages, layout, state: state.into(), watcher: OnceCell::new() }
    }

    pub(super) fn error(&self, failure: Failure, why: impl std::fmt::Display) -> Error {
        super::error(&self.name, failure, why)
    }

    fn closed(&self, failure: Failure, closing: Closing) -> Error {
        let why = match closing {
            Closing::Draining => "the node is stopping",
            Closing::Gone => "the node has stopped, or the tenant no longer has it",
            Closing::Forged => "the node has closed it, since its rings were written over",
        };
        self.error(failure, why)
    }

    pub(super) fn take(&self, bytes: usize) -> Result<Block> {
        let memory = self.layout.buffer_bytes;
        self.state.borrow_mut().persist(|state| state.arena.take(bytes)).ok_or_else(|| match bytes > memory {
            true => {
                self.error(Failure::TooLarge, format_args!("it was opened with {memory} bytes, and {bytes} are needed"))
            }
            false => self.error(Failure::Busy, "other requests have the memory that it was opened with"),
        })
    }

    /// The blocks come back once the node has done with them.
    pub(super) fn give_back(&self, blocks: [Block; 2], receipt: Option<Receipt>) {
        let state = &mut *self.state.borrow_mut();
        match receipt {
            Some(Receipt(_, flight)) if matches!(state.flights[flight], Flight::Awaited) => {
                state.flights[flight] = Flight::Abandoned(blocks);
            }
            _ => {
                receipt.map(|Receipt(_, flight)| state.flights.remove(flight));
                blocks.into_iter().for_each(|block| state.arena.give_back(block));
            }
        }
    }

    #[inline]
    pub(super) fn submit(&self, descriptor: &Descriptor) -> Result<Receipt> {
        let state = &mut *self.state.borrow_mut();
        if let Some(closing) = state.client.closing() {
            return Err(self.closed(Failure::Unavailable, closing));
        }
        let ticket = state.persist(|state| state.client.submit(descriptor, state.flights.vacant_key()));
        let ticket = ticket.ok_or_else(|| self.error(Failure::Busy, "all of its queue pairs are full"))?;
        Ok(Receipt(ticket, state.flights.insert(Flight::Awaited)))
    }

    /// A receipt that has given its completion is spent. After an error, none will come.
    #[inline]
    pub(super) fn collect(&self, Receipt(ticket, flight): Receipt) -> Result<Option<Completion>> {
        let state = &mut *self.state.borrow_mut();
        // This is read first, so that no completion from before it is missed.
        let closing = state.client.closing().filter(|&closing| closing != Closing::Draining);
        loop {
            if let Flight::Landed(completion) = state.flights[flight] {
                state.flights.remove(flight);
                return Ok(Some(completion));
            } else if !state.reap(ticket) {
                return closing.map_or(Ok(None), |closing| Err(self.closed(Failure::Died, closing)));
            }
        }
    }

    /// Prepares to sleep. Look for the completion once more after this.
    pub(super) fn arm(&self) -> Wakes {
        let client = &self.state.borrow().client;
        client.check_node();
        client.arm()
    }

    /// Has a task woken in place of a sleep.
    pub(super) fn watch(&self, wakes: Wakes, waker: &Waker) -> Result<()> {
        if self.watcher.get().is_none() {
            let failed = |cause| self.error(Failure::Failed, format_args!("cannot start a thread: {cause}"));
            self.watcher.set(Watcher::start().map_err(failed)?).ok();
        }
        self.watcher.get().inspect(|watcher| watcher.watch(wakes, waker.clone()));
        Ok(())
    }
}
