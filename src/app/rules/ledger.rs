//! The runs in a ledger, and how often each rule has fired there.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use pollster::block_on;

use super::labelled_run::Record;
use crate::{
    app::failure::Failure,
    gate::Gate,
    ledger::{Basis, read::Cursor},
    policy::Stage,
    review::marks::{self, Mark},
    store::StoreError,
    types::{Event, Outcome, json::Fields},
};

/// Only the latest are read, since a history is held in memory.
const MAX_DECISIONS: usize = 50_000;

/// For each rule, how often it fired and when it last did.
pub(crate) type FiringCounts = BTreeMap<String, (usize, String)>;

/// A record for each reply with its turn's calls, and for each call that no reply followed.
pub(crate) fn records(gate: &Gate) -> Result<Vec<Record>, Failure> {
    let store = gate.store();
    let mut cursor = Cursor::new(&**store, None, None, true);
    let mut records = Vec::<Record>::new();
    let mut decisions = 0;
    let mut covered = BTreeSet::new();
    let mut refusals = BTreeMap::new();
    let mut wrongly_stopped = BTreeSet::new();
    let marks = block_on(marks::all(gate))?;
    let mark_of = |id: &str| marks.get(id).map(|marked| marked.mark);
    while decisions < MAX_DECISIONS
        && let Some(entry) = block_on(cursor.next())?
    {
        if entry.text("kind") != "decision" || entry.text("stage") == "result" {
            continue;
        }
        decisions += 1;
        if mark_of(entry.text("id")) == Some(Mark::FalseAlarm) && entry.has("call") {
            wrongly_stopped.insert(entry.text("call").to_owned());
        }
        let stopping = entry.list("findings").iter().find(|finding| finding.at("prevented") == true);
        if entry.has("call")
            && let Some(finding) = stopping
        {
            let rule = finding.any(&["rule", "code"]).as_str().unwrap_or_default();
            refusals.insert(entry.text("call").to_owned(), rule.to_owned());
        }
        if covered.contains(entry.text("call")) {
            continue;
        }
        let Some(Basis { stage, mut run, from, caller, now, .. }) =
            block_on(Basis::load(&**store, entry.text("id")))?
        else {
            continue;
        };
        // What the gate stored for a call is from before it ran.
        if stage == Stage::Before
            && let Some(Event::Call(call)) = run.events.last_mut()
        {
            match block_on(store.find(&call.id))? {
                Some(record) => *call = Arc::clone(&record.call),
                None if stopping.is_some() => Arc::make_mut(call).outcome = Some(Outcome::Failed),
                None => {}
            }
        }
        let from = run.turn_start(from);
        covered.extend(
            run.events
                .iter()
                .skip(from)
                .filter_map(Event::as_call)
                .map(|call| call.id.clone())
                .filter(|id| !id.is_empty()),
        );
        run.started = Some(now);
        records.push(Record { id: entry.text("id").to_owned(), run, from, caller, ..Record::default() });
    }
    for record in &mut records {
        let refused =
            record.run.calls().filter_map(|call| Some((call.id.clone(), refusals.get(&call.id)?.clone())));
        record.refusals = refused.collect();
        let mut calls = record.run.events.iter().skip(record.from).filter_map(Event::as_call);
        let has_a_false_alarm = calls.any(|call| wrongly_stopped.contains(&call.id));
        // A reviewer's mark overrides the engine's finding.
        record.ending.failed = match mark_of(&record.id) {
            Some(Mark::Miss) => Some(true),
            Some(Mark::FalseAlarm) => Some(false),
            _ if has_a_false_alarm => Some(false),
            _ => None,
        };
    }
    records.reverse();
    Ok(records)
}

pub(crate) fn count_firings(gate: &Gate, hits: &mut FiringCounts) -> Result<(), StoreError> {
    let mut cursor = Cursor::new(&**gate.store(), None, None, false);
    while let Some(entry) = block_on(cursor.next())? {
        if entry.text("kind") != "decision" {
            continue;
        }
        for rule in entry.list("findings").iter().filter_map(|finding| finding.at("rule").as_str()) {
            let (count, last) = hits.entry(rule.to_owned()).or_default();
            *count += 1;
            entry.text("time").clone_into(last);
        }
    }
    Ok(())
}
