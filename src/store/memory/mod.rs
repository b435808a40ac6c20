//! The default store: bounded, and gone when the process ends.

mod evidence;
mod shelf;

use std::{
    collections::{BTreeMap, HashMap},
    ops::Bound::{Excluded, Unbounded},
    sync::{Arc, Mutex},
};

use jiff::Timestamp;

use self::{evidence::Evidence, shelf::Shelf};
use super::{Answer, Chain, Document, Entry, Place, Record, Scan, Scope, Store, StoreError, Which, Write};
use crate::{
    policy::{Charge, Counters, Tally},
    receipt::keyed_hash,
    types::lock,
};

const MAX_COUNTED_CALLS: usize = 1_000_000;
const MAX_ENTRIES: usize = 10_000;
/// Each kind of document gets this fraction of what the evidence does.
const SHELF_SHARE: usize = 4;

pub(crate) struct Memory {
    capacity: usize,
    secret: [u8; 32],
    state: Mutex<State>,
    counters: Mutex<Counters>,
}

#[derive(Default)]
struct State {
    evidence: Evidence,
    shelves: HashMap<&'static str, Shelf>,
    entries: BTreeMap<Place, Entry>,
    chains: BTreeMap<String, Chain>,
}

fn ready<T: Send + 'static>(value: T) -> Answer<T> {
    Box::pin(std::future::ready(Ok(value)))
}

impl Memory {
    /// A store that forgets its oldest records beyond about `capacity` bytes.
    pub(crate) fn new(capacity: usize, secret: [u8; 32]) -> Self {
        Self { capacity, secret, state: Mutex::default(), counters: Mutex::default() }
    }
}

impl State {
    fn chain(&mut self, id: &str) -> &mut Chain {
        self.chains.entry(id.to_owned()).or_insert_with(|| Chain { id: id.to_owned(), ..Chain::default() })
    }
}

impl Store for Memory {
    fn is_durable(&self) -> bool {
        false
    }

    fn blind(&self, text: &str) -> String {
        hex::encode(keyed_hash(&self.secret, text))
    }

    fn commit(&self, writes: Vec<Write>) -> Answer<bool> {
        let state = &mut *lock(&self.state);
        let version = |new: &Document| state.shelves.get(new.kind).and_then(|shelf| shelf.version(&new.id));
        let is_stale = |write: &Write| match write {
            Write::Swap(new) => version(new) != Some(new.version - 1),
            Write::Create(new) => version(new).is_some(),
            _ => false,
        };
        if writes.iter().any(is_stale) {
            return ready(false);
        }
        for write in writes {
            match write {
                Write::Record(record) => state.evidence.insert(record),
                Write::Put(document) | Write::Swap(document) | Write::Create(document) => state
                    .shelves
                    .entry(document.kind)
                    .or_default()
                    .insert(document, self.capacity / SHELF_SHARE),
                Write::Delete(kind, id) => state.shelves.entry(kind).or_default().remove(&id),
                Write::DeleteRecord(id) => state.evidence.remove(&id),
                Write::Entry(entry) => {
                    state.chain(&entry.chain).length = entry.seq;
                    state.entries.insert((entry.at, entry.chain.clone(), entry.seq), entry);
                    if state.entries.len() > MAX_ENTRIES {
                        state.entries.pop_first();
                    }
                }
                Write::Checkpoint { chain, signed } => state.chain(&chain).checkpoint = Some(signed),
            }
        }
        state.evidence.evict(self.capacity);
        ready(true)
    }

    fn conversation(&self, scope: &Scope) -> Answer<Vec<Arc<Record>>> {
        ready(lock(&self.state).evidence.conversation(scope))
    }

    fn find(&self, id: &str) -> Answer<Option<Arc<Record>>> {
        ready(lock(&self.state).evidence.find(id))
    }

    fn reserve(&self, call: &str, charges: &[Charge], now: Timestamp) -> Answer<Vec<Tally>> {
        let mut counters = lock(&self.counters);
        let tallies = counters.reserve(call, charges, now);
        // Forgetting a count would lift a limit, so when there is no room the call is refused instead.
        if counters.len() > MAX_COUNTED_CALLS {
            counters.release(call);
            return Box::pin(std::future::ready(Err(StoreError(
                "the memory store's counters are full".to_owned(),
            ))));
        }
        ready(tallies)
    }

    fn release(&self, call: &str) -> Answer<()> {
        lock(&self.counters).release(call);
        ready(())
    }

    fn documents(&self, kind: &'static str, which: Which, limit: usize) -> Answer<Vec<Document>> {
        ready(lock(&self.state).shelves.get(kind).map(|shelf| shelf.select(which, limit)).unwrap_or_default())
    }

    fn entries(&self, scan: Scan, limit: usize) -> Answer<Vec<Entry>> {
        let entries = &lock(&self.state).entries;
        let mut found: Vec<&Entry> = match scan {
            Scan::Id(id) => entries.values().filter(|entry| entry.id == id).collect(),
            Scan::Chain(chain, after) => {
                let mut found: Vec<_> =
                    entries.values().filter(|entry| entry.chain == chain && entry.seq > after).collect();
                found.sort_by_key(|entry| entry.seq);
                found
            }
            Scan::After(place) => {
                entries.range((Excluded(place), Unbounded)).map(|(_, entry)| entry).take(limit).collect()
            }
            Scan::Before(place) => entries.range(..place).rev().map(|(_, entry)| entry).take(limit).collect(),
        };
        found.truncate(limit);
        ready(found.into_iter().cloned().collect())
    }

    fn chains(&self) -> Answer<Vec<Chain>> {
        ready(lock(&self.state).chains.values().cloned().collect())
    }
}
