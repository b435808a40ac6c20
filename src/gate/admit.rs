//! What happens before a tool runs: the counters, the rules, and a record of the intent.

use std::sync::Arc;

use super::{
    CallError, Mode, OpenCall,
    merge::Own,
    session::{Judged, Session},
};
use crate::{
    engine::{Engine, Occasion},
    model::{Call, Decision, Event, Finding, Outcome, Run, Verdict},
    policy::Stage,
    receipt::Contents,
};

pub(super) async fn admit(
    session: Arc<Session>,
    call: Arc<Call>,
    input_hash: String,
) -> Result<OpenCall, CallError> {
    let (gate, engine) = (&session.gate, session.gate.engine());
    let (identity, now) = (session.state().identity.clone(), gate.now());
    let earlier = session.earlier().await;
    let mut background = engine.background_of(&call, &session.combine(&earlier, Run::default()).run);
    let (past, action) = engine.place(&call, &mut background);
    let is_essential = past.writes && session.mode != Mode::Shadow && !gate.0.settings.fails_open;
    let unavailable = |cause: String| if is_essential { Err(CallError::Unavailable(cause)) } else { Ok(()) };
    earlier.map(drop).or_else(unavailable)?;

    let situation = background.about(Some(&past), None, Occasion { caller: identity.caller.as_ref(), now });
    let charges = engine.policy.charges(&situation);
    let reserved =
        if charges.is_empty() { Ok(Vec::new()) } else { gate.0.store.reserve(&call.id, &charges, now).await };
    // A read goes on without its counters: an outage of ours must not keep a chart from a clinician.
    let tallies =
        reserved.or_else(|error| unavailable(error.0).map(|()| vec![Default::default(); charges.len()]))?;
    let findings = engine.policy.apply(Stage::Before, &situation, &tallies, false).findings;
    if let Some(verdict) = decide(&session, &engine, &call, Stage::Before, findings) {
        session.release(&call.id).await;
        let is_held = verdict.decision == Decision::Escalate;
        let outcome = Some(if is_held { Outcome::Pending } else { Outcome::Failed });
        session.put(Own { call: Arc::new(Call { outcome, ..Call::clone(&call) }), receipt: None });
        return Err(if is_held { CallError::Held(verdict) } else { CallError::Denied(verdict) });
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
    // The receipt exists before the tool runs, so that a panic or a cancellation needs no further step.
    let open = OpenCall::new(Arc::clone(&session), engine, background, tallies, call, contents, &action);
    let intent = open.record();
    let own = Own { call: Arc::clone(&intent.call), receipt: Some(intent.receipt.clone()) };
    if past.writes {
        if let Err(error) = gate.0.store.put(Arc::new(intent)).await.or_else(|error| unavailable(error.0)) {
            session.release(&own.call.id).await;
            return Err(error);
        }
        session.state().wrote = true;
    }
    session.put(own);
    Ok(open)
}

/// Records what the rules found about a call or its result. If that stops it, returns what the model may know.
pub(super) fn decide(
    session: &Session,
    engine: &Engine,
    call: &Arc<Call>,
    stage: Stage,
    mut findings: Vec<Finding>,
) -> Option<Box<Verdict>> {
    if findings.is_empty() {
        return None;
    }
    let enforces = session.mode != Mode::Shadow;
    findings
        .iter_mut()
        .filter(|finding| finding.stops())
        .for_each(|finding| finding.prevented = Some(enforces));
    let verdict = Verdict::new(session.gate.new_id("vrd"), findings, engine.policy.digest.clone());
    let is_stopped = enforces && !verdict.is_allowed();
    let outcome = match (stage, is_stopped, verdict.decision) {
        (Stage::Before, true, Decision::Escalate) => Some(Outcome::Pending),
        (Stage::Before, true, _) => Some(Outcome::Failed),
        _ => call.outcome,
    };
    let events = vec![Event::Call(Arc::new(Call { outcome, ..Call::clone(call) }))];
    let combined = session.combine(&Ok(Vec::new()), Run { events, ..Run::default() });
    let judged = Judged { verdict, run: combined.run, receipts: combined.receipts, hiding: None };
    let verdict = session.record(judged, stage, "");
    session.state().rulings.iter_mut().for_each(|rulings| rulings.push(verdict.clone()));
    is_stopped.then(|| Box::new(verdict.disclosed()))
}
