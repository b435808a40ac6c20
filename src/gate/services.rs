//! What the parts of the gate share.

use std::{
    sync::{
        Arc, PoisonError, RwLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{
    background::BackgroundTasks, budget::Budget, conversations::Conversations, running::RunningCalls,
    settings::Settings, threads::Threads, turns::Turns,
};
use crate::{
    engine::Engine,
    ledger::Ledger,
    receipt::Keyring,
    redact::Redactor,
    sink::Queue,
    store::{Deadline, Document, Store, Which, Write, kind},
    wire::Formats,
};

/// A store that takes longer than this over one small write is not ready.
const PROBE_TIME: Duration = Duration::from_secs(3);
/// About one expiring document in this many clears expired ones away.
const SWEEP_EVERY: u8 = 16;

pub(super) struct Services {
    pub engine: RwLock<Arc<Engine>>,
    pub formats: Arc<Formats>,
    pub keys: Keyring,
    pub redactor: Redactor,
    pub store: Arc<dyn Store>,
    pub ledger: Ledger,
    pub sinks: Vec<Queue>,
    pub settings: Settings,
    pub ids: Ids,
    pub background: BackgroundTasks,
    pub budget: Budget,
    pub conversations: Conversations,
    pub threads: Threads,
    pub turns: Turns,
    pub running: RunningCalls,
}

impl Services {
    /// The engine as of now. A reload replaces it, so one decision holds on to one.
    pub(super) fn engine(&self) -> Arc<Engine> {
        Arc::clone(&self.engine.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn now(&self) -> Timestamp {
        Timestamp::try_from((self.settings.clock)()).unwrap_or(Timestamp::MAX)
    }

    pub(super) fn receipt_expiry(&self, now: Timestamp) -> Timestamp {
        after(now, self.settings.receipt_lifetime)
    }

    /// A value as JSON, with its hash. The hash is taken from the text, which keeps the digits of a large integer.
    pub(super) fn capture<T: Serialize + ?Sized>(&self, value: &T) -> serde_json::Result<(Value, String)> {
        let text = serde_json::to_string(value)?;
        Ok((serde_json::from_str(&text)?, self.keys.hash(&text)?))
    }

    pub(super) async fn is_ready(&self) -> bool {
        // A write, since a full disk and a standby both answer reads.
        let probe = Write::Put(Document { kind: kind::PROBE, ..Document::default() });
        !self.ledger.is_full()
            && Deadline::after(PROBE_TIME).limit(self.store.commit(vec![probe])).await.is_ok()
    }

    /// Now and then, deletes documents of a kind whose time is when they expire. `id` is a random one, just added.
    pub(super) fn sweep_sometimes(self: &Arc<Self>, kind: &'static str, id: &str) {
        if !id.bytes().fold(0, u8::wrapping_add).is_multiple_of(SWEEP_EVERY) {
            return;
        }
        let expired =
            self.store.documents(kind, Which::Due(self.now().as_microsecond()), 4 * usize::from(SWEEP_EVERY));
        let store = Arc::clone(&self.store);
        self.background.spawn(async move {
            let writes: Vec<Write> =
                expired.await.into_iter().flatten().flat_map(delete_if_unchanged).collect();
            if !writes.is_empty() {
                drop(store.commit(writes).await);
            }
        });
    }
}

/// If the document has another version by now, nothing in the commit happens.
pub(super) fn delete_if_unchanged(document: Document) -> [Write; 2] {
    let delete = Write::Delete(document.kind, document.id.clone());
    let replaces = document.version;
    [Write::Swap { document: Document { body: Vec::new(), ..document }, replaces }, delete]
}

pub(super) fn after(time: Timestamp, span: Duration) -> Timestamp {
    time.checked_add(span).unwrap_or(Timestamp::MAX)
}

/// Makes ids that cannot be guessed from the ones before them.
pub(super) struct Ids {
    seed: [u8; 32],
    issued: AtomicU64,
}

impl Ids {
    pub(super) fn new(seed: [u8; 32]) -> Self {
        Self { seed, issued: AtomicU64::new(0) }
    }

    pub(super) fn next(&self, prefix: &str) -> String {
        format!("{prefix}_{}", hex::encode(self.bytes::<12>()))
    }

    /// A document's version that no other writer would choose, so that an undo can name the very change it undoes.
    pub(super) fn version(&self) -> i64 {
        i64::from_le_bytes(self.bytes()) & i64::MAX
    }

    fn bytes<const N: usize>(&self) -> [u8; N] {
        let count = self.issued.fetch_add(1, Ordering::Relaxed);
        let digest = Sha256::new().chain_update(self.seed).chain_update(count.to_le_bytes()).finalize();
        digest.first_chunk().copied().unwrap_or([0; N])
    }
}
