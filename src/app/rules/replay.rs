//! Tests a rule against history. Nothing is run again: the policy evaluator is shown the recorded calls.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use serde::Serialize;

use super::{
    cluster::clusters,
    count,
    episode::{Episode, Step},
    operation::Operation,
};
use crate::{
    action::Timeline,
    engine::EvalContext,
    policy::{
        Overrides, Policy, Situation, Stage,
        standing::{
            file::{Evidence, Rule},
            pack_of, words,
        },
    },
    redact::Redactor,
    types::{Code, ConfigError, Event, json, text::head},
};

pub(crate) const TEXT_ONLY: &str = "trigger tested, directive not";
const ONLY_ITS_SOURCES: &str = "tested only on the runs it came from";
const RUNS_WORTH_A_THREAD: usize = 64;
/// How many run ids a rule's file lists.
pub(super) const MAX_LISTED: usize = 20;
/// How much of a call's arguments and of its error a trigger is compared with.
const MAX_COMPARED: usize = 2_000;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Thresholds {
    pub precision: f64,
    pub recall: f64,
    pub min_runs: usize,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self { precision: 0.8, recall: 0.5, min_runs: 3 }
    }
}

/// The worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Grade {
    Fail,
    Inconclusive,
    Pass,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Replay {
    pub rule: String,
    pub verdict: Grade,
    pub reason: String,
    pub failures_prevented: Vec<String>,
    /// Failures of the rule's own class that it does not reach.
    pub failures_missed: Vec<String>,
    pub successes_broken: Vec<String>,
    pub runs: usize,
    pub precision: f64,
    pub recall: f64,
    pub notes: Vec<&'static str>,
    #[serde(skip)]
    pub rests_on_untrusted_runs: bool,
}

/// The runs that rules are tested on.
pub(crate) struct History {
    pub episodes: Vec<Episode>,
    pub thresholds: Thresholds,
    pub redactor: Redactor,
    /// For each class, the ids of the failures of each of its causes.
    causes: BTreeMap<String, Vec<BTreeSet<String>>>,
    /// The places of the runs that have each operation.
    by_operation: BTreeMap<Operation, Vec<usize>>,
}

/// A rule, ready to be laid over runs.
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
        let (mut history, mut steps, mut stopped) =
            (Timeline::new(&episode.run.tools), episode.steps.iter(), Vec::new());
        let stops =
            |situation: &Situation<'_>| !policy.apply(*stage, situation, &[], true).findings.is_empty();
        for (at, event) in episode.run.events.iter().enumerate() {
            let is_own = at >= episode.from;
            match event {
                Event::User(text) => history.hear(text),
                Event::Call(_) => {
                    let Some(Step { past, .. }) = steps.next() else { break };
                    let is_judged =
                        *stage == Stage::Before || *stage == Stage::Result && past.call.result.is_some();
                    stopped.extend(
                        (is_own && is_judged && stops(&eval_context.of_call(past, &history))).then_some(at),
                    );
                    history.push(past.clone());
                }
                Event::Assistant(text) if is_own && *stage == Stage::Reply && !text.trim().is_empty() => {
                    let own = episode.unbacked.iter().filter(|(event, _)| *event == at);
                    let findings: &[Code] = &own.map(|(_, code)| *code).collect::<Vec<_>>();
                    stopped.extend(stops(&eval_context.of_reply(text, findings, &history)).then_some(at));
                }
                Event::Assistant(_) | Event::System(_) => {}
            }
        }
        stopped
    }

    /// A trigger is compared with one call at a time, so that words from unrelated calls do not add up.
    fn triggers(&self, episode: &Episode) -> Vec<usize> {
        let needs_a_failure = words::speaks_of_failure(&self.rule.when.trigger);
        let told =
            format!("{} {}", episode.ending.class.as_deref().unwrap_or_default(), episode.ending.account);
        let fits = |parts: &[&str]| self.rule.is_triggered_by(&words::roots(&parts.join(" ")));
        let own = episode.steps.iter().enumerate().filter(|(_, step)| step.event >= episode.from);
        let matching = own.filter(|(at, step)| {
            let (call, is_point) = (&step.past.call, episode.point == Some(*at));
            let text = |value| head(&json::strings(value).join(" "), MAX_COMPARED).to_owned();
            let error = if step.has_failed() { text(call.content()) } else { String::new() };
            let (request, told) =
                (head(episode.request_before(step.event), MAX_COMPARED), if is_point { &told } else { "" });
            (step.has_failed() || is_point || !needs_a_failure)
                && fits(&[request, &call.tool, &text(&call.arguments), &error, told])
        });
        let mut events: Vec<usize> = matching.map(|(_, step)| step.event).collect();
        let last = episode.run.events.len();
        if episode.steps.is_empty()
            && (episode.failed || !needs_a_failure)
            && fits(&[episode.request_before(last), &told])
        {
            events.push(last.saturating_sub(1));
        }
        events
    }

    /// Whether it would have changed the run: in time for a failure, and to its cost for a success.
    pub(crate) fn reaches(&self, episode: &Episode) -> bool {
        let events = self.events(episode);
        let step_at = |event: &usize| episode.steps.iter().find(|step| step.event == *event);
        if !episode.failed {
            // To stop a call that failed anyway costs nothing.
            return events.iter().any(|event| step_at(event).is_none_or(|step| !step.has_failed()));
        }
        // Where only a label says that it failed, any of its writes may be why.
        let is_vague = episode.ending.failed.is_some() && episode.ending.call.is_none();
        let is_fault = |step: &&Step| step.has_failed() || is_vague && step.past.writes;
        let last_fault = episode.steps.iter().rfind(is_fault).into_iter().chain(episode.failing_step());
        let too_late =
            last_fault.map(|step| step.event).chain(episode.unbacked.iter().map(|(event, _)| *event)).max();
        events.iter().any(|event| step_at(event).is_none() || too_late.is_none_or(|last| *event <= last))
    }
}

