//! Compiles on a thread of its own, so that a live node's workers never wait for Cranelift.

use std::io;
use std::sync::{Arc, mpsc};

use crate::interpret::History;
use crate::jit::{Shape, Unit};
use crate::program::Code;

/// An entry's host code.
pub(crate) struct Compiled {
    pub(crate) entry: usize,
    pub(crate) unit: Option<Unit>,
    /// The instructions in it.
    pub(crate) sites: usize,
}

struct Request {
    code: Arc<Code>,
    history: History,
    entry: usize,
    answer: mpsc::SyncSender<Compiled>,
}

/// A handle on the thread, which ends with the last. A program has one request there at most.
#[derive(Clone)]
pub struct Compiler(mpsc::Sender<Request>);

impl Compiler {
    /// Starts the thread.
    pub fn spawn() -> io::Result<Self> {
        let (requests, inbox) = mpsc::channel::<Request>();
        std::thread::Builder::new().name("compiler".into()).spawn(move || {
            // If nothing but the request holds the code, its program has been dropped.
            for Request { code, history, entry, answer } in inbox.iter().filter(|it| Arc::strong_count(&it.code) > 1) {
                let shape = Shape::new(&code, &history, entry);
                answer.send(Compiled { entry, unit: Unit::compile(&code, &history, &shape), sites: shape.len() }).ok();
            }
        })?;
        Ok(Self(requests))
    }

    pub(crate) fn request(&self, code: &Arc<Code>, history: &History, entry: usize) -> mpsc::Receiver<Compiled> {
        let (answer, answered) = mpsc::sync_channel(1);
        self.0.send(Request { code: Arc::clone(code), history: history.clone(), entry, answer }).ok();
        answered
    }
}
