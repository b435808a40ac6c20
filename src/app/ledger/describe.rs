//! Ledger entries as text, for `receipts ledger list` and `receipts ledger show`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use pollster::block_on;
use serde_json::Value;

use crate::{
    app::failure::Failure,
    gate::Gate,
    ledger::{Basis, read},
    store::kind,
    types::{
        Call, Event, Outcome,
        json::{Fields, as_text},
        text::{clip, inert},
    },
};

/// How much of one text or value is shown.
const MAX_SHOWN: usize = 2000;

/// The rule or code of each finding, once.
pub(super) fn finding_names(entry: &Value) -> BTreeSet<&str> {
    entry.list("findings").iter().filter_map(|finding| finding.any(&["rule", "code"]).as_str()).collect()
}

pub(crate) fn line(entry: &Value) -> String {
    let shadow = if entry.text("mode") == "shadow" { "(shadow)" } else { "" };
    let what = as_text(entry.any(&["decision", "outcome", "action"]));
    let names = finding_names(entry).into_iter().collect::<Vec<_>>().join(",");
    let requested = entry
        .list("requested")
        .iter()
        .map(|tool| format!("asks for {}", as_text(tool)))
        .collect::<Vec<_>>()
        .join(", ");
    let rest = [
        entry.any(&["reviewer", "caller"]).as_str().unwrap_or_default(),
        entry.any(&["tool", "route"]).as_str().unwrap_or_default(),
        &requested,
        &names,
        shadow,
        entry.text("reason"),
    ];
    let rest: Vec<&str> = rest.into_iter().filter(|text| !text.is_empty()).collect();
    let time = entry.text("time").get(..19).unwrap_or_default();
    let id = entry.text("id");
    let stage = as_text(entry.any(&["stage", "kind"]));
    inert(format!("{time}Z  {id}  {stage:<7} {what:<8}  {}", rest.join("  ")).trim_end())
}

fn explain(entry: &Value) -> Vec<String> {
    let facts = [
        "decision",
        "stage",
        "time",
        "mode",
        "caller",
        "conversation",
        "route",
        "tool",
        "call",
        "hold",
        "failed_open",
        "policy_digest",
        "engine_digest",
        "chain",
        "seq",
    ];
    let mut lines: Vec<String> = facts
        .iter()
        .filter(|name| entry.has(name))
        .map(|name| format!("{name:<14}{}", as_text(entry.at(name))))
        .collect();
    if !entry.list("completed").is_empty() {
        lines.push(format!("{:<14}{}", "completed", entry.at("completed")));
    }
    for finding in entry.list("findings") {
        let name = as_text(finding.any(&["rule", "code"]));
        lines.push(String::new());
        lines.push(format!("{}[{name}]: {}", finding.text("severity"), finding.text("message")));
        lines.extend(finding.at("claim").as_str().map(|claim| format!("  said: \"{claim}\"")));
        lines.extend(finding.list("evidence").iter().map(|evidence| format!("  - {}", as_text(evidence))));
        match finding.at("prevented").as_bool() {
            Some(true) => lines.push("  it was prevented".to_owned()),
            Some(false) => lines.push("  it was only seen, not prevented".to_owned()),
            None => {}
        }
        lines.push(format!("  help: {}", finding.text("hint")));
    }
    lines
}

pub(crate) fn packet(gate: &Gate, id: &str) -> Result<String, Failure> {
    match block_on(gate.store().document(kind::PACKET, id))? {
        Some(packet) => Ok(String::from_utf8_lossy(&packet.body).into_owned()),
        None => Err(Failure::Other(format!(
            "`{id}` has no packet: it was allowed, has been erased, or is not in this store"
        ))),
    }
}

