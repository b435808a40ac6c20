//! A client sends the same messages and tools again on every turn. Those are compared as text with the last
//! request's, and only the rest is parsed and read.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Formats, Memory, Transcript,
    outline::Outline,
    registry::history_in,
    transcript::{Checkpoint, Resumption},
};
use crate::types::{
    Run, ToolDefinition,
    json::{self, Fields},
};

/// A conversation's last request, and what it was read into.
pub(crate) struct ReadRequest {
    /// Its text up to the end of its settled messages, and where in that the messages start.
    opening: String,
    list_start: usize,
    checkpoint: Box<Checkpoint>,
    tool_fields: [String; 5],
    tools: Vec<Arc<ToolDefinition>>,
    /// About how much memory goes to what was made of its opening, and of the rest of it.
    opening_bytes: usize,
    rest_bytes: usize,
}

/// What a request's body says.
pub(crate) struct NextTurn {
    pub history: Run,
    /// The request, perhaps without its tools and its first messages.
    pub request: Value,
    /// What the turn after it can go on from.
    pub read: Option<ReadRequest>,
}

impl ReadRequest {
    /// The text that the conversation's next request starts with.
    pub(crate) fn opening(&self) -> &str {
        &self.opening
    }

    /// About how much memory it takes.
    pub(crate) fn size(&self) -> usize {
        self.opening_bytes + self.rest_bytes
    }

    /// `text` without the messages that have been read. `None` unless it starts with those.
    fn cut_from(&self, text: &str) -> Option<String> {
        let rest = text.strip_prefix(&self.opening)?.trim_ascii_start();
        let new = match rest.strip_prefix(',') {
            Some(new) if !new.trim_ascii_start().starts_with(']') => new,
            None if rest.starts_with(']') => rest,
            _ => return None,
        };
        Some([self.opening.get(..self.list_start)?, new].concat())
    }
}

fn size_when_kept(text: &str) -> usize {
    text.len() + json::size_when_parsed(text.as_bytes())
}

impl Formats {
    /// Like [`Self::history`] for the text of a request. What `earlier` has of it is not read again.
    pub(crate) fn next_turn(
        &self,
        text: &str,
        memory: &Arc<dyn Memory>,
        earlier: Option<ReadRequest>,
    ) -> serde_json::Result<NextTurn> {
        if let Some(turn) = earlier.and_then(|earlier| self.go_on_from(earlier, text, memory)) {
            return Ok(turn);
        }
        let request = json::parse(text)?.value;
        if let Some(outline) = Outline::of(text)
            && outline.settled_end > outline.list_start
            && let Some((history, checkpoint)) = self.read_from(None, &outline, &request, memory)
        {
            let opening = text.get(..outline.settled_end).unwrap_or_default();
            let read = ReadRequest {
                opening: opening.to_owned(),
                list_start: outline.list_start,
                checkpoint,
                tool_fields: outline.tool_fields().map(str::to_owned),
                tools: history.tools.clone(),
                opening_bytes: size_when_kept(opening),
                rest_bytes: size_when_kept(outline.unsettled()),
            };
            return Ok(NextTurn { history, request, read: Some(read) });
        }
        Ok(NextTurn { history: self.history(&request, Some(Arc::clone(memory))), request, read: None })
    }

    /// `None` unless `text` has the tools of `earlier`, and starts with its messages.
    fn go_on_from(&self, earlier: ReadRequest, text: &str, memory: &Arc<dyn Memory>) -> Option<NextTurn> {
        let rest = earlier.cut_from(text)?;
        let outline = Outline::of(&rest)?;
        if outline.list_start != earlier.list_start || outline.tool_fields() != earlier.tool_fields {
            return None;
        }
        let request = outline.parse_without_tools().ok()?;
        let (history, checkpoint) = self.read_from(Some(earlier.checkpoint), &outline, &request, memory)?;
        let mut read = ReadRequest { checkpoint, rest_bytes: size_when_kept(outline.unsettled()), ..earlier };
        if outline.settled_end > outline.list_start {
            let added = text.get(read.opening.len()..text.len() - outline.unsettled().len())?;
            read.opening.push_str(added);
            read.opening_bytes += size_when_kept(added);
        }
        Some(NextTurn { history: Run { tools: read.tools.clone(), ..history }, request, read: Some(read) })
    }