fn share(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

fn rounded(number: f64) -> f64 {
    (number * 100.0).round() / 100.0
}

impl History {
    pub(crate) fn new(episodes: Vec<Episode>, thresholds: Thresholds, redactor: Redactor) -> Self {
        let (mut causes, mut by_operation) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for cluster in clusters(&episodes, &redactor) {
            causes
                .entry(cluster.class)
                .or_default()
                .push(cluster.failures.iter().map(|own| own.id.clone()).collect());
        }
        for (at, episode) in episodes.iter().enumerate() {
            for operation in episode.steps.iter().flat_map(|step| &step.operations).collect::<BTreeSet<_>>() {
                by_operation.entry(operation.clone()).or_default().push(at);
            }
        }
        Self { episodes, thresholds, redactor, causes, by_operation }
    }

    /// The runs that have this operation, or with none, all of them.
    pub(super) fn runs_with(&self, operation: Option<&Operation>) -> Vec<&Episode> {
        let Some(operation) = operation else { return self.episodes.iter().collect() };
        self.by_operation
            .get(operation)
            .into_iter()
            .flatten()
            .filter_map(|at| self.episodes.get(*at))
            .collect()
    }

    /// Whether a rule was learned from this run.
    pub(super) fn is_source(&self, rule: &Rule, episode: &Episode) -> bool {
        let (id, origin) = (self.redactor.redact(&episode.id), &rule.provenance);
        origin.source_trajectory == id || origin.sources.iter().any(|source| *source == id)
    }

    /// A test of whether a failure is one that the rule is meant for: of its class, and if the class has several
    /// causes, of one that the rule came from.
    pub(crate) fn concerns<'a>(&'a self, rule: &'a Rule) -> impl Fn(&Episode) -> bool + 'a {
        let of_its_class = rule.taxonomy.iter().filter_map(|class| self.causes.get(class)).flatten();
        let (own, others): (Vec<_>, Vec<_>) =
            of_its_class.partition(|ids| rule.provenance.sources.iter().any(|id| ids.contains(id)));
        let causes = if own.is_empty() { others } else { own };
        move |episode| match &episode.ending.rule {
            Some(meant) => *meant == rule.id,
            None => causes.iter().any(|ids| ids.contains(&episode.id)),
        }
    }

    pub(crate) fn replay(&self, rule: &Rule) -> Result<Replay, ConfigError> {
        self.replay_on(rule, &self.runs_with(None))
    }

    /// `runs` must have every run that the rule can reach.
    pub(super) fn replay_on(&self, rule: &Rule, runs: &[&Episode]) -> Result<Replay, ConfigError> {
        let (overlay, concerns) = (Overlay::new(rule)?, self.concerns(rule));
        let (reached, mut missed): (Vec<&Episode>, Vec<&Episode>) =
            runs.par_iter().with_min_len(RUNS_WORTH_A_THREAD).partition(|episode| overlay.reaches(episode));
        let (mut prevented, broken): (Vec<&Episode>, Vec<&Episode>) =
            reached.iter().partition(|episode| episode.failed);
        missed.retain(|own| own.failed && concerns(own));
        let rests_on_untrusted_runs = prevented.iter().any(|episode| episode.is_untrusted);
        // That a rule stops the failures that it was made from says nothing.
        let is_unseen = |episode: &&Episode| !self.is_source(rule, episode);
        let has_only_its_sources = !prevented.is_empty() && !prevented.iter().chain(&missed).any(is_unseen);
        if !has_only_its_sources {
            prevented.retain(is_unseen);
            missed.retain(is_unseen);
        }
        let precision = share(prevented.len(), prevented.len() + broken.len());
        let recall = share(prevented.len(), prevented.len() + missed.len());
        let (runs, limits) = (self.episodes.len(), self.thresholds);
        let (verdict, reason) = match () {
            () if !broken.is_empty() && precision < limits.precision => {
                (Grade::Fail, format!("precision is below {}", limits.precision))
            }
            () if !missed.is_empty() && recall < limits.recall => {
                (Grade::Fail, format!("recall is below {}", limits.recall))
            }
            () if runs < limits.min_runs => (
                Grade::Inconclusive,
                format!("the history has {}, and {} are needed", count(runs, "run"), limits.min_runs),
            ),
            () if prevented.is_empty() => {
                (Grade::Inconclusive, "it matches no failure in the history".to_owned())
            }
            () if self.episodes.iter().all(|episode| episode.failed) => {
                (Grade::Inconclusive, "the history has no successful run that it could break".to_owned())
            }
            () => (Grade::Pass, "it meets the thresholds".to_owned()),
        };
        let ids = |episodes: &[&Episode]| {
            episodes.iter().map(|own| self.redactor.redact(&own.id).into_owned()).collect::<Vec<_>>()
        };
        let notes = [(rule.check.is_none(), TEXT_ONLY), (has_only_its_sources, ONLY_ITS_SOURCES)];
        Ok(Replay {
            rule: rule.id.clone(),
            verdict,
            reason,
            failures_prevented: ids(&prevented),
            failures_missed: ids(&missed),
            successes_broken: ids(&broken),
            runs,
            precision: rounded(precision),
            recall: rounded(recall),
            notes: notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect(),
            rests_on_untrusted_runs,
        })
    }
}

impl Grade {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Fail => "fail",
            Self::Inconclusive => "inconclusive",
            Self::Pass => "pass",
        }
    }
}

