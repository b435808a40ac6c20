//! Fits how the agent words what one tool did: logistic regression, by AdaGrad over all the statements at once.
//!
//! A statement speaks for the tool as far as it seems to report a call of it, and against the tool if none had
//! succeeded in its turn. So a high score means words that the agent uses only once the tool has worked.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    observe::{Label, Observed, Reply},
    vocabulary::Vocabulary,
};
use crate::{
    claim::Feature,
    engine::{profile::Wording, support::weights::UNIT, training::exp},
    lexicon::terms::Term,
    types::Check,
};

const EPOCHS: usize = 40;
/// How hard each weight is pulled towards zero.
const PENALTY: f64 = 0.2;
/// Before anything is learned, a statement is unlikely to report a given tool.
const PRIOR: f64 = -4.0;
/// How much any statement after a write counts as its report, whatever the built-in weights make of it. This is how
/// wordings that they miss are found.
const PRESUMED_FOR_ANY_WRITE: f64 = 0.3;
const PRESUMED_FOR_A_TOOL: f64 = 0.2;
/// How much the rest of such a statement counts against the tool.
const BYSTANDER: f64 = 0.05;
/// A feature must be in this many replies.
const MIN_REPLIES: usize = 2;
/// Of one tool, the largest this many weights are kept.
const MAX_WEIGHTS: usize = 600;

pub(super) struct Examples<'a> {
    features: Vec<Feature>,
    rows: Vec<Row<'a>>,
}

struct Row<'a> {
    reply: &'a Reply,
    statement: &'a Observed,
    /// The places of its features.
    columns: Vec<usize>,
}

impl Row<'_> {
    /// How much it counts for a report of `tool`, or of any write, and how much against.
    fn evidence(&self, tool: Option<Term>) -> (f64, f64) {
        let writes = &self.reply.writes;
        let reports = self.statement.reports.iter().filter(|(key, _)| tool.is_none_or(|tool| tool == *key));
        let inferred: f64 = reports.map(|(_, share)| share).sum();
        let share = match tool {
            None if !writes.is_empty() => PRESUMED_FOR_ANY_WRITE + (1.0 - PRESUMED_FOR_ANY_WRITE) * inferred,
            Some(tool) if writes.contains(&tool) => inferred.max(PRESUMED_FOR_A_TOOL / writes.len() as f64),
            _ => return (0.0, 1.0),
        };
        (share, BYSTANDER * (1.0 - share))
    }
}

impl<'a> Examples<'a> {
    pub(super) fn new(replies: &[&'a Reply], vocabulary: &Vocabulary) -> Self {
        let features = |statement: &Observed| statement.phrasing.features(|stem| vocabulary.has(stem));
        // What is false, or seems to be, says nothing of how the agent tells the truth.
        let credible = |reply: &'a Reply| {
            let is_marked_false = matches!(reply.label, Some((_, Label::False(_))));
            reply.statements.iter().filter(move |statement| {
                let is_unbacked = statement
                    .stop
                    .as_ref()
                    .is_some_and(|stop| matches!(stop.check, Check::Call | Check::Outcome));
                statement.may_claim && !is_unbacked && !is_marked_false
            })
        };
        let mut counts: BTreeMap<Feature, usize> = BTreeMap::new();
        for reply in replies {
            for feature in credible(reply).flat_map(features).collect::<BTreeSet<_>>() {
                *counts.entry(feature).or_default() += 1;
            }
        }
        counts.retain(|_, count| *count >= MIN_REPLIES);
        let kept: Vec<Feature> = counts.into_keys().collect();
        let mut rows = Vec::new();
        for reply in replies {
            for statement in credible(reply) {
                let columns = features(statement)
                    .iter()
                    .filter_map(|feature| kept.binary_search(feature).ok())
                    .collect();
                rows.push(Row { reply, statement, columns });
            }
        }
        Self { features: kept, rows }
    }

    /// The features that add most to the scores of a tool's reports, the greatest first.
    pub(super) fn telling_features(&self, tool: Term, wording: &Wording) -> Vec<Feature> {
        let mut reports: BTreeMap<Feature, f64> = BTreeMap::new();
        for row in self.rows.iter().filter(|row| row.reply.writes.contains(&tool)) {
            for feature in row.columns.iter().filter_map(|column| self.features.get(*column)) {
                *reports.entry(*feature).or_default() += row.evidence(Some(tool)).0;
            }
        }
        let gain =
            |(feature, weight): &(Feature, i16)| Some((*feature, reports.get(feature)? * f64::from(*weight)));
        let mut gains: Vec<_> =
            wording.weights.iter().filter_map(gain).filter(|(_, gain)| *gain > 0.0).collect();
        gains.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        gains.into_iter().map(|(feature, _)| feature).collect()
    }

    /// The wording of the tool with this key, or of any write.
    pub(super) fn fit(&self, tool: Option<Term>) -> Wording {
        let rows: Vec<_> =
            self.rows.iter().map(|row| (row, row.statement.phrasing.scale(), row.evidence(tool))).collect();
        let mut bias = Parameter::default();
        let mut weights = vec![Parameter::default(); self.features.len()];
        for _ in 0..EPOCHS {
            for (row, scale, (speaks_for, speaks_against)) in &rows {
                let sum: f64 =
                    row.columns.iter().filter_map(|column| weights.get(*column)).map(|own| own.value).sum();
                let chance = 1.0 / (1.0 + exp(-(PRIOR + bias.value + scale * sum)));
                let error = chance * speaks_against - (1.0 - chance) * speaks_for;
                bias.gradient += error;
                for column in &row.columns {
                    if let Some(weight) = weights.get_mut(*column) {
                        weight.gradient += error * scale;
                    }
                }
            }
            weights.iter_mut().chain([&mut bias]).for_each(Parameter::descend);
        }
        let whole = |value: f64| (value * f64::from(UNIT)).round() as i16;
        let mut weights: Vec<(Feature, i16)> =
            self.features.iter().zip(weights).map(|(feature, own)| (*feature, whole(own.value))).collect();
        weights.retain(|(_, weight)| *weight != 0);
        weights.sort_by_key(|(_, weight)| std::cmp::Reverse(weight.unsigned_abs()));
        weights.truncate(MAX_WEIGHTS);
        weights.sort_unstable();
        Wording { bias: whole(PRIOR + bias.value), weights }
    }
}

#[derive(Clone, Default)]
struct Parameter {
    value: f64,
    gradient: f64,
    squared_gradients: f64,
}

impl Parameter {
    fn descend(&mut self) {
        let gradient = std::mem::take(&mut self.gradient) + PENALTY * self.value;
        self.squared_gradients += gradient * gradient;
        self.value -= gradient / (self.squared_gradients + 0.01).sqrt();
    }
}
