//! Failure packets: `agent-failure-packet.packet.v1`, with the claims, findings and receipts added.

#[cfg(feature = "cli")]
mod foreign;
mod markdown;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    receipt::Receipt,
    redact::Redactor,
    types::{
        Call, Event, Outcome, Run, Verdict,
        json::{Fields, as_text},
        text::{clip, head},
    },
};

const SCHEMA: &str = "agent-failure-packet.packet.v1";
const SOURCE_SCHEMA: &str = "tower-receipts.run.v1";
/// A packet holds this many of the latest events, and this many bytes of each text.
const MAX_EVENTS: usize = 200;
const MAX_TEXT: usize = 4096;
const LIMITATIONS: [&str; 3] = [
    "Redaction works by pattern. Names and other free text stay, so read the packet before sharing it.",
    "A finding means that a claim could not be verified. The action may have happened out of the gate's sight.",
    "Only the latest 200 events are listed, and long texts are cut.",
];

/// Everything known about one rejection, not yet redacted.
#[derive(Debug)]
pub(crate) struct Incident {
    pub verdict: Verdict,
    pub run: Run,
    /// How each of the run's calls ended.
    pub outcomes: Vec<Outcome>,
    pub receipts: Vec<Receipt>,
    /// About the size of the run.
    pub bytes: usize,
    /// A recorded run may not say when it took place.
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    pub environment: BTreeMap<&'static str, String>,
}

impl Incident {
    /// Keeps the shape of what happened and none of its words, for when patterns cannot be trusted to redact.
    pub(crate) fn without_free_text(mut self) -> Self {
        const WITHHELD: &str = "[withheld]";
        for event in &mut self.run.events {
            match event {
                Event::System(text) | Event::User(text) | Event::Assistant(text) if text.is_empty() => {}
                Event::System(text) | Event::User(text) | Event::Assistant(text) => WITHHELD.clone_into(text),
                Event::Call(call) => {
                    let call = Arc::make_mut(call);
                    call.arguments = Value::Null;
                    call.result.iter_mut().for_each(|result| result.content = WITHHELD.into());
                }
            }
        }
        for receipt in &mut self.receipts {
            let mut fields = receipt.as_json().clone();
            fields.get_mut("error_message").into_iter().for_each(|error| *error = WITHHELD.into());
            *receipt = Receipt::verified(fields);
        }
        Self { verdict: self.verdict.without_free_text(), ..self }
    }
}

/// A failure packet: the redacted account of one rejection, with its conversation, findings and receipts.
///
/// A [`Sink`](crate::Sink) receives each packet. `docs/reference/packets.md` lists its fields.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[serde(transparent)]
pub struct Packet(Value);

/// Redacts what goes into a packet, and counts. Field names and fixed values never pass through it.
struct Scrubber<'a> {
    redactor: &'a Redactor,
    count: usize,
}

impl Scrubber<'_> {
    fn text(&mut self, text: &str) -> String {
        // Cutting first could leave half a secret that no rule knows; the margin is cut off afterwards.
        let mut text = head(text, MAX_TEXT * 16).to_owned();
        self.count += self.redactor.redact_string(&mut text);
        clip(&text, MAX_TEXT).into_owned()
    }

    fn value(&mut self, value: &Value) -> Value {
        let mut value = value.clone();
        self.count += self.redactor.redact_json(&mut value);
        let text = as_text(&value);
        if text.len() > MAX_TEXT { json!({ "cut": clip(&text, MAX_TEXT) }) } else { value }
    }
}

