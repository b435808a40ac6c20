//! Inputs and peers that would otherwise take the gate's time, memory or connections.

use std::{
    convert::Infallible,
    sync::{Mutex, mpsc},
    time::Duration,
};

use axum::{Router, body::Body, routing};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tower_receipts::{CallError, Claim, Detector, Gate, Pack, ReceiptLayer};

use crate::{cli::Folder, support::*};

/// Keeps whichever thread reads its marker until it is told to go on.
struct Stall(Mutex<mpsc::Receiver<()>>);

impl Detector for Stall {
    fn detect(&self, sentence: &str) -> Vec<Claim> {
        if sentence.contains("Stall") {
            assert!(
                self.0.lock().unwrap().recv_timeout(Duration::from_secs(60)).is_ok(),
                "the runtime is blocked"
            );
        }
        Vec::new()
    }
}

#[tokio::test(flavor = "current_thread")]
async fn a_long_reply_holds_up_no_other_request() {
    let (go_on, stalled) = mpsc::channel();
    let layer = ReceiptLayer::new(Gate::builder().detector(Stall(Mutex::new(stalled))).build().unwrap());
    let text = format!("Stall here. {}", "It is on its way. ".repeat(4_000));
    for long in
        [typed(JSON, json!({ "reply": text }).to_string()), typed("text/plain", chunked([text.clone()]))]
    {
        let other = async {
            tokio::time::sleep(Duration::from_millis(500)).await;
            assert_eq!(through(&layer, &Value::Null, typed("text/plain", CLAIM)).await.status, 422);
            go_on.send(()).unwrap();
        };
        assert!(tokio::join!(through(&layer, &Value::Null, long), other).0.text().contains(&text));
    }
}

fn pack(condition: &str) -> Result<Pack, tower_receipts::ConfigError> {
    let rule = json!({ "id": "own", "when": "before", "if": condition, "effect": "deny", "message": "no" });
    Pack::from_yaml("own.yaml", &json!({ "format": 1, "name": "own", "rules": [rule] }).to_string())
}

#[tokio::test]
async fn loops_over_a_huge_list_fail_closed_and_a_broken_pattern_does_not_load() {
    let gate = Gate::builder()
        .memory()
        .pack(pack("args.ids.exists(a, size(args.ids.filter(b, a == b)) > 1)").unwrap())
        .build()
        .unwrap();
    let call =
        async |count: u32| gate.calls().begin("tag_items", &json!({ "ids": Vec::from_iter(0..count) })).await;
    assert!(call(100).await.is_ok());
    assert!(
        matches!(call(20_000).await, Err(error @ CallError::Held(_)) if error.to_string().contains("too long"))
    );
    assert!(pack("action.tool.matches('(')").unwrap_err().to_string().contains("not a regular expression"));
}

#[tokio::test]
async fn a_turn_with_too_many_ungated_calls_is_refused_under_a_pack() {
    for (count, fails_open, status) in [(100, false, 200), (2_001, false, 422), (2_001, true, 200)] {
        let layer = ReceiptLayer::new(
            Gate::builder()
                .memory()
                .pack(pack("false").unwrap())
                .danger_fail_open(fails_open)
                .build()
                .unwrap(),
        );
        let calls: Value = (0..count)
            .map(|id| json!({ "id": id.to_string(), "function": { "name": "get_order", "arguments": "{}" } }))
            .collect();
        let body = json!({ "choices": [{ "message": { "role": "assistant", "tool_calls": calls } }] });
        assert_eq!(through(&layer, &Value::Null, typed(JSON, body.to_string())).await.status, status);
    }
}

