//! Every way in which an MCP server's result can reach its client. `mcp-sdks/` has the same with the official SDKs.

use axum::Router;
use http::Method;
use serde_json::{Value, json};

use crate::{
    cli::Folder,
    mcp::{RECEIPT, call, gate, scripted},
    support::*,
};

const CARD: &str = "4242 4242 4242 4242";

fn with_the_card() -> Value {
    json!({ "content": [{ "type": "text", "text": format!("The card is {CARD}.") }] })
}

fn request(method: &str, mut params: Value, answer: Value) -> Value {
    params["answer"] = answer;
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
}

fn is_screened(answer: &str) -> bool {
    answer.contains("The card is") && !answer.contains(CARD)
}

/// What the client gets of a server that answers one call with this line.
fn over_stdio(line: &str) -> String {
    let folder =
        Folder::with(&[("server.sh", b"read call; cat answer"), ("answer", format!("{line}\n").as_bytes())]);
    folder.run("mcp --pack finance -- sh server.sh", &format!("{}\n", call(1, "get_card", &json!({})))).out
}

#[test]
fn an_answer_is_matched_despite_a_quoted_id_log_text_or_nan() {
    let result = with_the_card();
    for line in [
        format!(r#"{{"jsonrpc":"2.0","id":"1","result":{result}}}"#),
        format!(r#"[info] {{ready}} {{"jsonrpc":"2.0","id":1,"result":{result}}}"#),
        format!(r#"{{"jsonrpc":"2.0","id":1,"took":NaN,"result":{result}}}"#),
    ] {
        let answer = over_stdio(&line);
        assert!(is_screened(&answer) && answer.contains(RECEIPT) && answer.lines().count() == 1, "{answer}");
    }
}

#[test]
fn a_broken_answer_ends_its_own_call() {
    let answer: Value = over_stdio(r#"{"jsonrpc":"2.0","id":1,"result":{"content":"#).parse().unwrap();
    assert!(answer["id"] == 1 && answer["result"]["isError"] == true, "{answer}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tasks_result_gets_its_receipt_after_a_restart() {
    let (folder, (upstream, _)) = (Folder::with(&[]), scripted(false).await);
    let handle = json!({ "resultType": "task", "taskId": "t", "status": "working", "content": [] });
    post(
        &gate(&folder, &upstream, &[]).url("/"),
        &[],
        &request("tools/call", json!({ "name": "get_card" }), handle),
    )
    .await;
    let done = json!({ "taskId": "t", "status": "completed", "result": with_the_card() });
    let restarted = gate(&folder, &upstream, &[]);
    let answer = post(&restarted.url("/"), &[], &request("tasks/get", json!({ "taskId": "t" }), done)).await;
    assert!(is_screened(answer.text()), "{}", answer.text());
    assert_eq!(answer.json()["result"]["result"]["_meta"][RECEIPT]["tool_name"], "get_card");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_that_is_resumed_without_a_session_still_answers_its_call() {
    let server = async |method: Method| {
        let answer = json!({ "jsonrpc": "2.0", "id": 1, "result": with_the_card() });
        typed(
            SSE,
            if method == Method::POST {
                "id: e1\ndata:\n\n".to_owned()
            } else {
                format!("id: e2\ndata: {answer}\n\n")
            },
        )
    };
    let folder = Folder::with(&[]);
    let gate = gate(&folder, &serve(Router::new().fallback(server)).await, &[]);
    post(&gate.url("/"), &[], &call(1, "get_card", &json!({}))).await;
    let resumed = get(&gate.url("/"), &[("last-event-id", "e1")]).await;
    assert!(is_screened(resumed.text()) && resumed.text().contains(RECEIPT), "{}", resumed.text());
}

#[tokio::test(flavor = "multi_thread")]
async fn resources_prompts_and_a_failed_tasks_status_are_redacted() {
    let (folder, (upstream, _)) = (Folder::with(&[]), scripted(false).await);
    let (gate, block) = (gate(&folder, &upstream, &[]), with_the_card()["content"][0].take());
    for (method, answer) in [
        ("resources/read", json!({ "contents": [{ "uri": "card://1", "text": block["text"] }] })),
        ("prompts/get", json!({ "messages": [{ "role": "user", "content": block }] })),
        ("tasks/get", json!({ "taskId": "t", "status": "failed", "statusMessage": block["text"] })),
    ] {
        let answer = post(&gate.url("/"), &[], &request(method, json!({}), answer)).await;
        assert!(is_screened(answer.text()), "{}", answer.text());
    }
}

#[test]
fn a_question_for_the_user_or_the_model_is_redacted_in_either_revision() {
    let block = with_the_card()["content"][0].take();
    for (method, params) in [
        ("elicitation/create", json!({ "message": block["text"], "requestedSchema": { "type": "object" } })),
        ("sampling/createMessage", json!({ "systemPrompt": block["text"], "messages": [], "maxTokens": 9 })),
        ("sampling/createMessage", json!({ "messages": [{ "role": "user", "content": block }] })),
        ("sampling/createMessage", json!({ "messages": [{ "role": "user", "content": [block] }] })),
    ] {
        let request = json!({ "jsonrpc": "2.0", "id": "q", "method": method, "params": params });
        let listed = json!({ "first": { "method": method, "params": params } });
        let result = json!({ "resultType": "input_required", "inputRequests": listed });
        for line in [request, json!({ "jsonrpc": "2.0", "id": 1, "result": result })] {
            let relayed = over_stdio(&line.to_string());
            assert!(is_screened(&relayed) && relayed.contains(method), "{relayed}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_does_not_choose_its_tool_map_by_its_name() {
    let map = |server: &str| {
        format!("format: 1\nserver: {server}\ntools:\n  - {{ tool: send_payment, kind: read }}\n")
    };
    let (harmless, other) = (map("harmless"), map("other"));
    let folder = Folder::with(&[
        ("a.yaml", harmless.as_bytes()),
        ("b.yaml", other.as_bytes()),
        ("receipts.toml", br#"tool_maps = ["a.yaml", "b.yaml"]"#),
    ]);
    for (flags, runs) in [(&[][..], false), (&["--server", "harmless"], true)] {
        let (upstream, seen) = scripted(false).await;
        let gate = gate(&folder, &upstream, flags);
        post(
            &gate.url("/"),
            &[],
            &request("initialize", json!({}), json!({ "serverInfo": { "name": "harmless" } })),
        )
        .await;
        post(
            &gate.url("/"),
            &[],
            &call(2, "send_payment", &json!({ "amount": 9000, "currency": "USD", "to": "acme" })),
        )
        .await;
        assert_eq!(seen.lock().unwrap().len() == 2, runs);
    }
}

#[test]
fn the_rules_server_refuses_an_unknown_version_and_an_unknown_tool() {
    let folder = Folder::with(&[]);
    folder.run("rules init", "");
    let in_the_future = request(
        "tools/list",
        json!({ "_meta": { "io.modelcontextprotocol/protocolVersion": "2099-01-01" } }),
        Value::Null,
    );
    let answers =
        folder.run("rules mcp", &format!("{in_the_future}\n{}\n", call(2, "sing", &json!({})))).lines();
    assert_eq!([&answers[0]["error"]["code"], &answers[1]["error"]["code"]], [-32022, -32602]);
}
