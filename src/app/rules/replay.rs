//! Tests a rule against history. Nothing is run again: the policy evaluator is shown the recorded calls.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use serde::Serialize;

pub(crate) use super::matcher::RuleMatcher;
use super::{cluster::clusters, labelled_run::LabelledRun, operation::Operation, share};
use crate::{
    policy::standing::file::{Evidence, Rule},
    redact::Redactor,
    types::{ConfigError, text::counted},
};

pub(crate) const TEXT_ONLY: &str = "trigger tested, directive not";
const ONLY_ITS_SOURCES: &str = "tested only on the runs it came from";
const RUNS_WORTH_A_THREAD: usize = 64;
/// How many run ids a rule's file lists.
pub(super) const MAX_LISTED: usize = 20;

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
pub(crate) enum ReplayVerdict {
    Fail,
    Inconclusive,
    Pass,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Replay {
    pub rule: String,
    pub verdict: ReplayVerdict,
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
    pub labelled_runs: Vec<LabelledRun>,
    pub thresholds: Thresholds,
    pub redactor: Redactor,
    /// For each class, the ids of the failures of each of its causes.
    causes: BTreeMap<String, Vec<BTreeSet<String>>>,
    /// The places of the runs that have each operation.
    by_operation: BTreeMap<Operation, Vec<usize>>,
}

fn rounded(number: f64) -> f64 {
    (number * 100.0).round() / 100.0
}

impl History {
    pub(crate) fn new(labelled_runs: Vec<LabelledRun>, thresholds: Thresholds, redactor: Redactor) -> Self {
        let mut causes = BTreeMap::<_, Vec<_>>::new();
        let mut by_operation = BTreeMap::<_, Vec<_>>::new();
        for cluster in clusters(&labelled_runs, &redactor) {
            causes
                .entry(cluster.class)
                .or_default()
                .push(cluster.failures.iter().map(|failure| failure.id.clone()).collect());
        }
        for (at, labelled_run) in labelled_runs.iter().enumerate() {
            for operation in
                labelled_run.steps.iter().flat_map(|step| &step.operations).collect::<BTreeSet<_>>()
            {
                by_operation.entry(operation.clone()).or_default().push(at);
            }
        }
        Self { labelled_runs, thresholds, redactor, causes, by_operation }
    }

    /// The runs that have this operation, or with none, all of them.
    pub(super) fn runs_with(&self, operation: Option<&Operation>) -> Vec<&LabelledRun> {
        let Some(operation) = operation else { return self.labelled_runs.iter().collect() };
        self.by_operation
            .get(operation)
            .into_iter()
            .flatten()
            .filter_map(|at| self.labelled_runs.get(*at))
            .collect()
    }

    /// Whether a rule was learned from this run.
    pub(super) fn is_source(&self, rule: &Rule, labelled_run: &LabelledRun) -> bool {
        let id = self.redactor.redact(&labelled_run.id);
        let origin = &rule.provenance;
        origin.source_trajectory == id || origin.sources.iter().any(|source| *source == id)
    }

    /// A test of whether a failure is one that the rule is meant for.
    ///
    /// The failure must be of the rule's class. If the class has several causes, it must have one that the
    /// rule came from.
    pub(crate) fn concerns<'a>(&'a self, rule: &'a Rule) -> impl Fn(&LabelledRun) -> bool + 'a {
        let of_its_class = rule.taxonomy.iter().filter_map(|class| self.causes.get(class)).flatten();
        let (its_causes, others): (Vec<_>, Vec<_>) =
            of_its_class.partition(|ids| rule.provenance.sources.iter().any(|id| ids.contains(id)));
        let causes = if its_causes.is_empty() { others } else { its_causes };
        move |labelled_run| match &labelled_run.ending.rule {
            Some(meant) => *meant == rule.id,
            None => causes.iter().any(|ids| ids.contains(&labelled_run.id)),
        }
    }

