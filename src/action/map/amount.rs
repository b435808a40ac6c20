//! How a tool map works out an amount.

use std::collections::BTreeMap;

use rust_decimal::Decimal;
use serde::Deserialize;

use super::path::{Path, Scope};
use crate::{
    action::NO_CURRENCY,
    types::{Money, decimal_of, minor_digits, yaml::OneOrMany},
};

/// By currency, how many of an amount's digits are after the point, where a server differs from ISO 4217.
pub(super) type Exponents = BTreeMap<String, u32>;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Amount {
    /// The first path that has values is used, and its values are summed.
    pub value: OneOrMany<Path>,
    pub units: Units,
    times: Option<Path>,
    tax_percent: Option<Path>,
    #[serde(default)]
    plus: OneOrMany<Path>,
    #[serde(default)]
    minus: OneOrMany<Path>,
    #[serde(default)]
    currency: OneOrMany<Path>,
    pub default_currency: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Units {
    Major,
    Minor,
}

impl Amount {
    /// `None` when a value is missing: an unknown amount is never zero.
    pub(super) fn total(&self, scope: Scope<'_>, exponents: &Exponents) -> Option<Money> {
        let values = self
            .value
            .0
            .iter()
            .map(|path| path.find(scope))
            .find(|values| values.iter().any(|value| !value.is_null()))?;
        let [quantities, taxes] = [&self.times, &self.tax_percent]
            .map(|path| path.as_ref().map(|path| path.find(scope)).unwrap_or_default());
        let or = |value: Option<&&serde_json::Value>, default: Decimal| {
            value.filter(|value| !value.is_null()).map_or(Some(default), |value| decimal_of(value))
        };
        let mut total = Decimal::ZERO;
        for (at, value) in values.into_iter().enumerate() {
            let net = decimal_of(value)?.checked_mul(or(quantities.get(at), Decimal::ONE)?)?;
            let tax = net.checked_mul(or(taxes.get(at), Decimal::ZERO)?)? / Decimal::ONE_HUNDRED;
            total = total.checked_add(net)?.checked_add(tax)?;
        }
        for (paths, sign) in [(&self.plus, Decimal::ONE), (&self.minus, Decimal::NEGATIVE_ONE)] {
            for value in paths.0.iter().flat_map(|path| path.find(scope)) {
                total = total.checked_add(or(Some(&value), Decimal::ZERO)?.checked_mul(sign)?)?;
            }
        }
        let named = self.currency.0.iter().find_map(|path| path.texts(scope).into_iter().next());
        let mut money =
            Money::new(total, named.as_deref().or(self.default_currency.as_deref()).unwrap_or(NO_CURRENCY))
                .ok()?;
        if self.units == Units::Minor {
            money.amount = scale(total, &money.currency, exponents)?;
        } else if self.tax_percent.is_some() {
            money.amount = total.round_dp(minor_digits(&money.currency).unwrap_or(2));
        }
        Some(money)
    }
}

/// Minor units as major ones. `None` for a currency that neither the map nor ISO 4217 knows.
fn scale(units: Decimal, currency: &str, exponents: &Exponents) -> Option<Decimal> {
    let digits = exponents.get(currency).copied().or(minor_digits(currency))?;
    units.checked_div(Decimal::from(10_i64.checked_pow(digits)?))
}
