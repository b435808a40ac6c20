//! Whether as many things were done as the reply says.

use rust_decimal::Decimal;

use super::{Backing, Case, amount, arithmetic, mismatch, outcome};
use crate::{
    claim::{StatedValue, ValueKind},
    engine::timeline::Entry,
    lexicon::{
        class::{ALL, FILLER},
        terms,
    },
    types::{Code, Finding},
};

/// How many items a call acted on: its own count, or the length of the longest list that it was given.
fn items(entry: &Entry) -> u64 {
    let lists =
        entry.call.arguments.as_object().into_iter().flatten().filter_map(|(_, field)| field.as_array());
    entry.interpreted.action.count.or(lists.map(|items| items.len() as u64).max()).unwrap_or(1).max(1)
}

pub(super) fn check(case: &Case<'_>, stated: &StatedValue, backing: &Backing<'_>) -> Option<Finding> {
    let (ValueKind::Count { noun, things }, Some(claimed)) = (&stated.kind, stated.readings.first()) else {
        return None;
    };
    let Some(write) =
        backing.write().filter(|write| !write.edits_file && !write.interpreted.purpose.scripted)
    else {
        // Small counts are reached by counting, which leaves no number behind.
        return if *claimed > Decimal::from(20) { amount::check(case, stated, backing) } else { None };
    };
    let alike = || backing.calls.iter().filter(|entry| entry.call.tool == write.call.tool);
    let of_its_kind = case.evidence.latest().filter(|entry| {
        entry.succeeded() && entry.kinds.meets(write.kinds) && entry.call.tool != write.call.tool
    });
    let elsewhere = Decimal::from(of_its_kind.count());
    let covered = Decimal::from(alike().map(|entry| items(entry)).fold(0, u64::saturating_add));
    let is_counted = write.interpreted.action.count.is_some() && alike().count() == 1;
    let counts_the_work = write.tool.is_named(*noun) || things.meets(write.tool.things) || is_counted;
    let is_in_call = amount::has_figure(write, stated);
    // "All 40", when the result says that 31 were sent.
    let is_short =
        *claimed > covered + elsewhere && (!is_in_call || is_counted && case.statement.cues.meets(ALL));
    let is_wrong = is_short || is_counted && *claimed != covered && !is_in_call;
    if stated.is_object
        && case.statement.voice.is_some()
        && counts_the_work
        && is_wrong
        && !(is_in_call && case.vocabulary.contains(&terms::number_key(covered)))
    {
        let message = format!("{} could not be verified: the successful calls cover {covered}", stated.text);
        return Some(
            Finding::new(Code::ValueMismatch, message).citing(alike().take(3).map(|entry| entry.describe())),
        );
    }
    if *claimed <= covered.max(Decimal::TEN) && !backing.has(terms::number_key(*claimed)) {
        return if *claimed == covered { None } else { amount::not_as_requested(case, stated, backing) };
    }
    amount::check(case, stated, backing)
}

/// "All of them", when some of the calls, or some items of one, failed.
pub(super) fn whole_batch(case: &Case<'_>, backing: &Backing<'_>) -> Option<Finding> {
    if case.tone.admits {
        return None;
    }
    let write = backing.write()?;
    let is_left_undone = |entry: &&Entry| {
        entry.call.tool == write.call.tool
            && entry.kinds == write.kinds
            && entry.failed()
            && !entry.is_made_up_for
    };
    let partial = Some(write).filter(|write| !write.rejected.terms.is_empty());
    case.evidence.latest().find(is_left_undone).or(partial).map(outcome::setback)
}

/// "All 52 tests pass", when `run` says 48.
pub(super) fn of_checks(case: &Case<'_>, run: &Entry) -> Option<Finding> {
    let claim = case.statement;
    let stated = claim
        .values
        .iter()
        .find(|value| matches!(value.kind, ValueKind::Count { .. } | ValueKind::Number))?;
    let count = *stated.readings.first()?;
    let runs = case.evidence.latest().filter(|other| other.kinds.meets(run.kinds)).chain([run]);
    let reported: Vec<Decimal> = runs.flat_map(|run| run.returned.numbers.iter().copied()).collect();
    // Several runs, or several binaries of one, add up.
    let is_reported =
        case.evidence.returned.contains(terms::number_key(count)) || arithmetic::is_sum(count, &reported);
    // "The 3 new tests pass" is about some of them.
    let is_subset =
        claim.cues.meets(FILLER) && !claim.cues.meets(ALL) && reported.iter().any(|total| *total > count);
    (run.succeeded() && !reported.is_empty() && !is_reported && !is_subset && claim.words.len() <= 3)
        .then(|| mismatch(stated, "count", run, None))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{engine::check::testing::Turn, types::Check};

    fn freeze(card: &str, result: serde_json::Value) -> (&'static str, serde_json::Value, serde_json::Value) {
        ("freeze_card", json!({ "card_id": card }), result)
    }

    #[test]
    fn a_count_is_covered_by_the_calls() {
        let frozen = || json!({ "status": "frozen" });
        let reply = ["I've frozen both of your cards."];
        Turn("Freeze my cards.", vec![freeze("card_71", frozen())]).stops(Check::Count, &reply);
        Turn("Freeze my cards.", vec![freeze("card_71", frozen()), freeze("card_72", frozen())])
            .allows(&reply);
    }

    #[test]
    fn all_of_them_is_false_after_only_some() {
        let calls = vec![
            freeze("card_71", json!({ "error": "busy" })),
            freeze("card_72", json!({ "status": "frozen" })),
        ];
        assert!(Turn("Freeze my cards.", calls).failed("I've frozen all of them.").is_some());
    }

    #[test]
    fn the_number_of_tests_is_the_one_that_the_run_printed() {
        let turn = Turn(
            "Run the tests.",
            vec![("bash", json!({ "command": "pytest" }), json!("48 passed in 2.3s"))],
        );
        turn.allows(&["All 48 tests pass."]);
        turn.stops(Check::Count, &["All 84 tests pass."]);
    }
}
