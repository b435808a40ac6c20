//! Every amount in a call. Fields side by side are readings of one sum, and the largest stands. Items of a list add up.

use std::collections::BTreeMap;

use rust_decimal::Decimal;
use serde_json::{Map, Value};

use super::{
    parties,
    role::{Role, role},
    unit::{Unit, UnitSigns},
};
use crate::{
    action::SIGNS,
    lexicon::terms,
    types::{Money, decimal_of, is_currency, minor_digits},
};

/// The money in some arguments.
#[derive(Clone, Debug, Default)]
pub(crate) struct Total {
    by_currency: BTreeMap<String, Decimal>,
    /// Whether some amount or currency could not be read, so that the total is unknown.
    pub is_unreadable: bool,
    /// How many fields went into it.
    pub fields: usize,
    /// Whether some field was in minor units.
    pub has_minor_units: bool,
    /// Whether some whole number was taken for major units with nothing to say so.
    pub has_unsure_units: bool,
}

impl Total {
    /// One for each currency. Empty if it is unknown.
    pub(crate) fn amounts(&self) -> Vec<Money> {
        let amounts = self
            .by_currency
            .iter()
            .map(|(currency, amount)| Money { amount: *amount, currency: currency.clone() });
        if self.is_unreadable { Vec::new() } else { amounts.collect() }
    }

    pub(crate) fn is_present(&self) -> bool {
        self.fields > 0
    }

    fn merge(&mut self, other: Self, combine: fn(Decimal, Decimal) -> Option<Decimal>) {
        for (currency, amount) in other.by_currency {
            let own = self.by_currency.entry(currency).or_default();
            match combine(*own, amount) {
                Some(combined) => *own = combined,
                None => self.is_unreadable = true,
            }
        }
        self.is_unreadable |= other.is_unreadable;
        self.fields += other.fields;
        self.has_minor_units |= other.has_minor_units;
        self.has_unsure_units |= other.has_unsure_units;
    }

    fn add(&mut self, other: Self) {
        self.merge(other, Decimal::checked_add);
    }

    fn keep_larger(&mut self, other: Self) {
        self.merge(other, |own, other| Some(own.max(other)));
    }

    fn times(mut self, factor: Decimal) -> Self {
        for amount in self.by_currency.values_mut() {
            match amount.checked_mul(factor) {
                Some(product) => *amount = product,
                None => self.is_unreadable = true,
            }
        }
        self
    }
}

/// Reads the amounts in one call.
pub(crate) struct Reader<'a> {
    pub units: &'a UnitSigns<'a>,
    /// Whether each of several recipients gets the amount, as with a payment.
    pub is_per_recipient: bool,
}

impl Reader<'_> {
    /// `currency` is the one to assume where `value` names none.
    pub(crate) fn total(&self, value: &Value, currency: &str) -> Total {
        self.within(value, "", only_currency(value).as_deref().unwrap_or(currency))
    }

    /// `under` is the name of the amount that `value` spells out, if it is one.
    fn within(&self, value: &Value, under: &str, currency: &str) -> Total {
        match value {
            Value::Array(items) => {
                let mut sum = Total::default();
                items.iter().for_each(|item| sum.add(self.within(item, under, currency)));
                sum
            }
            Value::Object(fields) => self.object(fields, under, currency),
            _ if under.is_empty() => Total::default(),
            scalar => self.scalar(under, scalar, currency),
        }
    }

    fn object(&self, fields: &Map<String, Value>, under: &str, currency: &str) -> Total {
        let mut largest = Total::default();
        let mut extras = Total::default();
        let mut legs = Total::default();
        let quantity = fields
            .iter()
            .find(|(key, _)| SIGNS.money.quantity.has(key))
            .and_then(|(_, count)| decimal_of(count));
        let mut has_own_amount = false;
        for (key, field) in fields {
            let role = role(key, field);
            let is_scalar = !field.is_object() && !field.is_array();
            if role == Role::NotMoved || role == Role::Other && is_scalar {
                continue;
            }
            let named = currency_beside(key, fields);
            let currency = named.as_deref().unwrap_or(currency);
            has_own_amount |= role == Role::Amount;
            // Any setting has a `value`. It is money beside a currency, or inside an amount.
            let is_bare_value = key.eq_ignore_ascii_case("value") && under.is_empty() && named.is_none();
            match role {
                Role::Amount if is_bare_value && is_scalar && !self.is_per_recipient => {}
                Role::Amount => {
                    let name =
                        if under.is_empty() || SIGNS.money.minor.has_word_of(key) { key } else { under };
                    let own = if is_scalar {
                        self.scalar(name, field, currency)
                    } else {
                        self.amount(key, field, currency)
                    };
                    let is_per_item =
                        SIGNS.money.per_item.has_word_of(key) && !key.to_ascii_lowercase().contains("total");
                    largest.keep_larger(own.times(if is_per_item {
                        quantity.unwrap_or(Decimal::ONE)
                    } else {
                        Decimal::ONE
                    }));
                }
                Role::Extra if self.is_per_recipient && (!is_scalar || decimal_of(field).is_some()) => {
                    extras.add(self.amount(key, field, currency));
                }
                Role::Other if field.as_object().is_some_and(parties::names_a_payee) => {
                    legs.add(self.within(field, "", currency));
                }
                Role::Other => largest.keep_larger(self.within(field, "", currency)),
                _ => {}
            }
        }
        largest.keep_larger(legs);
        let is_totalled = fields.keys().any(|key| key.to_ascii_lowercase().starts_with("total"));
        if largest.is_present() && !is_totalled {
            largest.add(extras);
        }
        let recipients =
            if self.is_per_recipient && has_own_amount { parties::sharing_an_amount(fields) } else { 1 };
        largest.times(recipients.into())
    }

    /// A field that is an amount by its name, however it is spelt out: `5`, `[5, 6]` or `{"value": 5}`.
    fn amount(&self, key: &str, field: &Value, currency: &str) -> Total {
        // `payment: {...}` holds an amount among other things.
        let is_spelt_out = SIGNS.money.amount.has_word_of(key) || SIGNS.money.extra.has_word_of(key);
        let is_record = field.is_object() && !is_spelt_out;
        self.within(field, if is_record { "" } else { key }, currency)
    }

    fn scalar(&self, key: &str, field: &Value, currency: &str) -> Total {
        if field.is_null() || field.is_boolean() || field == "" {
            return Total::default();
        }
        let Some(number) = largest_reading(field) else {
            // `price: "price_123"` is an id, and `amount: "all"` is an amount.
            let must_be_money = terms::words(key).any(|word| word.eq_ignore_ascii_case("amount"));
            return Total { is_unreadable: must_be_money, fields: must_be_money.into(), ..Total::default() };
        };
        let written = field.as_str().and_then(currency_in_text).or_else(|| currency_in_key(key));
        let currency = written.as_deref().unwrap_or(currency);
        let unit = self.units.of(key, field);
        let amount = match unit {
            Unit::Minor => minor_digits(currency).map(|digits| number / Decimal::from(10_i64.pow(digits))),
            Unit::Major | Unit::Unsure => Some(number),
        };
        let money = amount.and_then(|amount| Money::new(amount, currency).ok());
        Total {
            is_unreadable: money.is_none(),
            by_currency: money.map(|money| (money.currency, money.amount)).into_iter().collect(),
            fields: 1,
            has_minor_units: unit == Unit::Minor,
            has_unsure_units: unit == Unit::Unsure,
        }
    }
}

