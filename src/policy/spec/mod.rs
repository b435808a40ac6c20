//! Behaviour specs: a call is licensed by what earlier calls returned for the same entity.
//!
//! The gate, `receipts spec check` and induction all see a run through [`State`].

mod entity;
pub(crate) mod file;
mod guard;
mod licence;
mod state;

use std::{borrow::Cow, collections::BTreeSet};

use serde_json::json;
use sha2::{Digest, Sha256};

use self::file::{File, flattened};
pub(crate) use self::{
    entity::Entity,
    guard::Guard,
    licence::{Breach, Licence},
    state::{Bindings, Moment, Seen, State},
};
#[cfg(feature = "cli")]
pub(crate) use self::{
    entity::is_id_key,
    guard::{Clause, Op, number},
    licence::amount,
    state::{AGE, binding_in, date, reads, related, usual_binding},
};
use super::{CounterIncrement, CounterValue, Situation};
use crate::types::{Code, ConfigError, Finding, bare_tool_name, server_in_name, yaml};

/// Longer than any call runs. After that, the conversation's own history shows that a check is used up.
const SPENT_FOR: std::time::Duration = std::time::Duration::from_hours(24);

/// What earlier calls must have returned before a tool may be called. `docs/guides/specs.md` describes the format.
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
    pub(crate) licences: Vec<Licence>,
    pub(crate) digest: String,
    /// Each tool that the spec gives a server, with that server.
    servers: BTreeSet<(String, String)>,
}

impl Spec {
    /// Reads a spec or a rules file, ours or tracegraph's. `origin` names it in errors.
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
        let licences =
            Licence::of_steps(&file.steps).into_iter().chain(file.rules.iter().map(Licence::of_rule));
        let steps = flattened(&file.steps);
        let of_steps = steps.iter().filter_map(|step| Some((step.tool.as_ref()?, step.server.as_deref())));
        let of_rules = file.rules.iter().flat_map(|rule| &rule.requires_prior.0).map(|tool| (tool, None));
        let servers = of_steps.chain(of_rules).filter_map(|(tool, server)| {
            Some((bare_tool_name(tool).to_owned(), server.or(server_in_name(tool))?.to_owned()))
        });
        Self {
            servers: servers.collect(),
            bindings: steps.iter().filter_map(bound).collect(),
            licences: licences.collect(),
            file,
            digest: String::new(),
        }
    }

    pub(crate) fn name(&self) -> &str {
        if self.file.name.is_empty() { "rules" } else { &self.file.name }
    }

    fn licences_for<'a>(&'a self, tool: &'a str) -> impl Iterator<Item = &'a Licence> {
        self.licences.iter().filter(move |licence| licence.tool == tool)
    }

    /// What each licence for the call has against it.
    pub(crate) fn breaches(&self, moment: Moment<'_>) -> Vec<Breach> {
        let before = self.without_other_servers(moment.before, moment.server);
        let moment = Moment { before: &before, ..moment };
        let first = |licence: &Licence| {
            if moment.entity.is_too_large() {
                let message =
                    format!("`{}` may name at most {} things in one call", moment.tool, entity::MAX_NAMES);
                return Some(Breach { kind: "guard-violated", message, state: Vec::new() });
            }
            moment.entity.items().iter().find_map(|entity| {
                licence.breach(&licence.state(Moment { entity, ..moment }, &self.bindings), moment.arguments)
            })
        };
        self.licences_for(moment.tool).filter_map(first).collect()
    }

    /// A check counts if it is from the server of the call, or from the one that the spec names for it.
    fn without_other_servers<'a>(&self, before: &'a [Seen], server: &str) -> Cow<'a, [Seen]> {
        let is_foreign = |seen: &Seen| {
            let own = seen.call.server_name();
            !own.is_empty()
                && !server.is_empty()
                && own != server
                && !self.servers.contains(&(seen.tool().to_owned(), own.to_owned()))
        };
        if before.iter().any(is_foreign) {
            before.iter().filter(|seen| !is_foreign(seen)).cloned().collect()
        } else {
            before.into()
        }
    }

    pub(crate) fn finding(&self, tool: &str, breach: Breach) -> Finding {
        let rule = Some(format!("spec.{}.{tool}", self.name()));
        Finding { rule, ..Finding::new(Code::SpecDeviation, breach.message) }.citing(breach.state)
    }

    /// Looks at the call in `situation`, if this spec is about its tool.
    fn at<T>(&self, situation: &Situation<'_>, look: impl FnOnce(Moment<'_>) -> T) -> Option<T> {
        let call = &situation.call?.call;
        let tool = &self.licences_for(bare_tool_name(&call.tool)).next()?.tool;
        let before: Vec<Seen> = situation.history.calls().iter().map(Seen::of).collect();
        let entity = Entity::of(&call.arguments);
        Some(look(Moment {
            before: &before,
            tool,
            server: call.server_name(),
            entity: &entity,
            arguments: Some(&call.arguments),
            now: Some(situation.now),
        }))
    }

    /// Two calls that start together do not see each other, so the use of a check is counted in the store as well.
    pub(super) fn charge(&self, situation: &Situation<'_>) -> Option<CounterIncrement> {
        self.at(situation, |moment| {
            let checks: Vec<_> = self
                .licences_for(moment.tool)
                .filter(|_| !moment.entity.is_too_large())
                .flat_map(|licence| licence.spends(&licence.state(moment, &self.bindings)))
                .collect();
            let key =
                json!([self.digest, moment.tool, moment.subject().values().collect::<Vec<_>>(), checks]);
            CounterIncrement {
                key: hex::encode(Sha256::digest(key.to_string())),
                window: SPENT_FOR,
                adds: !checks.is_empty(),
                amount: None,
                currency: String::new(),
                rates: Vec::new(),
                subject: None,
            }
        })
    }

    /// Takes a tally if [`Self::charge`] gave a charge.
    pub(super) fn apply<'a>(
        &self,
        situation: &Situation<'_>,
        tallies: &mut impl Iterator<Item = &'a CounterValue>,
    ) -> Vec<Finding> {
        let findings = self.at(situation, |moment| {
            let mut breaches = self.breaches(moment);
            if tallies.next().is_some_and(|tally| tally.count > 1) && breaches.is_empty() {
                let message = format!("`{}` needs a check that another call has not used", moment.tool);
                breaches.push(Breach { kind: "guard-violated", message, state: Vec::new() });
            }
            breaches.into_iter().map(|breach| self.finding(moment.tool, breach)).collect()
        });
        findings.unwrap_or_default()
    }
}
