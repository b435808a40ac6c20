//! OpenAI's Assistants API: the messages, runs and steps of a thread.

use serde_json::{Value, json};

use super::openai_chat::error;
use crate::{
    types::json::Fields,
    wire::{
        Format, Refusal, Transcript,
        part::Part,
        tool_use::{ToolResult, ToolUse},
    },
};

pub(super) struct Threads;

impl Format for Threads {
    fn name(&self) -> &'static str {
        "openai-assistants"
    }

    fn recognises(&self, payload: &Value) -> bool {
        payload.text("object").starts_with("thread.")
    }

    fn read(&self, payload: &Value, transcript: &mut Transcript) {
        let id = payload.text("id");
        // The server keeps the thread's earlier calls.
        transcript.run.links.is_cut = true;
        for part in payload.at("delta").list("content") {
            if let Part::Text(piece) = Part::of(part) {
                transcript.say_in_part(id, &format!("{id}:{}", part.at("index")), &piece);
            }
        }
        if payload.text("role") == "assistant" {
            for (place, part) in Part::all_of(payload.at("content")).enumerate() {
                transcript.read_part(id, &format!("{id}:{place}"), part);
            }
        }
        for call in payload.at("required_action").at("submit_tool_outputs").list("tool_calls") {
            transcript.put_call(Some(call.text("id")), &ToolUse::of(call), true);
        }
        for call in payload
            .at("step_details")
            .list("tool_calls")
            .iter()
            .filter(|call| call.at("function").has("output"))
        {
            let result = Some(ToolResult::of(call.at("function")));
            transcript.put_call(Some(call.text("id")), &ToolUse { result, ..ToolUse::of(call) }, false);
        }
    }

    fn error_body(&self, refusal: &Refusal<'_>) -> Option<Value> {
        Some(json!({ "error": error(refusal) }))
    }
}
