//! `receipts check`.

use std::{
    collections::BTreeMap,
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use super::{
    Failure, Status, complain, has_colour,
    runs::each_worked,
    setup::{Learned, Packs, Who},
};
use crate::{
    app::{
        input::Loaded,
        report::{self, Document, Results, Row},
    },
    config::Config,
    gate::Gate,
    types::{Caller, Decision, Event, Verdict},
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
    learned: Learned,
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
    Junit,
    Markdown,
    Html,
    Dashboard,
}

/// A run with its verdict, in the form that is printed.
enum Printed {
    Text(Vec<u8>),
    Row(Box<Row>),
}

pub(super) fn judge(gate: &Gate, loaded: &mut Loaded, caller: Option<&Caller>, last_turn: bool) -> Verdict {
    if let Some(recorded) = &mut loaded.recorded {
        recorded.basis.caller = caller.cloned().or(recorded.basis.caller.take());
        return recorded.decide_again(&gate.engine(), loaded.id.clone());
    }
    let is_silent = loaded.run.replies().next().is_none()
        && (loaded.is_trace || loaded.run.calls().next().is_some() && !gate.engine().policy.has_packs());
    let unreadable =
        loaded.unreadable.as_deref().or(is_silent.then_some("it records no reply, so it is not auditable"));
    gate.review(loaded.id.clone(), &mut loaded.run, caller, last_turn, unreadable)
}

impl Check {
    fn document(&self) -> Option<Document> {
        match self.format {
            Format::Text | Format::Jsonl | Format::Json => None,
            Format::Junit => Some(Document::Junit),
            Format::Markdown => Some(Document::Markdown),
            Format::Html => Some(Document::Html),
            Format::Dashboard => Some(Document::Dashboard),
        }
    }

    fn print(&self, gate: &Gate, loaded: &Loaded, mut verdict: Verdict) -> Printed {
        let mut text = Vec::new();
        match self.format {
            Format::Text => drop(write_findings(&mut text, &verdict, loaded, gate)),
            Format::Jsonl | Format::Json => {
                gate.redactor().redact_verdict(&mut verdict);
                drop(serde_json::to_writer(&mut text, &verdict));
                text.push(b'\n');
            }
            _ => {
                return Printed::Row(Box::new(
                    Row::of_run(&loaded.place, &loaded.run, &verdict).redacted(gate.redactor()),
                ));
            }
        }
        Printed::Text(text)
    }

    pub(super) fn run(self, mut config: Config) -> Result<Status, Failure> {
        config.disconnect();
        let (gate, caller, started) = (
            self.learned.builder(&self.packs, &config)?.build()?,
            self.who.caller(),
            std::time::Instant::now(),
        );
        for notice in gate.inactive_rules() {
            writeln!(io::stderr(), "note: {notice}")?;
        }
        let mut out = BufWriter::new(io::stdout().lock());
        let (mut decisions, mut rows) = (BTreeMap::<Decision, usize>::new(), Vec::new());
        out.write_all(if self.format == Format::Json { b"[" } else { b"" })?;
        let work = |mut loaded: Loaded| {
            if let Some(message) = loaded.emptiness() {
                return Err(message);
            }
            let verdict = judge(&gate, &mut loaded, caller.as_ref(), self.last_turn);
            Ok((verdict.decision, self.print(&gate, &loaded, verdict)))
        };
        let status = each_worked(&self.paths, &gate, work, |judged| {
            let Ok((decision, printed)) = judged.inspect_err(|message| complain(message)) else {
                return Ok(Status::CouldNotRun);
            };
            out.write_all(if self.format == Format::Json && !decisions.is_empty() { b"," } else { b"" })?;
            match printed {
                Printed::Text(text) => out.write_all(&text)?,
                Printed::Row(row) => rows.push(*row),
            }
            *decisions.entry(decision).or_default() += 1;
            Ok(if decision == Decision::Allow { Status::Clean } else { Status::Findings })
        })?;
        let [allowed, escalated, rejected] = [Decision::Allow, Decision::Escalate, Decision::Reject]
            .map(|decision| decisions.get(&decision).copied().unwrap_or_default());
        let runs = allowed + escalated + rejected;
        match (self.format, self.document()) {
            (Format::Json, _) => writeln!(out, "]")?,
            (Format::Text, _) if runs > 0 => {
                let plural = if runs == 1 { "" } else { "s" };
                writeln!(
                    out,
                    "{runs} run{plural} checked: {allowed} allowed, {escalated} escalated, {rejected} rejected"
                )?;
            }
            (_, Some(document)) => {
                rows.extend((status == Status::CouldNotRun || runs == 0).then(|| {
                    Row::error(
                        "input",
                        "some of it could not be read, or holds no run; the errors are on stderr",
                    )
                }));
                let results = Results::new(rows, None, started.elapsed(), &gate.engine().policy.digest);
                out.write_all(
                    document.render(&results.with_inactive_rules(gate.inactive_rules())).as_bytes(),
                )?;
            }
            _ => {}
        }
        out.flush()?;
        if runs == 0 && status == Status::Clean {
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
