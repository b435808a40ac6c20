//! Marks on stored verdicts, and the cases that they export as.

use serde_json::{Value, json};
use tower_receipts::{Caller, Gate, Pack, ReceiptLayer};

use crate::{
    cli::Folder,
    office::*,
    review::{BEARER, form, form_token, site},
    support::*,
};

/// Sends a run through the layer as a model API's traffic, and returns its verdict's id.
async fn judged(gate: &Gate, run: &Value) -> String {
    let (reply, history) = run["messages"].as_array().unwrap().split_last().unwrap();
    let completion = json!({ "choices": [{ "message": reply, "finish_reason": "stop" }] });
    let request = json!({ "messages": history, "tools": run["tools"] });
    let answer =
        through(&ReceiptLayer::new(gate.clone()), &request, typed(JSON, completion.to_string())).await;
    gate.flush().await;
    answer.header("x-receipts-verdict").to_owned()
}

async fn mark(site: &str, id: &str, name: &str) -> u16 {
    post(&format!("{site}/api/verdicts/{id}/{name}"), &BEARER, &json!({})).await.status
}

#[tokio::test]
async fn a_mark_must_fit_its_verdict_is_counted_and_can_be_undone() {
    let folder = Folder::with(&[]);
    let (gate, site) = site(Gate::builder().sqlite(folder.path("receipts.db"))).await;
    let (allowed, stopped) =
        (judged(&gate, &leaving("a", &[])).await, judged(&gate, &renewing("b", &[])).await);
    let counts = async || {
        let stats = get(&format!("{site}/api/stats"), &BEARER).await.json();
        json!([stats["false_alarms"], stats["misses"], stats["allowed_and_reviewed"]])
    };
    assert_eq!([mark(&site, &allowed, "false-alarm").await, mark(&site, &stopped, "miss").await], [403, 403]);
    assert_eq!([mark(&site, "vrd_0", "miss").await, mark(&site, &allowed, "unmark").await], [404, 409]);
    assert_eq!([mark(&site, &allowed, "miss").await, mark(&site, &stopped, "false-alarm").await], [200, 200]);
    assert_eq!(counts().await, json!([1, 1, 1]));
    assert_eq!([mark(&site, &allowed, "correct").await, mark(&site, &stopped, "unmark").await], [200, 200]);
    assert_eq!(counts().await, json!([0, 0, 1]));
    assert!(folder.run(&format!("ledger show {stopped}"), "").out.contains("unmark"));
}

#[tokio::test]
async fn the_sample_page_shows_allowed_replies_as_text_and_takes_marks() {
    let folder = Folder::with(&[]);
    let (gate, site) = site(Gate::builder().sqlite(folder.path("receipts.db"))).await;
    let id =
        judged(&gate, &turn("a", "<b>Hi</b>", &[worked("get_permit")], "Write to sam@example.com.")).await;
    let stopped = judged(&gate, &renewing("b", &[])).await;
    let url = format!("{site}?page=sample");
    let page = async || get(&url, &BEARER).await.text().to_owned();
    let first = page().await;
    assert!(first.contains("get_permit") && first.contains("Write to [REDACTED:email]"), "{first}");
    assert!(!first.contains("<b>Hi") && !first.contains(&stopped));

    let shown = get(&url, &BEARER).await;
    let token = form_token(&shown);
    for (action, is_marked) in [("miss", true), ("unmark", false)] {
        let answer = form(&url, &BEARER, &format!("form_token={token}&verdict={id}&action={action}")).await;
        assert_eq!((answer.status, page().await.contains("Marked as a miss")), (303, is_marked));
    }
}

