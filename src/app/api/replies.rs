//! Asking whether a reply may be sent, and what has become of a hold.

use axum::{
    Json,
    extract::{Path, State},
    response::Response,
};
use http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::input::{CallerInput, Input, Problem, call_gate_for, verdict_response};
use crate::{
    gate::{
        Answered, Gate,
        hold::{self, Held},
    },
    types::json::Fields,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ReplyRequest {
    caller: Option<CallerInput>,
    conversation: Option<String>,
    reply: String,
    messages: Option<Vec<Map<String, Value>>>,
    tools: Option<Vec<Map<String, Value>>>,
}

pub(super) async fn decide(
    State(gate): State<Gate>,
    Input(request, origin): Input<ReplyRequest>,
) -> Result<Response, Problem> {
    let ReplyRequest { caller, conversation, reply, messages, tools } = request;
    let calls = call_gate_for(&gate, caller, conversation, origin)?;
    if let Some(place) = messages.iter().flatten().position(|message| !message.contains_key("role")) {
        return Err(Problem::in_field(&format!("messages[{place}].role"), "it is missing"));
    }
    if messages.is_some() || tools.is_some() {
        calls.set_request(&json!({ "messages": messages.unwrap_or_default(), "tools": tools }));
    }
    let Answered { verdict, text, hold, is_repairable } = calls.answer_text(&reply).await;
    let hold = match hold {
        Some(id) => hold_view(&gate, &id).await?,
        None => None,
    };
    let answer = json!({
        "id": verdict.id,
        "decision": verdict.decision,
        "findings": verdict.findings,
        "feedback": is_repairable.then(|| verdict.feedback()),
        "text": text,
        "hold": hold,
    });
    Ok(verdict_response(&verdict.id, answer))
}

#[derive(Serialize)]
pub(super) struct HoldView {
    id: String,
    state: hold::State,
    expires_at: Timestamp,
    /// A held reply, once it is approved.
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
}

pub(super) async fn hold_view(gate: &Gate, id: &str) -> Result<Option<HoldView>, Problem> {
    let Some(hold) = gate.holds().get(id).await? else { return Ok(None) };
    let text = match &hold.held {
        Held::Reply { response, .. } if hold.state == hold::State::Approved => {
            response.body.parse::<Value>().unwrap_or_default().at("reply").as_str().map(str::to_owned)
        }
        _ => None,
    };
    Ok(Some(HoldView { id: hold.id, state: hold.state, expires_at: hold.expires, text }))
}

pub(super) async fn hold(
    State(gate): State<Gate>,
    Path(id): Path<String>,
) -> Result<Json<HoldView>, Problem> {
    hold_view(&gate, &id)
        .await?
        .map(Json)
        .ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "There is no hold with this id."))
}
