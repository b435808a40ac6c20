//! Applies the packs to one call, result or reply.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use super::{
    CounterValue, Policy, RuleInput, Stage, Target, compile::Rule, file::Effect, functions::scalars,
    increments, scope::Scope,
};
use crate::{
    action::map_line,
    redact::Redactor,
    types::{Code, Finding, Money, Severity, UNKNOWN_KIND, text::clip},
};

/// What the policy makes of one call, result or reply.
#[derive(Debug, Default)]
pub(crate) struct Ruling {
    pub findings: Vec<Finding>,
    /// What the rules want hidden in the result or the reply.
    pub hiding: Option<Redactor>,
}

impl Policy {
    /// `is_offline` leaves out the rules that are always on, which only a call gate can act on.
    pub(crate) fn apply(
        &self,
        stage: Stage,
        rule_input: &RuleInput<'_>,
        counter_values: &[CounterValue],
        is_offline: bool,
    ) -> Ruling {
        let mut ruling = Ruling::default();
        let mut counter_values = counter_values.iter();
        for pack in self.packs.iter().skip(is_offline.into()) {
            let counters;
            let mut scope = Scope::new(pack, *rule_input, stage, &self.zone, &Value::Null);
            if stage == Stage::Before {
                counters = increments::counters(&scope, &mut counter_values);
                scope.counters = &counters;
            }
            for rule in pack.rules.iter().filter(|rule| rule.needs.is_empty() && rule.stages.contains(&stage))
            {
                self.apply_rule(rule, &scope, &mut ruling);
            }
        }
        if stage == Stage::Before {
            for spec in &self.specs {
                let findings = spec.apply(rule_input, &mut counter_values).into_iter();
                ruling
                    .findings
                    .extend(findings.map(|finding| self.apply_shadow(finding, Target::of(rule_input))));
            }
        }
        ruling
    }

    fn apply_rule(&self, rule: &Rule, scope: &Scope<'_>, ruling: &mut Ruling) {
        let mut error = match scope.holds(&rule.condition) {
            Ok(false) => return,
            Ok(true) => None,
            Err(cause) => Some(cause),
        };
        let target = Target::of(&scope.rule_input);
        let waiver = self.waiver(&rule.id, target, scope.rule_input.caller, scope.rule_input.now);
        let mut effect = rule.effect;
        if effect == Effect::Redact {
            match redactor(rule, scope) {
                Ok(of_this_rule) => {
                    let hides_something = hides_something(&of_this_rule, &scope.rule_input);
                    if waiver.is_none() && !self.shadows(Code::PolicyViolation, Some(&rule.id), target) {
                        ruling.hiding = Some(match ruling.hiding.take() {
                            Some(earlier) => of_this_rule.and(earlier),
                            None => of_this_rule,
                        });
                    }
                    if !hides_something {
                        return;
                    }
                }
                // Text that cannot be redacted must not go out, so it is held for a person.
                Err(cause) => {
                    effect = Effect::Hold;
                    error = Some(format!("`hide_values` failed: {cause}"));
                }
            }
        }
        let (severity, hint) = match (effect, &error) {
            (Effect::Deny, None) => {
                let hint = "do not try it again in another way; tell the user that it is not allowed";
                (Severity::Error, rule.hint.as_deref().unwrap_or(hint))
            }
            // A `deny` rule that cannot be evaluated holds the call, so that a person decides.
            (Effect::Deny | Effect::Hold, _) => {
                (Severity::Review, "do not repeat it; tell the user that it needs a person's approval")
            }
            (Effect::Redact | Effect::Log, _) => (Severity::Advisory, "nothing needs to change"),
        };
        let mut message = rule.message.clone();
        if let Some(cause) = &error {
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
            is_unevaluated: error.is_some(),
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

fn hides_something(redactor: &Redactor, rule_input: &RuleInput<'_>) -> bool {
    match rule_input.call {
        Some(call) => redactor.redact_json(&mut call.result().clone()) > 0,
        None => !redactor.replacements(rule_input.reply.unwrap_or_default()).is_empty(),
    }
}

/// What would settle a call that this rule holds because it could not be read.
fn advice(rule: &Rule, scope: &Scope<'_>) -> Option<String> {
    let call = scope.rule_input.call?;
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
        _ if scope.amount.is_none() => ("the amount could not be read", "major"),
        Some(likeliest)
            if call.amount.is_in_minor_units
                && call.amount.literal.iter().all(|literal| literal.amount != likeliest.amount) =>
        {
            ("the amount may be in minor units", "minor")
        }
        _ => return None,
    };
    let amount =
        format!("amount: {{ value: args.{}, units: {units} }}", call.amount_field().unwrap_or("FIELD"));
    Some(format!("{cause}, which a tool map would settle: `{}`", map_line(&call.call, &amount)))
}

/// The call, and the limits and counters that the rule compared.
fn evidence(rule: &Rule, scope: &Scope<'_>) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(call) = scope.rule_input.call {
        let amount = scope.amount.as_ref().map(|amount| format!(" for {amount}")).unwrap_or_default();
        lines.push(format!("`{}` ({}){amount}", clip(&call.call.tool, 80), call.action.kind));
    }
    lines.extend(scope.limits_in(&rule.condition));
    for name in rule.condition.counters.iter().collect::<BTreeSet<_>>() {
        if let Some(Ok(value)) = scope.counters.get(name).map(CounterValue::deserialize) {
            lines.push(format!("counter `{name}`, with this call: {}", value.describe(scope.currency())));
        }
    }
    if let Some(motive) = &rule.motive {
        lines.push(format!("motive: {motive}"));
    }
    lines
}
