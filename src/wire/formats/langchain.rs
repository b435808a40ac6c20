//! LangChain's messages, as LangGraph and LangServe send them: in chunks, as updates, or as the whole state.

use serde_json::{Value, json};

use crate::{
    types::json::Fields,
    wire::{
        Format, Refusal, Transcript,
        format::data,
        message::{Message, Role},
        part::{Part, text_in},
    },
};

pub(super) struct Messages;

fn is_message(value: &Value) -> bool {
    match value.text("type") {
        "ai" | "human" | "AIMessageChunk" | "AIMessage" => value.get("content").is_some(),
        "tool" | "ToolMessageChunk" => value.has("tool_call_id"),
        "constructor" => value.at("kwargs").get("content").is_some(),
        _ => false,
    }
}

/// The lists of messages in a payload. An update has one for each node that has run.
fn lists_in(payload: &Value) -> Vec<&[Value]> {
    let lists = match payload {
        Value::Array(items) => vec![items.as_slice()],
        _ if is_message(payload) => vec![std::slice::from_ref(payload)],
        _ if payload.has("messages") => vec![payload.list("messages")],
        Value::Object(nodes) => nodes.values().map(|update| update.list("messages")).collect(),
        _ => Vec::new(),
    };
    lists.into_iter().filter(|messages| messages.iter().any(is_message)).collect()
}

fn turn_start(messages: &[Value]) -> usize {
    let is_users = |raw: &Value| Message::of(raw).is_some_and(|message| message.role == Some(Role::User));
    messages.iter().rposition(is_users).map_or(0, |at| at + 1)
}

impl Format for Messages {
    fn name(&self) -> &'static str {
        "langchain"
    }

    fn recognises(&self, payload: &Value) -> bool {
        !lists_in(payload).is_empty()
    }

    fn read(&self, payload: &Value, transcript: &mut Transcript) {
        // A chunk comes alone, or in a pair with its metadata.
        let is_pair = payload.get(1).is_some_and(|second| !is_message(second));
        for messages in lists_in(payload) {
            let (earlier, turn) = messages.split_at_checked(turn_start(messages)).unwrap_or_default();
            if transcript.run.events.is_empty() {
                transcript.unshown(|transcript| transcript.read_history(earlier));
            }
            for raw in turn.iter().filter(|raw| !is_pair || is_message(raw)) {
                if raw.text("type") == "AIMessageChunk" || is_pair && raw.text("type") == "ai" {
                    read_chunk(raw, transcript);
                } else {
                    read_whole(raw, payload.is_array(), transcript);
                }
            }
        }
        // A state's other fields are the application's own, and it may show them.
        if payload.has("messages") {
            transcript.read_prose(payload.any(&[
                "reply",
                "response",
                "answer",
                "output",
                "structured_response",
            ]));
        }
    }

    fn read_request(&self, request: &Value, transcript: &mut Transcript) -> bool {
        let messages = request.at("input").list("messages");
        transcript.read_history(messages);
        !messages.is_empty()
    }

    fn replace(&self, body: Value, text: &str) -> Option<Value> {
        let messages = body.list("messages");
        let reply = json!({ "type": "ai", "content": text });
        if messages.is_empty() {
            return is_message(&body).then_some(reply);
        }
        let kept = messages.iter().take(turn_start(messages)).cloned();
        Some(json!({ "messages": kept.chain([reply]).collect::<Value>() }))
    }

    fn end_stream(&self, refusal: &Refusal<'_>) -> Option<String> {
        Some(format!(
            "event: error\n{}",
            data(&json!({ "error": refusal.code, "message": refusal.message, "status_code": 422 }))
        ))
    }
}

/// Only a call's first chunk has its id.
fn read_chunk(chunk: &Value, transcript: &mut Transcript) {
    transcript.say(chunk.text("id"), &text_in(chunk.at("content")));
    if chunk.list("tool_call_chunks").is_empty() {
        return read_calls_and_results(chunk, transcript);
    }
    for piece in chunk.list("tool_call_chunks") {
        let place = format!("call:{}", piece.at("index"));
        if !piece.text("id").is_empty() {
            transcript.note(&place, piece.at("id").clone());
        }
        let id = transcript.noted(&place).as_str().unwrap_or_default().to_owned();
        transcript.open_call(&id, &id, piece.text("name"));
        transcript.append_arguments(&id, piece.text("args"));
    }
}

fn read_whole(raw: &Value, may_grow: bool, transcript: &mut Transcript) {
    let fields = raw.get("kwargs").unwrap_or(raw);
    if Message::of(raw).is_some_and(|message| message.role == Some(Role::Assistant)) {
        transcript.restate(fields.text("id"), &text_in(fields.at("content")));
        if !may_grow {
            transcript.close(fields.text("id"));
        }
    }
    read_calls_and_results(raw, transcript);
}

fn read_calls_and_results(raw: &Value, transcript: &mut Transcript) {
    for part in Message::of(raw).into_iter().flat_map(|message| message.parts) {
        match part {
            Part::Call(call) => transcript.put_call(Some(call.id).filter(|id| !id.is_empty()), &call, true),
            Part::Result(result) => transcript.put_result(&result),
            _ => {}
        }
    }
}
