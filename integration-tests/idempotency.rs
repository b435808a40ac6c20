//! A repeated `Idempotency-Key` does not run the agent again.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, SystemTime},
};

use axum::{Router, body::Body, extract::Path, routing};
use http::{Request, StatusCode};
use serde_json::json;
use tower::{Layer, ServiceExt, limit::ConcurrencyLimit};
use tower_receipts::{CallGate, Caller, Gate, GateBuilder, Mode, ReceiptLayer};

use crate::{cli::Folder, support::*};

/// An agent that refunds, and answers with the status in its path. Also returns how often it has run.
fn agent() -> (Router, Arc<AtomicUsize>) {
    let runs = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&runs);
    let handler = move |Path(status): Path<u16>,
                        calls: Result<CallGate, tower_receipts::MissingLayer>,
                        _: String| async move {
        let run = counter.fetch_add(1, Ordering::SeqCst);
        if let (Ok(calls), 200 | 504) = (calls, status) {
            refund(&calls, 20).await;
        }
        tokio::time::sleep(Duration::from_millis(if status == 504 { 3_600_000 } else { 20 })).await;
        (
            StatusCode::from_u16(status).unwrap(),
            [("content-type", "text/plain")],
            chunked([format!("Run {run}. "), CLAIM.to_owned()]),
        )
    };
    (Router::new().route("/{status}", routing::post(handler)), runs)
}

fn guarded(builder: GateBuilder) -> (Router, Arc<AtomicUsize>) {
    let ((app, runs), layer) = (agent(), ReceiptLayer::new(builder.build().unwrap()));
    // Nested, and over a service that panics if it is called without being ready.
    (Router::new().fallback_service(layer.layer(ConcurrencyLimit::new(app.layer(layer.clone()), 4))), runs)
}

async fn ask(app: &Router, caller: &str, key: &str, path: &str, body: &str) -> Answer {
    let request = Request::post(path).header("idempotency-key", key).extension(Caller::new(caller));
    Answer::of(app.clone().oneshot(request.body(Body::from(body.to_owned())).unwrap()).await.unwrap()).await
}

#[tokio::test]
async fn a_repeat_gets_the_first_response_and_nobody_else_does() {
    let folder = Folder::with(&[]);
    for builder in [Gate::builder(), Gate::builder().sqlite(folder.path("receipts.db"))] {
        let (app, runs) = guarded(builder);
        let (first, second) =
            tokio::join!(ask(&app, "ann", "k", "/200", "refund"), ask(&app, "ann", "k", "/200", "refund"));
        let third = ask(&app, "ann", "k", "/200", "refund").await;
        assert_eq!(
            (first.text(), second.text(), third.text()),
            (&*format!("Run 0. {CLAIM}"), first.text(), first.text())
        );
        assert_eq!(
            (third.header("idempotent-replayed"), third.header("x-receipts-verdict")),
            ("true", first.header("x-receipts-verdict"))
        );
        assert_eq!(
            (
                ask(&app, "ann", "k", "/200", "other").await.status,
                ask(&app, "ann", "k", "/201", "refund").await.status
            ),
            (422, 422)
        );
        assert_eq!(runs.load(Ordering::SeqCst), 1);
        for (caller, key) in [("bob", "k"), ("ann", "l"), ("", "k"), ("", "k")] {
            assert_eq!(ask(&app, caller, key, "/200", "refund").await.header("idempotent-replayed"), "");
        }
    }
    // After a restart.
    let (app, runs) = guarded(Gate::builder().sqlite(folder.path("receipts.db")));
    assert!(ask(&app, "ann", "k", "/200", "refund").await.text().starts_with("Run 0."));
    assert_eq!(runs.load(Ordering::SeqCst), 0);
}

#[tokio::test(start_paused = true)]
async fn only_a_request_that_was_turned_away_runs_again() {
    let (app, runs) = guarded(Gate::builder());
    for (path, expected) in [("/429", 2), ("/500", 1), ("/202", 1)] {
        let answers = [ask(&app, "ann", path, path, "").await, ask(&app, "ann", path, path, "").await];
        assert_eq!(
            (runs.swap(0, Ordering::SeqCst), answers[0].status),
            (expected, answers[1].status),
            "{path}"
        );
    }
    // The client gives up after the refund is made, and tries again.
    let (gave_up, meanwhile) = tokio::join!(
        tokio::time::timeout(Duration::from_secs(60), ask(&app, "ann", "k", "/504", "")),
        ask(&app, "ann", "k", "/504", "")
    );
    let afterwards = ask(&app, "ann", "k", "/504", "").await;
    assert!(gave_up.is_err() && afterwards.text().contains("may have been carried out"));
    assert_eq!(
        (
            meanwhile.status,
            afterwards.status,
            afterwards.header("x-should-retry"),
            runs.load(Ordering::SeqCst)
        ),
        (409, 422, "false", 1)
    );
}

#[tokio::test]
async fn a_key_expires_and_can_be_left_to_the_service() {
    let days = Arc::new(AtomicUsize::new(0));
    let clock =
        move || SystemTime::now() + Duration::from_secs(86_400 * days.fetch_add(1, Ordering::SeqCst) as u64);
    for builder in [
        Gate::builder().clock(clock),
        Gate::builder().mode(Mode::Shadow),
        Gate::builder().idempotency_lifetime(Duration::ZERO),
    ] {
        let (app, runs) = guarded(builder);
        for _ in 0..2 {
            ask(&app, "ann", "k", "/200", "").await;
        }
        assert_eq!(runs.load(Ordering::SeqCst), 2);
    }
}

