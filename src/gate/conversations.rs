//! What this process has read of recent conversations, so that each turn loads only what is new.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use quick_cache::{Weighter, unsync::Cache};

use crate::{
    action::Timeline,
    engine::Engine,
    store::{Bookmark, Changes, Record, Scope, Store, StoreResult},
    types::lock,
};

const CACHED_BYTES: u64 = 128 << 20;
/// A receipt and an interpretation, besides the call itself.
const RECORD_OVERHEAD: usize = 6 << 10;

/// A conversation's records, in the store's order.
#[derive(Default)]
pub(super) struct Records {
    pub records: Vec<Arc<Record>>,
    /// About the size of their calls.
    pub bytes: usize,
    /// Whether the conversation has others, which the store cannot give.
    pub is_cut: bool,
}

/// A timeline, with the engine that interpreted its calls.
pub(super) type Interpretation = (Arc<Engine>, Timeline);

#[derive(Default)]
struct Conversation {
    bookmark: Bookmark,
    records: Vec<Arc<Record>>,
    places: HashMap<String, usize>,
    bytes: usize,
    interpretation: Option<Interpretation>,
}

impl Conversation {
    fn apply(&mut self, changes: Changes) {
        if changes.start_over {
            *self = Self::default();
        }
        self.bookmark = changes.bookmark;
        for record in changes.records {
            self.bytes += record.call.size();
            let place = *self.places.entry(record.receipt.id().to_owned()).or_insert(self.records.len());
            match self.records.get_mut(place) {
                Some(old) => self.bytes -= std::mem::replace(old, record).call.size(),
                None => self.records.push(record),
            }
        }
    }
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<Scope, Conversation> for ByBytes {
    fn weight(&self, _: &Scope, conversation: &Conversation) -> u64 {
        (conversation.bytes + (conversation.records.len() + 1) * RECORD_OVERHEAD) as u64
    }
}

pub(super) struct Conversations(Mutex<Cache<Scope, Conversation, ByBytes>>);

impl Default for Conversations {
    fn default() -> Self {
        Self(Mutex::new(Cache::with_weighter(CACHED_BYTES, ByBytes)))
    }
}

impl Conversations {
    /// The store is asked every time, since another process may have added to the conversation.
    pub(super) async fn load(&self, store: &dyn Store, scope: &Scope) -> StoreResult<Records> {
        // It is out of the cache meanwhile. A request that comes at the same moment reads all of it for itself.
        let cached = lock(&self.0).remove(scope);
        let mut conversation = cached.map(|(_, conversation)| conversation).unwrap_or_default();
        let changes = store.conversation(scope, conversation.bookmark).await?;
        let is_cut = changes.is_cut;
        conversation.apply(changes);
        let records = Records { records: conversation.records.clone(), bytes: conversation.bytes, is_cut };
        // The memory store would have its records kept alive beyond its own limit, and is quick to read anyway.
        if conversation.records.len() >= if store.is_durable() { 1 } else { 64 } {
            lock(&self.0).insert(scope.clone(), conversation);
        }
        Ok(records)
    }

    pub(super) fn take_interpretation(&self, scope: &Scope) -> Option<Interpretation> {
        lock(&self.0).get_mut(scope)?.interpretation.take()
    }

    pub(super) fn keep_interpretation(&self, scope: &Scope, interpretation: Interpretation) {
        if let Some(mut conversation) = lock(&self.0).get_mut(scope) {
            conversation.interpretation = Some(interpretation);
        }
    }
}
