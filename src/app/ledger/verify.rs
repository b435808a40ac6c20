//! Verifying a store or an export.

use std::{
    io::{self, BufRead, BufReader},
    path::Path,
};

use super::export::{COLUMNS, EXPORT, Row, RowKind};
use crate::{
    app::{
        failure::Failure,
        input::{ShortLines, Source},
    },
    gate::Gate,
    ledger::{
        chain::Checkpoint,
        verify::{Line, Totals, Verifier, walk},
    },
    receipt::Keyring,
    store::StoreError,
    types::{ConfigError, text},
};

/// Why a ledger did not verify: it has been changed, or it could not be read.
pub(crate) enum VerifyError {
    Tampered(String),
    Failed(Failure),
}

impl From<StoreError> for VerifyError {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.into())
    }
}

pub(crate) fn check_store(gate: &Gate, outside: Vec<Checkpoint>) -> Result<Totals, VerifyError> {
    let mut verifier = Verifier::new(gate.keys(), outside);
    walk(&**gate.store(), |line| verifier.take(line).map_err(VerifyError::Tampered))?;
    verifier.finish().map_err(VerifyError::Tampered)
}

type Rows = Box<dyn Iterator<Item = Result<Row, String>>>;

fn rows(path: &Path) -> io::Result<Rows> {
    let mut source = BufReader::new(ShortLines::new(Source(path.to_owned()).open()?));
    let start = source.fill_buf()?.trim_ascii_start();
    if start.starts_with(b"{") {
        let lines = source.lines().filter(|line| !line.as_ref().is_ok_and(|line| line.trim().is_empty()));
        return Ok(Box::new(lines.map(|line| {
            serde_json::from_str(&line.map_err(|error| error.to_string())?).map_err(|error| error.to_string())
        })));
    }
    let mut table = csv::Reader::from_reader(source);
    if !table.headers().is_ok_and(|names| *names == COLUMNS[..]) {
        return Err(io::Error::other("the file is not what `receipts ledger export` writes"));
    }
    let row = |cells: csv::Result<_>| {
        Row::from_cells(&cells.map_err(|error| error.to_string())?)
            .ok_or("the columns do not agree with the entry".to_owned())
    };
    Ok(Box::new(table.into_records().map(row)))
}

pub(crate) fn check_export(
    path: &Path,
    keys: &Keyring,
    outside: Vec<Checkpoint>,
) -> Result<Totals, VerifyError> {
    let rows =
        rows(path).map_err(|error| VerifyError::Failed(ConfigError::new(path.display(), error).into()))?;
    check_rows(rows, keys, outside).map_err(VerifyError::Tampered)
}

fn check_rows(rows: Rows, keys: &Keyring, outside: Vec<Checkpoint>) -> Result<Totals, String> {
    let mut verifier = Verifier::new(keys, outside);
    let mut file_hash = String::new();
    let mut end = None;
    for (row, number) in rows.zip(1..) {
        let row = row.map_err(|cause| format!("row {number} of the export: {cause}"))?;
        if end.is_some() {
            return Err(format!("row {number} of the export comes after the export's end"));
        }
        let line = match row.line {
            RowKind::Checkpoint => Line::Chain {
                id: row.chain.clone(),
                checkpoint: row.json.is_some().then(|| row.text().to_owned()),
            },
            RowKind::Entry => Line::Entry {
                seq: row.seq,
                hash: row.hash.clone(),
                body: row.text().to_owned(),
                columns: None,
            },
            RowKind::Omitted => {
                Line::Omitted { seq: row.seq, hash: row.hash.clone(), digest: row.digest.clone() }
            }
            RowKind::End => {
                end = Some(
                    Checkpoint::verified(row.text(), keys)
                        .map_err(|cause| format!("the export's last row: {cause}"))?,
                );
                continue;
            }
        };
        file_hash = row.chain_hash(&file_hash);
        verifier.take(line)?;
    }
    let totals = verifier.finish()?;
    match end {
        Some(end) if end.chain == EXPORT && end.hash == file_hash => Ok(totals),
        Some(_) => Err("the export's rows are not those that were signed".to_owned()),
        None => Err("the export is cut short: its signed last row is missing".to_owned()),
    }
}

/// The checkpoints that were kept elsewhere, one to a line.
pub(crate) fn read_checkpoints(path: Option<&Path>, keys: &Keyring) -> Result<Vec<Checkpoint>, ConfigError> {
    let Some(path) = path else { return Ok(Vec::new()) };
    let file = Source(path.to_owned()).read().map_err(|cause| ConfigError::new(path.display(), cause))?;
    let text = text::decode(&file).map_err(|cause| ConfigError::new(path.display(), cause))?;
    let read = |(line, number): (&str, u64)| {
        Checkpoint::verified(line, keys)
            .map_err(|cause| ConfigError::new(format!("{}:{number}", path.display()), cause))
    };
    text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()).map(read).collect()
}
