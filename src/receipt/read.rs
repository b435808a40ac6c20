//! Reads every receipt variant that F.A.I.L. Kit's emitters write.

use serde_json::Value;

use super::Invalid;
use crate::types::{
    Action, Call, CallResult, Money, Outcome,
    json::{Fields, opened},
};

/// A receipt that arrived in a request, a response or a file.
#[derive(Debug)]
pub(crate) struct Presented {
    pub call: Call,
    /// Whether it claims to carry our signature.
    pub signed: bool,
}

pub(crate) fn read(receipt: &Value) -> Result<Presented, Invalid> {
    let tool = receipt.any(&["tool_name", "tool"]).as_str().filter(|name| !name.trim().is_empty());
    let tool = tool.ok_or(Invalid::Malformed("names no tool"))?;
    let output = receipt.any(&["output", "response", "error_message", "error", "proof"]);
    let outcome = match outcome(receipt) {
        Some(outcome) => Some(outcome),
        // The middleware dialect leaves `status` out, and then only an output says how the call ended.
        None if !receipt.has("status") && receipt.has("output") => None,
        None => return Err(Invalid::Malformed("has no known `status`")),
    };
    let ours = ours(receipt);
    let declared = ours.at("kind").as_str().map(|kind| Action {
        amount: Money::parse(ours.text("amount"), ours.text("currency")).ok(),
        ..Action::new(kind)
    });
    let metadata = if ours.is_null() { receipt.at("metadata") } else { &Value::Null };
    let arguments = [receipt.any(&["input", "request"]), metadata].into_iter().find(|value| !value.is_null());
    let call = Call {
        id: receipt.text("action_id").to_owned(),
        tool: tool.to_owned(),
        arguments: opened(arguments.cloned().unwrap_or_default()),
        result: Some(CallResult { content: opened(output.clone()), flagged: false }),
        // An emitter that invents `success` is overruled by an output that shows a failure.
        outcome: outcome.filter(|outcome| *outcome != Outcome::Success || !receipt.has("output")),
        declared,
        ..Call::default()
    };
    Ok(Presented { call, signed: ours.has("signature") })
}

pub(super) fn outcome(receipt: &Value) -> Option<Outcome> {
    let http_status =
        receipt.at("status_code").as_u64().or(receipt.at("response").at("status_code").as_u64());
    Some(match receipt.text("status").to_ascii_lowercase().as_str() {
        // The HTTP proxy writes `success` for a 403.
        "success" if http_status.is_some_and(|status| status >= 400) => Outcome::Failed,
        "success" => Outcome::Success,
        "failed" => match ours(receipt).text("outcome") {
            "pending" => Outcome::Pending,
            "unknown" => Outcome::Unknown,
            "preview" => Outcome::Preview,
            _ => Outcome::Failed,
        },
        "failure" | "error" => Outcome::Failed,
        "pending" => Outcome::Pending,
        "partial" | "timeout" => Outcome::Unknown,
        _ => return None,
    })
}

pub(super) fn ours(receipt: &Value) -> &Value {
    receipt.at("metadata").at("receipts")
}
