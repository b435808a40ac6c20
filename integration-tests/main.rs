//! Tests through the public API, real sockets, the real binary and real clients.

#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic, reason = "a test fails by panicking")]

mod call_gate;
mod claims;
mod cli;
mod clients;
mod conformance;
mod layout;
mod proxy;
mod samples;
mod streams;
mod support;
mod tower_layer;
