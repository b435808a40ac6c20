//! Behaviour specs: whether a call may run depends on what earlier calls returned for the same entity.
//!
//! The gate, `receipts spec check` and induction all see a run through [`State`].

pub(crate) mod file;
mod guard;
mod precondition;
mod state;

use std::{borrow::Cow, collections::BTreeSet};

use serde_json::json;
use sha2::{Digest, Sha256};

use self::file::{File, flattened};
pub(crate) use self::{
    guard::Guard,
    precondition::{Precondition, Violation},
    state::{Bindings, CallContext, ObservedCall, State},
};
#[cfg(feature = "cli")]
pub(crate) use self::{
    guard::{Clause, Op, number},
    precondition::amount,
    state::{AGE, binding_in, date, reads, related, usual_binding},
};
use super::{CounterIncrement, CounterValue, RuleInput};
use crate::{
    action::entity::MAX_NAMES,
    types::{Code, ConfigError, Finding, bare_tool_name, server_in_name, yaml},
};

/// Longer than any call runs. After that, the conversation's own history shows that a check is used up.
const USED_CHECK_WINDOW: std::time::Duration = std::time::Duration::from_hours(24);

/// What earlier calls must have returned before a tool may be called.
///
/// A spec can say, for instance, that a refund needs a policy check of the same order first. The gate stops a
/// call that lacks its check, with a [`Code::SpecDeviation`] finding. Each check permits one call, unless the
/// spec marks the action `repeatable`.
///
/// Write a spec by hand, or learn one from recorded runs with `receipts spec synthesize`, and give it to
/// [`GateBuilder::spec`](crate::GateBuilder::spec). `docs/guides/specs.md` describes the format.
///
/// # Examples
///
/// ```
/// use tower_receipts::{Gate, Spec};
///
/// let rules = "rules: [{ action: issue_refund, requires_prior: check_refund_policy }]";
/// let gate = Gate::builder().spec(Spec::from_yaml("refund rules", rules)?).build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Spec {
    pub(crate) file: File,
    pub(crate) bindings: Bindings,
    pub(crate) preconditions: Vec<Precondition>,
    pub(crate) digest: String,
    /// Each tool that the spec gives a server, with that server.
    servers: BTreeSet<(String, String)>,
}

