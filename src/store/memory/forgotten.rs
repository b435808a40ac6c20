//! The names of what the memory store has had to forget, so that a gap is not taken for an empty past.

use std::{
    collections::{HashMap, VecDeque},
    hash::{BuildHasher, Hash, RandomState},
};

/// About 10 MiB.
const MAX_NAMES: usize = 200_000;

/// Each name is kept as a 64-bit hash.
#[derive(Debug, Default)]
pub(super) struct Forgotten<T> {
    hasher: RandomState,
    notes: HashMap<u64, T>,
    oldest_first: VecDeque<u64>,
}

impl<T: Copy> Forgotten<T> {
    pub(super) fn insert(&mut self, name: impl Hash, note: T) {
        let hash = self.hasher.hash_one(name);
        if self.notes.insert(hash, note).is_none() {
            self.oldest_first.push_back(hash);
        }
        if self.oldest_first.len() > MAX_NAMES
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.notes.remove(&oldest);
        }
    }

    pub(super) fn get(&self, name: impl Hash) -> Option<T> {
        self.notes.get(&self.hasher.hash_one(name)).copied()
    }
}
