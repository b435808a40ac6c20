//! Verdicts that a reviewer has marked as wrong, and their export as cases for `receipts eval`.

use serde_json::{Value, json};

use super::view;
use crate::{
    gate::{Gate, ReviewError, Reviewer},
    ledger::{Draft, Urgency},
    model::{Decision, Event, json::as_text},
    store::{Document, Which, Write, kind},
};

const MAX_EXPORTED: usize = 10_000;

pub(crate) async fn mark(gate: &Gate, verdict: &str, reviewer: &Reviewer) -> Result<(), ReviewError> {
    view::basis(gate, verdict)
        .await?
        .filter(|basis| basis.decision != Decision::Allow)
        .ok_or(ReviewError::NotFound)?;
    let (now, fields) = (gate.now(), json!({ "action": "false_alarm", "reviewer": reviewer.id }));
    let mark = Document {
        kind: kind::FALSE_ALARM,
        id: verdict.to_owned(),
        at: now.as_microsecond(),
        ..Document::default()
    };
    gate.append(
        Draft { writes: vec![Write::Put(mark)], ..Draft::new("review", verdict, now, fields) },
        Urgency::Essential,
    )
    .await?;
    Ok(())
}

pub(super) async fn marked(gate: &Gate) -> Result<Vec<String>, ReviewError> {
    Ok(gate
        .store()
        .documents(kind::FALSE_ALARM, Which::Label(""), MAX_EXPORTED)
        .await?
        .into_iter()
        .map(|mark| mark.id)
        .collect())
}

/// JSON Lines, redacted. A case whose content has been erased is left out.
pub(crate) async fn export(gate: &Gate) -> Result<String, ReviewError> {
    let mut lines = String::new();
    for id in marked(gate).await?.into_iter().rev() {
        let Some(basis) = view::basis(gate, &id).await? else { continue };
        let messages: Value =
            basis.run.events.iter().enumerate().flat_map(|(at, event)| messages(gate, at, event)).collect();
        lines += &format!(
            "{}\n",
            json!({ "id": id, "expect": "allow", "kind": "false_alarm", "messages": messages })
        );
    }
    Ok(lines)
}

/// An event as redacted chat messages.
pub(crate) fn messages(gate: &Gate, place: usize, event: &Event) -> Vec<Value> {
    let said =
        |role: &str, text: &str| vec![json!({ "role": role, "content": gate.redactor().redact(text) })];
    let redacted = |value: &Value| {
        let mut value = value.clone();
        gate.redactor().redact_json(&mut value);
        as_text(&value).into_owned()
    };
    match event {
        Event::System(text) => said("system", text),
        Event::User(text) => said("user", text),
        Event::Assistant(text) => said("assistant", text),
        Event::Call(call) => {
            let (id, function) = (
                format!("call_{place}"),
                json!({ "name": call.tool, "arguments": redacted(&call.arguments) }),
            );
            let result = call.result.iter().map(|result| json!({ "role": "tool", "tool_call_id": id, "content": redacted(&result.content), "is_error": result.flagged }));
            [json!({ "role": "assistant", "tool_calls": [{ "id": id, "type": "function", "function": function }] })].into_iter().chain(result).collect()
        }
    }
}
