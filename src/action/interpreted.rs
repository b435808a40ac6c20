//! One call, as policy, claims, receipts, specs and the ledger all see it.

use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::{Purpose, entity::Entity, map::Phrase, values::role::is_amount};
use crate::{
    lexicon::Set,
    types::{Action, Call, Money, Outcome},
};

#[derive(Clone, Debug)]
pub(crate) struct Interpreted {
    pub call: Arc<Call>,
    pub purpose: Purpose,
    /// Its kind and its values, each in the likeliest reading.
    pub action: Action,
    /// The name of each of its kinds. A command line can have several.
    pub kinds: Vec<String>,
    pub amount: Amount,
    /// For a refund, what an earlier result shows to have been charged.
    pub charged: Option<Money>,
    /// Every name by which a counter knows the other side: a payee's names and accounts, or a refund's charge.
    pub payees: Vec<String>,
    /// The day on which a payment is to go out.
    pub scheduled_day: Option<jiff::civil::Date>,
    /// The first sentence of the tool's description.
    pub summary: String,
    /// The words that a tool map says it backs.
    pub words: Vec<Phrase>,
    /// A tool that cannot be placed counts as a write.
    pub writes: bool,
    pub pays_out: bool,
    pub outcome: Outcome,
    /// False for what only the client reports, under a pack that accepts no such evidence.
    pub trusted: bool,
    /// Whether the host or a tool map says what kind of call it is.
    pub is_stated: bool,
    /// Why its kind is unknown, with what would settle it.
    pub kind_advice: Option<String>,
    /// The result, if it had to be taken out of an envelope.
    pub(super) unwrapped: Option<Value>,
    /// Only specs ask for these two, and they ask again for each later call.
    pub(super) given_entity: OnceLock<Entity>,
    pub(super) returned_entity: OnceLock<Entity>,
}

impl Interpreted {
    /// What the tool itself returned, and null if there is no result.
    pub(crate) fn result(&self) -> &Value {
        self.unwrapped.as_ref().unwrap_or(self.call.content())
    }

    /// What its arguments name.
    pub(crate) fn given_entity(&self) -> &Entity {
        self.given_entity.get_or_init(|| Entity::of(&self.call.arguments))
    }

    /// What its result names.
    pub(crate) fn returned_entity(&self) -> &Entity {
        self.returned_entity.get_or_init(|| Entity::returned(self.result()))
    }

    /// A result whose call cannot be found says nothing of what was done.
    pub(crate) fn is_orphan(&self) -> bool {
        self.call.tool.is_empty()
    }

    /// Whether it succeeded, by a source that the policy accepts.
    pub(crate) fn is_proof(&self) -> bool {
        self.trusted && self.outcome == Outcome::Success && !self.is_orphan()
    }

    /// Whether it has run or been refused, as opposed to only being asked for.
    pub(crate) fn has_ended(&self) -> bool {
        self.call.result.is_some() || self.call.outcome.is_some()
    }

    /// The kinds of the commands that worked, even if another of the call's commands did not.
    pub(crate) fn proven(&self) -> Set {
        let kinds_that = |worked: bool| -> Set {
            let commands = self.purpose.commands.iter();
            commands
                .filter(|command| (command.outcome == Some(Outcome::Success)) == worked)
                .map(|command| command.kinds)
                .collect()
        };
        kinds_that(true) - kinds_that(false)
    }

    /// The action with the amount that the arguments give, since that is what a person is asked to let through.
    pub(crate) fn action_to_approve(&self) -> Action {
        let amount = match (self.amount.literal.as_slice(), &self.action.amount) {
            ([literal], Some(likeliest)) if literal.amount > likeliest.amount => Some(literal.clone()),
            (_, likeliest) => likeliest.clone(),
        };
        Action { amount, ..self.action.clone() }
    }

    /// Whether its name alone fixes its kind, so that no arguments could make inference stricter.
    #[cfg(feature = "cli")]
    pub(crate) fn has_a_fixed_kind(&self) -> bool {
        let own_name = crate::lexicon::terms::name_words(crate::types::bare_tool_name(&self.call.tool));
        let is_by_name =
            self.purpose.name == own_name && self.purpose.statements.is_empty() && !self.purpose.scripted;
        let takes_a_query = super::SIGNS.arguments.sql.fields(&self.call.arguments).next().is_some();
        is_by_name
            && (self.pays_out
                || !self.writes && !takes_a_query && super::purpose::name::only_looks_up(&own_name))
    }

    /// The first argument that is named like an amount.
    pub(crate) fn amount_field(&self) -> Option<&str> {
        let mut fields = self.call.arguments.as_object()?.iter();
        fields.find(|(key, field)| is_amount(key, field)).map(|(key, _)| key.as_str())
    }

    /// The recipients, subjects and ids by which two calls are about the same thing.
    pub(crate) fn entities(&self) -> impl Iterator<Item = &String> {
        self.action.recipients.iter().chain(&self.action.subjects).chain(&self.action.ids)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Amount {
    /// As the arguments and the tool's definition have it, for each currency. Empty if unknown.
    pub literal: Vec<Money>,
    /// With the unit and the currency that the result or the user's request suggests.
    pub likeliest: Option<Money>,
    /// Whether its unit is known, so that the bare number in the arguments backs no other reading.
    pub is_exact: bool,
    pub is_in_minor_units: bool,
}
