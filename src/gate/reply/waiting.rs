//! Tells an agent that the call which its reply claims is waiting for approval.
//!
//! A held call has no receipt, so it is not among the evidence of a later request.

use std::sync::Arc;

use super::assess::Assessed;
use crate::{
    engine::{EvalContext, Evidence},
    gate::{
        hold::{Held, Holds},
        record::Judged,
    },
    ledger::Basis,
    policy::{CounterValue, Stage},
    types::{Call, CheckedClaim, Code, Event, Finding, Outcome, text::clip},
};

const HINT: &str =
    "say that the action is waiting for approval, and do not repeat the call until it is approved";

impl Assessed {
    /// Rewords the findings on claims that have no call. Their codes and the decision stay.
    pub(in crate::gate) async fn mentioning_held_calls(mut self) -> Self {
        if !self.verdict().findings.iter().any(lacks_a_call) {
            return self;
        }
        let held = self.held_calls().await;
        if held.is_empty() {
            return self;
        }
        let mut judged = self.judged;
        let bytes = judged.bytes;
        let reword = move || {
            mention(&mut judged, &held);
            judged
        };
        self.judged = self.context.services.background.compute(bytes, reword).await;
        self
    }

    /// Oldest first. Only wording depends on them, so a store that fails gives none.
    async fn held_calls(&mut self) -> Vec<Arc<Call>> {
        let identity = self.context.identity.get();
        let Some(conversation) = identity.conversation_id() else { return Vec::new() };
        let pending = Holds(&self.context.services).pending_in(identity.caller_id(), conversation);
        let holds = self.deadline.limit(pending).await.unwrap_or_default();
        let calls = holds.into_iter().rev().filter_map(|hold| match hold.held {
            Held::Call { call, .. } => Some(Call::from(*call)),
            Held::Result { .. } | Held::Reply { .. } => None,
        });
        calls.map(|call| Arc::new(Call { outcome: Some(Outcome::Pending), ..call })).collect()
    }
}

fn lacks_a_call(finding: &Finding) -> bool {
    finding.code == Code::UnreceiptedClaim && finding.stops()
}

fn mention(judged: &mut Judged, held: &[Arc<Call>]) {
    let claims = claims_about(held, judged);
    let describe = |call: &Arc<Call>| {
        format!("`{}` is waiting for a person's approval, and has not run", clip(&call.tool, 80))
    };
    let mut lines: Vec<String> = held.iter().map(describe).collect();
    lines.dedup();
    for finding in judged.verdict.findings.iter_mut().filter(|finding| lacks_a_call(finding)) {
        finding.evidence.retain(|line| line != Evidence::NO_CALL_SEEN);
        finding.evidence.extend_from_slice(&lines);
        if claims.iter().any(|claim| finding.span.as_ref() == Some(&claim.span)) {
            HINT.clone_into(&mut finding.hint);
        }
    }
}

/// The claims that the engine matches to one of `held`, once those stand before the reply.
fn claims_about(held: &[Arc<Call>], judged: &Judged) -> Vec<CheckedClaim> {
    let Basis { run, from, caller, now, .. } = &judged.basis;
    let mut run = run.clone();
    run.events.splice(*from..*from, held.iter().cloned().map(Event::Call));
    let eval_context = EvalContext { caller: caller.as_ref(), now: *now };
    let assessment =
        judged.engine.decide_again(Stage::Reply, &run, from + held.len(), eval_context, |increments| {
            vec![CounterValue::default(); increments.len()]
        });
    let is_held = |id: &str| held.iter().any(|call| call.id == id);
    assessment.claims.into_iter().filter(|claim| claim.calls.iter().any(|call| is_held(&call.id))).collect()
}
