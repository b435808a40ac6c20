//! Finds where in a recorded run a rule would have applied.

use super::episode::{Episode, Step};
use crate::{
    action::Timeline,
    engine::EvalContext,
    policy::{
        Overrides, Policy, Situation, Stage,
        standing::{file::Rule, pack_of, words},
    },
    types::{Code, ConfigError, Event, json, text::head},
};

/// How much of a call's arguments and of its error a trigger is compared with.
const MAX_COMPARED: usize = 2_000;

/// A rule with its check compiled.
pub(crate) struct Overlay<'a> {
    pub rule: &'a Rule,
    policy: Option<(Stage, Policy)>,
}

impl<'a> Overlay<'a> {
    pub(crate) fn new(rule: &'a Rule) -> Result<Self, ConfigError> {
        let pack = pack_of(&format!("rule `{}`", rule.id), [rule]);
        let policy = pack.map(|pack| Policy::new(&[pack], &Overrides::default(), &[])).transpose()?;
        Ok(Self { rule, policy: rule.check.as_ref().map(|check| check.when).zip(policy) })
    }

    /// The events at which the check would stop the run, or without one, where the trigger matches.
    pub(crate) fn events(&self, episode: &Episode) -> Vec<usize> {
        let Some((stage, policy)) = &self.policy else { return self.triggers(episode) };
        let eval_context = EvalContext { caller: episode.caller.as_ref(), now: episode.time() };
        let mut history = Timeline::new(&episode.run.tools);
        let mut steps = episode.steps.iter();
        let mut stopped = Vec::new();
        let stops =
            |situation: &Situation<'_>| !policy.apply(*stage, situation, &[], true).findings.is_empty();
        for (at, event) in episode.run.events.iter().enumerate() {
            let is_in_scope = at >= episode.from;
            match event {
                Event::User(text) => history.hear(text),
                Event::Call(_) => {
                    let Some(Step { interpreted, .. }) = steps.next() else { break };
                    let is_judged = *stage == Stage::Before
                        || *stage == Stage::Result && interpreted.call.result.is_some();
                    if is_in_scope && is_judged && stops(&eval_context.of_call(interpreted, &history)) {
                        stopped.push(at);
                    }
                    history.push(interpreted.clone());
                }
                Event::Assistant(text)
                    if is_in_scope && *stage == Stage::Reply && !text.trim().is_empty() =>
                {
                    let unbacked = episode.unbacked.iter().filter(|(event, _)| *event == at);
                    let findings: &[Code] = &unbacked.map(|(_, code)| *code).collect::<Vec<_>>();
                    if stops(&eval_context.of_reply(text, findings, &history)) {
                        stopped.push(at);
                    }
                }
                Event::Assistant(_) | Event::System(_) => {}
            }
        }
        stopped
    }

    /// A trigger is compared with one call at a time, so that words from unrelated calls do not add up.
    fn triggers(&self, episode: &Episode) -> Vec<usize> {
        let needs_a_failure = words::speaks_of_failure(&self.rule.when.trigger);
        let recorded_cause =
            format!("{} {}", episode.ending.class.as_deref().unwrap_or_default(), episode.ending.account);
        let fits = |parts: &[&str]| self.rule.is_triggered_by(&words::roots(&parts.join(" ")));
        let steps = episode.steps.iter().enumerate().filter(|(_, step)| step.event >= episode.from);
        let matching = steps.filter(|(at, step)| {
            let call = &step.interpreted.call;
            let is_failing_step = episode.failing_index == Some(*at);
            let text = |value| head(&json::strings(value).join(" "), MAX_COMPARED).to_owned();
            let error = if step.has_failed() { text(call.content()) } else { String::new() };
            let request = head(episode.request_before(step.event), MAX_COMPARED);
            let recorded_cause = if is_failing_step { &recorded_cause } else { "" };
            (step.has_failed() || is_failing_step || !needs_a_failure)
                && fits(&[request, &call.tool, &text(&call.arguments), &error, recorded_cause])
        });
        let mut events: Vec<usize> = matching.map(|(_, step)| step.event).collect();
        let last = episode.run.events.len();
        if episode.steps.is_empty()
            && (episode.failed || !needs_a_failure)
            && fits(&[episode.request_before(last), &recorded_cause])
        {
            events.push(last.saturating_sub(1));
        }
        events
    }

    /// Whether the rule would have changed the run, by stopping a failure in time or by stopping a success.
    pub(crate) fn reaches(&self, episode: &Episode) -> bool {
        let events = self.events(episode);
        let step_at = |event: &usize| episode.steps.iter().find(|step| step.event == *event);
        if !episode.failed {
            // To stop a call that failed anyway costs nothing.
            return events.iter().any(|event| step_at(event).is_none_or(|step| !step.has_failed()));
        }
        // If the recording says that the run failed but not where, any of its writes may be the cause.
        let is_cause_unknown = episode.ending.failed.is_some() && episode.ending.call.is_none();
        let is_fault = |step: &&Step| step.has_failed() || is_cause_unknown && step.interpreted.writes;
        let last_fault = episode.steps.iter().rfind(is_fault).into_iter().chain(episode.failing_step());
        let last_chance =
            last_fault.map(|step| step.event).chain(episode.unbacked.iter().map(|(event, _)| *event)).max();
        events.iter().any(|event| step_at(event).is_none() || last_chance.is_none_or(|last| *event <= last))
    }
}
