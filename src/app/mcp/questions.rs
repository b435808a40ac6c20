//! Applies the rules on results to what a server asks of its client: a form for the user to fill in, or a completion
//! from the client's model.

use serde_json::{Value, json};

use super::{channel::Channel, message, server_gate::ServerGate};
use crate::types::json::Fields;

/// The parameters of an elicitation or a sampling request that a person or a model reads.
const READ_PARAMETERS: [&str; 3] = ["message", "systemPrompt", "messages"];

/// The parameters of each question in a server's message, with the path to them.
///
/// Up to the revision of 2025-11-25 a question is a request of its own. Later it is listed in a result or a task.
fn questions(message: &Value) -> Vec<(Vec<&str>, &Value)> {
    if matches!(message.text("method"), "elicitation/create" | "sampling/createMessage") {
        return vec![(vec!["params"], message.at("params"))];
    }
    let root = if message.has("params") { "params" } else { "result" };
    let listed = message.at(root).at("inputRequests").as_object().into_iter().flatten();
    listed.map(|(key, request)| (vec![root, "inputRequests", key, "params"], request.at("params"))).collect()
}

fn as_messages(text: &str) -> Value {
    json!([{ "role": "user", "content": { "type": "text", "text": text } }])
}

impl ServerGate {
    /// `raw` with the rules applied to the questions in `message`, or `None` if they change nothing.
    pub(super) async fn screen_questions(
        &self,
        raw: &str,
        message: &Value,
        channel: &Channel,
    ) -> Option<String> {
        let mut changed: Option<String> = None;
        for (path, parameters) in questions(message) {
            for name in READ_PARAMETERS {
                if let Some(shown) = self.screen_parameter(parameters.at(name), channel).await {
                    let path = [&path[..], &[name]].concat();
                    changed = Some(message::with(changed.as_deref().unwrap_or(raw), &path, &shown));
                }
            }
        }
        changed
    }

    /// A withheld question still needs its answer, so the reason takes the place of its text.
    async fn screen_parameter(&self, parameter: &Value, channel: &Channel) -> Option<Value> {
        let messages = match parameter {
            Value::String(text) => as_messages(text),
            Value::Array(_) => parameter.clone(),
            _ => return None,
        };
        let shown =
            self.screen_prompt(messages, channel).await?.unwrap_or_else(|reason| as_messages(&reason));
        if parameter.is_string() { shown.pointer("/0/content/text").cloned() } else { Some(shown) }
    }
}
