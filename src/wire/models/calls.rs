//! Takes calls out of a model's response, or gives them other arguments.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use super::{
    Encoding, ModelApi,
    payloads::{list_at, rewrite, set_at},
};
use crate::{
    types::{Event, Run, json::Fields},
    wire::{Decoder, part::Part},
};

/// What becomes of one call that a model asks its client to make.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum CallEdit {
    Keep,
    Drop,
    Arguments(Value),
}

impl CallEdit {
    /// `reply` with these edits, one for each call that it asks for.
    pub(crate) fn apply_all(edits: &[Self], reply: &Run) -> Run {
        let mut edited = reply.clone();
        let mut edits = edits.iter();
        edited.events.retain_mut(|event| {
            let Event::Call(call) = event else { return true };
            if !call.left_to_client {
                return true;
            }
            let edit = edits.next();
            if let Some(Self::Arguments(arguments)) = edit {
                Arc::make_mut(call).arguments = arguments.clone();
            }
            edit != Some(&Self::Drop)
        });
        edited
    }
}

impl Encoding {
    /// `body` with one edit for each call that it asks for. `None` unless it then reads as it should.
    pub(crate) fn edit_calls(self, body: &str, edits: &[CallEdit]) -> Option<String> {
        let mut editor = Editor { edits, seen: BTreeMap::new(), opened: BTreeSet::new(), signature: None };
        let edited = rewrite(body, self.framing, |payloads| {
            for payload in payloads {
                match self.api {
                    ModelApi::Chat => editor.chat(payload),
                    ModelApi::Responses => editor.responses(payload),
                    ModelApi::Anthropic => editor.anthropic(payload),
                    ModelApi::Gemini => editor.gemini(payload),
                    ModelApi::Ollama => editor.ollama(payload),
                    ModelApi::Converse => editor.converse(payload),
                }
            }
        })?;
        let expected = CallEdit::apply_all(edits, &self.read(body)?);
        requests(&self.read(&edited)?).eq(requests(&expected)).then_some(edited)
    }

    fn read(self, body: &str) -> Option<Run> {
        let mut decoder = Decoder::new(&Arc::default(), self.framing);
        decoder.read_body(body.as_bytes(), false).ok()?;
        Some(decoder.transcript.into_run())
    }
}

fn requests(reply: &Run) -> impl Iterator<Item = (&str, &Value)> {
    reply.calls().filter(|call| call.left_to_client).map(|call| (call.tool.as_str(), &call.arguments))
}

/// Where a call stands in its response: its choice, and its index there.
type Place = (u64, u64);

struct Editor<'a> {
    edits: &'a [CallEdit],
    /// The edit of each call so far. A stream mentions one call in many events.
    seen: BTreeMap<Place, &'a CallEdit>,
    /// The streamed calls whose new arguments have been written.
    opened: BTreeSet<Place>,
    /// The thought signature of a Gemini call that has been dropped.
    signature: Option<Value>,
}

