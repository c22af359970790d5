//! The loop of a replica: take what has come, run what is ready, wake those that were sent to, and wait.

mod tasks;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{self, Poll, Waker};

use fairlane_shm::Mapping;
use fairlane_shm::pool::{self, CHANNEL_VARIABLE, Context, Endpoint, Event, Request};
use slab::Slab;

pub(crate) use self::tasks::Signal;
use self::tasks::{Serving, Tasks};
use crate::calling::Mailbox;
use crate::time::Timers;
use crate::{Error, Result, raw};

/// Tasks run for so long before receivers are woken. One wake-up then serves a batch of messages.
const BATCH_NS: u64 = 50_000;
/// The messages that a task sends before it lets others run.
const SENDS_IN_A_TURN: u32 = 64;
/// How often a replica that is to end looks for a message that was about to reach it.
const DRAIN_NS: u64 = 1_000_000;

/// How often a replica that polls looks for messages before it offers its CPU to others.
const LOOKS_IN_A_ROW: u32 = 256;
/// If that offer takes longer, somebody took it; and the CPU then counts as shared for so many more.
const LONE_YIELD_NS: u64 = 3_000;
const CROWDED_YIELDS: u8 = 16;

thread_local! {
    static CURRENT: Cell<Option<&'static Runtime>> = const { Cell::new(None) };
}

type Dispatch = Box<dyn Fn(&'static Runtime, Request)>;

/// Nothing in it is borrowed while a tenant's code runs.
pub(crate) struct Runtime {
    pub(crate) endpoint: RefCell<Endpoint<usize>>,
    pub(crate) pages: Mapping,
    pub(crate) mailboxes: RefCell<Slab<Mailbox>>,
    /// What `serve` does with a request. Without that, it waits in the inbox for one of the receivers.
    pub(crate) dispatch: OnceCell<Dispatch>,
    pub(crate) inbox: RefCell<VecDeque<Request>>,
    pub(crate) receivers: RefCell<Vec<Waker>>,
    /// The requests that have left the inbox and are not over.
    pub(crate) unanswered: Cell<usize>,
    /// Of the task that runs.
    pub(crate) serving: RefCell<Serving>,
    pub(crate) timers: RefCell<Timers>,
    /// As of the start of that task's turn.
    pub(crate) now: Cell<u64>,
    tasks: RefCell<Tasks>,
    sends: Cell<u32>,
    spin_ns: u64,
    /// The offers of the CPU that follow each other without a pause.
    crowded: Cell<u8>,
}

/// Joins the node, and runs `main`. The node takes the function to be ready from here on, so set up before this.
///
/// It returns once `main` has, every request that was received has been answered, and all that was sent has left.
/// A process does this once.
pub fn run<T>(main: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime: &Runtime = Box::leak(Box::new(Runtime::join()?));
    CURRENT.set(Some(runtime));
    let (mut main, mut outcome) = (pin!(main), None);
    runtime.tasks.borrow_mut().add(None, None);
    let mut now = pool::now();
    loop {
        runtime.gather(now);
        runtime.run_ready(main.as_mut(), &mut outcome);
        let is_done = runtime.unanswered.get() == 0 && !runtime.endpoint.borrow().has_backlog();
        if is_done && let Some(outcome) = outcome {
            return outcome;
        }
        now = runtime.wait();
    }
}

/// Runs `work` beside this task, for the same request. If it panics, the rest of the replica goes on.
#[inline]
pub fn spawn(work: impl Future<Output = ()> + 'static) {
    let runtime = Runtime::current();
    runtime.start(runtime.serving.borrow().clone(), work);
}

/// The socket to the node.
pub fn channel() -> Result<BorrowedFd<'static>> {
    std::env::var(CHANNEL_VARIABLE).ok().and_then(|number| number.parse().ok()).map(raw::channel).ok_or_else(|| {
        Error::new("this is a Fairlane function: name it in a scenario's `command`, and run `fairlane serve`")
    })
}

impl Runtime {
    fn join() -> Result<Self> {
        static HAS_JOINED: AtomicBool = AtomicBool::new(false);
        let channel = channel()?;
        if HAS_JOINED.swap(true, Ordering::Relaxed) {
            return Err(Error::new("a process calls `serve` or `run` once"));
        }
        let _alone = crate::accelerator::CHANNEL.lock();
        let (endpoint, terms) =
            pool::join(channel).map_err(|cause| Error::new(format!("cannot join the node: {cause}")))?;
        let (mailboxes, dispatch, inbox, receivers, unanswered, serving, timers, now, sends, crowded) =
            Default::default();
        Ok(Self {
            pages: endpoint.pages().clone(),
            tasks: Tasks::new(endpoint.alarm()).into(),
            endpoint: endpoint.into(),
            spin_ns: 1000 * u64::from(terms.spin_us),
            mailboxes,
            dispatch,
            inbox,
            receivers,
            unanswered,
            serving,
            timers,
            now,
            sends,
            crowded,
        })
    }

