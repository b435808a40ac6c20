//! The default store: bounded, and gone when the process ends.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    future::ready,
    sync::{Arc, Mutex},
};

use jiff::Timestamp;

use super::{Answer, Record, Scope, Store, StoreError};
use crate::{
    model::{json::weight, lock},
    policy::{Charge, Counters, Tally},
};

/// A receipt and the maps that point to it.
const RECORD_OVERHEAD: usize = 2048;
const MAX_COUNTED_CALLS: usize = 1_000_000;

#[derive(Debug)]
pub(crate) struct Memory {
    capacity: usize,
    state: Mutex<State>,
    counters: Mutex<Counters>,
}

#[derive(Debug, Default)]
struct State {
    next: u64,
    bytes: usize,
    /// By order of arrival, each with its size. Those without a scope are only there to be settled, and go first.
    records: BTreeMap<(bool, u64), (Arc<Record>, usize)>,
    by_id: HashMap<String, (bool, u64)>,
    by_scope: HashMap<Scope, BTreeSet<u64>>,
}

impl Memory {
    /// A store that forgets its oldest records beyond about `capacity` bytes.
    pub(crate) fn new(capacity: usize) -> Self {
        Self { capacity, state: Mutex::default(), counters: Mutex::default() }
    }
}

impl State {
    fn insert(&mut self, record: Arc<Record>, size: usize) {
        let fresh = (record.scope.is_some(), self.next);
        self.next += 1;
        let place = *self.by_id.entry(record.receipt.id().to_owned()).or_insert(fresh);
        match (self.records.get(&place), &record.scope) {
            (Some((kept, _)), scope)
                if kept.receipt.revision() > record.receipt.revision() || kept.scope != *scope =>
            {
                return;
            }
            (Some((_, size)), _) => self.bytes -= size,
            (None, Some(scope)) => drop(self.by_scope.entry(scope.clone()).or_default().insert(place.1)),
            (None, None) => {}
        }
        self.bytes += size;
        self.records.insert(place, (record, size));
    }

    fn evict(&mut self, capacity: usize) {
        while self.bytes > capacity {
            // Scoped records may not crowd out every receipt that is waiting to be settled.
            let has_few_unscoped = self.records.range(..(true, 0)).nth(1024).is_none();
            let oldest_scoped = self.records.range((true, 0)..).next().filter(|_| has_few_unscoped);
            let Some(place) = oldest_scoped.or(self.records.first_key_value()).map(|(place, _)| *place)
            else {
                return;
            };
            let Some((record, size)) = self.records.remove(&place) else { return };
            self.bytes -= size;
            self.by_id.remove(record.receipt.id());
            if let Some((scope, places)) =
                record.scope.as_ref().and_then(|scope| Some((scope, self.by_scope.get_mut(scope)?)))
            {
                places.remove(&place.1);
                if places.is_empty() {
                    self.by_scope.remove(scope);
                }
            }
        }
    }
}

impl Store for Memory {
    fn put(&self, record: Arc<Record>) -> Answer<'_, ()> {
        let result = record.call.result.as_ref().map_or(0, |result| weight(&result.content));
        let size = RECORD_OVERHEAD + weight(&record.call.arguments) + result;
        let mut state = lock(&self.state);
        state.insert(record, size);
        state.evict(self.capacity);
        Box::pin(ready(Ok(())))
    }

    fn conversation<'a>(&'a self, scope: &'a Scope) -> Answer<'a, Vec<Arc<Record>>> {
        let state = lock(&self.state);
        let places = state.by_scope.get(scope).into_iter().flatten();
        let records = places
            .filter_map(|place| state.records.get(&(true, *place)))
            .map(|(record, _)| Arc::clone(record));
        Box::pin(ready(Ok(records.collect())))
    }

    fn reserve<'a>(&'a self, call: &'a str, charges: &'a [Charge], now: Timestamp) -> Answer<'a, Vec<Tally>> {
        let mut counters = lock(&self.counters);
        let tallies = counters.reserve(call, charges, now);
        // Forgetting a count would lift a limit, so when there is no room the call is refused instead.
        if counters.len() > MAX_COUNTED_CALLS {
            counters.release(call);
            return Box::pin(ready(Err(StoreError("the memory store's counters are full".to_owned()))));
        }
        Box::pin(ready(Ok(tallies)))
    }

    fn release<'a>(&'a self, call: &'a str) -> Answer<'a, ()> {
        lock(&self.counters).release(call);
        Box::pin(ready(Ok(())))
    }

    fn find<'a>(&'a self, id: &'a str) -> Answer<'a, Option<Arc<Record>>> {
        let state = lock(&self.state);
        let found = state.by_id.get(id).and_then(|place| state.records.get(place));
        Box::pin(ready(Ok(found.map(|(record, _)| Arc::clone(record)))))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::receipt::Receipt;

    fn scope(caller: &str) -> Scope {
        Scope { caller: caller.to_owned(), conversation: "c".to_owned() }
    }

    fn record(id: &str, caller: &str, revision: u64) -> Arc<Record> {
        let receipt = Receipt::verified(
            json!({ "action_id": id, "metadata": { "receipts": { "revision": revision } } }),
        );
        Arc::new(Record { scope: Some(scope(caller)), receipt, call: Arc::default() })
    }

    #[tokio::test]
    async fn the_latest_revision_wins_and_stays_in_its_conversation() {
        let store = Memory::new(1 << 20);
        for (caller, revision) in [("ann", 2), ("ann", 1), ("bo", 3)] {
            store.put(record("a", caller, revision)).await.unwrap();
        }
        assert_eq!(store.find("a").await.unwrap().unwrap().receipt.revision(), 2);
        assert!(store.conversation(&scope("bo")).await.unwrap().is_empty());
    }

    #[tokio::test]
    async fn the_oldest_records_go_when_it_is_full() {
        let store = Memory::new(RECORD_OVERHEAD * 4);
        for n in 0..100 {
            store.put(record(&n.to_string(), &n.to_string(), 0)).await.unwrap();
        }
        assert!(store.find("0").await.unwrap().is_none() && store.find("99").await.unwrap().is_some());
        let state = lock(&store.state);
        assert_eq!((state.records.len(), state.by_id.len(), state.by_scope.len()), (3, 3, 3));
    }
}
