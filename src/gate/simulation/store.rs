//! A store that answers when the schedule says so, and sometimes fails.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, AtomicU64, Ordering},
};

use jiff::Timestamp;
use tokio::sync::oneshot;

use crate::{
    policy::{CounterIncrement, CounterValue},
    store::{
        Bookmark, Chain, Changes, Document, Entry, Memory, Posting, Postings, Record, Scan, Scope, Store,
        StoreError, StoreFuture, Which, Write, kind, ready,
    },
};

/// SplitMix64.
pub(super) struct Dice(pub AtomicU64);

impl Dice {
    pub(super) fn below(&self, bound: usize) -> usize {
        let state = self.0.fetch_add(0x9e37_79b9_7f4a_7c15, Ordering::Relaxed);
        let mixed = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }

    pub(super) fn one_in(&self, count: usize) -> bool {
        self.below(count) == 0
    }
}

/// A guard that the gate relies on, taken away.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Sabotage {
    CountersForget,
    KeysAreNotUnique,
    SettlementsNeverLose,
}

pub(super) struct Database {
    pub memory: Memory,
    pub dice: Dice,
    pub sabotage: Option<Sabotage>,
    pub is_down: AtomicBool,
    /// Whether a request may fail by itself, before or after it takes effect.
    pub is_flaky: AtomicBool,
    /// Requests that have been sent and not yet served, which may be served in any order.
    pub requests: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
}

/// One replica's way to the database.
pub(super) struct Connection {
    pub database: Arc<Database>,
    pub has_crashed: Arc<AtomicBool>,
    /// The ledger's writer blocks on its requests, so it is served at once.
    pub is_served_at_once: bool,
}

impl Connection {
    fn ask<T: Send + 'static>(
        &self,
        request: impl FnOnce(&Memory) -> StoreFuture<T> + Send + 'static,
    ) -> StoreFuture<T> {
        let failure = || Err(StoreError::new("it is down"));
        if self.has_crashed.load(Ordering::Relaxed) {
            return ready(failure());
        }
        let database = Arc::clone(&self.database);
        let (reply, answer) = oneshot::channel();
        let serve = move || {
            let fails = || database.is_flaky.load(Ordering::Relaxed) && database.dice.one_in(40);
            if database.is_down.load(Ordering::Relaxed) || fails() {
                return drop(reply.send(failure()));
            }
            let result = pollster::block_on(request(&database.memory));
            drop(reply.send(if fails() { failure() } else { result }));
        };
        if self.is_served_at_once {
            serve();
        } else {
            self.database.requests.lock().unwrap().push(Box::new(serve));
        }
        Box::pin(async { answer.await.unwrap() })
    }
}

impl Store for Connection {
    fn is_durable(&self) -> bool {
        true
    }

    fn keyed_hash(&self, text: &str) -> String {
        self.database.memory.keyed_hash(text)
    }

    fn commit(&self, writes: Vec<Write>) -> StoreFuture<bool> {
        let sabotaged = |write| match (self.database.sabotage, write) {
            (Some(Sabotage::KeysAreNotUnique), Write::Create(key)) if key.kind == kind::RESPONSE => {
                Write::Put(key)
            }
            (Some(Sabotage::SettlementsNeverLose), Write::Restate { record, .. }) => Write::Record(record),
            (_, write) => write,
        };
        let writes = writes.into_iter().map(sabotaged).collect();
        self.ask(|memory| memory.commit(writes))
    }

    fn conversation(&self, scope: &Scope, since: Bookmark) -> StoreFuture<Changes> {
        let scope = scope.clone();
        self.ask(move |memory| memory.conversation(&scope, since))
    }

    fn find(&self, id: &str) -> StoreFuture<Option<Arc<Record>>> {
        let id = id.to_owned();
        self.ask(move |memory| memory.find(&id))
    }

    fn reserve(
        &self,
        call: &str,
        increments: &[CounterIncrement],
        now: Timestamp,
    ) -> StoreFuture<Vec<CounterValue>> {
        let call = call.to_owned();
        let mut increments = increments.to_vec();
        if self.database.sabotage == Some(Sabotage::CountersForget) {
            let daily = increments.iter_mut().filter(|increment| increment.window.as_secs() == 24 * 60 * 60);
            daily.for_each(|increment| increment.key.push_str(&call));
        }
        self.ask(move |memory| memory.reserve(&call, &increments, now))
    }

    fn documents(&self, kind: &'static str, which: Which, limit: usize) -> StoreFuture<Vec<Document>> {
        self.ask(move |memory| memory.documents(kind, which, limit))
    }

    fn postings(&self, which: Postings, limit: usize) -> StoreFuture<Vec<Posting>> {
        self.ask(move |memory| memory.postings(which, limit))
    }

    fn entries(&self, scan: Scan, limit: usize) -> StoreFuture<Vec<Entry>> {
        self.ask(move |memory| memory.entries(scan, limit))
    }

    fn chains(&self) -> StoreFuture<Vec<Chain>> {
        self.ask(Memory::chains)
    }
}
