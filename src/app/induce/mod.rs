//! Induces a spec from traces, and compares specs with traces and with each other. `policy` evaluates them.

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

use crate::policy::{
    Spec,
    spec::{Entity, Moment, Seen, reads, related},
};

/// The calls of one run or episode.
pub(crate) struct Trace {
    pub id: String,
    pub place: String,
    pub started: Option<Timestamp>,
    pub calls: Vec<Seen>,
    /// The tools in it that are known only to read.
    pub readers: BTreeSet<String>,
}

/// A call of an action, or an entity that the agent looked at and left alone.
pub(crate) struct Chance<'a> {
    pub trace: &'a Trace,
    tool: &'a str,
    entity: Entity,
    /// The call's place, if it was made.
    pub taken: Option<usize>,
}

impl Trace {
    /// Each call of `action`, and each other entity that a tool which `opens` a case was asked about.
    pub(crate) fn chances<'a>(&'a self, action: &'a str, opens: impl Fn(&str) -> bool) -> Vec<Chance<'a>> {
        let (mut chances, mut covered, mut asked) =
            (Vec::<Chance<'_>>::new(), BTreeSet::new(), BTreeSet::new());
        let calls = || self.calls.iter().enumerate();
        let taken = calls().filter(|(_, seen)| seen.tool() == action).map(|(at, seen)| (at, seen, Some(at)));
        let left = calls().filter(|(_, seen)| seen.is_proof && seen.tool() != action && opens(seen.tool()));
        for (at, seen, taken) in taken.chain(left.map(|(at, seen)| (at, seen, None))) {
            if taken.is_some() || !covered.contains(&at) {
                for mut entity in seen.entity.items() {
                    // An invoice and then an account are one case, if the action would name both.
                    let is_one_case = |last: &mut Chance<'_>| {
                        taken.is_none()
                            && last.taken.is_none()
                            && !asked.contains(seen.tool())
                            && !last.entity.excludes(&entity)
                    };
                    match chances.pop_if(is_one_case) {
                        Some(last) => entity.join(&last.entity),
                        None => asked.clear(),
                    }
                    asked.insert(seen.tool());
                    covered.extend(related(&self.calls, &entity));
                    chances.push(Chance { trace: self, tool: action, entity, taken });
                }
            }
        }
        if chances.is_empty() {
            chances.push(Chance { trace: self, tool: action, entity: Entity::default(), taken: None });
        }
        chances
    }

    /// The chances of `action`, going by the results that `specs` read for it.
    pub(crate) fn chances_under<'a>(&'a self, action: &'a str, specs: &[&Spec]) -> Vec<Chance<'a>> {
        let is_read_by = |spec: &Spec, tool: &str| {
            let mut features = spec
                .licences
                .iter()
                .filter(|licence| licence.tool == action)
                .flat_map(|licence| licence.features());
            features.any(|feature| reads(&spec.bindings, feature, tool))
        };
        self.chances(action, |tool| specs.iter().any(|spec| is_read_by(spec, tool)))
    }
}

impl Chance<'_> {
    pub(crate) fn call(&self) -> Option<&Seen> {
        self.trace.calls.get(self.taken?)
    }

    /// Just before the call, or at the end of the trace.
    pub(crate) fn moment(&self) -> Moment<'_> {
        let Trace { calls, started, .. } = self.trace;
        Moment {
            server: "",
            before: self.taken.and_then(|at| calls.get(..at)).unwrap_or(calls),
            tool: self.tool,
            entity: &self.entity,
            arguments: self.call().map(|seen| &seen.call.arguments),
            now: *started,
        }
    }
}

fn share(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}
