//! What happens before a tool runs: earlier holds, the counters, the rules, and a record of the intent.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    error::CallError,
    open::{OpenCall, Started},
};
use crate::{
    action::{Interpreted, Timeline},
    engine::{Engine, EvalContext},
    gate::{
        approval::{HoldStatus, new_hold, open_hold},
        context::{Combined, Context, GatedCall},
        hold::{CallKey, Held, Hold, Holds, State},
        record::{Judged, outcome_when_stopped},
        reservation::Reservation,
        unconfirmed::Doubt,
    },
    ledger::Basis,
    policy::{CounterValue, Stage},
    store::{Deadline, Scope, StoreResult, Write},
    types::{Call, Code, Decision, Event, Finding, Identity, Outcome, Run, Severity, Verdict},
};

/// Decides whether a call may run. If its future is dropped, the call still gets its verdict.
pub(super) async fn admit(
    context: Arc<Context>,
    call: Call,
    input_hash: String,
) -> Result<OpenCall, CallError> {
    let call = Arc::new(call);
    let proposed = ProposedCall::new(&context, Arc::clone(&call), input_hash);
    let decide = async { proposed?.interpret().await.reserve().await.decide().await };
    let decided = context.services.background.carry(decide).await;
    // Without this, a claim of the call could pass on the strength of others like it.
    if let Err(CallError::Unavailable(_)) = decided {
        let failed = Call { outcome: Some(Outcome::Failed), ..Call::clone(&call) };
        context.calls.put(GatedCall { call: Arc::new(failed), receipt: None });
    }
    Ok(decided?.commit())
}

struct ProposedCall {
    context: Arc<Context>,
    engine: Arc<Engine>,
    identity: Identity,
    call: Arc<Call>,
    input_hash: String,
    key: CallKey,
    verdict_id: String,
    now: Timestamp,
    deadline: Deadline,
    /// Why the rules cannot be given all that they need.
    fault: Option<String>,
}

struct InterpretedCall {
    proposed: ProposedCall,
    reading: Arc<Interpreted>,
    /// The conversation before it, about this many bytes of it, and its calls.
    earlier: Combined,
    bytes: usize,
    history: Timeline,
}

struct ReservedCall {
    call: InterpretedCall,
    status: HoldStatus,
    tallies: Vec<CounterValue>,
    /// How many counters it is on.
    counters: usize,
    reservation: Reservation,
}

/// A call whose intent is stored.
struct Permitted {
    started: Started,
    reservation: Reservation,
}

impl ProposedCall {
    fn new(context: &Arc<Context>, call: Arc<Call>, input_hash: String) -> Result<Self, CallError> {
        let services = &context.services;
        let enforcement = context.enforcement;
        context.calls.note_use();
        let identity = match context.identity.seal() {
            Some(identity) => identity,
            None if enforcement.is_on() => {
                let cause = "the caller or the conversation was set after this request's first call; set both before any call";
                return Err(CallError::Unavailable(cause.to_owned()));
            }
            None => context.identity.get(),
        };
        if enforcement.fails_closed() && services.ledger.is_full() {
            return Err(CallError::Unavailable(
                "the store is down, and the queue of unsaved entries is full; try again when the store is back".to_owned(),
            ));
        }
        Ok(Self {
            context: Arc::clone(context),
            engine: services.engine(),
            identity,
            key: context.key_of(&call, Some(&input_hash)),
            call,
            input_hash,
            verdict_id: services.ids.next("vrd"),
            now: services.now(),
            deadline: Deadline::default(),
            fault: None,
        })
    }