/// The entries with this id, and what became of it: the call's outcome, the hold's reviews, and the decision
/// that spent the approval.
pub(crate) fn related_entries(gate: &Gate, id: &str) -> Result<Vec<Value>, Failure> {
    let mut entries = Vec::new();
    let mut seen = BTreeSet::new();
    let mut waiting = vec![id.to_owned()];
    while let Some(id) = waiting.pop() {
        if seen.insert(id.clone()) {
            for entry in block_on(read::with_id(&**gate.store(), &id))? {
                waiting.extend(
                    ["hold", "verdict", "call"]
                        .iter()
                        .filter_map(|name| entry.at(name).as_str().map(str::to_owned)),
                );
                entries.push(entry);
            }
        }
    }
    if entries.is_empty() {
        return Err(Failure::Other(format!("the ledger has no entry with the id `{id}`")));
    }
    entries.sort_by_key(|entry| entry.text("time").parse::<Timestamp>().ok());
    Ok(entries)
}

fn has_run(entry: &Value) -> bool {
    entry.text("stage") == "call" && (entry.text("decision") == "allow" || entry.text("mode") == "shadow")
}

/// How the call that a decision let run has ended.
pub(crate) fn latest_outcome(gate: &Gate, decision: &Value) -> Result<Option<Outcome>, Failure> {
    if !has_run(decision) {
        return Ok(None);
    }
    Ok(Some(block_on(read::outcome(&**gate.store(), decision.text("call")))?))
}

/// What `ledger show` says of the entries that are related to `id`.
pub(crate) fn account(gate: &Gate, id: &str, entries: &[Value]) -> Result<Vec<String>, Failure> {
    let mut lines = Vec::new();
    if let Some(decision) =
        entries.iter().rfind(|entry| entry.text("id") == id && entry.text("kind") == "decision")
    {
        lines = explain(decision);
        match block_on(Basis::load(&**gate.store(), id)) {
            Ok(basis) => lines
                .extend(basis.iter().flat_map(|basis| describe_turn(gate, basis, decision.has("private")))),
            Err(error) => lines.extend([String::new(), format!("The conversation cannot be read: {error}.")]),
        }
    }
    lines.push(String::new());
    lines.push("Its entries in the ledger, oldest first:".to_owned());
    lines.extend(entries.iter().map(line));
    for call in entries.iter().filter(|entry| has_run(entry)).map(|entry| entry.text("call")) {
        if entries.iter().all(|entry| entry.text("id") != call) {
            lines.push(format!(
                "The outcome of {call} is unknown: it is running, or its process ended first."
            ));
        }
    }
    Ok(lines)
}

/// The turn that was judged, redacted.
///
/// Where the policy lets no text out, it has only the tools and their receipts.
fn describe_turn(gate: &Gate, Basis { run, from, .. }: &Basis, is_private: bool) -> Vec<String> {
    let mut lines = vec![String::new()];
    let redactor = gate.redactor().for_run(run);
    let shown = |value: &Value| {
        let mut value = value.clone();
        redactor.redact_json(&mut value);
        clip(&as_text(&value), MAX_SHOWN).into_owned()
    };
    for event in run.events.iter().skip(run.turn_start(*from).saturating_sub(1)) {
        match event {
            Event::User(text) if !is_private && !text.is_empty() => {
                lines.push(format!("request       {}", shown(&text.as_str().into())))
            }
            Event::Assistant(text) if !is_private => {
                lines.push(format!("reply         {}", shown(&text.as_str().into())))
            }
            Event::Call(call) => {
                lines.push(format!(
                    "tool call     {} ({})",
                    shown(&call.tool.as_str().into()),
                    receipt_of(gate, call)
                ));
                if !is_private {
                    lines.push(format!("  arguments   {}", shown(&call.arguments)));
                    lines.extend(
                        call.result.iter().map(|result| format!("  result      {}", shown(&result.content))),
                    );
                }
            }
            _ => {}
        }
    }
    lines
}

fn receipt_of(gate: &Gate, call: &Call) -> String {
    match block_on(gate.store().find(&call.id)) {
        Ok(Some(record)) if record.call.tool == call.tool => {
            format!("receipt {}, {}", record.receipt.id(), record.receipt.outcome().as_str())
        }
        _ if call.gated => "no receipt".to_owned(),
        _ => call.trust.as_str().to_owned(),
    }
}
