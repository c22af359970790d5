//! Requests to accelerators from tenants' processes, from a replay's `[[traffic]]`, and from kernels that have a `min` or
//! a `max`.
//!
//! A node has no accelerator in hardware, so all of them share one resource, the workers' time. Each tenant has a *lane*
//! to each accelerator that it uses, on every worker, and each worker keeps an equal part of the lane's [`Promise`]. A
//! lane takes requests in turn from its *clients*, which come to it through the [`Reception`].

mod client;
mod lane;
mod lanes;
mod pipeline;
mod played;
mod promises;
mod reception;
#[cfg(test)]
mod tests;

pub(crate) use client::{Client, Taken};
pub(crate) use lanes::{Grant, Lanes};
pub(crate) use pipeline::Ending;
pub(crate) use played::{Unplayed, play};
use promises::Promise;
pub use promises::Promises;
pub(crate) use reception::Reception;
