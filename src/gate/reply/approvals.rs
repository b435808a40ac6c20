//! Holds on the calls that a reply asks its client to make, or reports having made.

use serde_json::json;

use crate::{
    action::Interpreted,
    gate::{
        approval::HoldStatus,
        context::Context,
        hold::{CallKey, Hold, Holds, State},
        record::Judged,
        reservation::Reservation,
    },
    store::StoreResult,
    types::{Call, Decision, Finding, Severity},
};

/// An approval, with the calls that it has yet to excuse.
struct Grant {
    hold: Hold,
    left: Vec<String>,
    /// Whether this verdict spent it. Only then does it let a call go out.
    is_spent_now: bool,
}

impl Grant {
    fn new(hold: Hold, is_spent_now: bool) -> Self {
        Self { left: hold.covers.clone(), hold, is_spent_now }
    }

    /// Excuses the findings on the call at `event`, if it has one of these names left. Returns whether it has.
    fn excuse(&mut self, keys: &[CallKey], event: usize, findings: &mut [Finding]) -> bool {
        let Some(place) = self.left.iter().position(|own| keys.iter().any(|key| key.fingerprint == *own))
        else {
            return false;
        };
        self.left.remove(place);
        findings
            .iter_mut()
            .filter(|finding| finding.event == Some(event))
            .for_each(|finding| self.hold.excuse(finding));
        true
    }
}

/// Approving the report of a call allows no other like it, so one that has run is named with its id and result.
fn key_in_reply(context: &Context, call: &Call) -> CallKey {
    let mut key = context.key_of(call, None);
    if let Some(result) = &call.result {
        key.fingerprint =
            context.services.store.keyed_hash(&json!([key.fingerprint, call.id, result.content]).to_string());
    }
    key
}

/// Each call of a reply that a rule holds, with its fingerprint.
pub(super) fn held_calls<'a>(context: &Context, judged: &'a Judged) -> Vec<(String, &'a Interpreted)> {
    let events = judged.held_events();
    let calls =
        judged.conversation().events().filter(|(at, ..)| events.contains(at)).filter_map(|(.., call)| call);
    calls.map(|call| (key_in_reply(context, &call.call).fingerprint, &**call)).collect()
}

/// Spends a requested call's approval, if it has one, and returns whether the call may go out at all.
///
/// This comes before the counters, so that a copy which has lost the approval cannot make the winner a duplicate.
pub(super) async fn claim_approval(
    context: &Context,
    call: &Call,
    verdict: &str,
    reservation: &mut Reservation,
) -> StoreResult<bool> {
    let services = &*context.services;
    let key = context.key_of(call, None);
    let hold = Holds(services).deciding(&key).await?;
    if !hold.is_some_and(|hold| matches!(hold.state, State::Approved | State::Used)) {
        return Ok(true);
    }
    Ok(!matches!(HoldStatus::of(services, &key, verdict, reservation).await?, HoldStatus::Stopped(..)))
}

/// Applies earlier holds to a reply's calls. If one that is pending covers all that is held, the reply waits for it.
pub(super) async fn apply_holds(
    context: &Context,
    judged: &mut Judged,
    reservation: &mut Reservation,
    approved: Option<Hold>,
) -> StoreResult<()> {
    let services = &*context.services;
    let held = judged.held_events();
    let Judged { verdict, basis, .. } = &mut *judged;
    let mut grants = Vec::new();
    let mut waiting = Vec::new();
    if let Some(hold) = approved {
        verdict
            .findings
            .iter_mut()
            .filter(|finding| finding.event.is_none())
            .for_each(|finding| hold.excuse(finding));
        grants.push(Grant::new(hold, true));
    }
    for (at, event) in basis.run.events.iter().enumerate() {
        let Some(call) = event.as_call() else { continue };
        let is_request = at >= basis.from && call.is_requested();
        if !is_request && !held.contains(&at) {
            continue;
        }
        let keys = [key_in_reply(context, call), context.key_of(call, None)];
        let [key, _] = &keys;
        if !is_request {
            // The call was approved when it was asked for, or an earlier report of it was.
            for key in &keys {
                let is_fresh = |hold: &Hold| {
                    hold.state == State::Used
                        && hold.changed_within(services.settings.hold_lifetime, basis.now)
                };
                if let Some(hold) = Holds(services).deciding(key).await?.filter(is_fresh)
                    && grants.iter().all(|grant| grant.hold.id != hold.id)
                {
                    grants.push(Grant::new(hold, false));
                }
            }
        } else if !grants.iter().any(|grant| grant.hold.covers.contains(&key.fingerprint)) {
            match HoldStatus::of(services, key, &verdict.id, reservation).await? {
                HoldStatus::Clear => {}
                HoldStatus::Approved(hold) => grants.push(Grant::new(*hold, true)),
                HoldStatus::Waiting(hold) => waiting.push((key.clone(), *hold)),
                HoldStatus::Stopped(_, finding) => verdict.findings.insert(0, *finding),
            }
        }
        let mut usable = grants.iter_mut().filter(|grant| grant.is_spent_now || !is_request);
        usable.any(|grant| grant.excuse(&keys, at, &mut verdict.findings));
    }
    // If a call goes out now, it must not go out again when its hold is approved.
    for (key, hold) in &waiting {
        if Decision::of(&verdict.findings) == Decision::Allow
            && !Holds(services).withdraw(key, &verdict.id).await?
        {
            verdict.findings.push(hold.finding(Severity::Review, "a reviewer is deciding on the call"));
        }
    }
    if Decision::of(&verdict.findings) == Decision::Escalate {
        let still_held = held_calls(context, judged);
        let covers_all = |hold: &Hold| {
            still_held.len() <= hold.covers.len()
                && still_held.iter().all(|(name, _)| hold.covers.contains(name))
        };
        judged.hold = waiting.into_iter().map(|(_, hold)| hold).find(covers_all).map(|hold| hold.id);
    }
    Ok(())
}
