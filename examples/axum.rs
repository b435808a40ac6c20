//! An axum service whose agent forgets to call its tool for odd order numbers.
//!
//! ```text
//! cargo run --example axum
//! curl -i localhost:3000/chat --json '{"order": 1042}'   # 200
//! curl -i localhost:3000/chat --json '{"order": 1043}'   # 422
//! ```

use std::error::Error;

use axum::{Json, Router, routing::post};
use serde::Deserialize;
use serde_json::{Value, json};
use tower_receipts::{CallGate, Gate, Pack, Packet, ReceiptLayer};

#[derive(Deserialize)]
struct Ask {
    order: u32,
}

async fn create_refund(arguments: &Value) -> Result<Value, std::io::Error> {
    Ok(json!({ "id": "re_71", "status": "succeeded", "amount": arguments.get("amount") }))
}

async fn chat(calls: CallGate, Json(ask): Json<Ask>) -> Json<Value> {
    if ask.order.is_multiple_of(2) {
        let arguments = json!({ "order": ask.order, "amount": 20, "currency": "USD" });
        if let Err(error) = calls.run("create_refund", &arguments, || create_refund(&arguments)).await {
            return Json(json!({ "reply": format!("Sorry, I could not refund that: {error}.") }));
        }
    }
    Json(json!({ "reply": format!("I've refunded $20 for order {}.", ask.order) }))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let gate = Gate::builder()
        .pack(Pack::finance())
        // A real service names a store, as `finance.rs` does, so that its limits outlast a restart.
        .memory()
        .sink(|packet: &Packet| println!("{}", packet.to_markdown()))
        .build()?;
    let app = Router::new().route("/chat", post(chat)).layer(ReceiptLayer::new(gate));

    let listener =
        tokio::net::TcpListener::bind(std::env::args().nth(1).as_deref().unwrap_or("127.0.0.1:3000")).await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}
