//! OpenAI Responses.

use serde_json::{Value, json};

use super::openai_chat::error;
use crate::{
    types::json::Fields,
    wire::{
        Format, Refusal, Transcript,
        format::{typed, with},
        part::{Part, text_in},
    },
};

/// The id of a message that the gate has written.
pub(crate) const REPLACED_ID: &str = "msg_replaced";

/// The events that tell of reasoning, or of a call whose item has the same.
const NO_REPLY: [&str; 11] = [
    "reasoning",
    "output_text.annotation",
    "audio.",
    "compaction",
    "mcp_",
    "shell_call",
    "apply_patch_call",
    "code_interpreter_call",
    "web_search_call",
    "file_search_call",
    "image_generation_call",
];

pub(super) struct Responses;

impl Format for Responses {
    fn name(&self) -> &'static str {
        "openai-responses"
    }

    fn recognises(&self, payload: &Value) -> bool {
        matches!(payload.text("object"), "response" | "response.compaction")
            && payload.at("output").is_array()
            || payload.text("type").starts_with("response.")
    }

    fn read(&self, payload: &Value, transcript: &mut Transcript) {
        let index = payload.at("output_index").as_u64().unwrap_or_default();
        let lane = index.to_string();
        let part = || format!("{index}:{}", payload.at("content_index").as_u64().unwrap_or_default());
        match payload.text("type").trim_start_matches("response.") {
            "" => read_output(payload, transcript),
            "created" | "queued" | "in_progress" => {
                let response = payload.at("response");
                if payload.text("type") == "response.created" {
                    transcript.start_response();
                }
                if transcript.noted("head").is_null() {
                    let head = json!({ "id": response.at("id"), "created_at": response.at("created_at"), "model": response.at("model") });
                    transcript.note("head", head);
                    transcript.note("first", payload.at("sequence_number").clone());
                }
                read_output(response, transcript);
            }
            "completed" | "incomplete" | "failed" => {
                read_output(payload.at("response"), transcript);
                transcript.end();
            }
            "output_item.added" => {
                transcript.note("open", json!({ "index": index, "item": payload.at("item") }));
                read_item(payload.at("item"), &lane, transcript);
            }
            "output_item.done" => {
                read_item(payload.at("item"), &lane, transcript);
                transcript.close(&lane);
                ["open", "part"].into_iter().for_each(|key| transcript.note(key, Value::Null));
                transcript.note(&format!("done:{index:08}"), payload.at("item").clone());
            }
            "output_text.delta" | "refusal.delta" => {
                transcript.say_in_part(&lane, &part(), payload.text("delta"))
            }
            "output_text.done" | "refusal.done" => {
                let text = payload.any(&["text", "refusal"]).as_str().unwrap_or_default();
                transcript.restate_part(&lane, &part(), text);
            }
            "content_part.added" | "content_part.done" => {
                if payload.at("part").text("type") != "reasoning_text" {
                    transcript.read_part(&lane, &part(), Part::of(payload.at("part")));
                }
                transcript.note("part", payload.at("content_index").clone());
            }
            "audio.transcript.delta" => transcript.say("audio", payload.text("delta")),
            "audio.delta" => transcript.changes.awaits_verdict = true,
            "function_call_arguments.delta" | "custom_tool_call_input.delta" => {
                transcript.append_arguments(&lane, payload.text("delta"));
            }
            "function_call_arguments.done" | "custom_tool_call_input.done" => {
                transcript.set_arguments(&lane, payload.any(&["arguments", "input"]));
            }
            kind if NO_REPLY.iter().any(|family| kind.starts_with(family)) => {}
            kind if payload.has("delta") => {
                transcript.read_unknown_delta(&format!("{kind}:{index}"), payload.at("delta"))
            }
            kind => transcript.read_unknown(Some(&format!("{kind}:{index}")), payload),
        }
    }

    /// Gemini's Interactions API has the same request, but for some names.
    fn read_request(&self, request: &Value, transcript: &mut Transcript) -> bool {
        let is_item = |item: &Value| item.has("role") || item.has("type");
        let earlier = request.any(&["previous_response_id", "previous_interaction_id", "conversation"]);
        let is_ours = request.list("input").iter().any(is_item)
            || (request.has("model") || !earlier.is_null()) && request.at("input").is_string();
        if !is_ours {
            return false;
        }
        transcript.go_on_from(earlier.as_str().unwrap_or(earlier.text("id")));
        let conversation = request.at("conversation");
        transcript.known_as(conversation.as_str().unwrap_or(conversation.text("id")));
        transcript.system(request.any(&["instructions", "system_instruction"]).as_str().unwrap_or_default());
        let prompt = text_in(request.at("input"));
        if !prompt.is_empty() {
            transcript.user(&prompt);
        }
        transcript.read_history(request.list("input"));
        true
    }

    fn error_body(&self, refusal: &Refusal<'_>) -> Option<Value> {
        Some(json!({ "error": error(refusal) }))
    }

    fn replace(&self, body: Value, text: &str) -> Option<Value> {
        let output = [message(REPLACED_ID, text)];
        let repeated = body.has("output_text").then_some(text);
        Some(with(body, json!({ "output": output, "output_text": repeated, "status": "completed" })))
    }

    fn end_stream(&self, refusal: &Refusal<'_>) -> Option<String> {
        let blank = json!({ "object": "response", "id": refusal.id, "created_at": 0, "model": "", "output": [], "tools": [], "tool_choice": "auto", "parallel_tool_calls": true });
        let response = with(blank, refusal.note("upstream").clone());
        let events = match refusal.replacement {
            Some(text) => replacement(refusal, response, text),
            // The SDKs raise only on the nested `error`.
            None => vec![
                json!({ "type": "error", "code": refusal.code, "message": refusal.message, "param": null, "error": error(refusal) }),
                json!({ "type": "response.failed", "response": with(response, json!({ "status": "failed", "error": error(refusal) })) }),
            ],
        };
        let first =
            refusal.note("first").as_u64().unwrap_or_default().saturating_add(refusal.events_sent as u64);
        let numbered = events
            .into_iter()
            .zip(0..)
            .map(|(event, place)| with(event, json!({ "sequence_number": first.saturating_add(place) })));
        Some(numbered.map(|event| typed(&event)).collect())
    }
}

