//! What only the `receipts` binary uses.

mod audit;
pub(crate) mod cli;
mod demo;
mod failure;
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
mod trace;
