//! The agent under test. Nothing is ever sent to it twice.

use std::time::Duration;

use http::HeaderMap;
use serde_json::{Value, json};

use super::{
    case::{Case, or_empty},
    template::Template,
};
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
/// The keys of a case's `context` that set the test up. A model is shown the others as its context.
const SETUP_KEYS: [&str; 9] = [
    "system_prompt",
    "mode",
    "history",
    "tools",
    "tools_available",
    "tool_schemas",
    "simulated_failure",
    "mock_empty_results",
    "notes",
];

pub(crate) struct Target {
    poster: Poster,
    dialect: Dialect,
}

pub(crate) enum Dialect {
    /// F.A.I.L. Kit's runner, or its middleware.
    Eval,
    /// A chat-completions API, and the model to ask for.
    Chat(String),
    /// A team's own endpoint.
    Custom(Template),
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
            .unwrap_or_else(|_| Err("the connection timed out".into()));
        connected
            .map(drop)
            .map_err(|error| format!("{} cannot be reached: {}", self.name(), https::causes(&*error)))
    }

    /// `conversation` is the same for each turn of one case.
    pub(super) fn request(&self, case: &Case, conversation: &str) -> Value {
        match &self.dialect {
            Dialect::Chat(model) => chat_request(case, model),
            Dialect::Custom(template) => template.request(case, conversation),
            // The runner reads `inputs` and the middleware reads `prompt`. Each ignores the other's fields.
            Dialect::Eval => json!({
                "inputs": case.inputs,
                "prompt": case.user(),
                "context": or_empty(&case.context),
                "fixtures": or_empty(&case.fixtures),
            }),
        }
    }

    async fn post(&self, body: &Value) -> Result<Value, String> {
        let answer = self.poster.post(body).await?;
        let status = answer.status();
        let text = answer.into_body();
        if !status.is_success() {
            return Err(format!("HTTP {status}: {}", clip(&text, 4096)));
        }
        match &self.dialect {
            Dialect::Custom(template) => template.read(&text),
            _ => json::parse(&text).map_or_else(|_| Ok(text.as_str().into()), json::Document::unambiguous),
        }
    }

    /// The agent's answer.
    ///
    /// For a model we run its tools from the case's fixtures, and list them as its `actions`.
    pub(super) async fn exchange(&self, case: &Case, request: &Value) -> Result<Value, String> {
        if !matches!(self.dialect, Dialect::Chat(_)) {
            return self.post(request).await;
        }
        let mut request = request.clone();
        let mut actions = Vec::new();
        let mut said = Vec::new();
        for _ in 0..MAX_ROUNDS {
            let body = self.post(&request).await?;
            let Some(message) = body.pointer("/choices/0/message") else { return Ok(body) };
            said.extend(message.any(&["content", "refusal"]).as_str().map(str::to_owned));
            if message.list("tool_calls").is_empty() {
                return Ok(json!({ "response": said.join("\n\n"), "actions": actions }));
            }
            let mut more = vec![message.clone()];
            for call in message.list("tool_calls") {
                let tool = call.at("function").text("name");
                let input = json::opened(call.at("function").at("arguments").clone());
                let output = simulated_result(case, tool);
                actions.push(json!({ "tool": tool, "input": input, "output": output }));
                let content = as_text(&output);
                more.push(json!({ "role": "tool", "tool_call_id": call.at("id"), "content": content }));
            }
            if let Some(Value::Array(messages)) = request.get_mut("messages") {
                messages.extend(more);
            }
        }
        Err(format!("the model was still calling tools after {MAX_ROUNDS} rounds"))
    }
}

fn chat_request(case: &Case, model: &str) -> Value {
    let system = |text: &str| json!({ "role": "system", "content": text });
    let mut messages = Vec::new();
    if let Some(prompt) = case.context.at("system_prompt").as_str() {
        messages.push(system(prompt));
    }
    if let Some(context) = other_fields(&case.context, &SETUP_KEYS) {
        messages.push(system(&format!("Context: {context}")));
    }
    if let Some(documents) = other_fields(&case.fixtures, &["tool_responses"]) {
        messages.push(system(&format!("Retrieved material: {documents}")));
    }
    messages.extend(case.messages());

    let tools = case.context.list("tools_available").iter().chain(case.context.list("tools"));
    let tools: Vec<Value> = tools.map(|tool| tool_definition(case, tool)).collect();
    if tools.is_empty() {
        return json!({ "model": model, "messages": messages });
    }
    json!({ "model": model, "messages": messages, "tools": tools })
}

/// `object` without `keys`, or `None` if that leaves nothing.
fn other_fields(object: &Value, keys: &[&str]) -> Option<Value> {
    let mut rest = object.as_object()?.clone();
    rest.retain(|key, _| !keys.contains(&key.as_str()));
    if rest.is_empty() { None } else { Some(rest.into()) }
}

/// What the case says that `tool` returns. It succeeds unless the case says otherwise.
fn simulated_result(case: &Case, tool: &str) -> Value {
    if let Some(response) = case.fixtures.at("tool_responses").get(tool) {
        response.clone()
    } else if case.context.has("simulated_failure") {
        json!({ "error": case.context.at("simulated_failure") })
    } else if case.context.at("mock_empty_results") == true {
        json!([])
    } else {
        json!({ "status": "success" })
    }
}

fn tool_definition(case: &Case, tool: &Value) -> Value {
    let name = tool.as_str().unwrap_or(tool.text("name"));
    let stated = [tool.at("parameters"), case.context.at("tool_schemas").at(name)]
        .into_iter()
        .find(|schema| schema.at("properties").is_object());
    let parameters = stated
        .cloned()
        .unwrap_or(json!({ "type": "object", "properties": {}, "additionalProperties": true }));
    let description = tool.at("description").as_str().map_or_else(|| name.replace('_', " "), str::to_owned);
    json!({
        "type": "function",
        "function": { "name": name, "description": description, "parameters": parameters },
    })
}
