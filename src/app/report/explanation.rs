//! A verdict with the reasons for each claim, beside the words that made it.

use std::fmt;

use serde_json::{Value, json};

use super::text::name;
use crate::{
    redact::Redactor,
    types::{
        CheckedClaim, CitedCall, ClaimStatus, Finding, Run, Verdict,
        json::as_text,
        text::{clip, inert},
    },
};

const MAX_ARGUMENTS: usize = 160;

pub(crate) struct Explanation {
    pub verdict: Verdict,
    claims: Vec<ClaimExplanation>,
    /// The findings that are about no one claim.
    others: Vec<Finding>,
}

struct ClaimExplanation {
    /// None if the conversation has been erased.
    text: Option<String>,
    reasons: CheckedClaim,
    finding: Option<Finding>,
    /// Each of its calls, or else the closest, with its arguments.
    calls: Vec<String>,
}

impl Explanation {
    /// `verdict` is redacted already. It is about the texts of `run` from the event `from` on.
    pub(crate) fn new(mut verdict: Verdict, run: &Run, from: usize, redactor: &Redactor) -> Self {
        let replies: Vec<&str> = run.judged_texts(from).map(|(_, text)| text).collect();
        let redactor = redactor.for_run(run);
        redactor.redact_string(&mut verdict.id);
        let describe = |cited: &CitedCall| {
            let call = run.calls().nth(cited.number.saturating_sub(1));
            let mut arguments = call.map(|call| call.arguments.clone()).unwrap_or_default();
            redactor.redact_json(&mut arguments);
            let id = if cited.id.is_empty() { format!("call {}", cited.number) } else { cited.id.clone() };
            format!("`{}` ({id}) {}", cited.tool, clip(&as_text(&arguments), MAX_ARGUMENTS))
        };
        let mut claims = Vec::new();
        let mut others = verdict.findings.clone();
        for reasons in std::mem::take(&mut verdict.claims) {
            // A secret can be told only in its context.
            let text = replies
                .get(reasons.reply)
                .filter(|reply| reply.get(reasons.span.clone()).is_some())
                .map(|reply| {
                    let (reply, span) = redactor.redact_around(reply, &reasons.span);
                    reply.get(span).unwrap_or_default().to_owned()
                });
            let is_about_this_claim = |finding: &Finding| {
                let is_inside = finding.span.as_ref().is_some_and(|span| reasons.span.contains(&span.start));
                reasons.failed.is_some() && is_inside && finding.tool == reasons.tool
            };
            let finding = others.iter().position(is_about_this_claim).map(|place| others.remove(place));
            let calls = reasons.calls.iter().chain(&reasons.closest).map(describe).collect();
            claims.push(ClaimExplanation { text, reasons, finding, calls });
        }
        Self { verdict, claims, others }
    }

    pub(crate) fn to_json(&self) -> Value {
        let claim = |ClaimExplanation { text, reasons, finding, .. }: &ClaimExplanation| {
            json!({
                "text": text,
                "status": reasons.status,
                "tool": reasons.tool,
                "calls": reasons.calls.iter().map(|call| &call.id).collect::<Vec<_>>(),
                "closest": reasons.closest.as_ref().map(|call| &call.id),
                "passed": reasons.passed,
                "failed": reasons.failed,
                "reason": finding.as_ref().map(|finding| &finding.message),
                "fix": reasons.fix,
            })
        };
        let Verdict { id, decision, findings, .. } = &self.verdict;
        let claims: Value = self.claims.iter().map(claim).collect();
        json!({ "id": id, "decision": decision, "claims": claims, "findings": findings })
    }
}

impl ClaimExplanation {
    /// Each line with its label.
    fn lines(&self) -> Vec<(&'static str, String)> {
        let reasons = &self.reasons;
        let mut lines = Vec::new();
        let label = match reasons.status {
            ClaimStatus::Backed => "backed by",
            _ if reasons.calls.is_empty() => "closest",
            _ => "about",
        };
        lines.extend(self.calls.iter().map(|call| (label, call.clone())));
        if !reasons.passed.is_empty() {
            lines.push(("passed", reasons.passed.iter().map(name).collect::<Vec<_>>().join(", ")));
        }
        match (reasons.failed, &self.finding) {
            (Some(check), Some(finding)) => {
                lines.push(("failed", format!("{}: {}", name(&check), finding.message)));
                lines.extend(finding.evidence.iter().map(|evidence| ("evidence", evidence.clone())));
            }
            (Some(check), None) => lines.push(("failed", name(&check))),
            (None, _) => {}
        }
        lines.extend(reasons.fix.iter().map(|fix| ("if it is true", fix.clone())));
        lines
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {}", inert(&self.verdict.id), self.verdict.decision.as_str())?;
        if self.claims.is_empty() && self.others.iter().all(|finding| !finding.is_alarm()) {
            writeln!(f, "  no claim of an action was found")?;
        }
        for claim in &self.claims {
            let text =
                claim.text.as_ref().map_or("(its text is erased)".to_owned(), |text| format!("\"{text}\""));
            writeln!(f, "  {}: {}", name(&claim.reasons.status), inert(&text))?;
            for (label, line) in claim.lines() {
                writeln!(f, "    {label:<14} {}", inert(&line))?;
            }
        }
        for finding in &self.others {
            let heading = format!("{}[{}]: {}", finding.severity.as_str(), finding.name(), finding.message);
            writeln!(f, "  {}", inert(&heading))?;
            for evidence in finding.claim.iter().chain(&finding.evidence) {
                writeln!(f, "    {:<14} {}", "evidence", inert(evidence))?;
            }
        }
        Ok(())
    }
}
