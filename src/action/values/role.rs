//! What part a field plays in an amount.

use serde_json::Value;

use crate::{action::SIGNS, lexicon::terms, types::decimal_of};

/// ISO 4217's code for "no currency", used when a call names none.
pub(crate) const NO_CURRENCY: &str = "XXX";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Amount,
    /// A fee, a tip or a tax.
    Extra,
    /// A limit, a balance or the like.
    NotMoved,
    Other,
}

pub(super) fn role(key: &str, field: &Value) -> Role {
    let signs = &SIGNS.money;
    // In `amount_in_minor_units` the last words are the unit's.
    let is_unit =
        |word: &str| signs.minor.has(word) || signs.major.has(word) && !signs.maybe_amount.has(word);
    let mut words: Vec<&str> = terms::words(key).collect();
    if words.iter().any(|word| is_unit(word)) {
        words.retain(|word| !matches!(*word, "unit" | "units" | "Unit" | "Units"));
    }
    let Some(last) = words.last() else { return Role::Other };
    let is_amount = words.iter().any(|word| signs.amount.has(word))
        || signs.maybe_amount.has(last) && (field.is_object() || decimal_of(field).is_some());
    // A unit price is money, and an amount's unit is not.
    let is_unmoved = |word: &&str| signs.not_moved.has(word) && (word == last || !signs.per_item.has(word));
    if words.iter().any(is_unmoved) {
        Role::NotMoved
    } else if words.iter().any(|word| signs.extra.has(word)) {
        Role::Extra
    } else if is_amount {
        Role::Amount
    } else {
        Role::Other
    }
}

/// Whether a field of this name holds money that the call moves.
pub(crate) fn is_amount(key: &str, field: &Value) -> bool {
    role(key, field) == Role::Amount
}
