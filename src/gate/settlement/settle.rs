//! Giving a call its final outcome after the fact.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{
    claims,
    references::{calls_named, key_of, references_of},
};
use crate::{
    action::Interpreted,
    gate::{
        record::outcome_entry,
        services::{Services, after},
        unconfirmed,
    },
    ledger::Urgency,
    receipt::Receipt,
    store::{Document, Record, StoreError, StoreResult, Write, kind},
    types::{Call, CallResult, Contradiction, Outcome, json::Fields},
};

/// How long a settlement waits for the result of its call.
const EARLY_TIME: Duration = Duration::from_secs(24 * 60 * 60);

/// A result and its hash, as [`Services::capture`] gives them.
type Captured = (Value, String);

pub(crate) struct Settled {
    pub receipt: Receipt,
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "a library's user has a hook for these"))]
    pub contradictions: Vec<Contradiction>,
}

/// Why a receipt could not be settled or voided.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SettleError {
    /// The store has no receipt with this id.
    #[error(
        "there is no receipt with this id; check the id, and that the gate uses the store that recorded the call"
    )]
    NotFound,
    /// Calls of different callers have returned this id.
    #[error("calls of different callers have returned this id; use the receipt's id instead")]
    Ambiguous,
    /// The store failed, or the result cannot be written as JSON.
    #[error("the receipt could not be updated: {0}")]
    Unavailable(String),
}

impl From<StoreError> for SettleError {
    fn from(error: StoreError) -> Self {
        Self::Unavailable(error.0)
    }
}

impl From<serde_json::Error> for SettleError {
    fn from(error: serde_json::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

pub(in crate::gate) async fn settle(
    services: &Services,
    id: &str,
    outcome: Outcome,
    result: &Captured,
) -> Result<Receipt, SettleError> {
    // Each lost race is another settlement, which this one then follows with the next revision.
    loop {
        let old = services.store.find(id).await?.ok_or(SettleError::NotFound)?;
        if let Some(settled) = restate(services, &old, outcome, result).await? {
            return Ok(settled.receipt);
        }
    }
}

/// Applies a provider's event, which may be a repeat, be late, or come before the call's own result.
pub(in crate::gate) async fn settle_reference(
    services: &Arc<Services>,
    reference: &str,
    outcome: Outcome,
    result: &Captured,
) -> Result<Vec<Settled>, SettleError> {
    let mut calls = calls_named(services, reference).await?;
    if calls.is_empty() {
        keep_for_later(services, reference, outcome).await?;
        // The result may have been stored meanwhile, by a replica that did not see this yet.
        calls = calls_named(services, reference).await?;
    }
    let caller_of = |record: &Record| record.receipt.as_json().pointer("/metadata/receipts/caller").cloned();
    let first = calls.first().ok_or(SettleError::NotFound)?;
    if calls.iter().any(|record| caller_of(record) != caller_of(first)) {
        return Err(SettleError::Ambiguous);
    }
    let mut changed = Vec::new();
    for call in calls {
        changed.extend(advance(services, call.receipt.id(), outcome, result).await?);
    }
    Ok(changed)
}

/// Events come in any order, and a call moves only from pending to success, and from either to failure.
fn progress(outcome: Outcome) -> u8 {
    match outcome {
        Outcome::Pending => 1,
        Outcome::Success => 2,
        Outcome::Failed => 3,
        _ => 0,
    }
}

async fn advance(
    services: &Services,
    id: &str,
    outcome: Outcome,
    result: &Captured,
) -> StoreResult<Option<Settled>> {
    while let Some(old) = services.store.find(id).await? {
        let was = old.receipt.outcome();
        // A tool can report an error for a payment that went through. Its provider has the last word.
        let overrules_the_tool =
            was == Outcome::Failed && outcome == Outcome::Success && old.receipt.revision() < 2;
        if progress(outcome) <= progress(was) && !overrules_the_tool {
            break;
        }
        if let Some(settled) = restate(services, &old, outcome, result).await? {
            return Ok(Some(settled));
        }
    }
    Ok(None)
}

/// `None` if another settlement got there first.
async fn restate(
    services: &Services,
    old: &Record,
    outcome: Outcome,
    (content, hash): &Captured,
) -> StoreResult<Option<Settled>> {
    let id = old.receipt.id();
    let now = services.now();
    // A webhook may say no more than "paid", and the reply may still quote what the call first returned.
    let hash = if content.is_null() { old.receipt.as_json().text("output_hash") } else { hash.as_str() };
    let receipt =
        old.receipt.restate(outcome, hash.to_owned(), now, services.receipt_expiry(now), &services.keys);
    let result = match &old.call.result {
        Some(first) if content.is_null() => first.clone(),
        _ => CallResult { content: content.clone(), flagged: false },
    };
    let call = Arc::new(Call { outcome: Some(outcome), result: Some(result), ..Call::clone(&old.call) });
    let record = Record { scope: old.scope.clone(), receipt: receipt.clone(), call };
    let mut entry = outcome_entry(services, record, Some(old.receipt.revision()));
    if outcome != Outcome::Unknown {
        entry.writes.push(unconfirmed::resolved(id));
    }
    let (contradictions, announcements) = if outcome == Outcome::Failed {
        claims::contradicted_by(services, id).await?
    } else {
        Default::default()
    };
    entry.writes.extend(announcements);
    if let Some(fields) = entry.fields.as_object_mut()
        && !contradictions.is_empty()
    {
        fields
            .insert("contradicts".to_owned(), contradictions.iter().map(|own| json!(own.verdict)).collect());
    }
    if !services.ledger.append(entry, Urgency::Essential).await? {
        return Ok(None);
    }
    metrics::counter!("receipts_settlements_total", "outcome" => outcome.as_str()).increment(1);
    contradictions.iter().for_each(|contradiction| claims::publish(services, contradiction));
    Ok(Some(Settled { receipt, contradictions }))
}

fn early_id(services: &Services, reference: &str, outcome: Outcome) -> String {
    format!("{}/{}", key_of(services, reference), outcome.as_str())
}

async fn keep_for_later(services: &Arc<Services>, reference: &str, outcome: Outcome) -> StoreResult<bool> {
    let id = early_id(services, reference, outcome);
    let at = after(services.now(), EARLY_TIME).as_microsecond();
    services.sweep_sometimes(kind::EARLY_SETTLEMENT, &id);
    let note = Document { kind: kind::EARLY_SETTLEMENT, id, at, ..Document::default() };
    services.ledger.write(vec![Write::Put(note)], Urgency::Essential).await
}

/// A webhook can overtake the response that it is about. This applies it, once the call's result is stored.
pub(in crate::gate) async fn apply_early_settlement(
    services: &Services,
    call: &Interpreted,
) -> StoreResult<()> {
    for reference in references_of(call) {
        for outcome in
            [Outcome::Failed, Outcome::Success].into_iter().filter(|outcome| *outcome != call.outcome)
        {
            let note = services
                .store
                .document(kind::EARLY_SETTLEMENT, &early_id(services, &reference, outcome))
                .await?;
            if note.is_some_and(|note| services.now().as_microsecond() < note.at) {
                let nothing = services.capture(&Value::Null).map_err(StoreError::new)?;
                advance(services, &call.call.id, outcome, &nothing).await?;
            }
        }
    }
    Ok(())
}
