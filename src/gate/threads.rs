//! The conversations that a model's server keeps, and that a request names instead of repeating them.

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use quick_cache::{Weighter, unsync::Cache};
use sha2::{Digest, Sha256};

use crate::{
    types::{Event, Links, Run, lock},
    wire::Memory,
};

const KEPT_BYTES: u64 = 64 << 20;
const EVENT_OVERHEAD: usize = 64;

type Key = [u8; 32];

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, Arc<Run>> for ByBytes {
    fn weight(&self, _: &Key, run: &Arc<Run>) -> u64 {
        (run.size() + (run.events.len() + 4) * EVENT_OVERHEAD) as u64
    }
}

#[derive(Clone)]
pub(super) struct Threads(Arc<Mutex<Cache<Key, Arc<Run>, ByBytes>>>);

impl Default for Threads {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Cache::with_weighter(KEPT_BYTES, ByBytes))))
    }
}

impl Threads {
    /// `owner` is a caller, or else a client's credentials. Nobody can name another's exchange.
    pub(super) fn of(&self, owner: String) -> Arc<OwnThreads> {
        Arc::new(OwnThreads { threads: self.clone(), owner })
    }
}

pub(super) struct OwnThreads {
    threads: Threads,
    pub owner: String,
}

impl fmt::Debug for OwnThreads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OwnThreads").finish_non_exhaustive()
    }
}

impl OwnThreads {
    fn key(&self, name: &str) -> Key {
        Sha256::new().chain_update(Sha256::digest(&self.owner)).chain_update(name).finalize().into()
    }

    fn keep(&self, name: &str, run: Arc<Run>) {
        let key = self.key(name);
        lock(&self.threads.0).insert(key, run);
    }

    /// Keeps an exchange under each name that it goes by.
    pub(super) fn remember(&self, history: &Arc<Run>, reply: &Run) {
        let Links { names, summaries, items, .. } = &reply.links;
        for (item, call) in items {
            let own = reply.calls().filter(|own| own.id == *call).cloned().map(Event::Call);
            self.keep(item, Arc::new(Run { events: own.collect(), ..Run::default() }));
        }
        if names.is_empty() && summaries.is_empty() {
            return;
        }
        let with = |events: Vec<Event>| {
            let links = Links { is_cut: history.links.is_cut, ..Links::default() };
            let receipts = [history.receipts.as_slice(), &reply.receipts].concat();
            Arc::new(Run { events, receipts, links, ..Run::default() })
        };
        let whole = with([history.events.as_slice(), &reply.events].concat());
        for name in names {
            self.keep(&format!("request {name}"), Arc::clone(history));
        }
        for name in names.iter().chain(&history.links.names) {
            self.keep(name, Arc::clone(&whole));
        }
        for summary in summaries {
            self.keep(summary, with(history.calls().cloned().map(Event::Call).collect()));
        }
    }

    /// The request that the stored response at this path answers.
    pub(super) fn request_behind(&self, path: &str) -> Option<Arc<Run>> {
        let (collection, id) = path.trim_end_matches("/cancel").rsplit_once('/')?;
        let is_stored = collection.ends_with("/responses") || collection.ends_with("/interactions");
        if is_stored { self.recall(&format!("request {id}")) } else { None }
    }
}

impl Memory for OwnThreads {
    fn recall(&self, name: &str) -> Option<Arc<Run>> {
        let key = self.key(name);
        lock(&self.threads.0).get(&key).cloned()
    }
}
