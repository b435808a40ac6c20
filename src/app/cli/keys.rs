//! `receipts keys`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{
    Failure, Status, files,
    storage::{StoreFlags, existing_default_store},
    tell,
};
use crate::{
    config::{self, Config},
    files::Readers,
    gate::{Location, location::key_file},
    receipt::{self, Key, Keyring},
    store::{Access, random},
    types::{ConfigError, json::Fields, text::inert},
};

const DEFAULT_FILE: &str = "receipts-keys.json";

#[derive(clap::Args)]
pub(super) struct KeysArgs {
    /// The key file to work on [default: `keys` in the configuration, receipts-keys.json, or the key file of receipts.db]
    #[arg(long, global = true, value_name = "FILE")]
    file: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Create the key file, with one signing key
    Generate {
        #[command(flatten)]
        key: NewKey,
        /// Also make a secret for hashing inputs, so that guessable ones cannot be recovered from a receipt
        #[arg(long)]
        keyed_hashes: bool,
    },
    /// Add a key that signs from now on; the older keys still verify
    Rotate(NewKey),
    /// Remove a key, so that its receipts no longer verify; its public part stays, for old ledger checkpoints
    Retire {
        /// The id of the key, from `receipts keys list`
        id: String,
    },
    /// List the keys, without their secrets
    List,
    /// Print a key file that holds only the public keys
    Public,
    /// Check the signature of each receipt in a file of JSON or JSON Lines
    Verify {
        /// The file of receipts; `-` is stdin
        receipts: PathBuf,
    },
}

#[derive(clap::Args)]
struct NewKey {
    /// The new key's id [default: a random one]
    #[arg(long)]
    id: Option<String>,
    /// The signature algorithm; whoever can verify an HMAC can also sign with it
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
            return Err(ConfigError::new(
                format!("key `{id}`"),
                "the key file already has a key with this id; choose another `--id`",
            ));
        }
        Ok(ring.key(match self.algorithm {
            Algorithm::Ed25519 => Key::ed25519(id, &random()?),
            Algorithm::HmacSha256 => Key::hmac(id, &random::<32>()?)?,
        }))
    }
}

impl KeysArgs {
    pub(super) fn run(self, config: &Config) -> Result<Status, Failure> {
        let store_keys = key_file(&existing_default_store(config));
        let is_the_default = store_keys.exists()
            && !Path::new(DEFAULT_FILE).exists()
            && !matches!(self.command, Command::Generate { .. });
        let path = self.file.or(config.key_file());
        let path =
            path.unwrap_or_else(|| if is_the_default { store_keys.clone() } else { DEFAULT_FILE.into() });
        if path == Path::new(DEFAULT_FILE) && store_keys.exists() {
            tell(&format!(
                "note: the default store has its own keys; for those, give `--file {}`",
                store_keys.display()
            ));
        }
        let load = || config::load(&path, Keyring::from_json);
        let mut out = io::stdout().lock();
        let ring = match self.command {
            Command::Generate { .. } if path.exists() => {
                return Err(ConfigError::new(
                    path.display(),
                    "the key file exists already; `receipts keys rotate` adds a key to it",
                )
                .into());
            }
            Command::Generate { key, keyed_hashes: true } => {
                save(&path, key.add_to(Keyring::new().hash_key(&random::<32>()?)?)?)?
            }
            Command::Generate { key, .. } => save(&path, key.add_to(Keyring::new())?)?,
            Command::Rotate(key) => save(&path, key.add_to(load()?)?)?,
            Command::Retire { id } => {
                let left = retire(load()?, &id).map_err(|cause| ConfigError::new(path.display(), cause))?;
                rekey_the_store(&path, config)?;
                save(&path, left)?
            }
            Command::List => load()?,
            Command::Public => {
                let ring = load()?;
                if ring.keys.iter().any(|key| key.algorithm() != "ed25519") {
                    tell("HMAC keys have no public part, and are left out");
                }
                writeln!(out, "{}", ring.to_json(false).map_err(io::Error::from)?)?;
                return Ok(Status::Clean);
            }
            Command::Verify { receipts } => return verify(&receipts, &load()?, &mut out),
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
    let storage = StoreFlags { store, keys: Some(keys.to_owned()) };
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
    let gate = storage.open(config.builder()?, config, Access::ReadWrite)?;
    Ok(pollster::block_on(gate.store().change_data_key())?)
}

fn retire(mut ring: Keyring, id: &str) -> Result<Keyring, String> {
    if ring.signer().is_some_and(|signer| signer.id() == id) {
        return Err(format!("key `{id}` is the one that signs; run `receipts keys rotate` first"));
    }
    let at = ring
        .keys
        .iter()
        .position(|key| key.id() == id)
        .ok_or_else(|| format!("there is no key `{id}`; `receipts keys list` shows the ids"))?;
    let retired = ring.keys.remove(at).without_secret();
    ring.retired.extend(retired);
    Ok(ring)
}

fn save(path: &Path, ring: Keyring) -> Result<Keyring, ConfigError> {
    let text = ring.to_json(true).map_err(|error| ConfigError::new(path.display(), error))?;
    files::replace(path, &format!("{text}\n"), Readers::Owner)?;
    Ok(ring)
}

fn verify(path: &Path, ring: &Keyring, out: &mut impl Write) -> Result<Status, Failure> {
    let text = files::read(path)?;
    let mut status = None;
    for value in serde_json::Deserializer::from_str(&text).into_iter::<Value>() {
        let value = value.map_err(|error| ConfigError::new(path.display(), error))?;
        let listed = value.as_array().or(value.at("receipts").as_array());
        for receipt in listed.map_or(std::slice::from_ref(&value), Vec::as_slice) {
            let checked = receipt::verify_signature(receipt, ring);
            status = status.max(Some(Status::findings_if(checked.is_err())));
            let result = checked.map_or_else(|why| format!("invalid: {why}"), |()| "valid".to_owned());
            writeln!(out, "{}\t{result}", inert(receipt.text("action_id")))?;
        }
    }
    status.ok_or_else(|| {
        ConfigError::new(path.display(), "the file holds no receipt; give receipts as JSON or JSON Lines")
            .into()
    })
}
