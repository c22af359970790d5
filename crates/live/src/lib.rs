//! A live node: the same tenants as in a simulation, with real packets and a real clock.
//!
//! A [`Server`] opens the *ports*, gives up its privileges, and starts the *workers*, which do all that is done for a
//! packet. The *service* keeps the books and changes the tenants, on other threads, for whoever comes to a *control*
//! socket.
#![cfg(target_os = "linux")]

mod admission;
mod clock;
mod control;
mod generation;
mod machine;
mod port;
mod requests;
mod server;
mod service;
mod socket;
mod worker;

pub use admission::{Admission, check_credentials};
pub use control::{Area, MAX_TRANSFER_BYTES, Request, ask, pack};
pub use fairlane_chain::{LAUNCHER_COMMAND, STOCK_COMMAND, run_launcher};
pub use fairlane_cluster::Binary;
pub use port::xdp::{XDP_HELPER_COMMAND, run_xdp_helper};
pub use requests::Promises;
pub use server::{Ended, Server, Stopper};