#[tokio::test]
async fn a_requested_write_does_not_go_out_unless_the_ledger_has_it() {
    let folder = Folder::with(&[]);
    let layer = ReceiptLayer::new(
        Gate::builder().sqlite(folder.path("receipts.db")).pack(pack("false").unwrap()).build().unwrap(),
    );
    let refusing = "CREATE TRIGGER full BEFORE INSERT ON receipts_ledger BEGIN SELECT RAISE(FAIL, 'the disk is full'); END";
    rusqlite::Connection::open(folder.path("receipts.db")).unwrap().execute(refusing, []).unwrap();
    for (tool, status) in [("get_order", 200), ("send_email", 422)] {
        let body = json!({ "choices": [{ "message": { "tool_calls": [{ "id": "c", "function": { "name": tool, "arguments": "{}" } }] } }] });
        assert_eq!(through(&layer, &Value::Null, typed(JSON, body.to_string())).await.status, status);
    }
}

#[tokio::test]
async fn the_proxy_gives_up_on_silence() {
    let half = || async {
        typed(JSON, Body::from_stream(stream::iter([Ok::<_, Infallible>("{")]).chain(stream::pending())))
    };
    let upstream = Router::new()
        .route("/never", routing::post(std::future::pending::<()>))
        .route("/half", routing::post(half));
    let proxy = Server::proxy(&serve(upstream).await, &["--idle-seconds", "1"]);
    let mut client = TcpStream::connect(proxy.url("").trim_start_matches("http://")).await.unwrap();
    client.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").await.unwrap();
    for (path, status) in [("/never", 424), ("/half", 422)] {
        let answer = post(&proxy.url(path), &[], &json!({})).await;
        assert_eq!((answer.status, answer.header("x-should-retry")), (status, "false"));
    }
    assert!(tokio::time::timeout(Duration::from_secs(60), client.read_to_end(&mut Vec::new())).await.is_ok());
}

#[test]
fn an_endless_line_is_refused() {
    for arguments in
        [&["check", "/dev/zero"][..], &["redact", "/dev/zero"]].into_iter().filter(|_| cfg!(unix))
    {
        let output = receipts().args(arguments).output().unwrap();
        assert!(
            output.status.code() == Some(2) && String::from_utf8_lossy(&output.stderr).contains("256 MiB"),
            "{output:?}"
        );
    }
}

#[tokio::test]
async fn the_proxy_keeps_a_client_that_waits_for_a_slow_response() {
    let slowly = |piece| async move {
        tokio::time::sleep(Duration::from_millis(300)).await;
        Ok::<_, Infallible>(piece)
    };
    let pieces = std::iter::repeat_n(" ", 15).chain([r#"{"reply": "Hello."}"#]);
    let upstream = Router::new()
        .fallback(move || async move { typed(JSON, Body::from_stream(stream::iter(pieces).then(slowly))) });
    let proxy = Server::proxy(&serve(upstream).await, &["--idle-seconds", "3"]);
    assert_eq!(post(&proxy.url("/"), &[], &json!({})).await.json()["reply"], "Hello.");
}

#[tokio::test]
async fn a_call_that_a_departed_client_never_got_is_not_a_duplicate() {
    let gate = Gate::builder().memory().pack(Pack::finance()).build().unwrap();
    let function = json!({ "name": "create_refund", "arguments": r#"{"order_id": "A-1", "amount": 20, "currency": "USD"}"# });
    let event = format!(
        "data: {}\n\n",
        json!({ "choices": [{ "delta": { "tool_calls": [{ "index": 0, "id": "c", "function": function }] } }] })
    );
    let (layer, unfinished) = (
        ReceiptLayer::new(gate.clone()),
        stream::iter([Ok::<_, Infallible>(event.clone())]).chain(stream::pending()),
    );
    let (response, _) = open(&layer, &Value::Null, typed(SSE, Body::from_stream(unfinished))).await;
    assert!(tokio::time::timeout(Duration::from_millis(100), Answer::of(response)).await.is_err());
    gate.flush().await;
    let whole = event + "data: [DONE]\n\n";
    assert_eq!(through(&layer, &Value::Null, typed(SSE, whole.clone())).await.text(), whole);
    assert_ne!(through(&layer, &Value::Null, typed(SSE, whole.clone())).await.text(), whole, "this one is");
}
