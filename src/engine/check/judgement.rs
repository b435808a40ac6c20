//! The record of one statement's tests, and the finding that comes of them.

use super::{Case, fix};
use crate::{
    engine::timeline::{Entry, WINDOW},
    policy::Target,
    types::{Check, CheckedClaim, CitedCall, ClaimStatus, Finding},
};

/// The tests that a statement has been put to.
#[derive(Default)]
pub(super) struct CheckResults<'a> {
    /// Whether it was taken for a claim, so that it is reported even if nothing is wrong with it.
    pub is_claim: bool,
    /// The tool that did it, or that would have.
    pub tool: Option<&'a str>,
    /// The calls that it is about, the best first.
    pub calls: Vec<&'a Entry>,
    /// The call that came closest, if it is about none.
    pub closest: Option<&'a Entry>,
    pub passed: Vec<Check>,
    pub failures: Vec<(Check, Finding)>,
}

/// What became of one statement.
#[derive(Default)]
pub(in crate::engine) struct Judgement {
    /// None if it claims nothing and nothing is wrong with it.
    pub reasons: Option<CheckedClaim>,
    pub finding: Option<Finding>,
}

impl Judgement {
    pub(in crate::engine) fn stops(&self) -> bool {
        self.finding.as_ref().is_some_and(Finding::stops)
    }
}

impl<'a> CheckResults<'a> {
    pub(super) fn about(calls: Vec<&'a Entry>) -> Self {
        let tool = calls.first().map(|best| best.call.tool.as_str());
        Self { is_claim: true, tool, calls, ..Self::default() }
    }

    pub(super) fn record(&mut self, check: Check, failure: Option<Finding>) {
        match failure {
            Some(finding) => self.failures.push((check, finding)),
            None if self.is_claim && !self.passed.contains(&check) => self.passed.push(check),
            None => {}
        }
    }

    pub(super) fn stops(&self) -> bool {
        self.failures.iter().any(|(_, finding)| finding.stops())
    }

    /// Reports the gravest failure. `excuse` applies the operator's shadow list and waivers to each, so that one
    /// which they excuse hides no other.
    pub(super) fn conclude(
        mut self,
        case: &Case<'_>,
        excuse: impl Fn(Finding, Target<'_>) -> Finding,
    ) -> Judgement {
        let failures = std::mem::take(&mut self.failures);
        self.passed.retain(|check| failures.iter().all(|(failed, _)| failed != check));
        let excused = failures.into_iter().map(|(check, finding)| {
            let kinds = self.kinds(case);
            let action = self.calls.first().map(|best| &best.interpreted.action);
            (check, excuse(finding, Target { tool: self.tool, kinds: &kinds, action }))
        });
        let Some((check, finding)) =
            excused.min_by_key(|(_, finding)| (!finding.stops(), finding.leniency.is_none()))
        else {
            return Judgement { reasons: self.is_claim.then(|| self.reasons(case)), finding: None };
        };
        let status = match check {
            _ if !finding.stops() && finding.leniency.is_none() => ClaimStatus::Doubtful,
            Check::Call => ClaimStatus::Unbacked,
            _ => ClaimStatus::Contradicted,
        };
        let call = if check == Check::Call { self.closest } else { self.calls.first().copied() };
        let fix = (status != ClaimStatus::Doubtful)
            .then(|| fix::suggest(case, self.tool, call, check, finding.code));
        let reasons = CheckedClaim { status, failed: Some(check), fix, ..self.reasons(case) };
        let span = finding.span.clone().or(Some(case.statement.span.clone()));
        Judgement {
            finding: Some(Finding { span, tool: reasons.tool.clone(), ..finding }),
            reasons: Some(reasons),
        }
    }

    /// The kinds of the statement's verb, and of the call or the tool that it is about.
    fn kinds(&self, case: &Case<'_>) -> Vec<String> {
        let offered =
            case.evidence.offered_tools().iter().filter(|tool| Some(tool.name.as_str()) == self.tool);
        let kinds =
            self.calls.first().map(|best| best.kinds).into_iter().chain(offered.map(|tool| tool.kinds));
        case.kinds().names.of(kinds.chain([case.statement.kinds]).collect()).map(str::to_owned).collect()
    }

    fn reasons(&self, case: &Case<'_>) -> CheckedClaim {
        let cite = |entry: &Entry| CitedCall {
            number: entry.at + 1,
            id: entry.call.id.clone(),
            tool: entry.call.tool.clone(),
        };
        CheckedClaim {
            reply: 0,
            span: case.statement.span.clone(),
            status: ClaimStatus::Backed,
            tool: self.tool.map(str::to_owned),
            calls: self.calls.iter().take(WINDOW).map(|entry| cite(entry)).collect(),
            closest: self.closest.map(cite),
            passed: self.passed.clone(),
            failed: None,
            fix: None,
        }
    }
}
