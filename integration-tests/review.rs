//! The review pages, their API, and webhooks.

use std::sync::{Arc, Mutex};

use axum::{Router, http::HeaderMap};
use hmac::{KeyInit, Mac};
use http::{Request, StatusCode};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tower_receipts::{Caller, Gate, GateBuilder, Pack, ReceiptLayer, Review, Webhook};

use crate::{
    cli::Folder,
    holds::{controller, finance, hold},
    packs::calls_of,
    support::*,
};

pub(crate) const BEARER: [(&str, &str); 1] = [("authorization", "Bearer secret")];

pub(crate) async fn site(builder: GateBuilder) -> (Gate, String) {
    let gate = builder.reviewer(controller("bo"), hex::encode(Sha256::digest("secret"))).build().unwrap();
    (gate.clone(), serve(Router::new().nest_service("/review", Review::new(gate))).await + "/review")
}

pub(crate) async fn form(url: &str, headers: &[(&str, &str)], body: &str) -> Answer {
    let request =
        headers.iter().fold(Request::post(url), |request, (name, value)| request.header(*name, *value));
    send(
        request
            .header("content-type", "application/x-www-form-urlencoded")
            .body(body.to_owned().into())
            .unwrap(),
    )
    .await
}

#[tokio::test]
async fn the_pages_need_a_reviewer_and_their_own_form_and_show_text_inert() {
    let (gate, site) = site(finance()).await;
    let page = format!("{site}?hold={}", hold(&gate, "<img src=x>\u{202e} ann@example.com", 5000).await);
    assert_eq!(
        [get(&page, &[]).await.status, form(&page, &[], "action=sign-in&token=").await.status],
        [401, 401]
    );
    let signed_in = form(&page, &[], "action=sign-in&token=secret").await;
    let cookie = ("cookie", signed_in.header("set-cookie").split(';').next().unwrap());
    assert_eq!(get(&page, &[("cookie", &cookie.1.replace('=', "=9"))]).await.status, 401);

    let shown = get(&page, &[cookie]).await;
    assert!(
        ["<img", "\u{202e}", "ann@"].iter().all(|raw| !shown.text().contains(raw))
            && shown.text().contains("img src=x")
    );
    assert!(shown.header("content-security-policy").starts_with("default-src 'none'"));
    let token = format!(
        "form_token={}",
        shown.text().split("name=\"form_token\" value=\"").nth(1).unwrap().split('"').next().unwrap()
    );
    assert!(
        form(&page, &[cookie], &format!("{token}&action=reveal")).await.text().contains("ann@example.com")
    );
    let approve = format!("{token}&action=approve&reason=fine");
    let forged = [
        form(&page, &[cookie], "action=approve&reason=fine").await,
        form(&page, &[cookie, ("sec-fetch-site", "cross-site")], &approve).await,
    ];
    assert_eq!(forged.map(|answer| answer.status), [403, 403]);
    assert_eq!(
        [form(&page, &[cookie], &approve).await.status, form(&page, &[cookie], &approve).await.status],
        [303, 409]
    );
}

