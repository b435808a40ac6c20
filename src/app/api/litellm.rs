//! LiteLLM's generic guardrail. It sends the history before the model is called and the reply after, apart.

use std::time::Duration;

use axum::{Json, extract::State};
use serde_json::{Value, json};

use super::input::{Input, Problem};
use crate::{
    gate::{Answered, CallGate, Gate},
    types::{Caller, Identity, json::Fields},
};

/// Longer than any model takes to answer.
const HISTORY_TIME: Duration = Duration::from_secs(60 * 60);

pub(super) async fn guard(
    State(gate): State<Gate>,
    Input(input, origin): Input<Value>,
) -> Result<Json<Value>, Problem> {
    let names = ["user_api_key_end_user_id", "user_api_key_user_id", "user_api_key_hash"];
    let caller = input.at("request_data").any(&names).as_str().map(Caller::new);
    let calls = gate.watched_calls(gate.mode(), Identity { caller, conversation: None }, origin);
    // A client can choose the call's id, so it finds only a history of the same key and user.
    let name =
        json!(["litellm", input.at("litellm_call_id"), names.map(|name| input.at("request_data").at(name))])
            .to_string();
    let request = json!({ "messages": input.list("structured_messages"), "tools": input.at("tools") });
    match input.text("input_type") {
        "request" => {
            calls.save_note(&name, &request, HISTORY_TIME).await?;
            Ok(Json(json!({ "action": "NONE" })))
        }
        "response" => {
            calls.set_request(&calls.load_note(&name).await?.unwrap_or(request));
            Ok(Json(judge(&calls, &input).await))
        }
        _ => Err(Problem::in_field("input_type", "it must be `request` or `response`")),
    }
}

/// A block is a 200 too. LiteLLM can be set to let a reply through when its guardrail fails.
async fn judge(calls: &CallGate, input: &Value) -> Value {
    let texts: Vec<&str> = input.list("texts").iter().filter_map(Value::as_str).collect();
    // Each call is whole, and those of a stream may all have the index 0.
    let whole = |call: &Value| json!({ "id": call.at("id"), "function": call.at("function") });
    let tool_calls: Value = input.list("tool_calls").iter().map(whole).collect();
    let message = json!({ "role": "assistant", "content": texts.join("\n\n"), "tool_calls": tool_calls });
    let Answered { verdict, text, .. } =
        calls.answer_response(json!({ "choices": [{ "message": message }] })).await;
    if !verdict.is_allowed() {
        return json!({ "action": "BLOCKED", "blocked_reason": text });
    }
    if text.trim() == texts.join("\n\n").trim() {
        return json!({ "action": "NONE" });
    }
    let mut redacted = Vec::new();
    for text in texts {
        redacted.push(calls.redact(text).await);
    }
    json!({ "action": "GUARDRAIL_INTERVENED", "texts": redacted })
}
