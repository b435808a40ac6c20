//! A request cut into its fields, none of which is parsed.

use std::collections::BTreeMap;

use serde_json::{Value, value::RawValue};

use crate::types::{ToolDefinition, json};

const LISTS: [&str; 3] = ["messages", "input", "contents"];
/// A client that uses a model's prompt cache marks some of its last messages, and moves the marks on each turn.
const CACHE_MARKS: [&str; 2] = ["\"cache_control\"", "\"cachePoint\""];
const MARKED_MESSAGES: usize = 4;

pub(super) struct Outline<'a> {
    text: &'a str,
    fields: BTreeMap<String, &'a RawValue>,
    /// The field that has the messages.
    pub list: &'static str,
    /// Where its first message may start, just after the bracket.
    pub list_start: usize,
    /// How many messages the next request is likely to repeat word for word. `None` stands for all.
    pub settled: Option<usize>,
    /// Where those end.
    pub settled_end: usize,
}

impl<'a> Outline<'a> {
    /// `None` unless `text` is a JSON object with a list of messages.
    pub(super) fn of(text: &'a str) -> Option<Self> {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
        let (list, raw) = LISTS.into_iter().find_map(|list| Some((list, fields.get(list)?.get())))?;
        let inside = raw.strip_prefix('[')?.strip_suffix(']')?.trim_end();
        let offset = |part: &str| part.as_ptr().addr() - text.as_ptr().addr();
        let list_start = offset(inside);
        let mut outline =
            Self { text, fields, list, list_start, settled: None, settled_end: list_start + inside.len() };
        if is_marked(inside) {
            let messages: Vec<&RawValue> = serde_json::from_str(raw).ok()?;
            let mut last = messages.iter().enumerate().skip(messages.len().saturating_sub(MARKED_MESSAGES));
            if let Some((marked, _)) = last.find(|(_, message)| is_marked(message.get())) {
                let before = messages.get(..marked)?.last().map(|message| message.get());
                outline.settled = Some(marked);
                outline.settled_end = before.map_or(list_start, |message| offset(message) + message.len());
            }
        }
        Some(outline)
    }

    pub(super) fn tool_fields(&self) -> [&'a str; 5] {
        ToolDefinition::FIELDS.map(|name| self.fields.get(name).map_or("", |field| field.get()))
    }

    /// The text after the settled messages.
    pub(super) fn unsettled(&self) -> &'a str {
        self.text.get(self.settled_end..).unwrap_or_default()
    }

    pub(super) fn parse_without_tools(&self) -> serde_json::Result<Value> {
        let mut fields = self.fields.clone();
        fields.retain(|name, _| !ToolDefinition::FIELDS.contains(&name.as_str()));
        Ok(json::parse(&serde_json::to_string(&fields)?)?.value)
    }
}

fn is_marked(text: &str) -> bool {
    CACHE_MARKS.iter().any(|mark| text.contains(mark))
}
