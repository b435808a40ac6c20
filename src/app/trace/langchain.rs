//! The `intermediate_steps` of a LangChain `AgentExecutor`.

use serde_json::Value;

use super::{Traced, recording::Recording};
use crate::{
    types::json::{Fields, as_text},
    wire::text_in,
};

pub(super) fn read_steps(state: &Value) -> Option<Traced> {
    let steps = state.any(&["intermediate_steps", "intermediateSteps"]).as_array()?;
    let mut recording = Recording::default();
    recording.say("user", as_text(state.at("input")).into_owned());
    for step in steps {
        // Python writes a pair, and JavaScript an object.
        let action = step.get(0).unwrap_or(step.at("action"));
        let observation = step.get(1).unwrap_or(step.at("observation"));
        let action = action.get("kwargs").unwrap_or(action);
        recording.call("", action.text("tool"), None, action.any(&["tool_input", "toolInput"]));
        recording.result("", observation, false);
    }
    recording.say("assistant", text_in(state.at("output")));
    Some((String::new(), recording.finish()))
}
