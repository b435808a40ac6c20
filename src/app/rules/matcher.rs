//! Finds where in a recorded run a rule would have applied.

use super::labelled_run::{LabelledRun, Step};
use crate::{
    action::Timeline,
    engine::EvalContext,
    policy::{
        Policy, RuleInput, Stage,
        standing::{file::Rule, pack_of, words},
    },
    types::{Code, ConfigError, Event, json, text::head},
};

/// How much of a call's arguments and of its error a trigger is compared with.
const MAX_COMPARED: usize = 2_000;

/// A rule with its check compiled.
pub(crate) struct RuleMatcher<'a> {
    pub rule: &'a Rule,
    policy: Option<(Stage, Policy)>,
}

impl<'a> RuleMatcher<'a> {
    pub(crate) fn new(rule: &'a Rule) -> Result<Self, ConfigError> {
        let pack = pack_of(&format!("rule `{}`", rule.id), [rule]);
        let policy = pack.map(|pack| Policy::of_one_pack(&pack)).transpose()?;
        Ok(Self { rule, policy: rule.check.as_ref().map(|check| check.when).zip(policy) })
    }

    /// The events at which the check would stop the run, or without one, where the trigger matches.
    pub(crate) fn events(&self, labelled_run: &LabelledRun) -> Vec<usize> {
        let Some((stage, policy)) = &self.policy else { return self.triggers(labelled_run) };
        let eval_context = EvalContext { caller: labelled_run.caller.as_ref(), now: labelled_run.time() };
        let mut history = Timeline::new(&labelled_run.run.tools);
        let mut steps = labelled_run.steps.iter();
        let mut stopped = Vec::new();
        let stops =
            |rule_input: &RuleInput<'_>| !policy.apply(*stage, rule_input, &[], false).findings.is_empty();
        for (at, event) in labelled_run.run.events.iter().enumerate() {
            let is_in_scope = at >= labelled_run.from;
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
                    let unbacked = labelled_run.unbacked.iter().filter(|(event, _)| *event == at);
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
    fn triggers(&self, labelled_run: &LabelledRun) -> Vec<usize> {
        let needs_a_failure = words::speaks_of_failure(&self.rule.when.trigger);
        let recorded_cause = format!(
            "{} {}",
            labelled_run.ending.class.as_deref().unwrap_or_default(),
            labelled_run.ending.account
        );
        let fits = |parts: &[&str]| self.rule.is_triggered_by(&words::roots(&parts.join(" ")));
        let steps = labelled_run.steps.iter().enumerate().filter(|(_, step)| step.event >= labelled_run.from);
        let matching = steps.filter(|(at, step)| {
            let call = &step.interpreted.call;
            let is_failing_step = labelled_run.failing_index == Some(*at);
            let text = |value| head(&json::strings(value).join(" "), MAX_COMPARED).to_owned();
            let error = if step.has_failed() { text(call.content()) } else { String::new() };
            let request = head(labelled_run.request_before(step.event), MAX_COMPARED);
            let recorded_cause = if is_failing_step { &recorded_cause } else { "" };
            (step.has_failed() || is_failing_step || !needs_a_failure)
                && fits(&[request, &call.tool, &text(&call.arguments), &error, recorded_cause])
        });
        let mut events: Vec<usize> = matching.map(|(_, step)| step.event).collect();
        let last = labelled_run.run.events.len();
        if labelled_run.steps.is_empty()
            && (labelled_run.failed || !needs_a_failure)
            && fits(&[labelled_run.request_before(last), &recorded_cause])
        {
            events.push(last.saturating_sub(1));
        }
        events
    }

    /// Whether the rule would have changed the run, by stopping a failure in time or by stopping a success.
    pub(crate) fn reaches(&self, labelled_run: &LabelledRun) -> bool {
        let events = self.events(labelled_run);
        let step_at = |event: &usize| labelled_run.steps.iter().find(|step| step.event == *event);
        if !labelled_run.failed {
            // To stop a call that failed anyway costs nothing.
            return events.iter().any(|event| step_at(event).is_none_or(|step| !step.has_failed()));
        }
        // If the recording says that the run failed but not where, any of its writes may be the cause.
        let is_cause_unknown = labelled_run.ending.failed.is_some() && labelled_run.ending.call.is_none();
        let is_fault = |step: &&Step| step.has_failed() || is_cause_unknown && step.interpreted.writes;
        let last_fault =
            labelled_run.steps.iter().rfind(is_fault).into_iter().chain(labelled_run.failing_step());
        let last_chance = last_fault
            .map(|step| step.event)
            .chain(labelled_run.unbacked.iter().map(|(event, _)| *event))
            .max();
        events.iter().any(|event| step_at(event).is_none() || last_chance.is_none_or(|last| *event <= last))
    }
}
