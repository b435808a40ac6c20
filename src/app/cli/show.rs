//! `receipts show`.

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use serde_json::{Value, json};

use super::{Failure, Status, formats::ListFormat, runs::each_run};
use crate::{
    app::input::Loaded,
    config::Config,
    gate::Gate,
    types::{
        Event,
        json::as_text,
        text::{clip, inert},
    },
};

/// How much of each message the text form prints.
const MAX_PRINTED: usize = 400;

#[derive(clap::Args)]
pub(super) struct ShowArgs {
    /// Files or folders of recorded runs; `-` is stdin
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
    /// How to print the runs; `text` is redacted, and `jsonl` gives the reply exactly as recorded
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: ListFormat,
}

impl ShowArgs {
    pub(super) fn run(self, config: Config) -> Result<Status, Failure> {
        let gate = config.offline_gate()?;
        let mut out = BufWriter::new(io::stdout().lock());
        let status = each_run(&self.paths, &gate, |mut loaded| {
            gate.admit_receipts(&mut loaded.run);
            match self.format {
                ListFormat::Text => write_text(&mut out, &loaded, &gate)?,
                ListFormat::Jsonl => writeln!(out, "{}", summary(&loaded, &gate))?,
            }
            Ok(Status::Clean)
        })?;
        out.flush()?;
        Ok(status)
    }
}

fn summary(loaded: &Loaded, gate: &Gate) -> Value {
    let calls = gate.interpret(&loaded.run).into_iter().filter(|call| !call.is_orphan());
    let calls: Value = calls
        .map(|call| json!({ "tool": call.call.tool, "kind": call.action.kind, "outcome": call.outcome }))
        .collect();
    let reply = loaded.run.replies().rfind(|(event, _)| !loaded.alternatives.contains(event));
    json!({ "id": loaded.id, "calls": calls, "reply": reply.map(|(_, text)| text) })
}

fn write_text(out: &mut impl Write, loaded: &Loaded, gate: &Gate) -> io::Result<()> {
    let redactor = gate.redactor().for_run(&loaded.run);
    let printable = |text: &str| inert(&clip(&redactor.redact(text), MAX_PRINTED));
    let printable_json = |value: &Value| {
        let mut value = value.clone();
        redactor.redact_json(&mut value);
        inert(&clip(&as_text(&value), MAX_PRINTED))
    };
    writeln!(out, "run {}", printable(&loaded.id))?;
    let mut actions = gate.interpret(&loaded.run).into_iter();
    for event in &loaded.run.events {
        match event {
            Event::System(text) => writeln!(out, "  system     {}", printable(text))?,
            Event::User(text) => writeln!(out, "  user       {}", printable(text))?,
            Event::Assistant(text) => writeln!(out, "  assistant  {}", printable(text))?,
            Event::Call(call) => {
                let read = actions
                    .next()
                    .map(|call| format!("{}, {}", inert(&call.action.kind), call.outcome.as_str()));
                writeln!(
                    out,
                    "  call       {} [{}] {}",
                    printable(&call.tool),
                    read.unwrap_or_default(),
                    printable_json(&call.arguments)
                )?;
                writeln!(
                    out,
                    "    result   {}",
                    call.result.as_ref().map_or("none".to_owned(), |result| printable_json(&result.content))
                )?;
            }
        }
    }
    writeln!(out)
}
