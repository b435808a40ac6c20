//! The store in memory: bounded, and gone when the process ends.

mod documents;
mod evidence;
mod forgotten;
mod index;

use std::{
    collections::{BTreeMap, HashMap},
    ops::Bound::{Excluded, Unbounded},
    sync::{Arc, Mutex},
};

use jiff::Timestamp;

use self::{documents::DocumentTable, evidence::Evidence, index::Index};
use super::{
    Bookmark, Chain, Changes, Document, Entry, Place, Posting, Postings, Record, Scan, Scope, Store,
    StoreError, StoreFuture, Which, Write, data::OPEN_HOLDS, kind, ready,
};
use crate::{
    policy::{CounterIncrement, CounterValue, Counters},
    receipt::keyed_hash,
    types::{Outcome, lock},
};

const MAX_COUNTED_CALLS: usize = 1_000_000;
/// An entry's names, and the map that points to it.
const ENTRY_OVERHEAD: usize = 384;

/// How many bytes each part may have. Together they have up to about three quarters of the gate's `memory_bytes`.
#[derive(Clone, Copy)]
struct Capacity {
    evidence: usize,
    entries: usize,
    /// For each kind of document.
    documents: usize,
    /// For holds, and again for the contents once there are holds. An open one is never forgotten, so it has more room.
    holds: usize,
}

pub(crate) struct Memory {
    capacity: Capacity,
    secret: [u8; 32],
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    evidence: Evidence,
    counters: Counters,
    holds: DocumentTable,
    index: Index,
    /// The other kinds.
    documents: HashMap<&'static str, DocumentTable>,
    entries: BTreeMap<Place, Entry>,
    entry_bytes: usize,
    chains: BTreeMap<String, Chain>,
}

impl Memory {
    /// A store that forgets what is oldest, to stay within its share of `memory_bytes`.
    pub(crate) fn new(memory_bytes: usize, secret: [u8; 32]) -> Self {
        let capacity = Capacity {
            evidence: memory_bytes / 3,
            entries: memory_bytes / 16,
            documents: memory_bytes / 24,
            holds: memory_bytes / 4,
        };
        Self { capacity, secret, state: Mutex::default() }
    }
}

impl State {
    fn chain(&mut self, id: &str) -> &mut Chain {
        self.chains.entry(id.to_owned()).or_insert_with(|| Chain { id: id.to_owned(), ..Chain::default() })
    }

    fn table(&mut self, kind: &'static str) -> &mut DocumentTable {
        if kind == kind::HOLD { &mut self.holds } else { self.documents.entry(kind).or_default() }
    }

    fn has_lost_a_race(&mut self, write: &Write) -> bool {
        match write {
            Write::Swap { document, replaces } => {
                self.table(document.kind).get(&document.id).is_none_or(|kept| kept.version != *replaces)
            }
            Write::Create(document) => self.table(document.kind).get(&document.id).is_some(),
            Write::Restate { record, replaces } => self
                .evidence
                .find(record.receipt.id())
                .is_none_or(|kept| kept.receipt.revision() != *replaces),
            _ => false,
        }
    }

    fn write(&mut self, write: Write) {
        match write {
            Write::Record(record) | Write::Restate { record, .. } => {
                let Some(stored) = self.evidence.insert(record) else { return };
                let receipt = &stored.record.receipt;
                self.counters.resume(receipt.id(), std::mem::take(&mut stored.suspended));
                if receipt.outcome() == Outcome::Failed {
                    stored.suspended = self.counters.release(receipt.id());
                }
            }
            Write::Put(document) | Write::Swap { document, .. } | Write::Create(document) => {
                self.table(document.kind).insert(document);
            }
            Write::Delete(kind, id) => self.table(kind).remove(&id),
            Write::Index { hold, ranks } => self.index.replace(&hold, ranks),
            Write::DeleteRecord(id) => self.evidence.remove(&id),
            Write::Release(call) => drop(self.counters.release(&call)),
            Write::Entry(entry) => {
                self.chain(&entry.chain).length = entry.seq;
                self.entry_bytes += ENTRY_OVERHEAD + entry.body.len();
                self.entries.insert((entry.at, entry.chain.clone(), entry.seq), entry);
            }
            Write::Erase { chain, seq, body } => {
                if let Some(entry) =
                    self.entries.values_mut().find(|own| own.chain == chain && own.seq == seq)
                {
                    self.entry_bytes = self.entry_bytes - entry.body.len() + body.len();
                    entry.body = body;
                }
            }
            Write::Checkpoint { chain, signed } => self.chain(&chain).checkpoint = Some(signed),
        }
    }

