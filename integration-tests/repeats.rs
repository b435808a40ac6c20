//! Nothing runs twice, on somebody else's approval, or on a past that is not all there.

use std::{
    convert::Infallible,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
    time::{Duration, SystemTime},
};

use axum::{Json, Router, routing};
use futures_util::future::join_all;
use http::StatusCode;
use serde_json::{Value, json};
use tower_receipts::{
    CallError, CallGate, Caller, Code, ConversationId, Gate, GateBuilder, Outcome, Pack, ReceiptLayer,
    Reviewer, Spec,
};

use crate::{
    cli::Folder,
    holds::{controller, finance, hold},
    packs::{calls_of, pay, payment},
    samples,
    support::*,
};

/// A builder whose clock is as many seconds ahead as the number says.
fn with_a_clock(builder: GateBuilder) -> (GateBuilder, Arc<AtomicU64>) {
    let (start, seconds) = (SystemTime::now(), Arc::new(AtomicU64::new(0)));
    let ahead = Arc::clone(&seconds);
    (builder.clock(move || start + Duration::from_secs(ahead.load(Ordering::SeqCst))), seconds)
}

fn on_both_stores(folder: &Folder, builder: impl Fn() -> GateBuilder) -> [Gate; 2] {
    [builder().memory(), builder().sqlite(folder.path("receipts.db"))].map(|builder| builder.build().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_settlements_each_get_a_revision_of_their_own() {
    for gate in on_both_stores(&Folder::with(&[]), Gate::builder) {
        let open = gate.calls().begin("send_payment", &payment("acme", 20)).await.unwrap();
        let id = open.finish_as(Outcome::Pending, "queued").await.receipt.id().to_owned();
        let outcomes = [Outcome::Success, Outcome::Failed].repeat(4);
        let settled = join_all(outcomes.into_iter().map(|outcome| gate.settle(&id, outcome, "told"))).await;
        let revision =
            |receipt: tower_receipts::Receipt| receipt.as_json()["metadata"]["receipts"]["revision"].as_u64();
        let mut revisions: Vec<_> =
            settled.into_iter().map(|receipt| revision(receipt.unwrap()).unwrap()).collect();
        revisions.sort_unstable();
        assert_eq!(revisions, (2..10).collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn a_failed_payment_that_is_settled_as_a_success_counts_again() {
    let folder = Folder::with(&[]);
    for gate in on_both_stores(&folder, finance) {
        let calls = calls_of(&gate, Caller::new("ann"));
        let failed = calls.begin("send_payment", &payment("acme", 20)).await.unwrap().fail("declined").await;
        gate.settle(failed.receipt.id(), Outcome::Success, &json!({ "id": "tx_1" })).await.unwrap();
        assert!(matches!(pay(&calls, "acme", 20).await, Err(CallError::Held(_))));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_copies_of_a_call_make_one_hold() {
    let folder = Folder::with(&[]);
    let gate = finance().sqlite(folder.path("receipts.db")).build().unwrap();
    let ids = join_all((0..20).map(|_| hold(&gate, "acme", 5000))).await;
    assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");
    assert_eq!(folder.run("review list", "").out.lines().count(), 1);
}

#[tokio::test]
async fn a_call_with_an_unknown_outcome_holds_its_retry_from_another_request() {
    let (builder, seconds) = with_a_clock(Gate::builder());
    let gate = builder.build().unwrap();
    let order = async || gate.calls().begin("create_order", &json!({ "sku": "A-1" })).await;
    let (first, another_clients) = (order().await.unwrap(), order().await.unwrap());
    another_clients.finish(&json!({ "id": "ord_1" })).await;
    let id = first.id().to_owned();
    drop(first);
    assert!(matches!(order().await, Err(CallError::Held(_))));
    gate.void(&id).await.unwrap();
    order().await.unwrap().fail("the request timed out").await;
    assert!(matches!(order().await, Err(CallError::Held(_))));
    seconds.store(3601, Ordering::SeqCst);
    assert!(order().await.is_ok());
}

#[tokio::test]
async fn an_anonymous_client_cannot_spend_anothers_approval() {
    let gate = finance().build().unwrap();
    let chat = async |calls: CallGate| match pay(&calls, "acme", 5000).await {
        Ok(_) => Json(json!({ "ran": true })),
        Err(CallError::Held(verdict)) => Json(json!({ "hold": verdict.id })),
        Err(other) => panic!("{other}"),
    };
    let site =
        serve(Router::new().route("/", routing::post(chat)).layer(ReceiptLayer::new(gate.clone()))).await;
    let ask = async |cookie| post(&site, &[("cookie", cookie)], &json!({})).await.json();
    let held = ask("session=a").await;
    gate.approve(held["hold"].as_str().unwrap(), &controller("bo"), "fine").await.unwrap();
    assert_eq!(
        [&ask("session=b").await["ran"], &ask("session=a").await["ran"]],
        [&Value::Null, &json!(true)]
    );
}

#[tokio::test]
async fn naming_the_caller_after_the_first_call_stops_the_later_ones() {
    let calls = Gate::builder().build().unwrap().calls();
    calls.set_conversation(ConversationId::new("c1"));
    assert!(refund(&calls, 20).await);
    calls.set_conversation(ConversationId::new("c1"));
    assert!(refund(&calls, 21).await);
    calls.set_caller(Caller::new("ann"));
    assert!(
        matches!(calls.begin("get_order", &json!({})).await, Err(CallError::Unavailable(cause)) if cause.contains("after"))
    );
}

#[tokio::test]
async fn a_result_that_the_client_sends_backs_nothing_where_the_handler_takes_the_call_gate() {
    let reply = || Json(json!({ "reply": CLAIM }));
    let app = Router::new()
        .route("/gated", routing::post(async move |_: CallGate, _: String| reply()))
        .route("/plain", routing::post(async move |_: String| reply()));
    let site = serve(app.layer(ReceiptLayer::new(Gate::builder().build().unwrap()))).await;
    let status = async |path| post(&format!("{site}{path}"), &[], &samples::chat_history()).await.status;
    assert_eq!([status("/gated").await, status("/plain").await], [422, 200]);
}

#[tokio::test]
async fn a_write_is_not_asked_for_again_when_its_reply_was_withheld_and_the_task_starts_afresh() {
    let (builder, seconds) = with_a_clock(Gate::builder());
    let (layer, history) = (ReceiptLayer::new(builder.build().unwrap()), samples::chat_history());
    let completion =
        |message: &Value| typed(JSON, json!({ "choices": [{ "index": 0, "message": message }] }).to_string());
    let afresh = json!({ "model": "m", "messages": [history["messages"][0]] });
    let asks_again =
        async |request: &Value| through(&layer, request, completion(&history["messages"][1])).await.status;
    assert_eq!(asks_again(&afresh).await, 200);

    let misquote = json!({ "role": "assistant", "content": "I've issued your refund of $200." });
    assert_eq!(through(&layer, &history, completion(&misquote)).await.status, 422);
    // A model that can see the first refund is free to ask for a second.
    assert_eq!([asks_again(&afresh).await, asks_again(&history).await], [422, 200]);
    seconds.store(601, Ordering::SeqCst);
    assert_eq!(asks_again(&afresh).await, 200);
}

#[tokio::test]
async fn a_conversation_that_memory_has_forgotten_fails_closed_and_says_so() {
    let gate = finance().memory_bytes(64 << 10).build().unwrap();
    pay(&calls_of(&gate, Caller::new("ann")), "acme", 20).await.unwrap();
    for other in 0..20 {
        pay(&calls_of(&gate, Caller::new(format!("user {other}"))), "acme", 20).await.unwrap();
    }
    let ann = calls_of(&gate, Caller::new("ann"));
    assert!(
        matches!(pay(&ann, "globex", 30).await, Err(CallError::Unavailable(cause)) if cause.contains("new conversation"))
    );
    assert_eq!(ann.check("I've paid acme $20.").await.findings[0].code, Code::EvidenceUnavailable);
    pay(&calls_of(&gate, Caller::new("user 19")), "globex", 30).await.unwrap();
}

#[tokio::test]
async fn memory_never_forgets_an_open_hold() {
    let gate = finance().memory_bytes(64 << 10).build().unwrap();
    let first = hold(&gate, "acme", 5000).await;
    let mut last = Ok(Value::Null);
    for other in 0..20 {
        last = pay(&calls_of(&gate, Caller::new(format!("user {other}"))), "acme", 5000).await;
    }
    assert!(matches!(last, Err(CallError::Unavailable(cause)) if cause.contains("full of holds")));
    assert!(gate.approve(&first, &controller("bo"), "fine").await.unwrap());
}

#[tokio::test]
async fn the_store_orders_evidence_and_not_the_clocks_of_its_processes() {
    let rules = "rules:\n- { action: create_refund, requires_prior: check_returns, requires_guard: [[{ feature: returns.in_window, op: '==', value: true }]] }";
    let folder = Folder::with(&[]);
    let start = |behind: u64| {
        let builder =
            Gate::builder().spec(Spec::from_yaml("", rules).unwrap()).sqlite(folder.path("receipts.db"));
        builder.clock(move || SystemTime::now() - Duration::from_secs(behind)).build().unwrap()
    };
    let (gates, order) = ([start(0), start(30)], json!({ "order_id": "A-1", "amount": 20 }));
    for (checks, may_refund) in [([true, false], false), ([false, true], true)] {
        for (gate, in_window) in gates.iter().zip(checks) {
            let check = calls_of(gate, Caller::new("ann")).begin("check_returns", &order).await.unwrap();
            check.finish(&json!({ "in_window": in_window })).await;
        }
        assert_eq!(
            calls_of(&gates[0], Caller::new("ann")).begin("create_refund", &order).await.is_ok(),
            may_refund
        );
    }
}

#[tokio::test]
async fn a_held_result_reaches_a_reviewer_and_then_the_agent_without_a_second_run() {
    let pack = "{ format: 1, name: a, rules: [{ id: a.vip, when: result, if: result.vip == true, effect: hold, message: a VIP }] }";
    let folder = Folder::with(&[]);
    let gate = Gate::builder()
        .pack(Pack::from_yaml("", pack).unwrap())
        .sqlite(folder.path("receipts.db"))
        .build()
        .unwrap();
    let runs = AtomicUsize::new(0);
    let export = async || {
        let tool = || async {
            Ok::<_, Infallible>(
                json!({ "id": "e1", "vip": true, "run": runs.fetch_add(1, Ordering::SeqCst) }),
            )
        };
        calls_of(&gate, Caller::new("ann")).run("create_export", &json!({}), tool).await
    };
    let Err(CallError::Withheld(verdict)) = export().await else { panic!() };
    assert!(matches!(export().await, Err(CallError::Withheld(again)) if again.id == verdict.id));
    assert!(folder.run(&format!("review show {}", verdict.id), "").out.contains(r#""vip": true"#));
    gate.approve(&verdict.id, &Reviewer::new("bo"), "fine").await.unwrap();
    assert_eq!((&export().await.unwrap()["run"], runs.load(Ordering::SeqCst)), (&json!(0), 1));
}

#[tokio::test]
async fn an_approval_lasts_as_long_as_its_hold_was_given_whoever_approves_it() {
    let folder = Folder::with(&[]);
    let on_the_store = || finance().sqlite(folder.path("receipts.db"));
    let (builder, seconds) = with_a_clock(on_the_store().hold_lifetime(Duration::from_secs(60)));
    let (gate, reviewers) = (builder.build().unwrap(), on_the_store().build().unwrap());
    reviewers.approve(&hold(&gate, "acme", 5000).await, &controller("bo"), "fine").await.unwrap();
    seconds.store(120, Ordering::SeqCst);
    assert!(matches!(
        pay(&calls_of(&gate, Caller::new("ann")), "acme", 5000).await,
        Err(CallError::Denied(_))
    ));
}

/// Sends the same keyed request whenever it is called, to an agent that reads it and answers with this head.
async fn keyed(builder: GateBuilder, status: u16, header: &'static str) -> impl AsyncFn() -> (u16, usize) {
    let runs = Arc::new(Mutex::new(0));
    let counter = Arc::clone(&runs);
    let agent = async move |_: String| {
        *counter.lock().unwrap() += 1;
        (StatusCode::from_u16(status).unwrap(), [(header, "1")], "Hello.")
    };
    let site = serve(Router::new().fallback(agent).layer(ReceiptLayer::new(builder.build().unwrap()))).await;
    async move || {
        let answer =
            post(&site, &[("idempotency-key", "k"), ("authorization", "Bearer a")], &json!({})).await;
        (answer.status, *runs.lock().unwrap())
    }
}

#[tokio::test]
async fn a_429_frees_its_key_only_if_it_is_a_rate_limiters() {
    for (header, runs) in [("retry-after", 1), ("x-ratelimit-remaining-requests", 2)] {
        let ask = keyed(Gate::builder(), 429, header).await;
        assert_eq!([ask().await, ask().await], [(429, 1), (429, runs)]);
    }
}

#[tokio::test]
async fn a_credential_that_the_layer_cannot_check_gets_its_response_again_only_for_minutes() {
    let (builder, seconds) = with_a_clock(Gate::builder());
    let ask = keyed(builder, 200, "etag").await;
    assert_eq!([ask().await, ask().await], [(200, 1), (200, 1)]);
    seconds.store(301, Ordering::SeqCst);
    assert_eq!(ask().await, (422, 1));
}

#[tokio::test]
async fn an_unmistakable_claim_is_stopped_beside_an_unrelated_failure() {
    let gate = Gate::builder().build().unwrap();
    let earlier = calls_of(&gate, Caller::new("ann")).begin("send_payment", &payment("globex", 40)).await;
    earlier.unwrap().fail("card declined").await;
    assert!(!calls_of(&gate, Caller::new("ann")).check("I've paid umbrella $60.").await.is_allowed());
}
