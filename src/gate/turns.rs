//! What one turn of a conversation leaves for the next, whose request repeats the same messages and tools.
//!
//! It only saves work. Each part is compared with the new request before it is used, so it changes no verdict.

use std::{
    hash::{BuildHasher, Hash, Hasher},
    sync::{Arc, Mutex},
};

use foldhash::fast::RandomState;
use quick_cache::{Weighter, unsync::Cache};

use super::conversations::Interpretation;
use crate::{
    engine::{Engine, IndexedHistory},
    types::lock,
    wire::{Outline, ReadRequest},
};

/// A call's interpretation and indexes, besides the call itself.
const CALL_OVERHEAD: usize = 4 << 10;

/// Whose conversation it is, and a hash of its messages.
type Key = (String, u64);

/// What a request has worked out about its conversation.
#[derive(Default)]
pub(super) struct Turn {
    pub read: ReadRequest,
    pub interpretation: Option<Interpretation>,
    pub indexed: Option<(Arc<Engine>, IndexedHistory)>,
    /// `None` if it is not to be kept.
    key: Option<Key>,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, Turn> for ByBytes {
    fn weight(&self, _: &Key, turn: &Turn) -> u64 {
        let calls = turn.interpretation.iter().flat_map(|(_, timeline)| timeline.calls());
        // Only a gated call is not in the request.
        let calls = calls.map(|read| CALL_OVERHEAD + if read.call.gated { read.call.size() } else { 0 });
        (turn.read.bytes + calls.sum::<usize>()) as u64
    }
}

pub(super) struct Turns {
    hasher: RandomState,
    cache: Mutex<Cache<Key, Turn, ByBytes>>,
}

impl Turns {
    pub(super) fn new(bytes: usize) -> Self {
        Self {
            hasher: RandomState::default(),
            cache: Mutex::new(Cache::with_weighter(bytes as u64, ByBytes)),
        }
    }

    /// Takes out the turn that `request` goes on from, or starts one. Nobody gets the turn of another `owner`.
    pub(super) fn take(&self, owner: &str, request: &Outline<'_>) -> Turn {
        let mut hasher = self.hasher.build_hasher();
        let hash_up_to = |message: &str| {
            message.hash(&mut hasher);
            hasher.finish()
        };
        let hashes: Vec<u64> = request.settled_messages().map(hash_up_to).collect();
        let mut key = (owner.to_owned(), 0);
        let mut cache = lock(&self.cache);
        let earlier = hashes.iter().rev().find_map(|hash| {
            key.1 = *hash;
            cache.remove(&key)
        });
        let turn = earlier.map(|(_, turn)| turn).unwrap_or_default();
        Turn { key: hashes.last().map(|hash| (key.0, *hash)), ..turn }
    }

    pub(super) fn keep(&self, mut turn: Turn) {
        if let Some(key) = turn.key.take() {
            lock(&self.cache).insert(key, turn);
        }
    }
}