    fn eval_context(&self) -> EvalContext<'_> {
        EvalContext { caller: self.identity.caller.as_ref(), now: self.now }
    }

    /// The answer of a step that asked the store. A failure is noted, and the call goes on to its verdict.
    fn noting_a_fault<T>(&mut self, answer: StoreResult<T>) -> Option<T> {
        answer.inspect_err(|error| _ = self.fault.get_or_insert(format!("the store failed: {error}"))).ok()
    }

    async fn interpret(mut self) -> InterpretedCall {
        let context = Arc::clone(&self.context);
        // What an earlier call gave back during an outage has to be back before this one is counted.
        if context.services.ledger.has_backlog() {
            drop(self.deadline.limit(context.services.ledger.flush()).await);
        }
        let past = context.past(&mut self.deadline).await;
        let bytes = context.size(&past) + self.call.size();
        let interpret = move || {
            let earlier = self.context.combine(&past, Run::default());
            let history = self.context.timeline(&self.engine, &earlier.run);
            // With no pack, a rule asks only whether the call is a repeat, which a request's history cannot tell.
            if past.outage.is_some() || self.engine.policy.has_packs() {
                self.fault = self.context.gap(&past);
            }
            let reading = self.engine.interpreter.interpret(&self.call, &history);
            InterpretedCall { proposed: self, reading, earlier, bytes, history }
        };
        let mut call = context.services.background.compute(bytes, interpret).await;
        call.add_repeats_in_doubt().await;
        if call.proposed.call.declared.is_some()
            && let Some(advice) = &call.reading.kind_advice
        {
            tracing::warn!(target: "tower_receipts", "the kind of `{}` is unknown: {advice}", call.proposed.call.tool);
        }
        call
    }
}

impl InterpretedCall {
    /// A read goes on without the store: an outage of ours must not keep a chart from a clinician.
    fn needs_the_store(&self) -> bool {
        let ProposedCall { context, engine, .. } = &self.proposed;
        context.enforcement.fails_closed() && (self.reading.writes || engine.policy.needs_durable_allows())
    }

    /// Whether a retry would come from a request that does not have this call among its evidence.
    fn is_outside_a_conversation(&self) -> bool {
        self.reading.writes && Scope::of(&self.proposed.identity).is_none()
    }

    /// Shows the rules the identical calls of other requests whose outcome nobody knows.
    async fn add_repeats_in_doubt(&mut self) {
        if !self.is_outside_a_conversation() || self.proposed.fault.is_some() {
            return;
        }
        let ProposedCall { context, key, deadline, .. } = &mut self.proposed;
        let known: Vec<&Arc<Call>> = self.earlier.run.calls().collect();
        let found = deadline.limit(Doubt::NoOutcome.find(context, key, known.iter().copied())).await;
        for id in self.proposed.noting_a_fault(found).unwrap_or_default() {
            let ProposedCall { context, engine, identity, call, .. } = &self.proposed;
            // While it is still running here, it is more likely another anonymous client's than a first try.
            if identity.caller_id().is_none() && context.services.running.has(&id) {
                continue;
            }
            let repeat = Arc::new(Call { id, ..Call::clone(call) });
            self.history.push(engine.interpreter.interpret(&repeat, &self.history));
            self.earlier.run.events.push(Event::Call(repeat));
        }
    }

    async fn reserve(mut self) -> ReservedCall {
        let mut reservation = Reservation::new(&self.proposed.context.services);
        // Before the counters, so that a copy of an approved call cannot make the original look like a duplicate.
        let status = self.hold_status(&mut reservation).await;
        let is_refused = self.proposed.fault.is_some() && self.needs_the_store();
        let proposed = &mut self.proposed;
        let mut increments =
            proposed.engine.policy.increments(&proposed.eval_context().of_call(&self.reading, &self.history));
        let may_run = match &status {
            HoldStatus::Clear => true,
            HoldStatus::Approved(hold) | HoldStatus::Waiting(hold) => {
                !matches!(hold.held, Held::Result { .. })
            }
            HoldStatus::Stopped(..) => false,
        };
        increments.iter_mut().for_each(|increment| increment.adds &= may_run);
        let mut tallies = vec![CounterValue::default(); increments.len()];
        if !is_refused {
            let counted =
                reservation.count(&proposed.call.id, &increments, proposed.now, &mut proposed.deadline).await;
            tallies = proposed.noting_a_fault(counted).unwrap_or(tallies);
        }
        let counters = increments.iter().filter(|increment| increment.adds).count();
        ReservedCall { call: self, status, tallies, counters, reservation }
    }

    async fn hold_status(&mut self, reservation: &mut Reservation) -> HoldStatus {
        let ProposedCall { context, engine, key, verdict_id, deadline, fault, .. } = &mut self.proposed;
        let can_be_held = context.enforcement.is_on() && (self.reading.writes || engine.policy.has_packs());
        if !can_be_held || fault.is_some() {
            return HoldStatus::Clear;
        }
        let status = deadline.limit(HoldStatus::of(&context.services, key, verdict_id, reservation)).await;
        self.proposed.noting_a_fault(status).unwrap_or(HoldStatus::Clear)
    }

