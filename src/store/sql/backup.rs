//! A backup is a SQLite file, whichever database it came from. Its bodies stay encrypted.

use std::path::Path;

use super::{
    connection::{Cell, Connection, Job, Param, Pool},
    documents::{self, Condition},
    schema,
    seal::Seal,
    sqlite::Sqlite,
};
use crate::{
    files::create_private,
    store::{Access, Document, StoreError, StoreResult, kind},
};

/// Each table, with the columns of its key, which come first in it.
const TABLES: [(&str, &[&str]); 4] = [
    ("receipts_chains", &["id"]),
    ("receipts_ledger", &["chain", "seq"]),
    ("receipts_documents", &["kind", "id"]),
    ("receipts_charges", &["counter", "call_id"]),
];
const ROWS_AT_A_TIME: usize = 100;

/// The file appears once it is whole.
pub(super) async fn back_up(store: &mut impl Connection, seal: &Seal, file: &Path) -> StoreResult<()> {
    let partial = file.with_added_extension("partial");
    create_private(&partial).map_err(|error| StoreError(format!("{}: {error}", partial.display())))?;
    let written = async {
        let mut backup = Sqlite::connect(&partial, Access::ReadWrite)?;
        schema::migrate(&mut backup).await?;
        copy(store, &mut backup).await?;
        // Whoever opens the copy to write, however it got there, first closes its holds.
        let marker = Document { kind: kind::RESTORED, ..Document::default() };
        documents::write(&mut backup, seal, &marker, Condition::Always).await?;
        drop(backup);
        std::fs::rename(&partial, file).map_err(StoreError::new)
    };
    written.await.inspect_err(|_| drop(std::fs::remove_file(&partial)))
}

/// Fills a database that has nothing in it from the backup in `file`.
pub(crate) async fn restore(pool: &impl Pool, file: &Path) -> StoreResult<()> {
    let file = file.to_owned();
    let restored = pool.run(Job::Maintenance, async move |store| {
        let mut backup = Sqlite::connect(&file, Access::ReadOnly)?;
        let is_backup = "SELECT id FROM receipts_documents WHERE kind = $1";
        if !matches!(backup.first_row(is_backup, &[Param::Text(kind::RESTORED)]).await, Ok(Some(_))) {
            return Err(StoreError(format!(
                "{} is not what `receipts ledger backup` writes",
                file.display()
            )));
        }
        schema::version(&mut backup).await?;
        schema::migrate(store).await?;
        if store.first_row("SELECT id FROM receipts_documents LIMIT 1", &[]).await?.is_some() {
            return Err(StoreError::new(
                "the store is in use already; restore into a new file or an empty database",
            ));
        }
        copy(&mut backup, store).await
    });
    restored.await
}

async fn copy(source: &mut impl Connection, target: &mut impl Connection) -> StoreResult<()> {
    source.begin_snapshot().await?;
    let copied = target.transaction(async |target| {
        for (table, key) in TABLES {
            copy_table(source, target, table, key).await?;
        }
        Ok(Some(()))
    });
    let copied = copied.await.map(drop);
    copied.and(source.script("ROLLBACK").await)
}

async fn copy_table(
    source: &mut impl Connection,
    target: &mut impl Connection,
    table: &str,
    key: &[&str],
) -> StoreResult<()> {
    let columns = key.join(", ");
    let mut last_key = Vec::new();
    loop {
        let after = match last_key.len() {
            0 => String::new(),
            count => format!("WHERE ({columns}) > ({})", placeholders(count)),
        };
        let page = format!("SELECT * FROM {table} {after} ORDER BY {columns} LIMIT {ROWS_AT_A_TIME}");
        let rows = source.query(&page, &params(&last_key)).await?;
        if rows.is_empty() {
            return Ok(());
        }
        for row in rows {
            let mut cells: Vec<Cell> = row.0.collect();
            let insert = format!("INSERT INTO {table} VALUES ({})", placeholders(cells.len()));
            target.execute(&insert, &params(&cells)).await?;
            cells.truncate(key.len());
            last_key = cells;
        }
    }
}

fn placeholders(count: usize) -> String {
    (1..=count).map(|number| format!("${number}")).collect::<Vec<_>>().join(", ")
}

fn params(cells: &[Cell]) -> Vec<Param<'_>> {
    let params = cells.iter().map(|cell| match cell {
        Cell::Text(text) => Param::Text(text),
        Cell::Number(number) => Param::Number(*number),
        Cell::Bytes(bytes) => Param::Bytes(bytes),
    });
    params.collect()
}
