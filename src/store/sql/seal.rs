//! Encryption of documents. The store has one random secret, kept wrapped by the signing key.

use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};

use super::connection::{Connection, Outcome, Param, fault};
use crate::{
    receipt::{Key, Keyring, keyed_hash},
    store::random,
};

const NONCE: usize = 24;
const WRAPPING: &str = "tower-receipts/store-key/v1";

pub(super) struct Seal {
    cipher: XChaCha20Poly1305,
    blinding: [u8; 32],
}

impl Seal {
    fn new(secret: &[u8]) -> Self {
        Self {
            cipher: XChaCha20Poly1305::new(&keyed_hash(secret, "encrypt").into()),
            blinding: keyed_hash(secret, "blind"),
        }
    }

    /// Unwraps the store's secret, or makes it. After a rotation it is wrapped again, by the key that now signs.
    pub(super) fn unlock(connection: &mut (dyn Connection + 'static), keys: &Keyring) -> Outcome<Self> {
        let wrapper = |key: &Key| key.derive(WRAPPING).map(|secret| Self::new(&secret));
        let (id, signer) = keys.signer().and_then(|key| Some((key.id(), wrapper(key)?))).ok_or_else(|| fault("it needs a key that can sign; make one with `receipts keys generate`, and give it as `keys`"))?;
        let read = |connection: &mut dyn Connection| {
            let row = connection
                .query("SELECT label, body FROM receipts_documents WHERE kind = 'key' AND id = ''", &[])?
                .pop();
            Outcome::Ok(row.map(|mut row| (row.text(), row.bytes())))
        };
        if read(connection)?.is_none() {
            let wrapped = signer.close(WRAPPING, &random::<32>().map_err(fault)?)?;
            let sql =
                "INSERT INTO receipts_documents VALUES ('key', '', '', $1, 0, 0, $2) ON CONFLICT DO NOTHING";
            connection.execute(sql, &[Param::Text(id), Param::Bytes(&wrapped)])?;
        }
        let (locked_by, wrapped) = read(connection)?.unwrap_or_default();
        let secret =
            keys.find(&locked_by).and_then(wrapper).and_then(|old| old.open(WRAPPING, &wrapped).ok());
        let secret = secret.ok_or_else(|| {
            fault(format!("it was written with the key `{locked_by}`, which is not among the keys given"))
        })?;
        if locked_by != id {
            let sql = "UPDATE receipts_documents SET label = $1, body = $2 WHERE kind = 'key' AND id = ''";
            connection.execute(sql, &[Param::Text(id), Param::Bytes(&signer.close(WRAPPING, &secret)?)])?;
        }
        Ok(Self::new(&secret))
    }

    pub(super) fn blind(&self, text: &str) -> String {
        hex::encode(keyed_hash(&self.blinding, text))
    }

    /// `name` ties the result to its row, so that it cannot be moved to another.
    pub(super) fn close(&self, name: &str, plain: &[u8]) -> Outcome<Vec<u8>> {
        let nonce = random::<NONCE>().map_err(fault)?;
        let sealed = self.cipher.encrypt(&nonce.into(), Payload { msg: plain, aad: name.as_bytes() });
        Ok([&nonce[..], &sealed.map_err(fault)?].concat())
    }

    pub(super) fn open(&self, name: &str, sealed: &[u8]) -> Outcome<Vec<u8>> {
        let opened = sealed.split_first_chunk::<NONCE>().and_then(|(nonce, msg)| {
            self.cipher.decrypt(&(*nonce).into(), Payload { msg, aad: name.as_bytes() }).ok()
        });
        opened.ok_or_else(|| fault(format!("the stored {name} has been altered")))
    }
}
