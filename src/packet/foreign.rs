//! Packets from `agent-failure-packet.run.v1`, which other tools write.

use serde_json::{Map, Value, json};

use super::{LIMITATIONS, Packet, SCHEMA};
use crate::{redact::Redactor, types::json::Fields};

/// Says where a run departs from its format.
fn validate(run: &Value) -> Result<(), String> {
    let require = |value: &Value, is_right: bool, place: &str, what: &str| match value {
        _ if is_right => Ok(()),
        Value::Null => Err(format!("`{place}` is missing")),
        _ => Err(format!("`{place}` must be {what}")),
    };
    ["run", "environment"]
        .iter()
        .try_for_each(|key| require(run.at(key), run.at(key).is_object(), key, "an object"))?;
    require(run.at("events"), run.at("events").is_array(), "events", "a list")?;
    require(run.at("handoff"), !run.has("handoff") || run.at("handoff").is_object(), "handoff", "an object")?;
    run.list("events").iter().enumerate().try_for_each(|(at, event)| {
        require(event, event.is_object(), &format!("events[{at}]"), "an object")?;
        ["tool_call", "error"].iter().try_for_each(|key| {
            require(
                event.at(key),
                !event.has(key) || event.at(key).is_object(),
                &format!("events[{at}].{key}"),
                "an object",
            )
        })
    })
}

impl Packet {
    /// The error names the place in `run` that is wrong.
    pub(crate) fn of_foreign_run(run: &Value, redactor: &Redactor) -> Result<Self, String> {
        validate(run)?;
        let mut count = 0;
        // Field names and fixed values never pass through the redactor.
        let mut take = |value: &Value, default: Value| {
            let mut value = value.clone();
            count += redactor.redact_json(&mut value);
            if value.is_null() { default } else { value }
        };
        let unknown = || Value::from("unknown");
        let null = || Value::Null;
        let mut timeline = Vec::new();
        let mut calls = Vec::new();
        let mut errors = Vec::new();
        for event in run.list("events") {
            let at = take(event.at("timestamp"), null());
            let call = event.at("tool_call");
            let error = event.at("error");
            timeline.push(json!({ "timestamp": at, "kind": take(event.at("kind"), "event".into()), "message": take(event.at("message"), "".into()) }));
            if !call.is_null() {
                let name = take(call.at("name"), unknown());
                let arguments = take(call.at("arguments"), json!({}));
                calls.push(json!({ "timestamp": at, "name": name, "arguments": arguments, "exit_code": take(call.at("exit_code"), null()), "message": take(event.at("message"), "".into()) }));
            }
            if !error.is_null() || event.text("kind") == "error" {
                let kind = take(error.at("type"), "Error".into());
                let message = take(error.get("message").unwrap_or(event.at("message")), "".into());
                errors.push(json!({ "timestamp": at, "type": kind, "message": message, "event_message": take(event.at("message"), "".into()) }));
            }
        }
        let mut pick = |from: &Value, fields: [(&str, &str, Value); 5]| {
            fields
                .into_iter()
                .map(|(name, source, default)| (name.to_owned(), take(from.at(source), default)))
                .collect::<Map<_, _>>()
        };
        let mut summary = pick(
            run.at("run"),
            [
                ("run_id", "id", unknown()),
                ("status", "status", unknown()),
                ("agent", "agent", unknown()),
                ("started_at", "started_at", null()),
                ("ended_at", "ended_at", null()),
            ],
        );
        summary.insert("event_count".to_owned(), timeline.len().into());
        let handoff = [
            ("source_tool", unknown()),
            ("decision", unknown()),
            ("evidence_source", unknown()),
            ("source_report", null()),
            ("reason", "".into()),
        ];
        let handoff = run
            .has("handoff")
            .then(|| pick(run.at("handoff"), handoff.map(|(name, default)| (name, name, default))));
        let environment = take(run.at("environment"), json!({}));
        Ok(Self(json!({
            "schema_version": SCHEMA,
            "source_schema_version": run.at("schema_version"),
            "summary": summary,
            "timeline": timeline,
            "tool_calls": calls,
            "errors": errors,
            "environment": environment,
            "handoff": handoff,
            "redactions": { "count": count, "policy": if redactor.is_customised() { "default+custom" } else { "default" } },
            "limitations": LIMITATIONS.get(..1),
        })))
    }

    /// Without the calls, receipts and environment, for a public tracker.
    pub(crate) fn for_an_issue(mut self) -> Self {
        self.0.as_object_mut().into_iter().for_each(|fields| {
            fields.retain(|name, _| !matches!(name.as_str(), "tool_calls" | "receipts" | "environment"))
        });
        self
    }
}
