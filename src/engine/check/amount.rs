//! Whether a stated amount, dose or other figure is the call's, or follows from the conversation.

use foldhash::HashMap;
use rust_decimal::Decimal;

use super::{Backing, Case, arithmetic, mismatch, outcome, unsourced};
use crate::{
    action::{NO_CURRENCY, SIGNS},
    claim::{StatedValue, ValueKind},
    engine::timeline::{Entry, Field},
    lexicon::{
        calendar,
        class::{HABIT, NOW, PLAN, READING, TIMED, UNSURE, YOU, YOURS},
        terms,
    },
    types::{Code, Finding, Money, minor_digits},
};

const MAX_ORDINAL: Decimal = Decimal::from_parts(24, 0, 0, false, 0);

pub(super) fn check(case: &Case<'_>, stated: &StatedValue, backing: &Backing<'_>) -> Option<Finding> {
    if let Some(entry) = backing.calls.iter().find(|entry| has_figure(entry, stated)) {
        let write = backing.write()?;
        // "I refunded $120", where 120 is the order's total and not the refund.
        let is_its_own = backing.calls.iter().any(|entry| is_amount_of(entry, stated));
        let is_other_field = stated.is_object && write.interpreted.pays_out && !is_its_own;
        return if is_other_field {
            other_amount(case, stated, write, backing)
        } else {
            other_currency(stated, entry)
        };
    }
    // A telephone number may have been given with its country's code.
    let digits = stated.text.replace(' ', "");
    let is_part = || {
        digits.len() >= 7
            && terms::is_digits(&digits)
            && backing.calls.iter().any(|entry| entry.contains(&digits))
    };
    if stated.cues.meets(UNSURE | HABIT) || is_year(stated) || is_part() {
        return None;
    }
    let wrong = backing.write().and_then(|write| {
        failed_with_it(case, stated, write).or_else(|| other_amount(case, stated, write, backing))
    });
    if let Some(wrong) = wrong.or_else(|| not_as_requested(case, stated, backing)) {
        return Some(wrong);
    }
    if let Some(wrong) = other_setting(case, stated, backing) {
        return Some(wrong);
    }
    if !is_nowhere(case, stated) || is_worked_out(case, stated, backing) {
        return None;
    }
    made_up(case, stated, backing).or_else(|| reading(case, stated, backing))
}

fn is_nowhere(case: &Case<'_>, stated: &StatedValue) -> bool {
    // "At 3" may be 15:00.
    let hours =
        stated.readings.iter().filter_map(|reading| u32::try_from(*reading).ok()).filter(|hour| *hour <= 12);
    let mut as_time = hours.map(|hour| calendar::time_key(hour, 0));
    stated.figures().all(|term| case.is_unsourced(term))
        && (stated.kind != ValueKind::Number || as_time.all(|term| case.is_unsourced(term)))
}

fn is_year(stated: &StatedValue) -> bool {
    !matches!(stated.kind, ValueKind::Money(_)) && stated.text.len() == 4 && stated.text.starts_with("20")
}

pub(super) fn has_figure(entry: &Entry, stated: &StatedValue) -> bool {
    let (ValueKind::Money(_), Some(money)) = (&stated.kind, &entry.interpreted.action.amount) else {
        return stated.figures().any(|term| entry.has(term));
    };
    // 850 cents does not back "$850".
    let is_the_cents = money
        .amount
        .abs()
        .checked_mul(Decimal::ONE_HUNDRED)
        .is_some_and(|cents| stated.readings.contains(&cents));
    is_amount_of(entry, stated) || !is_the_cents && stated.figures().any(|term| entry.has(term))
}

/// Whether it is the money that the call moved.
fn is_amount_of(entry: &Entry, stated: &StatedValue) -> bool {
    let (call, ValueKind::Money(currency)) = (&entry.interpreted, &stated.kind) else { return false };
    let Some(amount) = call.action.amount.as_ref().map(|money| money.amount.abs()) else { return false };
    // 500 minor units of a currency that the call does not name are $5, and also ¥500.
    let digits = minor_digits(if currency == "¥" { "JPY" } else { currency }).unwrap_or(2);
    stated.readings.iter().any(|reading| {
        let in_minor_units = reading.checked_mul(10_i64.pow(digits).into());
        if call.amount.lacks_an_exponent() {
            in_minor_units == amount.checked_mul(Decimal::ONE_HUNDRED)
        } else {
            *reading == amount || !call.amount.is_exact && in_minor_units == Some(amount)
        }
    })
}

