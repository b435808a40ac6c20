//! The many ways in which a span holds a model's input and output.

use serde_json::{Map, Value, json};

use super::span::Span;
use crate::{
    types::json::{Fields, opened},
    wire::{Message, Part, Role, gives_the_answer},
};

/// No message is nested deeper.
const MAX_DEPTH: usize = 12;
/// The keys under which a request, a response or an agent's state has its messages.
const HOLDERS: [&str; 11] = [
    "messages",
    "choices",
    "candidates",
    "contents",
    "generations",
    "message",
    "output",
    "input",
    "result",
    "text",
    "content",
];

/// What went into a model or an agent, and what came out, as messages that each have a role.
#[derive(Default)]
pub(super) struct Exchange {
    pub inputs: Vec<Value>,
    pub outputs: Vec<Value>,
    /// Otherwise it is only what an agent's span says that it returned.
    pub is_from_model: bool,
}

pub(super) fn read(messages: &[Value]) -> impl DoubleEndedIterator<Item = Message<'_>> {
    messages.iter().filter_map(Message::of)
}

impl Exchange {
    pub(super) fn of(span: &Span) -> Self {
        let own = &span.attributes;
        let at = |key: &str| opened(own.at(key).clone());
        let listed =
            |prefix: &str| Some(at(prefix)).filter(Value::is_array).unwrap_or_else(|| indexed(own, prefix));
        let calls = at("ai.response.toolCalls");
        let from_events = events(span);
        let is_model = span.is_a_model_call();
        let ways = [
            (at("gen_ai.input.messages"), at("gen_ai.output.messages")),
            (listed("llm.input_messages"), listed("llm.output_messages")),
            (listed("gen_ai.prompt"), listed("gen_ai.completion")),
            from_events,
            (at("gcp.vertex.agent.llm_request"), at("gcp.vertex.agent.llm_response")),
            (
                at("ai.prompt.messages"),
                json!({ "role": "assistant", "content": own.at("ai.response.text"), "tool_calls": calls }),
            ),
        ];
        let mut found = ways.iter().map(|(input, output)| Self::new(input, output, true));
        if let Some(exchange) =
            found.find(|exchange| read(&exchange.outputs).any(|message| !message.parts.is_empty()))
        {
            return exchange;
        }
        let is_agent =
            span.is_one_of(&["agent"]) || span.parent.is_empty() && span.is_one_of(&["chain", "workflow"]);
        if !is_model && !is_agent {
            return Self::default();
        }
        let output = span.output();
        let is_structured = is_model
            && output.is_object()
            && output.any(&HOLDERS).is_null()
            && Message::of(&output).is_none();
        Self::new(&span.input(), if is_structured { span.recorded_output() } else { &output }, is_model)
    }

    fn new(input: &Value, output: &Value, is_from_model: bool) -> Self {
        let mut inputs = Vec::new();
        let mut outputs = Vec::new();
        add_messages(input, "user", &mut inputs);
        add_messages(output, "assistant", &mut outputs);
        // An agent may return its whole state, whose earlier messages are its input.
        if read(&outputs).any(|message| message.role == Some(Role::User)) {
            inputs = outputs;
            outputs = Vec::from_iter(inputs.pop());
        }
        Self { inputs, outputs, is_from_model }
    }

    pub(super) fn says_something(&self) -> bool {
        let is_said = |part: &Part<'_>| match part {
            Part::Text(text) => !text.trim().is_empty(),
            Part::Call(call) => gives_the_answer(call.tool),
            _ => false,
        };
        read(&self.outputs).any(|message| message.parts.iter().any(is_said))
    }
}

