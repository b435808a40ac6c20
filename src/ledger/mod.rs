//! The tamper-evident record of every decision. `docs/ledger.md` describes its entries and its hashes.

pub(crate) mod chain;
mod draft;
#[cfg(feature = "review")]
pub(crate) mod read;
#[cfg(feature = "review")]
mod recorded;
#[cfg(feature = "cli")]
pub(crate) mod verify;
mod writer;

use std::sync::{
    Arc,
    atomic::{AtomicU64, AtomicUsize, Ordering},
    mpsc::{Sender, channel},
};

use tokio::sync::{oneshot, watch};

pub(crate) use self::draft::{Basis, Decided, Draft, publishable};
#[cfg(feature = "review")]
pub(crate) use self::recorded::Recorded;
use self::writer::{Job, Writer};
use crate::{
    receipt::Keyring,
    redact::Redactor,
    store::{Answer, Store, in_time},
    types::ConfigError,
};

/// With this many entries waiting, even a batched one is waited for, so that a slow store slows the traffic.
const BUSY: usize = 4096;
const FULL: usize = 65_536;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Urgency {
    /// Nobody waits for it.
    Batched,
    /// Its answer comes once it is durable. If the store fails, it is tried again later.
    Awaited,
    /// Like `Awaited`, but if the store fails, what it records does not happen.
    Essential,
}

#[derive(Default)]
struct Load {
    waiting: AtomicUsize,
    /// Entries that were given up, and that no `gap` entry has counted yet.
    lost: AtomicU64,
}

impl Load {
    fn lose(&self, entries: usize) {
        self.lost.fetch_add(entries as u64, Ordering::Relaxed);
        metrics::counter!("receipts_ledger_entries_lost_total").increment(entries as u64);
    }
}

pub(crate) struct Ledger {
    store: Arc<dyn Store>,
    jobs: Sender<Job>,
    writer: std::thread::Thread,
    load: Arc<Load>,
}

impl Ledger {
    /// Starts the writer's thread. `settings` go into the first entry of each of its chains.
    pub(crate) fn start(
        store: Arc<dyn Store>,
        keys: Keyring,
        redactor: Redactor,
        settings: serde_json::Value,
    ) -> Result<Self, ConfigError> {
        let ((jobs, queue), load) = (channel(), Arc::<Load>::default());
        let writer = Writer::new(Arc::clone(&store), keys, redactor, settings, Arc::clone(&load));
        let thread =
            std::thread::Builder::new().name("receipts-ledger".to_owned()).spawn(move || writer.run(&queue));
        let writer = thread.map_err(|error| ConfigError::new("the ledger's thread", error))?.thread().clone();
        Ok(Self { store, jobs, writer, load })
    }

    /// Has the writer try the entries that the store failed to take, while it holds `work`.
    pub(crate) fn retry(&self, work: watch::Receiver<()>) {
        drop(self.jobs.send(Job { draft: None, urgency: Urgency::Awaited, reply: None, work }));
        self.writer.unpark();
    }

    /// Commits an entry together with the draft's writes. `false` means that one of those lost a race.
    pub(crate) fn append(
        &self,
        mut draft: Draft,
        mut urgency: Urgency,
        work: watch::Receiver<()>,
    ) -> Answer<bool> {
        // Memory outlives nothing, so only the writes need be there before the answer.
        if !self.store.is_durable() {
            // A hold is reviewed and carried out from its content, which the writer stores.
            let is_held = draft.fields.get("hold").is_some_and(|id| id.as_str() == Some(&draft.id));
            let made = if draft.writes.is_empty() {
                Ok(true)
            } else {
                pollster::block_on(self.store.commit(std::mem::take(&mut draft.writes)))
            };
            if !matches!(made, Ok(true)) {
                return Box::pin(std::future::ready(made));
            }
            urgency = if is_held { Urgency::Awaited } else { Urgency::Batched };
        }
        let waiting = self.load.waiting.fetch_add(1, Ordering::Relaxed);
        let is_awaited = urgency != Urgency::Batched || waiting >= BUSY;
        let (reply, answer) = is_awaited.then(oneshot::channel).unzip();
        if waiting >= FULL || self.jobs.send(Job { draft: Some(draft), urgency, reply, work }).is_err() {
            self.load.waiting.fetch_sub(1, Ordering::Relaxed);
            self.load.lose(1);
        }
        if is_awaited {
            self.writer.unpark();
        }
        Box::pin(async {
            let Some(answer) = answer else { return Ok(true) };
            in_time(answer).await
        })
    }
}
