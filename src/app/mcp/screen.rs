//! Applies the call gate to `tools/call`, and lets every other message through untouched.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::{Arc, Mutex, OnceLock},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{
    DecisionLog,
    message::{self, INVALID_REQUEST, Message, PARSE_ERROR},
};
use crate::{
    action::envelope,
    gate::{CallError, CallGate, Finished, Gate, Mode, OpenCall, Origin, Tool},
    ledger::{publishable, quotes},
    receipt::Receipt,
    store::Scope,
    types::{
        ConversationId, Decision, Identity, Outcome, ToolDefinition,
        json::{Fields, as_text, weight},
        lock,
    },
    wire::META_RECEIPT,
};

/// Where a host may name the conversation of one call.
const META_CONVERSATION: &str = "io.crates.tower-receipts/conversation";
const MAX_EDITED: usize = 1024;
const MAX_TOOLS: usize = 4096;
const MAX_WAITING: usize = 10_000;
/// When there is no room, a call that has waited this long is given up, and its outcome stays unknown.
const PATIENCE: Duration = Duration::from_secs(3600);

pub(crate) struct Screen {
    gate: Gate,
    log: DecisionLog,
    /// The operator's name for the server, or else its own.
    server: OnceLock<String>,
    /// The tools that the server has listed, by name.
    tools: Mutex<BTreeMap<String, Arc<ToolDefinition>>>,
    waiting: Mutex<HashMap<Key, (Instant, Waiting)>>,
    /// The latest results that the rules edited, since a server may deliver one again.
    edited: Mutex<VecDeque<(Key, Value)>>,
}

/// One client's messages: a process's, a session's, or else one HTTP request's.
#[derive(Clone)]
pub(super) struct Channel {
    pub name: String,
    pub identity: Identity,
    pub client: Client,
}

/// What stands in for a caller and a conversation that are not named.
#[derive(Clone, Default)]
pub(super) struct Client {
    /// A keyed hash of its credentials, or over stdio of the server that it has started.
    pub key: Option<String>,
    /// The address of a client that has no session. Its calls of this hour and the last make its conversation.
    pub sessionless_peer: Option<std::net::IpAddr>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    /// The channel and the JSON-RPC id.
    Request(String, String),
    Task(String),
}

enum Waiting {
    Call(Box<Running>),
    /// A question about this task, whose answer may be the tool's result.
    Poll(String),
}

struct Running {
    open: OpenCall,
    calls: CallGate,
    /// The JSON-RPC id of its request.
    id: Value,
    tool: String,
    identity: Identity,
}

/// What becomes of a client's message or batch.
#[derive(Default)]
pub(super) struct Routed {
    pub to_server: Option<String>,
    pub to_client: Option<String>,
}

impl Channel {
    fn has(&self, key: &Key) -> bool {
        matches!(key, Key::Request(name, _) if *name == self.name)
    }

    fn key(&self, id: &Value) -> Key {
        // A server in JavaScript answers 1.0 as 1.
        Key::Request(self.name.clone(), id.as_f64().map_or_else(|| id.to_string(), |id| id.to_string()))
    }
}

impl Screen {
    pub(crate) fn new(gate: Gate, log: DecisionLog, server: Option<String>) -> Self {
        Self {
            gate,
            log,
            server: server.map(OnceLock::from).unwrap_or_default(),
            tools: Mutex::default(),
            waiting: Mutex::default(),
            edited: Mutex::default(),
        }
    }

    pub(super) fn gate(&self) -> &Gate {
        &self.gate
    }

    pub(super) fn new_channel(&self, identity: Identity, client: Client) -> Channel {
        Channel { name: self.gate.new_id("mcp"), identity, client }
    }

    fn origin(&self, channel: &Channel, identity: &Identity) -> Origin {
        let scope = |name: &str| Scope {
            caller: identity.caller_id().unwrap_or_default().to_owned(),
            conversation: format!("{name}/{}", identity.conversation_id().unwrap_or_default()),
        };
        let Client { key, sessionless_peer } = &channel.client;
        let (mut name, mut origin) =
            (channel.name.clone(), Origin { client: key.clone(), ..Origin::default() });
        origin.scope = Some(scope(&name));
        if let Some(peer) = sessionless_peer {
            let is_named = identity.caller_id().or(identity.conversation_id()).is_some();
            name = if is_named { String::new() } else { key.clone().unwrap_or_else(|| peer.to_string()) };
            let of_hour = |hour: i64| Some(scope(&format!("client:{name}:{hour}")));
            let hour = self.gate.now().as_second() / 3600;
            (origin.scope, origin.earlier_scope) = (of_hour(hour), of_hour(hour - 1));
        }
        Origin { session: Some(self.gate.store().keyed_hash(&name)), ..origin }
    }

