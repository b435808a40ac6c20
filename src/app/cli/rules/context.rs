//! What every subcommand of `receipts rules` works with: the settings, the rule store and the output.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::cauterule;
use crate::{
    app::rules::{replay::Thresholds, store::Store},
    config::{
        Config,
        standing::{DEFAULT_STORE, RuleSettings},
    },
    gate::Gate,
    types::{ConfigError, text::inert},
};

pub(super) struct RulesContext {
    pub folder: PathBuf,
    pub settings: RuleSettings,
    pub thresholds: Thresholds,
    /// The gate that judges history, so it has the packs and none of the standing rules.
    pub gate: Gate,
    pub config: Config,
}

#[derive(clap::Args)]
pub(super) struct JsonFlag {
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

impl RulesContext {
    pub(super) fn new(folder: Option<PathBuf>, mut config: Config) -> Result<Self, ConfigError> {
        let base = config.base().to_owned();
        let settings = if config.rules == RuleSettings::default() {
            cauterule::settings()?
        } else {
            let mut settings = config.rules.clone();
            for path in settings.history.iter_mut().chain(&mut settings.directory) {
                *path = base.join(&*path);
            }
            settings
        };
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
        let defaults = Thresholds::default();
        let thresholds = Thresholds {
            precision: settings.precision.unwrap_or(defaults.precision),
            recall: settings.recall.unwrap_or(defaults.recall),
            min_runs: settings.min_runs.unwrap_or(defaults.min_runs),
        };
        let store = config.store.take();
        config.disconnect();
        config.without_standing_rules = true;
        let gate = config.builder()?.build()?;
        config.store = store;
        let folder = folder.or(settings.directory.clone()).unwrap_or_else(|| base.join(DEFAULT_STORE));
        Ok(Self { folder, settings, thresholds, gate, config })
    }

    /// What it takes for a gate to enforce the store's rules.
    pub(super) fn enforcement(&self) -> String {
        let loaded = self
            .config
            .base()
            .join(self.config.rules.directory.as_deref().unwrap_or(Path::new(DEFAULT_STORE)));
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
    pub(super) fn open_or_create_store(&self) -> Result<Store, ConfigError> {
        if !self.folder.exists() {
            Store::init(&self.folder)?;
        }
        Store::open_for_changes(&self.folder)
    }

    /// Prints lines redacted, since rules and runs hold other people's text.
    pub(super) fn print(&self, lines: impl IntoIterator<Item = String>) -> io::Result<()> {
        let mut out = io::BufWriter::new(io::stdout().lock());
        for text in lines {
            let text = self.gate.redactor().redact(&text);
            text.split('\n').try_for_each(|line| writeln!(out, "{}", inert(line).trim_end()))?;
        }
        out.flush()
    }

    pub(super) fn print_json(&self, mut value: serde_json::Value) -> io::Result<()> {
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