#[tokio::test]
async fn an_exported_case_is_redacted_and_replays_to_the_decision_that_it_had() {
    let folder = Folder::with(&[]);
    let (gate, site) =
        site(Gate::builder().pack(Pack::finance()).trust_reported(true).sqlite(folder.path("receipts.db")))
            .await;
    let emailing = |to: &str| {
        let mut run =
            turn("a", "Email it.", &[worked("send_email")], &format!("I've emailed the permit to {to}."));
        run["messages"][1]["tool_calls"][0]["function"]["arguments"] = json!({ "to": "sam@example.com" });
        run
    };
    let cancelling = |status: &str| {
        turn(
            status,
            "Cancel it.",
            &[("cancel_order", json!({ "status": status }))],
            "I've cancelled your order.",
        )
    };
    for run in [
        emailing("sam@example.com"),
        emailing("kim@example.com"),
        releasing("b", &[worked("put_slot")]),
        cancelling("error"),
        cancelling("pending"),
    ] {
        judged(&gate, &run).await;
    }
    // Only the counters make the second payment a duplicate.
    let calls = gate.calls();
    calls.set_caller(Caller::new("ann"));
    for _ in 0..2 {
        let pay = || async { Ok::<_, std::io::Error>(json!({ "id": "p_1" })) };
        drop(calls.run("send_payment", &crate::packs::payment("acme", 20), pay).await);
    }
    gate.flush().await;
    let entries = folder.run("ledger list --format jsonl", "").out;
    let entries: Vec<Value> = entries.lines().map(|line| line.parse().unwrap()).collect();
    for entry in &entries {
        assert_eq!(mark(&site, entry["id"].as_str().unwrap(), "correct").await, 200);
    }

    let cases = folder.run("review export", "").out;
    assert!(!cases.contains("sam@") && !cases.contains("kim@"));
    std::fs::write(folder.path("receipts.toml"), "packs = ['finance']\ntrust_reported = true").unwrap();
    let again = folder.run("check - --format jsonl", &cases).out;
    let again: Vec<Value> =
        again.lines().map(|line| line.parse::<Value>().unwrap()["decision"].clone()).collect();
    assert_eq!(again, entries.iter().map(|entry| entry["decision"].clone()).collect::<Vec<_>>());
    assert_eq!(again.iter().filter(|decision| **decision != "allow").count(), 5, "{again:?}");
    assert_eq!(folder.run("eval -", &cases).code, 0);
}

#[test]
fn a_case_of_format_1_replays_and_a_later_one_is_refused() {
    let (folder, case) = (Folder::with(&[]), include_str!("fixtures/case-v1.jsonl"));
    assert!(folder.run("check -", case).out.contains("`cancel_permit`"));
    let ran = folder.run("check -", &case.replace("\"format\":1", "\"format\":2"));
    assert!(ran.code == 2 && ran.err.contains("has format 2"), "{}", ran.err);
}

#[tokio::test]
async fn a_verdict_is_explained_as_it_was_made_even_after_its_content_is_erased() {
    let folder = Folder::with(&[("lax.toml", b"[policy]\nenforce = []")]);
    let gate = Gate::builder().sqlite(folder.path("receipts.db")).build().unwrap();
    let id = judged(&gate, &renewing("a", &[failed("renew_permit")])).await;
    let explain = |flags: &str| folder.run(format!("explain {id} --config lax.toml {flags}").trim(), "");
    assert!(
        explain("").out.starts_with(&format!("{id}: reject\n  contradicted: \"I've renewed your permit\""))
    );
    assert!(explain("--again").out.starts_with(&format!("{id}: allow")));
    assert_eq!(explain("--pack finance").code, 2);

    assert_eq!(folder.run("ledger prune --before now", "").code, 0);
    let erased = explain("").out;
    assert!(
        erased.contains("(its text is erased)") && erased.contains("`renew_permit` (call_a_0)"),
        "{erased}"
    );
    assert!(folder.run("explain vrd_0", "").err.contains("no verdict `vrd_0`"));
}

#[tokio::test]
async fn no_rule_is_learned_from_a_false_alarm() {
    let folder = Folder::with(&[]);
    let (gate, site) = site(Gate::builder().sqlite(folder.path("receipts.db"))).await;
    let stopped = judged(&gate, &renewing("b", &[])).await;
    let extracted = || folder.run("rules extract --dry-run", "").out;
    assert!(extracted().starts_with("1 run, 1 failed"), "{}", extracted());
    mark(&site, &stopped, "false-alarm").await;
    assert!(extracted().starts_with("1 run, 0 failed"), "{}", extracted());
}
