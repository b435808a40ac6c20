//! Where a verdict goes: the ledger, the metrics, the log, the hooks and the sinks.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    Gate, Mode,
    hold::{Held, Kept},
    refusal::Wording,
    session::{Judged, Session},
    waiting::{POLL_PARAMETER, Ticket},
};
use crate::{
    engine::Engine,
    ledger::{Decided, Draft, Urgency, publishable},
    packet::Incident,
    policy::Stage,
    sink::Pending,
    store::{Answer, Record, Write},
    types::{Code, Decision, Finding, Identity, Verdict, json::Fields},
};

/// What is committed together with a verdict.
pub(super) struct Filing {
    /// The response's, and empty for a verdict on a call.
    pub format: &'static str,
    pub writes: Vec<Write>,
    /// Whether what it decides happens only if it is stored.
    pub is_essential: bool,
}

impl Filing {
    pub(super) fn of(format: &'static str) -> Self {
        Self { format, writes: Vec::new(), is_essential: false }
    }
}

/// A reply that does not go out as it is.
pub(super) struct Refused {
    pub verdict: Verdict,
    pub wording: Wording,
}

impl Gate {
    pub(crate) fn append(&self, draft: Draft, urgency: Urgency) -> Answer<bool> {
        self.0.ledger.append(draft, urgency, self.0.work.subscribe())
    }

    /// Stores how a call ended.
    pub(super) fn file_outcome(&self, record: Record, urgency: Urgency) -> Answer<bool> {
        let (receipt, ours) = (&record.receipt, record.receipt.as_json().at("metadata").at("receipts"));
        let fields = json!({ "tool": receipt.tool(), "outcome": receipt.outcome(), "revision": receipt.revision(), "receipt_hash": self.0.store.blind(&receipt.as_json().to_string()) });
        let identity = Identity {
            caller: ours.at("caller").as_str().map(crate::types::Caller::new),
            conversation: ours.at("conversation").as_str().map(crate::types::ConversationId::new),
        };
        let draft = Draft { identity, ..Draft::new("outcome", receipt.id(), self.now(), fields) };
        self.append(Draft { writes: vec![Write::Record(Arc::new(record))], ..draft }, urgency)
    }

    fn publish(&self, verdict: &Verdict, stage: &'static str, mode: Mode, engine: &Engine) {
        let (decision, mode) = (verdict.decision.as_str(), mode.as_str());
        metrics::counter!("receipts_verdicts_total", "decision" => decision, "mode" => mode, "stage" => stage).increment(1);
        for finding in &verdict.findings {
            if let Some(rule) = &finding.rule {
                metrics::counter!("receipts_rule_hits_total", "rule" => rule.clone()).increment(1);
            }
            metrics::counter!("receipts_findings_total", "code" => finding.code.as_str(), "severity" => finding.severity.as_str()).increment(1);
        }
        let code = verdict.leading_code().map(|code| code.as_str());
        let rules: Vec<&str> =
            verdict.findings.iter().filter_map(|finding| finding.rule.as_deref()).collect();
        let rules = (!rules.is_empty()).then(|| rules.join(","));
        tracing::info!(target: "tower_receipts", id = verdict.id, decision, mode, stage, code, rules, "verdict");

        let escalations =
            self.0.settings.on_escalate.iter().filter(|_| verdict.decision == Decision::Escalate);
        let mut hooks = self.0.settings.on_verdict.iter().chain(escalations).peekable();
        if hooks.peek().is_some() {
            let redacted = publishable(verdict.clone(), &engine.policy, &self.0.redactor);
            // A hook that panicked would drop the connection, and the client would retry.
            hooks.for_each(|hook| {
                drop(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| hook(&redacted))))
            });
        }
    }
}

impl Session {
    /// Records a verdict now. The answer comes once that is as durable as it has to be.
    pub(super) fn record(&self, judged: Judged, filing: Filing) -> Answer<bool> {
        let (gate, stage) = (&self.gate, judged.basis.stage.subject());
        let packet = (!judged.verdict.is_allowed())
            .then(|| Pending::new(self.incident(&judged, filing.format), gate.0.work.subscribe()));
        let Judged { verdict, basis, calls, engine, hold, .. } = judged;
        let urgency = match () {
            () if filing.is_essential => Urgency::Essential,
            () if self.mode != Mode::Shadow && !verdict.is_allowed() || !filing.writes.is_empty() => {
                Urgency::Awaited
            }
            () => Urgency::Batched,
        };
        let is_fault = |finding: &Finding| {
            matches!(finding.code, Code::EvidenceUnavailable | Code::UnreadableResponse) && !finding.stops()
        };
        let call = basis.run.calls().next_back().filter(|_| basis.stage != Stage::Reply);
        let requested = basis
            .run
            .events
            .iter()
            .skip(basis.from)
            .filter_map(|event| event.as_call())
            .filter(|call| call.left_to_client && call.result.is_none());
        let requested: Vec<String> = requested
            .take(64)
            .map(|call| gate.0.redactor.redact(&crate::types::text::clip(&call.tool, 80)).into_owned())
            .collect();
        let fields = json!({ "stage": stage,
                   "mode": self.mode.as_str(),
                   "route": Some(gate.0.redactor.redact(&self.route)).filter(|route| !route.is_empty()),
                   "tool": call.map(|call| &call.tool),
                   "call": call.map(|call| &call.id),
                   "arguments_hash": call.map(|call| gate.0.store.blind(&call.arguments.to_string())),
                   "hold": hold,
        "requested": Some(requested).filter(|tools| !tools.is_empty()),
                   "failed_open": (gate.0.settings.fails_open && verdict.findings.iter().any(is_fault)).then_some(true),
               });
        let draft = Draft {
            identity: self.state().identity.clone(),
            writes: filing.writes,
            ..Draft::new("decision", &verdict.id, basis.now, fields)
        };
        let is_news = basis.stage == Stage::Reply || !verdict.findings.is_empty();
        let decided = Decided {
            verdict: verdict.clone(),
            basis,
            calls,
            engine: Arc::clone(&engine),
            packet: packet.clone(),
        };
        let answer = gate.append(Draft { decided: Some(Box::new(decided)), ..draft }, urgency);
        if is_news {
            gate.publish(&verdict, stage, self.mode, &engine);
        }
        packet.iter().for_each(|packet| gate.0.sinks.iter().for_each(|sink| sink.offer(packet)));
        answer
    }

