//! Checks a trace against specs, for `receipts spec check`.

use std::collections::BTreeSet;

use super::{Trace, tools_in};
use crate::{
    policy::{
        Spec,
        spec::{CallContext, Violation, file::flattened},
    },
    types::{Finding, bare_tool_name},
};

/// One way in which a trace departs from a spec.
pub(crate) struct TraceFinding {
    pub kind: &'static str,
    /// The index of the call among the trace's calls. `None` if the finding is about the whole trace.
    pub call: Option<usize>,
    pub finding: Finding,
}

impl TraceFinding {
    fn new(spec: &Spec, tool: &str, call: Option<usize>, violation: Violation) -> Self {
        let kind = violation.kind;
        Self { kind, call, finding: spec.finding(tool, violation).advisory_if(kind == "unknown-tool") }
    }
}

pub(crate) fn trace_findings(specs: &[Spec], trace: &Trace) -> Vec<TraceFinding> {
    let mut found = Vec::new();
    for spec in specs {
        found.extend(check_coverage(spec, trace));
        found.extend(check_calls(spec, trace));
        found.extend(missed_actions(spec, trace));
    }
    found
}

/// A trace about some other task would otherwise pass, since it breaks no guard.
fn check_coverage(spec: &Spec, trace: &Trace) -> Option<TraceFinding> {
    let steps = flattened(&spec.file.steps);
    let load_bearing_tools: BTreeSet<&str> = steps
        .iter()
        .filter(|step| step.load_bearing != Some(false))
        .filter_map(|step| step.tool.as_deref())
        .map(bare_tool_name)
        .collect();
    if trace.calls.iter().any(|observed| steps.is_empty() || load_bearing_tools.contains(observed.tool())) {
        return None;
    }
    let message = format!(
        "the trace calls no tool that `{}` rests on, so nothing could be checked; use the spec for its task",
        spec.name()
    );
    Some(TraceFinding::new(spec, "coverage", None, Violation::new("not-covered", message)))
}

/// The calls that the spec forbids, and the first call of each MCP tool that it does not mention.
fn check_calls(spec: &Spec, trace: &Trace) -> Vec<TraceFinding> {
    let mut known_tools = tools_in(&spec.file.steps);
    let mut found = Vec::new();
    for (index, observed) in trace.calls.iter().enumerate() {
        let tool = observed.tool();
        let context = CallContext {
            server: observed.call.server_name(),
            before: trace.calls.get(..index).unwrap_or_default(),
            tool,
            entity: observed.entity(),
            arguments: Some(&observed.call.arguments),
            now: trace.started,
        };
        for violation in spec.violations(context) {
            found.push(TraceFinding::new(spec, tool, Some(index), violation));
        }
        if !spec.file.steps.is_empty() && !observed.call.server_name().is_empty() && known_tools.insert(tool)
        {
            let violation = Violation::new("unknown-tool", format!("`{tool}` is not in the spec"));
            found.push(TraceFinding::new(spec, tool, Some(index), violation));
        }
    }
    found
}

/// The actions that the agent left out although their guard held.
fn missed_actions(spec: &Spec, trace: &Trace) -> Vec<TraceFinding> {
    let mut found = Vec::new();
    for precondition in spec.preconditions.iter().filter(|precondition| precondition.is_expected) {
        for point in trace.decision_points_under(&precondition.tool, &[spec]) {
            let context = point.context();
            if point.taken.is_some()
                || precondition.violation(&precondition.state(context, &spec.bindings), None).is_some()
            {
                continue;
            }
            let names = context.entity.values().take(3).collect::<Vec<_>>().join(", ");
            let entity = if names.is_empty() { names } else { format!(" for {names}") };
            let message =
                format!("the guard of `{}` held{entity}, and it was never called", precondition.tool);
            found.push(TraceFinding::new(
                spec,
                &precondition.tool,
                None,
                Violation::new("missed-action", message),
            ));
        }
    }
    found
}
