//! What happens after a tool runs: its receipt, and the rules on its result.

use std::{fmt, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::error::CallError;
use crate::{
    action::{Interpreted, NO_CURRENCY, Timeline},
    engine::{Engine, EvalContext},
    gate::{
        approval::{new_hold, open_hold},
        context::{Context, GatedCall},
        hold::{CallKey, Held, Hold},
        record::{Judged, outcome_entry},
        running::Running,
        settlement, unconfirmed,
    },
    ledger::{Basis, Draft, Urgency},
    policy::{Ruling, Stage},
    receipt::{Contents, Receipt},
    redact::Redactor,
    store::{Deadline, Record, Scope},
    types::{
        Call, CallResult, Code, Decision, Event, Finding, Money, Outcome, UNKNOWN_KIND, Verdict, json,
        text::clip,
    },
};

/// How much of a tool's error goes into its receipt.
const MAX_ERROR: usize = 512;

/// A call that the policy has allowed, from [`CallGate::begin`](crate::CallGate::begin).
///
/// Run the tool, and then report how it ended with [`finish`](Self::finish), [`finish_as`](Self::finish_as) or
/// [`fail`](Self::fail). Dropping the call leaves its outcome [`Outcome::Unknown`].
#[must_use = "finish the call, or its outcome stays unknown"]
pub struct OpenCall {
    pub(super) started: Box<Started>,
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only an MCP server can put a call off"))]
    approvals: Vec<Hold>,
}

/// A call that has run and been recorded, from [`OpenCall::finish`].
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

/// A call that is about to run, with all that it takes to record how it ends.
pub(super) struct Started {
    pub context: Arc<Context>,
    pub engine: Arc<Engine>,
    pub call: Arc<Call>,
    key: CallKey,
    pub writes: bool,
    scope: Option<Scope>,
    /// Its receipt as it stands. That exists before the tool runs, so a panic or a crash needs no further step.
    pub contents: Contents,
    /// What it was allowed on, about this many bytes of it, and the calls before it.
    basis: Basis,
    bytes: usize,
    pub history: Timeline,
    /// How many counters it is on.
    pub counters: usize,
    _running: Running,
}

/// What a tool gave back.
struct Output {
    content: Value,
    hash: String,
    is_error: bool,
    /// False if it cannot be written as JSON, so that no rule can see it.
    is_readable: bool,
    /// The outcome, if the host states it.
    stated: Option<Outcome>,
}

/// A call whose result has been interpreted and shown to the rules.
struct Ended {
    started: Started,
    reading: Arc<Interpreted>,
    ruling: Ruling,
    /// The result, with what the rules hide taken out.
    shown: Value,
    is_redacted: bool,
}

impl fmt::Debug for OpenCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenCall").field("id", &self.id()).finish_non_exhaustive()
    }
}

impl OpenCall {
    pub(super) fn new(started: Started, approvals: Vec<Hold>) -> Self {
        let calls = &started.context.calls;
        if started.writes {
            calls.note_write();
        }
        calls.put(GatedCall { call: Arc::clone(&started.call), receipt: Some(started.record().receipt) });
        Self { started: Box::new(started), approvals }
    }

    /// The receipt's id. It also makes a good idempotency key for the tool.
    pub fn id(&self) -> &str {
        &self.started.call.id
    }

    /// Records the tool's result, and infers the outcome from it.
    pub fn finish<T: Serialize + ?Sized>(self, result: &T) -> impl Future<Output = Finished> + Send + use<T> {
        let output = self.output(result);
        self.close(output)
    }

    /// Records the tool's result with an outcome that the host states, such as [`Outcome::Pending`].
    pub fn finish_as<T: Serialize + ?Sized>(
        self,
        outcome: Outcome,
        result: &T,
    ) -> impl Future<Output = Finished> + Send + use<T> {
        let output = Output { stated: Some(outcome), ..self.output(result) };
        self.close(output)
    }

    /// Records the tool's error. A write that timed out is unknown, and anything else has failed.
    pub fn fail<E: fmt::Display + ?Sized>(self, error: &E) -> impl Future<Output = Finished> + Send + use<E> {
        let output = Output { is_error: true, ..self.output(&error.to_string()) };
        self.close(output)
    }

