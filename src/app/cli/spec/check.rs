//! `receipts spec check`.

use std::{path::PathBuf, time::Instant};

use serde_json::{Value, json};

use super::{SpecContext, load, traces};
use crate::{
    app::{
        cli::{Failure, Status, files::save, process::suggest_explain},
        induce::{
            Trace,
            conform::{TraceFinding, trace_findings},
        },
        report::{FindingCodes, ReportFormat, Results, Row},
    },
    policy::Spec,
    types::{Verdict, text::counted},
};

#[derive(clap::Args)]
pub(super) struct CheckArgs {
    /// Files or folders of traces
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The spec to check the traces against
    #[arg(short, long, value_name = "FILE", required_unless_present = "rules")]
    spec: Option<PathBuf>,
    /// A file of invariant rules to check the traces against
    #[arg(short, long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Print the result as JSON, in tracegraph's format
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Print a report in this format, as `receipts check` does
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<ReportFormat>,
}

fn conforms(trace_findings: &[TraceFinding]) -> bool {
    trace_findings.iter().all(|trace_finding| !trace_finding.finding.stops())
}

fn level(trace_finding: &TraceFinding) -> &'static str {
    if trace_finding.finding.stops() { "deviation" } else { "note" }
}

fn as_json(trace: &Trace, trace_findings: &[TraceFinding]) -> Value {
    let finding = |trace_finding: &TraceFinding| {
        let mut finding = json!({
            "level": level(trace_finding),
            "kind": trace_finding.kind,
            "traceId": trace.id,
            "message": trace_finding.finding.message,
            "state": trace_finding.finding.evidence,
        });
        if let (Some(fields), Some(at)) = (finding.as_object_mut(), trace_finding.call) {
            fields.insert("eventIndex".to_owned(), at.into());
        }
        finding
    };
    json!({ "traceId": trace.id, "conformant": conforms(trace_findings), "findings": trace_findings.iter().map(finding).collect::<Value>() })
}

fn as_lines(trace: &Trace, trace_finding: &TraceFinding) -> Vec<String> {
    let call = trace_finding.call.map(|at| format!(", call {}", at + 1)).unwrap_or_default();
    let head = format!(
        "{}{call}: {} [{}]: {}",
        trace.id,
        level(trace_finding),
        trace_finding.kind,
        trace_finding.finding.message
    );
    [head]
        .into_iter()
        .chain(trace_finding.finding.evidence.iter().map(|state| format!("    {state}")))
        .collect()
}

impl CheckArgs {
    pub(super) fn run(self, context: &SpecContext) -> Result<Status, Failure> {
        let specs: Vec<Spec> =
            self.spec.iter().chain(&self.rules).map(|path| load(path)).collect::<Result<_, _>>()?;
        let started = Instant::now();
        let (traces, status) = traces::read(context, &self.paths)?;
        let judged: Vec<(&Trace, Vec<TraceFinding>)> =
            traces.iter().map(|trace| (trace, trace_findings(&specs, trace))).collect();
        let total = judged.len();
        let conformant = judged.iter().filter(|(_, trace_findings)| conforms(trace_findings)).count();
        let deviations = judged
            .iter()
            .flat_map(|(_, trace_findings)| trace_findings)
            .filter(|trace_finding| trace_finding.finding.stops())
            .count();
        if self.json {
            let results: Value =
                judged.iter().map(|(trace, trace_findings)| as_json(trace, trace_findings)).collect();
            context.print_json(json!({
                "spec": specs.first().map(Spec::name),
                "traces": total,
                "conformant": conformant,
                "deviations": deviations,
                "results": results,
            }))?;
        } else if let Some(document) = self.format {
            let digest = specs.first().map(|spec| format!("sha256:{}", spec.digest)).unwrap_or_default();
            let row = |(trace, trace_findings): (&Trace, Vec<TraceFinding>)| {
                let verdict = Verdict::new(
                    trace.id.clone(),
                    trace_findings.into_iter().map(|trace_finding| trace_finding.finding).collect(),
                    digest.clone(),
                );
                Row::of_run(&trace.place, &verdict).redacted(context.gate.redactor())
            };
            let unread = (status != Status::Clean).then(|| {
                Row::error("input", "some of the input could not be read; the errors are on stderr")
            });
            let rows = judged.into_iter().map(row).chain(unread).collect();
            save("-".as_ref(), &document.render(&Results::new(rows, None, started.elapsed(), &digest)))?;
        } else {
            let lines = judged.iter().flat_map(|(trace, trace_findings)| {
                trace_findings.iter().flat_map(|trace_finding| as_lines(trace, trace_finding))
            });
            let verb = if total == 1 { "conforms" } else { "conform" };
            let unread = if status == Status::Clean { "" } else { ", and others could not be read" };
            context.print(
                lines.chain([format!("{conformant} of {} {verb}{unread}", counted(total, "trace"))]),
            )?;
            let mut codes = FindingCodes::default();
            codes.add(
                judged
                    .iter()
                    .flat_map(|(_, trace_findings)| trace_findings)
                    .map(|trace_finding| &trace_finding.finding),
            );
            suggest_explain(&codes);
        }
        Ok(status.max(Status::findings_if(conformant < total)))
    }
}
