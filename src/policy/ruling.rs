//! Applies the packs to one call, result or reply.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    CounterValue, Policy, Situation, Stage, Target, charges, compile::Rule, file::Effect, functions::scalars,
    scope::Scope,
};
use crate::{
    action::map_line,
    redact::Redactor,
    types::{Code, Finding, Money, Severity, UNKNOWN_KIND, text::clip},
};

#[derive(Debug, Default)]
pub(crate) struct Ruling {
    pub findings: Vec<Finding>,
    /// What the rules want hidden in the result or the reply.
    pub hiding: Option<Redactor>,
}

impl Policy {
    /// `after_the_fact` leaves out the rules that are always on, which only a call gate can act on.
    pub(crate) fn apply(
        &self,
        stage: Stage,
        situation: &Situation<'_>,
        tallies: &[CounterValue],
        after_the_fact: bool,
    ) -> Ruling {
        let (mut ruling, mut tallies) = (Ruling::default(), tallies.iter());
        for pack in self.packs.iter().skip(after_the_fact.into()) {
            let counters;
            let mut scope = Scope::new(pack, *situation, stage, &self.zone, &Value::Null);
            if stage == Stage::Before {
                counters = charges::counters(&scope, &mut tallies);
                scope.counters = &counters;
            }
            for rule in pack.rules.iter().filter(|rule| rule.needs.is_empty() && rule.stages.contains(&stage))
            {
                self.try_rule(rule, &scope, &mut ruling);
            }
        }
        if stage == Stage::Before {
            for spec in &self.specs {
                let findings = spec.apply(situation, &mut tallies).into_iter();
                ruling
                    .findings
                    .extend(findings.map(|finding| self.apply_shadow(finding, Target::of(situation))));
            }
        }
        ruling
    }

    fn try_rule(&self, rule: &Rule, scope: &Scope<'_>, ruling: &mut Ruling) {
        let mut doubt = match scope.holds(&rule.condition) {
            Ok(false) => return,
            Ok(true) => None,
            Err(cause) => Some(cause),
        };
        let target = Target::of(&scope.situation);
        let waiver = self.waiver(&rule.id, target, scope.situation.caller, scope.situation.now);
        let mut effect = rule.effect;
        if effect == Effect::Redact {
            match redactor(rule, scope) {
                Ok(own) => {
                    let hides_something = hides_something(&own, &scope.situation);
                    if waiver.is_none() && !self.shadows(Code::PolicyViolation, Some(&rule.id), target) {
                        ruling.hiding = Some(ruling.hiding.take().into_iter().fold(own, Redactor::and));
                    }
                    if !hides_something {
                        return;
                    }
                }
                // What cannot be redacted does not go out.
                Err(cause) => {
                    (effect, doubt) = (Effect::Hold, Some(format!("`hide_values` failed: {cause}")))
                }
            }
        }
        let (severity, hint) = match (effect, &doubt) {
            (Effect::Deny, None) => {
                let hint = "do not try it again in another way; tell the user that it is not allowed";
                (Severity::Error, rule.hint.as_deref().unwrap_or(hint))
            }
            // What cannot be evaluated is for a person to decide.
            (Effect::Deny | Effect::Hold, _) => {
                (Severity::Review, "do not repeat it; tell the user that it needs a person's approval")
            }
            (Effect::Redact | Effect::Log, _) => (Severity::Advisory, "nothing needs to change"),
        };
        let mut message = rule.message.clone();
        if let Some(cause) = &doubt {
            message += &format!(" (the rule could not be evaluated, because {cause})");
        }
        if let Some(advice) = advice(rule, scope)
            && severity == Severity::Review
        {
            message += &format!("; {advice}");
        }
        let finding = Finding {
            severity,
            hint: hint.to_owned(),
            rule: Some(rule.id.clone()),
            approvers: (severity == Severity::Review).then(|| rule.approvers.unwrap_or(1)),
            role: rule.role.clone(),
            confidential: rule.confidential,
            is_unevaluated: doubt.is_some(),
            ..Finding::new(Code::PolicyViolation, message)
        };
        let finding = finding.citing(evidence(rule, scope));
        ruling.findings.push(match waiver {
            Some(waiver) => waiver.excuse(finding),
            None => self.apply_shadow(finding, target),
        });
    }
}

fn redactor(rule: &Rule, scope: &Scope<'_>) -> Result<Redactor, String> {
    let values = rule.hide_values.as_ref().map(|values| scope.evaluate(values)).transpose()?;
    Ok(Redactor::only(rule.hide.clone(), values.as_ref().map(scalars).unwrap_or_default()))
}

fn hides_something(redactor: &Redactor, situation: &Situation<'_>) -> bool {
    match situation.call {
        Some(call) => redactor.redact_json(&mut call.result().clone()) > 0,
        None => !redactor.replacements(situation.reply.unwrap_or_default()).is_empty(),
    }
}

/// What would settle a call that this rule holds because it could not be read.
fn advice(rule: &Rule, scope: &Scope<'_>) -> Option<String> {
    let call = scope.situation.call?;
    if call.kind_advice.is_some() && rule.condition.kinds.iter().any(|kind| kind == UNKNOWN_KIND) {
        return call.kind_advice.clone();
    }
    if rule.condition.reads_stated {
        let line = map_line(&call.call, &format!("kind: {}", call.action.kind));
        return Some(format!("if it is routine, a tool map would settle it: `{line}`"));
    }
    if !rule.condition.reads_amount || rule.condition.limits.is_empty() || call.call.declared.is_some() {
        return None;
    }
    if let Some(Money { currency, .. }) = &scope.amount
        && !scope.pack.limits.iter().any(|(_, limit)| limit.currency == *currency)
    {
        return Some(format!(
            "no limit is set in {currency}, which [policy.limits.{}] would settle",
            scope.pack.name
        ));
    }
    let (cause, units) = match &call.amount.likeliest {
        _ if scope.amount.is_none() => ("its amount could not be read", "major"),
        Some(likeliest)
            if call.amount.is_in_minor_units
                && call.amount.literal.iter().all(|own| own.amount != likeliest.amount) =>
        {
            ("its amount may be in minor units", "minor")
        }
        _ => return None,
    };
    let amount =
        format!("amount: {{ value: args.{}, units: {units} }}", call.amount_field().unwrap_or("FIELD"));
    Some(format!("{cause}, which a tool map would settle: `{}`", map_line(&call.call, &amount)))
}

/// The call, and the limits and counters that the rule compared.
fn evidence(rule: &Rule, scope: &Scope<'_>) -> Vec<String> {
    let observed = scope.situation.call.map(|call| {
        let amount = scope.amount.as_ref().map(|amount| format!(" for {amount}")).unwrap_or_default();
        format!("`{}` ({}){amount}", clip(&call.call.tool, 80), call.action.kind)
    });
    let counters: BTreeSet<&String> = rule.condition.counters.iter().collect();
    let tallies = counters
        .into_iter()
        .filter_map(|name| Some(format!("counter `{name}`, with this call: {}", scope.counters.get(name)?)));
    let motive = rule.motive.as_ref().map(|motive| format!("motive: {motive}"));
    observed.into_iter().chain(scope.limits_in(&rule.condition)).chain(tallies).chain(motive).collect()
}
