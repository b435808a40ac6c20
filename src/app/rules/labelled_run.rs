//! A recorded run, labelled with whether it failed and where.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::operation::Operation;
use crate::{
    action::Interpreted,
    app::{input::Loaded, trace::Ending},
    gate::Gate,
    redact::Redactor,
    types::{Caller, Code, Event, Finding, Outcome, Run, json, text::head},
};

/// How much of an error is compared.
const MAX_ERROR: usize = 300;

/// One call of a run.
pub(crate) struct Step {
    /// Its place among the run's events.
    pub event: usize,
    pub interpreted: Arc<Interpreted>,
    pub operations: Vec<Operation>,
    /// The rule that kept it from running.
    pub refused_by: Option<String>,
}

/// What is known of a run before it is judged.
#[derive(Default)]
pub(crate) struct Record {
    pub id: String,
    pub run: Run,
    /// The events before this one are context, and are judged as part of another record.
    pub from: usize,
    pub caller: Option<Caller>,
    pub ending: Ending,
    /// The calls that the gate refused, by id, each with its rule.
    pub refusals: Vec<(String, String)>,
    /// Whether an agent sent it in.
    pub is_reported: bool,
}

/// A [`Record`] that has been judged.
pub(crate) struct LabelledRun {
    pub id: String,
    pub run: Run,
    pub from: usize,
    pub caller: Option<Caller>,
    pub ending: Ending,
    pub steps: Vec<Step>,
    /// The claim findings that stop a reply, each with the reply's place.
    pub unbacked: Vec<(usize, Code)>,
    pub failed: bool,
    /// The index of the step at which the run went wrong.
    pub failing_index: Option<usize>,
    pub is_untrusted: bool,
}

impl From<Loaded> for Record {
    fn from(Loaded { id, run, ending, .. }: Loaded) -> Self {
        Self { id, run, ending, ..Self::default() }
    }
}

impl Step {
    pub(crate) fn has_failed(&self) -> bool {
        self.interpreted.outcome == Outcome::Failed || self.refused_by.is_some()
    }

    pub(crate) fn has_succeeded(&self) -> bool {
        self.interpreted.outcome == Outcome::Success && self.refused_by.is_none()
    }

    pub(super) fn is(&self, operation: &Operation) -> bool {
        self.operations.contains(operation)
    }

    /// What it said when it failed, redacted.
    pub(crate) fn error(&self, redactor: &Redactor) -> String {
        if !self.has_failed() || self.refused_by.is_some() {
            return String::new();
        }
        let mut result = self.interpreted.result().clone();
        redactor.redact_json(&mut result);
        let stated = ["error", "stderr", "message"].iter().filter_map(|key| result.get(key));
        let texts = stated.map(json::strings).find(|texts| !texts.concat().is_empty());
        head(&texts.unwrap_or_else(|| json::strings(&result)).join(" "), MAX_ERROR).to_owned()
    }
}

/// The steps from the event `from` on, each with its index.
fn steps_from(steps: &[Step], from: usize) -> impl DoubleEndedIterator<Item = (usize, &Step)> {
    steps.iter().enumerate().filter(move |(_, step)| step.event >= from)
}

/// The first failed write or refusal that was never retried successfully,
/// or else the first call with a finding.
fn first_wrong_step(steps: &[Step], from: usize, findings: &[(usize, &Finding)]) -> Option<usize> {
    let succeeds_later = |index: usize, step: &Step| {
        let Some(operation) = step.operations.last() else { return false };
        steps.iter().skip(index + 1).any(|later| later.has_succeeded() && later.is(operation))
    };
    // A failed read is left out, because a look-up that finds nothing has still answered the question.
    let unrepaired = steps_from(steps, from).find(|(index, step)| {
        step.has_failed()
            && (step.interpreted.writes || step.refused_by.is_some())
            && !succeeds_later(*index, step)
    });
    let with_a_finding = steps_from(steps, from).find(|(_, step)| {
        step.refused_by.is_none() && findings.iter().any(|(event, _)| *event == step.event)
    });
    unrepaired.or(with_a_finding).map(|(index, _)| index)
}

