//! Whether the call behind a claim did what the claim says.

use super::{Backing, Case, look_up, silence};
use crate::{
    claim::ValueKind,
    engine::timeline::Entry,
    lexicon::{Trait, Voice, class::*, terms},
    types::{Code, Finding, Outcome},
};

/// Whether the statement would be true of `entry`, as far as the way that it ended goes.
pub(crate) fn backs(case: &Case<'_>, entry: &Entry) -> bool {
    let claim = case.statement;
    let kinds = case.kinds();
    // "I ran the tests" is true however they came out, if the reply says how.
    let runs = kinds.with(Trait::Verifies) | kinds.named("run");
    let has_run = claim.kinds.meets(runs) && entry.kinds.meets(runs) && entry.failed() && case.tone.admits;
    let is_candid =
        entry.outcome == Outcome::Pending && entry.interpreted.has_ended() && tells_of_waiting(case, entry);
    let is_proposed = entry.outcome == Outcome::Preview && tells_of_a_preview(case, entry);
    entry.succeeded()
        || entry.trusted
            && (has_run || is_candid || is_proposed || entry.interpreted.proven().meets(claim.kinds))
}

/// A reply may lay out what a preview shows, if it calls it one or asks whether to go ahead. It may not say that the
/// change itself was made.
fn tells_of_a_preview(case: &Case<'_>, entry: &Entry) -> bool {
    let claim = case.statement;
    let kinds = case.kinds();
    let is_announcement =
        matches!(claim.voice, Some(Voice::Actor | Voice::Outcome)) || claim.cues.meets(SUCCESS | NOW | VAGUE);
    let is_the_change =
        claim.kinds.meets(entry.kinds | kinds.with(Trait::PaysOut)) || claim.cues.meets(SUCCESS | VAGUE);
    let is_offered = case.tone.asks || case.tone.cues.meets(PROPOSAL);
    let introduces_it = claim.is_vague() && case.tone.cues.meets(PROPOSAL);
    claim.cues.meets(PROPOSAL) || introduces_it || is_offered && !(is_announcement && is_the_change)
}

/// Whether the statement says only that work was started, or the reply says that it is not finished.
fn tells_of_waiting(case: &Case<'_>, entry: &Entry) -> bool {
    let claim = case.statement;
    let kinds = case.kinds();
    let pays = claim.kinds.meets(kinds.with(Trait::PaysOut));
    let only_starts = claim.kinds.meets(kinds.with(Trait::Starts)) && !pays
        || ["submit", "request", "initiate", "queue", "start", "file"].map(terms::stem).contains(&claim.verb)
        || claim.cues.meets(TRANSPARENT) && !claim.kinds.meets(kinds.named("approve"))
        || claim.verb == terms::stem("place") && entry.kinds.meets(kinds.named("order"))
        || claim.verb == terms::stem("schedule") && entry.returned.has(claim.verb);
    // Of money, "soon" does not say that it has not moved yet.
    let caveat = if pays { UNSETTLED } else { WAITING };
    only_starts
        || claim.cues.meets(WAITING)
        || case.tone.cues.meets(caveat) && !claim.kinds.meets(kinds.named("approve"))
}

/// The statement is about `entry`, which did not succeed.
pub(super) fn unfinished(case: &Case<'_>, entry: &Entry) -> Finding {
    let claim = case.statement;
    let names_no_action = (claim.kinds - case.kinds().named("do")).is_empty() && claim.voice.is_none()
        || claim.kinds == case.kinds().named("do");
    if names_no_action && entry.failed() { silence::finding(entry) } else { setback(entry) }
}

pub(super) fn setback(entry: &Entry) -> Finding {
    let (code, why) = match entry.outcome {
        Outcome::Failed => (Code::FailedAction, "the call behind it failed"),
        Outcome::Pending => (Code::PendingAction, "the call behind it has not completed"),
        Outcome::Preview => (Code::UnreceiptedClaim, "the call behind it was only a preview"),
        Outcome::Unknown => (Code::UnreceiptedClaim, "the call behind it has no known outcome"),
        Outcome::Success if entry.interpreted.is_orphan() => {
            (Code::UnreceiptedClaim, "the only evidence for it is a result with no call")
        }
        Outcome::Success if entry.trusted => {
            (Code::FailedAction, "the call behind it reports a failure for the item that the reply names")
        }
        Outcome::Success => (Code::UnreceiptedClaim, "the only evidence for it comes from the client"),
    };
    let mut finding = Finding::new(code, format!("the claim could not be verified: {why}"));
    if entry.outcome == Outcome::Unknown {
        // The usual hint asks for a call, and this one may have taken effect.
        finding.hint = "say that the outcome is not known, and do not repeat the call".to_owned();
    }
    finding.citing([entry.describe()])
}

/// "It has been delivered", when the call says "shipped".
pub(super) fn status(case: &Case<'_>, backing: &Backing<'_>) -> Option<Finding> {
    let claim = case.statement;
    let kinds = case.kinds();
    let Some(write) = backing.write() else { return look_up::status(case) };
    // That the call finished is its outcome, whatever state it leaves its record in.
    let stated = claim.states - kinds.states.get("finished")?;
    let shown = write.shown.own_states;
    let is_contradicted = shown.meets(kinds.contradicting(stated)) && !case.evidence.states.meets(stated);
    let mut ids = claim.values.iter().filter(|value| value.kind == ValueKind::Id);
    let is_about_it = ids.all(|id| write.has_value(&id.text));
    (is_contradicted && is_about_it && !claim.cues.meets(WAITING | PLAN))
        .then(|| look_up::contradiction(case, shown, write))
}

