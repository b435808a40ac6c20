//! Ollama's `/api/chat` and `/api/generate`. Its requests are read as chat messages.

use serde_json::{Value, json};

use super::openai_chat::read_unknown_fields;
use crate::{
    types::json::Fields,
    wire::{Format, Refusal, Transcript, format::with},
};

pub(super) struct Ollama;

impl Format for Ollama {
    fn name(&self) -> &'static str {
        "ollama"
    }

    fn recognises(&self, payload: &Value) -> bool {
        let has_reply = payload.at("message").is_object() || payload.at("response").is_string();
        payload.has("model") && payload.at("done").is_boolean() && has_reply
    }

    fn read(&self, payload: &Value, transcript: &mut Transcript) {
        let message = payload.at("message");
        transcript.note("model", payload.at("model").clone());
        transcript.say("text", message.at("content").as_str().unwrap_or(payload.text("response")));
        for call in message.list("tool_calls") {
            let function = call.at("function");
            transcript.call_for_client(
                call.text("id"),
                function.text("name"),
                function.at("arguments").clone(),
            );
        }
        read_unknown_fields(message, transcript);
        if payload.at("done") == true {
            transcript.end();
        }
    }

    fn error_body(&self, refusal: &Refusal<'_>) -> Option<Value> {
        Some(json!({ "error": refusal.message }))
    }

    fn replace(&self, body: Value, text: &str) -> Option<Value> {
        // `context` and `logprobs` are the reply again, as tokens.
        let reply = if body.has("message") {
            json!({ "message": { "role": "assistant", "content": text } })
        } else {
            json!({ "response": text, "context": null })
        };
        Some(with(with(body, reply), json!({ "logprobs": null })))
    }

    fn end_stream(&self, refusal: &Refusal<'_>) -> Option<String> {
        let model = refusal.note("model").as_str().unwrap_or_default();
        let line = |text: &str| json!({ "model": model, "message": { "role": "assistant", "content": text }, "response": text, "done": false });
        let last = with(line(""), json!({ "done": true, "done_reason": "stop" }));
        Some(format!("{}\n{last}\n", line(refusal.replacement?)))
    }

    // The Python client raises on a blank line.
    fn keep_alive(&self) -> Option<&'static str> {
        Some("{\"message\":{\"role\":\"assistant\",\"content\":\"\"},\"response\":\"\",\"done\":false}\n")
    }
}
