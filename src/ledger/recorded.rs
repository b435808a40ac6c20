//! A decision taken out of the ledger, so that it can be made again somewhere else.

use serde_json::{Value, json};

use super::{Basis, draft::StoredBasis};

const FORMAT: u32 = 1;

#[derive(Clone, Debug)]
pub(crate) struct Recorded {
    pub basis: Basis,
    /// Of the policy that the basis has the counters of.
    pub policy_digest: String,
}

impl Recorded {
    /// The `recorded` field of an exported case.
    pub(crate) fn to_json(&self) -> Value {
        json!({ "format": FORMAT, "policy_digest": self.policy_digest, "basis": StoredBasis::from(&self.basis) })
    }

    #[cfg(feature = "cli")]
    pub(crate) fn from_json(value: &Value) -> Result<Self, String> {
        use serde::Deserialize;

        use crate::types::json::Fields;

        if value.at("format") != FORMAT {
            return Err(format!(
                "`recorded` has format {}, but this release reads {FORMAT}",
                value.at("format")
            ));
        }
        let basis =
            StoredBasis::deserialize(value.at("basis")).map_err(|error| format!("`recorded`: {error}"))?;
        Ok(Self { basis: basis.into(), policy_digest: value.text("policy_digest").to_owned() })
    }
}
