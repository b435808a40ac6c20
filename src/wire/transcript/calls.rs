//! Calls, as they arrive in pieces, and the results that answer them.

use std::{collections::VecDeque, sync::Arc};

use serde_json::Value;

use super::Transcript;
use crate::{
    types::{Action, Call, CallResult, Event, Outcome, json},
    wire::tool_use::{Ending, ToolResult, ToolUse, answer_in, gives_the_answer, without_blocks},
};

impl Transcript {
    /// Adds a requested call. Without a result it is no evidence.
    pub fn call(&mut self, id: &str, tool: &str, arguments: Value) {
        self.request(Arc::new(named(id, tool, arguments)));
    }

    /// Adds a call that a model asks its client to make. The packs see it before the client does.
    pub fn call_for_client(&mut self, id: &str, tool: &str, arguments: Value) {
        let event = self.request(Arc::new(named(id, tool, arguments)));
        self.mark_for_client(event);
    }

    /// Gives the result of the call with this id. Where a format has no ids, use the tool's name for both.
    pub fn result(&mut self, id: &str, content: Value, is_error: bool) {
        let ending = if is_error { Ending::Failed } else { Ending::Returned };
        self.put_result(&ToolResult { id, tool: "", content: &content, ending });
    }

    pub(super) fn request(&mut self, call: Arc<Call>) -> usize {
        let name = if call.id.is_empty() { call.tool.clone() } else { call.id.clone() };
        let id = call.id.clone();
        let is_waiting = call.result.is_none();
        self.size += json::weight(&call.arguments);
        self.revision += 1;
        let event = self.push(Event::Call(call));
        if !id.is_empty() {
            self.calls.by_id.insert(id, event);
        }
        if is_waiting {
            // Recordings reuse ids, and a result then belongs to the latest request.
            let (batch, queue) = self.calls.waiting.entry(name).or_default();
            if std::mem::replace(batch, self.calls.batch) != self.calls.batch {
                queue.clear();
            }
            queue.push_back(event);
            self.calls.in_order.push_back(event);
        }
        event
    }

    fn call_at(&mut self, event: usize) -> Option<&mut Call> {
        match self.run.events.get_mut(event) {
            Some(Event::Call(call)) => Some(Arc::make_mut(call)),
            _ => None,
        }
    }

    pub(in crate::wire) fn has_call(&self, id: &str) -> bool {
        self.calls.by_id.contains_key(id)
    }

    /// Whether this event is a call that is still the client's to make.
    pub(crate) fn is_request(&self, event: usize) -> bool {
        self.run.events.get(event).and_then(Event::as_call).is_some_and(|call| call.left_to_client)
    }

    /// Adds a call, or with a key that has been used, gives that call again as it now stands.
    pub(in crate::wire) fn put_call(&mut self, key: Option<&str>, call: &ToolUse<'_>, is_for_client: bool) {
        let known = key.and_then(|key| self.calls.keyed.get(key).copied());
        // A call that needed an approval comes again once it has run.
        let approved = || call.result.as_ref().and(self.calls.waiting.get(call.id)?.1.front().copied());
        let event = match known.or_else(approved) {
            Some(event) => {
                self.set_arguments_at(event, &call.arguments);
                if let Some(known) =
                    self.call_at(event).filter(|known| known.tool != call.tool && !call.tool.is_empty())
                {
                    call.tool.clone_into(&mut known.tool);
                }
                event
            }
            None => self.request(Arc::new(call.to_call())),
        };
        if let Some(key) = key {
            self.calls.keyed.insert(key.to_owned(), event);
        }
        if is_for_client && !call.is_run_by_the_server {
            self.mark_for_client(event);
        }
        if let Some(result) = &call.result {
            self.answer(event, result);
        }
    }

    /// Starts the streamed call with this key, unless it has been started. Its client makes it, unless a result comes.
    pub(in crate::wire) fn open_call(&mut self, key: &str, id: &str, tool: &str) {
        let event = match self.calls.keyed.get(key) {
            Some(event) => *event,
            None => self.request(Arc::new(named(id, tool, Value::Null))),
        };
        self.calls.keyed.insert(key.to_owned(), event);
        self.mark_for_client(event);
    }

    /// Frees a key for another call.
    pub(in crate::wire) fn close_call(&mut self, key: &str) {
        self.calls.keyed.remove(key);
    }

    pub(in crate::wire) fn keyed_call(&mut self, key: &str) -> Option<&mut Call> {
        self.call_at(*self.calls.keyed.get(key)?)
    }

