//! `receipts proxy` in front of a loopback upstream.

use std::sync::Arc;

use axum::{Json, Router, body::Body, routing::any};
use http::{HeaderMap, Request, Uri};
use hyper_util::{
    client::legacy::Client,
    rt::{TokioExecutor, TokioIo},
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::Notify,
};

use crate::{cli::Folder, support::*};

fn upstream() -> Router {
    let echo = async |uri: Uri, headers: HeaderMap| {
        let seen: Value =
            headers.iter().map(|(name, value)| (name.to_string(), json!(value.to_str().unwrap()))).collect();
        (
            [("x-receipts-packet", "forged"), ("keep-alive", "timeout=5")],
            Json(json!({ "reply": "Hello.", "uri": uri.to_string(), "seen": seen })),
        )
    };
    let say = async |Json(ask): Json<Value>| Json(ask["answer"].clone());
    Router::new()
        .route("/api/echo", any(echo))
        .route("/say", any(say))
        .route("/open/lie", any(async || CLAIM))
        .fallback(async || CLAIM)
}

#[tokio::test]
async fn requests_are_forwarded_without_hop_by_hop_or_forged_headers() {
    let mut proxy = Server::proxy(&format!("{}/api/", serve(upstream()).await), &["--log", "trace"]);
    let headers = [
        ("authorization", "Bearer opaque-credential"),
        ("connection", "x-hop"),
        ("x-hop", "1"),
        ("x-receipts-verdict", "forged"),
        ("accept-encoding", "gzip"),
    ];
    let answer = post(&proxy.url("/echo?key=opaque-query"), &headers, &json!({})).await;
    let (body, seen) = (answer.json(), answer.json()["seen"].take());
    assert_eq!(body["uri"], "/api/echo?key=opaque-query");
    assert_eq!([&seen["authorization"], &seen["accept-encoding"]], ["Bearer opaque-credential", "identity"]);
    assert!(seen["x-hop"].is_null() && seen["x-receipts-verdict"].is_null());
    assert!(
        answer.header("x-receipts-verdict").starts_with("vrd_")
            && answer.header("x-receipts-packet").is_empty()
            && answer.header("keep-alive").is_empty()
    );

    let lie = post(&proxy.url("/lie?key=opaque-query"), &headers, &json!({})).await;
    assert!(lie.status == 422 && lie.text().contains("saw no tool call or receipt at all"));
    proxy.terminate();
    let log = proxy.log();
    assert!(log.contains("failure packet") && !log.contains("opaque"), "{log}");
}

#[tokio::test]
async fn identity_comes_only_from_the_named_headers() {
    let keys = tower_receipts::Keyring::new().key(tower_receipts::Key::hmac("k", &[9; 32]).unwrap());
    let signer = tower_receipts::Gate::builder().keys(keys).build().unwrap().calls();
    signer.set_caller(tower_receipts::Caller::new("ann"));
    signer.set_conversation(tower_receipts::ConversationId::new("c1"));
    refund(&signer, 20).await;
    let file = json!({ "format": 1, "keys": [{ "id": "k", "algorithm": "hmac-sha256", "secret": "09".repeat(32) }] });
    let folder = Folder::with(&[("keys.json", file.to_string().as_bytes())]);
    let keys = folder.0.path().join("keys.json");
    let flags = [
        "--pack",
        "finance",
        "--keys",
        keys.to_str().unwrap(),
        "--caller-header",
        "x-user",
        "--conversation-header",
        "x-chat",
    ];
    let proxy = Server::proxy(&serve(upstream()).await, &flags);
    let status = async |headers: &[(&str, &str)], receipts: Value| {
        post(&proxy.url("/say"), headers, &json!({ "answer": { "reply": CLAIM, "receipts": receipts } }))
            .await
            .status
    };

    let ann = [("x-user", "ann"), ("x-chat", "c1")];
    assert_eq!([status(&ann, json!(signer.receipts())).await, status(&ann, json!([])).await], [200, 200]);
    assert_eq!(status(&[("x-receipts-caller", "ann"), ("x-chat", "c1")], json!([])).await, 422);
    assert_eq!(status(&[("x-user", "ann"), ("x-user", "bo"), ("x-chat", "c1")], json!([])).await, 422);
}

#[test]
fn it_refuses_to_start_when_it_could_believe_nothing() {
    for (flags, cause) in [
        ("--upstream http://127.0.0.1:9 --pack finance", "--trust-reported"),
        ("--upstream 127.0.0.1:9", "http://"),
        ("--mode shadow", "--upstream"),
    ] {
        let ran = Folder::with(&[]).run(&format!("proxy --listen 127.0.0.1:0 {flags}"), "");
        assert!(ran.code == 2 && ran.err.contains(cause), "{}", ran.err);
    }
}

