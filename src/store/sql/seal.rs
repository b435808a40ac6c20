//! Encryption of documents. The store's random secrets are kept in one row, wrapped by the signing key.
//!
//! The first secret also keys the store's hashes, and never changes. The latest encrypts what is written.

use std::sync::{PoisonError, RwLock};

use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};

use super::connection::{Connection, Param};
use crate::{
    receipt::{Key, Keyring, keyed_hash},
    store::{Document, StoreError, StoreResult, random},
};

const NONCE: usize = 24;
const SECRET: usize = 32;
const WRAPPING: &str = "tower-receipts/store-key/v1";

struct Cipher(XChaCha20Poly1305);

impl Cipher {
    fn new(secret: &[u8]) -> Self {
        Self(XChaCha20Poly1305::new(&keyed_hash(secret, "encrypt").into()))
    }

    fn wrapping(key: &Key) -> Option<Self> {
        key.derive(WRAPPING).map(|secret| Self::new(&secret))
    }

    fn close(&self, name: &str, plain: &[u8]) -> StoreResult<Vec<u8>> {
        let nonce = random::<NONCE>().map_err(StoreError::new)?;
        let sealed = self.0.encrypt(&nonce.into(), Payload { msg: plain, aad: name.as_bytes() });
        Ok([&nonce[..], &sealed.map_err(StoreError::new)?].concat())
    }

    fn open(&self, name: &str, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, msg) = sealed.split_first_chunk::<NONCE>()?;
        self.0.decrypt(&(*nonce).into(), Payload { msg, aad: name.as_bytes() }).ok()
    }
}

/// The row of secrets, unwrapped.
struct Secrets {
    wrapped_by: String,
    /// How many secrets have been added to the first.
    version: i64,
    bytes: Vec<u8>,
}

impl Secrets {
    async fn read(connection: &mut impl Connection, keys: &Keyring) -> StoreResult<Option<Self>> {
        let sql = "SELECT label, version, body FROM receipts_documents WHERE kind = 'key' AND id = ''";
        let Some(mut row) = connection.first_row(sql, &[]).await? else { return Ok(None) };
        let wrapped_by = row.text();
        let version = row.number();
        let wrapped = row.bytes();
        let cipher = keys.find(&wrapped_by).and_then(Cipher::wrapping);
        match cipher.and_then(|cipher| cipher.open(WRAPPING, &wrapped)) {
            Some(bytes) => Ok(Some(Self { wrapped_by, version, bytes })),
            None => Err(StoreError(format!(
                "the store was written with the key `{wrapped_by}`, which is not among the keys given; add that key to `keys`"
            ))),
        }
    }

    /// Stores them under the key that signs now, unless the row's version is no longer `replaces`.
    async fn write(
        &self,
        connection: &mut impl Connection,
        keys: &Keyring,
        replaces: i64,
    ) -> StoreResult<()> {
        let (id, cipher) = signer(keys)?;
        let sql = "INSERT INTO receipts_documents VALUES ('key', '', '', $1, $2, 0, $3, 0) ON CONFLICT (kind, id) \
            DO UPDATE SET label = $1, version = $2, body = $3 WHERE receipts_documents.version = $4";
        let wrapped = cipher.close(WRAPPING, &self.bytes)?;
        let params = [Param::Text(id), self.version.into(), Param::Bytes(&wrapped), replaces.into()];
        connection.execute(sql, &params).await.map(drop)
    }

    fn ciphers(&self) -> Vec<Cipher> {
        self.bytes.chunks(SECRET).map(Cipher::new).collect()
    }
}

fn signer(keys: &Keyring) -> StoreResult<(&str, Cipher)> {
    keys.signer().and_then(|key| Some((key.id(), Cipher::wrapping(key)?))).ok_or_else(|| {
        StoreError::new(
            "the store needs a key that can sign; make one with `receipts keys generate`, and give it as `keys`",
        )
    })
}

fn new_secret() -> StoreResult<Vec<u8>> {
    random::<SECRET>().map(Vec::from).map_err(StoreError::new)
}

/// Ties a body to its row, so that it cannot be moved to another.
fn name(document: &Document) -> String {
    format!("{} {:?} version {}", document.kind, document.id, document.version)
}

