//! What an agent knew about an entity at the moment that it acted on it.

use std::{collections::BTreeMap, sync::Arc};

use jiff::{Timestamp, civil::Date, tz::TimeZone};
use serde_json::Value;

use crate::{
    action::{
        Interpreted,
        entity::{Entity, LinkedNames},
    },
    types::{Call, Outcome, bare_tool_name, json::Fields},
};

/// How many links between entities are followed, as from an order to its customer to the customer's account.
const MAX_LINKS: usize = 3;
pub(crate) const AGE: &str = ".age_days";

/// For the name that a feature starts with, the tool whose result it reads.
pub(crate) type Bindings = BTreeMap<String, String>;

/// An earlier call, with the entities that it names and returns.
#[derive(Clone, Debug)]
pub(crate) struct ObservedCall {
    pub call: Arc<Call>,
    pub is_proof: bool,
    interpreted: Arc<Interpreted>,
    may_have_run: bool,
}

/// The name that a tool's result has unless a step gives it another.
pub(crate) fn usual_binding(tool: &str) -> String {
    let short = ["get_", "check_", "fetch_", "lookup_"].iter().find_map(|verb| tool.strip_prefix(verb));
    short.unwrap_or(tool).replace('.', "_")
}

/// The day that a date or a timestamp is written with.
pub(crate) fn date(value: &Value) -> Option<Date> {
    value.as_str()?.get(..10).filter(|day| day.matches('-').count() == 2)?.parse().ok()
}

impl ObservedCall {
    pub(crate) fn of(past: &Arc<Interpreted>) -> Self {
        let is_held = past.outcome == Outcome::Pending && past.call.result.is_none();
        Self {
            call: Arc::clone(&past.call),
            interpreted: Arc::clone(past),
            is_proof: past.is_proof(),
            may_have_run: past.outcome != Outcome::Failed && !is_held,
        }
    }

    pub(crate) fn tool(&self) -> &str {
        bare_tool_name(&self.call.tool)
    }

    pub(crate) fn entity(&self) -> &Entity {
        self.interpreted.given_entity()
    }

    fn returned(&self) -> &Entity {
        self.interpreted.returned_entity()
    }

    pub(crate) fn result(&self) -> &Value {
        self.interpreted.result()
    }
}

/// The indexes of the successful calls that are about `entity`, about an entity linked to it, or about none.
pub(crate) fn related(calls: &[ObservedCall], entity: &Entity) -> Vec<usize> {
    let is_foreign = |observed: &ObservedCall| {
        entity.excludes(observed.entity())
            || !observed.entity().has_id() && entity.excludes(observed.returned())
    };
    let mut open: Vec<(usize, &ObservedCall)> =
        calls.iter().enumerate().filter(|(_, observed)| observed.is_proof && !is_foreign(observed)).collect();
    let mut known = LinkedNames::default();
    known.add(entity);
    let mut found = Vec::new();
    for _ in 0..MAX_LINKS {
        open.retain(|(at, observed)| {
            let led_here = entity.overlaps(observed.returned()) && !entity.overlaps(observed.entity());
            let is_linked = led_here
                || known.overlaps(observed.entity())
                    && !entity.shares_only_context(observed.entity(), observed.returned(), &known);
            if is_linked {
                known.add(observed.returned());
                known.add(observed.entity());
                found.push(*at);
            }
            !is_linked
        });
    }
    found.extend(
        open.into_iter()
            .filter(|(_, observed)| entity.is_empty() || observed.entity().is_empty())
            .map(|(at, _)| at),
    );
    found.sort_unstable();
    found
}

/// A point in a run at which a call on an entity is made, or could be.
#[derive(Clone, Copy)]
pub(crate) struct CallContext<'a> {
    pub before: &'a [ObservedCall],
    pub tool: &'a str,
    /// Empty if it is not known.
    pub server: &'a str,
    pub entity: &'a Entity,
    /// `None` for a call that was not made.
    pub arguments: Option<&'a Value>,
    pub now: Option<Timestamp>,
}

impl CallContext<'_> {
    /// The part of the entity that earlier calls mention.
    ///
    /// A name that first appears in this call, such as a request id,
    /// must not make a repeat look like a new action.
    pub(super) fn subject(&self) -> Entity {
        let others = self.before.iter().filter(|observed| observed.is_proof && observed.tool() != self.tool);
        let mentioned =
            self.entity.mentioned(others.flat_map(|observed| [observed.entity(), observed.returned()]));
        if mentioned.is_empty() { self.entity.clone() } else { mentioned }
    }
}

/// The evidence that a guard can read for one entity.
pub(crate) struct State<'a> {
    /// The latest result of each tool.
    pub evidence: BTreeMap<&'a str, &'a ObservedCall>,
    /// Whether the same action has used earlier evidence up.
    pub is_used_up: bool,
    /// Features that are taken to have these values.
    pub assumed: BTreeMap<String, Value>,
    bindings: &'a Bindings,
    now: Option<Timestamp>,
}