    #[inline]
    fn of_thread() -> Option<&'static Self> {
        CURRENT.get()
    }

    #[inline]
    pub(crate) fn current() -> &'static Self {
        Self::of_thread().expect("this works only within `serve` or `run`, on the thread that called that")
    }

    /// Of the request that the running task works for.
    #[inline]
    pub(crate) fn context(&self) -> Context {
        self.serving.borrow().as_ref().map(|context| context.get()).unwrap_or_default()
    }

    #[inline]
    pub(crate) fn start(&self, serving: Serving, work: impl Future<Output = ()> + 'static) {
        self.tasks.borrow_mut().add(Some(Box::pin(work)), serving);
    }

    /// Counts a send.
    #[inline]
    pub(crate) fn is_turn_over(&self) -> bool {
        self.sends.replace(self.sends.get() + 1) >= SENDS_IN_A_TURN
    }

    #[inline]
    fn publish(&self) {
        self.endpoint.borrow().publish(self.inbox.borrow().len() + self.unanswered.get());
    }

    fn gather(&'static self, now: u64) {
        self.now.set(now);
        self.endpoint.borrow_mut().gather(now);
        while let Some(event) = { self.endpoint.borrow_mut().next_event() } {
            match event {
                Event::Request(request) if let Some(dispatch) = self.dispatch.get() => dispatch(self, request),
                Event::Request(request) => self.inbox.borrow_mut().push_back(request),
                Event::Answer(mailbox, answer) => self.deliver(mailbox, answer),
                Event::Wanted(_) | Event::Forged(_) => {}
            }
        }
        if !self.inbox.borrow().is_empty() || self.endpoint.borrow().is_draining() {
            while let Some(waker) = { self.receivers.borrow_mut().pop() } {
                waker.wake();
            }
        }
        while let Some(waker) = { self.timers.borrow_mut().pop(now) } {
            waker.wake();
        }
        self.publish();
    }

    #[inline]
    fn deliver(&self, mailbox: usize, answer: pool::Answer) {
        let before = std::mem::replace(&mut self.mailboxes.borrow_mut()[mailbox], Mailbox::Full(answer));
        if let Mailbox::Empty(waker) = before {
            waker.into_iter().for_each(Waker::wake);
        } else if let Mailbox::Full(answer) = self.mailboxes.borrow_mut().remove(mailbox) {
            self.endpoint.borrow_mut().discard(answer);
        }
    }

    /// Until none is ready, or it is time to wake receivers and look for more messages.
    fn run_ready<T>(&self, mut main: Pin<&mut impl Future<Output = T>>, outcome: &mut Option<T>) {
        let end = self.now.get() + BATCH_NS;
        while let Some((place, waker, mut work, serving)) = { self.tasks.borrow_mut().take() } {
            let mut task = task::Context::from_waker(&waker);
            self.serving.replace(serving);
            self.sends.set(0);
            let is_over = match &mut work {
                Some(work) => {
                    !matches!(catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(&mut task))), Ok(Poll::Pending))
                }
                None => main.as_mut().poll(&mut task).map(|it| *outcome = Some(it)).is_ready(),
            };
            let rest = Some((work, self.serving.take())).filter(|_| !is_over);
            self.tasks.borrow_mut().put(place, rest);
            if !self.tasks.borrow().ready.is_empty() {
                self.now.set(pool::now());
                if self.now.get() >= end {
                    break;
                }
            }
        }
        self.publish();
        self.endpoint.borrow_mut().wake_receivers();
    }

    /// Until there may be something to do. Gives the time.
    fn wait(&self) -> u64 {
        let (mut endpoint, mut tasks, mut now) = (self.endpoint.borrow_mut(), self.tasks.borrow_mut(), pool::now());
        if tasks.any_ready() || endpoint.has_news() {
            return now;
        }
        let due = [endpoint.due(now), self.timers.borrow().due(), endpoint.is_draining().then_some(now + DRAIN_NS)];
        let due = due.into_iter().flatten().min();
        let spin_end = due.unwrap_or(u64::MAX).min(now + self.spin_ns);
        while now < spin_end {
            // Where others want the CPU, it polls only between their turns.
            let looks = if self.crowded.get() > 0 { 1 } else { LOOKS_IN_A_ROW };
            if (0..looks).inspect(|_| std::hint::spin_loop()).any(|_| endpoint.has_news()) || tasks.any_ready() {
                return now;
            }
            let before = pool::now();
            std::thread::yield_now();
            now = pool::now();
            self.crowded.set(if now - before > LONE_YIELD_NS {
                CROWDED_YIELDS
            } else {
                self.crowded.get().saturating_sub(1)
            });
        }
        if endpoint.arm() && !tasks.any_ready() && due.is_none_or(|due| now < due) {
            endpoint.sleep(due.map(|due| due - now));
        }
        endpoint.disarm();
        pool::now()
    }
}
