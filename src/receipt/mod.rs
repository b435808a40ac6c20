//! Receipts: F.A.I.L. Kit's v1 format, with our signature and finer outcome in `metadata.receipts`.

mod canonical;
mod invalid;
mod keys;
mod read;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

pub use self::keys::{Key, Keyring};
use self::{canonical::canonical, read::ours};
pub(crate) use self::{invalid::Invalid, keys::keyed_hash, read::read};
use crate::types::{Identity, Money, Outcome, json::Fields};

const FORMAT: u64 = 1;
/// Keeps a receipt's signature from being valid for anything else that the same key signs.
const DOMAIN: &str = "tower-receipts/receipt/v1\n";

/// The portable, signed record of one call: its tool, its outcome, and hashes of its arguments and result.
///
/// [`CallGate::run_with_receipt`](crate::CallGate::run_with_receipt) and
/// [`CallGate::receipts`](crate::CallGate::receipts) return receipts. One serialises as F.A.I.L. Kit receipt v1, and
/// `docs/reference/receipts.md` lists its fields.
#[derive(Clone, Debug)]
pub struct Receipt(Arc<Signed>);

/// A receipt's JSON, and the fields that a conversation is put together by.
#[derive(Debug)]
struct Signed {
    id: String,
    input_hash: String,
    outcome: Outcome,
    revision: u64,
    json: OnceLock<Value>,
    /// What `json` is parsed from, in a compact copy.
    text: Option<Arc<str>>,
}

impl PartialEq for Receipt {
    fn eq(&self, other: &Self) -> bool {
        self.as_json() == other.as_json()
    }
}

impl Serialize for Receipt {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.as_json().serialize(serializer)
    }
}

/// Everything that a receipt states.
#[derive(Clone, Debug)]
pub(crate) struct Contents {
    pub id: String,
    pub tool: String,
    pub at: Timestamp,
    pub expires: Timestamp,
    pub identity: Identity,
    pub input_hash: String,
    pub output_hash: String,
    pub outcome: Outcome,
    pub kind: Option<String>,
    pub amount: Option<Money>,
    pub latency_ms: u64,
    /// Already redacted.
    pub error: Option<String>,
    /// Rises each time the outcome is restated, so that the newest copy wins.
    pub revision: u64,
}

impl Contents {
    pub(crate) fn sign(&self, keys: &Keyring) -> Receipt {
        let ours = without_nulls(json!({
            "format": FORMAT,
            "outcome": self.outcome,
            "revision": self.revision,
            "kind": self.kind,
            "amount": self.amount.as_ref().map(|money| money.amount.to_string()),
            "currency": self.amount.as_ref().map(|money| &money.currency),
            "caller": self.identity.caller_id(),
            "conversation": self.identity.conversation_id(),
            "expires_at": self.expires,
            "keyed_hashes": keys.hashes_with_key().then_some(true),
        }));
        let receipt = without_nulls(json!({
            "action_id": self.id,
            "tool_name": self.tool,
            "timestamp": self.at,
            "status": status(self.outcome),
            "input_hash": self.input_hash,
            "output_hash": self.output_hash,
            "latency_ms": self.latency_ms,
            "error_message": self.error,
            "metadata": { "receipts": ours },
        }));
        signed(receipt, keys)
    }
}

fn status(outcome: Outcome) -> &'static str {
    if outcome == Outcome::Success { "success" } else { "failed" }
}

/// Signs with the keyring's signing key. A gate always has one.
fn signed(mut receipt: Value, keys: &Keyring) -> Receipt {
    if let Some(key) = keys.signer() {
        set(
            &mut receipt,
            "/metadata/receipts",
            [("algorithm", key.algorithm().into()), ("key_id", key.id().into())],
        );
        let signature = signed_bytes(&receipt).and_then(|bytes| key.sign(bytes.as_bytes()));
        set(&mut receipt, "/metadata/receipts", [("signature", signature.into())]);
    }
    Receipt::verified(receipt)
}

fn set<const N: usize>(receipt: &mut Value, object: &str, fields: [(&str, Value); N]) {
    if let Some(Value::Object(object)) = receipt.pointer_mut(object) {
        object.extend(fields.map(|(name, field)| (name.to_owned(), field)));
    }
}

fn without_nulls(mut value: Value) -> Value {
    if let Value::Object(fields) = &mut value {
        fields.retain(|_, field| !field.is_null());
    }
    value
}

/// What the signature covers: every field but the signature itself.
fn signed_bytes(receipt: &Value) -> Option<String> {
    let mut unsigned = receipt.clone();
    unsigned.pointer_mut("/metadata/receipts")?.as_object_mut()?.remove("signature");
    Some(format!("{DOMAIN}{}", canonical(&unsigned.to_string()).ok()?))
}

