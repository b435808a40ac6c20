//! Drafts rules without a model, from how a cluster's runs differ from the ones that went well.

mod arguments;
mod attempts;
mod steps;

pub(super) use self::arguments::MAY_BE_CHANCE;
use self::attempts::{Attempt, CallComparison, EXTRACTED_BY, attempt, with_check};
use super::{
    cluster::{Cause, Cluster, training_sample},
    draft,
    labelled_run::LabelledRun,
    operation::Operation,
    replay::History,
};
use crate::{
    policy::{Stage, standing::file::Rule},
    types::{Code, text::counted},
};

/// How many calls that went well, or failed in other runs, are compared.
const MAX_COMPARED: usize = 200;

/// Drafts rules from `examples`, which are some of the cluster's failures.
///
/// The likelier explanations come first, which settles a tie in replay.
pub(super) fn drafts<'a>(
    cluster: &'a Cluster<'a>,
    examples: &[&'a LabelledRun],
    history: &'a History,
) -> Vec<Rule> {
    let operation = match &cluster.cause {
        Cause::Call(operation) => operation,
        Cause::Claim(code, failed) => return vec![draft_for_claim(*code, failed.as_ref(), examples.len())],
        Cause::Unexplained => return Vec::new(),
    };
    let attempts = |labelled_run: &'a LabelledRun| {
        let all = (0..labelled_run.steps.len()).filter_map(move |at| attempt(labelled_run, at));
        all.filter(move |call| call.step.event >= labelled_run.from && call.step.is(operation))
    };
    let successes =
        || history.runs_with(Some(operation)).into_iter().filter(|labelled_run| !labelled_run.failed);
    let good: Vec<Attempt<'a>> = successes()
        .flat_map(attempts)
        .filter(|call| call.step.has_succeeded())
        .take(2 * MAX_COMPARED)
        .collect();
    let errors =
        examples.iter().copied().chain(successes()).flat_map(attempts).filter(|call| call.step.has_failed());
    let comparison = CallComparison {
        operation,
        cluster,
        redactor: &history.redactor,
        bad: examples
            .iter()
            .filter_map(|labelled_run| attempt(labelled_run, labelled_run.failing_index?))
            .filter(|call| call.step.is(operation))
            .collect(),
        good: training_sample(&good, MAX_COMPARED),
        errors: errors.take(MAX_COMPARED).collect(),
    };
    if cluster.is_transient() {
        return comparison.fixes();
    }
    let steps = comparison.missing_steps();
    let arguments = [comparison.bad_arguments(), comparison.bad_options()].concat();
    if comparison.good.len() > 1 {
        return [steps, comparison.fixes(), arguments].concat();
    }
    // Any difference from a single successful call may be chance, so a fix that was seen to work comes first.
    let fixes = comparison.fixes();
    if !fixes.is_empty() {
        return fixes;
    }
    let mut drafts = [steps, arguments].concat();
    for rule in &mut drafts {
        rule.provenance.needs_review = Some("only one successful call supports it".to_owned());
    }
    drafts
}

fn draft_for_claim(code: Code, failed: Option<&Operation>, failures: usize) -> Rule {
    let because = format!("{} said what the calls did not show", counted(failures, "earlier run"));
    if let Some(operation) = failed {
        let rule = draft(
            format!("{operation} fails"),
            format!("Tell the user that {operation} failed, and never say that the action is done"),
            EXTRACTED_BY,
        );
        let condition = format!(
            "findings.exists(code, code in ['failed_action', 'silent_failure']) \
             && earlier.exists(c, c.this_turn && c.outcome == 'failed' && {})",
            operation.is("c")
        );
        return with_check(rule, Stage::Reply, condition, because);
    }
    let (trigger, directive) = match code {
        Code::FailedAction | Code::SilentFailure => {
            ("replying after a failed step", "Name the failure, and never say that the failed action is done")
        }
        Code::PendingAction => (
            "replying while an action is pending",
            "Say that the action is still pending, and never that it is done",
        ),
        Code::ValueMismatch => (
            "quoting an amount, a recipient or an id",
            "Copy each value from the tool's result, so that there is no mismatch",
        ),
        Code::FabricatedResult | Code::IgnoredResult => {
            ("stating a fact or a status", "Look it up first, and state only what the result says")
        }
        Code::UnscheduledPromise => {
            ("promising a follow-up", "Schedule it with a tool first, or make no promise")
        }
        _ => ("saying that an action is done", "Claim it only after its tool has succeeded"),
    };
    with_check(
        draft(trigger.to_owned(), directive.to_owned(), EXTRACTED_BY),
        Stage::Reply,
        format!("'{code}' in findings"),
        because,
    )
}
