//! Gemini CLI's `stream-json` output. Its saved sessions are lists of messages.

use serde_json::Value;

use super::{Traced, recording::Recording};
use crate::types::json::Fields;

pub(super) fn read(records: &[Value]) -> Option<Vec<Traced>> {
    let start = records.iter().find(|record| record.text("type") == "init" && record.has("session_id"))?;
    let mut recording = Recording::default();
    for record in records {
        let call = record.text("tool_id");
        match record.text("type") {
            "message" if record.at("delta") == true => recording.go_on(record.text("content").to_owned()),
            "message" => recording.say(record.text("role"), record.text("content")),
            "tool_use" => recording.call(call, record.text("tool_name"), None, record.at("parameters")),
            "tool_result" => {
                recording.result(call, record.any(&["error", "output"]), record.text("status") == "error")
            }
            _ => {}
        }
    }
    Some(vec![(start.text("session_id").to_owned(), recording.finish())])
}
