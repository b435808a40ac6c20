//! Decides whether a candidate becomes active.

use std::collections::BTreeSet;

use super::{
    cluster::{Cluster, clusters},
    contrast, lint, now,
    replay::{Grade, History, Replay},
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
const QUOTATION: usize = 5;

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

/// It goes by the text itself, so that editing a rule's provenance does not get around it.
fn quotes_a_result(rule: &Rule, history: &History) -> bool {
    let texts: Vec<_> = [&rule.when.trigger, &rule.then.directive]
        .into_iter()
        .chain(&rule.then.because)
        .map(|text| words(text))
        .collect();
    let length = texts.get(1).map_or(QUOTATION, Vec::len).clamp(3, QUOTATION);
    let phrases: BTreeSet<&[String]> = texts.iter().flat_map(|text| text.windows(length)).collect();
    let results = history
        .episodes
        .iter()
        .flat_map(|episode| &episode.steps)
        .flat_map(|step| json::strings(step.past.call.content()));
    results.map(words).any(|result| result.windows(length).any(|phrase| phrases.contains(phrase)))
}

/// The draft that contrast makes of this history with the same check and wording. Only then is the directive
/// known to say what the check tests.
fn derived(rule: &Rule, history: &History) -> Option<Rule> {
    let clusters = clusters(&history.episodes, &history.redactor);
    let own = clusters
        .iter()
        .filter(|cluster| rule.check.is_some() && rule.taxonomy.as_ref() == Some(&cluster.class));
    // A reason is shown to the agent too, and only its count may have changed.
    let reason = |rule: &Rule| rule.then.because.as_ref().map(|because| roots(because));
    let wording = |rule: &Rule| {
        (rule.check.clone(), rule.when.trigger.clone(), rule.then.directive.clone(), reason(rule))
    };
    let drafts = |cluster: &Cluster<'_>| {
        let sources: Vec<_> =
            cluster.failures.iter().copied().filter(|own| history.is_source(rule, own)).collect();
        contrast::drafts(cluster, &if sources.is_empty() { cluster.examples() } else { sources }, history)
    };
    own.flat_map(drafts).find(|draft| wording(draft) == wording(rule))
}

impl Promotion<'_> {
    /// Why a person has to read the rule, if one does.
    fn doubts(&self, rule: &Rule, replay: &Replay, history: &History) -> Vec<String> {
        let confidence = replay.confidence();
        let derived = derived(rule, history);
        let doubts = [
            (self.mode == Mode::Human).then(|| "the mode is `human`".to_owned()),
            (self.mode == Mode::Hybrid && confidence < self.cutoff)
                .then(|| format!("its confidence of {confidence} is below {}", self.cutoff)),
            replay
                .is_untested()
                .then(|| "no failure is left to test it on, besides those that it came from".to_owned()),
            derived.is_none().then(|| "replay cannot show that its directive is right".to_owned()),
            rule.provenance.needs_review.clone().or(derived.and_then(|own| own.provenance.needs_review)),
            replay
                .rests_on_untrusted_runs
                .then(|| "its replay rests on a reported or suspect run".to_owned()),
            quotes_a_result(rule, history).then(|| "its text is found in a tool's result".to_owned()),
            (!rule.supersedes.is_empty())
                .then(|| format!("it would replace {}", rule.supersedes.join(" and "))),
        ];
        doubts.into_iter().flatten().collect()
    }

    /// An approval settles doubts. It does not stand in for a replay pass or a clean lint.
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
                format!("it is {}, not a candidate", rule.status.as_str()),
            ));
        }
        let mut faults: Vec<String> =
            lint::among(&rule, store.rules(), &history.redactor).iter().map(ToString::to_string).collect();
        let replay = history.replay(&rule).ok();
        faults.extend(
            replay
                .iter()
                .filter(|own| own.verdict != Grade::Pass)
                .map(|own| format!("replay: {}", own.reason)),
        );
        let Some(passed) = replay.as_ref().filter(|_| faults.is_empty()) else {
            return Ok((Outcome::Rejected(faults), replay));
        };
        let doubts = self.doubts(&rule, passed, history);
        if self.approver.is_none() && !doubts.is_empty() {
            return Ok((Outcome::NeedsReview(doubts), replay));
        }
        (rule.status, rule.promoted_at, rule.confidence) =
            (RuleStatus::Active, Some(now()), passed.confidence());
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
