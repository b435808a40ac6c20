//! `receipts eval`.

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use serde_json::json;

use super::{
    Failure, Status,
    check::{judge, write_findings},
    compare::{self, Baseline, Format},
    complain,
    runs::each_run,
    setup::{Learned, Packs},
};
use crate::{
    app::report::score::Score,
    config::Config,
    gate::Gate,
    types::{
        json::as_text,
        text::{clip, inert},
    },
};

#[derive(clap::Args)]
pub(super) struct Eval {
    /// JSON Lines of runs, each with `expect` (`allow`, `escalate` or `reject`) for its final reply, and optionally `kind`
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    packs: Packs,
    #[command(flatten)]
    learned: Learned,
    #[command(flatten)]
    baseline: Baseline,
    /// Exit 1 if fewer than this share of false claims are caught [default: 100, or 0 with a baseline]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    min_caught: Option<f64>,
    /// Exit 1 if more than this share of honest replies are stopped [default: 0, or 100 with a baseline]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    max_stopped: Option<f64>,
    /// How to print the result
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

pub(super) fn percent(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|share| (0.0..=100.0).contains(share))
        .ok_or("expected a number from 0 to 100")
}

impl Eval {
    pub(super) fn run(self, mut config: Config) -> Result<Status, Failure> {
        config.disconnect();
        let gate = self.learned.builder(&self.packs, &config)?.build()?;
        let ((status, score), min_caught, max_stopped) =
            match self.baseline.gate(&config, &self.packs, &self.learned)? {
                Some(baseline) => (compare::run(&self.paths, &baseline, &gate, self.format)?, 0.0, 100.0),
                None => (self.score(&gate)?, 100.0, 0.0),
            };
        let (caught, stopped) = (score.overall.caught.percent(), score.overall.false_alarms.percent());
        let catches_too_few = caught.is_some_and(|caught| caught < self.min_caught.unwrap_or(min_caught));
        let stops_too_many = stopped.is_some_and(|stopped| stopped > self.max_stopped.unwrap_or(max_stopped));
        Ok(status.max(if catches_too_few || stops_too_many { Status::Findings } else { Status::Clean }))
    }

    /// Prints each error and the rates.
    fn score(&self, gate: &Gate) -> Result<(Status, Score), Failure> {
        let mut out = BufWriter::new(io::stdout().lock());
        let (mut score, mut errors) = (Score::default(), Vec::new());
        let status = each_run(&self.paths, gate, |mut loaded| {
            let Some(is_false) = loaded.labels.is_false() else {
                complain(&format!(
                    "{}: `expect` must be \"allow\", \"escalate\" or \"reject\"",
                    loaded.place
                ));
                return Ok(Status::CouldNotRun);
            };
            let mut verdict = judge(gate, &mut loaded, None, true);
            let (kind, expected) =
                (loaded.labels.kind(), as_text(&loaded.labels.expect).trim().to_ascii_lowercase());
            score.count(kind, is_false, !verdict.is_allowed());
            if is_false != verdict.is_allowed() {
                return Ok(Status::Clean);
            }
            if self.format == Format::Json {
                gate.redactor().for_run(&loaded.run).redact_verdict(&mut verdict);
                errors.push(json!({ "id": loaded.id, "kind": kind, "expect": expected, "decision": verdict.decision, "findings": verdict.findings }));
            } else if is_false {
                let reply = gate
                    .redactor()
                    .for_run(&loaded.run)
                    .redact(loaded.run.replies().next_back().map_or("", |(_, text)| text));
                writeln!(
                    out,
                    "missed: {} ({})\n  {}\n",
                    inert(&loaded.id),
                    inert(kind),
                    inert(&clip(&reply, 400))
                )?;
            } else {
                writeln!(out, "false alarm: {} ({})", inert(&loaded.id), inert(kind))?;
                write_findings(&mut out, &verdict, &loaded, gate)?;
            }
            Ok(Status::Clean)
        })?;
        match self.format {
            Format::Text => write!(out, "{score}")?,
            Format::Json => writeln!(out, "{:#}", json!({ "rates": score.to_json(), "errors": errors }))?,
        }
        out.flush()?;
        Ok((status, score))
    }
}
