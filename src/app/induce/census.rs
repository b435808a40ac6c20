//! Sorts traces into populations by the tools that they use, and describes each.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use serde::Serialize;

use super::{Trace, share};
use crate::{
    policy::spec::Seen,
    redact::Redactor,
    types::{json, text::clip},
};

const LISTED_ERRORS: usize = 3;
const LISTED_PAIRS: usize = 10;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Population {
    pub traces: usize,
    pub total_calls: usize,
    pub mean_calls_per_trace: f64,
    pub mcp_share: f64,
    pub tools: Vec<Tool>,
    pub bigrams: Vec<Pair>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Tool {
    pub tool: String,
    pub calls: usize,
    pub traces: usize,
    pub error_rate: f64,
    pub top_errors: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct Pair {
    pub pair: String,
    pub count: usize,
}

fn is_mcp(seen: &Seen) -> bool {
    !seen.call.server_name().is_empty()
}

/// Largest first. Two traces belong together if they share half the tools of the one with fewer. An agent's own
/// tools are the same in every task, so MCP tools count alone where there are any.
pub(crate) fn populations(traces: &[Trace]) -> Vec<Vec<&Trace>> {
    let mut by_tools = BTreeMap::<BTreeSet<&str>, Vec<usize>>::new();
    for (at, trace) in traces.iter().enumerate().filter(|(_, trace)| !trace.calls.is_empty()) {
        let has_mcp = trace.calls.iter().any(is_mcp);
        by_tools
            .entry(trace.calls.iter().filter(|seen| is_mcp(seen) == has_mcp).map(Seen::tool).collect())
            .or_default()
            .push(at);
    }
    let mut groups = Vec::<Vec<&BTreeSet<&str>>>::new();
    for tools in by_tools.keys() {
        let overlaps =
            |other: &&BTreeSet<&str>| tools.intersection(other).count() * 2 >= tools.len().min(other.len());
        let joined =
            groups.extract_if(.., |group| group.iter().rev().any(overlaps)).reduce(|mut all, more| {
                all.extend(more);
                all
            });
        let mut joined = joined.unwrap_or_default();
        joined.push(tools);
        groups.push(joined);
    }
    let members = |group: Vec<&BTreeSet<&str>>| -> Vec<&Trace> {
        let places: BTreeSet<&usize> =
            group.into_iter().filter_map(|tools| by_tools.get(tools)).flatten().collect();
        places.into_iter().filter_map(|at| traces.get(*at)).collect()
    };
    let mut populations: Vec<_> = groups.into_iter().map(members).collect();
    populations.sort_by_key(|population| Reverse(population.len()));
    populations
}

/// The distinct items with their counts, commonest first.
fn ranked<T: Ord>(items: impl Iterator<Item = T>) -> Vec<(T, usize)> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    let mut counts: Vec<(T, usize)> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| Reverse(*count));
    counts
}

pub(crate) fn describe(traces: &[&Trace], redactor: &Redactor) -> Population {
    let calls = || traces.iter().flat_map(|trace| &trace.calls);
    let tool = |(tool, count): (&str, usize)| {
        let failed = || calls().filter(|seen| seen.tool() == tool && !seen.is_proof);
        let errors = ranked(
            failed().map(|seen| clip(&redactor.redact(&json::as_text(seen.result())), 120).into_owned()),
        );
        Tool {
            tool: tool.to_owned(),
            calls: count,
            traces: traces.iter().filter(|trace| trace.calls.iter().any(|seen| seen.tool() == tool)).count(),
            error_rate: share(failed().count(), count),
            top_errors: errors.into_iter().take(LISTED_ERRORS).map(|(text, _)| text).collect(),
        }
    };
    let pairs = traces.iter().flat_map(|trace| trace.calls.iter().zip(trace.calls.iter().skip(1)));
    let pairs =
        ranked(pairs.map(|(first, second)| (first.tool(), second.tool()))).into_iter().take(LISTED_PAIRS);
    let total_calls = calls().count();
    Population {
        traces: traces.len(),
        total_calls,
        mean_calls_per_trace: share(total_calls, traces.len()),
        mcp_share: share(calls().filter(|seen| is_mcp(seen)).count(), total_calls),
        tools: ranked(calls().map(Seen::tool)).into_iter().map(tool).collect(),
        bigrams: pairs
            .map(|((first, second), count)| Pair { pair: format!("{first} -> {second}"), count })
            .collect(),
    }
}
