//! An actix-web service that declares what its tool does, and remembers it across turns.
//!
//! ```text
//! cargo run --example actix --features actix
//! curl -i localhost:3000/chat/c1 --json '{"message": "Did you refund me?"}'   # 422
//! curl -i localhost:3000/chat/c1 --json '{"message": "Refund me, please."}'   # 200
//! curl -i localhost:3000/chat/c1 --json '{"message": "Did you refund me?"}'   # 200
//! ```

use std::error::Error;

use actix_web::{App, HttpServer, error::ErrorBadRequest, post, web};
use serde::Deserialize;
use serde_json::{Value, json};
use tower_receipts::{Action, CallGate, Caller, ConversationId, Gate, Money, Tool, actix::ReceiptMiddleware};

#[derive(Deserialize)]
struct Ask {
    message: String,
}

#[post("/chat/{conversation}")]
async fn chat(
    calls: CallGate,
    conversation: web::Path<String>,
    ask: web::Json<Ask>,
) -> actix_web::Result<web::Json<Value>> {
    calls.set_conversation(ConversationId::new(conversation.into_inner()));
    if !ask.message.ends_with('?') {
        let refund = Action::new("refund").amount(Money::from_minor(2_000, "USD").map_err(ErrorBadRequest)?);
        let ledger = || async { Ok::<_, std::io::Error>(json!({ "entry": 8812 })) };
        calls
            .run(Tool::new("ledger_op_7").action(refund), &json!({ "cents": 2_000 }), ledger)
            .await
            .map_err(ErrorBadRequest)?;
    }
    Ok(web::Json(json!({ "reply": "Yes, I refunded $20." })))
}

#[actix_web::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let gate = Gate::builder().build()?;
    // A real service takes the caller from its authentication.
    let receipts = ReceiptMiddleware::new(gate).caller(|_| Some(Caller::new("customer-1")));
    let server = HttpServer::new(move || App::new().service(chat).wrap(receipts.clone()));
    let server = server.bind(std::env::args().nth(1).as_deref().unwrap_or("127.0.0.1:3000"))?;
    server.addrs().iter().for_each(|address| println!("listening on http://{address}"));
    Ok(server.run().await?)
}
