//! What the adapters share: the call gate, reply inspection and the stream guard.

mod admit;
mod body;
mod builder;
mod call_error;
mod calls;
#[cfg(feature = "cli")]
mod driven;
mod guard;
mod merge;
mod observed;
#[cfg(feature = "cli")]
mod offline;
mod open_call;
mod refusal;
mod reload;
mod request;
mod respond;
mod session;
mod stream;
#[cfg(test)]
mod tests;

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
use tokio::sync::watch;

pub use self::{
    body::ResponseBody,
    builder::GateBuilder,
    call_error::CallError,
    calls::{CallGate, Tool},
    open_call::{Finished, OpenCall},
    request::RequestBody,
};
#[cfg(feature = "cli")]
pub(crate) use self::{
    builder::random,
    respond::{PACKET_HEADER, VERDICT_HEADER},
};
pub(crate) use self::{reload::Rules, request::Exchange};
use crate::{
    engine::Engine,
    model::{Call, CallResult, Decision, Outcome, Verdict},
    packet::Incident,
    receipt::{Keyring, Receipt},
    redact::Redactor,
    sink::{Pending, Queue},
    store::{Record, Store},
    wire::Formats,
};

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
    sinks: Vec<Queue>,
    settings: Settings,
    id_seed: [u8; 32],
    ids_issued: AtomicU64,
    /// Background work holds a receiver, so that `flush` can wait for the last of them.
    work: watch::Sender<()>,
}

struct Settings {
    mode: Mode,
    max_body_bytes: usize,
    receipt_lifetime: Duration,
    fails_open: bool,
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
        self.0.store.put(Arc::new(settled)).await.map_err(|error| unavailable(&error))?;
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
        self.0.work.closed().await;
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

    /// Sends a verdict to the metrics, the log, the hooks and, unless it allows, the sinks.
    fn record(
        &self,
        verdict: &Verdict,
        stage: &'static str,
        mode: Mode,
        incident: impl FnOnce() -> Incident,
    ) {
        let (decision, mode) = (verdict.decision.as_str(), mode.as_str());
        metrics::counter!("receipts_verdicts_total", "decision" => decision, "mode" => mode, "stage" => stage).increment(1);
        for finding in &verdict.findings {
            metrics::counter!("receipts_findings_total", "code" => finding.code.as_str(), "severity" => finding.severity.as_str()).increment(1);
        }
        let code = verdict.leading_code().map(|code| code.as_str());
        let rules: Vec<&str> =
            verdict.findings.iter().filter_map(|finding| finding.rule.as_deref()).collect();
        let rules = (!rules.is_empty()).then(|| rules.join(","));
        tracing::info!(target: "tower_receipts", id = verdict.id, decision, mode, stage, code, rules, "verdict");

        let Settings { on_verdict, on_escalate, .. } = &self.0.settings;
        let escalations = on_escalate.iter().filter(|_| verdict.decision == Decision::Escalate);
        let mut hooks = on_verdict.iter().chain(escalations).peekable();
        if hooks.peek().is_some() {
            let redacted = self.publishable(verdict);
            // A hook that panicked would drop the connection, and the client would retry.
            hooks.for_each(|hook| {
                drop(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| hook(&redacted))))
            });
        }
        if !verdict.is_allowed() {
            let incident = if self.engine().policy.allows_free_text() {
                incident()
            } else {
                incident().without_free_text()
            };
            let pending = Pending::new(incident, self.0.work.subscribe());
            self.0.sinks.iter().for_each(|sink| sink.offer(&pending));
        }
    }

    /// A verdict as it may leave the process.
    pub(crate) fn publishable(&self, verdict: &Verdict) -> Verdict {
        let mut verdict = if self.engine().policy.allows_free_text() {
            verdict.clone()
        } else {
            verdict.clone().without_free_text()
        };
        self.0.redactor.redact_verdict(&mut verdict);
        verdict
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
            // The memory store never waits, so one poll is enough.
            Err(_) => drop(std::pin::pin!(task).poll(&mut Context::from_waker(Waker::noop()))),
        }
    }
}
