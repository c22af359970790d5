//! A thread that sleeps until the node has completed a request, for tasks, which must not block.

use std::io;
use std::sync::mpsc::{self, Sender};
use std::task::Waker;

use fairlane_shm::queues::Wakes;

const STACK_BYTES: usize = 64 << 10;

/// The thread ends when this is dropped.
pub(super) struct Watcher(Sender<(Wakes, Waker)>);

impl Watcher {
    pub(super) fn start() -> io::Result<Self> {
        let (sender, waiting) = mpsc::channel::<(Wakes, Waker)>();
        std::thread::Builder::new().name("accelerator".into()).stack_size(STACK_BYTES).spawn(move || {
            while let Ok((wakes, waker)) = waiting.recv() {
                // Whatever should wake a later task also ends this sleep, which dates from earlier.
                wakes.sleep();
                let later: Vec<_> = waiting.try_iter().map(|(_, waker)| waker).collect();
                [waker].into_iter().chain(later).for_each(Waker::wake);
            }
        })?;
        Ok(Self(sender))
    }

    pub(super) fn watch(&self, wakes: Wakes, waker: Waker) {
        self.0.send((wakes, waker)).ok();
    }
}
