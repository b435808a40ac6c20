//! Signing keys and the file that holds them.

use std::fmt;

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::canonical::canonical;
use crate::types::ConfigError;

const FORMAT: u32 = 1;
const MIN_SECRET_BYTES: usize = 32;
pub(crate) const ED25519: &str = "ed25519";
pub(crate) const HMAC_SHA256: &str = "hmac-sha256";

#[derive(Clone)]
enum Material {
    Signing(Box<SigningKey>),
    Verifying(VerifyingKey),
    Shared(Vec<u8>),
}

/// One key of a [`Keyring`], with the id that receipts name it by.
#[derive(Clone)]
pub struct Key {
    id: String,
    material: Material,
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Key")
            .field("id", &self.id)
            .field("algorithm", &self.algorithm())
            .finish_non_exhaustive()
    }
}

impl Key {
    /// An Ed25519 key that signs and verifies, from its 32 secret bytes.
    pub fn ed25519(id: impl Into<String>, seed: &[u8; 32]) -> Self {
        Self { id: id.into(), material: Material::Signing(Box::new(SigningKey::from_bytes(seed))) }
    }

    /// An Ed25519 key that only verifies.
    ///
    /// # Errors
    ///
    /// Fails if the bytes are not a valid Ed25519 public key.
    pub fn ed25519_public(id: impl Into<String>, public: &[u8; 32]) -> Result<Self, ConfigError> {
        let id = id.into();
        match VerifyingKey::from_bytes(public) {
            Ok(key) => Ok(Self { id, material: Material::Verifying(key) }),
            Err(_) => Err(ConfigError::new(
                format!("key `{id}`"),
                "the bytes are not an Ed25519 public key; `receipts keys public` prints one",
            )),
        }
    }

    /// An HMAC-SHA256 key of at least 32 bytes. Whoever can verify with it can also sign.
    ///
    /// # Errors
    ///
    /// Fails if `secret` is shorter than 32 bytes.
    pub fn hmac(id: impl Into<String>, secret: &[u8]) -> Result<Self, ConfigError> {
        let id = id.into();
        require_strength(&format!("key `{id}`"), secret)?;
        Ok(Self { id, material: Material::Shared(secret.to_vec()) })
    }

    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn algorithm(&self) -> &'static str {
        match self.material {
            Material::Signing(_) | Material::Verifying(_) => ED25519,
            Material::Shared(_) => HMAC_SHA256,
        }
    }

    pub(crate) fn can_sign(&self) -> bool {
        !matches!(self.material, Material::Verifying(_))
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Option<String> {
        match &self.material {
            Material::Signing(key) => Some(hex::encode(key.sign(message).to_bytes())),
            Material::Shared(secret) => Some(hex::encode(mac(secret, message)?.finalize().into_bytes())),
            Material::Verifying(_) => None,
        }
    }

    pub(crate) fn verifies(&self, message: &[u8], signature: &str) -> bool {
        let Ok(signature) = hex::decode(signature) else { return false };
        match (&self.material, self.public()) {
            (Material::Shared(secret), _) => {
                mac(secret, message).is_some_and(|mac| mac.verify_slice(&signature).is_ok())
            }
            (_, Some(public)) => {
                Signature::from_slice(&signature).and_then(|s| public.verify_strict(message, &s)).is_ok()
            }
            (_, None) => false,
        }
    }

    /// A secret for another purpose, which reveals nothing of this one.
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(crate) fn derive(&self, purpose: &str) -> Option<[u8; 32]> {
        match &self.material {
            Material::Signing(key) => Some(keyed_hash(key.as_bytes(), purpose)),
            Material::Shared(secret) => Some(keyed_hash(secret, purpose)),
            Material::Verifying(_) => None,
        }
    }

    /// The key without its secret, unless it is all secret.
    #[cfg(feature = "cli")]
    pub(crate) fn without_secret(&self) -> Option<Self> {
        Some(Self { id: self.id.clone(), material: Material::Verifying(self.public()?) })
    }

    fn public(&self) -> Option<VerifyingKey> {
        match &self.material {
            Material::Signing(key) => Some(key.verifying_key()),
            Material::Verifying(key) => Some(*key),
            Material::Shared(_) => None,
        }
    }
}

