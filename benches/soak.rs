//! Whether memory levels off over a million requests, each in a new conversation. It needs Linux.

mod support;

use std::{convert::Infallible, error::Error, future::ready};

use http::{Request, Response};
use serde_json::json;
use tower::{Layer, ServiceExt, service_fn};
use tower_receipts::{CallGate, Caller, ConversationId, Gate, Packet, ReceiptLayer};

const REQUESTS: u32 = 1_000_000;
/// The default `memory_bytes`.
const MEMORY_MIB: f64 = 64.0;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let gate = Gate::builder().sink(|_: &Packet| {}).build()?;
    let agent = ReceiptLayer::new(gate.clone()).layer(service_fn(|request: Request<_>| async move {
        let (calls, order) = (
            request.extensions().get::<CallGate>().ok_or("no gate")?.clone(),
            request.uri().path().to_owned(),
        );
        // One in ten is a false claim, which leaves a packet.
        if !order.ends_with('0') {
            let refund = || ready(Ok::<_, Infallible>(json!({ "status": "succeeded" })));
            calls
                .run("create_refund", &json!({ "order": order, "amount": 20 }), refund)
                .await
                .map_err(|_| "refused")?;
        }
        Ok::<_, &str>(Response::new("I've refunded $20.".to_owned()))
    }));
    let mut rejected = 0;
    for number in 1..=REQUESTS {
        let request = Request::post(format!("/{number}"))
            .header("idempotency-key", number)
            .extension(Caller::new(format!("user-{}", number % 50_000)))
            .extension(ConversationId::new(number.to_string()));
        rejected += u32::from(agent.clone().oneshot(request.body(String::new())?).await?.status() == 422);
        if number % (REQUESTS / 10) == 0 {
            gate.flush().await;
            let resident = support::mebibytes(std::process::id(), "VmRSS").ok_or("no /proc")?;
            println!(
                "{number:>9} requests, {rejected:>6} rejected: {resident:.0} MiB, {:.2} times `memory_bytes`",
                resident / MEMORY_MIB
            );
        }
    }
    Ok(())
}
