//! Harbor's Agent Trajectory Interchange Format.

use serde_json::Value;

use super::{Traced, recording::Recording};
use crate::{
    types::json::Fields,
    wire::{gives_the_answer, text_in},
};

pub(super) fn read(document: &Value) -> Option<Traced> {
    document.text("schema_version").starts_with("ATIF-v1").then_some(())?;
    let mut recording = Recording::default();
    read_steps(document, true, &mut recording);
    Some((document.text("session_id").to_owned(), recording.finish()))
}

fn read_steps(trajectory: &Value, is_main: bool, recording: &mut Recording) {
    let mut subagents: Vec<&Value> = trajectory.list("subagent_trajectories").iter().collect();
    recording.define(trajectory.at("agent").at("tool_definitions"));
    for step in trajectory.list("steps") {
        let calls = step.list("tool_calls");
        let results = step.at("observation").list("results");
        let message = if is_main { text_in(step.at("message")) } else { "".into() };
        // The message beside a last answer is the last word.
        let is_last = calls.iter().any(|call| gives_the_answer(call.text("function_name")));
        let (before, after) = if is_last { ("", &*message) } else { (&*message, "") };
        recording.say(step.text("source"), before);
        for (call, place) in calls.iter().zip(0..) {
            let id = call.text("tool_call_id");
            let tool = call.text("function_name");
            recording.call(id, tool, None, call.at("arguments"));
            // A terminal gives one observation for all of a step's commands.
            let unnamed =
                results.get(place).or(results.last()).filter(|result| !result.has("source_call_id"));
            let Some(result) = results.iter().find(|result| result.text("source_call_id") == id).or(unnamed)
            else {
                continue;
            };
            recording.result(id, result.at("content"), false);
            for reference in result.list("subagent_trajectory_ref") {
                let is_it = |other: &mut &Value| {
                    ["trajectory_id", "session_id"]
                        .iter()
                        .any(|key| reference.has(key) && reference.at(key) == other.at(key))
                };
                for subagent in subagents.extract_if(.., is_it) {
                    recording.delegated(id);
                    read_steps(subagent, false, recording);
                }
            }
        }
        recording.say(step.text("source"), after);
        // An agent that writes its calls as text still saw this.
        if calls.is_empty() {
            results.iter().for_each(|result| recording.say("system", text_in(result.at("content"))));
        }
    }
    subagents.into_iter().for_each(|subagent| read_steps(subagent, false, recording));
}
