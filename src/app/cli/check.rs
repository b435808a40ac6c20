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
    ledger::publishable,
    review::conversation::Judgement,
    types::{Caller, Decision, Event, Run, Verdict},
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
    #[value(alias = "dashboard")]
    Html,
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
        }
    }

    fn print(&self, gate: &Gate, mut loaded: Loaded, verdict: Verdict) -> Printed {
        let (policy, mut text) = (&gate.engine().policy, Vec::new());
        let mut published = publishable(verdict, &loaded.run, policy, gate.redactor());
        gate.redactor().redact_string(&mut published.id);
        if !policy.allows_free_text() {
            loaded.run = Run::default();
        }
        match self.format {
            Format::Text => drop(write_findings(&mut text, &published, &loaded, gate)),
            Format::Jsonl | Format::Json => {
                drop(serde_json::to_writer(&mut text, &published));
                text.push(b'\n');
            }
            Format::Junit | Format::Markdown | Format::Html => {
                let mut row = Row::of_run(&loaded.place, &published);
                if self.format == Format::Html {
                    let from = loaded.first_judged(self.last_turn);
                    row.steps = gate.view_of(
                        &loaded.run,
                        Judgement { from, claims: &published.claims, findings: &published.findings },
                    );
                }
                return Printed::Row(Box::new(row));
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
        if !gate.engine().policy.allows_free_text() {
            writeln!(
                io::stderr(),
                "note: the policy keeps conversations private, so none is quoted; `receipts explain FILE` shows one"
            )?;
        }
        let mut out = BufWriter::new(io::stdout().lock());
        let (mut decisions, mut rows) = (BTreeMap::<Decision, usize>::new(), Vec::new());
        out.write_all(if self.format == Format::Json { b"[" } else { b"" })?;
        let work = |mut loaded: Loaded| {
            if let Some(message) = loaded.emptiness() {
                return Err(message);
            }
            let verdict = judge(&gate, &mut loaded, caller.as_ref(), self.last_turn);
            Ok((verdict.decision, self.print(&gate, loaded, verdict)))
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
    if verdict.findings.is_empty() {
        return Ok(());
    }
    let redactor = gate.redactor().for_run(&loaded.run);
    let origin = if loaded.id == loaded.place {
        format!("{} (reply)", loaded.place)
    } else {
        format!("{} (reply in {})", loaded.place, redactor.redact(&loaded.id))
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
        writeln!(out, "{}\n", report::text::finding(finding, reply, &origin, &redactor, has_colour()))?;
    }
    Ok(())
}
