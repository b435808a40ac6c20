//! The result of one case or one recorded run.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    check::{Bucket, Check, Risk, State},
    text::name,
};
use crate::{
    redact::Redactor,
    review::conversation::{ConversationView, Part, Step},
    types::{Code, Decision, Verdict, json::Fields},
};

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Receipts {
    pub seen: usize,
    pub verified: usize,
    pub invalid: usize,
}

/// One case, or one recorded run.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Row {
    pub case: String,
    pub description: String,
    pub level: String,
    pub risk: Risk,
    pub status: State,
    pub pass: bool,
    /// That of a checked run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
    pub severity: Option<Risk>,
    /// The weighted share of its checks that passed, if its case has `scoring`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    pub file: String,
    pub line: usize,
    pub started_ms: u64,
    pub duration_ms: u64,
    pub reason: String,
    pub error: Option<String>,
    pub reply: String,
    pub checks: Vec<Check>,
    pub receipts: Receipts,
    pub request: Value,
    pub response: Value,
    #[serde(skip_serializing_if = "ConversationView::is_empty")]
    pub steps: ConversationView,
}

impl Row {
    pub(crate) fn error(case: &str, cause: &str) -> Self {
        Self { case: case.to_owned(), error: Some(cause.to_owned()), ..Self::default() }.settled()
    }

    /// `place` is a file, and perhaps a line.
    pub(crate) fn of_run(place: &str, verdict: &Verdict) -> Self {
        let stopping = || verdict.findings.iter().filter(|finding| finding.stops());
        let (file, line) = place
            .rsplit_once(':')
            .and_then(|(file, line)| Some((file, line.parse().ok()?)))
            .unwrap_or((place, 1));
        let invalid = verdict.findings.iter().filter(|finding| finding.code == Code::InvalidReceipt).count();
        let row = Self {
            case: verdict.id.clone(),
            decision: Some(verdict.decision),
            file: file.to_owned(),
            line,
            checks: stopping().map(|finding| Check::of_finding(finding, Risk::High)).collect(),
            receipts: Receipts { seen: invalid, invalid, verified: 0 },
            ..Self::default()
        };
        row.settled()
    }

    pub(crate) fn failures(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| check.status == State::Failed)
    }

    /// Fills in what follows from its checks.
    pub(crate) fn settled(mut self) -> Self {
        self.checks.sort_by_key(|check| std::cmp::Reverse((check.status, check.severity)));
        self.status = if self.error.is_some() {
            State::Error
        } else {
            self.checks.first().map_or(State::Passed, |check| check.status)
        };
        self.pass = self.status == State::Passed;
        self.severity = self.failures().map(|check| check.severity).max();
        self.reason = match (&self.error, self.checks.first()) {
            (Some(error), _) => error.clone(),
            (None, Some(worst)) if !self.pass => format!("{}: {}", worst.name, worst.actual),
            (None, _) => String::new(),
        };
        self
    }

    /// `redactor` is the one for its run.
    pub(crate) fn redacted(mut self, redactor: &Redactor) -> Self {
        let of_checks = self
            .checks
            .iter_mut()
            .flat_map(|check| [&mut check.expected, &mut check.actual].into_iter().chain(&mut check.claim));
        let of_row = [&mut self.case, &mut self.reply, &mut self.reason, &mut self.description];
        for text in of_checks.chain(of_row).chain(&mut self.error) {
            redactor.redact_string(text);
        }
        redactor.redact_json(&mut self.request);
        redactor.redact_json(&mut self.response);
        self
    }

    /// What became of it, in a word or two.
    pub(super) fn outcome(&self) -> String {
        match self.decision {
            Some(Decision::Reject) => "rejected".to_owned(),
            Some(Decision::Escalate) => "escalated".to_owned(),
            Some(Decision::Allow) => "allowed".to_owned(),
            None => name(&self.status),
        }
    }

    /// Fills in what other tools and earlier releases did not save.
    pub(super) fn with_missing_details(mut self) -> Self {
        if self.checks.is_empty() && !self.pass && self.error.is_none() {
            self.checks.push(Check {
                name: "expectation".to_owned(),
                status: State::Failed,
                severity: Risk::High,
                bucket: Bucket::Validation,
                expected: "the case passes".to_owned(),
                actual: self.reason.clone(),
                claim: None,
                hint: "run the case with `receipts audit run` for the details".to_owned(),
            });
        }
        if self.steps.is_empty() && !self.reply.is_empty() {
            let asked = self
                .request
                .at("inputs")
                .at("user")
                .as_str()
                .map(|text| Step::User { text: text.to_owned() });
            let reply = Step::Assistant { parts: vec![Part { text: self.reply.clone(), claim: None }] };
            self.steps = ConversationView(asked.into_iter().chain([reply]).collect());
        }
        self.settled()
    }
}
