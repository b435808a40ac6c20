//! The rule store: a folder of YAML files that suits git. Every change keeps the version before it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::json;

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
    /// Each rule and its file, by its id in lower case.
    rules: BTreeMap<String, (Rule, PathBuf)>,
    /// For each of the [`duplicate_keys`], the rules that have it.
    ids_by_content: BTreeMap<String, BTreeSet<String>>,
    /// Every numbered id below this one belongs to a rule.
    first_unused_number: usize,
    /// Held while the store is open for changes.
    _lock: Option<File>,
}

fn write_error(path: &Path, error: impl std::fmt::Display) -> ConfigError {
    ConfigError::new(path.display(), format!("cannot write the file: {error}"))
}

/// Replaces a file in one step, so that a reader or a crash never meets half of it.
pub(crate) fn write_whole(path: &Path, text: &str) -> Result<(), ConfigError> {
    replace_file(path, text, Readers::Anyone).map_err(|error| write_error(path, error))
}

pub(crate) fn to_yaml(value: &impl Serialize) -> Result<String, ConfigError> {
    serde_saphyr::to_string(value).map_err(|error| ConfigError::new("a rule", error))
}

fn numbered_id(number: usize) -> String {
    format!("R-{number:03}")
}

/// What a duplicate of `rule` could share with it: its check, if it has one, and then its wording.
fn duplicate_keys(rule: &Rule) -> Vec<String> {
    let check = rule.check.iter().map(|check| json!(check).to_string());
    check.chain([json!([rule.when.trigger, rule.then.directive]).to_string()]).collect()
}

impl Store {
    pub(crate) fn init(folder: &Path) -> Result<(), ConfigError> {
        let ignore = folder.join(".gitignore");
        if ignore.exists() { Ok(()) } else { write_whole(&ignore, IGNORED) }
    }

    /// Every rule that can be read, and an error for each file that cannot.
    pub(crate) fn read_all(folder: &Path) -> Result<(Self, Vec<ConfigError>), ConfigError> {
        let mut store = Self::empty(folder);
        let mut errors = Vec::new();
        for subfolder in rule_folders(folder)?.into_iter().chain([folder.join(CANDIDATES)]) {
            for path in rule_files(&subfolder).map_err(|error| errors.push(error)).unwrap_or_default() {
                if let Err(error) = store.read_rule(path, subfolder == folder.join(CANDIDATES)) {
                    errors.push(error);
                }
            }
        }
        Ok((store, errors))
    }

    fn read_rule(&mut self, path: PathBuf, is_in_candidates: bool) -> Result<(), ConfigError> {
        let mut rule = load(&path, Rule::from_yaml)?;
        if let Some(other) = self.path(&rule.id) {
            let cause = format!("{} has the id `{}` too; change one of them", other.display(), rule.id);
            return Err(ConfigError::new(path.display(), cause));
        }
        // The gate does not read the candidates' folder,
        // so a rule in it is not active whatever its file says.
        if is_in_candidates && rule.status == RuleStatus::Active {
            rule.status = RuleStatus::Candidate;
        }
        self.insert(rule, path);
        Ok(())
    }

    fn insert(&mut self, rule: Rule, path: PathBuf) {
        let id = rule.id.to_ascii_lowercase();
        if let Some((replaced, _)) = self.rules.get(&id) {
            for key in duplicate_keys(replaced) {
                if let Some(ids) = self.ids_by_content.get_mut(&key) {
                    ids.remove(&id);
                }
            }
        }
        for key in duplicate_keys(&rule) {
            self.ids_by_content.entry(key).or_default().insert(id.clone());
        }
        self.rules.insert(id, (rule, path));
        while self.get(&numbered_id(self.first_unused_number)).is_ok() {
            self.first_unused_number += 1;
        }
    }

    pub(crate) fn empty(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            rules: BTreeMap::new(),
            ids_by_content: BTreeMap::new(),
            first_unused_number: 1,
            _lock: None,
        }
    }

    pub(crate) fn open(folder: &Path) -> Result<Self, ConfigError> {
        let (store, errors) = Self::read_all(folder)?;
        errors.into_iter().next().map_or(Ok(store), Err)
    }

    /// Waits until no other process is changing it.
    pub(crate) fn open_for_changes(folder: &Path) -> Result<Self, ConfigError> {
        rule_folders(folder)?;
        let path = folder.join(".lock");
        let lock = File::create(&path)
            .and_then(|file| file.lock().map(|()| file))
            .map_err(|error| write_error(&path, error))?;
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

    /// The case of `id` does not matter, because some file systems ignore it too.
    pub(crate) fn get(&self, id: &str) -> Result<&Rule, ConfigError> {
        let found = self.rules.get(&id.to_ascii_lowercase()).map(|(rule, _)| rule);
        found.ok_or_else(|| {
            ConfigError::new(
                self.folder.display(),
                format!("there is no rule `{id}`; see `receipts rules list`"),
            )
        })
    }

    pub(crate) fn path(&self, id: &str) -> Option<&Path> {
        self.rules.get(&id.to_ascii_lowercase()).map(|(_, path)| path.as_path())
    }

    /// An id that no rule has or has had.
    pub(crate) fn new_id(&self) -> String {
        let is_free = |id: &String| self.get(id).is_err() && !self.folder.join(VERSIONS).join(id).exists();
        (self.first_unused_number..).map(numbered_id).find(is_free).unwrap_or_default()
    }

    /// The first rule with the same check as `rule`, or with the same wording if `rule` has no check.
    pub(crate) fn duplicate(&self, rule: &Rule) -> Option<&Rule> {
        let ids = self.ids_by_content.get(duplicate_keys(rule).first()?)?;
        self.get(ids.first()?).ok()
    }

    fn recorded_versions(&self, id: &str) -> Result<Vec<Version>, ConfigError> {
        let files = entries(&self.folder.join(VERSIONS).join(id))?;
        let read = files
            .iter()
            .filter(|path| path.extension().is_some_and(|extension| extension == "yaml"))
            .map(|path| {
                let version = load(path, yaml::parse::<Version>)?;
                let origin = path.display().to_string();
                ConfigError::require_format(&origin, version.format, FORMAT)?;
                version.rule.validate(&origin).map(|()| version)
            });
        let mut versions = read.collect::<Result<Vec<_>, _>>()?;
        versions.sort_by_key(|version| version.version);
        Ok(versions)
    }

    /// A rule's versions, the oldest first. If its file was edited by hand, that edit is the last.
    pub(crate) fn versions(&self, id: &str) -> Result<Vec<Version>, ConfigError> {
        let current = self.get(id)?;
        let mut versions = self.recorded_versions(&current.id)?;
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
        let mut versions =
            if old.is_some() { self.versions(&rule.id) } else { self.recorded_versions(&rule.id) }?;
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
            return Err(write_error(&path, "another rule is stored there"));
        }
        // Writing before moving means that the rule is never in two places,
        // and the gate never reads its old text.
        let written = old.as_ref().unwrap_or(&path);
        write_whole(written, &to_yaml(&rule)?)?;
        fs::rename(written, &path).map_err(|error| write_error(&path, error))?;
        self.insert(rule, path);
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
