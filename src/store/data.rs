//! What a store keeps.

use std::sync::Arc;

use crate::{
    receipt::Receipt,
    types::{Call, Identity},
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
    /// The start of a conversation, which the contents of its decisions share.
    pub(crate) const HISTORY: &str = "history";
    /// What a ledger entry quotes.
    pub(crate) const QUOTES: &str = "quotes";
    pub(crate) const PACKET: &str = "packet";
    pub(crate) const HOLD: &str = "hold";
    /// Changes with each new hold on one call, so that racing copies of the call make only one.
    pub(crate) const HOLD_TURN: &str = "hold-turn";
    /// A write that its client may send again without knowing that it ran. Its time is when it expires.
    pub(crate) const UNCONFIRMED: &str = "unconfirmed";
    /// Present from when a store is put back to an earlier state until its holds are closed.
    pub(crate) const RESTORED: &str = "restored";
    /// Points from a payment without its notes to the hold on it.
    pub(crate) const WORDING: &str = "wording";
    /// Points from a provider's id to the call that returned it. Its time is when it expires, as for the next three.
    pub(crate) const REFERENCE: &str = "reference";
    /// A settlement that came before its call's result.
    pub(crate) const EARLY_SETTLEMENT: &str = "early-settlement";
    /// A delivered claim, found by the call that backs it.
    pub(crate) const CLAIM: &str = "claim";
    /// What one request of the decision API, or one hook, leaves for the next.
    #[cfg(feature = "cli")]
    pub(crate) const INTERIM: &str = "interim";
    /// What a readiness probe writes.
    pub(crate) const PROBE: &str = "probe";
    /// What an `Idempotency-Key` was answered with. Its time is when it expires.
    pub(crate) const RESPONSE: &str = "response";
    /// A webhook that has not been delivered.
    #[cfg(feature = "review")]
    pub(crate) const OUTBOX: &str = "outbox";
    /// What a reviewer says of a verdict. Its label tells which sort.
    #[cfg(feature = "review")]
    pub(crate) const MARK: &str = "false-alarm";
    /// A reviewer who has signed in. Its time is when that expires.
    #[cfg(feature = "review")]
    pub(crate) const SESSION: &str = "session";
    /// A reviewer's token that no longer works, by its hash.
    #[cfg(feature = "review")]
    pub(crate) const REVOKED: &str = "revoked";
    #[cfg(feature = "cli")]
    pub(crate) const LEGAL_HOLD: &str = "legal-hold";
    /// A file or a folder that a gate has written to, so that pruning finds it.
    #[cfg(feature = "cli")]
    pub(crate) const OUTPUT: &str = "output";
}

/// The labels of the holds that can still lead to something.
pub(crate) const OPEN_HOLDS: [&str; 2] = ["pending", "approved"];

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
    /// Keeps a record, unless this revision of its receipt or a later one is kept already.
    ///
    /// A call's charges count for as long as its record does not say that it failed.
    Record(Arc<Record>),
    /// Replaces the record that has this revision. If that is not there, nothing in the commit happens.
    Restate {
        record: Arc<Record>,
        replaces: u64,
    },
    Put(Document),
    /// Replaces the document that has this version. If that is not there, nothing in the commit happens.
    Swap {
        document: Document,
        replaces: i64,
    },
    /// Adds a document. If there is one with its id, nothing in the commit happens.
    Create(Document),
    Delete(&'static str, String),
    /// Lists a hold under these terms, each with its rank there, and under no others.
    Index {
        hold: String,
        ranks: Vec<(i64, i64)>,
    },
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only the command line prunes"))]
    DeleteRecord(String),
    /// Takes a call's charges off the counters for good.
    Release(String),
    Entry(Entry),
    /// Gives an entry the body that is left of it after an erasure.
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only the command line prunes"))]
    Erase {
        chain: String,
        seq: i64,
        body: String,
    },
    /// Registers a chain, or replaces its signed checkpoint.
    Checkpoint {
        chain: String,
        signed: String,
    },
}

impl Write {
    pub(crate) fn can_lose_a_race(&self) -> bool {
        matches!(self, Self::Restate { .. } | Self::Swap { .. } | Self::Create(_))
    }

    /// About how many bytes it has.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Record(record) | Self::Restate { record, .. } => record.call.size(),
            Self::Put(document) | Self::Swap { document, .. } | Self::Create(document) => document.body.len(),
            _ => 0,
        }
    }
}

/// How far a conversation has been read. The default is before its start.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Bookmark {
    /// Changes when a record is deleted.
    pub epoch: i64,
    /// Rises with each record that is added or restated.
    pub serial: i64,
}

/// What a conversation has gained since a bookmark.
#[derive(Clone, Debug, Default)]
pub(crate) struct Changes {
    /// In the order that the store first took them.
    pub records: Vec<Arc<Record>>,
    /// Whether these are all of its records, and replace whatever was read before.
    pub start_over: bool,
    /// Whether it has records that are not given: too many to load, or forgotten.
    pub is_cut: bool,
    pub bookmark: Bookmark,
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
    /// Those whose time is at least this, the earliest first.
    Since(i64),
}

/// A stretch of one term of the index.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Postings {
    pub term: i64,
    /// It starts after this rank.
    pub beyond: i64,
    pub is_descending: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Posting {
    pub rank: i64,
    pub hold: String,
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

/// What a store is opened for. To read, it needs no right to write, and is not migrated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Access {
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only the command line just reads"))]
    ReadOnly,
    /// The same, and public keys will do, with which only the ledger's entries can be read.
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only the command line just reads"))]
    LedgerOnly,
    ReadWrite,
}
