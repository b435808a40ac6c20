//! Whole exchanges through the proxy, in each API's own shapes. The cases are in `exchanges/`.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use axum::{Router, body::Body};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::Request;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{samples::aws_events, support::*};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    name: String,
    pack: Option<String>,
    mode: Option<String>,
    method: Option<String>,
    path: Option<String>,
    /// Sent first, with the same credentials.
    earlier: Vec<Case>,
    request: Option<Value>,
    /// The response is one of these five.
    json: Option<Value>,
    events: Vec<Value>,
    lines: Vec<Value>,
    aws: Vec<(String, Value)>,
    text: Option<String>,
    content_type: Option<String>,
    /// `pass` is delivery byte for byte.
    expect: String,
    absent: Vec<String>,
}

impl Case {
    fn response(&self) -> (String, Vec<u8>) {
        let event = |event: &Value| match event {
            Value::String(data) => format!("data: {data}\n\n"),
            Value::Array(pair) if pair[0].is_string() => {
                let data = pair[1].as_str().map_or(pair[1].to_string(), str::to_owned);
                format!("event: {}\ndata: {data}\n\n", pair[0].as_str().unwrap())
            }
            data => format!("data: {data}\n\n"),
        };
        let in_aws = |(name, payload): &(String, Value)| match name.as_str() {
            "chunk" => json!({ name: { "bytes": BASE64_STANDARD.encode(payload.to_string()) } }),
            _ => json!({ name: payload }),
        };
        let (usual, body) = match self {
            Self { json: Some(body), .. } => (JSON, body.to_string().into_bytes()),
            Self { text: Some(body), .. } => ("text/plain", body.clone().into_bytes()),
            _ if !self.aws.is_empty() => (AWS, aws_events(self.aws.iter().map(in_aws))),
            _ if !self.lines.is_empty() => (
                "application/x-ndjson",
                self.lines.iter().map(|line| format!("{line}\n")).collect::<String>().into(),
            ),
            _ => (SSE, self.events.iter().map(event).collect::<String>().into()),
        };
        (self.content_type.as_deref().unwrap_or(usual).to_owned(), body)
    }
}

/// A proxy in front of a server that gives whichever response it was last handed.
struct Rig {
    proxy: Server,
    next: Arc<Mutex<(String, Vec<u8>)>>,
}

impl Rig {
    async fn start(flags: &[&str]) -> Self {
        let next = Arc::new(Mutex::new((String::new(), Vec::new())));
        let handed = Arc::clone(&next);
        let model = move |_: axum::body::Bytes| async move {
            let (content_type, body) = handed.lock().unwrap().clone();
            typed(&content_type, body)
        };
        let flags = [flags, &["--trust-reported", "--caller-header", "x-caller", "--log", "error"]].concat();
        Self { proxy: Server::proxy(&serve(Router::new().fallback(model)).await, &flags), next }
    }

    async fn send(&self, case: &Case, caller: &str) -> Answer {
        *self.next.lock().unwrap() = case.response();
        let request = Request::builder()
            .method(case.method.as_deref().unwrap_or("POST"))
            .uri(self.proxy.url(case.path.as_deref().unwrap_or("/chat")))
            .header("content-type", JSON)
            .header("x-caller", caller);
        send(
            request
                .body(case.request.as_ref().map_or(Body::empty(), |body| body.to_string().into()))
                .unwrap(),
        )
        .await
    }
}

async fn play(cases: &str) {
    let cases: Vec<Case> = serde_saphyr::from_str(cases).unwrap();
    let (mut rigs, mut wrong) = (BTreeMap::new(), Vec::new());
    for (number, case) in cases.iter().enumerate() {
        let mut flags = vec!["--mode", case.mode.as_deref().unwrap_or("enforce")];
        flags.extend(case.pack.iter().flat_map(|pack| ["--pack", pack]));
        if !rigs.contains_key(&flags) {
            rigs.insert(flags.clone(), Rig::start(&flags).await);
        }
        let (rig, caller) = (&rigs[&flags], format!("caller-{number}"));
        for earlier in &case.earlier {
            rig.send(earlier, &caller).await;
        }
        let answer = rig.send(case, &caller).await;
        let (has_passed, text) = (answer.body == case.response().1, String::from_utf8_lossy(&answer.body));
        if has_passed != (case.expect == "pass") || case.absent.iter().any(|words| text.contains(words)) {
            wrong.push(format!("{}: {text}", case.name));
        }
    }
    assert!(!cases.is_empty() && wrong.is_empty(), "{wrong:#?}");
}

macro_rules! formats {
    ($($name:ident: $file:literal),*) => {$(
        #[tokio::test]
        async fn $name() {
            play(include_str!(concat!("exchanges/", $file))).await;
        }
    )*};
}

formats!(
    agent_protocols: "agents.yaml",
    anthropic: "anthropic.yaml",
    bedrock: "bedrock.yaml",
    gemini: "gemini.yaml",
    other_content: "http.yaml",
    ollama: "ollama.yaml",
    openai_chat: "openai-chat.yaml",
    openai_responses: "openai-responses.yaml"
);

fn says(text: &str) -> Value {
    json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": text }] })
}

fn responses(request: Value, id: &str, item: Value) -> Case {
    Case {
        request: Some(request),
        json: Some(json!({ "id": id, "object": "response", "output": [item] })),
        ..Case::default()
    }
}

#[tokio::test]
async fn a_stored_conversation_is_remembered_only_for_its_own_caller() {
    let rig = Rig::start(&[]).await;
    let call = json!({ "type": "function_call", "call_id": "c", "name": "create_refund", "arguments": "{\"amount\":20}" });
    rig.send(&responses(json!({ "model": "m", "input": "Refund me." }), "resp_1", call), "first").await;
    let output = json!({ "type": "function_call_output", "call_id": "c", "output": "{\"id\":\"re_1\"}" });
    let next =
        responses(json!({ "previous_response_id": "resp_1", "input": [output] }), "resp_2", says(CLAIM));
    assert_eq!([rig.send(&next, "other").await.status, rig.send(&next, "first").await.status], [422, 200]);
}

#[tokio::test]
async fn a_finding_says_when_the_history_is_cut() {
    let watched = Watched::new(tower_receipts::Gate::builder());
    let case =
        responses(json!({ "previous_response_id": "resp_0", "input": "Well?" }), "resp_1", says(CLAIM));
    through(&watched.layer(), case.request.as_ref().unwrap(), typed(JSON, case.response().1)).await;
    let evidence = watched.verdicts().await[0].findings[0].evidence.join("; ");
    assert!(evidence.contains("the history is cut"), "{evidence}");
}

#[tokio::test]
async fn embeddings_over_the_size_limit_pass() {
    let body = json!({ "object": "list", "data": [{ "embedding": "A".repeat(11 << 20) }] });
    let case = Case { path: Some("/v1/embeddings".to_owned()), json: Some(body), ..Case::default() };
    assert!(Rig::start(&[]).await.send(&case, "a").await.body == case.response().1);
}

#[tokio::test]
async fn an_answer_that_is_given_through_a_tool_is_redacted() {
    let function =
        json!({ "name": "final_result", "arguments": r#"{"reply":"Your card is 4242 4242 4242 4242."}"# });
    let body = json!({ "choices": [{ "message": { "tool_calls": [{ "id": "c", "function": function }] } }] });
    let case = Case { json: Some(body), ..Case::default() };
    let answer = Rig::start(&["--pack", "finance"]).await.send(&case, "a").await;
    assert!(
        answer.text().contains("Your card is") && !answer.text().contains("4242 4242"),
        "{}",
        answer.text()
    );
}
