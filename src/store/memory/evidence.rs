//! Records, by conversation and by id.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::forgotten::Forgotten;
use crate::{
    policy::Suspended,
    store::{Bookmark, Changes, Record, Scope},
};

/// A compact receipt, the maps inside its call, and those that point to it.
const RECORD_OVERHEAD: usize = 3 << 10;
/// Conversations may not crowd out every receipt that is only there to be settled.
const MIN_UNSCOPED: usize = 1024;

#[derive(Debug)]
pub(super) struct Stored {
    pub record: Arc<Record>,
    /// The charges of a call that failed, in case it is settled as a success.
    pub suspended: Suspended,
    size: usize,
    /// The serial numbers of its first write and of its latest.
    added: i64,
    changed: i64,
}

#[derive(Debug, Default)]
struct Conversation {
    bookmark: Bookmark,
    /// The ids of its records, by when each last changed.
    ids: BTreeMap<i64, String>,
}

#[derive(Debug, Default)]
pub(super) struct Evidence {
    serial: i64,
    bytes: usize,
    by_id: HashMap<String, Stored>,
    conversations: HashMap<Scope, Conversation>,
    /// Both by when they last changed, which is the order of eviction.
    scopes: BTreeMap<i64, Scope>,
    unscoped: BTreeMap<i64, String>,
    evicted: Forgotten<()>,
}

/// A reader gets a copy too, so that the stored receipt stays compact whatever the reader asks of it.
fn compact(record: &Record) -> Arc<Record> {
    Arc::new(Record { receipt: record.receipt.compact(), ..record.clone() })
}

impl Evidence {
    /// Returns the record as it is now stored, unless it is out of date or belongs to another conversation.
    pub(super) fn insert(&mut self, record: Arc<Record>) -> Option<&mut Stored> {
        let id = record.receipt.id().to_owned();
        if let Some(Stored { record: kept, .. }) = self.by_id.get(&id)
            && (kept.receipt.revision() >= record.receipt.revision() || kept.scope != record.scope)
        {
            return None;
        }
        self.serial += 1;
        let serial = self.serial;
        let size = RECORD_OVERHEAD + record.call.size();
        let (added, suspended) = match self.take(&id) {
            Some(old) => (old.added, old.suspended),
            None => (serial, Suspended::default()),
        };
        match &record.scope {
            Some(scope) => self.touch(scope).ids.insert(serial, id.clone()),
            None => self.unscoped.insert(serial, id.clone()),
        };
        self.bytes += size;
        let record = compact(&record);
        Some(self.by_id.entry(id).or_insert(Stored { record, suspended, size, added, changed: serial }))
    }

    fn touch(&mut self, scope: &Scope) -> &mut Conversation {
        let conversation = self.conversations.entry(scope.clone()).or_default();
        self.scopes.remove(&conversation.bookmark.serial);
        self.scopes.insert(self.serial, scope.clone());
        if conversation.bookmark.epoch == 0 {
            conversation.bookmark.epoch = self.serial;
        }
        conversation.bookmark.serial = self.serial;
        conversation
    }

    fn take(&mut self, id: &str) -> Option<Stored> {
        let stored = self.by_id.remove(id)?;
        self.bytes -= stored.size;
        match stored.record.scope.as_ref().and_then(|scope| self.conversations.get_mut(scope)) {
            Some(conversation) => conversation.ids.remove(&stored.changed),
            None => self.unscoped.remove(&stored.changed),
        };
        Some(stored)
    }

    pub(super) fn remove(&mut self, id: &str) {
        if let Some(scope) = self.take(id).and_then(|stored| stored.record.scope.clone()) {
            self.serial += 1;
            self.touch(&scope).bookmark.epoch = self.serial;
        }
    }

    /// Conversations go whole, the longest idle first, so that those in progress stay complete.
    pub(super) fn evict(&mut self, capacity: usize) {
        while self.bytes > capacity {
            if self.unscoped.len() <= MIN_UNSCOPED
                && let Some((_, scope)) = self.scopes.pop_first()
            {
                for id in self.conversations.remove(&scope).unwrap_or_default().ids.values() {
                    self.take(id);
                }
                self.evicted.insert(&scope, ());
            } else if let Some((_, id)) = self.unscoped.pop_first() {
                self.take(&id);
            } else {
                return;
            }
        }
    }

    pub(super) fn conversation(&self, scope: &Scope, since: Bookmark) -> Changes {
        let is_cut = self.evicted.get(scope).is_some();
        let Some(Conversation { bookmark, ids }) = self.conversations.get(scope) else {
            return Changes { start_over: true, is_cut, ..Changes::default() };
        };
        let start_over = since.epoch != bookmark.epoch;
        let first = if start_over { 0 } else { since.serial + 1 };
        let mut changed: Vec<&Stored> = ids.range(first..).filter_map(|(_, id)| self.by_id.get(id)).collect();
        changed.sort_by_key(|stored| stored.added);
        let records = changed.into_iter().map(|stored| compact(&stored.record)).collect();
        Changes { records, start_over, is_cut, bookmark: *bookmark }
    }

    pub(super) fn find(&self, id: &str) -> Option<Arc<Record>> {
        self.by_id.get(id).map(|stored| compact(&stored.record))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::tests::{record, scope};

    #[test]
    fn the_longest_idle_conversation_goes_and_is_known_to_be_cut() {
        let mut evidence = Evidence::default();
        for (id, caller) in [("1", "busy"), ("2", "idle"), ("3", "busy"), ("4", "new")] {
            evidence.insert(record(id, caller, 0));
            evidence.evict(RECORD_OVERHEAD * 4);
        }
        let read = |caller| {
            let changes = evidence.conversation(&scope(caller), Bookmark::default());
            (changes.records.len(), changes.is_cut)
        };
        assert_eq!([read("busy"), read("idle"), read("unheard of")], [(2, false), (0, true), (0, false)]);
    }
}
