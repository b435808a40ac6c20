//! Receipts: how they are made, carried, settled and refused.

use std::{
    convert::Infallible,
    time::{Duration, SystemTime},
};

use futures_util::FutureExt;
use serde_json::{Value, json};
use tower_receipts::{
    Action, CallError, CallGate, Caller, Code, ConversationId, Gate, GateBuilder, Key, Keyring, Money,
    Outcome, Pack, SettleError, Tool,
};

use crate::support::*;

fn turn(gate: &Gate, caller: &str) -> CallGate {
    let calls = gate.calls();
    calls.set_caller(Caller::new(caller));
    calls.set_conversation(ConversationId::new("c1"));
    calls
}

fn keyed_at(hour: u64) -> GateBuilder {
    let keys = Keyring::new().key(Key::ed25519("k1", &[7; 32]));
    Gate::builder()
        .keys(keys)
        .trust_reported(false)
        .clock(move || SystemTime::UNIX_EPOCH + Duration::from_secs(hour * 3600))
}

#[tokio::test]
async fn a_receipt_is_minted_however_the_call_ends_and_fits_the_v1_schema() {
    let calls = turn(&keyed_at(1).build().unwrap(), "ann");
    refund(&calls, 20).await;
    let failed =
        calls.run("send_email", &json!({}), || async { Err::<(), _>("no such user ann@example.com") }).await;
    assert!(matches!(failed, Err(CallError::Tool("no such user ann@example.com"))));
    calls
        .run("send_email", &json!({}), || async { Ok::<_, Infallible>(json!({ "ok": false })) })
        .await
        .unwrap();
    assert!(
        calls.run("pay", &u128::MAX, std::future::pending::<Result<(), Infallible>>).now_or_never().is_none()
    );
    let spawned = calls.clone();
    let crash = async move {
        spawned
            .run("pay", &(), async || -> Result<(), Infallible> { std::panic::resume_unwind(Box::new(())) })
            .await
            .is_ok()
    };
    assert!(tokio::spawn(crash).await.is_err());

    let receipts = calls.receipts();
    let outcomes: Vec<_> = receipts.iter().map(|receipt| receipt.outcome().as_str()).collect();
    assert_eq!(outcomes, ["success", "failed", "failed", "unknown", "unknown"]);
    assert_eq!(receipts[1].as_json()["error_message"], "no such user [REDACTED:email]");
    assert_eq!(receipts[0].as_json()["timestamp"], "1970-01-01T01:00:00Z");
    let hash = json!({ "type": "string", "pattern": "^sha256:[a-f0-9]{64}$" });
    let schema = json!({
        "additionalProperties": false,
        "required": ["action_id", "tool_name", "timestamp", "status", "input_hash", "output_hash"],
        "properties": {
            "action_id": { "pattern": "^[a-zA-Z0-9_-]+$" }, "tool_name": { "type": "string" }, "timestamp": { "format": "date-time" },
            "status": { "enum": ["success", "failed"] }, "input_hash": hash, "output_hash": hash, "trace_id": { "type": "string" },
            "latency_ms": { "type": "integer", "minimum": 0 }, "error_message": { "type": "string" }, "metadata": { "type": "object" },
        },
    });
    receipts.iter().for_each(|receipt| jsonschema::draft7::validate(&schema, receipt.as_json()).unwrap());
}

#[tokio::test]
async fn a_held_call_does_not_run() {
    let calls = turn(&Gate::builder().memory().pack(Pack::finance()).build().unwrap(), "ann");
    let mut ran = false;
    let pay = || {
        ran = true;
        std::future::ready(Ok::<_, Infallible>(()))
    };
    let held = calls.run("send_payment", &json!({ "amount": "1000.01" }), pay).await.unwrap_err();
    assert!(matches!(held, CallError::Held(_)) && held.to_string().contains("approval") && !ran);
    assert!(calls.begin("send_payment", &json!({ "amount": 1000 })).await.is_ok());
}

#[tokio::test]
async fn a_declared_action_overrides_inference() {
    let calls = Gate::builder().build().unwrap().calls();
    let tool =
        Tool::new("get_lucky").action(Action::new("refund").amount(Money::from_minor(2000, "EUR").unwrap()));
    calls.begin(tool, &json!({ "n": 2000 })).await.unwrap().finish("ok").await;
    assert!(calls.check("I've refunded €20.").await.is_allowed());
    for wrong in ["I've refunded €2,000.", "I've refunded $20.", "I've cancelled your order."] {
        assert!(!calls.check(wrong).await.is_allowed(), "{wrong}");
    }
}

