//! The rule store: a folder of YAML files that suits git. Every change keeps the version before it.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::now;
use crate::{
    config::{
        load, read_text,
        standing::{entries, rule_files, rule_folders},
    },
    files::{Readers, replace_file},
    policy::standing::file::{FORMAT, Rule, RuleStatus},
    types::{ConfigError, yaml},
};

const CANDIDATES: &str = "candidates";
const VERSIONS: &str = "versions";
pub(crate) const REPORTED: &str = "reported";
/// Where `extract` has read runs from, a path on each line.
const SOURCES: &str = ".sources";
const IGNORED: &str =
    "# Local state, and conversations that agents reported.\n.lock\n.sources\n*.partial\nreported/\n";

/// A rule as it was after one change.
#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Version {
    format: u32,
    pub version: usize,
    pub at: String,
    pub change: String,
    pub rule: Rule,
}

pub(crate) struct Store {
    pub folder: PathBuf,
    rules: BTreeMap<String, (Rule, PathBuf)>,
    /// Held while the store is open for changes.
    _lock: Option<File>,
}

fn fault(path: &Path, error: impl std::fmt::Display) -> ConfigError {
    ConfigError::new(path.display(), format!("cannot write it: {error}"))
}

/// Replaces a file in one step, so that a reader or a crash never meets half of it.
pub(crate) fn write_whole(path: &Path, text: &str) -> Result<(), ConfigError> {
    replace_file(path, text, Readers::Anyone).map_err(|error| fault(path, error))
}

pub(crate) fn to_yaml(value: &impl Serialize) -> Result<String, ConfigError> {
    serde_saphyr::to_string(value).map_err(|error| ConfigError::new("a rule", error))
}

impl Store {
    pub(crate) fn init(folder: &Path) -> Result<(), ConfigError> {
        let ignore = folder.join(".gitignore");
        if ignore.exists() { Ok(()) } else { write_whole(&ignore, IGNORED) }
    }

    /// Every rule that can be read, and an error for each file that cannot.
    pub(crate) fn survey(folder: &Path) -> Result<(Self, Vec<ConfigError>), ConfigError> {
        let (mut store, mut errors) = (Self::empty(folder), Vec::new());
        for own in rule_folders(folder)?.into_iter().chain([folder.join(CANDIDATES)]) {
            for path in rule_files(&own).map_err(|error| errors.push(error)).unwrap_or_default() {
                match load(&path, Rule::from_yaml) {
                    Ok(rule) => match store.rules.get(&rule.id.to_ascii_lowercase()) {
                        Some((_, other)) => errors.push(ConfigError::new(
                            path.display(),
                            format!("{} has the id `{}` too", other.display(), rule.id),
                        )),
                        // The gate does not read this folder, whatever a file in it says of itself.
                        None if rule.status == RuleStatus::Active && own == folder.join(CANDIDATES) => {
                            store.rules.insert(
                                rule.id.to_ascii_lowercase(),
                                (Rule { status: RuleStatus::Candidate, ..rule }, path),
                            );
                        }
                        None => drop(store.rules.insert(rule.id.to_ascii_lowercase(), (rule, path))),
                    },
                    Err(error) => errors.push(error),
                }
            }
        }
        Ok((store, errors))
    }

