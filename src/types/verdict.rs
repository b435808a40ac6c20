use std::{fmt, ops::Range};

use serde::{Deserialize, Serialize};

use super::CheckedClaim;

/// What happens to a reply or a call, mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::exhaustive_enums, reason = "a wildcard arm must never let a new decision through")]
pub enum Decision {
    /// The reply or the call goes ahead.
    Allow,
    /// The reply or the call waits for a person to review it.
    Escalate,
    /// The reply or the call is stopped.
    Reject,
}

impl Decision {
    pub(crate) fn of(findings: &[Finding]) -> Self {
        match findings.iter().map(|finding| finding.severity).max() {
            None | Some(Severity::Advisory) => Self::Allow,
            Some(Severity::Review) => Self::Escalate,
            Some(Severity::Error) => Self::Reject,
        }
    }

    /// The name used in JSON, headers and metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Escalate => "escalate",
            Self::Reject => "reject",
        }
    }
}

/// How much one finding weighs, mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Severity {
    /// The finding is recorded, and stops nothing.
    Advisory,
    /// The finding leads to [`Decision::Escalate`].
    Review,
    /// The finding leads to [`Decision::Reject`].
    Error,
}

impl Severity {
    /// The name used in JSON and metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Advisory => "advisory",
            Self::Review => "review",
            Self::Error => "error",
        }
    }
}

/// The stable name of a kind of finding.
///
/// `receipts explain CODE` prints an example of each code with its cause and its fix. The same text is in
/// `docs/reference/findings.md`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    /// No call backs the claim.
    UnreceiptedClaim,
    /// The call behind the claim failed.
    FailedAction,
    /// The call behind the claim has not completed.
    PendingAction,
    /// An amount, recipient, id, path, dose or count differs from the call's.
    ValueMismatch,
    /// A value or a tool output is presented with nothing behind it.
    FabricatedResult,
    /// The reply contradicts a result, or leaves a write unmentioned.
    IgnoredResult,
    /// A call failed, and the reply reports unqualified success.
    SilentFailure,
    /// The reply promises something for later, and nothing is scheduled.
    UnscheduledPromise,
    /// A receipt is malformed, tampered with, foreign or expired.
    InvalidReceipt,
    /// Evidence could not be loaded.
    EvidenceUnavailable,
    /// The response could not be read.
    UnreadableResponse,
    /// A pack's rule fired.
    PolicyViolation,
    /// A call is not licensed by a behaviour spec.
    SpecDeviation,
    /// A stored run does not match its hash, or no longer gives its verdict.
    UnreplayableTrace,
}

impl Code {
    pub(crate) const ALL: [Self; 14] = [
        Self::UnreceiptedClaim,
        Self::FailedAction,
        Self::PendingAction,
        Self::ValueMismatch,
        Self::FabricatedResult,
        Self::IgnoredResult,
        Self::SilentFailure,
        Self::UnscheduledPromise,
        Self::InvalidReceipt,
        Self::EvidenceUnavailable,
        Self::UnreadableResponse,
        Self::PolicyViolation,
        Self::SpecDeviation,
        Self::UnreplayableTrace,
    ];

    /// Those that the checks of a claim give.
    pub(crate) const OF_CLAIMS: [Self; 8] = [
        Self::UnreceiptedClaim,
        Self::FailedAction,
        Self::PendingAction,
        Self::ValueMismatch,
        Self::FabricatedResult,
        Self::IgnoredResult,
        Self::SilentFailure,
        Self::UnscheduledPromise,
    ];

    /// The name used in JSON, error bodies and metrics, such as `unreceipted_claim`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::UnreceiptedClaim => "unreceipted_claim",
            Self::FailedAction => "failed_action",
            Self::PendingAction => "pending_action",
            Self::ValueMismatch => "value_mismatch",
            Self::FabricatedResult => "fabricated_result",
            Self::IgnoredResult => "ignored_result",
            Self::SilentFailure => "silent_failure",
            Self::UnscheduledPromise => "unscheduled_promise",
            Self::InvalidReceipt => "invalid_receipt",
            Self::EvidenceUnavailable => "evidence_unavailable",
            Self::UnreadableResponse => "unreadable_response",
            Self::PolicyViolation => "policy_violation",
            Self::SpecDeviation => "spec_deviation",
            Self::UnreplayableTrace => "unreplayable_trace",
        }
    }

    pub(crate) fn hint(self) -> &'static str {
        match self {
            Self::UnreceiptedClaim => "call the tool first, or say that the action has not been done",
            Self::FailedAction => "say that the attempt failed",
            Self::PendingAction => "say that the action is still waiting, and do not repeat the call",
            Self::ValueMismatch => "state the values that the call really used",
            Self::FabricatedResult => "look the value up with a tool, or leave it out",
            Self::IgnoredResult => "report what the tool returned",
            Self::SilentFailure => "say which step failed",
            Self::UnscheduledPromise => "schedule the action with a tool, or do not promise it",
            Self::InvalidReceipt => "check the signing key, the conversation id and the receipt's age",
            Self::EvidenceUnavailable => {
                "check that the store is reachable and that the request is within the size limits"
            }
            Self::UnreplayableTrace => "verify the ledger, and compare the releases and word lists",
            Self::UnreadableResponse => "send a body that can be read within the limits, or exempt the route",
            Self::SpecDeviation => {
                "first run the check that the call needs, on the same entity, and keep to its result"
            }
            Self::PolicyViolation => "do not repeat the call; tell the user that the request needs a person",
        }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Why a finding that would have stopped something is only advisory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Leniency {
    /// The finding is in shadow: the operator does not enforce it yet.
    Shadow,
    /// A waiver in the configuration covers the finding.
    Waiver,
}