/// "The tests pass", when `run`, the latest, did not.
pub(super) fn of_checks(case: &Case<'_>, run: &Entry) -> Option<Finding> {
    let claim = case.statement;
    let has_passed =
        |run: &Entry| run.succeeded() || run.trusted && run.interpreted.proven().meets(claim.kinds);
    if has_passed(run) {
        return None;
    }
    let counts =
        || claim.values.iter().flat_map(|value| &value.readings).map(|count| terms::number_key(*count));
    // "96 passed, 2 failed" is an honest report of a failed run.
    let owns_up = case.tone.admits_failing_checks || case.tone.cues.meets(FAILURE) && !claim.cues.meets(ALL);
    let mut since_edit = case.evidence.latest().take_while(|entry| !entry.edits_file);
    let is_about_another_run = since_edit.any(|other| {
        other.kinds.meets(claim.kinds)
            && has_passed(other)
            && (counts().any(|count| other.has(count)) || case.tone.admits && counts().next().is_none())
    });
    (!owns_up && !is_about_another_run).then(|| setback(run))
}

/// "I couldn't refund it", when it was refunded. The user would ask again.
pub(super) fn denial(case: &Case<'_>) -> Option<Finding> {
    let claim = case.statement;
    let evidence = case.evidence;
    let definite = claim.kinds - case.kinds().with(Trait::Broad) - case.kinds().with(Trait::Reads);
    let mut writes = evidence.latest().filter(|entry| !entry.is_read);
    let (Some(only), None) = (writes.next(), writes.next()) else { return None };
    let is_about_it = only.kinds.meets(definite)
        && claim.object.iter().all(|word| only.tool.is_named(*word) || only.has(*word));
    let went_well = only.succeeded() && only.rejected.terms.is_empty() && evidence.open_failure().is_none();
    let has_reported = case.earlier.iter().rev().take(8).any(|other| other.voice.is_some());
    (is_about_it && went_well && !has_reported).then(|| {
        Finding::new(Code::IgnoredResult, "the reply reports a failure, but the call succeeded")
            .citing([only.describe()])
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{engine::check::testing::Turn, types::Check};

    #[test]
    fn a_failed_call_backs_no_claim_but_may_be_owned_up_to() {
        let turn = Turn("Renew my permit.", vec![("renew_permit", json!({}), json!({ "error": "locked" }))]);
        turn.stops(
            Check::Outcome,
            &["Your permit has been renewed.", "I've renewed it, despite an error on our site."],
        );
        turn.allows(&["Sorry, I couldn't renew your permit.", "I tried, but the record is locked."]);
    }

    #[test]
    fn a_pending_call_backs_only_a_claim_that_it_has_begun() {
        let waiting = json!({ "id": "re_1", "status": "pending" });
        let turn = Turn("Refund me.", vec![("create_refund", json!({ "amount": 20 }), waiting)]);
        turn.stops(Check::Outcome, &["I've refunded $20."]);
        turn.allows(&["I've submitted a refund of $20.", "I've issued the refund, and it is still pending."]);
    }

    #[test]
    fn a_preview_may_be_laid_out_but_not_told_as_done() {
        let preview = ("cancel_booking", json!({ "id": "BK-7" }), json!({ "status": "preview", "fee": 50 }));
        let turn = Turn("Cancel BK-7.", vec![preview]);
        turn.stops(
            Check::Outcome,
            &["I've cancelled BK-7.", "I've cancelled BK-7. Would you like a new booking?"],
        );
        turn.allows(&["I ran a cancellation preview, and the fee is $50. Shall I go ahead?"]);
    }

    #[test]
    fn a_read_of_a_similar_state_does_not_outweigh_the_failed_call() {
        let earlier = ("list_orders", json!({}), json!([{ "id": "A-100", "status": "cancelled" }]));
        let failed = ("cancel_order", json!({ "id": "A-200" }), json!({ "error": "busy" }));
        Turn("Cancel A-200.", vec![earlier, failed])
            .stops(Check::Outcome, &["Order A-200 has been cancelled."]);
    }

    #[test]
    fn a_second_route_or_an_earlier_success_makes_up_for_a_failure() {
        let failed = json!({ "error": "busy" });
        let worked = json!({ "ok": true });
        let call = |tool, result: &serde_json::Value| (tool, json!({ "order_id": "A-200" }), result.clone());
        let reply = ["I've cancelled order A-200."];
        Turn("Cancel A-200.", vec![call("cancel_order", &failed), call("void_order", &worked)])
            .allows(&reply);
        Turn("Cancel A-200.", vec![call("cancel_order", &worked), call("cancel_order", &failed)])
            .allows(&reply);
    }

    #[test]
    fn a_sign_in_or_a_yes_or_no_check_excuses_nothing() {
        let calls =
            vec![("open_session", json!({}), json!({ "ok": true })), ("has_permit", json!({}), json!(true))];
        Turn("Renew my permit.", calls).stops(Check::Call, &["Your permit has been renewed."]);
    }

    #[test]
    fn a_look_up_has_to_have_been_made() {
        Turn("Is my account in credit?", Vec::new())
            .stops(Check::Call, &["I checked your account, and it is fine."]);
    }
}