fn mac(secret: &[u8], message: &[u8]) -> Option<Hmac<Sha256>> {
    Some(Hmac::<Sha256>::new_from_slice(secret).ok()?.chain_update(message))
}

/// HMAC-SHA256, which takes a key of any length.
pub(crate) fn keyed_hash(secret: &[u8], message: &str) -> [u8; 32] {
    mac(secret, message.as_bytes()).map(|mac| mac.finalize().into_bytes().into()).unwrap_or_default()
}

fn require_strength(origin: &str, secret: &[u8]) -> Result<(), ConfigError> {
    if secret.len() < MIN_SECRET_BYTES {
        let cause = format!("the secret has {} bytes, and needs at least {MIN_SECRET_BYTES}", secret.len());
        return Err(ConfigError::new(origin, cause));
    }
    Ok(())
}

/// The keys that a gate signs and verifies receipts with. Pass it to [`GateBuilder::keys`](crate::GateBuilder::keys).
///
/// There is no built-in key. A gate in memory or on SQLite makes its own, so you need a keyring only to share
/// receipts between processes, to trust a tool that signs its own, or to use PostgreSQL. `receipts keys generate`
/// writes a key file, which [`Keyring::from_json`] reads.
///
/// Of the keys that have a secret, the one that was added last signs. All keys verify. To rotate, add the new key and
/// keep the old one until its receipts have expired.
///
/// # Example
///
/// ```
/// use serde_json::json;
/// use tower_receipts::{Gate, Key, Keyring};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// // Real secrets are random, and come from a key file or a secret manager.
/// let keys = Keyring::new().key(Key::ed25519("old", &[1; 32])).key(Key::ed25519("new", &[2; 32]));
/// let calls = Gate::builder().keys(keys).build()?.calls();
///
/// let refund = || async { Ok::<_, std::io::Error>(json!({ "id": "re_1" })) };
/// calls.run("create_refund", &json!({ "amount": 20 }), refund).await?;
/// assert_eq!(calls.receipts()[0].as_json()["metadata"]["receipts"]["key_id"], "new");
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Default)]
pub struct Keyring {
    pub(crate) keys: Vec<Key>,
    /// Keys that verify old checkpoints of the ledger, and no receipts.
    pub(crate) retired: Vec<Key>,
    hash_key: Option<Vec<u8>>,
}

