//! `receipts keys`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{
    Failure, Status,
    setup::Packs,
    storage::{Storage, existing_default_store},
    tell,
};
use crate::{
    config::{self, Config},
    files::{Readers, replace_file},
    gate::{Location, location::key_file},
    receipt::{self, Key, Keyring},
    store::{Access, random},
    types::{ConfigError, json::Fields, text::inert},
};

const DEFAULT_FILE: &str = "receipts-keys.json";

#[derive(clap::Args)]
pub(super) struct Keys {
    /// The key file [default: `keys` in the configuration, or receipts-keys.json, or that of receipts.db]
    #[arg(long, global = true, value_name = "FILE")]
    file: Option<PathBuf>,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Create the key file, with one signing key
    Generate {
        #[command(flatten)]
        key: NewKey,
        /// Also make a secret for hashing inputs, so that guessable ones cannot be recovered from a receipt
        #[arg(long)]
        keyed_hashes: bool,
    },
    /// Add a key that signs from now on; the others still verify
    Rotate(NewKey),
    /// Remove a key, so that its receipts no longer verify; its public part stays, for old ledger checkpoints
    Retire { id: String },
    /// List the keys, without their secrets
    List,
    /// Print a key file that holds only the public keys
    Public,
    /// Check the signature of each receipt in a file of JSON or JSON Lines
    Verify { receipts: PathBuf },
}

