//! Recorded runs, judged by the same engine. The operator hands us the trace, so all of it counts as recorded.

use std::sync::Arc;

use crate::{
    action::{Interpreted, Timeline},
    engine::{Assessment, Conversation, EvalContext, EvalMode},
    gate::{Gate, location::OWN_KEY, merge},
    policy::Target,
    receipt::{self, Invalid},
    redact::Redactor,
    review::{
        conversation::{Annotations, ConversationView},
        masker::Masker,
    },
    types::{Call, Caller, Code, Event, Finding, Run, Verdict},
};

impl Gate {
    pub(crate) fn interpret(&self, run: &Run) -> Vec<Arc<Interpreted>> {
        self.engine().timeline(run).calls().to_vec()
    }

    /// `redactor` is the one for this run.
    pub(crate) fn view_of(
        &self,
        run: &Run,
        annotations: Annotations<'_>,
        redactor: &Redactor,
    ) -> ConversationView {
        ConversationView::new(
            run,
            &self.interpret(run),
            annotations,
            true,
            &Masker::masking(redactor.clone()),
        )
    }

    /// Reads a call that has no conversation around it.
    pub(crate) fn interpret_alone(&self, call: Call) -> Arc<Interpreted> {
        self.engine().interpreter.interpret(&Arc::new(call), &Timeline::default())
    }

    /// What keeps reported writes from counting, if anything does.
    pub(crate) fn distrusts_reported(&self) -> Option<String> {
        let engine = self.engine();
        let pack = engine.policy.distrusts_reported().map(|pack| format!("the {pack} pack"));
        (!engine.interpreter.trusts_reported)
            .then(|| pack.unwrap_or_else(|| "`trust_reported = false`".to_owned()))
    }

    /// Whether there is a key that another process could sign with.
    pub(crate) fn has_outside_keys(&self) -> bool {
        self.keys().keys.iter().any(|key| !key.id().starts_with(OWN_KEY))
    }

    /// Turns a run's receipts into calls, and returns a finding for each that proves nothing.
    pub(crate) fn admit_receipts(&self, run: &mut Run) -> Vec<Finding> {
        let receipts = std::mem::take(&mut run.receipts);
        let mut findings = Vec::new();
        let known: foldhash::HashSet<String> =
            run.calls().map(|call| call.id.clone()).filter(|id| !id.is_empty()).collect();
        for (value, ()) in merge::distinct(receipts.iter().map(|receipt| (receipt, ()))) {
            let read = receipt::read(value).and_then(|presented| {
                match receipt::verify_signature(value, self.keys()) {
                    Err(Invalid::Tampered) => Err(Invalid::Tampered),
                    _ => Ok(presented.call),
                }
            });
            match read {
                Ok(call) if known.contains(&call.id) => {}
                Ok(call) => run.events.push(Event::Call(Arc::new(call))),
                Err(why) => findings.push(merge::invalid(value, &why)),
            }
        }
        run.trust_fully();
        findings
    }

    /// Judges every reply of a run, or only the last.
    pub(crate) fn review(
        &self,
        id: String,
        run: &mut Run,
        caller: Option<&Caller>,
        last_only: bool,
        unreadable: Option<&str>,
    ) -> Verdict {
        let invalid = self.admit_receipts(run);
        let from = if last_only { run.last_reply() } else { 0 };
        let engine = self.engine();
        let timeline = engine.timeline(run);
        let conversation = Conversation { run, calls: timeline.calls(), from };
        let assessment = engine.judge(
            conversation,
            engine.evidence_before(conversation),
            EvalContext { caller, now: self.now() },
            EvalMode::Recorded,
        );
        let unreadable = unreadable.map(|cause| {
            let hint = "record the agent's replies, in a format that `receipts show` reads whole".to_owned();
            Finding {
                hint,
                ..Finding::new(Code::UnreadableResponse, format!("the run could not be read: {cause}"))
            }
        });
        let invalid =
            invalid.into_iter().map(|finding| engine.policy.apply_shadow(finding, Target::default()));
        let findings = unreadable.into_iter().chain(assessment.findings).chain(invalid).collect();
        Assessment { findings, ..assessment }.verdict(id, &engine.policy)
    }
}
