//! Decides whether a candidate becomes active.

use std::collections::BTreeSet;

use super::{
    cluster::{Cluster, clusters},
    contrast, lint, now,
    replay::{History, Replay, ReplayVerdict},
    store::Store,
};
use crate::{
    policy::standing::{
        file::{Rule, RuleStatus},
        words::roots,
    },
    types::{ConfigError, json},
};

/// This many words in a row are a quotation.
const QUOTATION_WORDS: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub(crate) enum Mode {
    /// Promote whatever passes
    Auto,
    /// A person approves every rule
    Human,
    /// A person approves the rules below the confidence cut-off
    #[default]
    Hybrid,
}

pub(crate) struct Promotion<'a> {
    pub mode: Mode,
    pub cutoff: f64,
    pub approver: Option<&'a str>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Outcome {
    Promoted,
    NeedsReview(Vec<String>),
    Rejected(Vec<String>),
}

fn words(text: &str) -> Vec<String> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

/// Whether the rule repeats words from a tool's result, which an attacker may have written.
///
/// It compares the text itself, so editing the rule's provenance does not get around it.
fn quotes_a_result(rule: &Rule, history: &History) -> bool {
    let texts: Vec<_> = [&rule.when.trigger, &rule.then.directive]
        .into_iter()
        .chain(&rule.then.because)
        .map(|text| words(text))
        .collect();
    let length = texts.get(1).map_or(QUOTATION_WORDS, Vec::len).clamp(3, QUOTATION_WORDS);
    let phrases: BTreeSet<&[String]> = texts.iter().flat_map(|text| text.windows(length)).collect();
    let results = history
        .labelled_runs
        .iter()
        .flat_map(|labelled_run| &labelled_run.steps)
        .flat_map(|step| json::strings(step.interpreted.call.content()));
    results.map(words).any(|result| result.windows(length).any(|phrase| phrases.contains(phrase)))
}

/// The draft with the same check and wording, if [`contrast`] produces one from this history.
///
/// Only then is the directive known to say what the check tests.
fn matching_draft(rule: &Rule, history: &History) -> Option<Rule> {
    let clusters = clusters(&history.labelled_runs, &history.redactor);
    let of_its_class = clusters
        .iter()
        .filter(|cluster| rule.check.is_some() && rule.taxonomy.as_ref() == Some(&cluster.class));
    // A reason is shown to the agent too, and only its count may have changed.
    let reason = |rule: &Rule| rule.then.because.as_ref().map(|because| roots(because));
    let wording = |rule: &Rule| {
        (rule.check.clone(), rule.when.trigger.clone(), rule.then.directive.clone(), reason(rule))
    };
    let drafts = |cluster: &Cluster<'_>| {
        let sources: Vec<_> =
            cluster.failures.iter().copied().filter(|failure| history.is_source(rule, failure)).collect();
        contrast::drafts(cluster, &if sources.is_empty() { cluster.examples() } else { sources }, history)
    };
    of_its_class.flat_map(drafts).find(|draft| wording(draft) == wording(rule))
}

impl Promotion<'_> {
    /// Why a person has to read the rule, if one does.
    fn review_reasons(&self, rule: &Rule, replay: &Replay, history: &History) -> Vec<String> {
        let confidence = replay.confidence();
        let matching_draft = matching_draft(rule, history);
        let mut review_reasons = Vec::new();
        if self.mode == Mode::Human {
            review_reasons.push("the mode is `human`".to_owned());
        }
        if self.mode == Mode::Hybrid && confidence < self.cutoff {
            review_reasons.push(format!("the rule's confidence of {confidence} is below {}", self.cutoff));
        }
        if replay.is_untested() {
            review_reasons
                .push("no failure is left to test the rule on, besides those that it came from".to_owned());
        }
        if matching_draft.is_none() {
            review_reasons.push("replay cannot show that the directive is right".to_owned());
        }
        review_reasons.extend(
            rule.provenance
                .needs_review
                .clone()
                .or(matching_draft.and_then(|draft| draft.provenance.needs_review)),
        );
        if replay.rests_on_untrusted_runs {
            review_reasons.push("the replay rests on a reported or suspect run".to_owned());
        }
        if quotes_a_result(rule, history) {
            review_reasons.push("the rule's text is found in a tool's result".to_owned());
        }
        if !rule.supersedes.is_empty() {
            review_reasons.push(format!("the rule would replace {}", rule.supersedes.join(" and ")));
        }
        review_reasons
    }

    /// Promotes the rule if it may be. An approver can accept a rule that needs review, but not one that
    /// fails replay or lint.
    pub(crate) fn run(
        &self,
        store: &mut Store,
        id: &str,
        history: &History,
    ) -> Result<(Outcome, Option<Replay>), ConfigError> {
        let mut rule = store.get(id)?.clone();
        if rule.status != RuleStatus::Candidate {
            return Err(ConfigError::new(
                format!("rule `{}`", rule.id),
                format!("the rule is {}, not a candidate, so it cannot be promoted", rule.status.as_str()),
            ));
        }
        let mut faults: Vec<String> = lint::check_with_others(&rule, store.rules(), &history.redactor)
            .iter()
            .map(ToString::to_string)
            .collect();
        let replay = history.replay(&rule).ok();
        if let Some(replay) = &replay
            && replay.verdict != ReplayVerdict::Pass
        {
            faults.push(format!("replay: {}", replay.reason));
        }
        let passed = match &replay {
            Some(passed) if faults.is_empty() => passed,
            _ => return Ok((Outcome::Rejected(faults), replay)),
        };
        let review_reasons = self.review_reasons(&rule, passed, history);
        if self.approver.is_none() && !review_reasons.is_empty() {
            return Ok((Outcome::NeedsReview(review_reasons), replay));
        }
        rule.status = RuleStatus::Active;
        rule.promoted_at = Some(now());
        rule.confidence = passed.confidence();
        rule.provenance.replay_evidence = Some(passed.evidence());
        rule.provenance.approved_by = self.approver.map(str::to_owned);
        let mode = if self.approver.is_some() { Mode::Human } else { self.mode };
        rule.provenance.promotion_mode = Some(format!("{mode:?}").to_lowercase());
        let replaced =
            rule.supersedes.iter().map(|id| store.get(id).cloned()).collect::<Result<Vec<_>, _>>()?;
        // The new rule is in force before the old ones go.
        store.save(rule.clone(), "promoted")?;
        for old in replaced {
            store.save(
                Rule { status: RuleStatus::Superseded, superseded_by: Some(rule.id.clone()), ..old },
                "superseded",
            )?;
        }
        Ok((Outcome::Promoted, replay))
    }
}
