//! The function library for C: `fairlane-function`, behind `sdk/function/fairlane_function.h`.
//!
//! That header documents each export, and its rules are the safety conditions of all of them. A handle is a `Box`, and
//! one that may be NULL an `Option` of that, so what C gives away is dropped on every path. A panic aborts.
#![cfg(target_os = "linux")]

#[allow(unsafe_code)]
mod accelerator;
#[allow(unsafe_code)]
mod arguments;
#[allow(unsafe_code)]
mod calling;
#[allow(unsafe_code)]
mod error;
#[allow(unsafe_code)]
mod message;
#[allow(unsafe_code)]
mod receiving;
#[allow(unsafe_code)]
mod task;
