//! A Rig agent whose scripted model claims a refund without making it, and is sent back to make it.

use rig_agent::{
    AgentBuilder,
    core::test_utils::{MockCompletionModel, MockTurn},
    tool::{Tool, ToolContext},
};
use serde_json::{Value, json};
use tower_receipts::{Gate, rig::ReceiptHook};

struct Refund;

impl Tool for Refund {
    const NAME: &'static str = "create_refund";
    type Args = Value;
    type Output = Value;
    type Error = std::io::Error;

    fn description(&self) -> String {
        "Refunds an order.".to_owned()
    }

    fn parameters(&self) -> Value {
        json!({ "type": "object" })
    }

    async fn call(&self, _: &mut ToolContext, arguments: Value) -> Result<Value, Self::Error> {
        println!("refunding {arguments}");
        Ok(json!({ "id": "re_1", "status": "succeeded" }))
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let model = MockCompletionModel::from_turns([
        MockTurn::text("I've refunded $20."),
        MockTurn::tool_call("call_1", "create_refund", json!({ "order_id": "1041", "amount": 20 })),
        MockTurn::text("I've refunded $20."),
    ]);
    let agent = AgentBuilder::new(model).tool(Refund).build();

    let calls = Gate::builder().build()?.calls();
    let reply =
        agent.prompt("Refund order 1041.").add_hook(ReceiptHook::new(calls.clone())).max_turns(6).await?;

    println!("{}", reply.output());
    assert_eq!(calls.receipts().len(), 1, "the first reply had no refund behind it");
    Ok(())
}
