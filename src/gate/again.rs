//! A decision from the ledger, made again by this gate.

use super::Gate;
use crate::{
    engine::Occasion,
    ledger::{Basis, Recorded},
    policy::Counters,
    types::Verdict,
};

impl Gate {
    /// Under the policy that it was made with, the counters stand where they stood. Under another they start at zero.
    pub(crate) fn decide_again(&self, id: String, recorded: &Recorded) -> Verdict {
        let (engine, Basis { stage, run, from, caller, now, tallies, .. }) = (self.engine(), &recorded.basis);
        let is_same_policy = engine.policy.digest == recorded.policy_digest;
        let (mut counters, mut place) = (Counters::default(), 0);
        let occasion = Occasion { caller: caller.as_ref(), now: *now };
        let assessment = engine.decide_again(*stage, run, *from, occasion, |charges| {
            place += 1;
            match tallies.get(place - 1) {
                Some(stored) if is_same_policy => stored.clone(),
                _ => counters.reserve(&place.to_string(), charges, *now),
            }
        });
        assessment.verdict(id, &engine.policy)
    }
}
