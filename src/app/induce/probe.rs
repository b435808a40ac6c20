//! How precisely the traces determine each threshold, and which values to try next to narrow it down.

use serde::Serialize;
use serde_json::Value;

use super::{Trace, learn::threshold};
use crate::policy::{
    Spec,
    spec::{Clause, Guard, Op, Precondition, number},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Threshold {
    pub feature: String,
    pub op: &'static str,
    pub threshold: Value,
    /// The nearest values on each side, in the cases that this clause decides.
    pub support_below: Option<f64>,
    pub support_above: Option<f64>,
    pub gap: Option<Value>,
    /// Empty if no value lies in the gap.
    pub probes: Vec<Value>,
}

fn measure(clause: &Clause, values: &[f64]) -> Threshold {
    let cut = number(&clause.value).unwrap_or_default();
    let is_below = |value: &f64| *value < cut || *value == cut && matches!(clause.op, Op::Above | Op::AtMost);
    let below = values.iter().copied().filter(is_below).reduce(f64::max);
    let above = values.iter().copied().filter(|value| !is_below(value)).reduce(f64::min);
    let scale = if values.iter().all(|value| value.fract() == 0.0) { 1.0 } else { 100.0 };
    let low = below.unwrap_or(cut - 2.0);
    let high = above.unwrap_or(cut + 2.0);
    let mut probes: Vec<f64> =
        [0.25, 0.5, 0.75].map(|part| ((low + (high - low) * part) * scale).round() / scale).into();
    probes.retain(|probe| low < *probe && *probe < high);
    probes.dedup();
    Threshold {
        feature: clause.feature.clone(),
        op: clause.op.as_str(),
        threshold: clause.value.clone(),
        support_below: below,
        support_above: above,
        gap: below.zip(above).map(|(below, above)| threshold(above - below)),
        probes: probes.into_iter().map(threshold).collect(),
    }
}

fn thresholds_in(
    spec: &Spec,
    precondition: &Precondition,
    guard: &Guard,
    traces: &[Trace],
) -> Vec<Threshold> {
    let decision_points: Vec<_> =
        traces.iter().flat_map(|trace| trace.decision_points_under(&precondition.tool, &[spec])).collect();
    let states: Vec<_> =
        decision_points.iter().map(|point| precondition.state(point.context(), &spec.bindings)).collect();
    let mut thresholds = Vec::new();
    for clauses in &guard.0 {
        for clause in clauses.iter().filter(|clause| clause.op.is_ordering()) {
            // The clause decides a case when the rest of its alternative holds and no other alternative does.
            let siblings =
                Guard(vec![clauses.iter().filter(|sibling| *sibling != clause).cloned().collect()]);
            let others = Guard(guard.0.iter().filter(|other| *other != clauses).cloned().collect());
            let decided = states.iter().filter(|state| {
                let holds = |guard: &Guard| guard.decide(|feature| state.get(feature)) == Some(true);
                holds(&siblings) && !holds(&others)
            });
            let values: Vec<f64> = decided.filter_map(|state| number(&state.get(&clause.feature)?)).collect();
            thresholds.push(measure(clause, &values));
        }
    }
    thresholds
}

pub(crate) fn thresholds(spec: &Spec, traces: &[Trace]) -> Vec<Threshold> {
    let mut visited = Vec::new();
    let mut thresholds = Vec::new();
    for precondition in &spec.preconditions {
        for (guard, _) in precondition.paths.iter().flat_map(|path| &path.guards) {
            if !visited.contains(&guard) {
                visited.push(guard);
                thresholds.extend(thresholds_in(spec, precondition, guard, traces));
            }
        }
    }
    thresholds
}
