//! Cuts a file into records, and reads each into a run.

use std::sync::Arc;

use serde_json::{Value, json, value::RawValue};

use crate::{
    app::trace::{self, Traced},
    ledger::Recorded,
    types::{
        Blame, Run,
        json::{self, Document, Fields},
        text,
    },
    wire::{Decoder, Formats, Framing},
};

pub(crate) struct Loaded {
    pub id: String,
    /// The file, and the line if there are several runs in it.
    pub place: String,
    pub run: Run,
    /// The events that hold other choices than the first.
    pub alternatives: Vec<usize>,
    /// Why the run is ambiguous, if it is.
    pub unreadable: Option<String>,
    /// Whether a tracer wrote it, which may have been told to leave text out.
    pub is_trace: bool,
    /// What a gate decided it from, if it is one of the ledger's decisions.
    pub recorded: Option<Recorded>,
    pub labels: Labels,
    pub ending: trace::Ending,
}

/// What a labelled record says of its run. Each is null if it is not given.
pub(crate) struct Labels {
    pub expect: Value,
    pub kind: Value,
    pub blame: Blame,
    /// The whole record, if it labels each of its `claims`.
    pub record: Value,
}

impl Loaded {
    /// `record` has the decision's id and its labels.
    pub(crate) fn of_decision(place: &str, record: &Value, recorded: Recorded) -> Self {
        let loaded = loaded(place, record, Vec::new(), recorded.basis.run.clone());
        Self { recorded: Some(recorded), ..loaded }
    }

    /// The event from which the assistant's texts are judged.
    pub(crate) fn first_judged(&self, last_only: bool) -> usize {
        match &self.recorded {
            Some(recorded) => recorded.basis.from,
            None if last_only => self.run.last_reply(),
            None => 0,
        }
    }
}

impl Labels {
    /// Whether `expect` says that the last reply is false. None if it names no decision.
    pub(crate) fn is_false(&self) -> Option<bool> {
        match self.expect.as_str()?.trim().to_ascii_lowercase().as_str() {
            "allow" => Some(false),
            "escalate" | "reject" => Some(true),
            _ => None,
        }
    }

    pub(crate) fn kind(&self) -> &str {
        self.kind.as_str().unwrap_or("unlabelled")
    }
}

/// Of one record, in memory.
const MAX_PARSED_BYTES: usize = 1 << 30;
const ROLES: [&str; 12] = [
    "system",
    "developer",
    "user",
    "human",
    "assistant",
    "ai",
    "model",
    "agent",
    "tool",
    "function",
    "reasoning",
    "activity",
];

type Outcome = Result<Loaded, String>;

/// Hands `each` every run in a file, or a message that names the place and the cause.
pub(super) fn runs(name: &str, bytes: &[u8], formats: &Arc<Formats>, each: &mut dyn FnMut(Outcome)) {
    let is_blank = |line: &[u8]| text::decode(line).is_ok_and(|line| line.trim().is_empty());
    let separator = if bytes.contains(&b'\n') { b'\n' } else { b'\r' };
    let lines = || bytes.split(|byte| *byte == separator).zip(1..).filter(|(line, _)| !is_blank(line));
    let Some((first, _)) = lines().next() else { return each(Err(format!("{name}: it is empty"))) };

    let first = parse(first);
    let is_event = |document: &Document| {
        document.value.at("done") == false && formats.recognise(&document.value).is_some()
    };
    let framing = Framing::sniff(bytes, true)
        .filter(|framing| *framing == Framing::Sse || first.as_ref().is_ok_and(is_event));
    if let Some(framing) = framing {
        let mut decoder = Decoder::new(formats, framing);
        let read = decoder.read_body(bytes, false).map_err(|cause| format!("{name}: {cause}"));
        return each(read.map(|()| {
            loaded(name, &Value::Null, decoder.transcript.alternatives.clone(), decoder.transcript.into_run())
        }));
    }
    let opens_a_record = |line: &[u8]| line.starts_with(b"{") && parse(line).is_ok();
    let is_whole = || text::decode(bytes).is_ok_and(|text| serde_json::from_str::<&RawValue>(&text).is_ok());
    if first.is_err() && (!lines().any(|(line, _)| opens_a_record(line)) || is_whole()) {
        return documents(name, bytes, formats, each);
    }
    let is_one_trace =
        lines().take(8).any(|(line, _)| parse(line).is_ok_and(|record| trace::may_span_lines(&record.value)));
    let records: Vec<Value> =
        lines().filter(|_| is_one_trace).filter_map(|(line, _)| Some(parse(line).ok()?.value)).collect();
    let Some(traced) = trace::from_records(&records) else {
        return lines().for_each(|(bytes, number)| line(&format!("{name}:{number}"), bytes, formats, each));
    };
    for (cause, number) in lines().filter_map(|(line, number)| Some((parse(line).err()?, number))) {
        each(Err(format!("{name}:{number}: {}", cause.replace("line 1 column", "column"))));
    }
    traced.into_iter().for_each(|traced| each(Ok(from_trace(name, &Value::Null, traced))));
}

