//! Results as one HTML file.
//!
//! The browser parses only an index at first. Each run is in an element of its own, as text, until it is opened.

use askama::Template;
use serde_json::{Value, json};

use super::{Results, Row, State, text::name};
use crate::{
    review::conversation::STYLE,
    types::text::{clip, visible},
};

const SCRIPT: &str = include_str!("templates/report.js");

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    results: &'a Results,
    index: String,
}

pub(super) fn render(results: &Results) -> String {
    let entry = |row: &Row| {
        let about = if row.description.is_empty() { &row.reason } else { &row.description };
        json!({
            "case": visible(&row.case),
            "outcome": row.outcome(),
            "severity": row.severity,
            "bucket": row.failures().next().map(|check| check.bucket),
            "about": visible(&clip(about, 300)),
            "file": row.file,
            "line": row.line,
            "ms": row.duration_ms,
        })
    };
    let runs: Value = results.results.iter().map(entry).collect();
    let index = json!({ "folder": results.provenance.folder, "runs": runs });
    // With no `<` in it, the data cannot end its element.
    Page { results, index: index.to_string().replace('<', "\\u003c") }.render().unwrap_or_default()
}

fn pretty(value: &Value) -> String {
    visible(&format!("{value:#}"))
}

fn anchor(run: impl std::fmt::Display) -> String {
    format!("run-{run}-")
}
