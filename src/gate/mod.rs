//! What the adapters share: the call gate, reply inspection and the stream guard.

mod admit;
#[cfg(feature = "review")]
mod again;
mod approval;
mod body;
mod builder;
mod call_error;
mod calls;
#[cfg(feature = "cli")]
mod driven;
mod guard;
pub(crate) mod hold;
mod idempotency;
mod location;
mod merge;
mod observed;
#[cfg(feature = "cli")]
mod offline;
mod open_call;
#[cfg(feature = "review")]
mod outbox;
mod problem;
mod queue;
mod record;
mod refusal;
mod reload;
mod request;
mod requested;
mod respond;
mod resume;
mod session;
mod snapshot;
mod stream;
#[cfg(test)]
mod tests;
mod waiting;

use std::{
    fmt,
    sync::{
        Arc, PoisonError, RwLock,
        atomic::{AtomicU64, Ordering},
    },
    task::{Context, Waker},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::{Semaphore, watch};

#[cfg(feature = "review")]
pub(crate) use self::queue::MAX_LISTED;
pub use self::{
    body::ResponseBody,
    builder::GateBuilder,
    call_error::CallError,
    calls::{CallGate, Tool},
    hold::{ReviewError, Reviewer},
    open_call::{Finished, OpenCall},
    request::RequestBody,
    resume::{Approvals, ApprovedCall},
};
#[cfg(feature = "cli")]
pub(crate) use self::{
    idempotency::Unreached,
    respond::{PACKET_HEADER, VERDICT_HEADER},
};
pub(crate) use self::{
    location::Location,
    problem::problem,
    reload::Rules,
    request::{Entry, Exchange},
};
use crate::{
    engine::Engine,
    ledger::{Ledger, Urgency},
    receipt::{Keyring, Receipt},
    redact::Redactor,
    sink::Queue,
    store::{Record, Store},
    types::{Call, CallResult, Outcome, Verdict},
    wire::Formats,
};

/// This much takes a few milliseconds to judge.
const LONG_INPUT: usize = 64 << 10;

/// What a layer does about a verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Mode {
    /// Answers 422, or ends a stream with an error.
    #[default]
    Enforce,
    /// Keeps the status, and substitutes honest text for the reply.
    Replace,
    /// Records verdicts and changes nothing: no header is added and no call is stopped.
    Shadow,
}

impl Mode {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Enforce => "enforce",
            Self::Replace => "replace",
            Self::Shadow => "shadow",
        }
    }
}

/// The engine with its packs, keys, store and sinks. Build one and clone it: clones share everything.
#[derive(Clone)]
pub struct Gate(Arc<Shared>);

type Hook = Box<dyn Fn(&Verdict) + Send + Sync>;

struct Shared {
    engine: RwLock<Arc<Engine>>,
    loader: reload::Loader,
    formats: Arc<Formats>,
    keys: Keyring,
    redactor: Redactor,
    store: Arc<dyn Store>,
    ledger: Ledger,
    sinks: Vec<Queue>,
    settings: Settings,
    id_seed: [u8; 32],
    ids_issued: AtomicU64,
    /// Background work holds a receiver, so that `flush` can wait for the last of them.
    work: watch::Sender<()>,
    /// One for each long input that may be worked on at a time, which also bounds their memory.
    long_inputs: Arc<Semaphore>,
}

struct Settings {
    mode: Mode,
    max_body_bytes: usize,
    receipt_lifetime: Duration,
    hold_lifetime: Duration,
    idempotency_lifetime: Duration,
    fails_open: bool,
    /// The tools that the host has declared.
    tools: Vec<Arc<crate::types::ToolDefinition>>,
    #[cfg(feature = "review")]
    webhooks: Vec<crate::sink::Webhook>,
    #[cfg(feature = "review")]
    review_url: Option<String>,
    /// Each with the SHA-256 of their token.
    #[cfg(feature = "review")]
    reviewers: Vec<(Reviewer, String)>,
    replacement: Option<String>,
    /// Added to a rejection when there was no evidence of any sort.
    connection_hint: Option<&'static str>,
    clock: Box<dyn Fn() -> std::time::SystemTime + Send + Sync>,
    on_verdict: Vec<Hook>,
    on_escalate: Vec<Hook>,
}

/// Why a receipt could not be settled or voided.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SettleError {
    /// The store has no receipt with this id.
    #[error("there is no receipt with this id")]
    NotFound,
    /// The store failed, or the result cannot be written as JSON.
    #[error("the receipt could not be updated: {0}")]
    Unavailable(String),
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate")
            .field("mode", &self.mode())
            .field("policy", &self.engine().policy.digest)
            .finish_non_exhaustive()
    }
}

impl Gate {
    /// Starts from the defaults, which already stop a false claim.
    pub fn builder() -> GateBuilder {
        GateBuilder::default()
    }

    /// A call gate that belongs to no request: for tests, jobs and webhooks.
    pub fn calls(&self) -> CallGate {
        CallGate::new(self, self.mode(), String::new())
    }

