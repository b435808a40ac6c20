//! Evaluates one pack's conditions for one input. A variable is built when a condition first reads it.

use std::sync::{
    OnceLock,
    atomic::{AtomicBool, Ordering},
};

use cel::{
    common::value::{CowVal, Val},
    context::VariableResolver,
};
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::{compile::CompiledPack, condition::Condition, file::Stage, functions::to_cel, input::RuleInput};
use crate::{
    action::{Interpreted, Tested},
    types::Money,
};

/// CEL has no limit of its own, and a model chooses how long its lists are.
const MAX_STEPS: usize = 1_000_000;
const VARIABLES: [&str; 17] = [
    "action", "args", "caller", "commands", "content", "counters", "earlier", "findings", "limits", "now",
    "prior", "reply", "request", "result", "sources", "sql", "tools",
];

/// The variables whose value can differ the next time that the same call is looked at.
const TIME_DEPENDENT: [&str; 7] = ["caller", "earlier", "now", "prior", "request", "sources", "tools"];

/// `None` for a variable that has no value here, such as a term that cannot be evaluated.
type Slot = OnceLock<Option<Box<dyn Val>>>;

/// The variables that one pack's conditions see for one input.
pub(super) struct Scope<'a> {
    pub pack: &'a CompiledPack,
    pub rule_input: RuleInput<'a>,
    pub stage: Stage,
    pub zone: &'a TimeZone,
    pub counters: &'a Value,
    /// The call's amount, in its strictest reading.
    pub amount: Option<Money>,
    /// One for each variable, then for each term, then for each of the pack's `seen`.
    slots: Vec<Slot>,
    /// Whether a condition has read something that the next request may see otherwise, such as the time.
    is_momentary: AtomicBool,
}

impl<'a> Scope<'a> {
    pub(super) fn new(
        pack: &'a CompiledPack,
        rule_input: RuleInput<'a>,
        stage: Stage,
        zone: &'a TimeZone,
        counters: &'a Value,
    ) -> Self {
        let slots =
            std::iter::repeat_with(Slot::new).take(VARIABLES.len() + pack.terms.len() + pack.seen.len());
        let amount = rule_input.call.and_then(|call| pack.strictest_amount(call));
        Self {
            pack,
            rule_input,
            stage,
            zone,
            counters,
            amount,
            slots: slots.collect(),
            is_momentary: AtomicBool::new(false),
        }
    }

    pub(super) fn evaluate(&self, condition: &Condition) -> Result<cel::Value, String> {
        if let Some(call) = self.rule_input.call
            && condition.loops > 0
        {
            let longest = longest_list(&call.call.arguments).max(longest_list(call.result()));
            if longest.saturating_pow(condition.loops) > MAX_STEPS {
                return Err("a list is too long for the condition's nested loops".to_owned());
            }
        }
        let mut context = self.pack.constants.0.new_inner_scope();
        context.set_variable_resolver(self);
        condition.evaluate(&context)
    }

    pub(super) fn holds(&self, condition: &Condition) -> Result<bool, String> {
        match self.evaluate(condition)? {
            cel::Value::Bool(holds) => Ok(holds),
            _ => Err("the condition does not give true or false".to_owned()),
        }
    }

    pub(super) fn currency(&self) -> Option<&str> {
        self.amount.as_ref().map(|money| money.currency.as_str()).or(self.pack.default_currency.as_deref())
    }

    /// The limits that a condition reads, in the call's currency.
    pub(super) fn limits_in(&self, condition: &Condition) -> Vec<String> {
        let applies = |(name, limit): &&(String, Money)| {
            condition.limits.contains(name) && Some(&*limit.currency) == self.currency()
        };
        self.pack
            .limits
            .iter()
            .filter(applies)
            .map(|(name, limit)| format!("limit `{name}`: {limit}"))
            .collect()
    }

    /// Sums up the earlier calls that meet `condition`. `None` if it cannot be evaluated for one of them.
    fn seen(&self, name: &str, condition: &Condition) -> Option<Value> {
        let RuleInput { history, call, .. } = self.rule_input;
        let test = |earlier: &Interpreted| {
            let rule_input = RuleInput { call: Some(earlier), ..self.rule_input };
            let scope = Scope::new(self.pack, rule_input, Stage::Result, self.zone, &Value::Null);
            Tested { passes: scope.holds(condition).ok(), is_momentary: scope.is_momentary.into_inner() }
        };
        let selected = history.select(&format!("{}.{name}", self.pack.name), call, test)?;
        let latest = selected.latest_about.and_then(|position| self.earlier_call(position));
        Some(json!({ "count": selected.count, "this_turn": selected.this_turn, "latest": latest }))
    }
}

impl VariableResolver for Scope<'_> {
    fn resolve<'b>(&'b self, name: &str) -> Option<CowVal<'b, 'b>> {
        let terms = &self.pack.terms;
        let seen = &self.pack.seen;
        let bind = |slot: usize, build: &dyn Fn() -> Option<cel::Value>| {
            let value = self.slots.get(slot)?.get_or_init(|| build()?.try_into().ok());
            Some(CowVal::Borrowed(value.as_deref()?))
        };
        if TIME_DEPENDENT.contains(&name) || name.starts_with("seen.") {
            self.is_momentary.store(true, Ordering::Relaxed);
        }
        // CEL asks for `seen.reads` before it would ask for `seen`,
        // so only the one that is read is worked out.
        if let Some(selection) = name.strip_prefix("seen.") {
            let slot = VARIABLES.len() + terms.len() + seen.keys().position(|known| known == selection)?;
            return bind(slot, &|| self.seen(selection, seen.get(selection)?).as_ref().map(to_cel));
        }
        if let Some(place) = terms.keys().position(|known| known == name) {
            return bind(VARIABLES.len() + place, &|| self.evaluate(terms.get(name)?).ok());
        }
        bind(VARIABLES.binary_search(&name).ok()?, &|| self.variable(name))
    }
}

fn longest_list(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(longest_list).fold(items.len(), usize::max),
        Value::Object(fields) => fields.values().map(longest_list).fold(fields.len(), usize::max),
        _ => 0,
    }
}
