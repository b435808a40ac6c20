//! Where a verdict goes: the ledger, the metrics, the log, the hooks and the sinks.

use std::{
    collections::BTreeSet,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use serde_json::{Value, json};

use super::{
    context::Context,
    services::{Services, after},
};
use crate::{
    action::Interpreted,
    engine::{Conversation, Engine},
    ledger::{Basis, Decided, Draft, Urgency, publishable},
    packet::Incident,
    policy::Stage,
    receipt::Receipt,
    sink::Pending,
    store::{Deadline, Record, StoreError, StoreFuture, StoreResult, Write},
    types::{
        Caller, Code, ConversationId, Decision, Finding, Identity, Outcome, Run, Severity, Verdict,
        json::Fields, lock, text::clip,
    },
};

/// How many of the tools that a reply asks for its entry names.
const MAX_REQUESTED: usize = 64;

/// A verdict that has not been recorded yet, with what it was reached from.
#[derive(Clone)]
pub(super) struct Judged {
    pub verdict: Verdict,
    pub basis: Basis,
    /// About the size of the basis.
    pub bytes: usize,
    /// The calls of the basis.
    pub calls: Vec<Arc<Interpreted>>,
    pub engine: Arc<Engine>,
    pub receipts: Vec<Receipt>,
    /// The response's, and empty for a verdict on a call.
    pub format: &'static str,
    /// The hold that it made, waits for or spent.
    pub hold: Option<String>,
}

impl Judged {
    pub(super) fn conversation(&self) -> Conversation<'_> {
        Conversation { run: &self.basis.run, calls: &self.calls, from: self.basis.from }
    }

    /// The writes that have run since the user last spoke.
    pub(super) fn writes_of_the_turn(&self) -> impl Iterator<Item = &Interpreted> {
        let events = self.conversation().events().skip(self.basis.run.turn_start(self.basis.from));
        let calls = events.filter_map(|(.., call)| call).map(|call| &**call);
        calls.filter(|call| call.writes && (call.call.result.is_some() || !call.call.left_to_client))
    }

    /// The events that a rule holds.
    pub(super) fn held_events(&self) -> BTreeSet<usize> {
        let held = self.verdict.findings.iter().filter(|finding| finding.severity == Severity::Review);
        held.filter_map(|finding| finding.event).collect()
    }

    /// The texts of the reply.
    pub(super) fn replies(&self) -> impl Iterator<Item = &str> {
        self.basis.run.replies().filter(|(at, _)| *at >= self.basis.from).map(|(_, text)| text)
    }

    pub(super) fn draft(&self) -> String {
        self.replies().collect::<Vec<_>>().join("\n\n")
    }

    /// Puts a finding before the others.
    pub(super) fn add(&mut self, finding: Finding) {
        self.verdict.findings.insert(0, finding);
        self.verdict.decision = Decision::of(&self.verdict.findings);
    }

    /// Rejects it, because the store did not take what had to be stored.
    pub(super) fn fail(&mut self, error: &StoreError) {
        self.hold = None;
        self.add(Finding::new(Code::EvidenceUnavailable, format!("the store failed: {error}")));
    }

    /// Records it with `writes`, which are tried again if the store fails. The future ends once that is as durable as
    /// it has to be.
    pub(super) fn record(self, context: &Context, writes: Vec<Write>) -> StoreFuture<bool> {
        let is_awaited = !writes.is_empty() || context.enforcement.is_on() && !self.verdict.is_allowed();
        let (draft, notice) = self.into_entry(context, writes);
        let recorded = context
            .services
            .ledger
            .append(draft, if is_awaited { Urgency::Awaited } else { Urgency::Batched });
        notice.publish(context);
        recorded
    }

    /// Records it only if the store takes it and `writes` now. `false` means that one of those lost a race.
    pub(super) async fn record_if_stored(
        &self,
        context: &Context,
        writes: Vec<Write>,
        deadline: &mut Deadline,
    ) -> StoreResult<bool> {
        let (draft, notice) = self.clone().into_entry(context, writes);
        let is_stored = deadline.limit(context.services.ledger.append(draft, Urgency::Essential)).await?;
        if is_stored {
            notice.publish(context);
        }
        Ok(is_stored)
    }

    fn into_entry(self, context: &Context, writes: Vec<Write>) -> (Draft, VerdictNotice) {
        let mut packet = None;
        if !self.verdict.is_allowed() {
            packet = Some(Pending::new(self.incident(context), context.services.background.token()));
        }
        let draft = Draft::new("decision", &self.verdict.id, self.basis.now, self.fields(context));
        let Self { verdict, basis, bytes, calls, engine, .. } = self;
        let settings = &context.services.settings;
        let is_read = !settings.on_verdict.is_empty() || !settings.on_escalate.is_empty();
        let notice = VerdictNotice {
            run: if is_read && !verdict.findings.is_empty() { basis.run.clone() } else { Run::default() },
            verdict: verdict.clone(),
            stage: basis.stage,
            engine: Arc::clone(&engine),
            packet: packet.clone(),
        };
        let decided = Some(Box::new(Decided { verdict, basis, bytes, calls, engine, packet }));
        (Draft { identity: context.identity.get(), decided, writes, ..draft }, notice)
    }

    fn fields(&self, context: &Context) -> Value {
        let Services { redactor, store, settings, .. } = &*context.services;
        let opens_a_hold = self.hold.as_ref() == Some(&self.verdict.id);
        let call = if self.basis.stage == Stage::Reply { None } else { self.basis.run.calls().next_back() };
        let requested = self.conversation().requested().take(MAX_REQUESTED);
        let requested: Vec<String> =
            requested.map(|request| redactor.redact(&clip(&request.call.tool, 80)).into_owned()).collect();
        let is_excused_fault = |finding: &Finding| {
            matches!(finding.code, Code::EvidenceUnavailable | Code::UnreadableResponse) && !finding.stops()
        };
        let has_failed_open =
            context.enforcement.excuses_faults() && self.verdict.findings.iter().any(is_excused_fault);
        json!({
            "stage": self.basis.stage.subject(),
            "mode": context.enforcement.mode_name(),
            "route": (!context.route.is_empty()).then(|| redactor.redact(&context.route)),
            "tool": call.map(|call| &call.tool),
            "call": call.map(|call| &call.id),
            "arguments_hash": call.map(|call| store.keyed_hash(&call.arguments.to_string())),
            "hold": self.hold,
            "hold_expires": opens_a_hold.then(|| after(self.basis.now, settings.hold_lifetime)),
            "repairs": *lock(&context.repairs),
            "trace_id": context.origin.trace.as_ref().map(|trace| &trace.id),
            "requested": (!requested.is_empty()).then_some(requested),
            "failed_open": has_failed_open.then_some(true),
        })
    }

    fn incident(&self, context: &Context) -> Incident {
        let Self { verdict, basis, .. } = self;
        let environment = [
            ("route", context.route.as_str()),
            ("mode", context.enforcement.mode_name()),
            ("stage", basis.stage.subject()),
            ("format", self.format),
            ("policy_digest", &verdict.policy_digest),
            ("version", env!("CARGO_PKG_VERSION")),
            ("os", std::env::consts::OS),
        ];
        let environment = environment.into_iter().filter(|(_, text)| !text.is_empty());
        let mut outcomes: Vec<_> = self.calls.iter().map(|call| call.outcome).collect();
        if basis.stage == Stage::Before
            && context.enforcement.is_on()
            && let Some(last) = outcomes.last_mut()
        {
            *last = outcome_when_stopped(verdict);
        }
        let incident = Incident {
            verdict: verdict.clone(),
            outcomes,
            run: basis.run.clone(),
            receipts: self.receipts.clone(),
            started: Some(context.started),
            ended: Some(context.services.now()),
            environment: environment.map(|(name, text)| (name, text.to_owned())).collect(),
            bytes: self.bytes,
        };
        if self.engine.policy.allows_free_text() { incident } else { incident.without_free_text() }
    }
}