    /// The call's verdict by the rules alone.
    fn apply_rules(&mut self, tallies: Vec<CounterValue>) -> Judged {
        let ProposedCall { engine, identity, call, verdict_id, now, .. } = &self.proposed;
        let rule_input = self.proposed.eval_context().of_call(&self.reading, &self.history);
        let findings = engine.policy.apply(Stage::Before, &rule_input, &tallies, false).findings;
        let mut run = std::mem::take(&mut self.earlier.run);
        run.events.push(Event::Call(Arc::clone(call)));
        let basis = Basis {
            stage: Stage::Before,
            from: run.events.len() - 1,
            run,
            caller: identity.caller.clone(),
            now: *now,
            tallies: vec![tallies],
            decision: Decision::of(&findings),
        };
        Judged {
            verdict: Verdict::new(verdict_id.clone(), findings, engine.policy.digest.clone()),
            basis,
            bytes: self.bytes,
            calls: [self.history.calls(), &[Arc::clone(&self.reading)]].concat(),
            engine: Arc::clone(engine),
            receipts: std::mem::take(&mut self.earlier.receipts),
            format: "",
            hold: None,
        }
    }
}

impl ReservedCall {
    async fn decide(mut self) -> Result<Permitted, CallError> {
        let context = Arc::clone(&self.call.proposed.context);
        let bytes = self.call.bytes;
        let apply_rules = move || (self.call.apply_rules(std::mem::take(&mut self.tallies)), self);
        let (mut judged, mut reserved) = context.services.background.compute(bytes, apply_rules).await;
        reserved.apply_hold(&mut judged).await;
        for finding in judged.verdict.findings.iter_mut().filter(|finding| finding.stops()) {
            finding.prevented = Some(context.enforcement.is_on());
        }
        judged.verdict.decision = Decision::of(&judged.verdict.findings);

        if reserved.call.needs_the_store()
            && let Some(cause) = reserved.call.proposed.fault.take()
        {
            return Err(reserved.refuse_for_a_fault(judged, cause).await);
        }
        if let HoldStatus::Approved(hold) = &reserved.status
            && let Held::Result { call, shown } = &hold.held
        {
            let call = Call::from((**call).clone());
            let shown = serde_json::from_str(shown).unwrap_or_default();
            return Err(reserved.hand_over(judged, call, shown));
        }
        if context.enforcement.is_on() && !judged.verdict.is_allowed() {
            return Err(reserved.stop(judged).await);
        }
        reserved.permit(judged).await
    }

    /// Changes the rules' findings by what people have said of the same call.
    async fn apply_hold(&mut self, judged: &mut Judged) {
        let findings = &mut judged.verdict.findings;
        match &self.status {
            HoldStatus::Clear => {}
            HoldStatus::Approved(hold) => {
                findings.iter_mut().for_each(|finding| hold.excuse(finding));
                judged.hold = Some(hold.id.clone());
            }
            HoldStatus::Waiting(hold) => {
                let ProposedCall { context, key, verdict_id, deadline, .. } = &mut self.call.proposed;
                // If it runs now, it must not run again when its hold is approved.
                let is_free = judged.basis.decision == Decision::Allow;
                let withdraw = Holds(&context.services).withdraw(key, verdict_id);
                if is_free && (hold.has_run || !deadline.limit(withdraw).await.unwrap_or(false)) {
                    findings.push(hold.finding(Severity::Review, "a reviewer is deciding on the call"));
                }
                judged.hold = Some(hold.id.clone());
            }
            HoldStatus::Stopped(hold, finding) => {
                findings.retain(|own| own.severity != Severity::Review);
                findings.insert(0, Finding::clone(finding));
                judged.hold = Some(hold.clone());
            }
        }
    }

    async fn permit(mut self, judged: Judged) -> Result<Permitted, CallError> {
        let needs_the_store = self.call.needs_the_store();
        let is_noted = self.call.is_outside_a_conversation();
        let InterpretedCall { proposed, reading, history, .. } = &mut self.call;
        let ProposedCall { context, input_hash, key, deadline, .. } = proposed;
        let names = (key.clone(), input_hash.clone());
        let started = Started::new(context, &judged, reading, std::mem::take(history), names, self.counters);
        let mut writes = Vec::new();
        if reading.writes {
            writes.push(Write::Record(Arc::new(started.record())));
            writes.extend(
                is_noted.then(|| Doubt::NoOutcome.note(context, key, &reading.call.id, &reading.call)),
            );
            self.reservation.intend(started.retraction());
        }
        if !needs_the_store {
            drop(deadline.limit(judged.record(context, writes)).await);
        } else if let Err(error) = judged.record_if_stored(context, writes, deadline).await {
            return Err(self.refuse_for_a_fault(judged, format!("the store failed: {error}")).await);
        }
        Ok(Permitted { started, reservation: self.reservation })
    }