    /// Whether any of a channel's calls waits for its answer.
    pub(super) fn is_busy(&self, channel: &Channel) -> bool {
        lock(&self.waiting)
            .iter()
            .any(|(key, (_, waiting))| channel.has(key) && matches!(waiting, Waiting::Call(_)))
    }

    /// Ends a channel's calls with an unknown outcome, and returns the answer to each: that with this id, or all.
    pub(super) async fn give_up(&self, channel: &Channel, id: Option<&Value>, cause: &str) -> Vec<String> {
        let is_meant = |key: &Key| id.map_or(channel.has(key), |id| *key == channel.key(id));
        let given_up: Vec<_> = lock(&self.waiting).extract_if(|key, _| is_meant(key)).collect();
        let mut answers = Vec::new();
        for (_, (_, waiting)) in given_up {
            let Waiting::Call(running) = waiting else { continue };
            let Running { open, calls, id, tool, identity } = *running;
            let finished = open.finish_as(Outcome::Unknown, cause).await;
            drop(
                self.log
                    .append(self.entry("result", &tool, &identity, &calls, Some(&finished.receipt)))
                    .await,
            );
            let text = format!(
                "{cause}, so the outcome is unknown. The call may have been carried out: do not repeat it."
            );
            answers.push(message::result(&id, &message::refusal(&text)));
        }
        answers
    }

    pub(super) fn enforces(&self) -> bool {
        self.gate.mode() != Mode::Shadow
    }

    /// Gives up a channel's calls, whose outcomes stay unknown.
    pub(super) fn close(&self, channel: &Channel) {
        lock(&self.waiting).retain(|key, _| !channel.has(key));
    }

    /// Closes the calls in `text`, which the server turned away or never got.
    pub(super) async fn turn_away(&self, text: &str, channel: &Channel, cause: &str) {
        for message in message::split(text).map(|(messages, _)| messages).unwrap_or_default() {
            let waiting = lock(&self.waiting).remove(&channel.key(message.value.at("id")));
            if let Some((_, Waiting::Call(running))) = waiting.filter(|_| message.value.has("method")) {
                let finished = running.open.not_started(cause).await;
                drop(
                    self.log
                        .append(self.entry(
                            "result",
                            &running.tool,
                            &running.identity,
                            &running.calls,
                            Some(&finished.receipt),
                        ))
                        .await,
                );
            }
        }
    }

    pub(super) async fn route_request(&self, text: &str, channel: &Channel) -> Routed {
        let (messages, is_batch) = match message::split(text) {
            Ok(split) => split,
            // The server's parser may be laxer than ours, and find a call in it.
            Err(cause) if self.enforces() => {
                return Routed {
                    to_server: None,
                    to_client: Some(message::error(&Value::Null, PARSE_ERROR, &cause)),
                };
            }
            Err(_) => (Vec::new(), false),
        };
        let (mut passed, mut answers) = (Vec::new(), Vec::new());
        for message in &messages {
            match self.admit(message, channel).await {
                Err(answer) if self.enforces() => answers.extend(message.value.has("id").then_some(answer)),
                _ => passed.push(message.raw.to_owned()),
            }
        }
        let to_server = if passed.len() == messages.len() {
            Some(text.to_owned())
        } else {
            message::join(passed, is_batch)
        };
        Routed { to_server, to_client: message::join(answers, is_batch) }
    }

    /// The error is the answer that the client gets instead of the server's.
    async fn admit(&self, message: &Message<'_>, channel: &Channel) -> Result<(), String> {
        let (id, params, method) =
            (message.value.at("id"), message.value.at("params"), message.value.text("method"));
        if !method.is_empty() && !id.is_null() && lock(&self.waiting).contains_key(&channel.key(id)) {
            return Err(message::error(id, INVALID_REQUEST, "a call with this id is still running"));
        }
        if !method.is_empty() && !id.is_null() {
            lock(&self.edited).retain(|(key, _)| *key != channel.key(id));
        }
        let waiting = match method {
            "tools/call" => match self.begin(message, channel).await {
                Ok(running) => Waiting::Call(Box::new(running)),
                Err(CallError::Released(result)) => {
                    return Err(message::result(id, &message::text_result(&as_text(&result))));
                }
                Err(stopped) => return Err(message::result(id, &message::refusal(&stopped.to_string()))),
            },
            "tasks/get" | "tasks/result" if !self.has_room() => {
                return Err(message::error(id, INVALID_REQUEST, "too many requests are running"));
            }
            "tasks/get" | "tasks/result" => Waiting::Poll(params.text("taskId").to_owned()),
            // A cancelled call keeps waiting: if its result comes all the same, the rules must see it.
            _ => return Ok(()),
        };
        if !id.is_null() {
            lock(&self.waiting).insert(channel.key(id), (Instant::now(), waiting));
        }
        Ok(())
    }

