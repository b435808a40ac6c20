//! The documents of one kind.

use std::collections::{BTreeSet, HashMap};

use super::forgotten::Forgotten;
use crate::store::{Document, Which, kind};

/// A document's names, and the maps that point to it.
const OVERHEAD: usize = 512;

#[derive(Debug, Default)]
pub(super) struct DocumentTable {
    bytes: usize,
    by_id: HashMap<String, Document>,
    by_time: BTreeSet<(i64, String)>,
    by_group: BTreeSet<(String, i64, String)>,
    /// When each idempotency key expires whose response has been evicted. It stays spent until then.
    spent_keys: Forgotten<i64>,
}

impl DocumentTable {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn get(&self, id: &str) -> Option<Document> {
        let spent = |at| Document { kind: kind::RESPONSE, id: id.to_owned(), at, ..Document::default() };
        self.by_id.get(id).cloned().or_else(|| self.spent_keys.get(id).map(spent))
    }

    pub(super) fn insert(&mut self, document: Document) {
        self.remove(&document.id);
        self.bytes += OVERHEAD + document.body.len();
        self.by_time.insert((document.at, document.id.clone()));
        self.by_group.insert((document.group.clone(), document.at, document.id.clone()));
        self.by_id.insert(document.id.clone(), document);
    }

    pub(super) fn remove(&mut self, id: &str) {
        let Some(Document { id, group, at, body, .. }) = self.by_id.remove(id) else { return };
        self.bytes -= OVERHEAD + body.len();
        self.by_time.remove(&(at, id.clone()));
        self.by_group.remove(&(group, at, id));
    }

    /// Forgets the oldest documents beyond about `capacity` bytes, apart from those that are still needed.
    /// Returns their ids.
    pub(super) fn evict(&mut self, capacity: usize, is_needed: impl Fn(&Document) -> bool) -> Vec<String> {
        let mut evicted = Vec::new();
        while self.bytes > capacity {
            let Some(oldest) = self.in_time().find(|document| !is_needed(document)) else { break };
            let kind = oldest.kind;
            let id = oldest.id.clone();
            let at = oldest.at;
            self.remove(&id);
            if kind == kind::RESPONSE {
                self.spent_keys.insert(id.as_str(), at);
            }
            evicted.push(id);
        }
        evicted
    }

    pub(super) fn has_label(&self, id: &str, labels: &[&str]) -> bool {
        self.by_id.get(id).is_some_and(|document| labels.contains(&document.label.as_str()))
    }

    fn in_time(&self) -> impl DoubleEndedIterator<Item = &Document> {
        self.by_time.iter().filter_map(|(_, id)| self.by_id.get(id))
    }

    pub(super) fn select(&self, which: Which, limit: usize) -> Vec<Document> {
        match which {
            Which::Id(id) => self.get(&id).into_iter().collect(),
            Which::Group(group) => {
                let range = (group.clone(), i64::MIN, String::new())..(group, i64::MAX, String::new());
                let members = self.by_group.range(range).rev();
                members.filter_map(|(.., id)| self.by_id.get(id)).take(limit).cloned().collect()
            }
            Which::Label(label) => {
                self.in_time().rev().filter(|document| document.label == label).take(limit).cloned().collect()
            }
            Which::Since(time) => {
                self.in_time().skip_while(|document| document.at < time).take(limit).cloned().collect()
            }
            Which::Due(time) => {
                self.in_time().take_while(|document| document.at <= time).take(limit).cloned().collect()
            }
        }
    }
}
