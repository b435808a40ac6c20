//! A team's own endpoint: what to send it, and where its answer has the reply and the calls.

use std::sync::{Arc, LazyLock};

use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::case::{Case, or_empty};
use crate::{
    types::{
        Call, ConfigError, Event,
        json::{self, Fields, as_text},
    },
    wire::{Decoder, Formats, Framing},
};

const NAMES: [&str; 6] = ["user", "messages", "conversation", "case", "context", "fixtures"];
static PLACEHOLDER: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\{\{\s*(\w+)\s*\}\}").ok());

pub(crate) struct Template {
    body: Value,
    formats: Arc<Formats>,
    calls_pointer: Option<String>,
}

impl Template {
    pub(crate) fn new(
        body: Value,
        reply_pointer: Option<String>,
        calls_pointer: Option<String>,
    ) -> Result<Self, ConfigError> {
        let fault = |cause: String| Err(ConfigError::new("the request template", cause));
        let text = body.to_string();
        let named: Vec<&str> = PLACEHOLDER
            .iter()
            .flat_map(|pattern| pattern.captures_iter(&text))
            .map(|found| found.extract::<1>().1[0])
            .collect();
        if let Some(unknown) = named.iter().find(|name| !NAMES.contains(name)) {
            return fault(format!("`{{{{{unknown}}}}}` is not one of: {}", NAMES.join(", ")));
        }
        if !named.iter().any(|name| matches!(*name, "user" | "messages")) {
            return fault("add `{{user}}` or `{{messages}}`, or the agent would be asked nothing".to_owned());
        }
        if let Some(pointer) =
            reply_pointer.iter().chain(&calls_pointer).find(|pointer| !pointer.starts_with('/'))
        {
            return fault(format!("the pointer `{pointer}` must start with `/`"));
        }
        Ok(Self { body, formats: Arc::new(Formats { custom: Vec::new(), reply_pointer }), calls_pointer })
    }

    pub(super) fn request(&self, case: &Case, conversation: &str) -> Value {
        let values = json!({
            "user": case.user(),
            "messages": case.messages(),
            "conversation": conversation,
            "case": case.id,
            "context": or_empty(&case.context),
            "fixtures": or_empty(&case.fixtures),
        });
        filled(&self.body, &values)
    }

    /// An answer in any format that the gate reads, whole or streamed, as a `response` and its `actions`.
    pub(super) fn read(&self, body: &str) -> Result<Value, String> {
        if let Ok(document) = json::parse(body) {
            self.check_pointers(&document.value)?;
        }
        let mut decoder = Decoder::new(&self.formats, Framing::Unknown);
        decoder
            .read_body(body.as_bytes(), false)
            .map_err(|cause| format!("the agent's answer cannot be read: {cause}"))?;
        let run = decoder.transcript.into_run();
        let turn = run.events.get(run.turn_start(run.events.len())..).unwrap_or_default();
        let said = turn
            .iter()
            .filter_map(|event| if let Event::Assistant(text) = event { Some(text.as_str()) } else { None });
        let listed = self.listed_calls(body);
        let calls = turn.iter().chain(&listed).filter_map(Event::as_call);
        let actions: Value =
            calls.filter_map(|call| action(call)).chain(run.receipts.iter().cloned()).collect();
        Ok(json!({ "response": said.collect::<Vec<_>>().join("\n\n"), "actions": actions }))
    }

    /// With a mistyped pointer, the agent would be judged on something that it did not say or do.
    fn check_pointers(&self, answer: &Value) -> Result<(), String> {
        let is_missing = |pointer: &&String| answer.pointer(pointer).is_none();
        if let Some(pointer) = self.formats.reply_pointer.as_ref().filter(is_missing) {
            return Err(format!("the agent's answer has nothing at the reply pointer `{pointer}`"));
        }
        // An agent that makes no call may leave the list out.
        match self.calls_pointer.as_ref().filter(is_missing) {
            Some(pointer) if has_a_call(answer) => {
                Err(format!("the agent's answer has calls, and none at the calls pointer `{pointer}`"))
            }
            _ => Ok(()),
        }
    }

    fn listed_calls(&self, body: &str) -> Vec<Event> {
        let read = || {
            let document = json::parse(body).ok()?.value;
            let listed = document.pointer(self.calls_pointer.as_ref()?)?.as_array()?;
            let with_result = |call: &Value| {
                let mut fields = call.as_object().cloned().unwrap_or_default();
                fields.insert("result".to_owned(), call.any(&["result", "output", "error"]).clone());
                Value::from(fields)
            };
            let calls: Value = listed.iter().map(with_result).collect();
            self.formats.conversation(&json!({ "messages": [{ "role": "assistant", "tool_calls": calls }] }))
        };
        read().map(|run| run.events).unwrap_or_default()
    }
}

fn has_a_call(value: &Value) -> bool {
    match value {
        Value::Array(items) => {
            items.iter().any(|item| !item.any(&["arguments", "args", "input"]).is_null() || has_a_call(item))
        }
        Value::Object(fields) => fields.values().any(has_a_call),
        _ => false,
    }
}

/// The call as an entry of `actions`. A call without a result is left out, since it shows nothing.
fn action(call: &Call) -> Option<Value> {
    let result = call.result.as_ref()?;
    let output = if result.flagged { json!({ "error": result.content }) } else { result.content.clone() };
    Some(json!({ "tool": call.tool, "input": call.arguments, "output": output }))
}

/// A string that is only a placeholder takes its value whole, so that it can become a list or an object.
fn filled(template: &Value, values: &Value) -> Value {
    let value = |found: &Captures<'_>| values.at(found.extract::<1>().1[0]);
    match (template, PLACEHOLDER.as_ref()) {
        (Value::Array(items), _) => items.iter().map(|item| filled(item, values)).collect(),
        (Value::Object(fields), _) => {
            fields.iter().map(|(key, field)| (key.clone(), filled(field, values))).collect()
        }
        (Value::String(text), Some(placeholder)) => match placeholder.captures(text) {
            Some(only) if only.get_match().len() == text.len() => value(&only).clone(),
            _ => placeholder
                .replace_all(text, |found: &Captures<'_>| as_text(value(found)).into_owned())
                .into(),
        },
        (other, _) => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(reply: &str, calls: &str, answer: &Value) -> Result<Value, String> {
        Template::new("{{user}}".into(), Some(reply.to_owned()), Some(calls.to_owned()))
            .unwrap()
            .read(&answer.to_string())
    }

    #[test]
    fn a_mistyped_pointer_is_an_error_and_not_a_verdict_on_the_agent() {
        let answer = json!({ "text": "Done.", "steps": [{ "name": "a", "arguments": {}, "result": "ok" }] });
        assert!(read("/txt", "/steps", &answer).unwrap_err().contains("`/txt`"));
        assert!(read("/text", "/calls", &answer).unwrap_err().contains("`/calls`"));
        assert!(read("/text", "/steps", &json!({ "text": "Hello." })).is_ok());
    }
}
