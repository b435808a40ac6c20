//! Shows a run to the packs.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Engine, Evidence, capped};
use crate::{
    action::{Earlier, Performed},
    lexicon::Trait,
    model::{Call, Caller, Code, Event, Finding, Outcome, Run, Severity, Trust, text::clip},
    policy::{Charge, Counters, History, Past, Ruling, Situation, Stage, TOOL_FAILURE, Tally},
    redact::Redactor,
};

/// A rule may compare each call with all before it, and a client chooses how many it sends.
const MAX_UNGATED_CALLS: usize = 2_000;

/// Who is asking, and when.
#[derive(Clone, Copy)]
pub(crate) struct Occasion<'a> {
    pub caller: Option<&'a Caller>,
    pub now: Timestamp,
}

/// Where a run is seen from.
#[derive(Clone, Copy)]
pub(crate) enum Vantage<'a> {
    /// In front of a client, with the counters of each call in [`Engine::requests`].
    Live(&'a [Vec<Tally>]),
    /// After the fact, where every call is shown to the rules, whether or not it worked.
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only the command line reads recordings"))]
    Recorded,
}

/// A conversation so far, as the packs and the tool maps see it.
#[derive(Debug, Default)]
pub(crate) struct Background {
    history: History,
    results: Earlier,
}

impl Background {
    pub(crate) fn about<'a>(
        &'a self,
        call: Option<&'a Past>,
        reply: Option<&'a str>,
        occasion: Occasion<'a>,
    ) -> Situation<'a> {
        Situation {
            call,
            reply,
            findings: &[],
            history: &self.history,
            caller: occasion.caller,
            now: occasion.now,
        }
    }

    pub(crate) fn push(&mut self, call: Past) {
        self.history.calls.push(call);
    }

    pub(crate) fn hear(&mut self, request: &str) {
        (self.history.turn_start, self.history.request) = (self.history.calls.len(), request.to_owned());
    }
}

