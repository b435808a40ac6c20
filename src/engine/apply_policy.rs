//! Shows a run to the packs.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Engine, capped};
use crate::{
    action::{Interpreted, Timeline},
    policy::{CounterIncrement, CounterValue, Counters, RuleInput, Ruling, Stage, TOOL_FAILURE},
    redact::Redactor,
    types::{Caller, Code, Event, Finding, Outcome, Run, Severity, text::clip},
};

/// A pack's own rule may compare each call with all before it, and a client chooses how many it sends.
const MAX_UNGATED_CALLS: usize = 2_000;

/// Who is asking, and when.
#[derive(Clone, Copy)]
pub(crate) struct EvalContext<'a> {
    pub caller: Option<&'a Caller>,
    pub now: Timestamp,
}

impl<'a> EvalContext<'a> {
    pub(crate) fn of_call(self, call: &'a Interpreted, history: &'a Timeline) -> RuleInput<'a> {
        RuleInput {
            call: Some(call),
            reply: None,
            findings: &[],
            history,
            caller: self.caller,
            now: self.now,
        }
    }

    pub(crate) fn of_reply(
        self,
        reply: &'a str,
        findings: &'a [Code],
        history: &'a Timeline,
    ) -> RuleInput<'a> {
        RuleInput { call: None, reply: Some(reply), findings, history, caller: self.caller, now: self.now }
    }
}

/// Where a run is seen from.
#[derive(Clone, Copy)]
pub(crate) enum EvalMode<'a> {
    /// In front of a client, with the counters of each call in [`Engine::requests`].
    Live(&'a [Vec<CounterValue>]),
    /// After the fact, where every call is shown to the rules, whether or not it worked.
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only the command line reads recordings"))]
    Recorded,
}

/// A run with its calls interpreted, and the first event of the reply.
#[derive(Clone, Copy)]
pub(crate) struct Conversation<'a> {
    pub run: &'a Run,
    pub calls: &'a [Arc<Interpreted>],
    pub from: usize,
}

impl<'a> Conversation<'a> {
    /// Each event with its place, and its reading if it is a call.
    pub(crate) fn events(self) -> impl Iterator<Item = (usize, &'a Event, Option<&'a Arc<Interpreted>>)> {
        let mut calls = self.calls.iter();
        self.run
            .events
            .iter()
            .enumerate()
            .map(move |(at, event)| (at, event, event.as_call().and_then(|_| calls.next())))
    }

    /// The calls that the reply asks its client to make.
    pub(crate) fn requested(self) -> impl Iterator<Item = &'a Arc<Interpreted>> {
        self.events().skip(self.from).filter_map(|(.., call)| call).filter(|call| call.call.is_requested())
    }

    fn is_overloaded(self) -> bool {
        let calls = self.run.events.iter().skip(self.run.turn_start(self.from)).filter_map(Event::as_call);
        calls.filter(|call| !call.gated).nth(MAX_UNGATED_CALLS).is_some()
    }
}

impl Engine {
    /// The charges of each call that a reply asks its client to make.
    pub(crate) fn requests(
        &self,
        conversation: Conversation<'_>,
        eval_context: EvalContext<'_>,
    ) -> Vec<Vec<CounterIncrement>> {
        if !self.policy.has_packs()
            || conversation.is_overloaded()
            || conversation.requested().next().is_none()
        {
            return Vec::new();
        }
        let mut history = Timeline::new(&conversation.run.tools);
        let mut requests = Vec::new();
        for (at, event, call) in conversation.events() {
            if let Event::User(request) = event {
                history.hear(request);
            }
            let Some(call) = call else { continue };
            if at >= conversation.from && call.call.is_requested() {
                requests.push(self.policy.increments(&eval_context.of_call(call, &history)));
            }
            history.push(Arc::clone(call));
        }
        requests
    }

    /// What the reply rules make of one text.
    pub(crate) fn rule_on_reply(
        &self,
        text: &str,
        findings: &[Code],
        history: &Timeline,
        eval_context: EvalContext<'_>,
    ) -> Ruling {
        self.policy.apply(Stage::Reply, &eval_context.of_reply(text, findings, history), &[], true)
    }

