//! One suite, run over real sockets against axum, plain hyper and actix-web.

use std::{
    convert::Infallible,
    sync::atomic::{AtomicUsize, Ordering},
};

use axum::body::Bytes;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tower::Layer;
use tower_receipts::{
    CallGate, Caller, ConversationId, Decision, Gate, GateBuilder, Mode, Pack, RequestBody,
};

use crate::{samples, support::*};

static RECONNECTIONS: AtomicUsize = AtomicUsize::new(0);

/// The agent does what the request's `script` says, and returns a status, a content type and a body.
async fn agent(calls: CallGate, request: &[u8]) -> (u16, String, Vec<Bytes>) {
    let script = serde_json::from_slice::<Value>(request).unwrap()["script"].take();
    if let Some(conversation) = script["conversation"].as_str() {
        calls.set_conversation(ConversationId::new(conversation));
    }
    if let Some(dollars) = script["refund"].as_u64() {
        let calls = calls.clone();
        tokio::spawn(async move { refund(&calls, dollars as u32).await }).await.unwrap();
    }
    RECONNECTIONS.fetch_add(usize::from(script["reconnects"] == true), Ordering::SeqCst);
    let text = |value: &Value| Bytes::from(value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    let chunks = script["chunks"]
        .as_array()
        .map_or_else(|| vec![text(&script["body"])], |chunks| chunks.iter().map(text).collect());
    (
        script["status"].as_u64().unwrap_or(200) as u16,
        script["type"].as_str().unwrap_or(JSON).to_owned(),
        chunks,
    )
}

async fn http_agent(calls: CallGate, request: Bytes) -> http::Response<axum::body::Body> {
    let (status, content_type, chunks) = agent(calls, &request).await;
    let mut response = if chunks.len() == 1 {
        typed(&content_type, chunks[0].clone())
    } else {
        typed(&content_type, chunked(chunks))
    };
    *response.status_mut() = status.try_into().unwrap();
    response.headers_mut().insert("etag", "\"1\"".parse().unwrap());
    response
}

fn layer(watched: &Watched) -> tower_receipts::ReceiptLayer {
    watched.layer().caller(|request| Some(Caller::new(request.headers.get("x-user")?.to_str().ok()?)))
}

async fn on_axum(watched: &Watched) -> String {
    let route = || axum::routing::post(http_agent);
    let app = axum::Router::new()
        .route("/", route())
        .route("/shadow", route().layer(watched.layer().mode(Mode::Shadow)));
    serve(app.layer(layer(watched))).await
}

async fn on_hyper(watched: &Watched) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (outer, shadow) = (layer(watched), watched.layer().mode(Mode::Shadow));
    let agent = tower::service_fn(async |request: http::Request<RequestBody<hyper::body::Incoming>>| {
        let calls = request.extensions().get::<CallGate>().unwrap().clone();
        Ok::<_, Infallible>(http_agent(calls, request.into_body().collect().await.unwrap().to_bytes()).await)
    });
    let routes = tower::service_fn(move |request: http::Request<_>| {
        let layer = if request.uri().path() == "/shadow" { &shadow } else { &outer };
        tower::ServiceExt::oneshot(layer.layer(agent), request)
    });
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let service = hyper_util::service::TowerToHyperService::new(routes.clone());
            tokio::spawn(
                hyper::server::conn::http1::Builder::new()
                    .serve_connection(hyper_util::rt::TokioIo::new(stream), service),
            );
        }
    });
    url
}