    pub(crate) fn empty(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), rules: BTreeMap::new(), _lock: None }
    }

    pub(crate) fn open(folder: &Path) -> Result<Self, ConfigError> {
        let (store, errors) = Self::survey(folder)?;
        errors.into_iter().next().map_or(Ok(store), Err)
    }

    /// Waits until no other process is changing it.
    pub(crate) fn open_for_changes(folder: &Path) -> Result<Self, ConfigError> {
        rule_folders(folder)?;
        let path = folder.join(".lock");
        let lock = File::create(&path)
            .and_then(|file| file.lock().map(|()| file))
            .map_err(|error| fault(&path, error))?;
        Ok(Self { _lock: Some(lock), ..Self::open(folder)? })
    }

    pub(crate) fn read_again(self) -> Result<Self, ConfigError> {
        Ok(Self { _lock: self._lock, ..Self::open(&self.folder)? })
    }

    pub(crate) fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.rules.values().map(|(rule, _)| rule)
    }

    pub(crate) fn with_status(&self, status: RuleStatus) -> impl Iterator<Item = &Rule> {
        self.rules().filter(move |rule| rule.status == status)
    }

    /// Ids that differ only in case are one, as their files are on some systems.
    pub(crate) fn get(&self, id: &str) -> Result<&Rule, ConfigError> {
        let found = self.rules.get(&id.to_ascii_lowercase()).map(|(rule, _)| rule);
        found.ok_or_else(|| ConfigError::new(self.folder.display(), format!("there is no rule `{id}`")))
    }

    pub(crate) fn path(&self, id: &str) -> Option<&Path> {
        self.rules.get(&id.to_ascii_lowercase()).map(|(_, path)| path.as_path())
    }

    /// An id that no rule has or has had.
    pub(crate) fn new_id(&self) -> String {
        let is_free = |id: &String| self.get(id).is_err() && !self.folder.join(VERSIONS).join(id).exists();
        (1..).map(|number| format!("R-{number:03}")).find(is_free).unwrap_or_default()
    }

    /// The rule that this one repeats word for word, or whose check it has.
    pub(crate) fn twin(&self, rule: &Rule) -> Option<&Rule> {
        self.rules().find(|own| match rule.check {
            Some(_) => own.check == rule.check,
            None => (&own.when.trigger, &own.then.directive) == (&rule.when.trigger, &rule.then.directive),
        })
    }

    fn recorded(&self, id: &str) -> Result<Vec<Version>, ConfigError> {
        let files = entries(&self.folder.join(VERSIONS).join(id))?;
        let read =
            files.iter().filter(|path| path.extension().is_some_and(|own| own == "yaml")).map(|path| {
                let (version, origin) = (load(path, yaml::parse::<Version>)?, path.display().to_string());
                ConfigError::require_format(&origin, version.format, FORMAT)?;
                version.rule.validate(&origin).map(|()| version)
            });
        let mut versions = read.collect::<Result<Vec<_>, _>>()?;
        versions.sort_by_key(|version| version.version);
        Ok(versions)
    }

    /// The oldest first. If the file was changed by other means, it is the last.
    pub(crate) fn versions(&self, id: &str) -> Result<Vec<Version>, ConfigError> {
        let current = self.get(id)?;
        let mut versions = self.recorded(&current.id)?;
        if versions.last().is_none_or(|last| last.rule != *current) {
            let modified = self
                .path(id)
                .and_then(|path| jiff::Timestamp::try_from(fs::metadata(path).ok()?.modified().ok()?).ok());
            versions.push(Version {
                format: FORMAT,
                version: versions.last().map_or(1, |last| last.version + 1),
                at: modified.map_or_else(now, |at| at.strftime("%FT%TZ").to_string()),
                change: if versions.is_empty() { "added" } else { "edited" }.to_owned(),
                rule: current.clone(),
            });
        }
        Ok(versions)
    }

    pub(crate) fn save(&mut self, rule: Rule, change: &str) -> Result<(), ConfigError> {
        rule.validate(&format!("rule `{}`", rule.id))?;
        let old = self.path(&rule.id).map(Path::to_owned);
        let mut versions = if old.is_some() { self.versions(&rule.id) } else { self.recorded(&rule.id) }?;
        let version = versions.last().map_or(1, |last| last.version + 1);
        versions.push(Version {
            format: FORMAT,
            version,
            at: now(),
            change: change.to_owned(),
            rule: rule.clone(),
        });
        for version in versions {
            let path = self.folder.join(VERSIONS).join(&rule.id).join(format!("{:04}.yaml", version.version));
            if !path.exists() {
                write_whole(&path, &to_yaml(&version)?)?;
            }
        }
        let candidates = self.folder.join(CANDIDATES);
        let in_folder = |folder: &Path| folder.join(format!("{}.yaml", rule.id));
        let path = match (&old, rule.status) {
            (None, RuleStatus::Candidate) => in_folder(&candidates),
            (Some(old), status) if status != RuleStatus::Active || !old.starts_with(&candidates) => {
                old.clone()
            }
            _ => in_folder(&self.folder),
        };
        if old.as_ref() != Some(&path) && path.exists() {
            return Err(fault(&path, "it holds another rule"));
        }
        // Written first and moved afterwards, it is never in two places, and the gate never reads an old text.
        let written = old.as_ref().unwrap_or(&path);
        write_whole(written, &to_yaml(&rule)?)?;
        fs::rename(written, &path).map_err(|error| fault(&path, error))?;
        self.rules.insert(rule.id.to_ascii_lowercase(), (rule, path));
        Ok(())
    }

    /// The runs that `extract` has read, which are what a replay uses unless it is given others.
    pub(crate) fn sources(&self) -> Vec<PathBuf> {
        let listed = read_text(&self.folder.join(SOURCES)).unwrap_or_default();
        listed.lines().filter(|line| !line.trim().is_empty()).map(PathBuf::from).collect()
    }

    pub(crate) fn remember(&self, paths: &[PathBuf]) -> Result<(), ConfigError> {
        let mut sources = self.sources();
        sources.extend(paths.iter().filter_map(|path| fs::canonicalize(path).ok()));
        sources.retain(|path| path.exists());
        sources.sort();
        sources.dedup();
        write_whole(
            &self.folder.join(SOURCES),
            &sources.iter().map(|path| format!("{}\n", path.display())).collect::<String>(),
        )
    }
}
