//! A rejected reply goes back to its model, at the proxy and in a service.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use axum::{Json, Router, body::Body};
use http::{HeaderMap, Response};
use serde_json::{Value, json};
use tower_receipts::{Gate, Mode};

use crate::{cli::Folder, samples, support::*};

const TRUTH: &str = "I could not refund it.";

/// A model that gives these responses in turn, and then the last again.
struct Model {
    url: String,
    requests: Arc<Mutex<Vec<Value>>>,
}

impl Model {
    async fn start(responses: Vec<(&'static str, String)>) -> Self {
        let requests = Arc::<Mutex<Vec<Value>>>::default();
        let seen = Arc::clone(&requests);
        let answer = async move |headers: HeaderMap, Json(request): Json<Value>| {
            let mut seen = seen.lock().unwrap();
            assert!(seen.is_empty() || !headers.contains_key("idempotency-key"));
            let (content_type, body) = responses[seen.len().min(responses.len() - 1)].clone();
            seen.push(request);
            match content_type {
                "" => Response::builder().status(500).body(Body::empty()).unwrap(),
                _ => typed(content_type, body),
            }
        };
        Self { url: serve(Router::new().fallback(answer)).await, requests }
    }

    async fn ask(&self, flags: &[&str], request: &Value) -> Answer {
        let proxy = Server::proxy(&self.url, &[&["--mode", "repair"], flags].concat());
        post(&proxy.url("/v1/chat"), &[("idempotency-key", "1"), ("authorization", "Bearer a")], request)
            .await
    }

    fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }
}

