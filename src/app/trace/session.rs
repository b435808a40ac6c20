//! A session with a message on each line, among records of other sorts, as OpenClaw and Gemini CLI write it.

use foldhash::HashMap;
use serde_json::Value;

use super::branches;
use crate::{
    types::json::Fields,
    wire::{Message, Role},
};

pub(crate) fn has_a_user(records: &[Value]) -> bool {
    records.iter().any(|record| Message::of(record).is_some_and(|message| message.role == Some(Role::User)))
}

/// Its id and its messages, or `None` if the records are no conversation.
pub(crate) fn session(records: &[Value]) -> Option<(String, Vec<Value>)> {
    has_a_user(records).then_some(())?;
    let mut messages = Vec::new();
    let mut places = HashMap::default();
    // A message with an unknown role is kept, so that it is reported.
    for record in branches::followed(records)
        .into_iter()
        .filter(|record| record.has("role") || Message::of(record).is_some())
    {
        // A message is written again as it grows.
        let place = match record.at("id").as_str() {
            Some(id) => *places.entry(id).or_insert(messages.len()),
            None => messages.len(),
        };
        match messages.get_mut(place) {
            Some(earlier) => *earlier = record.clone(),
            None => messages.push(record.clone()),
        }
    }
    let header = records.first().filter(|first| Message::of(first).is_none());
    let id = header.and_then(|header| header.any(&["sessionId", "id"]).as_str());
    Some((id.unwrap_or_default().to_owned(), messages))
}
