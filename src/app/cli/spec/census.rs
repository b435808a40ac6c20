//! `receipts spec census`.

use std::path::PathBuf;

use serde_json::json;

use super::{SpecContext, traces};
use crate::{
    app::{
        cli::{Failure, Status},
        induce::census,
    },
    types::text::counted,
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
        let mut lines = vec![format!("{}, {empty} of them without a call", counted(traces.len(), "trace"))];
        for (population, number) in populations.iter().zip(1..) {
            lines.push(format!(
                "population {number}: {}, {:.1} calls each, {:.0}% through MCP",
                counted(population.traces, "trace"),
                population.mean_calls_per_trace,
                population.mcp_share * 100.0
            ));
            for tool in &population.tools {
                lines.push(format!(
                    "    {}: {} in {}, {:.0}% failed",
                    tool.tool,
                    counted(tool.calls, "call"),
                    counted(tool.traces, "trace"),
                    tool.error_rate * 100.0
                ));
                lines.extend(tool.top_errors.iter().map(|error| format!("        {error}")));
            }
            lines.extend(
                population
                    .bigrams
                    .iter()
                    .map(|pair| format!("    {} {}", counted(pair.count, "time"), pair.pair)),
            );
        }
        context.print(lines)?;
        Ok(status)
    }
}
