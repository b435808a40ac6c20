//! One decision made again, from what it was made from.

use super::{Assessment, Conversation, Engine, EvalContext, EvalMode};
use crate::{
    policy::{CounterIncrement, CounterValue, Stage},
    types::Run,
};

impl Engine {
    /// For a call or a result, `from` is that call. `reserve` gives the counters for each set of charges.
    pub(crate) fn decide_again(
        &self,
        stage: Stage,
        run: &Run,
        from: usize,
        eval_context: EvalContext<'_>,
        mut reserve: impl FnMut(&[CounterIncrement]) -> Vec<CounterValue>,
    ) -> Assessment {
        if stage == Stage::Reply {
            let timeline = self.timeline(run);
            let conversation = Conversation { run, calls: timeline.calls(), from };
            let tallies: Vec<_> = self
                .requests(conversation, eval_context)
                .iter()
                .map(|increments| reserve(increments))
                .collect();
            return self.judge(
                conversation,
                self.evidence_before(conversation),
                eval_context,
                EvalMode::Live(&tallies),
            );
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
        let rule_input = eval_context.of_call(&call, &history);
        let tallies =
            if stage == Stage::Before { reserve(&self.policy.increments(&rule_input)) } else { Vec::new() };
        let findings = self.policy.apply(stage, &rule_input, &tallies, false).findings;
        Assessment { findings, ..Assessment::default() }
    }
}
