//! One contract for memory, SQLite and PostgreSQL.
//!
//! A store keeps evidence, counters, the ledger's chains, and documents that it does not look into.

pub(crate) mod codec;
mod memory;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub(crate) mod sql;
#[cfg(test)]
pub(crate) mod tests;

use std::{pin::Pin, sync::Arc};

use jiff::Timestamp;

pub(crate) use self::memory::Memory;
use crate::{
    policy::{Charge, Tally},
    receipt::Receipt,
    types::{Call, ConfigError, Identity},
};

/// Evidence is kept by caller and conversation together.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct Scope {
    pub caller: String,
    pub conversation: String,
}

impl Scope {
    /// `None` unless both are known: there is no shared anonymous bucket.
    pub(crate) fn of(identity: &Identity) -> Option<Self> {
        Some(Self {
            caller: identity.caller_id()?.to_owned(),
            conversation: identity.conversation_id()?.to_owned(),
        })
    }
}

/// One call with its receipt. The call's id is the receipt's.
#[derive(Clone, Debug)]
pub(crate) struct Record {
    pub scope: Option<Scope>,
    pub receipt: Receipt,
    pub call: Arc<Call>,
}

/// The sorts of document.
pub(crate) mod kind {
    /// What a decision was made from.
    pub(crate) const CONTENT: &str = "content";
    pub(crate) const PACKET: &str = "packet";
    pub(crate) const HOLD: &str = "hold";
    /// What an `Idempotency-Key` was answered with. Its time is when it expires.
    pub(crate) const RESPONSE: &str = "response";
    /// A webhook that has not been delivered.
    #[cfg(feature = "review")]
    pub(crate) const OUTBOX: &str = "outbox";
    /// What a reviewer says of a verdict. Its label tells which sort.
    #[cfg(feature = "review")]
    pub(crate) const MARK: &str = "false-alarm";
    #[cfg(feature = "cli")]
    pub(crate) const LEGAL_HOLD: &str = "legal-hold";
}

/// Something kept apart from the ledger. A database encrypts its body.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Document {
    pub kind: &'static str,
    pub id: String,
    /// Two more ways to find it.
    pub group: String,
    pub label: String,
    pub version: i64,
    /// In microseconds. Documents are listed by it.
    pub at: i64,
    pub body: Vec<u8>,
}

#[derive(Clone, Debug)]
pub(crate) enum Write {
    /// Keeps a record, unless a later revision of its receipt is kept already.
    Record(Arc<Record>),
    Put(Document),
    /// Replaces the version before this one. If that is not there, nothing in the commit happens.
    Swap(Document),
    /// Adds a document. If there is one with its id, nothing in the commit happens.
    Create(Document),
    Delete(&'static str, String),
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only the command line prunes"))]
    DeleteRecord(String),
    Entry(Entry),
    /// Registers a chain, or replaces its signed checkpoint.
    Checkpoint {
        chain: String,
        signed: String,
    },
}

/// Which documents of a kind.
#[derive(Clone, Debug)]
pub(crate) enum Which {
    Id(String),
    /// The latest first.
    Group(String),
    /// The latest first.
    Label(&'static str),
    /// Those whose time is at most this, the earliest first.
    Due(i64),
}

/// One line of the ledger.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    pub chain: String,
    pub seq: i64,
    pub id: String,
    /// In microseconds.
    pub at: i64,
    pub hash: String,
    pub body: String,
}

/// Where an entry stands in time: `at`, `chain` and `seq`.
pub(crate) type Place = (i64, String, i64);

#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "the command line is the ledger's main reader"))]
pub(crate) enum Scan {
    Id(String),
    /// One chain, after this number.
    Chain(String, i64),
    After(Place),
    /// The latest first.
    Before(Place),
}

/// A chain that is registered or has entries.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Chain {
    pub id: String,
    /// Its last entry's number, read before the checkpoint was.
    pub length: i64,
    pub checkpoint: Option<String>,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct StoreError(pub String);

pub(crate) type Answer<T> = Pin<Box<dyn Future<Output = Result<T, StoreError>> + Send>>;

/// Each method starts its work when it is called, so dropping an answer cancels nothing.
pub(crate) trait Store: Send + Sync + 'static {
    /// Whether a commit outlives the process.
    fn is_durable(&self) -> bool;

    /// A keyed hash that is the same for every process on this store.
    fn blind(&self, text: &str) -> String;

    /// Makes all of the writes or none. `false` means that a swap or a creation lost a race.
    fn commit(&self, writes: Vec<Write>) -> Answer<bool>;

    /// The records of one conversation, oldest first.
    fn conversation(&self, scope: &Scope) -> Answer<Vec<Arc<Record>>>;

    /// The record whose receipt has this id.
    fn find(&self, id: &str) -> Answer<Option<Arc<Record>>>;

    /// Adds a call's charges to the counters and reads them, in one step. It replaces any that the call had.
    fn reserve(&self, call: &str, charges: &[Charge], now: Timestamp) -> Answer<Vec<Tally>>;

    /// Takes a call's charges back.
    fn release(&self, call: &str) -> Answer<()>;

    fn documents(&self, kind: &'static str, which: Which, limit: usize) -> Answer<Vec<Document>>;

    #[cfg_attr(
        not(feature = "review"),
        allow(dead_code, reason = "without the pages, nothing reads the ledger")
    )]
    fn entries(&self, scan: Scan, limit: usize) -> Answer<Vec<Entry>>;

    /// Moves what has been committed into the store's main file, if it has others.
    fn consolidate(&self) -> Answer<()> {
        Box::pin(std::future::ready(Ok(())))
    }

    /// In the order that they began.
    fn chains(&self) -> Answer<Vec<Chain>>;
}

impl dyn Store {
    pub(crate) async fn document(
        &self,
        kind: &'static str,
        id: &str,
    ) -> Result<Option<Document>, StoreError> {
        Ok(self.documents(kind, Which::Id(id.to_owned()), 1).await?.pop())
    }
}

/// A thread's answer. On a runtime it is given up after a while, since a store that stalls must not stall a request.
pub(crate) async fn in_time<T>(
    answer: tokio::sync::oneshot::Receiver<Result<T, StoreError>>,
) -> Result<T, StoreError> {
    const PATIENCE: std::time::Duration = std::time::Duration::from_secs(10);
    let answer = match tokio::runtime::Handle::try_current() {
        Ok(_) => tokio::time::timeout(PATIENCE, answer).await.ok(),
        Err(_) => Some(answer.await),
    };
    answer.and_then(Result::ok).unwrap_or_else(|| Err(StoreError("the store is not keeping up".to_owned())))
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], ConfigError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| ConfigError::new("the system's random source", error))?;
    Ok(bytes)
}
