//! What passes between the gate and the ledger's writer.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use tokio::sync::oneshot;

use super::draft::Draft;
use crate::store::{StoreResult, Write};

/// How much may wait for a store that is down before the gate turns new work away.
pub(super) const MAX_BACKLOG_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Urgency {
    /// Nobody waits for it.
    Batched,
    /// Its answer comes once it is durable. If the store fails, it is tried again later.
    Awaited,
    /// Like `Awaited`, but if the store fails, what it records does not happen.
    Essential,
}

/// One with neither an entry nor a write asks for everything before it to be tried, the backlog included.
pub(super) struct Job {
    pub draft: Option<Draft>,
    pub writes: Vec<Write>,
    pub bytes: usize,
    pub urgency: Urgency,
    pub reply: Option<oneshot::Sender<StoreResult<bool>>>,
}

impl Job {
    pub(super) fn is_flush(&self) -> bool {
        self.draft.is_none() && self.writes.is_empty()
    }
}

/// How far behind the writer is.
#[derive(Default)]
pub(super) struct Load {
    /// Of the jobs that it has not tried yet.
    pub queued_bytes: AtomicUsize,
    /// Of those that the store has failed to take.
    pub backlog_bytes: AtomicUsize,
    /// Whether its latest commit failed.
    pub is_failing: AtomicBool,
    /// Entries that were given up, and that no `gap` entry has counted yet.
    pub lost: AtomicU64,
}

impl Load {
    /// How many bytes wait for a store that is down.
    pub(super) fn stuck_bytes(&self) -> usize {
        if !self.is_failing.load(Ordering::Relaxed) {
            return 0;
        }
        self.queued_bytes.load(Ordering::Relaxed) + self.backlog_bytes.load(Ordering::Relaxed)
    }

    pub(super) fn lose(&self, entries: usize) {
        self.lost.fetch_add(entries as u64, Ordering::Relaxed);
        metrics::counter!("receipts_ledger_entries_lost_total").increment(entries as u64);
    }
}
