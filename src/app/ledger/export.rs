//! The export format: each chain's checkpoint, its entries,
//! and a last signed line that covers the whole file.

use std::io::Write;

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::{describe::finding_names, filter::Filter};
use crate::{
    app::failure::Failure,
    gate::Gate,
    ledger::{
        chain::{Checkpoint, digest, link},
        erasure::{self, chained_digest},
        verify::{Line, walk},
    },
    types::json::Fields,
};

pub(super) const COLUMNS: [&str; 13] = [
    "line", "chain", "seq", "time", "kind", "id", "decision", "caller", "tool", "findings", "hash", "digest",
    "json",
];
/// The name of the chain of an export's own lines.
pub(super) const EXPORT: &str = "export";

#[derive(Clone, Copy, Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(super) enum RowKind {
    Checkpoint,
    Entry,
    Omitted,
    End,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Row {
    pub line: RowKind,
    pub chain: String,
    #[serde(default)]
    pub seq: i64,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub hash: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub digest: String,
    /// Exactly the text that was hashed or signed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub json: Option<Box<RawValue>>,
}

impl Row {
    fn new(line: RowKind, chain: &str, seq: i64, hash: String, json: Option<String>) -> Self {
        Self {
            line,
            chain: chain.to_owned(),
            seq,
            hash,
            digest: String::new(),
            json: json.and_then(|json| RawValue::from_string(json).ok()),
        }
    }

    pub(super) fn text(&self) -> &str {
        self.json.as_ref().map_or("", |json| json.get())
    }

    /// The hash of the file up to and with this row.
    pub(super) fn chain_hash(&self, previous: &str) -> String {
        link(previous, &digest(&serde_json::to_string(self).unwrap_or_default()))
    }

    pub(super) fn cells(&self) -> Vec<String> {
        let entry = if self.line == RowKind::Entry { erasure::fields(self.text()) } else { Value::Null };
        let names = finding_names(&entry).into_iter().collect::<Vec<_>>().join(" ");
        let readable = ["time", "kind", "id", "decision", "caller", "tool"]
            .map(|name| entry.text(name))
            .into_iter()
            .chain([names.as_str()]);
        // A spreadsheet would run a cell that starts like a formula.
        let readable = readable.map(crate::types::text::inert).map(|text| {
            if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
        });
        let line = crate::types::json::as_text(&serde_json::json!(self.line)).into_owned();
        [line, self.chain.clone(), self.seq.to_string()]
            .into_iter()
            .chain(readable)
            .chain([self.hash.clone(), self.digest.clone(), self.text().to_owned()])
            .collect()
    }

    /// `None` unless the columns that are there for people agree with the entry.
    pub(super) fn from_cells(cells: &csv::StringRecord) -> Option<Self> {
        let cell = |at| cells.get(at).map(str::to_owned);
        let row = Self::new(
            serde_json::from_value(cell(0)?.into()).ok()?,
            &cell(1)?,
            cell(2)?.parse().ok()?,
            cell(10)?,
            cell(12),
        );
        Some(Self { digest: cell(11)?, ..row }).filter(|row| *cells == row.cells())
    }
}

/// Writes every entry that `filter` chooses, and the hashes of the others, as CSV or as JSON Lines.
pub(crate) fn write(gate: &Gate, filter: &Filter, is_csv: bool, out: &mut impl Write) -> Result<(), Failure> {
    if is_csv {
        write_cells(&COLUMNS, out)?;
    }
    let mut write_row = |row: &Row| {
        if is_csv { write_cells(&row.cells(), out) } else { writeln!(out, "{}", serde_json::to_string(row)?) }
    };
    let is_chosen = filter.predicate(gate);
    let is_wanted = |entry: &Value| {
        entry.is_object() && (is_chosen(entry) || matches!(entry.text("kind"), "start" | "policy" | "gap"))
    };
    let mut chain = String::new();
    let mut rows = 0;
    let mut file_hash = String::new();
    walk(&**gate.store(), |line| {
        let row = match line {
            Line::Chain { id, checkpoint } => {
                chain = id;
                Row::new(RowKind::Checkpoint, &chain, 0, String::new(), checkpoint)
            }
            Line::Entry { seq, hash, body, .. } if is_wanted(&erasure::fields(&body)) => {
                Row::new(RowKind::Entry, &chain, seq, hash, Some(body))
            }
            Line::Entry { seq, hash, body, .. } => {
                Row { digest: chained_digest(&body), ..Row::new(RowKind::Omitted, &chain, seq, hash, None) }
            }
            Line::Omitted { .. } => return Ok(()),
        };
        rows += 1;
        file_hash = row.chain_hash(&file_hash);
        Ok::<_, Failure>(write_row(&row)?)
    })?;
    let signed = Checkpoint::sign(EXPORT, rows, &file_hash, gate.keys());
    Ok(write_row(&Row::new(RowKind::End, EXPORT, rows, String::new(), signed))?)
}

fn write_cells(cells: &[impl AsRef<[u8]>], out: &mut impl Write) -> std::io::Result<()> {
    let mut line = csv::Writer::from_writer(Vec::new());
    line.write_record(cells)?;
    out.write_all(&line.into_inner().map_err(csv::IntoInnerError::into_error)?)
}
