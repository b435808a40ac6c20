//! The layer as a good tower citizen, and its sinks.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use axum::{Router, body::Body, routing::post};
use futures_util::{FutureExt, stream};
use http::{HeaderMap, Request, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use serde_json::json;
use tower::{Service, ServiceBuilder, ServiceExt};
use tower_http::{compression::CompressionLayer, request_id::*, timeout::TimeoutLayer, trace::TraceLayer};
use tower_receipts::{CallGate, Decision, DirectorySink, Gate, Mode, Pack, Packet, ReceiptLayer};

use crate::{samples, support::*};

#[tokio::test]
async fn readiness_is_the_inner_services() {
    let mut service = ServiceBuilder::new()
        .layer(Watched::new(Gate::builder()).layer())
        .concurrency_limit(1)
        .service_fn(|_| async { Ok::<_, Infallible>(typed("text/plain", "Hello.")) });
    let mut other = service.clone();
    let first =
        ServiceExt::<Request<Body>>::ready(&mut service).await.unwrap().call(Request::new(Body::empty()));
    assert!(ServiceExt::<Request<Body>>::ready(&mut other).now_or_never().is_none());
    assert_eq!(first.await.unwrap().status(), 200);
    assert_eq!(other.oneshot(Request::new(Body::empty())).await.unwrap().status(), 200);
}

#[tokio::test]
async fn trailers_are_kept() {
    let trailers = HeaderMap::from_iter([("x-usage".parse().unwrap(), "7".parse().unwrap())]);
    for (mode, content_type, text) in [
        (Mode::Enforce, JSON, "\"Hi\""),
        (Mode::Enforce, SSE, "data: Hi\n\n"),
        (Mode::Shadow, JSON, "\"Hi\""),
    ] {
        let frames = [Frame::data(axum::body::Bytes::from(text)), Frame::trailers(trailers.clone())]
            .map(Ok::<_, Infallible>);
        let response = typed(content_type, Body::new(StreamBody::new(stream::iter(frames))));
        let (response, _) =
            open(&Watched::new(Gate::builder().mode(mode)).layer(), &json!({}), response).await;
        let body = response.into_body().collect().await.unwrap();
        assert_eq!(body.trailers(), Some(&trailers));
        assert_eq!(body.to_bytes(), text);
    }
}

#[tokio::test(start_paused = true)]
async fn it_composes_with_tower_http() {
    let slow = async |calls: CallGate| {
        drop(calls.run("create_refund", &json!({}), std::future::pending::<Result<(), Infallible>>).await)
    };
    let stack = ServiceBuilder::new()
        .layer(SetRequestIdLayer::x_request_id(MakeRequestUuid))
        .layer(PropagateRequestIdLayer::x_request_id())
        .layer(TraceLayer::new_for_http())
        .layer(CompressionLayer::new())
        .layer(Watched::new(Gate::builder()).layer())
        .layer(TimeoutLayer::with_status_code(StatusCode::GATEWAY_TIMEOUT, Duration::from_secs(1)));
    let app = Router::new().route("/lie", post(async || CLAIM)).route("/slow", post(slow)).layer(stack);
    let ask = async |path| {
        Answer::of(
            app.clone()
                .oneshot(Request::post(path).header("accept-encoding", "gzip").body(Body::empty()).unwrap())
                .await
                .unwrap(),
        )
        .await
    };

    let lie = ask("/lie").await;
    assert_eq!(
        (lie.status, lie.header("content-encoding"), lie.header("x-request-id").len()),
        (422, "gzip", 36)
    );
    let slow = ask("/slow").await;
    assert_eq!((slow.status, slow.header("x-should-retry")), (504, "false"));
}

#[tokio::test]
async fn a_handler_without_the_layer_is_told_so() {
    let app = Router::new().route("/", post(async |_: CallGate| ()));
    let answer =
        Answer::of(app.oneshot(Request::post("/").body(Body::empty()).unwrap()).await.unwrap()).await;
    assert!(answer.status == 500 && answer.text().contains("ReceiptLayer"));
}

#[tokio::test]
async fn a_breach_that_was_only_seen_escalates_the_reply() {
    let escalated = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&escalated);
    let builder = Gate::builder()
        .memory()
        .pack(Pack::finance())
        .trust_reported(true)
        .on_escalate(move |verdict| log.lock().unwrap().push(verdict.decision));
    let history = samples::chat_history().to_string().replace(":20}", ":5000}").parse().unwrap();
    let answer =
        through(&Watched::new(builder).layer(), &history, typed("text/plain", "I've refunded $5,000.")).await;
    assert_eq!((answer.status, &answer.json()["state"]), (202, &json!("pending")));
    assert_eq!(*escalated.lock().unwrap(), [Decision::Escalate]);
}

#[tokio::test]
async fn a_stuck_or_panicking_sink_stalls_nothing_and_losses_are_counted() {
    let (release, stuck) = mpsc::channel::<()>();
    let gate = Gate::builder()
        .sink(move |_: &Packet| _ = stuck.recv())
        .on_verdict(|_| std::panic::resume_unwind(Box::new(())))
        .build()
        .unwrap();
    for _ in 0..300 {
        assert_eq!(
            through(&ReceiptLayer::new(gate.clone()), &json!({}), typed("text/plain", CLAIM)).await.status,
            422
        );
    }
    assert!((43..=44).contains(&gate.lost_packets()), "{}", gate.lost_packets());
    drop(release);

    let gate = Gate::builder().sink(|_: &Packet| std::panic::resume_unwind(Box::new(()))).build().unwrap();
    through(&ReceiptLayer::new(gate.clone()), &json!({}), typed("text/plain", CLAIM)).await;
    gate.flush().await;
    assert_eq!(gate.lost_packets(), 1);
}

#[tokio::test]
async fn the_directory_sink_names_each_file_after_the_id_in_the_response() {
    let folder = tempfile::tempdir().unwrap();
    let sinks = Gate::builder()
        .sink(DirectorySink::json(folder.path()).unwrap())
        .sink(DirectorySink::markdown(folder.path()).unwrap());
    let watched = Watched::new(sinks);
    let answer = through(&watched.layer(), &json!({}), typed("text/plain", CLAIM)).await;
    let packet = watched.packets().await.remove(0);
    let read = |extension| {
        std::fs::read_to_string(
            folder.path().join(answer.header("x-receipts-packet")).with_extension(extension),
        )
        .unwrap()
    };
    assert_eq!(&read("json").parse::<serde_json::Value>().unwrap(), packet.as_json());
    assert_eq!(read("md"), packet.to_markdown());
}
