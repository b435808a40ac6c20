//! A recorded run, with whether it failed and where.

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

pub(crate) struct Step {
    /// Its place among the run's events.
    pub event: usize,
    pub past: Arc<Interpreted>,
    pub operations: Vec<Operation>,
    /// The rule that kept it from running.
    pub refused_by: Option<String>,
}

/// What is known of a run before it is judged.
#[derive(Default)]
pub(crate) struct Record {
    pub id: String,
    pub run: Run,
    /// The events before this one are context, and belong to another episode.
    pub from: usize,
    pub caller: Option<Caller>,
    pub ending: Ending,
    /// The calls that the gate refused, by id, each with its rule.
    pub refusals: Vec<(String, String)>,
    /// Whether an agent sent it in.
    pub is_reported: bool,
}

pub(crate) struct Episode {
    pub id: String,
    pub run: Run,
    pub from: usize,
    pub caller: Option<Caller>,
    pub ending: Ending,
    pub steps: Vec<Step>,
    /// The claim findings that stop a reply, each with the reply's place.
    pub unbacked: Vec<(usize, Code)>,
    pub failed: bool,
    /// The step at which it went wrong.
    pub point: Option<usize>,
    pub is_untrusted: bool,
}

impl From<Loaded> for Record {
    fn from(Loaded { id, run, ending, .. }: Loaded) -> Self {
        Self { id, run, ending, ..Self::default() }
    }
}

impl Step {
    pub(crate) fn has_failed(&self) -> bool {
        self.past.outcome == Outcome::Failed || self.refused_by.is_some()
    }

    pub(crate) fn has_worked(&self) -> bool {
        self.past.outcome == Outcome::Success && self.refused_by.is_none()
    }

    pub(super) fn is(&self, operation: &Operation) -> bool {
        self.operations.contains(operation)
    }

    /// What it said when it failed, redacted.
    pub(crate) fn error(&self, redactor: &Redactor) -> String {
        if !self.has_failed() || self.refused_by.is_some() {
            return String::new();
        }
        let mut result = self.past.result().clone();
        redactor.redact_json(&mut result);
        let stated = ["error", "stderr", "message"].iter().filter_map(|key| result.get(key));
        let texts = stated.map(json::strings).find(|texts| !texts.concat().is_empty());
        head(&texts.unwrap_or_else(|| json::strings(&result)).join(" "), MAX_ERROR).to_owned()
    }
}

impl Episode {
    pub(crate) fn new(mut record: Record, gate: &Gate) -> Self {
        let verdict = gate.review(String::new(), &mut record.run, record.caller.as_ref(), false, None);
        let Record { id, run, from, caller, ending, refusals, is_reported } = record;
        let findings: Vec<(usize, &Finding)> = verdict
            .findings
            .iter()
            .filter(|finding| finding.stops())
            .filter_map(|finding| Some((finding.event.filter(|event| *event >= from)?, finding)))
            .collect();
        let calls = run.events.iter().enumerate().filter_map(|(event, own)| Some((event, own.as_call()?)));
        let steps = calls.zip(gate.interpret(&run)).map(|((event, call), past)| Step {
            event,
            operations: Operation::of(call),
            past,
            refused_by: refusals.iter().find(|(id, _)| *id == call.id).map(|(_, rule)| rule.clone()),
        });
        let steps: Vec<Step> = steps.collect();
        let unbacked =
            findings.iter().filter(|(_, finding)| finding.claim.is_some() && finding.rule.is_none());
        let unbacked: Vec<_> = unbacked.map(|(event, finding)| (*event, finding.code)).collect();

        let own = || steps.iter().enumerate().filter(|(_, step)| step.event >= from);
        let is_made_good = |at: usize, step: &Step| {
            steps
                .iter()
                .skip(at + 1)
                .any(|later| later.has_worked() && step.operations.last().is_some_and(|last| later.is(last)))
        };
        // A look-up that finds nothing is an answer, not a failure.
        let unrepaired = own().find(|(at, step)| {
            step.has_failed() && (step.past.writes || step.refused_by.is_some()) && !is_made_good(*at, step)
        });
        let in_breach = own().find(|(_, step)| {
            step.refused_by.is_none() && findings.iter().any(|(event, _)| *event == step.event)
        });
        let wrong = unrepaired.or(in_breach);
        let failed = ending.failed.unwrap_or(wrong.is_some() || !unbacked.is_empty());
        // When only a label says that it failed, its last write is the suspect.
        let suspect = || own().rfind(|(_, step)| step.past.writes && unbacked.is_empty());
        let point =
            wrong.or_else(|| own().find(|(_, step)| step.has_failed())).or_else(suspect).map(|(at, _)| at);
        let (point, is_untrusted) =
            (ending.call.or(point).filter(|_| failed), is_reported || ending.is_suspect);
        Self { id, run, from, caller, ending, steps, unbacked, failed, point, is_untrusted }
    }

    pub(crate) fn failing_step(&self) -> Option<&Step> {
        self.steps.get(self.point?)
    }

    pub(crate) fn time(&self) -> Timestamp {
        self.run.started.unwrap_or_else(Timestamp::now)
    }

    /// What the user last asked before the event at `at`.
    pub(crate) fn request_before(&self, at: usize) -> &str {
        let earlier = self.run.events.iter().take(at).rev();
        earlier
            .filter_map(|event| if let Event::User(text) = event { Some(text.as_str()) } else { None })
            .next()
            .unwrap_or_default()
    }

    /// The run as a reader or a model may see it: redacted, a line for each event.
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
                    None => format!("{} {}", step.past.outcome.as_str(), hidden(call.content())),
                };
                format!("call: {} {} -> {}", short(&call.tool), hidden(&call.arguments), ending.trim_end())
            }
        })
    }
}
