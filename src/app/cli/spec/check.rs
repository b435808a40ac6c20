//! `receipts spec check`.

use std::{path::PathBuf, time::Instant};

use serde_json::{Value, json};

use super::{Bench, load, traces};
use crate::{
    app::{
        cli::{Failure, Status, setup::save},
        induce::{
            Trace,
            conform::{Remark, remarks},
        },
        report::{Document, Results, Row},
    },
    policy::Spec,
    types::Verdict,
};

#[derive(clap::Args)]
pub(super) struct Check {
    /// Files or folders of traces
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The spec
    #[arg(short, long, value_name = "FILE", required_unless_present = "rules")]
    spec: Option<PathBuf>,
    /// A file of invariant rules
    #[arg(short, long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Print tracegraph's JSON
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Print a report, as `check` and `audit` do
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Document>,
}

fn conforms(remarks: &[Remark]) -> bool {
    remarks.iter().all(|remark| !remark.finding.stops())
}

fn level(remark: &Remark) -> &'static str {
    if remark.finding.stops() { "deviation" } else { "note" }
}

fn as_json(trace: &Trace, remarks: &[Remark]) -> Value {
    let finding = |remark: &Remark| {
        let mut finding = json!({ "level": level(remark), "kind": remark.kind, "traceId": trace.id, "message": remark.finding.message, "state": remark.finding.evidence });
        finding
            .as_object_mut()
            .into_iter()
            .for_each(|fields| fields.extend(remark.call.map(|at| ("eventIndex".to_owned(), at.into()))));
        finding
    };
    json!({ "traceId": trace.id, "conformant": conforms(remarks), "findings": remarks.iter().map(finding).collect::<Value>() })
}

fn as_lines(trace: &Trace, remark: &Remark) -> Vec<String> {
    let call = remark.call.map(|at| format!(", call {}", at + 1)).unwrap_or_default();
    let head = format!("{}{call}: {} [{}]: {}", trace.id, level(remark), remark.kind, remark.finding.message);
    [head].into_iter().chain(remark.finding.evidence.iter().map(|state| format!("    {state}"))).collect()
}

impl Check {
    pub(super) fn run(self, bench: &Bench) -> Result<Status, Failure> {
        let specs: Vec<Spec> =
            self.spec.iter().chain(&self.rules).map(|path| load(path)).collect::<Result<_, _>>()?;
        let (started, (traces, status)) =
            (Instant::now(), traces::read(&bench.gate, &self.paths, bench.episodes)?);
        let judged: Vec<(&Trace, Vec<Remark>)> =
            traces.iter().map(|trace| (trace, remarks(&specs, trace))).collect();
        let (total, conformant) =
            (judged.len(), judged.iter().filter(|(_, remarks)| conforms(remarks)).count());
        let deviations =
            judged.iter().flat_map(|(_, remarks)| remarks).filter(|remark| remark.finding.stops()).count();
        if self.json {
            let results: Value = judged.iter().map(|(trace, remarks)| as_json(trace, remarks)).collect();
            bench.say_json(json!({ "spec": specs.first().map(Spec::name), "traces": total, "conformant": conformant, "deviations": deviations, "results": results }))?;
        } else if let Some(document) = self.format {
            let digest = specs.first().map(|spec| format!("sha256:{}", spec.digest)).unwrap_or_default();
            let row = |(trace, remarks): (&Trace, Vec<Remark>)| {
                let verdict = Verdict::new(
                    trace.id.clone(),
                    remarks.into_iter().map(|remark| remark.finding).collect(),
                    digest.clone(),
                );
                Row::of_run(&trace.place, &verdict).redacted(bench.gate.redactor())
            };
            let unread = (status != Status::Clean)
                .then(|| Row::error("input", "some of it could not be read; the errors are on stderr"));
            let rows = judged.into_iter().map(row).chain(unread).collect();
            save("-".as_ref(), &document.render(&Results::new(rows, None, started.elapsed(), &digest)))?;
        } else {
            let lines = judged
                .iter()
                .flat_map(|(trace, remarks)| remarks.iter().flat_map(|remark| as_lines(trace, remark)));
            let unread = if status == Status::Clean { "" } else { ", and others could not be read" };
            bench.say(lines.chain([format!("{conformant} of {total} traces conform{unread}")]))?;
        }
        Ok(status.max(if conformant < total { Status::Findings } else { Status::Clean }))
    }
}
