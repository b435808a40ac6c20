//! JSON-RPC messages. What is relayed stays raw, so that unknown fields and large numbers survive.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::bytes::Regex;
use serde_json::{Value, json, value::RawValue};

use crate::types::json;

type Object = BTreeMap<String, Box<RawValue>>;

pub(crate) const PARSE_ERROR: i64 = -32700;
pub(crate) const INVALID_REQUEST: i64 = -32600;

const MAX_BRACES_IN_LOG_TEXT: usize = 8;

pub(crate) struct Message<'a> {
    pub raw: &'a str,
    pub value: Value,
}

/// The messages in `text`, and whether it is a batch.
pub(crate) fn split(text: &str) -> Result<(Vec<Message<'_>>, bool), String> {
    let value = json::parse(text).map_err(|error| error.to_string())?.unambiguous()?;
    let Value::Array(values) = value else { return Ok((vec![Message { raw: text, value }], false)) };
    let raws: Vec<&RawValue> = serde_json::from_str(text).map_err(|error| error.to_string())?;
    if values.iter().any(Value::is_array) {
        return Err("a batch holds another batch".to_owned());
    }
    Ok((raws.into_iter().zip(values).map(|(raw, value)| Message { raw: raw.get(), value }).collect(), true))
}

pub(crate) fn join(messages: Vec<String>, is_batch: bool) -> Option<String> {
    (!messages.is_empty())
        .then(|| if is_batch { format!("[{}]", messages.join(",")) } else { messages.concat() })
}

/// The raw JSON at `path`.
pub(super) fn raw_at(raw: &str, path: &[&str]) -> Option<Box<RawValue>> {
    let (first, rest) = path.split_first()?;
    let field = serde_json::from_str::<Object>(raw).ok()?.remove(*first)?;
    if rest.is_empty() { Some(field) } else { raw_at(field.get(), rest) }
}

/// The id of a message that may not be readable as a whole.
///
/// The SDKs write it among its first fields or as its last.
pub(super) fn id_at_the_ends(raw: &[u8]) -> Option<Value> {
    static ID: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let id = r#""id"\s*:\s*(-?[0-9]+|"[^"]*")"#;
        Regex::new(&format!(r#"^\s*\{{[^{{\[]*?{id}|{id}\s*(?:,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?\}}\s*$"#)).ok()
    });
    let parsed = str::from_utf8(raw).ok().and_then(|raw| raw_at(raw, &["id"]));
    match parsed {
        Some(id) => id.get().parse().ok(),
        None => serde_json::from_slice(ID.as_ref()?.captures(raw)?.extract::<1>().1[0]).ok(),
    }
}

/// A server that prints to stdout without a newline leaves that text in front of its next message.
pub(super) fn without_log_text(line: &str) -> &str {
    if !line.contains("\"jsonrpc\"")
        || line.trim_start().starts_with("{\"")
        || line.trim_start().starts_with("[{")
    {
        return line;
    }
    let mut starts =
        line.match_indices('{').take(MAX_BRACES_IN_LOG_TEXT).filter_map(|(at, _)| line.get(at..));
    starts.find(|rest| split(&json::without_nan(rest)).is_ok()).unwrap_or(line)
}

/// `raw` with `value` at `path`. Whatever on the way is not an object becomes one.
pub(super) fn with(raw: &str, path: &[&str], value: &Value) -> String {
    let Some((first, rest)) = path.split_first() else { return value.to_string() };
    let mut object: Object = serde_json::from_str(raw).unwrap_or_default();
    let inner = with(object.get(*first).map_or("", |field| field.get()), rest, value);
    object.extend(RawValue::from_string(inner).ok().map(|inner| ((*first).to_owned(), inner)));
    serde_json::to_string(&object).unwrap_or_default()
}

pub(crate) fn error(id: &Value, code: i64, message: &str) -> String {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } }).to_string()
}

pub(crate) fn result(id: &Value, result: &Value) -> String {
    json!({ "jsonrpc": "2.0", "id": id, "result": result }).to_string()
}

pub(super) fn text_result(text: &str) -> Value {
    json!({ "resultType": "complete", "content": [{ "type": "text", "text": text }] })
}

/// A complete result that the model gets to read.
pub(crate) fn refusal(text: &str) -> Value {
    json!({ "resultType": "complete", "content": [{ "type": "text", "text": text }], "isError": true })
}
