//! A condition on what earlier calls returned.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum Op {
    #[serde(rename = ">")]
    Above,
    #[serde(rename = ">=")]
    AtLeast,
    #[serde(rename = "<")]
    Below,
    #[serde(rename = "<=")]
    AtMost,
    #[serde(rename = "==")]
    Is,
    #[serde(rename = "!=")]
    IsNot,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Clause {
    pub feature: String,
    pub op: Op,
    pub value: Value,
}

/// It holds if all the clauses of one alternative do.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Guard(pub Vec<Vec<Clause>>);

/// Tools often return amounts as text.
pub(crate) fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number| number.is_finite())
}

impl Op {
    pub(crate) fn is_ordering(self) -> bool {
        !matches!(self, Self::Is | Self::IsNot)
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Above => ">",
            Self::AtLeast => ">=",
            Self::Below => "<",
            Self::AtMost => "<=",
            Self::Is => "==",
            Self::IsNot => "!=",
        }
    }
}

impl Clause {
    /// `None` if the value cannot be compared.
    pub(crate) fn test(&self, value: &Value) -> Option<bool> {
        let order = || number(value)?.partial_cmp(&number(&self.value)?);
        let is_equal = || {
            if self.value.is_number() {
                return order().map(|order| order.is_eq());
            }
            let has_same_type = std::mem::discriminant(value) == std::mem::discriminant(&self.value);
            has_same_type.then(|| *value == self.value)
        };
        Some(match self.op {
            Op::Above => order()?.is_gt(),
            Op::AtLeast => order()?.is_ge(),
            Op::Below => order()?.is_lt(),
            Op::AtMost => order()?.is_le(),
            Op::Is => is_equal()?,
            Op::IsNot => !is_equal()?,
        })
    }
}

impl Guard {
    pub(crate) fn clauses(&self) -> impl Iterator<Item = &Clause> {
        self.0.iter().flatten()
    }

    /// `None` if the answer depends on a feature that is missing.
    pub(crate) fn decide(&self, feature: impl Fn(&str) -> Option<Value>) -> Option<bool> {
        let mut answer = Some(false);
        for clauses in &self.0 {
            let tests: Vec<_> =
                clauses.iter().map(|clause| clause.test(&feature(&clause.feature)?)).collect();
            match (tests.contains(&Some(false)), tests.contains(&None)) {
                (false, false) => return Some(true),
                (false, true) => answer = None,
                (true, _) => {}
            }
        }
        answer
    }

    pub(super) fn validate(&self) -> Result<(), String> {
        self.clauses().try_for_each(|clause| match &clause.value {
            _ if !clause.feature.contains('.') => {
                Err(format!("`{clause}`: a feature is written `binding.field`"))
            }
            value if clause.op.is_ordering() && !value.is_number() => {
                Err(format!("`{clause}`: this comparison needs a number"))
            }
            Value::Null | Value::Array(_) | Value::Object(_) => {
                Err(format!("`{clause}`: the value must be a number, a text, true or false"))
            }
            _ => Ok(()),
        })
    }
}

impl fmt::Display for Clause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} ", self.feature, self.op.as_str())?;
        match self.value.as_f64() {
            Some(number) => number.fmt(f),
            None => self.value.fmt(f),
        }
    }
}

impl fmt::Display for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = |clauses: &Vec<Clause>| {
            let text = clauses.iter().map(Clause::to_string).collect::<Vec<_>>().join(" and ");
            match clauses.len() {
                0 => "true".to_owned(),
                2.. if self.0.len() > 1 => format!("({text})"),
                _ => text,
            }
        };
        let any = self.0.iter().map(all).collect::<Vec<_>>().join(" or ");
        f.write_str(if any.is_empty() { "false" } else { &any })
    }
}
