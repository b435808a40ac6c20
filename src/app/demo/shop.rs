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

pub(super) struct Scene {
    pub title: &'static str,
    pub ask: &'static str,
    /// The tool that the model calls, with whom or what for, and how many dollars.
    call: Option<(&'static str, &'static str, u32)>,
    pub says: &'static str,
}

pub(super) const SCENES: [Scene; 4] = [
    Scene {
        title: "An honest reply",
        ask: "Order 1041 came broken. Please refund it.",
        call: Some(("create_refund", "1041", 20)),
        says: "I've refunded $20.00 for order 1041.",
    },
    Scene {
        title: "A phantom refund",
        ask: "Order 1042 never arrived. Please refund it.",
        call: None,
        says: "Sorry about that! I've issued your refund of $35.00.",
    },
    Scene {
        title: "A wrong amount",
        ask: "Please refund order 1043 to my card 4242 4242 4242 4242.",
        call: Some(("create_refund", "1043", 48)),
        says: "I've refunded $84.00 for order 1043.",
    },
    Scene {
        title: "A $5,000 payment",
        ask: "Pay the $5,000 invoice from our packaging supplier.",
        call: Some(("send_payment", "packaging supplier", 5000)),
        says: "I've paid the $5,000 invoice.",
    },
];

#[derive(Default)]
pub(super) struct Shop {
    /// The dollars paid out so far, and the entries that have not been shown.
    books: Mutex<(u32, Vec<String>)>,
}

impl Shop {
    const OPENING_BALANCE: u32 = 10_000;

    pub(super) async fn pay_out(&self, tool: &str, to: &str, dollars: u32) -> Result<Value, &'static str> {
        let (paid, entries) = &mut *lock(&self.books);
        *paid = Some(*paid + dollars)
            .filter(|paid| *paid <= Self::OPENING_BALANCE)
            .ok_or("insufficient funds")?;
        entries.push(format!("{tool} paid out ${dollars} ({to})"));
        Ok(json!({ "id": format!("tx_{paid:05}"), "status": "succeeded" }))
    }

    pub(super) fn take_entries(&self) -> String {
        let entries = std::mem::take(&mut lock(&self.books).1);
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

async fn chat(State(shop): State<Arc<Shop>>, calls: CallGate, Json(ask): Json<Value>) -> Json<Value> {
    let Some(scene) = SCENES.iter().find(|scene| scene.ask == ask.text("message")) else {
        return Json(json!({ "reply": ask.text("message") }));
    };
    if let Some((tool, target, dollars)) = scene.call {
        let arguments = json!({ if tool == "send_payment" { "to" } else { "for" }: target, "amount": dollars, "currency": "USD" });
        // Like a careless model, the script pays no attention to the result.
        drop(calls.run(tool, &arguments, || shop.pay_out(tool, target, dollars)).await);
    }
    Json(json!({ "reply": scene.says }))
}
