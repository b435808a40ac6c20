//! A model's turn in which a call is held. Only that call waits, and it waits in the words that the reviewer sees.

use std::sync::Arc;

use super::{
    assess::{Assessed, Decoded},
    deliver::{Delivery, KeepForApproval, Recorded},
};
use crate::{
    gate::{hold::HeldResponse, rewording},
    types::{Decision, Run},
    wire::{CallEdit, Encoding},
};

/// A model's response, which can be delivered with its calls edited.
pub(in crate::gate) struct Editable {
    pub encoding: Encoding,
    /// As much of it as has not gone out, which includes every call.
    pub body: String,
    pub reply: Run,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Held,
    GoesOn,
    /// A message beside a held call may well announce it, so the model has to ask for that again.
    LeftOut,
}

impl Editable {
    fn with(&self, edits: &[CallEdit]) -> Option<String> {
        self.encoding.edit_calls(&self.body, edits)
    }
}

impl Assessed {
    pub(in crate::gate) fn holds_a_call(&self) -> bool {
        self.verdict().decision == Decision::Escalate
            && self.judged.conversation().requested().next().is_some()
    }

    /// Records it as [`Self::record`] does, and lets through what need not wait.
    pub(in crate::gate) async fn record_in_part(
        mut self,
        mut keep: KeepForApproval,
        response: Editable,
    ) -> Recorded {
        let mut edits = self.earlier_wordings(&response.reply).await;
        match response.with(&edits) {
            Some(body) if edits.iter().any(|edit| *edit != CallEdit::Keep) => {
                let again = self.edited(self.verdict().id.clone(), &response.reply, &edits);
                self.retract().await;
                (self, keep) = (again.assess().await, with_body(keep, body));
            }
            _ => edits.fill(CallEdit::Keep),
        }
        let Some(fates) = self.fates() else {
            return self.record(keep).await.edited(edits, None);
        };
        let only = |wanted: Fate| -> Vec<CallEdit> {
            let choose = |(edit, fate): (&CallEdit, &Fate)| {
                if *fate == wanted { edit.clone() } else { CallEdit::Drop }
            };
            edits.iter().zip(&fates).map(choose).collect()
        };
        let held = only(Fate::Held);
        let others = only(Fate::GoesOn);
        let (Some(held_body), Some(_)) = (response.with(&held), response.with(&others)) else {
            return self.record(keep).await;
        };
        let rest = self.edited(self.context.services.ids.next("vrd"), &response.reply, &others);
        self.is_partial = true;
        let waiting = self.record(with_body(keep, held_body)).await;
        let Delivery::Refused(refused) = &waiting.delivery else { return waiting };
        let going_on = rest.assess().await.record(KeepForApproval::Nothing).await;
        match going_on.delivery {
            Delivery::Allowed(_) => going_on.edited(others, refused.wording.ticket.clone()),
            Delivery::Refused(_) => waiting,
        }
    }

    /// For each call that the reply asks for, the arguments that it is held with already.
    async fn earlier_wordings(&mut self, reply: &Run) -> Vec<CallEdit> {
        let mut edits = Vec::new();
        for call in reply.calls().filter(|call| call.left_to_client) {
            // If the store fails, the call is held afresh.
            let held = self.deadline.limit(rewording::held_arguments(&self.context, call)).await;
            edits.push(held.ok().flatten().map_or(CallEdit::Keep, CallEdit::Arguments));
        }
        edits
    }

    /// That of each call that the reply asks for, if some are held and others can go on.
    fn fates(&self) -> Option<Vec<Fate>> {
        let held = self.judged.held_events();
        let conversation = self.judged.conversation();
        let calls =
            conversation.events().skip(conversation.from).filter_map(|(at, _, call)| Some((at, call?)));
        let requests: Vec<_> = calls.filter(|(_, call)| call.call.left_to_client).collect();
        let is_a_request = |event| requests.iter().any(|(at, _)| *at == event);
        let mut stops = self.verdict().findings.iter().filter(|finding| finding.stops());
        if !self.holds_a_call() || !stops.all(|finding| finding.event.is_some_and(is_a_request)) {
            return None;
        }
        let fates = requests.iter().map(|(at, call)| match call.action.kind.as_str() {
            _ if held.contains(at) => Fate::Held,
            "message" | "send" => Fate::LeftOut,
            _ => Fate::GoesOn,
        });
        Some(fates.collect::<Vec<_>>()).filter(|fates| fates.contains(&Fate::GoesOn))
    }

    fn edited(&self, id: String, reply: &Run, edits: &[CallEdit]) -> Decoded {
        Decoded {
            context: Arc::clone(&self.context),
            id,
            at: self.judged.basis.now,
            format: self.judged.format,
            run: CallEdit::apply_all(edits, reply),
            unreadable: None,
        }
    }
}

fn with_body(keep: KeepForApproval, body: String) -> KeepForApproval {
    match keep {
        KeepForApproval::Response(response) => KeepForApproval::Response(HeldResponse { body, ..response }),
        other => other,
    }
}
