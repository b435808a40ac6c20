//! `receipts check`.

use std::{
    collections::BTreeMap,
    io::{self, BufWriter, Write},
    path::PathBuf,
    time::Instant,
};

use super::{
    Failure, Status, complain,
    flags::{CallerFlags, LearnedFlags, PackFlags},
    judge::{judge, write_findings},
    process::suggest_explain,
    runs::map_runs,
};
use crate::{
    app::{
        input::Loaded,
        report::{FindingCodes, ReportFormat, Results, Row},
    },
    config::Config,
    gate::Gate,
    review::conversation::Annotations,
    types::{Decision, Run, Verdict, text::counted},
};

#[derive(clap::Args)]
pub(super) struct CheckArgs {
    /// Files or folders of recorded runs; `-` is stdin
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Judge only the final reply of each run
    #[arg(long)]
    last_turn: bool,
    #[command(flatten)]
    packs: PackFlags,
    #[command(flatten)]
    learned: LearnedFlags,
    #[command(flatten)]
    caller_flags: CallerFlags,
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
    Junit,
    Markdown,
    #[value(alias = "dashboard")]
    Html,
}

/// A run with its verdict, in the form that is printed.
enum Printed {
    Text(Vec<u8>),
    Row(Box<Row>),
}

impl Format {
    fn report(self) -> Option<ReportFormat> {
        match self {
            Self::Text | Self::Jsonl | Self::Json => None,
            Self::Junit => Some(ReportFormat::Junit),
            Self::Markdown => Some(ReportFormat::Markdown),
            Self::Html => Some(ReportFormat::Html),
        }
    }
}

impl CheckArgs {
    /// Gives the verdict as it may leave the process, and its printed form.
    fn print(&self, gate: &Gate, mut loaded: Loaded, mut verdict: Verdict) -> (Verdict, Printed) {
        // A run's redactor is slow to build, and most verdicts quote nothing.
        let quotes_the_run = verdict.may_quote_its_run() || self.format == Format::Html;
        let for_run = quotes_the_run.then(|| gate.redactor().for_run(&loaded.run));
        let redactor = for_run.as_ref().unwrap_or(gate.redactor());
        if !gate.engine().policy.allows_free_text() {
            verdict = verdict.without_free_text();
            loaded.run = Run::default();
        }
        redactor.redact_verdict(&mut verdict);
        gate.redactor().redact_string(&mut verdict.id);
        let mut text = Vec::new();
        let printed = match self.format {
            Format::Text => {
                drop(write_findings(&mut text, &verdict, &loaded, redactor));
                Printed::Text(text)
            }
            Format::Jsonl | Format::Json => {
                drop(serde_json::to_writer(&mut text, &verdict));
                text.push(b'\n');
                Printed::Text(text)
            }
            Format::Junit | Format::Markdown | Format::Html => {
                let mut row = Row::of_run(&loaded.place, &verdict);
                if self.format == Format::Html {
                    let from = loaded.first_judged(self.last_turn);
                    let annotations =
                        Annotations { from, claims: &verdict.claims, findings: &verdict.findings };
                    row.steps = gate.view_of(&loaded.run, annotations, redactor);
                }
                Printed::Row(Box::new(row))
            }
        };
        (verdict, printed)
    }

    pub(super) fn run(self, config: Config) -> Result<Status, Failure> {
        let gate = self.learned.offline_gate(&self.packs, config)?;
        let caller = self.caller_flags.caller();
        let started = Instant::now();
        write_notes(&gate)?;
        let mut out = BufWriter::new(io::stdout().lock());
        let mut decisions = BTreeMap::<Decision, usize>::new();
        let mut rows = Vec::new();
        let mut codes = FindingCodes::default();
        if self.format == Format::Json {
            out.write_all(b"[")?;
        }
        let check = |mut loaded: Loaded| {
            if let Some(message) = loaded.emptiness() {
                return Err(message);
            }
            let verdict = judge(&gate, &mut loaded, caller.as_ref(), self.last_turn);
            let (verdict, printed) = self.print(&gate, loaded, verdict);
            Ok((verdict.decision, verdict.findings, printed))
        };
        let status = map_runs(&self.paths, &gate, check, |checked| {
            let Ok((decision, findings, printed)) = checked.inspect_err(|message| complain(message)) else {
                return Ok(Status::CouldNotRun);
            };
            if self.format == Format::Json && !decisions.is_empty() {
                out.write_all(b",")?;
            }
            match printed {
                Printed::Text(text) => out.write_all(&text)?,
                Printed::Row(row) => rows.push(*row),
            }
            codes.add(&findings);
            *decisions.entry(decision).or_default() += 1;
            Ok(Status::findings_if(decision != Decision::Allow))
        })?;
        if let Some(report) = self.format.report() {
            if status == Status::CouldNotRun || decisions.is_empty() {
                let cause = "some of the input could not be read, or holds no run; the errors are on stderr";
                rows.push(Row::error("input", cause));
            }
            let results = Results::new(rows, None, started.elapsed(), &gate.engine().policy.digest);
            out.write_all(report.render(&results.with_inactive_rules(gate.inactive_rules())).as_bytes())?;
        } else if self.format == Format::Json {
            writeln!(out, "]")?;
        } else if self.format == Format::Text && !decisions.is_empty() {
            writeln!(out, "{}", summary(&decisions))?;
        }
        out.flush()?;
        if self.format == Format::Text {
            suggest_explain(&codes);
        }
        if decisions.is_empty() && status == Status::Clean {
            let cause = "nothing was checked: no run has a reply or a tool call; \
                `receipts show` prints what was read";
            return Err(Failure::Other(cause.to_owned()));
        }
        Ok(status)
    }
}

/// Says what the policy leaves out of the results.
fn write_notes(gate: &Gate) -> io::Result<()> {
    for notice in gate.inactive_rules() {
        writeln!(io::stderr(), "note: {notice}")?;
    }
    if !gate.engine().policy.allows_free_text() {
        writeln!(
            io::stderr(),
            "note: the policy keeps conversations private, so none is quoted; \
             `receipts explain FILE` shows one"
        )?;
    }
    Ok(())
}

fn summary(decisions: &BTreeMap<Decision, usize>) -> String {
    let [allowed, escalated, rejected] = [Decision::Allow, Decision::Escalate, Decision::Reject]
        .map(|decision| decisions.get(&decision).copied().unwrap_or_default());
    let runs = counted(allowed + escalated + rejected, "run");
    format!("{runs} checked: {allowed} allowed, {escalated} escalated, {rejected} rejected")
}
