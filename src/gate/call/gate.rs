//! What a handler holds.

use std::{fmt, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{
    admit::admit,
    error::CallError,
    open::{OpenCall, run_admitted},
    tool::Tool,
};
use crate::{
    gate::{
        context::Context,
        reply::{Assessed, Decoded},
    },
    receipt::Receipt,
    types::{Caller, ConfigError, ConversationId, Verdict},
};

/// Runs tool calls under the policy, and records them as evidence for this request's reply.
///
/// A handler gets its call gate as an axum or actix extractor, or from the request's extensions. Outside a request,
/// use [`Gate::calls`](crate::Gate::calls). Clones share one request, so you can move a clone into a spawned task.
///
/// A turn has three steps:
///
/// 1. Say who is asking, with [`set_caller`](Self::set_caller) and [`set_conversation`](Self::set_conversation),
///    unless the layer knows that already.
/// 2. Run each tool through [`run`](Self::run). The policy decides before the tool starts, and the call gets a signed
///    [`Receipt`].
/// 3. Return the reply, which the layer checks. To check a draft earlier, use [`check`](Self::check) or
///    [`repair`](Self::repair).
///
/// # Example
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
pub struct CallGate(pub(in crate::gate) Arc<Context>);

impl fmt::Debug for CallGate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallGate").field("mode", &self.0.enforcement.mode_name()).finish_non_exhaustive()
    }
}

impl CallGate {
    /// Says who is calling.
    ///
    /// Do so before the first call, since a receipt is bound to it. A change after that makes each later call fail.
    pub fn set_caller(&self, caller: Caller) {
        self.0.identity.set(Some(caller), None);
    }

    /// Says which conversation this is. As with [`Self::set_caller`], do so before the first call.
    pub fn set_conversation(&self, conversation: ConversationId) {
        self.0.identity.set(None, Some(conversation));
    }

    /// The call gate as an extractor hands it over, with what a middleware inside the layer has found out.
    #[cfg(any(feature = "axum", feature = "actix"))]
    pub(crate) fn extracted(&self, caller: Option<&Caller>, conversation: Option<&ConversationId>) -> Self {
        self.0.identity.adopt(caller, conversation);
        self.0.calls.note_use();
        self.clone()
    }

    /// Uses a history from the host's own database, in place of any in the request. Its tool results count
    /// as recorded, so never pass one that a client sent.
    ///
    /// `history` is a list of chat messages, or a request body in any known format. It ends with the user's new
    /// message.
    ///
    /// # Errors
    ///
    /// Fails if `history` cannot be written as JSON, or is in no known format.
    pub fn load_history<T: Serialize + ?Sized>(&self, history: &T) -> Result<(), ConfigError> {
        let history = serde_json::to_value(history).map_err(|error| ConfigError::new("history", error))?;
        let request = if history.is_array() { json!({ "messages": history }) } else { history };
        let run = self.0.services.formats.conversation(&request);
        let mut run = run.ok_or_else(|| {
            ConfigError::new(
                "history",
                "the value is neither a list of messages nor a request in a known format",
            )
        })?;
        run.trust_fully();
        self.0.history.set(run);
        self.0.calls.note_new_evidence();
        Ok(())
    }

    /// Applies the policy, runs `call` if the policy allows it, and records how it ended.
    ///
    /// An `Ok` that reports a failure, such as `{"error": ...}`, is recorded as failed, and one with no sign of
    /// success as unknown. The rules on results apply to an `Err` too. If `call` panics or this future is dropped,
    /// the outcome is [`Outcome::Unknown`](crate::Outcome::Unknown).
    ///
    /// `T` is deserialised only to rebuild a result that a rule has redacted or a reviewer has released. For a type
    /// that cannot be deserialised, use [`Self::begin`].
    ///
    /// # Errors
    ///
    /// The text of each error is fit to hand to the model.
    ///
    /// - [`CallError::Denied`], [`CallError::Held`] or [`CallError::Unavailable`] if the tool did not run.
    /// - [`CallError::Tool`] or [`CallError::Redacted`] if the tool ran and returned an error.
    /// - [`CallError::Withheld`] if the tool ran and a rule keeps its result from the model.
    /// - [`CallError::Released`] if a reviewer has approved the result of an earlier run, and that result is not a
    ///   `T`.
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

