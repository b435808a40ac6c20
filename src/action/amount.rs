//! How much a call moves: the likeliest reading for claims and receipts, and the literal one for limits.

use rust_decimal::Decimal;
use serde_json::Value;

use super::{
    SIGNS, Timeline,
    interpreted::Amount,
    values::{
        ids,
        money::{self, Reader},
        role::{NO_CURRENCY, is_amount},
        unit::{self, UnitSigns},
    },
};
use crate::{
    lexicon::Lexicon,
    types::{Money, json},
};

/// What an amount is read from.
pub(super) struct Sources<'a> {
    pub payload: &'a Value,
    pub result: &'a Value,
    pub units: &'a UnitSigns<'a>,
    pub earlier: &'a Timeline,
    pub lexicon: &'a Lexicon,
}

impl Amount {
    /// One that the host or a map states.
    pub(super) fn stated(money: Option<Money>, is_in_minor_units: bool) -> Self {
        Self { literal: money.iter().cloned().collect(), likeliest: money, is_exact: true, is_in_minor_units }
    }

    pub(super) fn inferred(sources: &Sources<'_>, pays_out: bool) -> Self {
        let Sources { payload, result, units, earlier, .. } = *sources;
        let of_purchase =
            || ids::of_purchases(payload).iter().find_map(|id| money::only_currency(earlier.record(id)?.1));
        let named = money::only_currency(payload)
            .or_else(|| units.default_currency(sources.lexicon))
            .or_else(|| money::only_currency(result));
        let currency = named.or_else(|| if pays_out { of_purchase() } else { None });
        // What goes to a wallet is not in the pack's default currency.
        if currency.is_none() && json::strings(payload).iter().any(|text| SIGNS.patterns.wallet.is_in(text)) {
            return Self::default();
        }
        let total = Reader { units, is_per_recipient: pays_out }
            .total(payload, currency.as_deref().unwrap_or(NO_CURRENCY));
        let mut literal = total.amounts();
        // A booking that is paid in points has a cash amount of nothing.
        literal.retain(|money| pays_out || !money.amount.is_zero());
        let mut amount = Self {
            likeliest: if let [only] = literal.as_slice() { Some(only.clone()) } else { None },
            literal,
            is_exact: total.has_minor_units && total.fields == 1,
            is_in_minor_units: total.has_minor_units,
        };
        if total.fields == 1 {
            amount.refine(sources, total.has_unsure_units);
        }
        amount
    }

    /// Takes the unit and the currency that the arguments leave open from the result, or from the user's request.
    fn refine(&mut self, Sources { result, earlier, lexicon, .. }: &Sources<'_>, is_unsure: bool) {
        let Some(money) = &mut self.likeliest else { return };
        if !is_unsure && money.currency != NO_CURRENCY {
            return;
        }
        let stated: Vec<Money> =
            earlier.latest_requests().flat_map(|request| unit::stated_in(request, lexicon)).collect();
        let as_stated = |amount: Decimal| stated.iter().find(|own| own.amount == amount);
        let hundredth = money.amount / Decimal::ONE_HUNDRED;
        let is_asked_in_major = as_stated(hundredth).is_some() && as_stated(money.amount).is_none();
        if is_unsure && (is_asked_in_major || unit::result_shows_minor(result, money.amount)) {
            money.amount = hundredth;
            (self.is_exact, self.is_in_minor_units) = (true, true);
        }
        if let Some(own) = as_stated(money.amount)
            && money.currency == NO_CURRENCY
        {
            money.currency.clone_from(&own.currency);
        }
    }

    /// Whether the number of minor units is known, and not how many of them make one of its currency.
    pub(crate) fn lacks_an_exponent(&self) -> bool {
        self.is_in_minor_units && self.likeliest.as_ref().is_some_and(|money| money.currency == NO_CURRENCY)
    }
}

/// What an earlier order, charge or payment came to. Its lines and refunds are left out.
pub(super) fn of_record(record: &Value, is_minor_api: bool) -> Option<(Money, bool)> {
    let is_own =
        |(key, field): &(&String, &Value)| !field.is_array() && (!field.is_object() || is_amount(key, field));
    let own: Value =
        record.as_object()?.iter().filter(is_own).map(|(key, field)| (key.clone(), field.clone())).collect();
    let total =
        Reader { units: &UnitSigns::of_api(is_minor_api), is_per_recipient: false }.total(&own, NO_CURRENCY);
    let [money] = total.amounts().try_into().ok()?;
    Some((money, total.has_minor_units))
}
