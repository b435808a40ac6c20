//! Groups traces by the tools that they use, and summarises each group.
//!
//! The output calls a group a population.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use serde::Serialize;

use super::{Trace, share};
use crate::{
    app::rules::most_frequent,
    policy::spec::ObservedCall,
    redact::Redactor,
    types::{json, text::clip},
};

const LISTED_ERRORS: usize = 3;
const LISTED_PAIRS: usize = 10;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PopulationSummary {
    pub traces: usize,
    pub total_calls: usize,
    pub mean_calls_per_trace: f64,
    pub mcp_share: f64,
    pub tools: Vec<ToolUsage>,
    pub bigrams: Vec<ToolPair>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ToolUsage {
    pub tool: String,
    pub calls: usize,
    pub traces: usize,
    pub error_rate: f64,
    pub top_errors: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct ToolPair {
    pub pair: String,
    pub count: usize,
}

fn is_mcp(observed: &ObservedCall) -> bool {
    !observed.call.server_name().is_empty()
}

/// Groups the traces that make calls, with the largest group first.
///
/// Two traces belong together if they share half the tools of the one with fewer.
pub(crate) fn populations(traces: &[Trace]) -> Vec<Vec<&Trace>> {
    let mut traces_by_tools = BTreeMap::<BTreeSet<&str>, Vec<usize>>::new();
    for (index, trace) in traces.iter().enumerate() {
        if !trace.calls.is_empty() {
            traces_by_tools.entry(distinguishing_tools(trace)).or_default().push(index);
        }
    }

    let mut groups = Vec::<Vec<&BTreeSet<&str>>>::new();
    for tools in traces_by_tools.keys() {
        let overlaps =
            |other: &&BTreeSet<&str>| tools.intersection(other).count() * 2 >= tools.len().min(other.len());
        let mut overlapping = groups.extract_if(.., |group| group.iter().rev().any(overlaps));
        let mut merged = overlapping.next().unwrap_or_default();
        merged.extend(overlapping.flatten());
        merged.push(tools);
        groups.push(merged);
    }

    let members = |group: Vec<&BTreeSet<&str>>| -> Vec<&Trace> {
        let indexes: BTreeSet<&usize> =
            group.into_iter().filter_map(|tools| traces_by_tools.get(tools)).flatten().collect();
        indexes.into_iter().filter_map(|index| traces.get(*index)).collect()
    };
    let mut populations: Vec<_> = groups.into_iter().map(members).collect();
    populations.sort_by_key(|population| Reverse(population.len()));
    populations
}

/// An agent's own tools are the same in every task, so a trace that uses MCP tools is known by those alone.
fn distinguishing_tools(trace: &Trace) -> BTreeSet<&str> {
    let uses_mcp = trace.calls.iter().any(is_mcp);
    trace.calls.iter().filter(|observed| is_mcp(observed) == uses_mcp).map(ObservedCall::tool).collect()
}

pub(crate) fn describe(traces: &[&Trace], redactor: &Redactor) -> PopulationSummary {
    let calls = || traces.iter().flat_map(|trace| &trace.calls);
    let tool = |(tool, count): (&str, usize)| {
        let failed = || calls().filter(|observed| observed.tool() == tool && !observed.is_proof);
        let errors = most_frequent(
            failed()
                .map(|observed| clip(&redactor.redact(&json::as_text(observed.result())), 120).into_owned()),
        );
        ToolUsage {
            tool: tool.to_owned(),
            calls: count,
            traces: traces
                .iter()
                .filter(|trace| trace.calls.iter().any(|observed| observed.tool() == tool))
                .count(),
            error_rate: share(failed().count(), count),
            top_errors: errors.into_iter().take(LISTED_ERRORS).map(|(text, _)| text).collect(),
        }
    };
    let pairs = traces.iter().flat_map(|trace| trace.calls.iter().zip(trace.calls.iter().skip(1)));
    let pairs = most_frequent(pairs.map(|(first, second)| (first.tool(), second.tool())))
        .into_iter()
        .take(LISTED_PAIRS);
    let total_calls = calls().count();
    PopulationSummary {
        traces: traces.len(),
        total_calls,
        mean_calls_per_trace: share(total_calls, traces.len()),
        mcp_share: share(calls().filter(|observed| is_mcp(observed)).count(), total_calls),
        tools: most_frequent(calls().map(ObservedCall::tool)).into_iter().map(tool).collect(),
        bigrams: pairs
            .map(|((first, second), count)| ToolPair { pair: format!("{first} -> {second}"), count })
            .collect(),
    }
}
