//! Builds a run from a trace's events.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use crate::{
    types::{Action, Call, CallResult, Event, Run, ToolDefinition, json},
    wire::{Ending, Message, Part, Role, answer_in, without_blocks},
};

#[derive(Default)]
pub(super) struct Recording {
    run: Run,
    by_id: HashMap<String, usize>,
    defined: HashSet<String>,
    /// The calls that handed work to a sub-agent whose own calls are in the trace.
    delegations: Vec<String>,
}

impl Recording {
    pub(super) fn say(&mut self, role: &str, text: impl Into<String>) {
        self.say_as(Role::named(role), text.into());
    }

    fn say_as(&mut self, role: Option<Role>, text: String) {
        if !text.trim().is_empty() {
            self.run.events.push(match role {
                Some(Role::Assistant) => Event::Assistant(text),
                Some(Role::User) => Event::User(text),
                _ => Event::System(text),
            });
        }
    }

    /// Adds what a message says, and `with_calls` its calls and results too.
    pub(super) fn message(&mut self, message: &Message<'_>, with_calls: bool) {
        let role = if message.has_results() { Some(Role::System) } else { message.role };
        self.say_as(role, message.text());
        if !with_calls {
            return;
        }
        for part in &message.parts {
            match part {
                Part::Call(call) => {
                    let id = if call.id.is_empty() { call.tool } else { call.id };
                    self.call(id, call.tool, call.server, &call.arguments);
                    if let Some(result) = &call.result {
                        self.result(id, result.content, result.ending == Ending::Failed);
                    }
                }
                Part::Result(result) => {
                    let id = if self.has_call(result.id) { result.id } else { result.tool };
                    self.result(id, result.content, result.ending == Ending::Failed);
                }
                _ => {}
            }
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
        let call = Call {
            id: id.to_owned(),
            tool: tool.to_owned(),
            server: server.map(str::to_owned),
            arguments: json::opened(arguments.clone()),
            ..Call::default()
        };
        let answer = answer_in(&call);
        self.by_id.insert(id.to_owned(), self.run.events.len());
        self.run.events.push(Event::Call(Arc::new(call)));
        self.say("assistant", answer.unwrap_or_default());
    }

    fn find(&mut self, id: &str) -> Option<&mut Call> {
        match self.run.events.get_mut(*self.by_id.get(id)?)? {
            Event::Call(call) => Some(Arc::make_mut(call)),
            _ => None,
        }
    }

    /// A trace may give a result twice. The later content stands, and so does a failure in either.
    pub(super) fn result(&mut self, id: &str, content: &Value, is_error: bool) {
        let content = without_blocks(content.clone());
        if let Some(call) = self.find(id) {
            call.result = Some(CallResult {
                content,
                flagged: is_error || call.result.as_ref().is_some_and(|earlier| earlier.flagged),
            });
        }
    }

    /// Gives the latest call this result, unless it has one.
    pub(super) fn answer_latest(&mut self, content: &Value, is_error: bool) {
        let waiting =
            self.run.calls().next_back().filter(|call| call.result.is_none()).map(|call| call.id.clone());
        if let Some(id) = waiting {
            self.result(&id, content, is_error);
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
