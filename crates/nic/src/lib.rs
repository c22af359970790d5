//! What every device shares: admission, tenants' queues and buffers, the order of messages, the meaning of kernel
//! calls, events and accounting.
//!
//! A device tells the [`Nic`] when packets arrive and when runs start and end, and asks it what to run next. The
//! `Nic` never looks at a clock, and knows nothing of how long anything takes.

mod admission;
mod buffers;
mod calls;
mod clock;
mod events;
mod handlers;
mod job;
mod ledger;
mod memory;
mod messages;
mod nic;
mod profile;
mod queues;
mod report;
mod run;
mod shares;

pub use admission::{Admitted, Plan, Share};
pub use calls::{Call, Effect, Route, Transfer};
pub use clock::Clock;
pub use events::Violation;
pub use job::Job;
pub use ledger::{Resource, Stall, Standing};
pub use memory::MemoryImage;
pub use nic::{Nic, Outputs};
pub use run::{Run, Ticket};
pub use shares::{Shares, Turns};