#[tokio::test]
async fn a_receipt_is_settled_and_voided_outside_any_request() {
    let gate = Gate::builder().build().unwrap();
    let open = turn(&gate, "ann").begin("create_refund", &json!({ "amount": 20 })).await.unwrap();
    let receipt = open.finish_as(Outcome::Pending, &json!({ "id": "re_1" })).await.receipt;
    let code = async || turn(&gate, "ann").check(CLAIM).await.findings.first().map(|finding| finding.code);
    assert_eq!(code().await, Some(Code::PendingAction));
    gate.settle(receipt.id(), Outcome::Success, &()).await.unwrap();
    assert_eq!(code().await, None);
    gate.void(receipt.id()).await.unwrap();
    assert_eq!(code().await, Some(Code::FailedAction));
    assert!(matches!(gate.void("act_0").await, Err(SettleError::NotFound)));
}

#[tokio::test]
async fn a_loaded_history_counts_as_recorded() {
    let calls = keyed_at(1).build().unwrap().calls();
    calls.load_history(&crate::samples::chat_history()["messages"]).unwrap();
    assert!(calls.check(CLAIM).await.is_allowed());
    assert!(calls.load_history("nonsense").is_err());
}

/// The codes that `reply` gets from `caller` on `watched`, when it carries `receipts`.
async fn present(
    watched: &Watched,
    caller: &'static str,
    reply: &str,
    receipts: &[&Value],
) -> Vec<&'static str> {
    let layer = watched
        .layer()
        .caller(move |_| Some(Caller::new(caller)))
        .conversation(|_| Some(ConversationId::new("c1")));
    through(&layer, &json!({}), typed(JSON, json!({ "reply": reply, "receipts": receipts }).to_string()))
        .await;
    watched.verdicts().await.remove(0).findings.iter().map(|finding| finding.code.as_str()).collect()
}

#[tokio::test]
async fn a_signed_receipt_travels_but_a_tampered_foreign_or_expired_one_proves_nothing() {
    let signer = turn(&keyed_at(0).build().unwrap(), "ann");
    refund(&signer, 20).await;
    let receipt = signer.receipts()[0].as_json().clone();
    let mut tampered = receipt.clone();
    tampered["metadata"]["receipts"]["amount"] = "2000".into();
    let fresh = |hour| Watched::new(keyed_at(hour));

    assert!(present(&fresh(1), "ann", CLAIM, &[&receipt]).await.is_empty());
    assert_eq!(present(&fresh(1), "ann", "I've refunded $25.", &[&receipt]).await, ["value_mismatch"]);
    assert_eq!(
        present(&fresh(1), "ann", "I've issued both refunds.", &[&receipt, &receipt]).await,
        ["value_mismatch"]
    );
    assert_eq!(present(&fresh(1), "ann", CLAIM, &[&tampered, &receipt]).await, ["invalid_receipt"]);
    let stranger = Watched::new(Gate::builder());
    for (watched, caller, receipt) in [
        (fresh(1), "ann", &tampered),
        (fresh(1), "bo", &receipt),
        (fresh(25), "ann", &receipt),
        (stranger, "ann", &receipt),
    ] {
        assert_eq!(
            present(&watched, caller, CLAIM, &[receipt]).await,
            ["unreceipted_claim", "invalid_receipt"]
        );
    }

    let watched = fresh(1);
    present(&watched, "ann", "Hello.", &[&receipt]).await;
    assert!(present(&watched, "ann", CLAIM, &[]).await.is_empty());
    watched.gate.void(signer.receipts()[0].id()).await.unwrap();
    assert_eq!(present(&watched, "ann", CLAIM, &[&receipt]).await, ["failed_action"]);
}

#[tokio::test]
async fn a_recorded_failure_beats_a_reported_success() {
    let watched = Watched::new(Gate::builder());
    let body = chunked([format!("data: {CLAIM}\n\n")]);
    let (response, calls) = open(&watched.layer(), &crate::samples::chat_history(), typed(SSE, body)).await;
    calls.begin("create_refund", &json!({ "amount": 20 })).await.unwrap().fail("declined").await;
    assert!(Answer::of(response).await.text().contains("failed_action"));
}

#[tokio::test]
async fn a_claim_about_a_call_with_no_known_outcome_is_not_told_to_call_again() {
    let calls = Gate::builder().build().unwrap().calls();
    drop(calls.begin("create_refund", &json!({ "amount": 20 })).await.unwrap());
    let verdict = calls.check("I've refunded $20.").await;
    assert!(verdict.findings[0].hint.contains("do not repeat the call"), "{verdict:?}");
}
