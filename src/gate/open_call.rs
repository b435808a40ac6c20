//! What happens after a tool runs: its receipt, and the rules on its result.

use std::{fmt, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{CallError, Mode, hold::Hold, merge::Own, record::Filing, session::Session};
use crate::{
    action::{NO_CURRENCY, Performed},
    engine::{Background, Engine, Occasion},
    ledger::Basis,
    model::{Call, CallResult, Code, Decision, Event, Finding, Outcome, Verdict, json, text::clip},
    policy::Stage,
    receipt::{Contents, Receipt},
    redact::Redactor,
    store::{Record, Scope},
};

/// How much of a tool's error goes into its receipt.
const MAX_ERROR: usize = 512;

/// A call that the policy has allowed. Dropping it leaves the outcome [`Outcome::Unknown`].
#[must_use = "finish the call, or its outcome stays unknown"]
pub struct OpenCall {
    session: Arc<Session>,
    engine: Arc<Engine>,
    background: Background,
    basis: Basis,
    call: Arc<Call>,
    contents: Contents,
    scope: Option<Scope>,
    /// The approval that it has spent.
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only an MCP server can put a call off"))]
    approval: Option<Hold>,
}

/// A call that has run and been recorded.
#[derive(Debug)]
#[non_exhaustive]
pub struct Finished {
    /// The signed record of the call, whatever the rules made of its result.
    pub receipt: Receipt,
    /// The result as the model may see it: redacted if a rule says so, or [`CallError::Withheld`].
    pub for_model: Result<Value, CallError>,
    pub(crate) is_redacted: bool,
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "an MCP result has several parts to redact"))]
    pub(crate) hiding: Option<Redactor>,
}

/// What a tool gave back.
struct Ending {
    content: Value,
    hash: String,
    is_error: bool,
}

impl fmt::Debug for OpenCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenCall").field("id", &self.id()).finish_non_exhaustive()
    }
}

impl OpenCall {
    pub(super) fn new(
        session: Arc<Session>,
        engine: Arc<Engine>,
        background: Background,
        basis: Basis,
        call: Arc<Call>,
        contents: Contents,
        action: &Performed,
    ) -> Self {
        Self {
            approval: None,
            scope: session.scope(),
            session,
            engine,
            background,
            basis,
            call,
            contents: described(contents, action),
        }
    }

    pub(super) fn approved_by(self, approval: Option<Hold>) -> Self {
        Self { approval, ..self }
    }

    /// Records that the tool was never started, so that the call may come again on the same approval.
    #[cfg(feature = "cli")]
    pub(crate) async fn not_started(mut self, cause: &str) -> Finished {
        if let Some(hold) = self.approval.take() {
            self.session.restore(hold).await;
        }
        self.finish_as(Outcome::Failed, cause).await
    }

    /// The receipt's id. It also makes a good idempotency key for the tool.
    pub fn id(&self) -> &str {
        &self.call.id
    }

    /// Records the tool's result, and infers the outcome from it.
    pub fn finish<T: Serialize + ?Sized>(self, result: &T) -> impl Future<Output = Finished> + Send + use<T> {
        let ending = self.ending(result, false);
        self.close(ending, None)
    }

    /// Records the tool's result with an outcome that the host states, such as [`Outcome::Pending`].
    pub fn finish_as<T: Serialize + ?Sized>(
        self,
        outcome: Outcome,
        result: &T,
    ) -> impl Future<Output = Finished> + Send + use<T> {
        let ending = self.ending(result, false);
        self.close(ending, Some(outcome))
    }

    /// Records the tool's error. A write that timed out is unknown, and anything else has failed.
    pub fn fail<E: fmt::Display + ?Sized>(self, error: &E) -> impl Future<Output = Finished> + Send + use<E> {
        let ending = self.ending(&error.to_string(), true);
        self.close(ending, None)
    }

