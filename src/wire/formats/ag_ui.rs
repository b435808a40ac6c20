//! AG-UI events. Its requests are read as chat messages.

use std::borrow::Cow;

use serde_json::{Value, json};

use crate::{
    lexicon::terms::name_words,
    types::json::Fields,
    wire::{
        Format, Refusal, Transcript,
        format::data,
        part::text_in,
        tool_use::{ToolResult, ToolUse},
    },
};

const FAMILIES: [&str; 10] = [
    "SUBAGENT_",
    "RUN_",
    "STEP_",
    "TEXT_MESSAGE_",
    "TOOL_CALL_",
    "STATE_",
    "MESSAGES_",
    "REASONING_",
    "THINKING_",
    "ACTIVITY_",
];

pub(super) struct AgUi;

/// Some servers write `RunStarted` for `RUN_STARTED`.
fn kind_of(payload: &Value) -> Cow<'_, str> {
    let kind = payload.text("type");
    let is_pascal_case =
        kind.starts_with(|c: char| c.is_ascii_uppercase()) && kind.contains(|c: char| c.is_ascii_lowercase());
    if is_pascal_case { name_words(kind).join("_").to_ascii_uppercase().into() } else { kind.into() }
}

impl Format for AgUi {
    fn name(&self) -> &'static str {
        "ag-ui"
    }

    fn recognises(&self, payload: &Value) -> bool {
        let kind = &*kind_of(payload);
        matches!(kind, "RAW" | "CUSTOM") || FAMILIES.iter().any(|family| kind.starts_with(family))
    }

    fn read(&self, payload: &Value, transcript: &mut Transcript) {
        // A chunk without an id continues the one before.
        let mut current = |field: &str| {
            if payload.has(field) {
                transcript.note(field, payload.at(field).clone());
            }
            transcript.noted(field).as_str().unwrap_or_default().to_owned()
        };
        let kind = &*kind_of(payload);
        let message = if kind.starts_with("TEXT_") { current("messageId") } else { String::new() };
        let call = current("toolCallId");
        // A service can echo what the user has said.
        if kind.starts_with("TEXT_") && payload.has("role") {
            transcript.note("echo", (payload.text("role") != "assistant").then_some(message.as_str()).into());
        }
        let piece = if *transcript.noted("echo") == message { "" } else { payload.text("delta") };
        match kind {
            "RUN_STARTED" => transcript
                .note("run", json!({ "threadId": payload.at("threadId"), "runId": payload.at("runId") })),
            "TEXT_MESSAGE_START" => transcript.note(&format!("text:{message}"), true.into()),
            "TEXT_MESSAGE_CONTENT" => transcript.say(&message, piece),
            "TEXT_MESSAGE_CHUNK" => {
                close_chunks(Some(&message), transcript);
                transcript.say(&message, piece);
            }
            "TEXT_MESSAGE_END" => {
                transcript.note(&format!("text:{message}"), Value::Null);
                transcript.close(&message);
            }
            "TOOL_CALL_START" | "TOOL_CALL_ARGS" | "TOOL_CALL_CHUNK" => {
                close_chunks(None, transcript);
                transcript.open_call(&call, &call, payload.text("toolCallName"));
                transcript.append_arguments(&call, payload.text("delta"));
            }
            "TOOL_CALL_RESULT" => transcript.result(&call, payload.at("content").clone(), false),
            "MESSAGES_SNAPSHOT" => read_snapshot(payload.list("messages"), transcript),
            "RAW" => transcript.changes.precedes_text = true,
            "CUSTOM" if payload.text("name") == "receipt" => transcript.receipt(payload.at("value")),
            "CUSTOM" | "ACTIVITY_SNAPSHOT" | "ACTIVITY_DELTA" => {
                transcript.read_prose(payload.any(&["value", "content", "patch"]));
            }
            "RUN_FINISHED" | "RUN_ERROR" => {
                transcript.read_prose(payload.at("result"));
                for interrupt in payload.at("outcome").list("interrupts") {
                    transcript.await_approval(interrupt.text("toolCallId"));
                }
                transcript.end();
            }
            _ => {}
        }
        note_what_is_open(payload, transcript);
    }

    fn error_body(&self, refusal: &Refusal<'_>) -> Option<Value> {
        Some(json!({ "error": refusal.message }))
    }

    fn end_stream(&self, refusal: &Refusal<'_>) -> Option<String> {
        let Some(text) = refusal.replacement else {
            return Some(data(
                &json!({ "type": "RUN_ERROR", "message": refusal.message, "code": refusal.code }),
            ));
        };
        let run = |kind: &str| {
            let id = |field: &str| refusal.note("run").at(field).as_str().unwrap_or(refusal.id);
            json!({ "type": kind, "threadId": id("threadId"), "runId": id("runId") })
        };
        let mut events = Vec::from_iter(refusal.note("run").is_null().then(|| run("RUN_STARTED")));
        let mut open: Vec<&str> = refusal.notes("text:").map(|(id, _)| id).collect();
        if open.is_empty() {
            open.push(refusal.id);
            events
                .push(json!({ "type": "TEXT_MESSAGE_START", "messageId": refusal.id, "role": "assistant" }));
        }
        events.push(json!({ "type": "TEXT_MESSAGE_CONTENT", "messageId": open.last(), "delta": text }));
        events.extend(open.iter().map(|id| json!({ "type": "TEXT_MESSAGE_END", "messageId": id })));
        events.extend(refusal.notes("closer:").map(|(_, closer)| closer.clone()));
        events.push(run("RUN_FINISHED"));
        Some(events.iter().map(data).collect())
    }
}

/// Chunks have no end event: the next message or call ends them.
fn close_chunks(next: Option<&str>, transcript: &mut Transcript) {
    if let Some(open) =
        transcript.noted("chunks").as_str().filter(|open| Some(*open) != next).map(str::to_owned)
    {
        transcript.close(&open);
    }
    transcript.note("chunks", next.into());
}

/// A client raises if the run finishes with a call, a step or reasoning still open.
fn note_what_is_open(payload: &Value, transcript: &mut Transcript) {
    const PAIRS: [(&str, &str, &str); 4] = [
        ("TOOL_CALL_START", "TOOL_CALL_END", "toolCallId"),
        ("REASONING_MESSAGE_START", "REASONING_MESSAGE_END", "messageId"),
        ("REASONING_START", "REASONING_END", "messageId"),
        ("STEP_STARTED", "STEP_FINISHED", "stepName"),
    ];
    let kind = &*kind_of(payload);
    for (order, (start, end, field)) in
        PAIRS.into_iter().enumerate().filter(|(_, pair)| kind == pair.0 || kind == pair.1)
    {
        let closer = (kind == start).then(|| json!({ "type": end, field: payload.at(field) }));
        transcript.note(&format!("closer:{order}{}", payload.text(field)), closer.into());
    }
}

/// Only what follows the last user message is this run's reply.
fn read_snapshot(messages: &[Value], transcript: &mut Transcript) {
    let turn = messages.iter().rposition(|message| message.text("role") == "user").map_or(0, |at| at + 1);
    for message in messages.iter().skip(turn) {
        match message.text("role") {
            "assistant" => {
                transcript.restate(message.text("id"), &text_in(message.at("content")));
                transcript.close(message.text("id"));
            }
            "tool" => transcript.put_result(&ToolResult::of(message)),
            _ => {}
        }
        for call in message.list("toolCalls") {
            transcript.put_call(Some(call.text("id")), &ToolUse::of(call), true);
        }
    }
}
