//! Which store a command uses.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use crate::{
    config::{self, Config},
    gate::{Gate, GateBuilder, Location},
    receipt::Keyring,
    store::Access,
    types::ConfigError,
};

const DEFAULT_NAME: &str = "receipts.db";

#[derive(clap::Args)]
pub(super) struct StoreFlags {
    /// The store: a SQLite file, a postgres:// URL or `memory` [default: `store` in the configuration, or receipts.db]
    #[arg(long, global = true, value_name = "PATH|URL", env = "RECEIPTS_STORE", hide_env_values = true)]
    pub store: Option<String>,
    /// The store's key file [default: `keys` in the configuration, or the one beside a SQLite store]
    #[arg(long, global = true, value_name = "FILE")]
    pub keys: Option<PathBuf>,
}

/// Who chose the folder that a gate starts in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StartedBy {
    Operator,
    /// An MCP host or a coding agent, which may choose another the next time.
    Host,
}

/// The user's own folder, which is the same wherever a command starts.
pub(super) fn state_folder() -> Result<PathBuf, ConfigError> {
    let folders = etcetera::choose_base_strategy();
    let folders =
        folders.map_err(|error| ConfigError::new("store", format!("{error}; name one with `--store`")))?;
    Ok(folders.state_dir().unwrap_or_else(|| folders.data_dir()).join("receipts"))
}

/// The default store of a gate: one that is there already, beside the configuration or here, or else a new one.
fn default_store(config: &Config, started_by: StartedBy) -> Result<PathBuf, ConfigError> {
    let beside_the_config = config.base().join(DEFAULT_NAME);
    let here = PathBuf::from(DEFAULT_NAME);
    if !beside_the_config.is_file() && here.is_file() {
        return Ok(here);
    }
    if beside_the_config.is_file() || config.has_a_file() || started_by == StartedBy::Operator {
        return Ok(beside_the_config);
    }
    Ok(state_folder()?.join(DEFAULT_NAME))
}

/// The default store of a command that works on what gates have written.
pub(super) fn existing_default_store(config: &Config) -> PathBuf {
    let stores =
        [StartedBy::Operator, StartedBy::Host].map(|started_by| default_store(config, started_by).ok());
    stores
        .into_iter()
        .flatten()
        .find(|path| path.is_file())
        .unwrap_or_else(|| config.base().join(DEFAULT_NAME))
}

impl StoreFlags {
    fn named(&self, config: &Config) -> Result<Option<Location>, ConfigError> {
        match &self.store {
            Some(store) => Location::parse(store, Path::new("")).map(Some),
            None => config.location(),
        }
    }

    pub(super) fn location(&self, config: &Config) -> Result<Location, ConfigError> {
        Ok(self.named(config)?.unwrap_or_else(|| Location::Sqlite(existing_default_store(config))))
    }

    /// The file that a gate would use, unless its store is of another sort.
    #[cfg(unix)]
    pub(super) fn file(
        &self,
        config: &Config,
        started_by: StartedBy,
    ) -> Result<Option<PathBuf>, ConfigError> {
        match self.named(config)? {
            Some(Location::Sqlite(path)) => Ok(Some(path)),
            Some(_) => Ok(None),
            None => default_store(config, started_by).map(Some),
        }
    }

    fn with_keys(&self, builder: GateBuilder) -> Result<GateBuilder, ConfigError> {
        match &self.keys {
            Some(path) => Ok(builder.keys(config::load(path, Keyring::from_json)?)),
            None => Ok(builder),
        }
    }

    /// For a gate that serves traffic, and makes its store if need be.
    pub(super) fn serving(
        &self,
        mut builder: GateBuilder,
        config: &Config,
        started_by: StartedBy,
    ) -> Result<GateBuilder, ConfigError> {
        builder.location = self.named(config)?;
        if builder.location.is_none() {
            let path = default_store(config, started_by)?;
            let path = std::path::absolute(&path).unwrap_or(path);
            if !path.exists() {
                let folder = path.parent().unwrap_or(&path);
                std::fs::create_dir_all(folder).map_err(|error| ConfigError::new(folder.display(), error))?;
                tracing::warn!(target: "tower_receipts", path = %path.display(), "starting a new store, so the counters behind the limits start at zero");
            }
            builder.location = Some(Location::Sqlite(path));
        }
        self.with_keys(builder)
    }

    /// A gate on a store that exists already.
    pub(super) fn open(
        &self,
        mut builder: GateBuilder,
        config: &Config,
        access: Access,
    ) -> Result<Gate, ConfigError> {
        match self.location(config)? {
            Location::Memory => Err(ConfigError::new(
                "store",
                "another process's memory cannot be read; name a file or a database",
            )),
            Location::Sqlite(path) if !path.is_file() => {
                Err(ConfigError::new(path.display(), "there is no store here; name one with `--store`"))
            }
            location => {
                builder.location = Some(location);
                builder.access = access;
                self.with_keys(builder)?.build()
            }
        }
    }
}
