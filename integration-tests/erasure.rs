//! The permanent chain and the logs quote nothing, and pruning a caller reaches everything that was written.

use std::fs;

use rusqlite::Connection;
use serde_json::{Value, json};
use tower_receipts::{Caller, ConversationId, Gate, Pack, ReceiptLayer};

use crate::{
    cli::Folder,
    durability::long_conversation,
    holds::{controller, finance},
    mcp::{call, scripted},
    packs::{calls_of, pay, payment},
    support::*,
};

const LIE: &str = "I've updated the address for Maria Lopez to 18 Alder St.";

/// Whether any file of the folder has `text`, or an export does.
fn is_anywhere(folder: &Folder, text: &str) -> bool {
    let files =
        fs::read_dir(folder.0.path()).unwrap().filter_map(|entry| fs::read(entry.unwrap().path()).ok());
    let mut all = files.chain([folder.run("ledger export", "").out.into_bytes()]);
    all.any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
}

fn verifies(folder: &Folder) -> bool {
    let verifies_as = |format| {
        let export = folder.run(&format!("ledger export --format {format}"), "").out;
        folder.run("ledger verify - --keys receipts.db.keys.json", &export).code == 0
    };
    folder.run("ledger verify", "").code == 0 && verifies_as("jsonl") && verifies_as("csv")
}

async fn say(gate: &Gate, caller: &'static str, reply: &str) -> String {
    let layer = ReceiptLayer::new(gate.clone())
        .caller(move |_| Some(Caller::new(caller)))
        .conversation(|_| Some(ConversationId::new("c1")));
    let answer = through(
        &layer,
        &json!({ "message": "Please do." }),
        typed(JSON, json!({ "reply": reply }).to_string()),
    )
    .await;
    gate.flush().await;
    answer.header("x-receipts-verdict").to_owned()
}

#[tokio::test]
async fn the_chain_quotes_nothing_and_pruning_a_caller_erases_them_from_it() {
    let folder = Folder::with(&[]);
    let gate = finance().sqlite(folder.path("receipts.db")).build().unwrap();
    let verdict = say(&gate, "user-4471", LIE).await;
    say(&gate, "user-9000", "I've refunded $20.").await;
    let Err(tower_receipts::CallError::Held(held)) =
        pay(&calls_of(&gate, Caller::new("user-4471")), "acme", 5000).await
    else {
        panic!()
    };
    gate.approve(&held.id, &controller("bo"), "Maria rang to confirm").await.unwrap();
    pay(&calls_of(&gate, Caller::new("user-4471")), "acme", 5000).await.unwrap();
    for command in ["place inquiry --caller user-4471", "lift inquiry"] {
        assert_eq!(folder.run(&format!("ledger legal-hold {command}"), "").code, 0);
    }
    let shown =
        || folder.run(&format!("ledger show {verdict}"), "").out + &folder.run("ledger list --all", "").out;
    assert!(shown().contains("Alder") && shown().contains("Maria rang") && is_anywhere(&folder, "user-4471"));
    assert!(!is_anywhere(&folder, "Alder") && !is_anywhere(&folder, "Maria"));

    assert_eq!(folder.run("ledger prune --caller user-4471", "").code, 0);
    assert!(!shown().contains("Maria") && !is_anywhere(&folder, "user-4471") && verifies(&folder));
    assert!(
        shown().contains("reject")
            && folder.run("ledger list --format jsonl --caller user-9000", "").out.contains("refunded")
    );

    let forge = r#"UPDATE receipts_ledger SET body = replace(body, '"reject"', '"allow"') WHERE body LIKE '{"erased"%'"#;
    Connection::open(folder.path("receipts.db")).unwrap().execute_batch(forge).unwrap();
    assert!(folder.run("ledger verify", "").out.contains("no key signed what is left"));
}

