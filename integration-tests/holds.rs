//! Held calls and replies, from the hold to its use.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
    time::{Duration, SystemTime},
};

use axum::{Json, Router, routing};
use serde_json::{Value, json};
use tower_receipts::{
    CallError, CallGate, Caller, Gate, GateBuilder, Pack, ReceiptLayer, ReviewError, Reviewer,
};

use crate::{
    cli::Folder,
    packs::{calls_of, pay, payment, requests},
    samples,
    support::*,
};

pub(crate) fn finance() -> GateBuilder {
    Gate::builder().memory().pack(Pack::finance())
}

pub(crate) fn controller(id: &str) -> Reviewer {
    Reviewer::new(id).role("finance")
}

fn ann(gate: &Gate) -> CallGate {
    calls_of(gate, Caller::new("ann"))
}

pub(crate) async fn hold(gate: &Gate, to: &str, dollars: u32) -> String {
    match pay(&ann(gate), to, dollars).await {
        Err(CallError::Held(verdict)) => verdict.id,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn approvers_are_distinct_hold_the_role_and_are_not_the_requester() {
    let gate = finance().build().unwrap();
    let id = hold(&gate, "acme", 20_000).await;
    assert!(matches!(gate.approve(&id, &controller("bo"), " ").await, Err(ReviewError::NoReason)));
    assert!(!gate.approve(&id, &controller("bo"), "fine").await.unwrap());
    for unfit in [controller("Ann"), controller("bo"), Reviewer::new("cy")] {
        assert!(
            matches!(gate.approve(&id, &unfit, "fine").await, Err(ReviewError::Forbidden(_))),
            "{unfit:?}"
        );
    }
    assert_eq!(hold(&gate, "acme", 20_000).await, id, "a repeat waits for the same hold");
    assert!(gate.approve(&id, &controller("cy"), "fine").await.unwrap());
    assert!(matches!(gate.reject(&id, &controller("di"), "no").await, Err(ReviewError::Closed("approved"))));
}

#[tokio::test]
async fn an_approval_covers_those_arguments_for_that_caller_once() {
    let gate = finance().build().unwrap();
    gate.approve(&hold(&gate, "acme", 5000).await, &controller("bo"), "fine").await.unwrap();
    hold(&gate, "acme", 5001).await;
    assert!(pay(&calls_of(&gate, Caller::new("cy")), "acme", 5000).await.is_err());
    assert!(pay(&ann(&gate), "acme", 5000).await.is_ok());
    assert!(matches!(pay(&ann(&gate), "acme", 5000).await, Err(CallError::Denied(_))));
}

#[tokio::test]
async fn a_rejection_and_an_expiry_both_deny() {
    let hours = Arc::new(AtomicU64::new(0));
    let hands = Arc::clone(&hours);
    let gate = finance()
        .clock(move || SystemTime::UNIX_EPOCH + Duration::from_hours(hands.load(Ordering::SeqCst)))
        .build()
        .unwrap();
    gate.reject(&hold(&gate, "a", 5000).await, &controller("bo"), "unknown payee").await.unwrap();
    assert!(
        pay(&ann(&gate), "a", 5000).await.unwrap_err().to_string().contains("a reviewer rejected the call")
    );

    let (ignored, unused) = (hold(&gate, "b", 5000).await, hold(&gate, "c", 5000).await);
    gate.approve(&unused, &controller("bo"), "fine").await.unwrap();
    hours.store(25, Ordering::SeqCst);
    assert!(matches!(
        gate.approve(&ignored, &controller("bo"), "late").await,
        Err(ReviewError::Closed("expired"))
    ));
    assert!(matches!(pay(&ann(&gate), "c", 5000).await, Err(CallError::Denied(_))));
    assert_ne!(hold(&gate, "c", 5000).await, unused, "it can be asked for afresh");
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_restart_racing_replicas_and_the_agent_run_an_approved_call_once() {
    let folder = Folder::with(&[]);
    let start = || finance().sqlite(folder.path("a.db")).build().unwrap();
    let id = hold(&start(), "acme", 5000).await;
    let (gates, runs) = ([start(), start()], AtomicUsize::new(0));
    let (bo, cy) = (controller("bo"), controller("cy"));
    let votes = tokio::join!(gates[0].approve(&id, &bo, "fine"), gates[1].approve(&id, &cy, "fine"));
    assert!(votes.0.is_ok() != votes.1.is_ok());

    let (approved, agent) = (gates[1].approvals().next().await, ann(&gates[0]));
    assert_eq!((&approved.id, &approved.arguments), (&id, &payment("acme", 5000)));
    let bank = || async {
        Ok::<_, Infallible>(json!({ "id": format!("tx_{}", runs.fetch_add(1, Ordering::SeqCst)) }))
    };
    drop(tokio::join!(
        gates[0].resume(&id, |_| bank()),
        gates[1].resume(&id, |_| bank()),
        agent.run("send_payment", &approved.arguments, bank)
    ));
    assert_eq!(runs.into_inner(), 1);
    assert!(ann(&start()).check("I've paid acme $5,000.").await.is_allowed());
}

#[tokio::test]
async fn the_other_rules_are_checked_again_when_a_call_is_resumed() {
    let gate = Gate::builder().memory().pack(Pack::finance().setting("payouts_per_hour", 1)).build().unwrap();
    let id = hold(&gate, "acme", 5000).await;
    gate.approve(&id, &controller("bo"), "fine").await.unwrap();
    pay(&ann(&gate), "other", 5).await.unwrap();
    let resume = async |id: &str| gate.resume(id, |_| async { Ok::<_, Infallible>(()) }).await;
    let Err(CallError::Held(again)) = resume(&id).await else { panic!("the velocity rule now applies") };
    gate.approve(&again.id, &controller("bo"), "still fine").await.unwrap();
    assert!(resume(&id).await.is_err() && resume(&again.id).await.is_ok());
}

fn holding_replies() -> GateBuilder {
    let pack = "{ format: 1, name: a, rules: [{ id: a, when: reply, if: \"reply.contains('dose')\", effect: hold, message: it gives a dose }] }";
    Gate::builder().memory().pack(Pack::from_yaml("", pack).unwrap()).pack(Pack::finance())
}

#[tokio::test]
async fn a_held_reply_is_202_and_only_its_client_gets_it_once_it_is_approved() {
    let (gate, runs) = (holding_replies().build().unwrap(), Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&runs);
    let agent = move || async move {
        Json(
            json!({ "reply": "The dose is on card 4242 4242 4242 4242.", "n": counter.fetch_add(1, Ordering::SeqCst) }),
        )
    };
    let layer = ReceiptLayer::new(gate.clone())
        .caller(|request| Some(Caller::new(request.headers.get("x-user")?.to_str().ok()?)));
    let site =
        serve(Router::new().nest("/v1", Router::new().route("/chat", routing::post(agent)).layer(layer)))
            .await;
    let ask = async || {
        let held = post(&format!("{site}/v1/chat"), &[("x-user", "ann")], &json!({})).await;
        assert!(
            held.status == 202
                && !held.text().contains("4242")
                && held.json()["url"] == held.header("location")
        );
        (held.header("x-receipts-verdict").to_owned(), format!("{site}{}", held.header("location")))
    };
    let poll = async |url: &str, user| get(url, &[("x-user", user)]).await;

    let ((id, url), (other, other_url)) = (ask().await, ask().await);
    assert_eq!(poll(&url, "ann").await.status, 202);
    gate.approve(&id, &Reviewer::new("bo"), "fine").await.unwrap();
    gate.reject(&other, &Reviewer::new("bo"), "no").await.unwrap();
    assert_eq!(
        [
            poll(&url, "cy").await.status,
            poll(&format!("{url}0"), "ann").await.status,
            poll(&other_url, "ann").await.status
        ],
        [404, 404, 422]
    );
    for _ in 0..2 {
        assert_eq!(
            poll(&url, "ann").await.json(),
            json!({ "reply": "The dose is on card •••• 4242.", "n": 0 })
        );
    }
    assert_eq!(runs.load(Ordering::SeqCst), 2);
}

#[tokio::test]
async fn a_held_stream_ends_with_a_waiting_message_in_every_format() {
    let watched = Watched::new(holding_replies());
    for sample in samples::all(&["Hello. ", "The dose is 5 mg."]) {
        let answer =
            through(&watched.layer(), &json!({}), typed(sample.content_type, chunked([sample.stream]))).await;
        let text = answer.text();
        assert!(
            text.contains("waiting for a person")
                && answer.header("x-receipts-poll").contains("receipts-hold=")
                && (sample.format == "text" || text.contains(sample.endings[1]))
                && !text.contains("5 mg"),
            "{}: {text}",
            sample.format
        );
    }
}

#[tokio::test]
async fn an_approved_request_for_a_call_goes_through_once_and_its_result_is_no_breach() {
    let (watched, (content_type, request)) =
        (Watched::new(finance().trust_reported(true)), requests(5000).remove(0));
    let ask = async |history: &Value, response: &str| {
        through(&watched.layer(), history, typed(content_type, response.to_owned())).await
    };
    let held = ask(&json!({}), &request).await;
    assert!(
        held.status == 200
            && held.json()["choices"][0]["message"]["content"].as_str().unwrap().contains("waiting")
    );
    watched.gate.approve(held.header("x-receipts-verdict"), &controller("bo"), "fine").await.unwrap();
    assert_eq!(ask(&json!({}), &request).await.text(), request);
    assert_eq!(ask(&json!({}), &request).await.status, 422);

    let mut asked = request.parse::<Value>().unwrap()["choices"][0]["message"].take();
    asked["role"] = "assistant".into();
    let history = json!({ "messages": [asked, { "role": "tool", "tool_call_id": "t1", "content": "ok" }] });
    let reply = json!({ "choices": [{ "message": { "content": "I've paid $5,000." } }] }).to_string();
    assert_eq!(ask(&history, &reply).await.text(), reply);
}

/// A model's request for these payments, each as a payee and dollars.
fn asking(payments: &[(&str, u32)]) -> String {
    let call = |((to, dollars), id): (&(&str, u32), u32)| json!({ "id": id.to_string(), "function": { "name": "send_payment", "arguments": payment(to, *dollars).to_string() } });
    json!({ "choices": [{ "message": { "tool_calls": payments.iter().zip(0..).map(call).collect::<Value>() } }] }).to_string()
}

fn holding_large_payments() -> GateBuilder {
    let pack = "{ format: 1, name: a, include: [core], rules: [{ id: a, when: before, if: action.amount > 100000, effect: hold, message: large }] }";
    Gate::builder().memory().pack(Pack::from_yaml("", pack).unwrap())
}

#[tokio::test]
async fn a_hold_on_requested_calls_covers_each_once_in_any_order() {
    let watched = Watched::new(holding_large_payments());
    let ask = async |payments: &[(&str, u32)]| {
        through(&watched.layer(), &json!({}), typed(JSON, asking(payments))).await
    };
    let goes_out = async |payments: &[(&str, u32)]| ask(payments).await.text() == asking(payments);
    let (a, b, bo) = (("a", 2000), ("b", 2000), controller("bo"));

    let both = ask(&[a, b]).await.header("x-receipts-verdict").to_owned();
    let again = ask(&[b]).await;
    assert!(
        again.status == 200 && again.text().contains("waiting") && again.text().contains(&both),
        "{}",
        again.text()
    );
    watched.gate.approve(&both, &bo, "fine").await.unwrap();
    assert!(goes_out(&[b, a]).await);
    assert!(!goes_out(&[b]).await);

    let e = ("e", 2000);
    watched.gate.approve(ask(&[e]).await.header("x-receipts-verdict"), &bo, "fine").await.unwrap();
    let copies = ask(&[e, e]).await.json()["choices"][0]["message"]["tool_calls"].as_array().unwrap().len();
    assert_eq!(copies, 1, "one approval does not cover two copies");

    watched
        .gate
        .reject(ask(&[("c", 2000), ("d", 2000)]).await.header("x-receipts-verdict"), &bo, "no")
        .await
        .unwrap();
    assert!(ask(&[("d", 2000)]).await.text().contains("a reviewer rejected the call"));
}

#[tokio::test]
async fn a_polled_call_is_checked_again_and_goes_out_once() {
    let folder = Folder::with(&[("receipts.toml", b"")]);
    let gate = holding_large_payments().config_file(folder.path("receipts.toml")).unwrap().build().unwrap();
    let site = serve(
        Router::new()
            .fallback(async || typed(JSON, asking(&[("a", 2000)])))
            .layer(ReceiptLayer::new(gate.clone())),
    )
    .await;
    let held = post(&site, &[], &json!({})).await;
    gate.approve(held.header("x-receipts-verdict"), &controller("bo"), "fine").await.unwrap();
    for (stopped, status) in [("'*'", 422), ("", 200), ("", 422)] {
        std::fs::write(
            folder.path("receipts.toml"),
            format!("policy.settings.core.stopped_tools = [{stopped}]"),
        )
        .unwrap();
        gate.reload().unwrap();
        assert_eq!(get(&format!("{site}{}", held.header("x-receipts-hold")), &[]).await.status, status);
    }
}

#[tokio::test]
async fn approving_the_report_of_a_payment_allows_no_second_one() {
    let watched = Watched::new(holding_large_payments());
    let report = json!({ "reply": "I've paid $2,000.", "actions": [{ "tool": "send_payment", "input": payment("a", 2000), "status": "success" }] });
    let held = through(&watched.layer(), &json!({}), typed(JSON, report.to_string())).await;
    watched.gate.approve(held.header("x-receipts-verdict"), &controller("bo"), "it is done").await.unwrap();
    assert!(
        through(&watched.layer(), &json!({}), typed(JSON, asking(&[("a", 2000)])))
            .await
            .text()
            .contains("waiting")
    );
    assert!(pay(&watched.gate.calls(), "a", 2000).await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn of_copies_held_at_the_same_moment_one_rejection_is_final() {
    let folder = Folder::with(&[]);
    let gate = holding_large_payments().sqlite(folder.path("a.db")).build().unwrap();
    let (first, second) = tokio::join!(hold(&gate, "a", 2000), hold(&gate, "a", 2000));
    gate.reject(&first, &controller("bo"), "no").await.unwrap();
    drop(gate.approve(&second, &controller("cy"), "fine").await);
    assert!(matches!(pay(&ann(&gate), "a", 2000).await, Err(CallError::Denied(_))));
}

#[tokio::test]
async fn a_void_that_overtakes_the_tools_own_outcome_stands() {
    let gate = Gate::builder().build().unwrap();
    let open = ann(&gate).begin("send_payment", &payment("a", 20)).await.unwrap();
    gate.void(open.id()).await.unwrap();
    open.finish("ok").await;
    assert!(!ann(&gate).check("I've paid $20.").await.is_allowed());
}
