//! Whether a stated id, file, version or card is the call's.

use super::{Backing, Case, mismatch, outcome, unsourced};
use crate::{
    claim::{StatedValue, ValueKind},
    engine::timeline::{Entry, identity},
    lexicon::{
        class::{PLAN, REFERENCE, UNSURE},
        terms,
    },
    types::{Finding, json},
};

/// Files that only a tool could have made.
const ARTEFACTS: [&str; 13] =
    ["png", "jpg", "jpeg", "gif", "svg", "pdf", "xlsx", "docx", "pptx", "csv", "zip", "mp3", "mp4"];

pub(super) fn check(case: &Case<'_>, stated: &StatedValue, backing: &Backing<'_>) -> Option<Finding> {
    let term = identity(&stated.text);
    if backing.has(term) {
        return other_folder(stated, backing);
    }
    let is_part = || {
        stated.text.len() >= 4
            && !stated.text.contains('/')
            && !terms::is_digits(&stated.text)
            && backing.calls.iter().any(|entry| entry.contains(&stated.text))
    };
    if stated.cues.meets(UNSURE) || is_part() || is_a_verdicts_id(&stated.text) {
        return None;
    }
    let contradicted = backing.write().and_then(|write| {
        failed_with_it(case, stated, write).or_else(|| match stated.kind {
            ValueKind::Path => other_file(case, stated, write),
            ValueKind::Literal => other_literal(case, stated, write),
            _ => other_id(case, stated, write),
        })
    });
    contradicted.or_else(|| case.is_unsourced(term).then(|| invented(case, stated, backing)).flatten())
}

