//! What happens before a tool runs: earlier holds, the counters, the rules, and a record of the intent.

use std::sync::Arc;

use super::{
    CallError, Mode, OpenCall,
    approval::{Standing, excuse, finding},
    hold::{Held, Hold, State},
    merge::Own,
    record::Filing,
    session::{Judged, Session},
};
use crate::{
    action::Interpreted,
    engine::{Engine, Occasion},
    ledger::Basis,
    policy::Stage,
    receipt::{Contents, Receipt},
    store::{StoreError, Write},
    types::{Call, Decision, Event, Finding, Outcome, Run, Severity, Verdict},
};

pub(super) async fn admit(
    session: Arc<Session>,
    call: Arc<Call>,
    input_hash: String,
) -> Result<OpenCall, CallError> {
    let (gate, engine, enforces) = (&session.gate, session.gate.engine(), session.mode != Mode::Shadow);
    let (identity, now, id) = (session.state().identity.clone(), gate.now(), gate.new_id("vrd"));
    let earlier = session.earlier().await;
    let (size, fault) = (session.size(&earlier) + call.size(), earlier.as_ref().err().cloned());
    let (own_session, own_engine, own_call) = (Arc::clone(&session), Arc::clone(&engine), Arc::clone(&call));
    let recall = move || {
        let combined = own_session.combine(&earlier, Run::default());
        let history = own_session.timeline(&own_engine, &combined.run);
        (own_engine.interpreter.interpret(&own_call, &history), combined, history)
    };
    let (proposed, combined, history) = gate.compute(size, recall).await;
    if call.declared.is_some()
        && let Some(advice) = &proposed.kind_advice
    {
        tracing::warn!(target: "tower_receipts", "the kind of `{}` is unknown: {advice}", call.tool);
    }
    let mut run = combined.run;
    run.events.push(Event::Call(Arc::clone(&call)));

    // A read goes on without the store: an outage of ours must not keep a chart from a clinician.
    let is_essential =
        enforces && !gate.0.settings.fails_open && (proposed.writes || engine.policy.needs_durable_allows());
    let unless_essential =
        |error: StoreError| if is_essential { Err(CallError::Unavailable(error.0)) } else { Ok(()) };
    let is_down = fault.is_some();
    fault.map(StoreError).map_or(Ok(()), unless_essential)?;
    // Before the counters, so that a copy of an approved call cannot make the original look like a duplicate.
    let standing = match enforces && !is_down && (proposed.writes || engine.policy.has_packs()) {
        true => session.standing(&session.fingerprint(&call, Some(&input_hash)), &id).await,
        false => Ok(Standing::Clear),
    };
    let standing = standing.or_else(|error| unless_essential(error).map(|()| Standing::Clear))?;

    let situation = Occasion { caller: identity.caller.as_ref(), now }.of_call(&proposed, &history);
    let mut charges = engine.policy.charges(&situation);
    charges.iter_mut().for_each(|charge| charge.adds &= !matches!(standing, Standing::Stopped(..)));
    let reserved =
        if charges.is_empty() { Ok(Vec::new()) } else { gate.0.store.reserve(&call.id, &charges, now).await };
    let spent = if let Standing::Approved(hold) = &standing { Some(Hold::clone(hold)) } else { None };
    let tallies = match reserved
        .or_else(|error| unless_essential(error).map(|()| vec![Default::default(); charges.len()]))
    {
        Ok(tallies) => tallies,
        Err(error) => return Err(give_up(&session, &call.id, spent, error).await),
    };
    let (rules, caller, writes) = (Arc::clone(&engine), identity.caller.clone(), proposed.writes);
    let own_call = Arc::clone(&proposed);
    let apply = move || {
        let situation = Occasion { caller: caller.as_ref(), now }.of_call(&own_call, &history);
        (rules.policy.apply(Stage::Before, &situation, &tallies, false).findings, history, tallies)
    };
    let mut waiting = Waiting { session: &session, taken: Some((call.id.clone(), spent.clone())) };
    let (mut findings, history, tallies) = gate.compute(size, apply).await;
    waiting.taken = None;
    let basis = Basis {
        stage: Stage::Before,
        from: run.events.len() - 1,
        run,
        caller: identity.caller.clone(),
        now,
        tallies: vec![tallies],
        decision: Decision::of(&findings),
    };
    let hold = match &standing {
        Standing::Clear => None,
        Standing::Approved(hold) => {
            findings.iter_mut().for_each(|finding| excuse(finding, hold));
            Some(hold.id.clone())
        }
        // If it runs now, it must not run again when its hold is approved.
        Standing::Waiting(hold) => {
            if basis.decision == Decision::Allow
                && !session
                    .withdraw(&session.fingerprint(&call, Some(&input_hash)), &id)
                    .await
                    .unwrap_or(false)
            {
                findings.push(finding(hold, Severity::Review, "a person is deciding it"));
            }
            Some(hold.id.clone())
        }
        Standing::Stopped(hold, finding) => {
            findings.retain(|own| own.severity != Severity::Review);
            findings.insert(0, Finding::clone(finding));
            Some(hold.clone())
        }
    };
    let calls = [history.calls(), &[Arc::clone(&proposed)]].concat();
    let judged = Judged {
        hold,
        ..session.judged_call(id, findings, basis.clone(), calls, &engine, combined.receipts)
    };
    if enforces && !judged.verdict.is_allowed() {
        return Err(refuse(&session, &call, input_hash, judged, standing).await);
    }

    let contents = Contents {
        id: call.id.clone(),
        tool: call.tool.clone(),
        at: now,
        expires: gate.expiry(now),
        identity,
        input_hash,
        output_hash: gate.0.keys.hash("null").unwrap_or_default(),
        outcome: Outcome::Unknown,
        kind: None,
        amount: None,
        latency_ms: 0,
        error: None,
        revision: 0,
    };
    // The receipt exists before the tool runs, so that a panic, a cancellation or a crash needs no further step.
    let open =
        OpenCall::new(Arc::clone(&session), engine, history, basis, &proposed, contents).counted_by(&charges);
    let intent = open.record();
    let own = Own { call: Arc::clone(&intent.call), receipt: Some(intent.receipt.clone()) };
    let intent = writes.then(|| Write::Record(Arc::new(intent))).into_iter().collect();
    if let Err(error) = session
        .record(judged, Filing { format: "", writes: intent, is_essential })
        .await
        .map(drop)
        .or_else(unless_essential)
    {
        return Err(give_up(&session, &own.call.id, spent, error).await);
    }
    session.state().wrote |= writes;
    session.put(own);
    Ok(open.approved_by(spent))
}

