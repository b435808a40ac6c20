//! The variables that a pack's conditions see.

use std::sync::Arc;

use cel::Context;
use jiff::{Timestamp, tz::TimeZone};
use serde_json::{Map, Value, json};

use super::{
    compile::Compiled,
    condition::Condition,
    file::Stage,
    functions::{ROOT, to_cel},
    sql,
};
use crate::{
    action::NO_CURRENCY,
    model::{
        Action, Call, Caller, Code, Money, Outcome,
        json::{self, Fields},
    },
};

/// CEL has no limit of its own, and a model chooses how long its lists are.
const MAX_STEPS: usize = 1_000_000;
const CHEAP: [&str; 4] = ["action", "caller", "limits", "counters"];
const OF_THE_HISTORY: [&str; 2] = ["earlier", "sources"];

/// What is the same for every situation, bound once when a pack loads.
pub(super) struct Constants(Context<'static, 'static>);

impl Constants {
    pub(super) fn new(settings: &Value) -> Self {
        let mut context = ROOT.new_inner_scope();
        context.add_variable_from_value("settings", to_cel(settings));
        Self(context)
    }
}

impl std::fmt::Debug for Constants {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Constants").finish_non_exhaustive()
    }
}

/// A call, with what the engine has made of it.
#[derive(Clone, Debug)]
pub(crate) struct Past {
    pub call: Arc<Call>,
    pub action: Action,
    pub outcome: Outcome,
    pub writes: bool,
    pub pays_out: bool,
    /// False for what only the client reports, under a pack that accepts no such evidence.
    pub trusted: bool,
}

/// The calls of a conversation so far, and what the user last asked.
#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    pub calls: Vec<Past>,
    /// The first call since the user last spoke.
    pub turn_start: usize,
    pub request: String,
}

pub(crate) struct Situation<'a> {
    pub call: Option<&'a Past>,
    pub reply: Option<&'a str>,
    /// What the claim checks have against the reply.
    pub findings: &'a [Code],
    pub history: &'a History,
    pub caller: Option<&'a Caller>,
    pub now: Timestamp,
}

impl Past {
    pub(super) fn result(&self) -> &Value {
        self.call.content()
    }

    pub(super) fn is_proof(&self) -> bool {
        self.trusted && self.outcome == Outcome::Success
    }

    /// Whether it is about one of `entities`, going by its arguments or the id that it returned.
    fn concerns(&self, entities: &[&String]) -> bool {
        let is_one = |text: &str| entities.iter().any(|entity| entity.eq_ignore_ascii_case(text.trim()));
        let mut found = self.action.subject.as_deref().is_some_and(is_one)
            || self.result().has("id") && is_one(&json::as_text(self.result().at("id")));
        json::walk(&self.call.arguments, "", &mut |_, scalar| found |= is_one(&json::as_text(scalar)));
        found
    }
}

/// One pack's view of a situation. A variable is built when a condition first needs it.
pub(super) struct Scope<'a> {
    pack: &'a Compiled,
    situation: &'a Situation<'a>,
    stage: Stage,
    zone: &'a TimeZone,
    counters: &'a Value,
    context: Context<'a, 'a>,
    bound: Vec<&'a str>,
}

impl<'a> Scope<'a> {
    pub(super) fn new(
        pack: &'a Compiled,
        situation: &'a Situation<'a>,
        stage: Stage,
        zone: &'a TimeZone,
        counters: &'a Value,
    ) -> Self {
        Self {
            pack,
            situation,
            stage,
            zone,
            counters,
            context: pack.constants.0.new_inner_scope(),
            bound: vec!["settings"],
        }
    }

    /// Most conditions are settled by what is cheap to bind, so the rest is bound only if the first try fails.
    pub(super) fn evaluate(&mut self, condition: &'a Condition) -> Result<cel::Value, String> {
        let lists = self
            .situation
            .call
            .iter()
            .filter(|_| condition.loops > 0)
            .flat_map(|call| [&call.call.arguments, call.result()]);
        if lists
            .map(longest_list)
            .max()
            .is_some_and(|length| length.saturating_pow(condition.loops) > MAX_STEPS)
        {
            return Err("a list is too long for its loops".to_owned());
        }
        let is_cheap = |name: &&String| {
            CHEAP.contains(&name.as_str())
                || self.stage == Stage::Reply && !OF_THE_HISTORY.contains(&name.as_str())
        };
        let cheap: Vec<&String> = condition.variables.iter().filter(is_cheap).collect();
        cheap.into_iter().for_each(|name| self.bind(name));
        condition.evaluate(&self.context).or_else(|_| {
            condition.variables.iter().for_each(|name| self.bind(name));
            condition.evaluate(&self.context)
        })
    }

    pub(super) fn holds(&mut self, condition: &'a Condition) -> Result<bool, String> {
        match self.evaluate(condition)? {
            cel::Value::Bool(holds) => Ok(holds),
            _ => Err("its condition is not true or false".to_owned()),
        }
    }

    fn bind(&mut self, name: &'a str) {
        if self.bound.contains(&name) {
            return;
        }
        self.bound.push(name);
        let value = match self.pack.terms.get(name) {
            Some(term) => self.evaluate(term).ok(),
            None => self.variable(name).as_ref().map(to_cel),
        };
        value.into_iter().for_each(|value| self.context.add_variable_from_value(name, value));
    }

    /// The call's amount, in the pack's currency if it names none.
    pub(super) fn amount(&self, past: &Past) -> Option<Money> {
        past.action.amount.clone().map(|money| match &self.pack.default_currency {
            Some(default) if money.currency == NO_CURRENCY => Money { currency: default.clone(), ..money },
            _ => money,
        })
    }

