//! The rule evaluator.

mod charges;
mod compile;
mod condition;
mod counter;
mod enforcement;
mod exchange;
mod failkit;
mod file;
mod functions;
mod load;
mod overrides;
mod pack;
mod ruling;
mod scope;
mod selector;
mod situation;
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
    compile::Compiled,
    counter::{CounterIncrement, CounterValue, Counters, Suspended},
    file::Stage,
    overrides::Overrides,
    ruling::Ruling,
    selector::Target,
    situation::Situation,
};
use self::{overrides::Waiver, selector::Selector};
pub use self::{pack::Pack, spec::Spec, standing::StandingRules};
use crate::{
    action::ToolMap,
    lexicon::Kinds,
    types::{Code, ConfigError, UNKNOWN_KIND, json::Fields},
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
    pub packs: Vec<Compiled>,
    specs: Vec<Spec>,
    pub digest: String,
    /// Covers the same, but for what is waived or in shadow.
    rules_digest: String,
    overrides: Overrides,
    waivers: Vec<Waiver>,
    zone: TimeZone,
}

impl Policy {
    /// `maps` decide what the rules see, so they are part of the digest.
    pub(crate) fn new(packs: &[Pack], overrides: &Overrides, maps: &[ToolMap]) -> Result<Self, ConfigError> {
        let fault = |cause: String| ConfigError::new("[policy]", cause);
        let mut waiting: std::collections::VecDeque<Pack> =
            [Pack::always()].into_iter().chain(packs.iter().cloned()).collect();
        let (mut loaded, mut compiled, mut digest) =
            (Vec::<Pack>::new(), Vec::<Compiled>::new(), Sha256::new());
        while let Some(mut pack) = waiting.pop_front() {
            if loaded.iter().any(|earlier| earlier.source == pack.source) {
                continue;
            }
            // The same pack may be given twice, in code and in the configuration, each time with changes.
            let twins: Vec<Pack> =
                waiting.iter().filter(|twin| twin.source == pack.source).cloned().collect();
            twins.into_iter().for_each(|twin| pack.change(twin.limits, twin.settings));
            let name = compile::read(&pack)?.name;
            pack.change(
                overrides.limits.get(&name).cloned().unwrap_or_default(),
                overrides.settings.get(&name).cloned().unwrap_or_default(),
            );
            pack.groupings = overrides.counters.get(&name).cloned().unwrap_or_default();
            let own = compile::compile(&pack)?;
            own.require_an_active_rule(&pack.origin)?;
            let taken =
                |id: &String| compiled.iter().flat_map(|other| &other.rules).any(|rule| rule.id == *id);
            if let Some(clash) = own
                .rules
                .iter()
                .map(|rule| &rule.id)
                .find(|id| taken(id))
                .or(compiled.iter().map(|other| &other.name).find(|other| **other == name))
            {
                return Err(ConfigError::new(&pack.origin, format!("another pack has `{clash}` too")));
            }
            digest.update(Sha256::digest(json!([pack.source, pack.limits, pack.settings]).to_string()));
            waiting.extend(own.includes.iter().cloned());
            compiled.push(own);
            loaded.push(pack);
        }
        let digest_with = |overrides: &Overrides| {
            let mut digest = digest.clone().chain_update(json!(overrides).to_string());
            maps.iter().for_each(|map| digest.update(Sha256::digest(&map.source)));
            format!("sha256:{}", hex::encode(digest.finalize()))
        };
        let unexcused =
            Overrides { shadow: Vec::new(), waivers: Vec::new(), enforce: None, ..overrides.clone() };

        if let Some(name) = overrides
            .limits
            .keys()
            .chain(overrides.settings.keys())
            .chain(overrides.counters.keys())
            .find(|name| compiled.iter().all(|pack| pack.name != **name))
        {
            return Err(fault(format!("no pack named `{name}` is loaded")));
        }
        let is_rule = |id: &str| compiled.iter().flat_map(|pack| &pack.rules).any(|rule| rule.id == id);
        if overrides.selectors().any(Selector::is_empty) {
            return Err(fault(
                "an entry of `enforce` or `shadow` needs `finding`, `tool` or `kind`".to_owned(),
            ));
        }
        let waived = overrides.waivers.iter().map(|waiver| waiver.rule.as_str());
        let mut names = overrides.selectors().filter_map(Selector::finding).chain(waived.clone());
        if let Some(name) =
            names.find(|name| !is_rule(name) && Code::ALL.iter().all(|code| code.as_str() != *name))
        {
            return Err(fault(format!("`{name}` is not a rule of a loaded pack, or a finding code")));
        }
        let is_waivable =
            |name: &str| is_rule(name) || Code::OF_CLAIMS.iter().any(|code| code.as_str() == name);
        if let Some(name) = waived.clone().find(|name| !is_waivable(name)) {
            return Err(fault(format!("`{name}` cannot be waived; name a rule, or a finding about a claim")));
        }
        let zone = match &overrides.time_zone {
            Some(name) => TimeZone::get(name)
                .map_err(|_| fault(format!("`{name}` is not in this system's time zone database")))?,
            None => TimeZone::UTC,
        };
        let waivers = overrides
            .waivers
            .iter()
            .map(|waiver| Waiver::new(waiver, &zone))
            .collect::<Result<_, _>>()
            .map_err(fault)?;
        Ok(Self {
            packs: compiled,
            specs: Vec::new(),
            digest: digest_with(overrides),
            rules_digest: digest_with(&unexcused),
            overrides: overrides.clone(),
            waivers,
            zone,
        })
    }

