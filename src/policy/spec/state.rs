//! What an agent knew about an entity at the moment that it acted on it.

use std::{collections::BTreeMap, sync::Arc};

use jiff::{Timestamp, civil::Date, tz::TimeZone};
use serde_json::Value;

use super::Entity;
use crate::{
    action::Interpreted,
    types::{Call, Outcome, bare_tool_name, json::Fields},
};

/// From an order to its customer to the customer's account.
const MAX_LINKS: usize = 3;
pub(crate) const AGE: &str = ".age_days";

/// For the name that a feature starts with, the tool whose result it reads.
pub(crate) type Bindings = BTreeMap<String, String>;

/// A call as a spec sees it.
#[derive(Clone, Debug)]
pub(crate) struct Seen {
    pub call: Arc<Call>,
    pub is_proof: bool,
    pub entity: Entity,
    interpreted: Arc<Interpreted>,
    may_have_run: bool,
    returned: Entity,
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

impl Seen {
    pub(crate) fn of(past: &Arc<Interpreted>) -> Self {
        let is_held = past.outcome == Outcome::Pending && past.call.result.is_none();
        Self {
            call: Arc::clone(&past.call),
            interpreted: Arc::clone(past),
            is_proof: past.is_proof(),
            entity: Entity::of(&past.call.arguments),
            may_have_run: past.outcome != Outcome::Failed && !is_held,
            returned: Entity::returned(past.result()),
        }
    }

    pub(crate) fn tool(&self) -> &str {
        bare_tool_name(&self.call.tool)
    }

    pub(crate) fn result(&self) -> &Value {
        self.interpreted.result()
    }
}

/// The places of the successful calls that are about `entity`, about something that it leads to, or about nothing in particular.
pub(crate) fn related(calls: &[Seen], entity: &Entity) -> Vec<usize> {
    let is_foreign = |seen: &Seen| {
        entity.excludes(&seen.entity) || !seen.entity.has_id() && entity.excludes(&seen.returned)
    };
    let mut open: Vec<(usize, &Seen)> =
        calls.iter().enumerate().filter(|(_, seen)| seen.is_proof && !is_foreign(seen)).collect();
    let (mut known, mut found) = (entity.clone(), Vec::new());
    for _ in 0..MAX_LINKS {
        open.retain(|(at, seen)| {
            let led_here = entity.meets(&seen.returned) && !entity.meets(&seen.entity);
            let is_linked = led_here
                || known.meets(&seen.entity) && !entity.is_beside(&seen.entity, &seen.returned, &known);
            if is_linked {
                known.join(&seen.returned);
                known.join(&seen.entity);
                found.push(*at);
            }
            !is_linked
        });
    }
    found.extend(
        open.into_iter().filter(|(_, seen)| entity.is_empty() || seen.entity.is_empty()).map(|(at, _)| at),
    );
    found.sort_unstable();
    found
}

/// A point in a run at which a call on an entity is made, or could be.
#[derive(Clone, Copy)]
pub(crate) struct Moment<'a> {
    pub before: &'a [Seen],
    pub tool: &'a str,
    /// Empty if it is not known.
    pub server: &'a str,
    pub entity: &'a Entity,
    /// `None` for a call that was not made.
    pub arguments: Option<&'a Value>,
    pub now: Option<Timestamp>,
}

impl Moment<'_> {
    /// What was looked up of the entity. A name that is new with the call, such as a request id, makes it no other action.
    pub(super) fn subject(&self) -> Entity {
        let others = self.before.iter().filter(|seen| seen.is_proof && seen.tool() != self.tool);
        let mentioned = self.entity.mentioned(others.flat_map(|seen| [&seen.entity, &seen.returned]));
        if mentioned.is_empty() { self.entity.clone() } else { mentioned }
    }
}

pub(crate) struct State<'a> {
    /// The latest result of each tool.
    pub evidence: BTreeMap<&'a str, &'a Seen>,
    /// Whether the same action has used earlier evidence up.
    pub is_spent: bool,
    /// Features that are taken to have these values.
    pub assumed: BTreeMap<String, Value>,
    bindings: &'a Bindings,
    now: Option<Timestamp>,
}

impl<'a> State<'a> {
    pub(crate) fn at(
        moment: Moment<'a>,
        bindings: &'a Bindings,
        is_repeatable: bool,
        any_entity: bool,
    ) -> Self {
        let Moment { before, tool, entity, now, .. } = moment;
        let subject = moment.subject();
        let is_same =
            |seen: &Seen| seen.tool() == tool && seen.may_have_run && subject.is_among(&seen.entity);
        let spent = before.iter().rposition(is_same).filter(|_| !is_repeatable);
        let places = related(before, &if any_entity { Entity::default() } else { entity.clone() });
        let mut latest: BTreeMap<&str, (usize, &Seen)> = BTreeMap::new();
        latest.extend(
            places
                .into_iter()
                .filter(|at| Some(*at) > spent)
                .filter_map(|at| before.get(at).map(|seen| (seen.tool(), (at, seen)))),
        );
        // A look-up that says "failed" the second time cannot be told from one that failed.
        let is_overtaken = |at: usize, seen: &Seen| {
            let is_twin =
                |later: &&Seen| later.tool() == seen.tool() && later.call.arguments == seen.call.arguments;
            before.iter().skip(at).filter(is_twin).any(|later| !later.is_proof && later.call.result.is_some())
        };
        let evidence = latest
            .into_iter()
            .filter(|(_, (at, seen))| !is_overtaken(*at, seen))
            .map(|(tool, (_, seen))| (tool, seen))
            .collect();
        Self { evidence, is_spent: spent.is_some(), assumed: BTreeMap::new(), bindings, now }
    }

    /// The call whose result a feature reads.
    pub(crate) fn source(&self, feature: &str) -> Option<&'a Seen> {
        self.evidence.values().copied().find(|seen| reads(self.bindings, feature, seen.tool()))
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
            let (then, today) =
                (date(field(feature.strip_suffix(AGE)?)?)?, TimeZone::UTC.to_datetime(self.now?).date());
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