    fn incident(
        &self,
        Judged { verdict, basis, calls, engine, receipts, .. }: &Judged,
        format: &str,
    ) -> Incident {
        let environment = [
            ("route", self.route.as_str()),
            ("mode", self.mode.as_str()),
            ("stage", basis.stage.subject()),
            ("format", format),
            ("policy_digest", &verdict.policy_digest),
            ("version", env!("CARGO_PKG_VERSION")),
            ("os", std::env::consts::OS),
        ];
        let mut outcomes: Vec<_> = calls.iter().map(|call| call.outcome).collect();
        if let Some(last) =
            outcomes.last_mut().filter(|_| basis.stage == Stage::Before && self.mode != Mode::Shadow)
        {
            *last = super::admit::outcome_when_stopped(verdict);
        }
        let incident = Incident {
            verdict: verdict.clone(),
            outcomes,
            run: basis.run.clone(),
            receipts: receipts.clone(),
            started: self.started,
            ended: self.gate.now(),
            environment: environment
                .into_iter()
                .filter(|(_, text)| !text.is_empty())
                .map(|(name, text)| (name, text.to_owned()))
                .collect(),
        };
        if engine.policy.allows_free_text() { incident } else { incident.without_free_text() }
    }

    /// Records the verdict on a reply now, with a hold on `kept` if that is given, and says whether the reply may go out.
    pub(super) fn conclude(
        self: &Arc<Self>,
        mut judged: Judged,
        format: &'static str,
        kept: Option<Kept>,
    ) -> impl Future<Output = Option<Refused>> + Send + use<> {
        let (gate, mut filing, mut ticket) = (&self.gate, Filing::of(format), None);
        if let Some(response) = kept.filter(|_| judged.hold.is_none()) {
            let (token, (path, poller)) = (gate.new_id("key"), self.state().entrance.clone());
            let hold = self
                .new_hold(&judged, Held::Reply { response, token_hash: gate.0.store.blind(&token), poller });
            ticket = Some(Ticket {
                url: format!("{path}?{POLL_PARAMETER}{}.{token}", hold.id),
                id: hold.id.clone(),
                expires: hold.expires,
            });
            filing.writes = [hold.first_writes(), gate.announcements(&hold)].concat();
            judged.hold = Some(hold.id);
        }
        let must_be_durable =
            judged.verdict.is_allowed() && judged.needs_to_be_durable() && !gate.0.settings.fails_open;
        filing.is_essential = ticket.is_some() || must_be_durable;
        let (waits_for, is_an_agents) = (
            judged.hold.clone().filter(|_| ticket.is_none() && judged.verdict.decision == Decision::Escalate),
            format == "plain",
        );
        let (session, mut verdict, has_calls) =
            (Arc::clone(self), judged.verdict.clone(), judged.basis.run.calls().next().is_some());
        let recorded = self.record(judged, filing);
        async move {
            let is_stored = recorded.await.is_ok();
            if must_be_durable && !is_stored {
                verdict
                    .findings
                    .push(Finding::new(Code::EvidenceUnavailable, "the ledger could not be written"));
                verdict.decision = Decision::Reject;
            }
            (!verdict.is_allowed()).then(|| Refused {
                wording: Wording::new(
                    &session,
                    &verdict,
                    has_calls || !is_an_agents,
                    ticket.filter(|_| is_stored),
                    waits_for,
                ),
                verdict,
            })
        }
    }
}

/// A stream that was held, as its client can fetch it.
pub(super) fn kept_stream(judged: &Judged) -> Kept {
    let (run, from) = (&judged.basis.run, judged.basis.from);
    let reply =
        run.replies().filter(|(at, _)| *at >= from).map(|(_, text)| text).collect::<Vec<_>>().join("\n\n");
    let reply = judged.hiding.as_ref().map_or(reply.as_str().into(), |hiding| hiding.redact(&reply));
    let requested =
        run.events.iter().skip(from).filter_map(|event| event.as_call()).filter(|call| call.left_to_client);
    let calls: Value = requested
        .map(|call| json!({ "id": call.id, "name": call.tool, "arguments": call.arguments }))
        .collect();
    Kept {
        content_type: "application/json".to_owned(),
        body: json!({ "reply": reply, "tool_calls": calls }).to_string(),
    }
}