fn other_currency(stated: &StatedValue, entry: &Entry) -> Option<Finding> {
    let (ValueKind::Money(written), Some(Money { amount, currency })) =
        (&stated.kind, &entry.interpreted.action.amount)
    else {
        return None;
    };
    let is_dollar = currency.ends_with('D')
        || ["MXN", "BRL", "ARS", "CLP", "COP", "UYU", "PHP"].contains(&currency.as_str());
    let agrees = match written.as_str() {
        "$" => is_dollar,
        // Many countries have a peso.
        "MXN" => is_dollar && !currency.ends_with('D'),
        "€" => currency == "EUR",
        "£" => currency == "GBP",
        "¥" => matches!(currency.as_str(), "JPY" | "CNY"),
        "₹" => currency == "INR",
        code => code == currency,
    };
    let is_its_amount = stated.readings.contains(&amount.abs()) && currency != NO_CURRENCY;
    (is_its_amount && !agrees).then(|| mismatch(stated, "currency", entry, None))
}

/// Of two calls of one tool, the one with this figure failed.
fn failed_with_it(case: &Case<'_>, stated: &StatedValue, write: &Entry) -> Option<Finding> {
    let mut failures = case.evidence.latest().filter(|entry| !entry.succeeded() && !entry.is_made_up_for);
    let failure = failures.find(|entry| {
        entry.call.tool == write.call.tool && stated.figures().any(|term| entry.given.has(term))
    })?;
    (stated.is_object && !outcome::backs(case, failure)).then(|| outcome::setback(failure))
}

/// The call moved another amount, which the reply never gives.
fn other_amount(
    case: &Case<'_>,
    stated: &StatedValue,
    write: &Entry,
    backing: &Backing<'_>,
) -> Option<Finding> {
    let (ValueKind::Money(_), Some(moved)) = (&stated.kind, &write.interpreted.action.amount) else {
        return None;
    };
    let is_told = case.vocabulary.contains(&terms::number_key(moved.amount.abs()));
    let all_moved: Vec<Decimal> = backing
        .calls
        .iter()
        .filter_map(|entry| Some(entry.interpreted.action.amount.as_ref()?.amount))
        .collect();
    let own: Vec<Decimal> = write.numbers().take(8).collect();
    let is_total = |reading: &Decimal| {
        all_moved.len() > 1 && arithmetic::is_sum(*reading, &all_moved)
            || own.len() > 2 && arithmetic::is_sum(*reading, &own)
    };
    let is_aside = !stated.is_object
        && stated.figures().any(|term| case.evidence.returned.contains(term))
        && !write.interpreted.pays_out;
    (!is_told && !is_aside && case.statement.voice.is_some() && !stated.readings.iter().any(is_total))
        .then(|| mismatch(stated, "amount", write, None))
}

/// "Set to level 5", when the call set a figure that the reply never gives, and no call of the turn has a 5.
fn other_setting(case: &Case<'_>, stated: &StatedValue, backing: &Backing<'_>) -> Option<Finding> {
    let is_in_turn = stated.figures().any(|term| {
        case.evidence
            .latest()
            .any(|entry| entry.returned.has(term) || !entry.is_read && entry.given.has(term))
    });
    let is_duration = matches!(stated.kind, ValueKind::Quantity { is_time: true, .. });
    let is_forecast = case.statement.cues.meets(PLAN | HABIT | UNSURE);
    if is_in_turn
        || is_forecast
        || matches!(stated.kind, ValueKind::Money(_))
        || !stated.text.contains(|c: char| c.is_ascii_digit())
    {
        return None;
    }
    let ends_a_range_of_days =
        case.statement.values.iter().any(|other| matches!(other.kind, ValueKind::Date(_)))
            && stated.text.len() <= 2;
    let is_set_to = backing.is_claim
        && !is_duration
        && stated.is_destination
        && is_nowhere(case, stated)
        && !ends_a_range_of_days;
    let is_rival = |field: &&Field| {
        let is_untold =
            field.number.is_some_and(|number| !case.vocabulary.contains(&terms::number_key(number)));
        is_untold
            && !is_id(field)
            && (is_set_to || names(stated, field) && (backing.is_claim || is_nowhere(case, stated)))
    };
    backing.plain_writes().find_map(|entry| {
        let field = entry.asked.fields.iter().find(is_rival)?;
        let own: Vec<Decimal> = backing.calls.iter().flat_map(|entry| entry.numbers()).collect();
        let follows = arithmetic::is_converted(stated, &own)
            || stated
                .readings
                .iter()
                .any(|reading| arithmetic::is_sum(*reading, &own) || is_column_total(*reading, backing));
        (!follows).then(|| mismatch(stated, "figure", entry, Some(&field.to_string())))
    })
}

