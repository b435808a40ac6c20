//! Checks a draft, and gives the model one more try with the verdict's feedback. It needs no server.
//!
//! ```text
//! cargo run --example retry
//! ```

use std::error::Error;

use serde_json::{Value, json};
use tower_receipts::Gate;

/// Stands in for a model that overlooks a failed call until it is told.
async fn model(feedback: Option<&str>) -> &'static str {
    match feedback {
        None => "I've cancelled your subscription and refunded $30.",
        Some(_) => "I've cancelled your subscription. The $30 refund failed, so please contact your bank.",
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let calls = Gate::builder().build()?.calls();
    let cancel = || async { Ok::<_, &str>(json!({ "status": "cancelled" })) };
    calls.run("cancel_subscription", &json!({ "id": "sub_12" }), cancel).await?;
    let refund = || async { Err::<Value, _>("the card is closed") };
    if let Err(error) = calls.run("create_refund", &json!({ "amount": 30 }), refund).await {
        println!("create_refund: {error}\n");
    }

    let mut reply = model(None).await;
    let mut verdict = calls.check(reply).await;
    if !verdict.is_allowed() {
        println!("First draft: {reply}\n\n{}\n", verdict.feedback());
        reply = model(Some(&verdict.feedback())).await;
        verdict = calls.check(reply).await;
    }
    println!("Reply ({}): {reply}", verdict.decision.as_str());
    Ok(())
}
