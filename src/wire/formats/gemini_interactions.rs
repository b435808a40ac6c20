//! Gemini's Interactions API. Its requests are read like those of the Responses API.

use serde_json::{Value, json};

use crate::{
    types::json::Fields,
    wire::{
        Format, Refusal, Transcript,
        format::{data, with},
        part::Part,
        tool_use::ToolResult,
    },
};

pub(super) struct Interactions;

impl Format for Interactions {
    fn name(&self) -> &'static str {
        "gemini-interactions"
    }

    fn recognises(&self, payload: &Value) -> bool {
        let kind = payload.text("event_type");
        let is_step = |step: &Value| matches!(step.text("type"), "model_output" | "function_call");
        kind.starts_with("interaction.")
            || kind.starts_with("step.") && payload.has("index")
            || payload.has("status") && payload.list("steps").iter().any(is_step)
    }

    fn read(&self, payload: &Value, transcript: &mut Transcript) {
        let key = payload.at("index").to_string();
        match payload.text("event_type") {
            "" => read_interaction(payload, transcript),
            "step.start" => {
                let step = payload.at("step");
                transcript.note("step", json!({ "index": payload.at("index"), "type": step.at("type"), "call_id": step.at("call_id") }));
                // A result's content comes in the step's deltas.
                if !step.text("type").ends_with("_result") || step.has("result") {
                    read_step(step, &key, transcript);
                }
            }
            "step.delta" => read_delta(payload.at("delta"), &key, transcript),
            "step.stop" => transcript.close(&key),
            "interaction.completed" => {
                read_interaction(payload.at("interaction"), transcript);
                transcript.end();
            }
            kind if kind.starts_with("interaction.") => {
                read_interaction(payload.at("interaction"), transcript)
            }
            _ => transcript.read_unknown(None, payload),
        }
    }

    fn error_body(&self, refusal: &Refusal<'_>) -> Option<Value> {
        Some(json!({ "error": { "code": refusal.code, "message": refusal.message } }))
    }

    fn replace(&self, body: Value, text: &str) -> Option<Value> {
        let step = json!({ "type": "model_output", "content": [{ "type": "text", "text": text }] });
        Some(with(body, json!({ "steps": [step], "status": "completed", "output_text": null })))
    }

    fn end_stream(&self, refusal: &Refusal<'_>) -> Option<String> {
        let events = match refusal.replacement {
            None => vec![with(self.error_body(refusal)?, json!({ "event_type": "error" }))],
            Some(text) => {
                let index =
                    refusal.note("step").at("index").as_u64().map_or(0, |last| last.saturating_add(1));
                vec![
                    json!({ "event_type": "step.start", "index": index, "step": { "type": "model_output" } }),
                    json!({ "event_type": "step.delta", "index": index, "delta": { "type": "text", "text": text } }),
                    json!({ "event_type": "step.stop", "index": index }),
                    json!({ "event_type": "interaction.completed", "interaction": { "id": refusal.id, "status": "completed" } }),
                ]
            }
        };
        Some(
            events
                .iter()
                .map(|event| format!("event: {}\n{}", event.text("event_type"), data(event)))
                .collect(),
        )
    }
}

fn read_interaction(interaction: &Value, transcript: &mut Transcript) {
    transcript.known_as(interaction.text("id"));
    let steps = interaction.list("steps");
    let turn = steps.iter().rposition(|step| step.text("type") == "user_input").map_or(0, |at| at + 1);
    if transcript.run.events.is_empty() {
        transcript.unshown(|transcript| transcript.read_history(steps.get(..turn).unwrap_or_default()));
    }
    for (index, step) in steps.iter().enumerate().skip(turn) {
        read_step(step, &index.to_string(), transcript);
    }
}

fn read_step(step: &Value, key: &str, transcript: &mut Transcript) {
    match step.text("type") {
        "model_output" => {
            for (place, part) in Part::all_of(step.at("content")).enumerate() {
                transcript.read_part(key, &format!("{key}:{place}"), part);
            }
        }
        "user_input" | "system_input" => {}
        _ => transcript.read_part(key, key, Part::of(step)),
    }
}

/// A delta has no id, so its step says which call it is about.
fn read_delta(delta: &Value, key: &str, transcript: &mut Transcript) {
    let step = transcript.noted("step").clone();
    match delta.text("type") {
        _ if matches!(step.text("type"), "user_input" | "system_input" | "thought") => {}
        "text" => transcript.say_in_part(key, &format!("{key}:0"), delta.text("text")),
        "arguments_delta" => transcript.append_arguments(key, delta.text("arguments")),
        "audio" => transcript.changes.awaits_verdict = true,
        kind if kind.ends_with("_result") => {
            transcript.put_result(&ToolResult { id: step.text("call_id"), ..ToolResult::of(delta) });
        }
        kind if kind.starts_with("thought") || kind.ends_with("annotation_delta") => {}
        _ => match Part::of(delta) {
            Part::Unknown(_) => transcript.read_unknown_delta(key, delta),
            part => transcript.read_part(key, key, part),
        },
    }
}
