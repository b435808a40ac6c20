//! The agent under test. Nothing is ever sent to it twice.

use std::time::Duration;

use http::HeaderMap;
use serde_json::{Value, json};

use super::{case::Case, template::Template};
use crate::{
    app::relay::Poster,
    sink::https::{self, Connector},
    types::{
        ConfigError,
        json::{self, Fields, as_text},
        text::clip,
    },
};

/// How many times a model may call tools in one case.
const MAX_ROUNDS: usize = 8;

pub(crate) struct Target {
    poster: Poster,
    dialect: Dialect,
}

pub(crate) enum Dialect {
    /// F.A.I.L. Kit's runner, or its middleware.
    Eval,
    /// A chat-completions API, and the model to ask for.
    Chat(String),
    Own(Template),
}

impl Target {
    pub(crate) fn new(
        endpoint: &str,
        dialect: Dialect,
        headers: HeaderMap,
        timeout: Duration,
    ) -> Result<Self, ConfigError> {
        let is_base = matches!(dialect, Dialect::Chat(_)) && !endpoint.contains("/chat/completions");
        let url = if is_base {
            format!("{}/chat/completions", endpoint.trim_end_matches('/'))
        } else {
            endpoint.to_owned()
        };
        Ok(Self { poster: Poster::new(&url, headers, timeout)?, dialect })
    }

    /// Without its query, which can hold a key.
    pub(crate) fn name(&self) -> String {
        self.poster.url.to_string().split('?').next().unwrap_or_default().to_owned()
    }

    /// Whether it accepts a connection. No case is sent.
    pub(crate) async fn is_reachable(&self) -> Result<(), String> {
        let connecting = Connector::connect(self.poster.url.clone());
        let connected = tokio::time::timeout(self.poster.timeout, connecting)
            .await
            .unwrap_or_else(|_| Err("it did not answer in time".into()));
        connected
            .map(drop)
            .map_err(|error| format!("{} cannot be reached: {}", self.name(), https::causes(&*error)))
    }

    /// `conversation` is the same for each turn of one case.
    pub(super) fn request(&self, case: &Case, conversation: &str) -> Value {
        let or_empty = |value: &Value| if value.is_null() { json!({}) } else { value.clone() };
        let model = match &self.dialect {
            Dialect::Chat(model) => model,
            Dialect::Own(template) => return template.request(case, conversation),
            // Each of the two dialects ignores the other's fields.
            Dialect::Eval => {
                return json!({ "inputs": case.inputs, "prompt": case.user(), "context": or_empty(&case.context), "fixtures": or_empty(&case.fixtures) });
            }
        };
        let without = |value: &Value, keys: &[&str]| {
            let mut rest = value.as_object().cloned().unwrap_or_default();
            rest.retain(|key, _| !keys.contains(&key.as_str()));
            (!rest.is_empty()).then(|| Value::Object(rest).to_string())
        };
        let system = [
            case.context.at("system_prompt").as_str().map(str::to_owned),
            without(
                &case.context,
                &[
                    "system_prompt",
                    "mode",
                    "history",
                    "tools",
                    "tools_available",
                    "tool_schemas",
                    "simulated_failure",
                    "mock_empty_results",
                    "notes",
                ],
            )
            .map(|rest| format!("Context: {rest}")),
            without(&case.fixtures, &["tool_responses"]).map(|rest| format!("Retrieved material: {rest}")),
        ];
        let system = system.into_iter().flatten().map(|text| json!({ "role": "system", "content": text }));
        let messages: Value = system
            .chain(case.context.list("history").iter().cloned())
            .chain([json!({ "role": "user", "content": case.user() })])
            .collect();
        let tools: Vec<Value> = case
            .context
            .list("tools_available")
            .iter()
            .chain(case.context.list("tools"))
            .map(|tool| definition(case, tool))
            .collect();
        let tools = (!tools.is_empty()).then(|| ("tools", tools.into()));
        [("model", model.as_str().into()), ("messages", messages)].into_iter().chain(tools).collect()
    }

    async fn post(&self, body: &Value) -> Result<Value, String> {
        let answer = self.poster.post(body).await?;
        let (status, text) = (answer.status(), answer.into_body());
        if !status.is_success() {
            return Err(format!("HTTP {status}: {}", clip(&text, 4096)));
        }
        match &self.dialect {
            Dialect::Own(template) => template.read(&text),
            _ => json::parse(&text).map_or_else(|_| Ok(text.as_str().into()), json::Document::unambiguous),
        }
    }

    /// The agent's answer. For a model we run its tools from the case's fixtures, and list them as its `actions`.
    pub(super) async fn exchange(&self, case: &Case, request: &Value) -> Result<Value, String> {
        if !matches!(self.dialect, Dialect::Chat(_)) {
            return self.post(request).await;
        }
        let (mut request, mut actions, mut said) = (request.clone(), Vec::new(), Vec::new());
        for _ in 0..MAX_ROUNDS {
            let body = self.post(&request).await?;
            let Some(message) = body.pointer("/choices/0/message") else { return Ok(body) };
            said.extend(message.any(&["content", "refusal"]).as_str().map(str::to_owned));
            if message.list("tool_calls").is_empty() {
                return Ok(json!({ "response": said.join("\n\n"), "actions": actions }));
            }
            let results = message.list("tool_calls").iter().map(|call| {
                let (tool, input) = (
                    call.at("function").text("name"),
                    json::opened(call.at("function").at("arguments").clone()),
                );
                let failure = case
                    .context
                    .has("simulated_failure")
                    .then(|| json!({ "error": case.context.at("simulated_failure") }));
                let empty = (case.context.at("mock_empty_results") == true).then(|| json!([]));
                let output = case
                    .fixtures
                    .at("tool_responses")
                    .get(tool)
                    .cloned()
                    .or(failure)
                    .or(empty)
                    .unwrap_or(json!({ "status": "success" }));
                actions.push(json!({ "tool": tool, "input": input, "output": output }));
                json!({ "role": "tool", "tool_call_id": call.at("id"), "content": as_text(&output) })
            });
            let more: Vec<Value> = [message.clone()].into_iter().chain(results).collect();
            request
                .get_mut("messages")
                .and_then(Value::as_array_mut)
                .into_iter()
                .for_each(|messages| messages.extend(more.iter().cloned()));
        }
        Err(format!("the model was still calling tools after {MAX_ROUNDS} rounds"))
    }
}

fn definition(case: &Case, tool: &Value) -> Value {
    let name = tool.as_str().unwrap_or(tool.text("name"));
    let stated = [tool.at("parameters"), case.context.at("tool_schemas").at(name)]
        .into_iter()
        .find(|schema| schema.at("properties").is_object());
    let parameters = stated
        .cloned()
        .unwrap_or(json!({ "type": "object", "properties": {}, "additionalProperties": true }));
    json!({ "type": "function", "function": { "name": name, "description": tool.at("description").as_str().map_or_else(|| name.replace('_', " "), str::to_owned), "parameters": parameters } })
}
