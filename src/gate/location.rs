//! Opens the store that the settings name, with the keys that go with it.

#[cfg(feature = "sqlite")]
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[cfg(any(feature = "sqlite", feature = "postgres"))]
use crate::store::sql::Database;
#[cfg(feature = "postgres")]
use crate::store::sql::postgresql::{self, PostgresPool};
#[cfg(feature = "sqlite")]
use crate::store::sql::sqlite::SqlitePool;
use crate::{
    receipt::{Key, Keyring},
    store::{Access, Memory, Store, random},
    types::ConfigError,
};

/// How the id of a key that the gate made for itself starts.
pub(crate) const OWN_KEY: &str = "own-";

/// A connection string may hold a password, so an error calls the store this.
#[cfg(feature = "postgres")]
const POSTGRES: &str = "the PostgreSQL store";

#[derive(Clone)]
pub(crate) enum Location {
    Memory,
    #[cfg(feature = "sqlite")]
    Sqlite(PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(String),
    #[cfg(test)]
    Given(Arc<dyn Store>),
}

fn own_key() -> Result<Key, ConfigError> {
    Ok(Key::ed25519(format!("{OWN_KEY}{}", hex::encode(random::<4>()?)), &random()?))
}

impl Location {
    /// Reads `memory`, a PostgreSQL connection string, or a path from `base`.
    #[cfg_attr(not(feature = "sqlite"), allow(unused_variables, reason = "only SQLite has a path"))]
    pub(crate) fn parse(text: &str, base: &std::path::Path) -> Result<Self, ConfigError> {
        match text {
            "memory" | ":memory:" => Ok(Self::Memory),
            #[cfg(feature = "postgres")]
            _ if postgresql::is_connection_string(text) => Ok(Self::Postgres(text.to_owned())),
            // Anything else that looks like a connection string would put a password into the name of a file.
            #[cfg(feature = "sqlite")]
            _ if !text.trim().is_empty() && !text.contains("://") && !text.contains("password=") => {
                Ok(Self::Sqlite(base.join(text)))
            }
            _ => Err(ConfigError::new(
                "store",
                "expected `memory`, a path (with the `sqlite` feature) or a postgres:// URL (with the `postgres` feature)",
            )),
        }
    }

    #[cfg_attr(
        not(any(feature = "sqlite", feature = "postgres")),
        allow(unused_variables, reason = "memory is always writable")
    )]
    pub(super) fn open(
        self,
        keys: Keyring,
        access: Access,
        memory_bytes: usize,
    ) -> Result<(Arc<dyn Store>, Keyring), ConfigError> {
        let with_signer = |keys: Keyring| {
            Ok::<_, ConfigError>(if keys.signer().is_some() { keys } else { keys.key(own_key()?) })
        };
        match self {
            Self::Memory => Ok((Arc::new(Memory::new(memory_bytes, random()?)), with_signer(keys)?)),
            #[cfg(feature = "sqlite")]
            Self::Sqlite(path) => {
                let has_only_public_keys =
                    access == Access::LedgerOnly && !keys.keys.is_empty() && !key_file(&path).exists();
                let keys = if has_only_public_keys { keys } else { with_key_file(keys, &path)? };
                let store =
                    SqlitePool::start(&path, access).and_then(|pool| Database::open(pool, &keys, access));
                Ok((Arc::new(store.map_err(|error| ConfigError::new(path.display(), error))?), keys))
            }
            #[cfg(feature = "postgres")]
            Self::Postgres(url) => {
                let store =
                    PostgresPool::start(&url, access).and_then(|pool| Database::open(pool, &keys, access));
                Ok((Arc::new(store.map_err(|error| ConfigError::new(POSTGRES, error))?), keys))
            }
            #[cfg(test)]
            Self::Given(store) => Ok((store, with_signer(keys)?)),
        }
    }

    /// Fills a store that is new or empty from a backup.
    #[cfg(feature = "cli")]
    pub(crate) async fn restore(&self, backup: &Path) -> Result<(), ConfigError> {
        use crate::store::sql::backup::restore;

        match self {
            Self::Sqlite(path) => {
                async { restore(&SqlitePool::start(path, Access::ReadWrite)?, backup).await }
                    .await
                    .map_err(|error| ConfigError::new(path.display(), error))
            }
            Self::Postgres(url) => {
                async { restore(&PostgresPool::start(url, Access::ReadWrite)?, backup).await }
                    .await
                    .map_err(|error| ConfigError::new(POSTGRES, error))
            }
            _ => Err(ConfigError::new("store", "only a file or a database can be restored")),
        }
    }
}

/// Where a SQLite store keeps the key that it made.
#[cfg(feature = "sqlite")]
pub(crate) fn key_file(store: &Path) -> PathBuf {
    store.with_added_extension("keys.json")
}

/// The given keys on top of those beside the database. A new database with no key that signs gets one.
#[cfg(feature = "sqlite")]
fn with_key_file(keys: Keyring, store: &Path) -> Result<Keyring, ConfigError> {
    use std::io::Write;
    let path = key_file(store);
    let has_data = store.metadata().is_ok_and(|file| file.len() > 0);
    let fault = |cause: &dyn std::fmt::Display| ConfigError::new(path.display(), cause);
    match (path.exists(), keys.signer()) {
        (true, _) => {}
        (false, Some(_)) => return Ok(keys),
        (false, None) if has_data => {
            return Err(fault(
                &"the key file is missing, and the store cannot be opened without the key that wrote it; put the file back, or give the key as `keys`",
            ));
        }
        (false, None) => {
            let ring = Keyring::new().key(own_key()?);
            let partial = path.with_added_extension(hex::encode(random::<4>()?));
            // A link appears whole or not at all, and never replaces the key of a process that was quicker.
            let create = || {
                let mut file = crate::files::create_private(&partial)?;
                writeln!(file, "{}", ring.to_json(true)?).and_then(|()| file.sync_all())?;
                let linked = std::fs::hard_link(&partial, &path)
                    .or_else(|error| if path.exists() { Ok(()) } else { Err(error) });
                std::fs::remove_file(&partial).and(linked)
            };
            create().map_err(|error| fault(&format!("cannot create the key file: {error}")))?;
        }
    }
    let bytes = std::fs::read(&path).map_err(|error| fault(&error))?;
    let text = crate::types::text::decode(&bytes).map_err(|cause| fault(&cause))?;
    Ok(keys.over(Keyring::from_json(&path.display().to_string(), &text)?))
}
