//! Loading the recorded runs that rules are drawn from and tested on.

use std::{
    collections::BTreeSet,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use super::context::RulesContext;
use crate::{
    app::{
        cli::{Failure, Status, progress::with_spinner, runs::map_runs, storage::StoreFlags, tell},
        input::Loaded,
        rules::{
            labelled_run::{LabelledRun, Record},
            ledger,
            replay::History,
            store::{REPORTED, Store},
        },
    },
    config::standing::entries,
    gate::Gate,
    ledger::chain::digest,
    store::Access,
    types::ConfigError,
};

#[derive(clap::Args)]
pub(super) struct HistoryFlags {
    /// Read these recorded runs, packets or SQLite ledger; may be repeated [default: what `rules extract` has read]
    #[arg(long, value_name = "PATH")]
    pub history: Vec<PathBuf>,
    /// Read the ledger in this store: a SQLite file or a postgres:// URL
    #[arg(long, value_name = "PATH|URL")]
    store: Option<String>,
    /// The key file of the ledger that is read
    #[arg(long, value_name = "FILE")]
    keys: Option<PathBuf>,
}

impl HistoryFlags {
    pub(super) fn are_named(&self) -> bool {
        !self.history.is_empty() || self.store.is_some()
    }
}

pub(super) struct LoadedHistory {
    pub history: History,
    pub ledgers: Vec<Gate>,
    /// The files and folders that were named.
    pub paths: Vec<PathBuf>,
    /// Whether all of it could be read.
    pub status: Status,
}

fn is_ledger(path: &Path) -> bool {
    let mut start = [0; 15];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"SQLite format 3"
}

/// A run that is read twice, from a file and from its folder or from a ledger and its packet, counts once.
fn remove_repeats(labelled_runs: &mut Vec<LabelledRun>) {
    let mut seen = BTreeSet::new();
    labelled_runs.retain(|labelled_run| {
        let is_a_verdict = labelled_run.id.starts_with("vrd_");
        let content =
            if is_a_verdict { String::new() } else { digest(&format!("{:?}", labelled_run.run.events)) };
        seen.insert((labelled_run.id.clone(), content))
    });
}

impl RulesContext {
    /// Loads the runs that are named, or else those of the configuration and of earlier extractions.
    pub(super) fn load_history(&self, runs: &HistoryFlags) -> Result<LoadedHistory, Failure> {
        let mut paths = if runs.are_named() { runs.history.clone() } else { self.default_paths()? };
        let mut seen = BTreeSet::new();
        paths.retain(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
        let (databases, files): (Vec<PathBuf>, Vec<PathBuf>) =
            paths.iter().cloned().partition(|path| is_ledger(path));
        let ledgers = self.open_ledgers(runs, &databases)?;
        let mut labelled_runs = Vec::new();
        for gate in &ledgers {
            with_spinner("reading the ledger", || -> Result<(), Failure> {
                labelled_runs.extend(
                    ledger::records(gate)?.into_iter().map(|record| LabelledRun::new(record, &self.gate)),
                );
                Ok(())
            })?;
        }
        let labelled_run = |loaded| self.labelled_run(loaded);
        let status = map_runs(&files, &self.gate, labelled_run, |labelled_run| {
            labelled_runs.push(labelled_run);
            Ok(Status::Clean)
        })?;
        remove_repeats(&mut labelled_runs);
        paths.extend(runs.store.iter().map(PathBuf::from));
        Ok(LoadedHistory { history: self.history(labelled_runs), ledgers, paths, status })
    }

    /// Like [`Self::load_history`], for a subcommand that cannot work without runs.
    pub(super) fn require_history(&self, runs: &HistoryFlags) -> Result<LoadedHistory, Failure> {
        let loaded = self.load_history(runs)?;
        if loaded.history.labelled_runs.is_empty() {
            let cause = "there are no runs; name files with `--history`, or a ledger with `--store`";
            return Err(Failure::Other(cause.to_owned()));
        }
        Ok(loaded)
    }

    fn default_paths(&self) -> Result<Vec<PathBuf>, ConfigError> {
        let mut paths = self.settings.history.clone();
        for path in Store::empty(&self.folder).sources() {
            if path.exists() {
                paths.push(path);
            } else {
                tell(&format!("note: {} was extracted from, and is gone", path.display()));
            }
        }
        let reported = self.folder.join(REPORTED);
        if !entries(&reported)?.is_empty() {
            paths.push(reported);
        }
        let default_store = PathBuf::from("receipts.db");
        if self.config.store.is_none() && default_store.is_file() {
            paths.push(default_store);
        }
        Ok(paths)
    }

    fn open_ledgers(&self, runs: &HistoryFlags, databases: &[PathBuf]) -> Result<Vec<Gate>, ConfigError> {
        // `None` stands for the store in the configuration.
        let mut stores = Vec::from_iter(runs.store.clone().map(Some));
        if !runs.are_named() && self.config.store.is_some() {
            stores.push(None);
        }
        stores.extend(databases.iter().map(|path| Some(path.display().to_string())));
        let open = |store| {
            let storage = StoreFlags { store, keys: runs.keys.clone() };
            storage.open(self.config.builder()?, &self.config, Access::ReadOnly)
        };
        let mut ledgers = stores.into_iter().map(open).collect::<Result<Vec<_>, _>>()?;
        // One ledger can go by two names, and its secret is its own.
        let mut seen = BTreeSet::new();
        ledgers.retain(|ledger| seen.insert(ledger.store().keyed_hash("")));
        Ok(ledgers)
    }

    pub(super) fn labelled_run(&self, loaded: Loaded) -> LabelledRun {
        LabelledRun::new(
            Record { is_reported: loaded.id.starts_with("reported-"), ..loaded.into() },
            &self.gate,
        )
    }

    pub(super) fn history(&self, labelled_runs: Vec<LabelledRun>) -> History {
        History::new(labelled_runs, self.thresholds, self.gate.redactor().clone())
    }
}
