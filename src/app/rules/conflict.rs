//! Finds duplicate, overlapping and contradictory rules, and merges two rules into one.

use std::collections::BTreeSet;

use super::{directive::clauses, draft};
use crate::{
    lexicon::terms::Term,
    policy::standing::{
        file::{Check, Rule},
        words::roots,
    },
};

/// The share of their words that two texts have in common when they say the same, and when they are close.
const SAME: f64 = 0.75;
const CLOSE: f64 = 0.4;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Relation {
    Duplicate,
    Contradiction,
    Overlap,
}

fn similarity(a: &BTreeSet<Term>, b: &BTreeSet<Term>) -> f64 {
    a.intersection(b).count() as f64 / a.union(b).count().max(1) as f64
}

/// Whether `a` forbids what `b` asks for.
fn forbids(a: &Rule, b: &Rule) -> bool {
    // Both rules may mention these words without disagreeing.
    let neutral_words = &roots(&a.when.trigger) | &roots("always first pass set");
    for (_, forbidden) in clauses(&a.then.directive) {
        let forbidden_code = code_spans(forbidden);
        let mut forbidden_words = roots(forbidden);
        if !forbidden_words.is_subset(&neutral_words) {
            forbidden_words = &forbidden_words - &neutral_words;
        }
        for (wanted, _) in clauses(&b.then.directive) {
            let wants_the_code = !forbidden_code.is_empty() && code_spans(wanted) == forbidden_code;
            let wants_the_words = !forbidden_words.is_empty() && forbidden_words.is_subset(&roots(wanted));
            if wants_the_code || wants_the_words {
                return true;
            }
        }
    }
    false
}

/// The texts between backticks.
fn code_spans(clause: &str) -> BTreeSet<&str> {
    clause.split('`').skip(1).step_by(2).collect()
}

pub(crate) fn relation(a: &Rule, b: &Rule) -> Option<Relation> {
    let condition = |rule: &Rule| {
        rule.check.as_ref().map(|check| (check.when, check.condition.replace(char::is_whitespace, "")))
    };
    let conditions = condition(a).zip(condition(b));
    if conditions.as_ref().is_some_and(|(a, b)| a == b) {
        return Some(Relation::Duplicate);
    }
    let one = roots(&a.when.trigger);
    let other = roots(&b.when.trigger);
    let trigger_similarity = similarity(&one, &other);
    let is_narrower = one.is_subset(&other) || other.is_subset(&one);
    let directive_similarity = similarity(&roots(&a.then.directive), &roots(&b.then.directive));
    if (trigger_similarity >= SAME || is_narrower) && (forbids(a, b) || forbids(b, a)) {
        return Some(Relation::Contradiction);
    }
    // Two different checks are both enforced, however alike their wording is.
    if trigger_similarity < SAME || conditions.is_some() {
        return None;
    }
    if directive_similarity >= SAME {
        return Some(Relation::Duplicate);
    }
    (directive_similarity >= CLOSE).then_some(Relation::Overlap)
}

/// A candidate that asks for all that the two do, and stops whatever either stops.
pub(crate) fn merged(a: &Rule, b: &Rule) -> Result<Rule, String> {
    let relation = relation(a, b);
    if a.id == b.id {
        return Err("name two different rules".to_owned());
    }
    if relation == Some(Relation::Contradiction) {
        return Err(format!("{} and {} contradict each other; retire one", a.id, b.id));
    }
    let first = &a.then.directive;
    let second = &b.then.directive;
    let directive = match relation {
        Some(Relation::Duplicate) => std::cmp::max_by_key(first, second, |text| text.len()).clone(),
        _ => format!("{}. {second}", first.trim_end_matches('.')),
    };
    let one = &a.when.trigger;
    let other = &b.when.trigger;
    let trigger = if roots(one).is_subset(&roots(other)) {
        one.clone()
    } else if roots(other).is_subset(&roots(one)) {
        other.clone()
    } else {
        format!("{one} or {other}")
    };
    let mut rule = draft(trigger, directive, "merge");
    rule.check = match (a.check.clone(), b.check.clone()) {
        (Some(one), Some(other)) if one.when != other.when => {
            return Err(format!(
                "the checks of {} and {} run at different stages; keep both rules",
                a.id, b.id
            ));
        }
        (Some(one), Some(other)) => Some(Check {
            condition: if one.condition == other.condition {
                one.condition
            } else {
                format!("({}) || ({})", one.condition, other.condition)
            },
            effect: one.effect.max(other.effect),
            when: one.when,
        }),
        (one, other) => one.or(other),
    };
    let union = |one: &[String], other: &[String]| {
        one.iter().chain(other).cloned().collect::<BTreeSet<_>>().into_iter().collect()
    };
    rule.when.context = a.when.context.iter().filter(|item| b.when.context.contains(item)).cloned().collect();
    rule.then.because = a.then.because.clone().or(b.then.because.clone());
    rule.tags = union(&a.tags, &b.tags);
    rule.provenance.sources = union(&a.provenance.sources, &b.provenance.sources);
    rule.taxonomy = a.taxonomy.clone().or(b.taxonomy.clone());
    rule.confidence = a.confidence.min(b.confidence);
    rule.supersedes = vec![a.id.clone(), b.id.clone()];
    Ok(rule)
}
