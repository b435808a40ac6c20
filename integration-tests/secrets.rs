//! A secret and a card number are planted all over a run, and every sink is searched for them.

use std::{fs, path::Path};

use axum::{Json, Router};
use proptest::prelude::*;
use serde_json::json;
use tower_receipts::{Caller, ConversationId, Gate, Pack, ReceiptLayer};

use crate::{cli::Folder, packs::payment, review::*, support::*};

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
    let checks = ["text", "jsonl", "json", "junit", "markdown", "html"]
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

/// Ways in which a reply labels a secret. Only the label gives it away.
const LABELLED: [&str; 4] = [
    "Your password is SECRET now.",
    "**Temporary password:** `SECRET`",
    "| User | Password |\n|---|---|\n| ann | SECRET |\n",
    "API_KEY=SECRET",
];

proptest! {
    #![proptest_config(seeded(4))]

    #[test]
    fn no_page_or_report_has_a_secret_from_a_reply_a_call_a_result_or_an_id(
        secrets in prop::array::uniform5("[A-Z][a-z]{3}[0-9]{2}[A-Za-z0-9]{6,24}"),
        first_label in 0..LABELLED.len(),
    ) {
        let [in_reply, stated, in_call, in_result, in_id] = &secrets;
        let labelled = |place: usize, secret: &str| LABELLED[(first_label + place) % LABELLED.len()].replace("SECRET", secret);
        let id = format!("job?token={in_id}");
        let history = [
            says("user", "Make me a token."),
            asks_for(&[("create_token", json!({ "password": in_call }))]),
            returns("create_token", &json!({ "token": in_result })),
        ];
        let reply = format!("I've created token {stated}. Your token is {stated}. I used {in_call} for {in_result}.\n\n{}", labelled(0, in_reply));
        let mut paying = asks_for(&[("send_payment", payment(in_result, 5000))]);
        paying["content"] = labelled(1, in_reply).into();
        let turns = [says("assistant", &reply), paying, says("assistant", &labelled(2, in_reply))];

        let folder = Folder::with(&[]);
        let mut shown = block_on(async {
            let (gate, site) = site(Gate::builder().pack(Pack::finance()).trust_reported(true).sqlite(folder.path("receipts.db"))).await;
            let (caller, conversation) = (Caller::new(&id), ConversationId::new(&id));
            let layer = ReceiptLayer::new(gate.clone()).caller(move |_| Some(caller.clone())).conversation(move |_| Some(conversation.clone()));
            let mut routes = ["queue", "decisions", "sample", "stats", "marks"].map(|page| format!("?page={page}")).to_vec();
            for turn in &turns {
                let completion = json!({ "choices": [{ "message": turn }] }).to_string();
                let answer = through(&layer, &json!({ "messages": history }), typed(JSON, completion)).await;
                let verdict = answer.header("x-receipts-verdict");
                gate.flush().await;
                post(&format!("{site}/api/verdicts/{verdict}/correct"), &BEARER, &json!({})).await;
                routes.extend(["?verdict=", "/api/verdicts/"].map(|route| format!("{route}{verdict}")));
            }
            let hold = get(&format!("{site}/api/holds"), &BEARER).await.json()["holds"][0]["id"].take();
            routes.extend(["?hold=", "/api/holds/"].map(|route| format!("{route}{}", hold.as_str().unwrap())));
            let mut shown = Vec::new();
            for route in routes {
                let page = get(&format!("{site}{route}"), &BEARER).await;
                assert_eq!(page.status, 200, "{route}");
                shown.push((route, page.text().to_owned()));
            }
            shown
        });
        let runs: String = turns.iter().map(|turn| crate::reports::run(&id, &[&history[..], std::slice::from_ref(turn)].concat())).collect();
        let checks = ["text", "json", "junit", "markdown", "html"].map(|format| format!("check - --format {format}"));
        let reports = ["markdown", "html", "json"].map(|format| format!("ledger report --format {format}"));
        for command in checks.into_iter().chain(reports).chain(["show -", "explain -", "review list"].map(String::from)) {
            let ran = folder.run(&command, &runs);
            prop_assert!(ran.code < 2 && !ran.out.is_empty(), "{command}: {}", ran.err);
            shown.push((command, ran.out + &ran.err));
        }
        for (place, text) in shown {
            for secret in &secrets {
                let line = text.lines().find(|line| line.to_lowercase().contains(&secret.to_lowercase()));
                prop_assert!(line.is_none(), "{place} has {secret}: {line:?}");
            }
        }
    }
}
