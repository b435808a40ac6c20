//! Anthropic Messages. Its requests are read as chat messages.

use serde_json::{Value, json};

use crate::{
    types::json::Fields,
    wire::{
        Format, Refusal, Transcript,
        format::{typed, with},
        part::Part,
    },
};

/// Citations split a sentence across blocks, so adjacent text blocks share a lane.
const LANE: &str = "text";

pub(super) struct Messages;

impl Format for Messages {
    fn name(&self) -> &'static str {
        "anthropic-messages"
    }

    fn recognises(&self, payload: &Value) -> bool {
        match payload.text("type") {
            "message" => payload.at("content").is_array() && payload.has("role"),
            "message_start" => payload.at("message").is_object(),
            "message_delta" => payload.at("delta").is_object(),
            kind => kind == "message_stop" || kind.starts_with("content_block_"),
        }
    }

    fn read(&self, payload: &Value, transcript: &mut Transcript) {
        let index = payload.at("index").as_u64().unwrap_or_default();
        match payload.text("type") {
            "message" => read_message(payload, transcript),
            "message_start" => {
                let message = payload.at("message");
                transcript.note("head", json!({ "id": message.at("id"), "model": message.at("model") }));
                read_message(message, transcript);
            }
            "content_block_start" => {
                let block = payload.at("content_block");
                transcript.note("open", block.at("type").clone());
                transcript.note("index", index.into());
                transcript.read_part(LANE, &index.to_string(), Part::of(block));
            }
            "content_block_delta" => read_delta(payload.at("delta"), &index.to_string(), transcript),
            "content_block_stop" => transcript.note("open", Value::Null),
            "message_delta" | "message_stop" => transcript.end(),
            _ => transcript.read_unknown(None, payload),
        }
    }

    fn error_body(&self, refusal: &Refusal<'_>) -> Option<Value> {
        Some(
            json!({ "type": "error", "error": { "type": "invalid_request_error", "message": refusal.message } }),
        )
    }

    fn replace(&self, body: Value, text: &str) -> Option<Value> {
        Some(with(body, json!({ "content": [{ "type": "text", "text": text }], "stop_reason": "end_turn" })))
    }

    fn end_stream(&self, refusal: &Refusal<'_>) -> Option<String> {
        let text = refusal.replacement?;
        let mut events = Vec::new();
        if refusal.note("head").is_null() {
            let usage = json!({ "input_tokens": 0, "output_tokens": 0 });
            let message = json!({ "id": refusal.id, "type": "message", "role": "assistant", "model": "", "content": [], "usage": usage });
            events.push(json!({ "type": "message_start", "message": with(message, refusal.note("upstream").clone()) }));
        }
        let open = refusal.note("open");
        let last = refusal.note("index").as_u64();
        let index = last.map_or(0, |last| last.saturating_add((open != "text").into()));
        if open != "text" {
            events.extend((!open.is_null()).then(|| json!({ "type": "content_block_stop", "index": last })));
            events.push(json!({ "type": "content_block_start", "index": index, "content_block": { "type": "text", "text": "" } }));
        }
        events.extend([
            json!({ "type": "content_block_delta", "index": index, "delta": { "type": "text_delta", "text": text } }),
            json!({ "type": "content_block_stop", "index": index }),
            json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn", "stop_sequence": null }, "usage": { "input_tokens": 0, "output_tokens": 0 } }),
            json!({ "type": "message_stop" }),
        ]);
        Some(events.iter().map(typed).collect())
    }
}

pub(super) fn read_message(message: &Value, transcript: &mut Transcript) {
    transcript.start_response();
    for (index, block) in message.list("content").iter().enumerate() {
        transcript.read_part(LANE, &index.to_string(), Part::of(block));
    }
}

fn read_delta(delta: &Value, key: &str, transcript: &mut Transcript) {
    match delta.text("type") {
        _ if delta.has("text") => transcript.say_in_part(LANE, key, delta.text("text")),
        _ if delta.has("partial_json") => transcript.append_arguments(key, delta.text("partial_json")),
        "compaction_delta" => transcript.read_part(LANE, key, Part::summary_in(delta)),
        "thinking_delta" | "signature_delta" | "citations_delta" => {}
        _ => transcript.read_unknown_delta(key, delta),
    }
}