    pub(crate) fn replay(&self, rule: &Rule) -> Result<Replay, ConfigError> {
        self.replay_on(rule, &self.runs_with(None))
    }

    /// `runs` must have every run that the rule can reach.
    pub(super) fn replay_on(&self, rule: &Rule, runs: &[&LabelledRun]) -> Result<Replay, ConfigError> {
        let matcher = RuleMatcher::new(rule)?;
        let concerns = self.concerns(rule);
        let (reached, mut missed): (Vec<&LabelledRun>, Vec<&LabelledRun>) = runs
            .par_iter()
            .with_min_len(RUNS_WORTH_A_THREAD)
            .partition(|labelled_run| matcher.reaches(labelled_run));
        let (mut prevented, broken): (Vec<&LabelledRun>, Vec<&LabelledRun>) =
            reached.iter().partition(|labelled_run| labelled_run.failed);
        missed.retain(|labelled_run| labelled_run.failed && concerns(labelled_run));
        let rests_on_untrusted_runs = prevented.iter().any(|labelled_run| labelled_run.is_untrusted);
        // A rule is bound to stop the failures that it was learned from, so only the others test it.
        let is_unseen = |labelled_run: &&LabelledRun| !self.is_source(rule, labelled_run);
        let has_only_its_sources = !prevented.is_empty() && !prevented.iter().chain(&missed).any(is_unseen);
        if !has_only_its_sources {
            prevented.retain(is_unseen);
            missed.retain(is_unseen);
        }
        let precision = share(prevented.len(), prevented.len() + broken.len());
        let recall = share(prevented.len(), prevented.len() + missed.len());
        let runs = self.labelled_runs.len();
        let limits = self.thresholds;
        let (verdict, reason) = if !broken.is_empty() && precision < limits.precision {
            (ReplayVerdict::Fail, format!("precision is below {}", limits.precision))
        } else if !missed.is_empty() && recall < limits.recall {
            (ReplayVerdict::Fail, format!("recall is below {}", limits.recall))
        } else if runs < limits.min_runs {
            let reason =
                format!("the history has {}, and {} are needed", counted(runs, "run"), limits.min_runs);
            (ReplayVerdict::Inconclusive, reason)
        } else if prevented.is_empty() {
            (ReplayVerdict::Inconclusive, "the rule matches no failure in the history".to_owned())
        } else if self.labelled_runs.iter().all(|labelled_run| labelled_run.failed) {
            (
                ReplayVerdict::Inconclusive,
                "the history has no successful run that the rule could break".to_owned(),
            )
        } else {
            (ReplayVerdict::Pass, "the rule meets the thresholds".to_owned())
        };
        let ids = |labelled_runs: &[&LabelledRun]| {
            labelled_runs
                .iter()
                .map(|labelled_run| self.redactor.redact(&labelled_run.id).into_owned())
                .collect::<Vec<_>>()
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

impl ReplayVerdict {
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

    /// The chance that the next run it stops would have failed, by Laplace's rule: three failures and no harm
    /// give 0.8.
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
        let [prevented, broken] =
            if self.notes.contains(&TEXT_ONLY) { ["matched"; 2] } else { ["prevented", "broken"] };
        let reason =
            if self.verdict == ReplayVerdict::Pass { String::new() } else { format!(" ({})", self.reason) };
        let notes: String = self.notes.iter().map(|note| format!("; {note}")).collect();
        let figures = if self.is_untested() {
            String::new()
        } else {
            format!(", precision {:.2}, recall {:.2}", self.precision, self.recall)
        };
        // The separator is a semicolon, because the redactor would take what follows "pass:" for a password.
        format!(
            "{}{reason}; {} {prevented}, {} {broken}{figures}{notes}",
            self.verdict.as_str(),
            counted(self.failures_prevented.len(), "failure"),
            counted(self.successes_broken.len(), "success"),
        )
    }
}
