use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{Action, Outcome, ToolDefinition};

/// An id goes into every receipt and entry, and a client may choose it.
const MAX_ID_BYTES: usize = 256;

/// A longer id is kept as its start and its SHA-256, which still tells it from any other.
pub(crate) fn bounded_id(id: String) -> String {
    if id.len() <= MAX_ID_BYTES {
        return id;
    }
    let start = id.get(..id.floor_char_boundary(MAX_ID_BYTES / 2)).unwrap_or_default();
    format!("{start}…{}", hex::encode(Sha256::digest(&id)))
}

/// Who is talking to the agent, as the host's authentication established it.
///
/// Insert it as a request extension ahead of the layer, or pass it to
/// [`CallGate::set_caller`](crate::CallGate::set_caller).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    pub(crate) id: String,
    pub(crate) roles: Vec<String>,
    pub(crate) attributes: BTreeMap<String, String>,
}

impl Caller {
    /// A caller with no roles or attributes.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: bounded_id(id.into()), roles: Vec::new(), attributes: BTreeMap::new() }
    }

    /// Adds a role, which pack rules see in `caller.roles`.
    #[must_use]
    pub fn role(mut self, role: impl Into<String>) -> Self {
        self.roles.push(role.into());
        self
    }

    /// Adds an attribute such as `patient`, which pack rules see in `caller.attributes`.
    #[must_use]
    pub fn attribute(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.attributes.insert(name.into(), value.into());
        self
    }
}

/// The conversation that a request belongs to. Supply it in the same ways as a [`Caller`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConversationId(pub(crate) String);

impl ConversationId {
    /// Wraps the host's own id for the conversation.
    pub fn new(id: impl Into<String>) -> Self {
        Self(bounded_id(id.into()))
    }
}

/// What the host has said about a request. An empty id counts as none, or it would be a shared bucket.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Identity {
    pub caller: Option<Caller>,
    pub conversation: Option<ConversationId>,
}

impl Identity {
    pub(crate) fn caller_id(&self) -> Option<&str> {
        self.caller.as_ref().map(|caller| caller.id.as_str()).filter(|id| !id.is_empty())
    }

    pub(crate) fn conversation_id(&self) -> Option<&str> {
        self.conversation.as_ref().map(|id| id.0.as_str()).filter(|id| !id.is_empty())
    }
}

/// How far a piece of evidence can be believed, weakest first.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Trust {
    /// Reported by a client to a service whose own calls pass the call gate.
    Disowned,
    #[default]
    Reported,
    Signed,
    Recorded,
}

impl Trust {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Disowned | Self::Reported => "reported",
            Self::Signed => "signed",
            Self::Recorded => "recorded",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct CallResult {
    pub content: Value,
    /// Whether the format marked the result as an error.
    pub flagged: bool,
}

/// One tool call, with its result when there is one. It is `Eq` so that two `Arc`s of one call are equal at once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Call {
    pub id: String,
    pub tool: String,
    pub server: Option<String>,
    pub arguments: Value,
    pub result: Option<CallResult>,
    /// Set when the host, a receipt or the format states the outcome, so that it is not inferred.
    pub outcome: Option<Outcome>,
    pub declared: Option<Action>,
    /// What the host says of the tool with this call. Other definitions are the run's.
    pub definition: Option<Arc<ToolDefinition>>,
    pub trust: Trust,
    /// Whether our call gate applied the packs before the tool ran.
    pub gated: bool,
    /// Whether a model API has asked its client to make this call.
    pub left_to_client: bool,
}

impl Call {
    /// What it returned, and null if it has no result.
    pub(crate) fn content(&self) -> &Value {
        self.result.as_ref().map_or(&Value::Null, |result| &result.content)
    }

    /// Whether a model has asked its client to make it, and has no result yet.
    pub(crate) fn is_requested(&self) -> bool {
        self.left_to_client && self.result.is_none()
    }

    /// About how many bytes it has, with an allowance for the work that any call takes.
    pub(crate) fn size(&self) -> usize {
        256 + super::json::weight(&self.arguments) + super::json::weight(self.content())
    }

