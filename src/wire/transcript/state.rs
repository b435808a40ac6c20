//! What a transcript holds, and the run that it becomes.

use std::{
    collections::{BTreeMap, VecDeque},
    fmt,
    ops::Range,
    sync::Arc,
};

use foldhash::HashMap;
use serde_json::Value;

use crate::types::{Event, Run, json};

/// What one text or call is charged against the size limit, besides its content.
const OVERHEAD: usize = 64;

/// What a [`Format`](crate::Format) reads a body into: the assistant's texts, the tool calls and their results, in
/// order.
///
/// | The payload has | Use |
/// |---|---|
/// | Text for the user | [`say`](Self::say), or [`restate`](Self::restate) if each event repeats the text so far |
/// | A tool that has run | [`call`](Self::call), and then [`result`](Self::result) |
/// | A tool that the client is to run | [`call_for_client`](Self::call_for_client) |
/// | A user's message, in a request | [`user`](Self::user) |
/// | The end of one text, or of the reply | [`close`](Self::close), [`end`](Self::end) |
///
/// A *lane* is one text that may arrive in pieces, such as a choice or a content block. You choose its name, and
/// pieces with the same name are joined.
///
/// # Example
///
/// ```
/// use http::{Request, Response, StatusCode};
/// use serde_json::{Value, json};
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_receipts::{Format, Gate, ReceiptLayer, Transcript};
///
/// struct Acme;
///
/// impl Format for Acme {
///     fn name(&self) -> &'static str {
///         "acme"
///     }
///
///     fn recognises(&self, payload: &Value) -> bool {
///         payload.get("acme_version").is_some()
///     }
///
///     fn read(&self, payload: &Value, transcript: &mut Transcript) {
///         if let Some(tool) = payload["ran"].as_str() {
///             transcript.call("1", tool, payload["with"].clone());
///             transcript.result("1", payload["got"].clone(), false);
///         }
///         transcript.say("reply", payload["utterance"].as_str().unwrap_or_default());
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let layer = ReceiptLayer::new(Gate::builder().format(Acme).build()?);
/// for (utterance, status) in
///     [("I've refunded $20.", StatusCode::OK), ("I've refunded $200.", StatusCode::UNPROCESSABLE_ENTITY)]
/// {
///     let agent = ServiceBuilder::new().layer(layer.clone()).service_fn(move |_| async move {
///         let body = json!({
///             "acme_version": 1,
///             "ran": "create_refund",
///             "with": { "amount": 20 },
///             "got": { "id": "re_1" },
///             "utterance": utterance,
///         });
///         Response::builder().header("content-type", "application/json").body(body.to_string())
///     });
///     assert_eq!(agent.oneshot(Request::new(String::new())).await?.status(), status);
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Transcript {
    pub(crate) run: Run,
    pub(super) texts: Texts,
    pub(super) calls: Calls,
    /// The events of every choice but the first, each with its choice.
    pub(super) choices: BTreeMap<usize, u64>,
    pub(super) memory: Option<Arc<dyn Memory>>,
    /// Whether the request has named something in `memory`.
    pub(super) has_recalled: bool,
    pub(in crate::wire) resumption: Option<Box<Resumption>>,
    /// What a resumption leaves for the next request. It stays `None` if the resumption failed.
    pub(in crate::wire) checkpoint: Option<Box<Checkpoint>>,
    pub(in crate::wire) notes: Arc<Notes>,
    pub(in crate::wire) changes: Changes,
    /// Rises whenever there is new evidence.
    pub(crate) revision: usize,
    pub(crate) size: usize,
}

/// A transcript after a request's first messages.
#[derive(Clone, Debug)]
pub(in crate::wire) struct Checkpoint {
    /// What came before the messages, such as a system prompt.
    pub(super) opening: Run,
    pub(super) transcript: Transcript,
}

