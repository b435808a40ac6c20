//! Applies the call gate to a client's `tools/call`, and lets its other messages through untouched.

use serde_json::{Value, json};

use super::{
    channel::Channel,
    message::{self, INVALID_REQUEST, Message, PARSE_ERROR},
    server_gate::{Key, MAX_WAIT, RunningCall, ServerGate, Waiting},
};
use crate::{
    gate::{CallError, Tool},
    types::{
        ConversationId, Decision,
        json::{Fields, as_text},
        lock,
    },
};

/// Where a host may name the conversation of one call.
const META_CONVERSATION: &str = "io.crates.tower-receipts/conversation";
const NO_INPUT_CAME: &str = "the server asked for more input, and none came";

/// What becomes of a client's message or batch.
#[derive(Default)]
pub(super) struct Routed {
    pub to_server: Option<String>,
    pub to_client: Option<String>,
}

impl ServerGate {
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
        let mut passed = Vec::new();
        let mut answers = Vec::new();
        for message in &messages {
            match self.admit(message, channel).await {
                Err(answer) if self.enforces() => {
                    // A notification has no id, and gets no answer.
                    if message.value.has("id") {
                        answers.push(answer);
                    }
                }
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
        let id = message.value.at("id");
        let method = message.value.text("method");
        let key = Key::of_request(channel, id);
        if !method.is_empty() && !id.is_null() {
            if lock(&self.waiting).contains_key(&key) {
                return Err(message::error(id, INVALID_REQUEST, "a call with this id is still running"));
            }
            lock(&self.edited).retain(|(edited_key, _)| *edited_key != key);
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
            "tasks/get" | "tasks/result" => {
                Waiting::Poll(message.value.at("params").text("taskId").to_owned())
            }
            // A cancelled call keeps waiting: if its result comes all the same, the rules must see it.
            _ => return Ok(()),
        };
        if !id.is_null() {
            self.wait(key, waiting);
        }
        Ok(())
    }

    async fn begin(&self, message: &Message<'_>, channel: &Channel) -> Result<RunningCall, CallError> {
        let params = message.value.at("params");
        let id = message.value.at("id").clone();
        let mut identity = channel.identity.clone();
        let named = params.at("_meta").at(META_CONVERSATION).as_str().map(ConversationId::new);
        identity.conversation = identity.conversation.or(named);
        let tool = params.text("name");
        let session = channel.origin(&self.gate, &identity).session;
        let fingerprint =
            json!([session, identity.caller_id(), identity.conversation_id(), tool, params.at("arguments")]);
        let input_key = Key::Input(self.gate.store().keyed_hash(&fingerprint.to_string()));
        match self.take(&input_key) {
            // Another round of the same call, which has been judged and counted.
            Some(Waiting::Call(running)) if params.has("inputResponses") || params.has("requestState") => {
                return Ok(RunningCall { id, ..*running });
            }
            abandoned => self.end_as_not_started(abandoned, NO_INPUT_CAME).await,
        }
        self.end_calls_that_got_no_input().await;
        if !self.has_room() {
            return Err(CallError::Unavailable("too many calls are running".to_owned()));
        }
        let calls = self.calls(channel, &identity);
        let named = match &self.server {
            Some(server) => Tool::new(tool).server(server),
            None => Tool::new(tool),
        };
        let opened = match message::raw_at(message.raw, &["params", "arguments"]) {
            Some(arguments) => calls.begin(named, &arguments).await,
            None => calls.begin(named, &json!({})).await,
        };
        let mut entry = self.log_entry("call", tool, &identity, &calls, calls.receipts().last());
        if let (Err(CallError::Unavailable(_)), Some(decision)) = (&opened, entry.get_mut("decision")) {
            *decision = Decision::Reject.as_str().into();
        }
        let logged = self.log.append(entry).await;
        let open = opened?;
        if let Err(error) = logged
            && self.enforces()
        {
            open.not_started("the decision log cannot be written").await;
            return Err(CallError::Unavailable(error.to_string()));
        }
        Ok(RunningCall { open, calls, id, identity, input_key })
    }

    /// Ends the calls whose client never sent the input that the server asked for,
    /// to take them off the counters.
    async fn end_calls_that_got_no_input(&self) {
        let is_stale = |key: &Key, (since, _): &mut (std::time::Instant, _)| {
            matches!(key, Key::Input(_)) && since.elapsed() > MAX_WAIT
        };
        let stale: Vec<_> = lock(&self.waiting).extract_if(is_stale).collect();
        for (_, (_, waiting)) in stale {
            self.end_as_not_started(Some(waiting), NO_INPUT_CAME).await;
        }
    }
}
