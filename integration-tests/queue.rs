//! Finding holds and decisions on a busy day.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, SystemTime},
};

use proptest::prelude::*;
use serde_json::{Value, json};
use tower_receipts::{Gate, GateBuilder, Mode, Pack, ReceiptLayer};

use crate::{
    cli::Folder,
    holds::{controller, finance},
    packs::payment,
    review::*,
    support::*,
};

fn holding_everything() -> GateBuilder {
    let rule = |stage| {
        format!("{{ id: {stage}, when: {stage}, if: 'true', effect: hold, role: finance, message: m }}")
    };
    let pack = format!("{{ format: 1, name: a, rules: [{}, {}] }}", rule("before"), rule("reply"));
    Gate::builder().memory().pack(Pack::from_yaml("", &pack).unwrap())
}

async fn hold(gate: &Gate, to: &str, dollars: u32) -> String {
    match gate.calls().begin("send_payment", &payment(to, dollars)).await {
        Err(tower_receipts::CallError::Held(verdict)) => verdict.id,
        other => panic!("{other:?}"),
    }
}

/// The ids of every page of a list, in order.
async fn ids(site: &str, route: &str) -> Vec<String> {
    let (mut ids, mut after) = (Vec::new(), String::new());
    loop {
        let page = get(&format!("{site}/api/{route}{after}"), &BEARER).await.json();
        let rows = page.get("holds").unwrap_or(&page["verdicts"]).as_array().unwrap();
        ids.extend(rows.iter().map(|row| row["id"].as_str().unwrap().to_owned()));
        let Some(next) = page["next"].as_str() else { return ids };
        after = format!("&after={next}");
    }
}

proptest! {
    #![proptest_config(seeded(6))]

    /// The clock stands still, so that every time is a tie.
    #[test]
    fn paging_gives_each_match_once_in_any_order(payees in prop::collection::vec((0..3_u32, 1..4_u32), 100..200), limit in 7..90) {
        block_on(async {
            let (gate, site) = site(holding_everything().clock(|| SystemTime::UNIX_EPOCH)).await;
            let mut held = Vec::new();
            for ((payee, dollars), number) in payees.iter().zip(0..) {
                held.push((hold(&gate, &format!("firm{payee} branch{number}"), *dollars).await, *payee, *dollars));
            }
            for sort in ["earliest", "latest", "amount"] {
                let found = ids(&site, &format!("holds?q=FIRM1+pay&sort={sort}&limit={limit}")).await;
                let wanted: BTreeSet<&String> = held.iter().filter(|(_, payee, _)| *payee == 1).map(|(id, ..)| id).collect();
                assert_eq!((found.len(), found.iter().collect()), (wanted.len(), wanted));
                let dollars = found.iter().map(|id| held.iter().find(|(own, ..)| own == id).unwrap().2);
                assert!(sort != "amount" || dollars.rev().is_sorted());
            }
        });
    }
}

#[tokio::test]
async fn the_urgent_hold_is_first_rows_differ_and_a_page_says_that_there_are_more() {
    let folder = Folder::with(&[]);
    let start = || holding_everything().sqlite(folder.path("receipts.db"));
    let (gate, site) = site(start()).await;
    for number in 0..60 {
        answered(&gate, &[says("user", "Hi"), says("assistant", &format!("Reply number {number}."))]).await;
    }
    let urgent = hold(&start().hold_lifetime(Duration::from_mins(15)).build().unwrap(), "acme", 20).await;
    assert_eq!(ids(&site, "holds?").await[0], urgent);
    assert_eq!(ids(&site, "holds?kind=call").await, [urgent]);
    let page = words_of(get(&site, &BEARER).await.text());
    assert!(
        ["50 shown", "There are more", "Next page", "Reply number 7."].iter().all(|part| page.contains(part)),
        "{page}"
    );
    assert_eq!(folder.run("review list", "").out.lines().count(), 61);
    assert_eq!(folder.run("review list --search acme", "").out.lines().count(), 1);
    assert_eq!(get(&format!("{site}?sort=size"), &BEARER).await.status, 400);
}

