//! The calls that went wrong and those that went well, side by side.

use crate::{
    app::rules::{
        cluster::Cluster,
        draft,
        labelled_run::{LabelledRun, Step},
        operation::Operation,
    },
    policy::{
        Stage,
        standing::file::{Check, CheckEffect, Rule},
    },
    redact::Redactor,
    types::text::counted,
};

/// The `extracted_by` of these drafts.
pub(super) const EXTRACTED_BY: &str = "contrast";
pub(super) const MAX_DRAFTS_PER_KIND: usize = 4;
pub(super) const GETS_PAST_A_REFUSAL: &str = "it is a way past a refusal";

/// One call, with the calls before and after it.
#[derive(Clone, Copy)]
pub(super) struct Attempt<'a> {
    pub before: &'a [Step],
    pub step: &'a Step,
    pub after: &'a [Step],
}

/// The calls of one operation: `bad` from the failed runs of a cluster, and `good` from successful runs.
pub(super) struct CallComparison<'a> {
    pub operation: &'a Operation,
    pub cluster: &'a Cluster<'a>,
    pub redactor: &'a Redactor,
    pub bad: Vec<Attempt<'a>>,
    pub good: Vec<Attempt<'a>>,
    /// The calls of this operation that failed, also in runs that ended well.
    pub errors: Vec<Attempt<'a>>,
}

pub(super) fn attempt(labelled_run: &LabelledRun, at: usize) -> Option<Attempt<'_>> {
    let (before, rest) = labelled_run.steps.split_at_checked(at)?;
    rest.split_first().map(|(step, after)| Attempt { before, step, after })
}

pub(super) fn with_check(mut rule: Rule, when: Stage, condition: String, because: String) -> Rule {
    rule.check = Some(Check { when, condition, effect: CheckEffect::Deny });
    rule.then.because = Some(because);
    rule
}

impl CallComparison<'_> {
    pub(super) fn rule(&self, directive: String, condition: &str) -> Rule {
        let because = format!("{} went wrong otherwise", counted(self.bad.len(), "earlier run"));
        let condition = format!("{}{condition}", self.operation.current_call_condition());
        with_check(
            draft(self.operation.as_trigger(), directive, EXTRACTED_BY),
            Stage::Before,
            condition,
            because,
        )
    }
}
