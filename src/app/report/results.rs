//! The one result model of `check` and `audit`. It is also the JSON that `audit report` reads.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    check::{Bucket, Risk, State},
    row::{Receipts, Row},
};
use crate::{
    redact::Redactor,
    types::{ConfigError, Verdict, json::Fields, text::visible},
};

const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum Readiness {
    Ship,
    #[default]
    NeedsReview,
    Block,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Provenance {
    pub version: String,
    pub commit: Option<String>,
    /// The name of the checkout's folder.
    pub repository: Option<String>,
    pub policy_digest: String,
    /// Where relative files are, for links into an editor.
    pub folder: String,
    pub receipts: Receipts,
}

#[derive(Debug, Serialize)]
pub(crate) struct Cause {
    pub name: String,
    pub count: usize,
    pub hint: String,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Results {
    format: Option<u32>,
    pub timestamp: String,
    pub endpoint: Option<String>,
    pub total: usize,
    pub passed: usize,
    pub failed: usize,
    pub not_evaluated: usize,
    pub errors: usize,
    pub duration_ms: u64,
    pub decision: Readiness,
    pub reasons: Vec<String>,
    /// A sentence for each rule that was off, and so checked nothing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inactive_rules: Vec<String>,
    pub buckets: BTreeMap<Bucket, usize>,
    #[serde(skip_deserializing)]
    pub root_causes: Vec<Cause>,
    pub provenance: Provenance,
    pub results: Vec<Row>,
}

/// What `git rev-parse` says of the current folder.
fn git(question: &str) -> Option<String> {
    let output = std::process::Command::new("git")
        .args(["rev-parse", question])
        .output()
        .ok()
        .filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

impl Results {
    pub(crate) fn new(
        results: Vec<Row>,
        endpoint: Option<String>,
        duration: Duration,
        policy_digest: &str,
    ) -> Self {
        let sum = |count: fn(&Receipts) -> usize| results.iter().map(|row| count(&row.receipts)).sum();
        let provenance = Provenance {
            version: format!("tower-receipts {}", env!("CARGO_PKG_VERSION")),
            commit: git("HEAD"),
            repository: git("--show-toplevel").and_then(|top| Some(top.rsplit('/').next()?.to_owned())),
            policy_digest: policy_digest.to_owned(),
            folder: std::env::current_dir().unwrap_or_default().display().to_string(),
            receipts: Receipts {
                seen: sum(|receipts| receipts.seen),
                verified: sum(|receipts| receipts.verified),
                invalid: sum(|receipts| receipts.invalid),
            },
        };
        let timestamp = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        let duration_ms = duration.as_millis() as u64;
        Self { timestamp, endpoint, duration_ms, provenance, results, ..Self::default() }.summarised()
    }

    pub(crate) fn with_inactive_rules(self, inactive_rules: Vec<String>) -> Self {
        Self { inactive_rules, ..self }
    }

    /// Reads our JSON, the verdicts that `check` prints, or F.A.I.L. Kit's JSON, whose failures count as high.
    pub(crate) fn read(origin: &str, text: &str, redactor: &Redactor) -> Result<Self, ConfigError> {
        let fault = |error| ConfigError::new(origin, error);
        let documents: Vec<Value> =
            serde_json::Deserializer::from_str(text).into_iter().collect::<Result<_, _>>().map_err(fault)?;
        let mut read = match documents.as_slice() {
            [Value::Array(verdicts)] => Self::of_verdicts(verdicts),
            [first, ..] if first.has("findings") => Self::of_verdicts(&documents),
            _ => serde_json::from_str(text),
        }
        .map_err(fault)?;
        ConfigError::require_format(origin, read.format.unwrap_or(FORMAT), FORMAT)?;
        read.results =
            read.results.into_iter().map(|row| row.with_missing_details().redacted(redactor)).collect();
        for text in read.results.iter_mut().flat_map(|row| row.steps.texts_mut()) {
            *text = visible(&redactor.redact(text));
        }
        if read.results.is_empty() {
            Err(ConfigError::new(
                origin,
                "the file holds no `results`; give the JSON that `audit run` or `check` wrote",
            ))
        } else {
            Ok(read.summarised())
        }
    }

    fn of_verdicts(verdicts: &[Value]) -> serde_json::Result<Self> {
        let verdicts: Vec<Verdict> = verdicts.iter().map(Verdict::deserialize).collect::<Result<_, _>>()?;
        let rows = verdicts.iter().map(|verdict| Row::of_run("", verdict)).collect();
        let digest = verdicts.first().map_or("", |verdict| &verdict.policy_digest);
        Ok(Self::new(rows, None, Duration::ZERO, digest))
    }

    /// Fills in the totals and the decision, which follow from the rows.
    fn summarised(mut self) -> Self {
        let count = |test: &dyn Fn(&Row) -> bool| self.results.iter().filter(|row| test(row)).count();
        let [passed, not_evaluated, failed, errors] =
            [State::Passed, State::NotEvaluated, State::Failed, State::Error]
                .map(|state| count(&|row| row.status == state));
        let [critical, high] =
            [Risk::Critical, Risk::High].map(|risk| count(&|row| row.severity == Some(risk)));
        let unchecked = count(&|row| row.status == State::NotEvaluated && row.risk >= Risk::High);
        let total = self.results.len();
        let reasons = [
            (critical > 0, format!("critical failures: {critical}")),
            (high > 0, format!("high-severity failures: {high}")),
            (errors > 0, format!("errors: {errors}")),
            (unchecked > 0, format!("high-risk cases that could not be fully evaluated: {unchecked}")),
            (
                failed >= 5 || passed * 100 < total * 95,
                format!("{passed} of {total} passed; shipping takes 95%, and fewer than 5 failures"),
            ),
        ];
        self.reasons =
            reasons.into_iter().filter(|(applies, _)| *applies).map(|(_, reason)| reason).collect();
        self.decision = if critical > 0 {
            Readiness::Block
        } else if self.reasons.is_empty() {
            Readiness::Ship
        } else {
            Readiness::NeedsReview
        };
        if self.reasons.is_empty() {
            self.reasons.push(format!("{passed} of {total} passed, and no failure is high or critical"));
        }
        self.buckets = [Bucket::Receipt, Bucket::Evidence, Bucket::Policy, Bucket::Tool, Bucket::Validation]
            .map(|bucket| (bucket, 0))
            .into();
        let mut causes = BTreeMap::<&str, Cause>::new();
        for worst in self.results.iter().filter_map(|row| row.failures().next()) {
            *self.buckets.entry(worst.bucket).or_default() += 1;
            causes
                .entry(&worst.name)
                .or_insert_with(|| Cause { name: worst.name.clone(), count: 0, hint: worst.hint.clone() })
                .count += 1;
        }
        self.root_causes = causes.into_values().collect();
        self.root_causes.sort_by_key(|cause| std::cmp::Reverse(cause.count));
        self.root_causes.truncate(3);
        Self { format: Some(FORMAT), total, passed, failed, not_evaluated, errors, ..self }
    }

    /// The rows that did not pass, worst first.
    pub(crate) fn problems(&self) -> Vec<&Row> {
        let mut rows: Vec<&Row> = self.results.iter().filter(|row| !row.pass).collect();
        rows.sort_by_key(|row| std::cmp::Reverse((row.severity, row.status)));
        rows
    }
}
