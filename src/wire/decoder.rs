//! Reads one response, whole or as it arrives, in whichever format it turns out to be.

use std::{borrow::Cow, sync::Arc};

use serde_json::{Value, json};

use super::{
    Format, Formats, Framing, Notes, Refusal, Transcript, aws,
    format::data,
    framing::{Framer, LINE_CODE, sse_fields},
    markup,
    mask::{Mask, Unmaskable},
    models::{Encoding, ModelApi},
    plain::{self, Pieces},
    tool_use::ToolUse,
    transcript::Changes,
};
use crate::{
    redact::Redactor,
    types::{
        json::{self, Fields},
        text,
    },
};

/// One event of a stream, and what it did.
#[derive(Debug)]
pub(crate) struct Frame {
    pub length: usize,
    pub has_data: bool,
    pub changes: Changes,
    /// The format's notes once this event has been read.
    pub notes: Arc<Notes>,
}

impl Frame {
    /// The text that this event may give away of one of the `later` ones.
    pub(crate) fn echoed<'a>(&self, later: impl IntoIterator<Item = &'a Self>) -> &'a [(usize, usize)] {
        let may_echo = self.changes.precedes_text && self.changes.shown.is_empty();
        let mut later = later.into_iter().take(if may_echo { 8 } else { 0 });
        later.find(|frame| !frame.changes.shown.is_empty()).map_or(&[], |frame| &frame.changes.shown)
    }
}

pub(crate) struct Decoder {
    formats: Arc<Formats>,
    format: Option<Arc<dyn Format>>,
    framer: Framer,
    pieces: Pieces,
    /// The body, if it was one JSON document.
    document: Option<Value>,
    is_whole: bool,
    /// Whether it is an AWS event stream, and whether its events carry another API's.
    is_aws: bool,
    has_chunks: bool,
    is_declared_as_text: bool,
    /// The events of a whole body that is not one document.
    frames: Vec<Frame>,
    pub transcript: Transcript,
}

impl Decoder {
    pub(crate) fn new(formats: &Arc<Formats>, framing: Framing) -> Self {
        Self {
            formats: Arc::clone(formats),
            format: None,
            framer: Framer::new(framing),
            pieces: Pieces::default(),
            document: None,
            is_whole: false,
            is_aws: framing == Framing::Aws,
            has_chunks: false,
            is_declared_as_text: framing == Framing::Unknown,
            frames: Vec::new(),
            transcript: Transcript::new(None),
        }
    }

