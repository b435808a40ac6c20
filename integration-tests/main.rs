//! Tests through the public API, real sockets, the real binary and real clients.

#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic, reason = "a test fails by panicking")]

mod call_gate;
mod claims;
mod cli;
mod clients;
mod conformance;
mod layout;
mod mcp;
mod packs;
mod policy_commands;
mod proxy;
mod samples;
mod streams;
mod support;
mod tower_layer;