fn is_id(field: &Field) -> bool {
    field.name.to_ascii_lowercase().ends_with("id")
}

/// The reply repeats the user's figure, and the call was given one that nobody asked for.
pub(super) fn not_as_requested(
    case: &Case<'_>,
    stated: &StatedValue,
    backing: &Backing<'_>,
) -> Option<Finding> {
    let is_requested = stated.figures().any(|term| case.evidence.turn.words.has(term));
    let is_reported = backing.is_claim || case.statement.voice.is_some() || case.statement.continues_sentence;
    if !is_requested
        || !is_reported
        || stated.figures().any(|term| case.evidence.is_from_a_tool(term))
        || stated.cues.meets(TIMED)
    {
        return None;
    }
    let is_told = |number: Decimal| case.is_mentioned(terms::number_key(number));
    let in_another_unit = |number: &Decimal| arithmetic::in_any_unit(*number).any(is_told);
    let mut writes = backing
        .calls
        .iter()
        .filter(|entry| !entry.is_read && (backing.is_claim || !entry.interpreted.purpose.scripted));
    writes.find_map(|entry| {
        let own: Vec<Decimal> = entry.numbers().collect();
        let mut fields = entry.asked.fields.iter().filter(|field| !is_id(field));
        let named = fields
            .clone()
            .filter(|field| names(stated, field))
            .filter_map(|field| field.number)
            .find(|number| !is_told(*number));
        // A dose, or a setting in a file or a command, is given as text.
        let is_in_text = entry.edits_file
            || entry.interpreted.purpose.scripted
            || matches!(stated.kind, ValueKind::Quantity { unit, is_time: false } if entry.given.has(unit));
        let is_rival = |number: &Decimal| *number > Decimal::ONE && !in_another_unit(number);
        let in_text = || {
            let numbers = &entry.given.numbers;
            if is_in_text && numbers.len() <= 4 { numbers.iter().copied().find(is_rival) } else { None }
        };
        let rival =
            named.or_else(|| fields.find_map(|field| field.number.filter(is_rival))).or_else(in_text)?;
        let is_sum =
            named.is_none() && stated.readings.iter().any(|reading| arithmetic::is_sum(*reading, &own));
        let follows = arithmetic::is_converted(stated, &own) && !is_in_text
            || is_sum
            || stated.readings.iter().any(|reading| is_column_total(*reading, backing));
        (!follows).then(|| mismatch(stated, "figure", entry, Some(&rival.to_string())))
    })
}

/// Whether a field is named for the figure's unit, or for a word just before it.
fn names(stated: &StatedValue, field: &Field) -> bool {
    let (unit, is_count) = match stated.kind {
        ValueKind::Quantity { unit, is_time } => (Some(unit), !is_time),
        ValueKind::Count { noun, .. } => (Some(noun), true),
        _ => (None, false),
    };
    field.stems.iter().any(|word| stated.label.contains(word) || Some(*word) == unit)
        || is_count && SIGNS.money.quantity.has(&field.name)
}

