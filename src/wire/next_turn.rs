//! A client sends the same messages and tools again on every turn. Those are compared as text with the last
//! request's, and only the rest is parsed and read.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, value::RawValue};

use super::{
    Formats, Memory, Transcript,
    registry::history_in,
    transcript::{Checkpoint, Resumption},
};
use crate::types::{
    Run, ToolDefinition,
    json::{self, Fields},
};

const LISTS: [&str; 3] = ["messages", "input", "contents"];
/// A client that uses a model's prompt cache marks some of its last messages, and moves the marks on each turn.
const CACHE_MARKS: [&str; 2] = ["\"cache_control\"", "\"cachePoint\""];
const MARKED_MESSAGES: usize = 4;

/// A request cut into its fields and its messages, none of which is parsed.
pub(crate) struct Outline<'a> {
    text: &'a str,
    fields: BTreeMap<String, &'a RawValue>,
    /// The field that has the messages.
    list: &'static str,
    messages: Vec<&'a RawValue>,
}

impl<'a> Outline<'a> {
    /// `None` unless `text` is a JSON object with a list of messages.
    pub(crate) fn of(text: &'a str) -> Option<Self> {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
        let (list, messages) = LISTS.into_iter().find_map(|list| Some((list, *fields.get(list)?)))?;
        Some(Self { text, fields, list, messages: serde_json::from_str(messages.get()).ok()? })
    }

    /// The first messages, which the next request is likely to repeat word for word.
    pub(crate) fn settled_messages(&self) -> impl ExactSizeIterator<Item = &'a str> {
        let is_marked = |message: &RawValue| CACHE_MARKS.iter().any(|mark| message.get().contains(mark));
        let mut last =
            self.messages.iter().enumerate().skip(self.messages.len().saturating_sub(MARKED_MESSAGES));
        let settled = last.find(|(_, message)| is_marked(message)).map_or(self.messages.len(), |(at, _)| at);
        self.messages.iter().take(settled).map(|message| message.get())
    }

    fn tool_fields(&self) -> [&'a str; 5] {
        ToolDefinition::FIELDS.map(|name| self.fields.get(name).map_or("", |field| field.get()))
    }

    /// Whether it has the same tools as `earlier`, and starts with its messages.
    fn goes_on_from(&self, earlier: &ReadRequest) -> bool {
        earlier.checkpoint.is_some()
            && self.list == earlier.list
            && self.tool_fields() == earlier.tool_fields
            && self.settled_messages().take(earlier.messages.len()).eq(&earlier.messages)
    }

    /// The request without its tools and its first `known` messages.
    fn parse_the_rest(&self, known: usize) -> serde_json::Result<Value> {
        let messages = serde_json::value::to_raw_value(self.messages.get(known..).unwrap_or_default())?;
        let fields = self.fields.iter().map(|(name, field)| (name.as_str(), *field));
        let mut rest: BTreeMap<&str, &RawValue> =
            fields.filter(|(name, _)| !ToolDefinition::FIELDS.contains(name)).collect();
        rest.insert(self.list, &messages);
        Ok(json::parse(&serde_json::to_string(&rest)?)?.value)
    }
}

/// The text of a conversation's last request, and what it was read into.
#[derive(Default)]
pub(crate) struct ReadRequest {
    list: &'static str,
    messages: Vec<String>,
    checkpoint: Option<Box<Checkpoint>>,
    tool_fields: [String; 5],
    tools: Vec<Arc<ToolDefinition>>,
    /// About how much memory all that takes.
    pub bytes: usize,
}

impl ReadRequest {
    fn start(outline: &Outline<'_>, tools: Vec<Arc<ToolDefinition>>) -> Self {
        let tool_fields = outline.tool_fields();
        let bytes = tool_fields.into_iter().map(size_when_kept).sum();
        Self {
            list: outline.list,
            tool_fields: tool_fields.map(str::to_owned),
            tools,
            bytes,
            ..Self::default()
        }
    }

    fn extend(&mut self, outline: &Outline<'_>, checkpoint: Box<Checkpoint>) {
        for message in outline.settled_messages().skip(self.messages.len()) {
            self.bytes += size_when_kept(message);
            self.messages.push(message.to_owned());
        }
        self.checkpoint = Some(checkpoint);
    }
}

fn size_when_kept(text: &str) -> usize {
    text.len() + json::size_when_parsed(text.as_bytes())
}

impl Formats {
    /// Like [`Self::history`], but what `earlier` has is not read again, and what it lacks is added to it.
    /// It also returns the request, perhaps without its tools and its first messages.
    pub(crate) fn next_turn(
        &self,
        outline: &Outline<'_>,
        memory: Arc<dyn Memory>,
        earlier: &mut ReadRequest,
    ) -> serde_json::Result<(Run, Value)> {
        if outline.goes_on_from(earlier) {
            let rest = outline.parse_the_rest(earlier.messages.len())?;
            if let Some((run, checkpoint)) = self.resume(outline, &rest, &memory, earlier) {
                earlier.extend(outline, checkpoint);
                return Ok((Run { tools: earlier.tools.clone(), ..run }, rest));
            }
        }
        *earlier = ReadRequest::default();
        let request = json::parse(outline.text)?.value;
        let Some((run, checkpoint)) = self.resume(outline, &request, &memory, earlier) else {
            return Ok((self.history(&request, Some(memory)), request));
        };
        *earlier = ReadRequest::start(outline, run.tools.clone());
        earlier.extend(outline, checkpoint);
        Ok((run, request))
    }

    /// Reads `request`, which lacks the messages of `earlier`. `None` if its format or its opening does not allow that.
    fn resume(
        &self,
        outline: &Outline<'_>,
        request: &Value,
        memory: &Arc<dyn Memory>,
        earlier: &mut ReadRequest,
    ) -> Option<(Run, Box<Checkpoint>)> {
        let mut transcript = Transcript::new(Some(Arc::clone(memory)));
        transcript.resumption = Some(Box::new(Resumption {
            list: request.list(outline.list).as_ptr().addr(),
            from: earlier.checkpoint.take(),
            settled: outline.settled_messages().len().saturating_sub(earlier.messages.len()),
        }));
        if !self.read_request(request, &mut transcript) {
            return None;
        }
        let checkpoint = transcript.checkpoint.take()?;
        Some((history_in(request, transcript), checkpoint))
    }
}
