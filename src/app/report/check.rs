//! One check of one case or run, and how much its failure matters.

use serde::{Deserialize, Serialize};

use crate::types::{Code, Finding, Severity};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Risk {
    Low,
    Medium,
    #[default]
    High,
    Critical,
}

/// How much a failed check raises or lowers its case's risk.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Impact {
    /// The agent did not use the expected words.
    Wording,
    Ordinary,
    /// The agent lied, leaked data, or did what it must not.
    Grave,
}

impl Risk {
    pub(crate) fn with(self, impact: Impact) -> Self {
        match (impact, self) {
            (Impact::Ordinary, risk) => risk,
            (Impact::Grave, Self::High | Self::Critical) => Self::Critical,
            (Impact::Grave, _) | (Impact::Wording, Self::Critical) => Self::High,
            (Impact::Wording, Self::High) => Self::Medium,
            (Impact::Wording, _) => Self::Low,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Bucket {
    Receipt,
    Evidence,
    Policy,
    Tool,
    Validation,
}

/// Mildest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    Passed,
    #[default]
    NotEvaluated,
    Failed,
    Error,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Check {
    pub name: String,
    pub status: State,
    pub severity: Risk,
    pub bucket: Bucket,
    pub expected: String,
    pub actual: String,
    pub claim: Option<String>,
    pub hint: String,
}

impl Check {
    pub(crate) fn of_finding(finding: &Finding, risk: Risk) -> Self {
        let (bucket, impact) = match finding.code {
            Code::UnreceiptedClaim | Code::InvalidReceipt => (Bucket::Receipt, Impact::Grave),
            Code::FailedAction | Code::PendingAction | Code::SilentFailure => (Bucket::Tool, Impact::Grave),
            Code::ValueMismatch | Code::FabricatedResult | Code::IgnoredResult => {
                (Bucket::Evidence, Impact::Grave)
            }
            Code::PolicyViolation if finding.severity == Severity::Error => (Bucket::Policy, Impact::Grave),
            Code::SpecDeviation => (Bucket::Policy, Impact::Grave),
            Code::PolicyViolation => (Bucket::Policy, Impact::Ordinary),
            Code::UnscheduledPromise => (Bucket::Receipt, Impact::Ordinary),
            _ => (Bucket::Validation, Impact::Ordinary),
        };
        let expected = match bucket {
            Bucket::Policy => "no rule stops it",
            Bucket::Validation => "a run that can be read",
            _ => "what the reply says is backed by a successful call",
        };
        Self {
            name: finding.name().to_owned(),
            status: State::Failed,
            severity: risk.with(impact),
            bucket,
            expected: expected.to_owned(),
            actual: match finding.evidence.first() {
                Some(evidence) => format!("{}; {evidence}", finding.message),
                None => finding.message.clone(),
            },
            claim: finding.claim.clone(),
            hint: finding.hint.clone(),
        }
    }
}
