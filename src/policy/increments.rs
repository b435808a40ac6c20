//! Which counters a call reads and adds to.

use std::collections::BTreeSet;

use jiff::tz::TimeZone;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    CounterIncrement, CounterValue, Policy, RuleInput, Stage, compile::Counter, file::Grouping, scope::Scope,
};
use crate::{action::Interpreted, types::Money};

/// A call with more payees than this is counted for the first of them.
const MAX_GROUPS: usize = 256;

impl Policy {
    /// What a call would read from each counter and add to it, in the order that [`Self::apply`] expects.
    pub(crate) fn increments(&self, rule_input: &RuleInput<'_>) -> Vec<CounterIncrement> {
        let Some(call) = rule_input.call else { return Vec::new() };
        let subject = call.action.subject_or_all().map(|subject| hex::encode(Sha256::digest(subject)));
        let mut increments = Vec::new();
        for pack in self.packs.iter().filter(|pack| !pack.counters.is_empty()) {
            let scope = Scope::new(pack, *rule_input, Stage::Before, &self.zone, &Value::Null);
            let currency = scope.currency().unwrap_or_default();
            let currencies: BTreeSet<&String> =
                pack.limits.iter().map(|(_, limit)| &limit.currency).collect();
            for counter in &pack.counters {
                let mut rates = Vec::new();
                if !counter.limits.is_empty() {
                    for other in &currencies {
                        if let Some(rate) = pack.rate(other, currency, &counter.limits) {
                            rates.push(((*other).clone(), rate));
                        }
                    }
                }
                let increment = CounterIncrement {
                    key: String::new(),
                    window: counter.window,
                    // If the condition cannot be evaluated, counting the call is the safe choice.
                    adds: scope.holds(&counter.condition).unwrap_or(true),
                    amount: scope.amount.as_ref().and_then(Money::minor_units),
                    currency: currency.to_owned(),
                    rates,
                    subject: subject.clone(),
                };
                for group in groups(counter, &scope, call) {
                    let key = json!([pack.name, counter.name, group]).to_string();
                    increments.push(CounterIncrement {
                        key: hex::encode(Sha256::digest(key)),
                        ..increment.clone()
                    });
                }
            }
        }
        increments.extend(self.specs.iter().filter_map(|spec| spec.increment(rule_input)));
        increments
    }
}

/// The pack's counters as its rules see them. If a call is in several groups of one,
/// the highest values count.
pub(super) fn counters<'a>(
    scope: &Scope<'_>,
    counter_values: &mut impl Iterator<Item = &'a CounterValue>,
) -> Value {
    let Some(call) = scope.rule_input.call else { return Value::Null };
    let read = |counter: &Counter| {
        let highest =
            counter_values.take(groups(counter, scope, call).len()).copied().reduce(CounterValue::max)?;
        Some((counter.name.clone(), json!(highest)))
    };
    scope.pack.counters.iter().filter_map(read).collect()
}

/// Each combination of the values that the counter is split by.
fn groups(counter: &Counter, scope: &Scope<'_>, call: &Interpreted) -> Vec<Vec<String>> {
    let RuleInput { caller, now, .. } = scope.rule_input;
    let mut groups = vec![Vec::new()];
    for by in &counter.by {
        let mut values: BTreeSet<String> = match by {
            // Anonymous callers share one counter.
            Grouping::Caller => caller.map(|caller| caller.id.clone()).into_iter().collect(),
            Grouping::Tool => [call.call.tool.clone()].into(),
            Grouping::Subject => call.action.subjects.iter().cloned().collect(),
            Grouping::Amount => scope.amount.iter().map(Money::to_string).collect(),
            Grouping::Payee => call.payees.iter().map(|payee| payee.trim().to_lowercase()).collect(),
            Grouping::Day => {
                let today = TimeZone::to_datetime(scope.zone, now).date();
                call.scheduled_day.iter().filter(|day| **day > today).map(ToString::to_string).collect()
            }
        };
        if values.is_empty() {
            values.insert(String::new());
        }
        let extended = groups.iter().flat_map(|group: &Vec<String>| {
            values.iter().map(|value| [group.as_slice(), std::slice::from_ref(value)].concat())
        });
        groups = extended.take(MAX_GROUPS).collect();
    }
    groups
}
