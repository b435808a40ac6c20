//! From a decoded reply to a verdict that has yet to be recorded.

use std::{sync::Arc, time::Instant};

use jiff::Timestamp;
use tracing::Instrument;

use super::{
    approvals::{apply_holds, claim_approval},
    repeats::stop_repeats,
};
use crate::{
    action::Interpreted,
    engine::{Conversation, Engine, EvalContext, EvalMode},
    gate::{
        context::{Combined, Context, EarlierEvidence},
        hold::Hold,
        record::{Judged, outcome_entry},
        reservation::Reservation,
    },
    ledger::{Basis, Urgency},
    policy::{CounterIncrement, CounterValue, Stage, Target},
    redact::Redactor,
    store::{Deadline, StoreError},
    types::{Call, Caller, Code, Decision, Event, Finding, Run, Severity, Verdict},
    wire::{CallEdit, gives_the_answer},
};

const HISTORY_IS_CUT: &str = "the history is cut: the model's server keeps earlier turns that this process has not seen, and a call may be in those";

/// A response, as far as it could be read.
pub(in crate::gate) struct Decoded {
    pub context: Arc<Context>,
    /// Its verdict's.
    pub id: String,
    /// When it ended. In shadow it is judged later, perhaps after replies that followed it.
    pub at: Timestamp,
    pub format: &'static str,
    pub run: Run,
    /// Why some or all of it could not be read.
    pub unreadable: Option<String>,
}

/// A reply with its verdict, and with what the calls that it asks for have taken.
pub(in crate::gate) struct Assessed {
    pub(super) context: Arc<Context>,
    pub(super) judged: Judged,
    /// What the packs want hidden in it.
    pub(super) hiding: Option<Redactor>,
    pub(super) reservation: Reservation,
    pub(super) deadline: Deadline,
    /// Whether its calls that are not held go ahead without it.
    pub(super) is_partial: bool,
}

/// A reply among all of its evidence.
struct ReplyEvidence {
    context: Arc<Context>,
    engine: Arc<Engine>,
    caller: Option<Caller>,
    now: Timestamp,
    combined: Combined,
    bytes: usize,
    calls: Vec<Arc<Interpreted>>,
    /// Why some of the conversation is missing.
    gap: Option<String>,
    /// Whether the request leaves out earlier turns, which the gate has not seen either.
    is_cut: bool,
    /// For each call that the reply asks its client to make.
    increments: Vec<Vec<CounterIncrement>>,
}

impl Decoded {
    pub(in crate::gate) fn of_text(context: &Arc<Context>, text: &str) -> Self {
        let run = Run { events: vec![Event::Assistant(text.to_owned())], ..Run::default() };
        Self {
            context: Arc::clone(context),
            id: context.services.ids.next("vrd"),
            at: context.services.now(),
            format: "",
            run,
            unreadable: None,
        }
    }

    pub(in crate::gate) async fn assess(self) -> Assessed {
        let reservation = Reservation::new(&self.context.services);
        self.assess_with(reservation, None).await
    }

    /// `approved` is the hold on this very reply, whose approval `reservation` has spent.
    pub(in crate::gate) async fn assess_with(
        self,
        reservation: Reservation,
        approved: Option<Hold>,
    ) -> Assessed {
        let span = tracing::info_span!(target: "tower_receipts", parent: &self.context.span, "receipts.judge", id = self.id);
        self.judge(reservation, approved).instrument(span).await
    }

    async fn judge(self, mut reservation: Reservation, approved: Option<Hold>) -> Assessed {
        let Self { context, id, at, format, run, unreadable } = self;
        let services = &context.services;
        let mut deadline = Deadline::default();
        let past = context.past(&mut deadline).await;
        let bytes = context.size(&past) + run.size();
        let own_context = Arc::clone(&context);
        let mut evidence = services
            .background
            .compute(bytes, move || ReplyEvidence::new(own_context, &past, run, bytes, at))
            .await;
        for record in std::mem::take(&mut evidence.combined.first_seen) {
            drop(
                deadline
                    .limit(services.ledger.append(outcome_entry(services, record, None), Urgency::Awaited))
                    .await,
            );
        }
        if approved.is_none() && context.enforcement.is_on() {
            evidence.claim_approvals(&id, &mut reservation, &mut deadline).await;
        }
        let (tallies, outage) = evidence.count(&id, &mut reservation, &mut deadline).await;

        let started = Instant::now();
        let (judged, hiding) =
            services.background.compute(bytes, move || evidence.decide(id, tallies, outage)).await;
        metrics::histogram!("receipts_judge_seconds").record(started.elapsed());
        let mut assessed = Assessed {
            context,
            judged: Judged { format, ..judged },
            hiding,
            reservation,
            deadline,
            is_partial: false,
        };
        if let Some(cause) = unreadable {
            assessed.note_unreadable(&cause);
        }
        assessed.apply_the_past(approved).await;
        assessed
    }
}

