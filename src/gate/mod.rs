//! What the adapters share: the call gate, the reply gate, and the holds that both make.
//!
//! | Part | Job |
//! |---|---|
//! | [`http`], [`idempotency`], [`stream`], [`response`] | A request's way in, and its response's way out |
//! | [`call`], [`reply`] | From a proposed call or a decoded reply to its verdict |
//! | [`reservation`], [`approval`], [`unconfirmed`] | What a call takes, and what earlier ones mean for it |
//! | [`rewording`], [`settlement`] | A held payment that comes again in other words; what becomes of a call later |
//! | [`record`], [`hold`] | Where a verdict goes, and what waits for people |
//! | [`context`], [`conversations`], [`turns`] | What one request knows, and what the process remembers |
//! | [`services`], [`enforcement`] | What all of them share, and the only reader of the mode |

mod approval;
mod background;
mod budget;
mod builder;
mod call;
mod chores;
mod context;
mod conversations;
mod enforcement;
pub(crate) mod hold;
mod http;
mod idempotency;
#[cfg(feature = "cli")]
mod interim;
pub(crate) mod location;
pub(crate) mod problem;
mod record;
mod reload;
mod reply;
mod reservation;
mod response;
mod rewording;
mod running;
mod services;
mod settings;
mod settlement;
#[cfg(test)]
mod simulation;
mod snapshot;
mod stream;
#[cfg(test)]
mod tests;
mod threads;
mod turns;
mod unconfirmed;

use std::{fmt, sync::Arc, time::Duration};

use serde::{Serialize, de::DeserializeOwned};

#[cfg(feature = "rig")]
pub(crate) use self::call::reply::Review as DraftReview;
#[cfg(feature = "oidc")]
pub(crate) use self::settings::IdentityProvider;
#[cfg(feature = "cli")]
pub(crate) use self::{
    budget::Share,
    call::{Answered, Report, ReportError, Reported},
    context::{Trace, merge},
    http::Repair,
    interim::interim_group,
};
pub use self::{
    builder::GateBuilder,
    call::{Approvals, ApprovedCall, CallError, CallGate, Finished, OpenCall, Tool},
    enforcement::Mode,
    hold::{ReviewError, Reviewer},
    http::{RequestBody, ResponseBody},
    settlement::SettleError,
};
pub(crate) use self::{
    call::run_admitted,
    context::Origin,
    http::{Admission, Admitted, Exchange, RequestHead},
    location::Location,
    reload::Rules,
    settlement::Settled,
};
use self::{
    context::Context,
    hold::{Ballot, Holds, State},
    reload::Loader,
    services::Services,
};
use crate::{
    receipt::Receipt,
    sink::Queue,
    store::Deadline,
    types::{ConfigError, Outcome},
};

/// How long [`Gate::flush`] waits for tools that are running.
const DRAIN_TIME: Duration = Duration::from_secs(30);

/// The state that all requests share: the engine that checks claims, the policy, the keys and the store.
///
/// Build one gate at start-up with [`Gate::builder`], and clone it wherever you need it. Clones are cheap and share
/// everything.
///
/// | To | Use |
/// |---|---|
/// | Check the replies of an HTTP service | [`ReceiptLayer::new`](crate::ReceiptLayer::new) |
/// | Run tools and check drafts outside a request | [`Gate::calls`] |
/// | Give a call its final outcome later | [`Gate::settle`], [`Gate::settle_reference`], [`Gate::void`] |
/// | Decide a call or a reply that is held for review | [`Gate::approve`], [`Gate::reject`] |
/// | Run a call that has been approved | [`Gate::approvals`], [`Gate::resume`] |
/// | Operate the service | [`Gate::is_ready`], [`Gate::reload`], [`Gate::flush`] |
///
/// # Example
///
/// A gate remembers the calls of each caller's conversation, so a claim in a later turn passes for that caller and
/// for nobody else.
///
/// ```
/// use serde_json::json;
/// use tower_receipts::{Caller, ConversationId, Gate};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let gate = Gate::builder().build()?;
/// let turn = |caller: &str| {
///     let calls = gate.calls();
///     calls.set_caller(Caller::new(caller));
///     calls.set_conversation(ConversationId::new("chat-17"));
///     calls
/// };
///
/// let refund = || async { Ok::<_, std::io::Error>(json!({ "id": "re_1" })) };
/// turn("customer-1").run("create_refund", &json!({ "amount": 20 }), refund).await?;
///
/// assert!(turn("customer-1").check("Yes, I refunded $20.").await.is_allowed());
/// assert!(!turn("customer-2").check("Yes, I refunded $20.").await.is_allowed());
/// # Ok(())
/// # }
/// ```
///
/// # Shutting down
///
/// Dropping the last clone writes out the ledger entries that are still queued. Call [`Gate::flush`] first to wait
/// also for tools that are still running.
#[derive(Clone)]
pub struct Gate(Arc<Owner>);

