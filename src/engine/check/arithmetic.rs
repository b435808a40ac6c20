//! Whether a model could have worked a number out from others.

use rust_decimal::Decimal;

use crate::claim::{StatedValue, ValueKind};

/// Between common units of time, and of mass, data and money. A year has twelve monthly payments.
const TIME_FACTORS: [u32; 9] = [7, 12, 24, 30, 60, 1000, 1440, 3600, 86_400];
const OTHER_FACTORS: [u32; 4] = [12, 100, 1000, 1024];
/// How many neighbouring numbers may have been added up.
const LONGEST_SUM: usize = 8;

/// Whether `stated` is one of `numbers` after rounding, or a sum, difference, product or share of them.
pub(super) fn follows_from(stated: Decimal, numbers: &[Decimal]) -> bool {
    // Among enough numbers, some pair gives any short figure by chance.
    let most = match stated.normalize().mantissa().unsigned_abs() {
        0..100 => 6,
        100..1000 => 12,
        _ => 48,
    };
    let pool = numbers.get(numbers.len().saturating_sub(most)..).unwrap_or_default();
    let hundred = Decimal::ONE_HUNDRED;
    let hundredth = Decimal::new(1, 2);
    let is = |value: Option<Decimal>| value.is_some_and(|value| rounds_to(value.abs(), stated));
    // Minor units and percentages are hundredths.
    let is_in_either_unit = |value: Option<Decimal>| {
        is(value)
            || is(value
                .and_then(|value| value.checked_mul(hundredth))
                .filter(|own| stated.scale() > 0 || own.abs() == stated))
    };
    numbers.iter().any(|number| {
        is_in_either_unit(Some(*number)) || *number < Decimal::ONE && is(number.checked_mul(hundred))
    }) || sums(pool).any(|sum| is_in_either_unit(Some(sum)))
        || pairs(pool).any(|(a, b)| {
            [a.checked_add(b), a.checked_sub(b), a.checked_mul(b)].into_iter().any(is_in_either_unit)
        })
}

/// Whether `stated` is exactly a sum or a difference of `numbers`, as an amount and its fee are.
pub(super) fn is_sum(stated: Decimal, numbers: &[Decimal]) -> bool {
    let pool = numbers.get(..48).unwrap_or(numbers);
    sums(pool).any(|sum| sum == stated)
        || pairs(pool).any(|(a, b)| {
            a.checked_add(b) == Some(stated) || a.checked_sub(b).map(|gap| gap.abs()) == Some(stated)
        })
}

/// Whether `stated` is one of `numbers` in another unit.
pub(super) fn is_converted(stated: &StatedValue, numbers: &[Decimal]) -> bool {
    let may_be_time = matches!(stated.kind, ValueKind::Quantity { is_time: true, .. } | ValueKind::Number);
    let factors = if may_be_time { &TIME_FACTORS[..] } else { &OTHER_FACTORS };
    let converts = |a: Decimal, b: Decimal| {
        factors.iter().any(|factor| {
            a.checked_mul((*factor).into()) == Some(b) || b.checked_mul((*factor).into()) == Some(a)
        })
    };
    numbers.iter().any(|number| stated.readings.iter().any(|reading| converts(*reading, *number)))
}

/// `number`, and what it is in each larger unit.
pub(super) fn in_any_unit(number: Decimal) -> impl Iterator<Item = Decimal> {
    let factors = [1].into_iter().chain(TIME_FACTORS).chain(OTHER_FACTORS);
    factors.filter_map(move |factor| number.checked_div(factor.into()))
}

fn pairs(pool: &[Decimal]) -> impl Iterator<Item = (Decimal, Decimal)> {
    pool.iter().enumerate().flat_map(|(at, a)| pool.iter().skip(at + 1).map(move |b| (*a, *b)))
}

/// The sums of two or more neighbours.
fn sums(pool: &[Decimal]) -> impl Iterator<Item = Decimal> {
    (0..pool.len()).flat_map(|start| {
        let running = pool.iter().skip(start).take(LONGEST_SUM).scan(Decimal::ZERO, |sum, next| {
            *sum = sum.checked_add(*next)?;
            Some(*sum)
        });
        running.skip(1)
    })
}

/// Whether `exact` is `stated` to the precision that `stated` is written in.
fn rounds_to(exact: Decimal, stated: Decimal) -> bool {
    let half_step = Decimal::new(5, (stated.scale() + 1).min(28));
    exact.checked_sub(stated).is_some_and(|gap| gap.abs() <= half_step)
}
