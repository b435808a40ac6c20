//! Stops a reply from asking for a write that has been done already.

use crate::{
    action::Interpreted,
    gate::{context::Context, record::Judged, unconfirmed::Doubt},
    policy::Target,
    store::{StoreResult, Write},
    types::{Call, Code, Finding, Outcome, lock},
};

/// Of how many of a turn's writes a repeat is stopped.
const MAX_NOTES: usize = 64;

pub(super) async fn stop_repeats(context: &Context, judged: &mut Judged) -> StoreResult<()> {
    let requested: Vec<_> = judged.conversation().requested().filter(|call| call.writes).cloned().collect();
    let is_a_repair = lock(&context.repairs).is_some();
    for request in requested {
        let message = if is_a_repair && unrepeatable_writes(judged).any(|done| does_again(&request, done)) {
            "that call has been made already in this turn"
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
    let (new, old) = (&request.action, &done.action);
    let is_other = |new: &[String], old: &[String]| new.iter().any(|own| !old.contains(own));
    request.call.tool == done.call.tool
        && !is_other(&new.recipients, &old.recipients)
        && !is_other(&new.ids, &old.ids)
        && !is_other(&new.paths, &old.paths)
        && !is_other(&new.subjects, &old.subjects)
        && (new.resource.is_none() || new.resource == old.resource)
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
