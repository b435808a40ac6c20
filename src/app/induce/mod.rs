//! Learns a spec from traces, and compares specs with traces and with each other.
//!
//! [`crate::policy::spec`] evaluates a spec.

pub(crate) mod census;
pub(crate) mod conform;
pub(crate) mod diff;
mod flow;
pub(crate) mod graph;
mod learn;
pub(crate) mod probe;
pub(crate) mod synthesize;

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::{
    action::entity::Entity,
    app::rules::share,
    policy::{
        Spec,
        spec::{
            CallContext, ObservedCall,
            file::{Step, flattened},
            reads, related,
        },
    },
    types::bare_tool_name,
};

/// The calls of one run or episode.
pub(crate) struct Trace {
    pub id: String,
    pub place: String,
    pub started: Option<Timestamp>,
    pub calls: Vec<ObservedCall>,
    /// The tools in it that are known only to read.
    pub readers: BTreeSet<String>,
}

/// A point at which the agent could take an action.
///
/// It either made the call, or looked an entity up and left it alone.
pub(crate) struct DecisionPoint<'a> {
    trace: &'a Trace,
    tool: &'a str,
    entity: Entity,
    /// The index of the call, if it was made.
    pub taken: Option<usize>,
}

impl Trace {
    /// One for each call of `action`, and one for each other entity that the agent looked up.
    ///
    /// `is_lookup` says whether a tool is one that the agent consults before this action.
    pub(crate) fn decision_points<'a>(
        &'a self,
        action: &'a str,
        is_lookup: impl Fn(&str) -> bool,
    ) -> Vec<DecisionPoint<'a>> {
        let calls = || self.calls.iter().enumerate();
        let actions = calls().filter(|(_, observed)| observed.tool() == action);
        let lookups = calls().filter(|(_, observed)| {
            observed.is_proof && observed.tool() != action && is_lookup(observed.tool())
        });

        let mut decision_points = Vec::<DecisionPoint<'_>>::new();
        // The calls that belong to an entity which is listed already, and the tools consulted about the
        // latest one.
        let mut covered = BTreeSet::new();
        let mut consulted = BTreeSet::new();
        for (index, observed) in actions.chain(lookups) {
            let taken = (observed.tool() == action).then_some(index);
            if taken.is_none() && covered.contains(&index) {
                continue;
            }
            for mut entity in observed.entity().items() {
                // Look-ups of an invoice and an account are one decision, since the action names both.
                let is_same_decision = |last: &mut DecisionPoint<'_>| {
                    taken.is_none()
                        && last.taken.is_none()
                        && !consulted.contains(observed.tool())
                        && !last.entity.excludes(&entity)
                };
                match decision_points.pop_if(is_same_decision) {
                    Some(last) => entity.join(&last.entity),
                    None => consulted.clear(),
                }
                consulted.insert(observed.tool());
                covered.extend(related(&self.calls, &entity));
                decision_points.push(DecisionPoint { trace: self, tool: action, entity, taken });
            }
        }
        if decision_points.is_empty() {
            decision_points.push(DecisionPoint {
                trace: self,
                tool: action,
                entity: Entity::default(),
                taken: None,
            });
        }
        decision_points
    }

    /// Like [`Self::decision_points`], where the look-ups are the tools whose results `specs` read for
    /// `action`.
    pub(crate) fn decision_points_under<'a>(
        &'a self,
        action: &'a str,
        specs: &[&Spec],
    ) -> Vec<DecisionPoint<'a>> {
        let is_read_by = |spec: &Spec, tool: &str| {
            let mut features = spec
                .preconditions
                .iter()
                .filter(|precondition| precondition.tool == action)
                .flat_map(|precondition| precondition.features());
            features.any(|feature| reads(&spec.bindings, feature, tool))
        };
        self.decision_points(action, |tool| specs.iter().any(|spec| is_read_by(spec, tool)))
    }
}

impl DecisionPoint<'_> {
    pub(crate) fn call(&self) -> Option<&ObservedCall> {
        self.trace.calls.get(self.taken?)
    }

    /// The context just before the call, or at the end of the trace if there was no call.
    pub(crate) fn context(&self) -> CallContext<'_> {
        let Trace { calls, started, .. } = self.trace;
        CallContext {
            server: "",
            before: self.taken.and_then(|at| calls.get(..at)).unwrap_or(calls),
            tool: self.tool,
            entity: &self.entity,
            arguments: self.call().map(|observed| &observed.call.arguments),
            now: *started,
        }
    }
}

/// The tools that these steps call, including those inside gates.
fn tools_in(steps: &[Step]) -> BTreeSet<&str> {
    flattened(steps).into_iter().filter_map(|step| step.tool.as_deref()).map(bare_tool_name).collect()
}
