//! The tables, and the way from each version of them to the next.

use super::connection::Connection;
use crate::store::{StoreError, StoreResult};

/// The SQL is the same for both databases. Each step ends by recording its version.
pub(crate) const MIGRATIONS: [&str; 3] =
    [include_str!("v1.sql"), include_str!("v2.sql"), include_str!("v3.sql")];

pub(super) async fn version(connection: &mut impl Connection) -> StoreResult<usize> {
    if !connection.has_schema().await? {
        return Ok(0);
    }
    let row = connection.first_row("SELECT MAX(version) FROM receipts_schema", &[]).await?;
    let found = usize::try_from(row.map_or(0, |mut row| row.number())).unwrap_or_default();
    if found > MIGRATIONS.len() {
        return Err(StoreError(format!(
            "the store's schema is version {found}, and this release knows up to {}; upgrade to open it",
            MIGRATIONS.len()
        )));
    }
    Ok(found)
}

/// With a current schema it only reads, so it needs no right to create tables.
pub(super) async fn migrate(connection: &mut impl Connection) -> StoreResult<()> {
    let found = version(connection).await?;
    if found == MIGRATIONS.len() {
        return Ok(());
    }
    let migrated = connection.transaction(async |connection| {
        connection.lock("receipts_schema").await?;
        for step in MIGRATIONS.iter().skip(version(connection).await?) {
            connection.script(step).await?;
        }
        Ok(Some(()))
    });
    migrated.await.map(drop).map_err(|error| {
        let advice = format!("`receipts ledger schema --from {found}` prints the SQL for an administrator");
        StoreError(format!("the store's tables cannot be set up: {error}; {advice}"))
    })
}
