//! Opens the store that the settings name, with the keys that go with it.

#[cfg(feature = "sqlite")]
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{
    receipt::{Key, Keyring},
    store::{Memory, Store, random},
    types::ConfigError,
};

/// How the id of a key that the gate made for itself starts.
pub(super) const OWN_KEY: &str = "own-";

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
    /// Reads `memory`, a PostgreSQL URL, or a path from `base`.
    #[cfg_attr(not(feature = "sqlite"), allow(unused_variables, reason = "only SQLite has a path"))]
    pub(crate) fn parse(text: &str, base: &std::path::Path) -> Result<Self, ConfigError> {
        let scheme = text.split_once("://").map(|(scheme, _)| scheme);
        match scheme {
            None if text == "memory" => Ok(Self::Memory),
            #[cfg(feature = "sqlite")]
            None if !text.trim().is_empty() => Ok(Self::Sqlite(base.join(text))),
            #[cfg(feature = "postgres")]
            Some("postgres" | "postgresql") => Ok(Self::Postgres(text.to_owned())),
            _ => Err(ConfigError::new(
                "store",
                "expected `memory`, a path (with the `sqlite` feature) or a postgres:// URL (with the `postgres` feature)",
            )),
        }
    }

    pub(super) fn open(
        self,
        keys: Keyring,
        memory_bytes: usize,
    ) -> Result<(Arc<dyn Store>, Keyring), ConfigError> {
        let with_signer = |keys: Keyring| {
            Ok::<_, ConfigError>(if keys.signer().is_some() { keys } else { keys.key(own_key()?) })
        };
        match self {
            Self::Memory => Ok((Arc::new(Memory::new(memory_bytes, random()?)), with_signer(keys)?)),
            #[cfg(feature = "sqlite")]
            Self::Sqlite(path) => {
                let keys = with_key_file(keys, &path)?;
                let store = crate::store::sql::sqlite::open(&path, &keys)
                    .map_err(|error| ConfigError::new(path.display(), error))?;
                Ok((Arc::new(store), keys))
            }
            // The URL may hold a password, so no error names it.
            #[cfg(feature = "postgres")]
            Self::Postgres(url) => {
                let store = crate::store::sql::postgresql::open(&url, &keys)
                    .map_err(|error| ConfigError::new("the PostgreSQL store", error))?;
                Ok((Arc::new(store), keys))
            }
            #[cfg(test)]
            Self::Given(store) => Ok((store, with_signer(keys)?)),
        }
    }
}

/// Where a SQLite store keeps the key that it made.
#[cfg(feature = "sqlite")]
fn key_file(store: &Path) -> PathBuf {
    store.with_added_extension("keys.json")
}

/// The given keys on top of those beside the database. A new database with no key that signs gets one.
#[cfg(feature = "sqlite")]
fn with_key_file(keys: Keyring, store: &Path) -> Result<Keyring, ConfigError> {
    use std::io::Write;
    let (path, has_data) = (key_file(store), store.metadata().is_ok_and(|file| file.len() > 0));
    let fault = |cause: &dyn std::fmt::Display| ConfigError::new(path.display(), cause);
    match (path.exists(), keys.signer()) {
        (true, _) => {}
        (false, Some(_)) => return Ok(keys),
        (false, None) if has_data => {
            return Err(fault(
                &"it is missing, and the store cannot be opened without the key that wrote it",
            ));
        }
        (false, None) => {
            let (ring, partial) =
                (Keyring::new().key(own_key()?), path.with_added_extension(hex::encode(random::<4>()?)));
            // A link appears whole or not at all, and never replaces the key of a process that was quicker.
            let create = || {
                let mut file = crate::sink::create_private(&partial)?;
                writeln!(file, "{}", ring.to_json(true)?).and_then(|()| file.sync_all())?;
                let linked = std::fs::hard_link(&partial, &path)
                    .or_else(|error| if path.exists() { Ok(()) } else { Err(error) });
                std::fs::remove_file(&partial).and(linked)
            };
            create().map_err(|error| fault(&format!("cannot create it: {error}")))?;
        }
    }
    let bytes = std::fs::read(&path).map_err(|error| fault(&error))?;
    let text = crate::types::text::decode(&bytes).map_err(|cause| fault(&cause))?;
    Ok(keys.over(Keyring::from_json(&path.display().to_string(), &text)?))
}
