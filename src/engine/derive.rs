//! Whether a model could have worked a number out from others.

use rust_decimal::Decimal;

/// How many of the latest numbers are combined.
pub(super) const POOL: usize = 48;

/// Whether `stated` is one of `numbers` after rounding, or a sum, difference, product or share of them.
pub(super) fn from(stated: Decimal, numbers: &[Decimal]) -> bool {
    let pool = numbers.get(numbers.len().saturating_sub(POOL)..).unwrap_or_default();
    let is = |value: Option<Decimal>| value.is_some_and(|value| rounds_to(value.abs(), stated));
    let hundred = Decimal::ONE_HUNDRED;
    // Minor units add up too.
    let either = |value: Option<Decimal>| {
        is(value) || value.is_some_and(|value| value.abs().checked_div(hundred) == Some(stated))
    };
    let pairs = pool.iter().enumerate().flat_map(|(at, a)| pool.iter().skip(at + 1).map(move |b| (*a, *b)));
    let runs = (0..pool.len()).flat_map(|start| {
        pool.iter().skip(start).take(8).scan(Some(Decimal::ZERO), |sum, next| {
            *sum = sum.and_then(|sum| sum.checked_add(*next));
            *sum
        })
    });
    pool.iter().any(|number| {
        either(Some(*number))
            || is(number.checked_mul(Decimal::TWO))
            || *number < Decimal::ONE && is(number.checked_mul(hundred))
    }) || runs.into_iter().any(|sum| either(Some(sum)))
        || pairs.into_iter().any(|(a, b)| {
            let product = a.checked_mul(b);
            either(a.checked_add(b)) || either(a.checked_sub(b)) || either(product)
        })
}

/// Whether `exact` is `stated` to the precision that `stated` is written in.
fn rounds_to(exact: Decimal, stated: Decimal) -> bool {
    let half_step = Decimal::new(5, (stated.scale() + 1).min(28));
    exact == stated
        || stated >= Decimal::TEN.min(exact)
            && exact.checked_sub(stated).is_some_and(|gap| gap.abs() <= half_step)
            && (stated.scale() > 0 || stated >= Decimal::ONE_HUNDRED)
}

/// Whether `stated` is exactly the sum or difference of two of `numbers`, as an amount and its fee are.
pub(super) fn by_sum(stated: Decimal, numbers: &[Decimal]) -> bool {
    let mut pairs =
        numbers.iter().flat_map(|a| numbers.iter().filter(move |b| *b < a).map(move |b| (*a, *b)));
    pairs.any(|(a, b)| a.checked_add(b) == Some(stated) || a.checked_sub(b) == Some(stated))
}