struct Owner {
    services: Arc<Services>,
    loader: Arc<Loader>,
}

/// A thread of the gate's own may be holding the services at this moment, and the process would not wait for it.
impl Drop for Owner {
    fn drop(&mut self) {
        self.services.ledger.finish();
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate")
            .field("mode", &self.mode())
            .field("policy", &self.services().engine().policy.digest)
            .finish_non_exhaustive()
    }
}

impl GateBuilder {
    /// Loads the word lists, compiles the rules, opens the store and starts the sinks. It blocks while it does.
    ///
    /// # Errors
    ///
    /// Fails if a setting, a pack, a tool map or another file is not valid, if the store cannot be opened with the
    /// given keys, or if a pack counts or holds calls and no store was chosen.
    pub fn build(self) -> Result<Gate, ConfigError> {
        let (services, loader) = self.start()?;
        Ok(Gate(Arc::new(Owner { services, loader })))
    }
}

impl Gate {
    /// Starts a [`GateBuilder`] with the defaults, which already stop a false claim.
    pub fn builder() -> GateBuilder {
        GateBuilder::default()
    }

    /// Returns a [`CallGate`] that belongs to no HTTP request, for tests, jobs and webhooks. Take a new one for each
    /// turn of a conversation.
    pub fn calls(&self) -> CallGate {
        CallGate(Context::new(self.services(), self.mode(), String::new(), Origin::default()))
    }

