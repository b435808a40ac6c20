//! Replies that a host hands to the gate itself, with no layer in between.

use serde_json::Value;

use super::{gate::CallGate, tool::Tool};
use crate::{
    gate::{
        reply::{Assessed, Delivery, KeepForApproval},
        rewording,
    },
    store::Deadline,
    types::{Verdict, lock},
};

/// A reply whose verdict is in the ledger.
pub(crate) struct Answered {
    /// As the agent may see it.
    pub verdict: Verdict,
    /// What the user may get: the reply without what a rule hides, or else a safe text.
    pub text: String,
    /// The id of the hold that it waits for.
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only the decision API holds such a reply"))]
    pub hold: Option<String>,
    /// Whether another draft could pass.
    pub is_repairable: bool,
}

impl CallGate {
    /// Gets a reply from `draft` that passes, asking again with the feedback on each that does not.
    ///
    /// `draft` gets `None` at first. It is asked again at most [twice](crate::GateBuilder::repair_attempts), and then
    /// the result is a safe text that says what did happen. Each rejected draft is recorded. `draft` should only
    /// ask the model: run the tools before, so that none is repeated.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let calls = tower_receipts::Gate::builder().build()?.calls();
    /// let model = |feedback: Option<String>| async move {
    ///     let draft = if feedback.is_none() { "I've refunded $20." } else { "I could not refund it." };
    ///     Ok::<_, std::io::Error>(draft.to_owned())
    /// };
    /// assert_eq!(calls.repair(model).await?, "I could not refund it.");
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// Returns the first error of `draft`, and does not ask again.
    pub async fn repair<E, F>(&self, mut draft: impl FnMut(Option<String>) -> F) -> Result<String, E>
    where
        F: Future<Output = Result<String, E>>,
    {
        let mut feedback = None;
        let mut attempts = 0;
        loop {
            match self.review_draft(&draft(feedback).await?, attempts).await {
                Review::Send(text) | Review::GiveUp(text) => return Ok(text),
                Review::Retry(next) => (feedback, attempts) = (Some(next), attempts + 1),
            }
        }
    }

    /// One step of a repair, after this many drafts have been rejected.
    pub(crate) async fn review_draft(&self, draft: &str, rejected: u8) -> Review {
        let count = |outcome| {
            if rejected > 0 {
                metrics::counter!("receipts_repairs_total", "outcome" => outcome).increment(1);
            }
        };
        let assessed = self.assess(draft).await;
        if !self.0.enforcement.is_on() || assessed.verdict().is_allowed() {
            count("repaired");
            return Review::Send(self.as_sent(draft, &assessed));
        }
        let answered = self.answer(std::future::ready(assessed), KeepForApproval::Nothing).await;
        if !answered.is_repairable || rejected >= self.0.services.settings.repair_attempts {
            count("failed");
            return Review::GiveUp(answered.text);
        }
        let feedback = answered.verdict.feedback();
        *lock(&self.0.repairs) = Some(answered.verdict.id);
        Review::Retry(feedback)
    }

    /// Records the verdict that `assess` comes to, even if nobody waits for it.
    pub(super) async fn answer(
        &self,
        assess: impl Future<Output = Assessed> + Send + 'static,
        keep: KeepForApproval,
    ) -> Answered {
        let judge = async {
            let assessed = assess.await;
            (assessed.draft(), assessed.verdict().clone(), assessed.record(keep).await)
        };
        let (draft, verdict, recorded) = self.0.services.background.carry(judge).await;
        match recorded.deliver() {
            Delivery::Allowed(_) if !self.0.enforcement.is_on() => Answered {
                verdict: verdict.in_shadow().disclosed(),
                text: draft,
                hold: None,
                is_repairable: false,
            },
            Delivery::Allowed(allowed) => {
                let hidden = allowed.hiding.map(|hiding| hiding.redact(&draft).into_owned());
                Answered {
                    verdict: verdict.disclosed(),
                    text: hidden.unwrap_or(draft),
                    hold: None,
                    is_repairable: false,
                }
            }
            Delivery::Refused(refused) => Answered {
                verdict: refused.verdict.disclosed(),
                text: refused.wording.safe_text,
                hold: refused.wording.hold,
                is_repairable: refused.repairable_draft.is_some(),
            },
        }
    }

    /// Says what the user has asked for, unless the request has a history.
    #[cfg(any(feature = "cli", feature = "rig"))]
    pub(crate) fn suggest_prompt(&self, prompt: String) {
        self.0.history.suggest_prompt(prompt);
    }

    /// Returns the arguments that the reviewer sees, if this payment is already held with a differently worded memo.
    /// Begin the call with those arguments.
    ///
    /// A model that repeats a call often rewords it, and only the approved arguments may run.
    pub async fn held_arguments(&self, tool: impl Into<Tool>, arguments: &Value) -> Option<Value> {
        if !self.0.enforcement.is_on() || !self.0.services.engine().policy.has_packs() {
            return None;
        }
        let call = tool.into().call(String::new(), arguments.clone());
        // If the store fails, so does the call that follows.
        Deadline::default().limit(rewording::held_arguments(&self.0, &call)).await.ok().flatten()
    }
}

/// What to do with a draft.
pub(crate) enum Review {
    Send(String),
    /// Ask the model again, with this feedback.
    Retry(String),
    /// Send this safe text instead.
    GiveUp(String),
}