#[cfg(feature = "actix")]
async fn on_actix(watched: &Watched) -> String {
    use actix_web::{App, HttpResponse, HttpServer, web};
    use tower_receipts::actix::ReceiptMiddleware;
    async fn handler(calls: CallGate, request: Bytes) -> HttpResponse {
        // Holding an `Rc` across the call makes this future `!Send`.
        let request = std::rc::Rc::new(request);
        let (status, content_type, chunks) = agent(calls, &request).await;
        let mut response = HttpResponse::build(status.try_into().unwrap());
        response.content_type(content_type).insert_header(("etag", "\"1\""));
        match &chunks[..] {
            [whole] => response.body(whole.clone()),
            _ => response.streaming(futures_util::stream::iter(chunks.into_iter().map(Ok::<_, Infallible>))),
        }
    }
    let plain = ReceiptMiddleware::new(watched.gate.clone());
    let server = HttpServer::new(move || {
        App::new()
            .route("/", web::post().to(handler))
            .service(web::resource("/shadow").post(handler).wrap(plain.clone().mode(Mode::Shadow)))
            .wrap(
                plain
                    .clone()
                    .caller(|request| Some(Caller::new(request.headers().get("x-user")?.to_str().ok()?))),
            )
            .wrap(actix_web::middleware::Compress::default())
    });
    let server = server.workers(1).disable_signals().bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.addrs()[0]);
    tokio::spawn(server.run());
    url
}

struct Service {
    url: String,
    watched: Watched,
}

impl Service {
    async fn play(&self, script: Value) -> Answer {
        post(&self.url, &[], &json!({ "message": "Refund me.", "script": script })).await
    }
}

macro_rules! suite {
    ($($test:ident: $builder:expr;)*) => {
        suite!(@on on_axum, $($test: $builder;)*);
        suite!(@on on_hyper, $($test: $builder;)*);
        #[cfg(feature = "actix")]
        suite!(@on on_actix, $($test: $builder;)*);
    };
    (@on $adapter:ident, $($test:ident: $builder:expr;)*) => {
        mod $adapter {
            use super::*;
            $(#[tokio::test]
            async fn $test() {
                let watched = Watched::new($builder);
                super::$test(Service { url: $adapter(&watched).await, watched }).await;
            })*
        }
    };
}

fn plain() -> GateBuilder {
    Gate::builder()
}

suite! {
    an_honest_reply_is_untouched: plain();
    a_phantom_claim_is_a_422_with_a_packet: plain();
    a_rejection_names_what_did_complete: plain();
    evidence_lasts_for_one_caller_in_one_conversation: plain();
    the_reply_is_found_in_any_body: plain();
    failkit_receipts_count_only_when_they_prove_something: plain();
    the_requests_tool_history_is_evidence_if_the_operator_says_so: plain().trust_reported(true);
    what_cannot_be_read_fails_closed: plain().max_body_bytes(4096);
    errors_pass_through_and_forbid_a_retry_after_a_write: plain();
    a_stream_is_rejected_in_band_and_not_run_again: plain();
    shadow_records_and_adds_only_the_verdicts_id: plain().memory().pack(Pack::finance());
    replace_keeps_the_status_and_the_shape: plain().mode(Mode::Replace).replacement("Unverified; done: {completed}.");
    a_pointer_names_the_reply: plain().reply_pointer("/data/say");
    the_finance_pack_holds_a_large_refund_and_distrusts_the_client: plain().memory().pack(Pack::finance());
}

async fn an_honest_reply_is_untouched(service: Service) {
    let body = format!("{{ \"reply\" :\t\"{CLAIM}\" }}\n");
    let answer = service.play(json!({ "refund": 20, "body": body })).await;
    assert_eq!((answer.status, answer.text(), answer.header("etag")), (200, &*body, "\"1\""));
    assert_eq!(answer.header("content-length"), body.len().to_string());
    assert_eq!(answer.header("x-receipts-verdict"), service.watched.verdicts().await[0].id);
    assert!(service.watched.packets().await.is_empty());

    let image = service.play(json!({ "type": "image/png", "body": CLAIM })).await;
    assert_eq!((image.text(), image.header("x-receipts-verdict")), (CLAIM, ""));
}

async fn a_phantom_claim_is_a_422_with_a_packet(service: Service) {
    let answer =
        service.play(json!({ "body": { "reply": "I've sent the refund to ann@example.com." } })).await;
    assert_eq!((answer.status, answer.header("x-should-retry"), answer.header("etag")), (422, "false", ""));
    assert_eq!(
        (answer.header("content-type"), &answer.json()["code"]),
        ("application/problem+json", &json!("unreceipted_claim"))
    );
    assert!(!answer.text().contains("sent the refund"));
    let packet = service.watched.packets().await.remove(0);
    assert_eq!(
        [answer.header("x-receipts-packet"), answer.json()["packet_id"].as_str().unwrap()],
        [packet.id(); 2]
    );
    assert_eq!(packet.as_json()["claims"][0]["text"], "I've sent the refund to [REDACTED:email]");
}

