//! Evidence. The database puts a conversation's records in order, since the clocks of replicas differ.
//!
//! Each conversation has a row of its own, which holds its bookmark and which a commit locks.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};

use super::{
    connection::{Connection, Param},
    counters, documents,
    seal::Seal,
};
use crate::{
    receipt::Receipt,
    store::{
        Bookmark, Changes, Document, Record, Scope, StoreError, StoreResult, Which, Write, codec::StoredCall,
        random,
    },
    types::Outcome,
};

const RECORD: &str = "record";
/// A conversation with more evidence than this is not loaded.
const MAX_CONVERSATION_BYTES: i64 = 256 << 20;

/// The serial number that a commit gives its records, by conversation.
pub(super) struct Serials(BTreeMap<String, i64>);

fn group(seal: &Seal, scope: &Scope) -> String {
    seal.keyed_hash(&json!(["conversation", scope.caller, scope.conversation]).to_string())
}

/// Locks the conversations that `writes` add to, in one order, so that two commits cannot wait for each other.
pub(super) async fn advance(
    connection: &mut impl Connection,
    seal: &Seal,
    writes: &[Write],
) -> StoreResult<Serials> {
    let mut serials = BTreeMap::new();
    for write in writes {
        if let Write::Record(record) | Write::Restate { record, .. } = write {
            serials.extend(record.scope.as_ref().map(|scope| (group(seal, scope), 0)));
        }
    }
    let sql = "INSERT INTO receipts_documents VALUES ('conversation', $1, '', '', 1, $2, $3, 0) \
        ON CONFLICT (kind, id) DO UPDATE SET version = receipts_documents.version + 1 RETURNING version";
    for (group, serial) in &mut serials {
        let epoch = i64::from_le_bytes(random().map_err(StoreError::new)?) | 1;
        let row = connection.first_row(sql, &[group.into(), epoch.into(), Param::Bytes(&[])]).await?;
        *serial = row.map_or(0, |mut row| row.number());
    }
    Ok(Serials(serials))
}

/// Returns whether it was written: in place of the revision `replaces`, or with none of any earlier one.
pub(super) async fn write(
    connection: &mut impl Connection,
    seal: &Seal,
    serials: &Serials,
    record: &Record,
    replaces: Option<u64>,
) -> StoreResult<bool> {
    const UPSERT: &str = "INSERT INTO receipts_documents VALUES ('record', $1, $2, '', $3, \
            (SELECT COALESCE(MAX(at), 0) + 1 FROM receipts_documents WHERE kind = 'record' AND grp = $2), $4, $5) \
        ON CONFLICT (kind, id) DO UPDATE SET version = $3, body = $4, serial = $5 \
        WHERE receipts_documents.version < $3 AND receipts_documents.grp = $2";
    const REPLACE: &str = "UPDATE receipts_documents SET id = $1, grp = $2, version = $3, body = $4, serial = $5 \
        WHERE kind = 'record' AND id = $1 AND grp = $2 AND version = $6";
    let as_version = |revision: u64| i64::try_from(revision).unwrap_or(i64::MAX);
    let stored = (&record.scope, &record.receipt, StoredCall::from(&*record.call));
    let document = Document {
        kind: RECORD,
        id: record.receipt.id().replace('\0', ""),
        group: record.scope.as_ref().map(|scope| group(seal, scope)).unwrap_or_default(),
        version: as_version(record.receipt.revision()),
        body: serde_json::to_vec(&stored).map_err(StoreError::new)?,
        ..Document::default()
    };
    let Document { id, group, version, .. } = &document;
    let body = seal.close(&document)?;
    let serial = serials.0.get(group).copied().unwrap_or_default();
    let mut params = vec![id.into(), group.into(), (*version).into(), Param::Bytes(&body), serial.into()];
    params.extend(replaces.map(|revision| Param::from(as_version(revision))));
    let is_written =
        connection.execute(if replaces.is_some() { REPLACE } else { UPSERT }, &params).await? == 1;
    let has_failed = record.receipt.outcome() == Outcome::Failed;
    if is_written && (has_failed || replaces.is_some()) {
        counters::set_failed(connection, id, has_failed).await?;
    }
    Ok(is_written)
}

/// Its conversation loses its bookmark, so every process reads that afresh.
pub(super) async fn delete(connection: &mut impl Connection, id: &str) -> StoreResult<()> {
    let sql = "DELETE FROM receipts_documents WHERE kind = 'conversation' \
        AND id = (SELECT grp FROM receipts_documents WHERE kind = 'record' AND id = $1)";
    connection.execute(sql, &[Param::Text(id)]).await?;
    documents::delete(connection, RECORD, id).await
}

pub(super) async fn find(
    connection: &mut impl Connection,
    seal: &Seal,
    id: &str,
) -> StoreResult<Option<Arc<Record>>> {
    let found = documents::select(connection, seal, RECORD, &Which::Id(id.to_owned()), 1).await?;
    found.first().map(decode).transpose()
}

pub(super) async fn conversation(
    connection: &mut impl Connection,
    seal: &Seal,
    scope: &Scope,
    since: Bookmark,
) -> StoreResult<Changes> {
    const CHANGED: &str = "WHERE kind = 'record' AND grp = $1 AND serial > $2";
    let group = group(seal, scope);
    let sql = "SELECT at, version FROM receipts_documents WHERE kind = 'conversation' AND id = $1";
    let row = connection.first_row(sql, &[(&group).into()]).await?;
    let bookmark =
        row.map(|mut row| Bookmark { epoch: row.number(), serial: row.number() }).unwrap_or_default();
    let start_over = bookmark.epoch == 0 || bookmark.epoch != since.epoch || bookmark.serial < since.serial;
    let mut changes = Changes { start_over, bookmark, ..Changes::default() };
    if !start_over && bookmark == since {
        return Ok(changes);
    }
    let params = [(&group).into(), if start_over { -1 } else { since.serial }.into()];
    let size = format!("SELECT CAST(SUM(LENGTH(body)) AS BIGINT) FROM receipts_documents {CHANGED}");
    match connection.first_row(&size, &params).await?.map_or(0, |mut row| row.number()) {
        0 => return Ok(changes),
        bytes if bytes > MAX_CONVERSATION_BYTES => {
            return Ok(Changes { start_over: true, is_cut: true, ..Changes::default() });
        }
        _ => {}
    }
    // Sorting here keeps the database on the index of serial numbers.
    let sql = format!("{} {CHANGED}", documents::SELECT);
    let mut changed = documents::read(connection, seal, RECORD, &sql, &params).await?;
    changed.sort_by_key(|document| document.at);
    for document in changed {
        let record = decode(&document)?;
        // The group is not encrypted, so a record could have been moved into it.
        if record.scope.as_ref() == Some(scope) {
            changes.records.push(record);
        }
    }
    Ok(changes)
}

fn decode(document: &Document) -> StoreResult<Arc<Record>> {
    let (scope, receipt, call): (_, Value, StoredCall) =
        serde_json::from_slice(&document.body).map_err(StoreError::new)?;
    Ok(Arc::new(Record { scope, receipt: Receipt::verified(receipt), call: Arc::new(call.into()) }))
}
