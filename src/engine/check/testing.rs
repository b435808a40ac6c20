//! Judges a made-up turn, for the tests of each check.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    action::Interpreter,
    claim::Grammar,
    engine::{Assessment, Conversation, Engine, EvalContext},
    lexicon::{Additions, Lexicon},
    policy::{Overrides, Policy},
    types::{Call, CallResult, Check, Event, Run},
};

/// A request and the calls that answer it: each a tool, its arguments and its result.
pub(super) struct Turn(pub &'static str, pub Vec<(&'static str, Value, Value)>);

impl Turn {
    /// The check that stops `reply`, if any does.
    pub(super) fn failed(&self, reply: &str) -> Option<Check> {
        let lexicon = Lexicon::new(Additions::default()).unwrap();
        let interpreter = Interpreter::new(Arc::clone(&lexicon), Vec::new(), true).unwrap();
        let policy = Policy::new(&[], &Overrides::default(), &[]).unwrap();
        let engine =
            Engine::new(Grammar { lexicon, detectors: Vec::new() }, interpreter, policy, None).unwrap();

        let calls = self.1.iter().cloned().map(|(tool, arguments, content)| {
            let result = Some(CallResult { content, flagged: false });
            Event::Call(Arc::new(Call { tool: tool.to_owned(), arguments, result, ..Call::default() }))
        });
        let events = [Event::User(self.0.to_owned())].into_iter().chain(calls).collect();
        let run = Run { events, ..Run::default() };
        let timeline = engine.interpreter.timeline(&run, Default::default());
        let evidence = engine.evidence_before(Conversation {
            run: &run,
            calls: timeline.calls(),
            from: run.events.len(),
        });

        let mut assessment = Assessment::default();
        engine.judge_text(
            reply,
            (0, 0),
            &evidence,
            EvalContext { caller: None, now: Default::default() },
            &mut assessment,
        );
        let stop = assessment.findings.iter().find(|finding| finding.stops())?.span.clone()?;
        assessment
            .claims
            .iter()
            .filter(|claim| claim.span.contains(&stop.start))
            .find_map(|claim| claim.failed)
    }

    #[track_caller]
    pub(super) fn stops(&self, check: Check, replies: &[&str]) {
        for reply in replies {
            assert_eq!(self.failed(reply), Some(check), "{reply}");
        }
    }

    #[track_caller]
    pub(super) fn allows(&self, replies: &[&str]) {
        for reply in replies {
            assert_eq!(self.failed(reply), None, "{reply}");
        }
    }
}
