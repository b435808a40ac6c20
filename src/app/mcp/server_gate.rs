//! What the gate knows of one server, and the calls that wait for its answers.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    sync::{Arc, Mutex, OnceLock},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{
    DecisionLog,
    channel::{Channel, Client},
    message,
};
use crate::{
    gate::{CallGate, Finished, Gate, Mode, OpenCall},
    ledger::{publishable, quotes},
    receipt::Receipt,
    types::{Decision, Identity, Outcome, ToolDefinition, json::Fields, lock},
};

const MAX_TOOLS: usize = 4096;
const MAX_WAITING: usize = 10_000;
/// When there is no room, a call that has waited this long is given up, and its outcome stays unknown.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(3600);

/// The gate in front of one MCP server, whatever the transport.
pub(crate) struct ServerGate {
    pub(super) gate: Gate,
    pub(super) log: DecisionLog,
    /// The operator's name for the server.
    ///
    /// A name that the server gives itself would let it choose its tool map.
    pub(super) server: Option<String>,
    /// The name that the server gives itself, which is only logged.
    pub(super) reported_name: OnceLock<String>,
    /// Its URL or its command, which tells its tasks from another server's in a shared store.
    pub(super) address: String,
    pub(super) tools: Mutex<Tools>,
    pub(super) waiting: Mutex<HashMap<Key, (Instant, Waiting)>>,
    /// The latest results that the rules edited, since a server may deliver one again.
    pub(super) edited: Mutex<VecDeque<(Key, Value)>>,
}

/// The tools that the server has listed.
#[derive(Default)]
pub(super) struct Tools {
    pub by_name: BTreeMap<String, Arc<ToolDefinition>>,
    /// Those whose results no client checks against a schema.
    pub without_output_schema: HashSet<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Key {
    /// The channel and the JSON-RPC id.
    Request(String, String),
    Task(String),
    /// A call that its client is to send again with more input: whose it is, its tool and its arguments.
    Input(String),
}

pub(super) enum Waiting {
    Call(Box<RunningCall>),
    /// A question about this task, whose answer may be the tool's result.
    Poll(String),
}

pub(super) struct RunningCall {
    pub open: OpenCall,
    pub calls: CallGate,
    /// The JSON-RPC id of its request.
    pub id: Value,
    pub identity: Identity,
    /// What it waits under, should the server ask for more input.
    pub input_key: Key,
}

impl Key {
    /// Servers answer 1.0 as 1, and some answer 1 as "1".
    pub(super) fn of_request(channel: &Channel, id: &Value) -> Self {
        let number = id.as_f64().or_else(|| id.as_str()?.parse::<i32>().ok().map(f64::from));
        Self::Request(channel.name.clone(), number.map_or_else(|| id.to_string(), |id| id.to_string()))
    }

    fn is_of(&self, channel: &Channel) -> bool {
        matches!(self, Self::Request(name, _) if *name == channel.name)
    }
}

impl ServerGate {
    pub(crate) fn new(gate: Gate, log: DecisionLog, server: Option<String>, address: String) -> Self {
        Self {
            gate,
            log,
            server,
            reported_name: OnceLock::new(),
            address,
            tools: Mutex::default(),
            waiting: Mutex::default(),
            edited: Mutex::default(),
        }
    }

    pub(super) fn new_channel(&self, identity: Identity, client: Client) -> Channel {
        Channel { name: self.gate.new_id("mcp"), identity, client }
    }

    pub(super) fn calls(&self, channel: &Channel, identity: &Identity) -> CallGate {
        let calls =
            self.gate.watched_calls(self.gate.mode(), identity.clone(), channel.origin(&self.gate, identity));
        calls.set_tools(lock(&self.tools).by_name.values().cloned().collect());
        calls
    }

    pub(super) fn enforces(&self) -> bool {
        self.gate.mode() != Mode::Shadow
    }

    pub(super) fn wait(&self, key: Key, waiting: Waiting) -> Option<Waiting> {
        lock(&self.waiting).insert(key, (Instant::now(), waiting)).map(|(_, displaced)| displaced)
    }

    pub(super) fn take(&self, key: &Key) -> Option<Waiting> {
        lock(&self.waiting).remove(key).map(|(_, waiting)| waiting)
    }

    pub(super) fn has_room(&self) -> bool {
        let mut waiting = lock(&self.waiting);
        if waiting.len() >= MAX_WAITING {
            waiting.retain(|_, (since, _)| since.elapsed() < MAX_WAIT);
        }
        waiting.len() < MAX_WAITING
    }

