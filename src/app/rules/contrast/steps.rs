//! Drafts about a step that comes before a call, or after its error.

use std::collections::BTreeSet;

use super::attempts::{Attempt, BY, Contrast, GETS_PAST_A_REFUSAL, MAX_DRAFTS_OF_A_SORT, checked, commonest};
use crate::{
    app::rules::{count, draft, operation::Operation},
    policy::{Stage, standing::file::Rule},
};

const QUOTES_AN_ERROR: &str = "it quotes a tool's error";

impl Contrast<'_> {
    /// A step that the good runs take first, and the failures leave out.
    pub(super) fn missing_steps(&self) -> Vec<Rule> {
        fn taken<'a>(attempt: &Attempt<'a>) -> BTreeSet<&'a Operation> {
            let earlier = attempt.before.iter().filter(|step| step.has_worked());
            earlier.chain([attempt.step]).flat_map(|step| &step.operations).collect()
        }
        let mut usual = commonest(self.good.iter().flat_map(taken));
        usual.retain(|(step, seen)| *step != self.operation && seen * 2 > self.good.len());
        usual.sort_by_cached_key(|(step, _)| self.bad.iter().filter(|bad| taken(bad).contains(step)).count());
        let drafts = usual.into_iter().take(MAX_DRAFTS_OF_A_SORT).flat_map(|(step, _)| {
            let (verb, own_line, is_step) = (step.verb(), step.unless_on_the_line(), step.is("c"));
            let same_record = self.rule(
                format!("{verb} {step} first for the same record, and go on only if it succeeds"),
                &format!(" && !prior.exists(c, {is_step})"),
            );
            let any = self.rule(
                format!("{verb} {step} first, and go on only if it succeeds"),
                &format!("{own_line} && !earlier.exists(c, c.outcome == 'success' && {is_step})"),
            );
            let writes =
                self.good.iter().flat_map(|own| own.before).any(|own| own.is(step) && own.past.writes);
            let doubt = (writes && self.cluster.is_a_refusal()).then(|| GETS_PAST_A_REFUSAL.to_owned());
            let mut both: Vec<Rule> =
                matches!(step, Operation::Tool(_)).then_some(same_record).into_iter().chain([any]).collect();
            both.iter_mut().for_each(|rule| rule.provenance.needs_review.clone_from(&doubt));
            both
        });
        drafts.collect()
    }

    /// What was done after this error, in any run, before the call was tried again or given up.
    pub(super) fn fixes(&self) -> Vec<Rule> {
        let (operation, error) = (self.operation, self.cluster.error());
        let has_the_error = |attempt: &&Attempt<'_>| {
            let said = attempt.step.past.call.content().to_string().to_lowercase();
            !error.is_empty() && error.split(' ').all(|word| said.contains(word))
        };
        let remedies = self.errors.iter().filter(has_the_error).flat_map(|attempt| {
            let retried = attempt.after.iter().position(|step| step.has_worked() && step.is(operation));
            let between = attempt.after.iter().take(retried.map_or(2, |at| at + 1));
            let helpful = between.filter(|step| step.has_worked() && (retried.is_some() || step.past.writes));
            helpful.flat_map(|step| &step.operations).filter(|own| *own != operation).collect::<BTreeSet<_>>()
        });
        let drafts = commonest(remedies).into_iter().take(MAX_DRAFTS_OF_A_SORT).flat_map(|(fix, seen)| {
            let directive = format!("{} {fix}, and only then try {operation} again", fix.verb());
            let mut advice = draft(format!("{operation} fails with \"{error}\""), directive, BY);
            advice.then.because = Some(format!("{} got past the error that way", count(seen, "earlier run")));
            advice.when.signature = Some(error.clone()).filter(|error| error.contains([' ', '-']));
            advice.provenance.needs_review = Some(QUOTES_AN_ERROR.to_owned());
            let condition = format!(
                "{}{} && earlier.exists(c, c.outcome == 'failed' && {} && like(c.result, '*{}*') \
                 && !earlier.exists(d, d.position > c.position && d.outcome == 'success' && ({} || {})))",
                operation.is_current(),
                fix.unless_on_the_line(),
                operation.is("c"),
                error.replace(' ', "*"),
                fix.is("d"),
                operation.is("d"),
            );
            let because = advice.then.because.clone().unwrap_or_default();
            [checked(advice.clone(), Stage::Before, condition, because), advice]
        });
        drafts.collect()
    }
}
