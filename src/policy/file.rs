//! A pack as it is written. `policy-packs/pack.schema.json` says the same to editors.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_saphyr::Spanned;

use crate::types::yaml::OneOrMany;

pub(super) const FORMAT: u32 = 1;

/// Amounts by currency.
pub(crate) type Limit = BTreeMap<String, Value>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PackFile {
    pub format: u32,
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub include: Vec<Spanned<String>>,
    pub accept_reported_writes: Option<bool>,
    pub free_text_in_packets: Option<bool>,
    #[serde(default)]
    pub durable_allows: bool,
    pub default_currency: Option<Spanned<String>>,
    #[serde(default)]
    pub limits: BTreeMap<String, Limit>,
    /// A null one is for the operator to fill in, and the rules that read it are inactive until then.
    #[serde(default)]
    pub settings: BTreeMap<String, Value>,
    #[serde(default)]
    pub terms: BTreeMap<String, Spanned<String>>,
    /// Conditions that are tested once on each earlier call.
    #[serde(default)]
    pub seen: BTreeMap<String, Spanned<String>>,
    #[serde(default)]
    pub counters: BTreeMap<String, CounterFile>,
    #[serde(default)]
    pub rules: Vec<RuleFile>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CounterFile {
    #[serde(rename = "if")]
    pub condition: Spanned<String>,
    #[serde(default)]
    pub by: Vec<Grouping>,
    pub window: Spanned<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Grouping {
    Caller,
    Tool,
    Subject,
    Payee,
    Amount,
    /// The day that a payment is scheduled for.
    Day,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RuleFile {
    pub id: Spanned<String>,
    pub when: OneOrMany<Stage>,
    #[serde(rename = "if")]
    pub condition: Spanned<String>,
    pub effect: Effect,
    pub approvers: Option<u32>,
    pub role: Option<String>,
    #[serde(default)]
    pub hide: Vec<Spanned<String>>,
    pub hide_values: Option<Spanned<String>>,
    #[serde(default)]
    pub confidential: bool,
    pub message: String,
    pub hint: Option<String>,
    pub motive: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case", try_from = "String")]
pub(crate) enum Stage {
    Before,
    Result,
    Reply,
}

impl Stage {
    /// What a verdict at this stage is about.
    pub(crate) fn subject(self) -> &'static str {
        match self {
            Self::Before => "call",
            Self::Result => "result",
            Self::Reply => "reply",
        }
    }
}

impl TryFrom<String> for Stage {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match name.to_ascii_lowercase().as_str() {
            "before" => Ok(Self::Before),
            "result" => Ok(Self::Result),
            "reply" => Ok(Self::Reply),
            _ => Err(format!("`{name}` is not a stage; expected before, result or reply")),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Effect {
    Deny,
    Hold,
    Redact,
    Log,
}