    pub(crate) fn add_spec(&mut self, spec: Spec) {
        if self.specs.iter().all(|own| own.digest != spec.digest) {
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

    /// A rule about a misspelt kind would never fire. Kinds can be configured, so a pack alone cannot tell.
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
        let rules = self.packs.iter().flat_map(|pack| pack.rules.iter().map(move |rule| (&pack.name, rule)));
        let waiting = rules.filter(|(_, rule)| !rule.needs.is_empty());
        waiting
            .map(|(pack, rule)| {
                format!(
                    "{} is off until you set `{}` in [policy.settings.{pack}]",
                    rule.id,
                    rule.needs.join("` and `")
                )
            })
            .collect()
    }

    /// Whether there is anything besides the rules that are always on.
    pub(crate) fn has_packs(&self) -> bool {
        self.packs.len() > 1 || !self.specs.is_empty()
    }

    /// The first pack whose counts or holds a restart must not lose.
    pub(crate) fn counts_or_holds(&self) -> Option<&str> {
        let holds = |pack: &Compiled| pack.rules.iter().any(|rule| rule.effect == file::Effect::Hold);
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
            .is_some_and(|always| always.settings.list("repeatable").iter().any(|own| own == kind))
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
        let pack = |pack: &Compiled| {
            let rules = pack.rules.iter().map(|rule| {
                let state = if rule.needs.is_empty() { self.state_of_rule(&rule.id) } else { "inactive" };
                json!({ "id": rule.id, "effect": rule.effect, "approvers": rule.approvers, "role": rule.role, "state": state })
            });
            let limits = pack.limits.iter().map(|(name, amount)| format!("{name}: {amount}"));
            json!({ "name": pack.name, "rules": rules.collect::<Value>(), "limits": limits.collect::<Value>() })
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

    /// The roles that may read a conversation whose text must not leave the store: those that its rules ask for.
    pub(crate) fn readers(&self) -> Vec<String> {
        // Letting text into packets does not open a pack's records to every reviewer.
        let is_by_a_pack = self.packs.iter().any(|pack| !pack.allows_free_text);
        if !is_by_a_pack && self.allows_free_text() {
            return Vec::new();
        }
        let packs = self.packs.iter().filter(|pack| !is_by_a_pack || !pack.allows_free_text);
        let roles = packs.flat_map(|pack| &pack.rules).filter_map(|rule| rule.role.clone());
        roles.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    pub(crate) fn escalates_on_tool_failure(&self) -> bool {
        self.overrides.escalate_on_tool_failure
    }
}
