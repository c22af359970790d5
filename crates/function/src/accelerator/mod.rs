//! Requests to a node's accelerators, from a function or from any other process. `docs/accelerators-live.md` is the
//! guide.

mod arena;
mod queues;
mod request;
mod watcher;

use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::rc::Rc;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use fairlane_shm::pool::Failure;
use fairlane_shm::queues::{Client, Opening, Refusal};

pub(crate) use self::arena::Block;
use self::queues::Queues;
pub use self::request::Request;
use crate::{Error, Result, runtime};

/// For the node to answer at a tenant's socket.
const PATIENCE: Duration = Duration::from_secs(30);

/// A way to one of the accelerators that the tenant lists, with memory that the node shares.
///
/// It needs no runtime, and works on the thread that opened it. A clone is another handle on the same memory, which
/// goes back to the node with the last handle and [`Request`], or with the process.
///
/// ```no_run
/// # fn main() -> fairlane_function::Result<()> {
/// use fairlane_function::accelerator::Accelerator;
///
/// let zip = Accelerator::connect("logs.sock", "zip", 1 << 20)?;
/// let mut request = zip.request(4096, 4200)?;
/// request.input(5)?.copy_from_slice(b"hello");
/// request.submit()?;
/// let packed = request.wait()?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Accelerator(Rc<Queues>);

impl Accelerator {
    /// In a function: opens the one of that `name`, with `memory` bytes for the buffers of its requests. It blocks until
    /// the node has answered, so do it once, before [`serve`](crate::serve).
    pub fn open(name: &str, memory: usize) -> Result<Self> {
        let _alone = CHANNEL.lock().unwrap_or_else(PoisonError::into_inner);
        Self::ask(runtime::channel()?, name, memory)
    }

    /// Likewise in any other process, for the tenant whose `socket` that is.
    pub fn connect(socket: impl AsRef<Path>, name: &str, memory: usize) -> Result<Self> {
        let stream = UnixStream::connect(&socket).and_then(|it| it.set_read_timeout(Some(PATIENCE)).map(|()| it));
        let stream = stream.map_err(|cause| {
            let why = format_args!("no node answers at {}: {cause}", socket.as_ref().display());
            error(name, Failure::Unavailable, why)
        })?;
        Self::ask(stream.as_fd(), name, memory)
    }

    fn ask(socket: BorrowedFd, name: &str, memory: usize) -> Result<Self> {
        let opening = Opening { accelerator: name, buffer_bytes: memory as u64 };
        let client = Client::open(socket, &opening).map_err(|(refusal, why)| {
            let failure = match refusal {
                Refusal::Unknown => Failure::Unknown,
                Refusal::Refused => Failure::Refused,
                Refusal::Busy => Failure::Busy,
                Refusal::Unavailable => Failure::Unavailable,
            };
            error(name, failure, why)
        })?;
        Ok(Self(Rc::new(Queues::new(name, client))))
    }

    /// A request with room for so many bytes of input, up to 16 MiB, and of output. With `stages`, each one's output
    /// must fit in that, and it takes that much memory twice. It fails as [`Busy`](crate::ErrorKind::Busy) while other
    /// requests have the memory.
    pub fn request(&self, input_capacity: usize, output_capacity: usize) -> Result<Request> {
        Request::new(&self.0, input_capacity, output_capacity)
    }
}

/// Held by whoever waits for an answer on the function's channel.
pub(crate) static CHANNEL: Mutex<()> = Mutex::new(());

fn error(name: &str, failure: Failure, why: impl std::fmt::Display) -> Error {
    Error { failure, ..Error::new(format_args!("accelerator \"{}\": {why}", name.escape_debug())) }
}
