//! Giving a call its final outcome after the fact.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    gate::{record::outcome_entry, services::Services, unconfirmed},
    ledger::Urgency,
    receipt::Receipt,
    store::{Record, StoreError},
    types::{Call, CallResult, Outcome},
};

/// Why a receipt could not be settled or voided.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SettleError {
    /// The store has no receipt with this id.
    #[error("there is no receipt with this id")]
    NotFound,
    /// The store failed, or the result cannot be written as JSON.
    #[error("the receipt could not be updated: {0}")]
    Unavailable(String),
}

impl From<StoreError> for SettleError {
    fn from(error: StoreError) -> Self {
        Self::Unavailable(error.0)
    }
}

/// `result` is as [`Services::capture`] gives it.
pub(in crate::gate) async fn settle(
    services: &Services,
    id: &str,
    outcome: Outcome,
    result: serde_json::Result<(Value, String)>,
) -> Result<Receipt, SettleError> {
    let (content, hash) = result.map_err(|error| SettleError::Unavailable(error.to_string()))?;
    // Each lost race is another settlement, which this one then follows with the next revision.
    loop {
        let (old, now) = (services.store.find(id).await?.ok_or(SettleError::NotFound)?, services.now());
        let receipt =
            old.receipt.restate(outcome, hash.clone(), now, services.receipt_expiry(now), &services.keys);
        // A webhook may say no more than "paid", and the reply may still quote what the call first returned.
        let result = match &old.call.result {
            Some(first) if content.is_null() => first.clone(),
            _ => CallResult { content: content.clone(), flagged: false },
        };
        let call = Arc::new(Call { outcome: Some(outcome), result: Some(result), ..Call::clone(&old.call) });
        let settled = Record { scope: old.scope.clone(), receipt: receipt.clone(), call };
        let mut entry = outcome_entry(services, settled, Some(old.receipt.revision()));
        if outcome != Outcome::Unknown {
            entry.writes.push(unconfirmed::resolved(id));
        }
        if services.ledger.append(entry, Urgency::Essential).await? {
            return Ok(receipt);
        }
    }
}
