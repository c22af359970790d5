//! Write a function for a Fairlane node. `docs/functions.md` is the guide.
//!
//! ```no_run
//! use fairlane_function::{Message, Result, call, serve};
//!
//! fn main() -> Result<()> {
//!     serve(async |request: Message| {
//!         let mut reply = call("greeter", request).await?;
//!         reply.extend(b"!")?;
//!         Ok(reply)
//!     })
//! }
//! ```
//!
//! A [`Message`] is a buffer in the tenant's shared memory. To send it is to move it, and to drop it is to free it.
//! Whether the other function is on this node makes no difference to the code.
//!
//! All of this runs on the thread that called [`serve`] or [`run`], and panics anywhere else. Any future can be
//! awaited there if it needs no runtime of its own, and may be woken from another thread.
//!
//! An [`accelerator`] is the exception: it works on any thread, and in processes that are no functions.
#![cfg(target_os = "linux")]

pub mod accelerator;
mod calling;
mod error;
mod message;
#[allow(unsafe_code)]
mod raw;
mod receiving;
#[doc(hidden)]
pub mod relay;
mod runtime;
mod time;

pub use calling::{Call, call, call_within, join, send};
pub use error::{Error, ErrorKind, Result};
pub use message::Message;
pub use receiving::{Answer, Caller, forward, receive, serve, traceparent};
pub use runtime::{run, spawn};
pub use time::{sleep, time_left};
