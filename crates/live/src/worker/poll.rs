//! Which queue to ask next. Those that have had frames lately are *hot*, and asked in turn. The rest are watched by
//! Linux, so that they cost nothing and the worker can sleep.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;

use rustc_hash::FxHashSet;
use rustix::event::epoll::{self, EventData, EventFlags};

use crate::port::Port;

/// A queue that has been empty for so long is asked to signal; and a little later, when it surely will, left alone.
const SPIN_NS: u64 = 200_000;
const GRACE_NS: u64 = 50_000;
const BELL: u64 = u64::MAX;

/// A port, and a place among the worker's queues of it.
pub(super) type QueueId = (usize, usize);

struct Hot {
    id: QueueId,
    /// When it had its last frame, or was asked to signal.
    since: u64,
    is_asleep: bool,
    can_signal: bool,
}

pub(crate) struct Poll {
    epoll: OwnedFd,
    hot: Vec<Hot>,
    cold: FxHashSet<QueueId>,
    current: usize,
}

impl Poll {
    /// A write to `bell` ends a sleep.
    pub(crate) fn new(bell: BorrowedFd) -> io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        epoll::add(&epoll, bell, EventData::new_u64(BELL), EventFlags::IN | EventFlags::ET)?;
        Ok(Self { epoll, hot: Vec::new(), cold: FxHashSet::default(), current: 0 })
    }

    /// The queues of `port` were `old`, and are `new`.
    pub(super) fn replace(&mut self, port: usize, old: &[Box<dyn Port>], new: &[Box<dyn Port>], now: u64) {
        for (index, queue) in old.iter().enumerate() {
            queue.waker().and_then(|waker| epoll::delete(&self.epoll, waker).ok());
            self.cold.remove(&(port, index));
        }
        self.hot.retain(|hot| hot.id.0 != port);
        for (index, queue) in new.iter().enumerate() {
            let (data, flags) =
                (EventData::new_u64((port as u64) << 32 | index as u64), EventFlags::IN | EventFlags::ET);
            let can_signal = queue.waker().is_some_and(|waker| epoll::add(&self.epoll, waker, data, flags).is_ok());
            self.hot.push(Hot { id: (port, index), since: now, is_asleep: false, can_signal });
        }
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

    /// What came of asking that `queue`.
    #[inline(always)]
    pub(super) fn note(&mut self, queue: &mut dyn Port, had_frames: bool, now: u64) {
        let hot = &mut self.hot[self.current];
        if had_frames || !hot.is_asleep && hot.can_signal && now > hot.since + SPIN_NS {
            if hot.is_asleep == had_frames {
                queue.set_asleep(!had_frames);
            }
            (hot.since, hot.is_asleep) = (now, !had_frames);
        } else if hot.is_asleep && now > hot.since + GRACE_NS {
            self.cold.insert(self.hot.swap_remove(self.current).id);
        }
    }

    /// Makes the cold queues that have signalled hot, after sleeping for up to `timeout` until one has.
    pub(super) fn look(&mut self, timeout: Duration, now: impl FnOnce() -> u64) {
        if self.cold.is_empty() && timeout.is_zero() {
            return;
        }
        // Every Linux can wait for whole milliseconds.
        let timeout = Duration::from_millis(timeout.as_nanos().div_ceil(1_000_000).min(1 << 30) as u64).try_into().ok();
        let mut events = [MaybeUninit::uninit(); 256];
        let Ok((events, _)) = epoll::wait(&self.epoll, &mut events, timeout.as_ref()) else { return };
        let ids = events.iter().map(|event| event.data.u64()).map(|data| ((data >> 32) as usize, data as u32 as usize));
        let since = now();
        let woken = ids.filter(|id| self.cold.remove(id));
        self.hot.extend(woken.map(|id| Hot { id, since, is_asleep: true, can_signal: true }));
    }
}
