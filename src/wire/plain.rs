//! Bodies and streams in no known format: what a hand-written handler sends.

use serde_json::{Value, json};

use super::{
    Framing, Refusal, Transcript,
    format::{data, with},
};
use crate::types::{
    Run,
    json::{self, Fields},
};

/// The SSE id of the event that ends a refused stream. A browser that reconnects sends it back.
pub(crate) const END_OF_STREAM_ID: &str = "receipts-stream-ended";

const REPLY_FIELDS: &[&str] = &[
    "reply",
    "response",
    "answer",
    "final_text",
    "output_text",
    "text",
    "content",
    "message",
    "output",
    "completion",
    "generation",
    "outputText",
    "delta",
    "token",
    "chunk",
];
const REQUEST_FIELDS: &[&str] = &["message", "prompt", "question", "query", "input", "text", "content"];
/// Lists of receipts, and the model's reasoning.
const NOT_REPLY: &[&str] =
    &["actions", "receipts", "reasoning", "reasoning_content", "thinking", "tool_calls"];
/// What people write on a record, such as an order.
const NOTE_FIELDS: &[&str] = &["note", "comment", "memo", "remark", "description", "history", "review"];
/// Event names and `type`s under which text arrives in pieces.
const PIECE_KINDS: &[&str] = &["message", "token", "delta", "text", "chunk", "content", "stream"];
/// A stream with no space in this many bytes is data, not words.
const MAX_WORD_STREAM: usize = 16 << 10;
const END_KINDS: &[&str] = &["done", "end", "close", "complete", "finish"];

pub(super) fn read_request(request: &Value) -> Run {
    let mut transcript = Transcript::new(None);
    let named = [request.at("inputs").at("user"), request.any(REQUEST_FIELDS)]
        .into_iter()
        .find(|text| !text.is_null());
    transcript.read_history(request.list("history"));
    transcript.user(&json::strings(named.unwrap_or(request)).join("\n"));
    transcript.receipts_in(request);
    transcript.into_run()
}

/// The JSON pointers of the strings that make up a document's reply.
fn reply_pointers(document: &Value, pointer: Option<&str>) -> Vec<String> {
    let mut found = Vec::new();
    let configured = pointer.into_iter().map(str::to_owned).collect();
    let known = REPLY_FIELDS
        .iter()
        .map(|field| format!("/{field}"))
        .chain(["/outputs/final_text".to_owned()])
        .collect();
    // A pointer that finds nothing must not wave the reply through, so each choice falls back on the next.
    for roots in [configured, known, vec![String::new()]] {
        for root in roots {
            if let Some(value) = document.pointer(&root) {
                let may_be_data = root.is_empty();
                string_pointers(value, root, may_be_data, &mut found);
            }
        }
        if !found.is_empty() {
            break;
        }
    }
    found
}

/// With `may_be_data`, nothing has said that `value` is a reply, and so a record's notes are left out.
fn string_pointers(value: &Value, at: String, may_be_data: bool, found: &mut Vec<String>) {
    match value {
        Value::String(_) => found.push(at),
        Value::Array(items) => {
            for (place, item) in items.iter().enumerate() {
                string_pointers(item, format!("{at}/{place}"), may_be_data, found);
            }
        }
        Value::Object(fields) => {
            let is_record = may_be_data && fields.keys().any(|name| names_a_record(name));
            let is_note =
                |name: &str| is_record && NOTE_FIELDS.iter().any(|note| name.to_lowercase().contains(note));
            for (name, field) in
                fields.iter().filter(|(name, field)| !is_aside(name, field) && !is_note(name))
            {
                let at = format!("{at}/{}", name.replace('~', "~0").replace('/', "~1"));
                string_pointers(field, at, may_be_data, found);
            }
        }
        _ => {}
    }
}

/// Whether a field is the id of something other than the talk itself.
fn names_a_record(field: &str) -> bool {
    let is_id =
        field == "id" || ["_id", "Id", "_number", "Number"].iter().any(|ending| field.ends_with(ending));
    is_id
        && !["session", "conversation", "thread", "request", "trace", "run", "message"]
            .iter()
            .any(|talk| field.starts_with(talk))
}

