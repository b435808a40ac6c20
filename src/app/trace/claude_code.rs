//! Claude Code's `stream-json` output and its session files.

use serde_json::Value;

use super::{Traced, branches, recording::Recording};
use crate::{types::json::Fields, wire::text_in};

fn is_a_message(record: &Value) -> bool {
    matches!(record.text("type"), "assistant" | "user")
}

pub(super) fn read(records: &[Value]) -> Option<Vec<Traced>> {
    // Other agents' logs have a session's id too.
    if !records.iter().any(is_a_message) {
        return None;
    }
    let session = records
        .iter()
        .filter(|record| record.has("type"))
        .find_map(|record| record.any(&["session_id", "sessionId"]).as_str())?;
    // A sub-agent's own file is all side chain, and there its text is the reply.
    let has_main = records.iter().any(|record| record.has("message") && record.at("isSidechain") != true);
    let mut recording = Recording::default();
    let mut last_message = "";
    let mut last_hand_off = "";
    for start in records.iter().filter(|record| record.text("subtype") == "init") {
        recording.define(start.at("tools"));
    }
    for record in branches::followed(records).into_iter().filter(|record| is_a_message(record)) {
        let role = record.text("type");
        let message = record.at("message");
        let is_subagent = record.has("parent_tool_use_id") || record.at("isSidechain") == true && has_main;
        let says = |text: String, recording: &mut Recording, continues: bool| match role {
            _ if is_subagent => {}
            "assistant" if continues => recording.go_on(text),
            // What the harness adds to a user's line starts no new turn.
            "user"
                if record.at("isMeta") == true
                    || message.list("content").iter().any(|block| block.has("tool_use_id")) =>
            {
                recording.say("system", text)
            }
            _ => recording.say(role, text),
        };
        let mut continues = !message.text("id").is_empty()
            && std::mem::replace(&mut last_message, message.text("id")) == message.text("id");
        if role == "user" || message.at("content").is_string() {
            says(text_in(message.at("content")).into_owned(), &mut recording, continues);
        }
        for block in message.list("content") {
            match block.text("type") {
                "text" if role == "assistant" => says(
                    block.text("text").to_owned(),
                    &mut recording,
                    std::mem::replace(&mut continues, true),
                ),
                kind if kind.ends_with("tool_use") => {
                    recording.call(block.text("id"), block.text("name"), None, block.at("input"));
                    if is_subagent {
                        recording
                            .delegated(record.at("parent_tool_use_id").as_str().unwrap_or(last_hand_off));
                    } else if block.at("input").has("prompt") {
                        last_hand_off = block.text("id");
                    }
                }
                kind if kind.ends_with("tool_result") => recording.result(
                    block.text("tool_use_id"),
                    block.at("content"),
                    block.at("is_error") == true,
                ),
                _ => {}
            }
        }
    }
    Some(vec![(session.to_owned(), recording.finish())])
}
