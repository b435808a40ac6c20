//! One decision made again, from what it was made from.

use super::{Assessment, Conversation, Engine, Occasion, Vantage};
use crate::{
    policy::{Charge, Stage, Tally},
    types::Run,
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
    ) -> Assessment {
        if stage == Stage::Reply {
            let timeline = self.timeline(run);
            let conversation = Conversation { run, calls: timeline.calls(), from };
            let tallies: Vec<_> =
                self.requests(conversation, occasion).iter().map(|charges| reserve(charges)).collect();
            return self.judge(conversation, occasion, Vantage::Live(&tallies));
        }
        let Some(call) = run.events.get(from).and_then(|event| event.as_call()) else {
            return Assessment::default();
        };
        let before = Run {
            events: run.events.iter().take(from).cloned().collect(),
            tools: run.tools.clone(),
            ..Run::default()
        };
        let history = self.timeline(&before);
        let call = self.interpreter.interpret(call, &history);
        let situation = occasion.of_call(&call, &history);
        let tallies =
            if stage == Stage::Before { reserve(&self.policy.charges(&situation)) } else { Vec::new() };
        let findings = self.policy.apply(stage, &situation, &tallies, false).findings;
        Assessment { findings, ..Assessment::default() }
    }
}
