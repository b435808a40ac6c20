//! A model asks for a held call beside others, and later asks for it again in other words.

use axum::body::Body;
use http::Request;
use serde_json::{Value, json};
use tower::{Layer, ServiceExt, service_fn};
use tower_receipts::{Gate, ReceiptLayer};

use crate::{
    holds::{controller, finance},
    samples::chat_chunk,
    support::*,
};

fn transfer(memo: &str) -> (&'static str, Value) {
    ("send_payment", json!({ "to": "acme", "amount": 5000, "currency": "USD", "memo": memo }))
}

fn freeze() -> (&'static str, Value) {
    ("freeze_card", json!({ "card_id": "card_1" }))
}

async fn turn(gate: &Gate, is_streamed: bool, calls: &[(&str, Value)]) -> Answer {
    let calls = calls.iter().enumerate().map(|(index, (name, arguments))| {
        json!({ "index": index, "id": format!("t{index}"), "function": { "name": name, "arguments": arguments.to_string() } })
    });
    let response = if is_streamed {
        let chunks = calls.map(|call| chat_chunk(0, json!({ "tool_calls": [call] }), Value::Null));
        let chunks = chunks
            .chain([chat_chunk(0, json!({}), "tool_calls".into())])
            .map(|chunk| format!("data: {chunk}\n\n"));
        typed(SSE, chunked(chunks.chain(["data: [DONE]\n\n".to_owned()])))
    } else {
        typed(
            JSON,
            json!({ "choices": [{ "message": { "tool_calls": calls.collect::<Value>() } }] }).to_string(),
        )
    };
    through(&ReceiptLayer::new(gate.clone()), &json!({ "messages": [] }), response).await
}

async fn fetch(gate: &Gate, url: &str) -> Answer {
    let unreached = service_fn(async |_| Ok::<_, std::convert::Infallible>(typed(JSON, "{}")));
    let Ok(response) = ReceiptLayer::new(gate.clone())
        .layer(unreached)
        .oneshot(Request::get(url).body(Body::empty()).unwrap())
        .await;
    Answer::of(response).await
}

#[tokio::test]
async fn only_the_held_call_waits_and_its_approval_releases_it_alone() {
    for (is_streamed, header) in [(false, "x-receipts-hold"), (true, "x-receipts-poll")] {
        let gate = finance().build().unwrap();
        let first = turn(&gate, is_streamed, &[transfer("rent"), freeze()]).await;
        assert!(
            first.text().contains("freeze_card") && !first.text().contains("send_payment"),
            "{}",
            first.text()
        );

        gate.approve(first.header("x-receipts-verdict"), &controller("bo"), "fine").await.unwrap();
        let released = fetch(&gate, first.header(header)).await;
        assert!(
            released.text().contains("send_payment") && !released.text().contains("freeze_card"),
            "{}",
            released.text()
        );
        assert_eq!(fetch(&gate, first.header(header)).await.status, 422);
    }
}

#[tokio::test]
async fn a_message_that_may_announce_the_held_call_does_not_go_ahead_of_it() {
    let email = ("send_email", json!({ "to": "a@example.com", "body": "We have paid you." }));
    let answer = turn(&finance().build().unwrap(), false, &[transfer("rent"), email, freeze()]).await;
    assert!(
        answer.text().contains("freeze_card") && !answer.text().contains("send_email"),
        "{}",
        answer.text()
    );
}

#[tokio::test]
async fn the_user_and_the_model_are_told_what_waits_and_get_no_secret() {
    for is_streamed in [false, true] {
        let waiting = turn(&finance().build().unwrap(), is_streamed, &[transfer("rent")]).await;
        let text = waiting.text();
        assert!(text.contains("Not done yet: send payment") && text.contains("same request again"), "{text}");
        assert!(!text.contains("receipts-hold"));
    }
}

#[tokio::test]
async fn a_reworded_memo_makes_no_new_hold_and_the_approved_words_go_out_once() {
    for is_streamed in [false, true] {
        let gate = finance().build().unwrap();
        let hold =
            turn(&gate, is_streamed, &[transfer("invoice 12")]).await.header("x-receipts-verdict").to_owned();
        assert!(turn(&gate, is_streamed, &[transfer("paying 12")]).await.text().contains(&hold));
        assert!(!turn(&gate, is_streamed, &[transfer("invoice 13")]).await.text().contains(&hold));

        gate.approve(&hold, &controller("bo"), "fine").await.unwrap();
        let approved = turn(&gate, is_streamed, &[transfer("bill 12")]).await;
        assert!(
            approved.text().contains("invoice 12") && !approved.text().contains("bill"),
            "{}",
            approved.text()
        );
        for memo in ["invoice 12", "bill 12"] {
            assert!(!turn(&gate, is_streamed, &[transfer(memo)]).await.text().contains("tool_calls"));
        }
    }
}
