//! Anthropic Messages.

use serde_json::{Value, json};

use crate::{
    types::json::Fields,
    wire::{
        Format, Refusal, Transcript,
        format::{typed, with},
        transcript::text_in,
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
            "message" => read_blocks(payload.list("content"), transcript),
            "message_start" => {
                let message = payload.at("message");
                transcript.note("head", json!({ "id": message.at("id"), "model": message.at("model") }));
                read_blocks(payload.at("message").list("content"), transcript);
            }
            "content_block_start" => {
                let block = payload.at("content_block");
                transcript.note("open", block.at("type").clone());
                transcript.note("index", index.into());
                read_block(block, &index.to_string(), transcript);
            }
            "content_block_delta" => {
                transcript.say(LANE, payload.at("delta").text("text"));
                transcript.append_arguments(&index.to_string(), payload.at("delta").text("partial_json"));
            }
            "content_block_stop" => transcript.note("open", Value::Null),
            _ => transcript.end(),
        }
    }

    fn read_request(&self, request: &Value, transcript: &mut Transcript) -> bool {
        let messages = request.list("messages");
        let is_tool_block =
            |block: &Value| block.text("type").ends_with("tool_use") || block.has("tool_use_id");
        let has_blocks = messages.iter().flat_map(|message| message.list("content")).any(is_tool_block);
        let is_other = |message: &Value| {
            !matches!(message.text("role"), "user" | "assistant") || !message.has("content")
        };
        if !has_blocks && (!request.has("system") || messages.is_empty() || messages.iter().any(is_other)) {
            return false;
        }
        transcript.system(&text_in(request.at("system")));
        for (at, message) in messages.iter().enumerate() {
            let blocks = message.list("content");
            // Text beside tool results is a note on them, and the user's turn goes on.
            match (message.text("role"), blocks.iter().any(is_tool_block)) {
                (role, false) => transcript.message(role, &text_in(message.at("content"))),
                ("user", true) => transcript.system(&text_in(message.at("content"))),
                _ => {}
            }
            let is_wanted = |block: &&Value| is_tool_block(block) || message.text("role") != "user";
            for (place, block) in
                blocks.iter().filter(is_wanted).enumerate().filter(|_| blocks.iter().any(is_tool_block))
            {
                read_block(block, &format!("{at}:{place}"), transcript);
            }
            transcript.close(LANE);
        }
        true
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
        let (open, last) = (refusal.note("open"), refusal.note("index").as_u64());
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

fn read_blocks(blocks: &[Value], transcript: &mut Transcript) {
    blocks.iter().enumerate().for_each(|(index, block)| read_block(block, &index.to_string(), transcript));
}

fn read_block(block: &Value, key: &str, transcript: &mut Transcript) {
    let kind = block.text("type");
    if kind == "text" {
        return transcript.say(LANE, block.text("text"));
    }
    transcript.close(LANE);
    if kind.ends_with("tool_use") {
        transcript.open_call(key, block.text("id"), block.text("name"));
        transcript.set_arguments(key, block.at("input"));
        if kind == "tool_use" {
            transcript.leave_to_client(key);
        }
        if let Some(call) = transcript.keyed_call(key) {
            call.server = block.at("server_name").as_str().map(str::to_owned);
        }
    } else if kind.ends_with("tool_result") {
        let content = block.at("content");
        let exited_badly = content.at("return_code").as_i64().is_some_and(|code| code != 0);
        let is_error =
            block.at("is_error") == true || content.text("type").ends_with("_error") || exited_badly;
        transcript.result(block.text("tool_use_id"), content.clone(), is_error);
    }
}
