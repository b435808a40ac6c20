//! The tables, and the way from each version of them to the next.

use super::connection::{Connection, Outcome, fault};

/// The SQL is the same for both databases. Each step ends by recording its version.
pub(crate) const MIGRATIONS: [&str; 1] = [include_str!("v1.sql")];

fn version(connection: &mut dyn Connection) -> Outcome<usize> {
    if !connection.has_schema()? {
        return Ok(0);
    }
    let found = connection
        .query("SELECT MAX(version) FROM receipts_schema", &[])?
        .pop()
        .and_then(|mut row| row.number());
    match usize::try_from(found.unwrap_or_default()).unwrap_or_default() {
        newer if newer > MIGRATIONS.len() => Err(fault(format!(
            "its schema is version {newer}, and this release knows up to {}; upgrade to open it",
            MIGRATIONS.len()
        ))),
        known => Ok(known),
    }
}

/// With a current schema it only reads, so it needs no right to create tables.
pub(super) fn migrate(connection: &mut (dyn Connection + 'static)) -> Outcome<()> {
    if version(connection)? == MIGRATIONS.len() {
        return Ok(());
    }
    let migrated = connection.transaction(|connection| {
        connection.lock("receipts_schema")?;
        let steps = MIGRATIONS.iter().skip(version(connection)?);
        steps.into_iter().try_for_each(|step| connection.script(step)).map(Some)
    });
    migrated.map(drop).map_err(|error| fault(format!("its tables cannot be set up: {error}; `receipts ledger schema` prints the SQL for an administrator")))
}
