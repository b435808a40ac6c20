//! Whole parts and messages: those of a reply, and those of the history before it.

use std::sync::Arc;

use serde_json::Value;

use super::Transcript;
use crate::{
    types::{
        Event,
        json::{self, Fields},
    },
    wire::{
        message::{Message, Role},
        part::Part,
        tool_use::{ToolUse, is_prose, without_call_data},
    },
};

const LABELS: [&str; 4] = ["name", "model", "url", "path"];
const HISTORY_LANE: &str = "history";

impl Transcript {
    /// Adds a message from the user.
    pub fn user(&mut self, text: &str) {
        self.calls.batch += 1;
        self.push(Event::User(text.to_owned()));
    }

    pub(in crate::wire) fn system(&mut self, text: &str) {
        if !text.is_empty() {
            self.size += text.len();
            self.push(Event::System(text.to_owned()));
        }
    }

    /// Reads a part of a model's reply, which a stream may send several times under one key.
    pub(in crate::wire) fn read_part(&mut self, lane: &str, key: &str, part: Part<'_>) {
        match part {
            Part::Text(text) => self.restate_part(lane, key, &text),
            other => self.read_other(lane, Some(key), other),
        }
    }

    /// Reads parts of a model's reply that are sent once. The first may go on with a text from an earlier event.
    pub(in crate::wire) fn read_parts<'a>(&mut self, lane: &str, parts: impl IntoIterator<Item = Part<'a>>) {
        for (place, part) in parts.into_iter().enumerate() {
            match part {
                Part::Text(text) if place == 0 => self.say(lane, &text),
                Part::Text(text) => self.say_next_part(lane, &text),
                Part::Silent => {}
                other => self.read_other(lane, None, other),
            }
        }
    }

    fn read_other(&mut self, lane: &str, key: Option<&str>, part: Part<'_>) {
        self.close(lane);
        match part {
            Part::Call(call) => self.put_call(key, &call, true),
            Part::Result(result) => self.put_result(&result),
            Part::Summary(summary) if !summary.is_empty() => {
                self.size += summary.len();
                self.run.links.summaries.push(summary.to_owned());
            }
            Part::Unknown(value) => self.read_unknown(key, value),
            _ => {}
        }
    }

    /// A part or an event that no SDK had when this was written. Whatever in it looks like a call is taken for one,
    /// and the rest for something that the user reads.
    pub(in crate::wire) fn read_unknown(&mut self, key: Option<&str>, value: &Value) {
        self.read_prose(&without_call_data(value));
        for (place, call) in ToolUse::found_in(value).iter().enumerate() {
            let own_key = key.map(|key| if place == 0 { key.to_owned() } else { format!("{key}/{place}") });
            self.put_call(own_key.as_deref(), call, true);
        }
    }

    /// Takes every sentence in `value` for part of the reply, but not the names of things.
    pub(in crate::wire) fn read_prose(&mut self, value: &Value) {
        json::walk(value, "", &mut |field, text| {
            let is_label = LABELS.iter().any(|label| field.to_ascii_lowercase().ends_with(label));
            if let Some(text) = text.as_str().filter(|text| is_prose(text) && !is_label) {
                self.assistant(text);
            }
        });
    }

    /// Like [`Self::read_unknown`], for a piece of a text.
    pub(in crate::wire) fn read_unknown_delta(&mut self, key: &str, delta: &Value) {
        if !ToolUse::found_in(delta).is_empty() {
            return self.read_unknown(Some(key), delta);
        }
        json::walk(delta, "", &mut |field, piece| {
            if field != "type" && !field.ends_with("id") {
                self.say(&format!("{key}/{field}"), piece.as_str().unwrap_or_default());
            }
        });
    }

    pub(in crate::wire) fn read_message(&mut self, message: Message<'_>) {
        let is_assistants = message.role == Some(Role::Assistant);
        let has_results = message.has_results();
        self.calls.batch += usize::from(is_assistants);
        let mut texts = Vec::new();
        for part in message.parts {
            if !matches!(part, Part::Text(_)) {
                self.close(HISTORY_LANE);
            }
            match part {
                Part::Text(text) if is_assistants => self.say_next_part(HISTORY_LANE, &text),
                Part::Text(text) => texts.push(text),
                Part::Instructions(text) => self.system(text),
                Part::Call(call) => self.put_call(None, &call, false),
                Part::Result(result) => self.put_result(&result),
                Part::Summary(name) => self.go_on_from(name),
                Part::Reference(name) => drop(self.recall(name)),
                Part::Unknown(value) if value.text("type") == "data-receipt" => {
                    self.receipt(value.at("data"))
                }
                Part::Unknown(value) if is_assistants => self.read_prose(value),
                Part::Unknown(value) => texts.push(json::strings(value).join(" ").into()),
                Part::Silent => {}
            }
        }
        match message.role {
            // Text beside results is a note on them, and the user's turn goes on.
            Some(Role::User) if !has_results => self.user(&texts.join("\n")),
            _ => self.system(&texts.join("\n")),
        }
        self.close_all();
    }

    /// Adds the conversation that the model's server keeps under this name.
    pub(in crate::wire) fn go_on_from(&mut self, name: &str) {
        if !name.is_empty() && !self.recall(name) {
            self.run.links.is_cut = true;
        }
    }

    fn recall(&mut self, name: &str) -> bool {
        self.has_recalled = true;
        let Some(earlier) = self.memory.as_ref().and_then(|memory| memory.recall(name)) else { return false };
        self.run.links.is_cut |= earlier.links.is_cut;
        self.run.receipts.extend_from_slice(&earlier.receipts);
        let is_new = |event: &&Event| event.as_call().is_none_or(|call| !self.has_call(&call.id));
        for event in earlier.events.iter().filter(is_new).collect::<Vec<_>>() {
            match event {
                Event::Call(call) => self.request(Arc::clone(call)),
                other => self.push(other.clone()),
            };
        }
        // Its answers are texts already.
        self.calls.searched = self.run.events.len();
        true
    }
}
