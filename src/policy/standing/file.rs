//! A standing rule as it is written: CauterRule's format, with `format` and `check` added.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    policy::Stage,
    types::{ConfigError, yaml},
};

pub(crate) const FORMAT: u32 = 1;
const MAX_ID: usize = 64;
const MAX_TEXT: usize = 2_000;
/// CauterRule's own bookkeeping, which is kept and not used.
const CARRIED: [&str; 11] = [
    "hit_count",
    "last_match",
    "template",
    "prevented_count",
    "broke_count",
    "neutral_count",
    "last_outcome",
    "last_outcome_at",
    "outcome_trend",
    "specificity",
    "specificity_inputs",
];

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Rule {
    #[serde(default = "first_format")]
    pub format: u32,
    pub id: String,
    pub when: When,
    #[serde(rename = "do")]
    pub then: Then,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<Check>,
    #[serde(default)]
    pub confidence: f64,
    pub status: RuleStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub promoted_at: Option<String>,
    #[serde(default)]
    pub provenance: Provenance,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taxonomy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pack: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub supersedes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superseded_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retired_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retirement_reason: Option<String>,
    #[serde(flatten)]
    pub carried: BTreeMap<String, Value>,
}

/// A file that names no format is CauterRule's.
fn first_format() -> u32 {
    1
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct When {
    pub trigger: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub context: Vec<String>,
    /// Words of the error that the rule is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Then {
    pub directive: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub because: Option<String>,
}

/// The condition under which the rule is broken. It has no way to allow anything.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Check {
    pub when: Stage,
    #[serde(rename = "if")]
    pub condition: String,
    pub effect: CheckEffect,
}

/// Mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CheckEffect {
    #[serde(alias = "Hold", alias = "HOLD")]
    Hold,
    #[serde(alias = "Deny", alias = "DENY")]
    Deny,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case", try_from = "String")]
pub(crate) enum RuleStatus {
    #[default]
    Candidate,
    Active,
    Retired,
    Superseded,
}

impl RuleStatus {
    pub(crate) const ALL: [Self; 4] = [Self::Candidate, Self::Active, Self::Retired, Self::Superseded];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Candidate => "candidate",
            Self::Active => "active",
            Self::Retired => "retired",
            Self::Superseded => "superseded",
        }
    }
}

impl TryFrom<String> for RuleStatus {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|status| status.as_str().eq_ignore_ascii_case(name.trim()));
        known.ok_or_else(|| {
            format!("`{name}` is not a status; expected candidate, active, retired or superseded")
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Provenance {
    pub source_trajectory: String,
    /// Every run that it was drawn from.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<String>,
    pub extracted_by: String,
    pub extract_timestamp: String,
    pub extraction_pass: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub draft_tournament_rank: Option<u32>,
    /// Why a person has to read it before it is active.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs_review: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay_evidence: Option<Evidence>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub promotion_mode: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<String>,
    #[serde(flatten)]
    pub carried: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Evidence {
    pub failures_prevented: Vec<String>,
    pub successes_broken: Vec<String>,
    pub precision: f64,
    pub recall: f64,
    #[serde(flatten)]
    pub carried: BTreeMap<String, Value>,
}

/// Whether `name` is safe as a file's name.
pub(crate) fn is_id(name: &str) -> bool {
    (1..=MAX_ID).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

impl Rule {
    pub(crate) fn from_yaml(origin: &str, text: &str) -> Result<Self, ConfigError> {
        let rule: Self = yaml::parse(origin, text)?;
        rule.validate(origin).map(|()| rule)
    }

    pub(crate) fn validate(&self, origin: &str) -> Result<(), ConfigError> {
        ConfigError::require_format(origin, self.format, FORMAT)?;
        let texts = [&self.when.trigger, &self.then.directive];
        let cause = if let Some(key) = self.carried.keys().find(|key| !CARRIED.contains(&key.as_str())) {
            format!("`{key}` is not a key of a rule")
        } else if !is_id(&self.id) {
            format!("`id` must be 1 to {MAX_ID} letters, digits, `-` and `_`")
        } else if texts.iter().any(|text| text.trim().is_empty()) {
            "`when.trigger` and `do.directive` must not be empty".to_owned()
        } else if texts.into_iter().chain(&self.then.because).any(|text| text.len() > MAX_TEXT) {
            format!("a trigger, a directive and a reason have at most {MAX_TEXT} bytes each")
        } else if !(0.0..=1.0).contains(&self.confidence) {
            "`confidence` must be from 0 to 1".to_owned()
        } else {
            return Ok(());
        };
        Err(ConfigError::new(origin, cause))
    }
}
