//! `receipts.toml`: one file for the library and every command. `docs/configuration.md` lists its keys.

mod proxy;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Deserialize;

pub(crate) use self::proxy::ProxySettings;
use crate::{
    action::ToolMap,
    gate::{GateBuilder, Mode},
    lexicon::{KindSettings, LanguageFile, WordLists},
    model::{ConfigError, text},
    policy::Pack,
    receipt::Keyring,
    sink::{DirectorySink, TracingSink},
};

const FORMAT: u32 = 1;
/// Far above any real configuration, pack, map or language file.
const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    format: Option<u32>,
    mode: Option<Mode>,
    packs: Vec<String>,
    tool_maps: Vec<PathBuf>,
    languages: Vec<PathBuf>,
    keys: Option<PathBuf>,
    trust_reported: Option<bool>,
    danger_fail_open: Option<bool>,
    max_body_bytes: Option<usize>,
    memory_bytes: Option<usize>,
    receipt_lifetime_seconds: Option<u64>,
    reply_pointer: Option<String>,
    replacement: Option<String>,
    pub packets: Packets,
    redaction: Redaction,
    verbs: BTreeMap<String, WordLists>,
    kinds: BTreeMap<String, KindSettings>,
    pub proxy: ProxySettings,
    /// The file, which relative paths start from.
    #[serde(skip)]
    path: PathBuf,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Packets {
    directory: Option<PathBuf>,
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

impl GateBuilder {
    /// Applies a `receipts.toml`. Its lists add to what is set already, and its other keys replace it.
    pub fn config_file(self, path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Config::load(path.as_ref())?.apply(self)
    }
}

/// The text of a small file, however it was saved.
pub(crate) fn read_text(path: &Path) -> Result<String, ConfigError> {
    use std::io::Read;
    let fault = |cause: &dyn std::fmt::Display| ConfigError::new(path.display(), cause);
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| fault(&error))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(fault(&"it is over the limit of 4 MiB"));
    }
    let text = text::decode(&bytes).map_err(|cause| fault(&cause))?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

pub(crate) fn load<T>(
    path: &Path,
    parse: impl Fn(&str, &str) -> Result<T, ConfigError>,
) -> Result<T, ConfigError> {
    parse(&path.display().to_string(), &read_text(path)?)
}

/// A built-in pack by its name, or a file under `base`.
pub(crate) fn pack(name: &str, base: &Path) -> Result<Pack, ConfigError> {
    let path = base.join(name);
    match Pack::named(name) {
        Some(pack) => Ok(pack),
        None if path.exists() => load(&path, Pack::from_yaml),
        None => {
            let names: Vec<&str> = Pack::names().collect();
            Err(ConfigError::new(
                format!("pack `{name}`"),
                format!("it is neither a file nor one of: {}", names.join(", ")),
            ))
        }
    }
}

impl Config {
    pub(crate) fn load(path: &Path) -> Result<Self, ConfigError> {
        let config: Self = load(path, |origin, text| {
            // The parser's own report quotes the line, which may hold a literal that is to be redacted.
            toml::from_str(text).map_err(|error| {
                let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
                ConfigError::new(format!("{origin}:{}", before.matches('\n').count() + 1), error.message())
            })
        })?;
        ConfigError::require_format(&path.display().to_string(), config.format.unwrap_or(FORMAT), FORMAT)?;
        Ok(Self { path: path.to_owned(), ..config })
    }

    fn base(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    pub(crate) fn key_file(&self) -> Option<PathBuf> {
        self.keys.as_ref().map(|keys| self.base().join(keys))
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
        builder = set(builder, &self.memory_bytes, GateBuilder::memory_bytes);
        builder = set(
            builder,
            &self.receipt_lifetime_seconds.map(Duration::from_secs),
            GateBuilder::receipt_lifetime,
        );
        builder = set(builder, &self.reply_pointer, GateBuilder::reply_pointer);
        builder = set(builder, &self.replacement, GateBuilder::replacement);
        builder = set(
            builder,
            &self.key_file().map(|path| load(&path, Keyring::from_json)).transpose()?,
            GateBuilder::keys,
        );
        for name in &self.packs {
            builder = builder.pack(pack(name, self.base())?);
        }
        for path in &self.tool_maps {
            builder = builder.tool_map(load(&self.base().join(path), ToolMap::from_yaml)?);
        }
        for path in self.languages.iter().map(|path| self.base().join(path)) {
            builder.additions.languages.push((path.display().to_string(), load(&path, LanguageFile::parse)?));
        }
        builder.additions.verbs.extend(self.verbs.clone());
        builder.additions.kinds.extend(self.kinds.clone());

        let in_file = |error: ConfigError| ConfigError::new(self.path.display(), error);
        builder.redactor = self
            .redaction
            .literals
            .iter()
            .fold(builder.redactor, |redactor, literal| redactor.literal(literal));
        builder.redactor = self
            .redaction
            .regexes
            .iter()
            .try_fold(builder.redactor, |redactor, regex| redactor.regex(regex))
            .map_err(in_file)?;
        match (
            self.packets.directory.as_ref().map(|directory| self.base().join(directory)),
            self.packets.format,
        ) {
            (Some(directory), Some(PacketFormat::Markdown)) => {
                builder = builder.sink(DirectorySink::markdown(directory)?)
            }
            (Some(directory), _) => builder = builder.sink(DirectorySink::json(directory)?),
            (None, Some(_)) => {
                return Err(in_file(ConfigError::new("[packets]", "`format` needs a `directory`")));
            }
            (None, None) => {}
        }
        Ok(if self.packets.log { builder.sink(TracingSink::new()) } else { builder })
    }
}