impl ReplyEvidence {
    fn new(
        context: Arc<Context>,
        past: &EarlierEvidence,
        response: Run,
        bytes: usize,
        now: Timestamp,
    ) -> Self {
        let engine = context.services.engine();
        let caller = context.identity.get().caller;
        let is_cut = context.remember(&response);
        let combined = context.combine(past, response);
        let timeline = context.timeline(&engine, &combined.run);
        let calls = timeline.calls().to_vec();
        context.keep_timeline(Arc::clone(&engine), timeline, None);
        let conversation = Conversation { run: &combined.run, calls: &calls, from: combined.from };
        let increments = engine.requests(conversation, EvalContext { caller: caller.as_ref(), now });
        Self {
            gap: context.gap(past),
            is_cut,
            context,
            engine,
            caller,
            now,
            combined,
            bytes,
            calls,
            increments,
        }
    }

    /// If the store fails here, it fails the counters too, and that is reported.
    async fn claim_approvals(&mut self, id: &str, reservation: &mut Reservation, deadline: &mut Deadline) {
        let conversation =
            Conversation { run: &self.combined.run, calls: &self.calls, from: self.combined.from };
        let requests: Vec<_> = conversation.requested().collect();
        for (request, increments) in requests.into_iter().zip(&mut self.increments) {
            if increments.iter().any(|increment| increment.adds)
                && let Ok(false) =
                    deadline.limit(claim_approval(&self.context, &request.call, id, reservation)).await
            {
                increments.iter_mut().for_each(|increment| increment.adds = false);
            }
        }
    }

    /// The counters of each call that the reply asks for, and why any could not be read.
    async fn count(
        &self,
        id: &str,
        reservation: &mut Reservation,
        deadline: &mut Deadline,
    ) -> (Vec<Vec<CounterValue>>, Option<StoreError>) {
        let ledger = &self.context.services.ledger;
        let mut tallies = Vec::new();
        // What an earlier call gave back during an outage has to be back before these are counted.
        if !self.increments.is_empty() && ledger.has_backlog() {
            drop(deadline.limit(ledger.flush()).await);
        }
        for (place, increments) in self.increments.iter().enumerate() {
            match reservation.count(&format!("{id}:{place}"), increments, self.now, deadline).await {
                Ok(counted) => tallies.push(counted),
                Err(error) => return (tallies, Some(error)),
            }
        }
        (tallies, None)
    }

    fn decide(
        self,
        id: String,
        tallies: Vec<Vec<CounterValue>>,
        outage: Option<StoreError>,
    ) -> (Judged, Option<Redactor>) {
        let Self { context, engine, caller, now, combined, bytes, calls, mut gap, is_cut, .. } = self;
        let Combined { run, from, findings: invalid, receipts, .. } = combined;
        let conversation = Conversation { run: &run, calls: &calls, from };
        let enforcement = context.enforcement;
        let mut assessment = engine.judge(
            conversation,
            context.evidence_before(&engine, conversation),
            EvalContext { caller: caller.as_ref(), now },
            EvalMode::Live(&tallies),
        );
        let decision = Decision::of(&assessment.findings);
        let findings = &mut assessment.findings;
        for finding in findings.iter_mut() {
            finding.prevented = finding.prevented.map(|prevented| prevented && enforcement.is_on());
            if is_cut && matches!(finding.code, Code::UnreceiptedClaim | Code::FabricatedResult) {
                finding.evidence.push(HISTORY_IS_CUT.to_owned());
            }
            if enforcement.excuses_faults() && finding.code == Code::UnreadableResponse {
                finding.severity = Severity::Advisory;
            }
        }
        // The rules would judge such a call by a past that is not all there.
        let needs_everything =
            asks_for_a_governed_write(&engine, conversation) && !enforcement.excuses_faults();
        if needs_everything && let Some(error) = outage {
            gap.get_or_insert(format!("the store failed: {error}"));
            // A rule whose counter could not be read has fired, and its message would mislead the agent.
            findings.retain(|finding| !finding.is_unevaluated);
        }
        if let Some(cause) = gap {
            let has_excused_a_claim = excuse_claims_without_a_call(findings);
            let stops = needs_everything || has_excused_a_claim && !enforcement.excuses_faults();
            findings.insert(0, Finding::new(Code::EvidenceUnavailable, cause).advisory_if(!stops));
        }
        findings.extend(
            invalid.into_iter().map(|finding| engine.policy.apply_shadow(finding, Target::default())),
        );
        let hiding = assessment.hiding.take();
        let verdict = assessment.verdict(id, &engine.policy);
        let basis = Basis { stage: Stage::Reply, run, from, caller, now, tallies, decision };
        (Judged { verdict, basis, bytes, calls, engine, receipts, format: "", hold: None }, hiding)
    }
}

