//! Counters, reserved under a lock for each.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::connection::{Connection, Outcome, Param};
use crate::policy::{Charge, Tally};

pub(super) fn reserve(
    connection: &mut (dyn Connection + 'static),
    call: &str,
    charges: &[Charge],
    now: Timestamp,
) -> Outcome<Vec<Tally>> {
    // In one order, so that two reservations cannot wait for each other.
    let added: BTreeSet<&String> =
        charges.iter().filter(|charge| charge.adds).map(|charge| &charge.key).collect();
    if added.is_empty() {
        return charges.iter().map(|charge| tally(connection, charge, now)).collect();
    }
    // Ids are random, so about one call in 256 tidies up.
    if call.ends_with("00") || call.ends_with("00:0") {
        drop(
            connection
                .execute("DELETE FROM receipts_charges WHERE expires <= $1", &[now.as_microsecond().into()]),
        );
    }
    let reserved = connection.transaction(|connection| {
        added.into_iter().try_for_each(|key| connection.lock(key))?;
        release(connection, call)?;
        for Charge { key, window, amount, currency, subject, .. } in
            charges.iter().filter(|charge| charge.adds)
        {
            let (expires, subject) =
                (now.checked_add(*window).unwrap_or(Timestamp::MAX), subject.as_deref().unwrap_or_default());
            let params = [
                key.into(),
                Param::Text(call),
                expires.as_microsecond().into(),
                Param::Number(*amount),
                currency.into(),
                Param::Text(subject),
            ];
            connection.execute("INSERT INTO receipts_charges VALUES ($1, $2, $3, $4, $5, $6)", &params)?;
        }
        charges.iter().map(|charge| tally(connection, charge, now)).collect::<Outcome<_>>().map(Some)
    });
    Ok(reserved?.unwrap_or_default())
}

pub(super) fn release(connection: &mut dyn Connection, call: &str) -> Outcome<()> {
    connection.execute("DELETE FROM receipts_charges WHERE call_id = $1", &[Param::Text(call)]).map(drop)
}

fn tally(connection: &mut dyn Connection, charge: &Charge, now: Timestamp) -> Outcome<Tally> {
    let sql = "SELECT amount, currency, subject FROM receipts_charges WHERE counter = $1 AND expires > $2";
    let rows = connection.query(sql, &[(&charge.key).into(), now.as_microsecond().into()])?;
    let counted: Vec<_> = rows.into_iter().map(|mut row| (row.number(), row.text(), row.text())).collect();
    Ok(charge.tally(counted.iter().map(|(amount, currency, subject)| {
        (*amount, currency.as_str(), Some(subject.as_str()).filter(|subject| !subject.is_empty()))
    })))
}
