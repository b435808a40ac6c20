//! JSON-RPC messages. What is relayed stays raw, so that unknown fields and large numbers survive.

use std::collections::BTreeMap;

use serde_json::{Value, json, value::RawValue};

use crate::{
    redact::Redactor,
    types::json::{self, Fields},
};

type Object = BTreeMap<String, Box<RawValue>>;

pub(crate) const PARSE_ERROR: i64 = -32700;
pub(crate) const INVALID_REQUEST: i64 = -32600;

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

/// The id of a message that cannot be read as a whole, if it can be had.
pub(super) fn id_of(raw: &str) -> Value {
    raw_at(raw, &["id"]).and_then(|id| serde_json::from_str(id.get()).ok()).unwrap_or_default()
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

pub(super) fn result(id: &Value, result: &Value) -> String {
    json!({ "jsonrpc": "2.0", "id": id, "result": result }).to_string()
}

pub(super) fn text_result(text: &str) -> Value {
    json!({ "resultType": "complete", "content": [{ "type": "text", "text": text }] })
}

/// A complete result that the model gets to read.
pub(crate) fn refusal(text: &str) -> Value {
    json!({ "resultType": "complete", "content": [{ "type": "text", "text": text }], "isError": true })
}

/// Redacts the texts and the structured content of a result, and returns whether anything was hidden.
pub(super) fn redact(result: &mut Value, hiding: &Redactor) -> bool {
    let mut hidden = result.get_mut("structuredContent").map_or(0, |content| hiding.redact_json(content));
    for block in result.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten() {
        let pointer = if block.has("resource") { "/resource/text" } else { "/text" };
        let Some(text) = block.pointer_mut(pointer) else { continue };
        // Inside JSON, a key can show what its value is.
        let mut opened = json::opened(text.clone());
        let count = hiding.redact_json(&mut opened);
        if count > 0 {
            *text = json::as_text(&opened).into();
        }
        hidden += count;
    }
    hidden > 0
}
