//! A reviewer sees what their roles cover, and each look is recorded.

use serde_json::{Value, json};
use tower_receipts::{CallError, Caller, Gate, Pack};

use crate::{
    cli::Folder,
    packs::{calls_of, pay},
    review::*,
    support::*,
};

const DIAGNOSIS: &str = "psoriasis";

/// A conversation that has read a chart, and holds an order and a payment.
async fn ward(folder: &Folder) -> (Gate, String, [String; 2]) {
    let (gate, site) = site(
        Gate::builder().pack(Pack::healthcare()).pack(Pack::finance()).sqlite(folder.path("receipts.db")),
    )
    .await;
    let calls = calls_of(&gate, Caller::new("ann").role("nurse").attribute("patient", "p-77"));
    calls.begin("get_chart", &json!({ "patient_id": "p-77" })).await.unwrap().finish(DIAGNOSIS).await;
    let Err(CallError::Held(order)) = calls.begin("order_lab_test", &json!({ "patient_id": "p-77" })).await
    else {
        panic!()
    };
    let Err(CallError::Held(payment)) = pay(&calls, "acme", 5000).await else { panic!() };
    gate.flush().await;
    (gate, site, [order.id, payment.id])
}

fn actions(folder: &Folder) -> Vec<Value> {
    let entries = folder.run("ledger list --all --format jsonl", "").lines();
    entries
        .iter()
        .filter(|entry| entry["kind"] == "review")
        .map(|entry| json!([entry["reviewer"], entry["action"]]))
        .collect()
}

#[tokio::test]
async fn a_medical_hold_is_for_its_roles_alone_and_opening_it_is_recorded() {
    let folder = Folder::with(&[]);
    let (_gate, site, [order, _]) = ward(&folder).await;
    for route in [
        format!("?hold={order}"),
        format!("?verdict={order}"),
        format!("/api/holds/{order}"),
        format!("/api/verdicts/{order}"),
    ] {
        for outsider in ["secret", "intern"] {
            assert_eq!(get_as(outsider, &format!("{site}{route}")).await.status, 403, "{route}");
        }
    }
    for list in
        ["?page=queue", "?page=queue&role=ordering_practitioner", "?page=decisions", "/api/holds?sort=amount"]
    {
        assert!(!get_as("secret", &format!("{site}{list}")).await.text().contains(&order), "{list}");
        assert!(get_as("doc", &format!("{site}{list}")).await.text().contains(&order), "{list}");
    }
    assert!(get_as("doc", &format!("{site}?hold={order}")).await.text().contains(DIAGNOSIS));
    post(&format!("{site}/api/holds/{order}/reveal"), &[("authorization", "Bearer doc")], &json!({})).await;
    folder.run(&format!("review show {order}"), "");
    assert_eq!(
        actions(&folder),
        [json!(["doc", "view"]), json!(["doc", "reveal"]), json!(["(command line)", "view"])]
    );
}

#[tokio::test]
async fn finance_decides_a_payment_without_the_chart_that_came_before_it() {
    let folder = Folder::with(&[]);
    let (_gate, site, [_, payment]) = ward(&folder).await;
    let revealed = post(&format!("{site}/api/holds/{payment}/reveal"), &BEARER, &json!({})).await;
    for page in [
        revealed,
        get(&format!("{site}?hold={payment}"), &BEARER).await,
        get(&format!("{site}?verdict={payment}"), &BEARER).await,
    ] {
        assert!(
            page.text().contains("acme")
                && [DIAGNOSIS, "p-77"].iter().all(|private| !page.text().contains(private)),
            "{}",
            page.text()
        );
    }
}

#[tokio::test]
async fn a_chart_in_the_held_turn_stays_private_even_where_packets_may_quote() {
    let folder = Folder::with(&[(
        "receipts.toml",
        b"packs = ['healthcare', 'finance']\npolicy.free_text_in_packets = true",
    )]);
    let (gate, site) = site(
        Gate::builder().config_file(folder.path("receipts.toml")).unwrap().memory().trust_reported(true),
    )
    .await;
    let report = json!({ "reply": "Thanks.", "actions": [
        { "tool": "get_chart", "input": { "patient_id": "p-77" }, "output": DIAGNOSIS, "status": "success" },
        { "tool": "send_payment", "input": crate::packs::payment("acme", 5000), "status": "success" },
    ] });
    let layer = tower_receipts::ReceiptLayer::new(gate)
        .caller(|_| Some(Caller::new("ann").role("nurse").attribute("patient", "p-77")));
    let held = through(&layer, &json!({}), typed(JSON, report.to_string())).await;
    let detail = get(&format!("{site}/api/holds/{}", held.header("x-receipts-verdict")), &BEARER).await;
    assert!(
        detail.text().contains("acme") && !detail.text().contains(DIAGNOSIS),
        "{} {}",
        held.text(),
        detail.text()
    );
}

#[tokio::test]
async fn a_chart_stays_private_when_another_gate_holds_a_call_of_its_conversation() {
    let folder = Folder::with(&[]);
    let _ward = ward(&folder).await;
    let (gate, site) = site(Gate::builder().pack(Pack::finance()).sqlite(folder.path("receipts.db"))).await;
    let id = crate::holds::hold(&gate, "globex", 4000).await;
    let page = get(&format!("{site}?hold={id}"), &BEARER).await;
    assert!(
        page.text().contains("globex")
            && page.text().contains("is private")
            && !page.text().contains(DIAGNOSIS)
    );
}

#[tokio::test]
async fn a_patients_conversation_is_sampled_marked_and_exported_only_by_its_roles() {
    let folder = Folder::with(&[]);
    let (gate, site, _) = ward(&folder).await;
    let id = verdict_on(&gate, &[says("user", &format!("I have {DIAGNOSIS}.")), says("assistant", "Hello.")])
        .await;
    let mark = async |token| {
        post(&format!("{site}/api/verdicts/{id}/correct"), &[("authorization", token)], &json!({}))
            .await
            .status
    };
    assert_eq!([mark("Bearer intern").await, mark("Bearer doc").await], [403, 200]);
    for route in ["?page=sample", "/api/marks"] {
        for (token, sees) in [("intern", false), ("secret", false), ("doc", true)] {
            assert_eq!(
                get_as(token, &format!("{site}{route}")).await.text().contains(DIAGNOSIS),
                sees,
                "{token} {route}"
            );
        }
    }
    assert_eq!(
        actions(&folder),
        [json!(["doc", "correct"]), json!(["doc", "sample"]), json!(["doc", "export"])]
    );
}
