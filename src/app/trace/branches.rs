//! A session's file is a tree: when the user goes back and asks again, the abandoned branch stays in it.

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use crate::{types::json::Fields, wire::Message};

fn id(record: &Value) -> &str {
    record.any(&["uuid", "id"]).as_str().unwrap_or_default()
}

/// A compaction starts a new tree, and names the record that it follows.
fn parent(record: &Value) -> Option<&str> {
    record.any(&["parentUuid", "logicalParentUuid", "parentId"]).as_str()
}

/// The records that have not been left behind on the way to the last message.
pub(super) fn followed(records: &[Value]) -> Vec<&Value> {
    let by_id: HashMap<&str, &Value> = records.iter().map(|record| (id(record), record)).collect();
    let last = records.iter().rfind(|record| record.has("message") && record.at("isSidechain") != true);
    let path = std::iter::successors(last, |record| by_id.get(parent(record)?).copied()).take(records.len());
    let (on_path, messages): (HashSet<&str>, HashSet<&str>) =
        path.map(|record| (id(record), record.at("message").text("id"))).unzip();
    // Calls that are made together, their results, and a sub-agent's work all branch off without leaving the path.
    let runs_beside = |record: &Value| {
        record.at("isSidechain") == true
            || !record.has("message")
            || record.at("message").at("id").as_str().is_some_and(|message| messages.contains(message))
            || Message::of(record).is_some_and(|message| message.has_results())
    };
    let mut abandoned = HashSet::default();
    let is_followed = |record: &&Value| {
        let Some(parent) = parent(record) else { return true };
        let leaves_the_path =
            on_path.contains(parent) && !on_path.contains(id(record)) && !runs_beside(record);
        let is_abandoned = leaves_the_path || abandoned.contains(parent);
        if is_abandoned {
            abandoned.insert(id(record).to_owned());
        }
        !is_abandoned
    };
    records.iter().filter(is_followed).collect()
}