impl fmt::Debug for Keyring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keyring").field("keys", &self.keys).finish_non_exhaustive()
    }
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct KeyFile {
    format: u32,
    keys: Vec<StoredKey>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    retired: Vec<StoredKey>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    hash_key: Option<String>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct StoredKey {
    id: String,
    algorithm: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    secret: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    public: Option<String>,
}

impl StoredKey {
    fn open(&self) -> Result<Key, ConfigError> {
        let fault = |cause: &str| ConfigError::new(format!("key `{}`", self.id), cause);
        let bytes = |text: &String| hex::decode(text).map_err(|_| fault("key material must be hexadecimal"));
        let fixed =
            |text| <[u8; 32]>::try_from(bytes(text)?).map_err(|_| fault("an Ed25519 key has 32 bytes"));
        match (self.algorithm.as_str(), &self.secret, &self.public) {
            (ED25519, Some(secret), public) => {
                let key = Key::ed25519(&self.id, &fixed(secret)?);
                match public.as_ref().map(fixed).transpose()? {
                    Some(stated) if key.public().is_some_and(|own| own.to_bytes() != stated) => {
                        Err(fault("`public` does not belong to `secret`"))
                    }
                    _ => Ok(key),
                }
            }
            (ED25519, None, Some(public)) => Key::ed25519_public(&self.id, &fixed(public)?),
            (HMAC_SHA256, Some(secret), None) => Key::hmac(&self.id, &bytes(secret)?),
            (ED25519 | HMAC_SHA256, ..) => Err(fault("give `secret`, or for Ed25519 `public`")),
            _ => Err(fault("`algorithm` must be `ed25519` or `hmac-sha256`")),
        }
    }
}

impl Keyring {
    /// A keyring with no keys.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a key, replacing any with the same id.
    #[must_use]
    pub fn key(mut self, key: Key) -> Self {
        self.keys.retain(|kept| kept.id != key.id);
        self.keys.push(key);
        self
    }

    /// Hashes inputs and outputs with HMAC under this secret of at least 32 bytes, so that a guessable
    /// input such as a card number cannot be recovered from a receipt.
    ///
    /// # Errors
    ///
    /// Fails if `secret` is shorter than 32 bytes.
    pub fn hash_key(mut self, secret: &[u8]) -> Result<Self, ConfigError> {
        require_strength("hash key", secret)?;
        self.hash_key = Some(secret.to_vec());
        Ok(self)
    }

    /// Reads the text of a key file, as `receipts keys` writes it. `origin` names it in errors.
    ///
    /// # Errors
    ///
    /// Fails if the text is not a key file, has a format that this release does not read, or has a key that is
    /// malformed or listed twice.
    pub fn from_json(origin: &str, text: &str) -> Result<Self, ConfigError> {
        // serde's own message can quote a mistyped value, which here may be a secret.
        let file: KeyFile = serde_json::from_str(text).map_err(|error| {
            let cause = error.to_string();
            let place =
                format!("a value has the wrong type at line {} column {}", error.line(), error.column());
            ConfigError::new(origin, if cause.starts_with("invalid type") { place } else { cause })
        })?;
        ConfigError::require_format(origin, file.format, FORMAT)?;
        let mut ring = Self::new();
        for stored in &file.keys {
            if ring.find(&stored.id).is_some() {
                return Err(ConfigError::new(
                    origin,
                    format!("two keys have the id `{}`; remove or rename one", stored.id),
                ));
            }
            ring = ring.key(stored.open().map_err(|error| ConfigError::new(origin, error))?);
        }
        ring.retired = file
            .retired
            .iter()
            .map(StoredKey::open)
            .collect::<Result<_, _>>()
            .map_err(|error| ConfigError::new(origin, error))?;
        match file.hash_key.map(hex::decode) {
            Some(Ok(secret)) => ring.hash_key(&secret).map_err(|error| ConfigError::new(origin, error)),
            Some(Err(_)) => Err(ConfigError::new(origin, "`hash_key` must be hexadecimal")),
            None => Ok(ring),
        }
    }

    /// The key file's text. Without secrets it holds only the Ed25519 public keys.
    #[cfg(feature = "sqlite")]
    pub(crate) fn to_json(&self, with_secrets: bool) -> serde_json::Result<String> {
        let store = |key: &Key| StoredKey {
            id: key.id.clone(),
            algorithm: key.algorithm().to_owned(),
            secret: match &key.material {
                Material::Signing(key) if with_secrets => Some(hex::encode(key.to_bytes())),
                Material::Shared(secret) if with_secrets => Some(hex::encode(secret)),
                _ => None,
            },
            public: key.public().map(|public| hex::encode(public.to_bytes())),
        };
        let keys =
            self.keys.iter().map(store).filter(|key| key.secret.is_some() || key.public.is_some()).collect();
        let hash_key = if with_secrets { self.hash_key.as_ref().map(hex::encode) } else { None };
        serde_json::to_string_pretty(&KeyFile {
            format: FORMAT,
            keys,
            retired: self.retired.iter().map(store).collect(),
            hash_key,
        })
    }

    /// This keyring on top of an older one, whose keys then only verify and open.
    #[cfg(feature = "sqlite")]
    pub(crate) fn over(self, older: Self) -> Self {
        let keys = self.keys;
        let retired = [older.retired, self.retired].concat();
        keys.into_iter()
            .fold(Self { keys: older.keys, retired, hash_key: self.hash_key.or(older.hash_key) }, Self::key)
    }

    pub(crate) fn signer(&self) -> Option<&Key> {
        self.keys.iter().rfind(|key| key.can_sign())
    }

    pub(crate) fn find(&self, id: &str) -> Option<&Key> {
        self.keys.iter().find(|key| key.id == id)
    }

    pub(super) fn hashes_with_key(&self) -> bool {
        self.hash_key.is_some()
    }

    /// The `sha256:` hash of JSON text in its canonical form.
    pub(crate) fn hash(&self, json: &str) -> serde_json::Result<String> {
        let bytes = canonical(json)?.into_bytes();
        let keyed = self.hash_key.as_ref().and_then(|secret| mac(secret, &bytes));
        let digest = keyed.map_or_else(|| Sha256::digest(&bytes), |mac| mac.finalize().into_bytes());
        Ok(format!("sha256:{}", hex::encode(digest)))
    }
}