impl Engine {
    pub(crate) fn background<'a>(&self, events: impl IntoIterator<Item = &'a Event>) -> Background {
        let mut background = Background::default();
        for event in events {
            match event {
                Event::User(text) => background.hear(text),
                Event::Call(call) => {
                    let (past, _) = self.place(call, &mut background);
                    background.push(past);
                }
                Event::System(_) | Event::Assistant(_) => {}
            }
        }
        background
    }

    /// As much of `run` as the rules and the maps can ask about `call`.
    pub(crate) fn background_of(&self, call: &Call, run: &Run) -> Background {
        let needs_all = self.policy.has_packs() || self.interpreter.looks_back;
        let is_twin = |other: &Arc<Call>| other.tool == call.tool && other.arguments == call.arguments;
        self.background(run.events.iter().filter(|event| needs_all || event.as_call().is_some_and(is_twin)))
    }

    /// The charges of each call that a reply asks its client to make.
    pub(crate) fn requests(&self, run: &Run, from: usize, occasion: Occasion<'_>) -> Vec<Vec<Charge>> {
        let (before, reply) = run.events.split_at(from.min(run.events.len()));
        if !self.policy.has_packs()
            || self.is_overloaded(run, from)
            || !reply.iter().filter_map(Event::as_call).any(|call| is_request(call))
        {
            return Vec::new();
        }
        let (mut background, mut requests) = (self.background(before), Vec::new());
        for call in reply.iter().filter_map(Event::as_call) {
            let (past, _) = self.place(call, &mut background);
            requests.extend(
                is_request(call).then(|| self.policy.charges(&background.about(Some(&past), None, occasion))),
            );
            background.push(past);
        }
        requests
    }

    fn is_overloaded(&self, run: &Run, from: usize) -> bool {
        let calls = run.events.iter().skip(run.turn_start(from)).filter_map(Event::as_call);
        calls.filter(|call| !call.gated).nth(MAX_UNGATED_CALLS).is_some()
    }

    /// Whether, under a pack, a reply asks its client to make a call that changes something.
    pub(crate) fn requests_a_write(&self, run: &Run, from: usize) -> bool {
        let mut requested =
            run.events.iter().skip(from).filter_map(Event::as_call).filter(|call| is_request(call));
        self.policy.has_packs() && requested.any(|call| self.place(call, &mut Background::default()).0.writes)
    }

    /// Interprets a call that comes after `background`.
    pub(crate) fn place(&self, call: &Arc<Call>, background: &mut Background) -> (Past, Performed) {
        let performed = self.interpreter.interpret(call, &mut background.results);
        (self.past(call, &performed), performed)
    }

    fn past(&self, call: &Arc<Call>, performed: &Performed) -> Past {
        let (known, kinds) = (&self.grammar.lexicon.kinds, performed.purpose.kinds);
        let paying = known.with(Trait::PaysOut);
        // `transfer` with no amount may be a call being transferred.
        let is_plainly_money = (kinds - known.with(Trait::Broad) - known.with(Trait::Light)).within(paying);
        Past {
            call: Arc::clone(call),
            action: performed.values.clone(),
            outcome: performed.outcome,
            // A tool that cannot be placed counts as a write.
            writes: kinds != known.with(Trait::Reads),
            pays_out: kinds.meets(paying) && (is_plainly_money || performed.values.amount.is_some()),
            trusted: call.trust > Trust::Reported || self.trusts_reported,
        }
    }

    /// What the reply rules make of one text.
    pub(crate) fn rule_on_reply(
        &self,
        text: &str,
        findings: &[Code],
        background: &Background,
        occasion: Occasion<'_>,
    ) -> Ruling {
        self.policy.apply(
            Stage::Reply,
            &Situation { findings, ..background.about(None, Some(text), occasion) },
            &[],
            true,
        )
    }

    /// The rules broken from the turn that holds `from` on: by its replies, and by calls that passed no call gate.
    pub(super) fn oversee(
        &self,
        run: &Run,
        from: usize,
        (evidence, unbacked): (&Evidence, &[Finding]),
        occasion: Occasion<'_>,
        vantage: Vantage<'_>,
    ) -> (Vec<Finding>, Option<Redactor>) {
        let (mut findings, mut hiding) = (Vec::new(), None::<Redactor>);
        if !self.policy.has_packs() && !self.policy.escalates_on_tool_failure() {
            return (findings, hiding);
        }
        if matches!(vantage, Vantage::Live(_)) && self.is_overloaded(run, from) {
            let cause = format!(
                "the turn has over {MAX_UNGATED_CALLS} calls that passed no call gate, so the rules were not applied"
            );
            return (vec![Finding::new(Code::UnreadableResponse, cause)], hiding);
        }
        let (mut background, mut counters, mut replies) =
            (Background::default(), Counters::default(), Vec::new());
        let (turn_start, has_reply_rules) = (run.turn_start(from), self.policy.has_rules_for(Stage::Reply));
        let mut reserved = match vantage {
            Vantage::Live(tallies) => Some(tallies.iter()),
            Vantage::Recorded => None,
        };
        // The claim checks have usually interpreted every call already.
        let mut entries = Some(&evidence.entries)
            .filter(|entries| entries.len() == run.calls().count())
            .into_iter()
            .flatten();
        let is_all_gated = run.calls().all(|call| call.gated || call.result.is_none())
            && !self.policy.escalates_on_tool_failure();
        for (at, event) in run.events.iter().map(Some).chain([None]).enumerate() {
            match event {
                Some(Event::Call(call)) => {
                    let known = entries
                        .next()
                        .map(|entry| Past { outcome: entry.own_outcome, ..self.past(call, &entry.action) });
                    let past = known.unwrap_or_else(|| self.place(call, &mut background).0);
                    let situation = background.about(Some(&past), None, occasion);
                    match &mut reserved {
                        Some(reserved) if at >= from && is_request(call) => {
                            let tallies = reserved.next().map_or(&[][..], Vec::as_slice);
                            let broken =
                                self.policy.apply(Stage::Before, &situation, tallies, false).findings;
                            findings.extend(broken.into_iter().map(|finding| Finding {
                                prevented: finding.stops().then_some(true),
                                event: Some(at),
                                ..finding
                            }));
                        }
                        Some(_) if call.result.is_none() || is_all_gated => {}
                        _ => {
                            let broken =
                                self.breaches(&past, &situation, &mut counters, vantage, at >= turn_start);
                            findings.extend(
                                broken.into_iter().map(|finding| Finding { event: Some(at), ..finding }),
                            );
                        }
                    }
                    background.push(past);
                }
                Some(Event::Assistant(text)) if at >= from && has_reply_rules && !text.trim().is_empty() => {
                    replies.push(text.as_str())
                }
                // A turn's replies are judged together, against all of its calls.
                Some(Event::User(_)) | None => {
                    if !replies.is_empty() {
                        let turn = run.turn_start(at)..at;
                        let is_in_turn = |finding: &&Finding| {
                            finding.stops() && finding.event.is_some_and(|event| turn.contains(&event))
                        };
                        let codes: Vec<Code> =
                            unbacked.iter().filter(is_in_turn).map(|finding| finding.code).collect();
                        let ruling = self.rule_on_reply(
                            &std::mem::take(&mut replies).join("\n\n"),
                            &codes,
                            &background,
                            occasion,
                        );
                        findings.extend(ruling.findings);
                        hiding = hiding.into_iter().chain(ruling.hiding).reduce(Redactor::and);
                    }
                    if let Some(Event::User(text)) = event {
                        background.hear(text);
                    }
                }
                Some(_) => {}
            }
        }
        (capped(findings.into_iter()).collect(), hiding)
    }

    /// Counters here cover this run alone: the store's belong to calls that a gate saw beforehand.
    fn breaches(
        &self,
        past: &Past,
        situation: &Situation<'_>,
        counters: &mut Counters,
        vantage: Vantage<'_>,
        is_judged: bool,
    ) -> Vec<Finding> {
        let (policy, has_failed) = (&self.policy, past.outcome == Outcome::Failed);
        let mut findings = Vec::new();
        if is_judged && has_failed && policy.escalates_on_tool_failure() {
            let failure = Finding {
                severity: Severity::Review,
                rule: Some(TOOL_FAILURE.to_owned()),
                ..Finding::new(Code::PolicyViolation, "a tool call failed")
            };
            findings.push(failure.citing([format!("`{}` failed", clip(&past.call.tool, 80))]));
        }
        // Live, a failed call did no harm, and the reply that owns up to it should go out.
        if has_failed && matches!(vantage, Vantage::Live(_)) {
            return findings;
        }
        let id = situation.history.calls.len().to_string();
        let tallies = counters.reserve(&id, &policy.charges(situation), situation.now);
        if has_failed {
            counters.release(&id);
        }
        let stages = [Some(Stage::Before), past.call.result.is_some().then_some(Stage::Result)];
        let stages = stages.into_iter().flatten().filter(|_| is_judged && !past.call.gated);
        let broken = stages.flat_map(|stage| policy.apply(stage, situation, &tallies, true).findings);
        findings.extend(broken.map(|finding| {
            match finding.stops() {
                true => Finding { prevented: Some(false), ..finding }
                    .citing(["the call passed no call gate, so the rule did not prevent it".to_owned()]),
                false => finding,
            }
        }));
        findings
    }
}

fn is_request(call: &Call) -> bool {
    call.left_to_client && call.result.is_none()
}
