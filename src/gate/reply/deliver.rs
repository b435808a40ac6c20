//! Recording a reply's verdict, which is the only way to what its client gets.

use serde_json::{Value, json};

use super::{
    approvals::held_calls,
    assess::Assessed,
    repeats::notes_on_completed_writes,
    wording::{Review, Ticket, Wording},
};
use crate::{
    gate::{
        approval::{new_hold, open_hold},
        hold::{Held, HeldResponse},
        record::Judged,
        reservation::Reservation,
        settlement,
    },
    redact::Redactor,
    types::{Code, Decision, Verdict},
    wire::CallEdit,
};

/// What is kept of a reply that is escalated, for its client to fetch once it is approved.
pub(in crate::gate) enum KeepForApproval {
    Nothing,
    Response(HeldResponse),
    /// Its text and its calls, for a stream.
    Transcript,
}

/// A reply whose verdict is in the ledger.
pub(in crate::gate) struct Recorded {
    pub(super) delivery: Delivery,
    reservation: Reservation,
}

pub(in crate::gate) enum Delivery {
    Allowed(Allowed),
    Refused(Box<Refused>),
}

pub(in crate::gate) struct Allowed {
    /// What the packs want hidden in it.
    pub hiding: Option<Redactor>,
    /// One for each call that it asks for, or none if they all go out as they came.
    pub edits: Vec<CallEdit>,
    /// For the calls that have been taken out of it, and are held.
    pub ticket: Option<Ticket>,
}

pub(in crate::gate) struct Refused {
    pub verdict: Verdict,
    pub wording: Wording,
    /// Its text, if another draft could pass and asking for one would repeat nothing.
    pub repairable_draft: Option<String>,
}

impl Recorded {
    pub(super) fn edited(mut self, edits: Vec<CallEdit>, ticket: Option<Ticket>) -> Self {
        if let Delivery::Allowed(allowed) = &mut self.delivery
            && edits.iter().any(|edit| *edit != CallEdit::Keep)
        {
            (allowed.edits, allowed.ticket) = (edits, ticket);
        }
        self
    }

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

    pub(in crate::gate) async fn record(mut self, keep: KeepForApproval) -> Recorded {
        let enforcement = self.context.enforcement;
        if enforcement.is_on() && !self.verdict().is_allowed() {
            return self.refuse(keep).await;
        }
        let is_essential = enforcement.fails_closed() && self.needs_to_be_durable();
        let edits = self.answer_edits();
        let claims = settlement::notes_on_claims(&self.context, &self.judged);
        if !is_essential {
            drop(self.deadline.limit(self.judged.record(&self.context, claims)).await);
        } else if let Err(error) =
            self.judged.record_if_stored(&self.context, claims, &mut self.deadline).await
        {
            self.judged.fail(&error);
            return self.refuse(KeepForApproval::Nothing).await;
        }
        let allowed = Allowed { edits, hiding: self.hiding, ticket: None };
        Recorded { delivery: Delivery::Allowed(allowed), reservation: self.reservation }
    }

    async fn refuse(mut self, keep: KeepForApproval) -> Recorded {
        let released = self.reservation.release();
        let review = self.ask_for_review(keep).await;
        let Self { context, judged, reservation, mut deadline, .. } = self;
        let is_recorded = matches!(review, Review::Opened(_));
        let is_final = matches!(review, Review::None);
        let refused = Refused {
            verdict: judged.verdict.clone(),
            wording: Wording::new(&context, &judged, review),
            repairable_draft: is_repairable(&judged).then(|| judged.draft()),
        };
        if !is_recorded {
            // A client whose replies are repaired gets no error, and so has no reason to start afresh.
            let may_start_afresh = is_final && !context.enforcement.repairs_replies();
            let notes =
                if may_start_afresh { notes_on_completed_writes(&context, &judged) } else { Vec::new() };
            drop(deadline.limit(judged.record(&context, notes)).await);
        }
        drop(deadline.limit(released).await);
        Recorded { delivery: Delivery::Refused(Box::new(refused)), reservation }
    }

    /// Opens a hold on an escalated reply, unless it has one to wait for. Opening one records the verdict.
    async fn ask_for_review(&mut self, keep: KeepForApproval) -> Review {
        let Self { context, judged, hiding, deadline, is_partial, .. } = self;
        let response = match (judged.verdict.decision, &judged.hold, keep) {
            (Decision::Escalate, Some(hold), _) => return Review::Waiting(hold.clone()),
            (Decision::Escalate, None, KeepForApproval::Response(response)) => response,
            (Decision::Escalate, None, KeepForApproval::Transcript) => {
                transcript(judged, hiding.as_ref(), *is_partial)
            }
            _ => return Review::None,
        };
        let token = Ticket::token(context, &judged.verdict.id);
        let poller = context.origin.caller_at_entry.clone();
        let token_hash = context.services.store.keyed_hash(&token);
        let held = Held::Reply { response, token_hash, poller, is_partial: *is_partial };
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

/// No draft mends a fault of the gate's. And a server that ran a write for this one might run it again for the next.
fn is_repairable(judged: &Judged) -> bool {
    let is_a_fault =
        matches!(judged.verdict.leading_code(), Some(Code::UnreadableResponse | Code::EvidenceUnavailable));
    let mut calls = judged.conversation().events().skip(judged.basis.from).filter_map(|(.., call)| call);
    judged.verdict.decision == Decision::Reject
        && !is_a_fault
        && !calls.any(|call| call.writes && !call.call.left_to_client)
}

fn transcript(judged: &Judged, hiding: Option<&Redactor>, is_partial: bool) -> HeldResponse {
    let reply = judged.draft();
    let held = judged.held_events();
    let reply = hiding.map_or(reply.as_str().into(), |hiding| hiding.redact(&reply));
    let events = judged.basis.run.events.iter().enumerate().skip(judged.basis.from);
    let calls =
        events.filter(|(at, _)| !is_partial || held.contains(at)).filter_map(|(_, event)| event.as_call());
    let requested = calls.filter(|call| call.is_requested());
    let calls: Value = requested
        .map(|call| json!({ "id": call.id, "name": call.tool, "arguments": call.arguments }))
        .collect();
    let body = json!({ "reply": reply, "tool_calls": calls }).to_string();
    HeldResponse { content_type: "application/json".to_owned(), body }
}