/// Adds the messages in `value`. One that names no role has this one.
fn add_messages(value: &Value, role: &str, messages: &mut Vec<Value>) {
    let is_bare = |item: &Value| item.is_object() && !item.any(&["content", "parts", "tool_calls"]).is_null();
    match value {
        Value::Array(parts) if parts.iter().all(is_a_part) && !parts.is_empty() => {
            messages.push(json!({ "role": role, "content": parts }));
        }
        Value::Array(items) => items.iter().for_each(|item| add_messages(item, role, messages)),
        Value::String(text) => messages.push(json!({ "role": role, "content": text })),
        _ if Message::of(value).is_some() => messages.push(with_content_opened(value.clone())),
        _ if is_bare(value) => {
            let mut message = with_content_opened(value.clone());
            message.as_object_mut().map(|fields| fields.insert("role".to_owned(), role.into()));
            messages.push(message);
        }
        Value::Object(_) => {
            // Only the first choice is the reply.
            let inner = value.list("choices").first().unwrap_or(value.any(&HOLDERS));
            add_messages(
                &if inner.is_string() { open_if_listed(inner) } else { inner.clone() },
                role,
                messages,
            );
        }
        _ => {}
    }
}

fn is_a_part(item: &Value) -> bool {
    item.is_object()
        && item.any(&["role", "message"]).is_null()
        && Message::of(item).is_none()
        && !matches!(Part::of(item), Part::Unknown(_))
}

/// An attribute is a string, so a message or its list of parts is JSON inside one.
fn open_if_listed(text: &Value) -> Value {
    let is_known = |inner: &Value| {
        inner.has("role")
            || inner.has("tool_calls")
            || inner.as_array().is_some_and(|parts| {
                parts.iter().any(|part| part.is_object() && !matches!(Part::of(part), Part::Unknown(_)))
            })
    };
    Some(opened(text.clone())).filter(is_known).unwrap_or_else(|| text.clone())
}

fn with_content_opened(mut message: Value) -> Value {
    if let Some(fields) = message.as_object_mut() {
        let content = fields.remove("contents").or_else(|| fields.get("content").map(open_if_listed));
        fields.extend(content.map(|content| ("content".to_owned(), content)));
    }
    message
}

/// The list that keys such as `prefix.0.message.role` spell out.
fn indexed(flat: &Value, prefix: &str) -> Value {
    let mut tree = Value::Null;
    for (key, value) in flat.as_object().into_iter().flatten() {
        let Some(path) = key.strip_prefix(prefix).and_then(|rest| rest.strip_prefix('.')) else { continue };
        let steps =
            path.split('.').filter(|step| !matches!(*step, "message" | "message_content" | "tool_call"));
        let mut place = Some(&mut tree);
        for step in steps.take(MAX_DEPTH) {
            place = place.and_then(|place| {
                if !place.is_object() {
                    *place = Map::new().into();
                }
                Some(place.as_object_mut()?.entry(step).or_insert(Value::Null))
            });
        }
        place.into_iter().for_each(|place| *place = value.clone());
    }
    with_lists(tree)
}

/// An object whose keys are all numbers becomes a list.
fn with_lists(tree: Value) -> Value {
    let Value::Object(fields) = tree else { return tree };
    if fields.keys().any(|key| key.parse::<u64>().is_err()) {
        return fields.into_iter().map(|(key, field)| (key, with_lists(field))).collect();
    }
    let mut items: Vec<(String, Value)> = fields.into_iter().collect();
    items.sort_by_key(|(key, _)| key.parse::<u64>().ok());
    items.into_iter().map(|(_, item)| with_lists(item)).collect()
}

/// Span events, or the same packed into one attribute.
fn events(span: &Span) -> (Value, Value) {
    let packed = opened(span.attributes.at("events").clone());
    let packed =
        packed.as_array().into_iter().flatten().map(|event| (event.text("event.name"), event.clone()));
    let own = span.events.iter().map(|(name, fields)| {
        (name.as_str(), fields.get("gen_ai.event.content").cloned().map_or(fields.clone(), opened))
    });
    let mut inputs = Vec::new();
    let mut outputs = Vec::new();
    for (name, mut event) in packed.chain(own) {
        let role = name.strip_prefix("gen_ai.").and_then(|name| name.strip_suffix(".message"));
        if let Some((role, fields)) = role.zip(event.as_object_mut()) {
            fields.entry("role").or_insert(role.into());
            inputs.push(event);
        } else if name == "gen_ai.choice" {
            outputs.push(event);
        } else {
            inputs.push(opened(event.at("gen_ai.input.messages").clone()));
            outputs.push(opened(event.at("gen_ai.output.messages").clone()));
        }
    }
    (inputs.into(), outputs.into())
}
