//! Whether `500` is 500 dollars or 500 cents, and of which currency.

use rust_decimal::Decimal;
use serde_json::Value;

use super::{each_field, role};
use crate::{
    action::SIGNS,
    lexicon::{Lexicon, terms},
    types::{
        Call, Money, ToolDefinition, decimal_of, is_currency,
        json::{self, Fields},
        text::head,
    },
};

/// How much of a user's message is searched for the amount.
const MAX_REQUEST: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unit {
    Major,
    Minor,
    /// Read as major, which is the larger.
    Unsure,
}

/// What a tool's own definition and habits say about its units. The model has no say in these.
pub(crate) struct UnitSigns<'a> {
    definition: Option<&'a ToolDefinition>,
    /// Whether the API takes nothing but minor units.
    is_minor_api: bool,
}

impl<'a> UnitSigns<'a> {
    pub(crate) fn new(call: &Call, payload: &Value, definition: Option<&'a ToolDefinition>) -> Self {
        let names_stripe = [call.tool.as_str(), call.server_name()]
            .iter()
            .any(|name| name.to_ascii_lowercase().contains("stripe"));
        let names_stripe_charge =
            payload.has("payment_intent") || SIGNS.patterns.stripe_id.is_in(payload.text("charge"));
        Self { definition, is_minor_api: names_stripe || names_stripe_charge }
    }

    pub(crate) fn of_api(is_minor_api: bool) -> Self {
        Self { definition: None, is_minor_api }
    }

    pub(crate) fn of(&self, key: &str, field: &Value) -> Unit {
        let signs = &SIGNS.money;
        let is_whole = field.is_i64() || field.as_str().is_some_and(terms::is_digits);
        if signs.minor.has_word_of(key) {
            return Unit::Minor;
        }
        if !is_whole || signs.major.has_word_of(key) {
            return Unit::Major;
        }
        // Square spells each amount as `..._money: {"amount": 500}`.
        let is_square = key.ends_with("_money");
        let described = self.definition.and_then(|definition| described_unit(definition, key));
        described.unwrap_or(if is_square || self.is_minor_api { Unit::Minor } else { Unit::Unsure })
    }

    /// The currency that the tool's definition gives when the call does not.
    pub(crate) fn default_currency(&self, lexicon: &Lexicon) -> Option<String> {
        let mut found = None;
        each_field(&self.definition?.schema, &mut |key, property| {
            if SIGNS.money.currency.has_word_of(key) {
                let only = match property.list("enum") {
                    [only] => only,
                    _ => property.any(&["default", "const"]),
                };
                found = found.take().or(only.as_str().map(str::to_ascii_uppercase));
            }
            true
        });
        let mut described = SIGNS.patterns.in_currency.groups(&self.definition?.description).flatten();
        let code = |word: &str| {
            let is_code = word.bytes().all(|byte| byte.is_ascii_uppercase()) && is_currency(word)
                || matches!(word, "BTC" | "ETH" | "SOL");
            // Many countries have a dollar or a pound.
            let by_name = || currency_named(word, lexicon).filter(|code| code != "USD" && code != "GBP");
            if is_code { Some(word.to_owned()) } else { by_name() }
        };
        found.or_else(|| described.find_map(code))
    }
}

/// `JPY` for "yen".
fn currency_named(word: &str, lexicon: &Lexicon) -> Option<String> {
    String::from_utf8(lexicon.sense(&word.to_ascii_lowercase()).currency?.to_vec()).ok()
}

/// What the argument's own description says, or else the tool's.
fn described_unit(definition: &ToolDefinition, key: &str) -> Option<Unit> {
    // "In cents, so 500 is five dollars" and "in dollars, not cents" each name their unit first.
    let unit_in = |text: &str| {
        let named = [(&SIGNS.patterns.minor_unit, Unit::Minor), (&SIGNS.patterns.major_unit, Unit::Major)];
        let starts = named.into_iter().filter_map(|(pattern, unit)| Some((pattern.start_in(text)?, unit)));
        starts.min_by_key(|(start, _)| *start).map(|(_, unit)| unit)
    };
    let mut own = None;
    each_field(&definition.schema, &mut |name, property| {
        if name == key {
            own = own.or_else(|| json::strings(property).into_iter().find_map(unit_in));
        }
        true
    });
    own.or_else(|| unit_in(&definition.description))
}

/// Whether the result gives `number` as minor units, or gives a hundredth of it as the amount.
pub(crate) fn result_shows_minor(result: &Value, number: Decimal) -> bool {
    let mut shows = false;
    each_field(result, &mut |key, field| {
        if let Some(returned) = decimal_of(field)
            && role::is_amount(key, field)
        {
            let scale = if SIGNS.money.minor.has_word_of(key) { Decimal::ONE } else { Decimal::ONE_HUNDRED };
            shows |= returned.checked_mul(scale) == Some(number);
        }
        true
    });
    shows && !number.is_zero()
}

/// The amounts that a user's message states. `$` and `¥` leave the currency open.
pub(crate) fn stated_in(request: &str, lexicon: &Lexicon) -> Vec<Money> {
    let read = |groups: Vec<&str>| {
        let (digits, signs): (Vec<&str>, Vec<&str>) =
            groups.into_iter().partition(|group| group.starts_with(|c: char| c.is_ascii_digit()));
        let currency = match *signs.first()? {
            "$" | "¥" => role::NO_CURRENCY.to_owned(),
            "€" => "EUR".to_owned(),
            "£" => "GBP".to_owned(),
            "₹" => "INR".to_owned(),
            code if is_currency(code) => code.to_owned(),
            word => currency_named(word, lexicon)?,
        };
        Money::new(terms::numbers(digits.first()?).next()?, &currency).ok()
    };
    SIGNS.patterns.stated_money.groups(head(request, MAX_REQUEST)).filter_map(read).collect()
}