#[derive(clap::Args)]
struct NewKey {
    /// The key's id [default: random]
    #[arg(long)]
    id: Option<String>,
    /// Whoever can verify an HMAC can also sign with it
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    algorithm: Algorithm,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Algorithm {
    #[default]
    Ed25519,
    #[value(alias = "hmac")]
    HmacSha256,
}

impl NewKey {
    fn add_to(self, ring: Keyring) -> Result<Keyring, ConfigError> {
        let id = self.id.unwrap_or(format!("key-{}", hex::encode(random::<4>()?)));
        if ring.keys.iter().any(|key| key.id() == id) {
            return Err(ConfigError::new(format!("key `{id}`"), "this id is taken"));
        }
        Ok(ring.key(match self.algorithm {
            Algorithm::Ed25519 => Key::ed25519(id, &random()?),
            Algorithm::HmacSha256 => Key::hmac(id, &random::<32>()?)?,
        }))
    }
}

impl Keys {
    pub(super) fn run(self, config: &Config) -> Result<Status, Failure> {
        let of_the_store = key_file(&existing_default_store(config));
        let is_the_default = of_the_store.exists()
            && !Path::new(DEFAULT_FILE).exists()
            && !matches!(self.verb, Verb::Generate { .. });
        let path = self.file.or(config.key_file());
        let path =
            path.unwrap_or_else(|| if is_the_default { of_the_store.clone() } else { DEFAULT_FILE.into() });
        if path == Path::new(DEFAULT_FILE) && of_the_store.exists() {
            tell(&format!(
                "note: the default store has its own keys; for those, give `--file {}`",
                of_the_store.display()
            ));
        }
        let load = || config::load(&path, Keyring::from_json);
        let mut out = io::stdout().lock();
        let ring = match self.verb {
            Verb::Generate { .. } if path.exists() => {
                return Err(ConfigError::new(
                    path.display(),
                    "it exists already; `receipts keys rotate` adds a key to it",
                )
                .into());
            }
            Verb::Generate { key, keyed_hashes: true } => {
                save(&path, key.add_to(Keyring::new().hash_key(&random::<32>()?)?)?)?
            }
            Verb::Generate { key, .. } => save(&path, key.add_to(Keyring::new())?)?,
            Verb::Rotate(key) => save(&path, key.add_to(load()?)?)?,
            Verb::Retire { id } => {
                let left = retire(load()?, &id).map_err(|cause| ConfigError::new(path.display(), cause))?;
                rekey_the_store(&path, config)?;
                save(&path, left)?
            }
            Verb::List => load()?,
            Verb::Public => {
                let ring = load()?;
                if ring.keys.iter().any(|key| key.algorithm() != "ed25519") {
                    tell("HMAC keys have no public part, and are left out");
                }
                writeln!(out, "{}", ring.to_json(false).map_err(io::Error::from)?)?;
                return Ok(Status::Clean);
            }
            Verb::Verify { receipts } => return verify(&receipts, &load()?, &mut out),
        };
        for key in &ring.keys {
            let signs = ring.signer().is_some_and(|signer| signer.id() == key.id());
            writeln!(
                out,
                "{}\t{}\t{}",
                inert(key.id()),
                key.algorithm(),
                if signs { "signs" } else { "verifies" }
            )?;
        }
        Ok(Status::Clean)
    }
}

/// Wraps the store's secrets with the key that signs now, without which it would be lost, and adds a secret that the
/// retired key has never wrapped.
fn rekey_the_store(keys: &Path, config: &Config) -> Result<(), Failure> {
    let beside = keys
        .to_str()
        .and_then(|path| path.strip_suffix(".keys.json"))
        .filter(|store| Path::new(store).is_file());
    let store = beside.map(str::to_owned).or_else(|| std::env::var("RECEIPTS_STORE").ok());
    let is_named = store.is_some() || config.store.is_some();
    let storage = Storage { store, keys: Some(keys.to_owned()) };
    let has_a_store = match storage.location(config)? {
        Location::Memory => false,
        // The user's own store is elsewhere, and has keys of its own.
        Location::Sqlite(path) if !is_named => {
            path.is_file() && (path.is_relative() || !key_file(&path).exists())
        }
        _ => true,
    };
    if !has_a_store {
        tell("note: any store that this key wrote must have been opened once since the rotation");
        return Ok(());
    }
    let gate = storage.open(Packs::default().builder(config)?, config, Access::ReadWrite)?;
    Ok(pollster::block_on(gate.store().change_data_key())?)
}

fn retire(mut ring: Keyring, id: &str) -> Result<Keyring, String> {
    if ring.signer().is_some_and(|signer| signer.id() == id) {
        return Err(format!("key `{id}` is the one that signs; rotate first"));
    }
    let at =
        ring.keys.iter().position(|key| key.id() == id).ok_or_else(|| format!("there is no key `{id}`"))?;
    let retired = ring.keys.remove(at).without_secret();
    ring.retired.extend(retired);
    Ok(ring)
}

/// Replaces the file in one step, so that a crash loses no key.
fn save(path: &Path, ring: Keyring) -> Result<Keyring, ConfigError> {
    let write = || replace_file(path, &format!("{}\n", ring.to_json(true)?), Readers::Owner);
    write().map_err(|error| ConfigError::new(path.display(), format!("cannot write it: {error}")))?;
    tell(&format!("wrote {}", path.display()));
    Ok(ring)
}

fn verify(path: &Path, ring: &Keyring, out: &mut impl Write) -> Result<Status, Failure> {
    let fault = |cause: String| ConfigError::new(path.display(), cause);
    let bytes = crate::app::input::Source(path.to_owned()).read().map_err(fault)?;
    let text = crate::types::text::decode(&bytes).map_err(fault)?;
    let mut status = None;
    for value in serde_json::Deserializer::from_str(&text).into_iter::<Value>() {
        let value = value.map_err(|error| ConfigError::new(path.display(), error))?;
        let listed = value.as_array().or(value.at("receipts").as_array());
        for receipt in listed.map_or(std::slice::from_ref(&value), Vec::as_slice) {
            let checked = receipt::verify_signature(receipt, ring);
            status = status.max(Some(if checked.is_ok() { Status::Clean } else { Status::Findings }));
            let said = checked.map_or_else(|why| format!("invalid: {why}"), |()| "valid".to_owned());
            writeln!(out, "{}\t{said}", inert(receipt.text("action_id")))?;
        }
    }
    status.ok_or_else(|| ConfigError::new(path.display(), "it holds no receipt").into())
}