    fn has_room(&self) -> bool {
        let mut waiting = lock(&self.waiting);
        if waiting.len() >= MAX_WAITING {
            waiting.retain(|_, (since, _)| since.elapsed() < PATIENCE);
        }
        waiting.len() < MAX_WAITING
    }

    async fn begin(&self, message: &Message<'_>, channel: &Channel) -> Result<Running, CallError> {
        if !self.has_room() {
            return Err(CallError::Unavailable("too many calls are running".to_owned()));
        }
        let (params, mut identity) = (message.value.at("params"), channel.identity.clone());
        let named = params.at("_meta").at(META_CONVERSATION).as_str().map(ConversationId::new);
        identity.conversation = identity.conversation.or(named);
        let calls =
            self.gate.watched_calls(self.gate.mode(), identity.clone(), self.origin(channel, &identity));
        calls.set_tools(lock(&self.tools).values().cloned().collect());
        let tool = params.text("name").to_owned();
        let named = self.server.get().into_iter().fold(Tool::new(&tool), Tool::server);
        let opened = match message::raw_at(message.raw, &["params", "arguments"]) {
            Some(arguments) => calls.begin(named, &arguments).await,
            None => calls.begin(named, &json!({})).await,
        };
        let mut entry = self.entry("call", &tool, &identity, &calls, calls.receipts().last());
        if let (Err(CallError::Unavailable(_)), Some(decision)) = (&opened, entry.get_mut("decision")) {
            *decision = Decision::Reject.as_str().into();
        }
        let (logged, open) = (self.log.append(entry).await, opened?);
        if let Some(error) = logged.err().filter(|_| self.enforces()) {
            open.not_started("the decision log cannot be written").await;
            return Err(CallError::Unavailable(error.to_string()));
        }
        Ok(Running { open, calls, id: message.value.at("id").clone(), tool, identity })
    }

