//! What the name or the value of one field of a result means.

use serde_json::Value;

use crate::{
    action::{SIGNS, signs::Words, values::ids},
    lexicon::terms,
    types::json::Fields,
};

/// None, unless `value` is an object.
pub(super) fn fields(value: &Value) -> impl Iterator<Item = (&str, &Value)> + Clone {
    value.as_object().into_iter().flatten().map(|(key, field)| (key.as_str(), field))
}

/// Whether a field holds anything: not null, false, zero or empty.
pub(crate) fn is_set(field: &Value) -> bool {
    match field {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => ["", "0", "none", "(none)", "null", "false", "ok"]
            .iter()
            .all(|empty| !text.eq_ignore_ascii_case(empty)),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}

pub(super) fn number(field: &Value) -> Option<i64> {
    field.as_i64().or_else(|| field.as_str()?.split(' ').next()?.parse().ok())
}

pub(super) fn flag(field: &Value) -> Option<bool> {
    field.as_bool().or_else(|| field.as_str()?.to_ascii_lowercase().parse().ok())
}

/// What a field such as `ok` or `success` says.
pub(super) fn ok_flag(value: &Value) -> Option<bool> {
    SIGNS.results.ok.fields(value).filter_map(|(_, field)| flag(field)).min()
}

/// Whether a field with one of these names is true.
pub(super) fn is_on(value: &Value, names: &Words) -> bool {
    names.fields(value).any(|(_, field)| flag(field) == Some(true))
}

/// Whether `value` is a record, and not a wrapper around one.
pub(super) fn has_own_id(value: &Value) -> bool {
    let names_a_record = |key: &str| {
        (ids::is_record_key(key) || matches!(key, "sid" | "iid" | "gid" | "uuid" | "key" | "number"))
            && !terms::words(key).any(|word| word == "debug" || word == "error")
    };
    let is_wrapper =
        matches!(value.text("resourceType"), "OperationOutcome" | "Bundle") || value.has("jsonrpc");
    !is_wrapper && fields(value).any(|(key, id)| names_a_record(key) && is_set(id))
}

/// Whether a field says something of the call, and holds no data.
pub(super) fn is_talk(key: &str) -> bool {
    is_message_key(key) || SIGNS.results.bookkeeping.has(key) || SIGNS.results.status.has(key)
}

/// `message`, `statusMessage` or `ResultDescription`.
pub(super) fn is_message_key(key: &str) -> bool {
    let names = &SIGNS.results.message;
    // HTTP's reason phrase, such as "No Content", only repeats the code.
    names.has(key) || is_of_the_result(key) && names.has_last_word_of(key) && key != "statusText"
}

/// `status`, `resultInfo` or `responseText`.
pub(super) fn is_of_the_result(key: &str) -> bool {
    terms::words(key)
        .next()
        .is_some_and(|first| SIGNS.results.status.has(first) || first.eq_ignore_ascii_case("response"))
}