    pub(crate) async fn around<T: Serialize + DeserializeOwned, E: fmt::Display>(
        self,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, CallError<E>> {
        let (result, engine) = (call.await, Arc::clone(&self.engine));
        let ending = match &result {
            Ok(value) => self.ending(value, false),
            Err(error) => self.ending(&error.to_string(), true),
        };
        let finished = self.close(ending, None).await;
        let (value, shown) =
            (result.map_err(CallError::Tool)?, finished.for_model.map_err(CallError::widen)?);
        if !finished.is_redacted {
            return Ok(value);
        }
        serde_json::from_value(shown).map_err(|_| {
            let finding = Finding::new(
                Code::PolicyViolation,
                "it holds data that must be hidden, in a field that is not text",
            );
            let id = finished.receipt.id().to_owned();
            CallError::Withheld(Box::new(Verdict::new(id, vec![finding], engine.policy.digest.clone())))
        })
    }

    /// The tool has run, so a result that cannot be written as JSON counts as empty.
    fn ending<T: Serialize + ?Sized>(&self, result: &T, is_error: bool) -> Ending {
        let captured = self.session.gate.capture(result);
        let (content, hash) = captured.unwrap_or_else(|_| (Value::Null, self.contents.output_hash.clone()));
        Ending { content, hash, is_error }
    }

    async fn close(
        mut self,
        Ending { mut content, hash, is_error }: Ending,
        stated: Option<Outcome>,
    ) -> Finished {
        let (session, gate) = (Arc::clone(&self.session), &self.session.gate.clone());
        let error =
            is_error.then(|| clip(&gate.0.redactor.redact(&json::as_text(&content)), MAX_ERROR).into_owned());
        let call = Arc::make_mut(&mut self.call);
        (call.result, call.outcome) =
            (Some(CallResult { content: json::opened(content.clone()), flagged: is_error }), stated);
        let (past, action) = self.engine.place(&self.call, &mut self.background);
        let now = gate.now();
        let contents = Contents {
            latency_ms: now.duration_since(self.contents.at).as_millis().try_into().unwrap_or_default(),
            at: now,
            expires: gate.expiry(now),
            output_hash: hash,
            outcome: action.outcome,
            error: error.filter(|_| self.engine.policy.allows_free_text()),
            revision: 1,
            ..self.contents
        };
        self.contents = described(contents, &action);
        metrics::counter!("receipts_calls_total", "outcome" => action.outcome.as_str()).increment(1);

        let record = self.record();
        let receipt = record.receipt.clone();
        session.put(Own { call: Arc::clone(&record.call), receipt: Some(receipt.clone()) });
        session.keep(record).await;
        if action.outcome == Outcome::Failed && self.basis.tallies.iter().any(|tallies| !tallies.is_empty()) {
            session.release(&self.call.id).await;
        }

        let occasion = Occasion { caller: self.contents.identity.caller.as_ref(), now };
        let ruling = self.engine.policy.apply(
            Stage::Result,
            &self.background.about(Some(&past), None, occasion),
            &[],
            false,
        );
        let mut withheld = None;
        if !ruling.findings.is_empty() {
            let mut basis = Basis {
                stage: Stage::Result,
                now,
                tallies: Vec::new(),
                decision: Decision::of(&ruling.findings),
                ..self.basis
            };
            basis
                .run
                .events
                .last_mut()
                .into_iter()
                .for_each(|last| *last = Event::Call(Arc::clone(&self.call)));
            let judged = session.judged_call(
                gate.new_id("vrd"),
                ruling.findings,
                basis,
                &self.engine,
                vec![receipt.clone()],
            );
            withheld = (!judged.verdict.is_allowed() && session.mode != Mode::Shadow)
                .then(|| Box::new(judged.verdict.clone().disclosed()));
            drop(session.record(judged, Filing::of("")).await);
        }
        let hiding = ruling.hiding.filter(|_| session.mode != Mode::Shadow);
        let is_redacted = hiding.as_ref().is_some_and(|hiding| hiding.redact_json(&mut content) > 0);
        Finished {
            receipt,
            for_model: withheld.map(CallError::Withheld).map_or(Ok(content), Err),
            is_redacted,
            hiding,
        }
    }

    pub(super) fn record(&self) -> Record {
        let receipt = self.contents.sign(&self.session.gate.0.keys);
        Record { scope: self.scope.clone(), receipt, call: Arc::clone(&self.call) }
    }
}

fn described(contents: Contents, action: &Performed) -> Contents {
    let amount =
        action.values.amount.clone().filter(|money| action.declared || money.currency != NO_CURRENCY);
    Contents { kind: Some(action.values.kind.clone()).filter(|kind| kind != "unknown"), amount, ..contents }
}
