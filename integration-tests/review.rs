//! The review pages, their API, and webhooks.

use std::sync::{Arc, Mutex};

use axum::{Router, http::HeaderMap};
use hmac::{KeyInit, Mac};
use http::{Request, StatusCode};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tower_receipts::{Caller, Gate, GateBuilder, Pack, ReceiptLayer, Review, Reviewer, Webhook};

use crate::{
    cli::Folder,
    holds::{controller, finance, hold},
    packs::calls_of,
    support::*,
};

pub(crate) const BEARER: [(&str, &str); 1] = [("authorization", "Bearer secret")];

/// Its reviewers are bo, of finance, and the others of [`STAFF`], whose token is their id.
pub(crate) async fn site(builder: GateBuilder) -> (Gate, String) {
    let builder = builder.reviewer(controller("bo"), hex::encode(Sha256::digest("secret")));
    let add = |builder: GateBuilder, (id, roles): &(&str, &[&str])| {
        builder.reviewer(
            roles.iter().copied().fold(Reviewer::new(*id), Reviewer::role),
            hex::encode(Sha256::digest(id)),
        )
    };
    let gate = STAFF.iter().fold(builder, add).build().unwrap();
    (gate.clone(), serve(Router::new().nest_service("/review", Review::new(gate))).await + "/review")
}

const STAFF: [(&str, &[&str]); 3] =
    [("cy", &["finance", "support_lead"]), ("doc", &["clinician", "ordering_practitioner"]), ("intern", &[])];

pub(crate) async fn get_as(token: &str, url: &str) -> Answer {
    get(url, &[("authorization", &format!("Bearer {token}"))]).await
}

pub(crate) fn form_token(page: &Answer) -> &str {
    page.text().split("name=\"form_token\" value=\"").nth(1).unwrap().split('"').next().unwrap()
}

/// What a browser would send back.
pub(crate) fn cookie_of(answer: &Answer) -> &str {
    answer.header("set-cookie").split(';').next().unwrap()
}

/// A page's words, without its markup.
pub(crate) fn words_of(page: &str) -> String {
    let text = regex::Regex::new("<[^>]*>")
        .unwrap()
        .replace_all(page, "")
        .replace("&#34;", "\"")
        .replace("&#39;", "'");
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Sends a conversation through the layer as a model API's traffic. Its last message is the model's.
pub(crate) async fn answered(gate: &Gate, messages: &[Value]) -> Answer {
    let (reply, history) = messages.split_last().unwrap();
    let completion = json!({ "choices": [{ "message": reply, "finish_reason": "stop" }] }).to_string();
    let answer =
        through(&ReceiptLayer::new(gate.clone()), &json!({ "messages": history }), typed(JSON, completion))
            .await;
    gate.flush().await;
    answer
}

pub(crate) async fn verdict_on(gate: &Gate, messages: &[Value]) -> String {
    answered(gate, messages).await.header("x-receipts-verdict").to_owned()
}

pub(crate) fn says(role: &str, text: &str) -> Value {
    json!({ "role": role, "content": text })
}

pub(crate) fn asks_for(calls: &[(&str, Value)]) -> Value {
    let call = |(tool, arguments): &(&str, Value)| json!({ "id": tool, "type": "function", "function": { "name": tool, "arguments": arguments.to_string() } });
    json!({ "role": "assistant", "tool_calls": calls.iter().map(call).collect::<Value>() })
}

pub(crate) fn returns(tool: &str, result: &Value) -> Value {
    json!({ "role": "tool", "tool_call_id": tool, "content": result.to_string() })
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
    let cookie = ("cookie", cookie_of(&signed_in));
    assert_eq!(get(&page, &[("cookie", &cookie.1.replace('=', "=9"))]).await.status, 401);

    let shown = get(&page, &[cookie]).await;
    assert!(
        ["<img", "\u{202e}", "ann@"].iter().all(|raw| !shown.text().contains(raw))
            && shown.text().contains("img src=x")
    );
    assert!(shown.header("content-security-policy").starts_with("default-src 'none'"));
    let token = format!("form_token={}", form_token(&shown));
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

    let page =
        test::TestRequest::get().uri(&format!("/review?hold={}", held["id"].as_str().unwrap())).to_request();
    page.extensions_mut().insert(controller("bo"));
    let page = test::call_and_read_body(&app, page).await;
    assert!(words_of(std::str::from_utf8(&page).unwrap()).contains("Send this reply Hello."));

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

#[tokio::test]
async fn an_unknown_route_of_the_api_is_no_page_and_a_mount_under_api_still_has_pages() {
    let (gate, site) = site(finance()).await;
    let unknown = get(&format!("{site}/api/receipts"), &BEARER).await;
    assert_eq!((unknown.status, unknown.header("content-type")), (404, "application/problem+json"));
    let nested = serve(Router::new().route_service("/api/review", Review::new(gate))).await;
    assert_eq!(get(&format!("{nested}/api/review?page=queue"), &BEARER).await.status, 200);
}
