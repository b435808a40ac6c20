//! Giving a call its outcome after the fact.

use axum::{Json, extract::State};
use serde::Deserialize;
use serde_json::{Value, json};

use super::input::{Input, Problem, require_text};
use crate::{
    gate::{Gate, SettleError},
    types::Outcome,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Settlement {
    reference: String,
    outcome: Outcome,
    #[serde(default)]
    result: Value,
}

pub(super) async fn settle(
    State(gate): State<Gate>,
    Input(settlement, _): Input<Settlement>,
) -> Result<Json<Value>, Problem> {
    let Settlement { reference, outcome, result } = settlement;
    require_text("reference", &reference)?;
    if !matches!(outcome, Outcome::Success | Outcome::Failed | Outcome::Pending) {
        return Err(Problem::in_field("outcome", "it must be `success`, `failed` or `pending`"));
    }
    apply(&gate, &reference, outcome, &result).await
}

/// The calls that have changed, and the claims that are false because of it.
pub(super) async fn apply(
    gate: &Gate,
    reference: &str,
    outcome: Outcome,
    result: &Value,
) -> Result<Json<Value>, Problem> {
    let settled = match gate.apply_event(reference, outcome, result).await {
        Ok(settled) => settled,
        Err(SettleError::NotFound) => Vec::new(),
        Err(error @ SettleError::Ambiguous) => {
            return Err(Problem::in_field("reference", &error.to_string()));
        }
        Err(SettleError::Unavailable(cause)) => {
            return Err(Problem::unavailable(format!("The store failed: {cause}")));
        }
    };
    let calls = settled.iter().map(|settled| {
        let receipt = &settled.receipt;
        json!({
            "id": receipt.id(),
            "tool": receipt.tool(),
            "outcome": receipt.outcome(),
            "receipt": receipt.as_json(),
        })
    });
    let contradicted: Vec<_> = settled.iter().flat_map(|settled| &settled.contradictions).collect();
    Ok(Json(json!({ "calls": calls.collect::<Value>(), "contradicted": contradicted })))
}
