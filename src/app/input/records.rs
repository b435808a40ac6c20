//! Cuts a file into JSON documents, or finds that its lines make one trace or one stream.

use std::sync::Arc;

use serde_json::{Value, value::RawValue};

use super::{Loaded, document};
use crate::{
    app::trace,
    types::{
        json::{self, Document, Fields},
        text,
    },
    wire::{Decoder, Formats, Framing},
};

/// Of one record, in memory.
const MAX_PARSED_BYTES: usize = 1 << 30;

type Outcome = Result<Loaded, String>;

/// Hands `each` every run in a file, or a message that names the place and the cause.
pub(super) fn runs(name: &str, bytes: &[u8], formats: &Arc<Formats>, each: &mut dyn FnMut(Outcome)) {
    let is_blank = |line: &[u8]| text::decode(line).is_ok_and(|line| line.trim().is_empty());
    let separator = if bytes.contains(&b'\n') { b'\n' } else { b'\r' };
    let lines = || bytes.split(|byte| *byte == separator).zip(1..).filter(|(line, _)| !is_blank(line));
    let Some((first, _)) = lines().next() else { return each(Err(format!("{name}: it is empty"))) };

    let first = parse(first);
    if let Some(framing) = framing_of(bytes, first.as_ref().ok(), formats) {
        return each(stream(name, bytes, framing, formats).map_err(|cause| format!("{name}: {cause}")));
    }
    let opens_a_record = |line: &[u8]| line.starts_with(b"{") && parse(line).is_ok();
    let is_whole = || {
        text::decode(bytes)
            .is_ok_and(|text| serde_json::from_str::<&RawValue>(&json::without_nan(&text)).is_ok())
    };
    if first.is_err() && (!lines().any(|(line, _)| opens_a_record(line)) || is_whole()) {
        return documents(name, bytes, formats, each);
    }
    let mut records = Vec::new();
    if lines().take(8).any(|(line, _)| parse(line).is_ok_and(|record| trace::may_span_lines(&record.value))) {
        records.extend(lines().filter_map(|(line, _)| Some(parse(line).ok()?.value)));
    }
    let Some(runs) = together(name, &records, formats) else {
        return lines().for_each(|(bytes, number)| line(&format!("{name}:{number}"), bytes, formats, each));
    };
    for (cause, number) in lines().filter_map(|(line, number)| Some((parse(line).err()?, number))) {
        each(Err(format!("{name}:{number}: {}", cause.replace("line 1 column", "column"))));
    }
    runs.into_iter().for_each(each);
}

/// How the file is divided, if it is a recording of one streamed response.
fn framing_of(bytes: &[u8], first: Option<&Document>, formats: &Formats) -> Option<Framing> {
    match Framing::sniff(bytes, true)? {
        framing @ (Framing::Sse | Framing::Coded) => Some(framing),
        Framing::Lines if starts_a_stream(&first?.value, formats) => Some(Framing::Lines),
        _ => None,
    }
}

/// SDKs and their tests also save a stream as its events' JSON, a line each.
fn starts_a_stream(first: &Value, formats: &Formats) -> bool {
    let is_first_event = first.at("done") == false
        || first.text("object").ends_with(".chunk")
        || matches!(
            first.text("type"),
            "message_start" | "response.created" | "RUN_STARTED" | "start" | "message-start"
        )
        || first.has("messageStart")
        || first.has("event_type");
    is_first_event && formats.recognise(first).is_some()
}

fn stream(name: &str, bytes: &[u8], framing: Framing, formats: &Arc<Formats>) -> Outcome {
    let mut decoder = Decoder::new(formats, framing);
    decoder.read_body(bytes, false)?;
    let alternatives = decoder.transcript.alternatives();
    Ok(Loaded { alternatives, ..Loaded::new(name, &Value::Null, decoder.transcript.into_run()) })
}

/// The runs that these records make together, or `None` if each stands alone.
fn together(name: &str, records: &[Value], formats: &Formats) -> Option<Vec<Outcome>> {
    if let Some(traced) = trace::from_records(records) {
        return Some(
            traced.into_iter().map(|traced| Ok(Loaded::of_trace(name, &Value::Null, traced))).collect(),
        );
    }
    let (id, messages) = trace::session(records)?;
    let run =
        document::conversation(&Value::Null, &messages, formats).map_err(|cause| format!("{name}: {cause}"));
    let started = records.iter().find_map(trace::started);
    Some(vec![
        run.map(|run| Loaded::of_trace(name, &Value::Null, (id, crate::types::Run { started, ..run }))),
    ])
}

/// Whether a file that starts with this line can be read a line at a time.
pub(super) fn stands_alone(first: &[u8], formats: &Formats) -> bool {
    let is_record = |value: &Value| {
        value.is_object() && !trace::may_span_lines(value) && !starts_a_stream(value, formats)
    };
    !first.trim_ascii().contains(&b'\r') && parse(first).is_ok_and(|document| is_record(&document.value))
}

pub(super) fn line(place: &str, bytes: &[u8], formats: &Arc<Formats>, each: &mut dyn FnMut(Outcome)) {
    match parse(bytes) {
        Ok(document) => record(place, document, formats, each),
        Err(cause) => each(Err(format!("{place}: {}", cause.replace("line 1 column", "column")))),
    }
}

fn parse(bytes: &[u8]) -> Result<Document, String> {
    json::parse_within(&json::without_nan(&text::decode(bytes)?), MAX_PARSED_BYTES)
        .map_err(|error| broken(&error))
}

fn broken(error: &serde_json::Error) -> String {
    format!("the JSON is broken: {error}")
        .replace("recursion limit exceeded", "it is nested more than 128 deep")
}

/// One or more JSON documents that each span lines.
fn documents(name: &str, bytes: &[u8], formats: &Arc<Formats>, each: &mut dyn FnMut(Outcome)) {
    let text = match text::decode(bytes) {
        Ok(text) => text,
        Err(cause) => return each(Err(format!("{name}: {cause}"))),
    };
    let text = json::without_nan(&text);
    for (raw, number) in serde_json::Deserializer::from_str(&text).into_iter::<&RawValue>().zip(1..) {
        let place = if number == 1 { name.to_owned() } else { format!("{name}#{number}") };
        match raw.and_then(|raw| json::parse_within(raw.get(), MAX_PARSED_BYTES)) {
            Ok(document) => record(&place, document, formats, each),
            Err(error) => return each(Err(format!("{name}:{}: {}", error.line(), broken(&error)))),
        }
    }
}

fn record(place: &str, document: Document, formats: &Arc<Formats>, each: &mut dyn FnMut(Outcome)) {
    let unreadable = document.ambiguity();
    document::runs(place, &document.value, formats, &mut |read| {
        each(read.map(|loaded| Loaded { unreadable: unreadable.clone(), ..loaded }));
    });
}
