//! Asking whether a call may run, and saying how it ended.

use axum::{
    Json,
    extract::{Path, State},
    response::Response,
};
use http::StatusCode;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, value::RawValue};

use super::{
    input::{CallerInput, Input, Problem, call_gate_for, require_text, verdict_response},
    replies::{HoldView, hold_view},
};
use crate::{
    gate::{CallError, CallGate, Gate, Report, ReportError, Reported, Tool},
    types::{Decision, Finding, Outcome},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CallRequest {
    caller: Option<CallerInput>,
    conversation: Option<String>,
    tool: String,
    /// Raw, so that a large integer keeps its digits.
    arguments: Box<RawValue>,
    server: Option<String>,
    description: Option<String>,
    schema: Option<Value>,
}

#[derive(Serialize)]
struct CallResponse {
    id: String,
    decision: Decision,
    findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hold: Option<HoldView>,
}

pub(super) async fn decide(
    State(gate): State<Gate>,
    Input(request, origin): Input<CallRequest>,
) -> Result<Response, Problem> {
    let CallRequest { caller, conversation, tool, arguments, server, description, schema } = request;
    require_text("tool", &tool)?;
    let mut tool = Tool::new(tool);
    if let Some(server) = server {
        tool = tool.server(server);
    }
    if let Some(description) = description {
        tool = tool.description(description);
    }
    if let Some(schema) = schema {
        tool = tool.schema(schema);
    }
    let calls = call_gate_for(&gate, caller, conversation, origin)?;
    let arguments = as_held(&calls, &tool, arguments).await;
    let begun = begin(&calls, tool, &arguments).await;
    let verdict = calls.take_verdicts().pop();
    let verdict_id = verdict.as_ref().map(|verdict| verdict.id.clone()).unwrap_or_default();
    let mut answer = CallResponse {
        id: verdict_id.clone(),
        decision: Decision::Reject,
        findings: verdict.map(|verdict| verdict.disclosed().findings).unwrap_or_default(),
        arguments: None,
        message: begun.as_ref().err().map(CallError::for_the_model),
        hold: None,
    };
    match begun {
        Ok(id) => {
            answer.id = id;
            answer.decision = Decision::Allow;
            answer.arguments = Some(arguments);
        }
        Err(CallError::Unavailable(cause)) => {
            return Err(Problem::unavailable(format!("The call must not run: {cause}")));
        }
        Err(CallError::Held(held) | CallError::Withheld(held)) if held.decision == Decision::Escalate => {
            answer.decision = Decision::Escalate;
            answer.hold = hold_view(&gate, &held.id).await?;
        }
        Err(_) => {}
    }
    Ok(verdict_response(&verdict_id, answer))
}

/// The arguments that a reviewer sees, if the model has only reworded them.
async fn as_held(calls: &CallGate, tool: &Tool, arguments: Box<RawValue>) -> Box<RawValue> {
    let held = calls.held_arguments(tool.clone(), &arguments.get().parse().unwrap_or_default()).await;
    held.and_then(|held| serde_json::value::to_raw_value(&held).ok()).unwrap_or(arguments)
}

async fn begin(calls: &CallGate, tool: Tool, arguments: &RawValue) -> Result<String, CallError> {
    let open = calls.begin(tool, arguments).await?;
    let id = open.id().to_owned();
    open.detach(&note_name(&id)).await.map(|()| id)
}

fn note_name(id: &str) -> String {
    format!("call {id}")
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ResultRequest {
    #[serde(default, deserialize_with = "even_if_null")]
    result: Option<Value>,
    error: Option<Value>,
    outcome: Option<Outcome>,
}

fn even_if_null<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(field).map(Some)
}

pub(super) async fn report(
    State(gate): State<Gate>,
    Path(id): Path<String>,
    Input(ResultRequest { result, error, outcome }, origin): Input<ResultRequest>,
) -> Result<Json<Reported>, Problem> {
    let report = match (result, error) {
        (None | Some(Value::Null), Some(content)) => Report { content, is_error: true, outcome },
        (Some(content), None) => Report { content, is_error: false, outcome },
        _ => return Err(Problem::in_field("result", "give either `result` or `error`")),
    };
    let reported = call_gate_for(&gate, None, None, origin)?.report(&note_name(&id), &report).await;
    reported.map(Json).map_err(|error| match error {
        ReportError::NotFound => {
            Problem::new(StatusCode::NOT_FOUND, "No call with this id is waiting for a result.")
        }
        ReportError::Conflict => Problem::new(
            StatusCode::CONFLICT,
            "This call has another result already. A settlement can change its outcome.",
        ),
        ReportError::Store(error) => error.into(),
    })
}