fn part(text: &str) -> Value {
    json!({ "type": "output_text", "text": text, "annotations": [] })
}

fn message(id: &str, text: &str) -> Value {
    json!({ "type": "message", "id": id, "status": "completed", "role": "assistant", "content": [part(text)] })
}

/// Finishes the open message with `text`, or adds one, so that every event that repeats it agrees.
fn replacement(refusal: &Refusal<'_>, response: Value, text: &str) -> Vec<Value> {
    let mut events = Vec::new();
    if refusal.note("head").is_null() {
        events.push(json!({ "type": "response.created", "response": with(response.clone(), json!({ "status": "in_progress" })) }));
    }
    let mut output: Vec<Value> = refusal.notes("done:").map(|(_, item)| item.clone()).collect();
    let open = refusal.note("open");
    let continues = open.at("item").text("type") == "message";
    if !open.is_null() && !continues {
        let item = with(open.at("item").clone(), json!({ "status": "incomplete" }));
        events.push(
            json!({ "type": "response.output_item.done", "output_index": open.at("index"), "item": item }),
        );
        output.push(item);
    }
    let id = if continues { open.at("item").text("id") } else { REPLACED_ID };
    let index = output.len();
    if !continues {
        let item = with(message(id, ""), json!({ "status": "in_progress", "content": [] }));
        events.push(json!({ "type": "response.output_item.added", "output_index": index, "item": item }));
    }
    let content = if continues { refusal.note("part").as_u64() } else { None };
    let in_part = |event: Value| {
        with(
            event,
            json!({ "item_id": id, "output_index": index, "content_index": content.unwrap_or_default() }),
        )
    };
    if content.is_none() {
        events.push(in_part(json!({ "type": "response.content_part.added", "part": part("") })));
    }
    let sent = match refusal.sent.get(index.to_string().as_str()) {
        Some(sent) if continues => *sent,
        _ => "",
    };
    let whole = format!("{sent}{text}");
    output.push(message(id, &whole));
    let usage = json!({
        "input_tokens": 0, "input_tokens_details": { "cached_tokens": 0 },
        "output_tokens": 0, "output_tokens_details": { "reasoning_tokens": 0 },
        "total_tokens": 0,
    });
    events.extend([
        in_part(json!({ "type": "response.output_text.delta", "delta": text, "logprobs": [] })),
        in_part(json!({ "type": "response.output_text.done", "text": whole, "logprobs": [] })),
        in_part(json!({ "type": "response.content_part.done", "part": part(&whole) })),
        json!({ "type": "response.output_item.done", "output_index": index, "item": message(id, &whole) }),
        json!({ "type": "response.completed", "response": with(response, json!({ "status": "completed", "output": output, "usage": usage })) }),
    ]);
    events
}

fn read_output(response: &Value, transcript: &mut Transcript) {
    if response.at("store") != false {
        transcript.known_as(response.text("id"));
    }
    let is_compaction = response.text("object") == "response.compaction";
    for (item, index) in response.list("output").iter().zip(0_u64..) {
        // Its other items repeat the request's.
        if !is_compaction || item.text("type") == "compaction" {
            read_item(item, &index.to_string(), transcript);
        }
    }
    if response.list("output").is_empty() {
        transcript.assistant(response.text("output_text"));
    }
}

/// Reads an item, which a stream sends up to three times under the same key.
pub(super) fn read_item(item: &Value, key: &str, transcript: &mut Transcript) {
    if item.text("type") != "message" {
        let part = Part::of(item);
        if let Part::Call(call) = &part
            && transcript.keyed_call(key).is_none()
        {
            transcript.run.links.items.push((item.text("id").to_owned(), call.id.to_owned()));
        }
        return transcript.read_part(key, key, part);
    }
    if matches!(item.text("role"), "assistant" | "") {
        for (place, part) in Part::all_of(item.at("content")).enumerate() {
            transcript.read_part(key, &format!("{key}:{place}"), part);
        }
    }
}
