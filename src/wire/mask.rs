//! Hides parts of a reply's text in the events that carry it, however the text was cut into pieces.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use serde_json::Value;

use super::{
    Framing, Transcript,
    framing::{sse_fields, sse_with_data},
};
use crate::{redact::Redactor, types::json};

/// How far back a pattern may look, as from a value to the name before it.
const CONTEXT: usize = 256;
/// The reply again, as tokens.
const TOKEN_FIELDS: [&str; 4] = ["logprobs", "logprobsResult", "top_logprobs", "context"];
/// Never the reply, even if they look like a piece of it. A call's arguments are never edited.
const OTHER_FIELDS: [&str; 10] =
    ["id", "type", "role", "model", "object", "name", "arguments", "args", "input", "partial_json"];

/// The event shows text that must be hidden, in a form that cannot be edited.
#[derive(Debug)]
pub(crate) struct Unmaskable;

#[derive(Debug, Default)]
pub(crate) struct Mask {
    /// For each text, the parts to hide with their markers.
    hits: BTreeMap<usize, Vec<(Range<usize>, String)>>,
    /// How much of each text has been through [`Self::event`].
    lengths: BTreeMap<usize, usize>,
}

/// One event's search for the strings that hold its pieces.
struct Search<'a> {
    mask: &'a Mask,
    transcript: &'a Transcript,
    pieces: Vec<(usize, Range<usize>)>,
    /// The hits that have been hidden, by text and start.
    hidden: BTreeSet<(usize, usize)>,
}

impl Mask {
    /// Finds what to hide in the part of a text that has not gone out. Returns how much of it is settled.
    pub(crate) fn scan(&mut self, text: usize, transcript: &Transcript, hiding: &Redactor) -> usize {
        let whole = transcript.text(text);
        let sent = self.lengths.get(&text).copied().unwrap_or_default();
        let start = whole.floor_char_boundary(sent.saturating_sub(CONTEXT));
        let window = whole.get(start..).unwrap_or_default();
        let found = hiding.replacements(window);
        let hits = self.hits.entry(text).or_default();
        let growing = found
            .last()
            .filter(|(range, _)| range.end >= window.trim_end().len())
            .map(|(range, _)| range.start);
        hits.retain(|(range, _)| range.start < sent);
        let known = hits.last().map_or(0, |(range, _)| range.end).max(sent);
        let found = found
            .into_iter()
            .map(|(range, marker)| ((start + range.start).max(known)..start + range.end, marker));
        hits.extend(found.filter(|(range, _)| !range.is_empty()));
        start + growing.unwrap_or(usize::MAX).min(hiding.settled(window))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.hits.values().all(Vec::is_empty)
    }

    fn hits_in(&self, text: usize, part: &Range<usize>) -> &[(Range<usize>, String)] {
        let hits = self.hits.get(&text).map_or(&[][..], Vec::as_slice);
        let from = hits.partition_point(|(range, _)| range.end <= part.start);
        hits.get(from..hits.partition_point(|(range, _)| range.start < part.end)).unwrap_or_default()
    }

    /// A part of a text as the client gets it. A marker goes into the part where its hit starts.
    pub(crate) fn part(&self, text: usize, part: Range<usize>, transcript: &Transcript) -> String {
        let whole = transcript.text(text);
        let mut masked = String::new();
        let mut from = part.start;
        for (range, marker) in self.hits_in(text, &part) {
            masked.push_str(whole.get(from..range.start).unwrap_or_default());
            masked.push_str(if range.start >= part.start { marker } else { "" });
            from = range.end;
        }
        masked + whole.get(from..part.end).unwrap_or_default()
    }

