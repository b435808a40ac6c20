//! Offline formats, a file each: what agents and their tracers leave on disk.

mod atif;
mod branches;
mod claude_code;
mod codex;
mod gemini_cli;
mod langchain;
mod packet;
mod recording;
mod session;
mod spans;
mod text_calls;
mod time;
mod traced;
mod trajectory;

use serde_json::Value;

pub(crate) use self::{
    packet::RUN_SCHEMA,
    session::{has_a_user, session},
    text_calls::with_calls_from_text,
    time::started,
    traced::Traced,
    trajectory::{Ending, ending, is_trajectory},
};
use crate::types::json::Fields;

/// Whether a file that starts with this record has to be read as a whole.
pub(crate) fn may_span_lines(first: &Value) -> bool {
    !first.has("messages")
        && (first.at("type").is_string()
            || !first.any(&["lc", "role", "sessionId"]).is_null()
            || spans::holds_spans(first))
}

/// The runs in records that belong together, or `None` if they are in no format that works that way.
pub(crate) fn from_records(records: &[Value]) -> Option<Vec<Traced>> {
    [claude_code::read, codex::read_exec, codex::read_rollout, gemini_cli::read, spans::read]
        .into_iter()
        .find_map(|read| read(records))
        .map(|mut runs| {
            let first = records.iter().find_map(started);
            runs.iter_mut().for_each(|(_, run)| run.started = run.started.or(first));
            runs
        })
}

/// The runs in one document, or `None` if it is no trace.
pub(crate) fn from_document(document: &Value) -> Option<Vec<Traced>> {
    let whole = [atif::read, packet::read, trajectory::read, langchain::read_steps]
        .into_iter()
        .find_map(|read| read(document));
    whole.map(|run| vec![run]).or_else(|| {
        document
            .as_array()
            .map_or_else(|| spans::read(std::slice::from_ref(document)), |records| from_records(records))
    })
}