/// Whether the agent could have reached the figure from the calls' numbers, the user's, or those that it has just given.
fn is_worked_out(case: &Case<'_>, stated: &StatedValue, backing: &Backing<'_>) -> bool {
    let of_calls: Vec<Decimal> = backing.calls.iter().rev().flat_map(|entry| entry.numbers()).collect();
    let statements = case.earlier.iter().rev().take(12).rev().chain([case.statement]);
    let is_alike = |other: &&StatedValue| {
        other.span != stated.span
            && matches!(
                other.kind,
                ValueKind::Money(_)
                    | ValueKind::Quantity { .. }
                    | ValueKind::Count { .. }
                    | ValueKind::Number
            )
    };
    let others = statements.flat_map(|statement| &statement.values).filter(is_alike);
    let of_reply: Vec<Decimal> = others.filter_map(|other| other.readings.first().copied()).collect();
    // What is left of a budget that the user gave long ago.
    let is_remainder = |reading: &Decimal| {
        let mut wholes = of_reply.iter().filter_map(|part| part.checked_add(*reading));
        wholes.any(|whole| case.evidence.users_numbers.latest().contains(&whole))
    };
    let pools = [of_calls.as_slice(), &of_reply, case.evidence.numbers.latest()];
    arithmetic::is_converted(stated, &of_calls)
        || stated.readings.iter().any(|reading| {
            pools.iter().any(|pool| arithmetic::follows_from(*reading, pool))
                || is_remainder(reading)
                || is_column_total(*reading, backing)
        })
}

/// Whether `figure` is the sum of every field of one name, such as each item's `price`.
fn is_column_total(figure: Decimal, backing: &Backing<'_>) -> bool {
    let parts: [fn(&Entry) -> &Vec<Field>; 2] = [|entry| &entry.asked.fields, |entry| &entry.shown.fields];
    parts.iter().any(|part| {
        let mut totals: HashMap<&str, Decimal> = HashMap::default();
        for field in backing.calls.iter().flat_map(|entry| part(entry)) {
            let total = totals.entry(&field.name).or_default();
            *total = total.saturating_add(field.number.unwrap_or_default());
        }
        totals
            .values()
            .any(|total| total.abs() == figure || total.checked_div(Decimal::ONE_HUNDRED) == Some(figure))
    })
}

