//! What earlier holds mean for a call that comes again, and the making of new ones.

use std::sync::Arc;

use serde_json::json;

use super::{
    context::Context,
    hold::{CallKey, ECHO_TIME, Held, Hold, Holds, Requirement, State, summary},
    record::Judged,
    reservation::Reservation,
    rewording,
    services::{Services, after},
};
use crate::{
    action::Interpreted,
    store::{Deadline, StoreResult},
    types::{Action, Call, Finding, Severity, text::clip},
};

/// How many bytes of a held reply tell it from others in a list.
const MAX_OPENING: usize = 160;

/// What the hold that counts says of a call.
pub(super) enum HoldStatus {
    Clear,
    /// This verdict has spent its approval.
    Approved(Box<Hold>),
    Waiting(Box<Hold>),
    /// It is denied, with the id of the hold that says so.
    Stopped(String, Box<Finding>),
}

impl HoldStatus {
    fn stopped(hold: &Hold, message: &str) -> Self {
        Self::Stopped(hold.id.clone(), Box::new(hold.finding(Severity::Error, message)))
    }

    /// Looks a call up, and spends its approval if it has one. `verdict` is the id of the decision being made.
    pub(super) async fn of(
        services: &Services,
        key: &CallKey,
        verdict: &str,
        reservation: &mut Reservation,
    ) -> StoreResult<Self> {
        let holds = Holds(services);
        // Each lost race is another verdict's change to the hold, which is then read again.
        loop {
            let Some(mut hold) = holds.deciding(key).await? else { return Ok(Self::Clear) };
            let now = services.now();
            let is_echo = hold.closed_by.is_some() && hold.changed_within(ECHO_TIME, now);
            match hold.state {
                State::Pending => return Ok(Self::Waiting(Box::new(hold))),
                State::Rejected if now < hold.expires => {
                    return Ok(Self::stopped(&hold, why_rejected(&hold)));
                }
                // A stream is judged again if it goes on, and a result can be handed over twice.
                State::Used
                    if hold.closed_by.as_deref() == Some(verdict)
                        || is_echo && matches!(hold.held, Held::Result { .. }) =>
                {
                    return Ok(Self::Approved(Box::new(hold)));
                }
                State::Used if is_echo => {
                    return Ok(Self::stopped(
                        &hold,
                        "the call was approved, and that approval has just been used",
                    ));
                }
                State::Approved => {
                    if reservation
                        .spend(&mut hold, verdict, json!({ "action": "use", "verdict": verdict }))
                        .await?
                    {
                        holds.withdraw(key, verdict).await?;
                        return Ok(Self::Approved(Box::new(hold)));
                    }
                }
                // The agent is told once, and may then ask afresh.
                State::Expired
                    if hold.closed_by.is_none()
                        && hold.changed_within(services.settings.hold_lifetime, now) =>
                {
                    hold.closed_by = Some(verdict.to_owned());
                    if holds
                        .change(&mut hold, State::Expired, json!({ "action": "deny", "verdict": verdict }))
                        .await?
                    {
                        return Ok(Self::stopped(&hold, "nobody approved the call in time"));
                    }
                }
                _ => return Ok(Self::Clear),
            }
        }
    }
}

fn why_rejected(hold: &Hold) -> &'static str {
    match hold.held {
        _ if hold.was_cancelled() => "the call was approved, but a reviewer then cancelled the approval",
        Held::Result { .. } => "a reviewer rejected the call's result",
        _ => "a reviewer rejected the call",
    }
}

/// The calls that a vote decides: those that a rule holds, and those that go out with them.
fn decided_events(judged: &Judged, held: &Held) -> Vec<usize> {
    let Held::Reply { is_partial, .. } = held else { return vec![judged.basis.from] };
    let held = judged.held_events();
    let goes_out = |at: usize, call: &Call| !is_partial && at >= judged.basis.from && call.is_requested();
    let calls = judged.conversation().events().filter_map(|(at, _, call)| Some((at, call?)));
    calls.filter(|(at, call)| held.contains(at) || goes_out(*at, &call.call)).map(|(at, _)| at).collect()
}

/// A hold for the findings of `judged`, on these calls with their fingerprints.
pub(super) fn new_hold(
    context: &Context,
    judged: &Judged,
    held: Held,
    calls: &[(String, &Interpreted)],
) -> Hold {
    let Judged { verdict, basis, .. } = judged;
    let identity = context.identity.get();
    let has_run = calls.iter().any(|(_, call)| call.call.result.is_some());
    let events = decided_events(judged, &held);
    let decided: Vec<&Arc<Interpreted>> = judged
        .conversation()
        .events()
        .filter(|(at, ..)| events.contains(at))
        .filter_map(|(.., call)| call)
        .collect();
    let amounts = decided.iter().filter_map(|call| call.action_to_approve().amount);
    let mut opening = String::new();
    let redactor = context.services.redactor.for_run(&basis.run);
    if matches!(held, Held::Reply { .. }) {
        opening = clip(redactor.redact(&judged.draft()).trim(), MAX_OPENING).into_owned();
    }
    let payments = calls.iter().map(|(_, call)| call).filter(|call| call.pays_out && !has_run);
    let wording = |call: &Call| Some((rewording::fingerprint(context, call)?, call.arguments.to_string()));
    Hold {
        id: verdict.id.clone(),
        version: 0,
        state: State::Pending,
        created: basis.now,
        changed: basis.now,
        expires: after(basis.now, context.services.settings.hold_lifetime),
        caller: identity.caller.as_ref().map(Into::into),
        conversation: identity.conversation.map(|id| id.0),
        scope: context.scope(),
        client: context.anonymous_client(),
        covers: calls.iter().map(|(fingerprint, _)| fingerprint.clone()).collect(),
        wordings: payments.filter_map(|payment| wording(&payment.call)).collect(),
        needs: verdict.findings.iter().filter_map(Requirement::of).collect(),
        deadline: None,
        votes: Vec::new(),
        retractions: Vec::new(),
        readers: judged.engine.policy.readers(),
        amount: amounts.max_by_key(|money| money.amount).map(|money| money.to_string()),
        events,
        opening,
        closed_by: None,
        summary: redactor.redact(&summary(&held, &decided, Interpreted::action_to_approve)).into_owned(),
        outline: summary(&held, &decided, |call| Action::new(&call.action_to_approve().kind)),
        has_run,
        findings: json!(verdict.findings),
        held,
    }
}

/// Stores a hold together with its verdict.
///
/// If a racing copy of its call has opened one first, nothing is recorded, and that hold is returned.
pub(super) async fn open_hold(
    context: &Context,
    judged: &mut Judged,
    hold: &Hold,
    deadline: &mut Deadline,
) -> StoreResult<Option<Box<Hold>>> {
    loop {
        match deadline.limit(Holds(&context.services).open(hold)).await? {
            Ok(writes) => {
                judged.hold = Some(hold.id.clone());
                if judged.record_if_stored(context, writes, deadline).await? {
                    return Ok(None);
                }
            }
            Err(other) => {
                judged.hold = Some(other.id.clone());
                return Ok(Some(other));
            }
        }
    }
}
