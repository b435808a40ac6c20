//! The documents of one kind.

use std::collections::{BTreeSet, HashMap};

use crate::store::{Document, Which};

/// A document's names, and the maps that point to it.
const OVERHEAD: usize = 512;

#[derive(Debug, Default)]
pub(super) struct Shelf {
    bytes: usize,
    by_id: HashMap<String, Document>,
    by_time: BTreeSet<(i64, String)>,
    by_group: BTreeSet<(String, i64, String)>,
}

impl Shelf {
    pub(super) fn version(&self, id: &str) -> Option<i64> {
        self.by_id.get(id).map(|document| document.version)
    }

    /// Forgets the oldest documents beyond about `capacity` bytes.
    pub(super) fn insert(&mut self, document: Document, capacity: usize) {
        self.remove(&document.id);
        self.bytes += OVERHEAD + document.body.len();
        while let Some((_, oldest)) = self.by_time.first().filter(|_| self.bytes > capacity).cloned() {
            self.remove(&oldest);
        }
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

    pub(super) fn select(&self, which: Which, limit: usize) -> Vec<Document> {
        let in_time = || self.by_time.iter().filter_map(|(_, id)| self.by_id.get(id));
        match which {
            Which::Id(id) => self.by_id.get(&id).cloned().into_iter().collect(),
            Which::Group(group) => {
                let members = self
                    .by_group
                    .range((group.clone(), i64::MIN, String::new())..(group, i64::MAX, String::new()));
                members.rev().filter_map(|(.., id)| self.by_id.get(id)).take(limit).cloned().collect()
            }
            Which::Label(label) => {
                in_time().rev().filter(|document| document.label == label).take(limit).cloned().collect()
            }
            Which::Due(time) => {
                in_time().take_while(|document| document.at <= time).take(limit).cloned().collect()
            }
        }
    }
}
