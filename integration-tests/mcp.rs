//! `receipts mcp`, against a scripted server and against the official SDK.

use std::sync::{Arc, Mutex};

use axum::Router;
use serde_json::{Value, json};
use tower_receipts::{ConversationId, Gate, Keyring, Pack};

use crate::{
    cli::Folder,
    clients::{python, succeeds},
    packs::payment,
    support::*,
};

pub(crate) const RECEIPT: &str = "io.crates.tower-receipts/receipt";

pub(crate) fn call(id: u32, tool: &str, arguments: &Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": { "name": tool, "arguments": arguments } })
}

/// A server that answers each request with the `answer` in its parameters, and the requests that it has had.
pub(crate) async fn scripted(streams: bool) -> (String, Arc<Mutex<Vec<Value>>>) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    let server = move |body: String| async move {
        let sent: Value = body.parse().unwrap();
        let answer = |request: &Value| {
            log.lock().unwrap().push(request.clone());
            let result = request["params"]
                .get("answer")
                .cloned()
                .unwrap_or(json!({ "content": [{ "type": "text", "text": "ok" }] }));
            format!(r#"{{"id":{},"big":123456789012345678901234567890,"result":{result}}}"#, request["id"])
        };
        let body = sent.as_array().map_or_else(
            || answer(&sent),
            |batch| format!("[{}]", batch.iter().map(answer).collect::<Vec<_>>().join(",")),
        );
        if streams { typed(SSE, format!(": hi\n\nid: 7\ndata: {body}\n\n")) } else { typed(JSON, body) }
    };
    (serve(Router::new().fallback(server)).await, seen)
}

pub(crate) fn gate(folder: &Folder, upstream: &str, flags: &[&str]) -> Server {
    let command = ["mcp", "--listen", "127.0.0.1:0", "--pack", "finance", "--upstream", upstream];
    Server::start(receipts().current_dir(folder.0.path()).args(command).args(flags))
}

