//! What happens to a call, and to the claims that it backed, after its tool has returned.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tower_receipts::{CallGate, Caller, Contradiction, Gate, Outcome, SettleError};

use crate::{packs::calls_of, support::*};

async fn refund_returning(calls: &CallGate, dollars: u32, result: Value) {
    let open = calls.begin("create_refund", &json!({ "amount": dollars, "currency": "USD" })).await.unwrap();
    open.finish(&result).await;
}

fn ann(gate: &Gate) -> CallGate {
    calls_of(gate, Caller::new("ann"))
}

#[tokio::test]
async fn events_in_any_order_and_any_number_end_in_the_same_outcome() {
    use Outcome::{Failed, Pending, Success};
    let orders: [(&[Outcome], bool); 4] = [
        (&[Success, Success, Pending], true),
        (&[Pending, Pending], false),
        (&[Success, Failed, Success], false),
        (&[Failed, Success, Pending, Failed], false),
    ];
    for (events, is_refunded) in orders {
        for early in 0..=events.len() {
            let gate = Gate::builder().build().unwrap();
            for outcome in &events[..early] {
                assert!(matches!(gate.settle_reference("re_1", *outcome).await, Err(SettleError::NotFound)));
            }
            refund_returning(&ann(&gate), 20, json!({ "id": "re_1", "status": "pending" })).await;
            for outcome in &events[early..] {
                gate.settle_reference("re_1", *outcome).await.unwrap();
            }
            assert_eq!(ann(&gate).check(CLAIM).await.is_allowed(), is_refunded, "{events:?}, {early} early");
        }
    }
}

#[tokio::test]
async fn the_provider_overrules_the_tool_whichever_speaks_first() {
    for (status, event) in [("succeeded", Outcome::Failed), ("failed", Outcome::Success)] {
        for is_early in [true, false] {
            let gate = Gate::builder().build().unwrap();
            if is_early {
                gate.settle_reference("re_1", event).await.unwrap_err();
            }
            refund_returning(&ann(&gate), 20, json!({ "id": "re_1", "status": status })).await;
            if !is_early {
                gate.settle_reference("re_1", event).await.unwrap();
            }
            assert_eq!(
                ann(&gate).check(CLAIM).await.is_allowed(),
                event == Outcome::Success,
                "{status} {is_early}"
            );
        }
    }
}

#[tokio::test]
async fn a_reference_that_two_callers_share_settles_neither() {
    let gate = Gate::builder().build().unwrap();
    for caller in ["ann", "bo"] {
        refund_returning(&calls_of(&gate, Caller::new(caller)), 20, json!({ "id": 1 })).await;
    }
    assert!(matches!(gate.settle_reference("1", Outcome::Failed).await, Err(SettleError::Ambiguous)));
}

#[tokio::test]
async fn a_failure_contradicts_the_delivered_claim_of_that_call_alone_and_once() {
    let heard = Arc::<Mutex<Vec<Contradiction>>>::default();
    let log = Arc::clone(&heard);
    let gate =
        Gate::builder().on_contradiction(move |told| log.lock().unwrap().push(told.clone())).build().unwrap();
    let layer = tower_receipts::ReceiptLayer::new(gate.clone())
        .caller(|_| Some(Caller::new("ann")))
        .conversation(|_| Some(tower_receipts::ConversationId::new("c1")));
    for (dollars, id) in [(20, "re_1"), (35, "re_2")] {
        refund_returning(&ann(&gate), dollars, json!({ "id": id })).await;
        let reply = typed("text/plain", format!("I've refunded ${dollars}."));
        assert_eq!(through(&layer, &json!({}), reply).await.status, 200);
    }
    // A draft that was only checked reached nobody.
    assert!(ann(&gate).check("I refunded $20 today.").await.is_allowed());

    assert_eq!(gate.settle_reference("re_1", Outcome::Failed).await.unwrap().len(), 1);
    assert_eq!(gate.settle_reference("re_1", Outcome::Failed).await.unwrap().len(), 0);
    let heard = heard.lock().unwrap();
    let told: Vec<_> = heard.iter().map(|told| (told.caller.as_deref(), told.sentence.as_deref())).collect();
    assert_eq!(told, [(Some("ann"), Some("I've refunded $20"))]);
}

#[tokio::test]
async fn a_settlement_with_no_result_keeps_the_hash_of_the_tools_result() {
    let gate = Gate::builder().build().unwrap();
    let calls = ann(&gate);
    refund_returning(&calls, 20, json!({ "id": "re_1", "status": "pending" })).await;
    let settled = gate.settle_reference("re_1", Outcome::Success).await.unwrap();
    assert_eq!(settled[0].as_json()["output_hash"], calls.receipts()[0].as_json()["output_hash"]);
}