    /// Reads `request`, whose messages follow those of `checkpoint`. `None` if its format or its instructions do not
    /// allow that.
    fn read_from(
        &self,
        checkpoint: Option<Box<Checkpoint>>,
        outline: &Outline<'_>,
        request: &Value,
        memory: &Arc<dyn Memory>,
    ) -> Option<(Run, Box<Checkpoint>)> {
        let messages = request.list(outline.list);
        let mut transcript = Transcript::new(Some(Arc::clone(memory)));
        transcript.resumption = Some(Box::new(Resumption {
            list: messages.as_ptr().addr(),
            from: checkpoint,
            settled: outline.settled.unwrap_or(messages.len()),
        }));
        if !self.read_request(request, &mut transcript) {
            return None;
        }
        let next = transcript.checkpoint.take()?;
        Some((history_in(request, transcript), next))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[derive(Debug)]
    struct Forgetful;

    impl Memory for Forgetful {
        fn recall(&self, _: &str) -> Option<Arc<Run>> {
            None
        }
    }

    /// Reads `text` after `earlier`, checks that a fresh reading gives the same, and says how many messages it parsed.
    fn read(text: &str, earlier: Option<ReadRequest>) -> (Option<ReadRequest>, usize) {
        let formats = Formats::default();
        let memory = Arc::new(Forgetful) as Arc<dyn Memory>;
        let turn = formats.next_turn(text, &memory, earlier).unwrap();
        assert_eq!(turn.history, formats.history(&text.parse().unwrap(), Some(memory)), "{text}");
        (turn.read, turn.request.any(&["messages", "input", "contents"]).as_array().map_or(0, Vec::len))
    }

    fn parsed_in_second(first: &Value, second: &Value) -> usize {
        read(&second.to_string(), read(&first.to_string(), None).0).1
    }

    fn user(text: &str) -> Value {
        json!({ "role": "user", "content": text })
    }

    #[test]
    fn only_the_new_messages_are_parsed_in_each_format() {
        let parts = |text: &str| json!({ "parts": [{ "text": text }] });
        for (list, message) in
            [("messages", &user as &dyn Fn(&str) -> Value), ("input", &user), ("contents", &parts)]
        {
            let tools = json!([{ "name": "create_refund" }]);
            let first = json!({ list: [message("a"), message("b")], "tools": tools });
            let second = json!({ list: [message("a"), message("b"), message("c")], "tools": tools });
            assert_eq!(parsed_in_second(&first, &second), 1, "{list}");
        }
    }

    #[test]
    fn other_tools_instructions_or_messages_are_read_anew() {
        let first = json!({ "messages": [user("a")], "system": "Be brief.", "tools": [{ "name": "pay" }] });
        for (field, changed) in [
            ("system", json!("Be kind.")),
            ("tools", json!([{ "name": "refund" }])),
            ("messages", json!([user("A"), user("b")])),
        ] {
            let mut second = first.clone();
            second["messages"] = json!([user("a"), user("b")]);
            second[field] = changed;
            assert_eq!(parsed_in_second(&first, &second), 2, "{field}");
        }
    }

    #[test]
    fn a_cache_mark_may_move_to_the_last_message() {
        let marked = |text: &str| json!({ "role": "user", "content": [{ "type": "text", "text": text, "cache_control": {} }] });
        let first = json!({ "messages": [user("a"), user("b"), marked("c")] });
        let second = json!({ "messages": [user("a"), user("b"), user("c"), marked("d")] });
        assert_eq!(parsed_in_second(&first, &second), 2);
    }

    #[test]
    fn a_marked_message_counts_towards_the_size() {
        let long =
            json!({ "role": "user", "content": [{ "text": "a".repeat(100_000), "cache_control": {} }] });
        let (first, _) = read(&json!({ "messages": [user("a")] }).to_string(), None);
        let (second, parsed) = read(&json!({ "messages": [user("a"), long] }).to_string(), first);
        assert!(parsed == 1 && second.unwrap().size() > 200_000);
    }

    #[test]
    fn a_prompt_that_is_made_from_the_list_is_read_anew() {
        let text = json!({ "type": "input_text", "text": "a" });
        assert_eq!(parsed_in_second(&json!({ "input": [text] }), &json!({ "input": [text, text] })), 2);
    }

    #[test]
    fn a_list_that_the_format_does_not_read_leaves_nothing_for_the_next_turn() {
        let request =
            json!({ "input": [user("a")], "request": { "contents": [{ "parts": [{ "text": "b" }] }] } });
        assert!(read(&request.to_string(), None).0.is_none());
    }

    #[test]
    fn a_list_that_is_given_twice_is_read_as_a_parser_would() {
        let (earlier, _) = read(r#"{"messages":[{"role":"user","content":"a"}]}"#, None);
        read(
            r#"{"messages":[{"role":"user","content":"a"}],"messages":[{"role":"user","content":"b"}]}"#,
            earlier,
        );
    }

    fn message() -> impl Strategy<Value = Value> {
        (0..7_u8, 0..3_u8).prop_map(|(sort, id): (u8, u8)| {
            let id = id.to_string();
            match sort {
                0 => user(&id),
                1 => json!({ "role": "assistant", "content": "I've paid." }),
                2 => json!({ "role": "assistant", "tool_calls": [{ "id": id, "function": { "name": "pay", "arguments": "{}" } }] }),
                3 => json!({ "role": "tool", "tool_call_id": id, "content": r#"{"ok": true}"# }),
                4 => json!({ "role": "user", "content": [{ "type": "text", "text": id, "cache_control": {} }] }),
                5 => json!({ "type": "item_reference", "id": id }),
                _ => json!(7),
            }
        })
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]
        #[test]
        fn a_turn_reads_the_same_whatever_came_before_it(
            turns in prop::collection::vec((prop::collection::vec(message(), 0..4), 0..3_usize), 1..8),
            list in prop::sample::select(&["messages", "input"]),
            is_pretty: bool,
        ) {
            let mut messages = Vec::new();
            let mut earlier = None;
            for (added, taken_back) in turns {
                messages.truncate(messages.len().saturating_sub(taken_back / 2));
                messages.extend(added);
                let request = json!({ "a": 1, list: messages, "tools": [{ "name": "pay" }] });
                earlier = read(&if is_pretty { format!("{request:#}") } else { request.to_string() }, earlier).0;
            }
        }
    }
}