    fn entry(
        &self,
        stage: &str,
        tool: &str,
        identity: &Identity,
        calls: &CallGate,
        receipt: Option<&Receipt>,
    ) -> Value {
        let verdict = calls
            .take_verdicts()
            .pop()
            .map(|verdict| publishable(verdict, &self.gate.engine().policy, self.gate.redactor()));
        let redact = |text: &str| self.gate.redactor().redact(text).into_owned();
        let mut entry = json!({
            "time": self.gate.now(),
            "stage": stage,
            "mode": if self.enforces() { "block" } else { "shadow" },
            "server": self.server.get(),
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
        entry.as_object_mut().map(quotes::take);
        entry
            .get_mut("receipt")
            .and_then(Value::as_object_mut)
            .map(|receipt| receipt.remove("error_message"));
        entry
    }

    /// The server's message or batch as the client gets it, or `None` if that is as it came.
    pub(super) async fn route_response(&self, text: &str, channel: &Channel) -> Option<String> {
        let Ok((messages, is_batch)) = message::split(text) else {
            // It may be a result that the rules would withhold. Anything else, such as a log line, goes through.
            let is_suspect =
                self.enforces() && text.trim_start().starts_with(['{', '[']) && text.contains("\"result\"");
            return is_suspect.then(|| {
                message::error(&message::id_of(text), PARSE_ERROR, "the server's answer cannot be read")
            });
        };
        let (mut relayed, mut is_changed) = (Vec::new(), false);
        for message in &messages {
            let changed = self.answer(message, channel).await;
            is_changed |= changed.is_some();
            relayed.push(changed.unwrap_or_else(|| message.raw.to_owned()));
        }
        message::join(relayed, is_batch).filter(|_| is_changed)
    }

    async fn answer(&self, Message { raw, value }: &Message<'_>, channel: &Channel) -> Option<String> {
        let result = value.at("result");
        let info =
            result.get("serverInfo").unwrap_or(result.at("_meta").at("io.modelcontextprotocol/serverInfo"));
        info.at("name").as_str().into_iter().for_each(|name| drop(self.server.set(name.to_owned())));
        let take = |key: &Key| lock(&self.waiting).remove(key).map(|(_, waiting)| waiting);
        // The server numbers its own requests, and they are no answers.
        let key = Some(channel.key(value.at("id"))).filter(|_| !value.has("method"))?;
        let (key, waiting, path): (_, _, &[&str]) = match take(&key) {
            Some(Waiting::Poll(task)) => {
                let is_done = matches!(result.text("status"), "completed" | "failed")
                    && !result.any(&["result", "error"]).is_null();
                let key = (is_done || result.has("content")).then_some(Key::Task(task))?;
                (key.clone(), take(&key), if is_done { &["result", "result"] } else { &["result"] })
            }
            waiting => (key, waiting, &["result"]),
        };
        let Some(Waiting::Call(running)) = waiting else {
            self.learn_tools(result);
            return lock(&self.edited)
                .iter()
                .rfind(|(own, _)| *own == key)
                .map(|(_, shown)| message::with(raw, path, shown));
        };
        let own = path.iter().fold(value, |value, field| value.at(field));
        if let Some(task) =
            own.get("task").unwrap_or(own).at("taskId").as_str().filter(|_| !own.has("content"))
        {
            lock(&self.waiting).insert(Key::Task(task.to_owned()), (Instant::now(), Waiting::Call(running)));
            return None;
        }
        let Running { open, calls, tool, identity, .. } = *running;
        let error_paths: [&[&str]; 2] = [&["error"], &["result", "error"]];
        let error = error_paths
            .into_iter()
            .map(|path| (path, path.iter().fold(value, |value, field| value.at(field))))
            .find(|(_, error)| !error.is_null() && own.is_null());
        let needs_input = own.text("resultType") == "input_required";
        let finished = match error {
            Some((_, error)) => open.fail(&as_text(&json!([error.at("message"), error.at("data")]))).await,
            None if needs_input => open.not_started("the server asked for more input").await,
            None if own.at("isError") == true => open.fail(&as_text(&envelope::of_mcp_result(own))).await,
            None => open.finish(&envelope::of_mcp_result(own)).await,
        };
        drop(self.log.append(self.entry("result", &tool, &identity, &calls, Some(&finished.receipt))).await);
        match error {
            Some((path, error)) => {
                edited_error(error, &finished).map(|error| message::with(raw, path, &error))
            }
            None if needs_input => None,
            None => Some(self.receipted(raw, key, path, own, &finished)),
        }
    }

    fn learn_tools(&self, result: &Value) {
        let mut tools = lock(&self.tools);
        for tool in ToolDefinition::listed_in(result) {
            if tools.len() < MAX_TOOLS || tools.contains_key(&tool.name) {
                tools.insert(tool.name.clone(), tool);
            }
        }
    }

    /// The response with the rules applied to the result at `path`, and the receipt in its `_meta`.
    fn receipted(&self, raw: &str, key: Key, path: &[&str], result: &Value, finished: &Finished) -> String {
        let mut shown = result.clone();
        let edited = match &finished.for_model {
            Err(withheld) => Some(message::refusal(&withheld.to_string())),
            Ok(_) => finished
                .hiding
                .as_ref()
                .is_some_and(|hiding| message::redact(&mut shown, hiding))
                .then_some(shown),
        };
        let raw = edited.as_ref().map_or_else(|| raw.to_owned(), |result| message::with(raw, path, result));
        let mut kept = lock(&self.edited);
        // A large one is not worth keeping, and is withheld if it comes again.
        kept.extend(edited.map(|shown| {
            (
                key,
                if weight(&shown) > 64 << 10 {
                    message::refusal("this result has been delivered already")
                } else {
                    shown
                },
            )
        }));
        if kept.len() > MAX_EDITED {
            kept.pop_front();
        }
        message::with(&raw, &[path, &["_meta", META_RECEIPT]].concat(), finished.receipt.as_json())
    }
}

fn edited_error(error: &Value, finished: &Finished) -> Option<Value> {
    let mut shown = error.clone();
    match &finished.for_model {
        Err(withheld) => Some(json!({ "code": error.at("code"), "message": withheld.to_string() })),
        Ok(_) => (finished.hiding.as_ref()?.redact_json(&mut shown) > 0).then_some(shown),
    }
}
