//! An approval means what its page shows.

use std::convert::Infallible;

use axum::Router;
use serde_json::{Value, json};
use tower_receipts::{
    CallError, Caller, Gate, GateBuilder, Outcome, Pack, ReceiptLayer, ReviewError, Reviewer,
};

use crate::{
    cli::Folder,
    holds::{controller, finance, hold},
    packs::{calls_of, pay, payment},
    review::*,
    support::*,
};

fn with_rules(rules: &str) -> GateBuilder {
    let pack = Pack::from_yaml("", &format!("{{ format: 1, name: a, rules: [{rules}] }}")).unwrap();
    Gate::builder().memory().pack(pack)
}

async fn page_of(site: &str, id: &str) -> String {
    words_of(get(&format!("{site}?hold={id}"), &BEARER).await.text())
}

#[tokio::test]
async fn two_roles_need_two_people() {
    let rule =
        |role| format!("{{ id: {role}, when: before, if: 'true', effect: hold, role: {role}, message: m }}");
    let gate = with_rules(&[rule("finance"), rule("support_lead")].join(",")).build().unwrap();
    let id = hold(&gate, "acme", 20).await;
    assert!(!gate.approve(&id, &controller("cy").role("support_lead"), "fine").await.unwrap());
    assert!(gate.approve(&id, &controller("bo"), "fine").await.unwrap());
    assert!(pay(&calls_of(&gate, Caller::new("ann")), "acme", 20).await.is_ok());
}

#[tokio::test]
async fn the_page_and_the_list_name_every_call_that_a_vote_releases() {
    let (gate, site) = site(with_rules("{ id: a, when: reply, if: 'true', effect: hold, message: m }")).await;
    let mut turn = asks_for(&[
        ("send_payment", payment("acme", 20)),
        ("delete_account", json!({ "account_id": "A-7" })),
    ]);
    turn["content"] = "One moment.".into();
    let page = page_of(&site, &verdict_on(&gate, &[says("user", "Pay them."), turn]).await).await;
    let lead = page.split_once("What an approval does").unwrap().1.split_once("Why it is held").unwrap().0;
    assert!(
        ["with send_payment", "with delete_account", "One moment."].iter().all(|part| lead.contains(part)),
        "{lead}"
    );
    assert!(get(&site, &BEARER).await.text().contains("delete_account"));
}

#[tokio::test]
async fn a_call_that_does_not_wait_is_shown_apart_from_the_one_that_does() {
    let (gate, site) = site(finance()).await;
    let turn = asks_for(&[("send_payment", payment("acme", 5000)), ("get_balance", json!({}))]);
    answered(&gate, &[says("user", "Pay them."), turn]).await;
    let id = get(&format!("{site}/api/holds"), &BEARER).await.json()["holds"][0]["id"].take();
    let detail = get(&format!("{site}/api/holds/{}", id.as_str().unwrap()), &BEARER).await.json();
    let tools = |list: &str| {
        detail[list].as_array().unwrap().iter().map(|call| call["tool"].clone()).collect::<Value>()
    };
    assert_eq!([tools("releases"), tools("beside")], [json!(["send_payment"]), json!(["get_balance"])]);
}

#[tokio::test]
async fn the_page_has_every_turn_and_call_whole_and_flags_a_figure_that_the_user_never_gave() {
    let (gate, site) = site(finance()).await;
    let mut messages = vec![says("user", "Pay acme $1,200.")];
    for tool in (0..12).map(|number| format!("get_invoice_{number}")) {
        messages.extend([
            asks_for(&[(&tool, json!({}))]),
            returns(&tool, &json!(format!("{} end of {tool}", "x ".repeat(9000)))),
        ]);
    }
    messages.extend([says("assistant", "Shall I pay $9,200?"), says("user", "yes")]);
    for (dollars, is_flagged) in [(9200, true), (1200, false)] {
        let turn = [messages.clone(), vec![asks_for(&[("send_payment", payment("acme", dollars))])]].concat();
        let page = page_of(&site, &verdict_on(&gate, &turn).await).await;
        let parts =
            ["Pay acme $1,200.", "Shall I pay $9,200?", "end of get_invoice_0", "end of get_invoice_11"];
        assert!(parts.iter().all(|part| page.contains(part)));
        assert_eq!(page.contains("The user has not written this figure"), is_flagged);
    }
}

