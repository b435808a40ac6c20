//! Finds the spans in an export: OTLP/JSON, Jaeger, Langfuse, LangSmith, or a plain list of them.

use serde_json::{Map, Value, json};

use super::span::Span;
use crate::{
    app::trace::time,
    types::json::{Fields, as_text, opened},
};

const SPAN_IDS: [&str; 3] = ["spanId", "spanID", "span_id"];
/// The keys under which an export, or a span, has more spans.
const CONTAINERS: [&str; 15] = [
    "resourceSpans",
    "resource_spans",
    "batches",
    "scopeSpans",
    "scope_spans",
    "instrumentationLibrarySpans",
    "spans",
    "data",
    "result",
    "traces",
    "observations",
    "runs",
    "child_runs",
    "child_spans",
    "children",
];

/// Every span in `export`, at any depth.
pub(super) fn spans_in(export: &Value, found: &mut Vec<Span>) {
    if let Some(items) = export.as_array() {
        return items.iter().for_each(|item| spans_in(item, found));
    }
    let own = span(export);
    let outer = own.as_ref().map(|own| (own.trace.clone(), own.id.clone()));
    let before = found.len();
    found.extend(own);
    // Langfuse lists the observations under `trace` too, without their content.
    let inner = Some(export.any(&CONTAINERS)).filter(|inner| !inner.is_null()).or(export.get("trace"));
    inner.into_iter().for_each(|inner| spans_in(inner, found));
    let Some((trace, id)) = outer else { return };
    for nested in found.iter_mut().skip(before + 1) {
        nested.trace.clone_from(&trace);
        if nested.parent.is_empty() {
            nested.parent.clone_from(&id);
        }
    }
}

pub(in crate::app::trace) fn holds_spans(export: &Value) -> bool {
    is_span(export) || export.any(&["resourceSpans", "resource_spans", "batches"]).is_array()
}

fn is_span(raw: &Value) -> bool {
    let has_id =
        !raw.any(&SPAN_IDS).is_null() || raw.at("context").has("span_id") || raw.has("context.span_id");
    !raw.has("messages")
        && (has_id || raw.has("run_type") || raw.has("span_data") || raw.has("traceId") && raw.has("id"))
}

fn span(raw: &Value) -> Option<Span> {
    is_span(raw).then_some(())?;
    let text = |keys: &[&str]| {
        let own = [raw.any(keys), raw.at("context").any(keys)].into_iter().find(|own| !own.is_null());
        own.map(|own| as_text(own).into_owned()).unwrap_or_default()
    };
    let instant = |keys: &[&str]| time::nanoseconds(raw.any(keys));
    let start = instant(&[
        "startTimeUnixNano",
        "start_time_unix_nano",
        "startTime",
        "start_time",
        "started_at",
        "timestamp",
    ]);
    // Jaeger gives a duration in microseconds.
    let lasted = i128::from(raw.at("duration").as_i64().unwrap_or_default()) * 1000;
    let end = instant(&["endTimeUnixNano", "end_time_unix_nano", "endTime", "end_time", "ended_at"])
        .max(start + lasted);
    let referred = raw.list("references").first().map(|reference| reference.text("spanID").to_owned());
    let events = raw
        .list("events")
        .iter()
        .map(|event| (event.text("name").to_owned(), attributes(event.at("attributes"))));
    let logs = raw
        .list("logs")
        .iter()
        .map(|log| attributes(log.at("fields")))
        .map(|log| (log.text("event").to_owned(), log));
    Some(Span {
        trace: text(&["traceId", "traceID", "trace_id", "context.trace_id"]),
        id: text(&["spanId", "spanID", "span_id", "context.span_id", "id"]),
        parent: referred.unwrap_or(text(&[
            "parentSpanId",
            "parent_span_id",
            "parent_id",
            "parentId",
            "parentObservationId",
            "parent_run_id",
        ])),
        name: text(&["name", "operationName", "span_name"]),
        start,
        end,
        attributes: attributes_of(raw),
        events: events.chain(logs).collect(),
        error: error_of(raw),
    })
}

fn error_of(raw: &Value) -> Option<Value> {
    let status = raw.at("status");
    let codes = [status, status.any(&["code", "status_code"]), raw.any(&["status_code", "level"])];
    let has_failed = raw.has("error") && raw.at("error") != ""
        || codes.map(as_text).iter().any(|code| code == "2" || code.to_ascii_uppercase().ends_with("ERROR"));
    let messages =
        [status.any(&["message", "description"]), raw.any(&["error", "statusMessage", "status_message"])];
    has_failed.then(|| messages.into_iter().find(|message| !message.is_null()).cloned().unwrap_or_default())
}

/// A tracer that has fields of its own for a step's sort, input and output is read as if it were OpenInference.
fn attributes_of(raw: &Value) -> Value {
    let mut all = Map::new();
    if let Value::Object(stated) = attributes(raw.any(&["attributes", "span_attributes", "tags"])) {
        all = stated;
    }
    let columns = raw.as_object().into_iter().flatten();
    all.extend(
        columns.filter_map(|(key, value)| Some((key.strip_prefix("attributes.")?.to_owned(), value.clone()))),
    );
    let step = raw.get("span_data").unwrap_or(raw);
    let own = [
        ("openinference.span.kind", step.any(&["run_type", "type", "span_kind"])),
        ("tool.name", raw.at("span_data").at("name")),
        ("input.value", step.any(&["input", "inputs"])),
        ("output.value", step.any(&["output", "outputs"])),
    ];
    for (key, value) in own.into_iter().filter(|(_, value)| !value.is_null()) {
        all.entry(key).or_insert_with(|| value.clone());
    }
    all.into()
}

/// A list of keys and values, or an object that may be nested, as one object by dotted key.
fn attributes(stated: &Value) -> Value {
    let mut flat = Map::new();
    match opened(stated.clone()) {
        Value::Array(pairs) => {
            flat.extend(pairs.iter().map(|pair| (pair.text("key").to_owned(), untyped(pair.at("value")))))
        }
        nested => flatten("", &nested, &mut flat),
    }
    flat.into()
}

/// What is nested deeper than any attribute's name is content, and stays whole.
fn flatten(path: &str, value: &Value, flat: &mut Map<String, Value>) {
    let is_content =
        ["value", "arguments", "result", "content", "message"].iter().any(|end| path.ends_with(end));
    match value {
        Value::Object(fields) if !is_content => {
            for (key, field) in fields {
                flatten(&[path, if path.is_empty() { "" } else { "." }, key].concat(), field, flat);
            }
        }
        _ if value.is_null() => {}
        _ => drop(flat.insert(path.to_owned(), value.clone())),
    }
}

/// OTLP puts each value under the name of its type.
fn untyped(value: &Value) -> Value {
    match value.as_object().and_then(|variants| variants.iter().next()) {
        Some((kind, list)) if kind == "arrayValue" => list.list("values").iter().map(untyped).collect(),
        Some((kind, map)) if kind == "kvlistValue" => attributes(&json!(map.list("values"))),
        Some((_, scalar)) => scalar.clone(),
        None => value.clone(),
    }
}