#[tokio::test]
async fn the_proxy_tells_callers_apart_by_their_credentials_and_erases_what_it_stored() {
    let ((app, runs), folder) = (agent(), Folder::with(&[]));
    let upstream = serve(app).await;
    let mut proxy = Server::proxy(&upstream, &["--store", folder.path("receipts.db").to_str().unwrap()]);
    for (token, total) in [("Bearer a", 1), ("Bearer a", 1), ("Bearer b", 2)] {
        let answer =
            post(&proxy.url("/200"), &[("authorization", token), ("idempotency-key", "k")], &json!({})).await;
        assert!(answer.text().starts_with("Run") && runs.load(Ordering::SeqCst) == total);
    }
    proxy.terminate();
    proxy.log();
    assert_eq!(folder.run("ledger prune --before now", "").code, 0);
    let proxy = Server::proxy(&upstream, &["--store", folder.path("receipts.db").to_str().unwrap()]);
    let answer =
        post(&proxy.url("/200"), &[("authorization", "Bearer a"), ("idempotency-key", "k")], &json!({}))
            .await;
    assert!(answer.text().contains("was not kept"));
}

#[cfg(feature = "actix")]
#[actix_web::test]
async fn actix_answers_a_repeat_too() {
    use actix_web::{App, test, web};
    let runs = Arc::new(AtomicUsize::new(0));
    let handler =
        move |_: String| std::future::ready(format!("Run {}.", runs.fetch_add(1, Ordering::SeqCst)));
    let middleware = tower_receipts::actix::ReceiptMiddleware::new(Gate::builder().build().unwrap())
        .caller(|_| Some(Caller::new("ann")));
    let app = test::init_service(App::new().route("/", web::post().to(handler)).wrap(middleware)).await;
    for (key, body, expected) in
        [("k", "a", "Run 0."), ("k", "a", "Run 0."), ("l", "a", "Run 1."), ("l", "b", "different request")]
    {
        let request =
            test::TestRequest::post().insert_header(("idempotency-key", key)).set_payload(body).to_request();
        assert!(
            String::from_utf8_lossy(&test::call_and_read_body(&app, request).await).contains(expected),
            "{expected}"
        );
    }
}

#[tokio::test]
async fn users_who_share_a_credential_do_not_share_a_response() {
    let handler = || async { ([("set-cookie", "s=new")], "Hello.") };
    let app = Router::new().fallback(handler).layer(ReceiptLayer::new(Gate::builder().build().unwrap()));
    let mut seen = Vec::new();
    for cookie in ["s=ann", "s=ann", "s=bob"] {
        let request = Request::post("/")
            .header("authorization", "Basic shared")
            .header("idempotency-key", "k")
            .header("cookie", cookie);
        let answer =
            Answer::of(app.clone().oneshot(request.body(Body::empty()).unwrap()).await.unwrap()).await;
        seen.push((answer.status, answer.headers.contains_key("set-cookie")));
    }
    assert_eq!(seen, [(200, true), (200, false), (422, false)]);
}

#[tokio::test]
async fn a_client_that_leaves_at_the_last_event_was_answered() {
    use futures_util::{StreamExt, stream};
    use http_body_util::BodyExt;
    const EVENTS: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"Hello.\"},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n";
    let handler = || async {
        typed(
            SSE,
            Body::from_stream(stream::iter([Ok::<_, std::io::Error>(EVENTS)]).chain(stream::pending())),
        )
    };
    let app = Router::new().fallback(handler).layer(ReceiptLayer::new(Gate::builder().build().unwrap()));
    let request = Request::post("/")
        .header("idempotency-key", "k")
        .extension(Caller::new("ann"))
        .body(Body::empty())
        .unwrap();
    let (mut body, mut received) = (app.clone().oneshot(request).await.unwrap().into_body(), 0);
    while received < EVENTS.len() {
        received += body.frame().await.unwrap().unwrap().into_data().unwrap().len();
    }
    drop(body);
    assert_eq!(ask(&app, "ann", "k", "/", "").await.text(), EVENTS);
}

#[tokio::test]
async fn the_proxy_finishes_a_request_whose_client_timed_out() {
    let (started, go_on) = (Arc::new(tokio::sync::Notify::new()), Arc::new(tokio::sync::Notify::new()));
    let (has_started, may_go_on) = (Arc::clone(&started), Arc::clone(&go_on));
    let handler = move || async move {
        has_started.notify_one();
        may_go_on.notified().await;
        "Hello."
    };
    let proxy = Server::proxy(&serve(Router::new().fallback(handler)).await, &[]);
    let ask = async || {
        post(&proxy.url("/"), &[("authorization", "Bearer a"), ("idempotency-key", "k")], &json!({})).await
    };
    tokio::select! {
        answer = ask() => panic!("{answer:?}"),
        () = started.notified() => tokio::task::yield_now().await,
    }
    tokio::time::sleep(Duration::from_millis(200)).await;
    go_on.notify_one();
    assert_eq!(ask().await.text(), "Hello.");
}