impl<'a> Editor<'a> {
    fn edit_of(&mut self, place: Place) -> &'a CallEdit {
        let next = self.edits.get(self.seen.len()).unwrap_or(&CallEdit::Keep);
        self.seen.entry(place).or_insert(next)
    }

    /// Clients put each piece at its index in a list, so there must be no gaps.
    fn new_index(&self, (choice, index): Place) -> u64 {
        let before = self.seen.range((choice, 0)..(choice, index));
        index - before.filter(|(_, edit)| ***edit == CallEdit::Drop).count() as u64
    }

    /// The first piece of a streamed call carries all of its new arguments, and the others nothing.
    fn piece_of(&mut self, place: Place, arguments: &Value) -> String {
        if self.opened.insert(place) { arguments.to_string() } else { String::new() }
    }

    /// Edits the calls in a list that has each of them whole.
    fn edit_list(&mut self, items: &mut Vec<Value>, set: fn(&mut Value, &Value)) {
        let mut indexes = 0..;
        items.retain_mut(|item| {
            let index = indexes.next().unwrap_or_default();
            !is_call(item) || apply(self.edit_of((0, index)), item, set)
        });
    }

    /// For formats that send each call once, and give it no index.
    fn edit_next(&mut self, call: &mut Value, set: fn(&mut Value, &Value)) -> bool {
        apply(self.edit_of((0, self.seen.len() as u64)), call, set)
    }

    fn chat(&mut self, payload: &mut Value) {
        for (choice, place) in list_at(payload, "/choices").into_iter().flatten().zip(0..) {
            let number = choice.at("index").as_u64().unwrap_or(place);
            let calls = if choice.has("delta") { "/delta/tool_calls" } else { "/message/tool_calls" };
            let (Some(calls), mut indexes) = (list_at(choice, calls), 0..) else { continue };
            calls.retain_mut(|call| {
                let place = (number, call.at("index").as_u64().or(indexes.next()).unwrap_or_default());
                let edit = self.edit_of(place);
                set_at(call, "/index", self.new_index(place));
                if let CallEdit::Arguments(arguments) = edit {
                    set_at(call, "/function/arguments", self.piece_of(place, arguments));
                }
                *edit != CallEdit::Drop
            });
        }
    }

    fn responses(&mut self, payload: &mut Value) {
        let set = |item: &mut Value, arguments: &Value| set_at(item, "/arguments", arguments.to_string());
        for output in ["/output", "/response/output"] {
            list_at(payload, output).into_iter().for_each(|items| self.edit_list(items, set));
        }
        let Some(place) = payload.at("output_index").as_u64().map(|index| (0, index)) else { return };
        if is_call(payload.at("item")) {
            self.edit_of(place);
        }
        set_at(payload, "/output_index", self.new_index(place));
        match self.seen.get(&place) {
            Some(CallEdit::Drop) => *payload = Value::Null,
            Some(CallEdit::Arguments(_)) if payload.has("delta") => *payload = Value::Null,
            Some(CallEdit::Arguments(arguments)) => {
                set(payload, arguments);
                payload.get_mut("item").into_iter().for_each(|item| set(item, arguments));
            }
            _ => {}
        }
    }

    fn anthropic(&mut self, payload: &mut Value) {
        let set = |block: &mut Value, arguments: &Value| set_at(block, "/input", arguments.clone());
        list_at(payload, "/content").into_iter().for_each(|blocks| self.edit_list(blocks, set));
        let Some(place) = payload.at("index").as_u64().map(|index| (0, index)) else { return };
        if is_call(payload.at("content_block")) {
            self.edit_of(place);
        }
        set_at(payload, "/index", self.new_index(place));
        match self.seen.get(&place).copied() {
            Some(CallEdit::Drop) => *payload = Value::Null,
            Some(CallEdit::Arguments(arguments)) if payload.has("delta") => {
                set_at(payload, "/delta/partial_json", self.piece_of(place, arguments));
            }
            _ => {}
        }
    }

    fn converse(&mut self, payload: &mut Value) {
        let set = |block: &mut Value, arguments: &Value| set_at(block, "/toolUse/input", arguments.clone());
        if let Some(blocks) = list_at(payload, "/output/message/content") {
            self.edit_list(blocks, set);
        }
        let mut events = payload.as_object_mut().into_iter().flat_map(|fields| fields.values_mut());
        let Some(event) = events.find(|event| event.has("contentBlockIndex")) else { return };
        let place = (0, event.at("contentBlockIndex").as_u64().unwrap_or_default());
        if is_call(event.at("start")) {
            self.edit_of(place);
        }
        set_at(event, "/contentBlockIndex", self.new_index(place));
        match self.seen.get(&place).copied() {
            Some(CallEdit::Drop) => *payload = Value::Null,
            Some(CallEdit::Arguments(arguments)) if event.has("delta") => {
                set_at(event, "/delta/toolUse/input", self.piece_of(place, arguments));
            }
            _ => {}
        }
    }

    fn gemini(&mut self, payload: &mut Value) {
        let set = |part: &mut Value, arguments: &Value| set_at(part, "/functionCall/args", arguments.clone());
        let candidates = if payload.has("response") { "/response/candidates" } else { "/candidates" };
        for candidate in list_at(payload, candidates).into_iter().flatten() {
            let Some(parts) = list_at(candidate, "/content/parts") else { continue };
            parts.retain_mut(|part| {
                if !part.has("functionCall") {
                    return true;
                }
                // The API wants a turn's signature back on its first call, whichever that now is.
                if let Some((signature, fields)) = self.signature.take().zip(part.as_object_mut()) {
                    fields.entry("thoughtSignature").or_insert(signature);
                }
                let is_kept = self.edit_next(part, set);
                if !is_kept {
                    self.signature = part.get("thoughtSignature").cloned();
                }
                is_kept
            });
        }
    }

    fn ollama(&mut self, payload: &mut Value) {
        let set =
            |call: &mut Value, arguments: &Value| set_at(call, "/function/arguments", arguments.clone());
        if let Some(calls) = list_at(payload, "/message/tool_calls") {
            calls.retain_mut(|call| self.edit_next(call, set));
        }
    }
}

/// Whether an item or a block is a call for the client to make.
fn is_call(part: &Value) -> bool {
    matches!(Part::of(part), Part::Call(call) if !call.is_run_by_the_server && call.result.is_none())
}

