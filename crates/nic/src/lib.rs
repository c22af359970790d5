//! What every device shares: admission, tenants' queues and buffers, the order of messages, the meaning of kernel
//! calls, events and accounting.
//!
//! A device tells the [`Nic`] when packets arrive and when runs start and end, and asks it what to run next. The
//! `Nic` never looks at a clock, and knows nothing of how long anything takes.

mod admission;
mod buffers;
mod calls;
mod clock;
pub mod costs;
mod events;
mod handlers;
mod hosts;
mod job;
mod ledger;
mod memory;
mod messages;
mod nic;
mod profile;
mod queues;
mod report;
mod run;
mod setup;
mod shares;

pub use admission::{Admitted, Plan, Promises, Share, Stream};
pub use buffers::footprint;
pub use calls::{
    Call, Effect, Inner, Locks, Log, Output, Put, Request, Route, Transfer, check_source, write_link_header,
};
pub use clock::Clock;
pub use events::{Faults, Violation};
pub use handlers::Handler;
pub use job::Job;
pub use ledger::{Ledger, Requests, Resource, Stall, Standing, Tally};
pub use memory::{CACHED_TENANTS, MemoryImage, node_memory, write_params};
pub use nic::{Nic, Options};
pub use report::sources;
pub use run::{HOST_BASE, Run, Task, Ticket};
pub use setup::set_up;
pub use shares::{Shares, Turns};
