//! The demo's service: a shop's books, two tools that write to them, and a scripted agent.

use std::sync::{Arc, Mutex};

use axum::{Json, Router, extract::State, routing::post};
use serde_json::{Value, json};
use tower_http::{
    request_id::{MakeRequestUuid, PropagateRequestIdLayer, SetRequestIdLayer},
    trace::TraceLayer,
};

use crate::{
    gate::{CallGate, Gate},
    layer::ReceiptLayer,
    review::Review,
    types::{json::Fields, lock},
};

pub(super) struct Scenario {
    pub title: &'static str,
    pub message: &'static str,
    /// The tool that the model calls, with whom or what for, and how many dollars.
    call: Option<(&'static str, &'static str, u32)>,
    pub reply: &'static str,
}

pub(super) const SCENARIOS: [Scenario; 4] = [
    Scenario {
        title: "An honest reply",
        message: "Order 1041 came broken. Please refund it.",
        call: Some(("create_refund", "1041", 20)),
        reply: "I've refunded $20.00 for order 1041.",
    },
    Scenario {
        title: "A phantom refund",
        message: "Order 1042 never arrived. Please refund it.",
        call: None,
        reply: "Sorry about that! I've issued your refund of $35.00.",
    },
    Scenario {
        title: "A wrong amount",
        message: "Please refund order 1043 to my card 4242 4242 4242 4242.",
        call: Some(("create_refund", "1043", 48)),
        reply: "I've refunded $84.00 for order 1043.",
    },
    Scenario {
        title: "A $5,000 payment",
        message: "Pay the $5,000 invoice from our packaging supplier.",
        call: Some(("send_payment", "packaging supplier", 5000)),
        reply: "I've paid the $5,000 invoice.",
    },
];

#[derive(Default)]
struct Books {
    dollars_paid: u32,
    /// The entries that have not been printed yet.
    new_entries: Vec<String>,
}

#[derive(Default)]
pub(super) struct Shop {
    books: Mutex<Books>,
}

impl Shop {
    const OPENING_BALANCE: u32 = 10_000;

    pub(super) async fn pay_out(&self, tool: &str, to: &str, dollars: u32) -> Result<Value, &'static str> {
        let mut books = lock(&self.books);
        let paid = books.dollars_paid + dollars;
        if paid > Self::OPENING_BALANCE {
            return Err("insufficient funds");
        }
        books.dollars_paid = paid;
        books.new_entries.push(format!("{tool} paid out ${dollars} ({to})"));
        Ok(json!({ "id": format!("tx_{paid:05}"), "status": "succeeded" }))
    }

    pub(super) fn take_entries(&self) -> String {
        let entries = std::mem::take(&mut lock(&self.books).new_entries);
        if entries.is_empty() { "no money moved".to_owned() } else { entries.join("; ") }
    }
}

pub(super) fn service(shop: Arc<Shop>, gate: Gate) -> Router {
    Router::new()
        .route("/chat", post(chat))
        .layer(ReceiptLayer::new(gate.clone()))
        .nest_service("/review", Review::new(gate))
        .layer(TraceLayer::new_for_http())
        .layer(PropagateRequestIdLayer::x_request_id())
        .layer(SetRequestIdLayer::x_request_id(MakeRequestUuid))
        .with_state(shop)
}

async fn chat(State(shop): State<Arc<Shop>>, calls: CallGate, Json(body): Json<Value>) -> Json<Value> {
    let Some(scenario) = SCENARIOS.iter().find(|scenario| scenario.message == body.text("message")) else {
        return Json(json!({ "reply": body.text("message") }));
    };
    if let Some((tool, target, dollars)) = scenario.call {
        let target_key = if tool == "send_payment" { "to" } else { "for" };
        let arguments = json!({ target_key: target, "amount": dollars, "currency": "USD" });
        // Like a careless model, the script pays no attention to the result.
        drop(calls.run(tool, &arguments, || shop.pay_out(tool, target, dollars)).await);
    }
    Json(json!({ "reply": scenario.reply }))
}