    pub(super) fn currency(&self) -> Option<String> {
        self.situation
            .call
            .and_then(|past| self.amount(past))
            .map(|money| money.currency)
            .or(self.pack.default_currency.clone())
    }

    /// The limits that a condition reads, in the call's currency.
    pub(super) fn limits_in(&self, condition: &Condition) -> Vec<String> {
        let applies = |(name, limit): &&(String, Money)| {
            condition.limits.contains(name) && Some(&limit.currency) == self.currency().as_ref()
        };
        self.pack
            .limits
            .iter()
            .filter(applies)
            .map(|(name, limit)| format!("limit `{name}`: {limit}"))
            .collect()
    }

    fn variable(&self, name: &str) -> Option<Value> {
        let Situation { call, reply, findings, history, caller, now } = self.situation;
        let numbered = || history.calls.iter().enumerate();
        Some(match (name, self.stage) {
            ("action", _) => {
                let own = &call.as_ref()?.call;
                let repeats = history.calls.iter().filter(|past| {
                    past.call.tool == own.tool
                        && past.call.server == own.server
                        && past.call.arguments == own.arguments
                });
                let repeats = repeats
                    .filter(|past| past.call.result.is_some() || past.call.outcome.is_some())
                    .map(|past| past.outcome);
                self.describe((*call)?, [("repeats", json!(repeats.collect::<Vec<_>>()))])
            }
            ("args", _) | ("content", Stage::Before) => call.as_ref()?.call.arguments.clone(),
            ("result", _) | ("content", Stage::Result) => call.as_ref()?.result().clone(),
            ("reply", _) | ("content", Stage::Reply) => (*reply)?.into(),
            ("findings", _) => json!(findings),
            ("request", _) => history.request.as_str().into(),
            // An anonymous caller has no id and no roles, so a rule that reads them fails closed.
            ("caller", _) => match caller.filter(|caller| !caller.id.is_empty()) {
                Some(caller) => {
                    json!({ "id": caller.id, "roles": caller.roles, "attributes": caller.attributes })
                }
                None => json!({ "attributes": {} }),
            },
            ("counters", _) => self.counters.clone(),
            ("limits", _) => {
                let currency = self.currency();
                let limits =
                    self.pack.limits.iter().filter(|(_, limit)| Some(&limit.currency) == currency.as_ref());
                limits.map(|(name, limit)| (name.clone(), Value::from(limit.minor_units()))).collect()
            }
            ("now", _) => {
                let local = now.to_zoned_datetime(self.zone.clone());
                let (weekday, time) =
                    (local.strftime("%A").to_string().to_lowercase(), local.strftime("%H:%M").to_string());
                json!({ "seconds": now.as_second(), "date": local.date(), "time": time, "hour": local.hour(), "weekday": weekday, "zone": self.zone.iana_name() })
            }
            ("earlier", _) => numbered().map(|(at, past)| self.describe_past(at, past)).collect(),
            ("prior", _) => {
                let action = &call.as_ref()?.action;
                let entities: Vec<&String> = action
                    .recipients
                    .iter()
                    .chain(&action.subject)
                    .chain(&action.ids)
                    .filter(|entity| !entity.is_empty())
                    .collect();
                numbered()
                    .filter(|(_, past)| past.is_proof() && past.concerns(&entities))
                    .map(|(at, past)| self.describe_past(at, past))
                    .collect()
            }
            ("sources", _) => history
                .calls
                .iter()
                .filter(|past| past.is_proof() && !past.writes)
                .map(|past| past.result().clone())
                .collect(),
            ("sql", _) => sql::classes(&call.as_ref()?.call).into(),
            _ => return None,
        })
    }

    fn describe_past(&self, at: usize, past: &Past) -> Value {
        let present = |value: &Value| if value.is_null() { json!({}) } else { value.clone() };
        let this_turn = at >= self.situation.history.turn_start;
        self.describe(
            past,
            [
                ("args", present(&past.call.arguments)),
                ("result", present(past.result())),
                ("position", at.into()),
                ("this_turn", this_turn.into()),
            ],
        )
    }

    fn describe<const N: usize>(&self, past: &Past, more: [(&str, Value); N]) -> Value {
        let (action, amount) = (&past.action, self.amount(past));
        let fields = [
            ("tool", past.call.tool.as_str().into()),
            ("server", past.call.server_name().into()),
            ("kind", action.kind.as_str().into()),
            ("writes", past.writes.into()),
            ("pays_out", past.pays_out.into()),
            ("amount", amount.as_ref().and_then(Money::minor_units).into()),
            ("currency", amount.map(|money| money.currency).or(self.pack.default_currency.clone()).into()),
            ("recipients", action.recipients.clone().into()),
            ("subject", action.subject.clone().into()),
            ("resource", action.resource.clone().unwrap_or_default().into()),
            ("ids", action.ids.clone().into()),
            ("paths", action.paths.clone().into()),
            ("count", action.count.into()),
            ("outcome", past.outcome.as_str().into()),
        ];
        fields
            .into_iter()
            .chain(more)
            .map(|(name, field)| (name.to_owned(), field))
            .collect::<Map<_, _>>()
            .into()
    }
}

fn longest_list(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(longest_list).fold(items.len(), usize::max),
        Value::Object(fields) => fields.values().map(longest_list).fold(fields.len(), usize::max),
        _ => 0,
    }
}
