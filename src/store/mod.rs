//! Where evidence lasts between requests.

mod memory;

use std::{pin::Pin, sync::Arc};

use jiff::Timestamp;

pub(crate) use self::memory::Memory;
use crate::{
    model::{Call, Identity},
    policy::{Charge, Tally},
    receipt::Receipt,
};

/// Evidence is kept by caller and conversation together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct StoreError(pub String);

pub(crate) type Answer<'a, T> = Pin<Box<dyn Future<Output = Result<T, StoreError>> + Send + 'a>>;

pub(crate) trait Store: Send + Sync + 'static {
    /// Keeps `record`, unless a later revision of its receipt is kept already.
    fn put(&self, record: Arc<Record>) -> Answer<'_, ()>;

    /// The records of one conversation, oldest first.
    fn conversation<'a>(&'a self, scope: &'a Scope) -> Answer<'a, Vec<Arc<Record>>>;

    /// Adds a call's charges to the counters and reads them, in one step. It replaces any that the call had.
    fn reserve<'a>(&'a self, call: &'a str, charges: &'a [Charge], now: Timestamp) -> Answer<'a, Vec<Tally>>;

    /// Takes a call's charges back.
    fn release<'a>(&'a self, call: &'a str) -> Answer<'a, ()>;

    /// The record whose receipt has this id.
    fn find<'a>(&'a self, id: &'a str) -> Answer<'a, Option<Arc<Record>>>;
}
