//! A $20 refund goes through. A $5,000 payment is held, survives a restart, and runs once when it is approved.
//!
//! ```text
//! cargo run --example finance
//! ```

use std::{convert::Infallible, error::Error, path::Path};

use serde_json::{Value, json};
use tower_receipts::{
    ApprovedCall, CallError, CallGate, Caller, ConfigError, ConversationId, Gate, Pack, Reviewer,
};

async fn bank(tool: &str, arguments: &Value) -> Result<Value, Infallible> {
    println!("  (the bank runs {tool} with {arguments})");
    Ok(json!({ "id": "tx_1", "status": "succeeded" }))
}

fn start(store: &Path) -> Result<Gate, ConfigError> {
    Gate::builder().pack(Pack::finance()).sqlite(store).build()
}

/// In a service, the `CallGate` is an extractor and the `Caller` comes from your authentication.
fn turn(gate: &Gate) -> CallGate {
    let calls = gate.calls();
    calls.set_caller(Caller::new("support-agent-4"));
    calls.set_conversation(ConversationId::new("chat-17"));
    calls
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let store = folder.path().join("receipts.db");
    let gate = start(&store)?;

    println!("The model refunds $20.");
    let refund = json!({ "order_id": "1041", "amount": 20, "currency": "USD" });
    turn(&gate).run("create_refund", &refund, || bank("create_refund", &refund)).await?;

    println!("The model pays $5,000.");
    let payment = json!({ "to": "packaging supplier", "amount": 5000, "currency": "USD" });
    let Err(CallError::Held(hold)) =
        turn(&gate).run("send_payment", &payment, || bank("send_payment", &payment)).await
    else {
        return Err("it should have been held".into());
    };
    println!(
        "  It is held. Saying \"I've paid\" now: {}",
        turn(&gate).check("I've paid $5,000.").await.decision.as_str()
    );

    println!("The service restarts, and someone in finance approves.");
    gate.flush().await;
    let gate = start(&store)?;
    // People do this on the `Review` pages, or with `receipts review approve`.
    gate.approve(&hold.id, &Reviewer::new("controller").role("finance"), "It matches the order.").await?;

    // A service runs these two lines in a loop, on a task of their own.
    let approved = gate.approvals().next().await;
    gate.resume(&approved.id, async |call: ApprovedCall| bank(&call.tool, &call.arguments).await).await?;
    println!(
        "  Saying \"I've paid\" now: {}",
        turn(&gate).check("I've paid $5,000.").await.decision.as_str()
    );

    println!("The model tries the payment again.");
    if let Err(error) = turn(&gate).run("send_payment", &payment, || bank("send_payment", &payment)).await {
        println!("  It is told: {error}");
    }
    gate.flush().await;
    Ok(())
}
