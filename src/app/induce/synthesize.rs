//! From the traces of one population to a spec.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{
    Chance, Trace, flow,
    learn::{self, Row},
    share,
};
use crate::{
    policy::spec::{
        AGE, Bindings, Guard, Seen, State, binding_in, date,
        file::{File, Kind, Step},
        is_id_key, usual_binding,
    },
    redact::Redactor,
    types::bare_tool_name,
};

const MIN_TRACES: usize = 5;
const MIN_AGREEMENT: f64 = 0.7;
const MAX_CATEGORY_BYTES: usize = 32;
const MAX_DEPTH: usize = 3;
/// An action may repeat on one check if this share of its calls did.
const REPEATS: f64 = 0.2;

pub(crate) struct Induction<'a> {
    pub traces: &'a [&'a Trace],
    pub redactor: &'a Redactor,
    /// Told which action is being worked on, several times for each.
    pub progress: &'a dyn Fn(&str),
}

pub(crate) struct Gated {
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
    pub gated: Vec<Gated>,
    /// Why each other candidate has no guard.
    pub declined: Vec<String>,
}

/// How a tool is used across the traces.
#[derive(Default)]
struct Usage {
    traces: usize,
    position: f64,
    /// The server that first answered it. Empty if it has none.
    server: String,
    only_reads: bool,
}

