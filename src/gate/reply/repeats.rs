//! Stops a reply from asking for a write that has been done already.

use crate::{
    action::Interpreted,
    gate::{context::Context, record::Judged, unconfirmed::Doubt},
    policy::Target,
    store::{StoreResult, Write},
    types::{Action, Call, Code, Finding, Outcome, json, lock},
};

/// Of how many of a turn's writes a repeat is stopped.
const MAX_NOTES: usize = 64;
/// Arguments that name the request, and not what it acts on.
const REQUEST_IDS: [&str; 5] = ["requestid", "idempotencykey", "traceid", "correlationid", "clientrequestid"];

pub(super) async fn stop_repeats(context: &Context, judged: &mut Judged) -> StoreResult<()> {
    let requested: Vec<_> = judged.conversation().requested().filter(|call| call.writes).cloned().collect();
    let is_a_repair = lock(&context.repairs).is_some();
    for request in requested {
        let message = if is_a_repair && unrepeatable_writes(judged).any(|done| does_again(&request, done)) {
            "the same call has been made already in this turn"
        } else if was_withheld(context, judged, &request.call).await? {
            "an identical call has just succeeded, and only the reply about it was withheld"
        } else {
            continue;
        };
        let finding = Finding {
            hint: "do not repeat the call; tell the user what it did".to_owned(),
            tool: Some(request.call.tool.clone()),
            prevented: Some(context.enforcement.is_on()),
            ..Finding::new(Code::PolicyViolation, message)
        };
        judged.add(judged.engine.policy.apply_shadow(finding, Target::default()));
    }
    Ok(())
}

/// Whether the call has just succeeded in a conversation that this one does not show.
async fn was_withheld(context: &Context, judged: &Judged, call: &Call) -> StoreResult<bool> {
    let (known, key): (Vec<_>, _) = (judged.basis.run.calls().collect(), context.key_of(call, None));
    Ok(!Doubt::ReplyWithheld.find(context, &key, known.iter().copied()).await?.is_empty())
}

/// A model that misquoted an amount may try to make its words true, so only another target makes another action.
fn does_again(request: &Interpreted, done: &Interpreted) -> bool {
    let is_the_same_deed =
        request.call.tool == done.call.tool || request.pays_out && request.action.kind == done.action.kind;
    // A target that is only added, or spelt out further, is no other.
    let lacks_one_of = |these: &[String], others: &[String]| {
        others.iter().any(|other| these.iter().all(|own| !own.contains(other) && !other.contains(own)))
    };
    let mut pairs = targets(request).into_iter().zip(targets(done));
    is_the_same_deed && !pairs.any(|(new, old)| lacks_one_of(&new, &old) && lacks_one_of(&old, &new))
}

/// What a call acts on, by sort, in lower-case letters and digits.
fn targets(call: &Interpreted) -> [Vec<String>; 5] {
    let plain = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let mut of_the_request = Vec::new();
    json::walk(&call.call.arguments, "", &mut |name, value| {
        if REQUEST_IDS.contains(&plain(name).as_str()) {
            of_the_request.push(plain(&json::as_text(value)));
        }
    });
    let Action { recipients, ids, paths, subjects, resource, .. } = &call.action;
    [recipients, ids, paths, subjects, resource.as_slice()].map(|values: &[String]| {
        values.iter().map(|value| plain(value)).filter(|value| !of_the_request.contains(value)).collect()
    })
}

/// The writes of this turn that did or may have taken effect, and that do harm if they run twice.
fn unrepeatable_writes(judged: &Judged) -> impl Iterator<Item = &Interpreted> {
    judged.writes_of_the_turn().filter(|call| {
        !matches!(call.outcome, Outcome::Failed | Outcome::Preview)
            && !judged.engine.policy.is_repeatable(&call.action.kind)
    })
}

/// A client that is refused may start afresh, and its model may ask for the same writes again.
pub(super) fn notes_on_completed_writes(context: &Context, judged: &Judged) -> Vec<Write> {
    let completed =
        unrepeatable_writes(judged).filter(|call| call.outcome == Outcome::Success && !call.call.gated);
    let note = |call: &Call| {
        Doubt::ReplyWithheld.note(
            context,
            &context.key_of(call, None),
            &context.services.ids.next("note"),
            call,
        )
    };
    completed.take(MAX_NOTES).map(|call| note(&call.call)).collect()
}
