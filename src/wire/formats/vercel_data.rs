//! The data stream of the Vercel AI SDK before version 5: lines such as `0:"Hello"`, each a code and a JSON value.

use serde_json::{Value, json};

use crate::{
    types::json::Fields,
    wire::{
        Format, Refusal, Transcript,
        framing::LINE_CODE,
        tool_use::{ToolResult, ToolUse},
    },
};

pub(super) struct DataStream;

impl Format for DataStream {
    fn name(&self) -> &'static str {
        "vercel-data-stream"
    }

    fn recognises(&self, payload: &Value) -> bool {
        payload.has(LINE_CODE)
    }

    fn read(&self, payload: &Value, transcript: &mut Transcript) {
        let (value, call) = (payload.at("value"), payload.at("value").text("toolCallId"));
        match payload.text(LINE_CODE) {
            "0" => transcript.say("text", payload.text("value")),
            "9" | "b" => transcript.put_call(Some(call), &ToolUse::of(value), true),
            "c" => transcript.append_arguments(call, value.text("argsTextDelta")),
            "a" => transcript.put_result(&ToolResult::of(value)),
            "e" => transcript.close_all(),
            "d" => transcript.end(),
            // An error, the start of a step, reasoning, sources and files.
            "3" | "f" | "g" | "h" | "i" | "j" | "k" => {}
            _ => transcript.read_prose(value),
        }
    }

    fn end_stream(&self, refusal: &Refusal<'_>) -> Option<String> {
        Some(match refusal.replacement {
            Some(text) => format!("0:{}\nd:{}\n", json!(text), json!({ "finishReason": "stop" })),
            None => format!("3:{}\n", json!(refusal.message)),
        })
    }
}
