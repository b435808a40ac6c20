//! A finding as a reviewer reads it.

use serde::Serialize;

use super::masker::Masker;
use crate::types::Finding;

#[derive(Serialize)]
pub(crate) struct FindingView {
    pub rule: String,
    pub severity: &'static str,
    pub message: String,
    pub claim: Option<String>,
    pub evidence: Vec<String>,
}

impl FindingView {
    /// Without `quotes`, the evidence is left out, since it may come from anywhere in the conversation.
    pub(super) fn all(findings: &[Finding], masker: &Masker, quotes: bool) -> Vec<Self> {
        let reason = |finding: &Finding| Self {
            rule: finding.name().to_owned(),
            severity: finding.severity.as_str(),
            message: if quotes || finding.rule.is_some() {
                masker.text(&finding.message)
            } else {
                String::new()
            },
            claim: finding.claim.as_deref().map(|claim| masker.text(claim)),
            evidence: if quotes {
                finding.evidence.iter().map(|line| masker.text(line)).collect()
            } else {
                Vec::new()
            },
        };
        findings.iter().map(reason).collect()
    }
}
