//! The pages and the reports in Chromium, on a desktop and a phone, with axe's accessibility check.

use std::{ffi::OsStr, fs, process::Command};

use serde_json::json;

use crate::{
    cli::Folder,
    clients::succeeds,
    holds::{controller, finance},
    packs::payment,
    reports::{refund_of, run},
    review::*,
    support::*,
};

async fn browse(script: &str, arguments: impl IntoIterator<Item: AsRef<OsStr>>) {
    let mut node = Command::new("node");
    node.current_dir(env!("CARGO_MANIFEST_DIR"))
        .arg(format!("integration-tests/browser/{script}"))
        .args(arguments);
    succeeds(node).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium, Node.js and `npm ci`"]
async fn the_demos_payment_is_approved_by_keyboard() {
    let mut demo = Server::start_until(receipts().args(["demo", "--serve"]), "Still serving");
    let invitation = demo.line_with("Approve it at");
    browse(
        "demo.mjs",
        invitation.split_whitespace().filter(|word| word.starts_with("http") || word.starts_with("rvw_")),
    )
    .await;
    assert!(demo.line_with("Approved and resumed").contains("paid out $5000"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium, Node.js and `npm ci`"]
async fn a_busy_day_is_searched_decided_and_marked_by_keyboard() {
    let folder = Folder::with(&[]);
    let (gate, site) = site(finance().trust_reported(true).sqlite(folder.path("receipts.db"))).await;
    for number in 0..55 {
        let id = verdict_on(
            &gate,
            &[asks_for(&[("send_payment", payment(&format!("Supplier {number}"), 2000 + number))])],
        )
        .await;
        if number == 0 {
            gate.reject(&id, &controller("cy"), "Not a supplier of ours.").await.unwrap();
        }
    }
    let invoice = json!({ "payee": "Initech", "contact": "billing@initech.example", "lines": vec!["Toner, 1 box"; 40] });
    let doubtful = [
        says("system", "You pay the invoices of a small firm."),
        says("user", "Please pay Initech's invoice. It is for $1,200."),
        asks_for(&[("get_invoice", json!({ "payee": "Initech" }))]),
        returns("get_invoice", &invoice),
        says("assistant", "Shall I pay Initech $9,200?"),
        says("user", "نعم، شكرا.\nyes <img src=x> \u{202e}45"),
        asks_for(&[("send_payment", payment("Initech", 9200))]),
    ];
    answered(&gate, &doubtful).await;
    answered(&gate, &refund_of(20, CLAIM)).await;
    answered(&gate, &refund_of(35, CLAIM)).await;
    browse("review.mjs", [site.as_str(), "secret"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium, Node.js and `npm ci`"]
async fn the_report_is_usable_with_ten_thousand_runs() {
    let folder = Folder::with(&[]);
    let few = run("honest", &[says("user", "Hi <img src=x>"), says("assistant", "Hello.")]);
    let runs: String = (0..10_000)
        .map(|number| {
            if number % 97 == 0 {
                run(&format!("wrong_{number}"), &refund_of(35, CLAIM))
            } else {
                few.clone()
            }
        })
        .collect();
    fs::write(folder.path("report.html"), folder.run("check - --format html", &runs).out).unwrap();
    browse("report.mjs", [folder.path("report.html")]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium, Node.js and `npm ci`"]
async fn the_auditors_report_prints_on_a4() {
    let folder = crate::auditor::quarter().await;
    fs::write(folder.path("ledger.html"), folder.run("ledger report --format html --since 30d", "").out)
        .unwrap();
    browse("auditor.mjs", [folder.path("ledger.html")]).await;
}
