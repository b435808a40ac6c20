//! The `[rules]` table, and the folder of standing rules that it names.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::load;
use crate::{
    gate::{GateBuilder, Rules},
    policy::{StandingRules, standing::file::Rule},
    types::{ConfigError, yaml},
};

pub(crate) const DEFAULT_STORE: &str = "rules";
pub(crate) const MANIFEST: &str = "manifest.yaml";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RuleSettings {
    pub directory: Option<PathBuf>,
    pub history: Vec<PathBuf>,
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub min_runs: Option<usize>,
    pub mode: Option<String>,
    pub confidence: Option<f64>,
    pub model: ModelSettings,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ModelSettings {
    pub provider: Option<String>,
    pub name: Option<String>,
    pub base_url: Option<String>,
    pub api_key: Option<String>,
    pub passes: Option<usize>,
    pub temperatures: Vec<f64>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Manifest {
    pub name: String,
    pub version: String,
    pub description: String,
    pub author: String,
    pub rules: Vec<String>,
}

/// A folder's entries in name order, without the hidden ones. A missing folder has none.
pub(crate) fn entries(folder: &Path) -> Result<Vec<PathBuf>, ConfigError> {
    let mut found: Vec<PathBuf> = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        listed => listed.and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()),
    }
    .map_err(|error| ConfigError::new(folder.display(), error))?;
    found.retain(|path| !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b"."));
    found.sort();
    Ok(found)
}

/// The rule files directly in a folder. Beside a manifest, they are the ones that it lists.
pub(crate) fn rule_files(folder: &Path) -> Result<Vec<PathBuf>, ConfigError> {
    let is_yaml = |path: &PathBuf| {
        path.extension().is_some_and(|extension| {
            extension.eq_ignore_ascii_case("yaml") || extension.eq_ignore_ascii_case("yml")
        })
    };
    let files: Vec<PathBuf> = entries(folder)?.into_iter().filter(is_yaml).collect();
    let path = folder.join(MANIFEST);
    if !path.exists() {
        return Ok(files);
    }
    let listed = load(&path, yaml::parse::<Manifest>)?.rules.into_iter().map(|id| {
        let file = files.iter().find(|file| file.file_stem().is_some_and(|stem| *stem == *id));
        file.cloned().ok_or_else(|| {
            let cause =
                format!("the manifest lists `{id}`, which has no file; add {id}.yaml, or remove the entry");
            ConfigError::new(path.display(), cause)
        })
    });
    listed.collect()
}

/// The folders of a store that hold rules other than candidates.
pub(crate) fn rule_folders(store: &Path) -> Result<Vec<PathBuf>, ConfigError> {
    if !store.is_dir() {
        return Err(ConfigError::new(
            store.display(),
            "there is no rule store here; `receipts rules init` makes one",
        ));
    }
    let packs = entries(&store.join("packs"))?.into_iter().filter(|path| path.is_dir());
    Ok([store.to_owned()].into_iter().chain(packs).collect())
}

/// `watched` gets every file and folder that a change could be in.
fn read(store: &Path, watched: &mut Vec<PathBuf>) -> Result<StandingRules, ConfigError> {
    watched.extend([store.to_owned(), store.join("packs")]);
    let mut rules: Vec<Rule> = Vec::new();
    for folder in rule_folders(store)? {
        watched.extend([folder.join(MANIFEST), folder.clone()]);
        for path in rule_files(&folder)? {
            watched.push(path.clone());
            let rule = load(&path, Rule::from_yaml)?;
            rule.compile(&path.display().to_string())?;
            if rules.iter().any(|other| other.id == rule.id) {
                return Err(ConfigError::new(
                    path.display(),
                    format!("another rule has the id `{}` too; give one of them a new id", rule.id),
                ));
            }
            rules.push(rule);
        }
    }
    Ok(StandingRules::new(rules))
}

pub(super) fn add(rules: &mut Rules, store: &Path) -> Result<(), ConfigError> {
    // The default store may be named too.
    if store.canonicalize().is_ok_and(|path| rules.files.contains(&path)) {
        return Ok(());
    }
    rules.files.extend(store.canonicalize());
    let standing = read(store, &mut rules.files)?;
    rules.standing.extend(standing.pack(&store.display().to_string()));
    Ok(())
}

/// Adds the store that `receipts rules` keeps unless it is told of another. Other tools have a `rules` folder too.
pub(super) fn add_default(rules: &mut Rules, base: &Path) -> Result<(), ConfigError> {
    let store = base.join(DEFAULT_STORE);
    let history = store.join("versions");
    rules.files.push(history.clone());
    if history.is_dir() { add(rules, &store) } else { Ok(()) }
}

impl StandingRules {
    /// Reads the active rules in this folder and in its packs.
    ///
    /// # Errors
    ///
    /// Fails if the folder does not exist, a rule has a mistake, or two rules have the same id.
    pub fn load(store: impl AsRef<Path>) -> Result<Self, ConfigError> {
        read(store.as_ref(), &mut Vec::new())
    }
}

impl GateBuilder {
    /// Enforces the active [`StandingRules`] in this folder, which [`Gate::reload`](crate::Gate::reload) reads again.
    pub fn rules_dir(self, store: impl Into<PathBuf>) -> Self {
        let store = store.into();
        self.source(move |rules| add(rules, &store))
    }
}
