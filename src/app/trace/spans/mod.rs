//! OTLP/JSON, with OpenTelemetry's GenAI attributes or OpenInference's. Each trace is a run.

mod messages;
mod span;

use std::collections::BTreeMap;

use serde_json::Value;

use self::{
    messages::Message,
    span::{Span, attributes},
};
use super::{Traced, recording::Recording};
use crate::types::json::Fields;

const MAX_DEPTH: usize = 256;

pub(super) fn is_export(document: &Value) -> bool {
    document.any(&["resourceSpans", "resource_spans", "batches"]).is_array()
}

pub(super) fn read(exports: &[Value]) -> Option<Vec<Traced>> {
    is_export(exports.first()?).then_some(())?;
    let mut traces = BTreeMap::<&str, Vec<Span<'_>>>::new();
    for resource in exports
        .iter()
        .flat_map(|export| export.any(&["resourceSpans", "resource_spans", "batches"]).as_array())
        .flatten()
    {
        let scopes = resource
            .any(&["scopeSpans", "scope_spans", "instrumentationLibrarySpans"])
            .as_array()
            .into_iter()
            .flatten();
        scopes
            .flat_map(|scope| scope.list("spans"))
            .for_each(|span| traces.entry(span.text("traceId")).or_default().push(Span::new(span)));
    }
    let mut traces: Vec<_> = traces.into_iter().collect();
    // An export also holds traces of health checks and the like.
    let is_an_agents = |spans: &[Span<'_>]| {
        spans.iter().any(|span| {
            span.attributes.as_object().is_some_and(|own| {
                own.keys().any(|key| key.starts_with("gen_ai.") || key.starts_with("openinference."))
            })
        })
    };
    if traces.iter().any(|(_, spans)| is_an_agents(spans)) {
        traces.retain(|(_, spans)| is_an_agents(spans));
    }
    traces.sort_by_key(|(_, spans)| spans.iter().map(|span| span.start).min());
    let traced = |(id, spans): (&str, Vec<Span<'_>>)| {
        let first = spans.iter().map(|span| span.start).min().filter(|start| *start > 0);
        let started = first.and_then(|start| jiff::Timestamp::from_nanosecond(start.into()).ok());
        (id.to_owned(), crate::types::Run { started, ..run(spans).finish() })
    };
    let runs: Vec<Traced> = traces.into_iter().map(traced).collect();
    Some(if runs.is_empty() { vec![Traced::default()] } else { runs })
}

fn run(mut spans: Vec<Span<'_>>) -> Recording {
    spans.sort_by_key(|span| span.start);
    let by_id: BTreeMap<&str, &Span<'_>> = spans.iter().map(|span| (span.raw.text("spanId"), span)).collect();
    let parent = |span: &Span<'_>| {
        by_id
            .get(span.raw.text("parentSpanId"))
            .copied()
            .filter(|_| !span.raw.text("parentSpanId").is_empty())
    };
    let enclosing_tool = |span: &Span<'_>| {
        std::iter::successors(parent(span), |span| parent(span))
            .take(MAX_DEPTH)
            .find(|outer| outer.tool().is_some())
    };
    // Each input repeats the history, so the main agent's last model call has the whole conversation.
    let spoken = spans
        .iter()
        .filter(|span| span.tool().is_none() && enclosing_tool(span).is_none())
        .map(|span| (span, messages::of(span)));
    let last = spoken
        .filter(|(_, talk)| talk.says_something())
        .max_by_key(|(span, talk)| (talk.is_from_model, span.end));
    let (inputs, outputs) = last.map(|(_, talk)| (talk.inputs, talk.outputs)).unwrap_or_default();

    let (mut recording, has_tool_spans) =
        (Recording::default(), spans.iter().any(|span| span.tool().is_some()));
    spans.iter().flat_map(Span::definitions).for_each(|listed| recording.define(&listed));
    let turn_start = inputs
        .iter()
        .rposition(|message| message.role == "user" && !message.text.is_empty())
        .map_or(0, |at| at + 1);
    let add = |recording: &mut Recording, message: &Message, with_calls: bool| {
        recording.say(&message.role, message.text.clone());
        message
            .calls
            .iter()
            .filter(|_| with_calls)
            .for_each(|(id, tool, arguments)| recording.call(id, tool, None, arguments));
        message
            .results
            .iter()
            .filter(|_| with_calls)
            .for_each(|(id, result)| recording.result(id, result, false));
    };
    // Tool spans know how a call ended, so in the last turn they stand in for the messages' own calls.
    inputs
        .iter()
        .enumerate()
        .for_each(|(at, message)| add(&mut recording, message, at < turn_start || !has_tool_spans));
    for (span, tool) in spans.iter().filter_map(|span| Some((span, span.tool()?))) {
        let (own, id) = (&span.attributes, span.raw.text("spanId"));
        if own
            .any(&["gen_ai.tool.call.id", "tool.id"])
            .as_str()
            .is_some_and(|known| recording.has_call(known))
        {
            continue;
        }
        recording.call(
            id,
            tool,
            None,
            own.any(&[
                "gen_ai.tool.call.arguments",
                "gcp.vertex.agent.tool_call_args",
                "tool_arguments",
                "input.value",
            ]),
        );
        let result = own.any(&[
            "gen_ai.tool.call.result",
            "gcp.vertex.agent.tool_response",
            "tool_response",
            "output.value",
        ]);
        recording.result(
            id,
            if result.is_null() { span.raw.at("status").at("message") } else { result },
            span.has_failed(),
        );
        enclosing_tool(span).into_iter().for_each(|outer| recording.delegated(outer.raw.text("spanId")));
    }
    outputs.iter().for_each(|message| add(&mut recording, message, !has_tool_spans));
    recording
}
