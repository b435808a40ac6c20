//! A result that is data. It is searched, through its wrappers, for whatever speaks of the call.

use serde_json::Value;

use super::{
    Reader, envelope,
    failure::is_fatal_issue,
    fields::{
        fields, flag, has_own_id, is_message_key, is_of_the_result, is_on, is_set, is_talk, number, ok_flag,
    },
    worst,
};
use crate::{
    action::{SIGNS, values::ids},
    lexicon::{Trait, class::PARTICIPLE, terms},
    types::{
        Outcome,
        json::{self, Fields},
    },
};

/// How many wrappers, such as `data` and `response`, are looked through.
const MAX_DEPTH: usize = 8;
const MAX_ITEMS: usize = 256;

impl Reader<'_> {
    /// `None` when nothing in `value` speaks of the call.
    pub(super) fn value(&self, value: &Value, depth: usize) -> Option<Outcome> {
        match value {
            _ if depth > MAX_DEPTH => None,
            _ if depth == 0 && self.writes() && flag(value).is_some() => flag(value).map(outcome_of),
            Value::String(text) => match envelope::literal(text) {
                Some(inner) => self.value(&inner, depth + 1),
                None => self.text(text),
            },
            Value::Object(_) if self.writes() => self.object_of_a_write(value, depth),
            Value::Object(_) => self.refuses_a_look_up(value, depth).then_some(Outcome::Failed),
            Value::Array(items) if items.iter().any(is_fatal_issue) => Some(Outcome::Failed),
            // A list that a look-up returned is data.
            Value::Array(items) if self.writes() => self.batch(items, depth),
            Value::Array(items) if items.len() == 1 && depth == 0 => {
                self.value(items.first()?, 1).filter(|own| *own == Outcome::Failed)
            }
            _ => None,
        }
    }

    fn batch(&self, items: &[Value], depth: usize) -> Option<Outcome> {
        // Python returns a pair such as `(False, 'no funds')` or `(body, 404)`.
        match items {
            [Value::Bool(worked), _] if depth == 0 => return Some(outcome_of(*worked)),
            [body, Value::Number(code)] | [Value::Number(code), body] if depth == 0 && !body.is_number() => {
                return worst([code.as_i64().and_then(|code| self.http_status(code)), self.value(body, 1)]);
            }
            _ => {}
        }
        let outcomes: Vec<_> = items.iter().take(MAX_ITEMS).map(|item| self.value(item, depth + 1)).collect();
        // A batch has failed only if all of it has. The claim checks look at which items did.
        let is_batch = items.iter().all(Value::is_object);
        let did_some = outcomes.iter().any(|outcome| matches!(outcome, None | Some(Outcome::Success)));
        if is_batch && did_some {
            outcomes.into_iter().flatten().find(|own| *own == Outcome::Success)
        } else {
            worst(outcomes)
        }
    }

    /// A look-up of a failed payment has not failed.
    fn refuses_a_look_up(&self, result: &Value, depth: usize) -> bool {
        // The record may have its id under any key, such as `reference`.
        let is_as_asked = |(key, field): (&str, &Value)| {
            !is_talk(key) && field.is_string() && self.arguments.at(key) == field
        };
        let is_record = has_own_id(result) || result.has("status") && fields(result).any(is_as_asked);
        if is_record && fields(result).count() > 2 && ok_flag(result) != Some(false) || depth > 2 {
            return false;
        }
        let only_talks = fields(result).all(|(key, _)| is_talk(key));
        let said = if only_talks { self.messages(result) } else { None };
        let outcome =
            worst([self.own_status(result, is_record), self.inner_outcome(result, is_record, depth), said]);
        self.reports_failure(result) || outcome == Some(Outcome::Failed)
    }

    fn object_of_a_write(&self, result: &Value, depth: usize) -> Option<Outcome> {
        let is_record = has_own_id(result);
        let ok = ok_flag(result);
        let is_preview =
            is_on(result, &SIGNS.results.preview) || SIGNS.statuses.preview.has(result.text("mode"));
        if is_preview && ok != Some(false) && !self.names_an_error(result) {
            return Some(Outcome::Preview);
        }
        let status = self.own_status(result, is_record);
        if status != Some(Outcome::Pending) && self.reports_failure(result) {
            let has_timed_out = status == Some(Outcome::Unknown) && !self.moves_money;
            return Some(if has_timed_out { Outcome::Unknown } else { Outcome::Failed });
        }
        // A record's own description or note does not say whether the call worked.
        let said = self
            .messages(result)
            .filter(|said| matches!(said, Outcome::Pending | Outcome::Preview) || !is_record && ok.is_none());
        let is_waiting = is_on(result, &SIGNS.results.approval)
            || self.awaits_someone(result)
            || self.is_unfinished(result);
        let has_exited_well = SIGNS.results.exit.fields(result).any(|(_, code)| number(code) == Some(0));
        worst([
            status,
            self.inner_outcome(result, is_record, depth),
            said,
            is_waiting.then_some(Outcome::Pending),
            (ok == Some(true) || has_exited_well || self.did_some(result)).then_some(Outcome::Success),
        ])
    }

    /// What its status words and HTTP codes say.
    fn own_status(&self, result: &Value, is_record: bool) -> Option<Outcome> {
        let codes = SIGNS.results.http.fields(result).map(|(_, code)| self.http_status(number(code)?));
        worst(self.statuses(result, is_record).chain(codes))
    }

    pub(super) fn http_status(&self, code: i64) -> Option<Outcome> {
        match code {
            202 if self.writes() && !self.only_hands_over() => Some(Outcome::Pending),
            200..300 => Some(Outcome::Success),
            400..600 => Some(Outcome::Failed),
            _ => None,
        }
    }

    fn messages(&self, result: &Value) -> Option<Outcome> {
        let texts =
            fields(result).filter(|(key, _)| is_message_key(key)).filter_map(|(_, text)| text.as_str());
        worst(
            texts.filter(|text| !json::strings(self.arguments).contains(text)).map(|text| self.message(text)),
        )
    }

    /// `{"done": false}`, a batch with all of its items still queued, or an address to poll.
    fn is_unfinished(&self, result: &Value) -> bool {
        let kinds = &self.lexicon.kinds;
        let is_a_to_do = self.purpose.things.meets(kinds.thing("ticket") | kinds.thing("note"));
        let is_running = !is_a_to_do && SIGNS.results.done.fields(result).any(|(_, done)| done == false);
        // Google's operations leave `done` out until it is true.
        let is_operation = result.text("name").contains("operations/") && !result.has("done");

        let counts = |key: &str| !result.at(key).is_boolean() && is_set(result.at(key));
        let done = SIGNS.statuses.succeeded.fields(result).filter(|(key, _)| *key != "active");
        let is_queued = ["queued", "pending", "active", "remaining"].into_iter().any(counts)
            && done.map(|(_, count)| is_set(count)).max() == Some(false);

        let is_to_poll =
            |(key, _): (&str, _)| terms::words(key).count() > 1 && SIGNS.results.polled.has_word_of(key);
        is_running || is_operation || is_queued || !result.has("status") && fields(result).any(is_to_poll)
    }

    /// What the fields that wrap the real result say.
    fn inner_outcome(&self, result: &Value, is_record: bool, depth: usize) -> Option<Outcome> {
        let inner = fields(result).filter(|(key, field)| self.may_wrap_the_outcome(key, field, is_record));
        let mut outcomes: Vec<_> =
            inner.map(|(_, field)| (has_own_id(field), self.value(field, depth + 1))).collect();
        // Beside the record that is done, its case or its order may still be open.
        if !self.moves_money && outcomes.contains(&(true, Some(Outcome::Success))) {
            outcomes.retain(|outcome| *outcome != (true, Some(Outcome::Pending)));
        }
        worst(outcomes.into_iter().map(|(_, outcome)| outcome))
    }

    fn may_wrap_the_outcome(&self, key: &str, field: &Value, is_in_a_record: bool) -> bool {
        let results = &SIGNS.results;
        match field {
            // Text under `content` or `body` of a record is the record's own.
            Value::String(text) => {
                return results.wrapper.has(key)
                    && !is_in_a_record
                    && (self.writes() || json::may_open(text));
            }
            // A list of words, such as labels or file names, is no message.
            Value::Array(items) if !items.iter().any(Value::is_object) => return false,
            _ => {}
        }
        let is_echo = results.echo.has_word_of(key) || self.arguments.get(key) == Some(field);
        // A saved file's `lint` may have failed.
        let checks = self.lexicon.sense(key).deeds & self.lexicon.kinds.with(Trait::Verifies);
        let is_of_other_work =
            !checks.is_empty() && !checks.meets(self.purpose.kinds) && !self.is_any("run submit deploy");
        if is_echo || is_of_other_work || results.rejected.has(key) || key == "warnings" {
            return false;
        }
        let is_about_call = is_of_the_result(key) && !key.to_ascii_lowercase().ends_with("reason")
            || terms::words(key).count() == 1 && self.is_about_call(key)
            || self.moves_money && results.money_record.has_word_of(key);
        results.wrapper.has(key) || self.writes() && (!is_in_a_record || is_about_call)
    }

    /// Whether a write's result is data of the shape that work leaves behind.
    pub(super) fn is_record(&self, value: &Value) -> bool {
        match value {
            Value::Array(items) => {
                items.iter().any(|item| item.is_string() && !self.moves_money || self.is_record(item))
            }
            Value::Object(fields) => {
                fields.iter().any(|(key, field)| self.shows_work(key, field, fields.len() == 1))
            }
            Value::String(text) => {
                envelope::literal(text).map_or_else(|| self.is_data(text), |inner| self.is_record(&inner))
            }
            Value::Number(_) | Value::Bool(true) => true,
            Value::Null | Value::Bool(false) => false,
        }
    }

    fn shows_work(&self, key: &str, field: &Value, is_alone: bool) -> bool {
        let results = &SIGNS.results;
        // A `code` with nothing beside it, such as a voucher's, is what was made.
        let is_made = !is_talk(key) || is_alone && key == "code" && !self.moves_money;
        if is_made && field.as_str().is_some_and(ids::is_reference) {
            true
        } else if results.wrapper.has(key) || field.is_object() || field.is_array() && self.moves_money {
            self.is_record(field) || !is_set(field) && !self.moves_money
        } else if self.moves_money {
            let counts_work = self.lexicon.sense(key).classes.meets(PARTICIPLE) && field.is_number();
            let shows_money =
                results.money_moved.has_word_of(key) || SIGNS.statuses.succeeded.has(key) || counts_work;
            shows_money && !is_talk(key) && is_set(field)
        } else {
            !is_talk(key)
        }
    }
}

fn outcome_of(worked: bool) -> Outcome {
    if worked { Outcome::Success } else { Outcome::Failed }
}