    /// Gives a call its final outcome and result, as when a payment clears by webhook.
    ///
    /// A call counts towards its limits unless its outcome is [`Outcome::Failed`].
    ///
    /// ```
    /// use serde_json::json;
    /// use tower_receipts::{Gate, Outcome};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let gate = Gate::builder().build()?;
    /// let refund = || async { Ok::<_, std::io::Error>(json!({ "id": "re_1", "status": "pending" })) };
    /// let (_, receipt) = gate.calls().run_with_receipt("create_refund", &json!({ "amount": 20 }), refund).await;
    /// let receipt = receipt.ok_or("the tool did not run")?;
    /// assert_eq!(receipt.outcome(), Outcome::Pending);
    ///
    /// let settled = gate.settle(receipt.id(), Outcome::Success, &json!({ "status": "succeeded" })).await?;
    /// assert_eq!(settled.outcome(), Outcome::Success);
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`SettleError::NotFound`] if the store has no receipt with this id.
    /// - [`SettleError::Unavailable`] if the store fails, or `result` cannot be written as JSON.
    pub async fn settle<T: Serialize + ?Sized>(
        &self,
        receipt_id: &str,
        outcome: Outcome,
        result: &T,
    ) -> Result<Receipt, SettleError> {
        settlement::settle(self.services(), receipt_id, outcome, &self.services().capture(result)?).await
    }

    /// Applies a provider's event to the calls that returned `reference` as their id, and returns the receipts that
    /// changed.
    ///
    /// A receipt's id works too. A call only moves forward, from pending to success and from either to failure, so
    /// repeated and late events change nothing.
    ///
    /// # Errors
    ///
    /// - [`SettleError::NotFound`] if no call has returned the id. The event is then kept for a day, and is applied
    ///   if a call returns the id in that time.
    /// - [`SettleError::Ambiguous`] if calls of different callers have returned the id.
    /// - [`SettleError::Unavailable`] if the store fails.
    pub async fn settle_reference(
        &self,
        reference: &str,
        outcome: Outcome,
    ) -> Result<Vec<Receipt>, SettleError> {
        let settled = self.apply_event(reference, outcome, &serde_json::Value::Null).await?;
        Ok(settled.into_iter().map(|settled| settled.receipt).collect())
    }

    pub(crate) async fn apply_event(
        &self,
        reference: &str,
        outcome: Outcome,
        result: &serde_json::Value,
    ) -> Result<Vec<Settled>, SettleError> {
        settlement::settle_reference(self.services(), reference, outcome, &self.services().capture(result)?)
            .await
    }

    /// Marks a call as failed after all, as when its transaction rolls back. Older copies of its receipt
    /// then prove nothing in that conversation.
    ///
    /// # Errors
    ///
    /// The same as those of [`Gate::settle`].
    pub async fn void(&self, receipt_id: &str) -> Result<Receipt, SettleError> {
        self.settle(receipt_id, Outcome::Failed, "voided").await
    }

    /// Adds `reviewer`'s approval to a hold, and returns whether the hold now has all the approvals that it needs.
    ///
    /// A hold is a call, a result or a reply that waits for people. Its id is that of the verdict in
    /// [`CallError::Held`], or the one in a held response's header. [`Approvals`] has an example.
    ///
    /// # Errors
    ///
    /// - [`ReviewError::NotFound`] if there is no such hold.
    /// - [`ReviewError::Closed`] if the hold is no longer pending.
    /// - [`ReviewError::Forbidden`] if the reviewer made the request, has approved it already, or lacks the role that
    ///   it needs.
    /// - [`ReviewError::NoReason`] if `reason` is blank or too long.
    /// - [`ReviewError::Unavailable`] if the store fails.
    pub async fn approve(
        &self,
        hold_id: &str,
        reviewer: &Reviewer,
        reason: &str,
    ) -> Result<bool, ReviewError> {
        Ok(Holds(self.services()).vote(hold_id, reviewer, Ballot::Approve, reason).await?.state
            == State::Approved)
    }

    /// Rejects a hold. One rejection is final.
    ///
    /// # Errors
    ///
    /// The same as those of [`Gate::approve`], except that a reviewer who has approved a pending hold may still
    /// reject it.
    pub async fn reject(&self, hold_id: &str, reviewer: &Reviewer, reason: &str) -> Result<(), ReviewError> {
        Holds(self.services()).vote(hold_id, reviewer, Ballot::Reject, reason).await.map(drop)
    }

    /// Takes `reviewer`'s approval back, so that the hold waits again.
    ///
    /// # Errors
    ///
    /// [`ReviewError::Closed`] once the approval has been used or the hold has ended, and [`ReviewError::Forbidden`]
    /// if this reviewer has not approved the hold. The other errors are those of [`Gate::approve`].
    pub async fn retract(&self, hold_id: &str, reviewer: &Reviewer, reason: &str) -> Result<(), ReviewError> {
        Holds(self.services()).vote(hold_id, reviewer, Ballot::Retract, reason).await.map(drop)
    }

    /// Cancels a hold that is approved and has not been used. Like a rejection, that is final.
    ///
    /// # Errors
    ///
    /// [`ReviewError::Closed`] once the approval has been used or the hold has ended, and [`ReviewError::Forbidden`]
    /// if the hold is still pending or the reviewer has none of its roles. The other errors are those of
    /// [`Gate::approve`].
    pub async fn cancel(&self, hold_id: &str, reviewer: &Reviewer, reason: &str) -> Result<(), ReviewError> {
        Holds(self.services()).vote(hold_id, reviewer, Ballot::Cancel, reason).await.map(drop)
    }

    /// Subscribes to approved calls, including those from before a restart and those that another replica held.
    pub fn approvals(&self) -> Approvals {
        Approvals::new(self.services())
    }

    /// Runs an approved call, unless it has run already or another rule now stops it.
    ///
    /// However many replicas resume it, and even if the agent repeats it, `call` runs at most once.
    ///
    /// [`Approvals`] has an example.
    ///
    /// # Errors
    ///
    /// [`CallError::Denied`] if no held call with this id has an unused approval. The other errors are those of
    /// [`CallGate::run`].
    pub async fn resume<T, E, F>(
        &self,
        hold_id: &str,
        call: impl FnOnce(ApprovedCall) -> F,
    ) -> Result<T, CallError<E>>
    where
        T: Serialize + DeserializeOwned,
        E: fmt::Display,
        F: Future<Output = Result<T, E>>,
    {
        let (open, approved) =
            call::resume::readmit(self.services(), hold_id).await.map_err(CallError::widen)?;
        run_admitted(Ok(open), || call(approved)).await.0
    }

    /// Reads the pack, map, profile and configuration files again, and returns whether anything changed.
    ///
    /// It blocks while it reads, so call it off the async runtime.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read, is not valid, or seems to be only partly written. The old policy and profile
    /// then stay in force.
    pub fn reload(&self) -> Result<bool, ConfigError> {
        self.0.loader.reload(self.services())
    }

    /// Returns a sentence for each rule that is off until a setting is filled in. Each is also logged when the policy loads.
    pub fn inactive_rules(&self) -> Vec<String> {
        self.services().engine().policy.inactive_rules()
    }

    /// Waits up to 30 seconds for the tools that are running, and then until every verdict so far is recorded and
    /// its packet written.
    pub async fn flush(&self) {
        let services = self.services();
        let ended = async {
            services.running.ended().await;
            Ok(())
        };
        drop(Deadline::after(DRAIN_TIME).limit(ended).await);
        self.flush_verdicts().await;
    }

    /// The second half of [`Self::flush`].
    pub(crate) async fn flush_verdicts(&self) {
        self.services().background.idle().await;
        self.services().ledger.consolidate().await;
    }

    /// Returns whether the store accepts a write now, for a readiness probe.
    pub async fn is_ready(&self) -> bool {
        self.services().is_ready().await
    }

    /// Returns how many failure packets the sinks have failed to take.
    pub fn lost_packets(&self) -> u64 {
        self.services().sinks.iter().map(Queue::lost).sum()
    }

    pub(crate) fn mode(&self) -> Mode {
        self.services().settings.mode
    }

    pub(crate) fn receive<B: http_body::Body>(
        &self,
        mode: Mode,
        head: RequestHead<'_>,
        body: B,
    ) -> Exchange<B> {
        Exchange::receive(self.services(), mode, head, body)
    }

    fn services(&self) -> &Arc<Services> {
        &self.0.services
    }
}

