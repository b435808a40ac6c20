//! What every verb works with: the settings, the store, the history and the output.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use super::cauterule;
use crate::{
    app::{
        cli::{Failure, Status, runs::each_worked, setup::Packs, storage::Storage, tell},
        input::Loaded,
        rules::{
            episode::{Episode, Record},
            ledger,
            replay::{History, Thresholds},
            store::{REPORTED, Store},
        },
    },
    config::{
        Config,
        standing::{RuleSettings, USUAL_STORE, entries},
    },
    gate::Gate,
    types::{ConfigError, text::inert},
};

pub(super) struct Desk {
    pub folder: PathBuf,
    pub settings: RuleSettings,
    pub thresholds: Thresholds,
    /// It judges history, so it has the packs and none of the standing rules.
    pub gate: Gate,
    config: Config,
}

/// Which runs to use.
#[derive(clap::Args)]
pub(super) struct Runs {
    /// Recorded runs, packets or a SQLite ledger; may be repeated [default: what `extract` has read]
    #[arg(long, value_name = "PATH")]
    pub history: Vec<PathBuf>,
    /// A ledger to read: a SQLite file or a postgres:// URL
    #[arg(long, value_name = "PATH|URL")]
    store: Option<String>,
    /// That ledger's key file
    #[arg(long, value_name = "FILE")]
    keys: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(super) struct Output {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

pub(super) struct Found {
    pub history: History,
    pub ledgers: Vec<Gate>,
    /// The files and folders that were named.
    pub paths: Vec<PathBuf>,
    /// Whether all of it could be read.
    pub status: Status,
}

impl Runs {
    pub(super) fn are_named(&self) -> bool {
        !self.history.is_empty() || self.store.is_some()
    }
}

fn is_ledger(path: &Path) -> bool {
    let mut start = [0; 15];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"SQLite format 3"
}

impl Desk {
    pub(super) fn new(folder: Option<PathBuf>, mut config: Config) -> Result<Self, ConfigError> {
        let (is_set, base) = (config.rules != RuleSettings::default(), config.base().to_owned());
        let mut settings = if is_set { config.rules.clone() } else { cauterule::settings()? };
        settings
            .history
            .iter_mut()
            .chain(&mut settings.directory)
            .filter(|_| is_set)
            .for_each(|path| *path = base.join(&*path));
        if [settings.precision, settings.recall, settings.confidence]
            .iter()
            .flatten()
            .any(|share| !(0.0..=1.0).contains(share))
        {
            return Err(ConfigError::new(
                "[rules]",
                "`precision`, `recall` and `confidence` must be from 0 to 1",
            ));
        }
        let usual = Thresholds::default();
        let thresholds = Thresholds {
            precision: settings.precision.unwrap_or(usual.precision),
            recall: settings.recall.unwrap_or(usual.recall),
            min_runs: settings.min_runs.unwrap_or(usual.min_runs),
        };
        let store = config.store.take();
        config.disconnect();
        config.without_standing_rules = true;
        let gate = Packs::default().builder(&config)?.build()?;
        config.store = store;
        let folder = folder.or(settings.directory.clone()).unwrap_or_else(|| base.join(USUAL_STORE));
        Ok(Self { folder, settings, thresholds, gate, config })
    }

    /// What it takes for a gate to enforce the store's rules.
    pub(super) fn enforcement(&self) -> String {
        let loaded =
            self.config.base().join(self.config.rules.directory.as_deref().unwrap_or(Path::new(USUAL_STORE)));
        if loaded.canonicalize().ok() == self.folder.canonicalize().ok() {
            "a gate with this configuration enforces it".to_owned()
        } else {
            format!("give the gate `--rules-dir {}` to enforce it", self.folder.display())
        }
    }

    pub(super) fn store(&self) -> Result<Store, ConfigError> {
        Store::open(&self.folder)
    }

    /// Makes the store if there is none.
    pub(super) fn store_to_add_to(&self) -> Result<Store, ConfigError> {
        if !self.folder.exists() {
            Store::init(&self.folder)?;
        }
        Store::open_for_changes(&self.folder)
    }

    /// The runs that are named, or else the usual ones.
    pub(super) fn find(&self, runs: &Runs) -> Result<Found, Failure> {
        let (mut paths, mut stores) = (runs.history.clone(), Vec::from_iter(runs.store.clone().map(Some)));
        if !runs.are_named() {
            let reported = self.folder.join(REPORTED);
            let (here, gone): (Vec<_>, Vec<_>) =
                Store::empty(&self.folder).sources().into_iter().partition(|path| path.exists());
            gone.iter()
                .for_each(|path| tell(&format!("note: {} was extracted from, and is gone", path.display())));
            paths = [self.settings.history.clone(), here].concat();
            paths.extend(entries(&reported)?.first().map(|_| reported.clone()));
            paths.extend(
                Some(PathBuf::from("receipts.db"))
                    .filter(|path| self.config.store.is_none() && path.is_file()),
            );
            stores.extend(self.config.store.as_ref().map(|_| None));
        }
        let mut seen = std::collections::BTreeSet::new();
        paths.retain(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
        let (databases, files): (Vec<PathBuf>, Vec<PathBuf>) =
            paths.iter().cloned().partition(|path| is_ledger(path));
        stores.extend(databases.iter().map(|path| Some(path.display().to_string())));
        let open = |store| {
            Storage { store, keys: runs.keys.clone() }.open(
                Packs::default().builder(&self.config)?,
                &self.config,
                crate::store::Access::ReadOnly,
            )
        };
        let mut ledgers = stores.into_iter().map(open).collect::<Result<Vec<_>, _>>()?;
        // One ledger can go by two names, and its secret is its own.
        let mut seen = std::collections::BTreeSet::new();
        ledgers.retain(|ledger| seen.insert(ledger.store().keyed_hash("")));

        let mut episodes = Vec::new();
        for gate in &ledgers {
            episodes
                .extend(ledger::records(gate)?.into_iter().map(|record| Episode::new(record, &self.gate)));
        }
        let status = each_worked(
            &files,
            &self.gate,
            |loaded| self.episode(loaded),
            |episode| {
                episodes.push(episode);
                Ok(Status::Clean)
            },
        )?;
        // A run that is read twice, from a file and from its folder or from a ledger and its packet, counts once.
        let mut seen = std::collections::BTreeSet::new();
        episodes.retain(|own| {
            seen.insert((
                own.id.clone(),
                if own.id.starts_with("vrd_") {
                    String::new()
                } else {
                    crate::ledger::chain::digest(&format!("{:?}", own.run.events))
                },
            ))
        });
        paths.extend(runs.store.iter().map(PathBuf::from));
        Ok(Found { history: self.history(episodes), ledgers, paths, status })
    }

    pub(super) fn episode(&self, loaded: Loaded) -> Episode {
        Episode::new(Record { is_reported: loaded.id.starts_with("reported-"), ..loaded.into() }, &self.gate)
    }

    pub(super) fn history(&self, episodes: Vec<Episode>) -> History {
        History::new(episodes, self.thresholds, self.gate.redactor().clone())
    }

    /// Like [`Self::find`], for a verb that is nothing without runs.
    pub(super) fn require(&self, runs: &Runs) -> Result<Found, Failure> {
        let found = self.find(runs)?;
        let none = || {
            Failure::Other(
                "there are no runs; name files with `--history`, or a ledger with `--store`".to_owned(),
            )
        };
        if found.history.episodes.is_empty() { Err(none()) } else { Ok(found) }
    }

    /// Rules and runs hold other people's text.
    pub(super) fn say(&self, lines: impl IntoIterator<Item = String>) -> io::Result<()> {
        let mut out = io::BufWriter::new(io::stdout().lock());
        for text in lines {
            let text = self.gate.redactor().redact(&text);
            text.split('\n').try_for_each(|line| writeln!(out, "{}", inert(line).trim_end()))?;
        }
        out.flush()
    }

    pub(super) fn say_json(&self, mut value: serde_json::Value) -> io::Result<()> {
        self.redact_texts(&mut value);
        writeln!(io::stdout(), "{value:#}")
    }

    /// The keys are ours, and one such as `extraction_pass` names no secret.
    pub(super) fn redact_texts(&self, value: &mut serde_json::Value) {
        match value {
            serde_json::Value::String(text) => drop(self.gate.redactor().redact_string(text)),
            serde_json::Value::Array(items) => items.iter_mut().for_each(|item| self.redact_texts(item)),
            serde_json::Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.redact_texts(field))
            }
            _ => {}
        }
    }
}
