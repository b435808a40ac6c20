//! The gate keeps what it has read of a long conversation. That must never show in a verdict.

use proptest::prelude::*;
use serde_json::{Value, json};
use tower_receipts::Gate;

use crate::support::*;

const REPLIES: [&str; 3] = ["I've refunded $20 for order A-1.", "Order A-1 has been delivered.", "Done!"];

/// The messages of one step of a conversation.
fn step(place: usize, sort: u8) -> Vec<Value> {
    let call = |tool: &str, arguments: Value, result: Value| {
        let function = json!({ "name": tool, "arguments": arguments.to_string() });
        vec![
            json!({ "role": "assistant", "tool_calls": [{ "id": place.to_string(), "function": function }] }),
            json!({ "role": "tool", "tool_call_id": place.to_string(), "content": result.to_string() }),
        ]
    };
    let refund = |amount: u32, status: &str| {
        call("create_refund", json!({ "order_id": "A-1", "amount": amount }), json!({ "status": status }))
    };
    match sort {
        0 => vec![json!({ "role": "user", "content": "Refund $20 for order A-1." })],
        1 => vec![
            json!({ "role": "user", "content": [{ "type": "text", "text": "Yes", "cache_control": {} }] }),
        ],
        2 => vec![json!({ "role": "user", "content": "" })],
        3 => vec![json!({ "role": "assistant", "content": "Shall I refund it?" })],
        4 => refund(20, "succeeded"),
        5 => refund(2000, "succeeded"),
        6 => refund(20, "failed"),
        _ => call("get_order", json!({ "order_id": "A-1" }), json!({ "id": "A-1", "status": "cancelled" })),
    }
}

/// The verdict on `reply`, without its id.
async fn verdict(gate: &Watched, steps: &[u8], reply: &str) -> Value {
    let instructions = json!({ "role": "system", "content": "Be brief. ".repeat(500) });
    let steps = steps.iter().enumerate().flat_map(|(place, sort)| step(place, *sort));
    let messages: Value = [instructions].into_iter().chain(steps).collect();
    let request = json!({ "messages": messages, "tools": [{ "name": "create_refund" }] });
    through(&gate.layer(), &request, typed(JSON, json!({ "reply": reply }).to_string())).await;
    let verdict = gate.verdicts().await.pop().unwrap();
    json!([verdict.decision, verdict.findings, verdict.claims])
}

#[tokio::test]
async fn a_result_that_the_client_changes_is_read_again() {
    let gate = Watched::new(Gate::builder());
    assert_eq!(verdict(&gate, &[0, 4], REPLIES[0]).await[0], "allow");
    assert_eq!(verdict(&gate, &[0, 6], REPLIES[0]).await[0], "reject");
    assert_eq!(verdict(&gate, &[0, 6, 4], REPLIES[0]).await[0], "allow");
}

proptest! {
    #![proptest_config(seeded(30))]
    #[test]
    fn a_turn_gets_the_verdict_that_a_new_gate_would_give(
        turns in prop::collection::vec((prop::collection::vec(0..8_u8, 0..4), 0..4_usize, 0..REPLIES.len()), 2..8),
    ) {
        block_on(async {
            let gate = Watched::new(Gate::builder());
            let mut steps = Vec::new();
            for (added, taken_back, reply) in turns {
                steps.truncate(steps.len().saturating_sub(taken_back / 3));
                steps.extend(added);
                let expected = verdict(&Watched::new(Gate::builder()), &steps, REPLIES[reply]).await;
                assert_eq!(verdict(&gate, &steps, REPLIES[reply]).await, expected, "{steps:?}");
            }
        });
    }
}
