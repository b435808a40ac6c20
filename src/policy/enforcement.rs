//! Which findings stop anything: `enforce`, `shadow` and the waivers in `[policy]`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Policy, Situation, overrides::Waiver};
use crate::types::{Action, Caller, Code, Finding, bare_tool_name, text::glob};

/// What a finding is about.
#[derive(Clone, Copy, Default)]
pub(crate) struct Target<'a> {
    /// The tool that was called, or that a claim needs.
    pub tool: Option<&'a str>,
    pub kinds: &'a [String],
    pub action: Option<&'a Action>,
}

impl<'a> Target<'a> {
    pub(super) fn of(situation: &Situation<'a>) -> Self {
        situation.call.map_or_else(Self::default, |call| Self {
            tool: Some(&call.call.tool),
            kinds: &call.kinds,
            action: Some(&call.action),
        })
    }
}

/// One entry of `enforce` or `shadow`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(
    untagged,
    expecting = "expected a rule id, a finding code, or a table with `finding`, `tool` or `kind`"
)]
pub(crate) enum Selector {
    Finding(String),
    All(Conditions),
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Conditions {
    finding: Option<String>,
    tool: Option<String>,
    kind: Option<String>,
}

impl Selector {
    pub(super) fn finding(&self) -> Option<&str> {
        match self {
            Self::Finding(name) => Some(name),
            Self::All(conditions) => conditions.finding.as_deref(),
        }
    }

    pub(super) fn kind(&self) -> Option<&str> {
        match self {
            Self::Finding(_) => None,
            Self::All(conditions) => conditions.kind.as_deref(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        matches!(self, Self::All(Conditions { finding: None, tool: None, kind: None }))
    }

    fn selects(&self, code: Code, rule: Option<&str>, target: Target<'_>) -> bool {
        let is_named = self.finding().is_none_or(|name| name == code.as_str() || Some(name) == rule);
        let Self::All(Conditions { tool, kind, .. }) = self else { return is_named };
        let is_the_tool = |pattern: &String| target.tool.is_some_and(|tool| names_tool(pattern, tool));
        is_named
            && tool.as_ref().is_none_or(is_the_tool)
            && kind.as_ref().is_none_or(|kind| target.kinds.contains(kind))
    }
}

/// Whether a selector's `tool` fits this one, with or without its server.
pub(crate) fn names_tool(pattern: &str, tool: &str) -> bool {
    glob(pattern, tool) || glob(pattern, bare_tool_name(tool))
}

impl Policy {
    /// The `tool` of each selector. Only traffic can tell whether one is misspelt.
    #[cfg(feature = "cli")]
    pub(crate) fn tool_patterns(&self) -> Vec<String> {
        let patterns = self.overrides.selectors().filter_map(|selector| match selector {
            Selector::All(conditions) => conditions.tool.clone(),
            Selector::Finding(_) => None,
        });
        patterns.collect()
    }

    /// Whether such a finding is only recorded.
    pub(crate) fn shadows(&self, code: Code, rule: Option<&str>, target: Target<'_>) -> bool {
        let is_in = |list: &[Selector]| list.iter().any(|selector| selector.selects(code, rule, target));
        // A reply that cannot be read could be about any tool, the enforced ones included.
        let is_left_out = code != Code::UnreadableResponse
            && self.overrides.enforce.as_deref().is_some_and(|enforced| !is_in(enforced));
        is_left_out || is_in(&self.overrides.shadow)
    }

    /// `active`, `shadow`, or `active for some tools`.
    pub(crate) fn state_of_rule(&self, id: &str) -> &'static str {
        let depends_on_the_tool = |list: &[Selector]| {
            list.iter().any(|selector| {
                let is_named = selector.finding().is_none_or(|name| name == id || name == "policy_violation");
                is_named && !selector.selects(Code::PolicyViolation, Some(id), Target::default())
            })
        };
        let is_shadowed_by_name = self
            .overrides
            .shadow
            .iter()
            .any(|selector| selector.selects(Code::PolicyViolation, Some(id), Target::default()));
        match self.shadows(Code::PolicyViolation, Some(id), Target::default()) {
            true if is_shadowed_by_name => "shadow",
            true if !self.overrides.enforce.as_deref().is_some_and(depends_on_the_tool) => "shadow",
            false if !depends_on_the_tool(&self.overrides.shadow) => "active",
            _ => "active for some tools",
        }
    }

    /// Makes a finding advisory if it is in shadow.
    pub(crate) fn apply_shadow(&self, finding: Finding, target: Target<'_>) -> Finding {
        if finding.stops() && self.shadows(finding.code, finding.rule.as_deref(), target) {
            finding.in_shadow()
        } else {
            finding
        }
    }

    /// The waiver in force for this rule id or finding code.
    pub(crate) fn waiver(
        &self,
        name: &str,
        target: Target<'_>,
        caller: Option<&Caller>,
        now: Timestamp,
    ) -> Option<&Waiver> {
        self.waivers.iter().find(|waiver| waiver.covers(name, target, caller, now))
    }
}
