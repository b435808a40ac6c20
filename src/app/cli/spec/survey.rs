//! `receipts spec probe` and `census`.

use std::path::PathBuf;

use serde_json::json;

use super::{Bench, load, traces};
use crate::app::{
    cli::{Failure, Status},
    induce::{census, probe},
};

#[derive(clap::Args)]
pub(super) struct Probe {
    spec: PathBuf,
    /// A file or folder of traces; may be repeated
    #[arg(short, long, value_name = "PATH", required = true)]
    traces: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(super) struct Census {
    /// Files or folders of traces
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Probe {
    pub(super) fn run(self, bench: &Bench) -> Result<Status, Failure> {
        let (spec, traces) =
            (load(&self.spec)?, traces::read_all(&bench.gate, &self.traces, bench.episodes)?);
        let thresholds = probe::thresholds(&spec, &traces);
        let line = |own: &probe::Threshold| {
            let [below, above] = [own.support_below, own.support_above]
                .map(|value| value.map_or("none".to_owned(), |value| value.to_string()));
            let advice = match own.probes.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ") {
                none if none.is_empty() => "no value lies between them".to_owned(),
                probes => format!("run cases at {probes}"),
            };
            format!(
                "{} {} {}: the nearest values seen are {below} and {above}; {advice}",
                own.feature, own.op, own.threshold
            )
        };
        match self.json {
            true => bench
                .say_json(json!({ "spec": spec.name(), "traces": traces.len(), "thresholds": thresholds })),
            false => bench.say(
                thresholds
                    .iter()
                    .map(line)
                    .chain(thresholds.is_empty().then(|| "the spec has no threshold".to_owned())),
            ),
        }?;
        Ok(Status::Clean)
    }
}

impl Census {
    pub(super) fn run(self, bench: &Bench) -> Result<Status, Failure> {
        let (traces, status) = traces::read(&bench.gate, &self.paths, bench.episodes)?;
        let populations: Vec<_> = census::populations(&traces)
            .iter()
            .map(|own| census::describe(own, bench.gate.redactor()))
            .collect();
        let empty = traces.iter().filter(|trace| trace.calls.is_empty()).count();
        if self.json {
            bench.say_json(
                json!({ "traces": traces.len(), "skippedEmpty": empty, "populations": populations }),
            )?;
            return Ok(status);
        }
        let mut lines = vec![format!("{} traces, {empty} of them without a call", traces.len())];
        for (own, number) in populations.iter().zip(1..) {
            lines.push(format!(
                "population {number}: {} traces, {:.1} calls each, {:.0}% through MCP",
                own.traces,
                own.mean_calls_per_trace,
                own.mcp_share * 100.0
            ));
            for tool in &own.tools {
                lines.push(format!(
                    "    {}: {} calls in {} traces, {:.0}% failed",
                    tool.tool,
                    tool.calls,
                    tool.traces,
                    tool.error_rate * 100.0
                ));
                lines.extend(tool.top_errors.iter().map(|error| format!("        {error}")));
            }
            lines.extend(own.bigrams.iter().map(|pair| format!("    {} times {}", pair.count, pair.pair)));
        }
        bench.say(lines)?;
        Ok(status)
    }
}
