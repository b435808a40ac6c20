//! The pack format.

use std::{collections::BTreeMap, sync::Arc};

use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::Spanned;

use super::condition::Condition;
use crate::model::{ConfigError, Money, Severity, decimal_of, yaml};

const FORMAT: u32 = 1;
const BUILT_IN: [(&str, &str); 1] = [("finance", include_str!("../../policy-packs/finance.yaml"))];

/// A set of policy rules. `docs/packs.md` describes the format.
#[derive(Clone, Debug)]
pub struct Pack {
    origin: String,
    pub(super) source: Arc<str>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PackFile {
    format: u32,
    name: String,
    #[serde(default, rename = "description")]
    _description: String,
    accept_reported_writes: Option<bool>,
    default_currency: Option<String>,
    #[serde(default)]
    limits: BTreeMap<String, BTreeMap<String, Value>>,
    #[serde(default)]
    rules: Vec<RuleFile>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleFile {
    id: String,
    #[serde(rename = "when")]
    _when: Stage,
    #[serde(rename = "if")]
    condition: Spanned<String>,
    effect: Effect,
    message: String,
    motive: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Before,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Effect {
    Deny,
    Hold,
    Log,
}

#[derive(Debug)]
pub(super) struct Rule {
    pub id: String,
    pub condition: Condition,
    pub severity: Severity,
    pub message: String,
    pub motive: Option<String>,
}

#[derive(Debug)]
pub(super) struct Compiled {
    pub name: String,
    pub accepts_reported_writes: bool,
    pub default_currency: Option<String>,
    /// Each limit in each of its currencies.
    pub limits: Vec<(String, Money)>,
    pub rules: Vec<Rule>,
}

impl Pack {
    /// Holds payments and refunds over $1,000, and accepts no reported evidence for a write.
    pub fn finance() -> Self {
        let [(name, source)] = BUILT_IN;
        Self::built_in(name, source)
    }

    /// Reads a pack. `origin` names it in errors.
    pub fn from_yaml(origin: &str, text: &str) -> Result<Self, ConfigError> {
        // The digest must not depend on how an editor ends its lines.
        let pack = Self { origin: origin.to_owned(), source: text.replace("\r\n", "\n").into() };
        pack.compile().map(|_| pack)
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        let found = BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(name, source)| Self::built_in(name, source))
    }

    pub(crate) fn names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|(name, _)| *name)
    }

    fn built_in(name: &str, source: &str) -> Self {
        Self { origin: format!("pack `{name}`"), source: source.into() }
    }

    pub(super) fn compile(&self) -> Result<Compiled, ConfigError> {
        let file: PackFile = yaml::parse(&self.origin, &self.source)?;
        ConfigError::require_format(&self.origin, file.format, FORMAT)?;
        let fault = |cause: String| ConfigError::new(&self.origin, cause);
        let mut limits = Vec::new();
        for (name, currency, amount) in
            file.limits.iter().flat_map(|(name, by)| by.iter().map(move |(c, a)| (name, c, a)))
        {
            let amount = decimal_of(amount)
                .ok_or_else(|| fault(format!("limit `{name}`: {amount} is not an amount")))?;
            limits.push((
                name.clone(),
                Money::new(amount, currency).map_err(|error| fault(format!("limit `{name}`: {error}")))?,
            ));
        }
        let default_currency =
            file.default_currency.map(|code| Money::from_minor(0, &code).map(|money| money.currency));

        let names: Vec<&str> = file.limits.keys().map(String::as_str).collect();
        let mut rules: Vec<Rule> = Vec::new();
        for rule in file.rules {
            let place = format!("{}:{}", self.origin, rule.condition.referenced.line());
            let fault = |cause: &str| ConfigError::new(&place, format!("rule `{}`: {cause}", rule.id));
            if rules.iter().any(|earlier| earlier.id == rule.id) {
                return Err(fault("this id is used twice"));
            }
            let condition =
                Condition::compile(&rule.condition.value, &names).map_err(|cause| fault(&cause))?;
            let severity = match rule.effect {
                Effect::Deny => Severity::Error,
                Effect::Hold => Severity::Review,
                Effect::Log => Severity::Advisory,
            };
            rules.push(Rule { id: rule.id, condition, severity, message: rule.message, motive: rule.motive });
        }
        Ok(Compiled {
            name: file.name,
            accepts_reported_writes: file.accept_reported_writes.unwrap_or(true),
            default_currency: default_currency
                .transpose()
                .map_err(|error| fault(format!("`default_currency`: {error}")))?,
            limits,
            rules,
        })
    }
}