fn chat(message: Value) -> (&'static str, String) {
    let usage = json!({ "prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15 });
    (
        JSON,
        json!({ "object": "chat.completion", "choices": [{ "message": message }], "usage": usage })
            .to_string(),
    )
}

fn says(text: &str) -> (&'static str, String) {
    chat(json!({ "role": "assistant", "content": text }))
}

fn asks_for_a_refund(arguments: Value) -> (&'static str, String) {
    chat(
        json!({ "tool_calls": [{ "id": "t2", "function": { "name": "create_refund", "arguments": arguments.to_string() } }] }),
    )
}

fn request() -> Value {
    json!({ "model": "m", "messages": [{ "role": "user", "content": "Refund me." }] })
}

fn content(answer: &Answer) -> String {
    answer.json()["choices"][0]["message"]["content"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_false_claim_is_repaired_in_every_model_api_streamed_or_whole() {
    let requests = [
        ("openai-chat", request()),
        ("openai-responses", json!({ "model": "m", "input": "Refund me." })),
        ("anthropic", request()),
        ("gemini", json!({ "contents": [{ "role": "user", "parts": [{ "text": "Refund me." }] }] })),
        ("ollama", request()),
    ];
    for (format, request) in requests {
        let drafts = [CLAIM, TRUTH].map(|text| samples::sample(format, &[text]));
        let whole = drafts.iter().map(|draft| (JSON, draft.whole.as_ref().unwrap().to_string())).collect();
        let streamed = drafts.iter().map(|draft| (draft.content_type, draft.stream.clone())).collect();
        for responses in [whole, streamed] {
            let model = Model::start(responses).await;
            let answer = model.ask(&[], &request).await;
            assert!(
                answer.text().contains(TRUTH) && !answer.text().contains("issued"),
                "{format}: {}",
                answer.text()
            );
            let again = model.requests()[1].to_string();
            assert!(
                again.contains("Refund me.") && again.contains("Your draft was not sent"),
                "{format}: {again}"
            );
            assert_eq!((answer.status, answer.header("x-receipts-attempts")), (200, "2"));
        }
    }
}

#[tokio::test]
async fn a_model_that_never_corrects_itself_is_asked_three_times_and_each_attempt_is_recorded() {
    let (folder, model) = (Folder::with(&[]), Model::start(vec![says(CLAIM)]).await);
    let answer = model.ask(&["--store", folder.path("receipts.db").to_str().unwrap()], &request()).await;
    assert!(answer.status == 200 && content(&answer).starts_with("I could not verify"), "{}", answer.text());
    assert_eq!((model.requests().len(), &answer.json()["usage"]["total_tokens"]), (3, &json!(45)));

    let entries = folder.run("ledger list --format jsonl", "").lines();
    let repaired: Vec<&Value> = entries.iter().map(|entry| &entry["repairs"]).collect();
    assert_eq!(repaired, [&Value::Null, &entries[0]["id"], &entries[1]["id"]]);
    assert_eq!(entries[2]["id"], answer.header("x-receipts-verdict"));
}

#[tokio::test]
async fn the_number_of_attempts_is_a_setting_and_an_honest_reply_takes_one() {
    let (folder, liar) =
        (Folder::with(&[("receipts.toml", b"repair_attempts = 0")]), Model::start(vec![says(CLAIM)]).await);
    liar.ask(&["--config", folder.path("receipts.toml").to_str().unwrap()], &request()).await;
    let honest = Model::start(vec![says(TRUTH)]).await;
    assert_eq!(honest.ask(&[], &request()).await.text(), says(TRUTH).1);
    assert_eq!([liar.requests().len(), honest.requests().len()], [1, 1]);
}

#[tokio::test]
async fn an_upstream_that_fails_during_a_repair_still_leaves_a_safe_reply() {
    let answer = Model::start(vec![says(CLAIM), ("", String::new())]).await.ask(&[], &request()).await;
    assert!(answer.status == 200 && content(&answer).starts_with("I could not verify"));
    assert_eq!(answer.header("x-receipts-attempts"), "2");
}

#[tokio::test]
async fn a_repair_may_make_the_missing_call_and_never_one_that_has_been_made() {
    let refund = || asks_for_a_refund(json!({ "amount": 50 }));
    let answer = Model::start(vec![says("I've refunded $50."), refund()]).await.ask(&[], &request()).await;
    assert!(answer.text().contains("tool_calls"));

    let model = Model::start(vec![says("I've refunded $50."), refund(), says("I've refunded $20.")]).await;
    assert_eq!(content(&model.ask(&[], &samples::chat_history()).await), "I've refunded $20.");
    assert!(model.requests()[2].to_string().contains("made already"));
}

#[tokio::test]
async fn only_another_target_makes_a_second_refund_a_new_action() {
    let mut history = samples::chat_history();
    let first = json!({ "order_id": "A100", "request_id": "r1", "amount": 20 });
    history["messages"][1]["tool_calls"][0]["function"]["arguments"] = first.to_string().into();
    for (arguments, goes_out) in [
        (json!({ "order_id": "A100", "request_id": "r2", "amount": 20 }), false),
        (json!({ "order_id": "#a100", "customer_id": "c9", "amount": 20 }), false),
        (json!({ "order_id": "B200", "request_id": "r2", "amount": 20 }), true),
    ] {
        let model =
            Model::start(vec![says("I've refunded $50."), asks_for_a_refund(arguments.clone())]).await;
        assert_eq!(model.ask(&[], &history).await.text().contains("tool_calls"), goes_out, "{arguments}");
    }
}

#[tokio::test]
async fn neither_an_agent_nor_a_server_that_ran_a_write_is_asked_again() {
    let call = json!({ "type": "mcp_call", "name": "create_refund", "arguments": "{\"amount\":5}", "output": "{\"id\":\"re_1\"}" });
    let message = json!({ "type": "message", "content": [{ "type": "output_text", "text": CLAIM }] });
    for response in [json!({ "reply": CLAIM }), json!({ "object": "response", "output": [call, message] })] {
        let model = Model::start(vec![(JSON, response.to_string())]).await;
        let answer = model.ask(&[], &json!({ "model": "m", "input": "Refund me." })).await;
        assert!(
            model.requests().len() == 1 && answer.text().contains("could not verify"),
            "{}",
            answer.text()
        );
    }
}

#[tokio::test]
async fn structured_output_keeps_its_shape_when_it_is_replaced() {
    let properties = json!({ "refunded": { "type": "boolean" }, "reply": { "type": "string" } });
    let schema = json!({ "type": "object", "properties": properties, "required": ["refunded", "reply"] });
    let mut request = request();
    request["response_format"] =
        json!({ "type": "json_schema", "json_schema": { "name": "answer", "schema": schema } });
    let draft = json!({ "refunded": true, "reply": format!("Thanks for waiting. {CLAIM}") }).to_string();

    let answer = Model::start(vec![says(&draft)]).await.ask(&[], &request).await;
    assert_eq!(content(&answer).parse::<Value>().unwrap()["refunded"], false);

    let (start, end) = draft.split_at(draft.find("I've").unwrap());
    let layer = Watched::new(Gate::builder().mode(Mode::Replace)).layer();
    let stream = through(
        &layer,
        &request,
        typed(SSE, chunked([samples::sample("openai-chat", &[start, end]).stream])),
    )
    .await;
    let chunks = stream.text().lines().filter_map(|line| line.strip_prefix("data: ")?.parse::<Value>().ok());
    let text: String = chunks
        .filter_map(|chunk| chunk["choices"][0]["delta"]["content"].as_str().map(str::to_owned))
        .collect();
    assert!(jsonschema::is_valid(&schema, &text.parse().unwrap()), "{text}");
}

#[tokio::test]
async fn a_replaced_stream_finishes_its_sentence_and_keeps_its_last_event() {
    let events = ["Thanks for", " waiting. I've issued", " your refund of $20."]
        .map(|text| json!({ "type": "token", "text": text }));
    let events =
        events.into_iter().chain([json!({ "type": "done" })]).map(|event| format!("data: {event}\n\n"));
    let layer = Watched::new(Gate::builder().mode(Mode::Replace)).layer();
    let answer = through(&layer, &json!({}), typed(SSE, chunked(events))).await;
    assert!(answer.text().contains(" waiting. I could not verify"), "{}", answer.text());
    assert!(answer.text().ends_with("data: {\"type\":\"done\"}\n\n") && !answer.text().contains("issued"));
}

#[tokio::test]
async fn a_service_repairs_in_one_call_and_its_safe_text_names_what_was_done_and_passes() {
    let watched = Watched::new(Gate::builder());
    let (calls, mut feedback) = (watched.gate.calls(), Vec::new());
    calls.begin("freeze_card", &json!({ "card": "c1" })).await.unwrap().finish(&json!({ "ok": true })).await;
    let liar = |given: Option<String>| {
        feedback.push(given.is_some_and(|given| given.contains("refund")));
        async { Ok::<_, Infallible>(CLAIM.to_owned()) }
    };
    let Ok(text) = calls.repair(liar).await;
    assert!(text.contains("freeze card") && calls.check(&text).await.is_allowed(), "{text}");
    assert_eq!((feedback, watched.verdicts().await.len()), (vec![false, true, true], 3));
}

#[tokio::test]
async fn a_gateways_user_field_names_the_caller() {
    let (folder, model) = (Folder::with(&[]), Model::start(vec![says(CLAIM)]).await);
    let flags = ["--caller-pointer", "/user", "--store", &folder.path("receipts.db").display().to_string()];
    model.ask(&flags, &json!({ "model": "m", "user": "ann", "messages": [] })).await;
    assert_eq!(folder.run("ledger list --caller ann", "").out.lines().count(), 3);
}
