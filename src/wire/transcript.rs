use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use foldhash::HashMap;
use serde_json::Value;

use crate::types::{
    Call, CallResult, Event, Outcome, Run,
    json::{self, Fields},
};

/// What one text or call is charged against the size limit, besides its content.
const OVERHEAD: usize = 64;

#[derive(Clone, Copy, Debug)]
struct Lane {
    event: usize,
    open: bool,
}

/// What a [`Format`](crate::Format) reads a body into.
///
/// A lane is one text that may arrive in pieces, such as a choice or a content block.
#[derive(Debug)]
pub struct Transcript {
    pub(crate) run: Run,
    lanes: HashMap<String, Lane>,
    /// Streamed calls, by whatever the format numbers them with.
    keyed: HashMap<String, usize>,
    /// Calls without a result, by id, with the batch that they were requested in.
    waiting: HashMap<String, (usize, VecDeque<usize>)>,
    batch: usize,
    /// Texts that are not the reply to show: every choice but the first.
    pub(crate) alternatives: Vec<usize>,
    pub(super) notes: Arc<Notes>,
    pub(super) changes: Changes,
    /// Rises whenever there is new evidence.
    pub(crate) revision: usize,
    pub(crate) size: usize,
}

/// What one event of a stream did.
#[derive(Debug, Default)]
pub(crate) struct Changes {
    /// The texts that it shows, each with its length so far.
    pub shown: Vec<(usize, usize)>,
    pub closed: Vec<usize>,
    pub ends_reply: bool,
    /// Whether it must wait for the event after it, whose text it may repeat or change the meaning of.
    pub precedes_text: bool,
    /// Whether it is part of a call that the client is to make.
    pub requests_call: bool,
}

impl Transcript {
    pub(super) fn new() -> Self {
        Self {
            run: Run::default(),
            lanes: HashMap::default(),
            keyed: HashMap::default(),
            waiting: HashMap::default(),
            batch: 0,
            alternatives: Vec::new(),
            notes: Arc::default(),
            changes: Changes::default(),
            revision: 0,
            size: 0,
        }
    }

    /// Adds a message from the user.
    pub fn user(&mut self, text: &str) {
        self.batch += 1;
        self.push(Event::User(text.to_owned()));
    }

    /// Appends a piece of the assistant's text to a lane.
    pub fn say(&mut self, lane: &str, piece: &str) {
        if piece.is_empty() {
            return;
        }
        let event = match self.lanes.get(lane).filter(|lane| lane.open) {
            Some(lane) => lane.event,
            None => {
                let event = self.push(Event::Assistant(String::new()));
                self.lanes.insert(lane.to_owned(), Lane { event, open: true });
                event
            }
        };
        if let Some(Event::Assistant(text)) = self.run.events.get_mut(event) {
            text.push_str(piece);
            self.size += piece.len();
            self.changes.shown.push((event, text.len()));
        }
    }

    /// Gives a lane's whole text so far, for events that repeat it. Whatever is new in it is checked too.
    pub fn restate(&mut self, lane: &str, whole: &str) {
        let is_open = self.lanes.get(lane).is_some_and(|lane| lane.open);
        match whole.strip_prefix(self.text_of(lane)) {
            Some(rest) if is_open || rest.is_empty() => self.say(lane, rest),
            _ => {
                self.close(lane);
                self.say(lane, whole);
            }
        }
    }

    /// Says that a lane's text is complete, so that its last sentence need not wait.
    pub fn close(&mut self, lane: &str) {
        if let Some(lane) = self.lanes.get_mut(lane).filter(|lane| lane.open) {
            lane.open = false;
            self.changes.closed.push(lane.event);
        }
    }

    /// Adds a requested call. Without a result it is no evidence.
    pub fn call(&mut self, id: &str, tool: &str, arguments: Value) {
        self.request(Call { id: id.to_owned(), tool: tool.to_owned(), arguments, ..Call::default() });
    }

    /// Adds a call that a model asks its client to make. The packs see it before the client does.
    pub fn call_for_client(&mut self, id: &str, tool: &str, arguments: Value) {
        self.changes.requests_call = true;
        self.request(Call {
            id: id.to_owned(),
            tool: tool.to_owned(),
            arguments,
            left_to_client: true,
            ..Call::default()
        });
    }

    /// Gives the result of the call with this id. Where a format has no ids, use the tool's name for both.
    pub fn result(&mut self, id: &str, content: Value, is_error: bool) {
        self.result_of(id, "", content, is_error);
    }

    /// Marks the event being read as the one that ends the reply. It is held until there is a verdict.
    pub fn end(&mut self) {
        self.changes.ends_reply = true;
    }

    /// Keeps a value that [`Format::end_stream`](crate::Format::end_stream) will need. Null forgets it.
    pub fn note(&mut self, key: &str, value: Value) {
        if *self.noted(key) != value {
            let notes = Arc::make_mut(&mut self.notes);
            match value {
                Value::Null => notes.remove(key),
                value => notes.insert(key.to_owned(), value),
            };
        }
    }

