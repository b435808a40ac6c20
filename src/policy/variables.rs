//! The variables that a pack's conditions see. `docs/reference/pack-format.md` lists them.

use serde_json::{Value, json};

use super::{RuleInput, Stage, functions::to_cel, scope::Scope};
use crate::{
    action::{Command, Interpreted},
    types::Money,
};

impl Scope<'_> {
    pub(super) fn variable(&self, name: &str) -> Option<cel::Value> {
        let RuleInput { call, reply, findings, history, caller, now } = self.rule_input;
        let value = match (name, self.stage) {
            ("args", _) | ("content", Stage::Before) => return Some(to_cel(&call?.call.arguments)),
            ("result", _) | ("content", Stage::Result) => return Some(to_cel(call?.result())),
            ("reply", _) | ("content", Stage::Reply) => reply?.into(),
            ("action", _) => {
                let repeats = history.repeats(&call?.call);
                self.action(call?, self.amount.as_ref(), [("repeats", json!(repeats))])
            }
            ("commands", _) => call?.purpose.commands.iter().map(command).collect(),
            ("sql", _) => call?.purpose.statements.iter().map(|statement| statement.class.as_str()).collect(),
            ("findings", _) => json!(findings),
            ("request", _) => history.request().into(),
            ("tools", _) => history.tools().iter().map(|tool| tool.name.as_str()).collect(),
            // An anonymous caller has no id and no roles, so a rule that reads them fails closed.
            ("caller", _) => match caller.filter(|caller| !caller.id.is_empty()) {
                Some(caller) => {
                    json!({ "id": caller.id, "roles": caller.roles, "attributes": caller.attributes })
                }
                None => json!({ "attributes": {} }),
            },
            ("counters", _) => return Some(to_cel(self.counters)),
            ("limits", _) => {
                let limits =
                    self.pack.limits.iter().filter(|(_, limit)| Some(&*limit.currency) == self.currency());
                limits.map(|(name, limit)| (name.clone(), Value::from(limit.minor_units()))).collect()
            }
            ("now", _) => {
                let local = now.to_zoned_datetime(self.zone.clone());
                json!({
                    "seconds": now.as_second(),
                    "date": local.date(),
                    "time": local.strftime("%H:%M").to_string(),
                    "hour": local.hour(),
                    "weekday": local.strftime("%A").to_string().to_lowercase(),
                    "zone": self.zone.iana_name(),
                })
            }
            ("earlier", _) => {
                (0..history.calls().len()).filter_map(|position| self.earlier_call(position)).collect()
            }
            ("prior", _) => {
                history.about(call?).into_iter().filter_map(|position| self.earlier_call(position)).collect()
            }
            ("sources", _) => {
                let reads = history.calls().iter().filter(|earlier| earlier.is_proof() && !earlier.writes);
                reads.map(|read| read.result().clone()).collect()
            }
            _ => return None,
        };
        Some(to_cel(&value))
    }

    pub(super) fn earlier_call(&self, position: usize) -> Option<Value> {
        let history = self.rule_input.history;
        let call = history.calls().get(position)?;
        let present = |value: &Value| if value.is_null() { json!({}) } else { value.clone() };
        let more = [
            ("args", present(&call.call.arguments)),
            ("result", present(call.result())),
            ("position", position.into()),
            ("this_turn", (position >= history.turn_start()).into()),
        ];
        Some(self.action(call, self.pack.strictest_amount(call).as_ref(), more))
    }

    fn action<const N: usize>(
        &self,
        call: &Interpreted,
        amount: Option<&Money>,
        more: [(&str, Value); N],
    ) -> Value {
        let action = &call.action;
        let purpose = &call.purpose;
        let currency = amount.map(|money| money.currency.as_str()).or(self.pack.default_currency.as_deref());
        let charged = call.charged.as_ref().map(|money| self.pack.with_currency(money));
        let charged = charged.filter(|money| Some(&*money.currency) == currency);
        let hosts = purpose.requests.iter().map(|request| request.host()).filter(|host| !host.is_empty());
        let fields = [
            ("tool", call.call.tool.as_str().into()),
            ("server", call.call.server_name().into()),
            ("operation", purpose.name.join("_").into()),
            ("description", call.summary.as_str().into()),
            ("kind", action.kind.as_str().into()),
            ("kinds", call.kinds.clone().into()),
            ("stated", call.is_stated.into()),
            ("writes", call.writes.into()),
            ("pays_out", call.pays_out.into()),
            ("destroys", purpose.destroys.into()),
            ("amount", amount.and_then(Money::minor_units).into()),
            ("currency", currency.into()),
            ("charged", charged.as_ref().and_then(Money::minor_units).into()),
            ("recipients", action.recipients.clone().into()),
            ("hosts", hosts.collect()),
            ("subject", action.subject_or_all().into()),
            ("subjects", action.subjects.clone().into()),
            ("resource", action.resource.clone().unwrap_or_default().into()),
            ("ids", action.ids.clone().into()),
            ("paths", if call.writes { &purpose.paths } else { &action.paths }.clone().into()),
            ("count", action.count.into()),
            ("outcome", call.outcome.as_str().into()),
            ("succeeded", call.is_proof().into()),
        ];
        fields.into_iter().chain(more).map(|(name, field)| (name.to_owned(), field)).collect()
    }
}

fn command(command: &Command) -> Value {
    json!({
        "program": command.program(),
        "words": command.words,
        "options": command.options,
        "line": command.line,
        "kind": command.kind,
        "outcome": command.outcome,
    })
}
