//! One span, whichever tracer has written it.

use serde_json::{Value, json};

use crate::types::json::{Fields, opened};

/// Where tracers say what sort of step a span is.
const KINDS: [&str; 4] =
    ["openinference.span.kind", "traceloop.span.kind", "mlflow.spanType", "langfuse.observation.type"];
const INPUTS: [&str; 11] = [
    "gen_ai.tool.args",
    "gen_ai.input.messages",
    "gen_ai.input",
    "gen_ai.tool.call.arguments",
    "gcp.vertex.agent.tool_call_args",
    "ai.toolCall.args",
    "tool_arguments",
    "input.value",
    "traceloop.entity.input",
    "mlflow.spanInputs",
    "langfuse.observation.input",
];
const OUTPUTS: [&str; 10] = [
    "gen_ai.output",
    "genai.output",
    "gen_ai.tool.call.result",
    "gcp.vertex.agent.tool_response",
    "ai.toolCall.result",
    "tool_response",
    "output.value",
    "traceloop.entity.output",
    "mlflow.spanOutputs",
    "langfuse.observation.output",
];

#[derive(Default)]
pub(super) struct Span {
    pub trace: String,
    pub id: String,
    pub parent: String,
    pub name: String,
    /// In nanoseconds.
    pub start: i128,
    pub end: i128,
    /// An object, by dotted key.
    pub attributes: Value,
    /// Each with its name and its attributes.
    pub events: Vec<(String, Value)>,
    /// The status's message, if it has failed.
    pub error: Option<Value>,
}

impl Span {
    /// Whether it is a step of one of these sorts, such as `llm`.
    pub(super) fn is_one_of(&self, kinds: &[&str]) -> bool {
        let own = self.attributes.any(&KINDS).as_str().unwrap_or_default().trim_matches('"');
        kinds.iter().any(|kind| own.eq_ignore_ascii_case(kind))
    }

    pub(super) fn is_a_model_call(&self) -> bool {
        let operation = self.attributes.text("gen_ai.operation.name");
        self.is_one_of(&["llm", "generation", "chat_model"])
            || ["chat", "completion", "generate", "llm"].iter().any(|word| operation.contains(word))
    }

    pub(super) fn is_an_agents(&self) -> bool {
        let mut keys = self.attributes.as_object().into_iter().flat_map(|fields| fields.keys());
        keys.any(|key| key.starts_with("gen_ai.") || key.starts_with("ai.") || KINDS.contains(&key.as_str()))
    }

    pub(super) fn tool(&self) -> Option<&str> {
        let own = &self.attributes;
        let is_tool = own.text("gen_ai.operation.name") == "execute_tool"
            || own.has("ai.toolCall.name")
            || self.is_one_of(&["tool", "function"]);
        let named = own.any(&["gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name"]);
        is_tool.then(|| named.as_str().unwrap_or(self.name.trim_start_matches("execute_tool ")))
    }

    pub(super) fn input(&self) -> Value {
        self.value(&INPUTS, "gen_ai.tool.message")
    }

    pub(super) fn output(&self) -> Value {
        self.value(&OUTPUTS, "gen_ai.choice")
    }

    /// As the tracer has it, which is mostly JSON in a string.
    pub(super) fn recorded_output(&self) -> &Value {
        self.attributes.any(&OUTPUTS)
    }

    fn value(&self, keys: &[&str], event: &str) -> Value {
        let in_event = self
            .events
            .iter()
            .find(|(name, _)| name == event)
            .map(|(_, own)| own.any(&["content", "message"]));
        let stated = Some(self.attributes.any(keys)).filter(|value| !value.is_null());
        opened(stated.or(in_event).cloned().unwrap_or_default())
    }

    /// The tools that a model call was offered, or the one that this span ran.
    pub(super) fn definitions(&self) -> Vec<Value> {
        let own = &self.attributes;
        let is_definition = |key: &str| {
            key == "gen_ai.tool.definitions" || key.starts_with("llm.tools.") && key.ends_with(".json_schema")
        };
        let offered = own.as_object().into_iter().flatten().filter(|(key, _)| is_definition(key));
        let description = own.any(&["gen_ai.tool.description", "tool.description"]);
        let ran = self.tool().map(|name| json!({ "name": name, "description": description, "parameters": own.at("tool.parameters") }));
        offered.map(|(_, listed)| listed.clone()).chain(ran).collect()
    }

    pub(super) fn has_failed(&self) -> bool {
        let own = &self.attributes;
        self.error.is_some()
            || own.has("error.type")
            || own.at("error") == true
            || own.text("otel.status_code") == "ERROR"
            || own.text("gen_ai.tool.status") == "error"
    }
}