/// Receipts, reasoning, and one-word bookkeeping such as a role or an id.
fn is_aside(name: &str, field: &Value) -> bool {
    let is_label =
        matches!(name, "role" | "type" | "event" | "id" | "model" | "status") || name.ends_with("_id");
    let is_prose_list =
        name == "actions" && field.as_array().is_some_and(|items| items.iter().all(Value::is_string));
    NOT_REPLY.contains(&name) && !is_prose_list
        || is_label && field.as_str().is_some_and(|text| !text.contains(' '))
}

/// Whether the body is the whole conversation, as LangGraph-style services return it.
fn is_conversation(document: &Value, pointer: Option<&str>) -> bool {
    pointer.is_none()
        && document.any(REPLY_FIELDS).is_null()
        && document.list("messages").iter().any(|message| message.has("role"))
}

pub(super) fn read_document(document: &Value, pointer: Option<&str>, transcript: &mut Transcript) {
    if is_conversation(document, pointer) {
        return transcript.read_history(document.list("messages"));
    }
    for at in reply_pointers(document, pointer) {
        transcript.assistant(document.pointer(&at).and_then(Value::as_str).unwrap_or_default());
    }
}

pub(super) fn replace(mut document: Value, pointer: Option<&str>, text: &str) -> Option<Value> {
    if is_conversation(&document, pointer) {
        let messages = document.get_mut("messages")?.as_array_mut()?;
        messages.truncate(
            messages.iter().rposition(|message| message.text("role") == "user").map_or(0, |at| at + 1),
        );
        messages.push(json!({ "role": "assistant", "content": text }));
        return Some(document);
    }
    let pointers = reply_pointers(&document, pointer);
    let length = |at: &&String| document.pointer(at).and_then(Value::as_str).map_or(0, str::len);
    let main = pointers.iter().max_by_key(length)?.clone();
    for at in pointers {
        let field = document.pointer_mut(&at)?;
        if at == main {
            *field = text.into();
        } else if field.as_str().is_some_and(|other| other.contains(char::is_whitespace) || !other.is_ascii())
        {
            *field = "".into();
        }
    }
    // F.A.I.L. Kit's runner reads the outcome from here.
    if let Some(decision) = document.pointer_mut("/outputs/decision") {
        *decision = "ABSTAIN".into();
    }
    Some(document)
}

/// Joins the pieces of a plain stream into texts.
#[derive(Debug, Default)]
pub(super) struct Pieces {
    /// The name of the latest event that carried text, and the event itself with the pointer to that text.
    name: String,
    shape: Option<(Value, String)>,
    /// The pieces with spaces between them, for as long as none has had a space of its own.
    as_words: String,
    has_spaces: bool,
}

impl Pieces {
    pub(super) fn are_json(&self) -> bool {
        self.shape.as_ref().is_some_and(|(event, _)| event.is_object())
    }

    pub(super) fn read_text(&mut self, name: &str, piece: &str, transcript: &mut Transcript) {
        if self.route(name, piece, true, name, transcript) {
            name.clone_into(&mut self.name);
        }
        if END_KINDS.contains(&name) {
            transcript.end();
        }
    }

    pub(super) fn read_json(
        &mut self,
        name: &str,
        event: &Value,
        pointer: Option<&str>,
        transcript: &mut Transcript,
    ) {
        let kind = event.any(&["type", "event"]).as_str().unwrap_or(name).to_ascii_lowercase();
        if kind.contains("tool") {
            let tool = event.any(&["tool", "name", "tool_name"]);
            let result = event.any(&["result", "output", "error"]);
            if let Some(tool) = tool.as_str()
                && !result.is_null()
            {
                transcript.call("", tool, event.any(&["arguments", "args", "input"]).clone());
                transcript.result(tool, result.clone(), event.has("error"));
            }
        } else if kind == "receipt" {
            transcript.receipt(event.get("receipt").unwrap_or(event));
        } else if !event.has("error") {
            for at in reply_pointers(event, pointer) {
                let piece = event.pointer(&at).and_then(Value::as_str).unwrap_or_default();
                let is_reply = at.is_empty()
                    || pointer == Some(&at)
                    || at.split('/').any(|field| REPLY_FIELDS.contains(&field));
                if self.route(&kind, piece, is_reply, &format!("{kind}{at}"), transcript)
                    && self.shape.is_none()
                {
                    (self.name, self.shape) = (name.to_owned(), Some((event.clone(), at)));
                }
            }
        }
        if END_KINDS.contains(&kind.as_str()) || event.at("done") == true {
            transcript.end();
        }
    }

