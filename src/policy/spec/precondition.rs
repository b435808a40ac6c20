//! What has to be true for one tool to be called.

use std::collections::{BTreeMap, BTreeSet};

use rust_decimal::Decimal;
use serde_json::Value;

use super::{
    Bindings, CallContext, Guard, State,
    file::{Invariant, Step},
};
use crate::types::{
    bare_tool_name,
    json::{self, Fields},
    text::clip,
};

/// One place in a spec where the tool is called.
#[derive(Clone, Debug, Default)]
pub(crate) struct Path {
    /// The gates around it, each with the answer that leads here.
    pub guards: Vec<(Guard, bool)>,
    priors: Vec<String>,
    bounds: BTreeMap<String, String>,
}

/// What a spec's steps, or one of its rules, require before a tool is called.
#[derive(Clone, Debug, Default)]
pub(crate) struct Precondition {
    pub tool: String,
    /// The call must satisfy at least one of them.
    pub paths: Vec<Path>,
    /// Whether a run is expected to make the call when it may. A rule only forbids.
    pub is_expected: bool,
    is_rule: bool,
    is_repeatable: bool,
    pub(super) any_entity: bool,
    description: Option<String>,
}

/// Why a call fails a precondition. The kinds are tracegraph's, and `bound-exceeded`.
#[derive(Clone, Debug)]
pub(crate) struct Violation {
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only `spec check` reports it"))]
    pub kind: &'static str,
    pub message: String,
    /// The values that were found.
    pub state: Vec<String>,
}

impl Violation {
    pub(crate) fn new(kind: &'static str, message: String) -> Self {
        Self { kind, message, state: Vec::new() }
    }
}

pub(crate) fn amount(value: &Value) -> Option<Decimal> {
    let text = json::as_text(value);
    text.trim().parse().or_else(|_| Decimal::from_scientific(&text)).ok()
}

impl Precondition {
    pub(super) fn of_steps(steps: &[Step]) -> Vec<Self> {
        let mut all = BTreeMap::new();
        Self::gather(steps, &[], &mut all);
        let is_restricted = |path: &Path| !path.guards.is_empty() || !path.bounds.is_empty();
        all.into_values().filter(|precondition| precondition.paths.iter().all(is_restricted)).collect()
    }

    fn gather(steps: &[Step], guards: &[(Guard, bool)], all: &mut BTreeMap<String, Self>) {
        for step in steps {
            if let Some(tool) = step.tool.as_deref().map(bare_tool_name) {
                let precondition = all
                    .entry(tool.to_owned())
                    .or_insert_with(|| Self { tool: tool.to_owned(), ..Self::default() });
                precondition.paths.push(Path {
                    guards: guards.to_vec(),
                    priors: Vec::new(),
                    bounds: step.bounds.clone(),
                });
                precondition.is_repeatable |= step.repeatable;
                precondition.is_expected |= !guards.is_empty() && step.load_bearing != Some(false);
            }
            for (branch, answer) in [(&step.then, true), (&step.otherwise, false)] {
                let inner = guards.iter().cloned().chain(step.guard.clone().map(|guard| (guard, answer)));
                Self::gather(branch, &inner.collect::<Vec<_>>(), all);
            }
        }
    }

    pub(super) fn of_rule(rule: &Invariant) -> Self {
        let path = Path {
            guards: rule.requires_guard.iter().map(|guard| (guard.clone(), true)).collect(),
            priors: rule.requires_prior.0.iter().map(|tool| bare_tool_name(tool).to_owned()).collect(),
            bounds: BTreeMap::new(),
        };
        Self {
            tool: bare_tool_name(&rule.action).to_owned(),
            paths: vec![path],
            is_expected: false,
            is_rule: true,
            is_repeatable: rule.repeatable,
            any_entity: rule.any_entity,
            description: rule.description.clone(),
        }
    }

    pub(crate) fn state<'a>(&self, context: CallContext<'a>, bindings: &'a Bindings) -> State<'a> {
        State::at(context, bindings, self.is_repeatable, self.any_entity)
    }

    pub(crate) fn features(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().flat_map(|path| {
            let guarded =
                path.guards.iter().flat_map(|(guard, _)| guard.clauses()).map(|clause| &clause.feature);
            guarded.chain(path.bounds.values()).map(String::as_str)
        })
    }

    /// The ids of the checks that the call would use up, if they passed a call gate.
    pub(super) fn checks_used<'a>(&self, state: &State<'a>) -> BTreeSet<&'a str> {
        let priors = self
            .paths
            .iter()
            .flat_map(|path| &path.priors)
            .filter_map(|tool| state.evidence.get(tool.as_str()).copied());
        let checks = self.features().filter_map(|feature| state.source(feature)).chain(priors);
        checks
            .filter(|observed| observed.call.gated && !self.is_repeatable)
            .map(|observed| observed.call.id.as_str())
            .collect()
    }

    /// Why the call fails the first path, if it fails all of them.
    ///
    /// Bounds are skipped if there are no `arguments`.
    pub(crate) fn violation(&self, state: &State<'_>, arguments: Option<&Value>) -> Option<Violation> {
        let (first, others) = self.paths.split_first()?;
        let mut violation = self.check_path(first, state, arguments)?;
        if others.iter().any(|path| self.check_path(path, state, arguments).is_none()) {
            return None;
        }
        violation.state.extend(self.description.clone());
        Some(violation)
    }

    fn check_path(&self, path: &Path, state: &State<'_>, arguments: Option<&Value>) -> Option<Violation> {
        let tool = &self.tool;
        let check = if state.is_used_up { "a new check" } else { "a check" };
        let found = |feature: &str| match (state.get(feature), state.source(feature)) {
            (Some(value), _) => format!("{feature} is {}", clip(&value.to_string(), 80)),
            (None, Some(observed)) => {
                format!("{feature} cannot be read from the result of `{}`", observed.tool())
            }
            (None, None) => {
                format!("{feature} is unknown: no unused, successful call has returned it for this entity")
            }
        };
        if let Some(prior) = path.priors.iter().find(|prior| !state.evidence.contains_key(prior.as_str())) {
            let message = format!("`{tool}` needs {check} with `{prior}` on the same entity first");
            return Some(Violation::new("missing-prior", message));
        }
        if let Some((guard, answer)) = path
            .guards
            .iter()
            .find(|(guard, answer)| guard.decide(|feature| state.get(feature)) != Some(*answer))
        {
            let features: BTreeSet<&str> = guard.clauses().map(|clause| clause.feature.as_str()).collect();
            let missing_check = if features.iter().any(|feature| state.source(feature).is_none()) {
                format!(", from {check} on the same entity")
            } else {
                String::new()
            };
            return Some(Violation {
                kind: if self.is_rule { "rule-guard-violated" } else { "guard-violated" },
                message: format!(
                    "`{tool}` needs {guard}{}{missing_check}",
                    if *answer { "" } else { " to be false" }
                ),
                state: features.into_iter().map(found).collect(),
            });
        }
        let arguments = arguments?;
        let is_within = |argument: &str, feature: &str| {
            amount(arguments.at(argument))
                .zip(state.get(feature).as_ref().and_then(amount))
                .is_some_and(|(asked, limit)| asked <= limit)
        };
        let (argument, feature) =
            path.bounds.iter().find(|(argument, feature)| !is_within(argument, feature))?;
        Some(Violation {
            kind: "bound-exceeded",
            message: format!("`{tool}` needs its `{argument}` to be at most {feature}"),
            state: vec![
                format!("`{argument}` is {}", clip(&arguments.at(argument).to_string(), 80)),
                found(feature),
            ],
        })
    }
}