/// Checks that a configured key signed exactly this content.
pub(crate) fn verify_signature(receipt: &Value, keys: &Keyring) -> Result<(), Invalid> {
    let ours = ours(receipt);
    if !ours.has("signature") {
        return Err(Invalid::Malformed("is not signed"));
    }
    if ours.at("format").as_u64() != Some(FORMAT) {
        return Err(Invalid::Malformed("has a signature format that this release does not read"));
    }
    let key = keys.find(ours.text("key_id")).ok_or(Invalid::UnknownKey)?;
    let signed = signed_bytes(receipt).ok_or(Invalid::Tampered)?;
    let genuine =
        key.algorithm() == ours.text("algorithm") && key.verifies(signed.as_bytes(), ours.text("signature"));
    if genuine { Ok(()) } else { Err(Invalid::Tampered) }
}

/// Checks that a signed receipt was issued for this conversation and is still fresh.
pub(crate) fn verify_binding(receipt: &Value, identity: &Identity, now: Timestamp) -> Result<(), Invalid> {
    let ours = ours(receipt);
    let same_conversation = identity.conversation_id().is_some_and(|id| id == ours.text("conversation"));
    if !same_conversation || ours.at("caller").as_str() != identity.caller_id() {
        return Err(Invalid::Foreign);
    }
    match ours.text("expires_at").parse::<Timestamp>() {
        Ok(expires) if now <= expires => Ok(()),
        Ok(_) => Err(Invalid::Expired),
        Err(_) => Err(Invalid::Malformed("has no readable `expires_at`")),
    }
}

impl Receipt {
    /// Wraps a receipt whose signature and binding have been verified.
    pub(crate) fn verified(receipt: Value) -> Self {
        Self(Arc::new(Signed {
            id: receipt.text("action_id").to_owned(),
            input_hash: receipt.text("input_hash").to_owned(),
            outcome: read::outcome(&receipt).unwrap_or(Outcome::Unknown),
            revision: ours(&receipt).at("revision").as_u64().unwrap_or_default(),
            json: receipt.into(),
            text: None,
        }))
    }

    /// A copy that takes a fifth of the memory, until its JSON is asked for.
    pub(crate) fn compact(&self) -> Self {
        let Signed { id, input_hash, outcome, revision, text, .. } = &*self.0;
        Self(Arc::new(Signed {
            id: id.clone(),
            input_hash: input_hash.clone(),
            outcome: *outcome,
            revision: *revision,
            json: OnceLock::new(),
            text: Some(text.clone().unwrap_or_else(|| self.as_json().to_string().into())),
        }))
    }

    pub(crate) fn input_hash(&self) -> &str {
        &self.0.input_hash
    }

    /// The `action_id`, which [`Gate::settle`](crate::Gate::settle) and [`Gate::void`](crate::Gate::void) take.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// The tool's name.
    pub fn tool(&self) -> &str {
        self.as_json().text("tool_name")
    }

    /// How the call ended.
    pub fn outcome(&self) -> Outcome {
        self.0.outcome
    }

    /// The receipt as JSON.
    pub fn as_json(&self) -> &Value {
        self.0
            .json
            .get_or_init(|| self.0.text.as_ref().and_then(|text| text.parse().ok()).unwrap_or_default())
    }

    /// The receipt with its free text passed through `redact`, for a packet or a log. It no longer verifies.
    ///
    /// A hash without a key is left out, since it would confirm a guess at a value that has been hidden.
    pub(crate) fn redacted(&self, mut redact: impl FnMut(&str) -> String) -> Value {
        let mut copy = self.as_json().clone();
        // An outside signer may have added fields, and they can hold anything.
        let is_standard = |name: &str| {
            matches!(
                name,
                "action_id" | "tool_name" | "timestamp" | "status" | "latency_ms" | "error_message"
            ) || name.ends_with("_hash") && ours(self.as_json()).at("keyed_hashes") == true
        };
        copy.as_object_mut().into_iter().for_each(|fields| fields.retain(|name, _| is_standard(name)));
        set(&mut copy, "", [("metadata", json!({ "receipts": ours(self.as_json()) }))]);
        for field in
            ["/tool_name", "/error_message", "/metadata/receipts/caller", "/metadata/receipts/conversation"]
        {
            if let Some(Value::String(text)) = copy.pointer_mut(field) {
                *text = redact(text);
            }
        }
        copy
    }

    /// The next revision of this receipt, with another outcome.
    pub(crate) fn restate(
        &self,
        outcome: Outcome,
        output_hash: String,
        at: Timestamp,
        expires: Timestamp,
        keys: &Keyring,
    ) -> Self {
        let mut next = self.as_json().clone();
        next.as_object_mut().map(|fields| fields.remove("error_message"));
        set(
            &mut next,
            "",
            [
                ("status", status(outcome).into()),
                ("output_hash", output_hash.into()),
                ("timestamp", json!(at)),
            ],
        );
        // The tool's own outcome is revision 1, and may still be on its way.
        let revision = self.revision().saturating_add(1).max(2);
        set(
            &mut next,
            "/metadata/receipts",
            [("outcome", json!(outcome)), ("revision", revision.into()), ("expires_at", json!(expires))],
        );
        signed(next, keys)
    }

    pub(crate) fn revision(&self) -> u64 {
        self.0.revision
    }
}
