//! The call gate: policy before a tool runs, and a receipt after.

use std::{fmt, sync::Arc};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Gate, Mode,
    merge::Own,
    session::{Judged, Session},
};
use crate::{
    action::{NO_CURRENCY, Performed},
    model::{
        Action, Call, CallResult, Caller, ConfigError, ConversationId, Decision, Event, Finding, Outcome,
        Run, Trust, Verdict, json, text::clip,
    },
    receipt::{Contents, Receipt},
    store::{Record, Scope},
};

/// How much of a tool's error goes into its receipt.
const MAX_ERROR: usize = 512;

/// A tool's name, and optionally what this call to it does. A `&str` converts into one.
#[derive(Clone, Debug)]
pub struct Tool {
    name: String,
    server: Option<String>,
    action: Option<Action>,
}

impl Tool {
    /// A tool whose kind and values are inferred, or come from a tool map.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), server: None, action: None }
    }

    /// Names the server that the tool belongs to, for tool maps.
    #[must_use]
    pub fn server(mut self, server: impl Into<String>) -> Self {
        self.server = Some(server.into());
        self
    }

    /// Declares what the call does.
    #[must_use]
    pub fn action(mut self, action: Action) -> Self {
        self.action = Some(action);
        self
    }
}

impl<S: Into<String>> From<S> for Tool {
    fn from(name: S) -> Self {
        Self::new(name)
    }
}

/// Why a gated call gave no result. Its text is fit to hand to the model.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CallError<E = std::convert::Infallible> {
    /// A rule forbids the call. The tool did not run.
    #[error("the call was denied and did not run: {}", reasons(.0))]
    Denied(Box<Verdict>),
    /// A rule wants a person to approve the call. The tool did not run.
    #[error("the call is held for a person's approval and did not run: {}", reasons(.0))]
    Held(Box<Verdict>),
    /// The call could not be recorded. The tool did not run.
    #[error("the call could not be recorded and did not run: {0}")]
    Unavailable(String),
    /// The tool ran, and this is its own error.
    #[error("{0}")]
    Tool(E),
}

fn reasons(verdict: &Verdict) -> String {
    verdict
        .findings
        .iter()
        .filter(|finding| finding.stops())
        .map(|finding| finding.message.as_str())
        .collect::<Vec<_>>()
        .join("; ")
}

impl CallError {
    pub(crate) fn widen<E>(self) -> CallError<E> {
        match self {
            Self::Denied(verdict) => CallError::Denied(verdict),
            Self::Held(verdict) => CallError::Held(verdict),
            Self::Unavailable(cause) => CallError::Unavailable(cause),
        }
    }
}

/// Runs tool calls under the policy, and records them as evidence for this request's reply.
///
/// A handler gets it as an axum or actix extractor, or from the request's extensions. Clones share one request,
/// so one can move into a spawned task.
///
/// ```
/// # use serde_json::json;
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let calls = tower_receipts::Gate::builder().build()?.calls();
/// assert!(!calls.check("I've refunded $20.").await.is_allowed());
///
/// let refund = || async { Ok::<_, std::io::Error>(json!({ "id": "re_1" })) };
/// calls.run("create_refund", &json!({ "amount": 20 }), refund).await?;
/// assert!(calls.check("I've refunded $20.").await.is_allowed());
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct CallGate(pub(super) Arc<Session>);

impl fmt::Debug for CallGate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallGate").field("mode", &self.0.mode).finish_non_exhaustive()
    }
}

impl CallGate {
    pub(super) fn new(gate: &Gate, mode: Mode, route: String) -> Self {
        Self(Arc::new(Session::new(gate, mode, route)))
    }

    /// Says who is calling. Do so before the first call, since a receipt is bound to it.
    pub fn set_caller(&self, caller: Caller) {
        self.0.state().identity.caller = Some(caller);
    }

    /// Says which conversation this is. Do so before the first call, since a receipt is bound to it.
    pub fn set_conversation(&self, conversation: ConversationId) {
        self.0.state().identity.conversation = Some(conversation);
    }

    /// Takes what a middleware put in the request's extensions, unless something is set already.
    pub(crate) fn adopt(&self, caller: Option<&Caller>, conversation: Option<&ConversationId>) {
        let identity = &mut self.0.state().identity;
        identity.caller = identity.caller.take().or_else(|| caller.cloned());
        identity.conversation = identity.conversation.take().or_else(|| conversation.cloned());
    }

    /// Uses a history from the host's own database, in place of any in the request. Its tool results count
    /// as recorded, so never pass one that a client sent.
    ///
    /// It is a list of chat messages, or a request body in any known format, and ends with the user's new message.
    pub fn load_history<T: Serialize + ?Sized>(&self, history: &T) -> Result<(), ConfigError> {
        let history = serde_json::to_value(history).map_err(|error| ConfigError::new("history", error))?;
        let request = if history.is_array() { json!({ "messages": history }) } else { history };
        let run = self.0.gate.0.formats.conversation(&request);
        let mut run = run.ok_or_else(|| {
            ConfigError::new("history", "it is neither a list of messages nor a request in a known format")
        })?;
        run.trust_fully();
        let mut state = self.0.state();
        (state.history, state.request, state.revision) = (Some(Arc::new(run)), None, state.revision + 1);
        Ok(())
    }