#[tokio::test]
async fn the_page_says_what_has_run_and_how_an_approved_call_ended() {
    let (gate, site) =
        site(with_rules("{ id: a, when: before, if: action.amount > 100000, effect: hold, message: m }"))
            .await;
    let calls = calls_of(&gate, Caller::new("ann"));
    pay(&calls, "earlier", 20).await.unwrap();
    for (payee, result, ending) in [
        ("ames", Ok(json!({ "id": "tx_2" })), "ran and succeeded"),
        ("baker", Err("declined"), "ran and failed"),
    ] {
        let id = hold(&gate, payee, 2000).await;
        let page = page_of(&site, &id).await;
        assert!(page.contains(&format!("once Pay 2000.00 USD to {payee} with send_payment")), "{page}");
        assert!(page.contains("What had already run Pay 20.00 USD to earlier with send_payment success"));
        gate.approve(&id, &controller("bo"), "fine").await.unwrap();
        assert!(page_of(&site, &id).await.contains("approved, not yet run"));
        drop(gate.resume(&id, |_| async { result }).await);
        gate.flush().await;
        assert!(page_of(&site, &id).await.contains(ending), "{ending}");
    }
    let id = hold(&gate, "cole", 2000).await;
    gate.approve(&id, &controller("bo"), "fine").await.unwrap();
    let open = calls.begin("send_payment", &payment("cole", 2000)).await.unwrap();
    assert!(page_of(&site, &id).await.contains("outcome unknown"));
    gate.settle(open.id(), Outcome::Failed, "bounced").await.unwrap();
    let history = words_of(get(&format!("{site}?page=history&q=cole"), &BEARER).await.text());
    assert!(history.contains("ran and failed"), "{history}");
}

#[tokio::test]
async fn an_approved_call_that_is_held_again_is_not_shown_as_paid() {
    let (gate, site) =
        site(Gate::builder().memory().pack(Pack::finance().setting("payouts_per_hour", 1))).await;
    let id = hold(&gate, "acme", 5000).await;
    gate.approve(&id, &controller("bo"), "fine").await.unwrap();
    pay(&calls_of(&gate, Caller::new("ann")), "other", 5).await.unwrap();
    assert!(gate.resume(&id, |_| async { Ok::<_, Infallible>(()) }).await.is_err());
    assert!(page_of(&site, &id).await.contains("another rule then stopped it"));
}

#[tokio::test]
async fn an_approval_can_be_taken_back_or_cancelled_until_it_is_used() {
    let gate = finance().build().unwrap();
    let (ann, bo, cy) = (calls_of(&gate, Caller::new("ann")), controller("bo"), controller("cy"));
    let id = hold(&gate, "acme", 5000).await;
    gate.approve(&id, &bo, "fine").await.unwrap();
    assert!(matches!(gate.retract(&id, &cy, "not mine").await, Err(ReviewError::Forbidden(_))));
    gate.retract(&id, &bo, "wrong payee").await.unwrap();
    assert_eq!(hold(&gate, "acme", 5000).await, id, "it waits again");

    gate.approve(&id, &bo, "right after all").await.unwrap();
    assert!(matches!(gate.cancel(&id, &Reviewer::new("di"), "no").await, Err(ReviewError::Forbidden(_))));
    gate.cancel(&id, &cy, "paid by cheque").await.unwrap();
    let told = pay(&ann, "acme", 5000).await.unwrap_err();
    assert!(
        matches!(told, CallError::Denied(_)) && told.to_string().contains("cancelled the approval"),
        "{told}"
    );

    let used = hold(&gate, "other", 5000).await;
    gate.approve(&used, &bo, "fine").await.unwrap();
    pay(&ann, "other", 5000).await.unwrap();
    for late in [gate.retract(&used, &bo, "late").await, gate.cancel(&used, &bo, "late").await] {
        assert!(matches!(late, Err(ReviewError::Closed("used"))));
    }
}

#[tokio::test]
async fn a_call_that_is_approved_anew_reaches_the_host_anew() {
    let (gate, bo) = (finance().build().unwrap(), controller("bo"));
    let (id, mut approvals) = (hold(&gate, "acme", 5000).await, gate.approvals());
    for _ in 0..2 {
        gate.approve(&id, &bo, "fine").await.unwrap();
        assert_eq!(futures_util::FutureExt::now_or_never(approvals.next()).unwrap().id, id);
        gate.retract(&id, &bo, "wait").await.unwrap();
    }
}

#[tokio::test]
async fn a_hold_that_needs_somebody_besides_its_role_is_open_to_them() {
    let rule =
        |id, needs| format!("{{ id: {id}, when: before, if: 'true', effect: hold, {needs}, message: m }}");
    let (gate, site) =
        site(with_rules(&[rule("a", "role: finance"), rule("b", "approvers: 2")].join(","))).await;
    let id = hold(&gate, "acme", 20).await;
    gate.approve(&id, &controller("bo"), "fine").await.unwrap();
    let second = post(
        &format!("{site}/api/holds/{id}/approve"),
        &[("authorization", "Bearer intern")],
        &json!({ "reason": "fine" }),
    )
    .await;
    assert_eq!(second.json()["state"], "approved");
}

