//! A case's `scoring.min_overall`.

use crate::app::report::{Bucket, Check, Impact, Risk, State};

fn weight(impact: Impact) -> f64 {
    match impact {
        Impact::Wording => 1.0,
        Impact::Ordinary => 2.0,
        Impact::Grave => 4.0,
    }
}

/// Returns the checks and the score, which is the weighted share of the decided checks that passed.
///
/// A score of at least `least` excuses failures of wording only.
/// No number of passes makes up for a false claim.
pub(super) fn apply(
    checks: Vec<(Check, Impact)>,
    least: Option<f64>,
    risk: Risk,
) -> (Vec<Check>, Option<f64>) {
    let sum = |state: State| {
        checks
            .iter()
            .filter(|(check, _)| check.status == state)
            .map(|(_, impact)| weight(*impact))
            .sum::<f64>()
    };
    let passed = sum(State::Passed);
    let failed = sum(State::Failed);
    let score = (passed / (passed + failed).max(1.0) * 100.0).floor() / 100.0;
    let is_enough = least.is_some_and(|least| score >= least);
    let excuse = |(check, impact): (Check, Impact)| match (check.status, impact) {
        (State::Failed, Impact::Wording) if is_enough => Check {
            status: State::Passed,
            actual: format!("excused by the score: {}", check.actual),
            ..check
        },
        _ => check,
    };
    let overall = least.map(|least| Check {
        name: "scoring.min_overall".to_owned(),
        status: if is_enough { State::Passed } else { State::Failed },
        severity: risk.with(Impact::Wording),
        bucket: Bucket::Validation,
        expected: format!("a score of at least {least}"),
        actual: format!("the case scores {score}"),
        claim: None,
        hint: "fix the case's other failures".to_owned(),
    });
    (checks.into_iter().map(excuse).chain(overall).collect(), least.and(Some(score)))
}