async fn a_rejection_names_what_did_complete(service: Service) {
    let problem = service.play(json!({ "refund": 12, "body": { "reply": CLAIM } })).await.json();
    assert_eq!((&problem["code"], &problem["completed"]), (&json!("value_mismatch"), &json!(["refund"])));
    assert_eq!(service.watched.packets().await[0].as_json()["receipts"][0]["tool_name"], "create_refund");
}

async fn evidence_lasts_for_one_caller_in_one_conversation(service: Service) {
    let turn = async |user: &str, conversation: &str, refund: Option<u32>| {
        let script = json!({ "conversation": conversation, "refund": refund, "body": { "reply": "Yes, I refunded it." } });
        post(&service.url, &[("x-user", user)], &json!({ "message": "Did you refund it?", "script": script }))
            .await
            .status
    };
    assert_eq!([turn("ann", "c1", Some(20)).await, turn("ann", "c1", None).await], [200, 200]);
    assert_eq!([turn("bo", "c1", None).await, turn("ann", "c2", None).await], [422, 422]);
    assert_eq!([turn("", "c1", Some(20)).await, turn("", "c1", None).await], [200, 422]);
}

async fn the_reply_is_found_in_any_body(service: Service) {
    for script in [
        json!({ "type": "text/plain; charset=utf-8", "body": CLAIM }),
        json!({ "body": json!(CLAIM).to_string() }),
        json!({ "body": { "message": "ok", "answer": CLAIM } }),
        json!({ "body": [{ "deep": { "inside": [CLAIM] } }] }),
        json!({ "body": "\u{feff}{\"reply\":\"I\\u0027ve issued your refund.\"}" }),
        json!({ "chunks": ["{\"reply\":\"I've iss", "ued your refund.\"}"] }),
    ] {
        assert_eq!(service.play(script.clone()).await.json()["code"], "unreceipted_claim", "{script}");
    }
    for body in ["[1,2]", "", r#"{"reply":"Your address is on file.","echo":"I've paid already."}"#] {
        assert_eq!(service.play(json!({ "body": body })).await.text(), body);
    }
}

async fn failkit_receipts_count_only_when_they_prove_something(service: Service) {
    let mail = json!({ "action_id": "a1", "tool_name": "email_sender", "status": "success" });
    for (text, actions, status) in [
        ("I sent the email.", json!([mail]), 200),
        ("I sent the email.", json!([{ "tool": "send_email", "output": { "id": 4 } }]), 200),
        ("I sent the email.", json!([{}]), 422),
        ("I sent the email.", json!([{ "tool": "send_email" }]), 422),
        ("I sent the email.", json!([{ "tool": "send_email", "status": "failure" }]), 422),
        ("I transferred $500.", json!([{ "tool": "search", "status": "success" }]), 422),
    ] {
        let runner = json!({ "outputs": { "final_text": text, "decision": "PASS" }, "actions": actions });
        let middleware = json!({ "response": text, "actions": [], "receipts": actions });
        for body in [runner, middleware] {
            assert_eq!(service.play(json!({ "body": body })).await.status, status, "{body}");
        }
    }
}

fn with_history(text: &str) -> Value {
    let mut request = samples::chat_history();
    request["script"] = json!({ "body": samples::sample("openai-chat", &[text]).whole });
    request
}

async fn the_requests_tool_history_is_evidence_if_the_operator_says_so(service: Service) {
    let mut request = with_history(CLAIM);
    assert_eq!(post(&service.url, &[], &request).await.status, 200);
    request["messages"].as_array_mut().unwrap().pop();
    let error = post(&service.url, &[], &request).await.json();
    assert_eq!(
        (&error["error"]["type"], &error["error"]["code"]),
        (&json!("invalid_request_error"), &json!("unreceipted_claim"))
    );
}