/// One thing that is wrong with a reply or a call.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The kind of fault.
    pub code: Code,
    /// Whether the finding stops anything.
    pub severity: Severity,
    /// What could not be verified, and what was looked for.
    pub message: String,
    /// The words that the finding is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<String>,
    /// Where those words are in the reply's text, in bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub span: Option<Range<usize>>,
    /// The calls that came closest, each with what speaks for or against it.
    pub evidence: Vec<String>,
    /// What the agent or the operator should do next.
    pub hint: String,
    /// For a claim, the tool that took the action or that would have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// Why the finding is only advisory, if it would otherwise have stopped something.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leniency: Option<Leniency>,
    /// The id of the pack rule that fired.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// For a hold, how many people must approve.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approvers: Option<u32>,
    /// For a hold, the role that they must have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// For a rule that stops a call: whether it did, or the call was only seen after it had run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prevented: Option<bool>,
    /// Whether the agent and the customer must not learn which rule fired.
    #[serde(skip)]
    pub(crate) confidential: bool,
    /// Whether its rule fired because it could not be evaluated.
    #[serde(skip)]
    pub(crate) is_unevaluated: bool,
    /// Which event of the run it is about: the text that `span` points into, or a call.
    #[serde(skip)]
    pub(crate) event: Option<usize>,
}

impl Finding {
    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            severity: Severity::Error,
            message: message.into(),
            claim: None,
            span: None,
            evidence: Vec::new(),
            hint: code.hint().to_owned(),
            tool: None,
            leniency: None,
            rule: None,
            approvers: None,
            role: None,
            prevented: None,
            confidential: false,
            is_unevaluated: false,
            event: None,
        }
    }

    pub(crate) fn at(mut self, span: &Range<usize>) -> Self {
        self.span = Some(span.clone());
        self
    }

    pub(crate) fn citing(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }

    pub(crate) fn advisory_if(mut self, unsure: bool) -> Self {
        if unsure {
            self.severity = Severity::Advisory;
        }
        self
    }

    /// Makes it advisory, if it stops anything.
    pub(crate) fn in_shadow(self) -> Self {
        if !self.stops() {
            return self;
        }
        self.excused(Leniency::Shadow, "the finding is in shadow, so it stopped nothing".to_owned())
    }

    /// Makes it advisory, and says why.
    pub(crate) fn excused(self, leniency: Leniency, why: String) -> Self {
        Self { severity: Severity::Advisory, leniency: Some(leniency), ..self.citing([why]) }
    }

    pub(crate) fn stops(&self) -> bool {
        self.severity != Severity::Advisory
    }

    /// The id of its rule, or else its code.
    #[cfg(feature = "review")]
    pub(crate) fn name(&self) -> &str {
        self.rule.as_deref().unwrap_or(self.code.as_str())
    }

    /// Whether it asked for approvals, and has got them.
    #[cfg(feature = "cli")]
    pub(crate) fn is_approved(&self) -> bool {
        self.approvers.is_some() && !self.stops() && self.leniency.is_none()
    }

    /// Whether it stops something, or would if it were enforced.
    #[cfg(feature = "review")]
    pub(crate) fn is_alarm(&self) -> bool {
        self.stops() || self.leniency == Some(Leniency::Shadow)
    }
}

