//! Amazon Bedrock's Converse API. Its requests are read as chat messages, and each event is an object with one key.

use serde_json::{Value, json};

use crate::{
    types::json::Fields,
    wire::{
        Format, Refusal, Transcript,
        format::{data, with},
        part::Part,
        tool_use::ToolResult,
    },
};

const LANE: &str = "text";
const EVENTS: [&str; 5] =
    ["messageStart", "contentBlockStart", "contentBlockDelta", "contentBlockStop", "messageStop"];

pub(super) struct Converse;

impl Format for Converse {
    fn name(&self) -> &'static str {
        "bedrock-converse"
    }

    fn recognises(&self, payload: &Value) -> bool {
        payload.at("output").at("message").at("content").is_array()
            || payload.any(&EVENTS).is_object()
            || payload.at("metadata").at("metrics").has("latencyMs")
    }

    fn read(&self, payload: &Value, transcript: &mut Transcript) {
        for (index, block) in payload.at("output").at("message").list("content").iter().enumerate() {
            transcript.read_part(LANE, &index.to_string(), Part::of(block));
        }
        let Some(name) = EVENTS.into_iter().find(|name| payload.has(name)) else { return };
        let event = payload.at(name);
        let index = event.at("contentBlockIndex").as_u64().unwrap_or_default();
        match name {
            "messageStart" => {
                transcript.start_response();
                transcript.note("head", true.into());
            }
            "contentBlockStart" => {
                let start = event.at("start");
                transcript.note(
                    "open",
                    json!({ "index": index, "isText": false, "result": start.at("toolResult") }),
                );
                transcript.read_part(LANE, &index.to_string(), Part::of(start));
            }
            "contentBlockDelta" => read_delta(event.at("delta"), index, transcript),
            "contentBlockStop" => {
                transcript.note("open", Value::Null);
                transcript.note("next", index.saturating_add(1).into());
            }
            _ => transcript.end(),
        }
    }

    // The SDKs name the exception after `__type`.
    fn error_body(&self, refusal: &Refusal<'_>) -> Option<Value> {
        Some(json!({ "__type": "ValidationException", "message": refusal.message }))
    }

    fn replace(&self, body: Value, text: &str) -> Option<Value> {
        let output = json!({ "message": { "role": "assistant", "content": [{ "text": text }] } });
        // A guardrail's trace quotes the reply.
        Some(with(body, json!({ "output": output, "stopReason": "end_turn", "trace": null })))
    }

    fn end_stream(&self, refusal: &Refusal<'_>) -> Option<String> {
        let text = refusal.replacement?;
        let open = refusal.note("open");
        let mut events = Vec::new();
        if refusal.note("head").is_null() {
            events.push(json!({ "messageStart": { "role": "assistant" } }));
        }
        let mut index = open.at("index").as_u64().or(refusal.note("next").as_u64()).unwrap_or_default();
        if open.at("isText") == false {
            events.push(json!({ "contentBlockStop": { "contentBlockIndex": index } }));
            index = index.saturating_add(1);
        }
        let usage = json!({ "inputTokens": 0, "outputTokens": 0, "totalTokens": 0 });
        events.extend([
            json!({ "contentBlockDelta": { "contentBlockIndex": index, "delta": { "text": text } } }),
            json!({ "contentBlockStop": { "contentBlockIndex": index } }),
            json!({ "messageStop": { "stopReason": "end_turn" } }),
            json!({ "metadata": { "usage": usage, "metrics": { "latencyMs": 0 } } }),
        ]);
        Some(events.iter().map(data).collect())
    }
}

fn read_delta(delta: &Value, index: u64, transcript: &mut Transcript) {
    let key = index.to_string();
    if delta.has("toolUse") {
        return transcript.append_arguments(&key, delta.at("toolUse").text("input"));
    }
    if delta.has("toolResult") {
        let start = transcript.noted("open").at("result").clone();
        return transcript
            .put_result(&ToolResult { content: delta.at("toolResult"), ..ToolResult::of(&start) });
    }
    // A block of text or of reasoning has no event that starts it.
    transcript.note("open", json!({ "index": index, "isText": delta.has("text") }));
    match Part::of(delta) {
        Part::Text(piece) => transcript.say_in_part(LANE, &key, &piece),
        Part::Silent => {}
        _ => transcript.read_unknown_delta(&key, delta),
    }
}