impl Packet {
    pub(crate) fn new(incident: &Incident, redactor: &Redactor) -> Self {
        let redactor = &redactor.for_run(&incident.run);
        let mut scrub = Scrubber { redactor, count: 0 };
        let mut verdict = incident.verdict.clone();
        scrub.count += redactor.redact_verdict(&mut verdict);
        let mut timeline = Vec::new();
        let mut calls = Vec::new();
        let mut errors = Vec::new();
        let mut outcomes = incident.outcomes.iter().copied();
        let events = incident.run.events.iter().map(|event| match event {
            Event::Call(_) => (event, outcomes.next().unwrap_or(Outcome::Unknown)),
            _ => (event, Outcome::Success),
        });
        for (event, outcome) in events.skip(incident.run.events.len().saturating_sub(MAX_EVENTS)) {
            let (kind, message, at) = match event {
                // The operator's prompt is not part of the failure, and is often confidential.
                Event::System(_) => continue,
                Event::User(text) if text.is_empty() => continue,
                Event::User(text) => ("user", scrub.text(text), &Value::Null),
                Event::Assistant(text) => ("assistant", scrub.text(text), &Value::Null),
                Event::Call(call) => {
                    let receipt = incident.receipts.iter().find(|receipt| receipt.id() == call.id);
                    let at = receipt.map_or(&Value::Null, |receipt| receipt.as_json().at("timestamp"));
                    let entry = describe(call, outcome, at, &mut scrub);
                    let message = entry.text("message").to_owned();
                    if outcome == Outcome::Failed {
                        let cause = as_text(entry.at("result"));
                        errors.push(json!({ "timestamp": at, "type": "ToolFailure", "message": cause, "event_message": message }));
                    }
                    calls.push(entry);
                    ("tool_call", message, at)
                }
            };
            timeline.push(json!({ "timestamp": at, "kind": kind, "message": message }));
        }
        let decided = format!("decision: {}", verdict.decision.as_str());
        timeline.push(json!({ "timestamp": incident.ended, "kind": "verdict", "message": decided }));
        errors.extend(verdict.findings.iter().filter(|finding| finding.stops()).map(|finding| {
            json!({ "timestamp": incident.ended, "type": finding.code, "message": finding.message, "event_message": decided })
        }));
        let claims = verdict.findings.iter().filter(|finding| finding.claim.is_some());
        let claims: Vec<Value> = claims
            .map(|finding| json!({ "text": finding.claim, "span": finding.span, "code": finding.code }))
            .collect();
        let environment: BTreeMap<_, _> =
            incident.environment.iter().map(|(name, text)| (name, scrub.text(text))).collect();
        let receipts = incident.receipts.iter().skip(incident.receipts.len().saturating_sub(MAX_EVENTS));
        let receipts: Vec<Value> =
            receipts.map(|receipt| receipt.redacted(|text| scrub.text(text))).collect();
        Self(json!({
            "schema_version": SCHEMA,
            "source_schema_version": SOURCE_SCHEMA,
            "summary": {
                "run_id": verdict.id,
                "status": verdict.decision,
                "agent": environment.get(&"route").map_or("unknown", String::as_str),
                "started_at": incident.started,
                "ended_at": incident.ended,
                "event_count": timeline.len(),
            },
            "timeline": timeline,
            "tool_calls": calls,
            "errors": errors,
            "environment": environment,
            "handoff": null,
            "claims": claims,
            "findings": verdict.findings,
            "completed": verdict.completed,
            "receipts": receipts,
            "redactions": { "count": scrub.count, "policy": if redactor.is_customised() { "default+custom" } else { "default" } },
            "limitations": LIMITATIONS,
        }))
    }

    /// The id that the response carried. It is also the verdict's.
    pub fn id(&self) -> &str {
        self.0.at("summary").text("run_id")
    }

    /// The packet as JSON.
    pub fn as_json(&self) -> &Value {
        &self.0
    }

    /// The packet as a Markdown report, in which nothing that it quotes is markup.
    pub fn to_markdown(&self) -> String {
        markdown::render(&self.0)
    }
}

fn describe(call: &Call, outcome: Outcome, at: &Value, scrub: &mut Scrubber<'_>) -> Value {
    let name = scrub.text(if call.tool.is_empty() { "unknown" } else { &call.tool });
    let result = call.result.as_ref().map_or(&Value::Null, |result| &result.content);
    let arguments = match scrub.value(&call.arguments) {
        Value::Null => json!({}),
        object @ Value::Object(_) => object,
        other => json!({ "value": other }),
    };
    json!({
        "timestamp": at,
        "message": format!("{name}: {}", outcome.as_str()),
        "name": name,
        "arguments": arguments,
        "exit_code": result.at("exit_code").as_i64(),
        "outcome": outcome,
        "trust": call.trust.as_str(),
        "result": scrub.value(result),
    })
}
