//! Reads runs as the traces that specs are about.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use crate::{
    app::{
        cli::{Failure, Status, complain, runs::each_worked},
        induce::Trace,
        input::{self, Loaded},
    },
    gate::Gate,
    policy::spec::Seen,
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
            calls: calls.iter().map(Seen::of).collect(),
            readers: readers.collect(),
        });
    }
    if traces.is_empty() {
        traces.push(Trace { id, place, started: None, calls: Vec::new(), readers: Default::default() });
    }
    traces
}

/// The traces that could be read, and whether that is all of them.
pub(super) fn read(gate: &Gate, paths: &[PathBuf], splits: bool) -> Result<(Vec<Trace>, Status), Failure> {
    let (mut files, mut runs) = (Vec::new(), Vec::new());
    for source in input::sources(paths) {
        match source {
            Ok(source) => files.extend(Some(source.0).filter(|path| !path.ends_with(MANIFEST))),
            Err(message) => return Err(Failure::Other(message)),
        }
    }
    let work = |loaded: Loaded| match &loaded.unreadable {
        Some(cause) => Err(format!("{}: {cause}", loaded.place)),
        None => Ok((loaded.id.len(), episodes(gate, loaded, splits))),
    };
    let status = each_worked(&files, gate, work, |run| {
        Ok(run
            .map(|run| runs.push(run))
            .inspect_err(|message| complain(message))
            .map_or(Status::CouldNotRun, |()| Status::Clean))
    })?;
    // A run that has a file to itself goes by the file's name.
    let mut shares = BTreeMap::<String, usize>::new();
    runs.iter()
        .filter_map(|(_, traces)| traces.first())
        .for_each(|trace| *shares.entry(trace.place.clone()).or_default() += 1);
    let named = runs
        .into_iter()
        .flat_map(|(length, traces)| traces.into_iter().map(move |trace| (length, trace)))
        .map(|(length, mut trace)| {
            let path = Path::new(&trace.place);
            if let Some(stem) =
                path.file_stem().filter(|_| shares.get(&trace.place) == Some(&1) && path.is_file())
            {
                trace.id.replace_range(..length, &stem.to_string_lossy());
            }
            trace
        });
    let traces: Vec<Trace> = named.collect();
    if traces.is_empty() {
        Err(Failure::Other("there is no trace to read".to_owned()))
    } else {
        Ok((traces, status))
    }
}

/// A figure from a part of the traces would mislead.
pub(super) fn read_all(gate: &Gate, paths: &[PathBuf], splits: bool) -> Result<Vec<Trace>, Failure> {
    match read(gate, paths, splits)? {
        (traces, Status::Clean) => Ok(traces),
        _ => Err(Failure::Other("mend or remove the files that could not be read".to_owned())),
    }
}
