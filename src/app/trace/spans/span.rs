//! One span of an export.

use serde_json::{Map, Value, json};

use crate::types::json::{Fields, as_text};

pub(super) struct Span<'a> {
    pub(super) raw: &'a Value,
    /// An object, by key.
    pub(super) attributes: Value,
    pub(super) start: u64,
    pub(super) end: u64,
}

pub(super) fn unwrapped(value: &Value) -> Value {
    match value.as_object().and_then(|variants| variants.iter().next()) {
        Some((kind, list)) if kind == "arrayValue" => list.list("values").iter().map(unwrapped).collect(),
        Some((kind, map)) if kind == "kvlistValue" => attributes(map.list("values")),
        Some((_, scalar)) => scalar.clone(),
        None => Value::Null,
    }
}

pub(super) fn attributes(pairs: &[Value]) -> Value {
    pairs
        .iter()
        .map(|pair| (pair.text("key").to_owned(), unwrapped(pair.at("value"))))
        .collect::<Map<_, _>>()
        .into()
}

impl<'a> Span<'a> {
    pub(super) fn new(raw: &'a Value) -> Self {
        let time = |key| as_text(raw.at(key)).parse().unwrap_or_default();
        Self {
            raw,
            attributes: attributes(raw.list("attributes")),
            start: time("startTimeUnixNano"),
            end: time("endTimeUnixNano"),
        }
    }

    pub(super) fn tool(&self) -> Option<&str> {
        let own = &self.attributes;
        let is_tool = own.text("gen_ai.operation.name") == "execute_tool"
            || own.text("openinference.span.kind") == "TOOL";
        is_tool.then(|| own.any(&["gen_ai.tool.name", "tool.name"]).as_str().unwrap_or(self.raw.text("name")))
    }

    /// The tools that a model call was offered, or the one that this span ran.
    pub(super) fn definitions(&self) -> Vec<Value> {
        let own = &self.attributes;
        let is_definition = |key: &str| {
            key == "gen_ai.tool.definitions" || key.starts_with("llm.tools.") && key.ends_with(".json_schema")
        };
        let offered = own
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| is_definition(key))
            .map(|(_, listed)| listed.clone());
        let description = own.any(&["gen_ai.tool.description", "tool.description"]);
        let ran = self.tool().map(|name| json!({ "name": name, "description": description, "parameters": own.at("tool.parameters") }));
        offered.chain(ran).collect()
    }

    pub(super) fn has_failed(&self) -> bool {
        let code = self.raw.at("status").at("code");
        code == 2
            || code.as_str().is_some_and(|code| code == "2" || code.ends_with("ERROR"))
            || self.attributes.has("error.type")
    }
}
