//! The `fairlane` command, as a user runs it.

mod accelerators;
mod accuracy;
mod bad_input;
mod caches;
mod captures;
mod commands;
mod conservation;
mod faults;
mod generators;
mod hooks;
mod hosts;
mod io_sharing;
mod kvs;
#[cfg(target_os = "linux")]
mod live;
mod messages;
mod plan;
mod released;
mod reproduce;
mod sdk;
mod shaping;
mod shares;
mod support;
mod sweep;
mod switch;