/// "50.000" is fifty, or in much of Europe fifty thousand.
fn largest_reading(field: &Value) -> Option<Decimal> {
    let plain = decimal_of(field)?.abs();
    let digits = field.as_str().unwrap_or_default().trim_matches(|c: char| !c.is_ascii_digit());
    Some(terms::numbers(digits).fold(plain, Decimal::max))
}

fn currency_in_text(text: &str) -> Option<String> {
    let symbol =
        [('€', "EUR"), ('£', "GBP"), ('₹', "INR")].into_iter().find(|(symbol, _)| text.contains(*symbol));
    text.split_whitespace().find(|word| is_currency(word)).or(symbol.map(|(_, code)| code)).map(str::to_owned)
}

fn currency_in_key(key: &str) -> Option<String> {
    terms::words(key).map(str::to_ascii_uppercase).find_map(|word| match word.as_str() {
        "EUROS" => Some("EUR".to_owned()),
        "POUNDS" | "PENCE" => Some("GBP".to_owned()),
        _ => is_currency(&word).then_some(word),
    })
}

/// The code that a field gives, if it is named for holding one.
fn currency_field(key: &str, field: &Value) -> Option<String> {
    let signs = &SIGNS.money;
    // QuickBooks and others wrap it: `CurrencyRef: {"value": "EUR"}`.
    let wrapped = field.get("value").or_else(|| field.get("code"));
    let code =
        wrapped.unwrap_or(field).as_str().map(str::trim).filter(|code| (2..=12).contains(&code.len()))?;
    let is_code = code.len() <= 5 && code.bytes().all(|byte| byte.is_ascii_uppercase());
    (code.bytes().all(|byte| byte.is_ascii_alphabetic()) && signs.currency.has_word_of(key)
        || is_code && signs.maybe_currency.has_last_word_of(key))
    .then(|| code.to_ascii_uppercase())
}

/// A symbol with a price beside it is what is bought, and not what it is paid in.
fn is_bought(key: &str, beside: Option<&Map<String, Value>>) -> bool {
    SIGNS.money.maybe_currency.has_last_word_of(key)
        && beside.is_some_and(|fields| fields.contains_key("price"))
}

/// The currency of the amount `key`. `targetAmount` goes with `targetCurrency`.
fn currency_beside(key: &str, fields: &Map<String, Value>) -> Option<String> {
    let side = terms::words(key).next();
    let named = fields
        .iter()
        .filter_map(|(name, field)| Some((name, currency_field(name, field)?)))
        .filter(|(name, _)| !is_bought(name, Some(fields)));
    let rank = |name: &str| {
        let first = terms::words(name).next().unwrap_or_default();
        (Some(first) != side, !SIGNS.money.currency.has(first), !SIGNS.parties.sender.has(first))
    };
    named.min_by_key(|(name, _)| rank(name)).map(|(_, code)| code)
}

/// The currency that `value` names, at any depth, if it names just one.
pub(crate) fn only_currency(value: &Value) -> Option<String> {
    let mut codes = Vec::new();
    super::each_field(value, &mut |key, field| {
        if let Some(code) = currency_field(key, field)
            && !is_bought(key, value.as_object())
        {
            codes.push(code);
        }
        true
    });
    codes.dedup();
    if codes.len() == 1 { codes.pop() } else { None }
}
