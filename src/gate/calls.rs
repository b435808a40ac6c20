//! The call gate: policy before a tool runs, and a receipt after.

use std::{fmt, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{CallError, Gate, Mode, OpenCall, admit::admit, session::Session};
use crate::{
    receipt::Receipt,
    types::{
        Action, Call, Caller, ConfigError, ConversationId, Event, Outcome, Run, ToolDefinition, Trust,
        Verdict, json,
    },
};

/// A tool's name, and optionally what this call to it does. A `&str` converts into one.
#[derive(Clone, Debug)]
pub struct Tool {
    name: String,
    server: Option<String>,
    action: Option<Action>,
    definition: Option<ToolDefinition>,
}

impl Tool {
    /// A tool whose kind and values are inferred, or come from a tool map.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), server: None, action: None, definition: None }
    }

    /// Names the server that the tool belongs to, for tool maps.
    #[must_use]
    pub fn server(mut self, server: impl Into<String>) -> Self {
        self.server = Some(server.into());
        self
    }

    /// Gives the description that the model was given. It settles what a tool with an unclear name does.
    #[must_use]
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.definition.get_or_insert_default().description = description.into();
        self
    }

    /// Gives the JSON Schema of the tool's arguments, which may say that an amount is in cents.
    #[must_use]
    pub fn schema(mut self, schema: Value) -> Self {
        self.definition.get_or_insert_default().schema = schema;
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
    /// An `Ok` that reports a failure, such as `{"error": ...}`, is recorded as failed, and one with no sign
    /// of success as unknown. The rules on results apply to an `Err` too. If `call` panics or this
    /// future is dropped, the outcome is [`Outcome::Unknown`]. `T` is deserialised only to rebuild a result that a
    /// rule has redacted; for a type that cannot be, use [`Self::begin`].
    pub async fn run<A, T, E, F>(
        &self,
        tool: impl Into<Tool>,
        arguments: &A,
        call: impl FnOnce() -> F,
    ) -> Result<T, CallError<E>>
    where
        A: Serialize + ?Sized,
        T: Serialize + DeserializeOwned,
        E: fmt::Display,
        F: Future<Output = Result<T, E>>,
    {
        self.run_with_receipt(tool, arguments, call).await.0
    }

    /// Like [`Self::run`], and also returns the receipt if the tool ran. [`Gate::settle`] takes its id.
    pub async fn run_with_receipt<A, T, E, F>(
        &self,
        tool: impl Into<Tool>,
        arguments: &A,
        call: impl FnOnce() -> F,
    ) -> (Result<T, CallError<E>>, Option<Receipt>)
    where
        A: Serialize + ?Sized,
        T: Serialize + DeserializeOwned,
        E: fmt::Display,
        F: Future<Output = Result<T, E>>,
    {
        match self.begin(tool, arguments).await {
            Ok(open) => {
                let (result, receipt) = open.around(call()).await;
                (result, Some(receipt))
            }
            Err(stopped) => (Err(stopped.widen()), None),
        }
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
            let call = Call {
                id: calls.0.gate.new_id("act"),
                definition: tool
                    .definition
                    .map(|own| Arc::new(ToolDefinition { name: tool.name.clone(), ..own })),
                tool: tool.name,
                server: tool.server,
                arguments: json::opened(arguments),
                outcome: Some(Outcome::Unknown),
                declared: tool.action,
                trust: Trust::Recorded,
                gated: true,
                ..Call::default()
            };
            admit(calls.0, Arc::new(call), input_hash).await
        }
    }

    /// Judges a draft as the layer would judge the reply, and records nothing.
    ///
    /// If it is not allowed, hand [`Verdict::feedback`] to the model and let it try again. In
    /// [`Mode::Shadow`] every draft is allowed, and its findings are advisory.
    pub async fn check(&self, draft: &str) -> Verdict {
        let response = Run { events: vec![Event::Assistant(draft.to_owned())], ..Run::default() };
        let verdict = self.0.judge(self.0.gate.new_id("vrd"), response, None).await.verdict;
        if self.0.mode == Mode::Shadow { verdict.in_shadow() } else { verdict }.disclosed()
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
