//! Puts a host's events to the gate.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::event::{Answer, Event, Host, ToolUse};
use crate::{
    gate::{CallError, CallGate, Gate, Origin, Report, ReportError, Tool},
    store::Record,
    types::{Call, Caller, ConversationId, Identity, Outcome, Verdict, json::Fields},
};

/// How long a turn's prompt is kept. A turn can run overnight.
const TURN_TIME: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Deserialize, Serialize)]
struct Turn {
    prompt: String,
    /// How many calls the conversation had when it began.
    calls_before: usize,
}

/// The host's answer to one event, or why there is none.
pub(crate) async fn answer(gate: &Gate, host: Host, caller: Caller, input: &Value) -> Result<Value, String> {
    let event = Event::read(input).map_err(|cause| format!("the hook's event cannot be read: {cause}"))?;
    let session = input.at("session_id").as_str().ok_or("the hook's event has no `session_id`")?;
    let identity = Identity { caller: Some(caller), conversation: Some(ConversationId::new(session)) };
    let calls = gate.watched_calls(gate.mode(), identity, Origin::default());
    let turn_name = json!(["turn", session]).to_string();
    let answer = match event {
        Event::Prompt(prompt) => {
            let earlier = calls.stored_calls().await;
            if !host.can_ask() {
                close_declined_calls(gate, &earlier).await;
            }
            let turn = Turn { prompt, calls_before: earlier.len() };
            calls
                .save_note(&turn_name, &turn, TURN_TIME)
                .await
                .map_err(|error| format!("the store failed: {error}"))?;
            Answer::Nothing
        }
        Event::BeforeTool(call) => before_tool(&calls, host, &call).await,
        Event::AfterTool(call, report) => {
            let answer = after_tool(&calls, &call, &report).await?;
            // Claude Code takes no other text for a tool's error.
            if host == Host::ClaudeCode && report.is_error { Answer::Nothing } else { answer }
        }
        Event::Reply { text, .. } if text.trim().is_empty() => Answer::Nothing,
        Event::Reply { text, prompt, is_a_second_try } => {
            let turn = calls.load_note(&turn_name).await.ok().flatten();
            if let Some(turn) = turn.or(prompt.map(|prompt| Turn { prompt, calls_before: 0 })) {
                calls.resume_turn(turn.prompt, turn.calls_before).await;
            }
            judge_reply(&calls, &text, is_a_second_try).await
        }
        Event::Other => Answer::Nothing,
    };
    Ok(host.write(answer))
}

/// Marks the local calls that never got a result as failed, since the user declined or interrupted them.
///
/// Otherwise a repeat of such a call would wait for a reviewer. The user has seen how it ended by their next
/// prompt. An MCP server's call stays unknown, since it may have acted out of their sight.
async fn close_declined_calls(gate: &Gate, calls: &[Arc<Record>]) {
    let is_local = |call: &Call| call.server_name().is_empty() && !call.tool.starts_with("mcp_");
    for record in calls.iter().filter(|record| record.receipt.revision() == 0 && is_local(&record.call)) {
        drop(gate.settle(record.receipt.id(), Outcome::Failed, "it was declined or interrupted").await);
    }
}

fn tool_of(call: &ToolUse) -> Tool {
    match &call.server {
        Some(server) => Tool::new(&call.tool).server(server),
        None => Tool::new(&call.tool),
    }
}

async fn before_tool(calls: &CallGate, host: Host, call: &ToolUse) -> Answer {
    let begun = async { calls.begin(tool_of(call), &call.arguments).await?.detach(&call.key).await };
    match begun.await {
        Ok(()) => Answer::Nothing,
        Err(CallError::Held(verdict)) if host.can_ask() && anyone_may_approve(&verdict) => {
            Answer::AskAboutCall(format!("receipts: {}", verdict.reasons()))
        }
        Err(stopped) => Answer::DenyCall(stopped.for_the_model()),
    }
}

/// Whether one person with no special role may approve the call.
///
/// A confidential rule does not say who may, so its calls go to the review queue.
fn anyone_may_approve(verdict: &Verdict) -> bool {
    let mut holds = verdict.findings.iter().filter(|finding| finding.stops());
    holds.all(|finding| {
        finding.rule.is_some() && finding.role.is_none() && finding.approvers.unwrap_or(1) == 1
    })
}

async fn after_tool(calls: &CallGate, call: &ToolUse, report: &Report) -> Result<Answer, String> {
    let reported = match calls.report(&call.key, report).await {
        Ok(reported) => reported,
        Err(ReportError::NotFound | ReportError::Conflict) => calls
            .record_unasked(tool_of(call), &call.arguments, report)
            .await
            .map_err(|error| error.to_string())?,
        Err(error) => return Err(error.to_string()),
    };
    Ok(if reported.withheld {
        Answer::ReplaceResult(blanked(report.content.clone()), reported.result.as_str().map(str::to_owned))
    } else if reported.redacted {
        Answer::ReplaceResult(reported.result, None)
    } else {
        Answer::Nothing
    })
}

/// Claude Code takes a new result only in the shape of the old one, which its `type` fields are part of.
fn blanked(value: Value) -> Value {
    match value {
        Value::String(_) => "".into(),
        Value::Number(_) => 0.into(),
        Value::Array(_) => json!([]),
        Value::Object(fields) => {
            let blank = |(name, field): (String, Value)| {
                if name == "type" { (name, field) } else { (name, blanked(field)) }
            };
            fields.into_iter().map(blank).collect()
        }
        other => other,
    }
}

/// The agent gets one chance to put a reply right.
///
/// After that the user is told instead, so that it cannot loop.
async fn judge_reply(calls: &CallGate, text: &str, is_a_second_try: bool) -> Answer {
    let answered = calls.answer_text(text).await;
    let verdict = &answered.verdict;
    if verdict.is_allowed() {
        return Answer::Nothing;
    }
    if answered.is_repairable && !is_a_second_try {
        let advice = "The user has seen that reply, and part of it is not backed by your tool calls. \
                      Do what is missing, or correct it.";
        return Answer::RejectReply(format!("{advice}\n{}", verdict.objections()));
    }
    Answer::WarnUser(format!("receipts: do not rely on this reply: {} ({})", verdict.reasons(), verdict.id))
}
