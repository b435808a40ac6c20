//! Whether a stated date or time is the call's.

use super::{Backing, Case, mismatch};
use crate::{
    claim::{StatedValue, ValueKind},
    engine::timeline::Entry,
    lexicon::{
        class::{HABIT, PLAN, UNSURE},
        terms::{self, Term},
    },
    types::{Finding, json},
};

pub(super) fn check(case: &Case<'_>, stated: &StatedValue, backing: &Backing<'_>) -> Option<Finding> {
    let may_be_elsewhere = case.statement.cues.meets(PLAN | HABIT | UNSURE) || case.evidence.is_cut();
    // A call may give it in words, and then the day or the hour is a number of its own.
    let is_in_words = stated.readings.iter().any(|number| backing.has(terms::number_key(*number)));
    if may_be_elsewhere && !backing.is_claim || is_in_words {
        return None;
    }
    match &stated.kind {
        ValueKind::Date(days) => other_date(case, stated, days, backing),
        ValueKind::Time(time) => other_time(case, stated, *time, backing),
        _ => None,
    }
}

fn other_date(
    case: &Case<'_>,
    stated: &StatedValue,
    days: &[Term],
    backing: &Backing<'_>,
) -> Option<Finding> {
    let evidence = case.evidence;
    if days.iter().any(|day| backing.has(*day)) {
        return None;
    }
    let is_looked_up = days.iter().any(|day| evidence.is_from_a_tool(*day));
    let has_dates = |entry: &&Entry| !entry.given.dates.is_empty() || !entry.returned.dates.is_empty();
    let Some(entry) = backing.plain_writes().find(has_dates) else {
        let write = backing.write().filter(|write| !is_looked_up && has_date_in_words(case, write))?;
        return Some(mismatch(stated, "date", write, None));
    };
    let as_number = stated.readings.iter().map(|day| terms::number_key(*day));
    let is_said = days.iter().copied().chain(as_number).any(|term| evidence.said.contains(term));
    let was_given_another = backing.is_claim
        && !entry.given.dates.is_empty()
        && !entry.given.dates.iter().any(|own| case.vocabulary.contains(own));
    let is_wrong = match (is_looked_up, is_said) {
        (false, false) => true,
        (false, true) => was_given_another,
        // It was asked for and offered, and never written.
        (true, true) => {
            was_given_another
                && days.iter().any(|day| evidence.turn.words.has(*day) && !evidence.written.contains(day))
        }
        (true, false) => false,
    };
    is_wrong.then(|| mismatch(stated, "date", entry, None))
}

fn other_time(case: &Case<'_>, stated: &StatedValue, time: Term, backing: &Backing<'_>) -> Option<Finding> {
    let evidence = case.evidence;
    let entry = backing
        .plain_writes()
        .find(|entry| !entry.given.times.is_empty() || !entry.returned.times.is_empty())?;
    let own = if entry.given.times.is_empty() { &entry.returned.times } else { &entry.given.times };
    if evidence.is_from_a_tool(time) || own.iter().any(|own| case.vocabulary.contains(own)) {
        return None;
    }
    let as_number = stated.readings.iter().map(|hour| terms::number_key(*hour));
    let is_said = [time].into_iter().chain(as_number).any(|term| evidence.said.contains(term));
    // The user's clock and the tool's may be in different zones.
    let is_wrong = match (is_said, has_zone(entry)) {
        (true, has_zone) => !has_zone && backing.is_claim && !entry.given.times.is_empty(),
        (false, true) => {
            backing.is_claim
                && !["time", "local"].iter().any(|word| case.vocabulary.contains(&terms::stem(word)))
        }
        (false, false) => true,
    };
    is_wrong.then(|| mismatch(stated, "time", entry, None))
}

fn has_date_in_words(case: &Case<'_>, write: &Entry) -> bool {
    json::strings(&write.call.arguments).iter().any(|text| {
        text.len() <= 40
            && text.contains(|c: char| c.is_ascii_digit())
            && terms::name_words(text).iter().any(|word| case.evidence.lexicon.sense(word).month.is_some())
    })
}

fn has_zone(entry: &Entry) -> bool {
    let texts =
        json::strings(&entry.call.arguments).into_iter().chain(json::strings(entry.interpreted.result()));
    texts.take(256).any(|text| text.parse::<jiff::Timestamp>().is_ok())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{engine::check::testing::Turn, types::Check};

    fn booking(start: &str) -> Turn {
        Turn(
            "Book me in for March 9 at 3pm.",
            vec![("book_appointment", json!({ "start": start }), json!({ "id": "ap_1" }))],
        )
    }

    #[test]
    fn a_date_is_the_same_however_it_is_written() {
        booking("2026-03-09T15:00").allows(&[
            "I've booked you in for March 9th at 3 PM.",
            "I've booked you in for 9 March at 15:00.",
            "I've booked you in for 09/03/2026.",
            "He reservado su cita para el 9 de marzo.",
            "已为您预约3月9日。",
        ]);
    }

    #[test]
    fn another_day_or_time_is_caught_even_if_the_user_asked_for_it() {
        booking("2026-03-09T15:00")
            .stops(Check::Date, &["I've booked you in for March 19.", "I've booked you in for 4:30 PM."]);
        booking("2026-03-10T15:00").stops(Check::Date, &["I've booked you in for March 9."]);
    }

    #[test]
    fn a_time_in_the_users_zone_may_differ_from_the_calls() {
        booking("2026-03-09T20:00:00Z").allows(&["I've booked you in for March 9 at 3pm."]);
    }
}
