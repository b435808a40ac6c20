//! What differs between two specs, and which recorded decisions that changes.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::{DecisionPoint, Trace, tools_in};
use crate::{
    policy::{
        Spec,
        spec::{
            Clause, Guard,
            file::{Step, flattened},
        },
    },
    types::bare_tool_name,
};

#[derive(Serialize)]
pub(crate) struct Diff {
    pub identical: bool,
    pub calls: CallsDiff,
    pub gates: Vec<GateDiff>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decisions: Option<DecisionsDiff>,
}

#[derive(Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CallsDiff {
    pub added_tools: Vec<String>,
    pub removed_tools: Vec<String>,
    pub arg_changes: Vec<ToolChange>,
    pub load_bearing_changes: Vec<ToolChange>,
}

#[derive(PartialEq, Serialize)]
pub(crate) struct ToolChange {
    pub tool: String,
    pub from: Value,
    pub to: Value,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GateDiff {
    pub gate_id: String,
    pub identical: bool,
    /// Whole alternatives, so that a change from `and` to `or` shows.
    pub added_clauses: Vec<String>,
    pub removed_clauses: Vec<String>,
    #[serde(rename = "thresholdMoves")]
    pub threshold_changes: Vec<ThresholdChange>,
}

#[derive(Serialize)]
pub(crate) struct ThresholdChange {
    pub feature: String,
    pub op: &'static str,
    pub from: Value,
    pub to: Value,
}

#[derive(Default, Serialize)]
pub(crate) struct DecisionsDiff {
    pub n: usize,
    pub agree: usize,
    #[serde(rename = "flips")]
    pub changed_decisions: Vec<ChangedDecision>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ChangedDecision {
    pub trace_id: String,
    pub action: String,
    pub was_allowed: bool,
    pub is_allowed: bool,
    pub was_called: bool,
}

fn calls(old: &Spec, new: &Spec) -> CallsDiff {
    let before = tools_in(&old.file.steps);
    let after = tools_in(&new.file.steps);
    let changes = |aspect: fn(&Step) -> Value| {
        let of = |spec: &Spec, tool: &str| -> Value {
            let steps = flattened(&spec.file.steps)
                .into_iter()
                .filter(|step| step.tool.as_deref().map(bare_tool_name) == Some(tool));
            let mut aspects: Vec<Value> = steps.map(aspect).collect();
            if aspects.len() == 1 { aspects.remove(0) } else { aspects.into() }
        };
        let both = before.intersection(&after).map(|tool| ToolChange {
            tool: (*tool).to_owned(),
            from: of(old, tool),
            to: of(new, tool),
        });
        both.filter(|change| change.from != change.to).collect()
    };
    CallsDiff {
        added_tools: after.difference(&before).map(|tool| (*tool).to_owned()).collect(),
        removed_tools: before.difference(&after).map(|tool| (*tool).to_owned()).collect(),
        arg_changes: changes(|step| {
            json!({
                "args": step.args,
                "as": step.binding,
                "bounds": step.bounds,
                "repeatable": step.repeatable,
            })
        }),
        load_bearing_changes: changes(|step| (step.load_bearing != Some(false)).into()),
    }
}

/// Each gate with its id and guard. A rule counts as a gate.
///
/// An id is only a label, so the key is what the gate encloses, numbered where several enclose the same.
fn gates(spec: &Spec) -> BTreeMap<(String, usize), (String, Guard)> {
    let steps = flattened(&spec.file.steps).into_iter().filter_map(|step| {
        let inner = |steps: &[Step]| flattened(steps).iter().filter(|step| step.guard.is_some()).count();
        let Step { then, otherwise, .. } = step;
        let shape = json!([tools_in(then), tools_in(otherwise), inner(then), inner(otherwise)]);
        Some((shape, step.id.clone(), step.guard.clone()?))
    });
    let rules = spec.file.rules.iter().map(|rule| {
        let action = &rule.action;
        let priors = &rule.requires_prior.0;
        let after: String = priors.iter().map(|prior| format!(", after {prior}")).collect();
        let shape = json!([action, priors, rule.repeatable, rule.any_entity]);
        let guard = rule.requires_guard.clone().unwrap_or(Guard(vec![Vec::new()]));
        (shape, format!("the rule for {action}{after}"), guard)
    });
    let mut gates = BTreeMap::new();
    let mut counts = BTreeMap::<String, usize>::new();
    for (shape, id, guard) in steps.chain(rules) {
        let count = counts.entry(shape.to_string()).or_default();
        *count += 1;
        gates.insert((shape.to_string(), *count), (id, guard));
    }
    gates
}

fn compare(gate_id: &str, old: Option<&Guard>, new: Option<&Guard>) -> GateDiff {
    let alternatives = |guard: Option<&Guard>| -> BTreeMap<String, Vec<Clause>> {
        let sorted = guard.into_iter().flat_map(|guard| guard.0.clone()).map(|mut clauses| {
            clauses.sort_by_key(Clause::to_string);
            (Guard(vec![clauses.clone()]).to_string(), clauses)
        });
        sorted.collect()
    };
    let mut removed = alternatives(old);
    let mut added = alternatives(new);
    removed.retain(|text, _| added.remove(text).is_none());
    let identical = removed.is_empty() && added.is_empty() && old.is_some() == new.is_some();
    let mut gate = GateDiff { gate_id: gate_id.to_owned(), identical, ..GateDiff::default() };
    let is_alike = |(one, other): (&Clause, &Clause)| {
        one.feature == other.feature
            && one.op == other.op
            && (one.op.is_ordering() || one.value == other.value)
    };
    for (text, before) in removed {
        let counterpart = added
            .extract_if(.., |_, after| {
                before.len() == after.len() && before.iter().zip(&*after).all(is_alike)
            })
            .next();
        let Some((_, after)) = counterpart else {
            gate.removed_clauses.push(text);
            continue;
        };
        let moved =
            before.into_iter().zip(after).filter(|(one, other)| one.value.as_f64() != other.value.as_f64());
        gate.threshold_changes.extend(moved.map(|(one, other)| ThresholdChange {
            feature: one.feature,
            op: one.op.as_str(),
            from: one.value,
            to: other.value,
        }));
    }
    GateDiff { added_clauses: added.into_keys().collect(), ..gate }
}

/// The recorded decisions under `old`, and under `new` with the `assumed` features.
pub(crate) fn decisions(
    old: &Spec,
    new: &Spec,
    assumed: &BTreeMap<String, Value>,
    traces: &[Trace],
) -> DecisionsDiff {
    let allows = |spec: &Spec, point: &DecisionPoint<'_>, assumed: &BTreeMap<String, Value>| {
        let context = point.context();
        spec.preconditions.iter().filter(|precondition| precondition.tool == context.tool).all(
            |precondition| {
                let mut state = precondition.state(context, &spec.bindings);
                state.assumed.clone_from(assumed);
                precondition.violation(&state, context.arguments).is_none()
            },
        )
    };
    let actions: BTreeSet<&str> = old
        .preconditions
        .iter()
        .chain(&new.preconditions)
        .map(|precondition| precondition.tool.as_str())
        .collect();
    let mut decisions = DecisionsDiff::default();
    for trace in traces {
        for point in actions.iter().flat_map(|action| trace.decision_points_under(action, &[old, new])) {
            let was_allowed = allows(old, &point, &BTreeMap::new());
            let is_allowed = allows(new, &point, assumed);
            decisions.n += 1;
            if was_allowed == is_allowed {
                decisions.agree += 1;
                continue;
            }
            decisions.changed_decisions.push(ChangedDecision {
                trace_id: trace.id.clone(),
                action: point.tool.to_owned(),
                was_allowed,
                is_allowed,
                was_called: point.taken.is_some(),
            });
        }
    }
    decisions
}

pub(crate) fn diff(old: &Spec, new: &Spec, traces: Option<&[Trace]>) -> Diff {
    let calls = calls(old, new);
    let before = gates(old);
    let after = gates(new);
    let all: BTreeMap<_, _> = before.iter().chain(&after).map(|(shape, (id, _))| (shape, id)).collect();
    let gate = |(shape, id): (&(String, usize), &String)| {
        compare(id, before.get(shape).map(|(_, guard)| guard), after.get(shape).map(|(_, guard)| guard))
    };
    let gates: Vec<GateDiff> = all.into_iter().map(gate).collect();
    // Adding an ungated call of a gated tool changes no gate, but lifts every restriction on that tool.
    let restricted_tools = |spec: &Spec| {
        spec.preconditions.iter().map(|precondition| precondition.tool.clone()).collect::<BTreeSet<_>>()
    };
    Diff {
        identical: calls == CallsDiff::default()
            && gates.iter().all(|gate| gate.identical)
            && restricted_tools(old) == restricted_tools(new),
        decisions: traces.map(|traces| decisions(old, new, &BTreeMap::new(), traces)),
        calls,
        gates,
    }
}
