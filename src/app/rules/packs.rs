//! Rule packs: a folder with a manifest, rules, and runs to test them on.

use std::path::{Path, PathBuf};

use super::store::{Store, write_whole};
use crate::{
    config::{
        read_text,
        standing::{MANIFEST, Manifest, entries, rule_files},
    },
    policy::standing::file::{Rule, is_id},
    types::{ConfigError, yaml},
};

macro_rules! embedded {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../../policy-packs/rules/git/", $name)))),*] };
}

const GIT: &[(&str, &str)] = embedded![
    "manifest.yaml",
    "GIT-01.yaml",
    "GIT-02.yaml",
    "GIT-03.yaml",
    "GIT-04.yaml",
    "GIT-05.yaml",
    "GIT-06.yaml",
    "GIT-07.yaml",
    "GIT-08.yaml",
    "GIT-09.yaml",
    "GIT-10.yaml",
    "tests/replay_git.jsonl"
];

pub(crate) struct RulePack {
    pub manifest: Manifest,
    pub rules: Vec<Rule>,
    /// `None` for one that is built in and not installed.
    pub folder: Option<PathBuf>,
    /// Each file's path in the pack, and its text.
    files: Vec<(String, String)>,
}

impl RulePack {
    fn new(folder: Option<&Path>, files: Vec<(String, String)>) -> Result<Self, ConfigError> {
        let mut manifest = Manifest::default();
        let mut rules = Vec::new();
        for (name, text) in files.iter().filter(|(name, _)| !name.starts_with("tests/")) {
            let origin = folder.unwrap_or(Path::new("git")).join(name).display().to_string();
            if name != MANIFEST {
                let rule = Rule::from_yaml(&origin, text)?;
                rule.compile(&origin)?;
                rules.push(rule);
                continue;
            }
            manifest = yaml::parse(&origin, text)?;
            if !is_id(&manifest.name) {
                return Err(ConfigError::new(origin, "`name` must be letters, digits, `-` and `_`"));
            }
        }
        Ok(Self { manifest, rules, folder: folder.map(Path::to_owned), files })
    }

    fn read(folder: &Path) -> Result<Self, ConfigError> {
        let paths =
            [vec![folder.join(MANIFEST)], rule_files(folder)?, entries(&folder.join("tests"))?].concat();
        let files = paths
            .iter()
            .filter(|path| path.extension().is_some_and(|extension| extension != "py"))
            .map(|path| {
                let name = path.strip_prefix(folder).unwrap_or(path).to_string_lossy().replace('\\', "/");
                Ok((name, read_text(path)?))
            });
        Self::new(Some(folder), files.collect::<Result<_, ConfigError>>()?)
    }

    /// The packs in a store, and then the built-in ones that it lacks.
    pub(crate) fn all(store: &Path) -> Result<Vec<Self>, ConfigError> {
        let folders = entries(&store.join("packs"))?.into_iter().filter(|folder| folder.is_dir());
        let mut packs = folders.map(|folder| Self::read(&folder)).collect::<Result<Vec<_>, _>>()?;
        let git = Self::new(
            None,
            GIT.iter().map(|(name, text)| ((*name).to_owned(), (*text).to_owned())).collect(),
        )?;
        if packs.iter().all(|pack| pack.manifest.name != git.manifest.name) {
            packs.push(git);
        }
        Ok(packs)
    }

    /// By its name, or by its folder.
    pub(crate) fn find(store: &Path, name: &str) -> Result<Self, ConfigError> {
        match Self::all(store)?.into_iter().find(|pack| pack.manifest.name.eq_ignore_ascii_case(name)) {
            Some(pack) => Ok(pack),
            None if Path::new(name).is_dir() => Self::read(Path::new(name)),
            None => Err(ConfigError::new(
                format!("pack `{name}`"),
                "no folder or pack has that name; see `receipts rules pack list`",
            )),
        }
    }

    /// The runs that it is tested on.
    pub(crate) fn fixtures(&self) -> impl Iterator<Item = &(String, String)> {
        self.files.iter().filter(|(name, _)| name.starts_with("tests/") && name.contains(".json"))
    }

    pub(crate) fn install(&self, store: &Store) -> Result<PathBuf, ConfigError> {
        let packs = store.folder.join("packs");
        let folder = packs.join(&self.manifest.name);
        let partial = packs.join(format!(".{}.partial", self.manifest.name));
        if folder.exists() {
            return Err(ConfigError::new(folder.display(), "the pack is installed already"));
        }
        if let Some(taken) = self.rules.iter().find(|rule| store.get(&rule.id).is_ok()) {
            return Err(ConfigError::new(
                store.folder.display(),
                format!("the store has a rule `{}` already; give one of the two another id", taken.id),
            ));
        }
        self.files.iter().try_for_each(|(name, text)| write_whole(&partial.join(name), text))?;
        std::fs::rename(&partial, &folder).map_err(|error| ConfigError::new(folder.display(), error))?;
        Ok(folder)
    }
}
