//! Amounts in several currencies.
//!
//! A pack has no market rates: a limit that is given in two currencies is their rate.

use rust_decimal::Decimal;

use super::compile::CompiledPack;
use crate::{
    action::{Interpreted, NO_CURRENCY},
    types::Money,
};

impl CompiledPack {
    /// What one minor unit of `from` counts for in minor units of `to`, by one of the `preferred` limits or
    /// else by any.
    pub(super) fn rate(&self, from: &str, to: &str, preferred: &[String]) -> Option<Decimal> {
        if from == to {
            return Some(Decimal::ONE);
        }
        let limit = |name: &String, currency: &str| {
            let (_, money) = self
                .limits
                .iter()
                .find(|(limit_name, money)| limit_name == name && money.currency == currency)?;
            money.minor_units().map(Decimal::from)
        };
        let mut names = preferred.iter().chain(self.limits.iter().map(|(name, _)| name));
        names.find_map(|name| limit(name, to)?.checked_div(limit(name, from)?))
    }

    /// `money` in the pack's currency if it names none.
    pub(super) fn with_currency(&self, money: &Money) -> Money {
        match &self.default_currency {
            Some(default) if money.currency == NO_CURRENCY => {
                Money { currency: default.clone(), ..money.clone() }
            }
            _ => money.clone(),
        }
    }

    fn convert(&self, money: &Money, currency: &str) -> Option<Money> {
        if money.currency == currency {
            return Some(money.clone());
        }
        let units =
            Decimal::from(money.minor_units()?).checked_mul(self.rate(&money.currency, currency, &[])?)?;
        Money::from_minor(units.ceil().try_into().ok()?, currency).ok()
    }

    /// The largest amount that the call can be read to move. `None` if that is unknown.
    pub(super) fn strictest_amount(&self, call: &Interpreted) -> Option<Money> {
        let mut legs = call.amount.literal.iter().map(|leg| self.with_currency(leg));
        let mut literal = legs.next()?;
        for leg in legs {
            literal.amount = literal.amount.checked_add(self.convert(&leg, &literal.currency)?.amount)?;
        }
        let Some(likeliest) = call.amount.likeliest.as_ref().map(|money| self.with_currency(money)) else {
            return Some(literal);
        };
        // A currency that no limit lists cannot be compared, which is stricter than any amount.
        let is_larger = self
            .convert(&likeliest, &literal.currency)
            .is_none_or(|converted| converted.amount > literal.amount);
        Some(if is_larger { likeliest } else { literal })
    }
}