    pub(super) fn noted(&self, key: &str) -> &Value {
        self.notes.get(key).unwrap_or(&Value::Null)
    }

    pub(super) fn system(&mut self, text: &str) {
        if !text.is_empty() {
            self.push(Event::System(text.to_owned()));
        }
    }

    /// Adds a complete text of the assistant's.
    pub(super) fn assistant(&mut self, text: &str) {
        self.batch += 1;
        self.say("", text);
        self.close("");
    }

    /// Adds a message's text under the role that most formats would give it.
    pub(super) fn message(&mut self, role: &str, text: &str) {
        match role.to_ascii_lowercase().as_str() {
            "assistant" | "model" | "agent" | "ai" | "role_agent" => self.assistant(text),
            "system" | "developer" => self.system(text),
            "reasoning" | "activity" => {}
            _ => self.user(text),
        }
    }

    /// Appends to the lane of one of several choices.
    pub(super) fn say_in_choice(&mut self, choice: u64, piece: &str) {
        let before = self.run.events.len();
        self.say(&choice.to_string(), piece);
        self.alternatives.extend((before..self.run.events.len()).filter(|_| choice > 0));
    }

    pub(super) fn text_of(&self, lane: &str) -> &str {
        self.lanes.get(lane).map_or("", |lane| self.text(lane.event))
    }

    pub(crate) fn text(&self, event: usize) -> &str {
        match self.run.events.get(event) {
            Some(Event::Assistant(text)) => text,
            _ => "",
        }
    }

    /// Each lane with the event that holds its latest text.
    pub(crate) fn lanes(&self) -> impl Iterator<Item = (&str, usize)> {
        self.lanes.iter().map(|(name, lane)| (name.as_str(), lane.event))
    }

    pub(super) fn close_all(&mut self) {
        let open = self.lanes.values_mut().filter(|lane| lane.open);
        self.changes.closed.extend(open.map(|lane| {
            lane.open = false;
            lane.event
        }));
    }

    fn push(&mut self, event: Event) -> usize {
        self.size += OVERHEAD;
        self.run.events.push(event);
        self.run.events.len() - 1
    }

    pub(super) fn request(&mut self, mut call: Call) -> usize {
        call.arguments = json::opened(call.arguments);
        let name = if call.id.is_empty() { call.tool.clone() } else { call.id.clone() };
        let event = self.push(Event::Call(Arc::new(call)));
        self.revision += 1;
        // Recordings reuse ids, and a result then belongs to the latest request.
        let (batch, queue) = self.waiting.entry(name).or_default();
        if std::mem::replace(batch, self.batch) != self.batch {
            queue.clear();
        }
        queue.push_back(event);
        event
    }

    fn call_at(&mut self, event: usize) -> Option<&mut Call> {
        match self.run.events.get_mut(event) {
            Some(Event::Call(call)) => Some(Arc::make_mut(call)),
            _ => None,
        }
    }

    /// Starts the streamed call with this key, unless it has been started.
    pub(super) fn open_call(&mut self, key: &str, id: &str, tool: &str) {
        if !self.keyed.contains_key(key) {
            let event = self.request(Call { id: id.to_owned(), tool: tool.to_owned(), ..Call::default() });
            self.keyed.insert(key.to_owned(), event);
        }
    }

    pub(super) fn keyed_call(&mut self, key: &str) -> Option<&mut Call> {
        self.call_at(*self.keyed.get(key)?)
    }

    /// Marks a streamed call as one that the client is to make.
    pub(super) fn leave_to_client(&mut self, key: &str) {
        self.changes.requests_call = true;
        self.keyed_call(key).into_iter().for_each(|call| call.left_to_client = true);
    }

    pub(super) fn append_arguments(&mut self, key: &str, fragment: &str) {
        self.size += fragment.len();
        self.changes.requests_call |= self.keyed_call(key).is_some_and(|call| call.left_to_client);
        match self.keyed_call(key).map(|call| &mut call.arguments) {
            Some(Value::String(so_far)) => so_far.push_str(fragment),
            Some(arguments) if !fragment.is_empty() => *arguments = fragment.into(),
            _ => {}
        }
    }

    pub(super) fn set_arguments(&mut self, key: &str, arguments: &Value) {
        if let Some(call) = self.keyed_call(key).filter(|_| !arguments.is_null() && arguments != "") {
            call.arguments = json::opened(arguments.clone());
        }
    }

    /// Like [`Self::result`]. If no such call is waiting, it was requested in an earlier exchange.
    pub(super) fn result_of(&mut self, id: &str, tool: &str, content: Value, is_error: bool) {
        self.batch += 1;
        let event = [id, tool].into_iter().find_map(|name| self.waiting.get_mut(name)?.1.pop_front());
        // A result with neither an id nor a name answers the oldest call that has none.
        let event = event.or_else(|| {
            let queues = self.waiting.values_mut().map(|(_, queue)| queue).filter(|queue| !queue.is_empty());
            let is_unnamed = id.is_empty() && tool.is_empty();
            if is_unnamed { queues.min_by_key(|queue| queue.front().copied())?.pop_front() } else { None }
        });
        let orphan =
            || Event::Call(Arc::new(Call { id: id.to_owned(), tool: tool.to_owned(), ..Call::default() }));
        let event = event.unwrap_or_else(|| self.push(orphan()));
        self.answer(event, content, is_error);
    }

