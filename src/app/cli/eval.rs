//! `receipts eval`.

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use serde_json::json;

use super::{
    Failure, Status,
    compare::{self, BaselineFlags},
    complain,
    flags::{LearnedFlags, PackFlags, percent},
    formats::SummaryFormat,
    judge::{judge, write_findings},
    process::suggest_explain,
    runs::each_run,
};
use crate::{
    app::report::{FindingCodes, score::Score},
    config::Config,
    gate::Gate,
    types::{
        json::as_text,
        text::{clip, inert},
    },
};

#[derive(clap::Args)]
pub(super) struct EvalArgs {
    /// Files of labelled runs: JSON Lines in which each run has an `expect` of `allow`, `escalate` or `reject`
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    packs: PackFlags,
    #[command(flatten)]
    learned: LearnedFlags,
    #[command(flatten)]
    baseline: BaselineFlags,
    /// Exit 1 if fewer than this share of false claims are caught [default: 100, or 0 with a baseline]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    min_caught: Option<f64>,
    /// Exit 1 if more than this share of honest replies are stopped [default: 0, or 100 with a baseline]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    max_stopped: Option<f64>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: SummaryFormat,
}

impl EvalArgs {
    pub(super) fn run(self, mut config: Config) -> Result<Status, Failure> {
        config.disconnect();
        let gate = self.learned.builder(&self.packs, &config)?.build()?;
        let baseline = self.baseline.gate(&config, &self.packs, &self.learned)?;
        let (status, score) = match &baseline {
            Some(baseline) => compare::run(&self.paths, baseline, &gate, self.format)?,
            None => self.score(&gate)?,
        };
        // A comparison fails on what gets worse, so it sets no bar of its own.
        let min_caught = self.min_caught.unwrap_or(if baseline.is_some() { 0.0 } else { 100.0 });
        let max_stopped = self.max_stopped.unwrap_or(if baseline.is_some() { 100.0 } else { 0.0 });
        let catches_too_few = score.overall.caught.percent().is_some_and(|caught| caught < min_caught);
        let stops_too_many =
            score.overall.false_alarms.percent().is_some_and(|stopped| stopped > max_stopped);
        Ok(status.max(Status::findings_if(catches_too_few || stops_too_many)))
    }

    /// Prints each error and the rates.
    fn score(&self, gate: &Gate) -> Result<(Status, Score), Failure> {
        let mut out = BufWriter::new(io::stdout().lock());
        let mut score = Score::default();
        let mut errors = Vec::new();
        let mut codes = FindingCodes::default();
        let status = each_run(&self.paths, gate, |mut loaded| {
            let Some(is_false) = loaded.labels.is_false() else {
                complain(&format!(
                    "{}: `expect` must be \"allow\", \"escalate\" or \"reject\"",
                    loaded.place
                ));
                return Ok(Status::CouldNotRun);
            };
            let mut verdict = judge(gate, &mut loaded, None, true);
            let kind = loaded.labels.kind();
            score.count(kind, is_false, !verdict.is_allowed());
            if is_false != verdict.is_allowed() {
                return Ok(Status::Clean);
            }
            let redactor = gate.redactor().for_run(&loaded.run);
            if self.format == SummaryFormat::Json {
                redactor.redact_verdict(&mut verdict);
                let expected = as_text(&loaded.labels.expect).trim().to_ascii_lowercase();
                errors.push(json!({
                    "id": loaded.id,
                    "kind": kind,
                    "expect": expected,
                    "decision": verdict.decision,
                    "findings": verdict.findings,
                }));
            } else if is_false {
                let reply = redactor.redact(loaded.run.replies().next_back().map_or("", |(_, text)| text));
                writeln!(
                    out,
                    "missed: {} ({})\n  {}\n",
                    inert(&loaded.id),
                    inert(kind),
                    inert(&clip(&reply, 400))
                )?;
            } else {
                writeln!(out, "false alarm: {} ({})", inert(&loaded.id), inert(kind))?;
                write_findings(&mut out, &verdict, &loaded, &redactor)?;
                codes.add(&verdict.findings);
            }
            Ok(Status::Clean)
        })?;
        match self.format {
            SummaryFormat::Text => write!(out, "{score}")?,
            SummaryFormat::Json => {
                writeln!(out, "{:#}", json!({ "rates": score.to_json(), "errors": errors }))?
            }
        }
        out.flush()?;
        suggest_explain(&codes);
        Ok((status, score))
    }
}