#[tokio::test]
async fn a_reply_that_comes_back_mentions_its_rejection() {
    let (gate, site) = site(with_rules("{ id: a, when: reply, if: 'true', effect: hold, message: m }")).await;
    let ask = async |text| verdict_on(&gate, &[says("user", "How much?"), says("assistant", text)]).await;
    gate.reject(&ask("Take 50 mg.").await, &controller("bo"), "ten times too much").await.unwrap();
    assert!(page_of(&site, &ask("Take 50 mg.").await).await.contains("ten times too much"));
    assert!(!page_of(&site, &ask("Good morning.").await).await.contains("ten times too much"));
}

#[tokio::test(flavor = "multi_thread")]
async fn of_a_poll_and_a_retry_that_race_exactly_one_gets_the_call() {
    let folder = Folder::with(&[]);
    let gate = finance().sqlite(folder.path("a.db")).build().unwrap();
    let model = async |payee: String| {
        typed(
            JSON,
            json!({ "choices": [{ "message": asks_for(&[("send_payment", payment(&payee, 2000))]) }] })
                .to_string(),
        )
    };
    let layer = ReceiptLayer::new(gate.clone())
        .caller(|request| Some(Caller::new(request.headers.get("x-user")?.to_str().ok()?)));
    let site = serve(Router::new().fallback(model).layer(layer)).await;
    for round in 0..12 {
        let (user, payee) = (format!("user{round}"), json!(round));
        let who = [("x-user", user.as_str())];
        let held = post(&site, &who, &payee).await;
        gate.approve(held.header("x-receipts-verdict"), &controller("bo"), "fine").await.unwrap();
        let url = format!("{site}{}", held.header("x-receipts-hold"));
        let answers: [Answer; 2] = tokio::join!(get(&url, &who), post(&site, &who, &payee)).into();
        let gets_the_call = |answer: &&Answer| answer.status == 200 && answer.text().contains("tool_calls");
        assert_eq!(answers.iter().filter(gets_the_call).count(), 1, "{answers:?}");
    }
}

#[tokio::test]
async fn a_vote_is_confirmed_and_a_typed_reason_outlasts_unmasking_and_an_ended_session() {
    let (gate, site) = site(finance()).await;
    let url = format!("{site}?hold={}", hold(&gate, "ann@example.com", 5000).await);
    let token = form_token(&get(&url, &BEARER).await).to_owned();
    let send = async |headers, action| {
        form(&url, headers, &format!("form_token={token}&reason=Checked+by+phone&action={action}")).await
    };
    assert!(send(&BEARER, "reveal").await.text().contains(">Checked by phone</textarea>"));

    let ended = send(&[], "approve").await;
    let signed_in = form(&url, &[], "action=sign-in&token=secret").await;
    let cookies = format!("{}; {}", cookie_of(&ended), cookie_of(&signed_in));
    assert!(
        ended.status == 401
            && get(&url, &[("cookie", &cookies)]).await.text().contains(">Checked by phone</textarea>")
    );

    assert!(!get(&format!("{url}&done=approve"), &BEARER).await.text().contains("Your approval is recorded"));
    let confirmed =
        get(&format!("{site}{}", send(&BEARER, "approve").await.header("location")), &BEARER).await;
    assert!(
        confirmed.text().contains("Your approval is recorded")
            && !confirmed.text().contains("already approved")
    );
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL's server programs"]
async fn votes_sessions_and_searches_are_shared_by_two_replicas() {
    let cluster = crate::cluster::Cluster::start();
    let keys = || tower_receipts::Keyring::new().key(tower_receipts::Key::ed25519("test", &[7; 32]));
    let replica = || site(finance().keys(keys()).postgres(cluster.url("postgres")));
    let ((gate, first), (_, second)) = (replica().await, replica().await);
    let id = hold(&gate, "acme", 20_000).await;
    assert_eq!(get(&format!("{second}/api/holds?q=acme+20,000"), &BEARER).await.json()["holds"][0]["id"], id);

    let vote = async |site: &str, token: &str, ballot: &str| {
        let headers = [("authorization", &*format!("Bearer {token}"))];
        post(&format!("{site}/api/holds/{id}/{ballot}"), &headers, &json!({ "reason": "why" })).await
    };
    let mut twice: [u16; 2] =
        <[Answer; 2]>::from(tokio::join!(vote(&first, "cy", "approve"), vote(&second, "cy", "approve")))
            .map(|answer| answer.status);
    twice.sort_unstable();
    assert_eq!(twice, [200, 403]);
    assert_eq!(vote(&second, "secret", "approve").await.json()["state"], "approved");
    let (cancelled, ran) =
        tokio::join!(vote(&second, "cy", "cancel"), gate.resume(&id, |_| async { Ok::<_, Infallible>(()) }));
    assert_ne!(cancelled.status == 200, ran.is_ok());

    let signed_in = form(&first, &[], "action=sign-in&token=secret").await;
    let cookie = [("cookie", cookie_of(&signed_in))];
    let page = get(&second, &cookie).await;
    form(&second, &cookie, &format!("action=sign-out&form_token={}", form_token(&page))).await;
    assert_eq!([page.status, get(&first, &cookie).await.status], [200, 401]);
}
