//! Builds a run from a trace's events.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use crate::types::{
    Action, Call, CallResult, Event, Run, ToolDefinition,
    json::{self, Fields},
};

#[derive(Default)]
pub(super) struct Recording {
    run: Run,
    by_id: HashMap<String, usize>,
    defined: HashSet<String>,
    /// The calls that handed work to a sub-agent whose own calls are in the trace.
    delegations: Vec<String>,
}

/// The text of a string, or of a list of parts. Reasoning is not text.
pub(super) fn text_of(content: &Value) -> String {
    let is_spoken = |part: &&Value| {
        matches!(part.text("type"), "" | "text" | "input_text" | "output_text") && part.at("thought") != true
    };
    match content {
        Value::Array(parts) => parts
            .iter()
            .filter(is_spoken)
            .filter_map(|part| part.as_str().or(part.any(&["text", "content"]).as_str()))
            .collect(),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

impl Recording {
    pub(super) fn say(&mut self, role: &str, text: String) {
        if !text.trim().is_empty() {
            self.run.events.push(match role {
                "assistant" | "agent" | "ai" | "model" => Event::Assistant(text),
                "user" | "human" => Event::User(text),
                _ => Event::System(text),
            });
        }
    }

    /// Adds to the assistant's last text, if nothing has come after it.
    pub(super) fn go_on(&mut self, text: String) {
        match self.run.events.last_mut() {
            Some(Event::Assistant(so_far)) => so_far.push_str(&text),
            _ => self.say("assistant", text),
        }
    }

    /// Adds the tools in a list of definitions or of names. The first definition of a name stands.
    pub(super) fn define(&mut self, listed: &Value) {
        for tool in ToolDefinition::all_of(&json::opened(listed.clone())) {
            if self.defined.insert(tool.name.clone()) {
                self.run.tools.push(tool);
            }
        }
    }

    pub(super) fn has_call(&self, id: &str) -> bool {
        self.by_id.contains_key(id)
    }

    pub(super) fn call(&mut self, id: &str, tool: &str, server: Option<&str>, arguments: &Value) {
        self.by_id.insert(id.to_owned(), self.run.events.len());
        let (id, tool, server) = (id.to_owned(), tool.to_owned(), server.map(str::to_owned));
        self.run.events.push(Event::Call(Arc::new(Call {
            id,
            tool,
            server,
            arguments: json::opened(arguments.clone()),
            ..Call::default()
        })));
    }

    fn find(&mut self, id: &str) -> Option<&mut Call> {
        match self.run.events.get_mut(*self.by_id.get(id)?)? {
            Event::Call(call) => Some(Arc::make_mut(call)),
            _ => None,
        }
    }

    /// A trace may give a result twice. The later content stands, and so does a failure in either.
    pub(super) fn result(&mut self, id: &str, content: &Value, is_error: bool) {
        let is_text_blocks = content.as_array().is_some_and(|blocks| {
            !blocks.is_empty() && blocks.iter().all(|block| block.text("type").ends_with("text"))
        });
        let content = json::opened(if is_text_blocks { text_of(content).into() } else { content.clone() });
        if let Some(call) = self.find(id) {
            call.result = Some(CallResult {
                content,
                flagged: is_error || call.result.as_ref().is_some_and(|earlier| earlier.flagged),
            });
        }
    }

    pub(super) fn delegated(&mut self, id: &str) {
        if self.delegations.last().is_none_or(|last| last != id) {
            self.delegations.push(id.to_owned());
        }
    }

    /// A sub-agent's report is model text, so it proves the hand-off and nothing else. Its calls speak for themselves.
    pub(super) fn finish(mut self) -> Run {
        for id in std::mem::take(&mut self.delegations) {
            if let Some(call) = self.find(&id) {
                call.declared = Some(Action::new("escalate"));
                call.result
                    .iter_mut()
                    .filter(|result| !result.flagged)
                    .for_each(|result| result.content = "ok".into());
            }
        }
        self.run
    }
}
