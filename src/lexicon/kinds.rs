//! The kinds of action, and how they relate.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Names, Set};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Trait {
    Reads,
    Broad,
    Light,
    Textual,
    Starts,
    Verifies,
    Delivery,
    PaysOut,
    Carries,
    Switches,
    Performed,
}

/// One entry of `data/kinds.toml`, or of `[kinds]` in `receipts.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct KindSettings {
    says: String,
    traits: Vec<Trait>,
    backed_by: String,
    shown_by: String,
    about: String,
}

#[derive(Deserialize)]
struct KindFile {
    things: String,
    states: BTreeMap<String, String>,
    kinds: BTreeMap<String, KindSettings>,
}

#[derive(Debug)]
struct Kind {
    says: String,
    backed_by: Set,
    shown_by: Set,
    about: Set,
}

#[derive(Debug, Default)]
pub(crate) struct Kinds {
    pub names: Names,
    pub things: Names,
    pub states: Names,
    kinds: Vec<Kind>,
    contradicted_by: Vec<Set>,
    with_trait: [Set; 11],
}

impl Kinds {
    pub(super) fn load(extra: &BTreeMap<String, KindSettings>) -> Result<Self, String> {
        let file: KindFile =
            toml::from_str(include_str!("data/kinds.toml")).map_err(|error| error.to_string())?;
        if let Some(taken) = extra.keys().find(|name| file.kinds.contains_key(*name)) {
            return Err(format!("the kind `{taken}` is built in; add words to it under `[verbs]`"));
        }
        let mut loaded = Self::default();
        let all = || file.kinds.iter().chain(extra);
        all().try_for_each(|(name, _)| loaded.names.add(name).map(drop))?;
        file.things.split_whitespace().try_for_each(|name| loaded.things.add(name).map(drop))?;
        file.states.keys().try_for_each(|name| loaded.states.add(name).map(drop))?;
        for others in file.states.values() {
            loaded.contradicted_by.push(loaded.states.require("state", others)?);
        }
        for (member, (name, settings)) in all().enumerate() {
            for having in &settings.traits {
                if let Some(set) = loaded.with_trait.get_mut(*having as usize) {
                    *set |= Set::only(member);
                }
            }
            loaded.kinds.push(Kind {
                says: if settings.says.is_empty() {
                    format!("is of kind `{name}`")
                } else {
                    settings.says.clone()
                },
                backed_by: loaded.names.require("kind", &settings.backed_by)?,
                shown_by: loaded.names.require("kind", &settings.shown_by)?,
                about: loaded.things.require("thing", &settings.about)?,
            });
        }
        Ok(loaded)
    }

    pub(crate) fn with(&self, having: Trait) -> Set {
        self.with_trait.get(having as usize).copied().unwrap_or_default()
    }

    /// The kind with this name, or nothing.
    pub(crate) fn named(&self, name: &str) -> Set {
        self.names.get(name).unwrap_or_default()
    }

    pub(crate) fn thing(&self, name: &str) -> Set {
        self.things.get(name).unwrap_or_default()
    }

    fn each(&self, kinds: Set) -> impl Iterator<Item = (Set, &Kind)> {
        kinds.members().filter_map(|member| Some((Set::only(member), self.kinds.get(member)?)))
    }

    pub(crate) fn backed_by(&self, kinds: Set) -> Set {
        self.each(kinds).map(|(_, kind)| kind.backed_by).collect()
    }

    pub(crate) fn shown_by(&self, kinds: Set) -> Set {
        self.each(kinds).map(|(own, kind)| own | kind.shown_by).collect()
    }

    pub(crate) fn contradicting(&self, states: Set) -> Set {
        states.members().filter_map(|member| self.contradicted_by.get(member).copied()).collect::<Set>()
            - states
    }

    /// Picks among a verb's kinds by the things around it.
    pub(crate) fn narrow(&self, kinds: Set, things: Set) -> Set {
        self.each(kinds)
            .filter(|(_, kind)| kind.about.meets(things))
            .map(|(set, _)| set)
            .collect::<Set>()
            .or(kinds)
    }

    /// The most telling of `kinds`.
    pub(crate) fn principal(&self, kinds: Set) -> Set {
        let telling =
            (kinds - self.with(Trait::Broad) - self.with(Trait::Light)).or(kinds - self.with(Trait::Broad));
        telling.or(kinds).members().next().map_or(Set::EMPTY, Set::only)
    }

    pub(crate) fn name(&self, kinds: Set) -> &str {
        self.names.of(self.principal(kinds)).next().unwrap_or("unknown")
    }

    /// Completes "a call that ...".
    pub(crate) fn says(&self, kinds: Set) -> &str {
        self.each(self.principal(kinds)).next().map_or("does what the reply says", |(_, kind)| &kind.says)
    }
}
