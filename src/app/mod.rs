//! What only the `receipts` binary uses.

mod audit;
pub(crate) mod cli;
mod demo;
mod induce;
mod input;
mod mcp;
mod proxy;
mod relay;
mod report;
mod rules;
mod trace;
