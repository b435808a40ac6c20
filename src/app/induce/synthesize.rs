//! From the traces of one population to a spec.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{
    DecisionPoint, Trace, flow,
    learn::{self, Row},
    share,
};
use crate::{
    action::entity::is_id_key,
    policy::spec::{
        AGE, Bindings, Guard, ObservedCall, State, binding_in, date,
        file::{File, Kind, Step, flattened},
        usual_binding,
    },
    redact::Redactor,
    types::{bare_tool_name, text::counted},
};

const MIN_TRACES: usize = 5;
const MIN_AGREEMENT: f64 = 0.7;
const MAX_CATEGORY_BYTES: usize = 32;
const MAX_DEPTH: usize = 3;
/// An action may repeat on one check if this share of its calls did.
const MIN_REPEAT_SHARE: f64 = 0.2;

pub(crate) struct Induction<'a> {
    pub traces: &'a [&'a Trace],
    pub redactor: &'a Redactor,
    /// Told which action is being worked on, several times for each.
    pub progress: &'a dyn Fn(&str),
}

/// An action for which a guard was learned, with how well that guard fits the traces.
pub(crate) struct GuardedAction {
    pub action: String,
    pub decisions: usize,
    pub agreement: f64,
    pub cross_validated: f64,
    guard: Guard,
    bounds: BTreeMap<String, String>,
    is_repeatable: bool,
}

pub(crate) struct Induced {
    pub file: File,
    pub gated: Vec<GuardedAction>,
    /// Why each other candidate has no guard.
    pub declined: Vec<String>,
}

/// How a tool is used across the traces.
#[derive(Default)]
struct Usage {
    traces: usize,
    /// The sum, over those traces, of how far through the trace its first call came, from 0 to 1.
    position: f64,
    /// The server that first answered it. Empty if it has none.
    server: String,
    only_reads: bool,
}

impl Usage {
    fn mean_position(&self) -> f64 {
        self.position / self.traces as f64
    }
}

/// A distinct name for each tool's result.
fn bindings_for(tools: &[(&str, &Usage)]) -> Bindings {
    let mut bindings = Bindings::new();
    for (tool, _) in tools {
        let mut binding = usual_binding(tool);
        if binding == "input" || bindings.contains_key(&binding) {
            binding = tool.replace('.', "_") + "_result";
        }
        bindings.insert(binding, (*tool).to_owned());
    }
    bindings
}

