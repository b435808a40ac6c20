//! A hook that puts a [Rig](https://docs.rs/rig-agent) agent behind the gate.
//!
//! Add a new [`ReceiptHook`] to each run. The hook applies the policy before each tool call, records a receipt
//! afterwards, and checks the model's final reply. If the reply is false, the hook sends the model back with
//! [`Verdict::feedback`](crate::Verdict::feedback), so allow the run enough turns for that.
//!
//! # Example
//!
//! This scripted model claims a refund that it has not made. It is sent back, and then calls the tool.
//!
//! ```
//! use rig_agent::{
//!     AgentBuilder,
//!     core::test_utils::{MockCompletionModel, MockTurn},
//! };
//! use serde_json::json;
//! use tower_receipts::{Gate, rig::ReceiptHook};
//!
//! # struct Refund;
//! # impl rig_agent::tool::Tool for Refund {
//! #     const NAME: &'static str = "create_refund";
//! #     type Args = serde_json::Value;
//! #     type Output = serde_json::Value;
//! #     type Error = std::io::Error;
//! #     fn description(&self) -> String { "Refunds an order.".to_owned() }
//! #     fn parameters(&self) -> serde_json::Value { json!({ "type": "object" }) }
//! #     async fn call(&self, _: &mut rig_agent::tool::ToolContext, _: Self::Args) -> Result<Self::Output, Self::Error> {
//! #         Ok(json!({ "id": "re_1", "status": "succeeded" }))
//! #     }
//! # }
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let model = MockCompletionModel::from_turns([
//!     MockTurn::text("I've refunded $20."),
//!     MockTurn::tool_call("call_1", "create_refund", json!({ "order_id": "1041", "amount": 20 })),
//!     MockTurn::text("I've refunded $20."),
//! ]);
//! let agent = AgentBuilder::new(model).tool(Refund).build();
//!
//! let calls = Gate::builder().build()?.calls();
//! agent.prompt("Refund order 1041.").add_hook(ReceiptHook::new(calls.clone())).max_turns(6).await?;
//! assert_eq!(calls.receipts().len(), 1);
//! # Ok(())
//! # }
//! ```

use std::{
    collections::HashMap,
    sync::{
        Mutex,
        atomic::{AtomicU8, Ordering},
    },
};

use rig_agent::{
    agent::hook::{
        AgentHook, DispatchAction, DispatchEvent, HookContext, ModelTurnAction, ModelTurnFinished,
        OutcomeAction, OutcomeEvent, RunStart, RunStartAction,
    },
    core::{completion::AssistantContent, effect::EffectId},
};
use serde_json::Value;

use crate::{
    gate::{CallGate, DraftReview, OpenCall},
    types::{json, lock},
};

/// Applies the policy to each tool call of one run, and sends a false reply back to the model.
///
/// A call that is denied or held is skipped, and the model is told why. If the model does not correct its reply, or a
/// rule hides part of it, the run is stopped with the text that may be sent as its reason. The deltas of a streamed run
/// go out before their reply is judged, so send those through the [layer](crate::ReceiptLayer).
#[derive(Debug)]
pub struct ReceiptHook {
    calls: CallGate,
    running: Mutex<HashMap<EffectId, OpenCall>>,
    rejected_drafts: AtomicU8,
}

impl ReceiptHook {
    /// A hook for one run. Set the caller and the conversation on `calls` first.
    pub fn new(calls: CallGate) -> Self {
        Self { calls, running: Mutex::default(), rejected_drafts: AtomicU8::new(0) }
    }
}

impl AgentHook for ReceiptHook {
    async fn on_run_start(&self, _: &HookContext, event: RunStart<'_>) -> RunStartAction {
        let prompt = serde_json::to_value(event.prompt).unwrap_or_default();
        let mut texts = Vec::new();
        json::walk(&prompt, "", &mut |name, value| {
            if name == "text" {
                texts.extend(value.as_str());
            }
        });
        self.calls.suggest_prompt(texts.join("\n"));
        RunStartAction::Continue
    }

    async fn on_dispatch(&self, _: &HookContext, event: DispatchEvent<'_>) -> DispatchAction {
        let Some((tool, text)) = event.tool_name().zip(event.tool_args()) else {
            return DispatchAction::proceed();
        };
        let asked: Value = text.parse().unwrap_or_else(|_| text.into());
        let held = self.calls.held_arguments(tool, &asked).await;
        match self.calls.begin(tool, held.as_ref().unwrap_or(&asked)).await {
            Ok(open) => {
                lock(&self.running).insert(event.id, open);
                held.map_or_else(DispatchAction::proceed, |held| {
                    DispatchAction::rewrite_tool_args(event.kind, held)
                })
            }
            Err(stopped) => DispatchAction::skip(stopped.for_the_model()),
        }
    }

    async fn on_outcome(&self, _: &HookContext, event: OutcomeEvent<'_>) -> OutcomeAction {
        let Some(open) = lock(&self.running).remove(&event.id) else { return OutcomeAction::proceed() };
        // With no result to read, nobody knows whether the tool ran.
        let Some(result) = event.tool_result() else { return OutcomeAction::proceed() };
        let output = result.output();
        let finished = match output.as_json() {
            _ if !result.is_success() => open.fail(&output.render()).await,
            Some(value) => open.finish(value).await,
            None => open.finish(&output.render()).await,
        };
        match finished.for_model {
            Ok(_) if !finished.is_redacted => OutcomeAction::proceed(),
            Ok(shown) => OutcomeAction::rewrite_tool_result(&event, json::as_text(&shown)),
            Err(withheld) => OutcomeAction::rewrite_tool_result(&event, withheld.to_string()),
        }
    }

    async fn on_model_turn_finished(&self, _: &HookContext, event: ModelTurnFinished<'_>) -> ModelTurnAction {
        let mut draft = String::new();
        for content in event.content {
            match content {
                // The run goes on, and this text is not its reply.
                AssistantContent::ToolCall(_) => return ModelTurnAction::Continue,
                AssistantContent::Text(text) => draft += &text.text,
                _ => {}
            }
        }
        match self.calls.review_draft(&draft, self.rejected_drafts.load(Ordering::Relaxed)).await {
            DraftReview::Send(text) if text == draft => ModelTurnAction::Continue,
            DraftReview::Send(text) | DraftReview::GiveUp(text) => ModelTurnAction::stop(text),
            DraftReview::Retry(feedback) => {
                self.rejected_drafts.fetch_add(1, Ordering::Relaxed);
                ModelTurnAction::retry_with_feedback(feedback)
            }
        }
    }
}