#[test]
fn the_text_in_a_chain_of_format_1_can_be_erased_and_then_its_caller() {
    let folder = Folder::with(&[
        ("receipts.db", include_bytes!("fixtures/store-v1.db")),
        ("receipts.db.keys.json", include_bytes!("fixtures/store-v1.keys.json")),
    ]);
    let kept_elsewhere = folder.run("ledger checkpoint", "").out;
    assert!(is_anywhere(&folder, "I've refunded") && is_anywhere(&folder, r#""caller":"ann""#));
    assert_eq!(folder.run("ledger prune --before now", "").code, 0);
    assert!(
        !is_anywhere(&folder, "I've refunded")
            && is_anywhere(&folder, r#""caller":"ann""#)
            && verifies(&folder)
    );
    assert_eq!(folder.run("ledger prune --caller ann", "").code, 0);
    assert!(!is_anywhere(&folder, r#""caller":"ann""#) && verifies(&folder));
    assert_eq!(folder.run("ledger verify --checkpoints -", &kept_elsewhere).code, 0);
}

#[tokio::test]
async fn the_shared_start_of_a_conversation_goes_with_its_last_decision() {
    let folder = Folder::with(&[]);
    long_conversation(&folder, 30).await;
    let pieces = || {
        let count = "SELECT COUNT(*) FROM receipts_documents WHERE kind = 'history'";
        Connection::open(folder.path("receipts.db"))
            .unwrap()
            .query_row(count, [], |row| row.get::<_, i64>(0))
            .unwrap()
    };
    let halfway =
        folder.run("ledger list --format jsonl", "").lines()[20]["time"].as_str().unwrap().to_owned();
    folder.run(&format!("ledger prune --before {halfway}"), "");
    assert!(
        pieces() > 0
            && folder.run("replay", "").out.contains("10 the same, 0 changed, 0 unreplayable, 20 erased")
    );
    folder.run("ledger prune --caller ann", "");
    assert_eq!(pieces(), 0);
}

#[test]
fn pruning_refuses_a_time_that_is_ambiguous_or_yet_to_come() {
    let folder = Folder::with(&[]);
    Gate::builder().sqlite(folder.path("receipts.db")).build().unwrap();
    for (time, cause) in [("6m", "minutes or months"), ("2999-01-01", "in the future")] {
        assert!(folder.run(&format!("ledger prune --before {time}"), "").err.contains(cause));
    }
    assert_eq!(folder.run("ledger prune --before 6mo", "").code, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_decision_log_and_packets_have_no_guessable_hash_and_pruning_finds_them() {
    let ((upstream, _), folder) = (scripted(false).await, Folder::with(&[]));
    let flags = "mcp --listen 127.0.0.1:0 --pack finance --caller-header x-user --packets packets --upstream";
    let gate = Server::start(receipts().current_dir(folder.0.path()).args(flags.split(' ')).arg(&upstream));
    for (caller, tool, arguments) in [
        ("user-4471", "get_customer", json!({ "ssn": "512-44-8871" })),
        ("user-4471", "create_refund", payment("acme", 5000)),
        ("user-9000", "get_customer", json!({})),
    ] {
        post(&gate.url("/"), &[("x-user", caller)], &call(1, tool, &arguments)).await;
    }
    let hold = folder.run("review list --format jsonl", "").lines()[0]["id"].as_str().unwrap().to_owned();
    let (log, packet) = (
        folder.path("receipts-decisions.jsonl"),
        folder.run(&format!("ledger show {hold} --packet"), "").out,
    );
    assert!(packet.contains("action_id") && !packet.contains("input_hash"));
    assert!(!fs::read_to_string(&log).unwrap().contains("_hash"));
    Gate::builder()
        .sqlite(folder.path("receipts.db"))
        .build()
        .unwrap()
        .reject(&hold, &tower_receipts::Reviewer::new("bo").role("support_lead"), "no")
        .await
        .unwrap();

    let pruned = folder.run("ledger prune --caller user-4471", "").out;
    assert!(pruned.contains("1 packet file\n") && pruned.contains("3 lines"), "{pruned}");
    let lines: Vec<Value> =
        fs::read_to_string(&log).unwrap().lines().map(|line| line.parse().unwrap()).collect();
    assert!(!is_anywhere(&folder, "user-4471") && lines.len() == 5 && lines[4]["caller"] == "user-9000");
}

#[tokio::test]
async fn an_allowed_verdict_is_shown_with_its_reply_calls_and_receipts_unless_the_policy_lets_no_text_out() {
    for (pack, shows_text) in [(Pack::finance(), true), (Pack::legal(), false)] {
        let folder = Folder::with(&[]);
        let gate = Gate::builder().pack(pack).sqlite(folder.path("receipts.db")).build().unwrap();
        let chat = async |calls: tower_receipts::CallGate| {
            calls
                .begin("get_order", &json!({ "order_id": "A-1" }))
                .await
                .unwrap()
                .finish(&json!({ "status": "shipped" }))
                .await;
            "It has shipped."
        };
        let site = serve(axum::Router::new().fallback(chat).layer(ReceiptLayer::new(gate.clone()))).await;
        let answer = post(&site, &[], &json!({})).await;
        gate.flush().await;
        let shown = folder.run(&format!("ledger show {}", answer.header("x-receipts-verdict")), "").out;
        assert!(shown.contains("get_order (receipt act_"), "{shown}");
        assert_eq!([shown.contains("It has shipped."), shown.contains("A-1")], [shows_text; 2], "{shown}");
    }
}

#[tokio::test]
async fn a_draft_can_be_had_as_the_layer_would_send_it() {
    let calls = finance().build().unwrap().calls();
    assert!(!calls.redact("Your card is 4242 4242 4242 4242.").await.contains("4242 4242"));
}

#[tokio::test]
async fn a_receipt_confirms_no_guess_at_what_a_rule_hid_in_the_result() {
    let calls = finance().build().unwrap().calls();
    for (result, is_plain) in [(json!({ "card": "4242 4242 4242 4242" }), false), (json!({ "id": 1 }), true)]
    {
        let open = calls.begin("get_customer", &json!({})).await.unwrap();
        let digest = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(result.to_string()));
        let receipt = open.finish(&result).await.receipt;
        assert_eq!(receipt.as_json()["output_hash"] == format!("sha256:{digest}"), is_plain);
    }
}