/// The step to blame when none is clearly wrong: the first that failed, or else the last write.
///
/// A false claim explains the failure by itself, so no write is blamed then.
fn likeliest_step(steps: &[Step], from: usize, has_a_false_claim: bool) -> Option<usize> {
    if let Some((index, _)) = steps_from(steps, from).find(|(_, step)| step.has_failed()) {
        return Some(index);
    }
    if has_a_false_claim {
        return None;
    }
    steps_from(steps, from).rfind(|(_, step)| step.interpreted.writes).map(|(index, _)| index)
}

impl LabelledRun {
    pub(crate) fn new(mut record: Record, gate: &Gate) -> Self {
        let verdict = gate.review(String::new(), &mut record.run, record.caller.as_ref(), false, None);
        let Record { id, run, from, caller, ending, refusals, is_reported } = record;
        let findings: Vec<(usize, &Finding)> = verdict
            .findings
            .iter()
            .filter(|finding| finding.stops())
            .filter_map(|finding| Some((finding.event.filter(|event| *event >= from)?, finding)))
            .collect();
        let calls =
            run.events.iter().enumerate().filter_map(|(index, event)| Some((index, event.as_call()?)));
        let steps = calls.zip(gate.interpret(&run)).map(|((event, call), interpreted)| Step {
            event,
            operations: Operation::of(call),
            interpreted,
            refused_by: refusals.iter().find(|(id, _)| *id == call.id).map(|(_, rule)| rule.clone()),
        });
        let steps: Vec<Step> = steps.collect();
        let unbacked =
            findings.iter().filter(|(_, finding)| finding.claim.is_some() && finding.rule.is_none());
        let unbacked: Vec<_> = unbacked.map(|(event, finding)| (*event, finding.code)).collect();

        let failing_step = first_wrong_step(&steps, from, &findings);
        let failed = ending.failed.unwrap_or(failing_step.is_some() || !unbacked.is_empty());
        let failing_index = if failed {
            ending.call.or(failing_step).or_else(|| likeliest_step(&steps, from, !unbacked.is_empty()))
        } else {
            None
        };
        let is_untrusted = is_reported || ending.is_suspect;
        Self { id, run, from, caller, ending, steps, unbacked, failed, failing_index, is_untrusted }
    }

    pub(crate) fn failing_step(&self) -> Option<&Step> {
        self.steps.get(self.failing_index?)
    }

    pub(crate) fn time(&self) -> Timestamp {
        self.run.started.unwrap_or_else(Timestamp::now)
    }

    /// What the user last asked before the event at `at`.
    pub(crate) fn request_before(&self, at: usize) -> &str {
        for event in self.run.events.iter().take(at).rev() {
            if let Event::User(text) = event {
                return text;
            }
        }
        ""
    }

    /// The event at `at` as one redacted line, for a person or a model to read.
    pub(crate) fn line(&self, at: usize, redactor: &Redactor) -> Option<String> {
        let short = |text: &str| crate::types::text::clip(&redactor.redact(text), MAX_ERROR).into_owned();
        let hidden = |value: &Value| {
            let mut value = value.clone();
            redactor.redact_json(&mut value);
            short(&json::as_text(&value))
        };
        Some(match self.run.events.get(at)? {
            Event::System(_) => return None,
            Event::User(text) => format!("user: {}", short(text)),
            Event::Assistant(text) => format!("agent: {}", short(text)),
            Event::Call(call) => {
                let step = self.steps.get(self.steps.binary_search_by_key(&at, |step| step.event).ok()?)?;
                let ending = match &step.refused_by {
                    Some(rule) => format!("refused by {rule}"),
                    None => format!("{} {}", step.interpreted.outcome.as_str(), hidden(call.content())),
                };
                format!("call: {} {} -> {}", short(&call.tool), hidden(&call.arguments), ending.trim_end())
            }
        })
    }
}
