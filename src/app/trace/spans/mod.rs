//! Traces made of spans. Each trace is a run.

mod exports;
mod messages;
mod span;

use std::collections::BTreeMap;

use serde_json::Value;

pub(super) use self::exports::holds_spans;
use self::{messages::Exchange, span::Span};
use super::{Traced, recording::Recording, time};
use crate::{
    types::{Run, json::Fields},
    wire::{Ending, Message, Part, Role},
};

const MAX_DEPTH: usize = 256;

pub(super) fn read(exports: &[Value]) -> Option<Vec<Traced>> {
    let mut spans = Vec::new();
    for export in exports.iter().filter(|export| !export.has("messages")) {
        exports::spans_in(export, &mut spans);
    }
    if spans.is_empty() {
        return holds_spans(exports.first()?).then(|| vec![Traced::default()]);
    }
    let mut traces = BTreeMap::<String, Vec<Span>>::new();
    for span in spans {
        traces.entry(span.trace.clone()).or_default().push(span);
    }
    // An export also holds traces of health checks and the like.
    if traces.values().flatten().any(Span::is_an_agents) {
        traces.retain(|_, spans| spans.iter().any(Span::is_an_agents));
    }
    let mut runs: Vec<Traced> = traces.into_iter().map(|(id, spans)| (id, run(spans))).collect();
    runs.sort_by_key(|(_, run)| run.started);
    Some(runs)
}

fn run(mut spans: Vec<Span>) -> Run {
    spans.sort_by_key(|span| span.start);
    let by_id: BTreeMap<&str, &Span> =
        spans.iter().filter(|span| !span.id.is_empty()).map(|span| (span.id.as_str(), span)).collect();
    let parent = |span: &Span| by_id.get(span.parent.as_str()).copied();
    let enclosing_tool = |span: &Span| {
        std::iter::successors(parent(span), |span| parent(span))
            .take(MAX_DEPTH)
            .find(|outer| outer.tool().is_some())
    };
    let of_the_main_agent =
        spans.iter().filter(|span| span.tool().is_none() && enclosing_tool(span).is_none());
    let exchanges: Vec<(&Span, Exchange)> =
        of_the_main_agent.map(|span| (span, Exchange::of(span))).collect();
    // Each input repeats the history, so the main agent's last model call has the whole conversation.
    let last = exchanges.iter().max_by_key(|(span, own)| (own.says_something(), own.is_from_model, span.end));
    let (inputs, outputs) = last.map_or((&[][..], &[][..]), |(_, last)| (&last.inputs, &last.outputs));

    let mut recording = Recording::default();
    let has_tool_spans = spans.iter().any(|span| span.tool().is_some());
    spans.iter().flat_map(Span::definitions).for_each(|listed| recording.define(&listed));
    let inputs: Vec<Message<'_>> = messages::read(inputs).collect();
    let is_users = |message: &Message<'_>| message.role == Some(Role::User) && !message.has_results();
    let turn_start = inputs.iter().rposition(is_users).map_or(0, |at| at + 1);
    // Tool spans know how a call ended, so in the last turn they stand in for the messages' own calls.
    for (at, message) in inputs.iter().enumerate() {
        recording.message(message, at < turn_start || !has_tool_spans);
    }
    for span in &spans {
        add_tool_span(span, enclosing_tool(span), &mut recording);
    }
    if !has_tool_spans {
        for own in &exchanges {
            add_observation(&own.1, &mut recording);
            add_calls_not_repeated(&own.1.inputs, &mut recording);
            if last.is_none_or(|last| !std::ptr::eq(own, last)) {
                add_calls_not_repeated(&own.1.outputs, &mut recording);
            }
        }
    }
    messages::read(outputs).for_each(|message| recording.message(&message, !has_tool_spans));
    let started = spans.iter().find_map(|span| time::timestamp(span.start));
    Run { started, ..recording.finish() }
}

fn add_tool_span(span: &Span, enclosing: Option<&Span>, recording: &mut Recording) {
    let Some(tool) = span.tool() else { return };
    let output = span.output();
    // LangChain's tools return a message, and LangSmith puts that under one more key.
    let is_wrapped = output.has("output") && output.as_object().is_some_and(|fields| fields.len() == 1);
    let returned = if is_wrapped { output.at("output") } else { &output };
    let as_message = Message::of(returned).filter(|message| message.role == Some(Role::Tool));
    let in_message = as_message.iter().flat_map(|message| &message.parts).find_map(|part| match part {
        Part::Result(result) => Some(result),
        _ => None,
    });
    let call_id = span.attributes.any(&["gen_ai.tool.call.id", "tool.id", "ai.toolCall.id"]).as_str();
    if call_id
        .or(in_message.map(|result| result.id))
        .is_some_and(|known| !known.is_empty() && recording.has_call(known))
    {
        return;
    }
    recording.call(&span.id, tool, None, &span.input());
    let content = in_message.map_or(returned, |result| result.content);
    let content = if content.is_null() { span.error.as_ref().unwrap_or(content) } else { content };
    let is_flagged = in_message.is_some_and(|result| result.ending == Ending::Failed);
    recording.result(&span.id, content, span.has_failed() || is_flagged);
    enclosing.into_iter().for_each(|outer| recording.delegated(&outer.id));
}

/// An agent in the ReAct manner gives its model a call's result as the user's next message.
fn add_observation(exchange: &Exchange, recording: &mut Recording) {
    let text = messages::read(&exchange.inputs).next_back().map(|last| last.text()).unwrap_or_default();
    if let Some(result) = text.strip_prefix("Observation:") {
        recording.answer_latest(&result.trim().into(), false);
    } else if let Some(error) = text.strip_prefix("Error:") {
        recording.answer_latest(&error.trim().into(), true);
    }
}

/// Some agents rewrite their history as prose, and a sub-agent's is its own. Their calls show only in the outputs.
fn add_calls_not_repeated(listed: &[Value], recording: &mut Recording) {
    for mut message in messages::read(listed) {
        message.parts.retain(|part| match part {
            Part::Call(call) => !recording.has_call(if call.id.is_empty() { call.tool } else { call.id }),
            Part::Result(result) => !result.id.is_empty(),
            _ => false,
        });
        recording.message(&message, true);
    }
}
