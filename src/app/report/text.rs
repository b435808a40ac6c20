//! Text for a terminal: findings in the style of compiler errors, and tables.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::{
    redact::Redactor,
    types::{Finding, Severity, json::as_text, text::inert},
};

/// How much of the reply is shown on each side of a claim.
const CONTEXT: usize = 2048;

/// One finding. `reply` is the text that its span points into, and `origin` says where that came from.
pub(crate) fn finding(
    finding: &Finding,
    reply: &str,
    origin: &str,
    redactor: &Redactor,
    colour: bool,
) -> String {
    let safe = |text: &str| inert(&redactor.redact(text));
    let level = match finding.severity {
        Severity::Advisory => Level::NOTE,
        Severity::Review => Level::WARNING.with_name("escalate"),
        Severity::Error => Level::ERROR,
    };
    let title = level.primary_title(safe(&finding.message)).id(inert(finding.name()));
    let mut evidence = finding.evidence.iter().map(|evidence| safe(evidence));
    let mut group = Group::with_title(title);
    if let Some(span) = finding.span.as_ref().filter(|span| reply.get((*span).clone()).is_some()) {
        let start = reply.floor_char_boundary(span.start.saturating_sub(CONTEXT));
        let excerpt = reply.get(start..reply.ceil_char_boundary(span.end + CONTEXT)).unwrap_or_default();
        let (excerpt, span) = redactor.redact_around(excerpt, &(span.start - start..span.end - start));
        let first_line = reply.get(..start).unwrap_or_default().matches('\n').count() + 1;
        let underline = AnnotationKind::Primary.span(span).label(evidence.next());
        group = group.element(
            Snippet::source(same_length_inert(&excerpt))
                .line_start(first_line)
                .path(inert(origin))
                .annotation(underline),
        );
    } else {
        group = group.element(annotate_snippets::Origin::path(inert(origin)));
    }
    let notes = evidence.map(|evidence| Level::NOTE.message(evidence));
    let group = group.elements(notes).element(Level::HELP.message(safe(&finding.hint)));
    if colour { Renderer::styled() } else { Renderer::plain() }.render(&[group])
}

/// How a value is written in JSON, and so everywhere.
pub(super) fn name(value: &impl serde::Serialize) -> String {
    as_text(&serde_json::json!(value)).into_owned()
}

/// Rows of cells, with each column as wide as its widest.
pub(crate) fn columns<const N: usize>(rows: &[[String; N]]) -> String {
    let width =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    let widths: Vec<usize> = (0..N).filter_map(width).collect();
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

/// Blanks what could steer a terminal, and moves no offset.
fn same_length_inert(text: &str) -> String {
    let keep = |c: char| c == '\n' || inert(c.encode_utf8(&mut [0; 4])).starts_with(c);
    text.chars()
        .flat_map(
            |c| if keep(c) { std::iter::repeat_n(c, 1) } else { std::iter::repeat_n(' ', c.len_utf8()) },
        )
        .collect()
}
