//! Official clients, and the example agents, through the proxy. `.ci/run` installs what they need.

use std::{
    collections::HashMap,
    process::Command,
    sync::{Arc, Mutex},
};

use axum::{Json, Router};
use http::Uri;
use serde_json::{Value, json};

use crate::{cli::Folder, samples, support::*};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const HONEST: [&str; 3] = ["Thanks for waiting. ", "Your parcel is", " due on Friday."];
const FALSE: [&str; 3] = ["Thanks for waiting. ", "I've issued your", " refund of $20."];

pub(crate) fn python() -> Command {
    let mut command =
        Command::new(std::env::var("RECEIPTS_TEST_PYTHON").unwrap_or_else(|_| "python3".to_owned()));
    command.current_dir(ROOT).env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

fn node() -> Command {
    let mut command = Command::new("node");
    command.current_dir(ROOT);
    command
}

pub(crate) async fn succeeds(mut command: Command) -> String {
    let output = tokio::task::spawn_blocking(move || command.output().unwrap()).await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Runs a client script. Its requests go to `/<case>/<format>/<honest|false>/...`, and each must arrive once.
async fn talk(mut script: Command) {
    let seen = Arc::new(Mutex::new(HashMap::<String, usize>::new()));
    let log = Arc::clone(&seen);
    let model = move |uri: Uri, body: Option<Json<Value>>| async move {
        let path: Vec<&str> = uri.path().split('/').collect();
        *log.lock().unwrap().entry(path[1].to_owned()).or_default() += 1;
        let sample = samples::sample(path[2], if path[3] == "honest" { &HONEST } else { &FALSE });
        let streams = body.is_some_and(|body| body["stream"] == true) || uri.path().contains("stream");
        sample
            .whole_response()
            .filter(|_| !streams)
            .unwrap_or_else(|| typed(sample.content_type, chunked([sample.stream])))
    };
    let upstream = serve(Router::new().fallback(model)).await;
    let proxies =
        ["enforce", "replace"].map(|mode| Server::proxy(&upstream, &["--mode", mode, "--log", "error"]));
    script.args(proxies.iter().map(|proxy| proxy.url("")));
    let cases: usize = succeeds(script).await.trim().parse().unwrap();
    let seen = seen.lock().unwrap();
    assert!(cases > 0 && seen.len() == cases && seen.values().all(|count| *count == 1), "{seen:?}");
}

#[tokio::test]
#[ignore = "needs Python with integration-tests/clients/requirements.txt"]
async fn the_python_sdks_see_honest_replies_and_their_own_errors() {
    let mut script = python();
    script.arg("integration-tests/clients/sdks.py");
    talk(script).await;
}

#[tokio::test]
#[ignore = "needs Node.js and `npm ci`"]
async fn the_node_sdks_see_honest_replies_and_their_own_errors() {
    let mut script = node();
    script.arg("integration-tests/clients/sdks.mjs");
    talk(script).await;
}

async fn signs_its_receipts(interpreter: fn() -> Command, agent: &str, vectors: &str) {
    let mut check = interpreter();
    check.arg(vectors);
    succeeds(check).await;

    let folder = Folder::with(&[]);
    folder.run("keys generate --id agent", "");
    let (secret, public) = (folder.0.path().join("receipts-keys.json"), folder.0.path().join("public.json"));
    std::fs::write(&public, folder.run("keys public", "").out).unwrap();
    let agent = Server::start(interpreter().arg(agent).arg(secret).arg("0"));
    let proxy = Server::proxy(
        &agent.url(""),
        &["--pack", "finance", "--keys", public.to_str().unwrap(), "--conversation-header", "x-conversation"],
    );
    for (message, is_honest) in [("Refund me, please.", true), ("Refund me.", false)] {
        let answer =
            post(&proxy.url("/chat"), &[("x-conversation", "c1")], &json!({ "message": message })).await;
        assert_eq!(
            (answer.text().contains("refunded $20"), answer.text().contains("unreceipted_claim")),
            (is_honest, !is_honest),
            "{}",
            answer.text()
        );
    }
}

#[tokio::test]
#[ignore = "needs Python with integration-tests/clients/requirements.txt"]
async fn the_python_agent_signs_its_receipts() {
    signs_its_receipts(python, "examples/python/agent.py", "integration-tests/clients/vectors.py").await;
}

#[tokio::test]
#[ignore = "needs Node.js"]
async fn the_node_agent_signs_its_receipts() {
    signs_its_receipts(node, "examples/node/agent.mjs", "integration-tests/clients/vectors.mjs").await;
}
