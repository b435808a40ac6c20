//! `receipts spec census`.

use std::path::PathBuf;

use serde_json::json;

use super::{SpecContext, traces};
use crate::app::{
    cli::{Failure, Status},
    induce::census,
};

#[derive(clap::Args)]
pub(super) struct CensusArgs {
    /// Files or folders of traces
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl CensusArgs {
    pub(super) fn run(self, context: &SpecContext) -> Result<Status, Failure> {
        let (traces, status) = traces::read(context, &self.paths)?;
        let populations: Vec<_> = census::populations(&traces)
            .iter()
            .map(|population| census::describe(population, context.gate.redactor()))
            .collect();
        let empty = traces.iter().filter(|trace| trace.calls.is_empty()).count();
        if self.json {
            context.print_json(
                json!({ "traces": traces.len(), "skippedEmpty": empty, "populations": populations }),
            )?;
            return Ok(status);
        }
        let mut lines = vec![format!("{} traces, {empty} of them without a call", traces.len())];
        for (population, number) in populations.iter().zip(1..) {
            lines.push(format!(
                "population {number}: {} traces, {:.1} calls each, {:.0}% through MCP",
                population.traces,
                population.mean_calls_per_trace,
                population.mcp_share * 100.0
            ));
            for tool in &population.tools {
                lines.push(format!(
                    "    {}: {} calls in {} traces, {:.0}% failed",
                    tool.tool,
                    tool.calls,
                    tool.traces,
                    tool.error_rate * 100.0
                ));
                lines.extend(tool.top_errors.iter().map(|error| format!("        {error}")));
            }
            lines.extend(
                population.bigrams.iter().map(|pair| format!("    {} times {}", pair.count, pair.pair)),
            );
        }
        context.print(lines)?;
        Ok(status)
    }
}
