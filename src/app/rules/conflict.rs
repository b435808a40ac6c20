//! How two rules stand to each other, and how to make one of them.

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

fn likeness(a: &BTreeSet<Term>, b: &BTreeSet<Term>) -> f64 {
    a.intersection(b).count() as f64 / a.union(b).count().max(1) as f64
}

/// Whether `a` forbids what `b` asks for.
fn forbids(a: &Rule, b: &Rule) -> bool {
    let setting = &roots(&a.when.trigger) | &roots("always first pass set");
    let forbidden = clauses(&a.then.directive).map(|(_, forbidden)| roots(forbidden));
    let mut forbidden =
        forbidden.map(|all| Some(&all - &setting).filter(|rest| !rest.is_empty()).unwrap_or(all));
    let code =
        |clause: &str| clause.split('`').skip(1).step_by(2).map(str::to_owned).collect::<BTreeSet<_>>();
    let is_asked_for = |clause: &str| {
        !code(clause).is_empty() && clauses(&b.then.directive).any(|(wanted, _)| code(wanted) == code(clause))
    };
    clauses(&a.then.directive).any(|(_, forbidden)| is_asked_for(forbidden))
        || forbidden.any(|own| {
            !own.is_empty() && clauses(&b.then.directive).any(|(wanted, _)| own.is_subset(&roots(wanted)))
        })
}

pub(crate) fn relation(a: &Rule, b: &Rule) -> Option<Relation> {
    let condition = |rule: &Rule| {
        rule.check.as_ref().map(|check| (check.when, check.condition.replace(char::is_whitespace, "")))
    };
    let conditions = condition(a).zip(condition(b));
    if conditions.as_ref().is_some_and(|(a, b)| a == b) {
        return Some(Relation::Duplicate);
    }
    let (one, other) = (roots(&a.when.trigger), roots(&b.when.trigger));
    let (triggers, is_narrower) = (likeness(&one, &other), one.is_subset(&other) || other.is_subset(&one));
    let directives = likeness(&roots(&a.then.directive), &roots(&b.then.directive));
    match () {
        () if (triggers >= SAME || is_narrower) && (forbids(a, b) || forbids(b, a)) => {
            Some(Relation::Contradiction)
        }
        () if triggers < SAME => None,
        // Two different checks both hold, however alike their wording.
        () if conditions.is_some() => None,
        () if directives >= SAME => Some(Relation::Duplicate),
        () => (directives >= CLOSE).then_some(Relation::Overlap),
    }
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
    let (first, second) = (&a.then.directive, &b.then.directive);
    let directive = match relation {
        Some(Relation::Duplicate) => std::cmp::max_by_key(first, second, |text| text.len()).clone(),
        _ => format!("{}. {second}", first.trim_end_matches('.')),
    };
    let (one, other) = (&a.when.trigger, &b.when.trigger);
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
            return Err("their checks run at different stages".to_owned());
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
    let both = |one: &[String], other: &[String]| {
        one.iter().chain(other).cloned().collect::<BTreeSet<_>>().into_iter().collect()
    };
    rule.when.context = a.when.context.iter().filter(|item| b.when.context.contains(item)).cloned().collect();
    rule.then.because = a.then.because.clone().or(b.then.because.clone());
    (rule.tags, rule.provenance.sources) =
        (both(&a.tags, &b.tags), both(&a.provenance.sources, &b.provenance.sources));
    (rule.taxonomy, rule.confidence) =
        (a.taxonomy.clone().or(b.taxonomy.clone()), a.confidence.min(b.confidence));
    rule.supersedes = vec![a.id.clone(), b.id.clone()];
    Ok(rule)
}
