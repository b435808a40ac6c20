//! What a reviewer is told that a call does.

use std::sync::Arc;

use super::state::Held;
use crate::{
    action::{Interpreted, NO_CURRENCY},
    types::{
        Action, Money,
        text::{capitalised, clip},
    },
};

/// What approving a hold on these calls does.
pub(in crate::gate) fn summary(
    held: &Held,
    calls: &[&Arc<Interpreted>],
    action_of: impl Fn(&Interpreted) -> Action,
) -> String {
    let [asked, ran] = [false, true].map(|has_run| {
        let calls = calls.iter().filter(|call| call.call.result.is_some() == has_run);
        calls.map(|call| sentence(&call.call.tool, &action_of(call))).collect::<Vec<_>>().join("; ")
    });
    match held {
        Held::Result { .. } => format!("Show the agent the result of: {ran}{asked}"),
        _ if ran.is_empty() && asked.is_empty() => "Send a reply".to_owned(),
        _ if ran.is_empty() => asked,
        _ if asked.is_empty() => format!("Send a reply that reports: {ran}"),
        _ => format!("{asked}; send a reply that reports: {ran}"),
    }
}

pub(crate) fn amount_in_words(amount: &Money) -> String {
    amount.to_string().replace(NO_CURRENCY, "(no currency given)")
}

/// What a call does, built from its arguments and never from the model's account of it.
pub(crate) fn sentence(tool: &str, action: &Action) -> String {
    let mut action = action.clone();
    action.ids.retain(|id| !action.recipients.contains(id) && !action.subjects.contains(id));
    full_sentence(tool, &action)
}

/// The same with every value, repeated or not. Stored holds are found by a hash of it, so its words must not change.
pub(in crate::gate) fn full_sentence(tool: &str, action: &Action) -> String {
    let verb = if action.kind == "unknown" { "run" } else { &action.kind };
    let list = |word: &str, items: &[String]| {
        (!items.is_empty()).then(|| {
            format!("{word} {}", items.iter().map(|item| clip(item, 200)).collect::<Vec<_>>().join(", "))
        })
    };
    let parts = [
        Some(capitalised(verb)),
        action.amount.as_ref().map(amount_in_words),
        action.resource.clone(),
        list("to", &action.recipients),
        list("about", &action.subjects),
        list("for", &action.ids),
        list("in", &action.paths),
        Some(format!("with {}", clip(tool, 80))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_payee_that_is_also_an_id_is_named_once() {
        let mut action = Action::new("pay");
        action.recipients = vec!["vendor-17".to_owned()];
        action.ids = vec!["vendor-17".to_owned(), "inv-88".to_owned()];
        assert_eq!(sentence("post_entry", &action), "Pay to vendor-17 for inv-88 with post_entry");
    }
}