    /// Gives, or gives again, the result of a streamed call.
    pub(super) fn keyed_result(&mut self, key: &str, content: Value, is_error: bool) {
        if let Some(event) = self.keyed.get(key) {
            self.answer(*event, content, is_error);
        }
    }

    /// Marks a streamed call as waiting for an approval.
    pub(super) fn await_approval(&mut self, key: &str) {
        self.revision += 1;
        if let Some(call) = self.keyed_call(key).filter(|call| call.result.is_none()) {
            call.outcome = Some(Outcome::Pending);
        }
    }

    fn answer(&mut self, event: usize, content: Value, flagged: bool) {
        self.revision += 1;
        self.size += json::weight(&content);
        let is_text_blocks = content.as_array().is_some_and(|blocks| {
            !blocks.is_empty() && blocks.iter().all(|block| block.text("type").ends_with("text"))
        });
        let mut content = json::opened(if is_text_blocks { text_in(&content).into() } else { content });
        // A tool that signs its own receipts returns one beside its result.
        if content.at("receipt").at("metadata").has("receipts") {
            self.run.receipts.extend(content.as_object_mut().and_then(|fields| fields.remove("receipt")));
        }
        let in_meta = content
            .get_mut("_meta")
            .and_then(Value::as_object_mut)
            .and_then(|meta| meta.remove(META_RECEIPT));
        self.run.receipts.extend(in_meta);
        if let Some(call) = self.call_at(event) {
            call.arguments = json::opened(call.arguments.take());
            (call.result, call.outcome) = (Some(CallResult { content, flagged }), None);
        }
    }

    pub(super) fn receipt(&mut self, receipt: &Value) {
        self.revision += 1;
        self.size += json::weight(receipt);
        self.run.receipts.push(receipt.clone());
    }

    /// Takes the `actions` and `receipts` lists that any body or event may carry.
    pub(super) fn receipts_in(&mut self, payload: &Value) {
        // An `actions` list of buttons or links is not a list of receipts.
        let is_receipt = |action: &&Value| {
            action.as_object().is_some_and(|fields| fields.is_empty())
                || !action.any(&["tool", "tool_name", "action_id"]).is_null()
        };
        let mut unmatched: HashMap<&str, usize> = HashMap::default();
        for action in payload.list("actions").iter().filter(is_receipt) {
            let twin = payload
                .list("receipts")
                .iter()
                .take(64)
                .find(|twin| twin.text("tool") == action.text("tool"));
            // The middleware dialect may state a call's status only in its second list.
            if action.has("status") || action.has("output") || twin.is_none() {
                *unmatched.entry(action.text("tool")).or_default() += 1;
                self.receipt(action);
            }
        }
        for receipt in payload.list("receipts").iter().filter(is_receipt) {
            match unmatched
                .get_mut(receipt.text("tool"))
                .filter(|left| **left > 0 && !receipt.has("action_id"))
            {
                Some(left) => *left -= 1,
                None => self.receipt(receipt),
            }
        }
    }

    /// The run so far, with streamed arguments parsed.
    pub(crate) fn snapshot(&self) -> Run {
        with_parsed_arguments(self.run.clone())
    }

    /// The calls and receipts so far.
    pub(crate) fn evidence(&self) -> Run {
        let events = self.run.calls().map(|call| Event::Call(Arc::clone(call))).collect();
        with_parsed_arguments(Run { events, receipts: self.run.receipts.clone(), ..Run::default() })
    }

    pub(crate) fn into_run(self) -> Run {
        with_parsed_arguments(self.run)
    }
}

fn with_parsed_arguments(mut run: Run) -> Run {
    for event in &mut run.events {
        if let Event::Call(call) = event
            && call.arguments.is_string()
        {
            let call = Arc::make_mut(call);
            call.arguments = json::opened(call.arguments.take());
        }
    }
    run
}

/// The text of a message's content: a string, or a list of parts of which some have text.
pub(super) fn text_in(content: &Value) -> String {
    let is_spoken =
        |part: &&Value| !matches!(part.text("type"), "reasoning" | "thinking") && part.at("thought") != true;
    match content {
        Value::Array(parts) => {
            parts.iter().filter(is_spoken).map(|part| part.as_str().unwrap_or(part.text("text"))).collect()
        }
        Value::Object(_) if content.at("text").is_string() => content.text("text").to_owned(),
        other => json::as_text(other).into_owned(),
    }
}

/// What a format has noted about a stream, such as which blocks are open.
pub(crate) type Notes = BTreeMap<String, Value>;

/// The key of a receipt in an MCP result's `_meta`.
pub(crate) const META_RECEIPT: &str = "io.crates.tower-receipts/receipt";
