//! Results as a terminal summary, JUnit, Markdown and HTML.

use std::{collections::BTreeSet, time::Duration};

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{Results, Row, State, html, results::Provenance, text::name};
use crate::types::{
    Decision,
    text::{clip, code_span, counted, head, inert},
};

/// A pull request's comment holds 65,536 characters.
const MAX_MARKDOWN_ROWS: usize = 50;
const MAX_FILES_NAMED: usize = 5;
const MAX_TERMINAL_ROWS: usize = 30;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum ReportFormat {
    Json,
    Junit,
    #[value(alias = "md")]
    Markdown,
    #[value(alias = "dashboard")]
    Html,
}

fn label(row: &Row) -> String {
    match (row.decision, row.severity) {
        (None, Some(severity)) => name(&severity),
        _ => row.outcome().replace('_', " "),
    }
}

impl Results {
    pub(super) fn counts(&self) -> String {
        let Self { total, passed, failed, not_evaluated, errors, .. } = self;
        let errors = counted(errors, "error");
        let escalated = self.results.iter().filter(|row| row.decision == Some(Decision::Escalate)).count();
        if self.results.iter().any(|row| row.decision.is_some()) {
            let rejected = failed.saturating_sub(escalated);
            return format!(
                "{total} in all: {passed} allowed, {escalated} escalated, {rejected} rejected, \
                 {errors}"
            );
        }
        format!(
            "{total} in all: {passed} passed, {failed} failed, \
             {not_evaluated} not fully evaluated, {errors}"
        )
    }
}

impl ReportFormat {
    /// The one that a file's extension stands for.
    pub(crate) fn of_extension(extension: &str) -> Option<Self> {
        match extension.to_ascii_lowercase().as_str() {
            "json" => Some(Self::Json),
            "xml" => Some(Self::Junit),
            "md" | "markdown" => Some(Self::Markdown),
            "html" | "htm" => Some(Self::Html),
            _ => None,
        }
    }

    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Junit => "xml",
            Self::Markdown => "md",
            Self::Html => "html",
        }
    }

    pub(crate) fn render(self, results: &Results) -> String {
        match self {
            Self::Json => serde_json::to_string_pretty(results).unwrap_or_default() + "\n",
            Self::Junit => junit(results),
            Self::Markdown => markdown(results),
            Self::Html => html::render(results),
        }
    }
}

pub(crate) fn terminal(results: &Results) -> String {
    let problems = results.problems();
    let mut lines: Vec<String> = problems
        .iter()
        .take(MAX_TERMINAL_ROWS)
        .map(|row| format!("{:<13} {}  {}", label(row), row.case, clip(&row.reason, 200)))
        .collect();
    if problems.len() > MAX_TERMINAL_ROWS {
        lines.push(format!("and {} more", problems.len() - MAX_TERMINAL_ROWS));
    }
    lines.extend([String::new(), results.counts()]);
    lines.extend(
        results.root_causes.iter().map(|cause| format!("  {} x {}: {}", cause.count, cause.name, cause.hint)),
    );
    lines.extend(results.inactive_rules.iter().map(|notice| format!("note: {notice}")));
    lines.push(format!("{}: {}", name(&results.decision), results.reasons.join("; ")));
    lines.iter().map(|line| inert(line) + "\n").collect()
}

fn junit(results: &Results) -> String {
    let text = |text: &str| inert(text).replace(['\u{fffe}', '\u{ffff}'], " ");
    let case = |row: &Row| {
        let mut status = match row.status {
            State::Passed => TestCaseStatus::success(),
            State::NotEvaluated => TestCaseStatus::skipped(),
            State::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
            State::Error => TestCaseStatus::non_success(NonSuccessKind::Error),
        };
        let details = row.checks.iter().filter(|check| check.status != State::Passed).map(|check| {
            text(&format!(
                "{}: expected {}; got {}. {}",
                check.name, check.expected, check.actual, check.hint
            ))
        });
        status
            .set_type(label(row))
            .set_message(text(&row.reason))
            .set_description(details.collect::<Vec<_>>().join("\n"));
        let mut case = TestCase::new(text(&row.case), status);
        case.set_classname(text(if row.level.is_empty() { &row.file } else { &row.level }))
            .set_time(Duration::from_millis(row.duration_ms));
        case
    };
    let mut suite = TestSuite::new("receipts");
    suite
        .add_property(("decision", name(&results.decision).as_str()))
        .add_test_cases(results.results.iter().map(case));
    Report::new("receipts").add_test_suite(suite).to_string().unwrap_or_default()
}

/// What was checked, when and where.
fn origin(results: &Results) -> String {
    let files: BTreeSet<&str> =
        results.results.iter().map(|row| row.file.as_str()).filter(|file| !file.is_empty()).collect();
    let mut checked: Vec<String> = match &results.endpoint {
        Some(endpoint) => vec![code_span(endpoint)],
        None => files.iter().take(MAX_FILES_NAMED).map(|file| code_span(file)).collect(),
    };
    if results.endpoint.is_none() && files.len() > MAX_FILES_NAMED {
        checked.push(counted(files.len() - MAX_FILES_NAMED, "more file"));
    }
    let Provenance { repository, commit, .. } = &results.provenance;
    let repository = repository.iter().map(|name| format!(", in {}", code_span(name)));
    let commit = commit.iter().map(|commit| format!(" at {}", code_span(head(commit, 12))));
    format!(
        "Checked {} on {}{}.\n",
        checked.join(", "),
        code_span(&results.timestamp),
        repository.chain(commit).collect::<String>()
    )
}

fn markdown(results: &Results) -> String {
    let mut lines =
        vec![format!("## {}\n\n{}.\n", name(&results.decision), results.counts()), origin(results)];
    lines.extend(results.reasons.iter().map(|reason| format!("- {reason}")));
    lines.extend(results.inactive_rules.iter().map(|notice| format!("- {}", code_span(notice))));
    let problems = results.problems();
    if !problems.is_empty() {
        lines.push("\n### What did not pass\n".to_owned());
    }
    for row in problems.iter().take(MAX_MARKDOWN_ROWS) {
        let quote = |text: &str| code_span(&clip(text, 300));
        lines.push(format!("- **{}** {}: {}", label(row), quote(&row.case), quote(&row.reason)));
        if !row.file.is_empty() {
            lines.push(format!("  - In: {}", quote(&format!("{}:{}", row.file, row.line))));
        }
        for worst in row.failures().take(1) {
            lines.extend(worst.claim.iter().map(|claim| format!("  - It said: {}", quote(claim))));
            lines.push(format!("  - Fix: {}", quote(&worst.hint)));
        }
    }
    if problems.len() > MAX_MARKDOWN_ROWS {
        lines.push(format!("- and {} more", problems.len() - MAX_MARKDOWN_ROWS));
    }
    lines.join("\n") + "\n"
}
