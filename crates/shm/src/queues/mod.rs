//! The file through which one process, a *client*, sends requests to one accelerator: queue pairs, and buffers.
//!
//! A queue pair is a ring of [`Descriptor`]s and a ring of their completions, which come in the same order. Each pair
//! belongs to one worker. The client can write all of the file at any time, so the node keeps its own place in each
//! ring, copies a descriptor once, and checks the copy.

mod client;
mod descriptor;
mod layout;
mod node;
mod opening;

pub use client::{Client, Ticket, Wakes};
pub use descriptor::{Cipher, Completion, Descriptor, Span, Status};
pub use layout::{DEPTH, Layout};
pub use node::{Closing, Forgery, Server, Session};
pub use opening::{Opening, Refusal};