/// Gives back a call's charges and its approval, if it is cancelled while it waits for its verdict.
struct Waiting<'a> {
    session: &'a Arc<Session>,
    taken: Option<(String, Option<Hold>)>,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if let Some((call, spent)) = self.taken.take() {
            let session = Arc::clone(self.session);
            self.session.gate.detach(async move { give_up(&session, &call, spent, ()).await });
        }
    }
}

/// The call does not run, and keeps neither its charges nor the approval from being used.
async fn give_up<E>(session: &Session, call: &str, spent: Option<Hold>, error: E) -> E {
    session.release(call).await;
    if let Some(hold) = spent {
        session.restore(hold).await;
    }
    error
}

pub(super) fn outcome_when_stopped(verdict: &Verdict) -> Outcome {
    if verdict.decision == Decision::Escalate { Outcome::Pending } else { Outcome::Failed }
}

async fn refuse(
    session: &Session,
    call: &Call,
    input_hash: String,
    mut judged: Judged,
    standing: Standing,
) -> CallError {
    session.release(&call.id).await;
    let (is_held, mut filing) = (judged.verdict.decision == Decision::Escalate, Filing::of(""));
    let mut shown = judged.verdict.clone().disclosed();
    match standing {
        Standing::Waiting(hold) if is_held => shown.id = hold.id,
        Standing::Waiting(_) | Standing::Stopped(..) => {}
        standing => {
            let mut hold = is_held
                .then(|| session.new_hold(&judged, Held::Call { call: Box::new(call.into()), input_hash }));
            // Another rule stops it now. The approval is spent, but nothing ran, so the call may come again.
            if let Standing::Approved(mut spent) = standing {
                hold.iter_mut().for_each(|hold| hold.needs.extend(spent.needs.iter().cloned()));
                spent.closed_by = None;
                drop(
                    session
                        .gate
                        .change(
                            &mut spent,
                            State::Used,
                            serde_json::json!({ "action": "stop", "verdict": shown.id }),
                        )
                        .await,
                );
            }
            if let Some(hold) = hold {
                filing.writes = [hold.first_writes(), session.gate.announcements(&hold)].concat();
                (filing.is_essential, judged.hold) = (true, Some(hold.id));
            }
        }
    }
    let (outcome, is_essential) = (Some(outcome_when_stopped(&judged.verdict)), filing.is_essential);
    if let Some(error) = session.record(judged, filing).await.err().filter(|_| is_essential) {
        return CallError::Unavailable(error.0);
    }
    session.put(Own { call: Arc::new(Call { outcome, ..call.clone() }), receipt: None });
    if is_held { CallError::Held(Box::new(shown)) } else { CallError::Denied(Box::new(shown)) }
}

impl Session {
    /// The verdict on a call or on its result.
    pub(super) fn judged_call(
        &self,
        id: String,
        mut findings: Vec<Finding>,
        basis: Basis,
        calls: Vec<Arc<Interpreted>>,
        engine: &Arc<Engine>,
        receipts: Vec<Receipt>,
    ) -> Judged {
        findings
            .iter_mut()
            .filter(|finding| finding.stops())
            .for_each(|finding| finding.prevented = Some(self.mode != Mode::Shadow));
        let verdict = Verdict::new(id, findings, engine.policy.digest.clone());
        self.state().rulings.iter_mut().for_each(|rulings| rulings.push(verdict.clone()));
        Judged { verdict, basis, calls, engine: Arc::clone(engine), receipts, hiding: None, hold: None }
    }
}
