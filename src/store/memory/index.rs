//! The index of holds.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use crate::store::{Posting, Postings};

#[derive(Default)]
pub(super) struct Index {
    /// By term, and then by rank.
    postings: BTreeSet<(i64, i64, Arc<str>)>,
    by_hold: HashMap<Arc<str>, Vec<(i64, i64)>>,
}

impl Index {
    pub(super) fn replace(&mut self, hold: &str, ranks: Vec<(i64, i64)>) {
        let hold = Arc::<str>::from(hold);
        for (term, rank) in self.by_hold.remove(&hold).unwrap_or_default() {
            self.postings.remove(&(term, rank, Arc::clone(&hold)));
        }
        if !ranks.is_empty() {
            self.postings.extend(ranks.iter().map(|(term, rank)| (*term, *rank, Arc::clone(&hold))));
            self.by_hold.insert(hold, ranks);
        }
    }

    pub(super) fn select(
        &self,
        Postings { term, beyond, is_descending }: Postings,
        limit: usize,
    ) -> Vec<Posting> {
        let key = |rank: i64| (term, rank, Arc::<str>::from(""));
        let posting =
            |(_, rank, hold): &(i64, i64, Arc<str>)| Posting { rank: *rank, hold: hold.to_string() };
        if is_descending {
            self.postings.range(key(i64::MIN)..key(beyond)).rev().take(limit).map(posting).collect()
        } else {
            self.postings
                .range(key(beyond.saturating_add(1))..key(i64::MAX))
                .take(limit)
                .map(posting)
                .collect()
        }
    }
}
