//! What happens when the store fails. The rest of the gate is tested through its public API.

use std::sync::atomic::{AtomicBool, Ordering};

use http_body_util::BodyExt;
use jiff::Timestamp;
use serde_json::json;
use tower::{Layer, ServiceExt, service_fn};

use super::{reply::Decoded, *};
use crate::{
    ledger::{Draft, Urgency},
    policy::{CounterIncrement, CounterValue},
    store::{
        Bookmark, Chain, Changes, Document, Entry, Memory, Posting, Postings, Record, Scan, Scope, Store,
        StoreError, StoreFuture, Which, Write, kind,
    },
    types::{Call, Caller, Code, ConversationId, Event, Run},
};

struct Flaky {
    is_down: Arc<AtomicBool>,
    memory: Memory,
}

impl Flaky {
    fn unless_down<T: Send + 'static>(&self, answer: impl FnOnce() -> StoreFuture<T>) -> StoreFuture<T> {
        if self.is_down.load(Ordering::SeqCst) {
            Box::pin(std::future::ready(Err(StoreError("it is down".to_owned()))))
        } else {
            answer()
        }
    }
}

macro_rules! unless_down {
    ($($method:ident($($name:ident: $type:ty),*) -> $answer:ty;)*) => {$(
        fn $method(&self, $($name: $type),*) -> StoreFuture<$answer> {
            self.unless_down(|| self.memory.$method($($name),*))
        }
    )*};
}

impl Store for Flaky {
    fn is_durable(&self) -> bool {
        true
    }

    fn keyed_hash(&self, text: &str) -> String {
        self.memory.keyed_hash(text)
    }

