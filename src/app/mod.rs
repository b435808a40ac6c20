//! What only the `receipts` binary uses.

mod api;
mod audit;
pub(crate) mod cli;
mod demo;
mod failure;
mod hook;
mod induce;
mod input;
mod ledger;
mod mcp;
mod offline;
mod policy;
mod proxy;
mod relay;
mod report;
mod rules;
mod telemetry;
mod trace;
