//! A provider knows a call by the id that it returned, such as `re_123`.

use std::sync::Arc;

use serde_json::Value;

use super::SETTLEMENT_TIME;
use crate::{
    action::Interpreted,
    gate::services::{Services, after},
    store::{Document, Record, StoreResult, Which, Write, kind},
    types::{Outcome, json},
};

/// How many calls with one reference are looked at.
const MAX_CALLS: usize = 64;
const MAX_REFERENCES: usize = 4;

pub(super) fn key_of(services: &Services, reference: &str) -> String {
    services.store.keyed_hash(&format!("reference {reference}"))
}

/// The ids that a write's result gives to what it made.
pub(super) fn references_of(call: &Interpreted) -> Vec<String> {
    if !call.writes || call.outcome == Outcome::Preview {
        return Vec::new();
    }
    let mut ids = ids_in(call.result());
    if ids.is_empty() {
        ids = call
            .result()
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.values())
            .flat_map(ids_in)
            .collect();
    }
    // Cancelling a refund returns the refund's id too, and does not fail when the refund does.
    if call.outcome != Outcome::Pending {
        let mut given = Vec::new();
        json::walk(&call.call.arguments, "", &mut |_, value| given.push(json::as_text(value)));
        ids.retain(|id| given.iter().all(|argument| argument != id));
    }
    ids.truncate(MAX_REFERENCES);
    ids
}

/// An object's `id`, or if it has none, its fields such as `refund_id`.
fn ids_in(object: &Value) -> Vec<String> {
    let fields = object.as_object().into_iter().flatten().filter(|(_, id)| id.is_string() || id.is_number());
    let is_an_id = |name: &str| match object.get("id") {
        Some(_) => name == "id",
        None => ["_id", "Id", "ID", "reference"].iter().any(|end| name.ends_with(end)),
    };
    fields.filter(|(name, _)| is_an_id(name)).map(|(_, id)| json::as_text(id).into_owned()).collect()
}

pub(in crate::gate) fn notes_on_references(services: &Arc<Services>, call: &Interpreted) -> Vec<Write> {
    let note = |(reference, place): (String, usize)| {
        let id = format!("{}/{place}", call.call.id);
        services.sweep_sometimes(kind::REFERENCE, &id);
        Write::Put(Document {
            kind: kind::REFERENCE,
            id,
            group: key_of(services, &reference),
            at: after(services.now(), SETTLEMENT_TIME).as_microsecond(),
            body: call.call.id.clone().into(),
            ..Document::default()
        })
    };
    references_of(call).into_iter().zip(0..).map(note).collect()
}

/// The call whose receipt has this id, or else those that returned it.
pub(super) async fn calls_named(services: &Services, reference: &str) -> StoreResult<Vec<Arc<Record>>> {
    let store = &services.store;
    if let Some(record) = store.find(reference).await? {
        return Ok(vec![record]);
    }
    let mut records = Vec::new();
    for note in store.documents(kind::REFERENCE, Which::Group(key_of(services, reference)), MAX_CALLS).await?
    {
        records.extend(store.find(&String::from_utf8_lossy(&note.body)).await?);
    }
    Ok(records)
}
