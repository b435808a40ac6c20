//! Redacts a result, a resource or a prompt, and keeps it something that its client accepts.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::message;
use crate::{
    redact::Redactor,
    types::json::{self, Fields},
};

/// The fields of a block that a model or a person reads.
const TEXTS: [&str; 5] = ["text", "name", "title", "description", "uri"];

fn text_of_blob(resource: &Value) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(resource.at("blob").as_str()?).ok()?).ok()
}

/// A resource with its text, even if that came in base64.
pub(super) fn readable(resource: &Value) -> Value {
    text_of_blob(resource).map_or_else(|| resource.clone(), |text| json!({ "text": text }))
}

/// `None` if there is nothing to hide. `is_checked` is whether a client may check it against a schema.
pub(super) fn redacted(result: &Value, redactor: &Redactor, is_checked: bool) -> Option<Value> {
    let mut shown = result.clone();
    redact_blocks(&mut shown, redactor);
    if let Some(structured) = shown.get_mut("structuredContent") {
        redactor.redact_json(structured);
        // A marker in place of a number breaks the output schema.
        // Clients do not validate errors, so send one.
        if is_checked
            && json::strings(structured).len() != json::strings(result.at("structuredContent")).len()
        {
            return Some(message::refusal(&format!(
                "The tool ran, so do not call it again. A hidden value no longer fits its output schema, \
                 so here is its result as text: {structured}"
            )));
        }
    }
    (shown != *result).then_some(shown)
}

fn redact_blocks(value: &mut Value, redactor: &Redactor) {
    if let Some(blocks) = value.as_array_mut() {
        return blocks.iter_mut().for_each(|block| redact_blocks(block, redactor));
    }
    let in_blob = text_of_blob(value);
    for (name, field) in value.as_object_mut().into_iter().flatten() {
        match name.as_str() {
            "content" | "contents" | "messages" | "resource" => redact_blocks(field, redactor),
            "blob" => {
                if let Some(text) = in_blob.as_deref().and_then(|text| redacted_text(text, redactor)) {
                    *field = BASE64_STANDARD.encode(text).into();
                }
            }
            name if TEXTS.contains(&name) => {
                if let Some(text) = field.as_str().and_then(|text| redacted_text(text, redactor)) {
                    // A client refuses a URI with brackets in it.
                    *field = if name == "uri" { text.replace(['[', ']'], "") } else { text }.into();
                }
            }
            _ => {}
        }
    }
}

fn redacted_text(text: &str, redactor: &Redactor) -> Option<String> {
    // JSON is parsed first, because a key such as `password` tells the redactor what to hide.
    let mut opened = json::opened(text.into());
    (redactor.redact_json(&mut opened) > 0).then(|| json::as_text(&opened).into_owned())
}

/// `raw` with `shown` in place of the result or the error at `path`.
pub(super) fn with_edit(raw: &str, path: &[&str], shown: &Value) -> String {
    match path {
        ["result"] if shown.has("code") => {
            let id = message::id_at_the_ends(raw.as_bytes()).unwrap_or_default();
            json!({ "jsonrpc": "2.0", "id": id, "error": shown }).to_string()
        }
        // Some servers copy a task's error into its status.
        [task, "error"] => {
            message::with(&message::with(raw, path, shown), &[task, "statusMessage"], shown.at("message"))
        }
        _ => message::with(raw, path, shown),
    }
}
