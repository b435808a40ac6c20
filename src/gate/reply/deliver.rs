//! Recording a reply's verdict, which is the only way to what its client gets.

use serde_json::{Value, json};

use super::{
    approvals::held_calls,
    assess::Assessed,
    wording::{Review, Ticket, Wording},
};
use crate::{
    gate::{
        approval::{new_hold, open_hold},
        context::Context,
        hold::{Held, HeldResponse},
        record::Judged,
        reservation::Reservation,
        unconfirmed::Doubt,
    },
    redact::Redactor,
    store::Write,
    types::{Call, Decision, Outcome, Verdict},
};

/// Of how many of a turn's writes a repeat is stopped.
const MAX_NOTES: usize = 64;

/// What is kept of a reply that is escalated, for its client to fetch once it is approved.
pub(in crate::gate) enum Keep {
    Nothing,
    Response(HeldResponse),
    /// Its text and its calls, for a stream.
    Transcript,
}

/// A reply whose verdict is in the ledger.
pub(in crate::gate) struct Recorded {
    delivery: Delivery,
    reservation: Reservation,
}

pub(in crate::gate) enum Delivery {
    /// It goes out, without what the packs want hidden.
    Allowed(Option<Redactor>),
    Refused(Box<Refused>),
}

pub(in crate::gate) struct Refused {
    pub verdict: Verdict,
    pub wording: Wording,
}

impl Recorded {
    pub(in crate::gate) fn deliver(mut self) -> Delivery {
        self.reservation.commit();
        self.delivery
    }
}

impl Assessed {
    /// Names the hold that the reply is being delivered under.
    pub(in crate::gate) fn under_hold(mut self, hold: String) -> Self {
        self.judged.hold = Some(hold);
        self
    }

    pub(in crate::gate) async fn record(mut self, keep: Keep) -> Recorded {
        let enforcement = self.context.enforcement;
        if enforcement.is_on() && !self.verdict().is_allowed() {
            return self.refuse(keep).await;
        }
        let is_essential = enforcement.fails_closed() && self.needs_to_be_durable();
        if !is_essential {
            drop(self.deadline.limit(self.judged.record(&self.context, Vec::new())).await);
        } else if let Err(error) =
            self.judged.record_if_stored(&self.context, Vec::new(), &mut self.deadline).await
        {
            self.judged.fail(&error);
            return self.refuse(Keep::Nothing).await;
        }
        Recorded { delivery: Delivery::Allowed(self.hiding), reservation: self.reservation }
    }

    async fn refuse(mut self, keep: Keep) -> Recorded {
        let released = self.reservation.release();
        let review = self.ask_for_review(keep).await;
        let Self { context, judged, reservation, mut deadline, .. } = self;
        // A model API's client may have had no reason to send a call.
        let has_evidence = judged.format != "plain" || !judged.calls.is_empty();
        let verdict = judged.verdict.clone();
        if !matches!(review, Review::Opened(_)) {
            let is_final = matches!(review, Review::None);
            let notes = if is_final { notes_on_completed_writes(&context, &judged) } else { Vec::new() };
            drop(deadline.limit(judged.record(&context, notes)).await);
        }
        drop(deadline.limit(released).await);
        let wording = Wording::new(&context, &verdict, has_evidence, review);
        Recorded { delivery: Delivery::Refused(Box::new(Refused { verdict, wording })), reservation }
    }

    /// Opens a hold on an escalated reply, unless it has one to wait for. Opening one records the verdict.
    async fn ask_for_review(&mut self, keep: Keep) -> Review {
        let Self { context, judged, hiding, deadline, .. } = self;
        let response = match (judged.verdict.decision, &judged.hold, keep) {
            (Decision::Escalate, Some(hold), _) => return Review::Waiting(hold.clone()),
            (Decision::Escalate, None, Keep::Response(response)) => response,
            (Decision::Escalate, None, Keep::Transcript) => transcript(judged, hiding.as_ref()),
            _ => return Review::None,
        };
        let (token, poller) = (context.services.ids.next("key"), context.origin.caller_at_entry.clone());
        let held = Held::Reply { response, token_hash: context.services.store.keyed_hash(&token), poller };
        let hold = new_hold(context, judged, held, &held_calls(context, judged));
        match open_hold(context, judged, &hold, deadline).await {
            Ok(None) => Review::Opened(Ticket::new(context, &hold, &token)),
            Ok(Some(other)) => Review::Waiting(other.id),
            Err(error) => {
                judged.fail(&error);
                Review::None
            }
        }
    }
}

/// A client that is refused may start afresh, and its model may ask for the same writes again.
fn notes_on_completed_writes(context: &Context, judged: &Judged) -> Vec<Write> {
    let (conversation, policy) = (judged.conversation(), &judged.engine.policy);
    let in_turn = conversation
        .events()
        .skip(conversation.run.turn_start(conversation.from))
        .filter_map(|(.., call)| call);
    let completed =
        in_turn.filter(|call| call.writes && call.outcome == Outcome::Success && !call.call.gated);
    let note = |call: &Call| {
        Doubt::ReplyWithheld.note(
            context,
            &context.key_of(call, None),
            &context.services.ids.next("note"),
            call,
        )
    };
    completed
        .filter(|call| !policy.is_repeatable(&call.action.kind))
        .take(MAX_NOTES)
        .map(|call| note(&call.call))
        .collect()
}

fn transcript(judged: &Judged, hiding: Option<&Redactor>) -> HeldResponse {
    let texts = judged.basis.run.replies().filter(|(at, _)| *at >= judged.basis.from);
    let reply = texts.map(|(_, text)| text).collect::<Vec<_>>().join("\n\n");
    let reply = hiding.map_or(reply.as_str().into(), |hiding| hiding.redact(&reply));
    let requested = judged.conversation().requested().map(|request| &request.call);
    let calls: Value = requested
        .map(|call| json!({ "id": call.id, "name": call.tool, "arguments": call.arguments }))
        .collect();
    let body = json!({ "reply": reply, "tool_calls": calls }).to_string();
    HeldResponse { content_type: "application/json".to_owned(), body }
}
