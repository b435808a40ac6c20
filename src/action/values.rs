//! The money, recipients, paths and count that a call's arguments and result hold.

use rust_decimal::Decimal;
use serde_json::Value;

use super::signs::{SIGNS, Words};
use crate::model::{
    Action, Money, decimal_of,
    json::{self, Fields},
    minor_digits,
};

/// ISO 4217's code for "no currency", used when a call names none.
pub(crate) const NO_CURRENCY: &str = "XXX";

/// `value` and the objects one level inside it, where APIs put their real parameters.
fn levels(value: &Value) -> impl Iterator<Item = &Value> {
    let inner =
        value.as_object().into_iter().flatten().map(|(_, field)| field).filter(|field| field.is_object());
    [value].into_iter().chain(inner)
}

fn texts(names: &Words, value: &Value) -> Vec<String> {
    let fields = levels(value).flat_map(|level| names.fields(level));
    fields
        .flat_map(|(_, field)| json::strings(field))
        .filter(|text| text.len() <= 512)
        .map(str::to_owned)
        .collect()
}

pub(super) fn infer(tool: &str, arguments: &Value, result: &Value) -> Action {
    let signs = &SIGNS.arguments;
    let count = |value| signs.count.fields(value).find_map(|(_, field)| field.as_u64());
    Action {
        amount: amount(tool, arguments, result),
        recipients: texts(&signs.recipient, arguments),
        paths: texts(&signs.path, arguments).into_iter().filter(|path| !path.contains('\n')).collect(),
        count: count(result).or(count(arguments)),
        ..Action::new("")
    }
}

fn amount(tool: &str, arguments: &Value, result: &Value) -> Option<Money> {
    let (name, field) = levels(arguments).find_map(|level| SIGNS.arguments.amount.fields(level).next())?;
    let number = decimal_of(if field.is_object() { field.any(&["value", "amount"]) } else { field })?;
    let currency_keys = ["currency", "currency_code", "currencyCode", "moneda", "devise"];
    let named = [field]
        .into_iter()
        .chain(levels(arguments))
        .chain([result])
        .find_map(|level| level.any(&currency_keys).as_str());
    let written =
        field.as_str().and_then(|text| text.split_whitespace().find(|word| crate::model::is_currency(word)));
    let symbol = field.as_str().and_then(|text| {
        [('€', "EUR"), ('£', "GBP"), ('₹', "INR")].into_iter().find(|(symbol, _)| text.contains(*symbol))
    });
    let mut money =
        Money::new(number, named.or(written).or(symbol.map(|(_, code)| code)).unwrap_or(NO_CURRENCY)).ok()?;

    // Without a sign of minor units the larger reading stands, so that a limit is never slipped.
    let name = name.to_ascii_lowercase();
    let names_stripe_object = arguments.has("payment_intent") || arguments.text("charge").starts_with("ch_");
    let is_stripe = (tool.to_ascii_lowercase().contains("stripe") || names_stripe_object) && field.is_u64();
    if name.contains("cents") || name.contains("pence") || name.contains("minor") || is_stripe {
        money.amount = number.checked_div(Decimal::from(10_i64.pow(minor_digits(&money.currency))))?;
    }
    Some(money)
}
