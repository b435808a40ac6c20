//! Call gates that the binary drives itself: for MCP, and for a pack's tests.

use std::sync::Arc;

use super::{CallGate, Gate, Mode};
use crate::{
    store::Scope,
    types::{Event, Identity, Run, ToolDefinition, Verdict},
};

impl Gate {
    /// A call gate that keeps its verdicts. `channel` stands in for a conversation that is not fully named.
    pub(crate) fn watched_calls(&self, mode: Mode, identity: Identity, channel: Option<&str>) -> CallGate {
        let calls = CallGate::new(self, mode, String::new());
        let private_scope = channel.map(|channel| Scope {
            caller: identity.caller_id().unwrap_or_default().to_owned(),
            conversation: format!("{channel}/{}", identity.conversation_id().unwrap_or_default()),
        });
        let mut state = calls.0.state();
        (state.identity, state.private_scope, state.rulings) = (identity, private_scope, Some(Vec::new()));
        drop(state);
        calls
    }
}

impl CallGate {
    /// The same request in another mode.
    pub(crate) fn continued(self, mode: Mode) -> Self {
        let state = self.0.state();
        let calls = self.0.gate.watched_calls(mode, state.identity.clone(), None);
        calls.0.state().calls.clone_from(&state.calls);
        calls
    }

    /// Says which tools the agent has, where no request lists them.
    pub(crate) fn set_tools(&self, tools: Vec<Arc<ToolDefinition>>) {
        let mut state = self.0.state();
        Arc::make_mut(state.history.get_or_insert_default()).tools = tools;
    }

    /// Takes the verdicts on calls and results so far. A call that no rule mentions has none.
    pub(crate) fn take_rulings(&self) -> Vec<Verdict> {
        self.0.state().rulings.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// The undisclosed verdict on a reply, and the reply as it would go out.
    pub(crate) async fn rehearse(&self, reply: &str) -> (Verdict, String) {
        let response = Run { events: vec![Event::Assistant(reply.to_owned())], ..Run::default() };
        let judged = self.0.judge(self.0.gate.new_id("vrd"), response, None).await;
        (
            judged.verdict,
            judged.hiding.map_or_else(|| reply.to_owned(), |hiding| hiding.redact(reply).into_owned()),
        )
    }
}