impl Replay {
    /// Whether no failure was left to test it on, besides those that it was learned from.
    pub(super) fn is_untested(&self) -> bool {
        self.notes.contains(&ONLY_ITS_SOURCES)
    }

    /// The chance that the next run it stops would have failed, by Laplace's rule: three failures and no harm give 0.8.
    pub(crate) fn confidence(&self) -> f64 {
        let prevented = if self.is_untested() { 0 } else { self.failures_prevented.len() };
        rounded(share(prevented + 1, prevented + self.successes_broken.len() + 2))
    }

    pub(crate) fn evidence(&self) -> Evidence {
        let some = |ids: &[String]| ids.iter().take(MAX_LISTED).cloned().collect();
        Evidence {
            failures_prevented: some(&self.failures_prevented),
            successes_broken: some(&self.successes_broken),
            precision: self.precision,
            recall: self.recall,
            ..Evidence::default()
        }
    }

    pub(crate) fn summary(&self) -> String {
        let verb = if self.notes.contains(&TEXT_ONLY) { ["matched"; 2] } else { ["prevented", "broken"] };
        let [prevented, broken] = verb;
        let reason = if self.verdict == Grade::Pass { String::new() } else { format!(" ({})", self.reason) };
        let notes: String = self.notes.iter().map(|note| format!("; {note}")).collect();
        let figures = if self.is_untested() {
            String::new()
        } else {
            format!(", precision {:.2}, recall {:.2}", self.precision, self.recall)
        };
        // After "pass:", a count would be redacted as a password.
        format!(
            "{}{reason}; {} {prevented}, {} {broken}{figures}{notes}",
            self.verdict.as_str(),
            count(self.failures_prevented.len(), "failure"),
            count(self.successes_broken.len(), "success"),
        )
    }
}