pub(super) fn outcome_when_stopped(verdict: &Verdict) -> Outcome {
    if verdict.decision == Decision::Escalate { Outcome::Pending } else { Outcome::Failed }
}

/// What everybody but the ledger is told of a verdict.
struct VerdictNotice {
    /// What its findings quote, if a hook will get them.
    run: Run,
    verdict: Verdict,
    stage: Stage,
    engine: Arc<Engine>,
    packet: Option<Arc<Pending>>,
}

impl VerdictNotice {
    fn publish(self, context: &Context) {
        if self.stage != Stage::Reply {
            context.calls.note_verdict(&self.verdict);
            if self.verdict.findings.is_empty() {
                return;
            }
        }
        context.span.in_scope(|| self.count_and_log(context));
        let Services { settings, redactor, sinks, .. } = &*context.services;
        if let Some(packet) = &self.packet {
            sinks.iter().for_each(|sink| sink.offer(packet));
        }
        let on_escalate =
            if self.verdict.decision == Decision::Escalate { &settings.on_escalate[..] } else { &[] };
        if settings.on_verdict.is_empty() && on_escalate.is_empty() {
            return;
        }
        let redacted = publishable(self.verdict, &self.run, &self.engine.policy, redactor);
        for hook in settings.on_verdict.iter().chain(on_escalate) {
            // A hook that panicked would drop the connection, and the client would retry.
            drop(catch_unwind(AssertUnwindSafe(|| hook(&redacted))));
        }
    }