impl<'a> State<'a> {
    pub(crate) fn at(
        context: CallContext<'a>,
        bindings: &'a Bindings,
        is_repeatable: bool,
        any_entity: bool,
    ) -> Self {
        let CallContext { before, tool, entity, now, .. } = context;
        let subject = context.subject();
        let is_same = |observed: &ObservedCall| {
            observed.tool() == tool && observed.may_have_run && subject.is_among(observed.entity())
        };
        let spent = if is_repeatable { None } else { before.iter().rposition(is_same) };
        let places = related(before, &if any_entity { Entity::default() } else { entity.clone() });
        let mut latest: BTreeMap<&str, (usize, &ObservedCall)> = BTreeMap::new();
        for at in places {
            if let Some(observed) = before.get(at)
                && spent.is_none_or(|spent| at > spent)
            {
                latest.insert(observed.tool(), (at, observed));
            }
        }
        // If the same look-up fails later, its earlier result is dropped.
        // The "failure" may be a changed status.
        let failed_later = |at: usize, observed: &ObservedCall| {
            let is_same_lookup = |later: &&ObservedCall| {
                later.tool() == observed.tool() && later.call.arguments == observed.call.arguments
            };
            before
                .iter()
                .skip(at)
                .filter(is_same_lookup)
                .any(|later| !later.is_proof && later.call.result.is_some())
        };
        let evidence = latest
            .into_iter()
            .filter(|(_, (at, observed))| !failed_later(*at, observed))
            .map(|(tool, (_, observed))| (tool, observed))
            .collect();
        Self { evidence, is_used_up: spent.is_some(), assumed: BTreeMap::new(), bindings, now }
    }

    /// The call whose result a feature reads.
    pub(crate) fn source(&self, feature: &str) -> Option<&'a ObservedCall> {
        self.evidence.values().copied().find(|observed| reads(self.bindings, feature, observed.tool()))
    }

    pub(crate) fn get(&self, feature: &str) -> Option<Value> {
        if let Some(value) = self.assumed.get(feature) {
            return Some(value.clone());
        }
        let result = self.source(feature)?.result();
        let field = |feature: &str| {
            Some(feature.split('.').skip(1).fold(result, Fields::at)).filter(|value| !value.is_null())
        };
        field(feature).cloned().or_else(|| {
            let then = date(field(feature.strip_suffix(AGE)?)?)?;
            let today = TimeZone::UTC.to_datetime(self.now?).date();
            Some(today.since(then).ok()?.get_days().into())
        })
    }
}

/// `order` in `order.total`.
pub(crate) fn binding_in(feature: &str) -> &str {
    feature.split('.').next().unwrap_or_default()
}

/// Whether `feature` is a field of `tool`'s result.
pub(crate) fn reads(bindings: &Bindings, feature: &str, tool: &str) -> bool {
    let binding = binding_in(feature);
    bindings.get(binding).map_or_else(|| usual_binding(tool) == binding, |bound| bound == tool)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::{
        action::{Interpreter, Timeline},
        lexicon::{Additions, Lexicon},
        types::CallResult,
    };

    fn call(place: usize, (sort, one, other): (u8, u8, u8)) -> Arc<Call> {
        let order = format!("A-{one}");
        let customer = format!("C-{other}");
        let (tool, arguments, content) = match sort {
            0 => ("get_order", json!({ "order_id": order }), json!({ "id": order, "customer_id": customer })),
            1 => ("get_order", json!({ "order_id": order }), json!({ "error": "not found" })),
            2 => ("get_customer", json!({ "customer_id": customer }), json!({ "id": customer })),
            3 => ("get_policy", json!({}), json!({ "days": 30 })),
            _ => ("create_refund", json!({ "order_id": order }), json!({ "status": "succeeded" })),
        };
        let result = Some(CallResult { content, flagged: false });
        Arc::new(Call { id: place.to_string(), tool: tool.to_owned(), arguments, result, ..Call::default() })
    }

    /// The ids of the calls that a refund of `entity` would rest on, and whether earlier ones are used up.
    fn evidence(before: &[ObservedCall], entity: &Entity) -> (Vec<String>, bool) {
        let context =
            CallContext { before, tool: "create_refund", server: "", entity, arguments: None, now: None };
        let bindings = Bindings::new();
        let state = State::at(context, &bindings, false, false);
        (state.evidence.values().map(|observed| observed.call.id.clone()).collect(), state.is_used_up)
    }

    proptest! {
        #![proptest_config(crate::seeded(100))]
        #[test]
        fn the_calls_that_bear_on_an_entity_give_the_same_evidence_as_all_do(
            calls in prop::collection::vec((0..5_u8, 0..4_u8, 0..6_u8), 0..16),
        ) {
            let interpreter = Interpreter::new(Lexicon::new(Additions::default()).unwrap(), Vec::new(), true).unwrap();
            let mut history = Timeline::default();
            for (place, choices) in calls.into_iter().enumerate() {
                history.push(interpreter.interpret(&call(place, choices), &history));
            }
            let entity = Entity::of(&json!({ "order_id": "A-1" }));
            let all: Vec<ObservedCall> = history.calls().iter().map(ObservedCall::of).collect();
            let linked: Vec<ObservedCall> = history.linked(&entity).map(ObservedCall::of).collect();
            prop_assert_eq!(evidence(&linked, &entity), evidence(&all, &entity));
        }
    }
}
