//! Which findings stop anything: `enforce`, `shadow` and the waivers in `[policy]`.

use jiff::Timestamp;

use super::{
    Overrides, Policy,
    overrides::Waiver,
    selector::{Selector, Target},
};
use crate::types::{Caller, Code, Finding};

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
        let Overrides { shadow, enforce, .. } = &self.overrides;
        let selects_the_rule =
            |selector: &Selector| selector.selects(Code::PolicyViolation, Some(id), Target::default());
        if shadow.iter().any(selects_the_rule) {
            return "shadow";
        }
        let is_left_out_of_enforce = self.shadows(Code::PolicyViolation, Some(id), Target::default());
        if is_left_out_of_enforce && !enforce.as_deref().is_some_and(depends_on_the_tool) {
            return "shadow";
        }
        if is_left_out_of_enforce || depends_on_the_tool(shadow) { "active for some tools" } else { "active" }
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
