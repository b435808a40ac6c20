//! OpenAI Chat Completions, and the many servers that imitate it.

use serde_json::{Value, json};

use crate::{
    types::json::Fields,
    wire::{
        Format, Refusal, Transcript,
        format::{data, with},
        transcript::text_in,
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
            for message in
                [choice.at("delta"), choice.at("message")].into_iter().filter(|message| !message.is_null())
            {
                transcript.say_in_choice(index, &text_in(message.at("content")));
                transcript.say_in_choice(index, message.at("audio").text("transcript"));
                read_calls(message, index, transcript);
            }
            transcript.say_in_choice(index, choice.text("text"));
            let is_finished = !choice.text("finish_reason").is_empty();
            transcript.note(&format!("open:{index}"), if is_finished { Value::Null } else { index.into() });
            if is_finished {
                transcript.close(&index.to_string());
            }
        }
    }

    fn read_request(&self, request: &Value, transcript: &mut Transcript) -> bool {
        read_messages(request.list("messages"), transcript);
        request.at("messages").is_array()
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
    json!({ "message": refusal.message, "type": "invalid_request_error", "param": null, "code": refusal.code })
}

fn read_calls(message: &Value, choice: u64, transcript: &mut Transcript) {
    let legacy = message.get("function_call").filter(|call| call.is_object());
    for (call, place) in message.list("tool_calls").iter().chain(legacy).zip(0..) {
        let key = format!("{choice}:{}", call.at("index").as_u64().unwrap_or(place));
        let function = call.get("function").or(call.get("custom")).unwrap_or(call);
        transcript.open_call(&key, call.text("id"), function.text("name"));
        transcript.leave_to_client(&key);
        match function.any(&["arguments", "input"]) {
            Value::String(fragment) => transcript.append_arguments(&key, fragment),
            whole => transcript.set_arguments(&key, whole),
        }
    }
}

/// Reads chat messages. Ollama and AG-UI write theirs in the same way, but for some field names.
pub(in crate::wire) fn read_messages(messages: &[Value], transcript: &mut Transcript) {
    for message in messages {
        let role = message.text("role").to_ascii_lowercase();
        if role == "tool" || role == "function" {
            let id = message.any(&["tool_call_id", "toolCallId"]).as_str().unwrap_or_default();
            let tool = message.any(&["tool_name", "name"]).as_str().unwrap_or_default();
            let is_error = message.at("is_error") == true
                || message.text("status") == "error"
                || !message.text("error").is_empty();
            transcript.result_of(id, tool, message.any(&["content", "error"]).clone(), is_error);
            continue;
        }
        transcript.message(&role, &text_in(message.at("content")));
        let calls = message.any(&["tool_calls", "toolCalls"]).as_array().into_iter().flatten();
        for call in calls.chain(message.get("function_call").filter(|call| call.is_object())) {
            let function = call.get("function").or(call.get("custom")).unwrap_or(call);
            transcript.call(
                call.text("id"),
                function.text("name"),
                function.any(&["arguments", "args", "input"]).clone(),
            );
        }
    }
}
