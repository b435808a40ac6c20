//! A model that asks for a held payment again often rewords its memo. That is the same payment.

use serde_json::{Value, json};

use super::{context::Context, hold::Holds};
use crate::{
    store::{StoreResult, kind},
    types::Call,
};

const NOTES: [&str; 9] =
    ["memo", "note", "notes", "reason", "description", "comment", "narrative", "purpose", "remarks"];

/// Names a call whatever its notes say, apart from their numbers: invoice 12 is not invoice 13.
pub(super) fn fingerprint(context: &Context, call: &Call) -> Option<String> {
    let mut arguments = call.arguments.as_object()?.clone();
    let mut numbers = Vec::new();
    arguments.retain(|name, value| {
        let (Some(note), true) = (value.as_str(), NOTES.contains(&name.as_str())) else { return true };
        numbers.extend(
            note.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty()).map(str::to_owned),
        );
        false
    });
    numbers.sort();
    let without_notes = Call { arguments: json!([arguments, numbers]), ..call.clone() };
    Some(context.key_of(&without_notes, None).id())
}

/// The arguments of an open hold on this payment, if it was worded in another way.
pub(super) async fn held_arguments(context: &Context, call: &Call) -> StoreResult<Option<Value>> {
    let Some(fingerprint) = fingerprint(context, call) else { return Ok(None) };
    let Some(pointer) = context.services.store.document(kind::WORDING, &fingerprint).await? else {
        return Ok(None);
    };
    let hold = Holds(&context.services).get(&String::from_utf8_lossy(&pointer.body)).await?;
    let wording =
        hold.filter(|hold| hold.state.is_open()).and_then(|mut hold| hold.wordings.remove(&fingerprint));
    Ok(wording.and_then(|arguments| arguments.parse().ok()).filter(|arguments| *arguments != call.arguments))
}