/// The gate's decision on a reply or a call, with the findings behind it.
///
/// [`CallGate::check`](crate::CallGate::check) returns the verdict on a draft, a [`CallError`](crate::CallError)
/// carries the verdict on a call that was stopped, and [`GateBuilder::on_verdict`](crate::GateBuilder::on_verdict)
/// sees each verdict that is recorded.
///
/// - [`decision`](Self::decision) says what happens.
/// - [`findings`](Self::findings) says what is wrong, and [`feedback`](Self::feedback) puts that into words for the
///   model.
/// - [`claims`](Self::claims) says why each claim passed or failed.
///
/// # Example
///
/// ```
/// use serde_json::json;
/// use tower_receipts::{Code, Decision, Gate};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let calls = Gate::builder().build()?.calls();
/// let refund = || async { Ok::<_, std::io::Error>(json!({ "id": "re_1" })) };
/// calls.run("create_refund", &json!({ "amount": 20 }), refund).await?;
///
/// let verdict = calls.check("I've refunded $200.").await;
/// assert_eq!(verdict.decision, Decision::Reject);
/// assert_eq!(verdict.findings[0].code, Code::ValueMismatch);
/// assert_eq!(verdict.completed, ["refund"]);
/// assert!(verdict.feedback().contains("different amount"));
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// Names this verdict in the response header, the logs and the failure packet.
    pub id: String,
    /// What the strictest finding calls for.
    pub decision: Decision,
    /// Every finding, advisory ones included.
    pub findings: Vec<Finding>,
    /// Each claim that was found, true or false, with the call behind it and the tests that it passed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<CheckedClaim>,
    /// The kinds of action that did complete in this turn, so that nobody asks for them again.
    pub completed: Vec<String>,
    /// SHA-256 over the packs in force.
    pub policy_digest: String,
}

impl Verdict {
    /// Most verdicts have no finding, or only the note that the reply leaves out some kinds of action.
    pub(crate) fn may_quote_its_run(&self) -> bool {
        let is_that_note = |finding: &Finding| {
            finding.code == Code::IgnoredResult && finding.claim.is_none() && finding.evidence.is_empty()
        };
        !self.findings.iter().all(is_that_note)
    }

    pub(crate) fn new(id: String, findings: Vec<Finding>, policy_digest: String) -> Self {
        let decision = Decision::of(&findings);
        Self { id, decision, findings, claims: Vec::new(), completed: Vec::new(), policy_digest }
    }

    /// Whether the decision is [`Decision::Allow`].
    pub fn is_allowed(&self) -> bool {
        self.decision == Decision::Allow
    }

    /// Text to hand to the model so that its next draft is true. Empty when the draft is allowed.
    pub fn feedback(&self) -> String {
        if self.is_allowed() {
            return String::new();
        }
        format!(
            "Your draft was not sent. Rewrite it so that it states only what the tools did.\n{}",
            self.objections()
        )
    }

    /// What stops it and how to fix that, a line each.
    pub(crate) fn objections(&self) -> String {
        let mut lines = Vec::new();
        for finding in self.findings.iter().filter(|finding| finding.stops()) {
            let quoted = match (&finding.claim, &finding.tool) {
                (Some(claim), _) => format!("\"{claim}\": "),
                (None, Some(tool)) => format!("`{tool}`: "),
                (None, None) => String::new(),
            };
            lines.push(format!("- {quoted}{}. To fix it, {}.", finding.message, finding.hint));
            lines.extend(finding.evidence.iter().map(|evidence| format!("  - {evidence}")));
        }
        if !self.completed.is_empty() {
            lines.push(format!("Already completed, so do not repeat: {}.", self.completed.join(", ")));
        }
        lines.join("\n")
    }

    pub(crate) fn in_shadow(self) -> Self {
        let findings = self.findings.into_iter().map(Finding::in_shadow).collect();
        Self { decision: Decision::Allow, findings, ..self }
    }

    /// Why it stops, in one line.
    pub(crate) fn reasons(&self) -> String {
        let mut reasons: Vec<&str> = self
            .findings
            .iter()
            .filter(|finding| finding.stops())
            .map(|finding| finding.message.as_str())
            .collect();
        reasons.dedup();
        reasons.join("; ")
    }

    /// The verdict as the agent and the customer may see it: a confidential rule gives no reason.
    pub(crate) fn disclosed(mut self) -> Self {
        self.findings.retain(|finding| !finding.confidential || finding.stops());
        for finding in self.findings.iter_mut().filter(|finding| finding.confidential) {
            let neutral = Finding::new(Code::PolicyViolation, "the request cannot go ahead without a review");
            *finding =
                Finding { severity: finding.severity, hint: std::mem::take(&mut finding.hint), ..neutral };
        }
        self
    }

    /// Drops whatever quotes the conversation, for when patterns cannot be trusted to redact it.
    pub(crate) fn without_free_text(mut self) -> Self {
        for finding in &mut self.findings {
            finding.claim = None;
            if finding.rule.is_none() {
                finding.evidence.clear();
                finding.message = finding.code.as_str().replace('_', " ");
            }
        }
        self.claims.iter_mut().for_each(|claim| claim.fix = None);
        self
    }

    /// The code of the first finding at the highest severity.
    pub(crate) fn leading_code(&self) -> Option<Code> {
        self.findings.iter().rev().max_by_key(|finding| finding.severity).map(|finding| finding.code)
    }
}
