//! `receipts.toml`: one file for the library and every command. `docs/reference/configuration.md` lists its keys.

mod files;
mod proxy;
mod review;
mod sources;
pub(crate) mod standing;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, IntoDeserializer},
};

use self::sources::{add_pack, choose_profile, watch};
#[cfg(feature = "cli")]
pub(crate) use self::{files::read_text, sources::pack};
pub(crate) use self::{
    files::{from_environment, from_toml, load},
    proxy::ProxySettings,
};
use crate::{
    action::ToolMap,
    gate::{GateBuilder, Location, Mode, Rules},
    lexicon::{KindSettings, LanguageFile, WordLists},
    policy::{Overrides, Spec},
    receipt::Keyring,
    sink::{DirectorySink, TracingSink},
    types::ConfigError,
};

const FORMAT: u32 = 1;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    format: Option<u32>,
    #[serde(deserialize_with = "in_any_case")]
    mode: Option<Mode>,
    pub packs: Vec<String>,
    specs: Vec<PathBuf>,
    tool_maps: Vec<String>,
    profile: Option<PathBuf>,
    policy: Overrides,
    languages: Vec<PathBuf>,
    keys: Option<PathBuf>,
    pub store: Option<String>,
    hold_lifetime_seconds: Option<u64>,
    idempotency_lifetime_seconds: Option<u64>,
    review: review::ReviewSettings,
    pub trust_reported: Option<bool>,
    danger_fail_open: Option<bool>,
    max_body_bytes: Option<usize>,
    in_flight_bytes: Option<usize>,
    repair_attempts: Option<u8>,
    memory_bytes: Option<usize>,
    receipt_lifetime_seconds: Option<u64>,
    reply_pointer: Option<String>,
    replacement: Option<String>,
    packets: Packets,
    redaction: Redaction,
    verbs: BTreeMap<String, WordLists>,
    kinds: BTreeMap<String, KindSettings>,
    pub proxy: ProxySettings,
    pub rules: standing::RuleSettings,
    /// Leaves the standing rules out, for the commands that test them.
    #[serde(skip)]
    pub without_standing_rules: bool,
    /// The file, which relative paths start from.
    #[serde(skip)]
    path: PathBuf,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Packets {
    directory: Option<PathBuf>,
    #[serde(deserialize_with = "in_any_case")]
    format: Option<PacketFormat>,
    log: bool,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum PacketFormat {
    Json,
    Markdown,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Redaction {
    literals: Vec<String>,
    regexes: Vec<String>,
}

fn in_any_case<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    let name = String::deserialize(deserializer)?.to_ascii_lowercase();
    T::deserialize(name.into_deserializer()).map(Some)
}

impl GateBuilder {
    /// Applies a `receipts.toml`. Its lists add to what is set already, and its other keys replace it.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read, has an unknown key or a bad value, or names a key file, a language file or
    /// an environment variable that cannot be read. Packs, specs and tool maps are read by [`build`](Self::build).
    pub fn config_file(self, path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Config::load(path.as_ref())?.apply(self)
    }
}

impl Config {
    /// The part of the file that a reload reads again.
    fn add_rules(self, rules: &mut Rules, with_standing: bool) -> Result<(), ConfigError> {
        self.packs.iter().try_for_each(|name| add_pack(rules, name, self.base()))?;
        self.add_maps(rules)?;
        self.review.add_reviewers(rules)?;
        for path in &self.specs {
            watch(rules, &self.base().join(path), Spec::from_yaml).map(|spec| rules.specs.push(spec))?;
        }
        if with_standing {
            match &self.rules.directory {
                Some(store) => standing::add(rules, &self.base().join(store))?,
                None => standing::add_default(rules, self.base())?,
            }
        }
        if let Some(path) = &self.profile {
            choose_profile(rules, self.base().join(path));
        }
        rules.mode = self.mode;
        rules.overrides = self.policy;
        Ok(())
    }

    fn add_maps(&self, rules: &mut Rules) -> Result<(), ConfigError> {
        for name in &self.tool_maps {
            let path = self.base().join(name);
            rules.files.push(path.clone());
            let map =
                if path.is_file() { load(&path, ToolMap::from_yaml)? } else { ToolMap::built_in(name)? };
            rules.maps.push(map);
        }
        Ok(())
    }

    pub(crate) fn load(path: &Path) -> Result<Self, ConfigError> {
        let config: Self = load(path, from_toml)?;
        ConfigError::require_format(&path.display().to_string(), config.format.unwrap_or(FORMAT), FORMAT)?;
        if config.mode == Some(Mode::Shadow) && config.policy.enforce.is_some() {
            let cause = "`mode = \"shadow\"` stops nothing, so `enforce` would have no effect; remove `mode`, and all \
                that `enforce` does not select stays in shadow";
            return Err(ConfigError::new(path.display(), cause));
        }
        Ok(Self { path: path.to_owned(), ..config })
    }

    #[cfg(feature = "cli")]
    pub(crate) fn load_if_any(path: Option<&Path>) -> Result<Self, ConfigError> {
        path.map_or_else(|| Ok(Self::default()), Self::load)
    }

    pub(crate) fn base(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// Forgets the store and the sinks, for a command that must write nothing.
    #[cfg(feature = "cli")]
    pub(crate) fn disconnect(&mut self) {
        self.packets = Packets::default();
        self.store = None;
        self.review = review::ReviewSettings::default();
    }

    /// A builder with this configuration, and the memory store unless it names another.
    #[cfg(feature = "cli")]
    pub(crate) fn builder(&self) -> Result<GateBuilder, ConfigError> {
        self.apply(GateBuilder::default().memory())
    }

    /// A gate for recorded runs, which writes nothing.
    #[cfg(feature = "cli")]
    pub(crate) fn offline_gate(mut self) -> Result<crate::gate::Gate, ConfigError> {
        self.disconnect();
        self.builder()?.build()
    }

    /// For a command that decides no hold, and so needs no webhook's secret.
    #[cfg(feature = "cli")]
    pub(crate) fn without_review(self) -> Self {
        Self { review: Default::default(), ..self }
    }

    pub(crate) fn location(&self) -> Result<Option<Location>, ConfigError> {
        self.store.as_ref().map(|store| Location::parse(&from_environment(store)?, self.base())).transpose()
    }

    pub(crate) fn has_a_file(&self) -> bool {
        !self.path.as_os_str().is_empty()
    }

    pub(crate) fn packet_directory(&self) -> Option<PathBuf> {
        self.packets.directory.as_ref().map(|directory| self.base().join(directory))
    }

    pub(crate) fn key_file(&self) -> Option<PathBuf> {
        self.keys.as_ref().map(|keys| self.base().join(keys))
    }

    fn add_words(&self, mut builder: GateBuilder) -> Result<GateBuilder, ConfigError> {
        for path in self.languages.iter().map(|path| self.base().join(path)) {
            builder.additions.languages.push((path.display().to_string(), load(&path, LanguageFile::parse)?));
        }
        builder.additions.verbs.extend(self.verbs.clone());
        builder.additions.kinds.extend(self.kinds.clone());
        Ok(builder)
    }

    /// A builder that reads calls as this deployment does, with none of its packs, stores or sinks.
    #[cfg(feature = "cli")]
    pub(crate) fn reading_calls(&self) -> Result<GateBuilder, ConfigError> {
        let mut loaded = Rules::default();
        self.add_maps(&mut loaded)?;
        Ok(self.add_words(GateBuilder::default().memory())?.source(move |rules| {
            rules.maps.extend(loaded.maps.iter().cloned());
            Ok(())
        }))
    }

    pub(crate) fn apply(&self, mut builder: GateBuilder) -> Result<GateBuilder, ConfigError> {
        fn set<T: Clone>(
            builder: GateBuilder,
            value: &Option<T>,
            setter: fn(GateBuilder, T) -> GateBuilder,
        ) -> GateBuilder {
            value.iter().cloned().fold(builder, setter)
        }
        builder = set(builder, &self.mode, GateBuilder::mode);
        builder = set(builder, &self.trust_reported, GateBuilder::trust_reported);
        builder = set(builder, &self.danger_fail_open, GateBuilder::danger_fail_open);
        builder = set(builder, &self.max_body_bytes, GateBuilder::max_body_bytes);
        builder = set(builder, &self.repair_attempts, GateBuilder::repair_attempts);
        builder = set(builder, &self.in_flight_bytes, GateBuilder::in_flight_bytes);
        builder = set(builder, &self.memory_bytes, GateBuilder::memory_bytes);
        builder = set(
            builder,
            &self.receipt_lifetime_seconds.map(Duration::from_secs),
            GateBuilder::receipt_lifetime,
        );
        builder =
            set(builder, &self.hold_lifetime_seconds.map(Duration::from_secs), GateBuilder::hold_lifetime);
        builder = set(
            builder,
            &self.idempotency_lifetime_seconds.map(Duration::from_secs),
            GateBuilder::idempotency_lifetime,
        );
        builder = self.review.apply(builder)?;
        builder.location = self.location()?.or(builder.location);
        builder = set(builder, &self.reply_pointer, GateBuilder::reply_pointer);
        builder = set(builder, &self.replacement, GateBuilder::replacement);
        builder = set(
            builder,
            &self.key_file().map(|path| load(&path, Keyring::from_json)).transpose()?,
            GateBuilder::keys,
        );
        if self.has_a_file() {
            let path = self.path.clone();
            let with_standing = !self.without_standing_rules;
            builder = builder.source(move |rules| {
                rules.files.push(path.clone());
                Self::load(&path)?.add_rules(rules, with_standing)
            });
        } else if !self.without_standing_rules {
            builder = builder.source(|rules| standing::add_default(rules, Path::new("")));
        }
        builder = self.add_words(builder)?;
        self.add_packet_sinks(self.add_redaction(builder)?)
    }

    fn add_redaction(&self, mut builder: GateBuilder) -> Result<GateBuilder, ConfigError> {
        for literal in &self.redaction.literals {
            builder.redactor = builder.redactor.literal(literal);
        }
        for regex in &self.redaction.regexes {
            builder.redactor = builder
                .redactor
                .regex(regex)
                .map_err(|error| ConfigError::new(self.path.display(), error))?;
        }
        Ok(builder)
    }

    fn add_packet_sinks(&self, mut builder: GateBuilder) -> Result<GateBuilder, ConfigError> {
        match (self.packet_directory(), self.packets.format) {
            (Some(directory), Some(PacketFormat::Markdown)) => {
                builder = builder.sink(DirectorySink::markdown(directory)?)
            }
            (Some(directory), _) => builder = builder.sink(DirectorySink::json(directory)?),
            (None, Some(_)) => {
                return Err(ConfigError::new(self.path.display(), "[packets]: `format` needs a `directory`"));
            }
            (None, None) => {}
        }
        Ok(if self.packets.log { builder.sink(TracingSink::new()) } else { builder })
    }
}