impl Induction<'_> {
    /// With no `actions`, every tool that may write and that some traces leave out is tried.
    pub(crate) fn run(&self, name: Option<&str>, actions: &[String]) -> Result<Induced, String> {
        let (usage, total) = (self.usage(), self.traces.len());
        if total < MIN_TRACES {
            return Err(format!("{total} traces are too few; it takes {MIN_TRACES}"));
        }
        if let Some(action) = actions.iter().find(|action| !usage.contains_key(bare_tool_name(action))) {
            return Err(format!(
                "no trace has a successful `{action}`; the tools are: {}",
                usage.keys().copied().collect::<Vec<_>>().join(", ")
            ));
        }
        let mut order: Vec<(&str, &Usage)> = usage.iter().map(|(tool, usage)| (*tool, usage)).collect();
        order.sort_by(|(_, one), (_, other)| {
            (one.position / one.traces as f64).total_cmp(&(other.position / other.traces as f64))
        });
        let mut bindings = Bindings::new();
        for (tool, _) in &order {
            let usual =
                Some(usual_binding(tool)).filter(|usual| !bindings.contains_key(usual) && usual != "input");
            bindings.insert(usual.unwrap_or_else(|| tool.replace('.', "_") + "_result"), (*tool).to_owned());
        }
        let names = bindings.iter().map(|(binding, tool)| (tool.as_str(), binding.clone())).collect();

        let has_mcp = usage.values().any(|usage| !usage.server.is_empty());
        let is_candidate = |tool: &str, usage: &Usage| match actions {
            [] => !usage.only_reads && usage.server.is_empty() != has_mcp,
            named => named.iter().any(|action| bare_tool_name(action) == tool),
        };
        let (mut gated, mut declined) = (Vec::new(), Vec::new());
        for (tool, _) in order.iter().filter(|(tool, usage)| is_candidate(tool, usage)) {
            match self.gate(tool, &bindings, &names) {
                Ok(own) => gated.push(own),
                Err(cause) => declined.push(format!("`{tool}`: {cause}")),
            }
        }
        if gated.is_empty() || !actions.is_empty() && !declined.is_empty() {
            declined.extend(
                declined
                    .is_empty()
                    .then(|| "no tool looks like an action; name one with `--action`".to_owned()),
            );
            return Err(declined.join("\n"));
        }
        let steps = self.steps(&order, &names, &gated);
        let inputs = crate::policy::spec::file::flattened(&steps)
            .into_iter()
            .flat_map(references)
            .filter_map(|reference| reference.strip_prefix("input."));
        let inputs = inputs.map(str::to_owned).collect::<BTreeSet<_>>().into_iter().collect();
        let least = |of: fn(&Gated) -> f64| learn::threshold(gated.iter().map(of).fold(1.0, f64::min));
        let induction = json!({ "traces": total, "agreement": least(|gated| gated.agreement), "crossValidated": least(|gated| gated.cross_validated), "tool": concat!("tower-receipts@", env!("CARGO_PKG_VERSION")) });
        let name = name.or(gated.first().map(|gated| gated.action.as_str())).unwrap_or_default().to_owned();
        let file = File { tracegraph: Some(1), name, inputs, steps, rules: Vec::new(), induction };
        Ok(Induced { file, gated, declined })
    }

    fn usage(&self) -> BTreeMap<&str, Usage> {
        let mut usage = BTreeMap::<&str, Usage>::new();
        for trace in self.traces {
            let mut met = BTreeSet::new();
            for (at, seen) in
                trace.calls.iter().enumerate().filter(|(_, seen)| seen.is_proof && met.insert(seen.tool()))
            {
                let own = usage
                    .entry(seen.tool())
                    .or_insert_with(|| Usage { only_reads: true, ..Usage::default() });
                own.traces += 1;
                own.position += share(at + 1, trace.calls.len());
                if own.server.is_empty() {
                    seen.call.server_name().clone_into(&mut own.server);
                }
                own.only_reads &= trace.readers.contains(seen.tool());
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
        let mut waiting: Vec<(String, &Value, usize)> = state
            .evidence
            .iter()
            .filter_map(|(tool, seen)| Some((names.get(tool)?.clone(), seen.result(), 0)))
            .collect();
        let mut features = BTreeMap::new();
        while let Some((name, value, depth)) = waiting.pop() {
            if let Some(fields) = value.as_object().filter(|_| depth < MAX_DEPTH) {
                let plain = fields.iter().filter(|(key, _)| !is_id_key(key) && !key.contains('.'));
                waiting.extend(plain.map(|(key, field)| (format!("{name}.{key}"), field, depth + 1)));
            } else if depth > 0 && (date(value).is_some() || self.may_show(value)) {
                let name = if date(value).is_some() { name + AGE } else { name };
                features.extend(state.get(&name).map(|value| (name, value)));
            }
        }
        features
    }

    /// The tools that are usually asked about the very entity that `action` is then called on.
    fn openers(&self, action: &str) -> BTreeSet<&str> {
        let (mut counts, mut calls) = (BTreeMap::<&str, usize>::new(), 0);
        for trace in self.traces {
            let Some(own) = trace.calls.iter().find(|seen| seen.tool() == action) else { continue };
            let shares = |seen: &&Seen| seen.is_proof && seen.entity.meets(&own.entity);
            let tools: BTreeSet<&str> = trace
                .calls
                .iter()
                .take_while(|seen| seen.tool() != action)
                .filter(shares)
                .map(Seen::tool)
                .collect();
            tools.into_iter().for_each(|tool| *counts.entry(tool).or_default() += 1);
            calls += 1;
        }
        counts.into_iter().filter(|(_, count)| count * 2 >= calls).map(|(tool, _)| tool).collect()
    }

    fn gate(
        &self,
        action: &str,
        bindings: &Bindings,
        names: &BTreeMap<&str, String>,
    ) -> Result<Gated, String> {
        (self.progress)(action);
        let openers = self.openers(action);
        let chances = self.traces.iter().enumerate().flat_map(|(number, trace)| {
            trace
                .chances(action, |tool| openers.contains(tool))
                .into_iter()
                .map(move |chance| (number, chance))
        });
        // A call that failed shows neither that the action is wanted nor that it is not.
        let chances: Vec<(usize, Chance<'_>)> =
            chances.filter(|(_, chance)| chance.call().is_none_or(|seen| seen.is_proof)).collect();
        let taken = || chances.iter().filter(|(_, chance)| chance.taken.is_some());
        let (acted, decisions) = (taken().count(), chances.len());
        if acted.min(decisions - acted) < 2 {
            return Err(format!(
                "it was called in {acted} of {decisions} cases, and a guard takes two of each kind"
            ));
        }
        let is_unchecked_repeat = |state: State<'_>| {
            state.is_spent && openers.iter().all(|tool| !state.evidence.contains_key(tool))
        };
        let repeats = taken()
            .filter(|(_, chance)| is_unchecked_repeat(State::at(chance.moment(), bindings, false, false)))
            .count();
        let is_repeatable = repeats > 1 && share(repeats, acted) >= REPEATS;
        let row = |(trace, chance): &(usize, Chance<'_>)| Row {
            features: self.features(&State::at(chance.moment(), bindings, is_repeatable, false), names),
            acted: chance.taken.is_some(),
            arguments: chance.moment().arguments.cloned().unwrap_or_default(),
            trace: *trace,
        };
        let rows: Vec<Row> = chances.iter().map(row).collect();
        let (guard, bounds) = learn::fit(&rows.iter().collect::<Vec<_>>());
        if guard.0.is_empty() {
            return Err("no earlier result tells its calls from the cases without one".to_owned());
        }
        let cross_validated = learn::cross_validated(&rows, &|| (self.progress)(action));
        // Always or never acting is right this often. A guard has to remove a third of what that gets wrong.
        let blind = share(acted.max(decisions - acted), decisions);
        let needed = MIN_AGREEMENT.max(blind + (1.0 - blind) / 3.0);
        if cross_validated < needed {
            return Err(format!(
                "the best guard agrees with {:.0}% of held-out cases, and it takes {:.0}%",
                cross_validated * 100.0,
                needed * 100.0
            ));
        }
        Ok(Gated {
            action: action.to_owned(),
            decisions,
            agreement: share(learn::agreeing(&guard, &rows), decisions),
            cross_validated,
            bounds,
            guard,
            is_repeatable,
        })
    }

    /// Works back from the actions: a call bears load if one that does reads its result.
    fn steps(&self, order: &[(&str, &Usage)], names: &BTreeMap<&str, String>, gated: &[Gated]) -> Vec<Step> {
        let features = gated.iter().flat_map(|gated| {
            gated.guard.clauses().map(|clause| &clause.feature).chain(gated.bounds.values())
        });
        let (mut needed, mut steps): (BTreeSet<String>, _) =
            (features.map(|feature| binding_in(feature).to_owned()).collect(), Vec::new());
        for (tool, usage) in order.iter().rev() {
            let (own, binding) = (gated.iter().find(|gated| gated.action == *tool), names.get(tool).cloned());
            let bears_load =
                own.is_some() || binding.as_ref().is_some_and(|binding| needed.contains(binding));
            if !bears_load && usage.traces * 2 < self.traces.len() {
                continue;
            }
            let call = Step {
                id: format!("call-{}", binding.as_deref().unwrap_or(tool)),
                tool: Some((*tool).to_owned()),
                args: Some(flow::arguments(tool, self.traces, names, &|value| self.may_show(value))),
                binding,
                server: Some(usage.server.clone()).filter(|server| !server.is_empty()),
                load_bearing: Some(bears_load),
                ..Step::default()
            };
            needed.extend(references(&call).filter(|_| bears_load).map(binding_in).map(str::to_owned));
            steps.push(match own {
                None => call,
                Some(own) => Step {
                    kind: Kind::Gate,
                    id: format!("gate-{tool}"),
                    guard: Some(own.guard.clone()),
                    then: vec![Step { bounds: own.bounds.clone(), repeatable: own.is_repeatable, ..call }],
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
