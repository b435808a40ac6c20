//! OpenAI Chat Completions, and the many servers that imitate it.

use serde_json::{Value, json};

use crate::{
    types::{
        Call,
        json::{self, Fields},
    },
    wire::{
        Format, Refusal, Transcript,
        format::{data, with},
        part::{Part, text_in},
        tool_use::ToolUse,
    },
};

pub(super) struct Chat;

impl Format for Chat {
    fn name(&self) -> &'static str {
        "openai-chat"
    }

    fn recognises(&self, payload: &Value) -> bool {
        let has_reply = |choice: &Value| !choice.any(&["message", "delta", "finish_reason"]).is_null();
        payload.at("choices").is_array() && payload.text("object").contains("completion")
            || payload.list("choices").iter().any(has_reply)
    }

    fn read(&self, payload: &Value, transcript: &mut Transcript) {
        if transcript.noted("head").text("id").is_empty() {
            transcript.note("head", json!({ "id": payload.at("id"), "created": payload.at("created"), "model": payload.at("model") }));
        }
        for (choice, place) in payload.list("choices").iter().zip(0..) {
            let index = choice.at("index").as_u64().unwrap_or(place);
            let lane = index.to_string();
            transcript.in_choice(index, |transcript| {
                for message in [choice.at("delta"), choice.at("message")] {
                    read_message(message, &lane, transcript);
                }
                transcript.say(&lane, choice.text("text"));
            });
            let is_finished = !choice.text("finish_reason").is_empty();
            transcript.note(&format!("open:{index}"), if is_finished { Value::Null } else { index.into() });
            if is_finished {
                transcript.close(&lane);
            }
        }
    }

    /// Anthropic, Bedrock, Cohere, Ollama, Vercel and AG-UI have such a list too.
    fn read_request(&self, request: &Value, transcript: &mut Transcript) -> bool {
        let Some(messages) = request.at("messages").as_array() else { return false };
        transcript.system(&text_in(request.any(&["system", "system_prompt"])));
        transcript.read_history(messages);
        true
    }

    fn error_body(&self, refusal: &Refusal<'_>) -> Option<Value> {
        Some(json!({ "error": error(refusal) }))
    }

    fn replace(&self, body: Value, text: &str) -> Option<Value> {
        let message = json!({ "role": "assistant", "content": text });
        let choice =
            |index| json!({ "index": index, "message": message, "logprobs": null, "finish_reason": "stop" });
        let choices: Vec<Value> = (0..body.list("choices").len()).map(choice).collect();
        Some(with(body, json!({ "choices": choices })))
    }

    fn end_stream(&self, refusal: &Refusal<'_>) -> Option<String> {
        let Some(text) = refusal.replacement else { return Some(data(&self.error_body(refusal)?)) };
        let head =
            with(json!({ "id": refusal.id, "created": 0, "model": "" }), refusal.note("upstream").clone());
        let mut open: Vec<Value> = refusal.notes("open:").map(|(_, index)| index.clone()).collect();
        if open.is_empty() {
            open.push(0.into());
        }
        let chunk = |delta: Value, finish: Value| {
            let choice = |index: &Value| json!({ "index": index, "delta": delta, "finish_reason": finish });
            let choices: Vec<Value> = open.iter().map(choice).collect();
            data(&with(head.clone(), json!({ "object": "chat.completion.chunk", "choices": choices })))
        };
        // Some clients join repeated strings, the role among them.
        let role = refusal.note("head").is_null().then_some("assistant");
        let delta = with(json!({ "content": text }), json!({ "role": role }));
        Some(
            [chunk(delta, Value::Null), chunk(json!({}), "stop".into()), "data: [DONE]\n\n".to_owned()]
                .concat(),
        )
    }
}

pub(super) fn error(refusal: &Refusal<'_>) -> Value {
    json!({
        "message": refusal.message,
        "type": "invalid_request_error",
        "param": null,
        "code": refusal.code,
        "help": refusal.help(),
    })
}

fn read_message(message: &Value, lane: &str, transcript: &mut Transcript) {
    transcript.read_parts(lane, Part::all_of(message.at("content")));
    transcript.say(lane, message.text("refusal"));
    transcript.say(lane, message.at("audio").text("transcript"));
    transcript.changes.awaits_verdict |= message.at("audio").has("data");
    let legacy = message.get("function_call").filter(|call| call.is_object());
    for (call, place) in message.list("tool_calls").iter().chain(legacy).zip(0..) {
        let key = format!("{lane}:{}", call.at("index").as_u64().unwrap_or(place));
        read_piece_of_call(&key, &ToolUse::of(call), transcript);
    }
    read_unknown_fields(message, transcript);
}

pub(super) fn read_unknown_fields(message: &Value, transcript: &mut Transcript) {
    for (name, field) in message.as_object().into_iter().flatten().filter(|(name, _)| !is_known(name)) {
        match field {
            Value::String(piece) if !piece.contains(' ') && transcript.text_of(name).is_empty() => {
                transcript.unshown(|transcript| transcript.say(name, piece));
            }
            Value::String(piece) => transcript.say(name, piece),
            other => transcript.read_unknown(None, other),
        }
    }
}

/// Vendors add reasoning and sources under names of their own.
fn is_known(field: &str) -> bool {
    const READ: [&str; 7] = ["role", "name", "content", "refusal", "audio", "tool_calls", "function_call"];
    const NO_REPLY: [&str; 9] =
        ["reason", "think", "annotation", "citation", "context", "image", "provider", "extra", "executed"];
    READ.contains(&field) || NO_REPLY.iter().any(|word| field.contains(word))
}

pub(super) fn read_piece_of_call(key: &str, piece: &ToolUse<'_>, transcript: &mut Transcript) {
    match transcript.keyed_call(key) {
        Some(call) if starts_another(call, piece) => transcript.close_call(key),
        // The SDKs join the pieces of a name too. Some servers repeat it whole.
        Some(call) if call.tool != piece.tool => call.tool.push_str(piece.tool),
        _ => {}
    }
    transcript.open_call(key, piece.id, piece.tool);
    match &*piece.arguments {
        Value::String(fragment) => transcript.append_arguments(key, fragment),
        whole => transcript.set_arguments(key, whole),
    }
}

/// Some servers give every call the index 0, or none.
fn starts_another(call: &Call, piece: &ToolUse<'_>) -> bool {
    let is_complete = || match &call.arguments {
        Value::String(text) => json::parse(text).is_ok(),
        other => !other.is_null(),
    };
    let has_another_id = !piece.id.is_empty() && !call.id.is_empty() && piece.id != call.id;
    let has_arguments = !piece.arguments.is_null() && *piece.arguments != "";
    !piece.tool.is_empty() && (has_another_id || has_arguments && is_complete())
}