    /// Records that the tool was never started, so that the call may come again on the same approval.
    #[cfg(any(feature = "cli", feature = "rmcp"))]
    pub(crate) async fn not_started(mut self, cause: &str) -> Finished {
        use crate::gate::reservation::Reservation;

        let approvals = std::mem::take(&mut self.approvals);
        // The approval comes back only once the call is off the counters, or its retry would be a duplicate.
        let mut reservation = Reservation::of_approvals(&self.started.context.services, approvals);
        let finished = self.finish_as(Outcome::Failed, cause).await;
        drop(Deadline::default().limit(reservation.release()).await);
        finished
    }

    fn output<T: Serialize + ?Sized>(&self, result: &T) -> Output {
        let captured = self.started.context.services.capture(result);
        let is_readable = captured.is_ok();
        let (content, hash) =
            captured.unwrap_or_else(|_| (Value::Null, self.started.contents.output_hash.clone()));
        Output { content, hash, is_error: false, is_readable, stated: None }
    }

    /// The outcome is recorded whether or not anybody waits for that.
    fn close(self, output: Output) -> impl Future<Output = Finished> + Send + use<> {
        let context = Arc::clone(&self.started.context);
        let started = *self.started;
        let background = context.services.background.clone();
        background.carry(async move {
            let bytes = started.bytes + json::weight(&output.content);
            context.services.background.compute(bytes, || started.end(output)).await.record().await
        })
    }
}

/// Runs the tool if its call was admitted, and records how it ended. Its error meets the same rules as its value.
pub(crate) async fn run_admitted<T, E, F>(
    admitted: Result<OpenCall, CallError>,
    tool: impl FnOnce() -> F,
) -> (Result<T, CallError<E>>, Option<Receipt>)
where
    T: Serialize + DeserializeOwned,
    E: fmt::Display,
    F: Future<Output = Result<T, E>>,
{
    let open = match admitted {
        Ok(open) => open,
        Err(CallError::Released(shown)) => {
            return (T::deserialize(&shown).map_err(|_| CallError::Released(shown)), None);
        }
        Err(stopped) => return (Err(stopped.widen()), None),
    };
    let result = tool().await;
    let digest = open.started.engine.policy.digest.clone();
    let output = match &result {
        Ok(value) => open.output(value),
        Err(error) => Output { is_error: true, ..open.output(&error.to_string()) },
    };
    let Finished { receipt, for_model, is_redacted, .. } = open.close(output).await;
    let shown = match (for_model, result) {
        (Err(withheld), _) => Err(withheld.widen()),
        (Ok(_), result) if !is_redacted => result.map_err(CallError::Tool),
        (Ok(error), Err(_)) => Err(CallError::Redacted(json::as_text(&error).into_owned())),
        (Ok(value), Ok(_)) => serde_json::from_value(value).map_err(|_| {
            let cause = "the result has data that a rule hides, and the tool's result type cannot hold the redacted value";
            let findings = vec![Finding::new(Code::PolicyViolation, cause)];
            CallError::Withheld(Box::new(Verdict::new(receipt.id().to_owned(), findings, digest)))
        }),
    };
    (shown, Some(receipt))
}

impl Started {
    /// `judged` is the verdict that allows the call, and `history` has the calls before it.
    pub(super) fn new(
        context: &Arc<Context>,
        judged: &Judged,
        reading: &Interpreted,
        history: Timeline,
        (key, input_hash): (CallKey, String),
        counters: usize,
    ) -> Self {
        let services = &context.services;
        let call = &reading.call;
        let now = judged.basis.now;
        let contents = Contents {
            id: call.id.clone(),
            tool: call.tool.clone(),
            at: now,
            expires: services.receipt_expiry(now),
            identity: context.identity.get(),
            input_hash,
            output_hash: services.keys.hash("null").unwrap_or_default(),
            outcome: Outcome::Unknown,
            kind: None,
            amount: None,
            latency_ms: 0,
            error: None,
            revision: 0,
        };
        Self {
            context: Arc::clone(context),
            engine: Arc::clone(&judged.engine),
            call: Arc::clone(call),
            key,
            writes: reading.writes,
            scope: context.scope(),
            contents: described(contents, reading),
            basis: judged.basis.clone(),
            bytes: judged.bytes,
            history,
            counters,
            _running: services.running.start(&call.id),
        }
    }