    /// The rules broken from the reply's turn on: by its texts, and by calls that passed no call gate.
    pub(super) fn apply_policy(
        &self,
        conversation: Conversation<'_>,
        unbacked: &[Finding],
        eval_context: EvalContext<'_>,
        mode: EvalMode<'_>,
    ) -> Ruling {
        if !self.policy.has_packs() && !self.policy.escalates_on_tool_failure() {
            return Ruling::default();
        }
        if matches!(mode, EvalMode::Live(_)) && conversation.is_overloaded() {
            let cause = format!(
                "the turn has over {MAX_UNGATED_CALLS} calls that passed no call gate, so the rules were not applied"
            );
            return Ruling { findings: vec![Finding::new(Code::UnreadableResponse, cause)], hiding: None };
        }
        let Conversation { run, from, .. } = conversation;
        let mut pass = PolicyPass {
            engine: self,
            eval_context,
            mode,
            history: Timeline::new(&run.tools),
            counters: Counters::default(),
            requests_seen: 0,
            ruling: Ruling::default(),
        };
        let turn_start = run.turn_start(from);
        let has_reply_rules = self.policy.has_rules_for(Stage::Reply);
        let is_live = matches!(mode, EvalMode::Live(_));
        let is_all_gated = run.calls().all(|call| call.gated || call.result.is_none())
            && !self.policy.escalates_on_tool_failure();
        let mut replies = Vec::new();
        for (at, event, call) in conversation.events() {
            match (event, call) {
                (_, Some(call)) => {
                    if is_live && at >= from && call.call.is_requested() {
                        pass.request(call, at);
                    } else if !is_live || call.call.result.is_some() && !is_all_gated {
                        pass.after_the_fact(call, at, at >= turn_start);
                    }
                    pass.history.push(Arc::clone(call));
                }
                (Event::Assistant(text), _) if at >= from && has_reply_rules && !text.trim().is_empty() => {
                    replies.push(text.as_str())
                }
                (Event::User(request), _) => {
                    pass.replies(&std::mem::take(&mut replies), unbacked, run, at);
                    pass.history.hear(request);
                }
                _ => {}
            }
        }
        pass.replies(&replies, unbacked, run, run.events.len());
        Ruling { findings: capped(pass.ruling.findings.into_iter()).collect(), ..pass.ruling }
    }
}

/// One pass through a run, in which each call and reply meets the rules with the calls that came before it.
struct PolicyPass<'a> {
    engine: &'a Engine,
    eval_context: EvalContext<'a>,
    mode: EvalMode<'a>,
    history: Timeline,
    /// These cover this run alone: the store's belong to calls that a gate saw beforehand.
    counters: Counters,
    requests_seen: usize,
    ruling: Ruling,
}

impl PolicyPass<'_> {
    /// A call that the client has yet to make, so a rule can still prevent it.
    fn request(&mut self, call: &Interpreted, at: usize) {
        let tallies = match self.mode {
            EvalMode::Live(reserved) => reserved.get(self.requests_seen).map_or(&[][..], Vec::as_slice),
            EvalMode::Recorded => &[],
        };
        self.requests_seen += 1;
        let rule_input = self.eval_context.of_call(call, &self.history);
        for finding in self.engine.policy.apply(Stage::Before, &rule_input, tallies, false).findings {
            self.ruling.findings.push(Finding {
                prevented: finding.stops().then_some(true),
                event: Some(at),
                ..finding
            });
        }
    }

    /// A call that has run. One from an earlier turn only adds to the counters.
    fn after_the_fact(&mut self, call: &Interpreted, at: usize, is_judged: bool) {
        let policy = &self.engine.policy;
        let has_failed = call.outcome == Outcome::Failed;
        if is_judged && has_failed && policy.escalates_on_tool_failure() {
            let failure = Finding {
                severity: Severity::Review,
                rule: Some(TOOL_FAILURE.to_owned()),
                event: Some(at),
                ..Finding::new(Code::PolicyViolation, "a tool call failed")
            };
            self.ruling.findings.push(failure.citing([format!("`{}` failed", clip(&call.call.tool, 80))]));
        }
        // Live, a failed call did no harm, and the reply that owns up to it should go out.
        if has_failed && matches!(self.mode, EvalMode::Live(_)) {
            return;
        }
        let rule_input = self.eval_context.of_call(call, &self.history);
        let id = at.to_string();
        let tallies = self.counters.reserve(&id, &policy.increments(&rule_input), rule_input.now);
        if has_failed {
            self.counters.release(&id);
        }
        if !is_judged || call.call.gated {
            return;
        }
        let stages = [Stage::Before].into_iter().chain(call.call.result.is_some().then_some(Stage::Result));
        for mut finding in stages.flat_map(|stage| policy.apply(stage, &rule_input, &tallies, true).findings)
        {
            if finding.stops() {
                finding.prevented = Some(false);
                finding
                    .evidence
                    .push("the call passed no call gate, so the rule did not prevent it".to_owned());
            }
            self.ruling.findings.push(Finding { event: Some(at), ..finding });
        }
    }

    /// The replies of the turn that ends at the event `end` are judged together, against all of its calls.
    fn replies(&mut self, texts: &[&str], unbacked: &[Finding], run: &Run, end: usize) {
        if texts.is_empty() {
            return;
        }
        let turn = run.turn_start(end)..end;
        let is_in_turn =
            |finding: &&Finding| finding.stops() && finding.event.is_some_and(|event| turn.contains(&event));
        let codes: Vec<Code> = unbacked.iter().filter(is_in_turn).map(|finding| finding.code).collect();
        let own = self.engine.rule_on_reply(&texts.join("\n\n"), &codes, &self.history, self.eval_context);
        self.ruling.findings.extend(own.findings);
        self.ruling.hiding = self.ruling.hiding.take().into_iter().chain(own.hiding).reduce(Redactor::and);
    }
}
