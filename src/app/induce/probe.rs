//! How closely the traces pin each threshold down, and which values would do it better.

use serde::Serialize;
use serde_json::Value;

use super::{Trace, learn::threshold};
use crate::policy::{
    Spec,
    spec::{Clause, Guard, Licence, Op, number},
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

fn pin(clause: &Clause, values: &[f64]) -> Threshold {
    let cut = number(&clause.value).unwrap_or_default();
    let is_below = |value: &f64| *value < cut || *value == cut && matches!(clause.op, Op::Above | Op::AtMost);
    let below = values.iter().copied().filter(is_below).reduce(f64::max);
    let above = values.iter().copied().filter(|value| !is_below(value)).reduce(f64::min);
    let steps_in_one = if values.iter().all(|value| value.fract() == 0.0) { 1.0 } else { 100.0 };
    let (low, high) = (below.unwrap_or(cut - 2.0), above.unwrap_or(cut + 2.0));
    let mut probes: Vec<f64> = [0.25, 0.5, 0.75]
        .map(|part| ((low + (high - low) * part) * steps_in_one).round() / steps_in_one)
        .into();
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

fn of_guard(spec: &Spec, licence: &Licence, guard: &Guard, traces: &[Trace]) -> Vec<Threshold> {
    let chances: Vec<_> =
        traces.iter().flat_map(|trace| trace.chances_under(&licence.tool, &[spec])).collect();
    let states: Vec<_> =
        chances.iter().map(|chance| licence.state(chance.moment(), &spec.bindings)).collect();
    let clauses = guard.0.iter().flat_map(|clauses| clauses.iter().map(move |clause| (clauses, clause)));
    let pinned = clauses.filter(|(_, clause)| clause.op.orders()).map(|(clauses, clause)| {
        let siblings = Guard(vec![clauses.iter().filter(|sibling| *sibling != clause).cloned().collect()]);
        let others = Guard(guard.0.iter().filter(|other| *other != clauses).cloned().collect());
        let decided = states.iter().filter(|state| {
            let holds = |guard: &Guard| guard.decide(|feature| state.get(feature)) == Some(true);
            holds(&siblings) && !holds(&others)
        });
        pin(clause, &decided.filter_map(|state| number(&state.get(&clause.feature)?)).collect::<Vec<_>>())
    });
    pinned.collect()
}

pub(crate) fn thresholds(spec: &Spec, traces: &[Trace]) -> Vec<Threshold> {
    let (mut met, mut thresholds) = (Vec::new(), Vec::new());
    for licence in &spec.licences {
        for (guard, _) in licence.paths.iter().flat_map(|path| &path.guards) {
            if !met.contains(&guard) {
                met.push(guard);
                thresholds.extend(of_guard(spec, licence, guard, traces));
            }
        }
    }
    thresholds
}
