//! Applies the rules on results to whatever a server sends that holds one.

use serde_json::{Value, json};

use super::{
    channel::Channel,
    message::{self, Message, PARSE_ERROR},
    redaction,
    server_gate::{Key, RunningCall, ServerGate, Waiting},
};
use crate::{
    action::envelope,
    gate::{CallError, Finished, OpenCall, Tool},
    types::{
        Action,
        json::{self, Fields, as_text, weight},
        lock,
    },
    wire::META_RECEIPT,
};

const MAX_EDITED: usize = 1024;
const MAX_KEPT_BYTES: usize = 64 << 10;
/// Outside the range that JSON-RPC reserves.
const WITHHELD: i64 = 403;

/// The place in a message that holds a tool's result or error, a resource or a prompt.
struct Payload<'a> {
    path: Vec<&'static str>,
    value: &'a Value,
}

impl<'a> Payload<'a> {
    /// A task's status has its result inside, once it has ended.
    fn of(message: &'a Value) -> Option<Self> {
        let root = ["params", "result", "error"].into_iter().find(|root| message.has(root))?;
        let body = message.at(root);
        if !is_a_task(body) {
            return Some(Self { path: vec![root], value: body });
        }
        let inner = ["result", "error"].into_iter().find(|inner| body.has(inner))?;
        Some(Self { path: vec![root, inner], value: body.at(inner) })
    }

    fn is_error(&self) -> bool {
        self.path.last() == Some(&"error")
    }

    /// The name that the rules see it under when it answers no known call.
    ///
    /// `None` if it is nothing that a model reads.
    fn source(&self) -> Option<&'static str> {
        if self.value.at("contents").is_array() {
            Some("read_resource")
        } else if self.value.at("messages").is_array() {
            Some("get_prompt")
        } else {
            let is_a_result = self.value.at("content").is_array()
                || self.value.has("structuredContent")
                || self.path.len() > 1;
            is_a_result.then_some("read_result")
        }
    }

    fn finish(&self, open: OpenCall) -> impl Future<Output = Finished> + use<> {
        let value = self.value;
        let is_error = self.is_error();
        let said = if is_error {
            json!([value.at("message"), value.at("data")])
        } else {
            let resources = value
                .list("contents")
                .iter()
                .map(|resource| json!({ "type": "resource", "resource": redaction::readable(resource) }));
            let prompt = value.list("messages").iter().flat_map(|message| match message.at("content") {
                Value::Array(blocks) => blocks.clone(),
                block => vec![block.clone()],
            });
            let blocks: Vec<Value> = resources.chain(prompt).collect();
            if blocks.is_empty() {
                envelope::of_mcp_result(value)
            } else {
                envelope::of_mcp_result(&json!({ "content": blocks }))
            }
        };
        let has_failed = is_error || value.at("isError") == true;
        async move { if has_failed { open.fail(&as_text(&said)).await } else { open.finish(&said).await } }
    }
}

fn is_a_task(body: &Value) -> bool {
    body.at("status").is_string()
        && !body.any(&["taskId", "result"]).is_null()
        && body.list("content").is_empty()
}

impl ServerGate {
    /// The server's message or batch as the client gets it, or `None` if that is as it came.
    pub(super) async fn route_response(&self, text: &str, channel: &Channel) -> Option<String> {
        let mended = json::without_nan(message::without_log_text(text));
        let Ok((messages, is_batch)) = message::split(&mended) else {
            return self.unreadable(&mended, channel).await;
        };
        let mut relayed = Vec::new();
        let mut is_changed = mended != text;
        for message in &messages {
            let answered = self.answer(message, channel).await;
            let raw = answered.as_deref().unwrap_or(message.raw);
            let changed = self.screen_questions(raw, &message.value, channel).await.or(answered);
            is_changed |= changed.is_some();
            relayed.push(changed.unwrap_or_else(|| message.raw.to_owned()));
        }
        if is_changed { message::join(relayed, is_batch) } else { None }
    }

