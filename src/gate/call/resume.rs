//! Running a held call once it is approved.

use std::{collections::HashSet, fmt, sync::Arc, time::Duration};

use serde_json::Value;

use super::{admit::admit, error::CallError, open::OpenCall};
use crate::{
    gate::{
        context::Context,
        hold::{Held, Hold, Holds, MAX_LISTED, State},
        services::Services,
    },
    ledger::Basis,
    store::{Deadline, StoreError},
    types::{Call, Code, Finding, Verdict},
};

const POLL_TIME: Duration = Duration::from_millis(500);

/// A call that was held, and that has all of its approvals.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ApprovedCall {
    /// The hold's id, for [`Gate::resume`](crate::Gate::resume).
    pub id: String,
    /// The tool's name.
    pub tool: String,
    /// The tool's server, if the call named one.
    pub server: Option<String>,
    /// The arguments that were approved.
    pub arguments: Value,
    /// The id of the caller who asked for the call.
    pub caller: Option<String>,
    /// The conversation that the call's receipt joins.
    pub conversation: Option<String>,
}

impl ApprovedCall {
    fn of(hold: &Hold) -> Option<Self> {
        let Held::Call { call, .. } = &hold.held else { return None };
        let Call { tool, server, arguments, .. } = (**call).clone().into();
        Some(Self {
            id: hold.id.clone(),
            tool,
            server,
            arguments,
            caller: hold.requester().map(str::to_owned),
            conversation: hold.conversation.clone(),
        })
    }
}

/// A subscription to the approved calls that have not run yet, from [`Gate::approvals`](crate::Gate::approvals).
///
/// A rule can hold a call until people approve it. The agent may then make the same call again, or your service can
/// run the call itself: wait for it with [`next`](Self::next), and pass its id to
/// [`Gate::resume`](crate::Gate::resume). Either way, the call runs at most once, and its receipt joins the original
/// conversation.
///
/// # Example
///
/// ```
/// use serde_json::json;
/// use tower_receipts::{CallError, Caller, ConversationId, Gate, Pack, Reviewer};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let gate = Gate::builder().pack(Pack::finance()).memory().build()?;
/// let calls = gate.calls();
/// calls.set_caller(Caller::new("support-agent-4"));
/// calls.set_conversation(ConversationId::new("chat-17"));
///
/// // The finance pack holds a payment of this size.
/// let payment = json!({ "to": "packaging supplier", "amount": 5000, "currency": "USD" });
/// let pay = || async { Ok::<_, std::io::Error>(json!({ "id": "tx_1", "status": "succeeded" })) };
/// let Err(CallError::Held(hold)) = calls.run("send_payment", &payment, pay).await else {
///     return Err("the payment was not held".into());
/// };
///
/// gate.approve(&hold.id, &Reviewer::new("controller").role("finance"), "It matches the order.").await?;
///
/// // A service keeps one subscription, and runs these steps in a loop on a task of their own.
/// let mut approvals = gate.approvals();
/// let approved = approvals.next().await;
/// assert_eq!(approved.arguments, payment);
/// let result = gate.resume(&approved.id, |_call| pay()).await?;
/// assert_eq!(result["id"], "tx_1");
///
/// // The approval has been used.
/// assert!(gate.resume(&approved.id, |_call| pay()).await.is_err());
/// # Ok(())
/// # }
/// ```
pub struct Approvals {
    services: Arc<Services>,
    /// Each id with its number of retractions, so that a hold which is approved anew is given anew.
    given: HashSet<(String, usize)>,
}

impl fmt::Debug for Approvals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Approvals").field("given", &self.given).finish_non_exhaustive()
    }
}

impl Approvals {
    pub(in crate::gate) fn new(services: &Arc<Services>) -> Self {
        Self { services: Arc::clone(services), given: HashSet::new() }
    }

    /// Waits for the next approved call.
    ///
    /// It asks the store twice a second, and keeps waiting through an outage. It is cancel-safe.
    pub async fn next(&mut self) -> ApprovedCall {
        loop {
            if let Ok(holds) = Holds(&self.services).list(State::Approved, MAX_LISTED).await {
                let approval = |hold: &Hold| (hold.id.clone(), hold.retractions.len());
                let current: HashSet<_> = holds.iter().map(approval).collect();
                self.given.retain(|given| current.contains(given));
                let mut new = holds.iter().rev().filter(|hold| !self.given.contains(&approval(hold)));
                if let Some((hold, call)) = new.find_map(|hold| Some((hold, ApprovedCall::of(hold)?))) {
                    self.given.insert(approval(hold));
                    return call;
                }
            }
            tokio::time::sleep(POLL_TIME).await;
        }
    }
}

/// Sends an approved call through the call gate again, where it spends its approval.
pub(in crate::gate) async fn readmit(
    services: &Arc<Services>,
    hold_id: &str,
) -> Result<(OpenCall, ApprovedCall), CallError> {
    let mut deadline = Deadline::default();
    let unavailable = |error: StoreError| CallError::Unavailable(error.0);
    let hold = deadline.limit(Holds(services).get(hold_id)).await.map_err(unavailable)?;
    let approved = hold.as_ref().and_then(ApprovedCall::of);
    let (
        Some(approved),
        Some(hold @ Hold { state: State::Approved, held: Held::Call { call, input_hash }, .. }),
    ) = (approved, &hold)
    else {
        let findings = vec![Finding::new(
            Code::PolicyViolation,
            "there is no unused approval with this id; the call may be waiting, may have been refused, or may have run already",
        )];
        let verdict = Verdict::new(hold_id.to_owned(), findings, services.engine().policy.digest.clone());
        return Err(CallError::Denied(Box::new(verdict)));
    };
    // The rules look at what came before the call, and without a scope only its own record has that.
    let basis = deadline.limit(Basis::load(&*services.store, hold_id)).await.map_err(unavailable)?;
    let mut history = basis.map(|basis| basis.run).unwrap_or_default();
    history.events.pop();
    let again = Call { id: services.ids.next("act"), ..(**call).clone().into() };
    let open = admit(Context::resuming(services, "resume", hold, history), again, input_hash.clone()).await?;
    Ok((open, approved))
}
