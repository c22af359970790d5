//! The node's end. It trusts nothing in the file, and no call loops on what is there.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, fence};
use std::sync::{Arc, OnceLock};

use rustix::event::{EventfdFlags, eventfd};
use rustix::thread::futex;

use super::descriptor::{Completion, Descriptor, Span};
use super::layout::{CLOSING, DEPTH, Layout, SLEEPING, WAKES};
use crate::Mapping;

/// A client sleeps on its own thread, or on one that stands in for its tasks. More would only hold up the worker.
const MAX_SLEEPERS: u32 = 2;

/// Why a client is to send no more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closing {
    /// The node is stopping, and finishes what it has.
    Draining = 1,
    /// The node has stopped, or the tenant no longer has this accelerator.
    Gone = 2,
    /// It has written a [`Forgery`].
    Forged = 3,
}

/// What no client that keeps to the rules writes.
pub type Forgery = &'static str;

/// One client's file, for all of the node's threads.
pub struct Session {
    pages: Mapping,
    layout: Layout,
    doorbell: OwnedFd,
    forgery: OnceLock<Forgery>,
    is_abandoned: AtomicBool,
}

impl Drop for Session {
    fn drop(&mut self) {
        if *self.is_abandoned.get_mut() {
            self.pages.discard_from(self.layout.buffers());
        }
    }
}

impl Session {
    /// Gives also the *lifeline*, a pipe that hangs up when the client has gone; and the files for the client.
    pub fn create(layout: Layout) -> io::Result<(Arc<Self>, OwnedFd, [OwnedFd; 3])> {
        let (pages, file) = Mapping::create("fairlane-queues", layout.buffers() + layout.buffer_bytes)?;
        layout.write(&pages);
        let (doorbell, (own, theirs)) = (eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?, io::pipe()?);
        let files = [file, doorbell.try_clone()?, theirs.into()];
        let (forgery, is_abandoned) = Default::default();
        Ok((Arc::new(Self { pages, layout, doorbell, forgery, is_abandoned }), own.into(), files))
    }

    /// All of the file.
    pub fn pages(&self) -> &Mapping {
        &self.pages
    }

    /// As the node made it.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// What wakes a worker that has [armed](Server::arm) it. Watch it for edges, and never read it.
    pub fn doorbell(&self) -> BorrowedFd<'_> {
        self.doorbell.as_fd()
    }

    /// The first that any worker has met.
    pub fn forgery(&self) -> Option<Forgery> {
        self.forgery.get().copied()
    }

    /// Tells the client.
    pub fn close(&self, closing: Closing) {
        self.pages.u32_at(CLOSING).fetch_max(closing as u32, Release);
        self.wake();
    }

    /// The client has hung up, or lost its rights. Its buffers are emptied with the last handle on this, since their pages
    /// may be billed to the node, and the client may keep the file.
    pub fn abandon(&self) {
        self.is_abandoned.store(true, Relaxed);
    }

    /// Wakes the client if it sleeps.
    #[inline]
    pub fn wake(&self) {
        // With the client's fence between setting the word and looking again, one of the two sees the other.
        fence(SeqCst);
        let sleeping = self.pages.u32_at(SLEEPING);
        if sleeping.load(Relaxed) != 0 && sleeping.swap(0, SeqCst) != 0 {
            self.pages.u32_at(WAKES).fetch_add(1, SeqCst);
            futex::wake(self.pages.u32_at(WAKES), futex::Flags::empty(), MAX_SLEEPERS).ok();
        }
    }
}

struct Place {
    pair: usize,
    /// The position of the next descriptor.
    head: u32,
    /// As it was when last read, and when that was.
    tail: u32,
    read_at: u64,
}

/// One worker's queue pairs of a session.
pub struct Server {
    session: Arc<Session>,
    worker: usize,
    places: Vec<Place>,
}

impl Server {
    /// For a worker that has had none of this session.
    pub fn new(session: &Arc<Session>, worker: usize) -> Self {
        let pairs = (worker..session.layout.pairs).step_by(session.layout.workers);
        let places = pairs.map(|pair| Place { pair, head: 0, tail: 0, read_at: 0 }).collect();
        Self { session: Arc::clone(session), worker, places }
    }

