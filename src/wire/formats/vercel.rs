//! The Vercel AI SDK's UI message stream.

use serde_json::{Value, json};

use crate::{
    types::json::Fields,
    wire::{Format, Refusal, Transcript, format::data},
};

const FAMILIES: [&str; 7] =
    ["text-", "reasoning-", "tool-input-", "tool-output-", "tool-approval-", "source-", "data-"];

pub(super) struct UiStream;

impl Format for UiStream {
    fn name(&self) -> &'static str {
        "vercel-ui-stream"
    }

    fn recognises(&self, payload: &Value) -> bool {
        match payload.text("type") {
            "text-delta" => payload.has("id") && payload.has("delta"),
            "start" | "finish" | "abort" | "start-step" | "finish-step" | "message-metadata" | "file" => true,
            kind => FAMILIES.iter().any(|family| kind.starts_with(family)),
        }
    }

    fn read(&self, payload: &Value, transcript: &mut Transcript) {
        let (id, call) = (payload.text("id"), payload.text("toolCallId"));
        if payload.has("toolName") {
            transcript.open_call(call, call, payload.text("toolName"));
            transcript.set_arguments(call, payload.at("input"));
        }
        match payload.text("type") {
            "start-step" => transcript.note("step", true.into()),
            "finish-step" => {
                transcript.note("step", Value::Null);
                transcript.close_all();
            }
            "text-start" => transcript.note(&format!("open:{id}"), true.into()),
            "text-delta" => transcript.say(id, payload.text("delta")),
            "text-end" => {
                transcript.note(&format!("open:{id}"), Value::Null);
                transcript.close(id);
            }
            "tool-input-delta" => transcript.append_arguments(call, payload.text("inputTextDelta")),
            "tool-approval-request" => transcript.await_approval(call),
            "tool-output-available" if payload.at("preliminary") == true => {}
            "tool-output-available" => transcript.result(call, payload.at("output").clone(), false),
            "tool-output-error" | "tool-input-error" | "tool-output-denied" => {
                transcript.result(call, payload.at("errorText").clone(), true);
            }
            "data-receipt" => transcript.receipt(payload.at("data")),
            "finish" | "abort" => transcript.end(),
            _ => {}
        }
    }

    fn read_request(&self, request: &Value, transcript: &mut Transcript) -> bool {
        let messages = request.list("messages");
        if !messages.iter().any(|message| message.has("parts")) {
            return false;
        }
        for (at, message) in messages.iter().enumerate() {
            let texts = message.list("parts").iter().filter(|part| part.text("type") == "text");
            let texts: Vec<&str> = texts.map(|part| part.text("text")).collect();
            transcript.message(message.text("role"), &texts.join("\n"));
            for (place, part) in message.list("parts").iter().enumerate() {
                read_part(part, &format!("{at}:{place}"), transcript);
            }
        }
        true
    }

    // The whole body becomes the exception's text.
    fn error_body(&self, refusal: &Refusal<'_>) -> Option<Value> {
        Some(json!({ "error": refusal.message }))
    }

    fn end_stream(&self, refusal: &Refusal<'_>) -> Option<String> {
        let mut events = Vec::new();
        if let Some(text) = refusal.replacement {
            let mut open: Vec<&str> = refusal.notes("open:").map(|(id, _)| id).collect();
            if open.is_empty() {
                open.push(refusal.id);
                events.push(json!({ "type": "text-start", "id": refusal.id }));
            }
            events.push(json!({ "type": "text-delta", "id": open.last(), "delta": text }));
            events.extend(open.iter().map(|id| json!({ "type": "text-end", "id": id })));
            events.extend((refusal.note("step") == true).then(|| json!({ "type": "finish-step" })));
            events.push(json!({ "type": "finish" }));
        } else {
            events.push(json!({ "type": "error", "errorText": refusal.message }));
        }
        Some(events.iter().map(data).chain(["data: [DONE]\n\n".to_owned()]).collect())
    }
}

fn read_part(part: &Value, key: &str, transcript: &mut Transcript) {
    let kind = part.text("type");
    if kind == "data-receipt" {
        return transcript.receipt(part.at("data"));
    }
    let Some(tool) = part.at("toolName").as_str().or(kind.strip_prefix("tool-")) else { return };
    transcript.open_call(key, part.text("toolCallId"), tool);
    transcript.set_arguments(key, part.at("input"));
    match part.text("state") {
        "output-available" if part.at("preliminary") != true => {
            transcript.keyed_result(key, part.at("output").clone(), false)
        }
        "output-error" | "output-denied" => transcript.keyed_result(key, part.at("errorText").clone(), true),
        "approval-requested" => transcript.await_approval(key),
        _ => {}
    }
}
