//! Counters, reserved under a lock for each, and added up by the database.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::connection::{Connection, Param};
use crate::{
    policy::{CounterIncrement, CounterValue},
    store::StoreResult,
};

pub(super) async fn reserve(
    connection: &mut impl Connection,
    call: &str,
    increments: &[CounterIncrement],
    now: Timestamp,
) -> StoreResult<Vec<CounterValue>> {
    // In one order, so that two reservations cannot wait for each other.
    let added: BTreeSet<&String> =
        increments.iter().filter(|increment| increment.adds).map(|increment| &increment.key).collect();
    if added.is_empty() {
        return tallies(connection, increments, now).await;
    }
    // Ids are random, so about one call in 256 tidies up. The day's margin is for a clock that runs ahead.
    if call.ends_with("00") || call.ends_with("00:0") {
        let yesterday = now.as_microsecond().saturating_sub(24 * 60 * 60 * 1_000_000);
        drop(
            connection.execute("DELETE FROM receipts_charges WHERE expires <= $1", &[yesterday.into()]).await,
        );
    }
    let reserved = connection.transaction(async |connection| {
        for key in added {
            connection.lock(key).await?;
        }
        release(connection, call).await?;
        for increment in increments.iter().filter(|increment| increment.adds) {
            let params = [
                (&increment.key).into(),
                Param::Text(call),
                increment.expiry(now).as_microsecond().into(),
                Param::Number(increment.amount),
                (&increment.currency).into(),
                Param::Text(increment.subject.as_deref().unwrap_or_default()),
            ];
            connection
                .execute("INSERT INTO receipts_charges VALUES ($1, $2, $3, $4, $5, $6, 0)", &params)
                .await?;
        }
        tallies(connection, increments, now).await.map(Some)
    });
    Ok(reserved.await?.unwrap_or_default())
}

/// The lock makes it wait for a reservation whose client gave up while it was being committed.
pub(super) async fn release(connection: &mut impl Connection, call: &str) -> StoreResult<()> {
    connection.lock(call).await?;
    connection
        .execute("DELETE FROM receipts_charges WHERE call_id = $1", &[Param::Text(call)])
        .await
        .map(drop)
}

pub(super) async fn set_failed(
    connection: &mut impl Connection,
    call: &str,
    failed: bool,
) -> StoreResult<()> {
    let sql = "UPDATE receipts_charges SET failed = $1 WHERE call_id = $2 AND failed <> $1";
    connection.execute(sql, &[i64::from(failed).into(), Param::Text(call)]).await.map(drop)
}

async fn tallies(
    connection: &mut impl Connection,
    increments: &[CounterIncrement],
    now: Timestamp,
) -> StoreResult<Vec<CounterValue>> {
    // The upper and lower halves of the amounts are summed apart, so that no sum overflows.
    const BY_CURRENCY: &str = "\
        WITH counted AS (SELECT amount, currency, subject FROM receipts_charges \
            WHERE counter = $1 AND expires > $2 AND failed = 0) \
        SELECT currency, COUNT(*), \
            CAST(SUM(amount / 4294967296) AS BIGINT), CAST(SUM(amount % 4294967296) AS BIGINT), \
            (SELECT COUNT(DISTINCT subject) FROM counted WHERE subject <> '') \
        FROM counted GROUP BY currency";
    let mut tallies = Vec::new();
    for increment in increments {
        let mut tally = CounterValue::default();
        for mut row in
            connection.query(BY_CURRENCY, &[(&increment.key).into(), now.as_microsecond().into()]).await?
        {
            let currency = row.text();
            tally.count += row.number().unsigned_abs();
            let units = (i128::from(row.number()) << 32) + i128::from(row.number());
            tally.sum = tally.sum.saturating_add(increment.convert(units, &currency));
            tally.subjects = row.number().unsigned_abs();
        }
        tallies.push(tally);
    }
    Ok(tallies)
}
