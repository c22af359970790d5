//! Tenants' functions on a node.
//!
//! Functions of one tenant call each other through its pool, and need nothing here for that. The *supervisor* makes
//! the pools and keeps the replicas running. The *engine* carries messages to other nodes, over the *fabric*, and to
//! other tenants. The *ingress* makes calls of HTTP requests.
#![cfg(target_os = "linux")]

mod admission;
#[allow(unsafe_code)]
mod clock;
mod engine;
mod fabric;
mod ingress;
mod mailbox;
mod nodes;
mod revision;
mod supervisor;
mod tenancy;

use std::sync::{Mutex, MutexGuard};

use fairlane_scenario::Error;

pub use admission::{admit, check_credentials};
pub use fabric::tcp::fuzz_frames;
pub use fairlane_sandbox::{LAUNCHER_COMMAND, run_launcher};
pub use nodes::{Change, Nodes, OpenQueues, Opened};
pub use revision::STOCK_COMMAND;

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics while it is held")
}

fn out_of_resources(cause: std::io::Error) -> Error {
    Error::new(format!("cannot start what functions need: {cause}"))
        .remedy("raise the limits on threads and open files")
        .of_machine()
}

/// Starts a thread that nothing waits for.
fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().name(name.into()).spawn(work).map(drop)
}