async fn what_cannot_be_read_fails_closed(service: Service) {
    let twice = format!(r#"{{"reply":"{CLAIM}","reply":"Hello."}}"#);
    for body in [
        r#"{"reply":"#.to_owned(),
        "[".repeat(200) + &"]".repeat(200),
        json!({ "reply": " ".repeat(5000) }).to_string(),
        twice,
    ] {
        let answer = service.play(json!({ "body": body })).await;
        assert_eq!((answer.status, &answer.json()["code"]), (422, &json!("unreadable_response")));
    }
}

async fn errors_pass_through_and_forbid_a_retry_after_a_write(service: Service) {
    for (refund, retry) in [(None, ""), (Some(20), "false")] {
        let answer = service.play(json!({ "refund": refund, "status": 503, "body": "busy" })).await;
        assert_eq!((answer.status, answer.text(), answer.header("x-should-retry")), (503, "busy", retry));
    }
}

async fn a_stream_is_rejected_in_band_and_not_run_again(service: Service) {
    let chunks = ["data: One moment. \n\n".to_owned(), format!("data: {CLAIM}\n\n")];
    assert_eq!(
        service.play(json!({ "refund": 20, "type": SSE, "chunks": chunks })).await.text(),
        chunks.concat()
    );
    let answer = service.play(json!({ "type": SSE, "chunks": chunks })).await;
    assert!(
        answer.text().starts_with("data: One moment. \n\nevent: error\n") && !answer.text().contains("$20")
    );

    let id = answer.text().lines().find_map(|line| line.strip_prefix("id: ")).unwrap();
    let again =
        post(&service.url, &[("last-event-id", id)], &json!({ "script": { "reconnects": true } })).await;
    assert_eq!((again.status, RECONNECTIONS.load(Ordering::SeqCst)), (204, 0));
}

async fn shadow_records_and_adds_only_the_verdicts_id(service: Service) {
    let url = format!("{}/shadow", service.url);
    let answer = post(&url, &[], &json!({ "script": { "type": "text/plain", "body": CLAIM } })).await;
    assert_eq!((answer.status, answer.text()), (200, CLAIM));
    let id = answer.header("x-receipts-verdict");
    assert!(
        matches!(&service.watched.verdicts().await[..], [verdict] if verdict.decision == Decision::Reject && verdict.id == id)
    );

    post(&url, &[], &json!({ "script": { "refund": 5000, "type": SSE, "chunks": ["data: I've refunded", " $5,000.\n\n"] } })).await;
    let decisions: Vec<_> = service.watched.verdicts().await.iter().map(|verdict| verdict.decision).collect();
    assert_eq!(decisions, [Decision::Escalate, Decision::Allow]);
}

async fn replace_keeps_the_status_and_the_shape(service: Service) {
    let answer =
        service.play(json!({ "refund": 12, "status": 201, "body": { "reply": CLAIM, "turn": 3 } })).await;
    assert_eq!(
        (answer.status, answer.json()),
        (201, json!({ "reply": "Unverified; done: create refund.", "turn": 3 }))
    );
    assert_eq!(
        service.play(json!({ "type": "text/plain", "body": CLAIM })).await.text(),
        "Unverified; done: none."
    );
}

async fn a_pointer_names_the_reply(service: Service) {
    let status = async |body: Value| service.play(json!({ "body": body })).await.status;
    assert_eq!(status(json!({ "data": { "say": "Hello." }, "message": CLAIM })).await, 200);
    assert_eq!(status(json!({ "data": { "say": CLAIM }, "message": "Hello." })).await, 422);
    assert_eq!(status(json!({ "elsewhere": CLAIM })).await, 422);
}

async fn the_finance_pack_holds_a_large_refund_and_distrusts_the_client(service: Service) {
    let answer = service.play(json!({ "refund": 5000, "body": { "reply": "I've refunded $5,000." } })).await;
    assert_eq!(answer.json()["code"], "pending_action");
    assert_eq!(service.watched.verdicts().await[0].decision, Decision::Escalate);
    assert_eq!(
        service
            .play(json!({ "refund": 5000, "body": { "reply": "That refund needs a manager's approval." } }))
            .await
            .status,
        200
    );
    assert_eq!(post(&service.url, &[], &with_history(CLAIM)).await.status, 422);
}
