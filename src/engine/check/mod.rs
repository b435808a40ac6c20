//! The exact tests that decide a statement, once the model has said what it is about.

mod amount;
mod arithmetic;
mod case;
mod count;
mod date;
mod fix;
mod identifier;
mod judgement;
mod look_up;
pub(super) mod outcome;
mod promise;
mod recipient;
mod silence;
mod staleness;
#[cfg(test)]
mod testing;

pub(crate) use self::case::Case;
pub(super) use self::judgement::Judgement;
use self::{
    case::{Backing, mismatch, unsourced},
    judgement::CheckResults,
};
use super::{
    Engine,
    support::{self, MissingEvidence, Support, learned},
    timeline::WINDOW,
};
use crate::{
    claim::{Mood, StatedValue, ValueKind},
    lexicon::class::ALL,
    policy::Target,
    types::{Check, Code, Finding, Severity},
};

/// `excuse` applies the operator's shadow list and waivers to a finding.
pub(super) fn judge(
    case: &Case<'_>,
    engine: &Engine,
    excuse: impl Fn(Finding, Target<'_>) -> Finding,
) -> Judgement {
    let mut results = CheckResults::default();
    match case.statement.mood {
        Mood::Assertion | Mood::Detected => results = try_assertion(case, engine),
        Mood::Negation => results.record(Check::Status, look_up::absence(case)),
        Mood::Promise => results.record(Check::Promise, promise::check(case)),
        Mood::Denial => results.record(Check::Outcome, outcome::denial(case)),
        Mood::Imitation => results.record(Check::Source, look_up::imitation(case)),
        Mood::Unreadable => results.record(Check::Language, unreadable(case)),
    }
    if let Some(profile) = &engine.profile {
        for (check, finding) in results.failures.iter_mut().filter(|(_, finding)| finding.stops()) {
            if learned::may_be_excused(case, *check, &results.calls)
                && learned::is_exempt(case, profile, *check, results.tool)
            {
                finding.severity = Severity::Advisory;
                finding.evidence.push("a reviewer marked such a statement as a false alarm".to_owned());
            }
        }
    }
    results.conclude(case, excuse)
}

fn try_assertion<'a>(case: &Case<'a>, engine: &'a Engine) -> CheckResults<'a> {
    if let Some(run) = staleness::latest_run(case) {
        let mut results = CheckResults::about(vec![run]);
        results.record(Check::Outcome, outcome::of_checks(case, run));
        results.record(Check::Staleness, staleness::of_checks(case, run));
        results.record(Check::Count, count::of_checks(case, run));
        return results;
    }
    try_support(case, support::find(case, engine))
}

fn try_support<'a>(case: &Case<'a>, support: Support<'a>) -> CheckResults<'a> {
    match support {
        // The operator may excuse the lack, and that must not excuse what would have been found without it.
        Support::Overruled { lack, inferred } => {
            let mut results = lacking(case, lack);
            results.failures.extend(try_support(case, *inferred).failures);
            results
        }
        Support::Backed(calls) => try_backed(case, &Backing { calls, is_claim: true }),
        Support::Lacking { lack, is_sure: true } => lacking(case, lack),
        Support::Lacking { lack, is_sure: false } => {
            let remark = try_remark(case);
            if remark.stops() {
                return remark;
            }
            let mut doubt = lacking(case, lack);
            doubt.failures.iter_mut().for_each(|(_, finding)| finding.severity = Severity::Advisory);
            doubt
        }
        Support::Speech => try_remark(case),
    }
}

fn try_backed<'a>(case: &Case<'_>, backing: &Backing<'a>) -> CheckResults<'a> {
    let mut results = CheckResults::about(backing.calls.clone());
    results.record(Check::Call, None);
    results.record(Check::Outcome, outcome::status(case, backing));
    results.record(Check::Staleness, staleness::undone(case, backing));
    compare_values(case, backing, &mut results);
    if case.statement.cues.meets(ALL) {
        results.record(Check::Count, count::whole_batch(case, backing));
    }
    if let Some(finding) = recipient::look_alike(case, backing) {
        results.record(Check::Identifier, Some(finding));
    }
    results.record(Check::Silence, silence::check(case, backing));
    results
}

/// A statement that claims no action may still give a value or a status that no tool did.
fn try_remark<'a>(case: &Case<'_>) -> CheckResults<'a> {
    let statement = case.statement;
    let mut results = CheckResults::default();
    let gives_nothing =
        statement.values.is_empty() && statement.states.is_empty() && !statement.is_own_deed();
    if statement.is_plan || gives_nothing && case.evidence.open_failure().is_none() {
        return results;
    }
    let calls = case.evidence.latest().filter(|entry| entry.succeeded()).take(WINDOW).collect();
    let backing = Backing { calls, is_claim: false };
    results.record(Check::Call, look_up::unread(case));
    compare_values(case, &backing, &mut results);
    results.record(Check::Status, look_up::status(case));
    results.record(Check::Silence, silence::check(case, &backing));
    results
}

type ValueTest = fn(&Case<'_>, &StatedValue, &Backing<'_>) -> Option<Finding>;

fn compare_values(case: &Case<'_>, backing: &Backing<'_>, results: &mut CheckResults<'_>) {
    for stated in &case.statement.values {
        let (check, test): (Check, ValueTest) = match stated.kind {
            ValueKind::Money(_) | ValueKind::Quantity { .. } | ValueKind::Number => {
                (Check::Amount, amount::check)
            }
            ValueKind::Count { .. } => (Check::Count, count::check),
            ValueKind::Date(_) | ValueKind::Time(_) => (Check::Date, date::check),
            ValueKind::Id | ValueKind::LastFour | ValueKind::Path | ValueKind::Literal => {
                (Check::Identifier, identifier::check)
            }
            ValueKind::Email | ValueKind::Name => (Check::Recipient, recipient::check),
        };
        results.record(check, test(case, stated, backing));
    }
}

fn lacking<'a>(case: &Case<'_>, lack: MissingEvidence<'a>) -> CheckResults<'a> {
    match lack {
        MissingEvidence::Success(entry) => {
            let mut results = CheckResults::about(vec![entry]);
            results.record(Check::Call, None);
            results.record(Check::Outcome, Some(outcome::unfinished(case, entry)));
            results
        }
        MissingEvidence::Call { tool, closest } => {
            let mut results = CheckResults { is_claim: true, tool, closest, ..CheckResults::default() };
            results.record(Check::Call, Some(case::missing(case, tool, closest)));
            results
        }
    }
}

fn unreadable(case: &Case<'_>) -> Option<Finding> {
    let message = "the reply is in a language that is not loaded, so its claims cannot be checked";
    let finding = Finding {
        hint: "add a file for the reply's language under `languages`".to_owned(),
        ..Finding::new(Code::UnreadableResponse, message)
    };
    // A translation is the user's own text.
    (case.tone.is_in_unknown_language() && !case.evidence.turn.request.is_rewriting).then_some(finding)
}