    /// An open hold stays, and so does whatever has its id.
    fn evict(&mut self, capacity: Capacity) {
        self.evidence.evict(capacity.evidence);
        while self.entry_bytes > capacity.entries
            && let Some((_, oldest)) = self.entries.pop_first()
        {
            self.entry_bytes -= ENTRY_OVERHEAD + oldest.body.len();
        }
        for hold in self.holds.evict(capacity.holds, |hold| OPEN_HOLDS.contains(&hold.label.as_str())) {
            self.index.replace(&hold, Vec::new());
        }
        for (kind, table) in &mut self.documents {
            let may_back_holds = *kind == kind::CONTENT && self.holds.bytes() > 0;
            let share = if may_back_holds { capacity.holds } else { capacity.documents };
            table.evict(share, |document| self.holds.has_label(&document.id, &OPEN_HOLDS));
        }
    }

    /// Whether what cannot be evicted leaves no room for this write.
    fn is_too_full_for(&self, write: &Write, capacity: Capacity) -> bool {
        let is_full = |table: &DocumentTable| table.bytes() > capacity.holds;
        matches!(write, Write::Put(Document { kind: kind::HOLD, .. }))
            && (is_full(&self.holds) || self.documents.get(kind::CONTENT).is_some_and(is_full))
    }
}

impl Store for Memory {
    fn is_durable(&self) -> bool {
        false
    }

    fn keyed_hash(&self, text: &str) -> String {
        hex::encode(keyed_hash(&self.secret, text))
    }

    fn commit(&self, writes: Vec<Write>) -> StoreFuture<bool> {
        let state = &mut *lock(&self.state);
        if writes.iter().any(|write| state.has_lost_a_race(write)) {
            return ready(Ok(false));
        }
        if writes.iter().any(|write| state.is_too_full_for(write, self.capacity)) {
            return ready(Err(StoreError::new(
                "the memory store is full of holds that nobody has decided; decide some, or use SQLite or PostgreSQL",
            )));
        }
        writes.into_iter().for_each(|write| state.write(write));
        state.evict(self.capacity);
        ready(Ok(true))
    }

    fn conversation(&self, scope: &Scope, since: Bookmark) -> StoreFuture<Changes> {
        ready(Ok(lock(&self.state).evidence.conversation(scope, since)))
    }

    fn find(&self, id: &str) -> StoreFuture<Option<Arc<Record>>> {
        ready(Ok(lock(&self.state).evidence.find(id)))
    }

    fn reserve(
        &self,
        call: &str,
        increments: &[CounterIncrement],
        now: Timestamp,
    ) -> StoreFuture<Vec<CounterValue>> {
        let counters = &mut lock(&self.state).counters;
        let tallies = counters.reserve(call, increments, now);
        // Forgetting a count would lift a limit, so when there is no room the call is refused instead.
        if counters.len() > MAX_COUNTED_CALLS {
            counters.release(call);
            return ready(Err(StoreError::new(
                "the memory store's counters are full; use SQLite or PostgreSQL",
            )));
        }
        ready(Ok(tallies))
    }

    fn documents(&self, kind: &'static str, which: Which, limit: usize) -> StoreFuture<Vec<Document>> {
        ready(Ok(lock(&self.state).table(kind).select(which, limit)))
    }

    fn postings(&self, which: Postings, limit: usize) -> StoreFuture<Vec<Posting>> {
        ready(Ok(lock(&self.state).index.select(which, limit)))
    }

    fn entries(&self, scan: Scan, limit: usize) -> StoreFuture<Vec<Entry>> {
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
        ready(Ok(found.into_iter().cloned().collect()))
    }

    fn chains(&self) -> StoreFuture<Vec<Chain>> {
        ready(Ok(lock(&self.state).chains.values().cloned().collect()))
    }
}
