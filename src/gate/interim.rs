//! What one request of the decision API, or one hook, leaves in the store for the next. It expires by itself.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    context::Context,
    services::{Services, after},
};
use crate::{
    ledger::Urgency,
    store::{Deadline, Document, Store, StoreError, StoreResult, Write, kind},
};

const FORMAT: u32 = 1;

#[derive(Deserialize, Serialize)]
struct Versioned<T> {
    format: u32,
    value: T,
}

/// What pruning finds a conversation's notes by.
pub(crate) fn interim_group(store: &dyn Store, caller: Option<&str>, conversation: Option<&str>) -> String {
    store.keyed_hash(&serde_json::json!(["interim", caller, conversation]).to_string())
}

/// The note with this name, and its version.
pub(super) async fn load<T: DeserializeOwned>(
    services: &Services,
    name: &str,
) -> StoreResult<Option<(T, i64)>> {
    let id = services.store.keyed_hash(name);
    let document = Deadline::default().limit(services.store.document(kind::INTERIM, &id)).await?;
    let Some(document) = document.filter(|document| services.now().as_microsecond() < document.at) else {
        return Ok(None);
    };
    match serde_json::from_slice(&document.body) {
        Ok(Versioned { format: FORMAT, value }) => Ok(Some((value, document.version))),
        _ => Err(StoreError::new(
            "a record that another release wrote cannot be read; run one release on all replicas",
        )),
    }
}

/// With `replaces`, it is stored only over that version. Returns whether it was.
pub(super) async fn save<T: Serialize>(
    context: &Arc<Context>,
    name: &str,
    value: &T,
    lifetime: Duration,
    replaces: Option<i64>,
) -> StoreResult<bool> {
    let services = &context.services;
    let identity = context.identity.get();
    let document = Document {
        kind: kind::INTERIM,
        id: services.store.keyed_hash(name),
        group: interim_group(&*services.store, identity.caller_id(), identity.conversation_id()),
        version: services.ids.version(),
        at: after(services.now(), lifetime).as_microsecond(),
        body: serde_json::to_vec(&Versioned { format: FORMAT, value }).map_err(StoreError::new)?,
        ..Document::default()
    };
    services.sweep_sometimes(kind::INTERIM, &services.ids.next("note"));
    let write = match replaces {
        Some(replaces) => Write::Swap { document, replaces },
        None => Write::Put(document),
    };
    Deadline::default().limit(services.ledger.write(vec![write], Urgency::Essential)).await
}