    pub(crate) fn format_name(&self) -> &'static str {
        self.format.as_ref().map_or("plain", |format| format.name())
    }

    /// Reads a complete body. `is_json` is whether its content type says so.
    pub(crate) fn read_body(&mut self, body: &[u8], is_json: bool) -> Result<(), String> {
        let text = self.text_of(body)?;
        self.is_whole = true;
        self.framer.framing = self.framing();
        if self.framer.framing == Framing::Markup {
            self.transcript.assistant(&markup::text(&text));
            return Ok(());
        }
        let may_be_json =
            is_json || self.framer.framing == Framing::Unknown && text.trim_start().starts_with(['{', '[']);
        if may_be_json && !text.trim().is_empty() {
            let first_line_is_json = || text.lines().next().is_some_and(|line| json::parse(line).is_ok());
            match json::parse(&text) {
                Ok(document) => return document.unambiguous().map(|value| self.read_document(value)),
                Err(_) if first_line_is_json() && text.trim().contains('\n') => {
                    self.framer.framing = Framing::Lines
                }
                Err(error) if is_json => return Err(format!("the body's JSON is broken: {error}")),
                Err(_) => self.framer.framing = Framing::Text,
            }
        }
        self.push(text.as_bytes());
        self.read_rest()
    }

    /// Whole events, or a whole body, in the form that is read and edited.
    pub(crate) fn text_of<'a>(&self, bytes: &'a [u8]) -> Result<Cow<'a, str>, String> {
        if self.is_aws { aws::to_sse(bytes).map(Cow::Owned) } else { text::decode(bytes) }
    }

    /// The reverse of [`Self::text_of`].
    pub(crate) fn bytes_of(&self, text: String) -> Vec<u8> {
        if self.is_aws { aws::from_sse(&text, self.has_chunks) } else { text.into_bytes() }
    }

    /// The body that [`Self::read_body`] read, with what `hiding` finds in its reply hidden. `None` if that is nothing.
    pub(crate) fn masked(
        &self,
        body: impl FnOnce() -> Option<String>,
        hiding: &Redactor,
    ) -> Result<Option<String>, Unmaskable> {
        let mut mask = Mask::default();
        let transcript = &self.transcript;
        for (text, _) in transcript.run.replies() {
            mask.scan(text, transcript, hiding);
        }
        if mask.is_empty() {
            return Ok(None);
        }
        let body = body().ok_or(Unmaskable)?;
        if self.document.is_some() || self.framing() == Framing::Markup {
            let framing = if self.document.is_some() { Framing::Unknown } else { Framing::Text };
            return mask.event(&body, framing, &transcript.changes.shown, &[], transcript);
        }
        let mut masked = String::new();
        let mut rest = body.as_str();
        let mut frames = self.frames.iter();
        while let Some(frame) = frames.next() {
            let (event, after) = rest.split_at_checked(frame.length).ok_or(Unmaskable)?;
            masked += mask
                .event(event, self.framing(), &frame.changes.shown, frame.echoed(frames.clone()), transcript)?
                .as_deref()
                .unwrap_or(event);
            rest = after;
        }
        Ok(Some(masked))
    }

    /// `None` unless it is a model's response.
    pub(crate) fn encoding(&self) -> Option<Encoding> {
        Some(Encoding { api: ModelApi::of(self.format_name())?, framing: self.framing() })
    }

    pub(crate) fn has_format(&self) -> bool {
        self.format.is_some()
    }

    pub(crate) fn is_stream(&self) -> bool {
        matches!(self.framing(), Framing::Sse | Framing::Lines | Framing::Coded)
    }

    /// That of the form which is read and edited.
    pub(crate) fn framing(&self) -> Framing {
        if self.is_aws { Framing::Sse } else { self.framer.framing }
    }

    /// Reads whatever has been pushed, as the end of the body.
    pub(crate) fn read_rest(&mut self) -> Result<(), String> {
        while let Some(frame) = self.next(true).transpose()? {
            self.frames.extend(self.is_whole.then_some(frame));
        }
        self.finish();
        Ok(())
    }

    pub(crate) fn read_document(&mut self, document: Value) {
        // Gemini streams a JSON array unless it is asked for SSE.
        let payloads = match document.as_array() {
            Some(payloads) if self.formats.recognise(&document).is_none() => payloads,
            _ => std::slice::from_ref(&document),
        };
        self.format = payloads.first().and_then(|first| self.formats.recognise(first));
        match &self.format {
            Some(format) => payloads.iter().for_each(|payload| format.read(payload, &mut self.transcript)),
            None => {
                plain::read_document(&document, self.formats.reply_pointer.as_deref(), &mut self.transcript)
            }
        }
        self.transcript.receipts_in(&document);
        self.transcript.close_all();
        self.document = Some(document);
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.framer.push(bytes);
    }

    /// The bytes of an event that is not complete yet.
    pub(crate) fn pending(&self) -> usize {
        self.framer.pending()
    }

    /// Reads the next complete event.
    pub(crate) fn next(&mut self, finished: bool) -> Option<Result<Frame, String>> {
        let range = self.framer.next(finished)?;
        let length = range.len();
        let bytes = self.framer.bytes(range);
        let event = match self.framer.framing {
            Framing::Aws => aws::to_sse(bytes),
            _ => String::from_utf8(bytes.to_vec()).map_err(|_| "the body is not valid UTF-8".to_owned()),
        };
        let read = match event {
            Ok(event) if event.contains('\0') => Err("the body is not UTF-8 text".to_owned()),
            Ok(event) => self.read_event(event.trim_start_matches('\u{feff}'), finished),
            Err(cause) => Err(cause),
        };
        Some(read.map(|has_data| self.frame(length, has_data)))
    }

    /// Closes every text, once the body has ended.
    pub(crate) fn finish(&mut self) -> Frame {
        self.pieces.finish(&mut self.transcript);
        self.transcript.close_all();
        self.frame(0, false)
    }

    fn frame(&mut self, length: usize, has_data: bool) -> Frame {
        if self.transcript.changes.ends_reply {
            self.pieces.finish(&mut self.transcript);
            self.transcript.close_all();
        }
        let changes = std::mem::take(&mut self.transcript.changes);
        Frame { length, has_data, changes, notes: Arc::clone(&self.transcript.notes) }
    }

    fn read_event(&mut self, event: &str, is_last: bool) -> Result<bool, String> {
        let (name, payload) = match self.framing() {
            Framing::Sse | Framing::Aws => match sse_fields(event) {
                Some(fields) => fields,
                // Text that opens with a colon need not be a comment.
                None if self.is_declared_as_text => {
                    self.transcript.read_prose(&event.into());
                    return Ok(false);
                }
                None => return Ok(false),
            },
            Framing::Lines | Framing::Coded if event.trim().is_empty() => return Ok(false),
            Framing::Coded => match event.split_once(':').filter(|(code, _)| code.len() == 1) {
                Some((code, value)) => {
                    ("", format!("{{{}:{},\"value\":{value}}}", json!(LINE_CODE), json!(code)))
                }
                None => ("", event.to_owned()),
            },
            Framing::Lines => ("", event.to_owned()),
            Framing::Text | Framing::Markup | Framing::Unknown => {
                self.transcript.say("text", event);
                return Ok(true);
            }
        };
        self.has_chunks |= name == aws::CHUNK;
        if payload.trim() == "[DONE]" {
            self.transcript.end();
            return Ok(true);
        }
        let is_structured = payload.trim_start().starts_with(['{', '"']) || is_a_list_of_objects(&payload);
        match is_structured.then(|| json::parse(&payload)) {
            Some(Ok(document)) => self.read_payload(name, &document.unambiguous()?),
            // A connection that broke mid-event is the service's fault, and no client shows the stump.
            Some(Err(error)) if self.format.is_some() && is_last && error.is_eof() && !self.is_whole => {}
            Some(Err(error)) if self.format.is_some() || self.pieces.are_json() => {
                return Err(format!("an event's JSON is broken: {error}"));
            }
            _ if self.format.is_some() => self.transcript.assistant(&payload),
            _ => self.pieces.read_text(name, &payload, &mut self.transcript),
        }
        Ok(true)
    }

    fn read_payload(&mut self, name: &str, payload: &Value) {
        if self.format.is_none() {
            self.format = self.formats.recognise(payload);
        }
        self.transcript.receipts_in(payload);
        match &self.format {
            Some(format) if format.recognises(payload) => format.read(payload, &mut self.transcript),
            Some(format) if is_an_unknown_call(payload, format.name()) => {
                self.transcript.read_unknown(None, payload)
            }
            // A hand-written stream can open like a known one and go on in its own way.
            _ => self.pieces.read_json(
                name,
                payload,
                self.formats.reply_pointer.as_deref(),
                &mut self.transcript,
            ),
        }
    }

    /// `sent`, and what an answer needs even if the client has seen nothing: a JSON-RPC id and version, and under
    /// `upstream` the response's id and model.
    pub(crate) fn with_envelope(&self, sent: &Notes) -> Notes {
        let envelope =
            self.transcript.notes.iter().filter(|(key, _)| matches!(key.as_str(), "envelope" | "v1"));
        let head = self.transcript.notes.get("head").map(|head| ("upstream".to_owned(), head.clone()));
        envelope.chain(sent).map(|(key, value)| (key.clone(), value.clone())).chain(head).collect()
    }

    /// The content type and body of a 422 response.
    pub(crate) fn error_body(&self, refusal: &Refusal<'_>) -> (&'static str, Value) {
        match self.format.as_ref().and_then(|format| format.error_body(refusal)) {
            Some(body) => ("application/json", body),
            None => ("application/problem+json", refusal.problem()),
        }
    }

    /// The whole body with `text` in place of its reply, if it has a shape that allows it.
    pub(crate) fn replaced(&mut self, refusal: &Refusal<'_>, text: &str) -> Option<String> {
        let body = match (self.document.take(), &self.format) {
            (None, _) if matches!(self.framing(), Framing::Unknown | Framing::Markup) => return None,
            (None, _) if self.framer.framing == Framing::Text => return Some(text.to_owned()),
            (None, _) => return Some(self.ending(refusal)),
            (Some(Value::Array(parts)), Some(format)) => {
                vec![format.replace(parts.into_iter().next_back()?, text)?].into()
            }
            (Some(document), Some(format)) => format.replace(document, text)?,
            (Some(document), None) => plain::replace(document, self.formats.reply_pointer.as_deref(), text)?,
        };
        Some(body.to_string())
    }

    /// The bytes that end a refused stream.
    pub(crate) fn ending(&self, refusal: &Refusal<'_>) -> String {
        let Some(format) = &self.format else { return self.pieces.ending(self.framing(), refusal) };
        format.end_stream(refusal).unwrap_or_else(|| match (self.framing(), self.error_body(refusal).1) {
            (Framing::Sse, body) => format!("event: error\n{}", data(&body)),
            (_, body) => format!("{body}\n"),
        })
    }

    pub(crate) fn keep_alive(&self) -> Option<&'static str> {
        if self.is_aws {
            return None;
        }
        let comment = (self.framer.framing == Framing::Sse).then_some(": checking\n\n");
        self.format.as_ref().and_then(|format| format.keep_alive()).or(comment)
    }
}

/// A piece of plain text can start with a bracket too.
fn is_a_list_of_objects(payload: &str) -> bool {
    payload.trim_start().strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{'))
}

/// An agent's own stream tells of the calls that it makes itself in events that are named for tools.
fn is_an_unknown_call(event: &Value, format: &str) -> bool {
    (ModelApi::of(format).is_some() || !event.text("type").contains("tool"))
        && !ToolUse::found_in(event).is_empty()
}
