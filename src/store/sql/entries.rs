//! The ledger's entries and chains.

use std::collections::BTreeMap;

use super::connection::{Connection, Param, Row};
use crate::store::{Chain, Entry, Scan, StoreResult};

pub(super) async fn insert(connection: &mut impl Connection, entry: &Entry) -> StoreResult<()> {
    let Entry { chain, seq, id, at, hash, body } = entry;
    let params = [chain.into(), (*seq).into(), id.into(), (*at).into(), hash.into(), body.into()];
    connection.execute("INSERT INTO receipts_ledger VALUES ($1, $2, $3, $4, $5, $6)", &params).await.map(drop)
}

pub(super) async fn erase(
    connection: &mut impl Connection,
    chain: &str,
    seq: i64,
    body: &str,
) -> StoreResult<()> {
    let sql = "UPDATE receipts_ledger SET body = $1 WHERE chain = $2 AND seq = $3";
    connection.execute(sql, &[Param::Text(body), Param::Text(chain), seq.into()]).await.map(drop)
}

pub(super) async fn checkpoint(
    connection: &mut impl Connection,
    chain: &str,
    signed: &str,
) -> StoreResult<()> {
    let sql = "INSERT INTO receipts_chains VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET signed = $2";
    connection.execute(sql, &[Param::Text(chain), Param::Text(signed)]).await.map(drop)
}

pub(super) async fn select(
    connection: &mut impl Connection,
    scan: &Scan,
    limit: usize,
) -> StoreResult<Vec<Entry>> {
    let (condition, mut params): (_, Vec<Param<'_>>) = match scan {
        Scan::Id(id) if id.contains('\0') => return Ok(Vec::new()),
        Scan::Id(id) => ("id = $1 ORDER BY at, chain, seq LIMIT $2", vec![id.into()]),
        Scan::Chain(chain, seq) => {
            ("chain = $1 AND seq > $2 ORDER BY seq LIMIT $3", vec![chain.into(), (*seq).into()])
        }
        Scan::After((at, chain, seq)) => (
            "(at, chain, seq) > ($1, $2, $3) ORDER BY at, chain, seq LIMIT $4",
            vec![(*at).into(), chain.into(), (*seq).into()],
        ),
        Scan::Before((at, chain, seq)) => (
            "(at, chain, seq) < ($1, $2, $3) ORDER BY at DESC, chain DESC, seq DESC LIMIT $4",
            vec![(*at).into(), chain.into(), (*seq).into()],
        ),
    };
    params.push((limit as i64).into());
    let sql = format!("SELECT chain, seq, id, at, hash, body FROM receipts_ledger WHERE {condition}");
    let read = |mut row: Row| Entry {
        chain: row.text(),
        seq: row.number(),
        id: row.text(),
        at: row.number(),
        hash: row.text(),
        body: row.text(),
    };
    Ok(connection.query(&sql, &params).await?.into_iter().map(read).collect())
}

pub(super) async fn chains(connection: &mut impl Connection) -> StoreResult<Vec<Chain>> {
    // It steps from chain to chain along the index, instead of reading every entry.
    const LENGTHS: &str = "\
        WITH RECURSIVE found (id) AS (SELECT MIN(chain) FROM receipts_ledger UNION ALL \
            SELECT (SELECT MIN(chain) FROM receipts_ledger WHERE chain > found.id) FROM found WHERE found.id IS NOT NULL) \
        SELECT id, (SELECT MAX(seq) FROM receipts_ledger WHERE chain = found.id) FROM found WHERE id IS NOT NULL";
    let mut chains = BTreeMap::<String, Chain>::new();
    for mut row in connection.query(LENGTHS, &[]).await? {
        let chain = chains.entry(row.text()).or_default();
        chain.length = row.number();
    }
    for mut row in connection.query("SELECT id, signed FROM receipts_chains", &[]).await? {
        let chain = chains.entry(row.text()).or_default();
        chain.checkpoint = Some(row.text());
    }
    Ok(chains.into_iter().map(|(id, chain)| Chain { id, ..chain }).collect())
}
