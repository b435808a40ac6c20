//! The calls that went wrong and those that went well, side by side.

use std::collections::BTreeMap;

use crate::{
    app::rules::{
        cluster::Cluster,
        count, draft,
        episode::{Episode, Step},
        operation::Operation,
    },
    policy::{
        Stage,
        standing::file::{Check, Restraint, Rule},
    },
    redact::Redactor,
};

pub(super) const BY: &str = "contrast";
pub(super) const MAX_DRAFTS_OF_A_SORT: usize = 4;
pub(super) const GETS_PAST_A_REFUSAL: &str = "it is a way past a refusal";

/// One call, with the calls before and after it.
#[derive(Clone, Copy)]
pub(super) struct Attempt<'a> {
    pub before: &'a [Step],
    pub step: &'a Step,
    pub after: &'a [Step],
}

pub(super) struct Contrast<'a> {
    pub operation: &'a Operation,
    pub cluster: &'a Cluster<'a>,
    pub redactor: &'a Redactor,
    pub bad: Vec<Attempt<'a>>,
    pub good: Vec<Attempt<'a>>,
    /// The calls of this operation that failed, also in runs that ended well.
    pub errors: Vec<Attempt<'a>>,
}

pub(super) fn attempt(episode: &Episode, at: usize) -> Option<Attempt<'_>> {
    let (before, rest) = episode.steps.split_at_checked(at)?;
    rest.split_first().map(|(step, after)| Attempt { before, step, after })
}

pub(super) fn checked(mut rule: Rule, when: Stage, condition: String, because: String) -> Rule {
    rule.check = Some(Check { when, condition, effect: Restraint::Deny });
    rule.then.because = Some(because);
    rule
}

/// The most frequent first.
pub(super) fn commonest<T: Ord>(items: impl Iterator<Item = T>) -> Vec<(T, usize)> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_insert(0) += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts
}

impl Contrast<'_> {
    pub(super) fn rule(&self, directive: String, condition: &str) -> Rule {
        let because = format!("{} went wrong otherwise", count(self.bad.len(), "earlier run"));
        let condition = format!("{}{condition}", self.operation.is_current());
        checked(draft(self.operation.doing(), directive, BY), Stage::Before, condition, because)
    }
}
