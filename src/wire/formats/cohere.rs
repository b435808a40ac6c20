//! Cohere's Chat API, version 2. Its requests are read as chat messages.

use serde_json::{Value, json};

use super::openai_chat::read_piece_of_call;
use crate::{
    types::json::Fields,
    wire::{
        Format, Refusal, Transcript,
        format::{typed, with},
        part::Part,
        tool_use::ToolUse,
    },
};

const LANE: &str = "text";
const FAMILIES: [&str; 5] = ["message-", "content-", "tool-call-", "tool-plan-", "citation-"];

pub(super) struct Chat;

impl Format for Chat {
    fn name(&self) -> &'static str {
        "cohere-chat"
    }

    fn recognises(&self, payload: &Value) -> bool {
        let is_event = FAMILIES.iter().any(|family| payload.text("type").starts_with(family))
            && (payload.at("delta").has("message") || payload.at("delta").has("finish_reason"));
        is_event || payload.has("finish_reason") && payload.at("message").text("role") == "assistant"
    }

    fn read(&self, payload: &Value, transcript: &mut Transcript) {
        let Some(delta) = payload.get("delta") else {
            let message = payload.at("message");
            let calls = message.list("tool_calls").iter().map(|call| Part::Call(ToolUse::of(call)));
            return transcript.read_parts(LANE, Part::all_of(message.at("content")).chain(calls));
        };
        let message = delta.at("message");
        let key = payload.at("index").to_string();
        transcript.say_in_part(LANE, &key, message.at("content").text("text"));
        if message.at("tool_calls").is_object() {
            read_piece_of_call(&key, &ToolUse::of(message.at("tool_calls")), transcript);
        }
        if delta.has("finish_reason") {
            transcript.end();
        }
    }

    fn error_body(&self, refusal: &Refusal<'_>) -> Option<Value> {
        Some(json!({ "id": refusal.id, "message": refusal.message }))
    }

    fn replace(&self, body: Value, text: &str) -> Option<Value> {
        let message = json!({ "role": "assistant", "content": [{ "type": "text", "text": text }] });
        Some(with(body, json!({ "message": message, "finish_reason": "COMPLETE", "logprobs": null })))
    }

    fn end_stream(&self, refusal: &Refusal<'_>) -> Option<String> {
        let end = |delta: Value| typed(&json!({ "type": "message-end", "delta": delta }));
        let Some(text) = refusal.replacement else {
            return Some(end(json!({ "finish_reason": "ERROR", "error": refusal.message })));
        };
        let piece = json!({ "type": "content-delta", "index": 0, "delta": { "message": { "content": { "text": text } } } });
        Some(typed(&piece) + &end(json!({ "finish_reason": "COMPLETE" })))
    }
}
