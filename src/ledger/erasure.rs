//! An entry that has had something erased from it.
//!
//! The chain links the digests of bodies. So the digest stays, beside what is left, and a key signs the two together.

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Erased {
    /// The digest of the entry as it was written.
    erased: String,
    entry: Box<RawValue>,
    key_id: String,
    signature: String,
}

/// An entry's fields. One that has been tampered with has none, and `verify` says so.
pub(crate) fn fields(body: &str) -> Value {
    match Erased::read(body) {
        Some(erased) => serde_json::from_str(erased.entry.get()),
        None => serde_json::from_str(body),
    }
    .unwrap_or_default()
}

impl Erased {
    pub(crate) fn read(body: &str) -> Option<Self> {
        if body.starts_with(r#"{"erased":"#) { serde_json::from_str(body).ok() } else { None }
    }
}

#[cfg(feature = "cli")]
mod signing {
    use super::{Erased, RawValue, Value};
    use crate::{ledger::chain::digest, receipt::Keyring};

    /// What the chain's hash covers of a body.
    pub(crate) fn chained_digest(body: &str) -> String {
        Erased::read(body).map_or_else(|| digest(body), |erased| erased.erased)
    }

    impl Erased {
        /// The body that replaces `body`, with only these fields left.
        pub(crate) fn sign(body: &str, left: &Value, keys: &Keyring) -> Option<String> {
            let key = keys.signer()?;
            let mut erased = Self {
                erased: chained_digest(body),
                entry: RawValue::from_string(left.to_string()).ok()?,
                key_id: key.id().to_owned(),
                signature: String::new(),
            };
            erased.signature = key.sign(erased.message().as_bytes())?;
            serde_json::to_string(&erased).ok()
        }

        pub(crate) fn is_signed(&self, keys: &Keyring) -> bool {
            let key = keys.keys.iter().chain(&keys.retired).find(|key| key.id() == self.key_id);
            key.is_some_and(|key| key.verifies(self.message().as_bytes(), &self.signature))
        }

        fn message(&self) -> String {
            format!("tower-receipts/erasure/v1\n{}\n{}", self.erased, digest(self.entry.get()))
        }
    }
}

#[cfg(feature = "cli")]
pub(crate) use self::signing::chained_digest;