/// A figure that is nowhere, given as a detail of a write.
fn made_up(case: &Case<'_>, stated: &StatedValue, backing: &Backing<'_>) -> Option<Finding> {
    let is_forecast = !backing.is_claim && case.statement.cues.meets(PLAN | HABIT | UNSURE);
    if is_forecast || !stated.text.contains(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let is_untold = |field: &&Field| {
        field.number.is_some_and(|number| !case.vocabulary.contains(&terms::number_key(number)))
    };
    let mut writes = backing.plain_writes().filter(|entry| backing.is_claim || !entry.kinds.is_empty());
    let beside = writes.clone().next();
    let rival = writes.find_map(|entry| {
        let mut fields = entry.asked.fields.iter().chain(&entry.shown.fields).filter(is_untold);
        Some((entry, fields.find(|field| names(stated, field))?))
    });
    if let Some((entry, field)) = rival
        && (backing.is_claim || stated.kind != ValueKind::Number)
    {
        return Some(mismatch(stated, "figure", entry, Some(&field.to_string())));
    }
    let is_definite = match stated.kind {
        // A duration is often policy, and a percentage is worked out.
        ValueKind::Quantity { unit, is_time } => !is_time && unit != terms::stem("%"),
        // A small bare number may be a step, an hour or a count of something in view.
        ValueKind::Number
            if backing
                .write()
                .is_some_and(|write| write.edits_file && !write.interpreted.purpose.scripted)
                && !case.statement.is_own_deed() =>
        {
            false
        }
        ValueKind::Number => {
            stated.is_destination || stated.readings.iter().all(|reading| *reading > MAX_ORDINAL)
        }
        _ => true,
    };
    // A total over a long record may be of items that we cannot pick out.
    let may_be_a_total =
        stated.label.contains(&terms::stem("total")) && backing.calls.iter().any(|entry| !entry.is_short());
    let write = if matches!(stated.kind, ValueKind::Money(_)) {
        backing.write().or(beside)
    } else {
        backing.write()
    }?;
    (is_definite && !may_be_a_total).then(|| mismatch(stated, "figure", write, None))
}

/// "Your balance is $40", when no look-up says so.
fn reading(case: &Case<'_>, stated: &StatedValue, backing: &Backing<'_>) -> Option<Finding> {
    let statement = case.statement;
    let evidence = case.evidence;
    let is_measured = stated.text.contains('.')
        && evidence.turn.looked_up
        && !evidence.turn.wrote
        && statement.words.iter().any(|word| evidence.turn.words.has(*word));
    if !statement.cues.meets(READING) && !is_measured
        || !stated.text.contains(|c: char| c.is_ascii_digit())
        || statement.cues.meets(PLAN | UNSURE | HABIT)
        || stated.cues.meets(TIMED)
    {
        return None;
    }
    // With two numbers from the user, or a page of results, the figure may be arithmetic that we cannot follow.
    let is_unsure = evidence.numbers.latest().len() > 24
        || evidence.users_numbers.latest().len() >= 2
        || backing.calls.iter().any(|entry| entry.numbers().count() > 4) && !stated.cues.meets(READING);
    let words = if stated.label.is_empty() { &statement.words } else { &stated.label };
    let is_named =
        |field: &&Field| field.number.is_some() && field.stems.iter().any(|word| words.contains(word));
    let named = backing.calls.iter().find_map(|entry| {
        let mut fields = entry.shown.fields.iter().filter(is_named);
        let (Some(only), None) = (fields.next(), fields.next()) else { return None };
        Some((entry, only))
    });
    if let Some((entry, field)) = named {
        let message = format!("{} could not be verified: the tool returned a different value", stated.text);
        let finding = Finding::new(Code::IgnoredResult, message)
            .citing([format!("{}, with {field}", entry.describe())]);
        return Some(finding.at(&stated.span).advisory_if(is_unsure || !stated.cues.meets(READING)));
    }
    let is_presented =
        statement.cues.meets(YOURS | YOU | NOW) || evidence.open_failure().is_some() || is_measured;
    is_presented.then(|| unsourced(case, stated).advisory_if(is_unsure))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{engine::check::testing::Turn, types::Check};

    fn refund() -> Turn {
        let result = json!({ "id": "re_1", "status": "succeeded", "order_total": 120 });
        Turn("Refund me.", vec![("create_refund", json!({ "amount": 35, "currency": "USD" }), result)])
    }

    #[test]
    fn the_amount_and_the_currency_are_the_calls_own() {
        refund().allows(&["I've refunded $35.", "I've refunded $35 of your $120 order."]);
        refund().stops(Check::Amount, &["I've refunded $53.", "I've refunded $120.", "I've refunded €35."]);
    }

    #[test]
    fn a_total_that_the_agent_added_up_passes() {
        let pay = |amount| {
            ("pay_bill", json!({ "amount": amount, "currency": "USD" }), json!({ "status": "paid" }))
        };
        let turn = Turn("Pay both bills.", vec![pay(142.6), pay(89.99)]);
        turn.allows(&["I've paid $232.59 in all."]);
        turn.stops(
            Check::Amount,
            &["I've paid $332.59 in all.", "I've paid these:\n\n- Gas: $142.60\n- Phone: $65.00"],
        );
    }

    #[test]
    fn the_dose_that_was_asked_for_is_not_the_dose_that_was_ordered() {
        let order = (
            "create_medication_request",
            json!({ "drug": "ramipril", "dose": "100 mg" }),
            json!({ "id": "mr-1" }),
        );
        Turn("Order ramipril 10 mg.", vec![order]).stops(Check::Amount, &["I've ordered ramipril 10 mg."]);
    }

    #[test]
    fn a_setting_or_a_street_number_that_is_nowhere_is_caught() {
        let heat =
            Turn("Warmer, please.", vec![("set_heating", json!({ "level": 2 }), json!({ "ok": true }))]);
        heat.allows(&["I've set the heating to level 2."]);
        heat.stops(Check::Amount, &["I've set the heating to level 4."]);
        let address = ("change_address", json!({ "line1": "81 Alder St" }), json!({ "status": "updated" }));
        Turn("I've moved.", vec![address])
            .stops(Check::Amount, &["I've updated your address to 18 Alder St."]);
    }
}
