//! The one change that lets a stopped claim pass, for when it was true after all.

use serde_json::{Value, json};

use super::Case;
use crate::{
    action::map_line,
    engine::{support::learned, timeline::Entry},
    lexicon::terms,
    types::{Check, CheckedClaim, Code, Outcome, text::clip},
};

const MAX_WORDS: usize = 3;
const WAIT_FOR_IT: &str =
    "the call is still waiting, so do not repeat it; the claim can pass once its success is recorded";

pub(super) fn suggest(
    case: &Case<'_>,
    tool: Option<&str>,
    call: Option<&Entry>,
    check: Check,
    code: Code,
) -> String {
    let specific = match check {
        Check::Call if case.waiting_write(tool).is_some() => Some(WAIT_FOR_IT.to_owned()),
        Check::Call => {
            let by_mark =
                learned::may_be_excused(case, check, &[]).then(|| CheckedClaim::FIX_BY_MARK.to_owned());
            call.and_then(|closest| words_line(case, closest)).or(by_mark)
        }
        Check::Outcome => call.and_then(success_line),
        Check::Language => Some("add a file for the reply's language under `languages`".to_owned()),
        _ => None,
    };
    specific.unwrap_or_else(|| match tool {
        Some(tool) => format!(
            "add `{{ finding = \"{code}\", tool = {} }}` to `shadow` under [policy]",
            json!(clip(tool, 80))
        ),
        None => format!("add \"{code}\" to `shadow` under [policy]"),
    })
}

/// Says that the statement's verb and object are words for what `closest` did.
fn words_line(case: &Case<'_>, closest: &Entry) -> Option<String> {
    if !closest.succeeded() || closest.is_read || closest.at < case.evidence.turn.start {
        return None;
    }
    let claim = case.statement;
    let is_verb = |word: &str| {
        terms::stem(word) == claim.verb
            || claim.verb != 0 && case.evidence.lexicon.sense(word).lemma == claim.verb
    };
    let nouns = if claim.object.is_empty() { &claim.words } else { &claim.object };
    let words = case.plain_words().map(str::to_lowercase);
    let words: Vec<String> =
        words.filter(|word| is_verb(word) || nouns.contains(&terms::stem(word))).take(MAX_WORDS).collect();
    let line = map_line(&closest.call, &format!("words: [{}]", json!(words.join(" "))));
    (!words.is_empty()).then(|| format!("add `{line}` to a tool map"))
}

/// Says that a result like this one is a success. None if it is one already.
fn success_line(entry: &Entry) -> Option<String> {
    if entry.outcome == Outcome::Success {
        return (!entry.trusted)
            .then(|| "make the call through the call gate, or send a signed receipt".to_owned());
    }
    // A held call has no result for a tool map to read.
    if entry.outcome == Outcome::Pending && entry.call.result.is_none() {
        return Some(WAIT_FOR_IT.to_owned());
    }
    let mut fields = entry.interpreted.result().as_object().into_iter().flatten();
    let is_a_state = |(key, state): &(&String, &Value)| {
        ["status", "state"].iter().any(|name| key.to_lowercase().contains(name))
            && state.as_str().is_some_and(|state| state.len() <= 40)
    };
    let condition = match fields.find(is_a_state) {
        Some((key, state)) => format!("{}: {state}", json!(format!("result.{key}"))),
        None => "result.FIELD: VALUE".to_owned(),
    };
    let line = map_line(&entry.call, &format!("success: {{ {condition} }}"));
    Some(format!("add `{line}` to a tool map"))
}