    /// The server that the format names, or that a name such as `mcp__billing__refund` starts with.
    pub(crate) fn server_name(&self) -> &str {
        self.server.as_deref().or(super::server_in_name(&self.tool)).unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Event {
    /// Instructions and context from the operator.
    System(String),
    User(String),
    Assistant(String),
    Call(Arc<Call>),
}

impl Event {
    /// About how many bytes it has.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::System(text) | Self::User(text) | Self::Assistant(text) => text.len(),
            Self::Call(call) => call.size(),
        }
    }

    pub(crate) fn as_call(&self) -> Option<&Arc<Call>> {
        match self {
            Self::Call(call) => Some(call),
            _ => None,
        }
    }
}

/// One conversation. Every format is read into this.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Run {
    pub events: Vec<Event>,
    /// The tools that the agent was offered.
    pub tools: Vec<Arc<ToolDefinition>>,
    /// Receipts found beside the messages, not yet validated.
    pub receipts: Vec<Value>,
    /// When it took place, if it is a recording that says so.
    pub started: Option<jiff::Timestamp>,
    pub links: Links,
}

/// How a run is tied to the others of a conversation that a model's server keeps.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Links {
    /// The ids by which a later request can go on from it.
    pub names: Vec<String>,
    /// The summaries that a later request can send in its place.
    pub summaries: Vec<String>,
    /// The stored items that are calls: the item's id, and the call's.
    pub items: Vec<(String, String)>,
    /// Whether it goes on from turns that are not known.
    pub is_cut: bool,
}

impl Run {
    pub(crate) fn calls(&self) -> impl DoubleEndedIterator<Item = &Arc<Call>> {
        self.events.iter().filter_map(Event::as_call)
    }

    /// About how many bytes it has.
    pub(crate) fn size(&self) -> usize {
        // A signature takes as long as a kilobyte of text.
        self.events.iter().map(Event::size).sum::<usize>() + self.receipts.len() * 1024
    }

    /// The assistant's texts that are not blank, each with its position among the events.
    pub(crate) fn replies(&self) -> impl DoubleEndedIterator<Item = (usize, &str)> {
        self.events.iter().enumerate().filter_map(|(at, event)| match event {
            Event::Assistant(text) if !text.trim().is_empty() => Some((at, text.as_str())),
            _ => None,
        })
    }

    /// The assistant's texts from the event `from` on, with their positions. A claim's `reply` counts these.
    pub(crate) fn judged_texts(&self, from: usize) -> impl Iterator<Item = (usize, &str)> {
        self.events.iter().enumerate().skip(from).filter_map(|(at, event)| match event {
            Event::Assistant(text) => Some((at, text.as_str())),
            _ => None,
        })
    }

    /// The position of the last text that is not blank, or the end.
    #[cfg(feature = "cli")]
    pub(crate) fn last_reply(&self) -> usize {
        self.replies().next_back().map_or(self.events.len(), |(at, _)| at)
    }

    /// The position just after the last user message that comes before `at`.
    pub(crate) fn turn_start(&self, at: usize) -> usize {
        let before = self.events.get(..at).unwrap_or(&self.events);
        before.iter().rposition(|event| matches!(event, Event::User(_))).map_or(0, |user| user + 1)
    }

    /// Its tools as they are stored. One that was never called keeps only its brief.
    pub(crate) fn stored_tools(&self) -> Vec<Arc<ToolDefinition>> {
        let called: foldhash::HashSet<&str> = self.calls().map(|call| call.tool.as_str()).collect();
        let stored = |tool: &Arc<ToolDefinition>| {
            if called.contains(tool.name.as_str()) {
                return Arc::clone(tool);
            }
            Arc::new(tool.brief())
        };
        self.tools.iter().map(stored).collect()
    }

    /// Marks everything as seen by us: offline traces, and history that the host loads itself.
    pub(crate) fn trust_fully(&mut self) {
        for event in &mut self.events {
            if let Event::Call(call) = event {
                Arc::make_mut(call).trust = Trust::Recorded;
            }
        }
    }
}