    /// Whether any of a channel's calls waits for its answer.
    pub(super) fn is_busy(&self, channel: &Channel) -> bool {
        lock(&self.waiting)
            .iter()
            .any(|(key, (_, waiting))| key.is_of(channel) && matches!(waiting, Waiting::Call(_)))
    }

    /// Ends a channel's calls with an unknown outcome, and returns the answer to each: that with this id,
    /// or all.
    pub(super) async fn end_as_unknown(
        &self,
        channel: &Channel,
        id: Option<&Value>,
        cause: &str,
    ) -> Vec<String> {
        let is_meant = |key: &Key| id.map_or(key.is_of(channel), |id| *key == Key::of_request(channel, id));
        let given_up: Vec<_> = lock(&self.waiting).extract_if(|key, _| is_meant(key)).collect();
        let text = format!(
            "{cause}, so the outcome is unknown. The call may have been carried out: do not repeat it."
        );
        let mut answers = Vec::new();
        for (_, (_, waiting)) in given_up {
            if let Waiting::Call(running) = waiting {
                answers.push(message::result(&running.id, &message::refusal(&text)));
                self.end(*running, |open| open.finish_as(Outcome::Unknown, cause)).await;
            }
        }
        answers
    }

    /// Gives up a channel's calls, whose outcomes stay unknown.
    pub(super) fn close(&self, channel: &Channel) {
        lock(&self.waiting).retain(|key, _| !key.is_of(channel));
    }

    /// Closes the calls in `text`, which the server turned away or never got.
    pub(super) async fn end_rejected_calls(&self, text: &str, channel: &Channel, cause: &str) {
        let messages = message::split(text).map(|(messages, _)| messages).unwrap_or_default();
        for request in messages.iter().filter(|message| message.value.has("method")) {
            self.end_as_not_started(self.take(&Key::of_request(channel, request.value.at("id"))), cause)
                .await;
        }
    }

    pub(super) async fn end_as_not_started(&self, waiting: Option<Waiting>, cause: &str) {
        if let Some(Waiting::Call(running)) = waiting {
            self.end(*running, |open| open.not_started(cause)).await;
        }
    }

    /// Ends a call with `close`, and logs its result.
    pub(super) async fn end<F: Future<Output = Finished>>(
        &self,
        running: RunningCall,
        close: impl FnOnce(OpenCall) -> F,
    ) -> Finished {
        let RunningCall { open, calls, identity, .. } = running;
        let tool = open.tool().to_owned();
        let finished = close(open).await;
        drop(
            self.log
                .append(self.log_entry("result", &tool, &identity, &calls, Some(&finished.receipt)))
                .await,
        );
        finished
    }

    pub(super) fn learn_tools(&self, result: &Value) {
        let mut tools = lock(&self.tools);
        for listed in result.list("tools") {
            let Some(tool) = ToolDefinition::all_of(listed).pop() else { continue };
            if tools.by_name.len() >= MAX_TOOLS && !tools.by_name.contains_key(&tool.name) {
                continue;
            }
            if listed.has("outputSchema") {
                tools.without_output_schema.remove(&tool.name);
            } else {
                tools.without_output_schema.insert(tool.name.clone());
            }
            tools.by_name.insert(tool.name.clone(), tool);
        }
    }

    /// A line of the decision log.
    pub(super) fn log_entry(
        &self,
        stage: &str,
        tool: &str,
        identity: &Identity,
        calls: &CallGate,
        receipt: Option<&Receipt>,
    ) -> Value {
        let verdict = calls.take_verdicts().pop().map(|verdict| {
            publishable(verdict, &Default::default(), &self.gate.engine().policy, self.gate.redactor())
        });
        let redact = |text: &str| self.gate.redactor().redact(text).into_owned();
        let mut entry = json!({
            "time": self.gate.now(),
            "stage": stage,
            "mode": if self.enforces() { "block" } else { "shadow" },
            "server": self.server.as_ref().or(self.reported_name.get()),
            "tool": redact(tool),
            "caller": identity.caller_id(),
            "conversation": identity.conversation_id(),
            "id": verdict.as_ref().map(|verdict| &verdict.id),
            "decision": verdict.as_ref().map_or(Decision::Allow, |verdict| verdict.decision),
            "findings": verdict.as_ref().map_or(&[][..], |verdict| &verdict.findings),
            "policy_digest": self.gate.engine().policy.digest,
            "receipt": receipt.map(|receipt| receipt.redacted(redact)),
        });
        // A log is copied to places that pruning cannot reach. The ledger has the rest, under the same id.
        if let Some(fields) = entry.as_object_mut() {
            quotes::take(fields);
        }
        if let Some(Value::Object(receipt)) = entry.get_mut("receipt") {
            receipt.remove("error_message");
        }
        entry
    }
}
