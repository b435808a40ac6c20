//! The ways in which an object reports that its call failed.

use serde_json::Value;

use super::{
    Reader,
    fields::{fields, is_message_key, is_set, is_talk, number, ok_flag},
};
use crate::{
    action::SIGNS,
    lexicon::class::PARTICIPLE,
    types::{
        Outcome,
        json::{self, Fields},
    },
};

impl Reader<'_> {
    pub(super) fn reports_failure(&self, result: &Value) -> bool {
        let exit = SIGNS.results.exit.fields(result).find_map(|(_, code)| number(code));
        let is_partly_done = json::strings(result).len() > 1 && self.did_some(result);
        // One error of a GraphQL response, taken out of its list.
        let is_graphql_error = result.has("message") && result.has("locations");
        let mut issues = result.list("issue").iter().chain([result.at("issue"), result]);

        ok_flag(result).map_or_else(|| self.names_an_error(result) && !is_partly_done, |ok| !ok)
            || exit.is_some_and(|code| code != 0)
            || is_graphql_error
            || issues.any(is_fatal_issue)
            || self.gives_only_a_code(result)
            || self.writes()
                && (self.did_nothing(result) || gives_only_a_reason(result) || lists_only_failures(result))
    }

    pub(super) fn names_an_error(&self, result: &Value) -> bool {
        let is_error = |key: &str| {
            is_error_key(key)
                || self.verifies() && matches!(key, "failed" | "failures" | "failing")
                || self.writes() && key.to_ascii_lowercase().ends_with("_reject")
        };
        fields(result).any(|(key, field)| is_error(key) && is_an_error(field))
    }

    /// `{"code": 40003, "msg": "..."}`, in whatever language. Success has a code such as 0, 200 or `OK`.
    fn gives_only_a_code(&self, result: &Value) -> bool {
        let is_error_code = match result.any(&["code", "Code"]) {
            Value::String(name) => {
                name.contains(['_', '.'])
                    && self.status(name).is_none_or(|outcome| outcome == Outcome::Unknown)
            }
            code => {
                code.as_i64().is_some_and(|code| !matches!(code, 0 | 1 | 200..300 | 1000 | 10_000 | 20_000))
            }
        };
        is_error_code
            && fields(result).any(|(key, _)| is_message_key(key))
            && fields(result).all(|(key, field)| is_talk(key) || !is_set(field))
    }

    /// `{"deleted": 0}`, `{"sent": false}`, `{"rows_affected": 0}`.
    fn did_nothing(&self, result: &Value) -> bool {
        let did_other_work = !result.any(&["upsertedId", "upserted_id"]).is_null()
            || SIGNS.arguments.count.fields(result).any(|(key, count)| {
                key.ends_with("ed") && (count.is_array() || count.is_number()) && is_set(count)
            });
        let statuses = &SIGNS.statuses;
        let status = result.text("status");
        let is_open =
            is_set(result.at("remaining")) || statuses.received.has(status) || statuses.unsettled.has(status);
        self.tallies(result).max() == Some(false) && !did_other_work && !is_open
    }

    /// `{"deleted": 3}`. What a test run counts as passed says nothing of the rest.
    pub(super) fn did_some(&self, result: &Value) -> bool {
        !self.verifies() && self.tallies(result).any(|done| done)
    }

    /// For each field that counts what the call did, whether it did any.
    fn tallies<'a>(&'a self, result: &'a Value) -> impl Iterator<Item = bool> + 'a {
        fields(result).filter_map(move |(key, field)| {
            let sense = self.lexicon.sense(key);
            // A new record has `paid: false` or `updated: null` without anything being wrong.
            let is_own_verb = sense.classes.meets(PARTICIPLE)
                && sense.kinds.meets(self.purpose.kinds)
                && self.arguments.at(key) != field;
            let counts = is_own_verb || SIGNS.results.affected.has(key) || key == "succeeded";
            (counts && !field.is_string() && !field.is_null()).then(|| is_set(field))
        })
    }
}

/// A problem that stopped the request, as FHIR or SAP gives one.
pub(super) fn is_fatal_issue(issue: &Value) -> bool {
    matches!(issue.text("severity"), "error" | "fatal") && issue.at("code").is_string()
        || matches!(issue.text("TYPE"), "E" | "A") && issue.has("MESSAGE")
}

/// `{"refund": null, "reason": "..."}`.
fn gives_only_a_reason(result: &Value) -> bool {
    let mut others = fields(result).filter(|(key, _)| *key != "reason").peekable();
    result.at("reason").is_string()
        && others.peek().is_some()
        && others.all(|(key, field)| field.is_null() && !is_error_key(key))
}

/// `{"tasks": [], "failures": [...]}`.
fn lists_only_failures(result: &Value) -> bool {
    let rejected = &SIGNS.results.rejected;
    let lists = fields(result).filter(|(_, field)| field.is_array());
    let mut filled = lists.clone().filter(|(_, list)| is_set(list)).peekable();
    lists.count() > 1
        && filled.peek().is_some()
        && filled.all(|(key, _)| rejected.has(key) || rejected.has_word_of(key))
}

/// `error`, `failure_reason` or `rejectCodes`.
fn is_error_key(key: &str) -> bool {
    let results = &SIGNS.results;
    let lower = key.to_ascii_lowercase();
    let mut details = results.error_start.iter().filter_map(|start| lower.strip_prefix(start));
    results.error.has(key) || details.any(|detail| results.error_detail.has(detail))
}

/// An error field may say that there is none, as `{"code": "0", "text": "No Error"}` does.
fn is_an_error(field: &Value) -> bool {
    match field {
        Value::Object(fields) => fields.values().any(is_an_error),
        Value::String(text) => {
            is_set(field) && !SIGNS.results.no_error.has(text) && !text.bytes().all(|byte| byte == b'0')
        }
        _ => is_set(field),
    }
}