fn decisions(folder: &Folder) -> Vec<Value> {
    let log = std::fs::read_to_string(folder.0.path().join("receipts-decisions.jsonl")).unwrap();
    log.lines().map(|line| line.parse().unwrap()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_is_split_and_what_is_relayed_stays_raw() {
    for streams in [false, true] {
        let ((upstream, seen), folder) = (scripted(streams).await, Folder::with(&[]));
        let gate = gate(&folder, &upstream, &[]);
        let ping = json!({ "id": 3, "method": "ping" });
        let batch = json!([
            call(1, "send_payment", &payment("acme", 5000)),
            call(2, "send_payment", &payment("acme", 20)),
            ping
        ]);
        let answer = post(&gate.url("/"), &[], &batch).await;
        let count = |part: &str| answer.text().matches(part).count();
        assert_eq!(
            [count("did not run"), count(RECEIPT), count("123456789012345678901234567890")],
            [1, 1, 2],
            "{}",
            answer.text()
        );
        assert_eq!(json!(*seen.lock().unwrap()), json!([batch[1], ping]));
        let logged: Vec<Value> =
            decisions(&folder).iter().map(|line| json!([line["stage"], line["decision"]])).collect();
        assert_eq!(json!(logged), json!([["call", "escalate"], ["call", "allow"], ["result", "allow"]]));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn shadow_mode_logs_and_stops_nothing_and_a_foreign_origin_is_refused() {
    let ((upstream, seen), folder) = (scripted(false).await, Folder::with(&[]));
    let (gate, large) =
        (gate(&folder, &upstream, &["--mode", "shadow"]), call(1, "send_payment", &payment("acme", 5000)));
    assert_eq!(post(&gate.url("/"), &[("origin", "https://example.com")], &large).await.status, 403);
    assert_eq!(post(&gate.url("/"), &[], &large).await.json()["result"]["content"][0]["text"], "ok");
    assert_eq!(
        (seen.lock().unwrap().len(), &decisions(&folder)[0]["findings"][0]["prevented"]),
        (1, &json!(false))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_complete_result_is_a_receipt_and_the_reply_gate_accepts_it() {
    let ((upstream, _), folder) = (scripted(false).await, Folder::with(&[]));
    folder.run("keys generate", "");
    let gate = gate(&folder, &upstream, &["--keys", "receipts-keys.json", "--conversation", "c1"]);
    let send = async |mut request: Value, answer: Value| {
        request["params"]["answer"] = answer;
        post(&gate.url("/"), &[], &request).await.json()["result"].take()
    };
    let refund = call(1, "create_refund", &json!({ "amount": 20, "currency": "USD" }));
    for unfinished in [
        json!({ "resultType": "input_required" }),
        json!({ "resultType": "task", "taskId": "t", "status": "working" }),
    ] {
        assert_eq!(send(refund.clone(), unfinished.clone()).await, unfinished);
    }
    let poll = json!({ "id": 2, "method": "tasks/get", "params": { "taskId": "t" } });
    let done = send(
        poll,
        json!({ "status": "completed", "result": { "content": [{ "type": "text", "text": "ok" }] } }),
    )
    .await;

    let keys = Keyring::from_json("", &folder.run("keys public", "").out).unwrap();
    let layer = Watched::new(Gate::builder().memory().pack(Pack::finance()).keys(keys)).layer();
    for (conversation, status) in [("c1", 200), ("c2", 422)] {
        let layer = layer.clone().conversation(move |_| Some(ConversationId::new(conversation)));
        let reply = json!({ "reply": CLAIM, "receipts": [done["result"]["_meta"][RECEIPT]] });
        assert_eq!(through(&layer, &json!({}), typed(JSON, reply.to_string())).await.status, status);
    }
}

#[cfg(unix)]
#[test]
fn over_stdio_only_what_is_allowed_and_readable_reaches_the_server() {
    let note = r#"{"method":"notifications/x",  "params":{"n":1.50}}"#;
    let hidden = r#"{"id":2,"method":"tools/call","method":"ping"}"#;
    let input = format!("{}\r\n\n{hidden}\n{note}\n", call(1, "send_payment", &payment("acme", 5000)));
    let ran = Folder::with(&[]).run("mcp --pack finance -- cat", &input);
    let lines = ran.lines();
    assert_eq!(
        (ran.code, &lines[0]["result"]["isError"], &lines[1]["error"]["code"]),
        (0, &json!(true), &json!(-32700))
    );
    assert!(lines.len() == 3 && ran.out.ends_with(&format!("{note}\n")), "{}", ran.out);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with integration-tests/clients/requirements.txt"]
async fn the_official_sdk_works_through_the_gate_in_both_generations_and_transports() {
    const SERVER: &str = "integration-tests/clients/mcp_server.py";
    let (server, folder) = (Server::start(python().args([SERVER, "http"])), Folder::with(&[]));
    let over_http = gate(&folder, &server.url("/mcp"), &[]);
    let log = folder.0.path().join("stdio.jsonl");
    for (mode, version) in [("legacy", "2025-11-25"), ("auto", "2026-07-28")] {
        let client = || {
            let mut client = python();
            client.args(["integration-tests/clients/mcp_client.py", mode]);
            client
        };
        let (mut http, mut stdio) = (client(), client());
        http.arg(over_http.url("/mcp"));
        stdio
            .args([
                env!("CARGO_BIN_EXE_receipts"),
                "mcp",
                "--pack",
                "finance",
                "--store",
                "memory",
                "--decisions",
            ])
            .arg(&log);
        stdio.arg("--").arg(python().get_program()).arg(SERVER);
        for client in [http, stdio] {
            let said: Value = succeeds(client).await.parse().unwrap();
            assert_eq!([&said["version"], &said["receipt"]["status"]], [version, "success"]);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_rules_see_all_of_a_result_and_withhold_it_each_time_it_comes() {
    let ((upstream, _), folder) = (scripted(false).await, Folder::with(&[]));
    let gate =
        gate(&folder, &upstream, &["--pack", "healthcare", "--caller", "a", "--attribute", "patient=p1"]);
    let send = async |mut request: Value, answer: &Value| {
        request["params"]["answer"] = answer.clone();
        post(&gate.url("/"), &[], &request).await.text().to_owned()
    };
    let other = json!({ "content": [{ "type": "text", "text": "{\"count\":1}" }], "structuredContent": { "patient_id": "p2" } });
    send(call(1, "get_patient_chart", &json!({ "patient_id": "p1" })), &json!({ "task": { "taskId": "t" } }))
        .await;
    for _ in 0..2 {
        let shown =
            send(json!({ "id": 2, "method": "tasks/result", "params": { "taskId": "t" } }), &other).await;
        assert!(shown.contains("withheld") && !shown.contains("p2"), "{shown}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_the_server_turns_away_can_be_sent_again() {
    let server = async |headers: http::HeaderMap| match headers.contains_key("authorization") {
        true => Ok(typed(JSON, r#"{"id":1,"result":{"content":[{"type":"text","text":"ok"}]}}"#)),
        false => Err(http::StatusCode::UNAUTHORIZED),
    };
    let folder = Folder::with(&[]);
    let (gate, pay) = (
        gate(&folder, &serve(Router::new().fallback(server)).await, &[]),
        call(1, "send_payment", &payment("acme", 20)),
    );
    assert_eq!(post(&gate.url("/"), &[("mcp-session-id", "s")], &pay).await.status, 401);
    assert!(
        post(&gate.url("/"), &[("mcp-session-id", "s"), ("authorization", "k")], &pay)
            .await
            .text()
            .contains(RECEIPT)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_with_no_session_has_its_own_earlier_calls_as_its_history() {
    let ((upstream, _), folder) = (scripted(false).await, Folder::with(&[]));
    let gate = gate(&folder, &upstream, &[]);
    let mut look_up = call(1, "get_charge", &json!({ "charge_id": "ch_1" }));
    look_up["params"]["answer"] =
        json!({ "structuredContent": { "id": "ch_1", "amount": 20, "currency": "USD" }, "content": [] });
    let refund = call(1, "create_refund", &json!({ "charge_id": "ch_1", "amount": 400, "currency": "USD" }));
    let ask = async |token, request| {
        post(&gate.url("/"), &[("authorization", token)], request).await.text().to_owned()
    };
    ask("Bearer a", &look_up).await;
    assert!(ask("Bearer a", &refund).await.contains("more than was charged"));
    assert!(!ask("Bearer b", &refund).await.contains("more than was charged"));
}
