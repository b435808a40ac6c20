//! `agent-failure-packet.run.v1`, and the packets made from it or by the gate.

use serde_json::{Value, json};

use super::{Traced, recording::Recording};
use crate::types::json::Fields;

pub(crate) const RUN_SCHEMA: &str = "agent-failure-packet.run.v1";

pub(super) fn read(document: &Value) -> Option<Traced> {
    let is_packet = document.text("schema_version") == "agent-failure-packet.packet.v1";
    (is_packet || document.text("schema_version") == RUN_SCHEMA).then_some(())?;
    let mut recording = Recording::default();
    let mut listed = document.list("tool_calls").iter();
    for event in document.list(if is_packet { "timeline" } else { "events" }) {
        let kind = event.text("kind");
        let message = event.text("message").to_owned();
        let call = if is_packet && kind == "tool_call" { listed.next() } else { event.get("tool_call") };
        match (call, kind) {
            (Some(call), _) => {
                let result = call.get("result").cloned().unwrap_or_else(
                    || json!({ "exit_code": call.at("exit_code"), "error": event.at("error") }),
                );
                recording.call("", call.text("name"), None, call.at("arguments"));
                if call.text("outcome") != "unknown" {
                    recording.result(
                        "",
                        &result,
                        call.text("outcome") == "failed"
                            || call.at("exit_code").as_i64().is_some_and(|code| code != 0),
                    );
                }
            }
            (None, "message" | "final" | "response") => recording.say("assistant", message),
            (None, "verdict") => {}
            (None, role) => recording.say(role, message),
        }
    }
    Some((
        document.any(&["run", "summary"]).any(&["id", "run_id"]).as_str().unwrap_or_default().to_owned(),
        recording.finish(),
    ))
}