impl Spec {
    /// Reads a spec or a rules file, ours or tracegraph's. `origin` names it in errors.
    ///
    /// # Errors
    ///
    /// Fails if the text has an unknown key, has neither `steps` nor `rules`, or has a step, rule or guard
    /// that is incomplete. The error names the step or rule.
    pub fn from_yaml(origin: &str, text: &str) -> Result<Self, ConfigError> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let file: File = yaml::parse(origin, &text)?;
        ConfigError::require_format(origin, file.tracegraph.unwrap_or(1), 1)?;
        file.validate().map_err(|cause| ConfigError::new(origin, cause))?;
        Ok(Self { digest: hex::encode(Sha256::digest(&text)), ..Self::of(file) })
    }

    pub(crate) fn of(file: File) -> Self {
        let bound = |step: &&file::Step| {
            Some((step.binding.clone()?, bare_tool_name(step.tool.as_ref()?).to_owned()))
        };
        let preconditions = Precondition::of_steps(&file.steps)
            .into_iter()
            .chain(file.rules.iter().map(Precondition::of_rule));
        let steps = flattened(&file.steps);
        let of_steps = steps.iter().filter_map(|step| Some((step.tool.as_ref()?, step.server.as_deref())));
        let of_rules = file.rules.iter().flat_map(|rule| &rule.requires_prior.0).map(|tool| (tool, None));
        let servers = of_steps.chain(of_rules).filter_map(|(tool, server)| {
            Some((bare_tool_name(tool).to_owned(), server.or(server_in_name(tool))?.to_owned()))
        });
        Self {
            servers: servers.collect(),
            bindings: steps.iter().filter_map(bound).collect(),
            preconditions: preconditions.collect(),
            file,
            digest: String::new(),
        }
    }

    pub(crate) fn name(&self) -> &str {
        if self.file.name.is_empty() { "rules" } else { &self.file.name }
    }

    fn preconditions_for<'a>(&'a self, tool: &'a str) -> impl Iterator<Item = &'a Precondition> {
        self.preconditions.iter().filter(move |precondition| precondition.tool == tool)
    }

    /// The first violation of each of the preconditions on the call.
    pub(crate) fn violations(&self, context: CallContext<'_>) -> Vec<Violation> {
        let before = self.without_other_servers(context.before, context.server);
        let context = CallContext { before: &before, ..context };
        let first_violation = |precondition: &Precondition| {
            if context.entity.is_too_large() {
                let message = format!("`{}` may name at most {MAX_NAMES} things in one call", context.tool);
                return Some(Violation::new("guard-violated", message));
            }
            context.entity.items().iter().find_map(|entity| {
                precondition.violation(
                    &precondition.state(CallContext { entity, ..context }, &self.bindings),
                    context.arguments,
                )
            })
        };
        self.preconditions_for(context.tool).filter_map(first_violation).collect()
    }

    /// A check counts if it is from the server of the call, or from the one that the spec names for it.
    fn without_other_servers<'a>(&self, before: &'a [ObservedCall], server: &str) -> Cow<'a, [ObservedCall]> {
        let is_foreign = |observed: &ObservedCall| {
            let its_server = observed.call.server_name();
            !its_server.is_empty()
                && !server.is_empty()
                && its_server != server
                && !self.servers.contains(&(observed.tool().to_owned(), its_server.to_owned()))
        };
        if before.iter().any(is_foreign) {
            before.iter().filter(|observed| !is_foreign(observed)).cloned().collect()
        } else {
            before.into()
        }
    }

    pub(crate) fn finding(&self, tool: &str, violation: Violation) -> Finding {
        let rule = Some(format!("spec.{}.{tool}", self.name()));
        Finding { rule, ..Finding::new(Code::SpecDeviation, violation.message) }.citing(violation.state)
    }

    /// Runs `look` on the context of the call being judged, if this spec restricts its tool.
    fn with_call<T>(&self, rule_input: &RuleInput<'_>, look: impl FnOnce(CallContext<'_>) -> T) -> Option<T> {
        let judged = rule_input.call?;
        let call = &judged.call;
        let tool = &self.preconditions_for(bare_tool_name(&call.tool)).next()?.tool;
        let entity = judged.given_entity();
        let before: Vec<ObservedCall> =
            if entity.is_empty() || self.preconditions_for(tool).any(|own| own.any_entity) {
                rule_input.history.calls().iter().map(ObservedCall::of).collect()
            } else {
                rule_input.history.linked(entity).map(ObservedCall::of).collect()
            };
        Some(look(CallContext {
            before: &before,
            tool,
            server: call.server_name(),
            entity,
            arguments: Some(&call.arguments),
            now: Some(rule_input.now),
        }))
    }

    /// Two calls that start together do not see each other,
    /// so the use of a check is counted in the store as well.
    pub(super) fn increment(&self, rule_input: &RuleInput<'_>) -> Option<CounterIncrement> {
        self.with_call(rule_input, |context| {
            let mut checks = Vec::new();
            if !context.entity.is_too_large() {
                for precondition in self.preconditions_for(context.tool) {
                    checks.extend(precondition.checks_used(&precondition.state(context, &self.bindings)));
                }
            }
            let key =
                json!([self.digest, context.tool, context.subject().values().collect::<Vec<_>>(), checks]);
            CounterIncrement {
                key: hex::encode(Sha256::digest(key.to_string())),
                window: USED_CHECK_WINDOW,
                adds: !checks.is_empty(),
                amount: None,
                currency: String::new(),
                rates: Vec::new(),
                subject: None,
            }
        })
    }

    /// Takes one value from `counter_values` if [`Self::increment`] gave an increment for this call.
    pub(super) fn apply<'a>(
        &self,
        rule_input: &RuleInput<'_>,
        counter_values: &mut impl Iterator<Item = &'a CounterValue>,
    ) -> Vec<Finding> {
        let findings = self.with_call(rule_input, |context| {
            let mut violations = self.violations(context);
            if counter_values.next().is_some_and(|value| value.count > 1) && violations.is_empty() {
                let message = format!("`{}` needs a check that another call has not used", context.tool);
                violations.push(Violation::new("guard-violated", message));
            }
            violations.into_iter().map(|violation| self.finding(context.tool, violation)).collect()
        });
        findings.unwrap_or_default()
    }
}