pub(super) struct Seal {
    keys: Keyring,
    hash_key: [u8; 32],
    /// The oldest first.
    ciphers: RwLock<Vec<Cipher>>,
}

impl Seal {
    /// Makes the store's first secret if it has none. After a rotation, wraps its secrets with the new key.
    pub(super) async fn prepare(connection: &mut impl Connection, keys: &Keyring) -> StoreResult<()> {
        const NO_VERSION: i64 = -1;
        let (signer, _) = signer(keys)?;
        match Secrets::read(connection, keys).await? {
            Some(secrets) if secrets.wrapped_by == signer => Ok(()),
            Some(secrets) => secrets.write(connection, keys, secrets.version).await,
            None => {
                let first = Secrets { wrapped_by: signer.to_owned(), version: 0, bytes: new_secret()? };
                first.write(connection, keys, NO_VERSION).await
            }
        }
    }

    pub(super) async fn unlock(connection: &mut impl Connection, keys: &Keyring) -> StoreResult<Self> {
        let secrets = Secrets::read(connection, keys).await?.ok_or_else(|| {
            StoreError::new("the store is empty, so no gate has written to it; check its path or URL")
        })?;
        let hash_key = keyed_hash(secrets.bytes.get(..SECRET).unwrap_or_default(), "blind");
        Ok(Self { keys: keys.clone(), hash_key, ciphers: RwLock::new(secrets.ciphers()) })
    }

    /// For a reader who has only the public keys. It opens nothing.
    pub(super) fn locked(keys: &Keyring) -> Self {
        Self { keys: keys.clone(), hash_key: [0; 32], ciphers: RwLock::default() }
    }

    #[cfg(feature = "cli")]
    pub(super) fn is_locked(&self) -> bool {
        self.ciphers.read().unwrap_or_else(PoisonError::into_inner).is_empty()
    }

    /// Takes up any secret that another process has added.
    pub(super) async fn refresh(&self, connection: &mut impl Connection) -> StoreResult<()> {
        let known = self.ciphers.read().unwrap_or_else(PoisonError::into_inner).len() as i64;
        let sql = "SELECT version FROM receipts_documents WHERE kind = 'key' AND id = '' AND version >= $1";
        if connection.first_row(sql, &[known.into()]).await?.is_some()
            && let Some(secrets) = Secrets::read(connection, &self.keys).await?
        {
            *self.ciphers.write().unwrap_or_else(PoisonError::into_inner) = secrets.ciphers();
        }
        Ok(())
    }

    #[cfg(feature = "cli")]
    pub(super) async fn add_secret(&self, connection: &mut impl Connection) -> StoreResult<()> {
        let Some(old) = Secrets::read(connection, &self.keys).await? else { return Ok(()) };
        let new = Secrets { version: old.version + 1, bytes: [old.bytes, new_secret()?].concat(), ..old };
        new.write(connection, &self.keys, old.version).await
    }

    pub(super) fn keyed_hash(&self, text: &str) -> String {
        hex::encode(keyed_hash(&self.hash_key, text))
    }

    /// The document's body, encrypted.
    pub(super) fn close(&self, document: &Document) -> StoreResult<Vec<u8>> {
        let ciphers = self.ciphers.read().unwrap_or_else(PoisonError::into_inner);
        ciphers
            .last()
            .ok_or_else(|| StoreError::new("the store has no secret to encrypt with"))?
            .close(&name(document), &document.body)
    }

    /// The document with its body decrypted.
    pub(super) async fn open(
        &self,
        connection: &mut impl Connection,
        sealed: Document,
    ) -> StoreResult<Document> {
        let name = name(&sealed);
        let decrypt = || {
            let ciphers = self.ciphers.read().unwrap_or_else(PoisonError::into_inner);
            ciphers.iter().rev().find_map(|cipher| cipher.open(&name, &sealed.body))
        };
        let mut body = decrypt();
        if body.is_none() {
            self.refresh(connection).await?;
            body = decrypt();
        }
        let body = body.ok_or_else(|| StoreError(format!("the stored {name} has been altered")))?;
        Ok(Document { body, ..sealed })
    }
}
