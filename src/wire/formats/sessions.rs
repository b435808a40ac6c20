//! The events of an agent that Anthropic or OpenAI hosts. One stream has many turns, and echoes the user's.

use serde_json::{Value, json};

use super::openai_responses::read_item;
use crate::{
    types::json::Fields,
    wire::{
        Format, Refusal, Transcript,
        part::{Part, text_in},
        tool_use::{ToolResult, ToolUse},
    },
};

const FAMILIES: [&str; 5] = ["agent.", "user.", "session.", "span.", "workflow_run."];
const NO_REPLY: [&str; 8] = [
    "user.",
    "system.",
    "agent.thinking",
    "agent.thread_",
    "session.",
    "span.",
    "workflow_run.",
    "event_start",
];

pub(super) struct Events;

fn is_event(payload: &Value) -> bool {
    match payload.text("type") {
        "event_start" => payload.at("event").has("id"),
        "event_delta" => payload.has("event_id"),
        "system.message" => true,
        kind if kind.starts_with("agent.session.") => true,
        kind => payload.has("id") && FAMILIES.iter().any(|family| kind.starts_with(family)),
    }
}

impl Format for Events {
    fn name(&self) -> &'static str {
        "agent-session"
    }

    fn recognises(&self, payload: &Value) -> bool {
        is_event(payload) || payload.list("data").first().is_some_and(is_event)
    }

    fn read(&self, payload: &Value, transcript: &mut Transcript) {
        for event in payload.at("data").as_array().map_or(std::slice::from_ref(payload), Vec::as_slice) {
            match event.text("type").strip_prefix("agent.session.") {
                Some(kind) => read_openais(kind, event, transcript),
                None => read_anthropics(event, transcript),
            }
        }
    }

    fn error_body(&self, refusal: &Refusal<'_>) -> Option<Value> {
        Some(
            json!({ "type": "error", "error": { "type": "invalid_request_error", "message": refusal.message } }),
        )
    }
}

fn read_anthropics(event: &Value, transcript: &mut Transcript) {
    let id = event.text("id");
    match event.text("type") {
        "agent.message" => {
            for (place, part) in Part::all_of(event.at("content")).enumerate() {
                transcript.read_part(id, &format!("{id}:{place}"), part);
            }
            transcript.close(id);
        }
        "event_delta" => {
            let id = event.text("event_id");
            let delta = event.at("delta");
            let key = format!("{id}:{}", delta.at("index").as_u64().unwrap_or_default());
            transcript.say_in_part(id, &key, &text_in(delta.at("content")));
        }
        // As a turn of its own, it would leave the earlier replies of the stream unjudged.
        "user.message" => transcript.system(&text_in(event.at("content"))),
        "session.status_idle" => transcript.end(),
        kind if kind.ends_with("tool_use") => {
            let needs_the_client =
                kind == "agent.custom_tool_use" || event.text("evaluated_permission") == "ask";
            transcript.put_call(Some(id), &ToolUse::of(event), needs_the_client);
        }
        kind if kind.ends_with("tool_result") => transcript.put_result(&ToolResult::of(event)),
        kind if NO_REPLY.iter().any(|family| kind.starts_with(family)) => {}
        _ => transcript.read_unknown(Some(id), event),
    }
}

fn read_openais(kind: &str, event: &Value, transcript: &mut Transcript) {
    let id = event.text("item_id");
    match kind {
        "turn.output_text.delta" => {
            let key = format!("{id}:{}", event.at("content_index").as_u64().unwrap_or_default());
            transcript.say_in_part(id, &key, event.text("delta"));
        }
        "turn.item.added" | "turn.item.done" => {
            read_item(event.at("item"), event.at("item").text("id"), transcript)
        }
        "turn.output_text.done" => {
            let key = format!("{id}:{}", event.at("content_index").as_u64().unwrap_or_default());
            transcript.restate_part(id, &key, event.text("text"));
        }
        "requires_action" => {
            for call in ToolUse::found_in(event) {
                if !transcript.has_call(call.id) {
                    transcript.put_call(None, &call, true);
                }
            }
            transcript.end();
        }
        "idle" => transcript.end(),
        _ => {}
    }
}
