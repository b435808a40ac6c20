//! The auditor's report.

use std::{
    fs,
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};
use tower_receipts::{Caller, Gate, Mode, Pack, ReceiptLayer};

use crate::{
    cli::Folder,
    holds::{controller, finance, hold},
    packs::{calls_of, pay},
    review::words_of,
    support::*,
};

/// A payment of each fate, a lie that is stopped, and one in shadow.
pub(crate) async fn quarter() -> Folder {
    let folder = Folder::with(&[]);
    let start = || finance().sqlite(folder.path("receipts.db"));
    let days_ago = |days: u64| start().clock(move || SystemTime::now() - Duration::from_hours(24 * days));
    hold(&days_ago(3).build().unwrap(), "Lapsed Ltd", 2000).await;
    hold(&days_ago(2).hold_lifetime(Duration::from_hours(240)).build().unwrap(), "Waiting Ltd", 3000).await;

    let (gate, bo) = (start().build().unwrap(), controller("bo"));
    gate.approve(&hold(&gate, "Paid Ltd", 5000).await, &bo, "matches <b>the</b> order").await.unwrap();
    pay(&calls_of(&gate, Caller::new("ann")), "Paid Ltd", 5000).await.unwrap();
    let cancelled = hold(&gate, "Cancelled Ltd", 4000).await;
    gate.approve(&cancelled, &bo, "fine").await.unwrap();
    gate.cancel(&cancelled, &controller("cy"), "paid by cheque").await.unwrap();
    for mode in [Mode::Enforce, Mode::Shadow] {
        through(
            &ReceiptLayer::new(gate.clone()).mode(mode),
            &json!({}),
            typed(JSON, json!({ "reply": CLAIM }).to_string()),
        )
        .await;
    }
    gate.flush().await;
    folder
}

fn report(folder: &Folder, flags: &str) -> Value {
    folder.run(format!("ledger report --format json {flags}").trim(), "").out.parse().unwrap()
}

fn holds(report: &Value) -> Vec<String> {
    let line =
        |hold: &Value| format!("{}: {}", hold["what"].as_str().unwrap(), hold["ending"].as_str().unwrap());
    report["holds"].as_array().unwrap().iter().map(line).collect()
}

#[tokio::test]
async fn it_says_what_was_held_who_decided_and_how_it_ended() {
    let folder = quarter().await;
    assert_eq!(
        holds(&report(&folder, "")),
        [
            "Pay 2000.00 USD to Lapsed Ltd with send_payment: lapsed",
            "Pay 3000.00 USD to Waiting Ltd with send_payment: waiting",
            "Pay 5000.00 USD to Paid Ltd with send_payment: ran and succeeded",
            "Pay 4000.00 USD to Cancelled Ltd with send_payment: cancelled",
        ]
    );
    assert_eq!(
        holds(&report(&folder, "--since 1h")).len(),
        3,
        "what waits from before the period is there too"
    );
    let html = folder.run("ledger report --format html", "").out;
    let parts = [
        "bo (finance) approved at",
        "cy (finance) cancelled at",
        "I've issued your refund of $20",
        "inactive",
        "financedaily",
    ];
    assert!(
        parts.iter().all(|part| words_of(&html).contains(part)) && !html.contains("<b>the"),
        "{}",
        words_of(&html)
    );
}

#[tokio::test]
async fn shadow_is_apart_and_an_approved_payments_finding_counts_once() {
    let report = report(&quarter().await, "");
    assert_eq!(
        [&report["decisions"]["reply"], &report["shadow_decisions"]["reply"]],
        [&json!({ "reject": 1 }); 2]
    );
    assert_eq!([&report["findings"]["unreceipted_claim"], &report["findings"]["fin.payout"]], [1, 4]);
    assert_eq!(["rejected", "would_have_stopped"].map(|list| report[list].as_array().unwrap().len()), [1, 1]);
}

#[tokio::test]
async fn a_filtered_report_says_so_and_one_date_twice_is_that_day() {
    let folder = quarter().await;
    for format in ["markdown", "html"] {
        let text = words_of(&folder.run(&format!("ledger report --caller bobb --format {format}"), "").out);
        assert!(
            text.contains("filtered, and leaves out all but: the caller \"bobb\"")
                && text.contains("No decision matches")
        );
    }
    let first = folder.run("ledger list --format jsonl", "").lines().remove(0);
    let day = first["time"].as_str().unwrap().split('T').next().unwrap();
    assert_eq!(folder.run(&format!("ledger list --since {day} --until {day}"), "").out.lines().count(), 1);
    assert_eq!(folder.run(&format!("ledger prune --since {day} --until {day}"), "").code, 2);
}

#[tokio::test]
async fn a_call_that_fails_later_counts_as_failed() {
    let folder = Folder::with(&[]);
    let gate = Gate::builder().sqlite(folder.path("receipts.db")).build().unwrap();
    let open = gate.calls().begin("send_payment", &json!({})).await.unwrap();
    let id = open.id().to_owned();
    open.finish("ok").await;
    gate.void(&id).await.unwrap();
    assert_eq!(report(&folder, "")["outcomes"], json!({ "failed": 1 }));
}

#[test]
fn an_empty_ledger_does_not_verify() {
    let folder = Folder::with(&[]);
    drop(Gate::builder().pack(Pack::finance()).sqlite(folder.path("receipts.db")).build().unwrap());
    let ran = folder.run("ledger report", "");
    assert!(ran.code == 2 && ran.out.contains("nothing was verified"), "{}", ran.out);
}

#[tokio::test]
async fn public_keys_and_a_backup_are_enough_to_verify_and_to_report() {
    let company = quarter().await;
    company.run("ledger backup copy.db", "");
    let public = company.run("keys public", "").out;
    let auditor = Folder::with(&[
        ("receipts.db", &fs::read(company.path("copy.db")).unwrap()),
        ("public.json", public.as_bytes()),
    ]);
    assert_eq!(auditor.run("ledger verify --keys public.json", "").code, 0);
    let report = report(&auditor, "--keys public.json");
    assert_eq!(report["chain"], "verified");
    assert_eq!(
        holds(&report)[1..3],
        ["A call of send_payment: waiting", "Pay with send_payment (5000.00 USD): ran and succeeded"]
    );

    let store = rusqlite::Connection::open(auditor.path("receipts.db")).unwrap();
    store.execute("UPDATE receipts_ledger SET body = replace(body, '\"bo\"', '\"di\"')", []).unwrap();
    let tampered = auditor.run("ledger report --keys public.json --format html", "");
    assert!(tampered.code == 1 && tampered.out.contains("FAILED"));
}
