//! Tests a rule against history. Nothing is run again: the policy evaluator is shown the recorded calls.

use std::collections::BTreeSet;

use rayon::prelude::*;
use serde::Serialize;

use super::{
    cluster::clusters,
    count,
    episode::{Episode, Step},
};
use crate::{
    action::Timeline,
    engine::Occasion,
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
    /// Each cause's class, and the ids of its failures.
    causes: Vec<(String, BTreeSet<String>)>,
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
        let occasion = Occasion { caller: episode.caller.as_ref(), now: episode.time() };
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
                        (is_own && is_judged && stops(&occasion.of_call(past, &history))).then_some(at),
                    );
                    history.push(past.clone());
                }
                Event::Assistant(text) if is_own && *stage == Stage::Reply && !text.trim().is_empty() => {
                    let own = episode.unbacked.iter().filter(|(event, _)| *event == at);
                    let findings: &[Code] = &own.map(|(_, code)| *code).collect::<Vec<_>>();
                    stopped.extend(stops(&occasion.of_reply(text, findings, &history)).then_some(at));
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
        let ids = |failures: Vec<&Episode>| failures.into_iter().map(|own| own.id.clone()).collect();
        let causes =
            clusters(&episodes, &redactor).into_iter().map(|own| (own.class, ids(own.failures))).collect();
        Self { episodes, thresholds, redactor, causes }
    }

    /// A test of whether a failure is one that the rule is meant for: of its class, and if the class has several
    /// causes, of one that the rule came from.
    pub(crate) fn concerns<'a>(&'a self, rule: &'a Rule) -> impl Fn(&Episode) -> bool + 'a {
        let of_its_class =
            self.causes.iter().filter(|(class, _)| Some(class) == rule.taxonomy.as_ref()).map(|(_, ids)| ids);
        let (own, others): (Vec<_>, Vec<_>) =
            of_its_class.partition(|ids| rule.provenance.sources.iter().any(|id| ids.contains(id)));
        let causes = if own.is_empty() { others } else { own };
        move |episode| match &episode.ending.rule {
            Some(meant) => *meant == rule.id,
            None => causes.iter().any(|ids| ids.contains(&episode.id)),
        }
    }

    pub(crate) fn replay(&self, rule: &Rule) -> Result<Replay, ConfigError> {
        let overlay = Overlay::new(rule)?;
        let (reached, untouched): (Vec<&Episode>, Vec<&Episode>) =
            self.episodes.par_iter().partition(|episode| overlay.reaches(episode));
        let (prevented, broken): (Vec<&Episode>, Vec<&Episode>) =
            reached.iter().partition(|episode| episode.failed);
        let concerns = self.concerns(rule);
        let missed: Vec<&Episode> = untouched.into_iter().filter(|own| own.failed && concerns(own)).collect();
        let precision = share(prevented.len(), reached.len());
        let recall = share(prevented.len(), prevented.len() + missed.len());
        let (runs, limits) = (self.episodes.len(), self.thresholds);
        let (verdict, reason) = match () {
            () if !reached.is_empty() && precision < limits.precision => {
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
        let (failures_prevented, origin) = (ids(&prevented), &rule.provenance);
        // A long list of sources is cut, so a run from before the extraction counts as one too.
        let is_source = |(id, episode): (&String, &&Episode)| {
            let is_older = || {
                origin
                    .extract_timestamp
                    .parse()
                    .is_ok_and(|at: jiff::Timestamp| episode.run.started.is_none_or(|own| own <= at))
            };
            origin.sources.contains(id)
                || origin.source_trajectory == *id
                || origin.sources.len() >= MAX_LISTED && is_older()
        };
        let notes = [
            (rule.check.is_none(), TEXT_ONLY),
            (
                !prevented.is_empty() && failures_prevented.iter().zip(&prevented).all(is_source),
                ONLY_ITS_SOURCES,
            ),
        ];
        Ok(Replay {
            rule: rule.id.clone(),
            verdict,
            reason,
            failures_prevented,
            failures_missed: ids(&missed),
            successes_broken: ids(&broken),
            runs,
            precision: rounded(precision),
            recall: rounded(recall),
            notes: notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect(),
            rests_on_untrusted_runs: prevented.iter().any(|episode| episode.is_untrusted),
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
    /// The chance that the next run it stops would have failed, by Laplace's rule: three failures and no harm give 0.8.
    pub(crate) fn confidence(&self) -> f64 {
        let prevented = self.failures_prevented.len();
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
        format!(
            "{}{reason}: {} {prevented}, {} {broken}, precision {:.2}, recall {:.2}{notes}",
            self.verdict.as_str(),
            count(self.failures_prevented.len(), "failure"),
            count(self.successes_broken.len(), "success"),
            self.precision,
            self.recall
        )
    }
}
