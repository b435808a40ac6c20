//! What every store does.

use std::{fmt, pin::Pin, sync::Arc};

use jiff::Timestamp;

use super::data::{
    Bookmark, Chain, Changes, Document, Entry, Posting, Postings, Record, Scan, Scope, Which, Write,
};
use crate::{
    policy::{CounterIncrement, CounterValue},
    types::ConfigError,
};

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct StoreError(pub String);

impl StoreError {
    pub(crate) fn new(cause: impl fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

pub(crate) type StoreResult<T> = Result<T, StoreError>;
pub(crate) type StoreFuture<T> = Pin<Box<dyn Future<Output = StoreResult<T>> + Send>>;

pub(crate) fn ready<T: Send + 'static>(result: StoreResult<T>) -> StoreFuture<T> {
    Box::pin(std::future::ready(result))
}

/// Each method starts its work when it is called, so dropping its future cancels nothing. None needs a runtime.
pub(crate) trait Store: Send + Sync + 'static {
    /// Whether a commit outlives the process.
    fn is_durable(&self) -> bool;

    /// Whether it was opened without the key that its documents need.
    #[cfg(feature = "cli")]
    fn is_locked(&self) -> bool {
        false
    }

    /// A hash whose key is the same for every process on this store, and known to nobody else.
    fn keyed_hash(&self, text: &str) -> String;

    /// Makes all of the writes or none. `false` means that one of them lost a race.
    fn commit(&self, writes: Vec<Write>) -> StoreFuture<bool>;

    fn conversation(&self, scope: &Scope, since: Bookmark) -> StoreFuture<Changes>;

    /// The record whose receipt has this id.
    fn find(&self, id: &str) -> StoreFuture<Option<Arc<Record>>>;

    /// Adds a call's charges to the counters and reads them, in one step. It replaces any that the call had.
    fn reserve(
        &self,
        call: &str,
        increments: &[CounterIncrement],
        now: Timestamp,
    ) -> StoreFuture<Vec<CounterValue>>;

    fn documents(&self, kind: &'static str, which: Which, limit: usize) -> StoreFuture<Vec<Document>>;

    /// The holds under one term of the index, in the order of their ranks.
    fn postings(&self, which: Postings, limit: usize) -> StoreFuture<Vec<Posting>>;

    #[cfg_attr(not(feature = "review"), allow(dead_code, reason = "only the pages read the ledger"))]
    fn entries(&self, scan: Scan, limit: usize) -> StoreFuture<Vec<Entry>>;

    /// In the order that they began.
    fn chains(&self) -> StoreFuture<Vec<Chain>>;

    /// Moves what has been committed into the store's main file, and empties any others.
    fn consolidate(&self) -> StoreFuture<()> {
        ready(Ok(()))
    }

    /// Encrypts what is written from now on with a new key.
    #[cfg(feature = "cli")]
    fn change_data_key(&self) -> StoreFuture<()> {
        ready(Ok(()))
    }

    /// Copies everything, as of one moment, to a new SQLite file.
    #[cfg(feature = "cli")]
    fn back_up(&self, _file: &std::path::Path) -> StoreFuture<()> {
        ready(Err(StoreError::new("only a database can be backed up")))
    }
}

impl dyn Store {
    pub(crate) async fn document(&self, kind: &'static str, id: &str) -> StoreResult<Option<Document>> {
        Ok(self.documents(kind, Which::Id(id.to_owned()), 1).await?.pop())
    }
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], ConfigError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| ConfigError::new("the system's random source", error))?;
    Ok(bytes)
}