impl Induction<'_> {
    /// With no `actions`, every tool that may write and that some traces leave out is tried.
    pub(crate) fn run(&self, name: Option<&str>, actions: &[String]) -> Result<Induced, String> {
        let usage = self.usage();
        let total = self.traces.len();
        if total < MIN_TRACES {
            return Err(format!(
                "too few to learn from: {}; record at least {MIN_TRACES}",
                counted(total, "trace")
            ));
        }
        if let Some(action) = actions.iter().find(|action| !usage.contains_key(bare_tool_name(action))) {
            return Err(format!(
                "no trace has a successful `{action}`; the tools are: {}",
                usage.keys().copied().collect::<Vec<_>>().join(", ")
            ));
        }
        let mut order: Vec<(&str, &Usage)> = usage.iter().map(|(tool, usage)| (*tool, usage)).collect();
        order.sort_by(|(_, one), (_, other)| one.mean_position().total_cmp(&other.mean_position()));
        let bindings = bindings_for(&order);
        let names = bindings.iter().map(|(binding, tool)| (tool.as_str(), binding.clone())).collect();

        let has_mcp = usage.values().any(|usage| !usage.server.is_empty());
        let is_candidate = |tool: &str, usage: &Usage| match actions {
            [] => !usage.only_reads && usage.server.is_empty() != has_mcp,
            named => named.iter().any(|action| bare_tool_name(action) == tool),
        };
        let mut gated = Vec::new();
        let mut declined = Vec::new();
        for (tool, _) in order.iter().filter(|(tool, usage)| is_candidate(tool, usage)) {
            match self.learn_guard(tool, &bindings, &names) {
                Ok(guarded) => gated.push(guarded),
                Err(cause) => declined.push(format!("`{tool}`: {cause}")),
            }
        }
        if gated.is_empty() && declined.is_empty() {
            return Err("no tool looks like an action; name one with `--action`".to_owned());
        }
        if gated.is_empty() || !actions.is_empty() && !declined.is_empty() {
            return Err(declined.join("\n"));
        }
        let steps = self.steps(&order, &names, &gated);
        let inputs = flattened(&steps)
            .into_iter()
            .flat_map(references)
            .filter_map(|reference| reference.strip_prefix("input."));
        let inputs = inputs.map(str::to_owned).collect::<BTreeSet<_>>().into_iter().collect();
        let least =
            |of: fn(&GuardedAction) -> f64| learn::threshold(gated.iter().map(of).fold(1.0, f64::min));
        let induction = json!({
            "traces": total,
            "agreement": least(|gated| gated.agreement),
            "crossValidated": least(|gated| gated.cross_validated),
            "tool": concat!("tower-receipts@", env!("CARGO_PKG_VERSION")),
        });
        let name = name.or(gated.first().map(|gated| gated.action.as_str())).unwrap_or_default().to_owned();
        let file = File { tracegraph: Some(1), name, inputs, steps, rules: Vec::new(), induction };
        Ok(Induced { file, gated, declined })
    }

    fn usage(&self) -> BTreeMap<&str, Usage> {
        let mut usage = BTreeMap::<&str, Usage>::new();
        for trace in self.traces {
            let mut counted = BTreeSet::new();
            for (at, observed) in trace.calls.iter().enumerate() {
                if !observed.is_proof || !counted.insert(observed.tool()) {
                    continue;
                }
                let tool_usage = usage
                    .entry(observed.tool())
                    .or_insert_with(|| Usage { only_reads: true, ..Usage::default() });
                tool_usage.traces += 1;
                tool_usage.position += share(at + 1, trace.calls.len());
                if tool_usage.server.is_empty() {
                    observed.call.server_name().clone_into(&mut tool_usage.server);
                }
                tool_usage.only_reads &= trace.readers.contains(observed.tool());
            }
        }
        usage
    }

    /// A spec is committed and passed around, so it quotes nothing long or sensitive.
    fn may_show(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => text.len() <= MAX_CATEGORY_BYTES && self.redactor.redact(text) == *text,
            other => other.is_number() || other.is_boolean(),
        }
    }

    fn features(&self, state: &State<'_>, names: &BTreeMap<&str, String>) -> BTreeMap<String, Value> {
        let mut pending: Vec<(String, &Value, usize)> = state
            .evidence
            .iter()
            .filter_map(|(tool, observed)| Some((names.get(tool)?.clone(), observed.result(), 0)))
            .collect();
        let mut features = BTreeMap::new();
        while let Some((name, value, depth)) = pending.pop() {
            if depth < MAX_DEPTH
                && let Some(fields) = value.as_object()
            {
                let plain = fields.iter().filter(|(key, _)| !is_id_key(key) && !key.contains('.'));
                pending.extend(plain.map(|(key, field)| (format!("{name}.{key}"), field, depth + 1)));
            } else if depth > 0 && (date(value).is_some() || self.may_show(value)) {
                let name = if date(value).is_some() { name + AGE } else { name };
                features.extend(state.get(&name).map(|value| (name, value)));
            }
        }
        features
    }

    /// The tools that are usually asked about the very entity that `action` is then called on.
    fn lookup_tools(&self, action: &str) -> BTreeSet<&str> {
        let mut counts = BTreeMap::<&str, usize>::new();
        let mut calls = 0;
        for trace in self.traces {
            let Some(first_call) = trace.calls.iter().find(|observed| observed.tool() == action) else {
                continue;
            };
            let shares = |observed: &&ObservedCall| {
                observed.is_proof && observed.entity().overlaps(first_call.entity())
            };
            let tools: BTreeSet<&str> = trace
                .calls
                .iter()
                .take_while(|observed| observed.tool() != action)
                .filter(shares)
                .map(ObservedCall::tool)
                .collect();
            for tool in tools {
                *counts.entry(tool).or_default() += 1;
            }
            calls += 1;
        }
        counts.into_iter().filter(|(_, count)| count * 2 >= calls).map(|(tool, _)| tool).collect()
    }

    fn learn_guard(
        &self,
        action: &str,
        bindings: &Bindings,
        names: &BTreeMap<&str, String>,
    ) -> Result<GuardedAction, String> {
        (self.progress)(action);
        let lookup_tools = self.lookup_tools(action);
        let mut decision_points: Vec<(usize, DecisionPoint<'_>)> = Vec::new();
        for (index, trace) in self.traces.iter().enumerate() {
            for point in trace.decision_points(action, |tool| lookup_tools.contains(tool)) {
                // A failed call does not show whether the action was wanted, so it is left out.
                if point.call().is_none_or(|observed| observed.is_proof) {
                    decision_points.push((index, point));
                }
            }
        }
        let taken = || decision_points.iter().filter(|(_, point)| point.taken.is_some());
        let acted = taken().count();
        let decisions = decision_points.len();
        if acted.min(decisions - acted) < 2 {
            return Err(format!(
                "the tool was called in {acted} of {}; record two cases with a call \
                 and two without",
                counted(decisions, "case")
            ));
        }
        let is_unchecked_repeat = |state: State<'_>| {
            state.is_used_up && lookup_tools.iter().all(|tool| !state.evidence.contains_key(tool))
        };
        let repeats = taken()
            .filter(|(_, point)| is_unchecked_repeat(State::at(point.context(), bindings, false, false)))
            .count();
        let is_repeatable = repeats > 1 && share(repeats, acted) >= MIN_REPEAT_SHARE;
        let row = |(trace, point): &(usize, DecisionPoint<'_>)| Row {
            features: self.features(&State::at(point.context(), bindings, is_repeatable, false), names),
            acted: point.taken.is_some(),
            arguments: point.context().arguments.cloned().unwrap_or_default(),
            trace: *trace,
        };
        let rows: Vec<Row> = decision_points.iter().map(row).collect();
        let (guard, bounds) = learn::fit(&rows.iter().collect::<Vec<_>>());
        if guard.0.is_empty() {
            return Err(
                "no earlier result explains when the tool is called; write a guard by hand".to_owned()
            );
        }
        let cross_validated = learn::cross_validated(&rows, &|| (self.progress)(action));
        // The baseline is to always act, or never to. A guard has to remove a third of its errors.
        let baseline = share(acted.max(decisions - acted), decisions);
        let needed = MIN_AGREEMENT.max(baseline + (1.0 - baseline) / 3.0);
        if cross_validated < needed {
            return Err(format!(
                "the best guard agrees with {:.0}% of held-out cases, and {:.0}% is needed; record \
                 more traces",
                cross_validated * 100.0,
                needed * 100.0
            ));
        }
        Ok(GuardedAction {
            action: action.to_owned(),
            decisions,
            agreement: share(learn::agreeing(&guard, &rows), decisions),
            cross_validated,
            bounds,
            guard,
            is_repeatable,
        })
    }

    /// The spec's steps. It works back from the actions:
    /// a call is load-bearing if such a call reads its result.
    fn steps(
        &self,
        order: &[(&str, &Usage)],
        names: &BTreeMap<&str, String>,
        gated: &[GuardedAction],
    ) -> Vec<Step> {
        let features = gated.iter().flat_map(|gated| {
            gated.guard.clauses().map(|clause| &clause.feature).chain(gated.bounds.values())
        });
        let mut needed: BTreeSet<String> = features.map(|feature| binding_in(feature).to_owned()).collect();
        let mut steps = Vec::new();
        for (tool, usage) in order.iter().rev() {
            let guarded = gated.iter().find(|gated| gated.action == *tool);
            let binding = names.get(tool).cloned();
            let is_load_bearing =
                guarded.is_some() || binding.as_ref().is_some_and(|binding| needed.contains(binding));
            if !is_load_bearing && usage.traces * 2 < self.traces.len() {
                continue;
            }
            let call = Step {
                id: format!("call-{}", binding.as_deref().unwrap_or(tool)),
                tool: Some((*tool).to_owned()),
                args: Some(flow::arguments(tool, self.traces, names, &|value| self.may_show(value))),
                binding,
                server: Some(usage.server.clone()).filter(|server| !server.is_empty()),
                load_bearing: Some(is_load_bearing),
                ..Step::default()
            };
            if is_load_bearing {
                needed.extend(references(&call).map(binding_in).map(str::to_owned));
            }
            steps.push(match guarded {
                None => call,
                Some(guarded) => Step {
                    kind: Kind::Gate,
                    id: format!("gate-{tool}"),
                    guard: Some(guarded.guard.clone()),
                    then: vec![Step {
                        bounds: guarded.bounds.clone(),
                        repeatable: guarded.is_repeatable,
                        ..call
                    }],
                    ..Step::default()
                },
            });
        }
        steps.reverse();
        steps
    }
}

/// `order.id` for each `${order.id}` among a step's arguments.
pub(super) fn references(step: &Step) -> impl Iterator<Item = &str> {
    step.args.iter().flatten().filter_map(|(_, value)| value.as_str()?.strip_prefix("${")?.strip_suffix('}'))
}
