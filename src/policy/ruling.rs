//! Applies the packs to one call, result or reply.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    Charge, Policy, Situation, Stage, Tally,
    compile::{Compiled, Counter, Rule},
    file::{Effect, Grouping},
    functions::scalars,
    scope::{Past, Scope},
};
use crate::{
    model::{Code, Finding, Money, Severity, text::clip},
    redact::Redactor,
};

#[derive(Debug, Default)]
pub(crate) struct Ruling {
    pub findings: Vec<Finding>,
    /// What the rules want hidden in the result or the reply.
    pub hiding: Option<Redactor>,
}

impl Policy {
    /// What a call would read from each counter and add to it, in the order that [`Self::apply`] expects.
    pub(crate) fn charges(&self, situation: &Situation<'_>) -> Vec<Charge> {
        let Some(call) = situation.call else { return Vec::new() };
        let mut charges = Vec::new();
        for pack in self.packs.iter().filter(|pack| !pack.counters.is_empty()) {
            let mut scope = Scope::new(pack, situation, Stage::Before, &self.zone, &Value::Null);
            let (amount, currency) = (scope.amount(call), scope.currency().unwrap_or_default());
            charges.extend(pack.counters.iter().map(|counter| Charge {
                key: key(pack, counter, situation, call, amount.as_ref()),
                window: counter.window,
                // A call that cannot be told from those that count, counts.
                adds: scope.holds(&counter.condition).unwrap_or(true),
                amount: amount.as_ref().and_then(Money::minor_units),
                currency: currency.clone(),
                subject: call.action.subject.as_ref().map(|subject| hex::encode(Sha256::digest(subject))),
            }));
        }
        charges.extend(self.specs.iter().filter_map(|spec| spec.charge(situation)));
        charges
    }

    /// `after_the_fact` leaves out the rules that are always on, which only a call gate can act on.
    pub(crate) fn apply(
        &self,
        stage: Stage,
        situation: &Situation<'_>,
        tallies: &[Tally],
        after_the_fact: bool,
    ) -> Ruling {
        let (mut ruling, mut tallies) = (Ruling::default(), tallies.iter());
        for pack in self.packs.iter().skip(after_the_fact.into()) {
            let counters: Value = pack
                .counters
                .iter()
                .zip(&mut tallies)
                .map(|(counter, tally)| (counter.name.clone(), json!(tally)))
                .collect();
            let mut rules = pack
                .rules
                .iter()
                .filter(|rule| rule.needs.is_empty() && rule.stages.contains(&stage))
                .peekable();
            if rules.peek().is_some() {
                let mut scope = Scope::new(pack, situation, stage, &self.zone, &counters);
                rules.for_each(|rule| self.try_rule(rule, &mut scope, situation, &counters, &mut ruling));
            }
        }
        for spec in self.specs.iter().filter(|_| stage == Stage::Before) {
            ruling
                .findings
                .extend(spec.apply(situation, &mut tallies).into_iter().map(|finding| self.soften(finding)));
        }
        ruling
    }

    fn try_rule<'a>(
        &self,
        rule: &'a Rule,
        scope: &mut Scope<'a>,
        situation: &Situation<'_>,
        counters: &Value,
        ruling: &mut Ruling,
    ) {
        let doubt = match scope.holds(&rule.condition) {
            Ok(false) => return,
            Ok(true) => None,
            Err(cause) => Some(cause),
        };
        let waiver = self.waivers.iter().find(|waiver| waiver.covers(&rule.id, situation));
        if rule.effect == Effect::Redact {
            let values = rule
                .hide_values
                .iter()
                .filter_map(|values| scope.evaluate(values).ok())
                .flat_map(|values| scalars(&values));
            let own = Redactor::only(rule.hide.clone(), values.collect());
            let hides_something = match situation.call {
                Some(call) => own.redact_json(&mut call.result().clone()) > 0,
                None => !own.replacements(situation.reply.unwrap_or_default()).is_empty(),
            };
            if waiver.is_none() && !self.shadows(&rule.id) {
                ruling.hiding = Some(ruling.hiding.take().into_iter().fold(own, Redactor::and));
            }
            if !hides_something {
                return;
            }
        }
        let (severity, hint) = match (rule.effect, &doubt) {
            (Effect::Deny, None) => {
                (Severity::Error, "do not try it again in another way; tell the user that it is not allowed")
            }
            // What cannot be evaluated is for a person to decide.
            (Effect::Deny | Effect::Hold, _) => {
                (Severity::Review, "do not repeat it; tell the user that it needs a person's approval")
            }
            (Effect::Redact | Effect::Log, _) => (Severity::Advisory, "nothing needs to change"),
        };
        let message = doubt.map_or_else(
            || rule.message.clone(),
            |cause| format!("{} (the rule could not be ruled out, because {cause})", rule.message),
        );
        let observed = situation.call.map(|past| {
            let amount = scope.amount(past).map(|amount| format!(" for {amount}")).unwrap_or_default();
            format!("`{}` ({}){amount}", clip(&past.call.tool, 80), past.action.kind)
        });
        let tallies =
            rule.condition.counters.iter().collect::<std::collections::BTreeSet<_>>().into_iter().filter_map(
                |name| Some(format!("counter `{name}`, with this call: {}", counters.get(name)?)),
            );
        let waived = waiver.map(|waiver| {
            format!(
                "waived by {} until {}: {}",
                waiver.settings.granted_by, waiver.until, waiver.settings.reason
            )
        });
        let finding = Finding {
            severity,
            hint: rule.hint.as_deref().filter(|_| severity == Severity::Error).unwrap_or(hint).to_owned(),
            rule: Some(rule.id.clone()),
            approvers: (severity == Severity::Review).then(|| rule.approvers.unwrap_or(1)),
            role: rule.role.clone(),
            confidential: rule.confidential,
            ..Finding::new(Code::PolicyViolation, message)
        };
        let finding = finding
            .citing(observed)
            .citing(scope.limits_in(&rule.condition))
            .citing(tallies)
            .citing(rule.motive.as_ref().map(|motive| format!("motive: {motive}")));
        ruling.findings.push(self.soften(finding.advisory_if(waived.is_some()).citing(waived)));
    }
}

fn key(
    pack: &Compiled,
    counter: &Counter,
    situation: &Situation<'_>,
    past: &Past,
    amount: Option<&Money>,
) -> String {
    let action = &past.action;
    let part = |by: &Grouping| match by {
        // Anonymous callers share one counter.
        Grouping::Caller => situation.caller.map(|caller| caller.id.clone()).unwrap_or_default(),
        Grouping::Tool => past.call.tool.clone(),
        Grouping::Subject => action.subject.clone().unwrap_or_default(),
        Grouping::Amount => amount.map(Money::to_string).unwrap_or_default(),
        Grouping::Payee => match action.recipients.first().or(action.ids.first()).or(action.subject.as_ref())
        {
            Some(payee) => payee.trim().to_lowercase(),
            None => past.call.arguments.to_string(),
        },
    };
    let parts: Vec<String> = counter.by.iter().map(part).collect();
    hex::encode(Sha256::digest(json!([pack.name, counter.name, parts]).to_string()))
}
