//! What a reviewer is told that a call does.

use crate::{
    action::NO_CURRENCY,
    types::{Action, text::clip},
};

/// What a call does, built from its arguments and never from the model's account of it.
pub(in crate::gate) fn sentence(tool: &str, action: &Action) -> String {
    let verb = if action.kind == "unknown" { "run" } else { &action.kind };
    let list = |word: &str, items: &[String]| {
        (!items.is_empty()).then(|| {
            format!("{word} {}", items.iter().map(|item| clip(item, 200)).collect::<Vec<_>>().join(", "))
        })
    };
    let parts = [
        Some(verb.chars().take(1).flat_map(char::to_uppercase).chain(verb.chars().skip(1)).collect()),
        action.amount.as_ref().map(|amount| amount.to_string().replace(NO_CURRENCY, "(no currency given)")),
        action.resource.clone(),
        list("to", &action.recipients),
        list("about", &action.subjects),
        list("for", &action.ids),
        list("in", &action.paths),
        Some(format!("with {}", clip(tool, 80))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