    /// Applies the policy, runs `call` if it is allowed, and records how it ended.
    ///
    /// An `Ok` that reports a failure, such as `{"error": ...}`, is recorded as failed. If `call` panics or this
    /// future is dropped, the outcome is [`Outcome::Unknown`].
    pub async fn run<A, T, E, F>(
        &self,
        tool: impl Into<Tool>,
        arguments: &A,
        call: impl FnOnce() -> F,
    ) -> Result<T, CallError<E>>
    where
        A: Serialize + ?Sized,
        T: Serialize,
        E: fmt::Display,
        F: Future<Output = Result<T, E>>,
    {
        self.begin(tool, arguments).await.map_err(CallError::widen)?.around(call()).await
    }

    /// The first half of [`Self::run`], for frameworks with hooks before and after a tool.
    pub fn begin<N: Into<Tool>, A: Serialize + ?Sized>(
        &self,
        tool: N,
        arguments: &A,
    ) -> impl Future<Output = Result<OpenCall, CallError>> + Send + use<N, A> {
        let (calls, tool, captured) = (self.clone(), tool.into(), self.0.gate.capture(arguments));
        async move {
            let (arguments, input_hash) = captured
                .map_err(|error| CallError::Unavailable(format!("its arguments are not JSON: {error}")))?;
            calls.admit(tool, json::opened(arguments), input_hash).await
        }
    }

    async fn admit(&self, tool: Tool, arguments: Value, input_hash: String) -> Result<OpenCall, CallError> {
        let (session, gate) = (&self.0, &self.0.gate);
        let engine = &gate.0.engine;
        let call = Call {
            id: gate.new_id("act"),
            tool: tool.name,
            server: tool.server,
            arguments,
            result: None,
            outcome: Some(Outcome::Unknown),
            declared: tool.action,
            trust: Trust::Recorded,
            gated: true,
        };
        let before = match engine.interpreter.looks_back() {
            true => session.combine(&session.earlier().await, Run::default()).run,
            false => Run::default(),
        };
        let action = engine.interpret(&call, before.calls());
        let identity = session.state().identity.clone();
        let findings = engine.screen(&call, &action, identity.caller.as_ref());
        if !findings.is_empty() {
            self.refuse(&call, findings)?;
        }

        let now = gate.now();
        let contents = Contents {
            id: call.id.clone(),
            tool: call.tool.clone(),
            at: now,
            expires: gate.expiry(now),
            identity,
            input_hash,
            output_hash: gate.0.keys.hash("null").unwrap_or_default(),
            outcome: Outcome::Unknown,
            kind: None,
            amount: None,
            latency_ms: 0,
            error: None,
            revision: 0,
        };
        // The receipt exists before the tool runs, so that a panic or a cancellation needs no further step.
        let open = OpenCall {
            session: Arc::clone(session),
            contents: described(contents, &action),
            call,
            before,
            started: now,
        };
        let intent = open.record();
        let own = Own { call: Arc::clone(&intent.call), receipt: Some(intent.receipt.clone()) };
        if engine.writes(&action) {
            match gate.0.store.put(Arc::new(intent)).await {
                Err(error) if session.mode != Mode::Shadow && !gate.0.settings.fails_open => {
                    return Err(CallError::Unavailable(error.0));
                }
                _ => session.state().wrote = true,
            }
        }
        session.put(own);
        Ok(open)
    }

    /// Records what the rules found, and stops the call if they say so.
    fn refuse(&self, call: &Call, findings: Vec<Finding>) -> Result<(), CallError> {
        let (session, gate) = (&self.0, &self.0.gate);
        let verdict = Verdict::new(gate.new_id("vrd"), findings, gate.0.engine.policy.digest.clone());
        let is_stopped = !verdict.is_allowed() && session.mode != Mode::Shadow;
        let outcome = if verdict.decision == Decision::Escalate { Outcome::Pending } else { Outcome::Failed };
        let call = Arc::new(Call {
            outcome: Some(if is_stopped { outcome } else { Outcome::Unknown }),
            ..call.clone()
        });
        let combined = session
            .combine(&Ok(Vec::new()), Run { events: vec![Event::Call(Arc::clone(&call))], ..Run::default() });
        let verdict =
            session.record(Judged { verdict, run: combined.run, receipts: combined.receipts }, None);
        if !is_stopped {
            return Ok(());
        }
        session.put(Own { call, receipt: None });
        Err(if outcome == Outcome::Pending {
            CallError::Held(Box::new(verdict))
        } else {
            CallError::Denied(Box::new(verdict))
        })
    }

