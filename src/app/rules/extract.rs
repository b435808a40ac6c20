//! Replays every draft for a cluster and ranks them. The best becomes the candidate rule.

use std::cmp::Reverse;

use super::{
    cluster::{Cause, Cluster},
    contrast, lint,
    replay::{History, Replay, ReplayVerdict},
};
use crate::{
    lexicon::terms,
    policy::standing::{file::Rule, words},
};

/// A draft, with how it did in replay.
pub(crate) struct RankedDraft {
    pub rule: Rule,
    pub replay: Replay,
}

/// The drafts that can be tested, the best first. `model_drafts` are ranked with our own.
pub(crate) fn rank_drafts(
    cluster: &Cluster<'_>,
    model_drafts: Vec<Rule>,
    history: &History,
) -> Vec<RankedDraft> {
    let mut drafts: Vec<RankedDraft> = Vec::new();
    let runs = history.runs_with(cluster.operation());
    let contrast_drafts =
        contrast::drafts(cluster, &cluster.examples(), history).into_iter().map(|rule| (rule, true));
    for (mut rule, is_about_the_operation) in
        contrast_drafts.chain(model_drafts.into_iter().map(|rule| (rule, false)))
    {
        add_provenance_and_tags(&mut rule, cluster, history);
        // A condition would stop working if it were redacted, so a draft that holds a secret is dropped.
        let text = serde_json::json!([rule.when, rule.then, rule.check]).to_string();
        let is_clean = history.redactor.redact(&text) == text && rule.validate("").is_ok();
        let is_new =
            drafts.iter().all(|other| (&other.rule.then, &other.rule.check) != (&rule.then, &rule.check));
        if !is_clean || !is_new {
            continue;
        }
        let replay =
            if is_about_the_operation { history.replay_on(&rule, &runs) } else { history.replay(&rule) };
        let Ok(replay) = replay else { continue };
        rule.confidence = replay.confidence();
        rule.provenance.replay_evidence = Some(replay.evidence());
        drafts.push(RankedDraft { rule, replay });
    }
    drafts.sort_by_cached_key(|RankedDraft { rule, replay }| {
        let score = replay.precision * replay.recall / (replay.precision + replay.recall).max(f64::EPSILON);
        let is_enforceable = rule.check.is_some() && replay.verdict == ReplayVerdict::Pass;
        Reverse((
            lint::check_wording(rule, &history.redactor).is_empty(),
            replay.verdict,
            is_enforceable,
            // An argument that the error names ranks above one that merely correlates with it.
            rule.provenance.needs_review.as_deref() != Some(contrast::MAY_BE_CHANCE),
            (score * 1e3) as u32,
        ))
    });
    for (draft, rank) in drafts.iter_mut().zip(1..) {
        draft.rule.provenance.draft_tournament_rank = Some(rank);
    }
    drafts
}

fn add_provenance_and_tags(rule: &mut Rule, cluster: &Cluster<'_>, history: &History) {
    let ids = cluster.examples().into_iter().map(|example| history.redactor.redact(&example.id).into_owned());
    rule.provenance.sources = ids.collect();
    rule.provenance.source_trajectory = rule.provenance.sources.first().cloned().unwrap_or_default();
    if cluster.failures.iter().any(|failure| failure.is_untrusted) {
        rule.provenance.needs_review = Some("it comes from a reported or suspect run".to_owned());
    }
    rule.taxonomy = Some(cluster.class.clone());
    let Some(operation) = cluster.operation() else {
        rule.tags = Vec::from_iter((cluster.cause != Cause::Unexplained).then(|| "claims".to_owned()));
        return;
    };
    rule.tags = terms::name_words(operation.name())
        .into_iter()
        .filter(|word| !words::roots(word).is_empty())
        .collect();
    // The context is the words of the tool's name that users say when they ask for it. Nothing else that they
    // said goes into the rule.
    let is_asked_for = |word: &&String| {
        let asks = cluster
            .failures
            .iter()
            .map(|failure| words::roots(failure.request_before(failure.run.events.len())));
        asks.filter(|request| request.is_superset(&words::roots(word))).count() * 2 > cluster.failures.len()
    };
    if rule.when.context.is_empty() {
        rule.when.context = rule.tags.iter().filter(is_asked_for).cloned().collect();
    }
}
