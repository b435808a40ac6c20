//! Overload gets a quick refusal, and a client that leaves still leaves a verdict.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{Router, body::Body};
use futures_util::{StreamExt, stream};
use http::Request;
use serde_json::json;
use tokio::{net::TcpStream, sync::Semaphore};
use tower::{Layer, ServiceExt, service_fn};
use tower_receipts::{Code, Gate, Mode, ReceiptLayer};
use tracing::Instrument;
use tracing_subscriber::{layer::SubscriberExt, registry::LookupSpan};

use crate::support::*;

#[tokio::test]
async fn a_request_with_no_room_gets_503_and_never_reaches_the_agent() {
    let (started, released) = (Arc::new(Semaphore::new(0)), Arc::new(Semaphore::new(0)));
    let (start, release) = (Arc::clone(&started), Arc::clone(&released));
    let agent = async move |_: String| {
        start.add_permits(1);
        drop(release.acquire().await);
        "Hello."
    };
    let gate = Gate::builder().in_flight_bytes(150_000).build().unwrap();
    let site = serve(Router::new().fallback(agent).layer(ReceiptLayer::new(gate))).await;
    let ask =
        |site: String| async move { post(&site, &[], &json!({ "message": "a ".repeat(50_000) })).await };
    let first = tokio::spawn(ask(site.clone()));
    started.acquire().await.unwrap().forget();
    let refused = ask(site.clone()).await;
    assert_eq!((refused.status, refused.header("retry-after"), started.available_permits()), (503, "1", 0));
    released.add_permits(1);
    assert_eq!([first.await.unwrap().status, ask(site).await.status], [200, 200]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connection_over_the_limit_gets_503_and_a_line_in_the_log() {
    let model = serve(Router::new().fallback(async || "Hello.")).await;
    // A flag that is given again replaces the first, as those of the container's entry point must be.
    let mut proxy = Server::proxy(&model, &["--max-connections", "9", "--max-connections", "2"]);
    let address = proxy.url("").replace("http://", "");
    let idle = [TcpStream::connect(&address).await.unwrap(), TcpStream::connect(&address).await.unwrap()];
    assert_eq!(post(&proxy.url("/"), &[], &json!({})).await.status, 503);
    assert!(proxy.line_with("refusing connections").contains("max_connections=2"));
    drop(idle);
    while post(&proxy.url("/"), &[], &json!({})).await.status != 200 {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[tokio::test]
async fn a_client_that_leaves_while_its_response_is_buffered_leaves_one_verdict() {
    let watched = Watched::new(Gate::builder());
    let agent = service_fn(|_| async {
        let endless = stream::iter([Ok::<_, Infallible>(r#"{"reply": "I've"#)]).chain(stream::pending());
        Ok::<_, Infallible>(typed(JSON, Body::from_stream(endless)))
    });
    let answering = watched.layer().layer(agent).oneshot(Request::new(String::new()));
    assert!(tokio::time::timeout(Duration::from_millis(20), answering).await.is_err());
    assert!(
        matches!(&watched.verdicts().await[..], [verdict] if verdict.findings[0].code == Code::UnreadableResponse)
    );
}

#[tokio::test]
async fn a_verdicts_span_is_inside_its_requests_for_a_stream_and_in_shadow() {
    struct Parents(std::sync::mpsc::Sender<Option<&'static str>>);

    impl<S: tracing::Subscriber + for<'a> LookupSpan<'a>> tracing_subscriber::Layer<S> for Parents {
        fn on_new_span(
            &self,
            _: &tracing::span::Attributes<'_>,
            id: &tracing::Id,
            spans: tracing_subscriber::layer::Context<'_, S>,
        ) {
            if let Some(span) = spans.span(id).filter(|span| span.name() == "receipts.judge") {
                self.0.send(span.parent().map(|parent| parent.name())).unwrap();
            }
        }
    }

    let (sender, parents) = std::sync::mpsc::channel();
    // With a single subscriber in the process, other tests' threads would decide that nobody wants the span.
    let _other = tracing::Dispatch::new(tracing_subscriber::registry());
    let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry().with(Parents(sender)));
    let gate = Gate::builder().build().unwrap();
    for mode in [Mode::Enforce, Mode::Shadow] {
        let (layer, request) = (ReceiptLayer::new(gate.clone()).mode(mode), json!({}));
        let opening = open(&layer, &request, typed(SSE, chunked(["data: Hello.\n\n"])));
        Answer::of(opening.instrument(tracing::info_span!("request")).await.0).await;
        gate.flush().await;
        assert_eq!(parents.try_iter().collect::<Vec<_>>(), [Some("request")], "{mode:?}");
    }
}
