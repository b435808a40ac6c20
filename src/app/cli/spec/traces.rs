//! Reads runs as the traces that specs are about.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::SpecContext;
use crate::{
    app::{
        cli::{Failure, Status, complain, runs::map_runs},
        induce::Trace,
        input::{self, Loaded},
    },
    gate::Gate,
    policy::spec::ObservedCall,
    types::{Event, bare_tool_name},
};

/// tracegraph keeps a folder's labels in it.
const MANIFEST: &str = "manifest.json";

fn episodes(gate: &Gate, Loaded { id, place, mut run, .. }: Loaded, splits: bool) -> Vec<Trace> {
    run.trust_fully();
    let mut interpreted = gate.interpret(&run).into_iter();
    let mut traces: Vec<Trace> = Vec::new();
    for (events, number) in run
        .events
        .split(|event| splits && matches!(event, Event::User(_)))
        .filter(|events| events.iter().any(|event| event.as_call().is_some()))
        .zip(1..)
    {
        let calls: Vec<_> =
            interpreted.by_ref().take(events.iter().filter_map(Event::as_call).count()).collect();
        let readers =
            calls.iter().filter(|call| !call.writes).map(|call| bare_tool_name(&call.call.tool).to_owned());
        let id = if splits { format!("{id}#{number}") } else { id.clone() };
        traces.push(Trace {
            id,
            place: place.clone(),
            started: run.started,
            calls: calls.iter().map(ObservedCall::of).collect(),
            readers: readers.collect(),
        });
    }
    if traces.is_empty() {
        traces.push(Trace { id, place, started: None, calls: Vec::new(), readers: Default::default() });
    }
    traces
}

/// The traces that could be read, and whether that is all of them.
pub(super) fn read(context: &SpecContext, paths: &[PathBuf]) -> Result<(Vec<Trace>, Status), Failure> {
    let mut files = Vec::new();
    for source in input::sources(paths) {
        match source {
            Ok(source) if source.0.ends_with(MANIFEST) => {}
            Ok(source) => files.push(source.0),
            Err(message) => return Err(Failure::Other(message)),
        }
    }
    let work = |loaded: Loaded| match &loaded.unreadable {
        Some(cause) => Err(format!("{}: {cause}", loaded.place)),
        None => Ok((loaded.id.len(), episodes(&context.gate, loaded, context.episodes))),
    };
    let mut runs = Vec::new();
    let status = map_runs(&files, &context.gate, work, |run| match run {
        Ok(run) => {
            runs.push(run);
            Ok(Status::Clean)
        }
        Err(message) => {
            complain(&message);
            Ok(Status::CouldNotRun)
        }
    })?;
    let traces = name_after_files(runs);
    if traces.is_empty() {
        return Err(Failure::Other(
            "there is no trace to read; name a file or folder of recorded runs".to_owned(),
        ));
    }
    Ok((traces, status))
}

/// Gives a run that has a file to itself the file's name. Each run comes with the length of its own id.
fn name_after_files(runs: Vec<(usize, Vec<Trace>)>) -> Vec<Trace> {
    let mut runs_by_place = BTreeMap::<String, usize>::new();
    for trace in runs.iter().filter_map(|(_, traces)| traces.first()) {
        *runs_by_place.entry(trace.place.clone()).or_default() += 1;
    }
    let mut named = Vec::new();
    for (id_length, traces) in runs {
        for mut trace in traces {
            let path = Path::new(&trace.place);
            if runs_by_place.get(&trace.place) == Some(&1)
                && path.is_file()
                && let Some(stem) = path.file_stem()
            {
                trace.id.replace_range(..id_length, &stem.to_string_lossy());
            }
            named.push(trace);
        }
    }
    named
}

/// Fails unless every trace can be read, since a figure from a part of the traces would mislead.
pub(super) fn read_all(context: &SpecContext, paths: &[PathBuf]) -> Result<Vec<Trace>, Failure> {
    match read(context, paths)? {
        (traces, Status::Clean) => Ok(traces),
        _ => Err(Failure::Other(
            "some traces could not be read; fix or remove the files named above".to_owned(),
        )),
    }
}
