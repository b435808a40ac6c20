//! Takes a result out of whatever carried it. Maps, rules, specs and claims all see what is left.

use serde_json::{Value, json};

use super::python;
use crate::{
    action::SIGNS,
    types::json::{self, Fields},
};

/// How many envelopes are opened, one inside the other.
const MAX_ENVELOPES: usize = 4;
const MCP_FIELDS: [&str; 9] = [
    "content",
    "structuredContent",
    "structured_content",
    "isError",
    "is_error",
    "_meta",
    "meta",
    "resultType",
    "data",
];

/// What a tool itself returned.
#[derive(Clone, Debug)]
pub(crate) struct Unwrapped {
    pub content: Value,
    /// Whether an envelope marked it as an error.
    pub flagged: bool,
}

/// `None` if `result` is in no envelope.
pub(crate) fn unwrap(result: &Value) -> Option<Unwrapped> {
    let mut unwrapped = open(result)?;
    for _ in 1..MAX_ENVELOPES {
        let Some(inner) = open(&unwrapped.content) else { break };
        unwrapped = Unwrapped { content: inner.content, flagged: unwrapped.flagged || inner.flagged };
    }
    Some(unwrapped)
}

/// The object or list that a text spells out, in JSON or as Python prints it.
pub(crate) fn literal(text: &str) -> Option<Value> {
    if SIGNS.patterns.exception.is_in(text) {
        return None;
    }
    let parsed = if json::may_open(text) { json::parse(text).ok() } else { None };
    parsed.map(|document| document.value).or_else(|| python::parse(text))
}

fn open(result: &Value) -> Option<Unwrapped> {
    let plain = |content: Value| Some(Unwrapped { content, flagged: false });
    match result {
        Value::String(text) => plain(literal(text)?),
        Value::Array(blocks) if is_blocks(blocks) => plain(said(blocks)?),
        Value::Object(fields) => {
            let is_mcp = fields.keys().all(|key| MCP_FIELDS.contains(&key.as_str()))
                && result
                    .at("content")
                    .as_array()
                    .is_some_and(|blocks| blocks.is_empty() || is_blocks(blocks));
            if is_mcp {
                let flagged = result.any(&["isError", "is_error"]) == true;
                return Some(Unwrapped { content: of_mcp_result(result), flagged });
            }
            if fields.len() == 2 && is_blocks(std::slice::from_ref(result)) {
                return plain(said(std::slice::from_ref(result))?);
            }
            // Vercel's SDK.
            match result.text("type") {
                "text" | "json" | "content" if fields.len() == 2 => plain(result.get("value")?.clone()),
                "error-text" | "error-json" | "execution-denied" => {
                    Some(Unwrapped { content: result.any(&["value", "reason"]).clone(), flagged: true })
                }
                _ => None,
            }
        }
        _ => None,
    }
}

fn is_blocks(blocks: &[Value]) -> bool {
    let is_block = |block: &Value| match block.text("type") {
        "text" | "input_text" | "output_text" => block.at("text").is_string() && !block.has("id"),
        "image" | "input_image" | "audio" | "resource" | "resource_link" => !block.has("id"),
        _ => false,
    };
    !blocks.is_empty() && blocks.iter().all(is_block)
}

/// What the text blocks say: one value, one text, or a list if some are data.
fn said(blocks: &[Value]) -> Option<Value> {
    let texts = blocks.iter().map(|block| block.get("resource").unwrap_or(block).text("text"));
    let mut parts: Vec<Value> = texts
        .filter(|text| !text.is_empty())
        .map(|text| literal(text).unwrap_or_else(|| text.into()))
        .collect();
    if parts.len() <= 1 {
        parts.pop()
    } else if parts.iter().all(Value::is_string) {
        Some(parts.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n").into())
    } else {
        Some(parts.into())
    }
}

/// What an MCP tool said: its structured content, with its text if that says anything else.
pub(crate) fn of_mcp_result(result: &Value) -> Value {
    let structured = result.any(&["structuredContent", "structured_content"]);
    let Some(text) = said(result.list("content")) else {
        return if structured.is_null() { "".into() } else { structured.clone() };
    };
    // SDKs wrap a result that is not an object in one field.
    let wrapped =
        structured.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.values().next());
    if structured.is_null()
        || *structured == text
        || wrapped.is_some_and(|inner| json::opened(inner.clone()) == text)
    {
        return text;
    }
    match structured.as_object() {
        Some(fields) if !fields.contains_key("content") => {
            fields.clone().into_iter().chain([("content".to_owned(), text)]).collect()
        }
        _ => json!({ "content": text, "result": structured }),
    }
}
