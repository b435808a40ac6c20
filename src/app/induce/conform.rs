//! Whether a trace does what the specs say.

use std::collections::BTreeSet;

use super::Trace;
use crate::{
    policy::{
        Spec,
        spec::{Breach, Moment, file::flattened},
    },
    types::Finding,
    types::bare_tool_name,
};

pub(crate) struct Remark {
    pub kind: &'static str,
    /// The call's place among the trace's calls.
    pub call: Option<usize>,
    /// Advisory for a note.
    pub finding: Finding,
}

pub(crate) fn remarks(specs: &[Spec], trace: &Trace) -> Vec<Remark> {
    let mut remarks = Vec::new();
    let mut remark = |spec: &Spec, tool: &str, call, breach: Breach| {
        let kind = breach.kind;
        remarks.push(Remark {
            kind,
            call,
            finding: spec.finding(tool, breach).advisory_if(kind == "unknown-tool"),
        });
    };
    let plain = |kind, message| Breach { kind, message, state: Vec::new() };
    for spec in specs {
        let steps = flattened(&spec.file.steps);
        let tools = |only_load_bearing: bool| -> BTreeSet<&str> {
            let steps = steps.iter().filter(|step| !only_load_bearing || step.load_bearing != Some(false));
            steps.filter_map(|step| step.tool.as_deref()).map(bare_tool_name).collect()
        };
        let (essential, mut known) = (tools(true), tools(false));
        if trace.calls.iter().all(|seen| !steps.is_empty() && !essential.contains(seen.tool())) {
            let message = format!(
                "it calls no tool that `{}` rests on, so nothing in it could be checked",
                spec.name()
            );
            remark(spec, "coverage", None, plain("not-covered", message));
        }
        for (at, seen) in trace.calls.iter().enumerate() {
            let (tool, before) = (seen.tool(), trace.calls.get(..at).unwrap_or_default());
            let moment = Moment {
                server: seen.call.server_name(),
                before,
                tool,
                entity: &seen.entity,
                arguments: Some(&seen.call.arguments),
                now: trace.started,
            };
            spec.breaches(moment).into_iter().for_each(|breach| remark(spec, tool, Some(at), breach));
            if !steps.is_empty() && !seen.call.server_name().is_empty() && known.insert(tool) {
                remark(spec, tool, Some(at), plain("unknown-tool", format!("`{tool}` is not in the spec")));
            }
        }
        for licence in spec.licences.iter().filter(|licence| licence.is_expected) {
            for chance in
                trace.chances_under(&licence.tool, &[spec]).iter().filter(|chance| chance.taken.is_none())
            {
                let moment = chance.moment();
                if licence.breach(&licence.state(moment, &spec.bindings), None).is_none() {
                    let entity: String = moment
                        .entity
                        .values()
                        .take(3)
                        .zip([" for", ",", ","])
                        .map(|(value, before)| format!("{before} {value}"))
                        .collect();
                    let message =
                        format!("the guard of `{}` held{entity}, and it was never called", licence.tool);
                    remark(spec, &licence.tool, None, plain("missed-action", message));
                }
            }
        }
    }
    remarks
}