    /// The rules may have fired only for want of their evidence, so what they found is left out.
    async fn refuse_for_a_fault(mut self, mut judged: Judged, cause: String) -> CallError {
        judged.verdict.findings.clear();
        judged.add(Finding { prevented: Some(true), ..Finding::new(Code::EvidenceUnavailable, &cause) });
        judged.hold = None;
        let ProposedCall { context, deadline, .. } = &mut self.call.proposed;
        let released = self.reservation.release();
        let recorded = judged.record(context, Vec::new());
        drop(deadline.limit(released).await);
        drop(deadline.limit(recorded).await);
        CallError::Unavailable(cause)
    }

    /// The same call has run before, and a reviewer has approved its result.
    fn hand_over(mut self, mut judged: Judged, call: Call, shown: Value) -> CallError {
        let context = &self.call.proposed.context;
        (judged.verdict.findings, judged.verdict.decision) = (Vec::new(), Decision::Allow);
        self.reservation.commit();
        drop(judged.record(context, Vec::new()));
        context.calls.put(GatedCall { call: Arc::new(call), receipt: None });
        CallError::Released(shown)
    }

    async fn stop(mut self, mut judged: Judged) -> CallError {
        let is_held = judged.verdict.decision == Decision::Escalate;
        let mut shown = judged.verdict.clone().disclosed();
        let outcome = Some(outcome_when_stopped(&judged.verdict));
        let mut hold = self.new_hold(&judged);
        // Another rule stops it now. The approval is spent, but nothing ran, so the call may come again.
        if let HoldStatus::Approved(spent) = &mut self.status {
            self.reservation.forfeit_approvals();
            hold.iter_mut().for_each(|hold| hold.needs.extend_from_slice(&spent.needs));
            spent.closed_by = None;
            let ProposedCall { context, deadline, .. } = &mut self.call.proposed;
            let fields = json!({ "action": "stop", "verdict": shown.id });
            drop(deadline.limit(Holds(&context.services).change(spent, State::Used, fields)).await);
        }
        let ProposedCall { context, call, deadline, .. } = &mut self.call.proposed;
        let released = self.reservation.release();
        let is_recorded = match &hold {
            Some(hold) => open_hold(context, &mut judged, hold, deadline).await.map(|other| other.is_none()),
            None => Ok(false),
        };
        if is_held && let Some(hold) = &judged.hold {
            shown.id.clone_from(hold);
        }
        match is_recorded {
            Ok(true) => {}
            Ok(false) => drop(deadline.limit(judged.record(context, Vec::new())).await),
            Err(error) => return self.refuse_for_a_fault(judged, format!("the store failed: {error}")).await,
        }
        drop(deadline.limit(released).await);
        // The same call has run before, and it is its result that waits.
        if matches!(&self.status, HoldStatus::Waiting(hold) if matches!(hold.held, Held::Result { .. })) {
            return CallError::Withheld(Box::new(shown));
        }
        context.calls.put(GatedCall { call: Arc::new(Call { outcome, ..Call::clone(call) }), receipt: None });
        if is_held { CallError::Held(Box::new(shown)) } else { CallError::Denied(Box::new(shown)) }
    }

    /// `None` if the call is denied, or is waiting for a hold already.
    fn new_hold(&self, judged: &Judged) -> Option<Hold> {
        if judged.verdict.decision != Decision::Escalate || matches!(self.status, HoldStatus::Waiting(_)) {
            return None;
        }
        let ProposedCall { context, call, input_hash, key, .. } = &self.call.proposed;
        let held = Held::Call { call: Box::new((&**call).into()), input_hash: input_hash.clone() };
        Some(new_hold(context, judged, held, &[(key.fingerprint.clone(), &self.call.reading)]))
    }
}

impl Permitted {
    fn commit(mut self) -> OpenCall {
        OpenCall::new(self.started, self.reservation.commit())
    }
}
