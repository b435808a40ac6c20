//! The index of holds.

use super::connection::{Connection, Param};
use crate::store::{Posting, Postings, StoreResult};

pub(super) async fn replace(
    connection: &mut impl Connection,
    hold: &str,
    ranks: &[(i64, i64)],
) -> StoreResult<()> {
    connection.execute("DELETE FROM receipts_index WHERE hold = $1", &[Param::Text(hold)]).await?;
    if ranks.is_empty() {
        return Ok(());
    }
    let rows = (1..=ranks.len()).map(|row| format!("(${}, ${}, ${})", 3 * row - 2, 3 * row - 1, 3 * row));
    let sql = format!(
        "INSERT INTO receipts_index VALUES {} ON CONFLICT DO NOTHING",
        rows.collect::<Vec<_>>().join(", ")
    );
    let params = ranks.iter().flat_map(|(term, rank)| [(*term).into(), (*rank).into(), Param::Text(hold)]);
    connection.execute(&sql, &params.collect::<Vec<_>>()).await.map(drop)
}

pub(super) async fn select(
    connection: &mut impl Connection,
    Postings { term, beyond, is_descending }: Postings,
    limit: usize,
) -> StoreResult<Vec<Posting>> {
    let order = if is_descending { "rank < $2 ORDER BY rank DESC" } else { "rank > $2 ORDER BY rank" };
    let sql = format!("SELECT rank, hold FROM receipts_index WHERE term = $1 AND {order} LIMIT $3");
    let rows = connection.query(&sql, &[term.into(), beyond.into(), (limit as i64).into()]).await?;
    Ok(rows.into_iter().map(|mut row| Posting { rank: row.number(), hold: row.text() }).collect())
}
