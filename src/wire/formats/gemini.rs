//! Gemini `generateContent`.

use serde_json::{Value, json};

use crate::{
    types::json::Fields,
    wire::{
        Format, Refusal, Transcript,
        format::{data, with},
        message::{Message, Role},
        part::{Part, text_in},
        tool_use::{Ending, ToolResult, ToolUse},
    },
};

/// No tool's arguments are nested deeper.
const MAX_PATH: usize = 32;

pub(super) struct GenerateContent;

/// Gemini CLI's service puts each request and response under one more key.
fn unwrapped<'a>(payload: &'a Value, key: &str) -> &'a Value {
    payload.get(key).filter(|inner| inner.is_object()).unwrap_or(payload)
}

impl Format for GenerateContent {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn recognises(&self, payload: &Value) -> bool {
        let payload = unwrapped(payload, "response");
        let has_reply =
            |candidate: &Value| candidate.at("content").is_object() || candidate.has("finishReason");
        payload.list("candidates").iter().any(has_reply)
            || payload.has("usageMetadata")
            || payload.has("promptFeedback")
    }

    fn read(&self, payload: &Value, transcript: &mut Transcript) {
        transcript.note("envelope", payload.at("response").is_object().into());
        for (candidate, place) in unwrapped(payload, "response").list("candidates").iter().zip(0..) {
            let index = candidate.at("index").as_u64().unwrap_or(place);
            transcript
                .in_choice(index, |transcript| read_candidate(candidate, &index.to_string(), transcript));
            let is_finished = candidate.has("finishReason");
            transcript.note(&format!("open:{index}"), if is_finished { Value::Null } else { index.into() });
            if is_finished {
                transcript.close(&index.to_string());
            }
        }
    }

    fn read_request(&self, request: &Value, transcript: &mut Transcript) -> bool {
        let request = unwrapped(request, "request");
        let contents = request.list("contents");
        if !contents.iter().any(|content| content.has("parts")) {
            return false;
        }
        transcript.system(&text_in(request.any(&["systemInstruction", "system_instruction"]).at("parts")));
        transcript.read_history_with(contents, |content| {
            Some(Message::in_role(Role::named(content.text("role")).unwrap_or(Role::User), content))
        });
        true
    }

    fn error_body(&self, refusal: &Refusal<'_>) -> Option<Value> {
        Some(json!({ "error": { "code": 422, "message": refusal.message, "status": "FAILED_PRECONDITION" } }))
    }

    fn replace(&self, body: Value, text: &str) -> Option<Value> {
        let replaced =
            with(unwrapped(&body, "response").clone(), json!({ "candidates": [candidate(&0.into(), text)] }));
        Some(if body.at("response").is_object() {
            with(body, json!({ "response": replaced }))
        } else {
            replaced
        })
    }

    fn end_stream(&self, refusal: &Refusal<'_>) -> Option<String> {
        let Some(text) = refusal.replacement else { return Some(data(&self.error_body(refusal)?)) };
        let mut candidates: Vec<Value> =
            refusal.notes("open:").map(|(_, index)| candidate(index, text)).collect();
        if candidates.is_empty() {
            candidates.push(candidate(&0.into(), text));
        }
        let chunk = json!({ "candidates": candidates });
        Some(data(&if refusal.note("envelope") == true { json!({ "response": chunk }) } else { chunk }))
    }

    // The Python SDK raises on an SSE comment.
    fn keep_alive(&self) -> Option<&'static str> {
        Some("data: {\"candidates\":[{\"content\":{\"role\":\"model\",\"parts\":[{\"text\":\"\"}]}}]}\n\n")
    }
}

fn candidate(index: &Value, text: &str) -> Value {
    json!({ "index": index, "content": { "role": "model", "parts": [{ "text": text }] }, "finishReason": "STOP" })
}

fn read_candidate(candidate: &Value, lane: &str, transcript: &mut Transcript) {
    let mut whole = Vec::new();
    for part in candidate.at("content").list("parts") {
        transcript.changes.awaits_verdict |= part.at("inlineData").text("mimeType").starts_with("audio/");
        let call = part.at("functionCall");
        if call.has("willContinue") || call.has("partialArgs") || call.is_object() && !call.has("name") {
            transcript.read_parts(lane, whole.drain(..));
            read_piece_of_call(call, lane, transcript);
        } else {
            whole.push(Part::of(part));
        }
    }
    transcript.read_parts(lane, whole);
    // A search shows only in what it found.
    let grounding = candidate.at("groundingMetadata");
    let has_files = grounding.list("groundingChunks").iter().any(|chunk| chunk.has("retrievedContext"));
    let searches = [
        ("googleSearch", grounding, grounding.has("webSearchQueries")),
        ("fileSearch", grounding, has_files),
        (
            "fetchUrl",
            candidate.at("urlContextMetadata"),
            candidate.at("urlContextMetadata").has("urlMetadata"),
        ),
    ];
    for (tool, content, _) in searches.into_iter().filter(|(.., has_run)| *has_run) {
        let result = Some(ToolResult { id: "", tool, content, ending: Ending::Returned });
        transcript.put_call(Some(tool), &ToolUse { tool, result, ..ToolUse::of(&Value::Null) }, false);
    }
}

/// Only the first piece has the name. The others each give the value, or more of the text, at a JSON path.
fn read_piece_of_call(piece: &Value, lane: &str, transcript: &mut Transcript) {
    if piece.has("name") {
        transcript.close(lane);
        transcript.close_call(lane);
    }
    transcript.open_call(lane, piece.text("id"), piece.text("name"));
    transcript.set_arguments(lane, piece.at("args"));
    for partial in piece.list("partialArgs") {
        let value = partial.any(&["stringValue", "numberValue", "boolValue"]);
        transcript.size += crate::types::json::weight(partial);
        let Some(call) = transcript.keyed_call(lane) else { return };
        match (place_at(&mut call.arguments, partial.text("jsonPath")), value) {
            (Some(Value::String(so_far)), Value::String(more)) => so_far.push_str(more),
            (Some(place), value) => *place = value.clone(),
            (None, _) => {}
        }
    }
}

/// The place that a path such as `$.items[0].id` names, which is made if it is not there.
fn place_at<'a>(mut place: &'a mut Value, path: &str) -> Option<&'a mut Value> {
    let steps = path.trim_start_matches('$').split(['.', '[']).filter(|step| !step.is_empty());
    for step in steps.take(MAX_PATH) {
        let index = step.strip_suffix(']').and_then(|index| index.parse::<usize>().ok());
        if place.is_null() {
            *place = if index.is_some() { json!([]) } else { json!({}) };
        }
        place = match index {
            Some(index) => {
                let items = place.as_array_mut()?;
                let index = index.min(items.len());
                items.resize(items.len().max(index + 1), Value::Null);
                items.get_mut(index)?
            }
            None => place.as_object_mut()?.entry(step.trim_matches(['\'', '"', ']'])).or_insert(Value::Null),
        };
    }
    Some(place)
}
