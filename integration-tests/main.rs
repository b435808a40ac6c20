//! Tests through the public API, real sockets, the real binary and real clients.

#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic, reason = "a test fails by panicking")]

mod access;
mod api;
mod approvals;
mod audit;
mod audit_agents;
mod auditor;
mod browser;
mod call_cases;
mod call_gate;
mod claims;
mod cli;
mod clients;
#[cfg(unix)]
mod cluster;
mod conformance;
mod durability;
mod enforcement;
mod erasure;
mod exchanges;
mod findings;
mod forwarding;
mod holds;
#[path = "../examples/honest_agent.rs"]
mod honest_agent;
mod hooks;
mod idempotency;
mod layout;
mod ledger;
mod limits;
#[cfg(unix)]
mod manual;
mod marks;
mod mcp;
mod mcp_answers;
#[cfg(unix)]
mod mcp_stdio;
mod office;
mod overload;
mod packs;
mod partial_holds;
mod policy_commands;
#[cfg(unix)]
mod postgresql;
mod profiles;
mod proxy;
mod queue;
mod reading;
mod repair;
mod repeats;
#[cfg(unix)]
mod replicas;
mod reports;
mod review;
#[cfg(unix)]
mod rollout;
mod rules;
mod rules_drafting;
mod rules_store;
mod safe_defaults;
mod samples;
mod secrets;
mod settlement;
mod sign_in;
mod specs;
mod streams;
mod support;
mod tower_layer;
mod traces;
mod turns;