    /// Of which it is a part.
    pub fn session(&self) -> &Arc<Session> {
        &self.session
    }

    /// How many pairs it has.
    pub fn queues(&self) -> usize {
        self.places.len()
    }

    /// The next request of one of those, and when it was first seen. [`complete`](Self::complete) it before the next.
    /// A forgery closes the session, after which no worker finds a request in it.
    #[inline]
    pub fn take(&mut self, queue: usize, now: u64) -> Option<(Descriptor, u64)> {
        if self.session.forgery.get().is_some() {
            return None;
        }
        self.read(queue, now).unwrap_or_else(|forgery| {
            self.session.forgery.get_or_init(|| forgery);
            self.session.close(Closing::Forged);
            None
        })
    }

    #[inline]
    fn read(&mut self, queue: usize, now: u64) -> Result<Option<(Descriptor, u64)>, Forgery> {
        let (Session { pages, layout, .. }, place) = (&*self.session, &mut self.places[queue]);
        if place.head == place.tail {
            // Pairs with the client's release, before which it wrote the descriptors and their buffers.
            let tail = pages.u32_at(layout.tail(place.pair)).load(Acquire);
            match tail.wrapping_sub(place.head) {
                0 => return Ok(None),
                1..=DEPTH => (place.tail, place.read_at) = (tail, now),
                _ => return Err("a ring's index is out of range"),
            }
        }
        let mut encoded = [0; _];
        pages.read(layout.descriptor(place.pair, place.head), &mut encoded);
        // The client's cache has these lines, and they take as long to come as a short request does.
        if place.tail.wrapping_sub(place.head) > 1 {
            let next = layout.descriptor(place.pair, place.head.wrapping_add(1));
            [next, next + encoded.len() - 1].into_iter().for_each(|at| pages.prefetch(at));
        }
        pages.prefetch(layout.completion(place.pair, place.head));
        let descriptor = Descriptor::decode(&encoded).ok_or("a descriptor's key, nonce or flags make no sense")?;
        let is_inside = |span: Span| u64::from(span.offset) + u64::from(span.bytes) <= layout.buffer_bytes as u64;
        if ![descriptor.input, descriptor.associated, descriptor.output, descriptor.spare()].into_iter().all(is_inside)
        {
            Err("a descriptor reaches beyond its client's buffers")
        } else if descriptor.input.bytes.max(descriptor.associated.bytes) > Descriptor::MAX_INPUT_BYTES {
            Err("a descriptor has more input than any request may")
        } else {
            Ok(Some((descriptor, place.read_at)))
        }
    }

    /// Ends the request that was taken from that queue. [Wake](Session::wake) the client after one, or several.
    #[inline]
    pub fn complete(&mut self, queue: usize, completion: Completion) {
        let (Session { pages, layout, .. }, place) = (&*self.session, &mut self.places[queue]);
        // Pairs with the client's acquire, after which it reads the output.
        pages.u64_at(layout.completion(place.pair, place.head)).store(completion.encode(place.head), Release);
        place.head = place.head.wrapping_add(1);
    }

    /// Has the client ring the doorbell at its next request. Look at every queue once more before relying on that.
    pub fn arm(&self) {
        self.session.pages.u32_at(self.session.layout.bell(self.worker)).store(1, Relaxed);
        fence(SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_buffers_of_an_abandoned_session_are_freed_though_its_client_keeps_the_file() {
        let layout = Layout { workers: 1, pairs: 1, stages: 1, buffer_bytes: 1 << 20 };
        let kept_bytes = [false, true].map(|is_abandoned| {
            let (session, _, [file, ..]) = Session::create(layout).unwrap();
            session.pages().write(layout.buffers(), &vec![1; 1 << 20]);
            is_abandoned.then(|| session.abandon());
            drop(session);
            rustix::fs::fstat(file).unwrap().st_blocks * 512
        });
        assert!(kept_bytes[0] >= 1 << 20 && kept_bytes[1] <= 64 << 10, "{kept_bytes:?}");
    }
}
