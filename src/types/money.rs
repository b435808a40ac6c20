use std::{fmt, str::FromStr};

use rust_decimal::Decimal;
use serde_json::Value;

const USUAL_DIGITS: u16 = 2;
const CURRENCIES: &str = "AED ARS AUD BDT BGN BHD BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP GHS HKD HUF IDR ILS \
    INR ISK JOD JPY KES KRW KWD LKR MAD MXN MYR NGN NOK NZD OMR PEN PHP PKR PLN QAR RON RUB SAR SEK SGD THB TND \
    TRY TWD UAH UGX USD UYU VND XAF XOF ZAR";

/// Whether `code` is a commonly used ISO 4217 code, in capitals.
pub(crate) fn is_currency(code: &str) -> bool {
    code.len() == 3 && !code.contains(' ') && CURRENCIES.contains(code)
}

/// Digits after the decimal point in a currency's minor unit. `None` for a code that ISO 4217 lacks.
pub(crate) fn minor_digits(currency: &str) -> Option<u32> {
    iso_currency::Currency::from_code(currency)
        .map(|currency| currency.exponent().unwrap_or(USUAL_DIGITS).into())
}

/// Reads a JSON number, or a string such as `"$1,250.00"`, as an exact decimal.
pub(crate) fn decimal_of(value: &Value) -> Option<Decimal> {
    let parse = |text: &str| Decimal::from_str(text).or_else(|_| Decimal::from_scientific(text)).ok();
    match value {
        Value::Number(number) => number.as_i64().map(Decimal::from).or_else(|| parse(&number.to_string())),
        Value::String(text) if !text.bytes().any(|byte| byte.is_ascii_digit()) => None,
        Value::String(text) if text.len() <= 48 => {
            let bare = text.split_whitespace().filter(|word| !is_currency(word)).collect::<String>();
            let bare = bare.trim_matches(['$', '€', '£', '¥', '₹']);
            let grouped = bare.split('.').next()?.split(',').skip(1).all(|group| group.len() == 3);
            // "1.250,00" and "12,50" use the comma as their decimal point.
            let comma_last = bare.rfind(',') > bare.rfind('.') && (bare.contains('.') || !grouped);
            if comma_last {
                parse(&bare.replace('.', "").replace(',', "."))
            } else {
                parse(&bare.replace(',', ""))
            }
        }
        _ => None,
    }
}

/// An exact amount in one currency, for an [`Action`](crate::Action) or for a limit of a [`Pack`](crate::Pack).
///
/// ```
/// use tower_receipts::Money;
///
/// assert_eq!(Money::from_minor(500, "USD")?.to_string(), "5.00 USD");
/// assert_eq!(Money::from_minor(500, "JPY")?.to_string(), "500 JPY");
/// assert_eq!(Money::parse("1250.5", "EUR")?.to_string(), "1250.50 EUR");
/// # Ok::<(), tower_receipts::MoneyError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Money {
    pub(crate) amount: Decimal,
    pub(crate) currency: String,
}

/// An amount or a currency code that cannot be read.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct MoneyError(String);

impl Money {
    /// An amount in minor units: `from_minor(500, "USD")` is $5.00, and `from_minor(500, "JPY")` is ¥500.
    ///
    /// # Errors
    ///
    /// Fails if `currency` is not three letters.
    pub fn from_minor(units: i64, currency: &str) -> Result<Self, MoneyError> {
        let mut money = Self::new(Decimal::ZERO, currency)?;
        money.amount = Decimal::new(units, money.digits());
        Ok(money)
    }

    /// An amount in major units, written as a decimal such as `"1250.00"`.
    ///
    /// # Errors
    ///
    /// Fails if `amount` is not a decimal number, or `currency` is not three letters.
    pub fn parse(amount: &str, currency: &str) -> Result<Self, MoneyError> {
        let exact = Decimal::from_str_exact(amount.trim());
        Self::new(
            exact.map_err(|_| {
                MoneyError(format!("`{amount}` is not a decimal amount; write digits such as `1250.00`"))
            })?,
            currency,
        )
    }

    pub(crate) fn new(amount: Decimal, currency: &str) -> Result<Self, MoneyError> {
        if currency.len() != 3 || !currency.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            return Err(MoneyError(format!(
                "`{currency}` is not a three-letter currency code, such as `USD`"
            )));
        }
        Ok(Self { amount, currency: currency.to_ascii_uppercase() })
    }

    fn digits(&self) -> u32 {
        minor_digits(&self.currency).unwrap_or(USUAL_DIGITS.into())
    }

    /// The size of the amount in minor units. Fractions round up, so that none slips under a limit.
    pub(crate) fn minor_units(&self) -> Option<i64> {
        let scale = Decimal::from(10_i64.pow(self.digits()));
        self.amount.abs().checked_mul(scale)?.ceil().try_into().ok()
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut amount = self.amount.normalize();
        amount.rescale(amount.scale().max(self.digits()));
        write!(f, "{amount} {}", self.currency)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn minor_units_depend_on_the_currency() {
        assert_eq!(Money::from_minor(500, "usd").unwrap().to_string(), "5.00 USD");
        assert_eq!(Money::from_minor(500, "JPY").unwrap().to_string(), "500 JPY");
        assert_eq!(Money::parse("1000.001", "USD").unwrap().minor_units(), Some(100_001));
        assert_eq!(Money::parse("79228162514264337593543950335", "USD").unwrap().minor_units(), None);
        assert!(Money::parse("ten", "USD").is_err() && Money::parse("10", "$").is_err());
    }

    #[test]
    fn amounts_are_read_in_either_notation() {
        for written in [json!(1250.5), json!("$1,250.50"), json!("1.250,50 EUR"), json!("1250,5")] {
            assert_eq!(decimal_of(&written), Some(Decimal::new(12505, 1)), "{written}");
        }
        assert_eq!(decimal_of(&json!("5,000")), Some(Decimal::from(5000)));
        assert_eq!(decimal_of(&json!("all of it")), None);
    }
}
