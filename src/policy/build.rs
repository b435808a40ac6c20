//! Combines packs and the operator's overrides into a policy, and checks that they fit together.

use std::collections::{BTreeSet, VecDeque};

use jiff::tz::TimeZone;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{CompiledPack, Overrides, Pack, Policy, compile, overrides::Waiver, selector::Selector};
use crate::{
    action::ToolMap,
    types::{Code, ConfigError},
};

impl Policy {
    /// `maps` decide what the rules see, so they are part of the digest.
    pub(crate) fn new(packs: &[Pack], overrides: &Overrides, maps: &[ToolMap]) -> Result<Self, ConfigError> {
        let (sources, packs) = compile_all(packs, overrides)?;
        let fault = |cause: String| ConfigError::new("[policy]", cause);
        check_names(overrides, &packs).map_err(fault)?;
        let zone = match &overrides.time_zone {
            Some(name) => TimeZone::get(name)
                .map_err(|_| fault(format!("`{name}` is not in this system's time zone database")))?,
            None => TimeZone::UTC,
        };
        let mut waivers = Vec::new();
        for settings in &overrides.waivers {
            waivers.push(Waiver::new(settings, &zone).map_err(fault)?);
        }
        let fully_enforced =
            Overrides { shadow: Vec::new(), waivers: Vec::new(), enforce: None, ..overrides.clone() };
        Ok(Self {
            readers: reader_roles(&packs, overrides),
            packs,
            specs: Vec::new(),
            digest: digest(&sources, overrides, maps),
            rules_digest: digest(&sources, &fully_enforced, maps),
            overrides: overrides.clone(),
            waivers,
            zone,
        })
    }

    /// One pack to try out, without the rules that are always on. It makes no verdict, so it has no digest.
    #[cfg(feature = "cli")]
    pub(crate) fn of_one_pack(pack: &Pack) -> Result<Self, ConfigError> {
        let compiled = compile::compile(pack)?;
        compiled.require_an_active_rule(&pack.origin)?;
        Ok(Self {
            packs: vec![compiled],
            specs: Vec::new(),
            readers: Vec::new(),
            digest: String::new(),
            rules_digest: String::new(),
            overrides: Overrides::default(),
            waivers: Vec::new(),
            zone: TimeZone::UTC,
        })
    }
}

/// Compiles the rules that are always on, `packs`, and the packs that those include.
///
/// Returns each pack with the overrides written into it, and each compiled pack, in the same order.
fn compile_all(packs: &[Pack], overrides: &Overrides) -> Result<(Vec<Pack>, Vec<CompiledPack>), ConfigError> {
    let mut queue: VecDeque<Pack> = [Pack::always()].into_iter().chain(packs.iter().cloned()).collect();
    let mut loaded = Vec::<Pack>::new();
    let mut compiled = Vec::new();
    while let Some(mut pack) = queue.pop_front() {
        if loaded.iter().any(|earlier| earlier.source == pack.source) {
            continue;
        }
        // The same pack may be given twice, in code and in the configuration, each time with changes.
        for later in &queue {
            if later.source == pack.source {
                pack.change(later.limits.clone(), later.settings.clone());
            }
        }
        let name = compile::read(&pack)?.name;
        pack.change(
            overrides.limits.get(&name).cloned().unwrap_or_default(),
            overrides.settings.get(&name).cloned().unwrap_or_default(),
        );
        pack.groupings = overrides.counters.get(&name).cloned().unwrap_or_default();

        let new = compile::compile(&pack)?;
        new.require_an_active_rule(&pack.origin)?;
        if let Some(name) = name_in_use(&new, &compiled) {
            let cause = format!("another pack has `{name}` too; rename one of them");
            return Err(ConfigError::new(&pack.origin, cause));
        }
        queue.extend(new.includes.iter().cloned());
        compiled.push(new);
        loaded.push(pack);
    }
    Ok((loaded, compiled))
}

fn has_rule(packs: &[CompiledPack], id: &str) -> bool {
    packs.iter().flat_map(|pack| &pack.rules).any(|rule| rule.id == id)
}

/// A rule id of `new`, or its name, if one of `others` has it too.
fn name_in_use<'a>(new: &'a CompiledPack, others: &[CompiledPack]) -> Option<&'a str> {
    if let Some(rule) = new.rules.iter().find(|rule| has_rule(others, &rule.id)) {
        return Some(&rule.id);
    }
    others.iter().any(|other| other.name == new.name).then_some(new.name.as_str())
}

/// Refuses an override that names no loaded pack, rule or finding code, since it would do nothing.
fn check_names(overrides: &Overrides, packs: &[CompiledPack]) -> Result<(), String> {
    for name in overrides.limits.keys().chain(overrides.settings.keys()).chain(overrides.counters.keys()) {
        if packs.iter().all(|pack| pack.name != *name) {
            return Err(format!("no pack named `{name}` is loaded; load it, or remove its settings"));
        }
    }
    if overrides.selectors().any(Selector::is_empty) {
        return Err("an entry of `enforce` or `shadow` needs `finding`, `tool` or `kind`".to_owned());
    }
    let waived = || overrides.waivers.iter().map(|waiver| waiver.rule.as_str());
    for name in overrides.selectors().filter_map(Selector::finding).chain(waived()) {
        if !has_rule(packs, name) && Code::ALL.iter().all(|code| code.as_str() != name) {
            return Err(format!(
                "`{name}` is not a rule of a loaded pack, or a finding code; see `receipts policy list`"
            ));
        }
    }
    for name in waived() {
        if !has_rule(packs, name) && Code::OF_CLAIMS.iter().all(|code| code.as_str() != name) {
            return Err(format!("`{name}` cannot be waived; name a rule, or a finding about a claim"));
        }
    }
    Ok(())
}

fn digest(packs: &[Pack], overrides: &Overrides, maps: &[ToolMap]) -> String {
    let mut digest = Sha256::new();
    for pack in packs {
        digest.update(Sha256::digest(json!([pack.source, pack.limits, pack.settings]).to_string()));
    }
    digest.update(json!(overrides).to_string());
    for map in maps {
        digest.update(Sha256::digest(&map.source));
    }
    format!("sha256:{}", hex::encode(digest.finalize()))
}

/// The roles that the rules of the private packs ask for.
///
/// A pack is private if it keeps text out of packets, and it stays so even if the operator lets text in. If
/// only the operator keeps text out, every pack counts as private.
fn reader_roles(packs: &[CompiledPack], overrides: &Overrides) -> Vec<String> {
    let mut private: Vec<&CompiledPack> = packs.iter().filter(|pack| !pack.allows_free_text).collect();
    if private.is_empty() && overrides.free_text_in_packets == Some(false) {
        private.extend(packs);
    }
    let rules = private.into_iter().flat_map(|pack| &pack.rules);
    rules.filter_map(|rule| rule.role.clone()).collect::<BTreeSet<_>>().into_iter().collect()
}
