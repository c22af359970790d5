//! Which queue to ask next. Those that have had frames lately are *hot*, and asked in turn. The rest are watched by
//! Linux, so that they cost nothing and the worker can sleep.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;

use fairlane_shm::queues::{Closing, Session};
use rustc_hash::FxHashSet;
use rustix::event::epoll::{self, EventData, EventFlags};

use crate::port::Port;

/// A queue that has been empty for so long is asked to signal; and a little later, when it surely will, left alone.
const SPIN_NS: u64 = 200_000;
const GRACE_NS: u64 = 50_000;
const BUSY_FRAMES: usize = 8;
const BELL: u64 = u64::MAX;
/// In place of a port, for the doorbell of a client of accelerators. Its lane is in place of the queue.
const CLIENT: usize = u32::MAX as usize - 1;

/// A port, and a place among the worker's queues of it.
pub(super) type QueueId = (usize, usize);

fn event_data(id: QueueId) -> EventData {
    EventData::new_u64((id.0 as u64) << 32 | id.1 as u64)
}

struct Hot {
    id: QueueId,
    /// When it had its last frame, or was asked to signal.
    since: u64,
    is_asleep: bool,
    /// Being watched slows each of its frames down, so a busy queue is not.
    is_watched: bool,
}

pub(crate) struct Poll {
    epoll: OwnedFd,
    hot: Vec<Hot>,
    cold: FxHashSet<QueueId>,
    current: usize,
    /// How many clients it watches, and the lanes of those that have rung.
    clients: usize,
    pub(super) rung: Vec<usize>,
}

impl Poll {
    /// A write to `bell` ends a sleep.
    pub(crate) fn new(bell: BorrowedFd) -> io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        epoll::add(&epoll, bell, EventData::new_u64(BELL), EventFlags::IN | EventFlags::ET)?;
        Ok(Self { epoll, hot: Vec::new(), cold: FxHashSet::default(), current: 0, clients: 0, rung: Vec::new() })
    }

    /// One that cannot be watched is told so, rather than left to wait.
    pub(super) fn watch_client(&mut self, session: &Session, lane: usize) {
        match epoll::add(&self.epoll, session.doorbell(), event_data((CLIENT, lane)), EventFlags::IN | EventFlags::ET) {
            Ok(()) => self.clients += 1,
            Err(_) => session.close(Closing::Gone),
        }
    }

    pub(super) fn forget_client(&mut self, session: &Session) {
        self.clients -= usize::from(epoll::delete(&self.epoll, session.doorbell()).is_ok());
    }

    /// The queues of `port` were `old`, and it now has so many `new` ones.
    pub(super) fn replace(&mut self, port: usize, old: &[Box<dyn Port>], new: usize, now: u64) {
        for (index, queue) in old.iter().enumerate() {
            queue.waker().and_then(|waker| epoll::delete(&self.epoll, waker).ok());
            self.cold.remove(&(port, index));
        }
        self.hot.retain(|hot| hot.id.0 != port);
        self.hot.extend((0..new).map(|index| Hot {
            id: (port, index),
            since: now,
            is_asleep: false,
            is_watched: false,
        }));
    }

    #[inline(always)]
    pub(super) fn hot_queues(&self) -> usize {
        self.hot.len()
    }

    #[inline(always)]
    pub(super) fn next(&mut self) -> Option<QueueId> {
        self.current = if self.current + 1 < self.hot.len() { self.current + 1 } else { 0 };
        self.hot.get(self.current).map(|hot| hot.id)
    }

    /// That `queue` had so many `frames`.
    #[inline(always)]
    pub(super) fn note(&mut self, queue: &mut dyn Port, frames: usize, now: u64) {
        let hot = &mut self.hot[self.current];
        if frames > 0 {
            hot.since = now;
            if std::mem::take(&mut hot.is_asleep) {
                queue.set_asleep(false);
            }
            if frames >= BUSY_FRAMES && std::mem::take(&mut hot.is_watched) {
                queue.waker().and_then(|waker| epoll::delete(&self.epoll, waker).ok());
            }
        } else if now > hot.since + if hot.is_asleep { GRACE_NS } else { SPIN_NS } {
            self.cool(queue, now);
        }
    }

    /// A queue that cannot be watched stays hot.
    #[cold]
    fn cool(&mut self, queue: &mut dyn Port, now: u64) {
        let hot = &mut self.hot[self.current];
        if hot.is_asleep {
            self.cold.insert(self.hot.swap_remove(self.current).id);
            return;
        }
        let (data, flags) = (event_data(hot.id), EventFlags::IN | EventFlags::ET);
        hot.is_watched =
            hot.is_watched || queue.waker().is_some_and(|it| epoll::add(&self.epoll, it, data, flags).is_ok());
        (hot.since, hot.is_asleep) = (now, hot.is_watched);
        queue.set_asleep(hot.is_asleep);
    }

    /// Makes the cold queues that have signalled hot, after sleeping for up to `timeout` until one has.
    pub(super) fn look(&mut self, timeout: Duration, now: impl FnOnce() -> u64) {
        if self.cold.is_empty() && self.clients == 0 && timeout.is_zero() {
            return;
        }
        // Every Linux can wait for whole milliseconds.
        let timeout = Duration::from_millis(timeout.as_nanos().div_ceil(1_000_000).min(1 << 30) as u64).try_into().ok();
        let mut events = [MaybeUninit::uninit(); 256];
        let Ok((events, _)) = epoll::wait(&self.epoll, &mut events, timeout.as_ref()) else { return };
        let ids = events.iter().map(|event| event.data.u64()).map(|data| ((data >> 32) as usize, data as u32 as usize));
        self.rung.extend(ids.clone().filter(|id| id.0 == CLIENT).map(|id| id.1));
        let since = now();
        let woken = ids.filter(|id| self.cold.remove(id));
        self.hot.extend(woken.map(|id| Hot { id, since, is_asleep: true, is_watched: true }));
    }
}
