//! What happens after a tool runs: its receipt, and the rules on its result.

use std::{fmt, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{CallError, Mode, hold::Hold, merge::Own, record::Filing, session::Session};
use crate::{
    action::{Interpreted, NO_CURRENCY, Timeline},
    engine::{Engine, Occasion},
    ledger::Basis,
    policy::{Charge, Stage},
    receipt::{Contents, Receipt},
    redact::Redactor,
    store::{Record, Scope},
    types::{
        Call, CallResult, Code, Decision, Event, Finding, Money, Outcome, UNKNOWN_KIND, Verdict, json,
        text::clip,
    },
};

/// How much of a tool's error goes into its receipt.
const MAX_ERROR: usize = 512;

/// A call that the policy has allowed. Dropping it leaves the outcome [`Outcome::Unknown`].
#[must_use = "finish the call, or its outcome stays unknown"]
pub struct OpenCall {
    session: Arc<Session>,
    engine: Arc<Engine>,
    history: Timeline,
    basis: Basis,
    call: Arc<Call>,
    contents: Contents,
    scope: Option<Scope>,
    /// How many counters it is on.
    counters: usize,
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
    /// False if it cannot be written as JSON, so that no rule can see it.
    is_readable: bool,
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
        history: Timeline,
        basis: Basis,
        proposed: &Interpreted,
        contents: Contents,
    ) -> Self {
        Self {
            approval: None,
            scope: session.scope(),
            session,
            engine,
            history,
            basis,
            call: Arc::clone(&proposed.call),
            contents: described(contents, proposed),
            counters: 0,
        }
    }

    pub(super) fn counted_by(self, charges: &[Charge]) -> Self {
        Self { counters: counters_added_to(charges), ..self }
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

    /// Awaits the tool and records how it ended. Its error meets the same rules as its value.
    pub(crate) async fn around<T: Serialize + DeserializeOwned, E: fmt::Display>(
        self,
        call: impl Future<Output = Result<T, E>>,
    ) -> (Result<T, CallError<E>>, Receipt) {
        let (result, digest) = (call.await, self.engine.policy.digest.clone());
        let ending = match &result {
            Ok(value) => self.ending(value, false),
            Err(error) => self.ending(&error.to_string(), true),
        };
        let Finished { receipt, for_model, is_redacted, .. } = self.close(ending, None).await;
        let shown = match (for_model, result) {
            (Err(withheld), _) => Err(withheld.widen()),
            (Ok(_), result) if !is_redacted => result.map_err(CallError::Tool),
            (Ok(error), Err(_)) => Err(CallError::Redacted(json::as_text(&error).into_owned())),
            (Ok(value), Ok(_)) => serde_json::from_value(value).map_err(|_| {
                let finding = Finding::new(
                    Code::PolicyViolation,
                    "it holds data that must be hidden, in a field that is not text",
                );
                CallError::Withheld(Box::new(Verdict::new(receipt.id().to_owned(), vec![finding], digest)))
            }),
        };
        (shown, receipt)
    }

    fn ending<T: Serialize + ?Sized>(&self, result: &T, is_error: bool) -> Ending {
        let captured = self.session.gate.capture(result);
        let is_readable = captured.is_ok();
        let (content, hash) = captured.unwrap_or_else(|_| (Value::Null, self.contents.output_hash.clone()));
        Ending { content, hash, is_error, is_readable }
    }

    async fn close(mut self, ending: Ending, stated: Option<Outcome>) -> Finished {
        let Ending { mut content, hash, is_error, is_readable } = ending;
        let (session, now) = (Arc::clone(&self.session), self.session.gate.now());
        let call = Arc::make_mut(&mut self.call);
        call.result = Some(CallResult { content: json::opened(content.clone()), flagged: is_error });
        call.outcome = if is_readable { stated } else { stated.or(Some(Outcome::Unknown)) };
        let ended = self.engine.interpreter.interpret(&self.call, &self.history);
        let calls = [self.history.calls(), &[Arc::clone(&ended)]].concat();
        session.remember(&self.engine, calls.clone());

        let error = is_error
            .then(|| clip(&session.gate.0.redactor.redact(&json::as_text(&content)), MAX_ERROR).into_owned());
        let contents = Contents {
            latency_ms: now.duration_since(self.contents.at).as_millis().try_into().unwrap_or_default(),
            at: now,
            expires: session.gate.expiry(now),
            output_hash: hash,
            outcome: ended.outcome,
            error: if self.engine.policy.allows_free_text() { error } else { None },
            revision: 1,
            ..self.contents
        };
        self.contents = described(contents, &ended);
        metrics::counter!("receipts_calls_total", "outcome" => ended.outcome.as_str()).increment(1);
        let record = self.record();
        let receipt = record.receipt.clone();
        session.put(Own { call: Arc::clone(&record.call), receipt: Some(receipt.clone()) });
        session.keep(record).await;
        self.update_counters(&ended).await;

        let occasion = Occasion { caller: self.contents.identity.caller.as_ref(), now };
        let mut ruling =
            self.engine.policy.apply(Stage::Result, &occasion.of_call(&ended, &self.history), &[], false);
        if !is_readable && self.engine.policy.has_rules_for(Stage::Result) {
            let cause = "the result cannot be written as JSON, so the rules on results could not read it";
            ruling.findings.push(Finding::new(Code::UnreadableResponse, cause));
        }
        let withheld = self.record_ruling(ruling.findings, calls, &receipt).await;
        let hiding = if session.mode == Mode::Shadow { None } else { ruling.hiding };
        let is_redacted = hiding.as_ref().is_some_and(|hiding| hiding.redact_json(&mut content) > 0);
        Finished {
            receipt,
            for_model: withheld.map(CallError::Withheld).map_or(Ok(content), Err),
            is_redacted,
            hiding,
        }
    }

    /// A call that failed comes off the counters. One whose result gives its payee an id goes on that id's too.
    async fn update_counters(&self, ended: &Interpreted) {
        if self.counters == 0 {
            return;
        }
        if ended.outcome == Outcome::Failed {
            return self.session.release(&self.call.id).await;
        }
        if ended.pays_out {
            return;
        }
        let occasion = Occasion { caller: self.contents.identity.caller.as_ref(), now: self.basis.now };
        let charges = self.engine.policy.charges(&occasion.of_call(ended, &self.history));
        if counters_added_to(&charges) > self.counters
            && self.session.gate.0.store.reserve(&self.call.id, &charges, self.basis.now).await.is_err()
        {
            metrics::counter!("receipts_store_errors_total").increment(1);
        }
    }

    /// Records what the rules found in the result, and returns the verdict if it keeps the result from the model.
    async fn record_ruling(
        self,
        findings: Vec<Finding>,
        calls: Vec<Arc<Interpreted>>,
        receipt: &Receipt,
    ) -> Option<Box<Verdict>> {
        if findings.is_empty() {
            return None;
        }
        let (session, decision) = (&self.session, Decision::of(&findings));
        let mut basis = Basis {
            stage: Stage::Result,
            now: self.contents.at,
            tallies: Vec::new(),
            decision,
            ..self.basis
        };
        if let Some(last) = basis.run.events.last_mut() {
            *last = Event::Call(self.call);
        }
        let judged = session.judged_call(
            session.gate.new_id("vrd"),
            findings,
            basis,
            calls,
            &self.engine,
            vec![receipt.clone()],
        );
        let is_withheld = !judged.verdict.is_allowed() && session.mode != Mode::Shadow;
        let withheld = is_withheld.then(|| Box::new(judged.verdict.clone().disclosed()));
        drop(session.record(judged, Filing::of("")).await);
        withheld
    }

    pub(super) fn record(&self) -> Record {
        let receipt = self.contents.sign(&self.session.gate.0.keys);
        Record { scope: self.scope.clone(), receipt, call: Arc::clone(&self.call) }
    }
}

fn counters_added_to(charges: &[Charge]) -> usize {
    charges.iter().filter(|charge| charge.adds).count()
}

/// A receipt states an amount only if its unit or its currency is known.
fn described(contents: Contents, call: &Interpreted) -> Contents {
    let is_sure = |money: &Money| {
        money.currency != NO_CURRENCY || call.amount.is_exact && !call.amount.lacks_an_exponent()
    };
    let kind = Some(call.action.kind.clone()).filter(|kind| kind != UNKNOWN_KIND);
    Contents { kind, amount: call.action.amount.clone().filter(is_sure), ..contents }
}
