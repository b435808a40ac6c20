//! `receipts spec diff`.

use std::path::PathBuf;

use serde_json::json;

use super::{SpecContext, load, traces};
use crate::{
    app::{
        cli::{Failure, Status},
        induce::diff::{self, DecisionsDiff},
    },
    types::text::counted,
};

#[derive(clap::Args)]
pub(super) struct DiffArgs {
    /// The earlier spec
    old: PathBuf,
    /// The later spec
    new: PathBuf,
    /// A file or folder of traces, to see which decisions flip; may be repeated
    #[arg(short, long, value_name = "PATH")]
    traces: Vec<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

/// A line for each decision that flips, and their count.
pub(super) fn changed_decisions(
    DecisionsDiff { n, changed_decisions, .. }: &DecisionsDiff,
) -> impl Iterator<Item = String> {
    let lines = changed_decisions.iter().map(|flip| {
        let change = if flip.is_allowed { "denied -> allowed" } else { "allowed -> denied" };
        format!(
            "{}: `{}` {change} (it was {}called)",
            flip.trace_id,
            flip.action,
            if flip.was_called { "" } else { "not " }
        )
    });
    let verb = if *n == 1 { "flips" } else { "flip" };
    lines.chain([format!("{} of {} {verb}", changed_decisions.len(), counted(n, "decision"))])
}

impl DiffArgs {
    pub(super) fn run(self, context: &SpecContext) -> Result<Status, Failure> {
        let old = load(&self.old)?;
        let new = load(&self.new)?;
        let traces =
            (!self.traces.is_empty()).then(|| traces::read_all(context, &self.traces)).transpose()?;
        let found = diff::diff(&old, &new, traces.as_deref());
        let status = Status::findings_if(!found.identical);
        if self.json {
            context.print_json(json!(found))?;
            return Ok(status);
        }
        let calls = &found.calls;
        let mut lines = Vec::new();
        lines.extend(calls.added_tools.iter().map(|tool| format!("+ call {tool}")));
        lines.extend(calls.removed_tools.iter().map(|tool| format!("- call {tool}")));
        for (aspect, changes) in
            [("arguments", &calls.arg_changes), ("load-bearing", &calls.load_bearing_changes)]
        {
            lines.extend(
                changes.iter().map(|change| {
                    format!("~ call {}, {aspect}: {} -> {}", change.tool, change.from, change.to)
                }),
            );
        }
        for gate in found.gates.iter().filter(|gate| !gate.identical) {
            lines.push(format!("~ {}", gate.gate_id));
            lines.extend(gate.removed_clauses.iter().map(|clauses| format!("    - {clauses}")));
            lines.extend(gate.added_clauses.iter().map(|clauses| format!("    + {clauses}")));
            lines.extend(
                gate.threshold_changes.iter().map(|moved| {
                    format!("    ~ {} {} {} -> {}", moved.feature, moved.op, moved.from, moved.to)
                }),
            );
        }
        lines.push(if found.identical { "the specs are identical" } else { "the specs differ" }.to_owned());
        context.print(lines.into_iter().chain(found.decisions.iter().flat_map(changed_decisions)))?;
        Ok(status)
    }
}