    /// Refuses unreadable text that may be a result, which the rules might withhold. A log line goes through.
    async fn unreadable(&self, text: &str, channel: &Channel) -> Option<String> {
        const CAUSE: &str = "The server's answer cannot be read";
        if !self.enforces() || !text.contains(['{', '[']) || !text.contains("\"result\"") {
            return None;
        }
        let id = message::id_at_the_ends(text.as_bytes()).unwrap_or_default();
        let answer = self.end_as_unknown(channel, Some(&id), CAUSE).await.pop();
        Some(answer.unwrap_or_else(|| message::error(&id, PARSE_ERROR, CAUSE)))
    }

    async fn answer(&self, Message { raw, value }: &Message<'_>, channel: &Channel) -> Option<String> {
        // The server's own requests, and notifications that are not about tasks, hold no result.
        if value.has("method") && !value.text("method").starts_with("notifications/tasks") {
            return None;
        }
        let body = value.any(&["result", "params"]);
        let request = Key::of_request(channel, value.at("id"));
        let task = match self.take(&request) {
            Some(Waiting::Call(running)) => return self.answer_call(*running, request, raw, value).await,
            Some(Waiting::Poll(task)) if !value.has("error") => Some(task),
            _ if is_a_task(body) => Some(body.text("taskId").to_owned()),
            _ => body
                .at("_meta")
                .at("io.modelcontextprotocol/related-task")
                .at("taskId")
                .as_str()
                .map(str::to_owned),
        };
        self.learn_about_the_server(body);
        let Some(payload) = Payload::of(value) else { return self.hide_in_status(raw, value, channel).await };
        let key = task.clone().map_or(request, Key::Task);
        if let Some((_, shown)) = lock(&self.edited).iter().rfind(|(edited_key, _)| *edited_key == key) {
            return Some(redaction::with_edit(raw, &payload.path, shown));
        }
        if let Some(task) = task
            && let Some(running) = self.call_of_task(&task, channel).await
        {
            return self.finish_call(running, key, raw, &payload).await;
        }
        let edited = self.check_unrequested(&payload, payload.source()?, channel).await?;
        Some(redaction::with_edit(raw, &payload.path, &edited))
    }

    fn learn_about_the_server(&self, result: &Value) {
        let about =
            result.get("serverInfo").unwrap_or(result.at("_meta").at("io.modelcontextprotocol/serverInfo"));
        if let Some(name) = about.at("name").as_str() {
            drop(self.reported_name.set(name.to_owned()));
        }
        self.learn_tools(result);
    }

    async fn answer_call(
        &self,
        running: RunningCall,
        key: Key,
        raw: &str,
        message: &Value,
    ) -> Option<String> {
        let result = message.at("result");
        if result.text("resultType") == "input_required" {
            let displaced = self.wait(running.input_key.clone(), Waiting::Call(Box::new(running)));
            self.end_as_not_started(displaced, "the same call was made again").await;
            return None;
        }
        let handle = Some(result.get("task").unwrap_or(result)).filter(|handle| handle.has("taskId"));
        let payload = Payload::of(message).unwrap_or(Payload { path: vec!["result"], value: result });
        match handle {
            Some(handle)
                if payload.path.len() == 1
                    && result.list("content").is_empty()
                    && !result.has("structuredContent") =>
            {
                let task = handle.text("taskId");
                // If the store fails, the result is still screened after a restart, but gets no receipt.
                drop(running.open.save_as(&self.name_in_the_store(task, &running.identity)).await);
                lock(&self.edited).retain(|(edited_key, _)| *edited_key != Key::Task(task.to_owned()));
                self.wait(Key::Task(task.to_owned()), Waiting::Call(Box::new(running)));
                None
            }
            _ => self.finish_call(running, key, raw, &payload).await,
        }
    }

    fn name_in_the_store(&self, task: &str, identity: &crate::types::Identity) -> String {
        json!(["mcp task", self.address, identity.caller_id(), task]).to_string()
    }

    /// The call that started a task, perhaps before the gate did.
    async fn call_of_task(&self, task: &str, channel: &Channel) -> Option<RunningCall> {
        let key = Key::Task(task.to_owned());
        if let Some(Waiting::Call(running)) = self.take(&key) {
            return Some(*running);
        }
        let calls = self.calls(channel, &channel.identity);
        let identity = channel.identity.clone();
        let open = calls.reopen(&self.name_in_the_store(task, &identity)).await.ok()??;
        Some(RunningCall { open, calls, id: Value::Null, identity, input_key: key })
    }

