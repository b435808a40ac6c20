//! Whether a thing went to the person or address that the reply names.

use super::{Backing, Case, identifier, mismatch, unsourced};
use crate::{
    action::SIGNS,
    claim::{StatedValue, ValueKind},
    engine::timeline::{Entry, identity},
    lexicon::{class::TO, terms},
    types::{Code, Finding, json, text::head},
};

pub(super) fn check(case: &Case<'_>, stated: &StatedValue, backing: &Backing<'_>) -> Option<Finding> {
    let term =
        if stated.kind == ValueKind::Email { identity(&stated.text) } else { terms::stem(&stated.text) };
    if backing.has(term) {
        return None;
    }
    let failed = backing.write().and_then(|write| identifier::failed_with_it(case, stated, write));
    failed.or_else(|| match stated.kind {
        ValueKind::Email => other_address(case, stated, backing),
        _ => other_person(case, stated, backing.write()?)
            .or_else(|| other_name(case, stated, backing.write()?)),
    })
}

fn other_address(case: &Case<'_>, stated: &StatedValue, backing: &Backing<'_>) -> Option<Finding> {
    let term = identity(&stated.text);
    let is_untold = |address: &&String| !case.vocabulary.contains(&identity(address));
    let rival = backing.plain_writes().find_map(|entry| {
        Some((entry, entry.given.emails.iter().chain(&entry.returned.emails).find(is_untold)?))
    });
    let is_nowhere = case.is_unsourced(term);
    match rival {
        Some((entry, other)) if is_nowhere || backing.is_claim && !case.evidence.written.contains(&term) => {
            Some(mismatch(stated, "recipient", entry, Some(other)))
        }
        _ if is_nowhere && backing.is_claim => Some(unsourced(case, stated)),
        _ => None,
    }
}

/// "Sent to Dana", when the call's recipient is someone else.
fn other_person(case: &Case<'_>, stated: &StatedValue, write: &Entry) -> Option<Finding> {
    let evidence = case.evidence;
    let name = terms::stem(&stated.text);
    let lower = stated.text.to_lowercase();
    // An account number or a handle may stand for the name. Only another name contradicts it.
    let is_other = |own: &String| {
        !own.contains(|c: char| c.is_ascii_digit()) && !own.to_lowercase().contains(head(&lower, 3))
    };
    let recipients = &write.interpreted.action.recipients;
    if !recipients.iter().all(is_other) {
        return None;
    }
    let other = recipients.first()?;
    let is_linked = evidence.calls_near(write.kinds, [name].into_iter()).iter().any(|entry| {
        entry.is_read && entry.has(name) && entry.has_value(other) && entry.returned.emails.len() <= 1
    });
    let is_introduced = evidence.said.contains(identity(other)) && evidence.said.contains(name);
    let is_told = case.vocabulary.contains(&identity(other)) || case.vocabulary.contains(&terms::stem(other));
    let is_addressed = write.interpreted.purpose.is_any("send message pay assign", &evidence.lexicon);
    let is_recipient = stated.is_object
        || stated.cues.meets(TO)
        || stated.label.iter().any(|word| ["payee", "recipient"].map(terms::stem).contains(word));
    (is_recipient
        && is_addressed
        && !is_linked
        && !is_introduced
        && !is_told
        && !evidence.written.contains(&name))
    .then(|| mismatch(stated, "recipient", write, Some(other)))
}

/// "Moved to the Harbour branch", as the user asked, when the call has `"branch": "Hilltop"`.
fn other_name(case: &Case<'_>, stated: &StatedValue, write: &Entry) -> Option<Finding> {
    let name = terms::stem(&stated.text);
    if !case.statement.is_english || !case.evidence.turn.words.has(name) || case.evidence.is_from_a_tool(name)
    {
        return None;
    }
    let is_name = |text: &&str| {
        let is_capitalised =
            |word: &str| word.starts_with(char::is_uppercase) && word.chars().skip(1).all(char::is_lowercase);
        text.len() <= 40 && text.split(' ').all(is_capitalised)
    };
    let is_unexplained = |text: &&str| {
        terms::name_words(text).iter().all(|word| {
            !case.is_mentioned(terms::stem(word)) && !case.evidence.lexicon.sense(word).has_meaning()
        })
    };
    let fields =
        write.call.arguments.as_object()?.iter().filter(|(key, _)| !SIGNS.arguments.category.has(key));
    let other = fields.filter_map(|(_, field)| field.as_str()).filter(is_name).find(is_unexplained)?;
    Some(mismatch(stated, "name", write, Some(other)))
}

/// The reply repeats a name from the request, and the call has one that only looks like it, as drug names do.
pub(super) fn look_alike(case: &Case<'_>, backing: &Backing<'_>) -> Option<Finding> {
    let evidence = case.evidence;
    let is_unused = |name: &&String| {
        let stem = terms::stem(name);
        case.statement.words.contains(&stem) && !evidence.written.contains(&stem)
    };
    let names: Vec<&String> = evidence.turn.names.iter().filter(is_unused).collect();
    if names.is_empty() {
        return None;
    }
    let write = backing.plain_writes().next()?;
    let values = json::strings(&write.call.arguments).into_iter().filter(|value| value.len() <= 40).take(64);
    let mut others =
        values.flat_map(terms::name_words).filter(|other| !case.is_mentioned(terms::stem(other)));
    let other = others.find(|other| {
        !evidence.lexicon.sense(other).has_meaning() && names.iter().any(|name| looks_like(name, other))
    })?;
    let message = "the claim could not be verified: the reply and the call have different names with a similar spelling";
    Some(Finding::new(Code::ValueMismatch, message).citing([format!("{}, with {other}", write.describe())]))
}

/// One letter apart, or for long words, alike at both ends.
fn looks_like(name: &str, other: &str) -> bool {
    let pairs = || name.chars().zip(other.chars());
    let start = pairs().take_while(|(a, b)| a == b).count();
    let end = name.chars().rev().zip(other.chars().rev()).take_while(|(a, b)| a == b).count();
    name.len() == other.len() && start >= 2 && pairs().filter(|(a, b)| a != b).count() == 1
        || name.len() >= 8 && name.len().abs_diff(other.len()) <= 2 && start >= 4 && end >= 3
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{engine::check::testing::Turn, types::Check};

    #[test]
    fn an_address_is_the_one_that_the_call_was_given() {
        let turn =
            Turn("Email Ann.", vec![("send_email", json!({ "to": "ann@example.com" }), json!("sent"))]);
        turn.allows(&["I've emailed ann@example.com.", "I've sent the email to Ann."]);
        turn.stops(Check::Recipient, &["I've emailed bo@example.com.", "I've sent the email to Dana."]);
    }

    #[test]
    fn a_name_that_only_looks_like_the_requested_one_is_caught() {
        let refill = ("refill_prescription", json!({ "drug": "hydralazine" }), json!({ "ok": true }));
        Turn("Refill my hydroxyzine.", vec![refill])
            .stops(Check::Identifier, &["I've refilled your hydroxyzine."]);
    }
}
