//! LangChain and LangGraph messages, and an `AgentExecutor`'s `intermediate_steps`.

use serde_json::Value;

use super::{
    Traced,
    recording::{Recording, text_of},
};
use crate::types::json::{Fields, as_text};

fn fields(message: &Value) -> &Value {
    ["kwargs", "data"].into_iter().find_map(|wrapper| message.get(wrapper)).unwrap_or(message)
}

fn role(message: &Value) -> Option<&'static str> {
    let class = message
        .list("id")
        .last()
        .and_then(Value::as_str)
        .unwrap_or(message.text("type"))
        .to_ascii_lowercase();
    let class = class.trim_end_matches("chunk").trim_end_matches("message");
    ["ai", "human", "tool", "system", "function"]
        .into_iter()
        .find(|role| *role == class && !message.has("role") && fields(message).get("content").is_some())
}

pub(super) fn read_messages(messages: &[Value]) -> Option<Vec<Traced>> {
    role(messages.first()?)?;
    let mut recording = Recording::default();
    for (role, message) in messages.iter().filter_map(|message| Some((role(message)?, fields(message)))) {
        if matches!(role, "tool" | "function") {
            let id = message.any(&["tool_call_id", "name"]).as_str().unwrap_or_default();
            if !recording.has_call(id) {
                recording.call(id, message.text("name"), None, &Value::Null);
            }
            recording.result(id, message.at("content"), message.text("status") == "error");
            continue;
        }
        recording.say(role, text_of(message.at("content")));
        for call in [message.list("tool_calls"), message.at("additional_kwargs").list("tool_calls")]
            .into_iter()
            .find(|calls| !calls.is_empty())
            .unwrap_or_default()
        {
            let function = call.get("function").unwrap_or(call);
            recording.call(
                call.text("id"),
                function.text("name"),
                None,
                function.any(&["args", "arguments"]),
            );
        }
    }
    Some(vec![(String::new(), recording.finish())])
}

pub(super) fn read_state(state: &Value) -> Option<Traced> {
    let Some(steps) = state.any(&["intermediate_steps", "intermediateSteps"]).as_array() else {
        return read_messages(state.list("messages"))?.pop();
    };
    let mut recording = Recording::default();
    recording.say("user", as_text(state.at("input")).into_owned());
    for step in steps {
        // Python writes a pair, and JavaScript an object.
        let (action, observation) =
            (fields(step.get(0).unwrap_or(step.at("action"))), step.get(1).unwrap_or(step.at("observation")));
        recording.call("", action.text("tool"), None, action.any(&["tool_input", "toolInput"]));
        recording.result("", observation, false);
    }
    recording.say("assistant", text_of(state.at("output")));
    Some((String::new(), recording.finish()))
}
