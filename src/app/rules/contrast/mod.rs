//! Drafts rules without a model, from how a cluster's runs differ from the ones that went well.

mod arguments;
mod attempts;
mod steps;

pub(super) use self::arguments::MAY_BE_CHANCE;
use self::attempts::{Attempt, BY, Contrast, attempt, checked};
use super::{
    cluster::{Cause, Cluster, to_learn_from},
    count, draft,
    episode::Episode,
    operation::Operation,
    replay::History,
};
use crate::{
    policy::{Stage, standing::file::Rule},
    types::Code,
};

/// How many calls that went well, or failed in other runs, are compared.
const MAX_COMPARED: usize = 200;

/// Drafts from these of the cluster's failures. The likelier explanations come first, which settles a tie in replay.
pub(super) fn drafts<'a>(
    cluster: &'a Cluster<'a>,
    examples: &[&'a Episode],
    history: &'a History,
) -> Vec<Rule> {
    let operation = match &cluster.cause {
        Cause::Call(operation) => operation,
        Cause::Claim(code, failed) => return vec![about_a_claim(*code, failed.as_ref(), examples.len())],
        Cause::Unexplained => return Vec::new(),
    };
    let attempts = |episode: &'a Episode| {
        let all = (0..episode.steps.len()).filter_map(move |at| attempt(episode, at));
        all.filter(move |own| own.step.event >= episode.from && own.step.is(operation))
    };
    let successes = || history.runs_with(Some(operation)).into_iter().filter(|episode| !episode.failed);
    let good: Vec<Attempt<'a>> =
        successes().flat_map(attempts).filter(|own| own.step.has_worked()).take(2 * MAX_COMPARED).collect();
    let errors =
        examples.iter().copied().chain(successes()).flat_map(attempts).filter(|own| own.step.has_failed());
    let contrast = Contrast {
        operation,
        cluster,
        redactor: &history.redactor,
        bad: examples
            .iter()
            .filter_map(|episode| attempt(episode, episode.point?))
            .filter(|own| own.step.is(operation))
            .collect(),
        good: to_learn_from(&good, MAX_COMPARED),
        errors: errors.take(MAX_COMPARED).collect(),
    };
    if cluster.is_transient() {
        return contrast.fixes();
    }
    let (mut steps, mut arguments) =
        (contrast.missing_steps(), [contrast.bad_arguments(), contrast.bad_options()].concat());
    if contrast.good.len() > 1 {
        return [steps, contrast.fixes(), arguments].concat();
    }
    // Anything about one run can be chance.
    steps.iter_mut().chain(&mut arguments).for_each(|rule| {
        rule.provenance.needs_review = Some("only one successful call supports it".to_owned())
    });
    Some(contrast.fixes()).filter(|fixes| !fixes.is_empty()).unwrap_or([steps, arguments].concat())
}

fn about_a_claim(code: Code, failed: Option<&Operation>, failures: usize) -> Rule {
    let because = format!("{} said what the calls did not show", count(failures, "earlier run"));
    if let Some(operation) = failed {
        let rule = draft(
            format!("{operation} fails"),
            format!("Tell the user that {operation} failed, and never say that the action is done"),
            BY,
        );
        let condition = format!(
            "findings.exists(code, code in ['failed_action', 'silent_failure']) && earlier.exists(c, c.this_turn && c.outcome == 'failed' && {})",
            operation.is("c")
        );
        return checked(rule, Stage::Reply, condition, because);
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
    checked(
        draft(trigger.to_owned(), directive.to_owned(), BY),
        Stage::Reply,
        format!("'{code}' in findings"),
        because,
    )
}