    /// The event with its hits hidden, or `None` if it has none. `shown` is each text's length after it,
    /// and `next` is the same for a later event whose text this one may give away.
    pub(crate) fn event(
        &mut self,
        raw: &str,
        framing: Framing,
        shown: &[(usize, usize)],
        next: &[(usize, usize)],
        transcript: &Transcript,
    ) -> Result<Option<String>, Unmaskable> {
        let mut piece = |(text, end): &(usize, usize)| {
            (*text, self.lengths.insert(*text, *end).unwrap_or_default()..*end)
        };
        let pieces: Vec<_> = shown.iter().map(&mut piece).collect();
        if self.is_empty() {
            return Ok(None);
        }
        let (code, coded) = raw.split_once(':').unwrap_or_default();
        let payload = match framing {
            Framing::Sse => sse_fields(raw).map(|(_, data)| data).unwrap_or_default(),
            Framing::Coded => coded.to_owned(),
            _ => raw.to_owned(),
        };
        let parsed = json::parse(payload.trim_start_matches('\u{feff}')).ok().map(|document| document.value);
        let parsed = parsed.filter(|value| framing != Framing::Text && !value.is_number());
        let is_json = parsed.is_some();
        let mut value = parsed.unwrap_or(Value::String(payload));
        let echoes =
            next.iter().map(|(text, end)| (*text, self.lengths.get(text).copied().unwrap_or_default()..*end));
        let mut search = Search {
            mask: self,
            transcript,
            pieces: pieces.iter().cloned().chain(echoes).collect(),
            hidden: BTreeSet::new(),
        };
        search.visit(&mut value);
        let mut wanted = pieces
            .iter()
            .flat_map(|(text, part)| self.hits_in(*text, part).iter().map(|(range, _)| (*text, range.start)));
        if !wanted.all(|hit| search.hidden.contains(&hit)) {
            return Err(Unmaskable);
        }
        if search.hidden.is_empty() {
            return Ok(None);
        }
        drop_tokens(&mut value);
        let payload = if is_json { value.to_string() } else { json::as_text(&value).into_owned() };
        Ok(Some(match framing {
            Framing::Sse => sse_with_data(raw, &payload),
            Framing::Coded => format!("{code}:{payload}\n"),
            Framing::Lines if is_json => payload + "\n",
            _ => payload,
        }))
    }

    /// Hides the hits in a value that repeats text.
    pub(crate) fn repeats(&self, value: &mut Value, transcript: &Transcript) {
        let mut search = Search { mask: self, transcript, pieces: Vec::new(), hidden: BTreeSet::new() };
        search.visit(value);
        if !search.hidden.is_empty() {
            drop_tokens(value);
        }
    }
}

impl Search<'_> {
    fn visit(&mut self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.visit(item)),
            Value::Object(fields) => {
                let is_other = |name: &str, field: &Value| {
                    OTHER_FIELDS.contains(&name)
                        || TOKEN_FIELDS.contains(&name) && !field.is_string()
                        || name.ends_with("_id")
                };
                fields
                    .iter_mut()
                    .filter(|(name, field)| !is_other(name, field))
                    .for_each(|(_, field)| self.visit(field));
            }
            Value::String(string) => {
                let Some((text, part)) = self.as_piece(string).or_else(|| self.as_repeat(string)) else {
                    return self.hide_copies(string);
                };
                self.hidden
                    .extend(self.mask.hits_in(text, &part).iter().map(|(range, _)| (text, range.start)));
                *string = self.mask.part(text, part, self.transcript);
            }
            _ => {}
        }
    }

    /// Hides the hits in another rendering of the text, such as its HTML. A short one could be there by chance.
    fn hide_copies(&mut self, string: &mut String) {
        for (text, (range, marker)) in
            self.mask.hits.iter().flat_map(|(text, hits)| hits.iter().map(move |hit| (*text, hit)))
        {
            if let Some(hit) = self
                .transcript
                .text(text)
                .get(range.clone())
                .filter(|hit| hit.len() >= 6 && string.contains(*hit))
            {
                *string = string.replace(hit, marker);
                self.hidden.insert((text, range.start));
            }
        }
    }

    /// A string that ends with one of the event's pieces. Some formats put the text so far in front of it.
    fn as_piece(&mut self, string: &str) -> Option<(usize, Range<usize>)> {
        let holds = |(text, part): &(usize, Range<usize>)| {
            string.len() >= part.len()
                && self.transcript.text(*text).get(..part.end).is_some_and(|so_far| so_far.ends_with(string))
        };
        let (text, part) = self.pieces.remove(self.pieces.iter().position(holds)?);
        Some((text, part.end - string.len()..part.end))
    }

    fn as_repeat(&self, string: &str) -> Option<(usize, Range<usize>)> {
        self.mask.hits.iter().find_map(|(text, hits)| {
            let whole = self.transcript.text(*text);
            let has_hit = hits
                .iter()
                .any(|(range, _)| whole.get(range.clone()).is_some_and(|hit| string.contains(hit)));
            has_hit.then(|| whole.find(string)).flatten().map(|at| (*text, at..at + string.len()))
        })
    }
}

fn drop_tokens(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_tokens),
        Value::Object(fields) => {
            for (name, field) in fields {
                match field {
                    Value::Array(tokens) if TOKEN_FIELDS.contains(&name.as_str()) => tokens.clear(),
                    Value::Object(_) if name.starts_with("logprobs") => *field = Value::Null,
                    _ => drop_tokens(field),
                }
            }
        }
        _ => {}
    }
}
