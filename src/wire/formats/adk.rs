//! The events of Google's Agent Development Kit, from `/run` and `/run_sse`.

use serde_json::{Value, json};

use crate::{
    types::json::Fields,
    wire::{
        Format, Refusal, Transcript,
        format::{data, with},
        message::{Message, Role},
        part::{Part, text_in},
    },
};

pub(super) struct Events;

impl Format for Events {
    fn name(&self) -> &'static str {
        "adk"
    }

    fn recognises(&self, payload: &Value) -> bool {
        payload.has("author") && !payload.any(&["invocationId", "invocation_id"]).is_null()
    }

    fn read(&self, payload: &Value, transcript: &mut Transcript) {
        let author = payload.text("author");
        let parts = payload.at("content").at("parts");
        if author == "user" {
            return transcript.system(&text_in(parts));
        }
        transcript.note("event", json!({ "author": author, "invocationId": payload.at("invocationId") }));
        // The pieces are followed by an event with all of the text, and with the calls.
        if payload.at("partial") == true {
            return transcript.say(author, &text_in(parts));
        }
        transcript.restate(author, &text_in(parts));
        transcript.close(author);
        for part in Part::all_of(parts) {
            match part {
                Part::Call(call) => {
                    let is_for_client = payload.list("longRunningToolIds").iter().any(|id| id == call.id);
                    transcript.put_call(None, &call, is_for_client);
                }
                Part::Text(_) => {}
                other => transcript.read_parts(author, [other]),
            }
        }
    }

    fn read_request(&self, request: &Value, transcript: &mut Transcript) -> bool {
        let message = request.any(&["newMessage", "new_message"]);
        if message.has("parts") {
            transcript.read_message(Message::in_role(Role::User, message));
        }
        message.has("parts")
    }

    fn error_body(&self, refusal: &Refusal<'_>) -> Option<Value> {
        Some(json!({ "error": refusal.message }))
    }

    fn replace(&self, body: Value, text: &str) -> Option<Value> {
        Some(with(
            body,
            json!({ "content": { "role": "model", "parts": [{ "text": text }] }, "actions": null }),
        ))
    }

    fn end_stream(&self, refusal: &Refusal<'_>) -> Option<String> {
        let event =
            with(json!({ "author": "agent", "invocationId": refusal.id }), refusal.note("event").clone());
        Some(data(&match refusal.replacement {
            Some(text) => self.replace(event, text)?,
            None => self.error_body(refusal)?,
        }))
    }
}
