//! The ledger on SQLite: what it records, what it shows of tampering, and what it survives.

use std::fs;

use axum::{Json, Router};
use rusqlite::Connection;
use serde_json::{Value, json};
use tower_receipts::{Caller, Claim, Gate, Key, Keyring, Mode, ReceiptLayer};

use crate::{
    cli::Folder,
    holds::{controller, finance, hold},
    packs::{calls_of, pay, payment},
    support::*,
};

/// Two processes' chains: payments, a chart read, an approval, a rejection and a reply in shadow.
async fn history() -> Folder {
    let folder = Folder::with(&[]);
    let start = || finance().sqlite(folder.path("receipts.db")).build().unwrap();
    let gate = start();
    pay(&calls_of(&gate, Caller::new("=ann")), "Quartz Ltd", 20).await.unwrap();
    let calls = calls_of(&gate, Caller::new("bo"));
    calls.begin("get_chart", &json!({ "patient_id": "p-77" })).await.unwrap().finish("psoriasis").await;
    let id = hold(&gate, "acme", 5000).await;
    gate.approve(&id, &controller("cy"), "a | b").await.unwrap();
    pay(&calls_of(&gate, Caller::new("ann")), "acme", 5000).await.unwrap();
    gate.flush().await;

    let gate = start();
    for mode in [Mode::Enforce, Mode::Shadow] {
        let reply = json!({ "reply": "I've refunded card 4242 4242 4242 4242." }).to_string();
        through(&ReceiptLayer::new(gate.clone()).mode(mode), &json!({}), typed(JSON, reply)).await;
    }
    gate.flush().await;
    folder
}

/// A copy of the store, after `sql` has run on it.
fn altered(original: &Folder, sql: &str) -> Folder {
    let copy = Folder::with(&[(
        "receipts.db.keys.json",
        &fs::read(original.path("receipts.db.keys.json")).unwrap(),
    )]);
    Connection::open(original.path("receipts.db"))
        .unwrap()
        .execute("VACUUM INTO ?1", [copy.path("receipts.db").to_str()])
        .unwrap();
    Connection::open(copy.path("receipts.db")).unwrap().execute_batch(sql).unwrap();
    copy
}

