//! One decision made again, from what it was made from.

use super::{Engine, Occasion, Vantage};
use crate::{
    model::{Finding, Run},
    policy::{Charge, Stage, Tally},
};

impl Engine {
    /// For a call or a result, `from` is that call. `reserve` gives the counters for each set of charges.
    pub(crate) fn decide_again(
        &self,
        stage: Stage,
        run: &Run,
        from: usize,
        occasion: Occasion<'_>,
        mut reserve: impl FnMut(&[Charge]) -> Vec<Tally>,
    ) -> Vec<Finding> {
        if stage == Stage::Reply {
            let tallies: Vec<_> =
                self.requests(run, from, occasion).iter().map(|charges| reserve(charges)).collect();
            return self.judge(run, from, occasion, Vantage::Live(&tallies)).findings;
        }
        let Some(call) = run.events.get(from).and_then(|event| event.as_call()) else { return Vec::new() };
        let mut background = self.background(run.events.iter().take(from));
        let (past, _) = self.place(call, &mut background);
        let situation = background.about(Some(&past), None, occasion);
        let tallies =
            if stage == Stage::Before { reserve(&self.policy.charges(&situation)) } else { Vec::new() };
        self.policy.apply(stage, &situation, &tallies, false).findings
    }
}