    /// The message with the rules applied to its result, and the receipt in that result's `_meta`.
    async fn finish_call(
        &self,
        running: RunningCall,
        key: Key,
        raw: &str,
        payload: &Payload<'_>,
    ) -> Option<String> {
        let is_checked = !lock(&self.tools).without_output_schema.contains(running.open.tool());
        let finished = self.end(running, |open| payload.finish(open)).await;
        let edited = edited(payload, &finished, is_checked);
        let raw = edited
            .as_ref()
            .map_or_else(|| raw.to_owned(), |shown| redaction::with_edit(raw, &payload.path, shown));
        if let Some(shown) = edited {
            let mut kept = lock(&self.edited);
            // A large one is not worth keeping, and is withheld if it comes again.
            let is_large = weight(&shown) > MAX_KEPT_BYTES && !payload.is_error();
            kept.push_back((
                key,
                if is_large { message::refusal("this result has been delivered already") } else { shown },
            ));
            if kept.len() > MAX_EDITED {
                kept.pop_front();
            }
        }
        if payload.is_error() {
            return Some(raw);
        }
        Some(message::with(
            &raw,
            &[&payload.path[..], &["_meta", META_RECEIPT]].concat(),
            finished.receipt.as_json(),
        ))
    }

    /// What takes the place of something that answers no known call, if the rules change it.
    async fn check_unrequested(
        &self,
        payload: &Payload<'_>,
        source: &str,
        channel: &Channel,
    ) -> Option<Value> {
        let calls = self.calls(channel, &channel.identity);
        let tool = Tool::new(source).action(Action::new("read"));
        let arguments = json!({ "uri": payload.value.list("contents").first().map(|first| first.at("uri")) });
        match calls.begin_unasked(tool, &arguments).await {
            Ok(open) => edited(payload, &payload.finish(open).await, true),
            Err(error) => self.enforces().then(|| withheld(payload, &error)),
        }
    }

    /// The messages of a prompt with parts hidden, or why they are withheld. `None` if the rules leave them as they are.
    pub(super) async fn screen_prompt(
        &self,
        messages: Value,
        channel: &Channel,
    ) -> Option<Result<Value, String>> {
        let payload = Payload { path: vec!["result"], value: &json!({ "messages": messages }) };
        let edited = self.check_unrequested(&payload, payload.source()?, channel).await?;
        Some(edited.get("messages").cloned().ok_or_else(|| edited.text("message").to_owned()))
    }

    /// A task that has failed may have its error's text in its status.
    async fn hide_in_status(&self, raw: &str, message: &Value, channel: &Channel) -> Option<String> {
        let root = if message.has("params") { "params" } else { "result" };
        let status = message.at(root);
        let text = status.at("statusMessage").as_str()?;
        if status.text("status") != "failed" {
            return None;
        }
        let payload = Payload { path: vec!["error"], value: &json!({ "message": text }) };
        let edited = self.check_unrequested(&payload, "read_result", channel).await?;
        Some(message::with(raw, &[root, "statusMessage"], edited.at("message")))
    }
}

/// `None` if the rules leave it as it is. `is_checked` is whether a client may check it against a schema.
fn edited(payload: &Payload<'_>, finished: &Finished, is_checked: bool) -> Option<Value> {
    match &finished.for_model {
        Err(error) => Some(withheld(payload, error)),
        Ok(_) if payload.is_error() => {
            let mut shown = payload.value.clone();
            (finished.hiding.as_ref()?.redact_json(&mut shown) > 0).then_some(shown)
        }
        Ok(_) => redaction::redacted(payload.value, finished.hiding.as_ref()?, is_checked),
    }
}

/// What replaces a withheld payload. Only a tool's result has `isError`,
/// so anything else becomes a JSON-RPC error.
fn withheld(payload: &Payload<'_>, cause: &CallError) -> Value {
    let is_a_tool_result =
        !payload.is_error() && !payload.value.has("contents") && !payload.value.has("messages");
    if is_a_tool_result {
        return message::refusal(&cause.to_string());
    }
    json!({ "code": payload.value.at("code").as_i64().unwrap_or(WITHHELD), "message": cause.to_string() })
}
