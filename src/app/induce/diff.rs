//! What differs between two specs, and which recorded decisions that changes.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::{Chance, Trace};
use crate::policy::{
    Spec,
    spec::{
        Clause, Guard,
        file::{Step, flattened},
    },
};
use crate::types::bare_tool_name;

#[derive(Serialize)]
pub(crate) struct Diff {
    pub identical: bool,
    pub calls: Calls,
    pub gates: Vec<Gate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decisions: Option<Decisions>,
}

#[derive(Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Calls {
    pub added_tools: Vec<String>,
    pub removed_tools: Vec<String>,
    pub arg_changes: Vec<Change>,
    pub load_bearing_changes: Vec<Change>,
}

#[derive(PartialEq, Serialize)]
pub(crate) struct Change {
    pub tool: String,
    pub from: Value,
    pub to: Value,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Gate {
    pub gate_id: String,
    pub identical: bool,
    /// Whole alternatives, so that a change from `and` to `or` shows.
    pub added_clauses: Vec<String>,
    pub removed_clauses: Vec<String>,
    pub threshold_moves: Vec<Move>,
}

#[derive(Serialize)]
pub(crate) struct Move {
    pub feature: String,
    pub op: &'static str,
    pub from: Value,
    pub to: Value,
}

#[derive(Default, Serialize)]
pub(crate) struct Decisions {
    pub n: usize,
    pub agree: usize,
    pub flips: Vec<Flip>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Flip {
    pub trace_id: String,
    pub action: String,
    pub was_allowed: bool,
    pub is_allowed: bool,
    pub was_called: bool,
}

fn tools(steps: &[Step]) -> BTreeSet<&str> {
    flattened(steps).into_iter().filter_map(|step| step.tool.as_deref()).map(bare_tool_name).collect()
}

fn calls(old: &Spec, new: &Spec) -> Calls {
    let (before, after) = (tools(&old.file.steps), tools(&new.file.steps));
    let changes = |aspect: fn(&Step) -> Value| {
        let of = |spec: &Spec, tool: &str| -> Value {
            let steps = flattened(&spec.file.steps)
                .into_iter()
                .filter(|step| step.tool.as_deref().map(bare_tool_name) == Some(tool));
            let mut aspects: Vec<Value> = steps.map(aspect).collect();
            if aspects.len() == 1 { aspects.remove(0) } else { aspects.into() }
        };
        let both = before.intersection(&after).map(|tool| Change {
            tool: (*tool).to_owned(),
            from: of(old, tool),
            to: of(new, tool),
        });
        both.filter(|change| change.from != change.to).collect()
    };
    Calls {
        added_tools: after.difference(&before).map(|tool| (*tool).to_owned()).collect(),
        removed_tools: before.difference(&after).map(|tool| (*tool).to_owned()).collect(),
        arg_changes: changes(
            |step| json!({ "args": step.args, "as": step.binding, "bounds": step.bounds, "repeatable": step.repeatable }),
        ),
        load_bearing_changes: changes(|step| (step.load_bearing != Some(false)).into()),
    }
}

/// Gates by what they gate, since an id is only a label. A rule counts as one.
fn gates(spec: &Spec) -> BTreeMap<(String, usize), (String, Guard)> {
    let steps = flattened(&spec.file.steps).into_iter().filter_map(|step| {
        let inner = |steps: &[Step]| flattened(steps).iter().filter(|step| step.guard.is_some()).count();
        let shape =
            json!([tools(&step.then), tools(&step.otherwise), inner(&step.then), inner(&step.otherwise)]);
        Some((shape, step.id.clone(), step.guard.clone()?))
    });
    let rules = spec.file.rules.iter().map(|rule| {
        let (action, priors) = (&rule.action, &rule.requires_prior.0);
        let id = format!(
            "the rule for {action}{}",
            priors.iter().map(|prior| format!(", after {prior}")).collect::<String>()
        );
        (
            json!([action, priors, rule.repeatable, rule.any_entity]),
            id,
            rule.requires_guard.clone().unwrap_or(Guard(vec![Vec::new()])),
        )
    });
    let (mut gates, mut counts) = (BTreeMap::new(), BTreeMap::<String, usize>::new());
    for (shape, id, guard) in steps.chain(rules) {
        let count = counts.entry(shape.to_string()).or_default();
        *count += 1;
        gates.insert((shape.to_string(), *count), (id, guard));
    }
    gates
}

fn compare(gate_id: &str, old: Option<&Guard>, new: Option<&Guard>) -> Gate {
    let alternatives = |guard: Option<&Guard>| -> BTreeMap<String, Vec<Clause>> {
        let sorted = guard.into_iter().flat_map(|guard| guard.0.clone()).map(|mut clauses| {
            clauses.sort_by_key(Clause::to_string);
            (Guard(vec![clauses.clone()]).to_string(), clauses)
        });
        sorted.collect()
    };
    let (mut removed, mut added) = (alternatives(old), alternatives(new));
    removed.retain(|text, _| added.remove(text).is_none());
    let identical = removed.is_empty() && added.is_empty() && old.is_some() == new.is_some();
    let mut gate = Gate { gate_id: gate_id.to_owned(), identical, ..Gate::default() };
    let is_alike = |(one, other): (&Clause, &Clause)| {
        one.feature == other.feature && one.op == other.op && (one.op.orders() || one.value == other.value)
    };
    for (text, before) in removed {
        let twin = added
            .extract_if(.., |_, after| {
                before.len() == after.len() && before.iter().zip(&*after).all(is_alike)
            })
            .next();
        let Some((_, after)) = twin else {
            gate.removed_clauses.push(text);
            continue;
        };
        let moved =
            before.into_iter().zip(after).filter(|(one, other)| one.value.as_f64() != other.value.as_f64());
        gate.threshold_moves.extend(moved.map(|(one, other)| Move {
            feature: one.feature,
            op: one.op.as_str(),
            from: one.value,
            to: other.value,
        }));
    }
    Gate { added_clauses: added.into_keys().collect(), ..gate }
}

/// The recorded decisions under `old`, and under `new` with the `assumed` features.
pub(crate) fn decisions(
    old: &Spec,
    new: &Spec,
    assumed: &BTreeMap<String, Value>,
    traces: &[Trace],
) -> Decisions {
    let allows = |spec: &Spec, chance: &Chance<'_>, assumed: &BTreeMap<String, Value>| {
        let moment = chance.moment();
        spec.licences.iter().filter(|licence| licence.tool == moment.tool).all(|licence| {
            let mut state = licence.state(moment, &spec.bindings);
            state.assumed.clone_from(assumed);
            licence.breach(&state, moment.arguments).is_none()
        })
    };
    let actions: BTreeSet<&str> =
        old.licences.iter().chain(&new.licences).map(|licence| licence.tool.as_str()).collect();
    let mut decisions = Decisions::default();
    for chance in traces
        .iter()
        .flat_map(|trace| actions.iter().flat_map(move |action| trace.chances_under(action, &[old, new])))
    {
        let (was_allowed, is_allowed) =
            (allows(old, &chance, &BTreeMap::new()), allows(new, &chance, assumed));
        decisions.n += 1;
        decisions.agree += usize::from(was_allowed == is_allowed);
        decisions.flips.extend((was_allowed != is_allowed).then(|| Flip {
            trace_id: chance.trace.id.clone(),
            action: chance.tool.to_owned(),
            was_allowed,
            is_allowed,
            was_called: chance.taken.is_some(),
        }));
    }
    decisions
}

pub(crate) fn diff(old: &Spec, new: &Spec, traces: Option<&[Trace]>) -> Diff {
    let (calls, before, after) = (calls(old, new), gates(old), gates(new));
    let all: BTreeMap<_, _> = before.iter().chain(&after).map(|(shape, (id, _))| (shape, id)).collect();
    let gate = |(shape, id): (&(String, usize), &String)| {
        compare(id, before.get(shape).map(|(_, guard)| guard), after.get(shape).map(|(_, guard)| guard))
    };
    let gates: Vec<Gate> = all.into_iter().map(gate).collect();
    // A second, ungated call of a gated tool changes no gate and opens them all.
    let licensed =
        |spec: &Spec| spec.licences.iter().map(|licence| licence.tool.clone()).collect::<BTreeSet<_>>();
    Diff {
        identical: calls == Calls::default()
            && gates.iter().all(|gate| gate.identical)
            && licensed(old) == licensed(new),
        decisions: traces.map(|traces| decisions(old, new, &BTreeMap::new(), traces)),
        calls,
        gates,
    }
}
