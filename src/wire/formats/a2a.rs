//! A2A 0.3 and 1.0, over JSON-RPC or REST.

use serde_json::{Value, json};

use crate::{
    types::json::{self, Fields},
    wire::{
        Format, Refusal, Transcript,
        format::{data, with},
        part::text_in,
    },
};

/// Outside the range that JSON-RPC and A2A reserve.
const ERROR_CODE: i32 = 422;
const WRAPPERS: [&str; 4] = ["task", "message", "statusUpdate", "artifactUpdate"];

pub(super) struct A2a;

/// The task, message or update inside its envelopes, and the 1.0 key that named it.
fn unwrapped(payload: &Value) -> (&Value, Option<&'static str>) {
    let result = if payload.has("jsonrpc") { payload.at("result") } else { payload };
    let wrapper = WRAPPERS.into_iter().find(|key| result.at(key).is_object());
    (wrapper.map_or(result, |key| result.at(key)), wrapper)
}

impl Format for A2a {
    fn name(&self) -> &'static str {
        "a2a"
    }

    fn recognises(&self, payload: &Value) -> bool {
        let (item, _) = unwrapped(payload);
        let is_task = item.at("status").has("state") && !item.any(&["contextId", "taskId", "kind"]).is_null();
        is_task || item.at("artifact").has("parts") || item.has("parts") && item.has("messageId")
    }

    fn read(&self, payload: &Value, transcript: &mut Transcript) {
        let (item, wrapper) = unwrapped(payload);
        transcript.note(
            "envelope",
            payload.has("jsonrpc").then(|| json!({ "jsonrpc": "2.0", "id": payload.at("id") })).into(),
        );
        transcript.note("v1", (wrapper.is_some() || !item.has("kind")).into());
        if !item.any(&["taskId", "id"]).is_null() {
            transcript.note(
                "task",
                json!({ "taskId": item.any(&["taskId", "id"]), "contextId": item.at("contextId") }),
            );
        }
        let history = item.list("history");
        let turn = history.iter().rposition(|message| !is_agent(message)).map_or(0, |at| at + 1);
        let messages = history.iter().skip(turn).chain([item.at("status").at("message"), item]);
        for message in messages.filter(|message| is_agent(message) && message.has("parts")) {
            let lane = format!("message {}", message.text("messageId"));
            transcript.restate(&lane, &text_of(message));
            transcript.close(&lane);
        }
        for artifact in item.list("artifacts").iter().chain(item.get("artifact")) {
            let lane = artifact.text("artifactId");
            if item.at("append") == true {
                transcript.say(lane, &text_of(artifact))
            } else {
                transcript.restate(lane, &text_of(artifact))
            }
            if item.at("lastChunk") == true || !item.has("artifact") {
                transcript.close(lane);
            }
        }
        let state = item.at("status").text("state").to_ascii_lowercase();
        if !state.is_empty() && !state.ends_with("working") && !state.ends_with("submitted")
            || item.has("parts")
        {
            transcript.end();
        }
    }

    fn read_request(&self, request: &Value, transcript: &mut Transcript) -> bool {
        let message = request.get("params").unwrap_or(request).at("message");
        if message.has("parts") {
            transcript.user(&text_of(message));
        }
        message.has("parts")
    }

    fn error_body(&self, refusal: &Refusal<'_>) -> Option<Value> {
        let error = json!({ "error": { "code": ERROR_CODE, "message": refusal.message } });
        Some(with(error, refusal.note("envelope").clone()))
    }

    fn replace(&self, body: Value, text: &str) -> Option<Value> {
        let (item, wrapper) = unwrapped(&body);
        let is_v1 = wrapper.is_some() || !item.has("kind");
        let status = failed_status("replaced", text, is_v1);
        let item = if item.has("parts") {
            with(item.clone(), json!({ "parts": status.at("message").at("parts") }))
        } else {
            with(item.clone(), json!({ "status": status, "artifacts": null, "history": null }))
        };
        let result = wrapper.map_or_else(|| item.clone(), |key| json!({ key: item }));
        Some(if body.has("jsonrpc") { with(body, json!({ "result": result })) } else { result })
    }

    fn end_stream(&self, refusal: &Refusal<'_>) -> Option<String> {
        let Some(text) = refusal.replacement else { return Some(data(&self.error_body(refusal)?)) };
        let is_v1 = refusal.note("v1") == true;
        let update = json!({ "taskId": refusal.id, "contextId": refusal.id, "status": failed_status(refusal.id, text, is_v1) });
        let update = with(update, refusal.note("task").clone());
        let result = if is_v1 {
            json!({ "statusUpdate": update })
        } else {
            with(update, json!({ "kind": "status-update", "final": true }))
        };
        Some(data(&match refusal.note("envelope") {
            Value::Null => result,
            envelope => with(envelope.clone(), json!({ "result": result })),
        }))
    }
}

fn is_agent(message: &Value) -> bool {
    matches!(message.text("role"), "agent" | "ROLE_AGENT")
}

fn text_of(holder: &Value) -> String {
    let parts = holder.list("parts").iter();
    let texts: Value = parts.map(|part| json::as_text(part.any(&["text", "data"]))).collect();
    text_in(&texts).into_owned()
}

/// A completed state would itself claim success.
fn failed_status(id: &str, text: &str, is_v1: bool) -> Value {
    match is_v1 {
        true => {
            json!({ "state": "TASK_STATE_FAILED", "message": { "messageId": id, "role": "ROLE_AGENT", "parts": [{ "text": text }] } })
        }
        false => json!({
            "state": "failed",
            "message": { "kind": "message", "messageId": id, "role": "agent", "parts": [{ "kind": "text", "text": text }] },
        }),
    }
}