/// Only a claim that found no call could have been backed by evidence that is missing. Returns whether there is one.
fn excuse_claims_without_a_call(findings: &mut [Finding]) -> bool {
    let mut has_one = false;
    for finding in findings.iter_mut().filter(|finding| finding.stops()) {
        if matches!(finding.code, Code::UnreceiptedClaim | Code::FabricatedResult) {
            finding.severity = Severity::Advisory;
            has_one = true;
        }
    }
    has_one
}

fn asks_for_a_governed_write(engine: &Engine, conversation: Conversation<'_>) -> bool {
    engine.policy.has_packs() && conversation.requested().any(|call| call.writes)
}

impl Assessed {
    pub(in crate::gate) fn verdict(&self) -> &Verdict {
        &self.judged.verdict
    }

    pub(in crate::gate) fn into_verdict(self) -> Verdict {
        self.judged.verdict
    }

    pub(in crate::gate) fn draft(&self) -> String {
        self.judged.draft()
    }

    pub(in crate::gate) fn hiding(&self) -> Option<&Redactor> {
        self.hiding.as_ref()
    }

    /// Whether it may go out only once the ledger has it, as a write that the model asks its client for does.
    pub(in crate::gate) fn needs_to_be_durable(&self) -> bool {
        let engine = &self.judged.engine;
        engine.policy.needs_durable_allows() || asks_for_a_governed_write(engine, self.judged.conversation())
    }

    /// Hides what the packs want hidden in an answer that is given through a tool. It is empty if that is nothing.
    pub(in crate::gate) fn answer_edits(&self) -> Vec<CallEdit> {
        let Some(hiding) = &self.hiding else { return Vec::new() };
        let calls =
            self.judged.basis.run.events.iter().skip(self.judged.basis.from).filter_map(Event::as_call);
        let edit = |call: &Arc<Call>| {
            let mut arguments = call.arguments.clone();
            let is_changed = gives_the_answer(&call.tool) && hiding.redact_json(&mut arguments) > 0;
            if is_changed { CallEdit::Arguments(arguments) } else { CallEdit::Keep }
        };
        let edits: Vec<CallEdit> = calls.filter(|call| call.left_to_client).map(edit).collect();
        if edits.iter().all(|edit| *edit == CallEdit::Keep) { Vec::new() } else { edits }
    }

    pub(in crate::gate) fn note_unreadable(&mut self, cause: &str) {
        let finding =
            Finding::new(Code::UnreadableResponse, format!("the response could not be read: {cause}"));
        self.judged.add(finding.advisory_if(self.context.enforcement.excuses_faults()));
    }

    /// For a stream, whose calls go out before its verdict is recorded.
    pub(in crate::gate) fn commit_early(&mut self) {
        self.reservation.commit();
    }

    /// For a stream that has gone on, and is about to be judged again.
    pub(in crate::gate) async fn retract(mut self) {
        drop(self.deadline.limit(self.reservation.release()).await);
    }

    /// Changes the verdict by what is stored about the same calls from other requests.
    async fn apply_the_past(&mut self, approved: Option<Hold>) {
        let Self { context, judged, reservation, deadline, .. } = self;
        if judged.verdict.decision == Decision::Reject {
            return;
        }
        let mut applied = deadline.limit(stop_repeats(context, judged)).await;
        if context.enforcement.is_on()
            && judged.engine.policy.has_packs()
            && judged.verdict.decision != Decision::Reject
        {
            applied = applied.and(deadline.limit(apply_holds(context, judged, reservation, approved)).await);
        }
        // A hold that could not be read may be a reviewer's refusal of this very call.
        if let Err(error) = applied
            && context.enforcement.fails_closed()
            && asks_for_a_governed_write(&judged.engine, judged.conversation())
        {
            judged.fail(&error);
        }
        judged.verdict.decision = Decision::of(&judged.verdict.findings);
    }
}
