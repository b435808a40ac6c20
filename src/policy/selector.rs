//! Choosing findings by their code, tool or kind.

use serde::{Deserialize, Serialize};

use super::RuleInput;
use crate::types::{Action, Code, bare_tool_name, text::glob};

/// What a finding is about.
#[derive(Clone, Copy, Default)]
pub(crate) struct Target<'a> {
    /// The tool that was called, or that a claim needs.
    pub tool: Option<&'a str>,
    pub kinds: &'a [String],
    pub action: Option<&'a Action>,
}

impl<'a> Target<'a> {
    pub(super) fn of(rule_input: &RuleInput<'a>) -> Self {
        rule_input.call.map_or_else(Self::default, |call| Self {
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
    pub(super) finding: Option<String>,
    pub(super) tool: Option<String>,
    pub(super) kind: Option<String>,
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

    pub(super) fn selects(&self, code: Code, rule: Option<&str>, target: Target<'_>) -> bool {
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
