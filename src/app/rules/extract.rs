//! The tournament: every draft for a cluster is replayed, and the best becomes its candidate.

use std::cmp::Reverse;

use super::{
    cluster::{Cause, Cluster},
    contrast, lint,
    replay::{Grade, History, Replay},
};
use crate::{
    lexicon::terms,
    policy::standing::{file::Rule, words},
};

pub(crate) struct Entrant {
    pub rule: Rule,
    pub replay: Replay,
}

/// The drafts that can be tested, the best first. `more` are a model's.
pub(crate) fn compete(cluster: &Cluster<'_>, more: Vec<Rule>, history: &History) -> Vec<Entrant> {
    let mut entrants: Vec<Entrant> = Vec::new();
    let runs = history.runs_with(cluster.operation());
    let own = contrast::drafts(cluster, &cluster.examples(), history).into_iter().map(|rule| (rule, true));
    for (mut rule, is_about_the_operation) in own.chain(more.into_iter().map(|rule| (rule, false))) {
        describe(&mut rule, cluster, history);
        // A name or a value can be a secret too, and a condition cannot do without it.
        let text = serde_json::json!([rule.when, rule.then, rule.check]).to_string();
        let is_clean = history.redactor.redact(&text) == text && rule.validate("").is_ok();
        let is_new =
            entrants.iter().all(|other| (&other.rule.then, &other.rule.check) != (&rule.then, &rule.check));
        if !is_clean || !is_new {
            continue;
        }
        if let Ok(replay) =
            if is_about_the_operation { history.replay_on(&rule, &runs) } else { history.replay(&rule) }
        {
            (rule.confidence, rule.provenance.replay_evidence) =
                (replay.confidence(), Some(replay.evidence()));
            entrants.push(Entrant { rule, replay });
        }
    }
    entrants.sort_by_cached_key(|Entrant { rule, replay }| {
        let score = replay.precision * replay.recall / (replay.precision + replay.recall).max(f64::EPSILON);
        let is_enforceable = rule.check.is_some() && replay.verdict == Grade::Pass;
        Reverse((
            lint::alone(rule, &history.redactor).is_empty(),
            replay.verdict,
            is_enforceable,
            // What the error points to beats what only goes along with it.
            rule.provenance.needs_review.as_deref() != Some(contrast::MAY_BE_CHANCE),
            (score * 1e3) as u32,
        ))
    });
    entrants
        .iter_mut()
        .zip(1..)
        .for_each(|(entrant, rank)| entrant.rule.provenance.draft_tournament_rank = Some(rank));
    entrants
}

fn describe(rule: &mut Rule, cluster: &Cluster<'_>, history: &History) {
    let ids = cluster.examples().into_iter().map(|own| history.redactor.redact(&own.id).into_owned());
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
    // The words of the tool's name that people use when they ask for it. Their own words stay out of the rule.
    let is_asked_for = |word: &&String| {
        let asks = cluster.failures.iter().map(|own| words::roots(own.request_before(own.run.events.len())));
        asks.filter(|request| request.is_superset(&words::roots(word))).count() * 2 > cluster.failures.len()
    };
    if rule.when.context.is_empty() {
        rule.when.context = rule.tags.iter().filter(is_asked_for).cloned().collect();
    }
}
