//! Drafts from a model, against a mock on loopback.

use std::sync::{Arc, Mutex};

use axum::{Router, response::IntoResponse};
use http::{HeaderMap, StatusCode, Uri};
use serde_json::{Value, json};

use crate::{
    cli::{Folder, Ran},
    rules::{history, step},
    support::*,
};

/// Failures that contrast cannot explain: the fault is inside a nested argument.
fn runs() -> Vec<u8> {
    let run = |region: &str, error: &str| {
        (
            error.is_empty(),
            vec![step(
                "launch",
                json!({ "where": { "region": region }, "note": "password=hunter2 sk-proj-Zx81Qw77Lm20Ab45Cd99Ef" }),
                error,
            )],
        )
    };
    history([
        run("moon", "card 4242 4242 4242 4242 declined"),
        run("moon", "declined"),
        run("moon", "declined"),
        run("east", ""),
        run("west", ""),
    ])
}

/// Extracts with a model that gives `answers` in turn. Also returns each request's path, headers and body.
async fn extract(folder: Folder, provider: &str, answers: Vec<(u16, String)>) -> (Folder, Ran, Vec<String>) {
    let (seen, answers) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(answers.into_iter())));
    let log = Arc::clone(&seen);
    let model = move |uri: Uri, headers: HeaderMap, body: String| async move {
        log.lock().unwrap().push(format!("{uri} {headers:?} {body}"));
        let (status, body) = answers.lock().unwrap().next().unwrap_or((429, String::new()));
        (StatusCode::from_u16(status).unwrap(), [("retry-after", "0")], body).into_response()
    };
    let url = serve(Router::new().fallback(model)).await;
    let arguments = format!("rules extract runs.jsonl --model m --provider {provider} --base-url {url}");
    let (ran, folder) =
        tokio::task::spawn_blocking(move || (folder.run(&arguments, ""), folder)).await.unwrap();
    (folder, ran, seen.lock().unwrap().clone())
}

#[tokio::test]
async fn every_draft_competes_and_only_redacted_text_is_sent() {
    let draft = |directive: &str, condition: &str| json!({ "trigger": "calling launch", "directive": directive, "check": { "when": "before", "if": condition, "effect": "deny" } });
    let weak = json!({ "rules": [draft("Never launch", "action.tool == 'launch'"), draft("Mind the launch", "((")] }).to_string();
    let good = format!(
        "Here:\n```json\n{}\n```",
        json!([draft("Never launch in the moon region", "'moon' in values(args, 'region')")])
    );
    type Wrap = fn(&str) -> Value;
    let providers: [(&str, &str, &str, Wrap); 3] = [
        (
            "openai",
            "/chat/completions",
            "Bearer k-1",
            |text| json!({ "choices": [{ "message": { "content": text } }] }),
        ),
        ("ollama", "/api/chat", "Bearer k-1", |text| json!({ "message": { "content": text } })),
        (
            "anthropic",
            "/v1/messages",
            "\"x-api-key\": \"k-1",
            |text| json!({ "content": [{ "type": "text", "text": text }] }),
        ),
    ];
    for (provider, path, key, wrap) in providers {
        let answers = vec![
            (429, String::new()),
            (200, wrap(&weak).to_string()),
            (200, "<html>".to_owned()),
            (200, wrap(&good).to_string()),
        ];
        let folder =
            Folder::with(&[("runs.jsonl", &runs()), ("receipts.toml", b"[rules.model]\napi_key = 'k-1'")]);
        let (folder, ran, seen) = extract(folder, provider, answers).await;
        assert!(
            ran.code == 0
                && ran.out.contains("Never launch in the moon region")
                && ran.err.contains("not JSON"),
            "{}{}",
            ran.out,
            ran.err
        );
        assert!(
            seen.len() == 4
                && seen.iter().all(|request| request.starts_with(path)
                    && request.contains(key)
                    && request.contains("moon"))
        );
        assert!(["hunter2", "Zx81Qw77", "4242 4242"].iter().all(|secret| !seen.concat().contains(secret)));
        assert!(seen[3].contains("precision is below"), "a later pass hears how the first did");
        assert!(folder.run("rules promote R-001 --mode auto", "").out.contains("a model wrote it"));
    }
}

#[tokio::test]
async fn a_model_that_never_answers_is_an_error() {
    let (_, ran, seen) = extract(Folder::with(&[("runs.jsonl", &runs())]), "openai", Vec::new()).await;
    assert!(ran.code == 2 && ran.err.contains("429") && seen.len() == 12, "{}", ran.err);
    let private = Folder::with(&[("runs.jsonl", &runs()), ("receipts.toml", b"packs = ['healthcare']")]);
    let (_, ran, seen) = extract(private, "openai", Vec::new()).await;
    assert!(ran.code == 2 && seen.is_empty());
}