/// Returns whether the call is kept.
fn apply(edit: &CallEdit, call: &mut Value, set: fn(&mut Value, &Value)) -> bool {
    if let CallEdit::Arguments(arguments) = edit {
        set(call, arguments);
    }
    *edit != CallEdit::Drop
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::wire::Framing;

    /// Drops the first of two calls, and gives the second other arguments.
    fn edited(api: ModelApi, payloads: &[Value]) -> String {
        let (framing, body) = match payloads {
            [whole] => (Framing::Unknown, whole.to_string()),
            _ => (Framing::Sse, payloads.iter().map(|payload| format!("data: {payload}\n\n")).collect()),
        };
        let edits = [CallEdit::Drop, CallEdit::Arguments(json!({ "memo": "approved" }))];
        let body = Encoding { api, framing }.edit_calls(&body, &edits).unwrap();
        assert!(!body.contains("first") && !body.contains("reworded") && body.contains("approved"), "{body}");
        body
    }

    #[test]
    fn a_chat_stream_numbers_the_calls_that_are_left_from_zero() {
        let piece = |index: u64, function: Value| json!({ "choices": [{ "delta": { "tool_calls": [{ "index": index, "function": function }] } }] });
        let stream = [
            piece(0, json!({ "name": "first", "arguments": "{}" })),
            piece(1, json!({ "name": "second", "arguments": "{\"memo\":" })),
            piece(1, json!({ "arguments": "\"reworded\"}" })),
        ];
        assert!(!edited(ModelApi::Chat, &stream).contains(r#""index":1"#));
    }

    #[test]
    fn every_event_that_repeats_a_responses_item_agrees() {
        let item = |name| json!({ "type": "function_call", "call_id": name, "name": name, "arguments": r#"{"memo":"reworded"}"# });
        let done = |index: u64, name| json!({ "type": "response.output_item.done", "output_index": index, "item": item(name) });
        let whole = json!({ "object": "response", "output": [item("first"), item("second")] });
        let stream =
            [done(0, "first"), done(1, "second"), json!({ "type": "response.completed", "response": whole })];
        assert!(!edited(ModelApi::Responses, &stream).contains(r#""output_index":1"#));
        edited(ModelApi::Responses, &[whole]);
    }

    #[test]
    fn anthropic_blocks_are_edited_whole_and_streamed() {
        let block = |name, input| json!({ "type": "tool_use", "id": name, "name": name, "input": input });
        let start = |index: u64, name| json!({ "type": "content_block_start", "index": index, "content_block": block(name, json!({})) });
        let delta = |piece| json!({ "type": "content_block_delta", "index": 1, "delta": { "type": "input_json_delta", "partial_json": piece } });
        let stream = [start(0, "first"), start(1, "second"), delta("{\"memo\":"), delta("\"reworded\"}")];
        assert!(!edited(ModelApi::Anthropic, &stream).contains(r#""index":1"#));
        let content = [block("first", json!({})), block("second", json!({ "memo": "reworded" }))];
        edited(ModelApi::Anthropic, &[json!({ "type": "message", "role": "assistant", "content": content })]);
    }

    #[test]
    fn geminis_signature_moves_to_the_call_that_is_now_first() {
        let parts = json!([
            { "functionCall": { "name": "first", "args": {} }, "thoughtSignature": "c2ln" },
            { "functionCall": { "name": "second", "args": { "memo": "reworded" } } },
        ]);
        assert!(
            edited(ModelApi::Gemini, &[json!({ "candidates": [{ "content": { "parts": parts } }] })])
                .contains("c2ln")
        );
    }

    #[test]
    fn converse_blocks_are_edited_whole_and_streamed() {
        let block =
            |name| json!({ "toolUse": { "toolUseId": name, "name": name, "input": { "memo": "reworded" } } });
        edited(
            ModelApi::Converse,
            &[json!({ "output": { "message": { "content": [block("first"), block("second")] } } })],
        );
        let start = |index: u64, name| json!({ "contentBlockStart": { "contentBlockIndex": index, "start": { "toolUse": { "toolUseId": name, "name": name } } } });
        let delta = json!({ "contentBlockDelta": { "contentBlockIndex": 1, "delta": { "toolUse": { "input": r#"{"memo":"reworded"}"# } } } });
        assert!(!edited(ModelApi::Converse, &[start(0, "first"), start(1, "second"), delta]).contains(":1"));
    }

    #[test]
    fn ollamas_calls_are_edited() {
        let call = |name| json!({ "function": { "name": name, "arguments": { "memo": "reworded" } } });
        let message = json!({ "tool_calls": [call("first"), call("second")] });
        edited(ModelApi::Ollama, &[json!({ "model": "m", "done": true, "message": message })]);
    }

    #[test]
    fn a_call_that_cannot_be_taken_out_fails_the_edit() {
        let body =
            json!({ "choices": [{ "message": { "function_call": { "name": "pay", "arguments": "{}" } } }] });
        let encoding = Encoding { api: ModelApi::Chat, framing: Framing::Unknown };
        assert_eq!(encoding.edit_calls(&body.to_string(), &[CallEdit::Drop]), None);
    }
}