fn ids(folder: &Folder, flags: &str) -> Vec<String> {
    let listed = folder.run(format!("ledger list --format jsonl {flags}").trim(), "").lines();
    listed.iter().map(|entry| entry["id"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn every_decision_is_listed_explained_and_reported_and_nothing_raw_is_on_disk() {
    let folder = history().await;
    let counts = [
        "",
        "--caller ann",
        "--subject P-77",
        "--rule fin.payout",
        "--decision REJECT",
        "--since 1h",
        "--until 2020/01/01",
    ]
    .map(|flags| ids(&folder, flags).len());
    assert_eq!(counts, [6, 2, 1, 2, 2, 6, 0]);
    let shown = folder.run(&format!("ledger show {}", ids(&folder, "--decision escalate")[0]), "").out;
    assert!(
        ["review[fin.payout]", "it was prevented", "approve", "success"]
            .iter()
            .all(|part| shown.contains(part)),
        "{shown}"
    );
    assert!(
        folder
            .run(&format!("ledger show --packet {}", ids(&folder, "--decision reject")[0]), "")
            .out
            .contains("packet.v1")
    );

    let report: Value = folder.run("ledger report --format json", "").out.parse().unwrap();
    assert_eq!(
        [&report["decisions"]["call"], &report["outcomes"]],
        [&json!({ "allow": 3, "escalate": 1 }), &json!({ "success": 3 })]
    );
    assert_eq!(
        (report["shadow"].as_object().unwrap().len(), &report["reviews"][0]["reviewer"]),
        (1, &json!("cy"))
    );
    let markdown = folder.run("ledger report", "").out;
    assert!(markdown.contains("fin.sanctions") && markdown.contains(r"a \| b"), "{markdown}");

    let disk = fs::read(altered(&folder, "").path("receipts.db")).unwrap();
    assert!(
        ["4242 4242", "psoriasis", "p-77", "Quartz"]
            .iter()
            .all(|raw| !String::from_utf8_lossy(&disk).contains(raw))
    );
}

#[tokio::test]
async fn each_kind_of_tampering_is_caught_and_its_first_entry_named() {
    let folder = history().await;
    assert_eq!(folder.run("ledger verify", "").code, 0);
    let (first, last) = ("(SELECT MIN(id) FROM receipts_chains)", "(SELECT MAX(id) FROM receipts_chains)");
    let cases = [
        (format!("UPDATE receipts_ledger SET body = replace(body, 'allow', 'reject') WHERE seq = 3 AND chain = {first}"), "entry 3: the entry does not match"),
        (format!("DELETE FROM receipts_ledger WHERE seq = 4 AND chain = {first}"), "entry 4: the entry is missing"),
        ("UPDATE receipts_ledger SET seq = seq + 90 WHERE seq IN (3, 4); UPDATE receipts_ledger SET seq = 97 - seq WHERE seq > 90".to_owned(), "entry 3: the entry does not match"),
        (format!("DELETE FROM receipts_ledger WHERE seq > 3 AND chain = {last}"), "entry 4: the entry is missing"),
        ("UPDATE receipts_ledger SET at = 0 WHERE seq = 3".to_owned(), "entry 3: the entry is filed under another"),
        (format!("DELETE FROM receipts_ledger WHERE chain = {first}; DELETE FROM receipts_chains WHERE id = {first}"), "entry 1: the entry is missing"),
        (format!("DELETE FROM receipts_chains WHERE id = {last}"), "not registered"),
        (format!("UPDATE receipts_chains SET signed = replace(signed, '\"seq\":4', '\"seq\":3') WHERE id = {last}"), "signature of the chain's checkpoint does not match"),
    ];
    for (sql, expected) in cases {
        let ran = altered(&folder, &sql).run("ledger verify", "");
        assert!(ran.code == 1 && ran.out.contains(expected), "{sql}: {}{}", ran.out, ran.err);
    }

    // Only a checkpoint kept elsewhere can show that the latest chain is gone.
    let kept = folder.run("ledger checkpoint", "").out;
    let cut = altered(
        &folder,
        &format!(
            "DELETE FROM receipts_ledger WHERE chain = {last}; DELETE FROM receipts_chains WHERE id = {last}"
        ),
    );
    assert_eq!(
        [cut.run("ledger verify", "").code, cut.run("ledger verify --checkpoints -", &kept).code],
        [0, 1]
    );
    let covered = folder.run("ledger verify --checkpoints -", &kept).out;
    assert!(covered.starts_with("verified") && !covered.contains("not yet covered"), "{covered}");
}

#[tokio::test]
async fn an_edit_shows_even_when_the_hashes_are_made_again() {
    use sha2::{Digest, Sha256};
    let folder = altered(
        &history().await,
        "UPDATE receipts_ledger SET body = replace(body, '\"shadow\",', '\"enforce\",') WHERE body LIKE '%\"mode\":\"shadow\"%'",
    );
    let (database, sha) = (Connection::open(folder.path("receipts.db")).unwrap(), |text: &str| {
        hex::encode(Sha256::digest(text))
    });
    let last = "chain = (SELECT MAX(id) FROM receipts_chains) AND seq";
    let read = |column, seq| {
        database
            .query_row(&format!("SELECT {column} FROM receipts_ledger WHERE {last} = {seq}"), [], |row| {
                row.get::<_, String>(0)
            })
            .unwrap()
    };
    database
        .execute(
            &format!("UPDATE receipts_ledger SET hash = ?1 WHERE {last} = 4"),
            [sha(&(read("hash", 3) + &sha(&read("body", 4))))],
        )
        .unwrap();
    assert!(folder.run("ledger verify", "").out.contains("was rewritten"));
}

#[tokio::test]
async fn an_export_verifies_with_the_public_key_alone_even_after_a_rotation() {
    let folder = history().await;
    let old = folder.run("keys list", "").out.split('\t').next().unwrap().to_owned();
    for step in ["keys rotate", &format!("keys retire {old}"), "ledger verify"] {
        assert_eq!(folder.run(step, "").code, 0, "{step}");
    }
    let auditor = Folder::with(&[("public.json", folder.run("keys public", "").out.as_bytes())]);
    let verify = |export: &str| auditor.run("ledger verify --keys public.json -", export).code;
    for flags in ["--format jsonl", "--format csv", "--caller bo"] {
        let export = folder.run(&format!("ledger export {flags}"), "").out;
        let without_end = export.trim_end().rsplit_once('\n').unwrap().0;
        let resaved = format!("\u{feff}{}\r\n", export.replace('\n', "\r\n"));
        assert_eq!(
            [
                verify(&export),
                verify(&resaved),
                verify(&export.replacen("allow", "reject", 1)),
                verify(without_end)
            ],
            [0, 0, 1, 1],
            "{flags}"
        );
        assert!(export.contains("fin.payout") && !export.contains("acme") && !export.contains(",=ann"));
    }
}

#[tokio::test]
async fn replay_shows_what_another_pack_changes_and_pruning_keeps_the_chain() {
    let folder = history().await;
    fs::write(folder.path("strict.toml"), "packs = ['finance']\npolicy.limits.finance.payout.USD = 10")
        .unwrap();
    let replay = |folder: &Folder, flags: &str| {
        let ran = folder.run(&format!("replay {flags}"), "");
        (ran.code, ran.out)
    };
    assert_eq!(
        replay(&folder, "--pack finance"),
        (0, "6 the same, 0 changed, 0 unreplayable, 0 erased; 0 were made under another policy\n".to_owned())
    );
    let (code, out) = replay(&folder, "--config strict.toml");
    assert!(
        code == 1 && out.contains("allow -> escalate  fin.payout") && out.contains("5 the same, 1 changed"),
        "{out}"
    );
    let damaged =
        altered(&folder, "UPDATE receipts_documents SET body = substr(body, 2) WHERE kind = 'content'");
    assert!(replay(&damaged, "--pack finance").1.contains("unreplayable_trace"));

    assert_eq!(folder.run("ledger prune", "").code, 2);
    folder.run("ledger legal-hold place inquiry --subject p-77", "");
    assert!(
        folder
            .run("ledger prune --before now", "")
            .out
            .starts_with("erased the content of 5 decisions; kept that of 1")
    );
    assert!(replay(&folder, "--pack finance").1.contains("1 the same, 0 changed, 0 unreplayable, 5 erased"));
    folder.run("ledger legal-hold lift inquiry", "");
    assert!(folder.run("ledger prune --subject p-77", "").out.starts_with("erased the content of 1 "));
    assert_eq!((folder.run("ledger verify", "").code, ids(&folder, "").len()), (0, 6));
    let left = "SELECT COUNT(*) FROM receipts_documents WHERE kind IN ('record', 'hold', 'packet')";
    assert_eq!(
        Connection::open(folder.path("receipts.db"))
            .unwrap()
            .query_row(left, [], |row| row.get::<_, i64>(0))
            .unwrap(),
        0
    );
}

#[tokio::test]
async fn a_newer_schema_or_the_wrong_key_is_refused_and_the_file_is_untouched() {
    let original = history().await;
    for (sql, cause) in [
        ("INSERT INTO receipts_schema VALUES (99)", "schema is version 99"),
        ("", "not among the keys given"),
    ] {
        let folder = altered(&original, sql);
        fs::remove_file(folder.path("receipts.db.keys.json")).unwrap();
        let (before, keys) = (
            fs::read(folder.path("receipts.db")).unwrap(),
            Keyring::new().key(Key::ed25519("other", &[1; 32])),
        );
        let error =
            Gate::builder().keys(keys).sqlite(folder.path("receipts.db")).build().unwrap_err().to_string();
        assert!(error.contains(cause) && fs::read(folder.path("receipts.db")).unwrap() == before, "{error}");
        assert!(folder.run("ledger verify", "").err.contains("the key file is missing"));
    }
}

#[tokio::test]
async fn a_verdict_that_another_engine_would_change_replays_as_changed() {
    let folder = Folder::with(&[]);
    let gate = Gate::builder()
        .sqlite(folder.path("receipts.db"))
        .detector(|_: &str| vec![Claim::new(0..5, "refund")])
        .build()
        .unwrap();
    through(
        &ReceiptLayer::new(gate.clone()),
        &json!({}),
        typed(JSON, json!({ "reply": "Hello there." }).to_string()),
    )
    .await;
    gate.flush().await;
    let ran = folder.run("replay", "");
    assert!(
        ran.out.contains("reject -> allow") && ran.out.contains("1 changed, 0 unreplayable"),
        "{}",
        ran.out
    );
}

#[tokio::test]
async fn a_store_of_format_1_opens_whole() {
    let folder = Folder::with(&[
        ("receipts.db", include_bytes!("fixtures/store-v1.db")),
        ("receipts.db.keys.json", include_bytes!("fixtures/store-v1.keys.json")),
    ]);
    assert!(folder.run("ledger verify", "").out.starts_with("verified: 15 entries in 2 chains"));
    assert!(folder.run("replay --pack finance", "").out.contains("0 unreplayable, 0 erased"));
    assert_eq!(
        folder.run("review list --history --format jsonl", "").lines()[0]["votes"][0]["reviewer"],
        "cy"
    );
    assert_eq!(
        folder
            .run("ledger verify --keys receipts.db.keys.json -", include_str!("fixtures/export-v1.jsonl"))
            .code,
        0
    );
    let gate = Gate::builder().sqlite(folder.path("receipts.db")).build().unwrap();
    assert!(calls_of(&gate, Caller::new("ann")).check("I've paid acme $5,000.").await.is_allowed());
}

#[tokio::test(flavor = "multi_thread")]
async fn kill_9_under_load_loses_nothing_that_was_acknowledged() {
    use std::sync::{Arc, Mutex};
    let (folder, ran, answered) =
        (Folder::with(&[]), Arc::new(Mutex::new(0)), Arc::new(Mutex::new(Vec::new())));
    let counter = Arc::clone(&ran);
    // A tool that never answers, so that the crash orphans its intent.
    let stuck = move || async move {
        *counter.lock().unwrap() += 1;
        std::future::pending::<()>().await;
    };
    let upstream = serve(
        Router::new()
            .route("/mcp", axum::routing::post(stuck))
            .fallback(async || Json(json!({ "reply": CLAIM }))),
    )
    .await;
    let start = |arguments: &[&str]| {
        Server::start(receipts().current_dir(folder.0.path()).args(arguments).args([
            "--listen",
            "127.0.0.1:0",
            "--log",
            "error",
        ]))
    };
    let (mut proxy, mut mcp) = (
        start(&["proxy", "--upstream", &upstream]),
        start(&["mcp", "--upstream", &format!("{upstream}/mcp")]),
    );
    for n in 0..8 {
        let (chat, tools, answered) = (proxy.url("/chat"), mcp.url("/"), Arc::clone(&answered));
        let call = json!({ "id": 1, "method": "tools/call", "params": { "name": "send_payment", "arguments": payment("acme", n) } });
        tokio::spawn(async move { try_post(&tools, &call).await });
        tokio::spawn(async move {
            while let Some(id) = try_post(&chat, &json!({})).await {
                answered.lock().unwrap().push(id);
            }
        });
    }
    while answered.lock().unwrap().len() < 100 || *ran.lock().unwrap() < 8 {
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
    for server in [&mut proxy, &mut mcp] {
        server.child.kill().unwrap();
        server.child.wait().unwrap();
    }
    let stored = ids(&folder, "--decision reject");
    assert!(answered.lock().unwrap().iter().all(|id| stored.contains(id)));
    assert_eq!(folder.run("ledger verify", "").code, 0);
    assert_eq!(
        folder.run("ledger report --format json", "").out.parse::<Value>().unwrap()["outcomes"],
        json!({ "unknown": 8 })
    );
}

/// The verdict's id, unless the server has gone.
async fn try_post(url: &str, body: &Value) -> Option<String> {
    let client =
        hyper_util::client::legacy::Client::builder(hyper_util::rt::TokioExecutor::new()).build_http();
    let response = client.request(http::Request::post(url).body(body.to_string()).unwrap()).await.ok()?;
    Some(response.headers().get("x-receipts-verdict")?.to_str().ok()?.to_owned())
}