    pub(super) fn record(&self) -> Record {
        let receipt = self.contents.sign(&self.context.services.keys);
        Record { scope: self.scope.clone(), receipt, call: Arc::clone(&self.call) }
    }

    /// What makes the entry that takes its intent back, should the tool never start.
    pub(super) fn retraction(&self) -> impl FnOnce() -> Draft + Send + use<> {
        let services = Arc::clone(&self.context.services);
        let scope = self.scope.clone();
        let call = Arc::clone(&self.call);
        let contents = Contents { outcome: Outcome::Failed, revision: 1, ..self.contents.clone() };
        move || {
            let result = Some(CallResult { content: "the call was never started".into(), flagged: true });
            let call = Arc::new(Call { outcome: Some(Outcome::Failed), result, ..Call::clone(&call) });
            let mut entry = outcome_entry(
                &services,
                Record { scope, receipt: contents.sign(&services.keys), call },
                None,
            );
            entry.writes.push(unconfirmed::resolved(&contents.id));
            entry
        }
    }

    fn eval_context(&self) -> EvalContext<'_> {
        EvalContext { caller: self.contents.identity.caller.as_ref(), now: self.contents.at }
    }

    fn end(mut self, Output { mut content, hash, is_error, is_readable, stated }: Output) -> Ended {
        let services = &self.context.services;
        let policy = &self.engine.policy;
        let call = Arc::make_mut(&mut self.call);
        call.result = Some(CallResult { content: json::opened(content.clone()), flagged: is_error });
        call.outcome = if is_readable { stated } else { stated.or(Some(Outcome::Unknown)) };
        let reading = self.engine.interpreter.interpret(&self.call, &self.history);
        let now = services.now();
        let quotes_the_error = is_error && policy.allows_free_text();
        let contents = Contents {
            latency_ms: now.duration_since(self.contents.at).as_millis().try_into().unwrap_or_default(),
            at: now,
            expires: services.receipt_expiry(now),
            output_hash: hash,
            outcome: reading.outcome,
            error: quotes_the_error
                .then(|| clip(&services.redactor.redact(&json::as_text(&content)), MAX_ERROR).into_owned()),
            revision: 1,
            ..self.contents.clone()
        };
        self.contents = described(contents, &reading);

        let mut ruling =
            policy.apply(Stage::Result, &self.eval_context().of_call(&reading, &self.history), &[], false);
        if !is_readable && policy.has_rules_for(Stage::Result) {
            let cause = "the result cannot be written as JSON, so the rules on results could not read it";
            ruling.findings.push(Finding::new(Code::UnreadableResponse, cause));
        }
        if !self.context.enforcement.is_on() {
            ruling.hiding = None;
        }
        let is_redacted = ruling.hiding.as_ref().is_some_and(|hiding| hiding.redact_json(&mut content) > 0);
        // The receipt goes to the client, and a plain hash would confirm a guess at what it is not shown.
        if is_redacted || self.context.enforcement.is_on() && ruling.findings.iter().any(Finding::stops) {
            self.contents.output_hash =
                format!("sha256:{}", services.store.keyed_hash(&self.contents.output_hash));
        }
        Ended { started: self, reading, ruling, shown: content, is_redacted }
    }
}

impl Ended {
    /// The tool has run, so what the store fails to take can only be tried again later.
    async fn record(mut self) -> Finished {
        let context = Arc::clone(&self.started.context);
        let mut deadline = Deadline::default();
        let record = self.started.record();
        let receipt = record.receipt.clone();
        let outcome = self.reading.outcome;
        metrics::counter!("receipts_calls_total", "outcome" => outcome.as_str()).increment(1);
        context.calls.put(GatedCall { call: Arc::clone(&record.call), receipt: Some(receipt.clone()) });
        let mut entry = outcome_entry(&context.services, record, None);
        if self.started.writes
            && outcome != Outcome::Unknown
            && Scope::of(&self.started.contents.identity).is_none()
        {
            entry.writes.push(unconfirmed::resolved(receipt.id()));
        }
        entry.writes.extend(settlement::notes_on_references(&context.services, &self.reading));
        drop(deadline.limit(context.services.ledger.append(entry, Urgency::Awaited)).await);
        drop(deadline.limit(settlement::apply_early_settlement(&context.services, &self.reading)).await);
        self.count_by_result(&mut deadline).await;
        let withheld = self.record_ruling(&receipt, &mut deadline).await;
        context.keep_timeline(self.started.engine, self.started.history, Some(self.reading));
        let for_model =
            withheld.map_or(Ok(self.shown), |verdict| Err(CallError::Withheld(Box::new(verdict))));
        Finished { receipt, for_model, is_redacted: self.is_redacted, hiding: self.ruling.hiding }
    }