    fn count_and_log(&self, context: &Context) {
        let mode = context.enforcement.mode_name();
        let trace = context.origin.trace.as_ref();
        let verdict = &self.verdict;
        let stage = self.stage.subject();
        let decision = self.verdict.decision.as_str();
        metrics::counter!("receipts_verdicts_total", "decision" => decision, "mode" => mode, "stage" => stage).increment(1);
        for Finding { code, severity, rule, .. } in &verdict.findings {
            if let Some(rule) = rule {
                metrics::counter!("receipts_rule_hits_total", "rule" => rule.clone()).increment(1);
            }
            metrics::counter!("receipts_findings_total", "code" => code.as_str(), "severity" => severity.as_str()).increment(1);
        }
        let code = verdict.leading_code().map(Code::as_str);
        let rules: Vec<&str> =
            verdict.findings.iter().filter_map(|finding| finding.rule.as_deref()).collect();
        let rules = (!rules.is_empty()).then(|| rules.join(","));
        let (trace_id, parent_span_id) = trace.map(|trace| (&trace.id, &trace.parent_span)).unzip();
        tracing::info!(target: "tower_receipts", id = verdict.id, decision, mode, stage, code, rules, trace_id, parent_span_id, "verdict");
    }
}

/// The entry that says how a call ended. It stores the record, or replaces the revision `replaces` with it.
pub(super) fn outcome_entry(services: &Services, record: Record, replaces: Option<u64>) -> Draft {
    let receipt = &record.receipt;
    let fields = json!({
        "tool": receipt.tool(),
        "outcome": receipt.outcome(),
        "revision": receipt.revision(),
        "readers": Some(services.engine().policy.readers()).filter(|roles| !roles.is_empty()),
        "receipt_hash": services.store.keyed_hash(&receipt.as_json().to_string()),
    });
    let ours = receipt.as_json().at("metadata").at("receipts");
    let identity = Identity {
        caller: ours.at("caller").as_str().map(Caller::new),
        conversation: ours.at("conversation").as_str().map(ConversationId::new),
    };
    let draft = Draft::new("outcome", receipt.id(), services.now(), fields);
    let record = Arc::new(record);
    let write = match replaces {
        Some(replaces) => Write::Restate { record, replaces },
        None => Write::Record(record),
    };
    Draft { identity, writes: vec![write], ..draft }
}
