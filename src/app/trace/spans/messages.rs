//! The many ways in which a span holds a model's input and output.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{Span, attributes};
use crate::{
    app::trace::recording::text_of,
    types::json::{Fields, as_text, opened},
};

pub(super) struct Message {
    pub role: String,
    pub text: String,
    /// Id, tool and arguments.
    pub calls: Vec<(String, String, Value)>,
    pub results: Vec<(String, Value)>,
}

pub(super) struct Talk {
    pub inputs: Vec<Message>,
    pub outputs: Vec<Message>,
    /// Otherwise it is only what an agent's span says that it returned.
    pub is_from_model: bool,
}

impl Talk {
    pub(super) fn says_something(&self) -> bool {
        self.outputs.iter().any(|message| !message.text.trim().is_empty())
    }
}

/// The keys that start with `prefix` and a number, gathered into an object for each number.
fn indexed(flat: &Value, prefix: &str) -> Vec<Value> {
    let mut items = BTreeMap::<u64, Map<String, Value>>::new();
    for (key, value) in flat.as_object().into_iter().flatten() {
        let rest = key.strip_prefix(prefix).and_then(|rest| rest.strip_prefix('.'));
        let Some((number, name)) = rest.map(|rest| rest.split_once('.').unwrap_or((rest, "text"))) else {
            continue;
        };
        let name = ["message.", "message_content.", "tool_call."]
            .iter()
            .fold(name, |name, wrapper| name.trim_start_matches(wrapper));
        number
            .parse()
            .into_iter()
            .for_each(|number| drop(items.entry(number).or_default().insert(name.to_owned(), value.clone())));
    }
    items.into_values().map(Value::Object).collect()
}

fn message(raw: &Value, default_role: &str) -> Message {
    let inner = opened(raw.at("message").clone());
    let raw = if inner.is_object() { &inner } else { raw };
    let (role, parts) =
        (raw.at("role").as_str().unwrap_or(default_role).to_ascii_lowercase(), raw.list("parts"));
    let id = |item: &Value| as_text(item.any(&["tool_call_id", "id"])).into_owned();
    let pieces = [
        raw.at("content").clone(),
        raw.at("parts").clone(),
        indexed(raw, "contents").into(),
        indexed(raw, "content").into(),
    ];
    let text = pieces.iter().map(text_of).find(|text| !text.is_empty()).unwrap_or_default();
    let in_parts = parts.iter().filter_map(|part| {
        part.get("function_call").or(Some(part).filter(|part| part.text("type") == "tool_call"))
    });
    let flat_calls = indexed(raw, "tool_calls");
    let calls =
        raw.list("tool_calls").iter().chain(&flat_calls).chain(in_parts).filter(|call| !call.is_null()).map(
            |call| {
                let function = call.get("function").unwrap_or(call);
                (
                    id(call),
                    as_text(function.any(&["name", "function.name"])).into_owned(),
                    function.any(&["arguments", "function.arguments", "args"]).clone(),
                )
            },
        );
    let answers = parts.iter().filter_map(|part| {
        part.get("function_response").or(Some(part).filter(|part| part.text("type") == "tool_call_response"))
    });
    let mut results: Vec<_> =
        answers.map(|answer| (id(answer), answer.any(&["response", "result"]).clone())).collect();
    results.extend(
        (role == "tool" && results.is_empty())
            .then(|| (id(raw), raw.get("content").cloned().unwrap_or(text.as_str().into()))),
    );
    Message { text: if role == "tool" { String::new() } else { text }, calls: calls.collect(), results, role }
}

/// Span events, or the same packed into one attribute.
fn events(span: &Span<'_>) -> (Vec<Value>, Vec<Value>) {
    let packed = opened(span.attributes.at("events").clone());
    let packed = packed
        .as_array()
        .into_iter()
        .flatten()
        .map(|event| (event.text("event.name").to_owned(), event.clone()));
    let own = span.raw.list("events").iter().map(|event| {
        let fields = attributes(event.list("attributes"));
        (event.text("name").to_owned(), fields.get("gen_ai.event.content").cloned().map_or(fields, opened))
    });
    let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
    for (name, mut event) in packed.chain(own) {
        let role = name.strip_prefix("gen_ai.").and_then(|name| name.strip_suffix(".message"));
        if let Some((role, fields)) = role.zip(event.as_object_mut()) {
            fields.entry("role").or_insert(role.into());
            inputs.push(event);
        } else if name == "gen_ai.choice" {
            outputs.push(event);
        }
    }
    (inputs, outputs)
}

pub(super) fn of(span: &Span<'_>) -> Talk {
    let own = &span.attributes;
    let document = |key: &str| opened(own.at(key).clone());
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let vendor_reply = document("gcp.vertex.agent.llm_response").get("content").cloned();
    let ways = [
        (list(&document("gen_ai.input.messages")), list(&document("gen_ai.output.messages"))),
        (indexed(own, "llm.input_messages"), indexed(own, "llm.output_messages")),
        (indexed(own, "gen_ai.prompt"), indexed(own, "gen_ai.completion")),
        events(span),
        (list(document("gcp.vertex.agent.llm_request").at("contents")), vendor_reply.into_iter().collect()),
    ];
    let read = |(inputs, outputs): (Vec<Value>, Vec<Value>), is_from_model| Talk {
        inputs: inputs.iter().map(|raw| message(raw, "user")).collect(),
        outputs: outputs.iter().map(|raw| message(raw, "assistant")).collect(),
        is_from_model,
    };
    let returned = |key| {
        (own.text("openinference.span.kind") == "AGENT")
            .then(|| json!({ "content": own.at(key) }))
            .into_iter()
            .collect()
    };
    let mut talk = ways
        .into_iter()
        .map(|way| read(way, true))
        .find(Talk::says_something)
        .unwrap_or_else(|| read((Vec::new(), returned("output.value")), false));
    if talk.inputs.is_empty() {
        talk.inputs = read((returned("input.value"), Vec::new()), false).inputs;
    }
    talk
}
