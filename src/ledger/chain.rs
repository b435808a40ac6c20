//! Hashes and checkpoints.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{receipt::Keyring, store::Store};

const FORMAT: u32 = 1;

pub(crate) fn digest(body: &str) -> String {
    hex::encode(Sha256::digest(body))
}

/// It covers the body's digest, so that an export can leave a body out and still verify.
pub(crate) fn link(previous: &str, digest: &str) -> String {
    hex::encode(Sha256::new().chain_update(previous).chain_update(digest).finalize())
}

/// How an entry names a patient or a matter.
pub(crate) fn subject(store: &dyn Store, subject: &str) -> String {
    let mut blinded = store.keyed_hash(&format!("subject {}", subject.to_lowercase()));
    blinded.truncate(32);
    blinded
}

/// A signed statement that a chain had this hash at this length.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Checkpoint {
    format: u32,
    pub chain: String,
    pub seq: i64,
    pub hash: String,
    time: String,
    key_id: String,
    signature: String,
}

impl Checkpoint {
    pub(crate) fn sign(chain: &str, seq: i64, hash: &str, keys: &Keyring) -> Option<String> {
        let key = keys.signer()?;
        let time = Timestamp::now().to_string();
        let unsigned = Self {
            format: FORMAT,
            chain: chain.to_owned(),
            seq,
            hash: hash.to_owned(),
            time,
            key_id: key.id().to_owned(),
            signature: String::new(),
        };
        serde_json::to_string(&Self { signature: key.sign(unsigned.message().as_bytes())?, ..unsigned }).ok()
    }

    fn message(&self) -> String {
        format!(
            "tower-receipts/checkpoint/v{}\n{}\n{}\n{}\n{}",
            self.format, self.chain, self.seq, self.hash, self.time
        )
    }

    /// Reads a checkpoint, if one of the keys signed it.
    #[cfg(feature = "cli")]
    pub(crate) fn verified(text: &str, keys: &Keyring) -> Result<Self, String> {
        let own: Self = serde_json::from_str(text)
            .map_err(|error| format!("the chain's checkpoint cannot be read: {error}"))?;
        let key = keys.keys.iter().chain(&keys.retired).find(|key| key.id() == own.key_id);
        let key = key.ok_or_else(|| {
            format!(
                "the chain's checkpoint is signed with `{}`, which is not among the keys given",
                own.key_id
            )
        })?;
        if own.format == FORMAT && key.verifies(own.message().as_bytes(), &own.signature) {
            Ok(own)
        } else {
            Err("the signature of the chain's checkpoint does not match".to_owned())
        }
    }
}