    /// Like [`Self::run`], and also returns the receipt if the tool ran. [`Gate::settle`](crate::Gate::settle) takes its id.
    ///
    /// # Errors
    ///
    /// The first value has the errors of [`Self::run`].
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
        run_admitted(self.begin(tool, arguments).await, call).await
    }

    /// Applies the policy to a call that you then run yourself. It is the first half of [`Self::run`], for frameworks
    /// with hooks before and after a tool.
    ///
    /// ```
    /// use serde_json::json;
    /// use tower_receipts::{Gate, Outcome};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let calls = Gate::builder().build()?.calls();
    ///
    /// let open = calls.begin("create_refund", &json!({ "amount": 20 })).await?;
    /// // The framework runs the tool here.
    /// let finished = open.finish(&json!({ "id": "re_1" })).await;
    ///
    /// assert_eq!(finished.receipt.outcome(), Outcome::Success);
    /// assert_eq!(finished.for_model?, json!({ "id": "re_1" }));
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// Any error means that the tool must not run. Give the model [`CallError::for_the_model`] as the tool's result.
    ///
    /// - [`CallError::Denied`] or [`CallError::Held`] if a rule stops the call.
    /// - [`CallError::Unavailable`] if the call cannot be recorded.
    /// - [`CallError::Withheld`] or [`CallError::Released`] if the same call has run before and its result was held.
    pub fn begin<N: Into<Tool>, A: Serialize + ?Sized>(
        &self,
        tool: N,
        arguments: &A,
    ) -> impl Future<Output = Result<OpenCall, CallError>> + Send + use<N, A> {
        let context = Arc::clone(&self.0);
        let tool = tool.into();
        let captured = self.0.services.capture(arguments);
        async move {
            let (arguments, input_hash) = captured.map_err(|error| {
                CallError::Unavailable(format!("the call's arguments are not JSON: {error}"))
            })?;
            let call = tool.call(context.services.ids.next("act"), arguments);
            admit(context, call, input_hash).await
        }
    }

    /// Judges a draft as the layer would judge the reply, and records nothing.
    ///
    /// If it is not allowed, hand [`Verdict::feedback`] to the model and let it try again. In
    /// [`Mode::Shadow`](crate::Mode::Shadow) every draft is allowed, and its findings are advisory.
    pub async fn check(&self, draft: &str) -> Verdict {
        let verdict = self.assess(draft).await.into_verdict();
        if self.0.enforcement.is_on() { verdict } else { verdict.in_shadow() }.disclosed()
    }

    /// Returns the draft as the layer would send it, with whatever a rule hides taken out.
    ///
    /// Use it for text that leaves by another way than the response, once [`Self::check`] has allowed it.
    pub async fn redact(&self, draft: &str) -> String {
        self.as_sent(draft, &self.assess(draft).await)
    }

    pub(super) fn as_sent(&self, draft: &str, assessed: &Assessed) -> String {
        match assessed.hiding() {
            Some(hiding) if self.0.enforcement.is_on() => hiding.redact(draft).into_owned(),
            _ => draft.to_owned(),
        }
    }

    pub(super) async fn assess(&self, draft: &str) -> Assessed {
        self.0.calls.note_use();
        Decoded::of_text(&self.0, draft).assess().await
    }

    /// Returns the receipts of this request's calls, in the order that they began.
    pub fn receipts(&self) -> Vec<Receipt> {
        self.0.calls.all().into_iter().filter_map(|gated| gated.receipt).collect()
    }
}
