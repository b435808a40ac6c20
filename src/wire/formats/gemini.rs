//! Gemini `generateContent`.

use serde_json::{Value, json};

use crate::{
    types::json::Fields,
    wire::{
        Format, Refusal, Transcript,
        format::{data, with},
        transcript::text_in,
    },
};

const CODE_TOOL: &str = "executableCode";

pub(super) struct GenerateContent;

impl Format for GenerateContent {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn recognises(&self, payload: &Value) -> bool {
        let has_reply =
            |candidate: &Value| candidate.at("content").is_object() || candidate.has("finishReason");
        payload.list("candidates").iter().any(has_reply)
            || payload.has("usageMetadata")
            || payload.has("promptFeedback")
    }

    fn read(&self, payload: &Value, transcript: &mut Transcript) {
        for (candidate, place) in payload.list("candidates").iter().zip(0..) {
            let index = candidate.at("index").as_u64().unwrap_or(place);
            read_parts(candidate.at("content").list("parts"), Some(index), transcript);
            let queries = candidate.at("groundingMetadata").at("webSearchQueries");
            if queries.is_array() {
                transcript.open_call("search", "", "googleSearch");
                transcript.keyed_result("search", candidate.at("groundingMetadata").clone(), false);
            }
            let is_finished = candidate.has("finishReason");
            transcript.note(&format!("open:{index}"), if is_finished { Value::Null } else { index.into() });
            if is_finished {
                transcript.close(&index.to_string());
            }
        }
    }

    fn read_request(&self, request: &Value, transcript: &mut Transcript) -> bool {
        let contents = request.list("contents");
        if !contents.iter().any(|content| content.has("parts")) {
            return false;
        }
        transcript.system(&text_in(request.any(&["systemInstruction", "system_instruction"]).at("parts")));
        for content in contents {
            let is_model = content.text("role") == "model";
            let text = if is_model { String::new() } else { text_in(content.at("parts")) };
            read_parts(content.list("parts"), is_model.then_some(0), transcript);
            transcript.close("0");
            if !text.is_empty() {
                transcript.user(&text);
            }
        }
        true
    }

    fn error_body(&self, refusal: &Refusal<'_>) -> Option<Value> {
        Some(json!({ "error": { "code": 422, "message": refusal.message, "status": "FAILED_PRECONDITION" } }))
    }

    fn replace(&self, body: Value, text: &str) -> Option<Value> {
        Some(with(body, json!({ "candidates": [candidate(&0.into(), text)] })))
    }

    fn end_stream(&self, refusal: &Refusal<'_>) -> Option<String> {
        let Some(text) = refusal.replacement else { return Some(data(&self.error_body(refusal)?)) };
        let mut candidates: Vec<Value> =
            refusal.notes("open:").map(|(_, index)| candidate(index, text)).collect();
        if candidates.is_empty() {
            candidates.push(candidate(&0.into(), text));
        }
        Some(data(&json!({ "candidates": candidates })))
    }

    // The Python SDK raises on an SSE comment.
    fn keep_alive(&self) -> Option<&'static str> {
        Some("data: {\"candidates\":[{\"content\":{\"role\":\"model\",\"parts\":[{\"text\":\"\"}]}}]}\n\n")
    }
}

fn candidate(index: &Value, text: &str) -> Value {
    json!({ "index": index, "content": { "role": "model", "parts": [{ "text": text }] }, "finishReason": "STOP" })
}

/// `choice` is `None` when the text in `parts` is not the model's.
fn read_parts(parts: &[Value], choice: Option<u64>, transcript: &mut Transcript) {
    for part in parts {
        if part.has("text") {
            if let Some(choice) = choice.filter(|_| part.at("thought") != true) {
                transcript.say_in_choice(choice, part.text("text"));
            }
            continue;
        }
        transcript.close(&choice.unwrap_or_default().to_string());
        let (call, response) = (
            part.any(&["functionCall", "function_call"]),
            part.any(&["functionResponse", "function_response"]),
        );
        let (code, run) = (part.at(CODE_TOOL), part.at("codeExecutionResult"));
        if !call.is_null() {
            transcript.call_for_client(call.text("id"), call.text("name"), call.at("args").clone());
        } else if !response.is_null() {
            transcript.result_of(
                response.text("id"),
                response.text("name"),
                response.at("response").clone(),
                false,
            );
        } else if !code.is_null() {
            transcript.call("", CODE_TOOL, code.clone());
        } else if !run.is_null() {
            transcript.result(CODE_TOOL, run.at("output").clone(), run.text("outcome") != "OUTCOME_OK");
        }
    }
}
