//! Drafts rules about a step to take before a call, or after its error.

use std::collections::BTreeSet;

use super::attempts::{
    Attempt, CallComparison, EXTRACTED_BY, GETS_PAST_A_REFUSAL, MAX_DRAFTS_PER_KIND, with_check,
};
use crate::{
    app::rules::{draft, most_frequent, operation::Operation},
    policy::{Stage, standing::file::Rule},
    types::text::counted,
};

const QUOTES_AN_ERROR: &str = "it quotes a tool's error";

impl CallComparison<'_> {
    /// A step that the good runs take first, and the failures leave out.
    pub(super) fn missing_steps(&self) -> Vec<Rule> {
        fn taken<'a>(attempt: &Attempt<'a>) -> BTreeSet<&'a Operation> {
            let earlier = attempt.before.iter().filter(|step| step.has_succeeded());
            earlier.chain([attempt.step]).flat_map(|step| &step.operations).collect()
        }
        let mut usual = most_frequent(self.good.iter().flat_map(taken));
        usual.retain(|(step, seen)| *step != self.operation && seen * 2 > self.good.len());
        usual.sort_by_cached_key(|(step, _)| self.bad.iter().filter(|bad| taken(bad).contains(step)).count());
        let mut drafts = Vec::new();
        for (step, _) in usual.into_iter().take(MAX_DRAFTS_PER_KIND) {
            let verb = step.verb();
            let is_step = step.is("c");
            let writes = self
                .good
                .iter()
                .flat_map(|attempt| attempt.before)
                .any(|earlier| earlier.is(step) && earlier.interpreted.writes);
            let mut add = |directive: String, condition: String| {
                let mut rule = self.rule(directive, &condition);
                if writes && self.cluster.is_a_refusal() {
                    rule.provenance.needs_review = Some(GETS_PAST_A_REFUSAL.to_owned());
                }
                drafts.push(rule);
            };
            if matches!(step, Operation::Tool(_)) {
                add(
                    format!("{verb} {step} first for the same record, and go on only if it succeeds"),
                    format!(" && !prior.exists(c, {is_step})"),
                );
            }
            add(
                format!("{verb} {step} first, and go on only if it succeeds"),
                format!(
                    "{} && !earlier.exists(c, c.outcome == 'success' && {is_step})",
                    step.unless_in_same_command()
                ),
            );
        }
        drafts
    }

    /// What was done after this error, in any run, before the call was tried again or given up.
    pub(super) fn fixes(&self) -> Vec<Rule> {
        let operation = self.operation;
        let error = self.cluster.error();
        let has_the_error = |attempt: &&Attempt<'_>| {
            let said = attempt.step.interpreted.call.content().to_string().to_lowercase();
            !error.is_empty() && error.split(' ').all(|word| said.contains(word))
        };
        let remedies = self.errors.iter().filter(has_the_error).flat_map(|attempt| {
            let retried = attempt.after.iter().position(|step| step.has_succeeded() && step.is(operation));
            let between = attempt.after.iter().take(retried.map_or(2, |at| at + 1));
            let helpful =
                between.filter(|step| step.has_succeeded() && (retried.is_some() || step.interpreted.writes));
            helpful
                .flat_map(|step| &step.operations)
                .filter(|used| *used != operation)
                .collect::<BTreeSet<_>>()
        });
        let mut drafts = Vec::new();
        for (fix, seen) in most_frequent(remedies).into_iter().take(MAX_DRAFTS_PER_KIND) {
            let directive = format!("{} {fix}, and only then try {operation} again", fix.verb());
            let mut advice = draft(format!("{operation} fails with \"{error}\""), directive, EXTRACTED_BY);
            advice.then.because =
                Some(format!("{} got past the error that way", counted(seen, "earlier run")));
            advice.when.signature = Some(error.clone()).filter(|error| error.contains([' ', '-']));
            advice.provenance.needs_review = Some(QUOTES_AN_ERROR.to_owned());
            let condition = format!(
                "{}{} && earlier.exists(c, c.outcome == 'failed' && {} && like(c.result, '*{}*') \
                 && !earlier.exists(d, d.position > c.position && d.outcome == 'success' && ({} || {})))",
                operation.current_call_condition(),
                fix.unless_in_same_command(),
                operation.is("c"),
                error.replace(' ', "*"),
                fix.is("d"),
                operation.is("d"),
            );
            let because = advice.then.because.clone().unwrap_or_default();
            drafts.push(with_check(advice.clone(), Stage::Before, condition, because));
            drafts.push(advice);
        }
        drafts
    }
}
