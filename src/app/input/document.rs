//! Finds the runs in one JSON document.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Loaded;
use crate::{
    app::trace,
    ledger::Recorded,
    types::{
        Run,
        json::{self, Fields},
        text::clip,
    },
    wire::{Decoder, Formats, Framing, Message},
};

/// Where frameworks and data sets keep a conversation's messages.
const MESSAGE_LISTS: [&str; 12] = [
    "/messages",
    "/conversations",
    "/conversation",
    "/response/messages",
    "/responseMessages",
    "/all_messages",
    "/chat_history",
    "/history",
    "/items",
    "/events",
    "/traj",
    "/values/messages",
];
const MAX_KEYS_NAMED: usize = 6;

/// Hands `each` every run in `document`, or a message that names the place and the cause.
pub(super) fn runs(
    place: &str,
    document: &Value,
    formats: &Arc<Formats>,
    each: &mut dyn FnMut(Result<Loaded, String>),
) {
    if let Some(traced) = trace::from_document(document) {
        return traced.into_iter().for_each(|traced| each(Ok(Loaded::of_trace(place, document, traced))));
    }
    let several = runs_listed_in(document, formats);
    for (at, run) in several.iter().enumerate() {
        runs(&format!("{place}[{at}]"), run, formats, each);
    }
    if several.is_empty() {
        each(read(place, document, formats).map_err(|cause| format!("{place}: {cause}")));
    }
}

/// A list may also be one run: its messages, or the pieces of a response. An Inspect log has `samples`.
fn runs_listed_in<'a>(document: &'a Value, formats: &Formats) -> &'a [Value] {
    match document.as_array() {
        Some(items) if is_a_conversation(items, formats) => &[],
        Some(items) if items.first().is_some_and(|first| is_a_response(first, formats)) => &[],
        Some(items) => items,
        None if document.has("eval") => document.list("samples"),
        None => &[],
    }
}

fn is_a_response(value: &Value, formats: &Formats) -> bool {
    !value.has("messages") && formats.recognise(value).is_some()
}

fn is_a_conversation(items: &[Value], formats: &Formats) -> bool {
    let Some(first) = items.first().filter(|first| !first.has("messages")) else { return false };
    first.has("role")
        || Message::of(first).is_some() && (trace::has_a_user(items) || !is_a_response(first, formats))
        || first.has("from") && first.has("value")
}

fn messages_in<'a>(document: &'a Value, formats: &Formats) -> Option<&'a [Value]> {
    if let Some(messages) = document.at("messages").as_array() {
        return Some(messages);
    }
    if document.is_object() && (formats.recognise(document).is_some() || document.at("response").is_string())
    {
        return None;
    }
    let lists = MESSAGE_LISTS.iter().filter_map(|pointer| document.pointer(pointer)).chain([document]);
    lists.filter_map(Value::as_array).map(Vec::as_slice).find(|items| is_a_conversation(items, formats))
}

fn read(place: &str, document: &Value, formats: &Arc<Formats>) -> Result<Loaded, String> {
    if document.at("recorded").has("basis") {
        return Ok(Loaded::of_decision(place, document, Recorded::from_json(document.at("recorded"))?));
    }
    if document.has("trajectory_id") && !document.has("messages") {
        return Err("the trajectory has no `task`".to_owned());
    }
    if let Some(messages) = messages_in(document, formats) {
        return conversation(document, messages, formats).map(|run| Loaded::new(place, document, run));
    }
    let first = document.get(0).unwrap_or(document);
    if formats.recognise(first).is_none()
        && let Some(run) = formats.conversation(document)
    {
        return Ok(Loaded::new(place, document, run));
    }
    let is_pair = document.at("request").is_object() && document.has("response");
    let is_failkit = document.at("outputs").has("final_text") || document.at("response").is_string();
    if !is_pair && !is_failkit && formats.recognise(first).is_none() {
        return Err(format!(
            "it is not a conversation: it is {}, and has no list of messages, no model API's request or response, and no spans",
            looks(document)
        ));
    }
    let mut decoder = Decoder::new(formats, Framing::Unknown);
    decoder.read_document(if is_pair { document.at("response") } else { document }.clone());
    let mut run = if is_pair { formats.history(document.at("request"), None) } else { Run::default() };
    let alternatives =
        decoder.transcript.alternatives().iter().map(|event| event + run.events.len()).collect();
    let response = decoder.transcript.into_run();
    run.events.extend(response.events);
    run.receipts.extend(response.receipts);
    Ok(Loaded { alternatives, ..Loaded::new(place, document, run) })
}

/// `document` may also have the tools, the instructions and receipts.
pub(super) fn conversation(document: &Value, messages: &[Value], formats: &Formats) -> Result<Run, String> {
    let rewritten = trace::with_calls_from_text(messages);
    for (message, number) in rewritten.as_deref().unwrap_or(messages).iter().zip(1..) {
        match message.any(&["role", "from"]).as_str() {
            _ if Message::of(message).is_some() => {}
            Some(role) if !role.is_empty() => {
                return Err(format!("message {number} has the unknown role {:?}", clip(role, 40)));
            }
            _ => return Err(format!("message {number} has no `role`")),
        }
    }
    if rewritten.is_none() && document.at("messages").is_array() {
        return Ok(formats.conversation(document).unwrap_or_default());
    }
    let request = json!({
        "messages": rewritten.unwrap_or_else(|| messages.to_vec()),
        "system": document.at("system"),
        "tools": json::opened(document.at("tools").clone()),
        "receipts": document.at("receipts"),
    });
    Ok(formats.conversation(&request).unwrap_or_default())
}

fn looks(value: &Value) -> String {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            let keys: Vec<String> =
                fields.keys().take(MAX_KEYS_NAMED).map(|key| format!("{:?}", clip(key, 30))).collect();
            format!(
                "an object with {}{}",
                keys.join(", "),
                if fields.len() > MAX_KEYS_NAMED { " and more" } else { "" }
            )
        }
        Value::Object(_) | Value::Array(_) => "empty".to_owned(),
        _ => "a single value".to_owned(),
    }
}
