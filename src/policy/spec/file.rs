//! A spec or a rules file as it is written. Both are tracegraph's formats, with a few more keys.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Guard;
use crate::types::yaml::OneOrMany;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct File {
    /// The format's version. A rules file need not give it.
    pub tracegraph: Option<u32>,
    pub name: String,
    pub inputs: Vec<String>,
    pub steps: Vec<Step>,
    #[serde(skip_serializing)]
    pub rules: Vec<Invariant>,
    /// How it came about, which nothing depends on.
    pub induction: Value,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    #[default]
    Call,
    Gate,
}

/// One struct for both kinds, so that a misspelt key is reported with its line.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Step {
    pub kind: Kind,
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<BTreeMap<String, Value>>,
    #[serde(rename = "as", skip_serializing_if = "Option::is_none")]
    pub binding: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_bearing: Option<bool>,
    /// For an argument, the feature that it must not exceed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub bounds: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub repeatable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guard: Option<Guard>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub then: Vec<Step>,
    #[serde(rename = "else", skip_serializing_if = "Vec::is_empty")]
    pub otherwise: Vec<Step>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Invariant {
    pub action: String,
    #[serde(default)]
    pub requires_prior: OneOrMany<String>,
    pub requires_guard: Option<Guard>,
    pub description: Option<String>,
    #[serde(default)]
    pub repeatable: bool,
    #[serde(default)]
    pub any_entity: bool,
}

/// Every step, those inside gates included, in the order written.
pub(crate) fn flattened(steps: &[Step]) -> Vec<&Step> {
    steps
        .iter()
        .flat_map(|step| [vec![step], flattened(&step.then), flattened(&step.otherwise)].concat())
        .collect()
}

impl Step {
    fn validate(&self) -> Result<(), String> {
        let is_like_a_gate = self.guard.is_some() || !self.then.is_empty() || !self.otherwise.is_empty();
        let is_like_a_call = self.tool.is_some()
            || self.args.is_some()
            || self.binding.is_some()
            || !self.bounds.is_empty()
            || self.repeatable;
        let fault = match (self.kind, &self.guard) {
            (Kind::Call, _) if is_like_a_gate => "`guard`, `then` and `else` need `kind: gate`",
            (Kind::Call, _) if self.tool.as_deref().is_none_or(str::is_empty) => "a call needs a `tool`",
            (Kind::Call, _) if self.bounds.values().any(|feature| !feature.contains('.')) => {
                "a bound is written `argument: binding.field`"
            }
            (Kind::Call, _) => return Ok(()),
            (Kind::Gate, _) if is_like_a_call => "a gate has only a `guard`, `then` and `else`",
            (Kind::Gate, _) if self.then.is_empty() && self.otherwise.is_empty() => {
                "the gate guards nothing; give it `then` or `else`"
            }
            (Kind::Gate, None) => "a gate needs a `guard`",
            (Kind::Gate, Some(guard)) => return guard.validate(),
        };
        Err(fault.to_owned())
    }
}

impl File {
    pub(super) fn validate(&self) -> Result<(), String> {
        if self.steps.is_empty() && self.rules.is_empty() {
            return Err("the spec has neither `steps` nor `rules`".to_owned());
        }
        for (step, number) in flattened(&self.steps).into_iter().zip(1..) {
            step.validate().map_err(|cause| format!("step {number}, `{}`: {cause}", step.id))?;
        }
        self.rules.iter().zip(1..).try_for_each(|(rule, number)| {
            let checked = match &rule.requires_guard {
                Some(guard) => guard.validate(),
                None if rule.requires_prior.0.is_empty() => {
                    Err("the rule needs `requires_prior` or `requires_guard`".to_owned())
                }
                None => Ok(()),
            };
            checked.map_err(|cause| format!("rule {number}, `{}`: {cause}", rule.action))
        })
    }
}