    /// Gives a call its final outcome and result, as when a payment clears by webhook.
    pub async fn settle<T: Serialize + ?Sized>(
        &self,
        receipt_id: &str,
        outcome: Outcome,
        result: &T,
    ) -> Result<Receipt, SettleError> {
        let unavailable = |error: &dyn fmt::Display| SettleError::Unavailable(error.to_string());
        let (content, hash) = self.capture(result).map_err(|error| unavailable(&error))?;
        let found = self.0.store.find(receipt_id).await.map_err(|error| unavailable(&error))?;
        let record = found.ok_or(SettleError::NotFound)?;
        let now = self.now();
        let receipt = record.receipt.restate(outcome, hash, now, self.expiry(now), &self.0.keys);
        // A webhook may say no more than "paid", and the reply may still quote what the call first returned.
        let first = record.call.result.as_ref().filter(|_| content.is_null());
        let result = first.cloned().unwrap_or(CallResult { content, flagged: false });
        let call = Call { outcome: Some(outcome), result: Some(result), ..Call::clone(&record.call) };
        let settled = Record { scope: record.scope.clone(), receipt: receipt.clone(), call: Arc::new(call) };
        self.file_outcome(settled, Urgency::Essential).await.map_err(|error| unavailable(&error))?;
        if outcome == Outcome::Failed {
            self.0.store.release(receipt_id).await.map_err(|error| unavailable(&error))?;
        }
        Ok(receipt)
    }

    /// Marks a call as failed after all, as when its transaction rolls back. Older copies of its receipt
    /// then prove nothing in that conversation.
    pub async fn void(&self, receipt_id: &str) -> Result<Receipt, SettleError> {
        self.settle(receipt_id, Outcome::Failed, "voided").await
    }

    /// Waits until every verdict so far is recorded and its packet written. Call it at shutdown.
    pub async fn flush(&self) {
        self.0.ledger.retry(self.0.work.subscribe());
        self.0.work.closed().await;
        if let Err(error) = self.0.store.consolidate().await {
            tracing::warn!(target: "tower_receipts", cause = error.0, "the store's latest entries are still in its `-wal` file");
        }
    }

    /// Whether the store takes a write now.
    #[cfg(feature = "cli")]
    pub(crate) async fn is_ready(&self) -> bool {
        let deletes_nothing = crate::store::Write::Delete(crate::store::kind::HOLD, String::new());
        self.0.store.commit(vec![deletes_nothing]).await.is_ok()
    }

    /// How many packets a sink has failed to take.
    pub fn lost_packets(&self) -> u64 {
        self.0.sinks.iter().map(Queue::lost).sum()
    }

    pub(crate) fn mode(&self) -> Mode {
        self.0.settings.mode
    }

    /// The engine as of now. A reload replaces it, so one decision holds on to one.
    pub(crate) fn engine(&self) -> Arc<Engine> {
        Arc::clone(&self.0.engine.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn now(&self) -> Timestamp {
        Timestamp::try_from((self.0.settings.clock)()).unwrap_or(Timestamp::MAX)
    }

    fn expiry(&self, now: Timestamp) -> Timestamp {
        now.checked_add(self.0.settings.receipt_lifetime).unwrap_or(Timestamp::MAX)
    }

    /// An id that cannot be guessed from the ones before it.
    pub(crate) fn new_id(&self, prefix: &str) -> String {
        let count = self.0.ids_issued.fetch_add(1, Ordering::Relaxed);
        let digest = Sha256::new().chain_update(self.0.id_seed).chain_update(count.to_le_bytes()).finalize();
        format!("{prefix}_{}", hex::encode(digest.get(..12).unwrap_or_default()))
    }

    /// A value as JSON, with its hash. The hash is taken from the text, which keeps the digits of a large integer.
    fn capture<T: Serialize + ?Sized>(&self, value: &T) -> serde_json::Result<(serde_json::Value, String)> {
        let text = serde_json::to_string(value)?;
        Ok((serde_json::from_str(&text)?, self.0.keys.hash(&text)?))
    }

    #[cfg(feature = "review")]
    pub(crate) fn reviewers(&self) -> &[(Reviewer, String)] {
        &self.0.settings.reviewers
    }

    #[cfg(feature = "review")]
    pub(crate) fn store(&self) -> &Arc<dyn Store> {
        &self.0.store
    }

    #[cfg(feature = "review")]
    pub(crate) fn redactor(&self) -> &Redactor {
        &self.0.redactor
    }

    /// Does `work` on about this many bytes. If that is long, it is done where it holds up no other request.
    async fn compute<T: Send + 'static>(&self, bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
        let Some(runtime) =
            (bytes > LONG_INPUT).then(tokio::runtime::Handle::try_current).and_then(Result::ok)
        else {
            return work();
        };
        let (permit, span) =
            (Arc::clone(&self.0.long_inputs).acquire_owned().await, tracing::Span::current());
        let done = runtime.spawn_blocking(move || (span.in_scope(work), drop(permit)).0).await;
        match done.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(result) => result,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and drops this task next.
            Err(Err(_)) => std::future::pending().await,
        }
    }

    /// Finishes `task` in the background, for `Drop`.
    fn detach(&self, task: impl Future<Output = ()> + Send + 'static) {
        let work = self.0.work.subscribe();
        let task = async move {
            task.await;
            drop(work);
        };
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) => drop(runtime.spawn(task)),
            // The memory store never waits, and a database does not need its answer to be waited for.
            Err(_) => drop(std::pin::pin!(task).poll(&mut Context::from_waker(Waker::noop()))),
        }
    }
}