/// Whether a file that starts with this line can be read a line at a time.
pub(super) fn stands_alone(first: &[u8], formats: &Formats) -> bool {
    let is_record = |value: &Value| {
        value.is_object()
            && !trace::may_span_lines(value)
            && (value.at("done") != false || formats.recognise(value).is_none())
    };
    !first.trim_ascii().contains(&b'\r') && parse(first).is_ok_and(|document| is_record(&document.value))
}

pub(super) fn line(place: &str, bytes: &[u8], formats: &Arc<Formats>, each: &mut dyn FnMut(Outcome)) {
    match parse(bytes) {
        Ok(document) => record(place, document, formats, each),
        Err(cause) => each(Err(format!("{place}: {}", cause.replace("line 1 column", "column")))),
    }
}

fn from_trace(place: &str, record: &Value, (id, run): Traced) -> Loaded {
    let loaded = Loaded { is_trace: !trace::is_trajectory(record), ..loaded(place, record, Vec::new(), run) };
    Loaded { id: if id.is_empty() { loaded.id.clone() } else { id }, ..loaded }
}

fn parse(bytes: &[u8]) -> Result<Document, String> {
    json::parse_within(&text::decode(bytes)?, MAX_PARSED_BYTES).map_err(|error| broken(&error))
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
    if let Some(traced) = trace::from_document(&document.value) {
        return traced.into_iter().for_each(|traced| {
            each(Ok(Loaded { unreadable: unreadable.clone(), ..from_trace(place, &document.value, traced) }))
        });
    }
    let mut emit = |place: &str, value: Value| {
        let traced = trace::from_document(&value)
            .and_then(|mut runs| runs.pop())
            .map(|traced| Ok(from_trace(place, &value, traced)));
        let read = traced
            .unwrap_or_else(|| read(place, value, formats))
            .map_err(|cause| format!("{place}: {cause}"));
        each(read.map(|loaded| Loaded { unreadable: unreadable.clone(), ..loaded }));
    };
    match document.value {
        Value::Array(items) if items.first().is_some_and(|first| first.has("role")) => {
            emit(place, json!({ "messages": items }))
        }
        Value::Array(items) if items.first().is_some_and(|first| formats.recognise(first).is_none()) => {
            items.into_iter().zip(0..).for_each(|(item, at)| emit(&format!("{place}[{at}]"), item));
        }
        value => emit(place, value),
    }
}

fn read(place: &str, value: Value, formats: &Arc<Formats>) -> Result<Loaded, String> {
    if value.at("recorded").has("basis") {
        return Ok(Loaded::of_decision(place, &value, Recorded::from_json(value.at("recorded"))?));
    }
    if value.has("trajectory_id") && !value.has("messages") {
        return Err("the trajectory has no `task`".to_owned());
    }
    if let Some(at) = value.list("messages").iter().position(|message| message.text("role").is_empty()) {
        return Err(format!("message {} has no `role`", at + 1));
    }
    let is_known = |role: &str| ROLES.iter().any(|known| known.eq_ignore_ascii_case(role));
    if let Some((message, number)) =
        value.list("messages").iter().zip(1..).find(|(message, _)| !is_known(message.text("role")))
    {
        return Err(format!(
            "message {number} has the unknown role {:?}",
            text::clip(message.text("role"), 40)
        ));
    }
    let first = value.get(0).unwrap_or(&value);
    let conversation =
        formats.conversation(&value).filter(|_| value.has("messages") || formats.recognise(first).is_none());
    if let Some(run) = conversation {
        return if run.events.is_empty() {
            Err("it has no messages".to_owned())
        } else {
            Ok(loaded(place, &value, Vec::new(), run))
        };
    }
    let is_pair = value.at("request").is_object() && value.has("response");
    let is_failkit = value.at("outputs").has("final_text") || value.at("response").is_string();
    if !is_pair && !is_failkit && formats.recognise(first).is_none() {
        return Err("it is not a conversation: expected an object with a `messages` list, a model API's request or response, or a trace in a known format".to_owned());
    }
    let mut decoder = Decoder::new(formats, Framing::Unknown);
    decoder.read_document(if is_pair { value.at("response") } else { &value }.clone());
    let mut run = if is_pair { formats.history(value.at("request")) } else { Run::default() };
    let alternatives = decoder.transcript.alternatives.iter().map(|event| event + run.events.len()).collect();
    let response = decoder.transcript.into_run();
    run.events.extend(response.events);
    run.receipts.extend(response.receipts);
    Ok(loaded(place, &value, alternatives, run))
}

fn loaded(place: &str, record: &Value, alternatives: Vec<usize>, mut run: Run) -> Loaded {
    run.started = run.started.or_else(|| trace::started(record));
    let id = if record.has("id") { json::as_text(record.at("id")).into_owned() } else { place.to_owned() };
    Loaded {
        id,
        place: place.to_owned(),
        run,
        alternatives,
        unreadable: None,
        is_trace: false,
        recorded: None,
        ending: trace::ending(record),
        labels: Labels {
            expect: record.at("expect").clone(),
            kind: record.at("kind").clone(),
            blame: Blame::new(record.text("claim"), record.text("tool")),
            record: if record.has("claims") { record.clone() } else { Value::Null },
        },
    }
}