/// What the review pages need.
#[cfg(feature = "review")]
impl Gate {
    pub(crate) fn engine(&self) -> Arc<crate::engine::Engine> {
        self.services().engine()
    }

    pub(crate) fn now(&self) -> jiff::Timestamp {
        self.services().now()
    }

    /// Each with the SHA-256 of their token.
    pub(crate) fn reviewers(&self) -> Vec<(Reviewer, String)> {
        crate::types::lock(&self.0.loader.reviewers).clone()
    }

    /// Waits for the entries that the memory store gets only after their writes.
    pub(crate) async fn catch_up(&self) {
        if !self.store().is_durable() {
            drop(self.services().ledger.flush().await);
        }
    }

    pub(crate) fn review_url(&self) -> Option<&str> {
        self.services().settings.review_url.as_deref()
    }

    #[cfg(feature = "oidc")]
    pub(crate) fn identity_provider(&self) -> Option<&IdentityProvider> {
        self.services().settings.identity_provider.as_ref()
    }

    pub(crate) fn new_id(&self, prefix: &str) -> String {
        self.services().ids.next(prefix)
    }

    /// Now and then, deletes the expired documents of a kind. `id` is a random one, just added.
    pub(crate) fn sweep_sometimes(&self, kind: &'static str, id: &str) {
        self.services().sweep_sometimes(kind, id);
    }

    pub(crate) fn store(&self) -> &Arc<dyn crate::store::Store> {
        &self.services().store
    }

    pub(crate) fn redactor(&self) -> &crate::redact::Redactor {
        &self.services().redactor
    }

    pub(crate) fn holds(&self) -> Holds<'_> {
        Holds(self.services())
    }

    /// Commits an entry with its writes, or fails and does neither.
    pub(crate) fn append(&self, draft: crate::ledger::Draft) -> crate::store::StoreFuture<bool> {
        self.services().ledger.append(draft, crate::ledger::Urgency::Essential)
    }
}

/// What the binary needs.
#[cfg(feature = "cli")]
impl Gate {
    pub(crate) fn formats(&self) -> &Arc<crate::wire::Formats> {
        &self.services().formats
    }

    pub(crate) fn keys(&self) -> &crate::receipt::Keyring {
        &self.services().keys
    }

    pub(crate) fn max_body_bytes(&self) -> usize {
        self.services().settings.max_body_bytes
    }

    /// Room among the bodies in flight.
    pub(crate) fn share(&self) -> Share {
        self.services().budget.share()
    }

    /// What tells the sender of a request with these headers from others, if they have anything that does.
    pub(crate) fn client_of(&self, headers: &::http::HeaderMap) -> Option<String> {
        http::client_of(self.services(), headers)
    }

    /// A call gate that keeps its verdicts, for [`CallGate::take_verdicts`].
    pub(crate) fn watched_calls(
        &self,
        mode: Mode,
        identity: crate::types::Identity,
        origin: Origin,
    ) -> CallGate {
        let context = Context::new(self.services(), mode, String::new(), origin);
        context.identity.set(identity.caller, identity.conversation);
        context.calls.take_verdicts();
        CallGate(context)
    }
}
