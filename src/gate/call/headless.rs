//! Call gates that the binary drives itself: for MCP, the decision API, hooks and a pack's tests.

use std::{sync::Arc, time::Duration};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    detached::{Report, Reported},
    error::CallError,
    gate::CallGate,
    open::OpenCall,
    reply::Answered,
    tool::Tool,
};
use crate::{
    gate::{
        context::{Context, GatedCall},
        enforcement::Mode,
        hold::Holds,
        interim,
        reply::{Decoded, KeepForApproval},
    },
    store::{Deadline, Record, StoreResult},
    types::{Run, ToolDefinition, Verdict},
    wire::{Decoder, Framing},
};

impl CallGate {
    /// The same request in another mode.
    pub(crate) fn continued(self, mode: Mode) -> Self {
        let context = Context::new(&self.0.services, mode, String::new(), self.0.origin.clone());
        let identity = self.0.identity.get();
        context.identity.set(identity.caller, identity.conversation);
        self.0.calls.all().into_iter().for_each(|gated| context.calls.put(gated));
        context.calls.take_verdicts();
        Self(context)
    }

    /// Says which tools the agent has, where no request lists them.
    pub(crate) fn set_tools(&self, tools: Vec<Arc<ToolDefinition>>) {
        self.0.history.set(Run { tools, ..Default::default() });
    }

    /// Takes the verdicts on calls and results so far. A result that no rule mentions has none.
    pub(crate) fn take_verdicts(&self) -> Vec<Verdict> {
        self.0.calls.take_verdicts()
    }

    /// The undisclosed verdict on a reply, and the reply as it would go out.
    pub(crate) async fn rehearse(&self, reply: &str) -> (Verdict, String) {
        (self.assess(reply).await.into_verdict(), self.redact(reply).await)
    }

    /// Judges and records a reply. One that is escalated is held.
    pub(crate) async fn answer_text(&self, reply: &str) -> Answered {
        self.answer_decoded(Decoded::of_text(&self.0, reply)).await
    }

    /// The same for a model's whole response, which may ask for calls.
    pub(crate) async fn answer_response(&self, response: Value) -> Answered {
        let mut decoder = Decoder::new(&self.0.services.formats, Framing::Unknown);
        decoder.read_document(response);
        let format = decoder.format_name();
        let run = decoder.transcript.into_run();
        self.answer_decoded(Decoded { format, run, ..Decoded::of_text(&self.0, "") }).await
    }

    async fn answer_decoded(&self, decoded: Decoded) -> Answered {
        let assess = async { decoded.assess().await.mentioning_held_calls().await };
        self.answer(assess, KeepForApproval::Transcript).await
    }

    /// Takes the conversation from a model request. Its tool results count as reported, since a client may have sent them.
    pub(crate) fn set_request(&self, request: &Value) {
        self.0.history.set(self.0.services.formats.history(request, Some(self.0.history.threads.clone())));
    }

    /// The calls of the conversation that the store has.
    pub(crate) async fn stored_calls(&self) -> Vec<Arc<Record>> {
        self.0.past(&mut Deadline::default()).await.records
    }

    /// Takes up the turn that began with `prompt`, when the store had this many calls.
    pub(crate) async fn resume_turn(&self, prompt: String, calls_before: usize) {
        for record in self.stored_calls().await.iter().skip(calls_before) {
            self.0
                .calls
                .put(GatedCall { call: Arc::clone(&record.call), receipt: Some(record.receipt.clone()) });
        }
        self.suggest_prompt(prompt);
    }

    /// Records a call that ran without the gate's leave, as when the person at the terminal allowed it.
    pub(crate) async fn record_unasked(
        &self,
        tool: Tool,
        arguments: &Value,
        report: &Report,
    ) -> Result<Reported, CallError> {
        Ok(self.begin_unasked(tool, arguments).await?.report(report).await)
    }

    /// Opens a call that has run already, so that no rule can stop it.
    pub(crate) async fn begin_unasked(&self, tool: Tool, arguments: &Value) -> Result<OpenCall, CallError> {
        let call = tool.clone().call(String::new(), arguments.clone());
        let mut open = self.clone().continued(Mode::Shadow).begin(tool, arguments).await?;
        // It must not run again when its hold is approved, and the rules on its result still apply.
        drop(Holds(&self.0.services).withdraw(&self.0.key_of(&call, None), open.id()).await);
        open.started.context = Arc::clone(&self.0);
        Ok(open)
    }

    /// Opens again the call that was saved under `name`, perhaps by another process.
    pub(crate) async fn reopen(&self, name: &str) -> StoreResult<Option<OpenCall>> {
        super::detached::reopen_saved(&self.0, name).await
    }

    /// Keeps a value for a later request.
    pub(crate) async fn save_note<T: Serialize>(
        &self,
        name: &str,
        value: &T,
        lifetime: Duration,
    ) -> StoreResult<()> {
        interim::save(&self.0, name, value, lifetime, None).await.map(drop)
    }

    pub(crate) async fn load_note<T: DeserializeOwned>(&self, name: &str) -> StoreResult<Option<T>> {
        Ok(interim::load(&self.0.services, name).await?.map(|(value, _)| value))
    }

    /// Records how the call that was detached under `name` ended.
    pub(crate) async fn report(
        &self,
        name: &str,
        report: &Report,
    ) -> Result<Reported, super::detached::ReportError> {
        let Context { services, enforcement, origin, .. } = &*self.0;
        super::detached::report(services, (enforcement.mode(), origin.clone()), name, report).await
    }
}