#[tokio::test]
async fn an_upgrade_is_refused_unless_its_path_is_exempt() {
    let tunnel = async |mut request: Request<Body>| {
        let upgraded = hyper::upgrade::on(&mut request);
        tokio::spawn(async { TokioIo::new(upgraded.await.unwrap()).write_all(b"tunnelled").await });
        (http::StatusCode::SWITCHING_PROTOCOLS, [("connection", "upgrade"), ("upgrade", "websocket")])
    };
    let proxy =
        Server::proxy(&serve(upstream().route("/open/ws", any(tunnel))).await, &["--exempt", "/open/*"]);
    assert_eq!(
        post(&proxy.url("/ws"), &[("connection", "upgrade"), ("upgrade", "websocket")], &json!({}))
            .await
            .status,
        403
    );
    assert_eq!(post(&proxy.url("/open/lie"), &[], &json!({})).await.text(), CLAIM);
    assert_eq!(post(&proxy.url("/open/%2e%2e/lie"), &[], &json!({})).await.status, 422);

    let mut socket = TcpStream::connect(proxy.url("").trim_start_matches("http://")).await.unwrap();
    socket
        .write_all(b"GET /open/ws HTTP/1.1\r\nhost: x\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n")
        .await
        .unwrap();
    let mut received = String::new();
    socket.read_to_string(&mut received).await.unwrap();
    assert!(received.starts_with("HTTP/1.1 101") && received.ends_with("tunnelled"), "{received}");
}

#[tokio::test]
async fn an_upstream_that_may_have_run_is_not_answered_with_a_status_that_sdks_retry() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = Server::proxy(&format!("http://{}", listener.local_addr().unwrap()), &[]);
    let hang_up =
        tokio::spawn(async move { listener.accept().await.unwrap().0.read(&mut [0; 1024]).await.unwrap() });
    let answer = post(&proxy.url("/"), &[], &json!({})).await;
    assert_eq!((answer.status, answer.header("x-should-retry")), (424, "false"));
    hang_up.await.unwrap();
    assert_eq!(post(&proxy.url("/"), &[], &json!({})).await.status, 502);
}

#[tokio::test]
async fn it_speaks_http2_and_verifies_the_upstreams_certificate() {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    #[allow(deprecated, reason = "ring needs only a C compiler")]
    let builder =
        rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let mut tls = builder
        .with_single_cert(
            vec![issued.cert.der().clone()],
            issued.signing_key.serialize_der().try_into().unwrap(),
        )
        .unwrap();
    tls.alpn_protocols = vec![b"h2".to_vec()];
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let (acceptor, (accepted, connections)) =
        (tokio_rustls::TlsAcceptor::from(Arc::new(tls)), std::sync::mpsc::channel());
    tokio::spawn(async move {
        loop {
            if let Ok(stream) = acceptor.accept(listener.accept().await.unwrap().0).await {
                accepted.send(()).unwrap();
                let service = hyper_util::service::TowerToHyperService::new(upstream());
                tokio::spawn(
                    hyper::server::conn::http2::Builder::new(TokioExecutor::new())
                        .serve_connection(TokioIo::new(stream), service),
                );
            }
        }
    });
    assert_eq!(post(&Server::proxy(&url, &[]).url("/api/echo"), &[], &json!({})).await.status, 502);

    let folder = Folder::with(&[("roots.pem", issued.cert.pem().as_bytes())]);
    let proxy = Server::start(
        receipts()
            .env("RECEIPTS_STORE", "memory")
            .env("SSL_CERT_FILE", folder.0.path().join("roots.pem"))
            .args(["proxy", "--listen", "127.0.0.1:0", "--upstream", &url]),
    );
    let client = Client::builder(TokioExecutor::new()).http2_only(true).build_http::<Body>();
    for (path, status) in [("/api/echo", 200), ("/lie", 422)] {
        let response = client.get(proxy.url(path).parse().unwrap()).await.unwrap();
        assert_eq!((response.version(), response.status().as_u16()), (http::Version::HTTP_2, status));
    }
    assert_eq!(connections.try_iter().count(), 1);
}

#[tokio::test]
async fn shutdown_finishes_requests_and_writes_packets_and_metrics_are_served() {
    let (arrived, release) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let signals = (Arc::clone(&arrived), Arc::clone(&release));
    let slow = move || async move {
        signals.0.notify_one();
        signals.1.notified().await;
        CLAIM
    };
    let packets = tempfile::tempdir().unwrap();
    let mut proxy = Server::proxy(
        &serve(upstream().route("/slow", any(slow))).await,
        &["--admin", "127.0.0.1:0", "--packets", packets.path().to_str().unwrap()],
    );
    post(&proxy.url("/lie"), &[], &json!({})).await;
    let admin = async |path| {
        send(Request::get(format!("{}{path}", proxy.urls[0])).body(Body::empty()).unwrap()).await
    };
    assert_eq!(admin("/healthz").await.text(), "ok\n");
    assert!(
        admin("/metrics")
            .await
            .text()
            .contains(r#"receipts_verdicts_total{decision="reject",mode="enforce",stage="reply"} 1"#)
    );

    let url = proxy.url("/slow");
    let in_flight = tokio::spawn(async move { post(&url, &[], &json!({})).await });
    arrived.notified().await;
    proxy.terminate();
    while TcpStream::connect(proxy.url("").trim_start_matches("http://")).await.is_ok() {
        tokio::task::yield_now().await;
    }
    release.notify_one();
    assert_eq!(in_flight.await.unwrap().status, 422);
    assert!(tokio::task::spawn_blocking(move || proxy.child.wait().unwrap()).await.unwrap().success());
    assert_eq!(packets.path().read_dir().unwrap().count(), 2);
}

#[test]
fn a_proxy_with_no_upstream_makes_no_store() {
    let folder = crate::cli::Folder::with(&[]);
    assert!(folder.run("proxy --store receipts.db", "").err.contains("--upstream"));
    assert!(!folder.path("receipts.db").exists());
}