    /// A call whose result gives its payee an id goes on that id's counters too.
    async fn count_by_result(&self, deadline: &mut Deadline) {
        let Started { context, engine, basis, history, counters, .. } = &self.started;
        if *counters == 0 || self.reading.outcome == Outcome::Failed || self.reading.pays_out {
            return;
        }
        let eval_context = EvalContext { now: basis.now, ..self.started.eval_context() };
        let increments = engine.policy.increments(&eval_context.of_call(&self.reading, history));
        if increments.iter().filter(|increment| increment.adds).count() > *counters
            && deadline
                .limit(context.services.store.reserve(&self.reading.call.id, &increments, basis.now))
                .await
                .is_err()
        {
            metrics::counter!("receipts_store_errors_total").increment(1);
        }
    }

    /// Records what the rules found in the result, and returns the verdict if it keeps the result from the model.
    async fn record_ruling(&mut self, receipt: &Receipt, deadline: &mut Deadline) -> Option<Verdict> {
        if self.ruling.findings.is_empty() {
            return None;
        }
        let mut judged = self.judged(receipt);
        let Started { context, call, key, .. } = &self.started;
        let is_withheld = context.enforcement.is_on() && !judged.verdict.is_allowed();
        let withheld = is_withheld.then(|| judged.verdict.clone().disclosed());
        if is_withheld && judged.verdict.decision == Decision::Escalate {
            let held = Held::Result { call: Box::new((&**call).into()), shown: self.shown.to_string() };
            let hold = new_hold(context, &judged, held, &[(key.fingerprint.clone(), &self.reading)]);
            match open_hold(context, &mut judged, &hold, deadline).await {
                Ok(None) => return withheld,
                Ok(Some(_)) => {}
                Err(error) => judged.fail(&error),
            }
        }
        drop(deadline.limit(judged.record(context, Vec::new())).await);
        withheld
    }

    fn judged(&mut self, receipt: &Receipt) -> Judged {
        let Started { context, engine, call, contents, basis, bytes, history, .. } = &mut self.started;
        let mut findings = std::mem::take(&mut self.ruling.findings);
        let mut run = std::mem::take(&mut basis.run);
        run.events.pop();
        run.events.push(Event::Call(Arc::clone(call)));
        let basis = Basis {
            stage: Stage::Result,
            run,
            from: basis.from,
            caller: basis.caller.take(),
            now: contents.at,
            tallies: Vec::new(),
            decision: Decision::of(&findings),
        };
        for finding in findings.iter_mut().filter(|finding| finding.stops()) {
            finding.prevented = Some(context.enforcement.is_on());
        }
        Judged {
            verdict: Verdict::new(context.services.ids.next("vrd"), findings, engine.policy.digest.clone()),
            basis,
            bytes: *bytes + call.size(),
            calls: [history.calls(), &[Arc::clone(&self.reading)]].concat(),
            engine: Arc::clone(engine),
            receipts: vec![receipt.clone()],
            format: "",
            hold: None,
        }
    }
}

/// A receipt states an amount only if its unit or its currency is known.
fn described(contents: Contents, call: &Interpreted) -> Contents {
    let is_sure = |money: &Money| {
        money.currency != NO_CURRENCY || call.amount.is_exact && !call.amount.lacks_an_exponent()
    };
    let kind = Some(call.action.kind.clone()).filter(|kind| kind != UNKNOWN_KIND);
    Contents { kind, amount: call.action.amount.clone().filter(is_sure), ..contents }
}
