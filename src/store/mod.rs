//! One contract for memory, SQLite and PostgreSQL.
//!
//! A store keeps evidence, counters, the ledger's chains, and documents that it does not look into.

pub(crate) mod codec;
mod contract;
mod data;
mod deadline;
mod memory;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub(crate) mod sql;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use self::{
    contract::{Store, StoreError, StoreFuture, StoreResult, random, ready},
    data::{
        Access, Bookmark, Chain, Changes, Document, Entry, Place, Posting, Postings, Record, Scan, Scope,
        Which, Write, kind,
    },
    deadline::Deadline,
    memory::Memory,
};
