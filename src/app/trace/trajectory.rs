//! CauterRule's trajectories, and what any record says of how its run ended.

use serde_json::{Value, json};

use super::{Traced, recording::Recording};
use crate::types::json::{self, Fields, as_text};

/// How a run ended, in its recorder's words.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ending {
    pub failed: Option<bool>,
    /// A path such as `git/push/non-fast-forward`.
    pub class: Option<String>,
    /// The call at which it went wrong, counting from 0.
    pub call: Option<usize>,
    pub account: String,
    /// The rule that a pack's fixture is meant for.
    pub rule: Option<String>,
    /// Whether the recorder saw signs of a prompt injection.
    pub is_suspect: bool,
}

fn flag(value: &Value) -> Option<bool> {
    match as_text(value).trim().to_ascii_lowercase().as_str() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

pub(crate) fn is_trajectory(record: &Value) -> bool {
    record.at("task").is_string()
        && !record.has("messages")
        && (record.has("trajectory_id") || record.has("success"))
}

/// In the order of their numbers, each with that number.
fn steps(record: &Value) -> Vec<(u64, &Value)> {
    let numbered = record.list("steps").iter().zip(1..);
    let mut steps: Vec<_> = numbered
        .map(|(step, position)| {
            (step.at("step_number").as_u64().filter(|own| *own > 0).unwrap_or(position), step)
        })
        .collect();
    steps.sort_by_key(|(number, _)| *number);
    steps
}

pub(super) fn read(record: &Value) -> Option<Traced> {
    is_trajectory(record).then_some(())?;
    let mut recording = Recording::default();
    recording.say("user", record.text("task").to_owned());
    for (_, step) in steps(record) {
        let tool = step.text("tool");
        let input = json::opened(step.at("input").clone());
        let is_command = input.as_str().is_some_and(|line| {
            line.split_whitespace().next() == Some(tool)
                || ["bash", "sh", "zsh", "shell", "terminal"]
                    .iter()
                    .any(|shell| shell.eq_ignore_ascii_case(tool))
        });
        let arguments = match input {
            Value::Object(_) => input,
            _ if is_command => json!({ "command": input }),
            _ => json!({ "input": input }),
        };
        recording.call("", tool, None, &arguments);
        match as_text(step.at("error")).trim() {
            "" => recording.result("", &as_text(step.at("output")).into(), false),
            error => recording.result("", &json!({ "error": error, "output": step.at("output") }), true),
        }
    }
    Some((as_text(record.any(&["trajectory_id", "id"])).into_owned(), recording.finish()))
}

pub(crate) fn ending(record: &Value) -> Ending {
    let text =
        |value: &Value| value.as_str().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned);
    let is_packet = record.text("schema_version").starts_with("agent-failure-packet.");
    let status =
        if is_packet { record.any(&["summary", "run"]).text("status") } else { record.text("expect") };
    let by_status = match status.to_ascii_lowercase().as_str() {
        "reject" | "escalate" | "failed" | "failure" | "error" | "timeout" => Some(true),
        "allow" | "success" | "succeeded" | "ok" | "completed" => Some(false),
        _ => None,
    };
    let point = as_text(record.at("failure_point"));
    let number = point.trim_start_matches("step").trim_start_matches(['_', ' ']).parse::<u64>().ok();
    Ending {
        failed: flag(record.at("success")).map(|succeeded| !succeeded).or(by_status),
        class: text(record.at("failure_class")),
        call: number.and_then(|number| steps(record).iter().position(|(own, _)| *own == number)),
        account: if number.is_some() { String::new() } else { point.into_owned() },
        rule: text(record.at("rule_id")),
        is_suspect: record.has("injection_signal") && flag(record.at("injection_signal")) != Some(false),
    }
}
