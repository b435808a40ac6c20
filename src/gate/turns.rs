//! What one turn of a conversation leaves for the next, whose request repeats the same messages and tools.
//!
//! It only saves work. Each part is compared with the new request before it is used, so it changes no verdict.

use std::{
    hash::{BuildHasher, Hasher},
    sync::{Arc, Mutex},
};

use foldhash::fast::RandomState;
use quick_cache::{Weighter, unsync::Cache};

use super::conversations::Interpretation;
use crate::{
    engine::{Engine, IndexedHistory},
    types::lock,
    wire::ReadRequest,
};

/// A request is looked up by whole blocks of its text, since nobody knows yet where its messages end.
const BLOCK: usize = 256;
/// A call's interpretation and indexes, besides the call itself.
const CALL_OVERHEAD: usize = 4 << 10;

/// About how many times its size a response takes once it is parsed and indexed.
const PARSED_GROWTH: usize = 6;

/// Whose conversation it is, and a hash of the blocks that its last request opens with.
type Key = (String, u64);

/// What a request has worked out about its conversation.
#[derive(Default)]
pub(super) struct Turn {
    /// `None` if it is not to be kept.
    pub read: Option<ReadRequest>,
    pub interpretation: Option<Interpretation>,
    pub indexed: Option<(Arc<Engine>, IndexedHistory)>,
    /// The size of the response, whose calls are in the interpretation too.
    pub response_bytes: usize,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, Turn> for ByBytes {
    fn weight(&self, _: &Key, turn: &Turn) -> u64 {
        let calls = turn.interpretation.iter().flat_map(|(_, timeline)| timeline.calls());
        // A gated call is in neither the request nor the response.
        let calls = calls.map(|read| CALL_OVERHEAD + if read.call.gated { read.call.size() } else { 0 });
        let request = turn.read.as_ref().map_or(0, ReadRequest::size);
        (request + PARSED_GROWTH * turn.response_bytes + calls.sum::<usize>()) as u64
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
    pub(super) fn take(&self, owner: &str, request: &str) -> Turn {
        let goes_on_from =
            |turn: &Turn| turn.read.as_ref().is_some_and(|read| request.starts_with(read.opening()));
        let hashes: Vec<u64> = self.hashes(request).collect();
        let mut key = (owner.to_owned(), 0);
        let mut cache = lock(&self.cache);
        for hash in hashes.into_iter().rev() {
            key.1 = hash;
            if cache.peek(&key).is_some_and(goes_on_from) {
                return cache.remove(&key).map(|(_, turn)| turn).unwrap_or_default();
            }
        }
        Turn::default()
    }

    pub(super) fn keep(&self, owner: &str, turn: Turn) {
        if let Some(hash) = turn.read.as_ref().and_then(|read| self.hashes(read.opening()).last()) {
            lock(&self.cache).insert((owner.to_owned(), hash), turn);
        }
    }

    /// For each block of `text`, the hash of everything up to its end.
    fn hashes(&self, text: &str) -> impl Iterator<Item = u64> {
        let mut hasher = self.hasher.build_hasher();
        text.as_bytes().chunks_exact(BLOCK).map(move |block| {
            hasher.write(block);
            hasher.finish()
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{gate::threads::Threads, wire::Formats};

    fn request(messages: usize) -> String {
        json!({ "messages": vec![json!({ "role": "user", "content": "word ".repeat(100) }); messages] })
            .to_string()
    }

    fn keep(turns: &Turns, owner: &str, request: &str) {
        let memory = Threads::default().of(owner.to_owned()) as _;
        let read = Formats::default().next_turn(request, &memory, None).unwrap().read;
        turns.keep(owner, Turn { read, ..Turn::default() });
    }

    #[test]
    fn only_its_owner_gets_a_turn() {
        let turns = Turns::new(1 << 20);
        keep(&turns, "caller ann", &request(3));
        assert!(turns.take("caller bo", &request(4)).read.is_none());
        assert!(turns.take("caller ann", &request(2)).read.is_none());
        assert!(turns.take("caller ann", &request(4)).read.is_some());
    }

    #[test]
    fn the_turns_stay_within_their_limit() {
        let turns = Turns::new(64 << 10);
        (0..100).for_each(|owner| keep(&turns, &owner.to_string(), &request(3)));
        let kept =
            (0..100).filter(|owner| turns.take(&owner.to_string(), &request(4)).read.is_some()).count();
        assert!((1..=16).contains(&kept), "{kept}");
    }
}