    /// Judges a draft as the layer would judge the reply, and records nothing.
    ///
    /// If it is not allowed, hand [`Verdict::feedback`] to the model and let it try again.
    pub async fn check(&self, draft: &str) -> Verdict {
        let response = Run { events: vec![Event::Assistant(draft.to_owned())], ..Run::default() };
        self.0.judge(self.0.gate.new_id("vrd"), response, None).await.verdict
    }

    #[cfg(feature = "actix")]
    pub(crate) fn has_written(&self) -> bool {
        self.0.wrote()
    }

    /// The receipts of this request's calls, in the order that they began.
    pub fn receipts(&self) -> Vec<Receipt> {
        self.0.state().calls.iter().filter_map(|own| own.receipt.clone()).collect()
    }
}

fn described(contents: Contents, action: &Performed) -> Contents {
    let amount =
        action.values.amount.clone().filter(|money| action.declared || money.currency != NO_CURRENCY);
    Contents { kind: Some(action.values.kind.clone()).filter(|kind| kind != "unknown"), amount, ..contents }
}

/// A call that the policy has allowed. Dropping it leaves the outcome [`Outcome::Unknown`].
#[must_use = "finish the call, or its outcome stays unknown"]
pub struct OpenCall {
    session: Arc<Session>,
    contents: Contents,
    call: Call,
    /// The earlier calls, if a tool map reads them.
    before: Run,
    started: Timestamp,
}

impl fmt::Debug for OpenCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenCall").field("id", &self.id()).finish_non_exhaustive()
    }
}

impl OpenCall {
    /// The receipt's id. It also makes a good idempotency key for the tool.
    pub fn id(&self) -> &str {
        &self.call.id
    }

    /// Records the tool's result, and infers the outcome from it.
    pub fn finish<T: Serialize + ?Sized>(self, result: &T) -> impl Future<Output = Receipt> + Send + use<T> {
        let ending = self.ending(result, false);
        self.close(ending, None)
    }

    /// Records the tool's result with an outcome that the host states, such as [`Outcome::Pending`].
    pub fn finish_as<T: Serialize + ?Sized>(
        self,
        outcome: Outcome,
        result: &T,
    ) -> impl Future<Output = Receipt> + Send + use<T> {
        let ending = self.ending(result, false);
        self.close(ending, Some(outcome))
    }

    /// Records the tool's error. A write that timed out is unknown, and anything else has failed.
    pub fn fail<E: fmt::Display + ?Sized>(self, error: &E) -> impl Future<Output = Receipt> + Send + use<E> {
        let ending = self.ending(&error.to_string(), true);
        self.close(ending, None)
    }

    pub(crate) async fn around<T: Serialize, E: fmt::Display>(
        self,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, CallError<E>> {
        let result = call.await;
        let ending = match &result {
            Ok(value) => self.ending(value, false),
            Err(error) => self.ending(&error.to_string(), true),
        };
        self.close(ending, None).await;
        result.map_err(CallError::Tool)
    }

    /// The result with its hash. The tool has run, so one that cannot be written as JSON counts as empty.
    fn ending<T: Serialize + ?Sized>(&self, result: &T, flagged: bool) -> (CallResult, String) {
        let (content, hash) = self
            .session
            .gate
            .capture(result)
            .unwrap_or_else(|_| (Value::Null, self.contents.output_hash.clone()));
        (CallResult { content: json::opened(content), flagged }, hash)
    }

    async fn close(
        mut self,
        (result, output_hash): (CallResult, String),
        stated: Option<Outcome>,
    ) -> Receipt {
        let gate = &self.session.gate;
        let error = result
            .flagged
            .then(|| clip(&gate.0.redactor.redact(&json::as_text(&result.content)), MAX_ERROR).into_owned());
        (self.call.result, self.call.outcome) = (Some(result), stated);
        let action = gate.0.engine.interpret(&self.call, self.before.calls());
        let now = gate.now();
        let latency_ms = now.duration_since(self.started).as_millis().try_into().unwrap_or_default();
        let contents = Contents {
            at: now,
            expires: gate.expiry(now),
            output_hash,
            outcome: action.outcome,
            latency_ms,
            error,
            revision: 1,
            ..self.contents
        };
        self.contents = described(contents, &action);
        metrics::counter!("receipts_calls_total", "outcome" => action.outcome.as_str()).increment(1);

        let record = self.record();
        let receipt = record.receipt.clone();
        self.session.put(Own { call: Arc::clone(&record.call), receipt: Some(receipt.clone()) });
        self.session.keep(record).await;
        receipt
    }

    fn record(&self) -> Record {
        let receipt = self.contents.sign(&self.session.gate.0.keys);
        Record { scope: Scope::of(&self.contents.identity), receipt, call: Arc::new(self.call.clone()) }
    }
}
