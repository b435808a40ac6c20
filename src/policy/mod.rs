//! Evaluates packs, specs and standing rules against a call, a result or a reply.
//!
//! A [`Pack`] is YAML text. [`compile`] checks it and compiles its CEL conditions, [`build`] combines the
//! packs with the operator's [`Overrides`] into a [`Policy`],
//! and [`apply`] turns the rules that fire into findings.

mod apply;
mod build;
mod compile;
mod condition;
mod counter;
mod currency;
mod enforcement;
mod failkit;
mod file;
mod functions;
mod increments;
mod input;
mod load;
mod overrides;
mod pack;
pub(crate) mod parser_stack;
mod scope;
mod selector;
pub(crate) mod spec;
pub(crate) mod standing;
mod syntax;
#[cfg(test)]
mod tests;
mod variables;

use jiff::tz::TimeZone;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub(crate) use self::{
    apply::Ruling,
    compile::CompiledPack,
    counter::{CounterIncrement, CounterValue, Counters, Suspended},
    file::Stage,
    input::RuleInput,
    overrides::Overrides,
    selector::Target,
};
use self::{overrides::Waiver, selector::Selector};
pub use self::{pack::Pack, spec::Spec, standing::StandingRules};
use crate::{
    lexicon::Kinds,
    types::{ConfigError, UNKNOWN_KIND, json::Fields},
};

#[cfg(feature = "cli")]
pub(crate) use self::{
    compile::{Rule, window},
    file::Limit,
    selector::names_tool,
};

/// The id of the finding that `escalate_on_tool_failure` adds.
pub(crate) const TOOL_FAILURE: &str = "core.tool-failure";

/// The packs in force, with the operator's changes.
#[derive(Debug)]
pub(crate) struct Policy {
    /// The first is [`Pack::always`].
    pub packs: Vec<CompiledPack>,
    specs: Vec<Spec>,
    pub digest: String,
    /// Like `digest`, but it does not change with what is waived or in shadow.
    rules_digest: String,
    overrides: Overrides,
    waivers: Vec<Waiver>,
    zone: TimeZone,
    readers: Vec<String>,
}

impl Policy {
    pub(crate) fn add_spec(&mut self, spec: Spec) {
        if self.specs.iter().all(|loaded| loaded.digest != spec.digest) {
            self.digest =
                format!("sha256:{}", hex::encode(Sha256::digest(format!("{} {}", self.digest, spec.digest))));
            self.specs.push(spec);
        }
    }

    /// Whether the two differ at most in what is waived or in shadow.
    pub(crate) fn has_the_rules_of(&self, other: &Self) -> bool {
        let specs = |policy: &Self| policy.specs.iter().map(|spec| spec.digest.clone()).collect::<Vec<_>>();
        self.rules_digest == other.rules_digest && specs(self) == specs(other)
    }

    /// Refuses a rule about a misspelt kind, which would never fire.
    ///
    /// This cannot be done when a pack is compiled, because the configuration can add kinds.
    pub(crate) fn check_kinds(&self, kinds: &Kinds) -> Result<(), ConfigError> {
        for pack in &self.packs {
            let named = pack.conditions().flat_map(|condition| &condition.kinds);
            for kind in named.filter(|kind| *kind != UNKNOWN_KIND) {
                let fault = |cause| ConfigError::new(format!("pack `{}`", pack.name), cause);
                kinds.names.require("kind", kind).map_err(fault)?;
            }
        }
        for kind in self.overrides.selectors().filter_map(Selector::kind) {
            kinds.names.require("kind", kind).map_err(|cause| ConfigError::new("[policy]", cause))?;
        }
        Ok(())
    }

    /// A sentence for each rule that is off until the operator fills in a setting.
    pub(crate) fn inactive_rules(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        for pack in &self.packs {
            for rule in pack.rules.iter().filter(|rule| !rule.needs.is_empty()) {
                let settings = rule.needs.join("` and `");
                sentences.push(format!(
                    "{} is off until you set `{settings}` in [policy.settings.{}]",
                    rule.id, pack.name
                ));
            }
        }
        sentences
    }

    /// Whether there is anything besides the rules that are always on.
    pub(crate) fn has_packs(&self) -> bool {
        self.packs.len() > 1 || !self.specs.is_empty()
    }

    /// The first pack whose counts or holds a restart must not lose.
    pub(crate) fn counts_or_holds(&self) -> Option<&str> {
        let holds = |pack: &CompiledPack| pack.rules.iter().any(|rule| rule.effect == file::Effect::Hold);
        self.packs
            .iter()
            .skip(1)
            .find(|pack| !pack.counters.is_empty() || holds(pack))
            .map(|pack| pack.name.as_str())
    }

    /// Whether a second call of this kind does no harm, by the setting of the rules that are always on.
    pub(crate) fn is_repeatable(&self, kind: &str) -> bool {
        self.packs
            .first()
            .is_some_and(|always| always.settings.list("repeatable").iter().any(|listed| listed == kind))
    }

    pub(crate) fn has_rules_for(&self, stage: Stage) -> bool {
        self.packs
            .iter()
            .skip(1)
            .flat_map(|pack| &pack.rules)
            .any(|rule| rule.needs.is_empty() && rule.stages.contains(&stage))
    }

    /// The first pack that accepts no reported evidence for a write.
    pub(crate) fn distrusts_reported(&self) -> Option<&str> {
        self.packs.iter().find(|pack| !pack.accepts_reported_writes).map(|pack| pack.name.as_str())
    }

    pub(crate) fn allows_free_text(&self) -> bool {
        self.overrides.free_text_in_packets.unwrap_or(self.packs.iter().all(|pack| pack.allows_free_text))
    }

    /// Whether an allowed reply or read waits until the ledger has it.
    pub(crate) fn needs_durable_allows(&self) -> bool {
        self.overrides.durable_allows || self.packs.iter().any(|pack| pack.durable_allows)
    }

    /// What is in force, for the ledger. Settings can name people, so they are only in the digest.
    pub(crate) fn summary(&self) -> Value {
        let pack = |pack: &CompiledPack| {
            let rules = pack.rules.iter().map(|rule| {
                let state = if rule.needs.is_empty() { self.state_of_rule(&rule.id) } else { "inactive" };
                json!({
                    "id": rule.id,
                    "effect": rule.effect,
                    "approvers": rule.approvers,
                    "role": rule.role,
                    "state": state,
                })
            });
            let limits = pack.limits.iter().map(|(name, amount)| format!("{name}: {amount}"));
            json!({
                "name": pack.name,
                "rules": rules.collect::<Value>(),
                "limits": limits.collect::<Value>(),
            })
        };
        json!({
            "policy_digest": self.digest,
            "packs": self.packs.iter().map(pack).collect::<Value>(),
            "specs": self.specs.iter().map(Spec::name).collect::<Value>(),
            "enforce": self.overrides.enforce,
            "shadow": self.overrides.shadow,
            "waivers": self.waivers.iter().map(Waiver::summary).collect::<Value>(),
        })
    }

    /// The roles that may read a private conversation. Empty if every reviewer may.
    pub(crate) fn readers(&self) -> Vec<String> {
        self.readers.clone()
    }

    pub(crate) fn escalates_on_tool_failure(&self) -> bool {
        self.overrides.escalate_on_tool_failure
    }
}
