//! The gate's end of the ledger. Jobs are committed in the order that they are queued.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::{Sender, channel},
    },
    thread::Thread,
    time::Duration,
};

use pollster::block_on;
use serde_json::Value;
use tokio::{sync::oneshot, task::unconstrained};

use super::{
    draft::Draft,
    job::{Job, Load, MAX_BACKLOG_BYTES, Urgency},
    writer::Writer,
};
use crate::{
    receipt::Keyring,
    redact::Redactor,
    store::{Deadline, Store, StoreError, StoreFuture, Write, ready},
    types::ConfigError,
};

/// With this much queued, even a batched entry is waited for, so that a slow store slows the traffic.
const BUSY_BYTES: usize = 16 << 20;
/// Memory has no sync to wait for, so a long queue would only take room.
const BUSY_BYTES_IN_MEMORY: usize = 1 << 20;
/// Only a gate that may turn nothing away, in shadow or failing open, gets this far in an outage.
const GIVE_UP_BYTES: usize = 4 * MAX_BACKLOG_BYTES;
/// For those who set no deadline of their own.
const ANSWER_TIME: Duration = Duration::from_secs(30);

/// Dropping it writes out what is queued.
pub(crate) struct Ledger {
    store: Arc<dyn Store>,
    jobs: Sender<Job>,
    writer: Option<Thread>,
    load: Arc<Load>,
    /// Whether anything has been queued since the store was last consolidated.
    is_dirty: AtomicBool,
}

impl Ledger {
    /// `settings` go into the first entry of each of the writer's chains.
    pub(crate) fn new(
        store: &Arc<dyn Store>,
        keys: Keyring,
        redactor: Redactor,
        settings: Value,
    ) -> (Self, Writer) {
        let (jobs, queue) = channel();
        let load = Arc::<Load>::default();
        let writer = Writer::new(Arc::clone(store), keys, redactor, settings, Arc::clone(&load), queue);
        (
            Self { store: Arc::clone(store), jobs, writer: None, load, is_dirty: AtomicBool::new(false) },
            writer,
        )
    }

    /// Gives the writer a thread, which ends with the ledger.
    pub(crate) fn start(mut self, writer: Writer) -> Result<Self, ConfigError> {
        let thread = std::thread::Builder::new().name("receipts-ledger".to_owned()).spawn(|| writer.run());
        self.writer =
            Some(thread.map_err(|error| ConfigError::new("the ledger's thread", error))?.thread().clone());
        Ok(self)
    }

    /// Commits an entry together with the draft's writes. `false` means that one of those lost a race.
    pub(crate) fn append(&self, mut draft: Draft, mut urgency: Urgency) -> StoreFuture<bool> {
        let mut writes = std::mem::take(&mut draft.writes);
        // The memory store answers at once, and there the entry has no crash to be ahead of.
        if !self.store.is_durable() {
            if !writes.is_empty() {
                match block_on(self.store.commit(std::mem::take(&mut writes))) {
                    Ok(true) => {}
                    not_made => return ready(not_made),
                }
            }
            // A hold is reviewed and carried out from its content, which the writer stores.
            let is_held = draft.fields.get("hold").is_some_and(|id| id.as_str() == Some(&draft.id));
            urgency = if is_held { Urgency::Awaited } else { Urgency::Batched };
        }
        self.send(Some(draft), writes, urgency)
    }

    /// Commits writes that need no entry.
    pub(crate) fn write(&self, writes: Vec<Write>, urgency: Urgency) -> StoreFuture<bool> {
        if self.store.is_durable() { self.send(None, writes, urgency) } else { self.store.commit(writes) }
    }

    /// Tries everything so far. It fails if the store still has not taken some of that.
    pub(crate) fn flush(&self) -> StoreFuture<bool> {
        self.send(None, Vec::new(), Urgency::Awaited)
    }

    /// Flushes, and leaves the store whole in its main file.
    pub(crate) async fn consolidate(&self) {
        if !self.is_dirty.swap(false, Ordering::Relaxed) {
            return;
        }
        if let Err(error) = self.flush().await {
            self.is_dirty.store(true, Ordering::Relaxed);
            tracing::error!(target: "tower_receipts", cause = error.0, "some entries are lost if the process ends before the store is back");
        } else if let Err(error) = self.store.consolidate().await {
            tracing::warn!(target: "tower_receipts", cause = error.0, "the store's latest entries are still in its `-wal` file");
        }
    }

    /// Like [`Self::consolidate`], for `Drop`.
    pub(crate) fn finish(&self) {
        if self.writer.is_some() && self.store.is_durable() {
            block_on(unconstrained(self.consolidate()));
        }
    }

    /// Whether the store has yet to take something that it once failed to.
    pub(crate) fn has_backlog(&self) -> bool {
        self.load.backlog_bytes.load(Ordering::Relaxed) > 0
    }

    /// Whether the store is down, and so much waits for it that more should not be taken on.
    pub(crate) fn is_full(&self) -> bool {
        self.load.stuck_bytes() >= MAX_BACKLOG_BYTES
    }

    fn send(&self, draft: Option<Draft>, writes: Vec<Write>, urgency: Urgency) -> StoreFuture<bool> {
        let bytes = draft.as_ref().map_or(0, Draft::size) + writes.iter().map(Write::size).sum::<usize>();
        if draft.is_some() && self.load.stuck_bytes() >= GIVE_UP_BYTES {
            self.load.lose(1);
            return ready(Err(StoreError::new("the queue of unsaved entries is full")));
        }
        let queued = self.load.queued_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes;
        let is_busy = queued > if self.store.is_durable() { BUSY_BYTES } else { BUSY_BYTES_IN_MEMORY };
        let (reply, answer) = (urgency != Urgency::Batched || is_busy).then(oneshot::channel).unzip();
        let job = Job { draft, writes, bytes, urgency, reply };
        if !job.is_flush() {
            self.is_dirty.store(true, Ordering::Relaxed);
        }
        drop(self.jobs.send(job));
        let Some(answer) = answer else { return ready(Ok(true)) };
        if let Some(writer) = &self.writer {
            writer.unpark();
        }
        let answer =
            async { answer.await.unwrap_or_else(|_| Err(StoreError::new("the ledger's thread has ended"))) };
        Box::pin(async { Deadline::after(ANSWER_TIME).limit(answer).await })
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.finish();
    }
}
