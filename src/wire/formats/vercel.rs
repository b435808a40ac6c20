//! The Vercel AI SDK's UI message stream. Its requests are read as chat messages.

use serde_json::{Value, json};

use crate::{
    types::json::Fields,
    wire::{Format, Refusal, Transcript, format::data, part::text_in, tool_use::ToolUse},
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
            "start" | "finish" | "abort" | "start-step" | "finish-step" | "message-metadata" | "file"
            | "steering-message" => true,
            kind => FAMILIES.iter().any(|family| kind.starts_with(family)),
        }
    }

    fn read(&self, payload: &Value, transcript: &mut Transcript) {
        let id = payload.text("id");
        let call = payload.text("toolCallId");
        if payload.has("toolName") {
            // Only a result shows that the service has run it, and not left it to the browser.
            transcript.put_call(Some(call), &ToolUse::of(payload), payload.at("providerExecuted") != true);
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
            "steering-message" => transcript.system(&text_in(payload.at("parts"))),
            "finish" | "abort" => transcript.end(),
            kind if kind.starts_with("data-") => transcript.read_prose(payload.at("data")),
            kind if kind.starts_with("text-") => transcript.read_prose(payload),
            _ => {}
        }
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