/// How to read a list of messages whose start may have been cut off.
#[derive(Clone, Debug)]
pub(in crate::wire) struct Resumption {
    /// The address of that list, since a format may read another one of the request's.
    pub list: usize,
    /// What stands for the messages that were cut off.
    pub from: Option<Box<Checkpoint>>,
    /// How many of the list's messages go into the next checkpoint.
    pub settled: usize,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Calls {
    /// Streamed calls, by whatever the format numbers them with.
    pub keyed: HashMap<String, usize>,
    /// Calls without a result, by id or else by tool, with the batch that they were requested in.
    pub waiting: HashMap<String, (usize, VecDeque<usize>)>,
    /// The same calls, oldest first. It may still list some that have been answered.
    pub in_order: VecDeque<usize>,
    /// The latest call with each id.
    pub by_id: HashMap<String, usize>,
    /// Rises with each message and result.
    pub batch: usize,
    /// How many events have been searched for an answer that is given through a tool.
    pub searched: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Lane {
    pub event: usize,
    pub open: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Texts {
    pub lanes: HashMap<String, Lane>,
    /// For each part of a message, the text that it is in and its place there.
    pub parts: HashMap<String, (usize, Range<usize>)>,
}

/// The earlier exchanges that a request can name in place of repeating them.
pub(crate) trait Memory: fmt::Debug + Send + Sync {
    fn recall(&self, name: &str) -> Option<Arc<Run>>;
}

/// What one event of a stream did.
#[derive(Clone, Debug, Default)]
pub(crate) struct Changes {
    /// The texts that it shows, each with its length so far.
    pub shown: Vec<(usize, usize)>,
    pub closed: Vec<usize>,
    pub ends_reply: bool,
    /// Whether it must wait for the event after it, whose text it may repeat or change the meaning of.
    pub precedes_text: bool,
    /// The calls for the client to make that it is part of.
    pub requested: Vec<usize>,
    /// Whether it says something that cannot be judged until the reply has ended, as audio does.
    pub awaits_verdict: bool,
}

/// What a format has noted about a stream, such as which blocks are open.
pub(crate) type Notes = BTreeMap<String, Value>;

impl Transcript {
    pub(in crate::wire) fn new(memory: Option<Arc<dyn Memory>>) -> Self {
        Self {
            run: Run::default(),
            texts: Default::default(),
            calls: Default::default(),
            choices: BTreeMap::new(),
            memory,
            has_recalled: false,
            resumption: None,
            checkpoint: None,
            notes: Arc::default(),
            changes: Changes::default(),
            revision: 0,
            size: 0,
        }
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

    pub(in crate::wire) fn noted(&self, key: &str) -> &Value {
        self.notes.get(key).unwrap_or(&Value::Null)
    }

    /// Adds a name by which a later request can go on from this exchange.
    pub(in crate::wire) fn known_as(&mut self, name: &str) {
        if !name.is_empty() && self.run.links.names.last().is_none_or(|last| last != name) {
            self.size += name.len() + OVERHEAD;
            self.run.links.names.push(name.to_owned());
        }
    }

    /// Whatever `read` adds belongs to one of several choices, of which the client takes one.
    pub(in crate::wire) fn in_choice(&mut self, choice: u64, read: impl FnOnce(&mut Self)) {
        let before = self.run.events.len();
        read(self);
        if choice > 0 {
            self.choices.extend((before..self.run.events.len()).map(|event| (event, choice)));
        }
    }

    /// The events that are not the reply to show.
    #[cfg(feature = "cli")]
    pub(crate) fn alternatives(&self) -> Vec<usize> {
        self.choices.keys().copied().collect()
    }

    /// A stream may hold several of a model's responses, each of which numbers its parts from zero.
    pub(in crate::wire) fn start_response(&mut self) {
        self.close_all();
        self.texts.parts.clear();
        self.calls.keyed.clear();
    }

    pub(super) fn push(&mut self, event: Event) -> usize {
        self.size += OVERHEAD;
        self.run.events.push(event);
        self.run.events.len() - 1
    }

    /// The run so far.
    pub(crate) fn snapshot(&self) -> Run {
        finished(self.run.clone(), &self.choices)
    }

    /// The calls and receipts so far.
    pub(crate) fn evidence(&self) -> Run {
        let events = self.run.calls().map(|call| Event::Call(Arc::clone(call))).collect();
        finished(Run { events, receipts: self.run.receipts.clone(), ..Run::default() }, &BTreeMap::new())
    }

    pub(crate) fn into_run(self) -> Run {
        finished(self.run, &self.choices)
    }
}

/// `run` with its streamed arguments parsed, and with a call that several choices ask for asked for once.
fn finished(mut run: Run, choices: &BTreeMap<usize, u64>) -> Run {
    let mut in_choice = BTreeMap::new();
    let mut kept = BTreeMap::new();
    for (at, event) in run.events.iter_mut().enumerate() {
        let Event::Call(call) = event else { continue };
        if call.arguments.is_string() {
            let call = Arc::make_mut(call);
            call.arguments = json::opened(call.arguments.take());
        }
        if choices.is_empty() {
            continue;
        }
        let request = (call.tool.clone(), call.arguments.to_string());
        let times = in_choice.entry((choices.get(&at), request.clone())).or_insert(0);
        *times += 1;
        let most = kept.entry(request).or_insert(0);
        if *times > *most {
            *most = *times;
        } else {
            // Other events keep their places.
            *event = Event::System(String::new());
        }
    }
    run
}
