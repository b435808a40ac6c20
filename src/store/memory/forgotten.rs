//! The names of what the memory store has had to forget, so that a gap is not taken for an empty past.

use std::{
    collections::{HashMap, VecDeque},
    hash::{BuildHasher, Hash, RandomState},
};

/// As many as fill a hash table of 65,536 slots. A table that is dropped whole never grows to make up for removals.
const GENERATION_SIZE: usize = 57_344;
/// So at least the latest 229,376 names are kept, in at most 6 MiB.
const GENERATIONS: usize = 5;

/// Each name is kept as a 64-bit hash.
#[derive(Debug, Default)]
pub(super) struct Forgotten<T> {
    hasher: RandomState,
    newest_first: VecDeque<HashMap<u64, T>>,
}

impl<T: Copy> Forgotten<T> {
    pub(super) fn insert(&mut self, name: impl Hash, note: T) {
        if self.newest_first.front().is_none_or(|newest| newest.len() == GENERATION_SIZE) {
            self.newest_first.truncate(GENERATIONS - 1);
            self.newest_first.push_front(HashMap::new());
        }
        if let Some(newest) = self.newest_first.front_mut() {
            newest.insert(self.hasher.hash_one(name), note);
        }
    }

    pub(super) fn get(&self, name: impl Hash) -> Option<T> {
        let hash = self.hasher.hash_one(name);
        self.newest_first.iter().find_map(|notes| notes.get(&hash).copied())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_names_are_kept_and_the_oldest_go() {
        let mut forgotten = Forgotten::default();
        let last = GENERATIONS * GENERATION_SIZE;
        (0..=last).for_each(|name| forgotten.insert(name, name));
        assert_eq!([0, last - 229_376, last].map(|name| forgotten.get(name).is_some()), [false, true, true]);
    }
}
