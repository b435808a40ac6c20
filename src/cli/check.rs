//! `receipts check`.

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use super::{
    Failure, Status, has_colour,
    setup::{Packs, Who, each_run},
};
use crate::{
    config::Config,
    gate::Gate,
    input::Loaded,
    model::{Decision, Event, Verdict},
    report,
};

#[derive(clap::Args)]
pub(super) struct Check {
    /// Files or folders of recorded runs; `-` is stdin
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Judge only the final reply of each run
    #[arg(long)]
    last_turn: bool,
    #[command(flatten)]
    packs: Packs,
    #[command(flatten)]
    who: Who,
    /// How to print the verdicts
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Jsonl,
    Json,
}

impl Check {
    pub(super) fn run(self, config: Config) -> Result<Status, Failure> {
        let (gate, caller) = (self.packs.offline_gate(config)?, self.who.caller());
        let mut out = BufWriter::new(io::stdout().lock());
        let (mut decisions, mut has_content) = (Vec::new(), false);
        out.write_all(if self.format == Format::Json { b"[" } else { b"" })?;
        let status = each_run(&self.paths, &gate, |mut loaded| {
            let mut verdict = gate.review(
                loaded.id.clone(),
                &mut loaded.run,
                caller.as_ref(),
                self.last_turn,
                loaded.unreadable.as_deref(),
            );
            has_content |= loaded.run.replies().next().is_some() || loaded.run.calls().next().is_some();
            if self.format == Format::Text {
                write_findings(&mut out, &verdict, &loaded, &gate)?;
            } else {
                gate.redactor().redact_verdict(&mut verdict);
                let separator = if self.format == Format::Json && !decisions.is_empty() { "," } else { "" };
                writeln!(out, "{separator}{}", serde_json::to_string(&verdict)?)?;
            }
            decisions.push(verdict.decision);
            Ok(if verdict.is_allowed() { Status::Clean } else { Status::Findings })
        })?;
        let count = |decision| decisions.iter().filter(|own| **own == decision).count();
        let (allowed, escalated, rejected) =
            (count(Decision::Allow), count(Decision::Escalate), count(Decision::Reject));
        match (self.format, decisions.len()) {
            (Format::Json, _) => writeln!(out, "]")?,
            (Format::Jsonl, _) | (_, 0) => {}
            (Format::Text, runs) => {
                let plural = if runs == 1 { "" } else { "s" };
                writeln!(
                    out,
                    "{runs} run{plural} checked: {allowed} allowed, {escalated} escalated, {rejected} rejected"
                )?;
            }
        }
        out.flush()?;
        if !has_content && status == Status::Clean {
            return Err(Failure::Other("nothing was checked: no run has a reply or a tool call".to_owned()));
        }
        Ok(status)
    }
}

pub(super) fn write_findings(
    out: &mut impl Write,
    verdict: &Verdict,
    loaded: &Loaded,
    gate: &Gate,
) -> io::Result<()> {
    let origin = if loaded.id == loaded.place {
        format!("{} (reply)", loaded.place)
    } else {
        format!("{} (reply in {})", loaded.place, loaded.id)
    };
    for finding in &verdict.findings {
        let reply = match finding.event.and_then(|event| loaded.run.events.get(event)) {
            Some(Event::Assistant(text)) => text,
            _ => "",
        };
        let origin = if reply.is_empty() {
            origin.replace(" (reply)", "").replace("(reply in ", "(")
        } else {
            origin.clone()
        };
        writeln!(out, "{}\n", report::text::finding(finding, reply, &origin, gate.redactor(), has_colour()))?;
    }
    Ok(())
}
