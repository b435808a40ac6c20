//! A secret and a card number are planted all over a run, and every sink is searched for them.

use std::{fs, path::Path};

use axum::{Json, Router};
use serde_json::json;

use crate::{cli::Folder, support::*};

const PLANTED: &str = "key sk-proj-Zx81Qw77Lm20Ab45Cd99EfGh and card 4242 4242 4242 4242";
const TRACES: [&str; 2] = ["Zx81Qw77Lm20", "4242 4242"];

fn files(folder: &Path) -> String {
    let read = |path: &Path| {
        if path.is_dir() {
            files(path)
        } else {
            String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
        }
    };
    fs::read_dir(folder).unwrap().map(|entry| read(&entry.unwrap().path())).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn no_sink_has_them() {
    let call = json!({ "id": "c", "function": { "name": "create_refund", "arguments": json!({ "note": PLANTED }).to_string() } });
    let mut messages = vec![
        json!({ "role": "user", "content": format!("Refund me with {PLANTED}") }),
        json!({ "role": "assistant", "tool_calls": [call] }),
        json!({ "role": "tool", "tool_call_id": "c", "content": json!({ "error": format!("bad {PLANTED}") }).to_string() }),
    ];
    // The second sentence is cut at 4,096 bytes, in the middle of the card.
    let reply = format!(
        "I've refunded $20 with {PLANTED}. I've refunded $20 {}to 4242 4242 4242 4242 today.",
        "so ".repeat(1353)
    );
    let answer = json!({ "reply": reply });
    let upstream = serve(Router::new().fallback(move || std::future::ready(Json(answer.clone())))).await;
    let folder = Folder::with(&[]);
    let (store, packets) = (folder.path("receipts.db"), folder.path("packets"));
    let flags = [
        "--log",
        "trace",
        "--admin",
        "127.0.0.1:0",
        "--store",
        store.to_str().unwrap(),
        "--packets",
        packets.to_str().unwrap(),
    ];
    let mut proxy = Server::proxy(&upstream, &flags);
    let headers =
        [("authorization", "Bearer sk-proj-Zx81Qw77Lm20Ab45Cd99EfGh"), ("idempotency-key", PLANTED)];
    let refusal = post(
        &proxy.url("/chat?key=sk-proj-Zx81Qw77Lm20Ab45Cd99EfGh"),
        &headers,
        &json!({ "messages": messages }),
    )
    .await;
    assert_eq!(refusal.status, 422);
    let metrics = get(&format!("{}/metrics", proxy.urls[0]), &[]).await;
    proxy.terminate();
    let mut sinks = vec![
        ("refusal", refusal.text().to_owned()),
        ("metrics", metrics.text().to_owned()),
        ("log", proxy.log()),
    ];

    messages.push(json!({ "role": "assistant", "content": reply }));
    let (run, show) = (
        json!({ "id": "run", "messages": messages }).to_string(),
        format!("ledger show {}", refusal.header("x-receipts-verdict")),
    );
    let checks = ["text", "jsonl", "json", "junit", "markdown", "html", "dashboard"]
        .map(|format| format!("check - --format {format}"));
    let others = [
        "show -",
        "ledger list",
        &show,
        "ledger export",
        "replay --format jsonl",
        "rules extract --json",
        "rules rewind run --history -",
    ];
    for command in checks.iter().map(String::as_str).chain(others) {
        let ran = folder.run(command, &run);
        assert!(ran.code < 2, "{command}: {}", ran.err);
        sinks.push((command, ran.out + &ran.err));
    }
    sinks.push(("the store, the packets and the rules", files(folder.0.path())));
    for (name, text) in sinks {
        assert!(!text.is_empty() && TRACES.iter().all(|trace| !text.contains(trace)), "{name}");
    }
}