    /// Adds a piece to the right lane, and returns whether it belongs to the reply proper.
    fn route(
        &mut self,
        kind: &str,
        piece: &str,
        is_reply: bool,
        side_lane: &str,
        transcript: &mut Transcript,
    ) -> bool {
        if ["think", "reason", "tool", "ping"].iter().any(|word| kind.contains(word)) {
            return false;
        }
        if is_reply && (kind.is_empty() || PIECE_KINDS.iter().any(|word| kind.contains(word))) {
            self.append(piece, transcript);
            return true;
        }
        // A status line is complete in itself. A lone word is no claim, so it does not hold the stream up.
        let so_far = transcript.text_of(side_lane);
        let is_spaced = so_far.bytes().rev().take(256).any(|byte| byte == b' ')
            || piece.contains(' ')
            || !piece.is_ascii();
        if so_far.is_empty() && piece.trim() == piece && piece.contains(' ') {
            transcript.assistant(piece);
        } else if is_spaced {
            transcript.say(side_lane, piece);
        } else {
            transcript.unshown(|transcript| transcript.say(side_lane, piece));
        }
        false
    }

    fn append(&mut self, piece: &str, transcript: &mut Transcript) {
        if starts_a_line(transcript.text_of("text"), piece) {
            transcript.say("text", "\n");
        }
        transcript.say("text", piece);
        self.has_spaces |= piece.contains(|c: char| c.is_whitespace() || c > '\u{0dff}')
            || self.as_words.len() > MAX_WORD_STREAM;
        transcript.changes.precedes_text = !self.has_spaces;
        if self.has_spaces {
            self.as_words = String::new();
        } else {
            self.as_words.extend([piece, " "]);
        }
    }

    /// A stream that never had a space was a stream of words, and its client puts the spaces back.
    pub(super) fn finish(&mut self, transcript: &mut Transcript) {
        let words = std::mem::take(&mut self.as_words);
        if words.trim_end().contains(' ') {
            // It is a second reading of text that has been shown already.
            transcript.unshown(|transcript| transcript.assistant(words.trim_end()));
        }
    }

    pub(super) fn ending(&self, framing: Framing, refusal: &Refusal<'_>) -> String {
        // `EventSource` reconnects when a stream ends. The long delay puts that off, and the id lets us answer 204.
        let stay_away = format!("id: {END_OF_STREAM_ID}\nretry: 2147483647\n");
        let event = |text: &str| match self.shape.clone() {
            Some((mut event, at)) => {
                event.pointer_mut(&at).into_iter().for_each(|field| *field = text.into());
                event.to_string()
            }
            None => text.to_owned(),
        };
        match (framing, refusal.replacement) {
            (Framing::Sse, Some(text)) => {
                let name =
                    if self.name.is_empty() { String::new() } else { format!("event: {}\n", self.name) };
                let lines: Vec<String> =
                    event(text).split(['\r', '\n']).map(|line| format!("data: {line}\n")).collect();
                format!("{name}{stay_away}{}\n", lines.concat())
            }
            (Framing::Sse, None) => format!("event: error\n{stay_away}{}", data(&refusal.problem())),
            (Framing::Lines, Some(text)) if self.shape.is_some() => format!("{}\n", event(text)),
            (Framing::Lines, Some(text)) => format!("{}\n", json!({ "text": text })),
            (Framing::Lines, None) => {
                format!("{}\n", with(refusal.problem(), json!({ "error": refusal.message })))
            }
            (_, Some(text)) => text.to_owned(),
            (_, None) => format!("\n\n[{}]\n", refusal.message),
        }
    }
}

/// Whether a piece is a new line of a handler that sends a line per event, with nothing between them.
fn starts_a_line(so_far: &str, piece: &str) -> bool {
    let is_word = |word: &str| word.chars().all(|c| c.is_alphabetic() || "'’,:".contains(c));
    let Some((first, _)) = piece.split_once(' ') else { return false };
    let last = crate::types::text::tail(so_far, 40).rsplit(' ').next().unwrap_or_default();
    let has_ended =
        last.ends_with(['.', '!', '?', '…']) || last.ends_with(char::is_lowercase) && is_word(last);
    has_ended && first.starts_with(char::is_uppercase) && is_word(first)
}
