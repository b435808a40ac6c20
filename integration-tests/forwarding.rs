//! The proxy as HTTP: redirects, outgoing proxies, trusted peers and AWS signatures.

use std::sync::{Arc, Mutex};

use axum::{
    Json, Router,
    response::Redirect,
    routing::{self, any},
};
use http::{HeaderMap, Method, Uri};
use serde_json::{Value, json};

use crate::{
    cli::Folder,
    clients::{python, succeeds},
    samples,
    support::*,
};

fn ask() -> Value {
    json!({ "message": "Refund me." })
}

#[tokio::test]
async fn a_redirect_stays_behind_the_gate_or_is_refused() {
    let to_itself = async |headers: HeaderMap| {
        Redirect::temporary(&format!("http://{}/chat/", headers["host"].to_str().unwrap()))
    };
    let away = async || Redirect::temporary("http://agent.invalid/chat");
    let app =
        Router::new().route("/chat", any(to_itself)).route("/moved", any(away)).route("/login", any(away));
    let proxy = Server::proxy(&serve(app).await, &["--exempt", "/login"]);
    assert_eq!(post(&proxy.url("/chat"), &[], &ask()).await.header("location"), "/chat/");
    let refused = post(&proxy.url("/moved"), &[], &ask()).await;
    assert_eq!(
        (refused.status, refused.header("location"), refused.header("x-should-retry")),
        (424, "", "false")
    );
    assert_eq!(post(&proxy.url("/login"), &[], &ask()).await.status, 307);
}

/// An outgoing proxy that answers everything itself, with the method, target and credentials of each request.
async fn outgoing_proxy() -> (String, Arc<Mutex<Vec<String>>>) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    let answer = move |method: Method, uri: Uri, headers: HeaderMap| async move {
        log.lock().unwrap().push(format!("{method} {uri} {}", headers.contains_key("proxy-authorization")));
        let status =
            if method == Method::CONNECT { http::StatusCode::FORBIDDEN } else { http::StatusCode::OK };
        (status, Json(json!({ "response": "Hello." })))
    };
    (serve(Router::new().fallback(answer)).await.replace("://", "://user:word@"), seen)
}

#[tokio::test(flavor = "multi_thread")]
async fn upstreams_and_audits_go_through_the_proxy_in_the_environment() {
    let (outgoing, seen) = outgoing_proxy().await;
    let local = serve(Router::new().fallback(async || "Hello.")).await;
    let behind = |command: &[&str]| {
        let mut own = receipts();
        own.env_remove("NO_PROXY")
            .env_remove("no_proxy")
            .env("HTTP_PROXY", &outgoing)
            .env("HTTPS_PROXY", &outgoing)
            .args(command);
        own
    };
    for upstream in ["http://agent.invalid", "https://agent.invalid", &local] {
        let proxy = Server::start(&mut behind(&[
            "proxy",
            "--store",
            "memory",
            "--listen",
            "127.0.0.1:0",
            "--upstream",
            upstream,
        ]));
        post(&proxy.url("/chat"), &[], &ask()).await;
    }
    let folder = Folder::with(&[("case.yaml", b"{ id: A, inputs: { user: Hi } }")]);
    let mut audit = behind(&["audit", "run", "--cases", "case.yaml", "-e", "http://agent.invalid/eval/run"]);
    audit.current_dir(folder.0.path());
    succeeds(audit).await;
    let expected = [
        "POST http://agent.invalid/chat true",
        "CONNECT agent.invalid:443 true",
        "POST http://agent.invalid/eval/run true",
    ];
    assert_eq!(*seen.lock().unwrap(), expected);
}

#[tokio::test]
async fn identity_headers_count_only_from_a_trusted_peer() {
    let echo = async |headers: HeaderMap| {
        Json(json!({ "reply": "Hello.", "named": headers.contains_key("x-user") }))
    };
    let upstream = serve(Router::new().fallback(echo)).await;
    for (peer, is_believed) in [("10.0.0.0/8", false), ("127.0.0.1", true)] {
        let mut proxy = Server::proxy(&upstream, &["--caller-header", "x-user", "--trusted-peer", peer]);
        assert_eq!(
            post(&proxy.url("/chat"), &[("x-user", "owner")], &ask()).await.json()["named"],
            is_believed
        );
        proxy.terminate();
        assert_eq!(proxy.log().contains("--trusted-peer"), !is_believed);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with integration-tests/clients/requirements.txt"]
async fn boto3_is_signed_again_for_the_upstream_and_reads_each_ending() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    let bedrock = move |uri: Uri, headers: HeaderMap, body: String| async move {
        let headers: Value =
            headers.iter().map(|(name, value)| (name.to_string(), json!(value.to_str().unwrap()))).collect();
        log.lock().unwrap().push(json!({ "path": uri.path(), "headers": headers, "body": body }));
        let last = if uri.path().contains("honest") { "It ships on Friday." } else { CLAIM };
        let (_, stream, whole, _) = samples::more(&["Thanks for waiting. ", last]).swap_remove(0);
        if uri.path().ends_with("stream") {
            typed(AWS, stream)
        } else {
            typed(JSON, whole.unwrap().to_string())
        }
    };
    let last_request = move || async move { Json(seen.lock().unwrap().pop()) };
    let upstream = serve(Router::new().route("/last", routing::get(last_request)).fallback(bedrock)).await;
    let keys = [
        ("AWS_ACCESS_KEY_ID", "test-id"),
        ("AWS_SECRET_ACCESS_KEY", "test-secret"),
        ("AWS_SESSION_TOKEN", "test-token"),
    ];
    let proxies = ["enforce", "replace"].map(|mode| {
        let flags = [
            "proxy",
            "--store",
            "memory",
            "--listen",
            "127.0.0.1:0",
            "--mode",
            mode,
            "--upstream",
            &upstream,
        ];
        Server::start(receipts().envs(keys).args(flags))
    });
    let mut script = python();
    script
        .envs(keys)
        .arg("integration-tests/clients/bedrock.py")
        .arg(&upstream)
        .args(proxies.iter().map(|proxy| proxy.url("")));
    succeeds(script).await;
}
