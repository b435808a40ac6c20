//! Codex's `exec --json` output and its rollout files.

use serde_json::{Value, json};

use super::{Traced, recording::Recording};
use crate::{types::json::Fields, wire::text_in};

fn has_failed(item: &Value) -> bool {
    matches!(item.text("status"), "failed" | "declined")
        || item.at("success") == false
        || item.at("exit_code").as_i64().is_some_and(|code| code != 0)
}

pub(super) fn read_exec(records: &[Value]) -> Option<Vec<Traced>> {
    records
        .iter()
        .find(|record| matches!(record.text("type"), "thread.started" | "turn.started" | "item.completed"))?;
    let mut recording = Recording::default();
    for item in records
        .iter()
        .filter(|record| record.text("type") == "item.completed")
        .map(|record| record.at("item"))
    {
        let id = item.text("id");
        let kind = item.text("type");
        let (arguments, result) = match kind {
            "agent_message" => {
                recording.say("assistant", item.text("text").to_owned());
                continue;
            }
            "command_execution" => (
                json!({ "command": item.at("command") }),
                json!({ "output": item.at("aggregated_output"), "exit_code": item.at("exit_code") }),
            ),
            "file_change" => (
                json!({ "paths": item.list("changes").iter().map(|change| change.at("path")).collect::<Vec<_>>(), "changes": item.at("changes") }),
                item.at("status").clone(),
            ),
            "mcp_tool_call" => (item.at("arguments").clone(), item.any(&["error", "result"]).clone()),
            "web_search" | "collab_tool_call" => {
                (item.any(&["query", "prompt"]).clone(), item.any(&["agents_states", "status"]).clone())
            }
            _ => continue,
        };
        recording.call(id, item.at("tool").as_str().unwrap_or(kind), item.at("server").as_str(), &arguments);
        if item.text("status") != "in_progress" {
            recording.result(id, &result, has_failed(item) || item.has("error"));
        }
    }
    let thread = records.iter().find_map(|record| record.at("thread_id").as_str());
    Some(vec![(thread.unwrap_or_default().to_owned(), recording.finish())])
}

pub(super) fn read_rollout(records: &[Value]) -> Option<Vec<Traced>> {
    let first = records.iter().find(|record| {
        matches!(record.text("type"), "session_meta" | "response_item") && record.has("payload")
    })?;
    let mut recording = Recording::default();
    for (record, place) in records.iter().zip(0..) {
        let item = record.at("payload");
        let place = format!("{place}");
        let kind = item.text("type");
        let id = item.at("call_id").as_str().unwrap_or(&place);
        match record.text("type") {
            "response_item" if kind == "message" => {
                let text = text_in(item.at("content"));
                // The harness writes its notes as the user, inside a tag.
                recording.say(
                    if item.text("role") == "user" && text.starts_with('<') {
                        "system"
                    } else {
                        item.text("role")
                    },
                    text,
                );
            }
            "response_item" if kind.ends_with("_call") => {
                recording.call(
                    id,
                    item.at("name").as_str().unwrap_or(kind),
                    None,
                    item.any(&["arguments", "input", "action"]),
                );
                if !item.has("call_id") && item.has("status") {
                    recording.result(id, item.at("status"), has_failed(item));
                }
            }
            "response_item" if kind.ends_with("_output") => {
                recording.result(id, item.any(&["output", "tools"]), has_failed(item))
            }
            // An output has no flag, and these do.
            "event_msg" if kind.ends_with("_end") => {
                let result = item.at("result");
                let is_error = has_failed(item) || result.has("Err") || result.at("Ok").at("isError") == true;
                if is_error {
                    recording.result(id, item.any(&["aggregated_output", "stderr", "result"]), true);
                }
            }
            _ => {}
        }
    }
    Some(vec![(first.at("payload").text("id").to_owned(), recording.finish())])
}
