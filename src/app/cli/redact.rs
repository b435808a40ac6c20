//! `receipts redact`: a filter, which writes each line as soon as it has read it.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, BufWriter, Write},
    path::PathBuf,
};

use serde_json::{Value, value::RawValue};

use super::{Failure, Status, complain};
use crate::{
    app::input::{self, Source},
    config::Config,
    redact::Redactor,
    types::{json, text},
};

/// A PEM block is redacted as one piece, up to this size.
const MAX_BLOCK: usize = 1 << 20;

#[derive(clap::Args)]
pub(super) struct RedactArgs {
    /// The files to redact; `-` is stdin
    #[arg(value_name = "FILE", default_value = "-")]
    paths: Vec<PathBuf>,
    /// Read JSON Lines, and write them back with every string redacted
    #[arg(long)]
    jsonl: bool,
    /// Also hide this exact text; may be repeated
    #[arg(long = "literal", value_name = "TEXT")]
    literals: Vec<String>,
    /// Also hide what this regular expression matches; may be repeated
    #[arg(long = "regex", value_name = "PATTERN")]
    regexes: Vec<String>,
}

impl RedactArgs {
    pub(super) fn run(self, mut config: Config) -> Result<Status, Failure> {
        config.disconnect();
        let redactor = self.literals.iter().fold(config.builder()?.redactor, Redactor::literal);
        let redactor = self.regexes.iter().try_fold(redactor, |redactor, regex| redactor.regex(regex))?;
        let mut out = BufWriter::new(io::stdout().lock());
        let mut status = Status::Clean;
        for source in input::sources(&self.paths) {
            match source.and_then(|source| open(&source)) {
                Ok((reader, name)) => status = status.max(self.filter(reader, &name, &redactor, &mut out)?),
                Err(message) => {
                    complain(&message);
                    status = Status::CouldNotRun;
                }
            }
        }
        Ok(status)
    }

    fn filter(
        &self,
        mut reader: BufReader<Box<dyn BufRead>>,
        name: &str,
        redactor: &Redactor,
        out: &mut impl Write,
    ) -> io::Result<Status> {
        let mut status = Status::Clean;
        let mut bytes = Vec::new();
        for number in 1_u64.. {
            let read = input::limited(&mut reader, &mut bytes, false);
            let is_over = read.map_err(|error| io::Error::other(format!("{name}:{number}: {error}")))? == 0;
            let last = |mark: &[u8]| memchr::memmem::rfind(&bytes, mark);
            if !is_over && !self.jsonl && last(b"-----BEGIN") > last(b"-----END") && bytes.len() < MAX_BLOCK {
                continue;
            }
            let parsed =
                (self.jsonl && !bytes.trim_ascii().is_empty()).then(|| redact_line(&bytes, redactor));
            if let Some(Err(cause)) = &parsed {
                complain(&format!("{name}:{number}: {cause}; the line was redacted as text"));
                status = Status::CouldNotRun;
            }
            match parsed {
                Some(Ok(line)) => writeln!(out, "{line}")?,
                // Bytes that are not UTF-8 pass as they are, between redacted stretches.
                _ => bytes.utf8_chunks().try_for_each(|chunk| {
                    out.write_all(redactor.redact(chunk.valid()).as_bytes())
                        .and_then(|()| out.write_all(chunk.invalid()))
                })?,
            }
            bytes.clear();
            if reader.buffer().is_empty() {
                out.flush()?;
            }
            if is_over {
                break;
            }
        }
        Ok(status)
    }
}

/// A source's reader and its name.
fn open(source: &Source) -> Result<(BufReader<Box<dyn BufRead>>, String), String> {
    let reader = source.open().map_err(|error| format!("{}: {error}", source.name()))?;
    Ok((BufReader::new(reader), source.name()))
}

fn redact_line(bytes: &[u8], redactor: &Redactor) -> Result<String, String> {
    let line = text::decode(bytes)?;
    let document = json::parse(&line)
        .map_err(|error| format!("the JSON is broken: {error}").replace("line 1 column", "column"))?;
    let mut redacted = document.value.clone();
    redactor.redact_json(&mut redacted);
    // The text of a repeated key's first copy has not been looked at, so it cannot be kept.
    Ok(if document.repeated_key.is_some() {
        redacted.to_string()
    } else {
        rewrite(line.trim(), &document.value, &redacted)
    })
}

/// `raw` with only what differs written anew, so that the order of keys and the digits of numbers stay.
fn rewrite(raw: &str, before: &Value, after: &Value) -> String {
    if before == after {
        return raw.to_owned();
    }
    let parts: Option<Vec<(&str, &Value, &Value)>> = match (before, after) {
        (Value::Array(old), Value::Array(new)) => {
            serde_json::from_str::<Vec<&RawValue>>(raw).ok().map(|items| {
                items
                    .into_iter()
                    .zip(old.iter().zip(new))
                    .map(|(raw, (old, new))| (raw.get(), old, new))
                    .collect()
            })
        }
        (Value::Object(old), Value::Object(new)) => {
            serde_json::from_str::<BTreeMap<String, &RawValue>>(raw).ok().and_then(|fields| {
                fields.iter().map(|(name, raw)| Some((raw.get(), old.get(name)?, new.get(name)?))).collect()
            })
        }
        _ => None,
    };
    let Some(mut parts) = parts else { return after.to_string() };
    parts.sort_by_key(|(part, ..)| part.as_ptr());
    let mut rewritten = String::new();
    let mut from = 0;
    for (part, old, new) in parts {
        let at = part.as_ptr().addr() - raw.as_ptr().addr();
        rewritten.extend([raw.get(from..at).unwrap_or_default(), &rewrite(part, old, new)]);
        from = at + part.len();
    }
    rewritten + raw.get(from..).unwrap_or_default()
}