#[tokio::test]
async fn the_api_decides_holds_and_exports_false_alarms_that_eval_reads() {
    let (gate, site) = site(finance()).await;
    let (id, api) = (hold(&gate, "acme", 5000).await, |route: &str| format!("{site}/api/{route}"));
    assert_eq!(get(&api("holds"), &[]).await.status, 401);
    assert_eq!(
        get(&api("holds"), &BEARER).await.json()["holds"][0]["summary"],
        "Pay 5000.00 USD to acme with send_payment"
    );
    let reject = api(&format!("holds/{id}/reject"));
    assert_eq!(form(&reject, &BEARER, r#"{"reason":"no"}"#).await.status, 403);
    assert_eq!(post(&reject, &BEARER, &json!({ "reason": "no" })).await.json()["state"], "rejected");
    assert_eq!(get(&api("history"), &BEARER).await.json()["holds"][0]["id"], id);

    let stopped = through(
        &ReceiptLayer::new(gate.clone()),
        &json!({}),
        typed(JSON, json!({ "reply": CLAIM }).to_string()),
    )
    .await;
    gate.flush().await;
    assert_eq!(
        post(
            &api(&format!("verdicts/{}/false-alarm", stopped.header("x-receipts-verdict"))),
            &BEARER,
            &json!({})
        )
        .await
        .status,
        200
    );
    let stats = get(&api("stats"), &BEARER).await.json();
    assert_eq!([&stats["stopped"], &stats["false_alarms"], &stats["days"][13]["reject"]], [2, 1, 1]);
    assert!(
        Folder::with(&[]).run("eval -", get(&api("false-alarms"), &BEARER).await.text()).out.contains("1/1")
    );
}

#[cfg(feature = "actix")]
#[actix_web::test]
async fn under_actix_the_host_says_who_reviews_and_a_held_reply_can_be_polled() {
    use actix_web::{App, HttpMessage, test, web};
    use tower_receipts::actix::{ReceiptMiddleware, review_scope};
    let pack =
        "{ format: 1, name: a, rules: [{ id: a, when: reply, if: 'true', effect: hold, message: always }] }";
    let gate = Gate::builder().memory().pack(Pack::from_yaml("", pack).unwrap()).build().unwrap();
    let chat = web::resource("/chat")
        .route(web::post().to(async || "Hello."))
        .wrap(ReceiptMiddleware::new(gate.clone()));
    let app =
        test::init_service(App::new().service(chat).service(review_scope("/review", Review::new(gate))))
            .await;
    let held: Value =
        test::call_and_read_body_json(&app, test::TestRequest::post().uri("/chat").to_request()).await;

    let approve =
        test::TestRequest::post().uri(&format!("/review/api/holds/{}/approve", held["id"].as_str().unwrap()));
    let approve = approve.set_json(json!({ "reason": "fine" })).to_request();
    approve.extensions_mut().insert(controller("bo"));
    assert_eq!(test::call_service(&app, approve).await.status(), 200);
    assert_eq!(
        test::call_and_read_body(
            &app,
            test::TestRequest::get().uri(held["url"].as_str().unwrap()).to_request()
        )
        .await,
        "Hello."
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_webhook_is_signed_and_redacted_and_outlasts_a_failure_and_a_restart() {
    const SECRET: &str = "sixteen bytes or more";
    let (attempts, (tell, mut delivered)) =
        (Arc::new(Mutex::new(Vec::new())), tokio::sync::mpsc::unbounded_channel());
    let receiver = serve(Router::new().fallback(async move |headers: HeaderMap, body: String| {
        let (id, mut attempts) = (headers["webhook-id"].clone(), attempts.lock().unwrap());
        if !attempts.contains(&id) {
            attempts.push(id);
            return StatusCode::SERVICE_UNAVAILABLE;
        }
        tell.send((headers, body)).unwrap();
        StatusCode::OK
    }))
    .await;
    let folder = Folder::with(&[]);
    let start = || {
        let (generic, slack) = (
            Webhook::new(&receiver, SECRET).unwrap(),
            Webhook::new(&format!("{receiver}/slack"), SECRET).unwrap().slack(),
        );
        Gate::builder()
            .pack(Pack::healthcare())
            .sqlite(folder.path("a.db"))
            .webhook(generic)
            .webhook(slack)
            .build()
            .unwrap()
    };
    let order = json!({ "patient_id": "p-77", "test": "psoriasis panel" });
    assert!(calls_of(&start(), Caller::new("ann")).begin("order_lab_test", &order).await.is_err());

    let _restarted = start();
    for _ in 0..2 {
        let (headers, body) = delivered.recv().await.unwrap();
        let header = |name: &str| headers[&format!("webhook-{name}")].to_str().unwrap().to_owned();
        let signed = hmac::Hmac::<Sha256>::new_from_slice(SECRET.as_bytes()).unwrap().chain_update(format!(
            "{}.{}.{body}",
            header("id"),
            header("timestamp")
        ));
        assert_eq!(
            header("signature"),
            format!(
                "v1,{}",
                base64::Engine::encode(&base64::prelude::BASE64_STANDARD, signed.finalize().into_bytes())
            )
        );
        assert!(
            body.contains("order_lab_test") && !body.contains("p-77") && !body.contains("psoriasis"),
            "{body}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium, Node.js and `npm ci`"]
async fn the_demos_payment_is_approved_in_a_browser_by_keyboard() {
    let mut demo = Server::start_until(receipts().args(["demo", "--serve"]), "Still serving");
    let invitation = demo.line_with("Approve it at");
    let mut browser = std::process::Command::new("node");
    browser.current_dir(env!("CARGO_MANIFEST_DIR")).arg("integration-tests/clients/review.mjs");
    browser.args(
        invitation.split_whitespace().filter(|word| word.starts_with("http") || word.starts_with("rvw_")),
    );
    crate::clients::succeeds(browser).await;
    assert!(demo.line_with("Approved and resumed").contains("paid out $5000"));
}