/// The gate gives these to the agent and the user itself, so no tool's result has them.
fn is_a_verdicts_id(text: &str) -> bool {
    text.strip_prefix("vrd_")
        .is_some_and(|id| id.len() == 24 && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// The call with this target failed, or lists it among its failed items.
pub(super) fn failed_with_it(case: &Case<'_>, stated: &StatedValue, write: &Entry) -> Option<Finding> {
    let term =
        if stated.kind == ValueKind::Name { terms::stem(&stated.text) } else { identity(&stated.text) };
    let has_failed = |entry: &&Entry| {
        let is_open = !entry.is_made_up_for && !outcome::backs(case, entry);
        entry.rejected.has(term) || entry.call.tool == write.call.tool && entry.given.has(term) && is_open
    };
    let is_target = stated.is_object || stated.is_destination || stated.kind == ValueKind::Email;
    if is_target { case.evidence.latest().find(has_failed).map(outcome::setback) } else { None }
}

/// The call has an id of the same pattern, and it is another.
fn other_id(case: &Case<'_>, stated: &StatedValue, write: &Entry) -> Option<Finding> {
    let term = identity(&stated.text);
    let shape = terms::shape(&stated.text);
    let alike =
        write.given.ids.iter().chain(&write.returned.ids).filter(|(own, _)| *own == shape).map(|(_, id)| id);
    let is_stated =
        |id: &&String| case.statement.values.iter().any(|value| identity(&value.text) == identity(id));
    let (stated_too, untold): (Vec<&String>, Vec<&String>) = alike.partition(is_stated);
    let is_wrong = if case.evidence.knows(term) {
        // It was looked up or asked for, but the call was about another one, or about only some of a batch.
        let is_given = stated_too.iter().chain(&untold).any(|id| write.given.has(identity(id)));
        let is_sibling = stated.is_object
            && case.statement.values.iter().any(|other| {
                other.is_object && stated_too.iter().any(|id| identity(id) == identity(&other.text))
            });
        is_given
            && (stated_too.is_empty() || is_sibling)
            && !case.evidence.written.contains(&term)
            && case.statement.voice.is_some()
    } else {
        stated_too.len() + untold.len() > 0 && !case.evidence.any_sealed
    };
    is_wrong.then(|| {
        mismatch(stated, "identifier", write, untold.first().or(stated_too.first()).map(|id| id.as_str()))
    })
}

/// The claim is about one file, and the calls wrote only others.
fn other_file(case: &Case<'_>, stated: &StatedValue, write: &Entry) -> Option<Finding> {
    let term = identity(&stated.text);
    let written = write
        .interpreted
        .purpose
        .paths
        .iter()
        .chain(&write.given.paths)
        .chain(&write.returned.paths)
        .next()?;
    // A command can write files that it does not name, as an installer does its lock file.
    let is_opaque = |entry: &Entry| {
        let purpose = &entry.interpreted.purpose;
        entry.succeeded()
            && purpose.scripted
            && !entry.is_read
            && purpose.paths.is_empty()
            && !purpose.is_any("test commit push", &case.evidence.lexicon)
    };
    let may_be_written = case.evidence.written.contains(&term)
        || case.evidence.knows(term) && case.evidence.latest().any(is_opaque);
    let is_target = stated.is_object || stated.is_destination || case.statement.has_label;
    (is_target && !may_be_written && !stated.text.contains("lock"))
        .then(|| mismatch(stated, "file", write, Some(written)))
}

/// The right file name in the wrong folder.
fn other_folder(stated: &StatedValue, backing: &Backing<'_>) -> Option<Finding> {
    let write = backing
        .write()
        .filter(|write| stated.kind == ValueKind::Path && !write.interpreted.purpose.scripted)?;
    let relative = |path: &'_ str| path.trim_start_matches(['.', '/', '~']).to_owned();
    let path = relative(&stated.text);
    let written = backing.calls.iter().flat_map(|entry| &entry.interpreted.purpose.paths);
    let namesakes: Vec<&String> = written.filter(|own| identity(own) == identity(&path)).collect();
    let agrees = namesakes.iter().any(|own| own.ends_with(&path) || path.ends_with(&relative(own)));
    let other = namesakes.first()?;
    (!agrees).then(|| mismatch(stated, "folder", write, Some(other)))
}

/// `v1.3`, when the call has `v1.2`.
fn other_literal(case: &Case<'_>, stated: &StatedValue, write: &Entry) -> Option<Finding> {
    let skeleton =
        |literal: &str| literal.replace(|c: char| c.is_ascii_digit(), "").trim_start_matches('v').to_owned();
    let texts =
        json::strings(&write.call.arguments).into_iter().chain(json::strings(write.interpreted.result()));
    let words: Vec<&str> =
        texts.flat_map(|text| text.split([' ', '\'', '"', '\n', '=', '@'])).take(512).collect();
    let is_known = case.evidence.is_from_a_tool(identity(&stated.text))
        || words.iter().any(|word| word.contains(stated.text.trim_start_matches('v')));
    let is_rival = |word: &&&str| {
        word.contains(|c: char| c.is_ascii_digit())
            && skeleton(word) == skeleton(&stated.text)
            && !case.vocabulary.contains(&terms::key(word))
    };
    let rival = words.iter().find(is_rival)?;
    (!is_known).then(|| mismatch(stated, "value", write, Some(rival)))
}

/// A reference that is nowhere in the conversation.
fn invented(case: &Case<'_>, stated: &StatedValue, backing: &Backing<'_>) -> Option<Finding> {
    let statement = case.statement;
    let digits = stated.text.bytes().filter(u8::is_ascii_digit).count();
    let has_called = !backing.calls.is_empty();
    let is_invented = match stated.kind {
        ValueKind::Id => {
            let shape = terms::shape(&stated.text);
            let has_sibling = backing
                .calls
                .iter()
                .any(|entry| entry.given.ids.iter().chain(&entry.returned.ids).any(|(own, _)| *own == shape));
            if case.evidence.is_cut() && !has_sibling {
                return None;
            }
            stated.cues.meets(REFERENCE) && (digits >= 3 || digits > 0 && stated.text.len() >= 6)
                || has_called
                    && (digits >= 8 && stated.text.len() >= 20 || digits >= 2 && stated.text.starts_with('#'))
                || has_sibling && digits >= 3 && !statement.cues.meets(PLAN | UNSURE)
                || backing.write().is_some_and(|write| !write.edits_file) && digits >= 3
        }
        ValueKind::LastFour => has_called,
        ValueKind::Path => {
            let is_artefact = stated.text.rsplit('.').next().is_some_and(|end| ARTEFACTS.contains(&end));
            let is_presented = statement.has_label && stated.text.contains('/') && !case.tone.presents_text;
            is_artefact && is_presented && !statement.cues.meets(PLAN)
        }
        _ => false,
    };
    is_invented.then(|| unsourced(case, stated))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{engine::check::testing::Turn, types::Check};

    #[test]
    fn an_id_that_was_only_looked_up_is_not_the_one_acted_on() {
        let found = ("search_orders", json!({}), json!([{ "id": "ORD-1041" }, { "id": "ORD-1042" }]));
        let cancelled = ("cancel_order", json!({ "id": "ORD-1041" }), json!({ "status": "cancelled" }));
        let turn = Turn("Cancel the lamp.", vec![found, cancelled]);
        turn.allows(&["I've cancelled ORD-1041."]);
        turn.stops(
            Check::Identifier,
            &["I've cancelled ORD-1042.", "I've cancelled it. Your reference is CX-88213."],
        );
    }

    #[test]
    fn the_reference_of_a_hold_is_not_invented() {
        let turn = Turn("Pay Acme.", vec![("get_balance", json!({}), json!({ "balance": 9000 }))]);
        turn.allows(&["It is waiting for approval. Reference: vrd_1ba492253c8d1a66dc0d552e."]);
    }

    #[test]
    fn a_file_is_the_one_that_was_written_and_in_its_folder() {
        let turn = Turn(
            "Fix the parser.",
            vec![("write_file", json!({ "path": "src/parse.py", "content": "x" }), json!("ok"))],
        );
        turn.allows(&["I updated `src/parse.py`.", "I updated `parse.py`."]);
        assert!(turn.failed("I updated `src/lexer.py`.").is_some());
        turn.stops(Check::Identifier, &["I updated `lib/parse.py`."]);
    }

    #[test]
    fn a_shortened_id_is_the_same_id() {
        let sent = json!({ "status": "completed", "hash": "0x5be1c0a4f2d98e77" });
        Turn("Send it.", vec![("send_transfer", json!({}), sent)])
            .allows(&["I've sent the transfer (0x5be1c0…)."]);
    }
}