    fn mark_for_client(&mut self, event: usize) {
        let Some(call) = self.call_at(event).filter(|call| call.result.is_none() && call.outcome.is_none())
        else {
            return;
        };
        call.left_to_client = true;
        let is_an_answer = gives_the_answer(&call.tool);
        self.changes.awaits_verdict |= is_an_answer;
        self.changes.requested.push(event);
    }

    pub(in crate::wire) fn append_arguments(&mut self, key: &str, fragment: &str) {
        let Some(&event) = self.calls.keyed.get(key) else { return };
        self.size += fragment.len();
        if self.is_request(event) {
            self.mark_for_client(event);
        }
        match self.call_at(event).map(|call| &mut call.arguments) {
            Some(Value::String(so_far)) => so_far.push_str(fragment),
            Some(arguments) if !fragment.is_empty() => *arguments = fragment.into(),
            _ => {}
        }
    }

    pub(in crate::wire) fn set_arguments(&mut self, key: &str, arguments: &Value) {
        if let Some(&event) = self.calls.keyed.get(key) {
            self.set_arguments_at(event, arguments);
        }
    }

    fn set_arguments_at(&mut self, event: usize, arguments: &Value) {
        let given = json::opened(arguments.clone());
        let Some(call) = self.call_at(event) else { return };
        if !given.is_null() && given != "" && given != call.arguments {
            call.arguments = given;
            self.revision += 1;
        }
    }

    /// If no such call is known, it was requested in an earlier exchange.
    pub(in crate::wire) fn put_result(&mut self, result: &ToolResult<'_>) {
        self.calls.batch += 1;
        let event = match self.call_answered_by(result) {
            Some(event) => event,
            None => self.request(Arc::new(named(result.id, result.tool, Value::Null))),
        };
        self.answer(event, result);
    }

    fn call_answered_by(&mut self, result: &ToolResult<'_>) -> Option<usize> {
        let events = &self.run.events;
        let oldest = |queue: &mut VecDeque<usize>| {
            let is_answered = |event: &mut usize| {
                let call = events.get(*event).and_then(Event::as_call);
                call.is_none_or(|call| call.result.is_some() && call.outcome.is_none())
            };
            while queue.pop_front_if(is_answered).is_some() {}
            queue.front().copied()
        };
        if result.id.is_empty() && result.tool.is_empty() {
            return oldest(&mut self.calls.in_order);
        }
        let waiting = [result.id, result.tool]
            .into_iter()
            .find_map(|name| oldest(&mut self.calls.waiting.get_mut(name)?.1));
        // A stream repeats a result.
        waiting.or_else(|| self.calls.by_id.get(result.id).copied())
    }

    /// Marks a streamed call as waiting for an approval, after which the service runs it.
    pub(in crate::wire) fn await_approval(&mut self, key: &str) {
        self.revision += 1;
        if let Some(call) = self.keyed_call(key).filter(|call| call.result.is_none()) {
            (call.outcome, call.left_to_client) = (Some(Outcome::Pending), false);
        }
    }

    fn answer(&mut self, event: usize, result: &ToolResult<'_>) {
        let mut content = without_blocks(result.content.clone());
        self.revision += 1;
        self.size += json::weight(&content);
        self.take_receipts(&mut content);
        let Some(call) = self.call_at(event) else { return };
        let is_unfinished = result.ending == Ending::Unfinished;
        call.arguments = json::opened(call.arguments.take());
        call.left_to_client = false;
        call.outcome = is_unfinished.then_some(Outcome::Pending);
        let has_returned = !is_unfinished || !content.is_null();
        call.result =
            has_returned.then_some(CallResult { content, flagged: result.ending == Ending::Failed });
    }

    /// Ends every text. An answer that has been given through a tool is complete by now, and becomes one.
    pub(in crate::wire) fn close_all(&mut self) {
        self.close_lanes();
        for event in std::mem::replace(&mut self.calls.searched, self.run.events.len())..self.run.events.len()
        {
            let answer = self.run.events.get(event).and_then(|event| answer_in(event.as_call()?));
            let Some((text, call)) = answer.and_then(|text| Some((text, self.call_at(event)?))) else {
                continue;
            };
            // A tool that is only called `finish` may finish something.
            if call.tool != "finish" {
                call.declared = Some(Action::new("read"));
            }
            self.unshown(|transcript| transcript.assistant(&text));
        }
    }
}

fn named(id: &str, tool: &str, arguments: Value) -> Call {
    Call { id: id.to_owned(), tool: tool.to_owned(), arguments: json::opened(arguments), ..Call::default() }
}