#[tokio::test]
async fn the_history_starts_with_the_latest_decision_and_has_the_holds_that_lapsed() {
    let minutes = Arc::new(AtomicU64::new(0));
    let hands = Arc::clone(&minutes);
    let clock = move || SystemTime::UNIX_EPOCH + Duration::from_mins(hands.load(Ordering::SeqCst));
    let (gate, site) = site(holding_everything().clock(clock)).await;
    let (oldest, ignored) = (hold(&gate, "first", 1).await, hold(&gate, "ignored", 1).await);
    for dollars in 1..=210 {
        gate.reject(&hold(&gate, "later", dollars).await, &controller("bo"), "no").await.unwrap();
    }
    minutes.store(1, Ordering::SeqCst);
    gate.reject(&oldest, &controller("bo"), "no").await.unwrap();
    assert_eq!(ids(&site, "history?").await[0], oldest);
    minutes.store(25 * 60, Ordering::SeqCst);
    assert_eq!(
        (ids(&site, "holds?").await, ids(&site, "history?status=expired").await),
        (vec![], vec![ignored])
    );
}

#[tokio::test]
async fn every_verdict_can_be_found_opened_and_marked_and_shadow_is_counted_apart() {
    let folder = Folder::with(&[]);
    let (gate, site) = site(Gate::builder().sqlite(folder.path("receipts.db"))).await;
    let refund = [
        says("user", "Refund me."),
        asks_for(&[("create_refund", json!({ "amount": 35 }))]),
        returns("create_refund", &json!({ "id": "re_1" })),
    ];
    let wrong = verdict_on(&gate, &[&refund[..], &[says("assistant", CLAIM)]].concat()).await;
    for _ in 0..30 {
        answered(&gate, &[says("user", "Refund me."), says("assistant", CLAIM)]).await;
    }
    let allowed = verdict_on(&gate, &[says("user", "Hi"), says("assistant", "Hello.")]).await;
    let shadow = ReceiptLayer::new(gate.clone()).mode(Mode::Shadow);
    through(&shadow, &json!({}), typed(JSON, json!({ "reply": CLAIM }).to_string())).await;
    gate.flush().await;

    assert_eq!(ids(&site, "verdicts?effect=rejected&limit=7").await.len(), 31);
    assert_eq!(ids(&site, "verdicts?q=value_mismatch").await, [wrong.as_str()]);
    assert_eq!(ids(&site, &format!("verdicts?q={allowed}")).await, [allowed]);
    assert_eq!(ids(&site, "verdicts?to=2001-01-01").await, Vec::<String>::new());

    let url = format!("{site}?verdict={wrong}");
    let page = get(&url, &BEARER).await;
    assert!(
        words_of(page.text()).contains("does not agree with call 1") && page.text().contains("id=\"call-1\"")
    );
    form(&url, &BEARER, &format!("form_token={}&verdict={wrong}&action=correct", form_token(&page))).await;
    assert_eq!(ids(&site, "verdicts?mark=correct").await, [wrong]);

    let stats = get(&format!("{site}/api/stats"), &BEARER).await.json();
    let total = |series: &str| {
        stats["days"].as_array().unwrap().iter().map(|day| day[series].as_u64().unwrap()).sum::<u64>()
    };
    assert_eq!([total("reject"), total("shadow"), total("allow")], [31, 1, 1]);
    assert!(
        stats["tools"]
            .as_array()
            .unwrap()
            .iter()
            .any(|tool| tool["name"] == "create_refund" && tool["count"] == 1)
    );
    let readiness: Value = folder.run("readiness --format json", "").out.parse().unwrap();
    assert_eq!(stats["readiness"]["all"]["would_stop"], readiness["all"]["would_stop"]);
}

#[tokio::test]
async fn the_holds_of_every_stored_format_and_of_a_backup_are_listed() {
    let stores: [&[u8]; 3] = [
        include_bytes!("fixtures/store-v1.db"),
        include_bytes!("fixtures/store-v2.db"),
        include_bytes!("fixtures/store-v3.db"),
    ];
    let keys = include_bytes!("fixtures/store-v1.keys.json");
    for store in stores {
        let folder = Folder::with(&[
            ("receipts.db", store),
            ("receipts.db.keys.json", keys),
            ("copy.db.keys.json", keys),
        ]);
        folder.run("ledger backup backup.db", "");
        folder.run("ledger restore backup.db --store copy.db", "");
        for file in ["receipts.db", "copy.db"] {
            let (_gate, site) = site(finance().sqlite(folder.path(file))).await;
            let found =
                [ids(&site, "history?q=send_payment").await, ids(&site, "holds?q=send_payment").await]
                    .concat();
            assert!(
                words_of(get(&format!("{site}?hold={}", found[0]), &BEARER).await.text()).contains("Amount")
            );
        }
    }
}
