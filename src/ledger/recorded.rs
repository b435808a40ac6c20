//! A decision taken out of the ledger, so that it can be made again somewhere else.

use serde_json::{Value, json};

use super::basis::{Basis, StoredBasis};
use crate::{
    engine::{Assessment, Engine, EvalContext},
    policy::Counters,
    types::Verdict,
};

const FORMAT: u32 = 1;

#[derive(Clone, Debug)]
pub(crate) struct Recorded {
    pub basis: Basis,
    /// Of the policy that the basis has the counters of.
    pub policy_digest: String,
}

impl Recorded {
    /// Under the policy that it was made with, the counters stand where they stood. Under another they start at zero.
    pub(crate) fn decide_again(&self, engine: &Engine, id: String) -> Verdict {
        let mut counters = Counters::default();
        self.assess(engine, &mut counters, |place| place.to_string()).verdict(id, &engine.policy)
    }

    /// Also adds each of its calls to `counters`, under the name for its place. Another policy reads those.
    pub(crate) fn assess(
        &self,
        engine: &Engine,
        counters: &mut Counters,
        name: impl Fn(usize) -> String,
    ) -> Assessment {
        let Basis { stage, run, from, caller, now, tallies, .. } = &self.basis;
        let is_same_policy = engine.policy.digest == self.policy_digest;
        let mut places = 0..;
        engine.decide_again(
            *stage,
            run,
            *from,
            EvalContext { caller: caller.as_ref(), now: *now },
            |increments| {
                let place = places.next().unwrap_or_default();
                let rebuilt = counters.reserve(&name(place), increments, *now);
                match tallies.get(place) {
                    Some(stored) if is_same_policy => stored.clone(),
                    _ => rebuilt,
                }
            },
        )
    }

    /// The `recorded` field of an exported case.
    pub(crate) fn to_json(&self) -> Value {
        json!({ "format": FORMAT, "policy_digest": self.policy_digest, "basis": StoredBasis::new(&self.basis, None) })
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