    unless_down! {
        commit(writes: Vec<Write>) -> bool;
        conversation(scope: &Scope, since: Bookmark) -> Changes;
        find(id: &str) -> Option<Arc<Record>>;
        reserve(call: &str, increments: &[CounterIncrement], now: Timestamp) -> Vec<CounterValue>;
        documents(kind: &'static str, which: Which, limit: usize) -> Vec<Document>;
        postings(which: Postings, limit: usize) -> Vec<Posting>;
        entries(scan: Scan, limit: usize) -> Vec<Entry>;
        chains() -> Vec<Chain>;
    }
}

fn flaky(mut builder: GateBuilder, is_down: bool) -> (Gate, CallGate, Arc<AtomicBool>) {
    let starts_down = is_down;
    let is_down = Arc::new(AtomicBool::new(false));
    builder.location = Some(Location::Given(Arc::new(Flaky {
        is_down: Arc::clone(&is_down),
        memory: Memory::new(1 << 30, [0; 32]),
    })));
    let gate = builder.build().unwrap();
    is_down.store(starts_down, Ordering::SeqCst);
    let calls = gate.calls();
    calls.set_caller(Caller::new("ann"));
    calls.set_conversation(ConversationId::new("c1"));
    (gate, calls, is_down)
}

async fn answer(gate: &Gate, content_type: &str, body: &str) -> ::http::Response<ResponseBody<String>> {
    let agent = service_fn(|_| async {
        ::http::Response::builder().header("content-type", content_type).body(body.to_owned())
    });
    crate::ReceiptLayer::new(gate.clone())
        .layer(agent)
        .oneshot(::http::Request::new(String::new()))
        .await
        .unwrap()
}

#[tokio::test]
async fn a_write_that_cannot_be_recorded_does_not_run_but_a_read_does() {
    let (_, calls, _) = flaky(Gate::builder(), true);
    assert!(matches!(calls.begin("create_refund", &json!({})).await, Err(CallError::Unavailable(_))));
    assert!(calls.begin("get_order", &json!({})).await.is_ok());
}

#[tokio::test]
async fn a_call_that_an_outage_stopped_contradicts_its_claim_beside_others_that_ran() {
    let (_gate, calls, is_down) = flaky(Gate::builder(), false);
    let pay = async |to: &str, amount: u32| {
        let arguments = json!({ "to": to, "amount": amount, "currency": "USD" });
        calls.run("send_payment", &arguments, || async { Ok::<_, &str>(json!({ "id": "tx_1" })) }).await
    };
    assert!(pay("acme", 20).await.is_ok() && pay("globex", 40).await.is_ok());
    is_down.store(true, Ordering::SeqCst);
    assert!(pay("initech", 60).await.is_err());
    is_down.store(false, Ordering::SeqCst);
    assert_eq!(calls.check("I've paid initech $60.").await.findings[0].code, Code::FailedAction);
}

#[tokio::test]
async fn the_host_gets_the_real_result_if_the_store_fails_after_the_tool_ran() {
    let (_, calls, is_down) = flaky(Gate::builder(), false);
    let refund = || async {
        is_down.store(true, Ordering::SeqCst);
        Ok::<_, &str>(7)
    };
    assert_eq!(calls.run("create_refund", &json!({}), refund).await.unwrap(), 7);
    assert!(calls.check("I've issued your refund.").await.is_allowed());
}

#[tokio::test]
async fn a_claim_fails_closed_when_its_evidence_cannot_be_loaded_unless_told_otherwise() {
    for fails_open in [false, true] {
        let (_, calls, _) = flaky(Gate::builder().danger_fail_open(fails_open), true);
        let verdict = calls.check("I've issued your refund.").await;
        assert_eq!((verdict.is_allowed(), verdict.findings[0].code), (fails_open, Code::EvidenceUnavailable));
        assert!(calls.check("How can I help?").await.is_allowed());
    }
}

#[tokio::test]
async fn an_outcome_that_the_store_missed_is_stored_once_it_is_back() {
    let (gate, calls, is_down) = flaky(Gate::builder(), false);
    let open = calls.begin("create_refund", &json!({})).await.unwrap();
    is_down.store(true, Ordering::SeqCst);
    let receipt = open.finish("ok").await.receipt;
    is_down.store(false, Ordering::SeqCst);
    gate.flush().await;
    assert_eq!(
        gate.services().store.find(receipt.id()).await.unwrap().unwrap().receipt.outcome(),
        Outcome::Success
    );
}

#[tokio::test]
async fn a_pack_can_keep_a_reply_back_until_the_ledger_has_it() {
    for (is_down, content_type) in
        [(true, "application/json"), (true, "text/event-stream"), (false, "text/event-stream")]
    {
        let pack = crate::Pack::from_yaml("", "{ format: 1, name: a, durable_allows: true }").unwrap();
        let (gate, ..) = flaky(Gate::builder().pack(pack), is_down);
        let body = if content_type.ends_with("json") {
            r#"{"reply":"Hello."}"#
        } else {
            "data: Hello.\n\ndata: [DONE]\n\n"
        };
        let response = answer(&gate, content_type, body).await;
        assert!(!response.status().is_server_error());
        assert_eq!(response.into_body().collect().await.unwrap().to_bytes() != body, is_down);
    }
}

#[tokio::test]
async fn a_payment_asked_for_during_an_outage_is_refused_as_an_outage_and_not_as_a_duplicate() {
    let (_, calls, _) = flaky(Gate::builder().pack(crate::Pack::finance()), true);
    let arguments = json!({ "to": "acme", "amount": 20, "currency": "USD" });
    let call = Call { tool: "send_payment".to_owned(), arguments, left_to_client: true, ..Call::default() };
    let response = Run { events: vec![Event::Call(Arc::new(call))], ..Run::default() };
    let verdict = Decoded { run: response, ..Decoded::of_text(&calls.0, "") }.assess().await.into_verdict();
    let stops: Vec<Code> = verdict.findings.iter().filter(|own| own.stops()).map(|own| own.code).collect();
    assert_eq!(stops, [Code::EvidenceUnavailable]);
}

/// Queues this many entries with a mebibyte of content each.
async fn fill_the_backlog(gate: &Gate, count: usize) {
    for number in 0..count {
        let id = format!("vrd_{number}");
        let body = vec![0; 1 << 20];
        let content = Document { kind: kind::CONTENT, id: id.clone(), body, ..Document::default() };
        let draft = Draft::new("decision", id, gate.services().now(), json!({ "content_hash": "0" }));
        drop(
            gate.services()
                .ledger
                .append(Draft { writes: vec![Write::Put(content)], ..draft }, Urgency::Awaited)
                .await,
        );
    }
}

#[tokio::test]
async fn a_long_outage_turns_new_work_away_and_loses_nothing() {
    let (gate, calls, is_down) = flaky(Gate::builder(), true);
    assert_eq!(answer(&gate, "text/plain", "Hello.").await.status(), 200);
    fill_the_backlog(&gate, 65).await;
    assert_eq!(answer(&gate, "text/plain", "Hello.").await.status(), 503);
    assert!(matches!(calls.begin("get_order", &json!({})).await, Err(CallError::Unavailable(_))));
    assert!(!gate.is_ready().await);

    is_down.store(false, Ordering::SeqCst);
    gate.flush().await;
    assert!(gate.services().store.document(kind::CONTENT, "vrd_64").await.unwrap().is_some());
    assert_eq!(answer(&gate, "text/plain", "Hello.").await.status(), 200);
}

#[tokio::test]
async fn in_shadow_a_long_outage_costs_the_conversations_of_the_latest_entries_and_not_the_entries() {
    let (gate, _, is_down) = flaky(Gate::builder().mode(Mode::Shadow), true);
    fill_the_backlog(&gate, 130).await;
    assert_eq!(answer(&gate, "text/plain", "Hello.").await.status(), 200);
    is_down.store(false, Ordering::SeqCst);
    gate.flush().await;
    for (id, is_lost) in [("vrd_126", false), ("vrd_129", true)] {
        let entries = gate.services().store.entries(Scan::Id(id.to_owned()), 1).await.unwrap();
        assert_eq!(entries[0].body.contains("content_lost"), is_lost);
    }
}
