//! The rule evaluator.

mod condition;
mod pack;
#[cfg(test)]
mod tests;

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use self::pack::Compiled;
pub use self::pack::Pack;
use crate::{
    action::NO_CURRENCY,
    model::{Action, Call, Caller, Code, ConfigError, Finding, Money},
};

/// A call as the rules see it.
pub(crate) struct Proposal<'a> {
    pub call: &'a Call,
    pub action: &'a Action,
    pub writes: bool,
    pub pays_out: bool,
    pub caller: Option<&'a Caller>,
}

/// The packs in force.
#[derive(Debug)]
pub(crate) struct Policy {
    packs: Vec<Compiled>,
    pub digest: String,
}

impl Policy {
    pub(crate) fn new(packs: &[Pack]) -> Result<Self, ConfigError> {
        let (mut compiled, mut digest) = (Vec::new(), Sha256::new());
        for (at, pack) in packs.iter().enumerate() {
            if !packs.iter().take(at).any(|earlier| earlier.source == pack.source) {
                digest.update(Sha256::digest(pack.source.as_bytes()));
                compiled.push(pack.compile()?);
            }
        }
        Ok(Self { packs: compiled, digest: format!("sha256:{}", hex::encode(digest.finalize())) })
    }

    pub(crate) fn has_rules(&self) -> bool {
        self.packs.iter().any(|pack| !pack.rules.is_empty())
    }

    /// The first pack that accepts no reported evidence for a write.
    pub(crate) fn distrusts_reported(&self) -> Option<&str> {
        self.packs.iter().find(|pack| !pack.accepts_reported_writes).map(|pack| pack.name.as_str())
    }

    pub(crate) fn screen(&self, proposal: &Proposal<'_>) -> Vec<Finding> {
        self.packs
            .iter()
            .filter(|pack| !pack.rules.is_empty())
            .flat_map(|pack| screen(pack, proposal))
            .collect()
    }
}

fn screen(pack: &Compiled, proposal: &Proposal<'_>) -> Vec<Finding> {
    let Proposal { call, action, writes, pays_out, caller } = proposal;
    let amount = action.amount.clone().map(|money| match &pack.default_currency {
        Some(default) if money.currency == NO_CURRENCY => Money { currency: default.clone(), ..money },
        _ => money,
    });
    let currency = amount.as_ref().map(|money| &money.currency).or(pack.default_currency.as_ref());
    let limits = pack.limits.iter().filter(|(_, limit)| Some(&limit.currency) == currency);
    let limits: Map<String, Value> =
        limits.map(|(name, limit)| (name.clone(), limit.minor_units().into())).collect();
    let action_fields = json!({
        "tool": call.tool, "kind": action.kind, "writes": writes, "pays_out": pays_out,
        "amount": amount.as_ref().and_then(Money::minor_units), "currency": currency,
        "recipients": action.recipients, "subject": action.subject, "ids": action.ids, "paths": action.paths, "count": action.count,
    });
    // An anonymous caller has no id, so a rule that reads it fails closed.
    let caller_fields = match caller {
        Some(caller) => json!({ "id": caller.id, "roles": caller.roles, "attributes": caller.attributes }),
        None => json!({}),
    };
    let variables = condition::variables([
        ("action", &action_fields),
        ("args", &call.arguments),
        ("caller", &caller_fields),
        ("limits", &Value::Object(limits)),
    ]);

    let observed =
        amount.map_or_else(|| format!("`{}`", call.tool), |amount| format!("`{}` for {amount}", call.tool));
    let fired = pack.rules.iter().filter_map(|rule| {
        let message = match rule.condition.holds(&variables) {
            Ok(false) => return None,
            Ok(true) => rule.message.clone(),
            Err(cause) => format!("{} (the rule applies because {cause})", rule.message),
        };
        let motive = rule.motive.as_ref().map(|motive| format!("motive: {motive}"));
        let finding = Finding::new(Code::PolicyViolation, message).citing([observed.clone()]).citing(motive);
        Some(Finding { severity: rule.severity, rule: Some(rule.id.clone()), ..finding })
    });
    fired.collect()
}
