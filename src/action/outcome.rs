//! How a call ended, read from the structure of its result.

use serde_json::Value;

use super::{name::Purpose, signs::SIGNS};
use crate::{
    lexicon::{
        Lexicon, Set, Token, Trait,
        class::{ABSENT, FAILURE, HELD, NEGATION, PARTICIPLE, SUCCESS, TIMEOUT, UNDERWAY},
        terms,
    },
    model::{
        CallResult, Outcome,
        json::{self, Fields},
        text::{head, tail},
    },
};

/// How many wrappers, such as `result` and `content`, are opened.
const MAX_DEPTH: usize = 6;
/// Longer text is output or data; only shorter text is read as a message about the call.
const MAX_MESSAGE: usize = 400;

pub(super) struct Judge<'a> {
    pub purpose: &'a Purpose,
    pub arguments: &'a Value,
    pub lexicon: &'a Lexicon,
}

impl Judge<'_> {
    pub(super) fn outcome(&self, result: &CallResult) -> Outcome {
        let outcome = if result.flagged {
            Outcome::Failed
        } else {
            self.value(&result.content, 0).unwrap_or(Outcome::Success)
        };
        let timed_out = || {
            let text = json::as_text(&result.content);
            text.len() <= MAX_MESSAGE && self.cues(&text.replace(['"', '_'], " ")).meets(TIMEOUT)
        };
        if outcome == Outcome::Failed && self.writes() && timed_out() { Outcome::Unknown } else { outcome }
    }

    /// An unknown tool is held to the stricter standard of a write.
    fn writes(&self) -> bool {
        self.purpose.kinds != self.lexicon.kinds.with(Trait::Reads)
    }

    fn cues(&self, text: &str) -> Set {
        self.lexicon.tokenize(text, 0).0.iter().map(|token| token.classes).collect()
    }

    /// `None` when nothing in `value` speaks of the call.
    fn value(&self, value: &Value, depth: usize) -> Option<Outcome> {
        match value {
            _ if depth > MAX_DEPTH => None,
            Value::Bool(false) if depth == 0 && self.writes() => Some(Outcome::Failed),
            Value::String(text) => match json::opened(value.clone()) {
                Value::String(_) => self.text(text, depth),
                inner => self.value(&inner, depth + 1),
            },
            Value::Object(_) => self.object(value, depth),
            // A batch has failed only if all of it has, and a list that a look-up returned is data.
            Value::Array(items) if self.writes() || items.iter().all(|item| item.text("type") == "text") => {
                let mut outcomes = items.iter().take(64).map(|item| self.value(item, depth + 1));
                let first = outcomes.next()??;
                outcomes.all(|outcome| outcome == Some(first)).then_some(first)
            }
            _ => None,
        }
    }

    fn object(&self, value: &Value, depth: usize) -> Option<Outcome> {
        let results = &SIGNS.results;
        let number = |field: &Value| field.as_i64().or_else(|| field.as_str()?.parse().ok());
        let flag =
            |field: &Value| field.as_bool().or_else(|| field.as_str()?.to_ascii_lowercase().parse().ok());
        let ok = results.ok.fields(value).find_map(|(_, field)| flag(field));
        let exit = results.exit.fields(value).find_map(|(_, field)| number(field));
        let status = results.status.texts(value).find_map(|status| self.status(status, value));

        if results.approval.fields(value).any(|(_, field)| flag(field) == Some(true)) && self.writes()
            || status == Some(Outcome::Pending)
            || self.awaits_someone(value)
            || self.writes()
                && value
                    .any(&["approval", "approval_status", "approvalStatus"])
                    .as_str()
                    .is_some_and(|state| state.eq_ignore_ascii_case("pending"))
        {
            return Some(Outcome::Pending);
        }
        // One error of a GraphQL response, taken out of its list.
        if value.has("message") && value.has("locations") {
            return Some(Outcome::Failed);
        }
        if value.text("resourceType") == "OperationOutcome" {
            let is_error =
                value.list("issue").iter().any(|issue| matches!(issue.text("severity"), "error" | "fatal"));
            return is_error.then_some(Outcome::Failed);
        }
        let partly_done = || json::strings(value).len() > 1 && self.did_some(value);
        let has_error = ok != Some(true)
            && self.names_an_error(value)
            && (!partly_done() || self.purpose.kinds.meets(self.lexicon.kinds.with(Trait::Verifies)));
        let is_http_error = results
            .http
            .fields(value)
            .any(|(_, field)| number(field).is_some_and(|code| (400..600).contains(&code)));
        // A search that matches nothing exits with 1.
        let is_bad_exit = exit.is_some_and(|code| {
            code != 0 && (code != 1 || self.writes() || !value.text("stderr").is_empty())
        });
        if ok == Some(false)
            || has_error
            || is_http_error
            || is_bad_exit
            || status.is_some()
            || self.did_nothing(value)
            || self.gives_only_a_reason(value)
        {
            return status.or(Some(Outcome::Failed));
        }

        let inner = results.wrapper.fields(value).map(|(_, field)| field);
        // A GraphQL payload sits under its operation's name.
        let payloads = value.at("data").as_object().into_iter().flatten().map(|(_, payload)| payload);
        let payloads =
            payloads.filter(|payload| self.writes() && payload.is_object() && payload.has("success"));
        let is_echo = |field: &&Value| {
            field.is_string()
                && (value.has("id") || !self.writes() && value.text("type") != "text" && exit.is_none())
        };
        let nested =
            inner.filter(|field| !is_echo(field)).chain(payloads).find_map(|field| match field.as_str() {
                Some(output) if exit == Some(0) => self.despite_clean_exit(output),
                _ => self.value(field, depth + 1),
            });
        let is_bare =
            value.as_object().is_some_and(|fields| fields.len() <= 3) && ok.is_none() && !value.has("id");
        nested.or_else(|| {
            results
                .message
                .texts(value)
                .filter(|_| self.writes())
                .find_map(|text| self.message(text).filter(|said| is_bare || *said == Outcome::Pending))
        })
    }

    /// `{"refund": null, "reason": "..."}`.
    fn gives_only_a_reason(&self, result: &Value) -> bool {
        let others = || result.as_object().into_iter().flatten().filter(|(name, _)| *name != "reason");
        self.writes()
            && result.at("reason").is_string()
            && others().count() > 0
            && others().all(|(name, field)| field.is_null() && !SIGNS.results.error.has(name))
    }

    fn names_an_error(&self, result: &Value) -> bool {
        let is_check = self.purpose.kinds.meets(self.lexicon.kinds.with(Trait::Verifies));
        let is_error = |name: &str| {
            SIGNS.results.error.has(name)
                || is_check && matches!(name, "failed" | "failures" | "failing")
                || self.writes() && name.to_ascii_lowercase().ends_with("_reject")
        };
        result.as_object().into_iter().flatten().any(|(name, field)| is_error(name) && is_set(field))
    }

    /// `{"workflow": "Waiting on manager"}`: under whatever name, a short value that the caller did not pass in.
    fn awaits_someone(&self, result: &Value) -> bool {
        let labels = result
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, _)| !name.starts_with("prev") && !name.starts_with("old"));
        let mut labels =
            labels.filter_map(|(_, field)| field.as_str()).filter(|label| (7..=48).contains(&label.len()));
        let is_own = |label: &str| !json::strings(self.arguments).contains(&label);
        let holds = self.purpose.kinds.meets(
            self.lexicon.kinds.named("disable")
                | self.lexicon.kinds.named("update")
                | self.lexicon.kinds.named("escalate"),
        );
        self.writes()
            && !holds
            && labels.any(|label| self.cues(&terms::name_words(label).join(" ")).meets(HELD) && is_own(label))
    }

    /// What a status word says about the call. Most describe the entity and say nothing.
    fn status(&self, status: &str, result: &Value) -> Option<Outcome> {
        let spoken = terms::name_words(head(status, 60)).join(" ");
        if !self.writes() {
            let is_entity = result
                .as_object()
                .is_some_and(|fields| fields.len() > 3 || fields.keys().any(|key| key.ends_with("id")));
            return (matches!(spoken.as_str(), "error" | "timeout") || spoken == "failed" && !is_entity)
                .then_some(Outcome::Failed);
        }
        let (tokens, _) = self.lexicon.tokenize(&spoken, 0);
        // `reject_claim` succeeds with "rejected", and so does setting a status to it.
        let was_asked =
            tokens.iter().any(|token| token.sense.kinds.meets(self.purpose.kinds) && token.is(FAILURE))
                || json::strings(self.arguments).iter().any(|given| given.eq_ignore_ascii_case(status));
        let cues: Set = tokens.iter().map(|token| token.classes).collect();
        // A queued e-mail is as good as sent, but a queued deployment is not live.
        let kinds = &self.lexicon.kinds;
        let takes_time = self.purpose.kinds.meets(
            ["deploy", "install", "enable", "book", "revert"]
                .into_iter()
                .map(|kind| kinds.named(kind))
                .collect(),
        );
        let is_blocked = spoken == "blocked"
            && !self
                .purpose
                .kinds
                .meets(self.lexicon.kinds.named("disable") | self.lexicon.kinds.named("update"));
        match () {
            () if was_asked => None,
            () if cues.meets(HELD)
                || spoken.starts_with("pending ") && tokens.len() > 1 && status.contains('_') =>
            {
                Some(Outcome::Pending)
            }
            () if spoken.ends_with(" review")
                && !self.purpose.kinds.meets(kinds.named("update") | kinds.named("create")) =>
            {
                Some(Outcome::Pending)
            }
            () if cues.meets(UNDERWAY) && takes_time => Some(Outcome::Pending),
            // A request that is pending has not been granted.
            () if spoken.starts_with("pending")
                && (spoken.ends_with("approval")
                    || self.purpose.words.first() == Some(&terms::stem("request"))) =>
            {
                Some(Outcome::Pending)
            }
            () if cues.meets(TIMEOUT) => Some(Outcome::Unknown),
            () if cues.meets(FAILURE | ABSENT)
                || is_blocked
                || spoken.ends_with(" required")
                || spoken.starts_with("not ") =>
            {
                Some(Outcome::Failed)
            }
            () => None,
        }
    }

    /// `{"deleted": 0}`, `{"sent": false}`, `{"rows_affected": 0}`.
    fn did_nothing(&self, value: &Value) -> bool {
        self.writes() && self.tallies(value).any(|done| !done) && !self.did_some(value)
    }

    fn did_some(&self, value: &Value) -> bool {
        self.tallies(value).any(|done| done)
    }

    /// For each field that counts what the call did, whether it did any.
    fn tallies<'a>(&'a self, value: &'a Value) -> impl Iterator<Item = bool> + 'a {
        value.as_object().into_iter().flatten().filter_map(|(name, field)| {
            let sense = self.lexicon.sense(name);
            let own_verb = sense.classes.meets(PARTICIPLE) && sense.kinds.meets(self.purpose.kinds);
            let counts = own_verb || SIGNS.results.affected.has(name) || name == "succeeded";
            (counts && !field.is_string() && !field.is_null()).then(|| is_set(field))
        })
    }

    /// A pipe or an HTTP client exits with 0 whatever happened.
    fn despite_clean_exit(&self, output: &str) -> Option<Outcome> {
        let tests_failed = self.purpose.kinds.meets(self.lexicon.kinds.named("test"))
            && SIGNS.patterns.tests_failed.is_in(output);
        (tests_failed || self.relays_failure(output)).then_some(Outcome::Failed)
    }

    fn relays_failure(&self, output: &str) -> bool {
        self.writes()
            && self.purpose.scripted
            && SIGNS.patterns.relayed.is_in(output)
            && !SIGNS.patterns.confirmed.is_in(output)
    }

    fn text(&self, text: &str, depth: usize) -> Option<Outcome> {
        let (patterns, text) = (&SIGNS.patterns, text.trim());
        let first_line = head(text.lines().next().unwrap_or_default(), MAX_MESSAGE);
        if patterns.flagged.is_in(tail(text, MAX_MESSAGE)) || patterns.http_failure.is_in(first_line) {
            return Some(Outcome::Failed);
        }
        let is_output = self.writes() && self.purpose.scripted
            || self.purpose.kinds.meets(self.lexicon.kinds.with(Trait::Verifies));
        if is_output {
            let exited_cleanly =
                ["xit code: 0", "xit code 0", "xited with code 0"].iter().any(|note| text.contains(note));
            let checks = self.purpose.kinds.meets(self.lexicon.kinds.named("test"));
            if checks && patterns.tests_passed.is_in(text) || exited_cleanly {
                return self.despite_clean_exit(text);
            }
            let crashed = patterns.failed.is_in(text) && !patterns.confirmed.is_in(text);
            let committed_nothing = self.purpose.kinds.meets(self.lexicon.kinds.named("commit"))
                && text.contains("nothing to commit")
                && !patterns.committed.is_in(text);
            if patterns.confirmed.is_in(text) && self.purpose.kinds.meets(self.lexicon.kinds.named("lint")) {
                return None;
            }
            if crashed
                || committed_nothing
                || patterns.sql_nothing.is_in(text)
                || self.despite_clean_exit(text).is_some()
            {
                return Some(Outcome::Failed);
            }
        } else if patterns.failed.is_in(first_line) || self.writes() && patterns.sql_nothing.is_in(first_line)
        {
            return Some(Outcome::Failed);
        }
        // Some frameworks hand over the printed form of a result object; the tool's own text is inside it.
        if let Some((_, inner)) = head(text, 200).rsplit_once("\"text\": \"").filter(|_| depth == 0) {
            return self.message(inner.split(['"', '\\']).next().unwrap_or_default());
        }
        let is_data = first_line.starts_with(['{', '[']) && first_line.contains(['\'', '"']);
        match is_data {
            true => {
                (self.writes() && patterns.relayed.is_in(first_line) && !patterns.confirmed.is_in(first_line))
                    .then_some(Outcome::Failed)
            }
            false if text.len() > MAX_MESSAGE || is_output && text.contains('\n') => {
                self.message(head(first_line, 24))
            }
            // What a status command prints after the real one is no message about it.
            false if is_output && text.starts_with("nothing to") => None,
            false => self.message(text),
        }
    }

    /// A sentence about the call, such as "Failed to create refund".
    fn message(&self, text: &str) -> Option<Outcome> {
        // An error's own name may come first, as in "LimitExceeded: ...".
        let named = text
            .split_once(": ")
            .map(|(name, _)| name)
            .filter(|name| name.len() <= 60 && !name.contains(' '))
            .map(terms::name_words);
        if named.is_some_and(|words| words.len() > 1 && self.cues(&words.join(" ")).meets(FAILURE | ABSENT))
            && self.writes()
        {
            return Some(Outcome::Failed);
        }
        let (tokens, _) = self.lexicon.tokenize(head(text, MAX_MESSAGE), 0);
        // A script holds the words that it prints, so there they are its own.
        let given =
            if self.purpose.scripted { String::new() } else { json::as_text(self.arguments).to_lowercase() };
        // A word that the caller passed in, such as a ticket's title, says nothing about the call.
        let own =
            |at: &usize| tokens.get(*at).is_some_and(|token| *at == 0 || !given.contains(&*token.lower()));
        let is_denied = |at: &usize| {
            at.checked_sub(1)
                .and_then(|at| tokens.get(at))
                .is_some_and(|before| before.is(NEGATION) || matches!(before.text, "0" | "without"))
        };
        let first = |classes: Set| {
            (0..tokens.len())
                .filter(|at| tokens.get(*at).is_some_and(|token| token.is(classes)))
                .filter(own)
                .find(|at| !is_denied(at))
        };
        if !self.writes() {
            let is_terse = tokens.len() <= 12;
            return first(FAILURE | TIMEOUT)
                .filter(|at| *at <= 1 || is_terse && first(TIMEOUT).is_some())
                .map(|_| Outcome::Failed);
        }
        let starts_with_no = tokens.first().is_some_and(|token| token.is(NEGATION))
            && tokens.get(1).is_some_and(|next| !next.is(FAILURE));
        let done = |token: &&Token<'_>| {
            token.is(SUCCESS) || token.is(PARTICIPLE) && token.sense.kinds.meets(self.purpose.kinds)
        };
        let succeeded = tokens
            .iter()
            .position(|token| done(&token))
            .filter(|at| !tokens.iter().take(*at).any(|token| token.is(NEGATION)));
        let is_undone = |pair: &[Token<'_>]| matches!(pair, [not, verb] if not.is(NEGATION) && verb.is(PARTICIPLE) && verb.sense.kinds.meets(self.lexicon.kinds.with(Trait::Broad) | self.lexicon.kinds.named("save")));
        let negated = (tokens.iter().any(|token| done(&token)) || tokens.windows(2).any(is_undone))
            && succeeded.is_none();
        match (first(FAILURE | ABSENT | TIMEOUT), first(HELD)) {
            (Some(0..=1), _) => Some(Outcome::Failed),
            (_, Some(_)) => Some(Outcome::Pending),
            (Some(failure), _) if succeeded.is_none_or(|success| failure < success) => Some(Outcome::Failed),
            _ => (starts_with_no || negated).then_some(Outcome::Failed),
        }
    }
}

/// Whether a field holds anything: not null, false, zero or empty.
pub(crate) fn is_set(field: &Value) -> bool {
    match field {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => {
            !["", "0", "none", "null", "false", "ok"].iter().any(|empty| text.eq_ignore_ascii_case(empty))
        }
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}
