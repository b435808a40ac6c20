//! Documents, whose bodies are encrypted.

use super::{
    connection::{Connection, Param},
    seal::Seal,
};
use crate::store::{Document, StoreResult, Which};

pub(super) const SELECT: &str = "SELECT id, grp, label, version, at, body FROM receipts_documents";
const INSERT: &str =
    "INSERT INTO receipts_documents VALUES ($1, $2, $3, $4, $5, $6, $7, 0) ON CONFLICT (kind, id)";

/// When a document is written.
#[derive(Clone, Copy)]
pub(super) enum Condition {
    Always,
    Absent,
    Version(i64),
}

/// Returns whether the condition held.
pub(super) async fn write(
    connection: &mut impl Connection,
    seal: &Seal,
    document: &Document,
    condition: Condition,
) -> StoreResult<bool> {
    const SET: &str = "SET grp = $3, label = $4, version = $5, at = $6, body = $7";
    let Document { kind, id, group, label, version, at, .. } = document;
    let body = seal.close(document)?;
    let mut params = vec![
        Param::Text(kind),
        id.into(),
        group.into(),
        label.into(),
        (*version).into(),
        (*at).into(),
        Param::Bytes(&body),
    ];
    let sql = match condition {
        Condition::Always => format!("{INSERT} DO UPDATE {SET}"),
        Condition::Absent => format!("{INSERT} DO NOTHING"),
        Condition::Version(replaces) => {
            params.push(replaces.into());
            "UPDATE receipts_documents SET kind = $1, id = $2, grp = $3, label = $4, version = $5, at = $6, body = $7 \
                WHERE kind = $1 AND id = $2 AND version = $8"
                .to_owned()
        }
    };
    Ok(connection.execute(&sql, &params).await? == 1)
}

pub(super) async fn delete(connection: &mut impl Connection, kind: &str, id: &str) -> StoreResult<()> {
    let sql = "DELETE FROM receipts_documents WHERE kind = $1 AND id = $2";
    connection.execute(sql, &[Param::Text(kind), Param::Text(id)]).await.map(drop)
}

pub(super) async fn select(
    connection: &mut impl Connection,
    seal: &Seal,
    kind: &'static str,
    which: &Which,
    limit: usize,
) -> StoreResult<Vec<Document>> {
    let (condition, key) = match which {
        // PostgreSQL's text cannot hold a NUL, so no id has one.
        Which::Id(id) if id.contains('\0') => return Ok(Vec::new()),
        Which::Id(id) => ("id = $2", id.into()),
        Which::Group(group) => ("grp = $2 ORDER BY at DESC", group.into()),
        Which::Label(label) => ("label = $2 ORDER BY at DESC", Param::Text(label)),
        Which::Since(time) => ("at >= $2 ORDER BY at", (*time).into()),
        Which::Due(time) => ("at <= $2 ORDER BY at", (*time).into()),
    };
    let sql = format!("{SELECT} WHERE kind = $1 AND {condition} LIMIT $3");
    let limit = i64::try_from(limit).unwrap_or(i64::MAX);
    read(connection, seal, kind, &sql, &[Param::Text(kind), key, limit.into()]).await
}

/// Runs a query that starts with [`SELECT`].
pub(super) async fn read(
    connection: &mut impl Connection,
    seal: &Seal,
    kind: &'static str,
    sql: &str,
    params: &[Param<'_>],
) -> StoreResult<Vec<Document>> {
    let mut documents = Vec::new();
    for mut row in connection.query(sql, params).await? {
        let sealed = Document {
            kind,
            id: row.text(),
            group: row.text(),
            label: row.text(),
            version: row.number(),
            at: row.number(),
            body: row.bytes(),
        };
        documents.push(seal.open(connection, sealed).await?);
    }
    Ok(documents)
}
